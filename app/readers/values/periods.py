"""Gives each row its period: from its cells, else from the title, the file's name or the user."""

import calendar
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

import numpy as np

from app.readers.cells import Cells, grouped, has_digit, quoted
from app.readers.dates import Stamp, in_words, period_number, serial_stamps, span, stamps_in, without_time
from app.readers.reading import Answers, DateOrder, Habit, Remarks
from app.readers.table.table import Table
from app.readers.values.date_order import order_of, refuse_swapped, settle_order
from app.readers.vocabulary import kinds_of
from app.records.arrays import Ints
from app.records.errors import Question, Refusal
from app.records.results import Period

_SHORT_YEAR = re.compile(r"(?<=[^\W\d])[-/ '’]+(?=\d\d$)")  # Excel shows a month as Feb-26
_LAST_MINUTE = re.compile(r"(?:23|11):59").search


@dataclass(frozen=True, eq=False)
class Spans:
    """Each row's period."""

    first: Ints  # rows
    last: Ints  # rows
    dated: bool = True
    order: DateOrder | None = None  # if the file's dates could have had either


def one_period(table: Table, stated: Sequence[Stamp], answers: Answers, remarks: Remarks) -> Spans | None:
    """The period of a table that has no dates of its own."""
    period = answers.period
    if period is None and stated:
        readings = {order: found for order in DateOrder if (found := span(stated, order))}
        if not readings:
            return None
        period = readings[
            settle_order(table, readings, stated, answers, "The dates in the title or the file’s name")
        ]
        said = remarks.notes if len(stated) == 2 else remarks.warnings
        said.append(f"The rows have no dates. The title or the file’s name gives {in_words(period)}.")
    if period is None:
        return None
    return Spans(np.full(len(table), period.first), np.full(len(table), period.last), period.dated)


def read_periods(
    table: Table, start: Cells, end: Cells | None, stated: Sequence[Stamp], answers: Habit
) -> Spans:
    start = _put_together(table, start).mapped(without_time)  # a time may differ in every row
    columns = [start, end] if end else [start]
    stamps = [[_stamps(cells.header, text) for text in cells.texts] for cells in columns]
    if not any(stamps[0]):
        numbers = _numbers(table, start)
        return _checked(table, start, Spans(numbers, _numbers(table, end) if end else numbers, dated=False))
    stamps = [_with_years(each, stated, answers, start.header) for each in stamps]
    order = order_of(table, columns, stamps, stated, answers)
    refuse_swapped(table, start, stamps[0])
    first, last = _days(table, start, stamps[0], order)
    if end:
        last = _days(table, end, stamps[1], order)[1]
        if "time" in end.header.casefold():  # Snapchat ends a day at the next midnight
            last = last - ((last > first) & ~end.where(_LAST_MINUTE))
    elif (first == last).all():
        first, last = _whole_periods(start.header, first, span(stated, order) if len(stated) == 2 else None)
    is_open = any(stamp.mark and stamp.day != stamp.month for cell in stamps[0] for stamp in cell)
    return _checked(table, start, Spans(first, last, order=order if is_open else None))


def _put_together(table: Table, cells: Cells) -> Cells:
    """A day, week or month with the month and the year that stand in columns of their own."""
    kinds = kinds_of(cells.header)
    months, years = table.of_kind("month")[:1], table.of_kind("year")[:1]
    if not all(period_number(text) is not None or not has_digit(text) for text in cells.texts):
        return cells
    if "date" in kinds and months and years:
        parts = [*years, *months, cells]
    elif {"week", "month"} & set(kinds) and years:
        parts = [*years, cells]
    elif "date" in kinds and months and not any(map(str.isdecimal, months[0].texts)):
        parts = [cells, *months]
    else:
        return cells
    codes, firsts = grouped([part.codes for part in parts], len(table))
    return Cells(cells.header, [_joined([part.text(row) for part in parts], kinds) for row in firsts], codes)


