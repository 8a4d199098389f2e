"""Reads what the amounts are in: their currency, and whole units of it or parts."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from app.readers.cells import Cells, quoted
from app.readers.columns.draft import Draft
from app.readers.numbers import split_amount
from app.readers.reading import DecimalMark, Meaning, MoneyUnit, Remarks
from app.readers.values.figures import DIVISORS, read_amounts
from app.readers.vocabulary import WORDS, currencies_of, kinds_of, split_unit, unit_of
from app.records.arrays import Flags, Floats
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric

_BARE = re.compile(r"[\d.,]*").fullmatch
_SPEND, _REVENUE = METRICS.index(Metric.SPEND), METRICS.index(Metric.REVENUE)
_DEAREST = {Metric.CLICKS: 1_000, Metric.IMPRESSIONS: 15, Metric.CONVERSIONS: 100_000}  # in dollars, for one
_FEWEST_PRICED = 20
_MICROS_IN_CENT = 10_000
_HIGHEST_ROAS = 50  # more is in per cent, without saying so


def money_unit(draft: Draft) -> MoneyUnit | None:
    """As the file's own CPC or CPM shows it, or else as the user said."""
    links = draft.evidence.links_of(draft.metric_headers)
    return next((link.unit for link in links if link.unit is not MoneyUnit.WHOLE), draft.answers.money_unit)


def to_whole_units(draft: Draft, figures: Floats, unit: MoneyUnit | None, remarks: Remarks) -> None:
    """Divides the amounts whose header gives no unit. `figures` is rows × METRICS."""
    spend, revenue = figures[:, _SPEND], figures[:, _REVENUE]
    has_unit = {each: unit_of(header) is not MoneyUnit.WHOLE for each, header in draft.metric_headers.items()}
    if unit is None or unit is MoneyUnit.WHOLE or has_unit.get(Metric.SPEND):
        return
    spent, earned = (np.sum(column, where=np.isfinite(column)) for column in (spend, revenue))
    if not (has_unit.get(Metric.REVENUE) or earned % 1) and earned > spent / 1000:
        revenue /= DIVISORS[unit]
    spend /= DIVISORS[unit]
    remarks.notes.append(f"Amounts are in {unit}, and are divided by {DIVISORS[unit]:,}.")


def unit_from_prices(draft: Draft, figures: Floats, stated: Sequence[str], assumed: str) -> MoneyUnit | None:
    """Where a click costs thousands of dollars, the amounts are in micros, or else that is a question."""
    if money_unit(draft) or draft.is_ours:
        return None
    currencies = stated or [assumed]
    is_dear = currencies[0] in WORDS["dear"]
    to_dollar = 1 if is_dear else 3_000 if set(currencies) & set(WORDS["without_cents"]) else 100
    totals = dict(zip(METRICS, (np.nansum(column) for column in figures.T), strict=True))
    for metric, dearest in _DEAREST.items():
        price = totals[Metric.SPEND] / totals[metric] if totals[metric] >= _FEWEST_PRICED else 0
        if price > dearest * to_dollar:
            # Without a currency they may be dong or rupiah, unless they are whole cents or an API's.
            spend = np.nan_to_num(figures[:, _SPEND])
            is_machine_made = not (spend % _MICROS_IN_CENT).any() or draft.table.of_kind("pipeline")
            is_sure = (is_dear if stated else is_machine_made) and not (spend % 1).any()
            if is_sure and price > dearest * DIVISORS[MoneyUnit.CENTS]:
                return MoneyUnit.MICROS
            choices = {
                unit.value: f"{unit.capitalize()}: it costs {price / DIVISORS[unit]:,.2f}"
                for unit in reversed(MoneyUnit)
            }
            facts = f"Under {quoted(draft.roles[Meaning.SPEND])}, one {metric[:-1]} costs {price:,.0f}"
            raise Question(f"{facts}. What are the amounts in?", "money_unit", choices)
    return None


