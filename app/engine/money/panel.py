"""An account's results as the model reads them, and what one kind of count in them says by itself.

The same three fits serve impressions, clicks and successes: their steady rates, their slope against spend,
and their present level. Arrays are periods × rows unless marked.
"""

from typing import NamedTuple

import numpy as np

from app.engine import constants
from app.engine.constants import Constants
from app.engine.counts import clicks_before
from app.engine.numerics import ratio, sum_of_rows, weighted_sum
from app.engine.observations import Observations
from app.records.arrays import Floats

TINY = 1e-12
WEEK = 7
LARGEST_LOG = 7  # log amounts and log variances are cut off here, so that nothing overflows


class Panel:
    """Amounts are per planned period of usual demand: they are divided by the period's length and lift.

    Args:
        counts: The successes, scaled to scatter like a count.
        reported: The part of them that has been reported; 0 where they are set aside.
    """

    def __init__(self, observations: Observations, counts: Floats, reported: Floats) -> None:
        lengths, trials = observations.period_lengths, observations.trials
        self.period_days = observations.period_days  # in a planned period
        self.ages = observations.period_ages * self.period_days  # periods, in days
        self.days = lengths * self.period_days  # periods
        self.lifts = observations.period_lifts  # periods
        self.paid, self.ran = observations.exposure, observations.exposure > 0  # in each whole period
        self.days_run = self.days @ self.ran  # rows
        self.spend = self.paid / (lengths * self.lifts)[:, None]
        self.counts, self.reported, self.split_test = counts, reported, observations.split_test

        # The rest are NaN where they are not known.
        self.impressions = np.where(trials > 0, trials, np.nan) if trials.any() else None
        self.clicks = clicks_before(observations, counts)
        self.lost_share = observations.lost_share
        budgets = np.full(trials.shape, np.nan) if observations.budgets is None else observations.budgets
        budgets = budgets / lengths[:, None]
        if observations.levels is not None:
            # A budget that is known only as of now is taken to have held for the last few days.
            is_recent = (self.ages < constants.SHORT_DAYS)[:, None]
            budgets = np.where(is_recent & np.isnan(budgets[-1]), observations.levels, budgets)
        self.budgets = budgets / self.lifts[:, None]

    def memory(self, days: float) -> Floats:
        """Periods × 1: weights that fall exponentially with a period's age."""
        return np.exp(-self.ages / days)[:, None]

    def kernel(self, days: float) -> Floats:
        """Periods × periods: the weights of a two-sided exponential smoother."""
        return np.exp(-np.abs(self.ages[:, None] - self.ages) / max(days, self.period_days))


class Steady(NamedTuple):
    """Counts beside what each row's long-run rate would give."""

    seen: Floats
    steady: Floats
    expected: Floats  # the same, times the day's effect
    day: Floats  # periods: the effect that all rows share
    rate: Floats  # rows
    noise: float  # the variance of a log rate in one period, beyond counting noise

    def precision(self, c: Constants) -> Floats:
        """The inverse variance of each log count around its expectation."""
        return self.expected / (1 + (self.noise + c.week_sd**2) * self.expected)


class Slope(NamedTuple):
    """Rows: a normal likelihood for how far a count's saturation lies above the one that was assumed."""

    score: Floats  # the estimate times the information
    information: Floats  # the inverse variance
    inflation: Floats  # of the variance, by errors that last more than a day

    def likelihood(self, mean: Floats, sd: Floats | float = 0.0) -> Floats:
        """The marginal likelihood under a normal prior. It never quite reaches zero."""
        shrinkage = 1 / (1 + self.information * sd**2)
        misfit = shrinkage * (self.score - self.information * mean) ** 2 / (self.information + TINY**0.5)
        return np.exp(-misfit / 2) * np.sqrt(shrinkage) + TINY


class Drift(NamedTuple):
    """The log of the present rate over the long-run rate: each row's own, and the whole account's."""

    own: Floats
    variance: Floats
    shared: float = 0.0
    shared_variance: float = 0.0
    event_gain: float = 0.0  # the power with which an event's lift raises the rate


class Timescale(NamedTuple):
    memory: Floats  # periods: weights that fall with age
    sd: Floats | float  # the prior's, for a change in the log rate that lasts about so long
    persistence: float = 1.0  # the part of that change which holds for the coming week


