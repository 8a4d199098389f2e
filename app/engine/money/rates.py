"""Where each row's curve stands now: its traffic per spend, times its successes per traffic."""

from typing import NamedTuple

import numpy as np

from app.engine.money import curve
from app.engine.money.constants import Constants
from app.engine.money.elasticity import LOSSES, Elasticities, mean_elasticity, saturation
from app.engine.money.filtering import Gamma, Level, season_drift, season_of, track
from app.engine.money.panel import (
    Panel,
    along_first,
    mean_of_rows,
    normalised,
    pooled_prior,
    ratio,
    sum_of_rows,
    weighted_sum,
)
from app.records.arrays import Flags, Floats

# Hypotheses on a row's return. The first is that somebody has already evened out the marginal returns.
# The others are these multiples of the usual spread between average returns.
SPREADS = np.array([0.5, 1.0, 1.7, 3.2])
SPREAD_PRIORS = np.array(
    [
        [20, 1, 0.5, 0.3, 0.3],
        [1, 8, 2, 0.3, 0.1],
        [0.2, 1, 8, 1, 0.4],
        [0.1, 0.5, 3, 6, 1],
        [0.1, 0.5, 1, 3, 6],
    ]
)
SPREAD_ODDS = np.array([0.7, 3, 1, 0.3])  # of all kinds of account but the first
CLICK_QUALITY_SD = 0.12  # between accounts
EXACT_QUALITY = 0.2  # more in a split test, whose ads reach the same people
TRAFFIC_NOISE, CONVERSION_NOISE = 0.15**2, 0.11**2  # one row on one day, beyond counting noise
UNDILUTED = 0.05  # below this loss a row's traffic hardly gets dearer, and so hardly gets poorer
FAILING, FAILING_DUE, FAILING_DAYS = 0.05, 10, 28  # at most this part, of at least so many, in so many days
ANCHOR_MEMORY = 10.0  # days


class Curves(NamedTuple):
    """Arrays are rows, or one value for all rows. Variances are on the log scale."""

    anchor: Floats  # the spend at which the curve is best known
    counts: Floats  # expected there, per planned period
    variance: Floats
    drift: Floats  # variance a day
    elasticity: Floats  # at the anchor
    elasticity_variance: Floats
    shared_variance: Floats
    shared_drift: Floats  # variance a day
    change: Floats  # in the log rate, against the row's long-run rate


class Traffic(NamedTuple):
    """Clicks, or else impressions, against what the row's spend brings in the long run."""

    now: Level
    season: Floats  # the part of that which all rows share
    past: Floats  # periods × rows
    cheapness: Floats  # rows: the log of its traffic per spend, against the other rows'


class Evidence(NamedTuple):
    """Rows: what is known of each over its whole history. Exposure is the count due at the account's rate."""

    counts: Floats
    exposure: Floats
    elasticities: Elasticities
    held: Floats
    cheapness: Floats


def estimate_curves(panel: Panel, elasticities: Elasticities, held: Floats, constants: Constants) -> Curves:
    """`held` is each row's chance of being held by demand."""
    of_clicks = mean_elasticity(elasticities.log_posterior)
    elasticity = _diluted(of_clicks, elasticities.dilution)
    reach = curve.response(panel.relative_spend, elasticity) * panel.duration * panel.reported
    traffic = _track_traffic(panel, of_clicks, constants)
    exposure = reach * traffic.past * panel.usual_spend
    all_exposure = sum_of_rows(exposure.sum(0) + 1e-9 * panel.usual_spend)
    account_rate = (sum_of_rows(panel.counts.sum(0)) + 0.5) / all_exposure

    noise = CONVERSION_NOISE + (TRAFFIC_NOISE if panel.clicks is None else 0)
    season, weights = season_of(panel, panel.counts, exposure * account_rate, noise)
    weights = weights / elasticities.dispersion
    counts, exposure = panel.counts * weights, exposure * account_rate * weights * season.lifts
    evidence = Evidence(counts.sum(0), exposure.sum(0), elasticities, held, traffic.cheapness)
    posterior, prior = _pool_rows(evidence, panel, constants)
    conversion = track(panel, counts, exposure, prior, constants.conversion_drift, constants.jump_chance)

    anchor, level = _anchor(panel), traffic.now.mean * conversion.mean
    grid = curve.elasticity_at(anchor, _grid(elasticities))
    mean = (posterior * grid).sum(0)
    return Curves(
        anchor=anchor * panel.usual_spend,
        counts=panel.usual_spend * account_rate * season.now * level * curve.response(anchor, elasticity),
        variance=traffic.now.variance + conversion.variance,
        drift=traffic.now.drift + conversion.drift,
        elasticity=mean,
        elasticity_variance=(posterior * (grid - mean) ** 2).sum(0),
        shared_variance=season.variance,
        shared_drift=season_drift(panel, reach),
        change=np.log(level / traffic.season / prior.after(evidence.counts, evidence.exposure).mean()),
    )


def failing_rows(panel: Panel) -> Flags:
    """Those that lately brought next to nothing, on spend that brought the other rows much."""
    recent = panel.ages < max(FAILING_DAYS, 2 * panel.period_days)
    counts, spend = panel.counts[recent], (panel.spend * panel.duration * panel.reported)[recent]
    due = (
        spend * ratio(sum_of_rows(counts) - counts, np.maximum(sum_of_rows(spend) - spend, spend / 4))
    ).sum(0)
    return (due >= FAILING_DUE) & (counts.sum(0) <= FAILING * due)


