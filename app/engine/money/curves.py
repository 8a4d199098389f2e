"""How spend turns into successes. For clicks and for successes alike, in row i and period t:

    count ~ negative binomial, with mean  spend × rate(i) × move(i, t) × day(t) × exp(-saturation(i) × x)
    x = log((spend + knee) / (usual spend + knee))

Impressions and clicks are plentiful, so they show a row's saturation and its moves long before successes
do. Each gives a normal likelihood for the saturation. That and the rate then get a joint posterior on a grid,
under a prior that is learned from the account's other rows. `docs/adaptive.md` has the whole model.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from app.engine.money.constants import (
    ACCOUNT_TAIL_WEIGHT,
    EVENT_GAIN,
    EVENT_GAIN_SD,
    LONG_DAYS,
    MEDIUM_DAYS,
    OUTLIER_SDS,
    SHORT_DAYS,
    Constants,
)
from app.engine.money.delivery import Delivery
from app.engine.money.panel import (
    TINY,
    WEEK,
    Panel,
    leading,
    matrix_times,
    mean_of_rows,
    normalised,
    ratio,
    sum_of_rows,
    weighted_sum,
)
from app.records.arrays import Floats

SATURATIONS = np.linspace(0, 1, 9)
ACCOUNT_SCORES = np.arange(-3.0, 4)  # an account's mean saturation, in standard deviations from the prior's
# A memory, the prior standard deviation of a move that lasts about so long, and the part that will hold.
Scale = tuple[Floats, Floats | float, float]


class Curves(NamedTuple):
    """Arrays are rows, or one value for the account. Variances are on the log scale."""

    anchor: Floats  # the row's recent spend, or else its usual one
    successes: Floats  # expected there, in a planned period
    variance: Floats  # of that, leaving out what all rows share
    knee: Floats
    saturation: Floats
    saturation_variance: Floats
    centre: Floats  # the x, from the anchor, at which the curve is best known
    demand_part: Floats  # of a move in spend that no budget explains
    noise: Floats  # of one row in one period, beyond counting noise
    move: Floats  # the log of the row's rate over its long-run rate, leaving out what all rows share
    shared_variance: Floats
    event_gain: Floats  # the power with which an event's lift raises the rate


class Counts(NamedTuple):
    """One kind of count, beside what steady rates would give. Arrays are periods × rows."""

    seen: Floats
    steady: Floats
    expected: Floats  # with each day's shared effect
    day: Floats  # periods: that effect
    rate: Floats  # rows
    noise: Floats  # one value: the variance of a log rate in one period, beyond counting noise


class Slope(NamedTuple):
    """Rows: a normal likelihood for how far a count's saturation lies above the one that was assumed."""

    score: Floats
    information: Floats
    inflation: Floats  # of the variance, by errors that last more than a day


class Move(NamedTuple):
    """The present rate over the steady one."""

    own: Floats
    variance: Floats
    shared: Floats
    shared_variance: Floats
    event_gain: Floats


