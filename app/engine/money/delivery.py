"""How budgets turn into spend.

    log spend = soft minimum(log(fill × budget), log ceiling) + the account's day + Student's t noise

The fill and the noise belong to the account, and are learned from it. Each row's ceiling is the state of a
hidden Markov model on a grid: it stays where it is, and now and then it jumps. On a weekday when the account
is quiet, each row has a second ceiling.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from app.engine.money.constants import DEMAND_DAYS, MEDIUM_DAYS, QUIET, SHORT_DAYS, Constants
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
from app.records.arrays import Flags, Floats

# Grids, as logs. Ceilings are relative to the row's recent spend, and the last is out of any reach.
CEILINGS = np.append(np.sinh(np.arange(-5, 8) / 2.5) / 4, 20)
FILLS = np.linspace(-0.3, 0, 7)


class Delivery(NamedTuple):
    """Arrays are rows, or one value for the account, unless marked."""

    recent_spend: Floats  # on a full day of the last week; zero if the row did not run in it
    ceilings: Floats  # grid × rows
    chances: Floats  # grid × rows
    fill: Floats  # the part of its budget that a row with demand to spare spends
    weekday_ceilings: Floats  # the next seven days × rows: infinite on a full day, and zero on a day off
    intended: Floats  # periods × rows: the spend that the budgets explain, or else the trend of spend
    experiment: Floats  # from 0 to 1: how far the daily scatter of spend is like an experiment


def spend_at(aim: Floats, ceiling: Floats, sharpness: float) -> Floats:
    """The soft minimum (aim ** -p + ceiling ** -p) ** (-1 / p), with all three amounts as logs."""
    gap = np.minimum(sharpness * np.abs(aim - ceiling), 30)
    return np.minimum(aim, ceiling) - np.log(1 + np.exp(-gap)) / sharpness


def estimate_delivery(panel: Panel, c: Constants) -> Delivery:
    weekdays = _weekday_ceilings(panel, c)
    is_full = panel.ran & np.isinf(weekdays[(-1 - panel.ages.astype(int)) % WEEK])
    is_full |= panel.ran & ~is_full[panel.ages < WEEK].any(0)
    is_known = is_full & (panel.budgets > 0)
    window = slice(-max(int((panel.ages < DEMAND_DAYS).sum()), 2), None)
    nearby = panel.kernel(SHORT_DAYS) - (1 - 1e-6) * np.eye(len(panel.ages))
    trend = ratio(matrix_times(nearby, panel.spend * is_full), matrix_times(nearby, is_full))
    aims = np.where(is_known, panel.budgets, trend)
    used = np.log(np.where(is_full, panel.spend, 1) / np.where(is_full, aims, 1))[window]
    spend = np.log(np.where(is_full, panel.spend, 1))[window]
    steps = np.where(
        is_known[window][1:] & is_known[window][:-1], np.diff(used, axis=0), np.diff(spend, axis=0)
    )
    noise, experiment = _pacing(steps, is_full[window], c)
    scatter = _scatter_of_total(panel.spend[window], noise)
    recent = _recent_spend(panel, is_full, scatter, c)
    reference = np.where(recent > 0, recent, mean_of_rows(recent, recent > 0) + TINY)
    ceilings = leading(np.exp(CEILINGS), reference) * reference
    if panel.split_test:
        chances, weekdays = 1.0 * (ceilings == ceilings[-1]), np.where(weekdays > 0, np.inf, 0)
        return Delivery(recent, ceilings, chances, 1 + 0 * noise, weekdays, panel.spend, 1 + 0 * noise)

    fill = _fill(panel.spend[window], aims[window], is_known[window], noise, c)
    aims = np.log(np.where(is_full, aims * np.where(is_known, fill, 1) / reference, 1))
    spend = (spend - np.log(reference)) * is_full[window]
    usual = ratio(used.sum(0), is_full[window].sum(0))
    day = sum_of_rows(used - usual * is_full[window]) / (sum_of_rows(is_full[window]) + 2)
    hidden_noise = np.minimum(noise, 2 * scatter) + c.budget_step**2 / 2
    noises = np.where(is_known[window], noise, hidden_noise)[:, None]
    likelihoods = _likelihoods(spend - day, aims[window], is_known[window] | ~is_full[window], noises, c)
    if panel.lost_share is not None:
        likelihoods *= _demand_likelihoods(spend, panel.lost_share[window], noise, c)
    likelihoods = np.where(is_full[window, None], likelihoods, 1)
    is_hidden = ~is_known[window].any(0) & (recent > 0)
    chances = _filter(likelihoods, _held_chance(panel, c) * is_hidden, panel.period_days, c)
    likeliest = weighted_sum(chances, leading(np.minimum(CEILINGS, CEILINGS[-2]), reference))
    intended = reference * np.exp(np.where(is_known, spend_at(aims, likeliest, c.sharpness), aims))
    intended = np.where(is_full, intended, panel.spend)
    return Delivery(recent, ceilings, chances, fill, weekdays, intended, experiment)


def _weekday_ceilings(panel: Panel, c: Constants) -> Floats:
    """Find the weekdays on which the account spends much less, and those on which a row never runs.

    A row's ceiling on a quiet weekday is the one under which it would have spent what it did.
    """
    counted = (panel.ages < DEMAND_DAYS) & (panel.days == 1) & (panel.period_days == 1)
    members = 1.0 * counted * (np.arange(WEEK)[:, None] == (-1 - panel.ages.astype(int)) % WEEK)
    if (members.sum(1) < 2).any():
        return np.full((WEEK, *panel.spend.shape[1:]), np.inf)
    started = np.maximum.accumulate(panel.ran)
    runs, chances, spent = (matrix_times(members, each) for each in (panel.ran, started, panel.spend))
    usual = np.median(ratio(spent, runs), axis=0)
    aimed = matrix_times(members, np.where(panel.budgets > 0, panel.budgets, usual) * panel.ran)
    used = ratio(sum_of_rows(spent), sum_of_rows(aimed))
    is_quiet = (used < QUIET * np.median(used, axis=0)) & (runs > 0)
    is_off = (runs == 0) & (chances >= 2) & (runs.max(0) >= 2)
    room = np.maximum(1 - ratio(spent, aimed) ** c.quiet_sharpness, c.quiet_room**-c.quiet_sharpness)
    ceilings = ratio(spent, runs) * room ** (-1 / c.quiet_sharpness)
    return np.select([is_off, is_quiet], [0, ceilings], np.inf)


def _pacing(steps: Floats, is_full: Flags, c: Constants) -> tuple[Floats, Floats]:
    """The variance of a typical row's daily spend, and how far that scatter is like an experiment.

    Chance in pacing is each row's own, but demand is partly shared. So the more the rows' spend moves
    together from day to day, the more of its scatter is demand.
    """
    pairs = is_full[1:] & is_full[:-1]
    steps, days, rows = steps.clip(-1, 1) * pairs, pairs.sum(0), sum_of_rows(pairs)

    def variance(steps: Floats) -> Floats:
        return (weighted_sum(steps, steps) / 2 + c.pacing_noise**2) / (days + 1)

    scores = steps / np.sqrt(2 * variance(steps))
    products = (sum_of_rows(scores) ** 2 - sum_of_rows(scores**2)).sum(0)
    correlation = (products + DEMAND_DAYS * c.shared_scatter) / ((rows * (rows - 1)).sum(0) + DEMAND_DAYS)
    own = variance((steps - sum_of_rows(steps) / (rows + 1)) * pairs)
    noise = np.exp(mean_of_rows(np.log(own), days + TINY))
    return noise, 1 / (1 + (np.maximum(correlation, 0) / c.shared_scatter) ** 2)


def _scatter_of_total(spend: Floats, noise: Floats) -> Floats:
    """The pacing noise that the account's total implies. Moves between rows do not show in it."""
    totals = sum_of_rows(spend)
    steps = np.diff(np.log(totals + TINY), axis=0).clip(-1, 1)
    concentration = sum_of_rows(ratio(spend, totals) ** 2).sum(0)
    return ratio(weighted_sum(steps, steps), concentration) + noise / len(spend)


