"""What the engine answers: a split, and the beliefs behind it."""

from dataclasses import dataclass

from app.records.arrays import Floats


@dataclass(frozen=True, eq=False)
class Belief:
    """Each ad's rate next period, as a normal distribution on the log scale.

    Given an amount, an ad brings `rate × reference × (amount / reference) ** elasticity` successes.
    """

    log_rate: Floats  # ads: successes per unit of budget, at the reference amount
    log_rate_sd: Floats  # ads: the uncertainty that is the ad's own, leaving out what all ads share
    reference: float  # an amount, in the budget's unit
    elasticity: Floats  # ads: 1 without diminishing returns
    noise_sd: float = 0.0  # one ad in one period, beyond counting noise
    shared_sd: float = 0.0  # all ads together in one period
    success_size: float = 1.0  # the counting variance per unit of success: 1 for counts, more for revenue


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


@dataclass(frozen=True, eq=False)
class Ranges:
    """Estimates with 80% ranges, in three arrays of one shape."""

    estimate: Floats
    low: Floats
    high: Floats
