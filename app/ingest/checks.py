"""What results must be like, and how much a campaign holds, by whichever way they come in."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from app import formats
from app.readers.reading import YEARS
from app.records.ads import NAMES_AND_IDS, TEXT_FIELDS, Ad, BudgetHolder, identity
from app.records.arrays import Floats, Ints, numbered
from app.records.errors import Refusal
from app.records.results import Metric, Outcome, Period, Results
from app.records.retired import retired
from app.records.settings import Cadence

MAX_ADS = 10_000  # retired ones count towards no limit
MAX_CELLS = 4_000_000  # ads × periods, which is what the engine keeps in memory
MAX_OUTCOMES = 20
MAX_OUTCOME_NAME_LENGTH = 60
MAX_VALUE = 10**12  # a column holds nine times as much
MAX_TEXT_LENGTH = 1000
MAX_PERIOD_NUMBER = 999_999  # room for a year and a week, as in 202614
DAYS = range(date(YEARS.start, 1, 1).toordinal(), date(YEARS.stop, 1, 1).toordinal())
MOST_DAYS_AHEAD = 366  # a period that is under way may be this month, or this year
RATES = (1e-9, 1e9)  # far wider than between any two currencies


def check_capacity(results: Results) -> None:
    periods = len(results.periods)
    if len(results) > MAX_CELLS:
        raise Refusal(f"A campaign holds up to {MAX_CELLS:,} results, and this would make {len(results):,}.")
    if (ads := len(results.ads)) > MAX_ADS or ads * periods > MAX_CELLS:
        ads -= int(retired(results).sum())
    if ads > MAX_ADS:
        raise Refusal(f"A campaign holds up to {MAX_ADS:,} ads at a time, and this would make {ads:,}.")
    if ads * periods > MAX_CELLS:
        raise Refusal(
            f"A campaign holds up to {MAX_CELLS:,} running ads × periods, "
            f"and this would make {ads:,} × {periods:,}."
        )
    if ((results.values > MAX_VALUE) | (results.values < -MAX_VALUE)).any():
        raise Refusal(f"A result cannot be above {MAX_VALUE:,}.")
    _check_outcomes(results)
    if len({period.dated for period in results.periods}) > 1:
        raise Refusal("A campaign’s periods are either dates or numbers, and this would mix the two.")


def _check_outcomes(results: Results) -> None:
    if len(results.outcomes) > MAX_OUTCOMES:
        raise Refusal(f"A campaign has up to {MAX_OUTCOMES} outcomes of its own.", "outcomes")
    for outcome in results.outcomes:
        name = outcome.name
        if not (name.strip() and name.isprintable() and len(name) <= MAX_OUTCOME_NAME_LENGTH):
            raise Refusal(
                f"An outcome’s name is one line of up to {MAX_OUTCOME_NAME_LENGTH} characters.", "outcomes"
            )
        if results.column_keys.count(outcome.key) > 1:
            raise Refusal(f"A metric or another outcome is already called “{name}”.", "outcomes")


def tidy_name(text: str, field: str, longest: int, *, required: bool = False) -> str:
    """One line, without control characters or spaces at its ends."""
    if not text.isprintable():
        text = "".join(" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text)
    name = text.strip()
    if required and not name:
        raise Refusal("A name is needed.", field)
    if len(name) > longest:
        raise Refusal(f"“{name[:20]}…” has {len(name):,} characters, and the most is {longest}.", field)
    return name


def tidy_ad(ad: Ad) -> Ad:
    texts: dict[str, Any] = {
        name: tidy_name(getattr(ad, name), name, MAX_TEXT_LENGTH) for name in TEXT_FIELDS
    }
    if not (texts["name"] or texts["ad_id"]):
        raise Refusal("A name is needed.", "name")
    return ad if all(text == getattr(ad, name) for name, text in texts.items()) else replace(ad, **texts)


def distinct_ads(ads: Sequence[Ad]) -> tuple[tuple[Ad, ...], Ints]:
    """Tidy the ads, and keep the first description of each. Also return where each one is among those."""
    tidied = [ad if ad.id else tidy_ad(ad) for ad in ads]
    places = numbered(ad.id or identity(ad) for ad in tidied)
    return tuple(tidied[at] for at in np.unique(places, return_index=True)[1]), places


def check_results(results: Results) -> None:
    check_capacity(results)
    for which, column in zip(results.columns, results.values.T, strict=True):
        check_figures(which, column)
    _check_each_day_once(results)
    for account in results.accounts:
        if not re.fullmatch("([A-Z]{3})?", account.currency):
            raise Refusal(
                f"“{account.currency[:20]}” is not a currency’s code. One looks like EUR.", "currency"
            )
        if account.rate is not None:
            check_rate(account.rate, "rate")
    for holder in results.holders:
        check_holder(holder)


def check_figures(which: Metric | Outcome, figures: Floats | float) -> None:
    name, key = (f"“{which.name}”", which.key) if isinstance(which, Outcome) else (which.capitalize(), which)
    lowest = -MAX_VALUE if isinstance(which, Outcome) and which.is_money else 0
    if np.any((figures < lowest) | (figures > MAX_VALUE)):
        raise Refusal(f"{name} must be between {lowest:,} and {MAX_VALUE:,}.", key)
    if isinstance(which, Metric) and which.is_whole and np.any(figures % 1 > 0):
        raise Refusal(f"{name} are a whole number.", key)


def check_period(period: Period, cadence: Cadence | None = None, today: date | None = None) -> None:
    """Refuse an unlikely period: one mistyped year would make every other ad look as if it had stopped."""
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
        raise Refusal(
            f"“{ad.name}” has two results that both cover {formats.period(period)}.", f"results[{row}]"
        )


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
