"""Gives each row its period: from its cells, else from the title, the file's name or the user."""

import calendar
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import numpy as np

from app.readers.cells import Cells, grouped, has_digit, quoted, tidy
from app.readers.dates import (
    ANY_LEAP_YEAR,
    Stamp,
    in_words,
    period_number,
    serial_stamps,
    span,
    stamps_in,
    without_time,
)
from app.readers.reading import Answers, DateOrder, DateSpan, Habit
from app.readers.sheets import Table
from app.readers.vocabulary import TIME_KINDS, kinds_of
from app.records.arrays import Ints
from app.records.errors import Refusal
from app.records.results import Period

_SHORT_YEAR = re.compile(r"(?<=[^\W\d])[-/ '’]+(?=\d\d$)")  # Excel shows a month as Feb-26
_LAST_MINUTE = re.compile(r":59").search
_DAYS_IN_A_ROW = 5
_NUMERIC_DATE = re.compile(r"\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b").match
# In seconds or milliseconds. But 2026031409 is a date with its hour.
_UNIX_TIME = re.compile(r"(?!20\d\d[01]\d[0-3]\d)([12]\d{9})(?:\d{3})?(?:\.\d+)?").fullmatch
_UTC_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d[:.\d]*?) ?(?:Z|UTC|\+00(?::?00)?)").fullmatch
_DAY, _HOUR = 86_400, 3_600
_WEEK = 7
_KINDS = TIME_KINDS | {"start", "end"}


@dataclass(frozen=True, eq=False)
class Spans:
    """Each row's period."""

    first: Ints  # rows
    last: Ints  # rows
    dated: bool = True
    order: DateOrder | None = None  # if the file's dates could have had either
    date_span: DateSpan | None = None  # if each row's single date stands for more than a day


def one_period(table: Table, stated: Sequence[Stamp], answers: Answers) -> Spans | None:
    """The period of a table that has no dates of its own."""
    period = answers.period
    if period is None and stated:
        readings = {order: found for order in DateOrder if (found := span(stated, order))}
        if not readings:
            return None
        period = readings[_settle_order(table, readings, stated, answers, "The dates in the title or name")]
        said = table.remarks.notes if len(stated) == 2 else table.remarks.warnings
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
    stamps = [_with_years(table, each, stated, answers, start.header) for each in stamps]
    order = _order_of(table, start, stamps, stated, answers)
    _refuse_swapped(table, start, stamps[0])
    first, last = _days(table, start, stamps[0], order)
    date_span, whole = None, span(stated, order) if len(stated) == 2 else None
    if end:
        last = _days(table, end, stamps[1], order)[1]
        if "time" in end.header.casefold():  # Snapchat ends a day at the next midnight
            last = last - ((last > first) & ~end.where(_LAST_MINUTE))
    elif whole and "start" in kinds_of(start.header) and (last == whole.first).all():
        last = np.full_like(last, whole.last)  # LinkedIn gives only the start of a whole range
    elif (first == last).all():
        date_span = _date_span(table, start.header, first, answers.date_span)
        first, last = _whole_periods(first, date_span, whole)
    is_open = any(stamp.mark and stamp.day != stamp.month for cell in stamps[0] for stamp in cell)
    return _checked(table, start, Spans(first, last, order=order if is_open else None, date_span=date_span))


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
    table: Table, cells: list[tuple[Stamp, ...]], stated: Sequence[Stamp], answers: Habit, header: str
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
        table.remarks.ask(
            f"The dates under {quoted(header)} have no year. Which year is the latest in?", "year"
        )
    years = {each: (latest or ANY_LEAP_YEAR) - (over_new_year and month(each) > 6) for each in yearless}
    return [tuple(replace(each, year=each.year or years[each]) for each in stamps) for stamps in cells]


def _days(table: Table, cells: Cells, stamps: list[tuple[Stamp, ...]], order: DateOrder) -> tuple[Ints, Ints]:
    bounds = []
    for code, cell in enumerate(stamps):
        period = span(cell, order)
        if period is None:
            fits_other = any(span(cell, other) for other in DateOrder)
            fault = "has day and month in another order than the rest" if fits_other else "is not a date"
            raise Refusal(f"{table.place(cells, cells.first_row(code))} {fault}.")
        bounds.append((period.first, period.last))
    first, last = np.array(bounds, np.int64)[cells.codes].T
    return first, last


