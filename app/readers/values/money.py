"""Reads the currency, from its column, the headers, the amounts or the title."""

import re
from collections.abc import Iterator

import numpy as np

from app.readers.cells import Cells, quoted
from app.readers.columns.draft import Draft
from app.readers.numbers import split_amount
from app.readers.reading import Meaning
from app.readers.vocabulary import currencies_of, kinds_of, split_unit
from app.records.arrays import Flags
from app.records.errors import Question, Refusal

_BARE = re.compile(r"[\d.,]*").fullmatch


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
    headed = _agreed([(header, split_unit(header)[1]) for header in _money_headers(draft)])
    cells = _row_currencies(draft)
    units = [unit for unit in cells.texts if currencies_of(unit)] if cells else []
    possible = _shared([currencies_of(unit) for unit in units])
    rows = np.ones(len(draft.table), bool)
    if cells and units and not possible:
        chosen = _chosen(units, draft.answers.only_currency)
        return (chosen,), cells.where(lambda unit: chosen in currencies_of(unit))
    # A header says what the amounts were converted to, whatever the account's own currency.
    return _shared([headed, possible]) or headed or possible or next(_titled(draft), ()), rows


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
