"""The period to plan for, and its budget. Time comes from the results, never from the clock."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from math import ceil

import numpy as np

from app import formats
from app.planner.observing.observe import Observed
from app.planner.phrases import exactly
from app.planner.units import from_units, rounded
from app.records.results import Period, Results
from app.records.settings import Settings


@dataclass(frozen=True)
class Pace:
    period: Period
    budget: Decimal
    periods_left: int | None = None  # the planned one included
    note: str = ""  # how a total budget gave this period's
    problem: str = ""  # why there is nothing to split


def pace(results: Results, observed: Observed, settings: Settings, first_period: Period | None) -> Pace:
    period = _after(observed) if observed.periods else first_period or Period.numbered(1)
    if settings.end_date is None or not period.dated:
        return Pace(period, rounded(float(settings.budget), settings))
    end = formats.day(settings.end_date, year=True)
    days_left = settings.end_date.toordinal() - period.first + 1
    if days_left < 1:
        problem = f"The campaign ended on {end}. Move its end date to plan further."
        return Pace(period, Decimal(0), problem=problem)
    period = Period(period.first, min(period.last, settings.end_date.toordinal()))
    periods_left = ceil(days_left / observed.span)
    if not settings.budget_is_total:
        budget = rounded(float(settings.budget) * min(period.length / observed.span, 1), settings)
        return Pace(period, max(budget, from_units(1, settings)), periods_left)
    total = exactly(settings.budget, settings)
    left = rounded(float(settings.budget) - _used(results, observed, settings), settings)
    budget = rounded(float(left) * period.length / days_left, settings)
    if budget <= 0:
        problem = f"The total budget of {total} is used up. Raise it, or move the day that it counts from."
        return Pace(period, Decimal(0), problem=problem)
    days = formats.count(days_left, "day")
    note = f"{exactly(left, settings)} of the total of {total} is left for {days}, to {end}."
    return Pace(period, budget, periods_left, note)


def _after(observed: Observed) -> Period:
    latest = observed.periods[-1]
    return Period(latest.last + 1, latest.last + observed.span, latest.dated)


def _used(results: Results, observed: Observed, settings: Settings) -> float:
    """What has gone of a total. A channel whose file is late is taken to have carried on as before."""
    start = (settings.start_date or date.min).toordinal()
    counted = np.array([(period.last - start + 1) / period.length for period in results.periods]).clip(0, 1)
    reported = np.nansum(results.column(settings.goal.cost) * counted[results.period_index])
    days_counted = max(results.periods[-1].last - start + 1, 0) if results.periods else 0
    unreported = observed.activity.now @ observed.activity.lag.clip(0, days_counted) / observed.span
    return float(reported + unreported)
