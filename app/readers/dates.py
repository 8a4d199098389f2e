"""Finds dates, ranges and period numbers in text."""

import calendar
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache, lru_cache
from pathlib import PurePath

from app.readers.cells import folded, has_digit
from app.readers.reading import DateOrder
from app.readers.vocabulary import TIME_KINDS, WORDS, kinds_of
from app.records.results import Period

YEARS = range(1990, 2100)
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
_NUMBERED = re.compile(r"(?:[^\W\d]{1,14}\.? ?|#)?(\d{1,6})(?:\.0+)?(?:[eE]\+?0+)?")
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
    """From the start of the first date to the end of the last."""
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
        for match, stamp in list(_matches(spelling, text)):
            found[match.start()] = stamp
            text = text[: match.start()] + "\0" * len(match[0]) + text[match.end() :]
    return _sharing_a_year([found[start] for start in sorted(found)])


def _matches(spelling: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], Stamp]]:
    position = 0
    while match := spelling.search(text, position):
        stamp = _stamp(match.groupdict())
        position = match.end() if stamp else match.start() + 1
        if stamp:
            yield match, stamp


def _stamp(parts: dict[str, str]) -> Stamp | None:
    year = int(parts["year"]) if "year" in parts else None
    if year is not None and year < 100:
        year += 2000
    if "first" in parts:
        return Stamp(year, int(parts["second"]), int(parts["first"]), parts["mark"])
    if "week" in parts:
        return _iso_week(year or 0, int(parts["week"]))
    if "quarter" in parts:
        return _quarter(year or 0, int(parts["quarter"]))
    month = _month_named(parts["name"]) if "name" in parts else int(parts["month"])
    return None if month is None else Stamp(year, month, int(parts["day"]) if "day" in parts else None)


def _iso_week(year: int, week: int) -> Stamp | None:
    try:
        monday = date.fromisocalendar(year, week, 1)
    except ValueError:
        return None
    return Stamp(monday.year, monday.month, monday.day, days=7)


def _quarter(year: int, quarter: int) -> Stamp:
    months = range(3 * quarter - 2, 3 * quarter + 1)
    return Stamp(year, months[0], 1, days=sum(calendar.monthrange(year, month)[1] for month in months))


def _sharing_a_year(stamps: list[Stamp]) -> tuple[Stamp, ...]:
    """In "28 December – 3 January 2027", the year is written once."""
    if len(stamps) == 2 and stamps[0].year is None and stamps[1].year:
        stamps[0] = replace(stamps[0], year=stamps[1].year - (stamps[0].month > stamps[1].month))
    return tuple(stamps)


def _month_named(name: str) -> int | None:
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
    found = _NUMBERED.fullmatch(text)
    return int(found[1]) if found else None


def is_period(text: str) -> bool:
    """Whether a text that might be a name is a date, or the number of a day or a week."""
    words = re.sub(r"[\d\s.#]+$", "", text)
    if period_number(text) is not None and (not words or TIME_KINDS & set(kinds_of(words))):
        return True
    return bool(stamps_in(text)) and bool(has_digit(text)) and len(text) <= _LONGEST_PERIOD


def stated_range(titles: Sequence[str], filename: str) -> tuple[Stamp, ...]:
    """The first and last day that the title names or, failing that, the file's name."""
    lines = [_dated(_MADE.sub("", folded(title))) for title in titles]
    name = _dated(_DOWNLOAD_TIME.sub("", PurePath(filename).stem))
    together = tuple(stamp for stamps in lines for stamp in stamps)
    ranges = (stamps for stamps in (*lines, together, name) if len(stamps) == 2)
    return next(ranges, None) or next((stamps for stamps in (together, name) if len(stamps) == 1), ())


def _dated(text: str) -> tuple[Stamp, ...]:
    """Of two ranges that are compared, a report names its own first."""
    stamps = tuple(stamp for stamp in stamps_in(text) if stamp.year and stamp.orders)
    return stamps[:2] if len(stamps) == 4 else stamps
