"""Settles what the figures are counted in: currency, unit of money and kind of conversion."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from app.formats import count
from app.readers.cells import Cells, has_digit, is_blank, key, quoted
from app.readers.checks import fitting_rates
from app.readers.draft import Draft
from app.readers.numbers import DIVISORS, read_amounts, split_amount
from app.readers.reading import EVERY_KIND, NO_KIND, Meaning, MoneyUnit
from app.readers.vocabulary import (
    WORDS,
    classify,
    currencies_of,
    headed_as,
    kinds_of,
    metric_of,
    split_unit,
    unit_of,
)
from app.records.ads import PER_DOLLAR
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.results import Metric

_BARE = re.compile(r"[\d.,]*").fullmatch
_DEAREST = {Metric.CLICKS: 1_000, Metric.IMPRESSIONS: 15, Metric.CONVERSIONS: 100_000}  # in dollars, for one
_TOO_DEAR_IF_WHOLE = 0.02  # of the dearest impression, so $300 for a thousand: such amounts may be cents
_ONLY_IN_MICROS = 100  # times the dearest price
_PER_DOLLAR_IF_UNKNOWN = 100
_MOST_PER_REVENUE = 10  # of spend, where only the revenue has cents
_MANY_IMPRESSIONS = 10_000  # with fewer, whole amounts may be a typed example
_LOWEST_RETURN = {MoneyUnit.CENTS: 5, MoneyUnit.MICROS: 1_000}  # spend over revenue, if both have that unit
_FEWEST_PRICED = 20
_MICROS_IN_CENT = 10_000
_HIGHEST_ROAS = 50  # more is in per cent, without saying so
_FEWEST_STEPS = 10  # of its last digit; a ROAS of 0.02 may be a quarter off
_KINDS_NAMED = 4


def to_whole_units(draft: Draft, stated: Sequence[str], assumed: str) -> MoneyUnit | None:
    """Divides the amounts whose header gives no unit, and returns theirs.

    `stated` is what the file says of its currency, and `assumed` the campaign's.
    """
    has_unit = {each: unit_of(header) is not MoneyUnit.WHOLE for each, header in draft.metric_headers.items()}
    if has_unit.get(Metric.SPEND) or draft.is_ours:
        return None
    unit = _unit_by_rates(draft) or draft.answers.money_unit or _unit_by_prices(draft, stated, assumed)
    if unit and unit is not MoneyUnit.WHOLE:
        spend, revenue = draft.figure(Metric.SPEND), draft.figure(Metric.REVENUE)
        spent, earned = np.nansum(spend), np.nansum(revenue)
        if not (has_unit.get(Metric.REVENUE) or earned % 1) and earned > spent / _LOWEST_RETURN[unit]:
            revenue /= DIVISORS[unit]
        spend /= DIVISORS[unit]
        draft.note(f"Amounts are in {unit}, and are divided by {DIVISORS[unit]:,}.")
    return unit


def _unit_by_rates(draft: Draft) -> MoneyUnit | None:
    """The unit in which the spend gives the file's own CPC, CPM or cost per result."""
    rates = fitting_rates(draft.sample, draft.metric_headers)
    divisors = {10**-shift for rate, shift in rates.items() if rate.numerator is Metric.SPEND}
    return None if 1 in divisors else next((unit for unit in MoneyUnit if DIVISORS[unit] in divisors), None)


def _unit_by_prices(draft: Draft, stated: Sequence[str], assumed: str) -> MoneyUnit | None:
    """Asks for the unit where prices are absurd in the currency, unless only micros can explain them."""
    code, spend = next(iter(stated), assumed), np.nan_to_num(draft.figure(Metric.SPEND))
    per_dollar = PER_DOLLAR.get(code, 1) if code else _PER_DOLLAR_IF_UNKNOWN
    are_whole = not (spend % 1).any()
    # Without a currency they may be dong or rupiah, unless they are whole cents or an API's.
    is_sure = stated or not (spend % _MICROS_IN_CENT).any() or draft.table.of_kind("pipeline")
    is_large = np.nansum(draft.figure(Metric.IMPRESSIONS)) >= _MANY_IMPRESSIONS
    may_be_cents = are_whole and is_large and code not in ("", *WORDS["without_cents"])
    for metric, dearest in _DEAREST.items():
        bought = np.nansum(draft.figure(metric))
        times_too_dear = spend.sum() / per_dollar / max(bought, _FEWEST_PRICED) / dearest if bought else 0
        if are_whole and is_sure and times_too_dear > (_ONLY_IN_MICROS if code else 1):
            return MoneyUnit.MICROS
        if times_too_dear > (_TOO_DEAR_IF_WHOLE if may_be_cents and metric is Metric.IMPRESSIONS else 1):
            return ask_for_unit(draft, f"one {metric[:-1]} costs", spend.sum() / bought)
    revenue = np.nan_to_num(draft.figure(Metric.REVENUE))
    if are_whole and is_large and (revenue % 1).any() and spend.sum() > _MOST_PER_REVENUE * revenue.sum():
        return ask_for_unit(draft, "each 1 of revenue costs", spend.sum() / revenue.sum())
    return None


