"""Which period is due today, and the events on whose days demand is expected to differ."""

from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from math import ceil

import numpy as np

from app import formats
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.results import Period, Results, ends_of
from app.records.settings import Cadence, Event, Goal

WEEK = 7
YEAR = 52 * WEEK  # so that a Friday is compared with a Friday
AROUND = 4  # weeks on either side of last year's event, which say what was usual
LONGEST = 92  # days of an event for which a lift is suggested
LEAST_LIFT, MOST_LIFT = 0.1, 10
_DAYS = {Cadence.DAY: 1, Cadence.WEEK: WEEK}


def first_planned_period(cadence: Cadence, today: date) -> Period:
    """What a campaign with no results plans for."""
    if cadence is Cadence.NUMBER:
        return Period.numbered(1)
    return Period(today.toordinal(), today.toordinal() + _DAYS[cadence] - 1)


def period_to_enter(stored: Sequence[Period], cadence: Cadence, today: date) -> Period:
    """Find the period after the latest with results or, if that has not begun, the latest itself."""
    if not stored:
        first = first_planned_period(cadence, today)
        return shifted(first, -1) if first.dated else first
    latest = max(stored, key=lambda period: period.last)
    if not latest.dated:
        return Period.numbered(latest.last + 1)
    following = Period(latest.last + 1, latest.last + _DAYS.get(cadence, 1))
    return following if following.first <= today.toordinal() else latest


def another_to_enter(saved: Period, stored: Sequence[Period], today: date) -> Period:
    """The next period after `saved` that is over and has no results or, failing that, the nearest before."""
    later = _nearest_empty(saved, stored, 1)
    return _nearest_empty(saved, stored, -1) if later.dated and later.last >= today.toordinal() else later


def _nearest_empty(period: Period, stored: Sequence[Period], direction: int) -> Period:
    period = shifted(period, direction)
    for other in sorted(stored)[::direction]:
        if other.overlaps(period):
            beyond = other.last + 1 if direction > 0 else other.first - period.length
            period = Period(beyond, beyond + period.length - 1, period.dated)
    return period


def overdue(planned: Period, today: date) -> Period | None:
    """The days whose results are missing, if the latest plan's period is already over."""
    if not planned.dated or planned.last >= today.toordinal():
        return None
    whole_periods = (today.toordinal() - planned.first) // planned.length
    return Period(planned.first, planned.first + whole_periods * planned.length - 1)


def gaps(stored: Sequence[Period]) -> list[Period]:
    """The stretches with no results between the first period and the latest. `stored` is sorted."""
    between = (Period(one.last + 1, other.first - 1, one.dated) for one, other in pairwise(joined(stored)))
    return [gap for gap in between if gap.length]


def joined(periods: Sequence[Period]) -> list[Period]:
    """Join those of the sorted periods that overlap."""
    apart: list[Period] = []
    for period in periods:
        if apart and apart[-1].overlaps(period):
            apart[-1] = Period(apart[-1].first, max(apart[-1].last, period.last), period.dated)
        else:
            apart.append(period)
    return apart


def shifted(period: Period, steps: int) -> Period:
    return Period(period.first + steps * period.length, period.last + steps * period.length, period.dated)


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
    first, last = results.bounds()
    single_days, span = results.rows(first == last), Period(start, start + weeks * WEEK - 1)
    daily = np.array([single_days.by_day(metric, span) for metric in (goal.cost, goal.success)])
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
