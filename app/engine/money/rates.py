"""Where each row's curve stands now: its price of traffic, times its conversion rate.

Both are tracked by a gamma–Poisson filter under several hypotheses: that the rate drifts slowly or
fast, or that it jumped at some time. What all rows share on a day is taken out first.
"""

from typing import NamedTuple

import numpy as np

from app.engine.money import curve
from app.engine.money.constants import Constants
from app.engine.money.elasticity import LOSSES, Elasticities, mean_elasticity, saturation
from app.engine.money.panel import (
    WEEK,
    Panel,
    along_first,
    mean_of_rows,
    normalised,
    pooled_prior,
    ratio,
    sum_of_rows,
    weighted_sum,
)
from app.records.arrays import Floats

# The filter steps through blocks of days, which grow with age. These are the ages at which they begin.
BLOCK_AGES = np.array([0, 2, 4, 7, 11, 16, 22, 30, 42, 60, 90, 135])
DRIFTS = np.array([0.4, 1.0, 2.8, 9.0])  # multiples of the usual drift
DRIFT_PRIORS = np.array([[8, 2, 0.2, 0.05], [1.5, 8, 0.7, 0.1], [0.5, 3, 6, 0.6], [0.2, 1, 4, 5]])
DRIFT_ODDS = np.array([1, 2.5, 0.5, 0.15])  # of calm, usual, restless and wild accounts
JUMP_VARIANCE = 0.6**2
# Hypotheses on a row's return. The first is that somebody has already evened out the marginal returns.
# The others are multiples of the usual spread between average returns.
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
CLICK_QUALITY_SD = 0.12
EXACT_QUALITY = 0.2  # more, in a split test, whose ads reach the same people
TRAFFIC_NOISE, CONVERSION_NOISE = 0.15**2, 0.11**2  # one row on one day, beyond counting noise
DAY_VARIANCE = 0.12**2  # of what lifts all rows for one day
SEASON_DRIFT = 0.025**2  # variance a day of the level that all rows share
SEASON_DAYS = 7.0
SEASON_WEEKS = 13  # over which that variance is measured
ANCHOR_MEMORY = 10.0  # days


class Path(NamedTuple):
    """A rate, as a multiple of the one that the exposure assumes."""

    now: Floats  # rows
    variance: Floats  # rows: on the log scale
    drift: Floats  # rows: variance a day


class Season(NamedTuple):
    """What all rows share."""

    lifts: Floats  # periods × 1
    now: Floats
    variance: Floats  # of `now`, on the log scale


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


def estimate_curves(panel: Panel, elasticities: Elasticities, held: Floats, constants: Constants) -> Curves:
    """`held` is each row's chance of being held by demand."""
    of_clicks = mean_elasticity(elasticities.log_posterior)
    elasticity = _diluted(of_clicks, elasticities.dilution)
    exposure = curve.response(panel.relative_spend, elasticity) * panel.duration
    shared_drift = _shared_drift(panel, exposure * panel.reported)
    traffic, cheapness, luck = _track_traffic(panel, of_clicks, constants)
    exposure = exposure * luck * panel.reported * panel.usual_spend

    counts = panel.counts
    account_rate = (sum_of_rows(counts.sum(0)) + 0.5) / sum_of_rows(
        exposure.sum(0) + 1e-9 * panel.usual_spend
    )
    exposure = exposure * account_rate
    noise = CONVERSION_NOISE + (TRAFFIC_NOISE if panel.clicks is None else 0)
    season, weights = _shared_lifts(panel, counts, exposure, noise)
    weights = weights / elasticities.dispersion
    counts, exposure = counts * weights, exposure * weights * season.lifts
    posterior, shape, rate = _pool_rows(
        counts.sum(0), exposure.sum(0), elasticities, held, cheapness, panel.exactness, constants
    )
    conversion = _filter(panel, counts, exposure, shape, rate, constants.conversion_drift, constants)

    recent = panel.discounts(ANCHOR_MEMORY) + 1e-9
    anchor = (weighted_sum(recent, panel.relative_spend * panel.duration) + 1e-15) / (
        weighted_sum(recent, panel.duration) + 1e-15
    )
    grid = curve.elasticity_at(anchor, _diluted(1 - along_first(LOSSES, anchor.ndim), elasticities.dilution))
    mean = (posterior * grid).sum(0)
    usual_counts = panel.usual_spend * account_rate * season.now * traffic.now * conversion.now
    return Curves(
        anchor=anchor * panel.usual_spend,
        counts=usual_counts * curve.response(anchor, elasticity),
        variance=traffic.variance + conversion.variance,
        drift=traffic.drift + conversion.drift,
        elasticity=mean,
        elasticity_variance=(posterior * (grid - mean) ** 2).sum(0),
        shared_drift=shared_drift,
        shared_variance=season.variance,
        change=np.log(traffic.now * conversion.now * (rate + exposure.sum(0)) / (shape + counts.sum(0))),
    )


