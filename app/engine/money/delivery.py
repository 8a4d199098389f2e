"""How budgets turn into spend.

    log spend = soft minimum(log(fill × budget), log ceiling) + the account's day + Student's t noise

The fill and the noise belong to the account, and are learned from it. Each row's ceiling is the state of a
hidden Markov model on a grid: it stays where it is, and now and then it jumps. On a weekday when the account
is quiet, each row has a second ceiling.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from app.engine import constants
from app.engine.constants import LARGEST_LOG, TINY, WEEK, Constants
from app.engine.counts import clicks_before
from app.engine.numerics import mean_of_rows, ratio, sum_of_rows, weighted_sum
from app.engine.observations import Observations
from app.records.arrays import Flags, Floats

# Grids, as logs. Ceilings are relative to the row's recent spend, and the last is out of any reach.
CEILINGS = np.append(np.sinh(np.arange(-5, 8) / 2.5) / 4, 20)[:, None]
HIGHEST_CEILING = CEILINGS[-2, 0]  # that can be met
FILLS = np.linspace(-0.3, 0, 7)


class Panel:
    """An account's results as the model reads them. Arrays are periods × rows unless marked.

    Amounts are per planned period of usual demand: they are divided by the period's length and lift.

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


@dataclass(frozen=True, eq=False)
class Delivery:
    """What is believed of the rows' ceilings. Amounts are rows, or anything × rows, per planned period."""

    recent_spend: Floats  # rows: on a full day of the last week; zero if the row did not run in it
    ceilings: Floats  # grid × rows
    chances: Floats  # grid × rows
    fill: float  # the part of its budget that a row with demand to spare spends
    weekday_ceilings: Floats  # the next seven days × rows: infinite on a full day, and zero on a day off
    constants: Constants

    def spends(self, amounts: Floats) -> tuple[Floats, Floats]:
        """Grid × amounts: a full day's spend under each ceiling, and the chance of that ceiling."""
        ceilings, chances = _in_front(self.ceilings, amounts), _in_front(self.chances, amounts)
        spends = spend_at(np.log(self.fill * amounts + TINY**4), np.log(ceilings), self.constants.sharpness)
        return np.exp(spends) * (amounts > 0), chances

    def chance_of_spending(self, amounts: Floats) -> Floats:
        """The chance that demand does not stop one more unit of budget from being spent."""
        room = _in_front(np.log(self.ceilings), amounts) - np.log(self.fill * amounts + TINY**4)
        return weighted_sum(_in_front(self.chances, amounts), expit(self.constants.sharpness * room))

    def chance_over_a_week(self, amounts: Floats) -> Floats:
        """`chance_of_spending`, as a mean over the weekdays on which the row runs: one budget serves all."""
        room = ratio(self.room(self.fill * amounts).sum(0), (self.weekday_ceilings > 0).sum(0))
        return self.chance_of_spending(amounts) * room

    def room(self, spend: Floats) -> Floats:
        """The next seven days × spend: the chance that the weekday leaves room for more."""
        ceilings = _in_front(self.weekday_ceilings, spend)
        return (ceilings > 0) / (1 + (spend / (ceilings + TINY)) ** self.constants.quiet_sharpness)


def _in_front(table: Floats, amounts: Floats) -> Floats:
    """Shape anything × rows so that its first axis stands in front of those of the amounts."""
    return np.expand_dims(table, tuple(range(1, amounts.ndim)))


def spend_at(aim: Floats, ceiling: Floats, sharpness: float) -> Floats:
    """The soft minimum (aim ** -p + ceiling ** -p) ** (-1 / p), with all three amounts as logs."""
    gap = np.minimum(sharpness * np.abs(aim - ceiling), 30)
    return np.minimum(aim, ceiling) - np.log(1 + np.exp(-gap)) / sharpness


