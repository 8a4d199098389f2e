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
from app.engine.constants import Constants
from app.engine.money.panel import (
    TINY,
    Drift,
    Panel,
    Slope,
    Steady,
    fit_drift,
    fit_slope,
    fit_steady,
    fit_swings,
)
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


class Traffic(NamedTuple):
    """Clicks or impressions, and what they say of their own saturation."""

    seen: Floats
    paid: Floats  # zero where they are not known
    part: float  # of the row's saturation, which shows in them
    slope: Slope
    noise: float

    def at(self, saturation: Floats, panel: Panel, x: Floats, c: Constants) -> Steady:
        """Fit them at their own saturation, which is shrunk towards their part of the row's."""
        precision = (c.click_part_sd * (saturation + c.saturation_sd)) ** -2
        score = self.slope.score + precision * self.part * (saturation - c.saturation)
        own = self.part * c.saturation + score / (self.slope.information + precision)
        return fit_steady(panel, self.seen, self.paid * np.exp(-own.clip(-1, 1) * x), c.traffic_noise, c)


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
    swing, shared_swing = fit_swings(panel, exposure, c)
    cheapness, carried = 0 * usual, Drift(0 * usual, 0 * usual)
    if traffic:
        visits = traffic.at(first, panel, x, c)
        exposure = exposure * ((visits.seen + c.pseudo_count) / (visits.steady + c.pseudo_count)) ** c.carry
        has_traffic = visits.steady.sum(0) > 0
        cheapness = (np.log(visits.rate) - mean_of_rows(np.log(visits.rate), has_traffic)) * has_traffic
        carried = fit_drift(panel, visits, c.week_sd * traffic.slope.inflation, 0, c)

    # The successes add their own evidence on the saturation, and give the rate.
    counts = fit_steady(panel, panel.counts, exposure, c.success_noise, c)
    drift = fit_drift(panel, counts, c.week_sd, constants.EVENT_GAIN, c)
    evidence = evidence * fit_slope(panel, counts, x, instrument, c).likelihood(SATURATIONS - first)
    weights = panel.memory(constants.LONG_DAYS) * ratio(counts.precision(c), counts.expected)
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


def _traffic_evidence(
    panel: Panel, x: Floats, instrument: Floats, c: Constants
) -> tuple[Floats, Traffic | None]:
    """Grid × rows: the likelihood of each saturation, given the impressions and the clicks.

    Also returns the clicks, or else the impressions.
    """
    evidence, scale = np.ones((len(SATURATIONS), x.shape[1])), SATURATIONS + c.saturation_sd

    def regress(seen: Floats | None, part: float) -> Traffic | None:
        if seen is None:
            return None
        paid = panel.paid * (seen >= 0)
        seen = np.where(paid > 0, seen, 0)
        counts = fit_steady(panel, seen, paid * np.exp(-part * c.saturation * x), c.traffic_noise, c)
        return Traffic(seen, paid, part, fit_slope(panel, counts, x, instrument, c), counts.noise)

    if clicks := regress(panel.clicks, c.click_part):
        mean = c.click_part * (SATURATIONS - c.saturation)
        evidence = clicks.slope.likelihood(mean, c.click_part_sd * scale)
    if impressions := regress(panel.impressions, c.impression_part):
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
