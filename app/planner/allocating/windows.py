"""The runs of days that a budget is for: a calendar month, or the whole of a total budget."""

from calendar import monthrange
from dataclasses import dataclass, replace
from datetime import date

from app.planner.allocating.daily_spend import WEEK, DailySpend, weights_of
from app.records.pacing import MonthBudget
from app.records.results import Period
from app.records.settings import Cadence, Settings


@dataclass(frozen=True)
class Window:
    period: Period
    budget: float  # with what was carried over
    carried_over: float = 0.0  # below zero where the months before overspent


def month_of(day: int) -> Period:
    start = date.fromordinal(day).replace(day=1)
    return Period.of_days(start, start.replace(day=monthrange(start.year, start.month)[1]))


def months_in(period: Period) -> list[Period]:
    months, day = [], period.first
    while day <= period.last:
        months.append(month_of(day))
        day = months[-1].last + 1
    return months


def window_on(day: int, spend: DailySpend, settings: Settings) -> Window:
    """The one that holds this day. The months before it must be over."""
    if settings.budget_is_total and settings.end_date:
        first = settings.start_date.toordinal() if settings.start_date else spend.first or day
        return Window(Period(first, settings.end_date.toordinal()), float(settings.budget))
    window = month_window(month_of(day), spend.first or day, settings)
    since = settings.monthly.carry_over_from if settings.monthly else None
    if since is None or not spend.first:
        return window
    earlier = months_in(Period(max(since.toordinal(), spend.first), month_of(day).first - 1))
    closed = [month_window(month, spend.first, settings) for month in earlier]
    carried_over = sum(each.budget - spend.total(each.period) for each in closed)
    return Window(window.period, window.budget + carried_over, carried_over)


def month_window(month: Period, first_day: int, settings: Settings) -> Window:
    """A month in which the campaign starts or ends gets its part of the usual amount."""
    first = max(month.first, first_day, (settings.start_date or date.min).toordinal())
    days = Period(first, max(min(month.last, (settings.end_date or date.max).toordinal()), first - 1))
    if settings.monthly is None:
        daily = float(settings.budget) / (WEEK if settings.cadence is Cadence.WEEK else 1)
        return Window(days, daily * weights_of(settings.day_weights, days).sum())
    own = [each.amount for each in settings.monthly.months if each.month == month.start and days.length]
    return Window(days, float(own[0] if own else settings.budget * days.length / month.length))


def keep_past_months(old: Settings, new: Settings, today: date) -> Settings:
    """A new usual amount is for this month on. The months that carry over into it keep the old one."""
    if not (old.monthly and new.monthly and new.monthly.carry_over_from) or old.budget == new.budget:
        return new
    past = months_in(Period(new.monthly.carry_over_from.toordinal(), today.replace(day=1).toordinal() - 1))
    amounts = {month.start: old.budget for month in past}
    amounts |= {each.month: each.amount for each in new.monthly.months}
    months = tuple(MonthBudget(month, amount) for month, amount in sorted(amounts.items()))
    return replace(new, monthly=replace(new.monthly, months=months))
