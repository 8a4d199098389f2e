"""Puts every goal on one footing, as quasi-Poisson counts: scaled so that their variance is their mean."""

from dataclasses import dataclass

import numpy as np

from app.engine.evidence import revenue_size
from app.engine.observations import Observations
from app.records.arrays import Floats

TINY = 1e-100  # keeps 0 / 0 at zero, and still has a square
# Trials that nearly always succeed have next to no variance, which would turn any gap into proof.
MIN_FAILURE_RATE = 0.1
# Without orders, revenue's variance is known only from its scatter, which a few results understate.
# It is doubled when there are this many repeated results to go on.
CAUTIOUS_RESULTS = 10


@dataclass(frozen=True, eq=False)
class Counts:
    exposure: Floats  # periods × ads, scaled so that each cell expects its own value at the pooled rate
    successes: Floats  # periods × ads, in units of `size`
    lengths: Floats  # periods × 1
    size: Floats  # 1 × 1: successes for each count
    pooled_rate: Floats  # 1 × 1: successes per unit of budget

    def latest(self, periods: int) -> "Counts":
        span = np.s_[..., -periods:, :]
        return Counts(
            self.exposure[span], self.successes[span], self.lengths[span], self.size, self.pooled_rate
        )


def count(observations: Observations) -> Counts:
    exposure = observations.exposure
    # Successes on no exposure belong to an earlier period, and compare with nothing in this one.
    successes = np.where(exposure > 0, np.maximum(observations.successes, 0), 0.0)
    pooled_rate = total(successes) / (total(exposure) + TINY)
    size = _success_size(observations, successes, pooled_rate)
    lengths = np.ones(exposure.shape[-2]) if observations.lengths is None else observations.lengths
    return Counts(exposure * pooled_rate / size, successes / size, lengths[:, None], size, pooled_rate)


def total(cells: Floats) -> Floats:
    """periods × ads to 1 × 1."""
    return cells.sum((-2, -1), keepdims=True)


def _success_size(observations: Observations, successes: Floats, pooled_rate: Floats) -> Floats:
    """The dispersion: the counting variance for each unit of success."""
    if observations.is_revenue:
        return np.full_like(pooled_rate, revenue_size(observations) * _caution(observations))
    is_binomial = (observations.spend is None) & (successes <= observations.trials).all(
        (-2, -1), keepdims=True
    )
    return np.where(is_binomial, np.maximum(1 - pooled_rate, MIN_FAILURE_RATE), 1.0)


def _caution(observations: Observations) -> float:
    if observations.orders is not None and (observations.orders > 0).any():
        return 1.0
    repeats = np.maximum(np.count_nonzero(observations.successes, axis=0) - 1, 0).sum()
    return 1 + CAUTIOUS_RESULTS / max(float(repeats), 0.5)
