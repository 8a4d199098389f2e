"""What the app never stores, and so a download may not bring in."""

from collections.abc import Iterable
from datetime import datetime

from app.campaigns.ads import MAX_TEXT_LENGTH, TEXT_FIELDS
from app.campaigns.entry import MAX_PERIOD_NUMBER
from app.campaigns.submitting import overlapping_rows
from app.ingest.capacity import check_capacity
from app.planner.checking import check_settings
from app.records.ads import Ad
from app.records.errors import Refusal
from app.records.plans import Plan
from app.records.results import History, Period
from app.records.settings import Settings

# Wide enough for anything stored, and narrow enough for dates to be shifted without overflow.
_YEARS = range(1900, 2500)
_DAYS = range(datetime(_YEARS[0], 1, 1).toordinal(), datetime(_YEARS[-1], 1, 1).toordinal())
_NUMBERS = range(100 * MAX_PERIOD_NUMBER)
_LONGEST_TEXT = 10 * MAX_TEXT_LENGTH
_MOST_DIGITS = 40  # on either side of an amount's decimal point


def check_ads(ads: Iterable[Ad]) -> None:
    if any(len(getattr(ad, field)) > _LONGEST_TEXT for ad in ads for field in TEXT_FIELDS):
        raise Refusal(f"An ad has a name or an ID of more than {_LONGEST_TEXT:,} characters.")


def check_period(period: Period) -> None:
    possible = _DAYS if period.dated else _NUMBERS
    if not (period.first in possible and period.last in possible and period.first <= period.last):
        raise Refusal("A period is out of range, or ends before it starts.")


def check_times(*times: datetime | None) -> None:
    if any(time and time.year not in _YEARS for time in times):
        raise Refusal("A time is out of range.")


def check_stored_settings(settings: Settings) -> None:
    try:
        check_settings(settings)
    except ArithmeticError:
        raise Refusal("A setting is not a number, or is out of range.") from None


def check_plan(plan: Plan) -> None:
    check_period(plan.period)
    check_stored_settings(plan.settings)
    amounts = [each for part in (*plan.rows, *plan.subtotals) for each in (part.now, part.amount)]  # type: ignore[attr-defined]
    for amount in (plan.budget, *amounts):
        if not (amount.is_finite() and abs(amount.adjusted()) < _MOST_DIGITS):
            raise Refusal("A plan has an amount that is out of range.")


def check_history(history: History) -> None:
    results = history.results
    check_capacity(results)
    if overlapping_rows(results):
        raise Refusal("An ad has two results for the same days.")
    if any(not 0 <= each.age_before < each.age_after for each in history.restatements):
        raise Refusal("A period was reported again at an age that is no greater.")
