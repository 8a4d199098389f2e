"""A campaign's history becomes what the engine sees: periods × rows, for one goal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from app.engine import money
from app.engine.counts import judged_parts
from app.engine.observations import Mark, Observations
from app.planner.activity import Activity, State, activity_of
from app.planner.amounts import WHOLE_FROM, Amounts, Funding, amounts_of, funding_of, unit_digits
from app.planner.calendar import WEEK, joined, lifts_of
from app.planner.outcomes import Worth, sold_as, worth_of
from app.planner.rows import Row, for_rows, row_of_ads, rows_at, subjects_of
from app.records.arrays import Flags, Floats, Ints
from app.records.outcomes import Holdout
from app.records.plans import Plan
from app.records.results import METRICS, History, Metric, Period, Results, ends_of
from app.records.settings import Cadence, Goal, Settings

AWARENESS = {"reach", "views", "engagement"}  # objectives that no goal counts


@dataclass(frozen=True, eq=False)
class Observed:
    history: History
    previous: Plan | None  # the plan for the period before
    rows: tuple[Row, ...]
    periods: tuple[Period, ...]  # oldest first; those that overlapped are joined
    observations: Observations  # periods × rows, as reported
    active: Flags  # rows: those that may be given budget
    states: tuple[State, ...]  # rows
    now: Floats  # rows: what each has for a planned period, before any step that was taken for the coming one
    is_set: Flags  # rows: that is known to have been set, rather than taken from what the row used
    amounts: Amounts  # what the record says
    funding: tuple[Funding, ...]  # rows
    span: int  # the days in a planned period; 1 for numbered periods
    activity: Activity  # of each ad, whatever the level
    row_of_ad: Ints
    objective: str  # the one that the goal counts; empty if the results name none
    comparable: Flags  # rows: those with that objective, or with none
    evidence: Observations  # the observations without those of other objectives, which count other things
    worth: Worth | None  # where reported results are not all taken at face value
    held_out: Floats  # rows: the amounts that a holdout test fixes, and otherwise NaN

    @property
    def results(self) -> Results:
        return self.history.results

    @cached_property
    def lengths(self) -> Ints:
        """The days in each period."""
        return np.array([period.length for period in self.periods], np.int64)

    @cached_property
    def ends(self) -> Ints:
        """Rows: the last day of each one's budget holder, or zero if it has none."""
        return np.array([(each.holder and each.holder.ends_on) or 0 for each in self.funding], np.int64)

    @property
    def competing(self) -> Flags:
        """The rows that the method splits the budget between."""
        rows = self.active & self.comparable
        others = rows & np.isnan(self.held_out)
        return others if others.any() else rows

    def amounts_in(self, test: Holdout) -> Floats:
        """Rows: what each that is still under the test has on a day that it is on, and otherwise NaN."""
        amounts = np.array(for_rows(self.rows, {each.key: each.amount for each in test.rows}), float)
        return np.where([each in (State.PAUSED, State.ENDED) for each in self.states], np.nan, amounts)

    @property
    def lift(self) -> float:
        """The lift of the latest period, for which the present amounts were set."""
        return float(self.observations.period_lifts[-1]) if self.periods else 1.0