def ask_for_unit(draft: Draft, subject: str, amount: float) -> MoneyUnit:
    choices = {unit.value: f"{unit.capitalize()}: {amount / DIVISORS[unit]:,.2f}" for unit in MoneyUnit}
    facts = f"Under {quoted(draft.roles[Meaning.SPEND])}, {subject} {amount:,.2f}"
    draft.ask(f"{facts}. What are the amounts in?", "money_unit", choices)
    return MoneyUnit.WHOLE


def work_out_revenue(draft: Draft) -> None:
    """Works revenue out from ROAS, in a file that has no column for it."""
    header = next((each for each in headed_as("roas", draft.sample) if each in draft.table.columns), None)
    if header is None or Meaning.REVENUE in draft.roles or Meaning.SPEND not in draft.roles:
        return
    cells = draft.table.columns[header].mapped(lambda text: text.rstrip("%x× "))
    scale = 100 if draft.sample[header].is_percent or "%" in header else 1
    roas, step = read_amounts(cells, draft.decimal_mark) / scale, min(draft.sample[header].step / scale, 0.01)
    if (roas > 0).any() and _FEWEST_STEPS * step <= np.median(roas[roas > 0]) <= _HIGHEST_ROAS:
        roas = np.nan_to_num(roas) if draft.platform else roas
        draft.figure(Metric.REVENUE)[:] = (draft.figure(Metric.SPEND) * roas).round(2)
        draft.note(f"The file has no revenue, so it is worked out as {quoted(header)} × spend.")


def with_outcomes(draft: Draft) -> Floats:
    """The figures, with a column for each of the file's other outcomes. Only money may be below zero."""
    columns = []
    for outcome, cells in draft.outcome_columns.items():
        values = read_amounts(cells, draft.decimal_mark)
        is_faulty = np.isnan(values) & cells.where(has_digit) | (values < 0) & (not outcome.is_money)
        if is_faulty.any():
            place = draft.table.place(cells, is_faulty)
            raise Refusal(f"{place} cannot be read. Mend it, or say that the column is not used.", "columns")
        columns.append(values)
    return np.column_stack([draft.figures, *columns]) if columns else draft.figures


def _row_currencies(draft: Draft) -> Cells | None:
    """Each row's currency as it is written: in a column of its own, or beside the amount."""
    if cells := draft.column(Meaning.CURRENCY):
        if (unknown := ~(cells.blank | cells.where(currencies_of))).any():
            message = f"{draft.table.place(cells, unknown)} is no currency code, such as EUR."
            draft.ask(message, "columns", {f"{cells.header}=ignore": "Leave the column out"})
        return cells.mapped(lambda text: next(iter(currencies_of(text)), "") if len(text) > 2 else text)
    amounts = (cells for metric, cells in draft.figure_columns.items() if metric.is_money)
    with_units = (cells for cells in amounts if not all(map(_BARE, cells.texts)))
    return next((cells.mapped(lambda text: split_amount(text)[1]) for cells in with_units), None)


def in_one_currency(draft: Draft) -> tuple[Draft, tuple[str, ...]]:
    """The rows that are in one currency, and what that may be, likeliest first."""
    headers = [header for metric, header in draft.metric_headers.items() if metric.is_money]
    headed = _shared(list(map(_headed, headers)))
    if not headed and any(map(_headed, headers)):
        names = " and ".join(map(quoted, headers))
        raise Refusal(f"{names} are in different currencies. Convert one, or leave it out.")
    cells = _row_currencies(draft)
    units = [unit for unit in cells.texts if currencies_of(unit)] if cells else []
    possible = _shared([currencies_of(unit) for unit in units])
    if cells and units and not possible:
        chosen = _chosen(draft, units)
        rows = cells.where(lambda unit: chosen in currencies_of(unit))
        draft.note(f"{count(int((~rows).sum()), 'row')} in another currency left out.")
        return draft.take(rows), (chosen,)
    titles = (title.rpartition(" ") for title in draft.table.titles)  # such as "Currency: EUR"
    titled = _shared([currencies_of(unit) for label, _, unit in titles if "currency" in kinds_of(label)])
    # A header says what the amounts were converted to, whatever the account's own currency.
    return draft, _shared([headed, possible]) or headed or possible or titled


