"""How spend turns into successes. For clicks and for successes alike, in row i and period t:

    count ~ negative binomial, with mean  spend × rate(i) × drift(i, t) × day(t) × exp(-saturation(i) × x)
    x = log((spend + knee) / (usual spend + knee))

Impressions and clicks are plentiful, so they show a row's saturation and its drift long before successes
do. Each gives a normal likelihood for the saturation. That and the rate then get a joint posterior on a grid,
under a prior that is learned from the account's other rows. `docs/adaptive.md` has the whole model.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from app.engine import constants
from app.engine.constants import TINY, WEEK, Constants
from app.engine.money.delivery import Panel
from app.engine.numerics import mean_of_rows, ratio, sum_of_rows, weighted_sum
from app.records.arrays import Floats

SATURATIONS = np.linspace(0, 1, 9)[:, None]  # the grid
# An account's mean saturation, in standard deviations from the prior's.
ACCOUNT_SCORES = np.arange(-3.0, 4)[:, None, None]


@dataclass(frozen=True, eq=False)
class Curves:
    """Arrays are rows. Amounts are per planned period, and variances are on the log scale."""

    anchor: Floats  # the row's recent spend, or else its usual one
    successes: Floats  # expected there
    variance: Floats  # of that, leaving out what all rows share
    knee: Floats
    saturation: Floats
    saturation_variance: Floats
    centre: Floats  # the x, from the anchor, at which the curve is best known
    move: Floats  # the log of the row's rate over its long-run rate, leaving out what all rows share
    demand_part: float  # of a move in spend that no budget explains
    noise: float  # of one row in one period, beyond counting noise
    shared_variance: float
    swing: float  # the variance of a row's own change from one week to the next
    shared_swing: float
    event_gain: float  # the power with which an event's lift raises the rate

    def position(self, spend: Floats) -> Floats:
        """The x of the curve, from the anchor."""
        return np.log((spend + self.knee) / (self.anchor + self.knee))

    def rate(self, spend: Floats) -> Floats:
        """The successes per unit that are expected at this spend."""
        return self.successes / self.anchor * np.exp(-self.saturation * self.position(spend))

    def elasticity(self, spend: Floats) -> Floats:
        """The percent more successes for one percent more spend."""
        return 1 - self.saturation * spend / (spend + self.knee)

    def slope(self, spend: Floats) -> Floats:
        """The successes that one more unit of spend is expected to bring."""
        return self.rate(spend) * self.elasticity(spend)

    def successes_given_spend(self, spend: Floats) -> Floats:
        """What spend is expected to bring if it was observed, not set. A part of its move is then demand."""
        return spend * self.rate(spend / (spend / self.anchor + TINY) ** self.demand_part)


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


class Count:
    """One kind of count, such as clicks, beside what each row's long-run rate would give.

    A rate for each row and an effect for each day are found by proportional fitting.
    """

    def __init__(self, panel: Panel, seen: Floats, exposure: Floats, noise_sd: float, c: Constants) -> None:
        self.panel, self.seen, self.constants = panel, seen, c
        memory, day_prior = panel.memory(constants.LONG_DAYS), c.day_sd**-2
        noise = noise_sd**2 / panel.period_days
        total, exposed = weighted_sum(memory, seen), weighted_sum(memory, exposure)
        rate = (total + 1) / (exposed + (exposed.sum() + TINY) / (total.sum() + 1))
        weights = 1 / (1 + 2 * noise * rate * exposure)
        weighted, due = weights * seen, weights * exposure * rate
        day = (sum_of_rows(weighted) + day_prior) / (sum_of_rows(due) + day_prior)
        correction = (weighted_sum(memory, weighted) + 1) / (weighted_sum(memory * day, due) + 1)
        self.day = (sum_of_rows(weighted) + day_prior) / (sum_of_rows(due * correction) + day_prior)
        self.rate = rate * correction  # rows
        self.steady = exposure * self.rate
        self.expected = self.steady * self.day
        self.noise = _noise(seen, self.expected, noise, c)  # of a log rate in a period, beyond counting noise
        # The inverse variance of each log count around its expectation.
        self.precision = self.expected / (1 + (self.noise + c.week_sd**2) * self.expected)

    def slope(self, x: Floats, instrument: Floats) -> Slope:
        """Regress the residuals on x by instrumental variables, net of the rows' drift and the days' effects.

        The day effects have a heavy-tailed prior, whose variance is the account's own. So where results rise
        across the account, that says little of the curves.
        """
        panel, c = self.panel, self.constants
        precision, kernel = self.precision, panel.kernel(constants.MEDIUM_DAYS)
        nearby, of_day = kernel @ precision + TINY, sum_of_rows(precision) + TINY

        def without_drift(values: Floats) -> Floats:
            return values - kernel @ (precision * values) / nearby

        y = without_drift(_residuals(self.seen, self.expected, c) + np.log(self.day))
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

    def drift(self, week_sd: Floats | float, prior_gain: float) -> Drift:
        """Follow each row against the account, and the account against its own past."""
        panel, c = self.panel, self.constants
        month = Timescale(panel.memory(constants.MEDIUM_DAYS), c.month_sd)
        week = panel.memory(constants.SHORT_DAYS)
        own_scales = [month, Timescale(week, week_sd, c.persistence)]
        own, variance = _level(self.seen, self.expected, self.noise, own_scales, c.tail_weight)

        # An event raises the account's rate by a power of its lift, and says little of other days.
        seen, steady = sum_of_rows(self.seen), sum_of_rows(self.steady)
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


def estimate_curves(
    panel: Panel, recent: Floats, intended: Floats, experiment: float, c: Constants
) -> Curves:
    """`recent` is each row's recent spend. The next two are as `estimate_delivery` gives them."""
    weights = (panel.memory(c.usual_days) + TINY) * panel.ran
    usual = ratio(weighted_sum(weights, panel.spend), weights.sum(0))
    usual = np.where(usual > 0, usual, mean_of_rows(usual, usual > 0) + TINY)
    knee = c.knee * usual

    def position(spend: Floats) -> Floats:
        return np.log((spend + knee) / (usual + knee))

    # Spend that no budget explains is partly demand, which lifts the curve instead of moving along it.
    instrument = (1 - experiment) * position(intended) + experiment * position(panel.spend)
    demand_part = c.demand_part * (1 - experiment)
    explained = np.where(panel.budgets > 0, intended, usual)
    x = position(panel.spend ** (1 - demand_part) * explained**demand_part)

    # The traffic gives a first saturation, and explains a part of each day's successes.
    evidence, traffic = _traffic_evidence(panel, x, instrument, c)
    first = weighted_sum(_saturation_posterior(evidence, c), SATURATIONS)
    exposure = panel.paid * np.exp(-first * x) * panel.reported
    swing, shared_swing = _swings(panel, exposure, c)
    cheapness, carried = 0 * usual, Drift(0 * usual, 0 * usual)
    if traffic:
        visits = traffic.at(first)
        exposure = exposure * ((visits.seen + c.pseudo_count) / (visits.steady + c.pseudo_count)) ** c.carry
        has_traffic = visits.steady.sum(0) > 0
        cheapness = (np.log(visits.rate) - mean_of_rows(np.log(visits.rate), has_traffic)) * has_traffic
        carried = visits.drift(c.week_sd * traffic.slope.inflation, 0)

    # The successes add their own evidence on the saturation, and give the rate.
    counts = Count(panel, panel.counts, exposure, c.success_noise, c)
    drift = counts.drift(c.week_sd, constants.EVENT_GAIN)
    evidence = evidence * counts.slope(x, instrument).likelihood(SATURATIONS - first)
    weights = panel.memory(constants.LONG_DAYS) * ratio(counts.precision, counts.expected)
    seen, due = weighted_sum(weights, counts.seen), weighted_sum(weights, counts.expected)
    centre = ratio(weighted_sum(weights * counts.expected, x), due)
    exposure = due / counts.rate * np.exp((first - SATURATIONS) * centre)
    offset = c.cheapness * cheapness + c.freshness * np.exp(-panel.days_run / constants.MEDIUM_DAYS)
    chances = _saturation_posterior(evidence, c)
    chances, rates, variance = _rate_posterior(chances, seen, exposure, offset, usual, c)

    # The posterior is summed up as one curve through the row's recent spend.
    anchor = np.where(recent > 0, recent, usual)
    at_anchor = position(anchor * (usual / anchor) ** (demand_part * ~(panel.budgets[-1] > 0)))
    heights = chances * rates * np.exp(-SATURATIONS * at_anchor)
    height = heights.sum(0)
    saturation = weighted_sum(heights, SATURATIONS) / height
    move = drift.own + c.carry * carried.own
    return Curves(
        anchor=anchor,
        successes=anchor * height * np.exp(move + drift.shared + c.carry * carried.shared),
        variance=variance + drift.variance + c.carry**2 * carried.variance,
        knee=knee,
        saturation=saturation,
        saturation_variance=weighted_sum(heights, (SATURATIONS - saturation) ** 2) / height,
        centre=centre - at_anchor,
        demand_part=demand_part,
        noise=counts.noise + (c.carry**2 * traffic.noise if traffic else 0),
        move=move,
        shared_variance=drift.shared_variance,
        swing=swing,
        shared_swing=shared_swing,
        event_gain=drift.event_gain + c.carry * carried.event_gain,
    )


