"""A log-linear model of ads and periods, fitted by quasi-likelihood with a negative binomial variance.

expected successes = exposure × the ad's lift × the period's lift
variance           = expected + (noise × expected)² / the period's length
"""

from dataclasses import dataclass

import numpy as np

from app.engine.observations import Observations
from app.engine.thompson import revenue_size
from app.records.arrays import Floats

TINY = 1e-100  # keeps 0 / 0 at zero, and still has a square
# Trials that nearly always succeed have next to no variance, which would turn any gap into proof.
MIN_FAILURE_RATE = 0.1
# Without orders, revenue's variance is known only from its scatter, which a few results understate.
# It is doubled when there are this many repeated results to go on.
CAUTIOUS_RESULTS = 10


@dataclass(frozen=True, eq=False)
class Counts:
    """Any goal's results as quasi-Poisson counts: scaled so that their variance is their mean."""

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
    """The sum over periods and ads, as 1 × 1."""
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


# The grid for the noise, or overdispersion: the coefficient of variation of one ad's rate on one day.
NOISE_LEVELS = np.geomspace(0.004, 3.0, 64)
# Real campaigns have up to 0.27. The prior is a half Student's t of this scale, so that more is possible.
USUAL_NOISE = 0.17
NOISE_TAIL = 12
LOG_NOISE_PRIOR = np.log(NOISE_LEVELS) - (NOISE_TAIL + 1) / 2 * np.log1p(
    (NOISE_LEVELS / USUAL_NOISE) ** 2 / NOISE_TAIL
)
# Each lift starts with a few successes at the pooled rate, so that none is zero or infinite.
AD_PRIOR_SUCCESSES = 2.0
PERIOD_PRIOR_SUCCESSES = 0.05
SWEEPS = 12


@dataclass(frozen=True, eq=False)
class Fit:
    counts: Counts
    lifts: Floats  # 1 × ads
    expected: Floats  # periods × ads
    precision_weights: Floats  # periods × ads: the part of a result's variance that is counting noise
    noise_posterior: Floats  # NOISE_LEVELS

    @property
    def noise_variance(self) -> Floats:
        """The posterior mean of the noise's variance, as 1 × 1."""
        return _mean_variance(self.noise_posterior)


def fit(counts: Counts) -> Fit:
    """Fits once at the usual noise, to measure the real one, and then again at that."""
    successes, exposure = (cells.sum(-2, keepdims=True) for cells in (counts.successes, counts.exposure))
    lifts = (successes + AD_PRIOR_SUCCESSES) / (exposure + AD_PRIOR_SUCCESSES)
    precision_weights = _precision_weights(counts, counts.exposure * lifts, USUAL_NOISE**2)
    lifts, expected = _solve(counts, precision_weights, lifts)
    noise_posterior = _noise_posterior(counts, expected, precision_weights)
    precision_weights = _precision_weights(counts, expected, _mean_variance(noise_posterior))
    lifts, expected = _solve(counts, precision_weights, lifts)
    return Fit(counts, lifts, expected, precision_weights, noise_posterior)


def normalise(log_density: Floats) -> Floats:
    probabilities = np.exp(log_density - log_density.max(-1, keepdims=True))
    return probabilities / probabilities.sum(-1, keepdims=True)


def _mean_variance(noise_posterior: Floats) -> Floats:
    return (noise_posterior @ NOISE_LEVELS**2)[..., None, None]


def _precision_weights(counts: Counts, expected: Floats, noise_variance: Floats | float) -> Floats:
    return 1 / (1 + noise_variance * expected / counts.lengths)


def _solve(counts: Counts, precision_weights: Floats, lifts: Floats) -> tuple[Floats, Floats]:
    """Iterative proportional fitting: matches the weighted totals of each period and of each ad in turn."""
    successes, exposure = precision_weights * counts.successes, precision_weights * counts.exposure
    by_period = successes.sum(-1, keepdims=True) + PERIOD_PRIOR_SUCCESSES
    by_ad = successes.sum(-2, keepdims=True) + AD_PRIOR_SUCCESSES
    for _ in range(SWEEPS):
        periods = by_period / (exposure @ lifts.mT + PERIOD_PRIOR_SUCCESSES)
        lifts = by_ad / (periods.mT @ exposure + AD_PRIOR_SUCCESSES)
        lifts /= np.exp(np.log(lifts).mean(-1, keepdims=True))
    periods = by_period / (exposure @ lifts.mT + PERIOD_PRIOR_SUCCESSES)
    return lifts, counts.exposure * periods * lifts


def _noise_posterior(counts: Counts, expected: Floats, precision_weights: Floats) -> Floats:
    """The posterior over NOISE_LEVELS, taking a weighted sum of squared residuals as scaled chi-squared."""
    weight = precision_weights * expected
    of_period = weight / (weight.sum(-1, keepdims=True) + TINY)
    of_ad = weight / (weight.sum(-2, keepdims=True) + TINY)
    # A relative residual's variance is counting + noise² × noisy, less what the ad's lift absorbs.
    counting = _after_period(1 / np.maximum(expected, 1e-9), of_period)
    noisy = _after_period(1 / counts.lengths, of_period)
    usual = counting + USUAL_NOISE**2 * noisy + 1e-12
    noise_share = noisy / usual  # a small count tells little about noise
    free_of_period = (expected > 0) * (1 - of_period)
    weights = free_of_period * noise_share / usual
    squares = total(weights * (counts.successes / (expected + TINY) - 1) ** 2)
    weights *= 1 - of_ad
    means = total(weights * counting) + total(weights * noisy) * NOISE_LEVELS**2 + TINY
    degrees = _degrees_of_freedom(free_of_period * (1 - of_ad), noise_share)
    return normalise(LOG_NOISE_PRIOR - (degrees / 2 * (np.log(means) + squares / means))[..., 0, :])


def _degrees_of_freedom(freedom: Floats, weights: Floats) -> Floats:
    """Satterthwaite's: those of the chi-squared distribution that is nearest to a weighted sum."""
    return total(freedom * weights) ** 2 / (total(freedom * weights**2) + TINY)


def _after_period(variance: Floats, of_period: Floats) -> Floats:
    """The period's lift absorbs some of each ad's own error, and passes on some of the others'."""
    shared = (of_period**2 * variance).sum(-1, keepdims=True)
    return np.maximum((1 - 2 * of_period) * variance + shared, 0)
