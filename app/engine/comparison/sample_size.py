"""A sample size in periods: how many more give a verdict 50% power, at the gaps that now seem likely."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from app.engine.comparison.counts import TINY
from app.engine.comparison.rates import Rates
from app.engine.comparison.sequential_test import SequentialTest
from app.records.arrays import Flags, Floats

HORIZONS = np.unique(np.geomspace(1, 365, 100).round().astype(np.int64))
USUAL_PERIODS = 7  # the latest ones, whose split is taken to go on


class PeriodsNeeded(NamedTuple):
    """In periods. None: more than the longest of HORIZONS."""

    at_this_split: int | None
    at_best_split: int | None


def periods_needed(test: SequentialTest, rates: Rates, lifts: Floats, length: int) -> PeriodsNeeded:
    """`lifts` (ads) are scaled so that exposure × lift is the expected count in a typical period.

    The answer is in periods of this `length`.
    """
    leader, rivals = test.leader.item(), test.rivals
    latest = test.fitted.counts.latest(USUAL_PERIODS)
    exposure = length * latest.exposure.sum(0) / latest.lengths.sum()
    information = _missing_information(test, _gaps(rates, leader)[rivals]) / HORIZONS[:, None]

    # A log rate ratio's variance in one period is 1 / own successes + 1 / rival's successes + 2 × noise².
    allowed_variance = 1 / (information + TINY) - 2 * test.fitted.noise_variance / length
    pair_lifts = np.sqrt(lifts[leader] * lifts[rivals])
    balances = 1 / (np.maximum(allowed_variance, TINY) * pair_lifts)  # HORIZONS × rivals, as exposure
    present = exposure[leader] * exposure[rivals] / (exposure[leader] + exposure[rivals] + TINY)
    least_budget = (np.sqrt(balances.max(1)) + np.sqrt(balances.sum(1))) ** 2
    enough_now = (balances <= present + 1e-50).all(1)
    return PeriodsNeeded(_first(enough_now), _first(enough_now | (least_budget <= exposure.sum())))


def _gaps(rates: Rates, leader: int) -> Floats:
    """ads: about the median distance from the leader, in either direction, on the log scale."""
    sd = np.sqrt(rates.variance_about(np.eye(1, len(rates.mean), leader)[0]))
    return np.hypot(rates.mean[leader] - rates.mean, ndtri(0.75) * sd)


def _missing_information(test: SequentialTest, gaps: Floats) -> Floats:
    """HORIZONS × rivals: the information that each test lacks for its expected z to be critical."""
    critical = -ndtri(test.alpha(HORIZONS[:, None]))
    score, known = -ndtri(test.pairs.p_value[test.rivals]), test.pairs.information[test.rivals]
    # Solves (score × √known + gap × missing) / √(known + missing) = critical.
    head_start = np.clip(score, -40, 40) * np.sqrt(known) - gaps * known
    root = (critical + np.sqrt(np.maximum(critical**2 - 4 * gaps * head_start, 0))) / (2 * gaps)
    return np.where(score >= critical, 0, np.maximum(root**2 - known, 0))


def _first(enough: Flags) -> int | None:
    return int(HORIZONS[enough.argmax()]) if enough.any() else None