def _date_span(table: Table, header: str, days: Ints, answer: DateSpan | None) -> DateSpan | None:
    """What a single date stands for, from its header, the user's word, or the spacing of the dates."""
    kinds, distinct = kinds_of(header), np.unique(days)
    gaps = np.diff(distinct)
    may_be_weeks = gaps.min(initial=_WEEK) >= _WEEK
    for found in (DateSpan.MONTH, DateSpan.WEEK_ENDING, *[DateSpan.WEEK] * bool(may_be_weeks)):
        if found.replace("-", "_") in kinds:
            return found
    if answer or not may_be_weeks:
        return answer if may_be_weeks else None
    is_start = "start" in kinds
    if len(gaps) < 2 - (is_start or len(days) > 3):  # two dates, of one ad, may be a week apart by chance
        return None
    starts = [date.fromordinal(day) for day in distinct.tolist()]
    # A report may start within its first month.
    are_firsts = all(each.day == 1 for each in starts[is_start:])
    if (are_firsts or all((each + timedelta(1)).day == 1 for each in starts)) and gaps.min() <= 31:
        found = DateSpan.MONTH
    elif gaps.min() == _WEEK and not (gaps % _WEEK).any():
        found = DateSpan.WEEK
    else:
        return None
    table.remarks.notes.append(f"The dates are a {found} apart, so each row is read as a {found}.")
    return found


def _whole_periods(days: Ints, date_span: DateSpan | None, stated: Period | None) -> tuple[Ints, Ints]:
    """The weeks or months of which a column gives a single day, cut to the range that the file states."""
    first = days - (_WEEK - 1) * (date_span is DateSpan.WEEK_ENDING)
    last = days + (_WEEK - 1) * (date_span is DateSpan.WEEK)
    if date_span is DateSpan.MONTH:
        dates = {day: date.fromordinal(day) for day in np.unique(days).tolist()}
        lengths = [(each.day, calendar.monthrange(each.year, each.month)[1]) for each in dates.values()]
        done, length = np.array(lengths)[np.searchsorted(list(dates), days)].T
        first, last = np.where(done == length, days - done + 1, days), days + length - done
    if stated and ((first <= stated.last) & (last >= stated.first)).all():
        return np.maximum(first, stated.first), np.minimum(last, stated.last)
    return first, last


def _order_of(
    table: Table,
    start: Cells,
    stamps: list[list[tuple[Stamp, ...]]],
    stated: Sequence[Stamp],
    answers: Answers,
) -> DateOrder:
    cells = [cell for column in stamps for cell in column]
    spans = {order: [span(cell, order) for cell in cells] for order in DateOrder}
    fewest = min(periods.count(None) for periods in spans.values())
    readings = {order: periods for order, periods in spans.items() if periods.count(None) == fewest}
    inside = {order: periods for order, periods in readings.items() if _within(periods, span(stated, order))}
    daily = {order: periods for order, periods in readings.items() if _are_days_in_a_row(periods)}
    if fewest:  # no order fits, and reading the cells will say where
        return next(iter(readings))
    code = next((code for code, cell in enumerate(stamps[0]) if _depends_on_order(cell)), 0)
    example = f"The dates under {quoted(start.header)}, such as {quoted(start.texts[code])},"
    shown = [*(each for cell in cells for each in cell), *stated]
    return _settle_order(table, inside or readings, shown, answers, example, likely=daily)


def _are_days_in_a_row(periods: Iterable[Period | None]) -> bool:
    """In the other order they would be one day of each month, which is likely only of the first."""
    starts = {period.start for period in periods if period}
    is_run = len(starts) >= _DAYS_IN_A_ROW and (max(starts) - min(starts)).days == len(starts) - 1
    return is_run and min(starts).month != 1


def _refuse_swapped(table: Table, cells: Cells, stamps: list[tuple[Stamp, ...]]) -> None:
    """Excel in another country swaps day and month up to the 12th, and leaves later dates as text."""
    single = {code: cell[0] for code, cell in enumerate(stamps) if len(cell) == 1}
    texts = [stamp for stamp in single.values() if stamp.mark]
    converted = {code: replace(stamp, mark="/") for code, stamp in single.items() if not stamp.mark}
    if not texts or any(len(stamp.orders) != 1 for stamp in texts):
        return
    as_written = [stamp.period(DateOrder.DAY_FIRST) for stamp in converted.values()]
    swapped = [stamp.period(DateOrder.MONTH_FIRST) for stamp in converted.values()]
    certain = [stamp.period(order) for stamp in texts for order in stamp.orders]
    if all(swapped) and _extent([*swapped, *certain]) < _extent([*as_written, *certain]):
        code = next(code for code, stamp in converted.items() if stamp.day != stamp.month)
        raise Refusal(
            f"{table.place(cells, cells.first_row(code))} seems to have had its day and month swapped by a "
            "spreadsheet, which left the dates after the 12th as text. Import the file as it was downloaded."
        )