class Traffic:
    """Clicks or impressions where they are known, and what they say of their own saturation."""

    def __init__(
        self, panel: Panel, seen: Floats, part: float, x: Floats, instrument: Floats, c: Constants
    ) -> None:
        self.panel, self.x, self.constants = panel, x, c
        self.part = part  # of the row's saturation, which shows in them
        self.paid = panel.paid * (seen >= 0)
        self.seen = np.where(self.paid > 0, seen, 0)
        usual = self._fit(part * c.saturation)
        self.slope, self.noise = usual.slope(x, instrument), usual.noise

    def at(self, saturation: Floats) -> Count:
        """Fit them at their own saturation, which is shrunk towards their part of the row's."""
        c = self.constants
        precision = (c.click_part_sd * (saturation + c.saturation_sd)) ** -2
        score = self.slope.score + precision * self.part * (saturation - c.saturation)
        own = self.part * c.saturation + score / (self.slope.information + precision)
        return self._fit(own.clip(-1, 1))

    def _fit(self, saturation: Floats | float) -> Count:
        exposure = self.paid * np.exp(-saturation * self.x)
        return Count(self.panel, self.seen, exposure, self.constants.traffic_noise, self.constants)


def _traffic_evidence(
    panel: Panel, x: Floats, instrument: Floats, c: Constants
) -> tuple[Floats, Traffic | None]:
    """Grid × rows: the likelihood of each saturation, given the impressions and the clicks.

    Also returns the clicks, or else the impressions.
    """
    evidence, scale = np.ones((len(SATURATIONS), x.shape[1])), SATURATIONS + c.saturation_sd
    clicks, impressions = (
        None if seen is None else Traffic(panel, seen, part, x, instrument, c)
        for seen, part in ((panel.clicks, c.click_part), (panel.impressions, c.impression_part))
    )
    if clicks:
        mean = c.click_part * (SATURATIONS - c.saturation)
        evidence = clicks.slope.likelihood(mean, c.click_part_sd * scale)
    if impressions:
        # In some accounts a row's impressions get dearer as it grows, and in others they only get poorer.
        get_dearer = np.array([0, 1])[:, None, None]
        mean = c.impression_part * (get_dearer * SATURATIONS - c.saturation)
        likelihoods = impressions.slope.likelihood(mean, c.impression_part_sd * scale)
        marginal = (_saturation_posterior(evidence, c) * likelihoods).sum(1, keepdims=True)
        evidence = evidence * weighted_sum(softmax(sum_of_rows(np.log(marginal)), 0), likelihoods)
    return evidence / evidence.max(0), clicks or impressions