def estimate_delivery(panel: Panel, c: Constants) -> tuple[Delivery, Floats, float]:
    """Estimate each row's ceilings, and two things that the curves need.

    One is the spend that the budgets explain, or else the trend of spend, as periods × rows. The other is
    how far the daily scatter around it is like an experiment, from 0 to 1.
    """
    weekdays = _weekday_ceilings(panel, c)
    is_full = panel.ran & np.isinf(weekdays[(-1 - panel.ages.astype(int)) % WEEK])
    is_full |= panel.ran & ~is_full[panel.ages < WEEK].any(0)
    is_known = is_full & (panel.budgets > 0)
    nearby = panel.kernel(constants.SHORT_DAYS) - (1 - 1e-6) * np.eye(len(panel.ages))
    aims = np.where(is_known, panel.budgets, ratio(nearby @ (panel.spend * is_full), nearby @ is_full))

    # Pacing and ceilings are learned from the latest weeks.
    window = slice(-max(int((panel.ages < constants.DEMAND_DAYS).sum()), 2), None)
    full, known = is_full[window], is_known[window]
    spend = np.log(np.where(full, panel.spend[window], 1))
    used = spend - np.log(np.where(full, aims[window], 1))
    steps = np.where(known[1:] & known[:-1], np.diff(used, axis=0), np.diff(spend, axis=0))
    noise, experiment = _pacing(steps, full, c)
    scatter = _scatter_of_total(panel.spend[window], noise)
    recent = _recent_spend(panel, is_full, scatter, c)
    reference = np.where(recent > 0, recent, mean_of_rows(recent, recent > 0) + TINY)
    ceilings = np.exp(CEILINGS) * reference
    if panel.split_test:
        chances, weekdays = 1.0 * (ceilings == ceilings[-1]), np.where(weekdays > 0, np.inf, 0)
        return Delivery(recent, ceilings, chances, 1.0, weekdays, c), panel.spend, 1.0

    fill = _fill(panel.spend[window], aims[window], known, noise, c)
    aims = np.log(np.where(is_full, aims * np.where(is_known, fill, 1) / reference, 1))
    spend = (spend - np.log(reference)) * full
    day = sum_of_rows(used - ratio(used.sum(0), full.sum(0)) * full) / (sum_of_rows(full) + 2)
    noises = np.where(known, noise, min(noise, 2 * scatter) + c.budget_step**2 / 2)[:, None]
    likelihoods = _likelihoods(spend - day, aims[window], known | ~full, noises, c)
    if panel.lost_share is not None:
        likelihoods *= _demand_likelihoods(spend, panel.lost_share[window], noise, c)
    held = _held_chance(panel, c) * (~known.any(0) & (recent > 0))
    chances = _filter(np.where(full[:, None], likelihoods, 1), held, panel.period_days, c)
    likeliest = weighted_sum(chances, np.minimum(CEILINGS, HIGHEST_CEILING))
    intended = reference * np.exp(np.where(is_known, spend_at(aims, likeliest, c.sharpness), aims))
    delivery = Delivery(recent, ceilings, chances, fill, weekdays, c)
    return delivery, np.where(is_full, intended, panel.spend), experiment


def _weekday_ceilings(panel: Panel, c: Constants) -> Floats:
    """Find the weekdays on which the account spends much less, and those on which a row never runs.

    A row's ceiling on a quiet weekday is the one under which it would have spent what it did.
    """
    counted = (panel.ages < constants.DEMAND_DAYS) & (panel.days == 1) & (panel.period_days == 1)
    members = 1.0 * counted * (np.arange(WEEK)[:, None] == (-1 - panel.ages.astype(int)) % WEEK)
    if (members.sum(1) < 2).any():
        return np.full((WEEK, panel.spend.shape[1]), np.inf)
    started = np.maximum.accumulate(panel.ran)
    runs, chances, spent = members @ panel.ran, members @ started, members @ panel.spend
    usual = np.median(ratio(spent, runs), axis=0)
    aimed = members @ (np.where(panel.budgets > 0, panel.budgets, usual) * panel.ran)
    used = ratio(sum_of_rows(spent), sum_of_rows(aimed))
    is_quiet = (used < constants.QUIET * np.median(used, axis=0)) & (runs > 0)
    is_off = (runs == 0) & (chances >= 2) & (runs.max(0) >= 2)
    room = np.maximum(1 - ratio(spent, aimed) ** c.quiet_sharpness, c.quiet_room**-c.quiet_sharpness)
    ceilings = ratio(spent, runs) * room ** (-1 / c.quiet_sharpness)
    return np.select([is_off, is_quiet], [0, ceilings], np.inf)


def _pacing(steps: Floats, is_full: Flags, c: Constants) -> tuple[float, float]:
    """The variance of a typical row's daily spend, and how far that scatter is like an experiment.

    Chance in pacing is each row's own, but demand is partly shared. So the more the rows' spend moves
    together from day to day, the more of its scatter is demand.
    """
    pairs = is_full[1:] & is_full[:-1]
    steps, days, rows = steps.clip(-1, 1) * pairs, pairs.sum(0), sum_of_rows(pairs)

    def variance(steps: Floats) -> Floats:
        return (weighted_sum(steps, steps) / 2 + c.pacing_noise**2) / (days + 1)

    scores = steps / np.sqrt(2 * variance(steps))
    products = (sum_of_rows(scores) ** 2 - sum_of_rows(scores**2)).sum()
    correlation = (products + constants.DEMAND_DAYS * c.shared_scatter) / (
        (rows * (rows - 1)).sum() + constants.DEMAND_DAYS
    )
    own = variance((steps - sum_of_rows(steps) / (rows + 1)) * pairs)
    noise = np.exp(mean_of_rows(np.log(own), days + TINY))
    return noise, 1 / (1 + (max(correlation, 0) / c.shared_scatter) ** 2)


