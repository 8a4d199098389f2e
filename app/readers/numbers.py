"""Reads figures under the file's decimal mark, and tests its own rates, such as CTR, against its columns."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from app.readers import reading
from app.readers.cells import DASHES, Cell, Cells, tidy
from app.readers.reading import DecimalMark, MoneyUnit
from app.readers.sheets import SAMPLE_ROWS, Table
from app.readers.vocabulary import WORDS, classify, currencies_of, kinds_of, metric_of, split_unit, unit_of
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.results import METRICS, Metric

UNREADABLE = math.inf
BLANK = -math.inf
_LONGEST_FIGURE = 60

# The same under either mark, or plainly written with a point: nearly every cell of most files.
_PLAIN_NUMBER = r"[0-9]{1,15}+(?:\.(?:[0-9]{4,20}|[0-9]{1,2}))?"
_PLAIN = re.compile(_PLAIN_NUMBER).fullmatch
_ALL_PLAIN = re.compile(rf"(?:(?:{_PLAIN_NUMBER})?\n)*+").fullmatch
_AS_TEXT = re.compile(r"""^(?:'|=")|(?<=\d)"$""")  # how a spreadsheet is kept from converting a cell
_WITH_UNIT = re.compile(
    r"([+-]?) ?([^\d\s.,+-]{1,4}(?:(?<=[a-z])\.)?)? ?"  # a sign, and a unit such as $ or Rs.
    r"([+-]?[\d.,'’ ]*(?:\d[eE][+-]?\d{1,3})?)(?:,-)? ?(\D{0,5})"  # the number, and a unit after it
)
_MARKS = tuple(DecimalMark)
_WHOLE = (Metric.IMPRESSIONS, Metric.CLICKS)
_DIGITS_IN_GROUP = 3
_PADDED = re.compile(r"(?:0|\d{4,})[.,]000").fullmatch
DIVISORS = {MoneyUnit.WHOLE: 1, MoneyUnit.CENTS: 100, MoneyUnit.MICROS: 1_000_000}


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two before the last are Indian: 12,34,567.
    groups = rf"[1-9]\d{{0,2}}(?P<by>[{thousands} '’])(?:(?:\d{{3}}(?P=by))*|(?:\d\d(?P=by))+)\d{{3}}"
    plain = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{plain}|{groups}(?:[{decimal}]\d*)?)")


_SPELLINGS = (
    (_spelling(".", ","), str.maketrans("", "", ", '’")),
    (_spelling(",", "."), str.maketrans(",", ".", ". '’")),
)


def split_amount(text: str) -> tuple[str, str]:
    """A cell's number and the currency beside it, if it has one."""
    text = unicodedata.normalize("NFKC", text[:_LONGEST_FIGURE]).replace("−", "-")
    found = _WITH_UNIT.fullmatch(text)
    unit = (found[2] or found[4]).strip(DASHES) if found else ""
    if found and currencies_of(unit) and not (found[2] and found[4].strip(DASHES)):
        return found[1] + found[3].strip(), unit
    return text, ""


def readings_of(cells: Sequence[Cell], is_money: bool) -> Floats:
    """`readings` for a whole column, as cells × decimal marks. A plain one is read all at once."""
    lines = "\n".join(map(str, cells)) + "\n"
    if lines.count("\n") != len(cells) or not _ALL_PLAIN(lines) or float in set(map(type, cells)):
        return np.fromiter((readings(cell, is_money) for cell in cells), (float, 2), len(cells))
    values = np.fromiter((float(cell or BLANK) for cell in cells), float, len(cells))
    has_point = np.array(["." in line for line in lines.split("\n")[:-1]], bool)
    return np.column_stack([values, np.where(has_point, UNREADABLE, values)])


def readings(cell: Cell, is_money: bool = False) -> tuple[float, float]:
    """A cell's value with a decimal point, and with a decimal comma."""
    if not isinstance(cell, str):
        return (cell, cell) if math.isfinite(cell) else (UNREADABLE, UNREADABLE)
    if _PLAIN(cell):
        value = float(cell)
        return value, UNREADABLE if "." in cell else value
    text = _AS_TEXT.sub("", tidy(cell))
    number, unit = split_amount(text)
    if text.casefold() in WORDS["unknown"]:
        return math.nan, math.nan
    if (unit and not is_money) or len(text) > _LONGEST_FIGURE:
        return UNREADABLE, UNREADABLE
    if not number.strip(DASHES):
        return BLANK, BLANK
    point, comma = (
        float(number.translate(to_plain)) if spelling.fullmatch(number) else UNREADABLE
        for spelling, to_plain in _SPELLINGS
    )
    return point, comma