def _anchor(panel: Panel) -> Floats:
    """Recent spend, over the usual. A row that never ran is anchored at the usual."""
    recent = panel.discounts(ANCHOR_MEMORY) + 1e-9
    spend, periods = (
        weighted_sum(recent, each * panel.duration) + 1e-15 for each in (panel.relative_spend, 1)
    )
    return spend / periods


def _diluted(elasticity: Floats, dilution: Floats) -> Floats:
    """From the elasticity of clicks to that of successes."""
    return np.clip(elasticity - dilution * np.minimum((1 - elasticity) / UNDILUTED, 1), 0.1, 1)


def _grid(elasticities: Elasticities) -> Floats:
    """Grid × rows: the elasticity of successes, at the usual spend."""
    return _diluted(1 - along_first(LOSSES, elasticities.dilution.ndim), elasticities.dilution)


def _track_traffic(panel: Panel, of_clicks: Floats, constants: Constants) -> Traffic:
    counts, elasticity, zeros = panel.clicks, of_clicks, np.zeros(of_clicks.shape)
    if counts is None:
        counts, elasticity = panel.impressions, 1 - constants.price_part * (1 - of_clicks)
    if counts is None:
        return Traffic(Level(zeros + 1, zeros, zeros), zeros + 1, zeros + 1, zeros)
    exposure = curve.response(panel.relative_spend, elasticity) * panel.duration * ~np.isnan(counts)
    counts = np.where(exposure > 0, counts, 0)
    usual = ratio(counts.sum(0), exposure.sum(0))
    expected, is_known = exposure * usual, usual > 0
    season, weights = season_of(panel, counts, expected, TRAFFIC_NOISE)
    prior = Gamma(zeros + constants.spread**-2, zeros + constants.spread**-2)
    exposure = expected * weights * season.lifts
    own = track(panel, counts * weights, exposure, prior, constants.traffic_drift, constants.jump_chance)
    cheapness = np.log(np.where(is_known, usual / panel.usual_spend, 1))
    return Traffic(
        now=Level(own.mean * season.now, own.variance * is_known, own.drift),
        season=season.now,
        past=(counts + 0.5) / (expected + 0.5),
        cheapness=(cheapness - mean_of_rows(cheapness, is_known)) * is_known,
    )


def _pool_rows(evidence: Evidence, panel: Panel, constants: Constants) -> tuple[Floats, Gamma]:
    """The posterior over elasticities, weighted by return, and the prior that is left for each row's rate."""
    counts, exposure = evidence.counts, evidence.exposure
    evened, usual = _prior_means(evidence, panel, constants)
    shapes = along_first(np.append(constants.evened_spread, SPREADS * constants.spread) ** -2, usual.ndim)
    priors = Gamma(shapes, shapes / np.stack([evened, *[usual] * len(SPREADS)]))  # hypotheses × grid × rows
    joint = priors.log_evidence(counts, exposure) + evidence.elasticities.log_posterior
    joint[0] += np.log(panel.deliberateness + 0.001)
    joint = np.exp(joint - joint.max((0, 1))) + 1e-300
    odds = np.append(constants.evened_odds, SPREAD_ODDS)
    joint *= pooled_prior(np.log(joint.sum(1)), SPREAD_PRIORS, odds)[:, None]
    joint /= joint.sum((0, 1))
    by_return = (joint * priors.after(counts, exposure).mean()).sum(0)
    # One gamma prior that would give the same posterior mean as the mixture.
    mean, shape = by_return.sum(0), 1 / (joint / shapes).sum((0, 1))
    return by_return / mean, Gamma(shape, np.maximum((shape + counts) / mean - exposure, shape / mean / 3))


def _prior_means(evidence: Evidence, panel: Panel, constants: Constants) -> tuple[Floats, Floats]:
    """Grid × rows: each row's return if the marginal returns are even, and in a usual account.

    People keep a saturated row small, so a high average return is itself evidence of saturation.
    """
    counts, exposure, elasticities, held, cheapness = evidence
    chances = normalised(elasticities.log_posterior)
    precision = exposure / (1 + constants.spread**2 * (counts + exposure) / 2)

    def excess(means: Floats) -> Floats:
        return ratio(counts, exposure) / (chances * means).sum(0)

    def centred(means: Floats) -> Floats:
        return means * (sum_of_rows(precision * excess(means)) + 0.5) / (sum_of_rows(precision) + 0.5)

    premium = constants.saturated_premium * panel.deliberateness * saturation(counts.ndim)
    usual = centred(np.exp(premium + constants.held_premium * held))
    # A ridge regression says how far this account's cheaper clicks mean cheaper successes.
    ridge = (CLICK_QUALITY_SD * (1 + panel.exactness)) ** -2
    score = sum_of_rows(precision * cheapness * (excess(usual) - 1).clip(-1, 2))
    score += ridge * (constants.click_quality + EXACT_QUALITY * panel.exactness)
    quality = score / (sum_of_rows(precision * cheapness**2) + ridge)
    return centred(1 / _grid(elasticities)), usual * np.exp(quality * cheapness)
