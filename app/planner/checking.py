"""Refusing settings that no plan could be made from. Pages, API and commands all ask here."""

from collections import Counter
from datetime import date
from decimal import Decimal

from babel.numbers import is_currency

from app import formats
from app.engine.checks import PRIOR_RANGE
from app.planner.pacing import check_pacing
from app.records.adjustments import LEAST_MULTIPLIER, MOST_MULTIPLIER
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.settings import Limit, Settings

MOST_UNITS = 10**14  # whole units stay exact in floating point, with room to spare
MOST_LIMITS = 10_000  # and as many adjustments
MOST_MARKS = 1_000
LAST_DAY = date(2500, 1, 1).toordinal()
MOST_CUTOFF = 10_000
MAX_CHANGE_RANGE = (0.01, 10)


def check_settings(settings: Settings) -> None:
    """Raise a `Refusal` whose `field` is the setting at fault."""
    if not is_currency(settings.currency):
        raise Refusal(f"“{settings.currency}” is not a currency code, such as EUR or USD.", "currency")
    check_amount(settings.budget, "The budget", "budget", settings)
    if not settings.budget:
        raise Refusal("The budget must be more than zero.", "budget")
    _check_dates(settings)
    check_pacing(settings)
    _check_classic(settings)
    _check_thresholds(settings)
    _check_limits(settings)
    _check_adjustments(settings)
    _check_marks(settings)


def check_limit(limit: Limit, settings: Settings) -> None:
    if not limit.is_share:
        check_amount(limit.value, "A limit", "limits", settings)
    elif not (limit.value.is_finite() and 0 <= limit.value <= 1):
        raise Refusal("A share must be from 0% to 100%.", "limits")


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


def _check_classic(settings: Settings) -> None:
    least, most = PRIOR_RANGE
    if not all(least <= value <= most for value in settings.prior):
        raise Refusal(f"Both numbers of the prior must be from {least} to {most:,.0f}.", "prior")
    if not 1 <= settings.cutoff <= MOST_CUTOFF:
        raise Refusal(f"The cutoff must be from 1 to {MOST_CUTOFF:,} periods.", "cutoff")
    if not 0 <= settings.cut_level <= 1:
        raise Refusal("The cut level must be from 0 to 1.", "cut_level")


def _check_thresholds(settings: Settings) -> None:
    least, most = MAX_CHANGE_RANGE
    if settings.max_change is not None and not least <= settings.max_change <= most:
        raise Refusal(f"The change cap must be from {least:.0%} to {most:,.0%}.", "max_change")
    check_amount(settings.min_amount or Decimal(0), "The smallest amount", "min_amount", settings)
    check_amount(settings.min_change or Decimal(0), "The smallest change", "min_change", settings)
    if settings.target is None:
        return
    if not settings.goal.is_money:
        raise Refusal("A target needs a goal that is counted against spend.", "target")
    if not (settings.target.is_finite() and 1 <= settings.target * MOST_UNITS <= MOST_UNITS**2):
        raise Refusal("The target must be more than zero, and at most 14 digits long.", "target")


def _check_limits(settings: Settings) -> None:
    if len(settings.limits) > MOST_LIMITS:
        raise Refusal(f"A campaign can have at most {MOST_LIMITS:,} limits.", "limits")
    for limit in settings.limits:
        check_limit(limit, settings)
    kinds = Counter((limit.level, limit.key, limit.bound) for limit in settings.limits)
    for (level, key, bound), count in kinds.items():
        if count > 1:
            raise Refusal(f"There are {count} “{bound}” limits for {level} “{key or 'each'}”.", "limits")


def _check_adjustments(settings: Settings) -> None:
    adjustments = settings.adjustments
    if adjustments and not settings.goal.is_money:
        raise Refusal("Adjustments need a goal that is counted against spend.", "adjustments")
    if len(adjustments) > MOST_LIMITS:
        raise Refusal(f"A campaign can have at most {MOST_LIMITS:,} adjustments.", "adjustments")
    if not all(LEAST_MULTIPLIER <= each.multiplier <= MOST_MULTIPLIER for each in adjustments):
        raise Refusal(f"A multiplier must be from {LEAST_MULTIPLIER} to {MOST_MULTIPLIER}.", "adjustments")
    if any(each.level is Level.HOLDER or not each.key for each in adjustments):
        raise Refusal("An adjustment needs the level and the key of a row or a subtotal.", "adjustments")
    if len({(each.level, each.key) for each in adjustments}) < len(adjustments):
        raise Refusal("A row has two adjustments.", "adjustments")


def _check_marks(settings: Settings) -> None:
    if len(settings.tracking_marks) > MOST_MARKS:
        raise Refusal(f"A campaign can have at most {MOST_MARKS:,} marks. Remove old ones.", "tracking_marks")
    for period in (mark.period for mark in settings.tracking_marks):
        if not int(period.dated) <= period.first <= period.last < LAST_DAY:
            raise Refusal("A marked period is out of range, or ends before it starts.", "tracking_marks")
