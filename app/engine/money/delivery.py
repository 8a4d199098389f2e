"""What each row has to spend, and how much it could: spend is the lesser of budget and demand.

Demand is censored. A day on which a row spent its budget says only that demand was higher. An account's
quiet weekdays, if it has any, have ceilings of their own.
"""

from typing import NamedTuple

import numpy as np

from app.engine.money.constants import Constants
from app.engine.money.panel import (
    TINY,
    WEEK,
    Panel,
    along_first,
    normalised,
    ratio,
    sum_of_rows,
    weighted_sum,
)
from app.records.arrays import Flags, Floats

# Where a ceiling may lie, as multiples of the row's recent spend.
CEILINGS = np.array([0.15, 0.35, 0.55, 0.7, 0.82, 0.91, 0.99, 1.07, 1.16, 1.27, 1.4, 1.6, 1.9])
WINDOW = 4 * WEEK  # days of evidence on demand
CHANGES = np.array([2, 5, 11])  # days ago, at which demand may have jumped
QUIET = 0.8  # a quiet weekday delivers less than this part of what the others do, week after week
# How far spend strays from a budget in some account, on the log scale, and the odds of each.
PACING_SDS = np.array([0.01, 0.05, 0.08, 0.115, 0.16, 0.23, 0.35])
PACING_ODDS = np.array([0.3, 0.5, 1, 2, 1, 0.4, 0.2])
LOST_IN_SIGHT = 0.4  # a greater lost impression share puts demand beyond the grid
OUTLIER = 0.01  # the likelihood of a day that fits neither budget nor demand


class Ceilings(NamedTuple):
    """Arrays are kinds of day (full, quiet) × rows."""

    chance: Floats  # that there is a ceiling in sight
    median: Floats  # of that ceiling
    scale: Floats  # of its log-logistic distribution
    quiet_part: Floats  # one value for all rows: the part of the week that is quiet


def recent_spend(panel: Panel) -> Floats:
    """Each row's mean over the last week, from its first period in it. Zero if it did not run.

    One idle period is overlooked, since it may be a blank. Where spend is exactly what was set, the
    last period's is the budget.
    """
    week = panel.last_week
    spend, duration, lengths = panel.spend[week], panel.duration[week], panel.by_period(panel.lengths[week])
    is_idle = (duration.cumsum(0) > 0) & (duration == 0) & (sum_of_rows(spend) > 0)
    idle = np.maximum((lengths * is_idle).sum(0) - 1, 0)
    mean = ratio((duration * spend).sum(0), duration.sum(0) + idle)
    return np.where((panel.exactness > 0) & (spend[-1] > 0), spend[-1], mean)


def estimate_ceilings(panel: Panel, constants: Constants) -> Ceilings:
    window = panel.ages < max(WINDOW, 3 * panel.period_days)
    quiet, quiet_part = _quiet_days(panel)
    spend, budgets, quiet = panel.spend[window], panel.budgets[window], quiet[window]
    weights = np.stack([~quiet, quiet]) * panel.by_period(panel.discounts(constants.demand_memory)[window])
    counted = weights * ((budgets > 0) | (spend > 0))
    usual = np.maximum(ratio((counted * spend).sum(1), counted.sum(1)), 0.01 * panel.usual_spend)
    # A budget that is not known was at least what the row spends on a full day.
    budgets = np.where(np.isnan(budgets) & quiet & (spend > 0), usual[0], budgets)
    lost = np.nan if panel.lost_share is None else panel.lost_share[window]
    lost = np.where(spend > 0, lost, np.nan)
    known = (budgets > 0) | ~np.isnan(lost)

    relative = np.clip(spend / np.where(quiet, usual[1], usual[0]), 0.1, 10)
    ratios = _log_likelihood_ratios(relative, ratio(spend, budgets), lost, constants) * known
    widths = np.gradient(np.log(CEILINGS)) * np.minimum(CEILINGS, 1) ** 2
    prior = along_first(constants.ceiling_odds * widths / widths.sum(), usual.ndim)
    odds = _odds_since_a_change(ratios, weights, panel.ages[window], prior, constants)
    posterior, odds = odds / odds.sum(0), odds.sum(0)
    mean = weighted_sum(np.log(CEILINGS), posterior)
    variance = np.maximum(weighted_sum(np.log(CEILINGS) ** 2, posterior) - mean**2, 0)
    return Ceilings(
        chance=odds / (1 + odds) * (weights * known).any(1),
        median=np.maximum(usual * np.exp(mean), TINY),
        scale=np.sqrt(variance * 3 / np.pi**2 + constants.ceiling_blur**2),
        quiet_part=quiet_part,
    )


def _log_likelihood_ratios(relative: Floats, used: Floats, lost: Floats, constants: Constants) -> Floats:
    """Grid × periods × rows: each ceiling against none, given spend and the part of the budget used.

    Demand and pacing are log-logistic, and the density of their minimum is survival times the sum of the
    hazards. A lost impression share tells the demand outright.
    """
    pacing_hazard = 1 / (1 + used.clip(0.01, 10) ** (-1 / constants.pacing_noise)) / constants.pacing_noise
    pacing_hazard = np.where(np.isnan(lost), pacing_hazard, lost >= LOST_IN_SIGHT)
    demand, sharpness = relative / (1 - np.nan_to_num(lost).clip(0, 0.9)), 1 / constants.demand_noise
    survival = 1 / (1 + demand**sharpness * along_first(CEILINGS**-sharpness, demand.ndim))
    likelihood = survival * (pacing_hazard + sharpness * (1 - survival))
    return np.log((likelihood + OUTLIER) / (pacing_hazard + OUTLIER))