def work_out_revenue(draft: Draft, figures: Floats, mark: DecimalMark | None, remarks: Remarks) -> None:
    """Works revenue out from ROAS, in a file that has no column for it."""
    header = draft.evidence.roas
    if header is None or Meaning.REVENUE in draft.roles or Meaning.SPEND not in draft.roles:
        return
    cells = draft.table.columns[header]
    is_percent = draft.evidence.columns[header].is_percent or "%" in header
    roas = read_amounts(cells.mapped(lambda text: text.rstrip("%x× ")), mark) / (100 if is_percent else 1)
    if (roas > 0).any() and np.median(roas[roas > 0]) <= _HIGHEST_ROAS:
        roas = np.nan_to_num(roas) if draft.platform else roas
        figures[:, _REVENUE] = (figures[:, _SPEND] * roas).round(2)
        remarks.notes.append(f"The file has no revenue, so it is worked out as {quoted(header)} × spend.")


def _row_currencies(draft: Draft) -> Cells | None:
    """Each row's currency as it is written: in a column of its own, or beside the amount."""
    if cells := draft.column(Meaning.CURRENCY):
        return cells.mapped(
            lambda text: (currencies_of(text) or ("",))[0] if len(text) > 2 else text.strip("-–")
        )
    for metric, cells in draft.figure_columns.items():
        if metric.is_money and not all(map(_BARE, cells.texts)):
            return cells.mapped(lambda text: split_amount(text)[1])
    return None


def read_currency(draft: Draft) -> tuple[tuple[str, ...], Flags]:
    """What the file's money may be in, likeliest first, and the rows that are in it."""
    headed = _agreed([(header, _headed(header)) for header in _money_headers(draft)])
    cells = _row_currencies(draft)
    units = [unit for unit in cells.texts if currencies_of(unit)] if cells else []
    possible = _shared([currencies_of(unit) for unit in units])
    rows = np.ones(len(draft.table), bool)
    if cells and units and not possible:
        chosen = _chosen(units, draft.answers.only_currency)
        return (chosen,), cells.where(lambda unit: chosen in currencies_of(unit))
    # A header says what the amounts were converted to, whatever the account's own currency.
    return _shared([headed, possible]) or headed or possible or next(_titled(draft), ()), rows


def _headed(header: str) -> tuple[str, ...]:
    """At the header's end, or among its remarks, as in "Cost, ₽, with VAT"."""
    return split_unit(header)[1] or next(
        filter(None, map(currencies_of, header.rstrip(")").split(",")[1:])), ()
    )


def _money_headers(draft: Draft) -> list[str]:
    return [cells.header for metric, cells in draft.figure_columns.items() if metric.is_money]


def _shared(options: list[tuple[str, ...]]) -> tuple[str, ...]:
    """The currencies that fit every mention."""
    mentions = list(filter(None, options))
    return tuple(code for code in mentions[0] if all(code in each for each in mentions)) if mentions else ()


def _agreed(headers: list[tuple[str, tuple[str, ...]]]) -> tuple[str, ...]:
    shared = _shared([codes for _, codes in headers])
    if not shared and any(codes for _, codes in headers):
        names = " and ".join(quoted(header) for header, _ in headers)
        raise Refusal(f"{names} are in different currencies. Convert one, or leave it out.")
    return shared


def _chosen(units: list[str], answer: str | None) -> str:
    if answer and any(answer in currencies_of(unit) for unit in units):
        return answer
    codes = sorted({currencies_of(unit)[0] for unit in units})
    raise Question(
        f"The file has amounts in more than one currency ({', '.join(codes)}), which cannot be added up. "
        "Which currency’s rows are to be read?",
        "only_currency",
        {code: f"Only the rows in {code}" for code in codes},
    )


def _titled(draft: Draft) -> Iterator[tuple[str, ...]]:
    """From a line such as "Currency: EUR"."""
    for title in draft.table.titles:
        label, _, unit = title.rpartition(" ")
        if "currency" in kinds_of(label) and currencies_of(unit):
            yield currencies_of(unit)
