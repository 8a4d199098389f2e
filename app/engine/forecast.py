"""What a belief says about next period, given the amounts that the ads will get."""

import numpy as np
from scipy.special import betainc, gammaincinv, nbdtrik, ndtri

from app.engine.assessment import Belief, Ranges
from app.records.arrays import Floats

TAIL = 0.1  # left outside an 80% range on each side
RANGE_SDS = float(-ndtri(TAIL))
MANY = 1e4  # past this many successes, whole numbers no longer matter to a range
LEAST_VARIANCE = 1e-6  # keeps the negative binomial defined where a rate is all but certain


def expected(belief: Belief, amounts: Floats) -> Floats:
    """Each ad's mean successes. `amounts` is ads, or anything × ads."""
    mean_rate = np.exp(belief.log_rate + belief.log_rate_sd**2 / 2)
    return mean_rate * belief.reference * (amounts / belief.reference) ** belief.elasticity


def rates(belief: Belief, amounts: Floats) -> Ranges:
    """Each ad's successes per unit of budget. An ad given nothing is quoted at the reference amount."""
    quoted = np.where(amounts > 0, amounts, belief.reference)
    return rate_ranges(expected(belief, quoted) / quoted, belief.log_rate_sd)


def rate_ranges(mean: Floats, log_sd: Floats) -> Ranges:
    """The ranges of log-normal rates with the given means."""
    median = mean * np.exp(-(log_sd**2) / 2)
    return Ranges(mean, median * np.exp(-RANGE_SDS * log_sd), median * np.exp(RANGE_SDS * log_sd))


def forecast(belief: Belief, amounts: Floats) -> Ranges:
    """Each ad's successes next period, with counting noise."""
    return count_ranges(expected(belief, amounts), relative_variance(belief), belief.success_size)


def total_forecast(belief: Belief, amounts: Floats) -> Ranges:
    """All ads' successes together, as scalars. Their own errors average out; the shared one does not."""
    means = expected(belief, amounts)
    parts = means / (means.sum() or 1.0)
    own = parts**2 @ np.expm1(belief.log_rate_sd**2 + belief.noise_sd**2)
    together = (1 + own) * np.exp(belief.shared_sd**2) - 1
    return count_ranges(means.sum(), together, belief.success_size)


def relative_variance(belief: Belief) -> Floats:
    """The variance of each ad's rate next period, as a fraction of its squared mean."""
    return np.expm1(belief.log_rate_sd**2 + belief.noise_sd**2 + belief.shared_sd**2)


def count_ranges(mean: Floats, variance: Floats, size: float) -> Ranges:
    """Negative binomial ranges. `variance` is that of the rate, over its squared mean."""
    shape = 1 / np.maximum(variance, LEAST_VARIANCE)
    low, high = (size * _count_quantile(level, mean / size, shape) for level in (TAIL, 1 - TAIL))
    if size <= 1:
        low, high = np.round(low), np.round(high)
    return Ranges(mean, np.minimum(low, mean), np.maximum(high, mean))


def _count_quantile(level: float, mean: Floats, shape: Floats) -> Floats:
    """The end of a negative binomial's range or, for large counts, of the gamma that it tends to.

    Counts are whole, so it is the one that leaves outside the range most nearly the tail that it should.
    """
    chance = shape / (shape + np.clip(mean, 1e-9, MANY))
    count = np.ceil(nbdtrik(level, shape, chance))
    below, up_to = betainc(shape, count + 1e-12, chance), betainc(shape, count + 1, chance)
    is_nearer_below = level - below < up_to - level
    exact = count - is_nearer_below + (level < 0.5)
    smooth_shape = 1 / (1 / shape + 1 / np.maximum(mean, MANY))
    return np.where(mean < MANY, exact, mean * gammaincinv(smooth_shape, level) / smooth_shape)[()]