def _saturation_posterior(evidence: Floats, c: Constants) -> Floats:
    """Grid × rows. The prior is normal around a mean that the account's rows share, with a flat floor."""
    distances = SATURATIONS - c.saturation - ACCOUNT_SCORES * c.account_saturation_sd
    priors = np.exp(-((distances / c.saturation_sd) ** 2) / 2) + c.saturation_floor
    return _pooled(evidence * (priors / priors.sum(1, keepdims=True)), -(ACCOUNT_SCORES**2) / 2).sum(0)


def _rate_posterior(
    chances: Floats, seen: Floats, exposure: Floats, offset: Floats, usual: Floats, c: Constants
) -> tuple[Floats, Floats, Floats]:
    """The saturation's posterior, the rate at each saturation (both grid × rows), and the rate's variance.

    The prior for a rate is a gamma, and accounts are of three kinds. In the first, whoever set the budgets
    has made the marginal returns about equal, so a high average return is itself a sign of saturation. In
    the others the rates spread as usual, or twice as far. In any kind a row may be an outlier.
    """

    def scaled(means: Floats) -> Floats:
        """Scale prior means to the account's successes, in which no single row weighs too much."""
        due = weighted_sum(chances, exposure * means)
        scale = (seen.sum() + 1 / 2) / (due.sum() + TINY)
        weights = 1 / (1 + c.spread**2 * (seen + scale * due) / 2)
        return means * scale * (weights @ seen + 1 / 2) / (scale * weights @ due + 1 / 2)

    elasticity = 1 - SATURATIONS / (1 + c.knee)
    evened, plain = np.broadcast_arrays(scaled(1 / elasticity), scaled(np.exp(offset)))
    means = np.stack([evened, plain, plain, plain])  # the three kinds, and then the outlier
    shapes = np.array([c.evened_spread, c.spread, 2 * c.spread, 4 * c.spread])[:, None, None] ** -2
    due = exposure * means
    log_likelihood = gammaln(shapes + seen) - gammaln(shapes) - shapes * np.log1p(due / shapes)
    log_likelihood += seen * np.log((due + TINY) / (due + shapes))
    joint = chances * (np.exp(log_likelihood - log_likelihood.max((0, 1))) + TINY)
    typical, outlying = (1 - c.outlier_chance) * joint[:-1], c.outlier_chance * joint[-1]

    # Budgets that are all alike were not set by their returns.
    is_evened = c.evened_chance * min(np.log(usual).std() / c.spread, 1) + TINY
    kinds = np.array([is_evened, (1 - is_evened) / 2, (1 - is_evened) / 2])
    weights = _pooled(typical + outlying, np.log(kinds)[:, None, None]) / (typical + outlying)
    posterior = np.concatenate([weights * typical, (weights * outlying).sum(0, keepdims=True)])
    chances = posterior.sum(0)
    rates = weighted_sum(posterior, means * (shapes + seen) / (shapes + due)) / chances
    return chances, rates, weighted_sum(posterior, 1 / (shapes + seen)).sum(0)


