"""Events are days on which demand is expected to differ. The same days a year ago suggest by how much."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from app import formats
from app.planner.activity import WEEK
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.results import Period, Results, ends_of
from app.records.settings import Event, Goal

YEAR = 52 * WEEK  # so that a Friday is compared with a Friday
AROUND = 4  # weeks on either side, which say what was usual
LONGEST = 92  # days
LEAST_LIFT, MOST_LIFT = 0.1, 10


def weights_of(events: tuple[Event, ...], period: Period) -> Floats:
    """Each day's lift. Where two events overlap, the later one in the list counts."""
    days, weights = np.arange(period.first, period.last + 1), np.ones(max(period.length, 0))
    for event in events:
        inside = (event.first.toordinal() <= days) & (days <= event.last.toordinal())
        weights[inside & np.isin((days - 1) % WEEK, event.weekdays or range(WEEK))] = event.weight
    return weights


def lifts_of(events: tuple[Event, ...], periods: Sequence[Period]) -> Floats:
    """Each period's mean lift. The periods must be in order."""
    if not (events and periods and periods[0].dated):
        return np.ones(len(periods))
    start = periods[0].first
    so_far = np.append(0, weights_of(events, Period(start, periods[-1].last)).cumsum())
    first, last = ends_of(periods).T - start
    return ((so_far[last + 1] - so_far[first]) / (last + 1 - first)).round(9)


def suggested_lift(results: Results, goal: Goal, days: Period) -> float:
    """Compare the same days a year ago with their weekdays' medians in the weeks around them.

    Demand grew by more than the spend did and by less than the successes, so it is their geometric mean.
    """
    if not 1 <= days.length <= LONGEST:
        raise _no_lift(days)
    weeks, start = 2 * AROUND + ceil(days.length / WEEK), days.first - YEAR - AROUND * WEEK
    daily = np.full((2, weeks * WEEK), np.nan)  # spend and successes × days
    first, last = results.bounds()
    inside = (first == last) & (start <= first) & (first < start + weeks * WEEK)
    for totals, metric in zip(daily, (goal.cost, goal.success), strict=True):
        sums = np.bincount(first[inside] - start, np.nan_to_num(results.column(metric)[inside]), len(totals))
        totals[first[inside] - start] = sums[first[inside] - start]
    around = daily.reshape(2, weeks, WEEK)[:, [*range(AROUND), *range(weeks - AROUND, weeks)]]
    during = slice(AROUND * WEEK, AROUND * WEEK + days.length)
    if (~np.isnan(around[0])).sum(axis=0).min() >= AROUND - 1:
        usual = np.tile(np.nanmedian(around, axis=1), weeks)[:, during].sum(axis=1)
        seen = daily[:, during].sum(axis=1)
        if (seen > 0).all() and (usual > 0).all():
            return float(np.sqrt((seen / usual).prod()).round(1).clip(LEAST_LIFT, MOST_LIFT))
    raise _no_lift(days)


def _no_lift(days: Period) -> Refusal:
    return Refusal(
        f"The event from {formats.day(days.start)} needs a lift, such as 2 for twice the usual demand: "
        "the daily results from a year ago do not suggest one.",
        "day_weights",
    )
