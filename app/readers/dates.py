"""Finds dates, ranges and period numbers in text, and gives each row its period.

That comes from the row's cells, else from the title, the file's name or the user.
"""

import calendar
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from itertools import chain, compress
from pathlib import PurePath

import numpy as np

from app.readers.cells import Cells, folded, grouped, has_digit, quoted, tidy
from app.readers.reading import YEARS, Answers, DateOrder, DateSpan, Habit
from app.readers.sheets import Table
from app.readers.vocabulary import TIME_KINDS, WORDS, kinds_of
from app.records.arrays import Ints
from app.records.errors import Refusal
from app.records.results import Period

_LONGEST_TEXT = 300
_LONGEST_PERIOD = 45
_SERIALS = range(32_874, 73_051)  # a spreadsheet's day numbers in those years
_SERIAL_ZERO = date(1899, 12, 30)
ANY_LEAP_YEAR = 2000

_GAP = r"[\s./_,-]*"
_OF = rf"{_GAP}(?:(?:del?|of){_GAP})?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|er|o)?"
_MONTH = r"(?<![^\W\d_])(?P<name>[^\W\d_]{3,12})"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_NUMBERS = r"(?P<first>\d{1,2})(?P<mark>[-/._]) ?(?P<second>\d{1,2})(?P=mark) ?"
_TIME = re.compile(
    r"(?:t|\b)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]m)?(?:z|\s?[+-]\d\d:?\d\d(?![\d./-]))?", re.I
)
# Fuller spellings come first, and each takes its part of the text away from the rest.
_SPELLINGS = [
    re.compile(rf"(?<!\d){pattern}")
    for pattern in (
        # Before years that come first, or "01.03.2026 - 07.03.2026" would hold the 3rd of July.
        rf"(?<!\d{{4}}[-/._]){_NUMBERS}{_YEAR}",
        rf"{_YEAR}\s?[-/._年년]\s?(?P<month>\d{{1,2}})\s?[-/._月월]\s?(?P<day>\d{{1,2}})(?!\d)",
        r"(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)(?!\d)",
        rf"{_NUMBERS}(?P<year>(?:19|20)?\d\d)(?!\d)",
        rf"{_DAY} thang (?P<month>\d{{1,2}}),? {_YEAR}",  # Vietnamese numbers its months
        rf"^{_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}$",
        rf"^(?:q|(?=\d\w\w quarter))(?P<quarter>[1-4])(?:\w\w quarter)?{_GAP}{_YEAR}$",
        rf"^{_YEAR}{_GAP}q(?P<quarter>[1-4])$",
        rf"{_MONTH}{_GAP}{_DAY}[\s./_,-]+{_YEAR}",
        rf"{_DAY}{_OF}{_MONTH}{_OF}{_YEAR}",
        rf"{_DAY}(?P<mark>[-/ ]){_MONTH}\.?(?P=mark)(?P<year>\d\d)(?!\d| ?[^\W\d])",
        rf"{_YEAR}-?w(?P<week>\d{{1,2}})(?!\d)",
        rf"{_DAY}{_OF}{_MONTH}",
        rf"{_MONTH}{_OF}{_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}(?!\d)",
        rf"^{_MONTH}\.?$",
        rf"^{_YEAR}[-/](?P<month>\d{{1,2}})$",
        rf"^(?P<month>\d{{1,2}})[-/.]{_YEAR}$",
        r"^(?P<first>\d{1,2})(?P<mark>/|\.(?=\d+\.$))(?P<second>\d{1,2})\.?$",
    )
]
_TO = r" ?(?:[–-]|to|bis|al?|au) ?"
_ORDINAL = r"(\d{1,2})(?:\.|st|nd|rd|th|er)?"
# Ranges that write their month or year once, each with how to spell it out.
_SHORT_RANGES = [
    (re.compile(pattern), spelled_out)
    for pattern, spelled_out in (
        (rf"(?<![\d./-]){_ORDINAL}{_TO}{_ORDINAL} ((?:de )?[^\W\d]{{3,}})", r"\1 \3 – \2 \3"),  # 1–7 March
        (rf"([^\W\d]{{3,}})\.? {_ORDINAL} ?[–-] ?{_ORDINAL}(?=,| \d{{4}}|$)", r"\1 \2 – \1 \3"),  # March 1–7
        (rf"(?<![\d./-])(\d\d?([./])\d\d?)\.?{_TO}(\d\d?\2\d\d?\2(\d{{4}}))", r"\1\2\4 – \3"),  # 1/3–7/3/2026
        (rf"(?<![\d./-])(\d\d?)\.{_TO}(\d\d?(\.\d\d?\.\d{{4}}))", r"\1\3 – \2"),  # 1.–7.3.2026
    )
]
is_numbered = re.compile(r"(?:[^\W\d]{1,14}\.? ?|#)?(\d{1,6})(?:\.0+)?(?:[eE]\+?0+)?").fullmatch
_MADE = re.compile(rf"\b(?:{'|'.join(map(folded, WORDS['made']))})\b.*")
_DOWNLOAD_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[ _T-]+(?:at )?[0-2]\d([._:-]?)[0-5]\d\1[0-5]\d(?!\d)")


