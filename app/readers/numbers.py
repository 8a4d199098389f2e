"""Reads figures: one cell's, whole columns under the file's decimal mark, and a sample of every column."""

import heapq
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from app.formats import minor_digits
from app.readers.cells import DASHES, Cell, Cells, tidy
from app.readers.reading import MAX_FIGURE, DecimalMark, MoneyUnit
from app.readers.sheets import SAMPLE_ROWS, Table, holds_ids
from app.readers.vocabulary import WORDS, classify, currencies_of, metric_of, split_unit, unit_of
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
_DIGITS_IN_GROUP = 3
_PADDED = re.compile(r"(?:0|\d{4,})[.,]000").fullmatch
_SAMPLED_ROWS = 32
_MOST_DECIMALS = 8
_LARGEST = 1e15
FLOAT_NOISE = 2e-6  # relative; some pipelines keep single precision
_WHOLE_ROUNDING = 0.005  # relative; an amount may be rounded to whole units, but a count is exact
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


def yes_or_no(text: str) -> str:
    """The digit 1 or 0, for any way to write those, in figures or in a word. Empty for anything else."""
    word, values = text.casefold(), set(readings(text)) - {UNREADABLE}
    if word in WORDS["yes"] or values == {1}:
        return "1"
    return "0" if word in WORDS["no"] or values == {0} else ""


@dataclass(frozen=True, eq=False)
class _Column:
    cells: Cells
    values: Floats  # distinct cells × decimal marks
    is_money: bool

    @classmethod
    def of(cls, metric: Metric, cells: Cells, padded: bool = False) -> "_Column":
        values = readings_of(cells.distinct, metric.is_money)
        if metric.is_whole:  # so 1.234 clicks can only be over a thousand
            values[np.isfinite(values) & (values != np.floor(values))] = UNREADABLE
            if not padded:  # and so is 1.000, unless the file gives whole numbers three decimals
                both = np.isfinite(values).all(axis=1, keepdims=True)
                values[both & (values < values[:, ::-1])] = UNREADABLE
        return cls(cells, values, metric.is_money)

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
    values = column.values[:, list(map(_MARKS.index, marks))]
    values[np.abs(values) >= MAX_FIGURE] = np.nan
    return np.asarray(np.fmax.reduce(values, axis=1)[cells.codes] / DIVISORS[unit_of(cells.header)])


def _mark(table: Table, column: _Column, shown: set[DecimalMark], answer: DecimalMark | None) -> DecimalMark:
    cells = column.cells
    if not column.marks:
        unreadable = column.values == UNREADABLE
        point, comma = (unreadable[:, ::-1] & ~unreadable)[cells.codes].T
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
        f"{table.place(cells, cells.codes == code)} can be read as {by_point} or as {by_comma}. "
        "Is the decimal mark a point or a comma?",
        "decimal_mark",
        {DecimalMark.POINT: f"A point: it is {by_point}", DecimalMark.COMMA: f"A comma: it is {by_comma}"},
    )
    return DecimalMark.POINT


def _cannot_have_three_decimals(table: Table, column: _Column) -> bool:
    """Whether "$1,250" is over a thousand: it is written as money, or its currency has no use for cents."""
    texts = [column.cells.texts[code] for code in column.doubtful]
    if "," in "".join(texts) and "." in "".join(texts):
        return False
    if beside := currencies_of(split_amount(texts[0])[1]):
        return minor_digits(beside[0]) < _DIGITS_IN_GROUP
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
    faulty = (figures < 0) | (figures >= MAX_FIGURE)
    if not faulty.any():
        return
    row, index = np.argwhere(faulty)[0].tolist()
    metric, value = METRICS[index], figures[row, index]
    if value == UNREADABLE:
        fault = "is not a whole number" if metric.is_whole else "is not a number"
    else:
        fault = "is below zero" if value < 0 else f"is too large to be {metric}"
    others = int(faulty.sum()) - 1
    more = f" {others:,} more cells cannot be read either." if others > 1 else ""
    raise Refusal(f"{table.place(columns[metric], faulty[:, index])} {fault}.{more}")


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
    samples = {header: cells for header, cells in samples.items() if not _are_labels(header, cells)}
    distinct = dict.fromkeys(zip(*samples.values(), strict=True))
    rows = heapq.nlargest(_SAMPLED_ROWS, distinct, key=lambda row: len(set(row)))
    both = cache(lambda cell: readings(cell.rstrip("% \xa0") if isinstance(cell, str) else cell, True))
    read = np.array([[both(cell) for cell in row] for row in rows])  # rows × columns × decimal marks
    faults = (read == UNREADABLE).sum(axis=0)
    usual = faults.sum(axis=0).argmin()
    found = {}
    for index, header in enumerate(samples):
        mark = usual if faults[index, usual] == faults[index].min() else 1 - usual
        column = read[:, index, mark]
        if (metric := metric_of(header)) and metric.is_whole:  # whole, so 1,234 is thousands
            column = np.where(np.isfinite(read[:, index]).all(axis=1), read[:, index].max(axis=1), column)
        values = np.where((np.abs(column) > 1 / _LARGEST) & (np.abs(column) < _LARGEST), column, 0)
        if values.any() and 2 * faults[index, mark] < (column != BLANK).sum():
            is_percent = any("%" in str(row[index]) for row in rows)
            found[header] = Figures(values, _step(values), is_percent)
    return found


def _step(values: Floats) -> float:
    shifted = np.abs(values) * 10.0 ** np.arange(_MOST_DECIMALS)[:, None]
    is_exact = (np.abs(shifted - shifted.round()) <= np.minimum(shifted * FLOAT_NOISE, 1e-3)).all(axis=1)
    return float(10.0 ** -(is_exact.argmax() if is_exact.any() else _MOST_DECIMALS))


def _are_labels(header: str, cells: Sequence[Cell]) -> bool:
    """Whether a column holds IDs, or the rows' numbers."""
    are_numbered = len(cells) > 1 and list(map(str, cells[:5])) == list("12345")[: len(cells)]
    return not metric_of(header) and (are_numbered or holds_ids(header, cells))
