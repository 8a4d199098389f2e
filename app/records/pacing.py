"""How a budget for many days is spread over them."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

from app.records.declaring import About, Unit

MOST_MARKS = 240  # of months with their own amount, and of runs of marked days


@dataclass(frozen=True)
class MonthBudget:
    month: Annotated[date, About("Month", "Its first day.")]
    amount: Annotated[Decimal, About("Amount for a month", unit=Unit.BUDGET, range=(0, 1e12))]


@dataclass(frozen=True)
class Monthly:
    """A budget that renews itself on the first of each month."""

    carry_over_from: Annotated[
        date | None,
        About("Carry over from", "From this month on, what is left or overspent goes to the next."),
    ] = None
    months: Annotated[tuple[MonthBudget, ...], About("Months with their own amount", most=MOST_MARKS)] = ()


@dataclass(frozen=True)
class Event:
    """Days on which demand is expected to differ, such as a sale. Budgets and forecasts follow it."""

    first: date
    last: date
    weight: Annotated[float, About("Lift", "Demand as a multiple of that of a usual day.", range=(0.1, 10))]
    weekdays: Annotated[
        tuple[int, ...], About("Weekdays", "If it is only on these, from 0 for Monday.", most=7)
    ] = ()