@dataclass(frozen=True)
class Stamp:
    """A date as it is written, which may leave its year or its order open."""

    year: int | None
    month: int
    day: int | None  # none for a whole month
    mark: str = ""  # what parts day and month where both are numbers, and so might be swapped
    days: int = 1

    def period(self, order: DateOrder, year: int = ANY_LEAP_YEAR) -> Period | None:
        """The days that it stands for, or nothing if there are no such days."""
        swap = self.mark and self.day is not None and order is DateOrder.MONTH_FIRST
        month, day = (self.day or 0, self.month) if swap else (self.month, self.day)
        try:
            first = date(self.year or year, month, 1 if day is None else day)
        except ValueError:
            return None
        days = calendar.monthrange(first.year, month)[1] if day is None else self.days
        return Period.of_days(first, first + timedelta(days - 1)) if first.year in YEARS else None

    @property
    def orders(self) -> set[DateOrder]:
        """The orders in which it is a date."""
        return {order for order in DateOrder if self.period(order)}


def span(stamps: Sequence[Stamp], order: DateOrder) -> Period | None:
    """The period from the start of the first date to the end of the last."""
    if len(stamps) not in (1, 2):
        return None
    first, last = stamps[0].period(order), stamps[-1].period(order)
    return Period(first.first, last.last) if first and last and first.first <= last.last else None


def in_words(period: Period) -> str:
    days = dict.fromkeys(f"{day.day} {day:%B %Y}" for day in (period.start, period.end))
    return " to ".join(days)


def without_time(text: str) -> str:
    return _TIME.sub(" ", text).strip()


def stamps_in(text: str) -> tuple[Stamp, ...]:
    """Every date in a text, from left to right."""
    return _stamps_in(text[:_LONGEST_TEXT])


@lru_cache(maxsize=4096)
def _stamps_in(text: str) -> tuple[Stamp, ...]:
    text = without_time(unicodedata.normalize("NFC", folded(text)))
    for short_range, spelled_out in _SHORT_RANGES:
        text = short_range.sub(spelled_out, text)
    found = {}
    for spelling in _SPELLINGS:
        position = 0
        while match := spelling.search(text, position):
            position = match.start() + 1
            if stamp := _stamp(match.groupdict()):
                found[match.start()] = stamp
                text = text[: match.start()] + "\0" * len(match[0]) + text[match.end() :]
    return _sharing_a_year([found[start] for start in sorted(found)])


def _stamp(parts: dict[str, str]) -> Stamp | None:
    year = int(parts["year"]) if "year" in parts else None
    if year is not None and year < 100:
        year += 2000
    if "first" in parts:
        return Stamp(year, int(parts["second"]), int(parts["first"]), parts["mark"])
    if "week" in parts:
        with suppress(ValueError):
            monday = date.fromisocalendar(year or 0, int(parts["week"]), 1)
            return Stamp(monday.year, monday.month, monday.day, days=_WEEK)
        return None
    if "quarter" in parts:
        months = range(3 * int(parts["quarter"]) - 2, 13)[:3]
        return Stamp(year, months[0], 1, days=sum(calendar.monthrange(year or 0, each)[1] for each in months))
    month = _month_named(parts["name"]) if "name" in parts else int(parts["month"])
    return None if month is None else Stamp(year, month, int(parts["day"]) if "day" in parts else None)


def _sharing_a_year(stamps: list[Stamp]) -> tuple[Stamp, ...]:
    """Gives a range's first date its year, where that is written once: "28 December – 3 January 2027"."""
    if len(stamps) == 2 and stamps[0].year is None and stamps[1].year:
        stamps[0] = replace(stamps[0], year=stamps[1].year - (stamps[0].month > stamps[1].month))
    return tuple(stamps)


