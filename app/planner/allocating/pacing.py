"""The period to plan for, and its budget. Time comes from the results, never from the clock.

A monthly or total budget gives one steady daily amount, at which the account's weekday pattern would use
what is left. A budget that followed the pattern itself would need changing every day.
"""

from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from math import ceil

import numpy as np

from app import formats
from app.planner.allocating.daily_spend import WEEK, DailySpend, daily_spend, weights_of
from app.planner.allocating.windows import Window, month_window, months_in, window_on
from app.planner.observing.observe import Observed
from app.planner.phrases import exactly, roughly
from app.planner.units import from_units, rounded
from app.records.errors import Refusal
from app.records.messages import Figure, Text, count, say
from app.records.pacing import Monthly
from app.records.plans import Plan
from app.records.results import Period, Results
from app.records.settings import Settings

STEADY_WITHIN = 0.05  # a smaller correction waits until it has grown
SHORTFALL = 0.01  # of the whole budget: leaving this unspent is better than a jump on the last days
MOST_CATCH_UP = 2  # times a month's usual day: what is left beyond that would be spent badly
LEAST_DELIVERY = 0.8  # more headroom than this would only go to rows that cannot spend it either
WEIGHT_RANGE = (0.1, 10)
MOST_MARKS = 240  # of months with their own amount, and of heavier days
MOST_AMOUNT = 10**12
YEARS = range(1990, 2101)


@dataclass(frozen=True)
class Pace:
    period: Period
    budget: Decimal
    periods_left: int | None = None  # the planned one included
    note: Text = ""  # how a monthly or total budget gave this period's
    problem: Text = ""  # why there is nothing to split
    alerts: tuple[Text, ...] = ()


def pace(
    results: Results,
    observed: Observed,
    settings: Settings,
    first_period: Period | None,
    previous: Plan | None = None,
) -> Pace:
    period = _after(observed) if observed.periods else first_period or Period.numbered(1)
    if not period.dated:
        return Pace(period, rounded(float(settings.budget), settings))
    wait = max((settings.start_date or date.min).toordinal() - period.first, 0)
    period, periods_left = Period(period.first + wait, period.last + wait), None
    if settings.end_date:
        days_left = settings.end_date.toordinal() - period.first + 1
        if days_left < 1:
            ended = say("pacing.ended", end=formats.day(settings.end_date, year=True))
            return Pace(period, Decimal(0), problem=ended)
        period = replace(period, last=min(period.last, settings.end_date.toordinal()))
        periods_left = ceil(days_left / observed.span)
    if settings.monthly or settings.budget_is_total:
        paced = _spread(period, daily_spend(results, settings), observed, settings, previous)
        return replace(paced, periods_left=periods_left)
    part = weights_of(settings.day_weights, period).sum() / max(observed.span, period.length)
    budget = rounded(float(settings.budget) * part, settings)
    return Pace(period, max(budget, from_units(1, settings)), periods_left)


def _after(observed: Observed) -> Period:
    latest = observed.periods[-1]
    return Period(latest.last + 1, latest.last + observed.span, latest.dated)


def _spread(
    period: Period, spend: DailySpend, observed: Observed, settings: Settings, previous: Plan | None
) -> Pace:
    window = window_on(period.first, spend, settings)
    windows = [window]
    if settings.monthly:  # a week may reach into the next month
        windows += [month_window(month, period.first, settings) for month in months_in(period)[1:]]
    left = window.budget - spend.total(window.period)
    delivery = _delivery(observed, spend)
    needed = sum(_part_for(period, each, spend, delivery, settings) for each in windows)
    days_left = window.period.last - period.first + 1
    if previous and previous.settings == settings:
        harmless = SHORTFALL * window.budget * period.length / days_left
        if (
            -STEADY_WITHIN * needed
            <= needed - float(previous.budget)
            <= max(STEADY_WITHIN * needed, harmless)
        ):
            needed = min(float(previous.budget), max(left, needed))

    budget, alerts = rounded(needed, settings), _gap_alerts(spend, window, settings)
    kind = "month" if settings.monthly else "total"
    about: dict[str, Text | Figure] = {
        "budget": exactly(rounded(window.budget, settings), settings),
        "end": formats.day(window.period.end, year=True),
    }
    if budget <= 0:
        return Pace(period, Decimal(0), problem=say(f"pacing.{kind}_used_up", **about), alerts=alerts)
    days = count(days_left, "day")
    shown = exactly(rounded(max(left, 0), settings), settings)
    return Pace(
        period, budget, note=say(f"pacing.{kind}_left", left=shown, days=days, **about), alerts=alerts
    )