def estimate_curves(panel: Panel, delivery: Delivery, c: Constants) -> Curves:
    weights = (panel.memory(c.usual_days) + TINY) * panel.ran
    usual = ratio(weighted_sum(weights, panel.spend), weights.sum(0))
    usual = np.where(usual > 0, usual, mean_of_rows(usual, usual > 0) + TINY)
    knee, grid = c.knee * usual, leading(SATURATIONS, usual)

    def position(spend: Floats) -> Floats:
        return np.log((spend + knee) / (usual + knee))

    # Spend that no budget explains is partly demand, which lifts the curve instead of moving along it.
    x, intended = position(panel.spend), position(delivery.intended)
    instrument = intended + delivery.experiment * (x - intended)
    demand_part = c.demand_part * (1 - delivery.experiment)
    explained = np.where(panel.budgets > 0, delivery.intended, usual)
    x = position(panel.spend ** (1 - demand_part) * explained**demand_part)

    evidence, traffic = _traffic_evidence(panel, x, instrument, c)
    rough = weighted_sum(_with_prior(evidence, c), grid)
    exposure = panel.paid * np.exp(-rough * x) * panel.reported
    cheapness, carried = 0 * usual, Move(*np.zeros((len(Move._fields), *usual.shape)))
    if traffic:
        counts = traffic.at(rough, panel, x, c)
        exposure = exposure * ((counts.seen + c.pseudo_count) / (counts.steady + c.pseudo_count)) ** c.carry
        has_traffic = counts.steady.sum(0) > 0
        cheapness = np.log(counts.rate) - mean_of_rows(np.log(counts.rate), has_traffic)
        cheapness, carried = cheapness * has_traffic, _move(panel, counts, traffic.slope.inflation, 0, c)

    counts = _steady(panel, panel.counts, exposure, c.success_noise, c)
    move = _move(panel, counts, 1 + 0 * usual, EVENT_GAIN, c)
    evidence = evidence * _likelihood(_slope(panel, counts, x, instrument, c), grid - rough, 0 * grid)

    weights = panel.memory(LONG_DAYS) / (1 + (counts.noise + c.week_sd**2) * counts.expected)
    seen, due = weighted_sum(weights, counts.seen), weighted_sum(weights, counts.expected)
    centre = ratio(weighted_sum(weights * counts.expected, x), due)
    exposure = due / counts.rate * np.exp((rough - grid) * centre)
    freshness = c.freshness * np.exp(-weighted_sum(panel.by_period(panel.days), panel.ran) / MEDIUM_DAYS)
    chances, rates, variance = _pool_rates(
        _with_prior(evidence, c), seen, exposure, c.cheapness * cheapness + freshness, usual, c
    )

    anchor = np.where(delivery.recent_spend > 0, delivery.recent_spend, usual)
    at_anchor = position(anchor * (usual / anchor) ** (demand_part * ~(panel.budgets[-1] > 0)))
    heights = chances * rates * np.exp(-grid * at_anchor)
    height = heights.sum(0)
    saturation = weighted_sum(heights, grid) / height
    own_move = move.own + c.carry * carried.own
    return Curves(
        anchor=anchor,
        successes=anchor * height * np.exp(own_move + move.shared + c.carry * carried.shared),
        variance=variance + move.variance + c.carry**2 * carried.variance,
        knee=knee,
        saturation=saturation,
        saturation_variance=weighted_sum(heights, (grid - saturation) ** 2) / height,
        centre=centre - at_anchor,
        demand_part=demand_part,
        noise=counts.noise + (c.carry**2 * traffic.noise if traffic else 0),
        move=own_move,
        shared_variance=move.shared_variance,
        event_gain=move.event_gain + c.carry * carried.event_gain,
    )


class Traffic(NamedTuple):
    """Clicks, or else impressions, and what they say of their own saturation."""

    seen: Floats
    paid: Floats  # zero where they are not known
    part: float  # of the saturation, which shows in them
    slope: Slope
    noise: Floats

    def at(self, saturation: Floats, panel: Panel, x: Floats, c: Constants) -> Counts:
        """The counts at their own saturation, which is shrunk towards their part of the row's."""
        precision = (c.click_part_sd * (saturation + c.saturation_sd)) ** -2
        excess = (self.slope.score + precision * self.part * (saturation - c.saturation)) / (
            self.slope.information + precision
        )
        exposure = self.paid * np.exp(-(self.part * c.saturation + excess).clip(-1, 1) * x)
        return _steady(panel, self.seen, exposure, c.traffic_noise, c)