def _month_named(name: str) -> int | None:
    """The month with this name. Languages are slow to load, so they are tried one at a time."""
    return next((months[name] for months in map(_months, WORDS["languages"]) if name in months), None)


@cache
def _months(language: str) -> dict[str, int]:
    from babel.dates import get_month_names

    months = {"sept": 9, "mrz": 3}
    for names in (get_month_names("wide", locale=language), get_month_names("abbreviated", locale=language)):
        months |= {folded(name).rstrip("."): month for month, name in names.items()}
    return months


def serial_stamps(text: str) -> tuple[Stamp, ...]:
    """A date that a spreadsheet has shown as its day number."""
    whole = text.partition(".")[0]
    if not (re.fullmatch(r"\d{5}(?:\.\d+)?", text) and int(whole) in _SERIALS):
        return ()
    day = _SERIAL_ZERO + timedelta(int(whole))
    return (Stamp(day.year, day.month, day.day),)


def period_number(text: str) -> int | None:
    """The number in "3", "Week 3" or "P3"."""
    return int(found[1]) if (found := is_numbered(text)) else None


def is_period(text: str) -> bool:
    """Whether a text that might be a name is a date, or the number of a day or a week."""
    words = re.sub(r"[\d\s.#]+$", "", text)
    if is_numbered(text) and (not words or TIME_KINDS & set(kinds_of(words))):
        return True
    return bool(stamps_in(text)) and bool(has_digit(text)) and len(text) <= _LONGEST_PERIOD


def is_stamp(text: str) -> bool:
    """Whether a text is a date and little else."""
    return bool(has_digit(text) and stamps_in(text) and is_period(text))


def stated_range(titles: Sequence[str], filename: str) -> tuple[Stamp, ...]:
    """The first and last day that the title names or, failing that, the file's name."""
    lines = [_dated(_MADE.sub("", folded(title))) for title in titles]
    name = _dated(_DOWNLOAD_TIME.sub("", PurePath(filename).stem))
    together = tuple(stamp for stamps in lines for stamp in stamps)
    ranges = (stamps for stamps in (*lines, together, name) if len(stamps) == 2)
    return next(ranges, None) or next((stamps for stamps in (together, name) if len(stamps) == 1), ())


def _dated(text: str) -> tuple[Stamp, ...]:
    """The full dates in a title. Of two ranges that are compared, the first is the report's own."""
    stamps = tuple(stamp for stamp in stamps_in(text) if stamp.year and stamp.orders)
    return stamps[:2] if len(stamps) == 4 else stamps


_SHORT_YEAR = re.compile(r"(?<=[^\W\d])[-/ '’]+(?=\d\d$)")  # Excel shows a month as Feb-26
_DAYS_IN_A_ROW = 5
_NUMERIC_DATE = re.compile(r"\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b").match
# In seconds or milliseconds. But 2026031409 is a date with its hour.
_UNIX_TIME = re.compile(r"(?!20\d\d[01]\d[0-3]\d)([12]\d{9})(?:\d{3})?(?:\.\d+)?").fullmatch
_UTC_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d[:.\d]*?) ?(?:Z|UTC|\+00(?::?00)?)").fullmatch
_WHOLE_DAY, _HOUR = 86_400, 3_600  # in seconds
_WEEK = 7
_BACKWARDS = "is later than the end of that row"


@dataclass(frozen=True, eq=False)
class Spans:
    """Each row's period."""

    first: Ints  # rows
    last: Ints  # rows
    dated: bool = True
    order: DateOrder | None = None  # if the file's dates could have had either
    date_span: DateSpan | None = None  # if each row's single date stands for more than a day

    @classmethod
    def throughout(cls, period: Period, rows: int) -> "Spans":
        return cls(np.full(rows, period.first), np.full(rows, period.last), period.dated)


def one_period(table: Table, stated: Sequence[Stamp], answers: Answers) -> Spans | None:
    """The period of a table that has no dates of its own."""
    period, subject = answers.period, "The dates in the title or name"
    if period is None and (period := span(stated, _order_of(table, [stated], (), answers, subject))):
        said = table.remarks.notes if len(stated) == 2 else table.remarks.warnings
        said.append(f"The rows have no dates. The title or the file’s name gives {in_words(period)}.")
    return Spans.throughout(period, len(table)) if period else None