def _joined(parts: list[str], kinds: Collection[str]) -> str:
    if "week" in kinds:
        return f"{parts[0]}-W{period_number(parts[1])}"
    if all(map(str.isdecimal, parts)):
        return "-".join(parts)
    return " ".join(reversed(parts) if len(parts[0]) == len("2026") else parts)


def _stamps(header: str, text: str) -> tuple[Stamp, ...]:
    if "month" in kinds_of(header):
        text = _SHORT_YEAR.sub(" 20", text)
    return stamps_in(text) or (() if "period" in kinds_of(header) else serial_stamps(text))


def _numbers(table: Table, cells: Cells) -> Ints:
    numbers = [period_number(text) for text in cells.texts]
    if None in numbers:
        place = table.place(cells, cells.first_row(numbers.index(None)))
        raise Refusal(f"{place} is neither a date nor the number of a period.")
    return np.array(numbers, np.int64)[cells.codes]


def _checked(table: Table, start: Cells, spans: Spans) -> Spans:
    if (backwards := spans.last < spans.first).any():
        raise Refusal(f"{table.place(start, int(backwards.argmax()))} is later than the end of that row.")
    return spans


def _with_years(
    cells: list[tuple[Stamp, ...]], stated: Sequence[Stamp], answers: Habit, header: str
) -> list[tuple[Stamp, ...]]:
    yearless = [stamp for stamps in cells for stamp in stamps if stamp.year is None]
    if not yearless:
        return cells
    month_first = any(stamp.mark and stamp.month > 12 for stamp in yearless)

    def month(stamp: Stamp) -> int:
        return stamp.day or 0 if stamp.mark and month_first else stamp.month

    months = set(map(month, yearless))
    over_new_year = {12, 1} <= months and 6 not in months
    latest = answers.year or (stated[-1].year if stated else None)
    if latest is None and answers.latest_day:
        # The year that puts the file's last month nearest to the last day of the file before.
        before = date.fromordinal(answers.latest_day)
        last_month = max(each for each in months if each <= 6 or not over_new_year)
        latest = before.year + round((before.month - last_month) / 12)
    if latest is None:
        raise Question(f"The dates under {quoted(header)} have no year. Which year is the latest in?", "year")
    return [
        tuple(
            replace(each, year=each.year or latest - (over_new_year and month(each) > 6)) for each in stamps
        )
        for stamps in cells
    ]


def _days(table: Table, cells: Cells, stamps: list[tuple[Stamp, ...]], order: DateOrder) -> tuple[Ints, Ints]:
    bounds = []
    for code, cell in enumerate(stamps):
        period = span(cell, order)
        if period is None:
            fits_other = any(span(cell, other) for other in DateOrder)
            fault = (
                "has day and month in another order than the other rows" if fits_other else "is not a date"
            )
            raise Refusal(f"{table.place(cells, cells.first_row(code))} {fault}.")
        bounds.append((period.first, period.last))
    first, last = np.array(bounds, np.int64)[cells.codes].T
    return first, last


def _whole_periods(header: str, days: Ints, stated: Period | None) -> tuple[Ints, Ints]:
    """The weeks, months or one long range of which a column gives a single day."""
    kinds = kinds_of(header)
    distinct, codes = np.unique(days, return_inverse=True)
    starts = [date.fromordinal(day) for day in distinct.tolist()]
    gaps = {later - earlier for earlier, later in pairwise(distinct.tolist())}
    is_start = "start" in kinds
    first = last = days
    if "week_ending" in kinds:
        first = days - 6
    elif ("week" in kinds and min(gaps, default=7) >= 7) or (is_start and gaps == {7}):
        last = days + 6
    elif "month" in kinds or (is_start and gaps and all(day.day == 1 for day in starts[1:]) and gaps != {1}):
        last = (
            days + np.array([calendar.monthrange(day.year, day.month)[1] - day.day for day in starts])[codes]
        )
    elif is_start and not gaps and stated and distinct[0] == stated.first:  # LinkedIn, over a whole range
        last = np.full_like(days, stated.last)
    if stated and ((first <= stated.last) & (last >= stated.first)).all():
        return np.maximum(first, stated.first), np.minimum(last, stated.last)
    return first, last