def _recent_spend(panel: Panel, is_full: Flags, scatter: Floats, c: Constants) -> Floats:
    """Average the last week's full days. The tighter the pacing is, the more the latest counts."""
    kept = TINY if panel.split_test else scatter / (scatter + c.budget_step**2 * panel.period_days)
    is_counted = is_full & (panel.by_period(panel.ages) < WEEK)
    later = is_counted.sum(0) - is_counted.cumsum(0)
    weights = is_counted * panel.by_period(panel.days) * kept**later
    latest = weighted_sum(is_counted & (later == 0), panel.spend)
    return latest + ratio(weighted_sum(weights, panel.spend - latest), weights.sum(0))


def _fill(spend: Floats, budgets: Floats, is_known: Flags, noise: Floats, c: Constants) -> Floats:
    """The posterior mean of the account's fill. Each row either shows it, or is held lower by its ceiling."""
    days = is_known.sum(0)
    used = np.log(ratio(weighted_sum(is_known, spend), weighted_sum(is_known, budgets)) + TINY)
    fills, sd = leading(FILLS, used), np.sqrt(noise / (days + 1) + (FILLS[1] - FILLS[0]) ** 2 / 4)
    scores = (np.minimum(used, 0) - fills) / sd
    likelihood = np.exp(-(scores**2) / 2) / (sd * np.sqrt(2 * np.pi)) + expit(-scores) / 2 + c.ceiling_jump
    log_prior = fills / (c.shortfall * np.sqrt(noise))
    return np.exp(weighted_sum(normalised(sum_of_rows(np.log(likelihood) * (days > 0)) + log_prior), fills))