def read_periods(
    table: Table, start: Cells, end: Cells | None, stated: Sequence[Stamp], answers: Habit
) -> Spans:
    start = _put_together(table, start).mapped(without_time)  # a time may differ in every row
    stamps = [[_stamps(cells.header, text) for text in cells.texts] for cells in filter(None, (start, end))]
    if not any(stamps[0]):
        first, last = _numbers(table, start), _numbers(table, end or start)
        table.refuse(start, last < first, _BACKWARDS)
        return Spans(first, last, dated=False)
    stamps = [_with_years(table, each, stated, answers, start.header) for each in stamps]
    example = next(compress(start.texts, map(_depends_on_order, stamps[0])), start.texts[0])
    subject = f"The dates under {quoted(start.header)}, such as {quoted(example)},"
    order = _order_of(table, [*chain(*stamps)], stated, answers, subject)
    _refuse_swapped(table, start, stamps[0])
    first, last = _days(table, start, stamps[0], order)
    date_span, whole = None, span(stated, order) if len(stated) == 2 else None
    if end:
        last = _days(table, end, stamps[1], order)[1]
        if "time" in end.header.casefold():  # Snapchat ends a day at the next midnight
            last = last - ((last > first) & ~end.where(lambda text: ":59" in text))
    elif whole and "start" in kinds_of(start.header) and (last == whole.first).all():
        last = np.full_like(last, whole.last)  # LinkedIn gives only the start of a whole range
    elif (first == last).all():
        date_span = _date_span(table, start.header, first, answers.date_span)
        first, last = _whole_periods(first, date_span, whole)
    is_open = any(stamp.mark and stamp.day != stamp.month for stamp in chain(*stamps[0]))
    table.refuse(start, last < first, _BACKWARDS)
    return Spans(first, last, order=order if is_open else None, date_span=date_span)


def _put_together(table: Table, cells: Cells) -> Cells:
    """Joins a day, week or month with the month and the year that stand in columns of their own."""
    kinds = kinds_of(cells.header)
    months, years = table.of_kind("month")[: "date" in kinds], table.of_kind("year")[:1]
    is_completed = (months or {"week", "month"} & set(kinds)) and years
    has_named_month = months and not any(map(str.isdecimal, months[0].texts))
    if not (is_completed or has_named_month) or None in map(period_number, filter(has_digit, cells.texts)):
        return cells

    def joined(row: int) -> str:
        texts = [part.text(row) for part in (*years, *months, cells)]
        if "week" in kinds:
            return f"{texts[0]}-W{period_number(texts[1])}"
        return "-".join(texts) if all(map(str.isdecimal, texts)) else " ".join(reversed(texts))

    codes, firsts = grouped([part.codes for part in (*years, *months, cells)], len(table))
    return Cells(cells.header, list(map(joined, firsts.tolist())), codes)


def _stamps(header: str, text: str) -> tuple[Stamp, ...]:
    if "month" in kinds_of(header):
        text = _SHORT_YEAR.sub(" 20", text)
    return stamps_in(text) or (() if "period" in kinds_of(header) else serial_stamps(text))


def _numbers(table: Table, cells: Cells) -> Ints:
    table.refuse(cells, ~cells.where(is_numbered), "is neither a date nor the number of a period")
    return np.array(list(map(period_number, cells.texts)), np.int64)[cells.codes]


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
        table.remarks.ask(f"{quoted(header)} has dates without a year. Which year is the latest in?", "year")
    years = {each: (latest or ANY_LEAP_YEAR) - (over_new_year and month(each) > 6) for each in yearless}
    return [tuple(replace(each, year=each.year or years[each]) for each in stamps) for stamps in cells]