@dataclass(frozen=True, eq=False)
class _Column:
    cells: Cells
    values: Floats  # distinct cells × decimal marks
    is_money: bool

    @classmethod
    def of(cls, metric: Metric, cells: Cells, padded: bool = False) -> "_Column":
        is_money = metric.is_money
        values = readings_of(cells.distinct, is_money)
        if metric in _WHOLE:  # so 1.234 clicks can only be over a thousand
            values[np.isfinite(values) & (values != np.floor(values))] = UNREADABLE
            if not padded:  # and so is 1.000, unless the file gives whole numbers three decimals
                both = np.isfinite(values).all(axis=1, keepdims=True)
                values[both & (values < values[:, ::-1])] = UNREADABLE
        return cls(cells, values, is_money)

    @property
    def marks(self) -> list[DecimalMark]:
        """The marks under which every cell is a number, leaving aside those that never are."""
        unreadable = self.values == UNREADABLE
        faults = unreadable[~unreadable.all(axis=1)].any(axis=0)
        return [mark for mark, fault in zip(_MARKS, faults, strict=True) if not fault]

    @property
    def doubtful(self) -> list[int]:
        """The distinct cells that are numbers under both marks, but not the same one."""
        point, comma = self.values.T
        return np.flatnonzero(np.isfinite(self.values).all(axis=1) & (point != comma)).tolist()


def read_figures(
    table: Table, columns: Mapping[Metric, Cells], answer: DecimalMark | None, blank: float
) -> tuple[Floats, DecimalMark | None]:
    """The figures as rows × METRICS, and the file's decimal mark if it shows one.

    `blank` is the value of an empty cell. A cell that cannot be read is UNREADABLE.
    """
    padded = any(_PADDED(str(cell)) for cells in columns.values() for cell in cells.distinct[:SAMPLE_ROWS])
    read = {metric: _Column.of(metric, cells, padded) for metric, cells in columns.items()}
    shown = {column.marks[0] for column in read.values() if len(column.marks) == 1}
    figures = np.full((len(table), len(METRICS)), np.nan)
    for metric, column in read.items():
        mark = _mark(table, column, shown, answer)
        values = column.values[:, _MARKS.index(mark)] + 0.0  # turns −0 into 0
        scale = DIVISORS[unit_of(column.cells.header)] if metric.is_money else 1
        by_row = np.where(values == BLANK, blank, values)[column.cells.codes]
        figures[:, METRICS.index(metric)] = by_row / scale
    return figures, shown.pop() if len(shown) == 1 else answer


def read_amounts(cells: Cells, mark: DecimalMark | None) -> Floats:
    """Each row's amount in a column that must not stop an import, such as budgets. Words are NaN."""
    column = _Column.of(Metric.SPEND, cells)
    marks = [mark] if mark in column.marks else column.marks or _MARKS
    values = np.where(np.abs(column.values) < reading.MAX_FIGURE, column.values, np.nan)[
        :, list(map(_MARKS.index, marks))
    ]
    return np.asarray(np.fmax.reduce(values, axis=1)[cells.codes] / DIVISORS[unit_of(cells.header)])


def _mark(table: Table, column: _Column, shown: set[DecimalMark], answer: DecimalMark | None) -> DecimalMark:
    cells = column.cells
    if not column.marks:
        unreadable = column.values == UNREADABLE
        point, comma = (
            cells.first_row(int(np.argmax(unreadable[:, 1 - i] & ~unreadable[:, i]))) for i in (0, 1)
        )
        raise Refusal(
            f"{table.place(cells, point)} and {table.place(cells, comma)} use points and commas in "
            "different ways. Write the column’s numbers in one way."
        )
    if len(column.marks) == 1 or not column.doubtful:
        return column.marks[0]
    evidence = shown or _marks_elsewhere(table)
    if len(evidence) == 1:
        return next(iter(evidence))
    if answer:
        return answer
    if _cannot_have_three_decimals(table, column):
        return _MARKS[int(np.abs(column.values[column.doubtful[0]]).argmax())]
    code = column.doubtful[0]
    by_point, by_comma = (f"{value:.15g}" for value in column.values[code])
    table.remarks.ask(
        f"{table.place(cells, cells.first_row(code))} can be read as {by_point} or as {by_comma}. "
        "Is the decimal mark a point or a comma?",
        "decimal_mark",
        {DecimalMark.POINT: f"A point: it is {by_point}", DecimalMark.COMMA: f"A comma: it is {by_comma}"},
    )
    return DecimalMark.POINT