def observe(history: History, settings: Settings, previous: Plan | None = None) -> Observed:
    """Gather the results into rows. The previous plan tells a rested ad from one that has stopped."""
    results, goal = history.results, settings.goal
    rows = rows_at(results.ads, settings.level, results.holders)
    row_of_ad = row_of_ads(rows)

    def by_row(of_ads: Floats | Flags) -> Floats:
        return np.bincount(row_of_ad, of_ads, len(rows)).astype(float)

    span, periods = _span(results, settings), joined(results.periods)
    observations, funding = _observations(history, settings, row_of_ad), funding_of(results, rows, settings)
    amounts = amounts_of(funding, periods, observations.exposure)
    activity = activity_of(results, row_of_ad, amounts, goal, span, previous)
    states = tuple(State(min(activity.states[ad].value for ad in row.members)) for row in rows)
    delivering, used = by_row(activity.delivering) > 0, by_row(activity.now)
    now = np.where(delivering, amounts.start * span, 0)
    is_set = (delivering & ~np.isnan(amounts.start)) | (amounts.start == 0)
    worth = None
    if goal.is_money:
        spend = observations.exposure
        # The engine needs results from the last few days to go by.
        is_unseen = ~spend[-(WEEK // 2 + 1) :].any(axis=0) | (by_row(activity.is_irregular) > 0)
        observations = replace(
            observations,
            budgets=np.where(spend * amounts.history > 0, amounts.history, np.nan),
            lost_share=None if np.isnan(amounts.lost_share).all() else amounts.lost_share,
            levels=np.where(is_unseen & (used > 0) & np.isnan(now), used, now),
            lifts=lifts_of(settings.day_weights, periods) if settings.day_weights else None,
            split_test=settings.split_test,
        )
        if settings.adjustments or settings.lift_tests:
            claims = _claims(history, settings, row_of_ad, observations, amounts.history)
            worth = worth_of(results, settings, rows, periods, claims)
            observations = replace(observations, worth=worth.factors(settings))
        levels = money.levels(observations)
        now = np.where(is_set, levels, _as_estimates(levels)).round(unit_digits(settings))
    else:
        now = np.where(np.isnan(now), used, now)

    objective = _main_objective(results, goal, activity)
    is_other = np.array([ad.objective not in ("", objective) for ad in results.ads], bool)
    is_active = np.array([state is State.ACTIVE for state in activity.states], bool)
    active = by_row(is_active) > 0
    # A row has the objective of its active ads, if it has any.
    comparable, evidence = by_row(~is_other & (is_active | ~active[row_of_ad])) > 0, observations
    if is_other.any():
        theirs = replace(results, values=results.values * is_other[results.ad_index, None])
        own = observations.successes - _observations(History(theirs), settings, row_of_ad).successes
        evidence = without(replace(observations, successes=own.clip(0)), ~comparable)
    return Observed(
        history=history,
        previous=previous,
        rows=rows,
        periods=tuple(periods),
        observations=observations,
        active=active,
        states=states,
        now=now,
        amounts=amounts,
        is_set=is_set,
        funding=tuple(funding),
        span=span,
        activity=activity,
        row_of_ad=row_of_ad,
        objective=objective,
        comparable=comparable,
        evidence=evidence,
        worth=worth,
        held_out=np.full(len(rows), np.nan),
    )


def latest_by_ad(results: Results, settings: Settings, days: int) -> Observations:
    """Observe each ad in the periods that end in the last so many days, without broken tracking."""
    _, ends = results.bounds()
    latest = results.only(ends > ends.max(initial=0) - days)
    return without_broken(_observations(History(latest), settings, np.arange(len(results.ads))))


def without(observations: Observations, cells: Flags) -> Observations:
    """Blank these cells, as if the rows had not run in them. They are periods × rows, or whole rows."""
    if not cells.any():
        return observations
    blanks = dict.fromkeys(("trials", "successes", "spend", "clicks", "orders"), 0.0) | {"budgets": np.nan}
    kept: dict[str, Any] = {
        name: np.where(cells, blank, values)
        for name, blank in blanks.items()
        if (values := getattr(observations, name)) is not None
    }
    return replace(observations, **kept)


def without_broken(observations: Observations) -> Observations:
    return without(observations, observations.marked(Mark.BROKEN))


def complete_rows(results: Results, goal: Goal | Settings) -> Flags:
    """The results that have both of the goal's numbers. Missing is not zero, so the rest are left out."""
    return ~np.isnan(results.column(goal.success) + results.column(goal.cost))


def _span(results: Results, settings: Settings) -> int:
    dated = not results.periods or results.periods[0].dated
    return WEEK if dated and settings.cadence is Cadence.WEEK else 1


def _observations(history: History, settings: Settings, row_of_ad: Ints) -> Observations:
    results, goal, span = history.results, settings.goal, _span(history.results, settings)
    periods = joined(results.periods)
    first, last = ends_of(periods).T
    joined_index = last.searchsorted([period.last for period in results.periods])
    shape = len(periods), int(row_of_ad.max(initial=-1)) + 1
    # An own outcome comes late, so spend counts before it is there.
    complete = ~np.isnan(results.column(goal.cost)) if settings.outcome else complete_rows(results, goal)
    cells = (joined_index[results.period_index] * shape[1] + row_of_ad[results.ad_index])[complete]
    idle = results.column(goal.cost)[complete] == 0

    def summed(metric: str) -> Floats:
        values = results.column(metric)[complete]
        values[idle & np.isnan(values)] = 0
        return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)

    # Clicks and conversions may be steps on the way from spend to success.
    steps = set(results.metrics) - {settings.success} if goal.is_money else set()
    is_revenue, has_conversions = goal.success is Metric.REVENUE, Metric.CONVERSIONS in steps
    starts = np.flatnonzero(np.diff(joined_index, prepend=-1))
    ages, reported_ages = (last.max(initial=0) - last).astype(float), history.reported_ages
    found = Observations(
        trials=np.nan_to_num(summed(Metric.IMPRESSIONS)) if goal.is_money else summed(goal.cost),
        successes=summed(settings.success),
        spend=summed(Metric.SPEND) if goal.is_money else None,
        clicks=summed(Metric.CLICKS) if Metric.CLICKS in steps else None,
        orders=summed(Metric.CONVERSIONS)
        if has_conversions and is_revenue and not settings.outcome
        else None,
        is_revenue=is_revenue,
        ages=ages / span,
        lengths=(last - first + 1) / span,
        reported_ages=np.minimum.reduceat(reported_ages, starts) / span if reported_ages else None,
        restatements=None if settings.outcome else _restatements(history, goal, span),
        period_days=span,
        marks=_marks(results, settings, periods, row_of_ad, shape),
    )
    if not (settings.outcome and periods):
        return found
    leads = summed(Metric.CONVERSIONS) if has_conversions else None
    judged = judged_parts(found.successes, found.exposure if leads is None else leads, ages)
    return replace(
        found, successes=np.nan_to_num(found.successes).clip(0), earlier_stage=leads, judged=judged
    )


def _as_estimates(amounts: Floats) -> Floats:
    """Round budgets that are estimated from spend to three digits, and to whole euros from five on."""
    rough = np.array([float(f"{amount:.3g}") for amount in amounts.tolist()])
    return np.where(amounts < WHOLE_FROM, rough, rough.round())


def _marks(
    results: Results, settings: Settings, periods: Sequence[Period], row_of_ad: Ints, shape: tuple[int, int]
) -> Ints | None:
    """Spread the tracking marks over periods × rows. One on an ad covers its row, and a later one wins."""
    if not settings.tracking_marks or not periods:
        return None
    marks = np.full(shape, Mark.NONE, np.int64)
    first, last = ends_of(periods).T
    for mark, subject in zip(
        settings.tracking_marks, subjects_of(results, settings.tracking_marks), strict=True
    ):
        if subject or not mark.key:
            rows = row_of_ad[list(subject.members)] if subject else row_of_ad
            during = (first <= mark.period.last) & (mark.period.first <= last)
            marks[np.ix_(during, rows)] = Mark.BROKEN if mark.is_broken else Mark.SOUND
    return marks


def _claims(
    history: History, settings: Settings, row_of_ad: Ints, own: Observations, budgets: Floats
) -> Observations:
    """What the platforms report, in the unit of the business's sales, beside budgets that may be zero."""
    metric = sold_as(history.results, settings)
    if metric and metric != settings.success:
        goal = Goal.REVENUE_PER_SPEND if metric.is_money else Goal.CONVERSIONS_PER_SPEND
        reported = _observations(history, replace(settings, goal=goal, outcome=""), row_of_ad)
        own = replace(own, successes=reported.successes, spend=reported.spend)
    return replace(own, budgets=budgets)


def _main_objective(results: Results, goal: Goal, activity: Activity) -> str:
    """Of the active ads' objectives, the one with the most budget among those that fit the goal best."""
    budgets: dict[str, float] = defaultdict(float)
    for ad, state, now in zip(results.ads, activity.states, activity.now.tolist(), strict=True):
        if ad.objective and state is State.ACTIVE:
            budgets[ad.objective] += now

    def rank(objective: str) -> tuple[bool, bool, float, str]:
        fits = (objective == "clicks") == (goal.success is Metric.CLICKS)
        return objective not in AWARENESS, fits, budgets[objective], objective

    return max(budgets, key=rank, default="")


def _restatements(history: History, goal: Goal, span: int) -> Floats | None:
    cost, success = METRICS.index(goal.cost), METRICS.index(goal.success)
    table = np.array(
        [
            (age / span, values[cost], values[success])
            for report in history.restatements
            for age, values in ((report.age_before, report.before), (report.age_after, report.after))
        ],
        float,
    ).reshape(-1, 6)
    table = table[~np.isnan(table).any(axis=1)]
    return table if len(table) else None
