"""What the app never stores, and so a download may not bring in."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import chain

from app import wording
from app.campaigns.transfer.lines import ChangeRow, PlanLine
from app.ingest.checks import MAX_PERIOD_NUMBER, check_results
from app.ingest.names import MAX_TEXT_LENGTH
from app.planner.checking import check_settings
from app.records.ads import TEXT_FIELDS, Ad
from app.records.arrays import Ints
from app.records.errors import Refusal
from app.records.results import Period, Results
from app.records.settings import Settings
from app.store.result_tables import MISSING

# Wide enough for anything stored, and narrow enough for dates to be shifted without overflow.
_YEARS = range(1900, 2500)
_DAYS = range(datetime(_YEARS[0], 1, 1).toordinal(), datetime(_YEARS[-1], 1, 1).toordinal())
_NUMBERS = range(10 * MAX_PERIOD_NUMBER)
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


def checked_change(change: ChangeRow) -> ChangeRow:
    """What an undo would put back must be as sound as what is there."""
    check_times(change.created_at)
    revised = change.revisions
    for settings in revised.settings or ():
        check_stored_settings(settings)
    accounts = tuple(filter(None, chain.from_iterable(revised.accounts)))
    holders = tuple(filter(None, chain.from_iterable(revised.holders)))
    if accounts or holders:
        check_results(replace(Results.empty(), accounts=accounts, holders=holders))
    return change


def check_plan(line: PlanLine) -> None:
    plan = line.plan
    check_times(line.created_at, line.applied_at)
    for period in (plan.period, *plan.series_periods, *filter(None, [plan.recent_period])):
        check_period(period)
    check_stored_settings(plan.settings)
    amounts = [each for part in (*plan.rows, *plan.subtotals) for each in (part.now, part.amount)]  # type: ignore[attr-defined]
    for amount in (plan.budget, plan.unspent, *amounts, *line.applied_amounts.values()):
        if not (amount.is_finite() and abs(amount.adjusted()) < _MOST_DIGITS):
            raise Refusal("A plan has an amount that is out of range.")
    try:
        wording.worded(plan)
    except (KeyError, ValueError):
        raise Refusal("A plan has a message that this release cannot word.") from None


def check_reports(rows: Ints) -> None:
    first, last, _, age, age_before = rows.T[:5]
    if (first > last).any() or (age < 0).any() or ((age_before != MISSING) & (age_before >= age)).any():
        raise Refusal("A period was reported again at an age that is no greater.")