def _cannot_have_three_decimals(table: Table, column: _Column) -> bool:
    """Whether "$1,250" is over a thousand: it is written as money, or its currency has no use for cents."""
    from babel.numbers import get_currency_precision

    texts = [column.cells.texts[code] for code in column.doubtful]
    if "," in "".join(texts) and "." in "".join(texts):
        return False
    if beside := currencies_of(split_amount(texts[0])[1]):
        return get_currency_precision(beside[0]) < _DIGITS_IN_GROUP
    stated = [*split_unit(column.cells.header)[1][:1]]
    stated += [text for cells in table.of_kind("currency")[:1] for text in cells.texts if currencies_of(text)]
    return column.is_money and bool(stated) and set(stated) <= set(WORDS["without_cents"])


def _marks_elsewhere(table: Table) -> set[DecimalMark]:
    """The marks that the columns of rates and averages show."""
    marks: set[DecimalMark] = set()
    for header, cells in table.samples.items():
        if header not in table.columns or classify("header", header) in METRICS:
            texts = [cell.rstrip("% \xa0") for cell in set(cells) if isinstance(cell, str)]
            fitting = _Column.of(Metric.SPEND, Cells(header, texts, np.arange(len(texts)))).marks
            marks.update(fitting if len(fitting) == 1 else ())
    return marks


def check_figures(table: Table, columns: Mapping[Metric, Cells], figures: Floats) -> None:
    """Refuses the first cell that is no figure. `figures` is rows × METRICS."""
    faulty = (figures < 0) | (figures >= reading.MAX_FIGURE)
    if not faulty.any():
        return
    row, index = np.argwhere(faulty)[0].tolist()
    metric, value = METRICS[index], figures[row, index]
    if value == UNREADABLE:
        fault = "is not a whole number" if metric in _WHOLE else "is not a number"
    else:
        fault = "is below zero" if value < 0 else f"is too large to be {metric}"
    others = int(faulty.sum()) - 1
    more = f" {others:,} more cells cannot be read either." if others > 1 else ""
    raise Refusal(f"{table.place(columns[metric], row)} {fault}.{more}")


_ROWS = 32
_MOST_DECIMALS = 8
_LARGEST = 1e15
_FLOAT_NOISE = 2e-6  # relative; some pipelines keep single precision
_WHOLE_ROUNDING = 0.005  # relative; an amount may be rounded to whole units, but a count is exact
_LEAST_AGREEING = 0.85  # of the rows; a total row may work its rate out in another way
_MOST_BITS_IN_ROW, _BITS_OF_PROOF = 10, 16  # a match to one part in 2ⁿ is n bits


class Rate(NamedTuple):
    """numerator / denominator × 10 ** power"""

    name: str  # as the preview says it
    numerator: Metric
    denominator: Metric
    powers: tuple[int, ...]  # a rate may be in per cent
    # Further powers that are no fault: an API has prices in cents or micros, and reach goes by the thousand.
    harmless_shifts: tuple[int, ...] = ()


# By the list under [cells.header] that holds the rate's usual headers.
RATES = {
    "ctr": Rate("CTR", Metric.CLICKS, Metric.IMPRESSIONS, (0, 2)),
    "cpc": Rate("CPC", Metric.SPEND, Metric.CLICKS, (0,), (2, 6)),
    "cpm": Rate("CPM", Metric.SPEND, Metric.IMPRESSIONS, (3,), (2, 6)),
    "cpa": Rate("cost per result", Metric.SPEND, Metric.CONVERSIONS, (0,), (2, 3, 6)),
    "cvr": Rate("conversion rate", Metric.CONVERSIONS, Metric.CLICKS, (0, 2)),
    "roas": Rate("ROAS", Metric.REVENUE, Metric.SPEND, (0, 2)),
}


@dataclass(frozen=True, eq=False)
class Figures:
    """A column's figures in the sampled rows."""

    values: Floats  # rows; a blank is zero
    step: float  # a unit of the last digit that is written
    is_percent: bool

    @property
    def is_whole(self) -> bool:
        return self.step == 1 and not self.is_percent

    @property
    def is_setting(self) -> bool:
        """Whether it has the same few figures in every row."""
        return bool(self.values.all()) and len(set(self.values.tolist())) <= 2 * len(self.values) / 3

    @property
    def total(self) -> float:
        return float(self.values.sum())

    @property
    def error(self) -> Floats:
        """How far rounding may have moved each figure, as a fraction of it."""
        relative = self.step / 2 / np.maximum(self.values, self.step)
        return np.minimum(relative, _WHOLE_ROUNDING) if self.step == 1 else relative


