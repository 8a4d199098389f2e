"""What the engine answers: a split, the beliefs behind it, and forecasts with their ranges."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import betainc, gammaincinv, nbdtrik, ndtri

from app.records.arrays import Floats

TAIL = 0.1  # left outside an 80% range on each side
RANGE_SDS = float(-ndtri(TAIL))
MANY = 1e4  # past this many successes, whole numbers no longer matter to a range
LEAST_VARIANCE = 1e-6  # keeps the negative binomial defined where a rate is all but certain


@dataclass(frozen=True, eq=False)
class Ranges:
    """Estimates with 80% ranges, in three arrays of one shape."""

    estimate: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Forecast:
    spend: Floats  # ads: the part of their amounts that they are expected to use
    rows: Ranges  # of each ad's successes
    total: Ranges


@dataclass(frozen=True, eq=False)
class Belief:
    """Each ad's rate next period, as a normal distribution on the log scale.

    Given an amount, an ad brings `rate × reference × (amount / reference) ** elasticity` successes.
    For a goal in trials, its methods answer what those of `money.Model` do for a goal per spend.
    """

    log_rate: Floats  # ads: successes per unit of budget, at the reference amount
    log_rate_sd: Floats  # ads: the uncertainty that is the ad's own, leaving out what all ads share
    reference: float = 1.0  # an amount, in the budget's unit
    elasticity: Floats = field(default_factory=lambda: np.ones(1))  # ads, or one for all
    noise_sd: float = 0.0  # one ad in one period, beyond counting noise
    shared_sd: float = 0.0  # all ads together in one period
    success_size: float = 1.0  # the counting variance per unit of success: 1 for counts, more for revenue

    def expected(self, amounts: Floats) -> Floats:
        """Each ad's mean successes. `amounts` is ads, or anything × ads."""
        mean_rate = np.exp(self.log_rate + self.log_rate_sd**2 / 2)
        return mean_rate * self.reference * (amounts / self.reference) ** self.elasticity

    def means(self, amounts: Floats) -> tuple[Floats, Floats]:
        """What each ad uses, which is all that it is given, and its mean successes."""
        return amounts, self.expected(amounts)

    def marginal_rates(self, amounts: Floats) -> Floats:
        return self.elasticity * self.rates(amounts).estimate

    def difference(self, amounts: Floats, other: Floats) -> tuple[float, float]:
        """The mean and standard deviation of what `amounts` bring over `other`."""
        gains = self.expected(amounts) - self.expected(other)
        return float(gains.sum()), float(np.sqrt(gains**2 @ np.expm1(self.log_rate_sd**2)))

    def rates(self, amounts: Floats) -> Ranges:
        """Each ad's successes per unit of budget. An ad given nothing is quoted at the reference amount."""
        quoted = np.where(amounts > 0, amounts, self.reference)
        return rate_ranges(self.expected(quoted) / quoted, self.log_rate_sd)

    def forecast(self, amounts: Floats) -> Forecast:
        """Next period's successes. In the total the ads' own errors average out, but not the shared one."""
        means, own = self.expected(amounts), np.expm1(self.log_rate_sd**2 + self.noise_sd**2)
        parts, shared = means / (means.sum() or 1.0), np.exp(self.shared_sd**2)
        rows = count_ranges(means, (1 + own) * shared - 1, self.success_size)
        total = count_ranges(means.sum(), (1 + parts**2 @ own) * shared - 1, self.success_size)
        return Forecast(amounts, rows, total)


@dataclass(frozen=True)
class Learned:
    """What the method found in the campaign. None wherever the data does not support a claim."""

    half_life: float | None = None  # the age in periods at which a result counts half
    incomplete_periods: int | None = None  # the latest periods, whose successes are still arriving
    incomplete_share: float | None = None  # how much of their successes is still to come
    doubling_gain: float | None = None  # 0.7 if twice the budget brings 70% more


@dataclass(frozen=True, eq=False)
class Assessment:
    shares: Floats  # ads: they add up to one, and are zero for inactive ads
    p_best: Floats  # ads: among the active ones
    belief: Belief
    trend: Floats  # ads: change in log rate per period against the other ads; 0 unless it is clear
    learned: Learned = Learned()


def rate_ranges(mean: Floats, log_sd: Floats) -> Ranges:
    """The ranges of log-normal rates with the given means."""
    median = mean * np.exp(-(log_sd**2) / 2)
    return Ranges(mean, median * np.exp(-RANGE_SDS * log_sd), median * np.exp(RANGE_SDS * log_sd))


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