def _scatter_of_total(spend: Floats, noise: float) -> float:
    """The pacing noise that the account's total implies. Moves between rows do not show in it."""
    totals = sum_of_rows(spend)
    steps = np.diff(np.log(totals + TINY), axis=0).clip(-1, 1)
    concentration = (ratio(spend, totals) ** 2).sum()
    return float(ratio((steps**2).sum(), concentration)) + noise / len(spend)


def _recent_spend(panel: Panel, is_full: Flags, scatter: float, c: Constants) -> Floats:
    """Average the last week's full days. The tighter the pacing is, the more the latest counts."""
    kept = TINY if panel.split_test else scatter / (scatter + c.budget_step**2 * panel.period_days)
    is_counted = is_full & (panel.ages[:, None] < WEEK)
    later = is_counted.sum(0) - is_counted.cumsum(0)
    weights = is_counted * panel.days[:, None] * kept**later
    latest = weighted_sum(is_counted & (later == 0), panel.spend)
    return latest + ratio(weighted_sum(weights, panel.spend - latest), weights.sum(0))


def _fill(spend: Floats, budgets: Floats, is_known: Flags, noise: float, c: Constants) -> float:
    """The posterior mean of the account's fill. Each row either shows it, or is held lower by its ceiling."""
    days = is_known.sum(0)
    used = np.log(ratio(weighted_sum(is_known, spend), weighted_sum(is_known, budgets)) + TINY)
    sd = np.sqrt(noise / (days + 1) + (FILLS[1] - FILLS[0]) ** 2 / 4)
    scores = (np.minimum(used, 0) - FILLS[:, None]) / sd
    likelihood = np.exp(-(scores**2) / 2) / (sd * np.sqrt(2 * np.pi)) + expit(-scores) / 2 + c.ceiling_jump
    log_prior = FILLS / (c.shortfall * np.sqrt(noise))
    return np.exp(softmax(np.log(likelihood) @ (days > 0) + log_prior) @ FILLS)


def _likelihoods(spend: Floats, aims: Floats, is_known: Flags, noise: Floats, c: Constants) -> Floats:
    """Periods × grid × rows. A budget that is not known is the trend of spend, unless the row is held."""
    aims = aims.clip(-LARGEST_LOG, LARGEST_LOG)[:, None] + (~is_known[:, None] & (CEILINGS <= 0))
    shortfall = 1 + np.exp(c.sharpness * aims) * np.exp(-c.sharpness * np.minimum(CEILINGS, LARGEST_LOG))
    # The fill is a mean, and the mean of a log lies half of its variance lower.
    errors = (spend[:, None] + noise / 2 - aims) + np.log(shortfall) / c.sharpness
    return _student(errors, noise + (1 - 1 / shortfall) * c.demand_noise**2)


def _demand_likelihoods(spend: Floats, lost_share: Floats, noise: float, c: Constants) -> Floats:
    """Periods × grid × rows. Demand is spend over the impression share that was not lost to budget."""
    demand = np.minimum(spend - np.log(1 + TINY - np.nan_to_num(lost_share)), HIGHEST_CEILING)
    errors = demand[:, None] - np.minimum(CEILINGS, HIGHEST_CEILING)
    return np.where(np.isnan(lost_share)[:, None], 1, _student(errors, noise + c.demand_noise**2))


def _student(errors: Floats, variance: Floats | float) -> Floats:
    """The density of Student's t with five degrees of freedom, up to a constant."""
    kernel = 1 / (1 + errors**2 / (5 * variance))
    return kernel * kernel * kernel / np.sqrt(variance)


def _held_chance(panel: Panel, c: Constants) -> Floats:
    """The prior chance that a row is at its ceiling, where no budget shows it."""
    memory = panel.memory(constants.MEDIUM_DAYS)
    seen, paid = weighted_sum(memory, panel.counts), weighted_sum(memory, panel.paid * panel.reported)
    due = paid * ratio(seen.sum(), paid.sum())
    odds = c.held_odds * ((seen + c.pseudo_count) / (due + c.pseudo_count)) ** c.held_power
    return odds / (1 + odds)


def _filter(likelihoods: Floats, held: Floats, period_days: float, c: Constants) -> Floats:
    """The forward algorithm. It returns the chance of each ceiling in the planned period."""
    hazard = c.ceiling_hazard * np.exp(np.minimum(CEILINGS[:-1], 0))
    survival = np.exp(-np.cumsum(hazard * np.gradient(CEILINGS[:-1], axis=0), axis=0))
    prior = -np.diff(survival, axis=0, prepend=1, append=0)
    prior = prior + held * ((CEILINGS == 0) - prior)
    jump = 1 - (1 - c.ceiling_jump) ** min(period_days, constants.MEDIUM_DAYS)
    chances = prior
    for likelihood in likelihoods:
        chances = chances * likelihood
        chances /= chances.sum(0)
        chances += jump * (prior - chances)
    return chances
