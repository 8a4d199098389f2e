"""How a budget for many days is spread over them."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal


@dataclass(frozen=True)
class MonthBudget:
    month: date  # its first day
    amount: Decimal


@dataclass(frozen=True)
class Monthly:
    """A budget that renews itself on the first of each month."""

    # From this month on, what a month leaves or overspends goes to the next. None: it does not.
    carry_over_from: date | None = None
    months: tuple[MonthBudget, ...] = ()  # those that differ from the usual amount


@dataclass(frozen=True)
class Event:
    """Days on which demand is expected to differ, such as a sale. Budgets and forecasts follow it."""

    first: date
    last: date
    weight: float  # the lift: demand as a multiple of that of a usual day