def _days(table: Table, cells: Cells, stamps: list[tuple[Stamp, ...]], order: DateOrder) -> tuple[Ints, Ints]:
    bounds = []
    for code, cell in enumerate(stamps):
        period = span(cell, order)
        if period is None:
            fits_other = any(span(cell, other) for other in DateOrder)
            fault = "has day and month in another order than the rest" if fits_other else "is not a date"
            raise Refusal(f"{table.place(cells, cells.codes == code)} {fault}.")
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
    table: Table, cells: Sequence[Sequence[Stamp]], stated: Sequence[Stamp], answers: Answers, subject: str
) -> DateOrder:
    """The order of day and month, by the strongest evidence that leaves only one, or else a question."""
    read = {order: [span(cell, order) for cell in cells] for order in DateOrder}
    closest = min(DateOrder, key=lambda order: read[order].count(None))
    if any(None in periods for periods in read.values()) or not any(map(_depends_on_order, cells)):
        return closest  # where neither order fits, reading the cells will say so
    stamps = [*chain(*cells), *stated]
    evidence = (
        [order for order in DateOrder if _are_within(read[order], span(stated, order))],
        {min(stamp.orders) for stamp in (*stamps, *_other_stamps(table)) if len(stamp.orders) == 1},
        [answers.date_order] if answers.date_order else [],
        [order for order in DateOrder if _are_days_in_a_row(read[order])],
        # No country puts the month first with full stops.
        [DateOrder.DAY_FIRST] if {stamp.mark for stamp in stamps} <= {".", ""} else [],
    )
    if settled := next((orders for orders in evidence if len(orders) == 1), None):
        return min(settled)
    example = next(stamp for stamp in stamps if _depends_on_order([stamp]))
    assumed = f" {ANY_LEAP_YEAR}"  # while the year is asked about too
    days = {each: in_words(day).removesuffix(assumed) for each in DateOrder if (day := example.period(each))}
    choices = {order.value: f"{order.replace('-', ' ').capitalize()}: {day}" for order, day in days.items()}
    table.remarks.ask(f"{subject} can be read day first or month first. Which is it?", "date_order", choices)
    return DateOrder.DAY_FIRST


def _depends_on_order(stamps: Sequence[Stamp]) -> bool:
    return len({span(stamps, order) for order in DateOrder}) > 1


def _are_within(periods: Iterable[Period | None], stated: Period | None) -> bool:
    return stated is not None and all(period and period.overlaps(stated) for period in periods)


def _are_days_in_a_row(periods: Iterable[Period | None]) -> bool:
    """Whether these are consecutive days. In January they may as well be the first of each month."""
    starts = {period.start for period in periods if period}
    is_run = len(starts) >= _DAYS_IN_A_ROW and (max(starts) - min(starts)).days == len(starts) - 1
    return is_run and min(starts).month != 1


def _refuse_swapped(table: Table, cells: Cells, stamps: list[tuple[Stamp, ...]]) -> None:
    """Refuses dates whose day and month Excel swapped up to the 12th, leaving the later ones as text."""
    single = {code: cell[0] for code, cell in enumerate(stamps) if len(cell) == 1}
    texts = [stamp for stamp in single.values() if stamp.mark]
    converted = {code: replace(stamp, mark="/") for code, stamp in single.items() if not stamp.mark}
    if not texts or any(len(stamp.orders) != 1 for stamp in texts):
        return
    as_written = [stamp.period(DateOrder.DAY_FIRST) for stamp in converted.values()]
    swapped = [stamp.period(DateOrder.MONTH_FIRST) for stamp in converted.values()]
    certain = [stamp.period(order) for stamp in texts for order in stamp.orders]
    narrow, wide = (np.ptp([day.first for day in (*days, *certain) if day]) for days in (swapped, as_written))
    if all(swapped) and narrow < wide:
        code = next(code for code, stamp in converted.items() if stamp.day != stamp.month)
        raise Refusal(
            f"{table.place(cells, cells.codes == code)} seems to have had its day and month swapped by a "
            "spreadsheet, which left the dates after the 12th as text. Import the file as it was downloaded."
        )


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
    times = table.of_kind(*TIME_KINDS, "start", "end")
    instants = (cells for cells in times if _seconds(next(filter(has_digit, cells.texts), "")))
    return table.with_columns(*map(_as_dates, instants))


def _seconds(text: str) -> int | None:
    if found := _UNIX_TIME(text):
        return int(found[1])
    with suppress(ValueError):
        if found := _UTC_TIME(text):
            return int(datetime.fromisoformat(f"{found[1]}Z").timestamp())
    return None


def _as_dates(cells: Cells) -> Cells:
    """Writes instants as days in UTC or, if they all are midnights somewhere else, as that place's days."""
    seconds = {text: found for text in cells.texts if (found := _seconds(text))}
    times = {each % _WHOLE_DAY for each in seconds.values()}
    one_time = len(times) == 1 or (len(times) == 2 and max(times) - min(times) in (_HOUR, _WHOLE_DAY - _HOUR))
    are_midnights = one_time and not any(time % (_HOUR // 4) for time in times)
    shift = _WHOLE_DAY // 2 - 1 if are_midnights else 0  # to the nearest day
    spelling = "%Y-%m-%d" if are_midnights else "%Y-%m-%d %H:%M"
    days = {text: f"{datetime.fromtimestamp(each + shift, UTC):{spelling}}" for text, each in seconds.items()}
    return cells.mapped(lambda text: days.get(text, text))