def fit_steady(panel: Panel, seen: Floats, exposure: Floats, noise_sd: float, c: Constants) -> Steady:
    """Fit a rate for each row and an effect for each day by proportional fitting, then measure the noise."""
    memory, day_prior = panel.memory(constants.LONG_DAYS), c.day_sd**-2
    noise = noise_sd**2 / panel.period_days
    total, exposed = weighted_sum(memory, seen), weighted_sum(memory, exposure)
    rate = (total + 1) / (exposed + (exposed.sum() + TINY) / (total.sum() + 1))
    weights = 1 / (1 + 2 * noise * rate * exposure)
    weighted, due = weights * seen, weights * exposure * rate
    day = (sum_of_rows(weighted) + day_prior) / (sum_of_rows(due) + day_prior)
    correction = (weighted_sum(memory, weighted) + 1) / (weighted_sum(memory * day, due) + 1)
    day = (sum_of_rows(weighted) + day_prior) / (sum_of_rows(due * correction) + day_prior)
    steady = exposure * (rate * correction)
    expected = steady * day
    return Steady(seen, steady, expected, day, rate * correction, _noise(seen, expected, noise, c))


def _noise(seen: Floats, expected: Floats, prior: float, c: Constants) -> float:
    """Estimate the overdispersion by moments. Differences between neighbouring periods leave drift out."""
    precision = expected / (1 + prior * expected)
    paired = ratio(precision[1:] * precision[:-1], precision[1:] + precision[:-1])
    steps = np.diff(_residuals(seen, expected, c), axis=0)
    squares = np.minimum(paired * steps**2, constants.OUTLIER_SDS**2)
    excess = (paired * (squares - 1)).sum() / (2 * (paired**2).sum() + (2 / prior) ** 2)
    return max(prior + excess, prior / 4)


def fit_swings(panel: Panel, exposure: Floats, c: Constants) -> tuple[float, float]:
    """The variance of the log rate's change from week to week: a row's own, and the whole account's."""
    weeks = panel.ages // max(WEEK, panel.period_days)
    members = 1.0 * (np.unique(weeks)[:, None] == weeks)
    seen, exposure = members @ (panel.counts * (exposure > 0)), members @ exposure
    steady = exposure * ratio(seen.sum(0), exposure.sum(0))
    totals, prior = (sum_of_rows(seen), sum_of_rows(steady)), (c.week_sd**2 + c.month_sd**2) / 2
    return 2 * _noise(seen, steady * ratio(*totals), prior, c), 2 * _noise(*totals, prior, c)


def _residuals(seen: Floats, expected: Floats, c: Constants) -> Floats:
    """Working residuals: a log ratio for large counts, and (seen - expected) / expected for small ones."""
    padded = expected + c.pseudo_count
    return np.log((seen + c.pseudo_count) / padded) * padded / (expected + TINY)


def fit_slope(panel: Panel, counts: Steady, x: Floats, instrument: Floats, c: Constants) -> Slope:
    """Regress the residuals on x by instrumental variables, net of each row's drift and each day's effect.

    The day effects have a heavy-tailed prior, whose variance is the account's own. So where results rise
    across the account, that says little of the curves.
    """
    precision, kernel = counts.precision(c), panel.kernel(constants.MEDIUM_DAYS)
    nearby, of_day = kernel @ precision + TINY, sum_of_rows(precision) + TINY

    def without_drift(values: Floats) -> Floats:
        return values - kernel @ (precision * values) / nearby

    y = without_drift(_residuals(counts.seen, counts.expected, c) + np.log(counts.day))
    day_squares = (sum_of_rows(precision * y) / of_day) ** 2
    day_variance = np.maximum(weighted_sum(of_day, day_squares) - len(y), 0) / of_day.sum(0)
    day_precision = of_day + 1 / (day_variance + c.tail_weight * day_squares + TINY)

    def without_day(values: Floats) -> Floats:
        return values - sum_of_rows(precision * values) / day_precision

    z, x, y = without_day(without_drift(instrument)), without_day(without_drift(x)), without_day(y)
    weights = z * precision * panel.memory(constants.LONG_DAYS / 3)
    zy, zx, zz = (weighted_sum(weights, each) for each in (y, x, z))
    first_stage = np.maximum(zx, 0) / (zz + TINY)
    slope = zy * first_stage / (zx * first_stage + c.saturation_sd**-2)
    inflation = _variance_inflation(panel, np.sqrt(precision) * (y - slope * x))
    weight = first_stage * c.slope_weight / inflation
    return Slope(-zy * weight, zx * weight, inflation)


