"""Which period is due, given today's date."""

from collections.abc import Sequence
from datetime import date

from app.records.results import Period
from app.records.settings import Cadence

_DAYS = {Cadence.DAY: 1, Cadence.WEEK: 7}


def first_planned_period(cadence: Cadence, today: date) -> Period:
    """What a campaign with no results plans for."""
    if cadence is Cadence.NUMBER:
        return Period.numbered(1)
    return Period(today.toordinal(), today.toordinal() + _DAYS[cadence] - 1)


def period_to_enter(stored: Sequence[Period], cadence: Cadence, today: date) -> Period:
    """The one after the latest that has results or, if that has not begun, the latest itself."""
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
        if other.first <= period.last and period.first <= other.last:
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
    found, covered = [], stored[0].last if stored else 0
    for period in stored:
        if period.first > covered + 1:
            found.append(Period(covered + 1, period.first - 1, period.dated))
        covered = max(covered, period.last)
    return found


def shifted(period: Period, steps: int) -> Period:
    return Period(period.first + steps * period.length, period.last + steps * period.length, period.dated)