def _likelihoods(spend: Floats, aims: Floats, is_known: Flags, noise: Floats, c: Constants) -> Floats:
    """Periods × grid × rows. A budget that is not known is the trend of spend, unless the row is held."""
    grid = leading(CEILINGS, spend[0])
    aims = aims.clip(-WEEK, WEEK)[:, None]
    if not is_known.all():
        aims = aims + (~is_known[:, None] & (grid <= 0))
    shortfall = 1 + np.exp(c.sharpness * aims) * np.exp(-c.sharpness * np.minimum(grid, WEEK))
    # The fill is a mean, and the mean of a log lies half of its variance lower.
    errors = (spend[:, None] + noise / 2 - aims) + np.log(shortfall) / c.sharpness
    return _student(errors, noise + (1 - 1 / shortfall) * c.demand_noise**2)


def _demand_likelihoods(spend: Floats, lost_share: Floats, noise: Floats, c: Constants) -> Floats:
    """Periods × grid × rows. Demand is spend over the impression share that was not lost to budget."""
    highest = CEILINGS[-2]
    demand = np.minimum(spend - np.log(1 + TINY - np.nan_to_num(lost_share)), highest)
    errors = demand[:, None] - leading(np.minimum(CEILINGS, highest), spend[0])
    return np.where(np.isnan(lost_share)[:, None], 1, _student(errors, noise + c.demand_noise**2))


def _student(errors: Floats, variance: Floats) -> Floats:
    """The density of Student's t with five degrees of freedom, up to a constant."""
    kernel = 1 / (1 + errors**2 / (5 * variance))
    return kernel * kernel * kernel / np.sqrt(variance)


def _held_chance(panel: Panel, c: Constants) -> Floats:
    """The prior chance that a row is at its ceiling, where no budget shows it."""
    memory = panel.memory(MEDIUM_DAYS)
    seen, paid = weighted_sum(memory, panel.counts), weighted_sum(memory, panel.paid * panel.reported)
    due = paid * ratio(sum_of_rows(seen), sum_of_rows(paid))
    odds = c.held_odds * ((seen + c.pseudo_count) / (due + c.pseudo_count)) ** c.held_power
    return odds / (1 + odds)


def _filter(likelihoods: Floats, held: Floats, period_days: float, c: Constants) -> Floats:
    """The forward algorithm. It returns the chance of each ceiling in the planned period."""
    grid = leading(CEILINGS, likelihoods[0, 0])
    hazard = c.ceiling_hazard * np.exp(np.minimum(grid[:-1], 0))
    survival = np.exp(-np.cumsum(hazard * leading(np.gradient(CEILINGS[:-1]), grid[0]), axis=0))
    prior = -np.diff(survival, axis=0, prepend=1, append=0)
    prior = prior + held * ((grid == 0) - prior)
    jump = 1 - (1 - c.ceiling_jump) ** min(period_days, MEDIUM_DAYS)
    chances = prior
    for likelihood in likelihoods:
        chances = chances * likelihood
        chances /= chances.sum(0)
        chances += jump * (prior - chances)
    return chances