Sample = Mapping[str, Figures]  # by header


def sample_figures(samples: Mapping[str, Sequence[Cell]]) -> dict[str, Figures]:
    """The columns that hold figures other than zero, in the rows that have most different cells."""
    rows = sorted(dict.fromkeys(zip(*samples.values(), strict=True)), key=lambda row: -len(set(row)))[:_ROWS]
    both = cache(lambda cell: readings(cell.rstrip("% \xa0") if isinstance(cell, str) else cell, True))
    read = np.array([[both(cell) for cell in row] for row in rows])  # rows × columns × decimal marks
    faults = (read == UNREADABLE).sum(axis=0)
    usual = faults.sum(axis=0).argmin()
    found = {}
    for index, header in enumerate(samples):
        mark = usual if faults[index, usual] == faults[index].min() else 1 - usual
        column = read[:, index, mark]
        if metric_of(header) in (
            Metric.IMPRESSIONS,
            Metric.CLICKS,
        ):  # counts are whole, so 1,234 is thousands
            column = np.where(np.isfinite(read[:, index]).all(axis=1), read[:, index].max(axis=1), column)
        values = np.where((np.abs(column) > 1 / _LARGEST) & (np.abs(column) < _LARGEST), column, 0)
        if values.any() and 2 * faults[index, mark] < (column != BLANK).sum():
            is_percent = any("%" in str(row[index]) for row in rows)
            found[header] = Figures(values, _step(values), is_percent)
    return found


def _step(values: Floats) -> float:
    shifted = np.abs(values) * 10.0 ** np.arange(_MOST_DECIMALS)[:, None]
    is_exact = (np.abs(shifted - shifted.round()) <= np.minimum(shifted * _FLOAT_NOISE, 1e-3)).all(axis=1)
    return float(10.0 ** -(is_exact.argmax() if is_exact.any() else _MOST_DECIMALS))


def rate_headers(sample: Sample, name: str) -> list[str]:
    """The columns that are headed as one of `RATES`, plainest first."""
    return sorted(
        (each for each in sample if classify("header", each) == name and not kinds_of(each)), key=len
    )


def fitting_rates(sample: Sample, chosen: Mapping[Metric, str]) -> dict[Rate, int]:
    """The file's rates that follow from these columns, each with the power of ten by which it is off."""
    found = {}
    for name, rate in RATES.items():
        top, bottom = (sample.get(chosen.get(each, "")) for each in (rate.numerator, rate.denominator))
        powers = [
            _power(sample[header], top, bottom) for header in rate_headers(sample, name) if top and bottom
        ]
        if shifts := [each - usual for each in powers if each is not None for usual in rate.powers]:
            found[rate] = min(shifts, key=abs)
    return found


def confirmed_rates(sample: Sample, chosen: Mapping[Metric, str]) -> set[Rate]:
    return {rate for rate, shift in fitting_rates(sample, chosen).items() if not shift}


def _power(rate: Figures, numerator: Figures, denominator: Figures) -> int | None:
    """The n for which rate = numerator / denominator × 10ⁿ within the file's rounding, if there is one."""
    rows = (denominator.values > 0) & ((numerator.values > 0) | (rate.values > 0))
    stated, ratios = rate.values[rows], numerator.values[rows] / denominator.values[rows]
    if not (both := (stated > 0) & (ratios > 0)).any():
        return None
    power = round(float(np.median(np.log10(stated[both] / ratios[both]))))
    expected = ratios * 10.0**power
    # A whole step, as some platforms cut the digits off.
    allowed = rate.step + expected * (numerator.error[rows] + denominator.error[rows] + _FLOAT_NOISE)
    agrees = np.abs(stated - expected) <= allowed
    # A rate that recurs, or a division by one, proves nothing more.
    telling = np.flatnonzero(agrees & (denominator.values[rows] != 1))
    telling = telling[np.unique(stated[telling], return_index=True)[1]]
    bits = np.log2(np.clip(stated[telling] / allowed[telling], 1, 2**_MOST_BITS_IN_ROW)).sum()
    return power if agrees.mean() >= _LEAST_AGREEING and bits >= _BITS_OF_PROOF else None