def _headed(header: str) -> tuple[str, ...]:
    """The currencies at a header's end or among its remarks, as in "Cost, ₽, with VAT"."""
    return split_unit(header)[1] or _shared(list(map(currencies_of, header.rstrip(")").split(",")[1:])))


def _shared(options: list[tuple[str, ...]]) -> tuple[str, ...]:
    """The currencies that fit every mention."""
    mentions = list(filter(None, options))
    return tuple(code for code in mentions[0] if all(code in each for each in mentions)) if mentions else ()


def _chosen(draft: Draft, units: list[str]) -> str:
    answer = draft.answers.only_currency
    if answer and any(answer in currencies_of(unit) for unit in units):
        return answer
    codes = sorted({currencies_of(unit)[0] for unit in units})
    message = f"The file has amounts in {' and '.join(codes)}, which cannot be added up. Which should count?"
    draft.ask(message, "only_currency", {code: f"Only the rows in {code}" for code in codes})
    return codes[0]


def count_conversions(draft: Draft) -> list[str] | None:
    """Keeps the results that are conversions, and returns their kinds if the file names any."""
    cells, conversions = draft.column(Meaning.CONVERSIONS), draft.figure(Metric.CONVERSIONS)
    if cells is None:
        return None
    rivals = [each.header for each in draft.table.of_kind(Meaning.CONVERSIONS) if each.has_figures]
    if others := ", ".join(quoted(rival) for rival in rivals if rival not in draft.roles.values()):
        draft.note(f"Conversions are read from {quoted(cells.header)}. The file also has {others}.")
    known = kinds_of(cells.header)
    types = draft.aims if "results" in known else draft.result_types
    if not types or not ({"results", "value"} & set(known) or not (known or kinds_of(types.header))):
        return None
    kinds = types.mapped(lambda text: "" if is_blank(text) else text)
    sums = np.bincount(kinds.codes, np.nan_to_num(conversions), len(kinds.texts))
    spent = np.bincount(kinds.codes, np.nan_to_num(draft.figure(Metric.SPEND)), len(kinds.texts))
    dearest_first = np.lexsort((-sums, -spent))
    found = {kinds.texts[code]: sums[code] for code in dearest_first if sums[code] and kinds.texts[code]}
    in_all = found | {kind: 0.0 for kind in draft.habit.counted_kinds if kind not in found}  # files so far
    wanted = draft.answers.result_types or _plain_choice(draft, types.header, in_all)
    if not wanted and (len(in_all) > 1 or any(classify("objective", kind) == "reach" for kind in found)):
        _ask_for_kinds(draft, cells.header, in_all)
    if wanted and NO_KIND in wanted:
        draft.note(f"{quoted(cells.header)} is not read: it counts {', '.join(map(quoted, found))}.")
        conversions[:] = np.nan
        return []
    counted = [kind for kind in found if not wanted or kind in wanted or EVERY_KIND in wanted]
    if counted:
        draft.note(f"{quoted(cells.header)} counts {', '.join(map(quoted, counted))}.")
    if left_out := [kind for kind in found if kind not in counted]:
        said = draft.note if counted else draft.warn
        said(f"Results of another kind are not counted: {', '.join(map(quoted, left_out))}.")
    conversions[kinds.where(left_out.__contains__)] = 0
    return counted


def _plain_choice(draft: Draft, header: str, found: Collection[str]) -> tuple[str, ...]:
    """The kinds to count where that is no matter of opinion."""
    aims = {classify("objective", kind) for kind in found}
    known = [kind for kind in found if metric_of(kind) is Metric.CONVERSIONS]
    if key(header).endswith("actiontype"):  # each ad has a row for every action, so they rank as headers do
        return tuple(sorted(known, key=lambda kind: kinds_of(kind)[Metric.CONVERSIONS])[:1])
    if aims == {"reach"} and Meaning.CLICKS in draft.roles:
        return (NO_KIND,)
    return (EVERY_KIND,) if aims == {"leads"} or (aims == {"purchases"} and known == [*found]) else ()


def _ask_for_kinds(draft: Draft, header: str, found: dict[str, float]) -> None:
    named = ", ".join(map(quoted, list(found)[:_KINDS_NAMED]))
    choices = {kind: f"{kind} ({total:,.0f})" for kind, total in found.items()}
    message = f"counts {named}: people who saw an ad, not who acted. Are those conversions?"
    if len(found) > 1:
        message = f"mixes different kinds of result ({named}). Which count as conversions?"
        choices[EVERY_KIND] = "All of them"
    draft.ask(f"{quoted(header)} {message}", "result_types", choices | {NO_KIND: "None of these"})