def _part_for(
    period: Period, window: Window, spend: DailySpend, delivery: float, settings: Settings
) -> float:
    """The budget for those of the period's days that lie in the window."""
    left = window.budget - spend.total(window.period)
    rest = replace(window.period, first=max(period.first, window.period.first))
    daily = left / spend.profile(rest).sum()
    if settings.monthly:
        daily = min(daily, MOST_CATCH_UP * window.budget / spend.profile(window.period).sum())
    days = weights_of(settings.day_weights, replace(rest, last=min(period.last, rest.last))).sum()
    return max(float(min(daily * days / delivery, left)), 0.0)


def _delivery(observed: Observed, spend: DailySpend) -> float:
    """The part of their budgets that the rows spent in the last week, beyond what the weekdays explain."""
    budgets = observed.observations.budgets
    if budgets is None:
        return 1.0
    recent = [period for period in observed.periods[-WEEK:] if period.last > spend.days.last - WEEK]
    budgets, used = budgets[-len(recent) :], observed.observations.exposure[-len(recent) :]
    weekdays = [spend.weekdays[np.arange(each.first, each.last + 1) % WEEK].mean() for each in recent]
    expected = np.where(np.isnan(budgets), used, budgets * np.array(weekdays)[:, None]).sum()
    return float(np.clip(used.sum() / expected, LEAST_DELIVERY, 1)) if expected else 1.0


def _gap_alerts(spend: DailySpend, window: Window, settings: Settings) -> tuple[Text, ...]:
    counted = spend.within(window.period)
    days = np.flatnonzero(spend.estimated[counted]) + spend.first + counted.start
    if not len(days):
        return ()
    alert = say(
        "alert.gap",
        days=count(len(days), "day"),
        period=formats.period(Period(int(days[0]), int(days[-1]))),
        amount=roughly(rounded(spend.estimated[counted].sum(), settings), settings),
    )
    return (alert,)


def check_pacing(settings: Settings) -> None:
    """Raise a `Refusal` whose `field` is the setting at fault."""
    if (settings.monthly or settings.day_weights) and not settings.cadence.is_dated:
        raise Refusal("Numbered periods have no months or days. Remove those first, under Pacing.", "cadence")
    if settings.monthly and settings.budget_is_total:
        raise Refusal(
            "A budget is either for each month or a total. Choose one, under Pacing.", "budget_is_total"
        )
    _check_day_weights(settings)
    if settings.monthly:
        _check_months(settings.monthly)


def _check_day_weights(settings: Settings) -> None:
    least, most = WEIGHT_RANGE
    if len(settings.day_weights) > MOST_MARKS:
        raise Refusal(f"Up to {MOST_MARKS} runs of days can be marked. Remove old ones.", "day_weights")
    for marked in settings.day_weights:
        if marked.first > marked.last:
            raise Refusal(f"The days from {formats.day(marked.first)} end before they begin.", "day_weights")
        if not least <= marked.weight <= most:
            raise Refusal(f"A day can count from {least} to {most} times as much as usual.", "day_weights")


def _check_months(monthly: Monthly) -> None:
    months = [each.month for each in monthly.months]
    if len(months) > MOST_MARKS:
        raise Refusal(f"Up to {MOST_MARKS} months can have an amount of their own.", "months")
    if len(set(months)) < len(months):
        raise Refusal("A month is listed twice.", "months")
    if not all(each.amount.is_finite() and 0 <= each.amount <= MOST_AMOUNT for each in monthly.months):
        raise Refusal(f"A month’s amount must be from 0 to {MOST_AMOUNT:,}.", "months")
    for month in filter(None, [*months, monthly.carry_over_from]):
        if month.day != 1 or month.year not in YEARS:
            raise Refusal(f"A month is given by its first day, from {YEARS[0]} to {YEARS[-1]}.", "months")