def _pooled(joint: Floats, log_prior: Floats) -> Floats:
    """Kinds of account × grid × rows: the posterior, where all rows share the kind."""
    marginal = joint.sum(1, keepdims=True)
    return joint / marginal * softmax(sum_of_rows(np.log(marginal)) + log_prior, 0)


def _noise(seen: Floats, expected: Floats, prior: float, c: Constants) -> float:
    """Estimate the overdispersion by moments. Differences between neighbouring periods leave drift out."""
    precision = expected / (1 + prior * expected)
    paired = ratio(precision[1:] * precision[:-1], precision[1:] + precision[:-1])
    steps = np.diff(_residuals(seen, expected, c), axis=0)
    squares = np.minimum(paired * steps**2, constants.OUTLIER_SDS**2)
    excess = (paired * (squares - 1)).sum() / (2 * (paired**2).sum() + (2 / prior) ** 2)
    return max(prior + excess, prior / 4)


def _swings(panel: Panel, exposure: Floats, c: Constants) -> tuple[float, float]:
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


def _variance_inflation(panel: Panel, errors: Floats) -> Floats:
    """Rows: the long-run variance of standardised errors (Newey and West), shrunk to the account's.

    It is near one where each day's luck is its own, and larger where demand moves in spells.
    """
    errors = errors.clip(-constants.OUTLIER_SDS, constants.OUTLIER_SDS)
    long_run = weighted_sum(errors, panel.kernel(constants.SHORT_DAYS) @ errors)
    days = panel.ran.sum(0)
    account = (long_run.sum() + constants.LONG_DAYS) / (days.sum() + constants.LONG_DAYS)
    return np.maximum((long_run + constants.LONG_DAYS * account) / (days + constants.LONG_DAYS), 1 / 2)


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
