"""A campaign's history as the engine sees it: periods × rows, for one goal."""

from dataclasses import dataclass

import numpy as np

from app.engine.observations import Observations
from app.planner.observing.activity import Activity, State, activity_of
from app.planner.observing.rows import Row, rows_at
from app.records.arrays import Flags, Floats, Ints
from app.records.plans import Plan
from app.records.results import METRICS, History, Metric, Period, Results
from app.records.settings import Cadence, Goal, Settings

DAYS_IN_WEEK = 7


@dataclass(frozen=True, eq=False)
class Observed:
    rows: tuple[Row, ...]
    periods: tuple[Period, ...]  # oldest first; those that overlapped are joined
    observations: Observations  # periods × rows
    active: Flags  # rows: those that may be given budget
    states: tuple[State, ...]  # rows
    now: Floats  # rows: what each used of the budget in its latest planned period
    span: int  # the days in a planned period; 1 for numbered periods
    activity: Activity  # of each ad, whatever the level
    row_of_ad: Ints


def observe(history: History, settings: Settings, previous: Plan | None = None) -> Observed:
    """The previous plan tells an ad that was rested from one that has stopped."""
    results = history.results
    rows = rows_at(results.ads, settings.level, results.holders)
    row_of_ad = np.zeros(len(results.ads), np.int64)
    for at, row in enumerate(rows):
        row_of_ad[list(row.members)] = at
    span = _span(results, settings)
    activity = activity_of(results, settings.goal.cost, span, previous)
    states = tuple(State(min(activity.states[ad].value for ad in row.members)) for row in rows)
    periods, joined_index = join_overlaps(results.periods)
    cells = joined_index[results.period_index] * len(rows) + row_of_ad[results.ad_index]
    observations = Observations(
        **_grids(results, settings.goal, cells, (len(periods), len(rows))),
        is_revenue=settings.goal.success is Metric.REVENUE,
        ages=np.array([periods[-1].last - period.last for period in periods]) / span,
        lengths=np.array([period.length for period in periods]) / span,
        reported_ages=_reported_ages(history, joined_index, span),
        restatements=_restatements(history, settings.goal, span),
    )
    active = np.array([state is State.ACTIVE for state in states], bool)
    now = np.bincount(row_of_ad, activity.now, len(rows)).astype(float)
    return Observed(rows, periods, observations, active, states, now, span, activity, row_of_ad)


def complete_rows(results: Results, goal: Goal) -> Flags:
    """The results that have both of the goal's numbers. Missing is not zero, so the rest are left out."""
    return ~np.isnan(results.column(goal.success) + results.column(goal.cost))


def _span(results: Results, settings: Settings) -> int:
    dated = not results.periods or results.periods[0].dated
    return DAYS_IN_WEEK if dated and settings.cadence is Cadence.WEEK else 1


def join_overlaps(periods: tuple[Period, ...]) -> tuple[tuple[Period, ...], Ints]:
    """Periods that do not overlap, and for each given period the one that holds it."""
    joined: list[Period] = []
    index = []
    for period in periods:
        if joined and joined[-1].overlaps(period):
            joined[-1] = Period(joined[-1].first, max(joined[-1].last, period.last), period.dated)
        else:
            joined.append(period)
        index.append(len(joined) - 1)
    return tuple(joined), np.array(index, np.int64)


def _grids(results: Results, goal: Goal, cells: Ints, shape: tuple[int, int]) -> dict[str, Floats]:
    """The fields of `Observations` that are periods × rows. `cells` places each result in them."""
    complete = complete_rows(results, goal)
    cells = cells[complete]
    idle = results.column(goal.cost)[complete] == 0

    def summed(metric: Metric) -> Floats:
        values = results.column(metric)[complete]
        values[idle & np.isnan(values)] = 0
        return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)

    grids = {"successes": summed(goal.success)}
    if not goal.is_money:
        return grids | {"trials": summed(goal.cost)}
    grids |= {"spend": summed(Metric.SPEND), "trials": np.nan_to_num(summed(Metric.IMPRESSIONS))}
    known = results.metrics
    if goal.success is not Metric.CLICKS and Metric.CLICKS in known:
        grids["clicks"] = summed(Metric.CLICKS)
    if goal.success is Metric.REVENUE and Metric.CONVERSIONS in known:
        grids["orders"] = summed(Metric.CONVERSIONS)
    return grids


def _reported_ages(history: History, joined_index: Ints, span: int) -> Floats | None:
    if not history.reported_ages:
        return None
    starts = np.flatnonzero(np.diff(joined_index, prepend=-1))
    return np.minimum.reduceat(np.array(history.reported_ages, float), starts) / span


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