def _odds_since_a_change(
    ratios: Floats, weights: Floats, ages: Floats, prior: Floats, constants: Constants
) -> Floats:
    """Grid × kinds of day × rows: each ceiling's odds against none, averaged over when demand jumped."""
    since = (ages < np.append(CHANGES, np.inf)[:, None]).astype(float)  # hypotheses × periods
    by_period = np.moveaxis(ratios, 0, 1)
    recent = np.stack([weighted_sum(since, by_period * each[:, None]) for each in weights], axis=2)
    after, before = (prior * np.exp(each.clip(-100, 100)) for each in (recent, recent[-1] - recent))
    chances = np.append(constants.demand_jump_chance * np.diff(CHANGES, prepend=0), 1)
    chances = along_first(chances, prior.ndim) * (1 + before.sum(1, keepdims=True))
    return (after * chances).sum(0) / chances.sum(0)


def suspect_ceilings(panel: Panel, ceilings: Ceilings, advantage: Floats, constants: Constants) -> Ceilings:
    """Add ceilings on full days for the rows whose budgets are not known.

    Demand scatters more than pacing does. And a row that has not grown, though its marginal return is
    `advantage` times the account's, probably could not.
    """
    unknown = ceilings.chance[0] == 0
    if not unknown.any():
        return ceilings
    window = panel.ages < max(1.5 * WINDOW, 6 * panel.period_days)
    counted = (panel.ran & ~_quiet_days(panel)[0])[window]
    log_spend = np.log(panel.relative_spend[window])
    lately, longer = (panel.discounts(days)[window] for days in (WEEK / 2, constants.scatter_memory))
    recent, earlier = (
        ratio(weighted_sum(each, log_spend * counted), weighted_sum(each, counted))
        for each in (lately, longer)
    )
    log_odds = np.log(constants.suspected_odds) - constants.growth_weight * np.abs(recent - earlier)
    log_odds += constants.advantage_weight * panel.deliberateness * np.log(advantage + TINY).clip(-0.3, 1.5)
    chance = _chance_by_scatter(log_spend, counted, longer, log_odds, constants) * (1 - panel.exactness)

    def on_full_days(suspected: Floats | float, known: Floats) -> Floats:
        return np.stack([np.where(unknown, suspected, known[0]), known[1]])

    return Ceilings(
        chance=on_full_days(chance, ceilings.chance),
        median=on_full_days(constants.suspected_room * np.exp(recent) * panel.usual_spend, ceilings.median),
        scale=on_full_days(constants.suspected_scale, ceilings.scale),
        quiet_part=ceilings.quiet_part,
    )


def _chance_by_scatter(
    log_spend: Floats, counted: Flags, discounts: Floats, log_odds: Floats, constants: Constants
) -> Floats:
    """That each row is held, from its daily changes in spend, averaged over how well the account is paced."""
    pairs = counted[1:] & counted[:-1]
    days = weighted_sum(discounts[1:], pairs)
    squares = weighted_sum(discounts[1:], np.minimum(np.diff(log_spend, axis=0) ** 2, 1) * pairs) / 2
    paced = along_first(PACING_SDS**2, days.ndim)
    free, held = (
        -constants.scatter_weight * (np.log(variance) * days + squares / variance) / 2
        for variance in (paced, paced + constants.demand_scatter**2)
    )
    either = np.logaddexp(free, held + log_odds)
    kinds = normalised(sum_of_rows(either) + along_first(np.log(PACING_ODDS), days.ndim))
    return (kinds * np.exp(held + log_odds - either)).sum(0) * (days > 0)


def _quiet_days(panel: Panel) -> tuple[Flags, Floats]:
    """Periods × 1: whether each falls on a quiet weekday. And the part of the week that is quiet."""
    recent = (panel.ages < 4 * WEEK) & (panel.lengths * panel.period_days == 1)
    weekdays = (np.arange(WEEK)[:, None] == panel.ages % WEEK) * 1.0
    spend, budgets = panel.spend[recent], panel.budgets[recent]
    budgets = np.where(np.isnan(budgets), panel.usual_spend * (spend > 0), budgets)
    delivered = ratio(sum_of_rows(spend), sum_of_rows(budgets))
    members = weekdays[:, recent]
    if (members.sum(1) < 2).any():
        return np.zeros((*panel.spend.shape[:-1], 1), bool), np.zeros((*panel.spend.shape[1:-1], 1))
    means = weighted_sum(members / members.sum(1, keepdims=True), delivered)
    scatter = ((delivered - weighted_sum(members.T, means)) ** 2).sum(0) / (len(delivered) - WEEK)
    quiet = means + np.sqrt(scatter * WEEK / len(delivered)) < QUIET * np.median(means, axis=0)
    return weighted_sum(weekdays.T, quiet) > 0, quiet.mean(0)
