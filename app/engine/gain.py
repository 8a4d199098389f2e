"""How many more successes a campaign had than another split of each period's budget would have.

Each period is compared with itself, so a good week is credited to no ad. The other split is priced at
posterior rates, so an ad that was dropped after a bad day is not taken to be that bad. Returns are taken
to be constant, as they are where the budget is counted in trials.
"""

import numpy as np

from app.engine.comparison import TINY, Fit, Rates, count, fit_lifts, posterior
from app.engine.numerics import mixture_quantiles
from app.engine.observations import Observations
from app.records.arrays import Flags, Floats
from app.records.reports import Gain

LEVELS = np.array([0.5, 0.05, 0.95])  # the estimate, and the ends of its range
# An ad's result in a period counts half, against its steady rate, at this part of its other share.
HALF_WEIGHT_SHARE = 0.05


def estimate_gain(observations: Observations, active: Flags, since: int = 0) -> Gain:
    """The gain over an even split from position `since` on. Earlier periods only help to know the ads."""
    even = _even_split(observations.exposure, active)
    even[:since] = as_shares(observations.exposure[:since])
    return gain_over(observations, even)


def gain_over(observations: Observations, other: Floats) -> Gain:
    """`other` is periods × ads of shares."""
    actual = as_shares(observations.exposure)
    if np.allclose(actual, other, rtol=0, atol=1e-12):
        return Gain(0.0, 0.0, 0.0)
    fitted = fit_lifts(count(observations))
    rates = posterior(fitted)
    means, variances = _at_steady_rates(fitted, rates, actual, other)
    shift, shift_variance = _departure(fitted, np.exp(rates.mean), actual, other)
    sds = np.sqrt(variances + shift_variance) + 1e-12
    levels = mixture_quantiles(LEVELS, rates.probabilities, (means + shift)[:, None], sds[:, None])
    return Gain(*(levels * fitted.counts.size.item()).tolist())


def _even_split(exposure: Floats, active: Flags) -> Floats:
    """An ad counts from its first period until it is stopped."""
    ran = exposure > 0
    started, goes_on = np.logical_or.accumulate(ran), np.logical_or.accumulate(ran[::-1])[::-1] | active
    running = started & goes_on & ran.any(1, keepdims=True)
    return as_shares(running.astype(float))


def as_shares(cells: Floats) -> Floats:
    return cells / (cells.sum(1, keepdims=True) + TINY)


def _at_steady_rates(fitted: Fit, rates: Rates, actual: Floats, other: Floats) -> tuple[Floats, Floats]:
    """The gain's mean and variance for each spread between the ads."""
    lifts = np.exp(rates.means)  # spreads × ads
    actual_lift = lifts @ actual.T + TINY  # spreads × periods
    gained = lifts @ (actual - other).T / actual_lift  # the part of each period's successes
    successes = fitted.counts.successes.sum(1)
    per_lift = successes / actual_lift
    slopes = lifts * ((per_lift * (1 - gained)) @ actual - per_lift @ other)
    from_rates = (rates.along_axes(slopes) ** 2 * rates.variances).sum(1)
    return gained @ successes, from_rates + gained**2 @ (fitted.expected / fitted.precision_weights).sum(1)


def _departure(fitted: Fit, lifts: Floats, actual: Floats, other: Floats) -> tuple[float, float]:
    """What each period's own results add to the steady rates, and its variance.

    A period's split was set before its results came, so they carry no winner's curse. They also
    follow ads that tire. But a tiny share says too little to stand for a large one.
    """
    successes = fitted.counts.successes
    expected_shares = as_shares(actual * lifts)
    expected = expected_shares * successes.sum(1, keepdims=True)
    weights = (actual - other) / (actual + HALF_WEIGHT_SHARE * other + TINY)
    weights -= (weights * expected_shares).sum(1, keepdims=True)
    variance = (weights**2 * expected / fitted.precision_weights).sum()
    return float((weights * (successes - expected)).sum()), float(variance)