def _variance_inflation(panel: Panel, errors: Floats) -> Floats:
    """Rows: the long-run variance of standardised errors (Newey and West), shrunk to the account's.

    It is near one where each day's luck is its own, and larger where demand moves in spells.
    """
    errors = errors.clip(-constants.OUTLIER_SDS, constants.OUTLIER_SDS)
    long_run = weighted_sum(errors, panel.kernel(constants.SHORT_DAYS) @ errors)
    days = panel.ran.sum(0)
    account = (long_run.sum() + constants.LONG_DAYS) / (days.sum() + constants.LONG_DAYS)
    return np.maximum((long_run + constants.LONG_DAYS * account) / (days + constants.LONG_DAYS), 1 / 2)


def fit_drift(
    panel: Panel, counts: Steady, week_sd: Floats | float, prior_gain: float, c: Constants
) -> Drift:
    """Follow each row against the account, and the account against its own past."""
    month = Timescale(panel.memory(constants.MEDIUM_DAYS), c.month_sd)
    week = panel.memory(constants.SHORT_DAYS)
    own_scales = [month, Timescale(week, week_sd, c.persistence)]
    own, variance = _level(counts.seen, counts.expected, counts.noise, own_scales, c.tail_weight)

    # An event raises the account's rate by a power of its lift, and says little of other days.
    seen, steady = sum_of_rows(counts.seen), sum_of_rows(counts.steady)
    lifts, noise = np.log(panel.lifts)[:, None], c.success_noise**2 / panel.period_days
    precision = panel.memory(constants.LONG_DAYS) * steady / (1 + noise * steady)
    mean_lift = ratio(weighted_sum(precision, lifts), precision.sum(0))
    weights = precision * (lifts - mean_lift)
    score = weighted_sum(weights, _residuals(seen, steady, c)) + prior_gain / constants.EVENT_GAIN_SD**2
    gain = (score / (weighted_sum(weights, lifts) + constants.EVENT_GAIN_SD**-2)).clip(-1, 1)
    usual = steady * np.exp(gain * (lifts - mean_lift))
    noises = noise + (constants.EVENT_GAIN_SD * lifts) ** 2
    scales = [month, Timescale(week, c.week_sd), Timescale(week**4, c.week_sd / WEEK)]
    shared, shared_variance = _level(seen, usual, noises, scales, constants.ACCOUNT_TAIL_WEIGHT)
    return Drift(own, variance, (shared - gain * mean_lift).item(), shared_variance.item(), gain.item())


def _level(
    seen: Floats, expected: Floats, noise: Floats | float, scales: list[Timescale], tail_weight: float
) -> tuple[Floats, Floats]:
    """The log of the present rate over the expected one, and its variance.

    Each timescale in turn explains what the longer ones left.
    """
    weights = 1 / (1 + noise * expected)
    seen, expected = weights * seen, weights * expected
    level, variance = np.ones(seen.shape[1:]), np.zeros(seen.shape[1:])
    for memory, sd, persistence in scales:
        due = level * weighted_sum(memory, expected)
        change, change_variance = shrunk(weighted_sum(memory, seen), due, sd, tail_weight)
        level, variance = level * change**persistence, variance + persistence**2 * change_variance
    return np.log(level), variance


def shrunk(seen: Floats, expected: Floats, sd: Floats | float, tail_weight: float) -> tuple[Floats, Floats]:
    """The gamma-Poisson posterior mean of seen / expected, and the variance of its log.

    As under Student's t, the prior widens for a ratio that is far from one.
    """
    excess = np.log((seen + 1) / (expected + 1)) ** 2 - 1 / (expected + 1) - sd**2
    shape = 1 / (sd**2 + tail_weight * np.maximum(excess, 0))
    return (seen + shape) / (expected + shape), 1 / (expected + shape)
