"""What results must be like, by whichever way they come in."""

from datetime import date
from decimal import Decimal

import numpy as np

from app import formats
from app.ingest.capacity import MAX_VALUE, check_capacity
from app.records.ads import NAMES_AND_IDS, AdAccount, BudgetHolder
from app.records.errors import Refusal
from app.records.results import Metric, Outcome, Period, Results
from app.records.settings import Cadence

DAYS = range(date(1990, 1, 1).toordinal(), date(2100, 1, 1).toordinal())
MOST_DAYS_AHEAD = 366  # a period that is under way may be this month, or this year
MAX_PERIOD_NUMBER = 999_999  # room for a year and a week, as in 202614
RATES = (1e-9, 1e9)  # far wider than between any two currencies
_COUNTS = (Metric.IMPRESSIONS, Metric.CLICKS)


class RowRefusal(Refusal):
    """Says which row of a table is at fault, for a caller that knows where that came from."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message, "results")
        self.row = row


def check_results(results: Results) -> None:
    check_capacity(results)
    for which, column in zip(results.columns, results.values.T, strict=True):
        is_wrong = (column < _lowest(which)) | ((column % 1 > 0) if which in _COUNTS else False)
        if is_wrong.any():
            check_value(which, column[is_wrong][0])
    _check_each_day_once(results)
    for account in results.accounts:
        _check_account(account)
    for holder in results.holders:
        check_holder(holder)


def check_value(which: Metric | Outcome, value: float) -> None:
    name, key = (f"“{which.name}”", which.key) if isinstance(which, Outcome) else (which.capitalize(), which)
    if not _lowest(which) <= value <= MAX_VALUE:
        raise Refusal(f"{name} must be between {_lowest(which):,} and {MAX_VALUE:,}.", key)
    if which in _COUNTS and value % 1:
        raise Refusal(f"{name} are a whole number.", key)


def _lowest(which: Metric | Outcome) -> int:
    return -MAX_VALUE if isinstance(which, Outcome) and which.is_money else 0


def check_period(period: Period, cadence: Cadence | None = None, today: date | None = None) -> None:
    """One mistyped year would make every other ad look as if it had stopped. A command has no `today`."""
    if cadence and not cadence.fits([period]):
        ours, theirs = ("numbers", "dates") if period.dated else ("dates", "numbers")
        raise Refusal(f"This campaign’s periods are {ours}, not {theirs}. See its settings.", "period")
    if period.last < period.first:
        raise Refusal("The period ends before it starts.", "period")
    if not period.dated:
        if not 0 <= period.first <= period.last <= MAX_PERIOD_NUMBER:
            raise Refusal(f"A period’s number is between 0 and {MAX_PERIOD_NUMBER:,}.", "period")
    # A day's grace, as the platform may count days in a time zone that is ahead.
    elif today and period.first > today.toordinal() + 1:
        raise Refusal(f"{formats.day(period.start, year=True)} is in the future. Check the date.", "period")
    elif period.last > (today.toordinal() + MOST_DAYS_AHEAD if today else DAYS[-1]):
        raise Refusal(f"{formats.day(period.end, year=True)} is too far ahead. Check the year.", "period")
    elif period.first < DAYS[0]:
        raise Refusal(f"{formats.day(period.start, year=True)} is too long ago. Check the year.", "period")


def check_rate(rate: float | Decimal, field: str) -> None:
    if not (Decimal(rate).is_finite() and RATES[0] <= float(rate) <= RATES[1]):
        raise Refusal("An exchange rate must be above zero, and at most a billion.", field)


def _check_each_day_once(table: Results) -> None:
    first, last = table.bounds()
    order = np.lexsort((first, table.ad_index))
    earlier, later = order[:-1], order[1:]
    clashes = (table.ad_index[earlier] == table.ad_index[later]) & (first[later] <= last[earlier])
    if clashes.any():
        row = int(max(earlier[clashes][0], later[clashes][0]))
        ad, period = table.ads[table.ad_index[row]], table.periods[table.period_index[row]]
        raise RowRefusal(f"“{ad.name}” has two results that both cover {formats.period(period)}.", row)


def _check_account(account: AdAccount) -> None:
    code = account.currency
    if code and not (len(code) == 3 and code.isascii() and code.isalpha() and code.isupper()):
        raise Refusal(f"“{code[:20]}” is not a currency’s code. One looks like EUR.", "currency")
    if account.rate is not None:
        check_rate(account.rate, "rate")


def check_holder(holder: BudgetHolder) -> None:
    if holder.level not in NAMES_AND_IDS and not holder.row_key:
        raise Refusal("A budget is set on an ad, a group or a campaign.", "level")
    known_until = -1
    for budget in holder.budgets:
        if not (budget.amount.is_finite() and 0 <= budget.amount <= MAX_VALUE):
            raise Refusal(f"A budget must be between 0 and {MAX_VALUE:,}.", "amount")
        if not known_until < budget.first <= budget.last <= MAX_PERIOD_NUMBER:
            raise Refusal(f"“{holder.place.name}” has two budgets for one day, or one for no day.", "amount")
        known_until = budget.last
    if not all(0 <= day <= MAX_PERIOD_NUMBER and 0 <= share <= 1 for day, share in holder.lost_shares):
        raise Refusal("The share of impressions lost to a budget must be between 0 and 1, and of a day.")