def _extent(periods: Iterable[Period | None]) -> int:
    days = [period.first for period in periods if period]
    return max(days) - min(days)


def _depends_on_order(stamps: Sequence[Stamp]) -> bool:
    return len({span(stamps, order) for order in DateOrder}) > 1


def _within(periods: Iterable[Period | None], stated: Period | None) -> bool:
    return stated is not None and all(period and period.overlaps(stated) for period in periods)


def _settle_order(
    table: Table,
    readings: Mapping[DateOrder, object],
    stamps: Sequence[Stamp],
    answers: Answers,
    subject: str,
    likely: Collection[DateOrder] = (),
) -> DateOrder:
    """The order of day and month, from all that the file shows of it."""
    if readings.get(DateOrder.DAY_FIRST) == readings.get(DateOrder.MONTH_FIRST) or len(readings) == 1:
        return next(iter(readings))
    shown = {min(stamp.orders) for stamp in (*stamps, *_other_stamps(table)) if len(stamp.orders) == 1}
    if len(shown) == 1:
        return shown.pop()
    if answers.date_order:
        return answers.date_order
    if len(likely) == 1:
        return next(iter(likely))
    if {stamp.mark for stamp in stamps} <= {".", ""}:  # no country puts the month first with full stops
        return DateOrder.DAY_FIRST
    example = next(stamp for stamp in stamps if _depends_on_order([stamp]))
    assumed = f" {ANY_LEAP_YEAR}"  # while the year is asked about too
    days = {
        order: in_words(period).removesuffix(assumed)
        for order in DateOrder
        if (period := example.period(order))
    }
    choices = {order.value: f"{order.replace('-', ' ').capitalize()}: {day}" for order, day in days.items()}
    table.remarks.ask(f"{subject} can be read day first or month first. Which is it?", "date_order", choices)
    return DateOrder.DAY_FIRST


def _other_stamps(table: Table) -> list[Stamp]:
    """The dates in the titles and in every column that holds nothing else. A name is no evidence."""
    texts = list(table.titles)
    for cells in table.samples.values():
        filled = {tidy(cell) for cell in cells if cell}
        dates = [text for text in filled if _NUMERIC_DATE(text)]
        texts += dates if 2 * len(dates) > len(filled) else []
    return [stamp for text in texts for stamp in stamps_in(text)]


def with_instants_as_dates(table: Table) -> Table:
    """Turns Unix times and times in UTC into dates."""
    columns = {
        header: _as_dates(cells)
        for header, cells in table.columns.items()
        if _KINDS & set(kinds_of(header)) and _seconds(next(filter(has_digit, cells.texts), ""))
    }
    return replace(table, columns=table.columns | columns)


def _seconds(text: str) -> int | None:
    if found := _UNIX_TIME(text):
        return int(found[1])
    with suppress(ValueError):
        if found := _UTC_TIME(text):
            return int(datetime.fromisoformat(f"{found[1]}Z").timestamp())
    return None


def _as_dates(cells: Cells) -> Cells:
    """Days in UTC, unless the times show themselves to be midnights somewhere else."""
    seconds = {text: found for text in cells.texts if (found := _seconds(text))}
    times = {each % _DAY for each in seconds.values()}
    one_time = len(times) == 1 or (len(times) == 2 and max(times) - min(times) in (_HOUR, _DAY - _HOUR))
    are_midnights = one_time and not any(time % (_HOUR // 4) for time in times)
    shift = _DAY // 2 - 1 if are_midnights else 0  # to the nearest day
    spelling = "%Y-%m-%d" if are_midnights else "%Y-%m-%d %H:%M"
    days = {text: f"{datetime.fromtimestamp(each + shift, UTC):{spelling}}" for text, each in seconds.items()}
    return cells.mapped(lambda text: days.get(text, text))
