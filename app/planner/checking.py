"""Refusing settings that no plan could be made from. Pages, API and commands all ask here."""

from collections import Counter
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
from babel.numbers import is_currency

from app import formats
from app.planner.pacing import check_pacing
from app.records.ads import Level
from app.records.declaring import About, Unit, values_in
from app.records.errors import Refusal
from app.records.results import Metric, Results, outcome_key
from app.records.settings import Goal, Settings

MOST_UNITS = 10**14  # whole units stay exact in floating point, with room to spare
MOST_MARGIN = 5  # above one, it counts repeat orders too
LAST_DAY = date(2500, 1, 1).toordinal()


def check_settings(settings: Settings) -> None:
    """Raise a `Refusal` whose `field` is the setting at fault."""
    if not is_currency(settings.currency):
        raise Refusal(f"“{settings.currency}” is not a currency code, such as EUR or USD.", "currency")
    check_declared(settings, settings)
    if not settings.budget:
        raise Refusal("The budget must be more than zero.", "budget")
    _check_dates(settings)
    check_pacing(settings)
    _check_worth(settings)
    _check_limits(settings)
    _check_adjustments(settings)
    _check_marks(settings)


def check_declared(record: Any, settings: Settings) -> None:
    """Hold each value of the settings, or of one record for them, to its `About`."""
    for field, about, value in values_in(record):
        name = about.label.lower()
        if about.most and len(value) > about.most:
            too_many = f"at most {about.most:,} {name}" if isinstance(value, tuple) else f"no {name} so long"
            raise Refusal(f"A campaign can have {too_many}.", field)
        if about.range:
            least, most = about.range
            if not all(least <= float(each) <= most for each in (value if type(value) is tuple else [value])):
                raise Refusal(f"The {name} must be {_range_in_words(about, least, most)}.", field)
        elif about.unit is Unit.BUDGET:
            check_amount(value, f"The {name}", field, settings)


def _range_in_words(about: About, least: float, most: float) -> str:
    if about.unit is Unit.FRACTION:
        return f"from {least:.0%} to {most:,.0%}"
    if 0 < least < 1e-6:
        return f"more than zero, and at most {most:,.0f}"
    return f"from {least:,g} to {most:,.12g}"


def check_amount(amount: Decimal, subject: str, field: str, settings: Settings) -> None:
    digits = formats.minor_digits(settings.currency) if settings.goal.is_money else 0
    most = Decimal(MOST_UNITS).scaleb(-digits)
    if not (amount.is_finite() and 0 <= amount <= most):
        raise Refusal(f"{subject} must be from 0 to {formats.number(most)}.", field)
    if amount != round(amount, digits):
        unit = settings.currency if settings.goal.is_money else settings.goal.cost
        wanted = f"have at most {digits} decimal places in" if digits else "be a whole number of"
        raise Refusal(f"{subject} must {wanted} {unit}.", field)


def _check_dates(settings: Settings) -> None:
    if settings.end_date and not settings.cadence.is_dated:
        raise Refusal("A campaign with numbered periods has no dates, so it cannot end on one.", "end_date")
    if settings.budget_is_total and not settings.end_date:
        raise Refusal("A total budget needs an end date to be spread to.", "end_date")
    if settings.start_date and settings.end_date and settings.start_date > settings.end_date:
        raise Refusal("The end date is before the start date.", "end_date")


def _check_worth(settings: Settings) -> None:
    for name in ("target", "value"):
        if getattr(settings, name) is not None and not settings.goal.is_money:
            raise Refusal(f"A {name} needs a goal that is counted against spend.", name)
    if settings.value and settings.goal.success.is_money and settings.value > MOST_MARGIN:
        raise Refusal("For revenue, the value is the margin on it, such as 0.4 for 40%.", "value")


def _check_limits(settings: Settings) -> None:
    kinds = Counter((limit.level, limit.key, limit.bound) for limit in settings.limits)
    for (level, key, bound), count in kinds.items():
        if count > 1:
            raise Refusal(f"There are {count} “{bound}” limits for {level} “{key or 'each'}”.", "limits")


def _check_adjustments(settings: Settings) -> None:
    adjustments = settings.adjustments
    for name in ("adjustments", "outcome", "lift_tests", "holdouts"):
        if getattr(settings, name) and not settings.goal.is_money:
            raise Refusal(
                f"The {name.replace('_', ' ')} can only go with a goal that is counted against spend.", name
            )
    if any(each.low >= each.high for each in settings.lift_tests):
        raise Refusal("A lift test’s range must go from its low end up to its high end.", "lift_tests")
    if any(each.weeks % 2 or not settings.cadence.is_dated for each in settings.holdouts):
        raise Refusal("A holdout test needs dates, and an even number of weeks.", "holdouts")
    if any(each.level is Level.HOLDER or not each.key for each in adjustments):
        raise Refusal("An adjustment needs the level and the key of a row or a subtotal.", "adjustments")
    if len({(each.level, each.key) for each in adjustments}) < len(adjustments):
        raise Refusal("A row has two adjustments.", "adjustments")


def check_outcome(results: Results, settings: Settings) -> None:
    """The own outcome that is to be planned for must be there, and be of the goal's kind."""
    known = {each.key: each for each in results.outcomes}
    if not (outcome := known.get(outcome_key(settings.outcome))):
        others = (
            f"It has {', '.join(each.name for each in known.values())}."
            if known
            else "Import a CRM’s file first."
        )
        raise Refusal(f"The campaign has no outcome “{settings.outcome}”. {others}", "outcome")
    if settings.goal is not (
        goal := Goal.REVENUE_PER_SPEND if outcome.is_money else Goal.CONVERSIONS_PER_SPEND
    ):
        raise Refusal(f"To plan for {outcome.noun}, the goal must be {goal}.", "goal")
    figures, spend = results.column(outcome), results.column(Metric.SPEND)
    if ((spend > 0) & np.isclose(figures, -spend)).sum() > 1:
        raise Refusal(
            f"The ad spend has been taken off the {outcome.noun}. Give it before ad spend.", "outcome"
        )


def _check_marks(settings: Settings) -> None:
    for period in (mark.period for mark in settings.tracking_marks):
        if not int(period.dated) <= period.first <= period.last < LAST_DAY:
            raise Refusal("A marked period is out of range, or ends before it starts.", "tracking_marks")