def _traffic_evidence(
    panel: Panel, x: Floats, instrument: Floats, c: Constants
) -> tuple[Floats, Traffic | None]:
    """Grid × rows: the likelihood of each saturation, given the impressions and the clicks."""
    grid = leading(SATURATIONS, x[0])
    evidence, blur = np.ones(grid.shape[:1] + x.shape[1:]), grid + c.saturation_sd

    def regress(seen: Floats | None, part: float) -> Traffic | None:
        if seen is None:
            return None
        paid = panel.paid * (seen >= 0)
        seen = np.where(paid > 0, seen, 0)
        counts = _steady(panel, seen, paid * np.exp(-part * c.saturation * x), c.traffic_noise, c)
        return Traffic(seen, paid, part, _slope(panel, counts, x, instrument, c), counts.noise)

    if clicks := regress(panel.clicks, c.click_part):
        evidence = _likelihood(clicks.slope, c.click_part * (grid - c.saturation), c.click_part_sd * blur)
    if impressions := regress(panel.impressions, c.impression_part):
        # In some accounts a row's impressions get dearer as it grows, and in others they only get poorer.
        excess = c.impression_part * (leading(np.arange(2.0), evidence) * grid - c.saturation)
        likelihoods = _likelihood(impressions.slope, excess, c.impression_part_sd * blur)
        marginal = (_with_prior(evidence, c) * likelihoods).sum(1, keepdims=True)
        evidence = evidence * weighted_sum(normalised(sum_of_rows(np.log(marginal))), likelihoods)
    return evidence / evidence.max(0), clicks or impressions


def _steady(panel: Panel, seen: Floats, exposure: Floats, noise_sd: float, c: Constants) -> Counts:
    """Fit a rate for each row and an effect for each day by proportional fitting, then measure the noise."""
    memory, prior = panel.memory(LONG_DAYS), c.day_sd**-2
    noise = noise_sd**2 / panel.period_days
    total, exposed = weighted_sum(memory, seen), weighted_sum(memory, exposure)
    rate = (total + 1) / (exposed + (sum_of_rows(exposed) + TINY) / (sum_of_rows(total) + 1))
    weights = 1 / (1 + 2 * noise * rate * exposure)
    weighted, due = weights * seen, weights * exposure * rate
    day = (sum_of_rows(weighted) + prior) / (sum_of_rows(due) + prior)
    correction = (weighted_sum(memory, weighted) + 1) / (weighted_sum(memory * day, due) + 1)
    day = (sum_of_rows(weighted) + prior) / (sum_of_rows(due * correction) + prior)
    steady = exposure * (rate * correction)
    expected = steady * day

    # The method of moments, on the differences between neighbouring periods.
    precision = expected / (1 + noise * expected)
    paired = ratio(precision[1:] * precision[:-1], precision[1:] + precision[:-1])
    squares = np.minimum(paired * np.diff(_residuals(seen, expected, c), axis=0) ** 2, OUTLIER_SDS**2)
    information = 2 * sum_of_rows(weighted_sum(paired, paired)) + (2 / noise) ** 2
    excess = sum_of_rows(weighted_sum(paired, squares - 1)) / information
    return Counts(seen, steady, expected, day, rate * correction, np.maximum(noise + excess, noise / 4))


def _residuals(seen: Floats, expected: Floats, c: Constants) -> Floats:
    """Working residuals: a log ratio for large counts, and (seen - expected) / expected for small ones."""
    padded = expected + c.pseudo_count
    return np.log((seen + c.pseudo_count) / padded) * padded / (expected + TINY)


def _slope(panel: Panel, counts: Counts, x: Floats, instrument: Floats, c: Constants) -> Slope:
    """Regress the residuals on x by instrumental variables, net of each row's drift and each day's effect.

    The day effects have a heavy-tailed prior, whose variance is the account's own. So where results rise
    across the account, that says little of the curves.
    """
    precision = counts.expected / (1 + (counts.noise + c.week_sd**2) * counts.expected)
    kernel, together = panel.kernel(MEDIUM_DAYS), sum_of_rows(precision) + TINY
    nearby = matrix_times(kernel, precision) + TINY

    def detrended(values: Floats) -> Floats:
        return values - matrix_times(kernel, precision * values) / nearby

    residuals = detrended(_residuals(counts.seen, counts.expected, c) + np.log(counts.day))
    shared = (sum_of_rows(precision * residuals) / together) ** 2
    day_variance = np.maximum(weighted_sum(together, shared) - len(shared), 0) / together.sum(0)
    same_day = together + 1 / (day_variance + c.tail_weight * shared + TINY)

    def partialled(values: Floats) -> Floats:
        return values - sum_of_rows(precision * values) / same_day

    z, x, residuals = partialled(detrended(instrument)), partialled(detrended(x)), partialled(residuals)
    weights = z * precision * panel.memory(LONG_DAYS / 3)
    zy, zx, zz = (weighted_sum(weights, each) for each in (residuals, x, z))
    strength = np.maximum(zx, 0) / (zz + TINY)
    errors = np.sqrt(precision) * (residuals - x * zy * strength / (zx * strength + c.saturation_sd**-2))
    inflation = _variance_inflation(panel, errors)
    strength = strength * c.slope_weight / inflation
    return Slope(-zy * strength, zx * strength, inflation)