def _diluted(elasticity: Floats, dilution: Floats) -> Floats:
    return np.clip(elasticity - dilution * np.minimum((1 - elasticity) / 0.05, 1), 0.1, 1)


def _track_traffic(panel: Panel, of_clicks: Floats, constants: Constants) -> tuple[Path, Floats, Floats]:
    """Traffic per spend now, how cheap each row's traffic is, and how much each period had, all relative."""
    traffic, elasticity = panel.clicks, of_clicks
    if traffic is None:
        traffic, elasticity = panel.impressions, 1 - constants.price_part * (1 - of_clicks)
    zeros = np.zeros(of_clicks.shape)
    if traffic is None:
        return Path(zeros + 1, zeros, zeros), zeros, zeros + 1
    exposure = curve.response(panel.relative_spend, elasticity) * panel.duration * ~np.isnan(traffic)
    traffic = np.where(exposure > 0, traffic, 0)
    usual = ratio(traffic.sum(0), exposure.sum(0))
    expected = exposure * usual
    season, weights = _shared_lifts(panel, traffic, expected, TRAFFIC_NOISE)
    start = zeros + 1 / constants.spread**2
    path = _filter(
        panel,
        traffic * weights,
        expected * weights * season.lifts,
        start,
        start,
        constants.traffic_drift,
        constants,
    )
    seen = usual > 0
    price = np.log(np.where(seen, usual / panel.usual_spend, 1))
    path = path._replace(now=path.now * season.now, variance=path.variance * seen)
    return path, (price - mean_of_rows(price, seen)) * seen, (traffic + 0.5) / (expected + 0.5)


def _shared_lifts(panel: Panel, counts: Floats, exposure: Floats, noise: float) -> tuple[Season, Floats]:
    """What all rows share, and the weight of each count: the part of its variance that is counting noise."""
    expected = exposure * (counts.sum(0) + 1) / (exposure.sum(0) + 1)
    weights = 1 / (1 + noise / panel.period_days * expected)
    seen, due = sum_of_rows(counts * weights), sum_of_rows(expected * weights)
    day_variance = DAY_VARIANCE / panel.period_days
    kernel, trust = panel.kernel(SEASON_DAYS), 1 / (1 + day_variance * due)
    prior = 1 / (SEASON_DRIFT * 4 * SEASON_DAYS)
    information = weighted_sum(kernel, due * trust) + prior
    level = (weighted_sum(kernel, seen * trust) + prior) / information
    lifts = (day_variance * seen + 1) / (day_variance * due + 1 / level)
    return Season(lifts, level[-1], 1 / information[-1] + 1 / (seen.sum(0) + 1)), weights