def _variance_inflation(panel: Panel, errors: Floats) -> Floats:
    """Rows: the long-run variance of standardised errors (Newey and West), shrunk to the account's.

    It is near one where each day's luck is its own, and larger where demand moves in spells.
    """
    errors = errors.clip(-OUTLIER_SDS, OUTLIER_SDS)
    long_run = weighted_sum(errors, matrix_times(panel.kernel(SHORT_DAYS), errors))
    days = weighted_sum(panel.ran, panel.ran)
    account = (sum_of_rows(long_run) + LONG_DAYS) / (sum_of_rows(days) + LONG_DAYS)
    return np.maximum((long_run + LONG_DAYS * account) / (days + LONG_DAYS), 1 / 2)


def _likelihood(slope: Slope, excess: Floats, sd: Floats) -> Floats:
    """The slope's likelihood, if its true value is normal around `excess`. It never quite reaches zero."""
    kept = 1 / (1 + slope.information * sd**2)
    misfit = kept * (slope.score - slope.information * excess) ** 2 / (slope.information + TINY**0.5)
    return np.exp(-misfit / 2) * np.sqrt(kept) + TINY


def _with_prior(evidence: Floats, c: Constants) -> Floats:
    """Grid × rows: the posterior of the saturation, under a normal prior that the account's rows share."""
    scores = leading(ACCOUNT_SCORES, evidence)
    distances = leading(SATURATIONS, evidence[0]) - c.saturation - scores * c.account_saturation_sd
    priors = np.exp(-((distances / c.saturation_sd) ** 2) / 2) + c.saturation_floor
    log_prior = -(scores**2) / 2
    return _pooled(evidence * (priors / priors.sum(1, keepdims=True)), log_prior).sum(0)


def _pooled(joint: Floats, log_prior: Floats) -> Floats:
    """Kinds of account × grid × rows: the posterior, where all rows share the kind."""
    marginal = joint.sum(1, keepdims=True)
    return joint / marginal * normalised(sum_of_rows(np.log(marginal)) + log_prior)


def _pool_rates(
    chances: Floats,
    seen: Floats,
    exposure: Floats,
    offset: Floats,
    usual: Floats,
    c: Constants,
) -> tuple[Floats, Floats, Floats]:
    """The saturation's posterior, the rate at each saturation (both grid × rows), and the rate's variance.

    The prior for a rate is a gamma. Its mean rises with the saturation, because whoever set the budgets aimed
    at equal marginal returns. So a high average return is itself a sign of saturation. Accounts are of three
    kinds: that aim was met, or the rates spread as usual, or they spread twice as far.
    """
    elasticity = 1 - leading(SATURATIONS, usual) / (1 + c.knee)
    # Equal budgets were not set by their returns.
    unequal = np.minimum(np.log(usual).std(-1, keepdims=True) / c.spread, 1)

    def scaled(means: Floats) -> Floats:
        """Scale prior means to the account's successes, in which no single row weighs too much."""
        due = weighted_sum(chances, exposure * means)
        scale = (sum_of_rows(seen) + 1 / 2) / (sum_of_rows(due) + TINY)
        weights = 1 / (1 + c.spread**2 * (seen + due * scale) / 2)
        return (
            means
            * scale
            * (sum_of_rows(weights * seen) + 1 / 2)
            / (sum_of_rows(weights * due * scale) + 1 / 2)
        )

    means = np.stack(
        [scaled(np.ones(usual.shape) / elasticity), *3 * [scaled(np.exp(offset) + 0 * elasticity)]]
    )
    sds = np.broadcast_arrays(c.evened_spread, c.spread, 2 * c.spread, 4 * c.spread, usual)[:-1]
    shapes = np.stack(sds)[:, None] ** -2
    due = exposure * means
    log_likelihood = gammaln(shapes + seen) - gammaln(shapes) - shapes * np.log1p(due / shapes)
    log_likelihood += seen * np.log((due + TINY) / (due + shapes))
    joint = chances * (np.exp(log_likelihood - log_likelihood.max((0, 1))) + TINY)
    # The last spread is that of an outlier, which any kind of account may have.
    usual_rows, outliers = (1 - c.outlier_chance) * joint[:-1], c.outlier_chance * joint[-1]
    evened = c.evened_chance * unequal + TINY
    kinds = np.stack([evened, (1 - evened) / 2, (1 - evened) / 2])
    posterior = _pooled(usual_rows + outliers, np.log(kinds)[:, None])
    outlying = posterior * outliers / (usual_rows + outliers)
    posterior = np.concatenate([posterior - outlying, outlying.sum(0, keepdims=True)])
    chances = posterior.sum(0)
    rates = weighted_sum(posterior, means * (shapes + seen) / (shapes + due)) / chances
    return chances, rates, weighted_sum(posterior, 1 / (shapes + seen)).sum(0)