def _shared_drift(panel: Panel, exposure: Floats) -> Floats:
    """The variance a day of the account's rate, from its changes between weeks less their counting noise."""
    days = max(WEEK, panel.period_days)
    weeks = (np.arange(SEASON_WEEKS)[:, None] == panel.ages // days) * 1.0
    expected = exposure * ratio(panel.counts.sum(0), exposure.sum(0))
    seen, due = (weighted_sum(weeks, sum_of_rows(each)) for each in (panel.counts, expected))
    noise = 1 / (due[1:] + 1e-9) + 1 / (due[:-1] + 1e-9)
    excess = np.minimum(np.diff(np.log((seen + 1) / (due + 1)), axis=0) ** 2, 1) - noise
    usual = SEASON_DRIFT * days
    weights = (4 * usual / (4 * usual + noise)) ** 2
    return np.maximum(((weights * excess).sum(0) + usual) / (weights.sum(0) + 1), usual) / days


def _pool_rows(
    counts: Floats,
    exposure: Floats,
    elasticities: Elasticities,
    held: Floats,
    cheapness: Floats,
    exactness: Floats,
    constants: Constants,
) -> tuple[Floats, Floats, Floats]:
    """The posterior over elasticities, and the shape and rate of the gamma prior that it leaves each row.

    People keep a saturated row small, so a high average return is itself evidence of saturation.
    """
    chances, losses = normalised(elasticities.log_posterior), along_first(LOSSES, counts.ndim)
    trust = exposure / (1 + constants.spread**2 * (counts + exposure) / 2)

    def centred(premium: Floats) -> Floats:
        """Grid × rows: the prior mean, at the level that suits the account."""
        own = ratio(counts, exposure) / (chances * premium).sum(0)
        return premium * (sum_of_rows(trust * own) + 0.5) / (sum_of_rows(trust) + 0.5)

    usual = centred(
        np.exp(constants.saturated_premium * saturation(counts.ndim) + constants.held_premium * held)
    )
    surprise = (ratio(counts, exposure) / (chances * usual).sum(0) - 1).clip(-1, 2)
    quality_sd = CLICK_QUALITY_SD * 2**exactness
    carry = (
        sum_of_rows(trust * cheapness * surprise)
        + (constants.click_quality + EXACT_QUALITY * exactness) / quality_sd**2
    ) / (sum_of_rows(trust * cheapness**2) + quality_sd**-2)
    usual = usual * np.exp(carry * cheapness)
    means = np.stack([centred(1 / _diluted(1 - losses, elasticities.dilution)), *[usual] * len(SPREADS)])
    spreads = np.append(constants.evened_spread, SPREADS * constants.spread)
    shape = along_first(spreads**-2, usual.ndim)  # hypotheses × grid × rows
    rate = shape / means
    joint = _log_evidence(shape, rate, counts, exposure) + elasticities.log_posterior
    joint[0] += np.log(1.001 - exactness)
    joint = np.exp(joint - joint.max((0, 1))) + 1e-300
    joint *= pooled_prior(np.log(joint.sum(1)), SPREAD_PRIORS, np.append(constants.evened_odds, SPREAD_ODDS))[
        :, None
    ]
    joint /= joint.sum((0, 1))
    by_return = (joint * (shape + counts) / (rate + exposure)).sum(0)
    mean = by_return.sum(0)
    # The gamma prior that would give the same posterior mean.
    shape = 1 / (joint / shape).sum((0, 1))
    return by_return / mean, shape, np.maximum((shape + counts) / mean - exposure, shape / mean / 3)


def _log_evidence(shape: Floats, rate: Floats, counts: Floats, exposure: Floats) -> Floats:
    """The negative binomial's log likelihood by Stirling's formula, less what all hypotheses share."""
    after = shape + counts
    return (
        (after - 0.5) * np.log(after / shape)
        - after * np.log1p(exposure / rate)
        + counts * np.log(shape / rate)
    )


def _filter(
    panel: Panel,
    counts: Floats,
    exposure: Floats,
    shape: Floats,
    rate: Floats,
    drift: float,
    constants: Constants,
) -> Path:
    """Discounted gamma–Poisson updates from the given prior, averaged over the hypotheses."""
    block = np.searchsorted(BLOCK_AGES, panel.ages, "right")
    members = (np.unique(block)[::-1, None] == block) * 1.0  # blocks × periods, oldest first
    waits = -np.diff(members @ panel.ages / members.sum(1), append=-panel.period_days)
    blocks, axes = len(waits), shape.ndim
    # The variance added after each block: one hypothesis for each drift, then one for each time of a jump.
    drifts = np.append(DRIFTS, np.ones(blocks - 1)) ** 2 * drift**2
    steps = waits[:, None] * drifts
    steps[:-1, len(DRIFTS) :] += JUMP_VARIANCE * np.eye(blocks - 1)
    counts, exposure = weighted_sum(members, counts), weighted_sum(members, exposure)
    started = exposure.cumsum(0) > 0
    evidence = np.zeros((len(drifts), *shape.shape))
    for step, count, exposed, live in zip(along_first(steps, axes), counts, exposure, started, strict=True):
        evidence += _log_evidence(shape, rate, count, exposed)
        shape, rate = shape + count, rate + exposed
        kept = 1 / (1 + step * (shape * live))
        shape, rate = shape * kept, rate * kept
    evidence[: len(DRIFTS)] += np.log(pooled_prior(evidence[: len(DRIFTS)], DRIFT_PRIORS, DRIFT_ODDS))
    evidence[len(DRIFTS) :] += along_first(np.log(constants.jump_chance * waits[:-1]), axes)
    weights, means = normalised(evidence), shape / rate
    mean = (weights * means).sum(0)
    variance = np.log((weights * means**2 * (1 + 1 / shape)).sum(0) / mean**2)
    return Path(mean, variance, weighted_sum(drifts, weights))