def _move(panel: Panel, counts: Counts, inflation: Floats, event_gain: float, c: Constants) -> Move:
    """Follow each row against the account, and the account against its own past, as logs."""
    month, week = panel.memory(MEDIUM_DAYS), panel.memory(SHORT_DAYS)
    scales: list[Scale] = [(month, c.month_sd, 1), (week, c.week_sd * inflation, c.persistence)]
    own, variance = _departure(counts.seen, counts.expected, counts.noise, scales, c.tail_weight)
    # An event raises the account's rate by a power of its lift, and says little of other days.
    seen, steady = sum_of_rows(counts.seen), sum_of_rows(counts.steady)
    lifts, noise = panel.by_period(np.log(panel.lifts)), c.success_noise**2 / panel.period_days
    precision = panel.memory(LONG_DAYS) * steady / (1 + noise * steady)
    mean_lift = ratio(weighted_sum(precision, lifts), precision.sum(0))
    lifted = precision * (lifts - mean_lift)
    gain = weighted_sum(lifted, _residuals(seen, steady, c)) + event_gain / EVENT_GAIN_SD**2
    gain = (gain / (weighted_sum(lifted, lifts) + EVENT_GAIN_SD**-2)).clip(-1, 1)
    shared, shared_variance = _departure(
        seen,
        steady * np.exp(gain * (lifts - mean_lift)),
        noise + (EVENT_GAIN_SD * lifts) ** 2,
        [(month, c.month_sd, 1), (week, c.week_sd, 1), (week**4, c.week_sd / WEEK, 1)],
        ACCOUNT_TAIL_WEIGHT,
    )
    return Move(own, variance, shared - gain * mean_lift, shared_variance, gain)


def _departure(
    seen: Floats,
    expected: Floats,
    noise: Floats,
    scales: list[Scale],
    tail_weight: float,
) -> tuple[Floats, Floats]:
    """The log of the present rate over the expected one, and its variance.

    Each scale in turn explains what the longer ones left.
    """
    weights = 1 / (1 + noise * expected)
    seen, expected = weights * seen, weights * expected
    factor, variance = np.ones(seen.shape[1:]), np.zeros(seen.shape[1:])
    for memory, sd, kept in scales:
        move, move_variance = shrunk(
            weighted_sum(memory, seen), factor * weighted_sum(memory, expected), sd, tail_weight
        )
        factor, variance = factor * move**kept, variance + kept**2 * move_variance
    return np.log(factor), variance


def shrunk(seen: Floats, expected: Floats, sd: Floats | float, tail_weight: float) -> tuple[Floats, Floats]:
    """The gamma-Poisson posterior of seen / expected, with its variance. As under Student's t, the prior
    widens for a ratio that is far from one."""
    excess = np.log((seen + 1) / (expected + 1)) ** 2 - 1 / (expected + 1) - sd**2
    shape = 1 / (sd**2 + tail_weight * np.maximum(excess, 0))
    return (seen + shape) / (expected + shape), 1 / (expected + shape)
