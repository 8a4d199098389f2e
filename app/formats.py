"""Money, numbers and periods as text, and typed numbers back again."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from math import floor, log10
from typing import TypeGuard
from zoneinfo import ZoneInfo

from babel import Locale, numbers

from app.records.errors import Refusal
from app.records.results import Period
from app.records.settings import Settings

Number = float | Decimal
ENGLISH = "en"
MISSING = "–"
_LARGEST = 1e20  # far above any real figure. Babel fails on more than 28 digits, decimals included

# By the user's decimal mark: the spellings to try, those with that mark first.
_OTHER_SPELLINGS = {".": ("en_US", "en_IN", "de_DE"), ",": ("de_DE", "en_US", "en_IN")}
_GROUPING_GAP = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_DIGITS = re.compile(r"\d[\d.,]*|[.,]\d+")

# Meta counts these in whole units (an "offset" of 1), whatever minor units they officially have.
WHOLE_BUDGETS = {"CLP", "COP", "CRC", "HUF", "IDR", "ISK", "JPY", "KRW", "PYG", "TWD", "VND"}

_SEVENS, _ONLY_DIGITS = str.maketrans("0123456789", "7" * 10), str.maketrans("", "", "-.")

_locale = lru_cache(maxsize=64)(Locale.parse)


def _can_be_written(value: Number | None) -> TypeGuard[Number]:
    return value is not None and abs(float(value)) < _LARGEST


def _written(plain: str, write: Callable[..., str], *options: object) -> str:
    """Babel is too slow for a page of 500 rows, so it writes one number of each shape: all sevens."""
    return _layout(plain.translate(_SEVENS), write, *options).format(*plain.translate(_ONLY_DIGITS))


@lru_cache(maxsize=4096)
def _layout(sevens: str, write: Callable[..., str], *options: object) -> str:
    return write(Decimal(sevens), *options).replace("7", "{}")


def _as_number(value: Decimal, locale: str) -> str:
    return numbers.format_decimal(value, locale=_locale(locale), decimal_quantization=False)


def _as_typed(value: Decimal, locale: str) -> str:
    return numbers.format_decimal(value, "0.######", _locale(locale))


def _as_percent(value: Decimal, locale: str, places: int) -> str:
    pattern = "#,##0." + "0" * places + "%" if places else "#,##0%"
    return numbers.format_percent(value.scaleb(-2), pattern, _locale(locale))


def _as_money(value: Decimal, locale: str, currency: str, whole: bool) -> str:
    pattern = _locale(locale).currency_formats["standard"].pattern.replace(".00", "") if whole else None
    return numbers.format_currency(value, currency, pattern, _locale(locale), currency_digits=not whole)


def _trimmed(text: str) -> str:
    """The number without an exponent, or zeros after the last decimal."""
    return f"{Decimal(text).normalize():f}"


@lru_cache(maxsize=64)
def minor_digits(currency: str) -> int:
    """The decimal places of a currency: 2 for EUR, 0 for JPY."""
    return numbers.get_currency_precision(currency)


def budget_digits(currency: str) -> int:
    """The decimal places of a budget that the platforms all take."""
    return 0 if currency in WHOLE_BUDGETS else minor_digits(currency)


def number(value: Number | None, locale: str = ENGLISH, places: int = 2) -> str:
    """`1,234.5`, with at most so many decimal places."""
    if not _can_be_written(value):
        return MISSING
    return _written(_trimmed(str(round(float(value), places))), _as_number, locale)


def significant(value: Number | None, locale: str = ENGLISH, digits: int = 3) -> str:
    """`0.0123`, `12.3` or `1,234`: about so many digits, however small the value."""
    if not _can_be_written(value) or value == 0:
        return number(value, locale)
    return number(value, locale, places=max(0, digits - 1 - floor(log10(abs(float(value))))))


def percent(fraction: float | None, locale: str = ENGLISH, places: int = 0) -> str:
    if not _can_be_written(fraction):
        return MISSING
    return _written(f"{Decimal(str(fraction)).scaleb(2):.{places}f}", _as_percent, locale, places)


def chance(probability: float, locale: str = ENGLISH) -> str:
    """A percentage that never claims certainty."""
    if probability > 0.99:
        return ">" + percent(0.99, locale)
    return "<" + percent(0.01, locale) if probability < 0.01 else percent(probability, locale)


def money(value: Number | None, currency: str, locale: str = ENGLISH, *, whole: bool = False) -> str:
    """`€1,234.50`, or `€1,234` if `whole`."""
    if not _can_be_written(value):
        return MISSING
    plain = f"{Decimal(str(value)):.{0 if whole else minor_digits(currency)}f}"
    return _written(plain, _as_money, locale, currency, whole)


def amount(value: Number | None, settings: Settings, locale: str = ENGLISH) -> str:
    """A part of a campaign's budget: money, or a bare count of trials."""
    if settings.goal.is_money:
        return money(value, settings.currency, locale)
    return number(value, locale, places=0)


def typed(value: Number | None, locale: str = ENGLISH) -> str:
    """A value for an input field, which `parse_number` reads back unchanged."""
    if not _can_be_written(value):
        return ""
    return _written(_trimmed(f"{Decimal(str(value)):.6f}"), _as_typed, locale)


def day(value: date, *, year: bool = False) -> str:
    return f"{value.day} {value:%b}" + (f" {value.year}" if year else "")


def moment(stored: datetime, time_zone: str) -> str:
    """A time that was stored in UTC, on the clock of a time zone."""
    local = stored.replace(tzinfo=UTC).astimezone(ZoneInfo(time_zone))
    return f"{day(local, year=True)}, {local:%H:%M}"


def period(value: Period, *, year: bool = False) -> str:
    """`30 Dec`, `18–31 Dec`, `28 Dec – 3 Jan` or `period 4`."""
    if not value.dated:
        return f"period {value.first}" if value.length == 1 else f"periods {value.first}–{value.last}"
    start, end = value.start, value.end
    if start == end:
        return day(end, year=year)
    if (start.year, start.month) == (end.year, end.month):
        return f"{start.day}–{day(end, year=year)}"
    return f"{day(start, year=year and start.year != end.year)} – {day(end, year=year)}"


def count(how_many: float, noun: str, locale: str = ENGLISH) -> str:
    """`1 ad` or `12 ads`."""
    return f"{number(how_many, locale)} {noun}{'' if how_many == 1 else 's'}"


def parse_number(text: str, locale: str = ENGLISH, *, signed: bool = False) -> Decimal:
    """Read a number as the locale writes it, or in a way that allows no doubt."""
    bare = "".join(letter for letter in text if unicodedata.category(letter) != "Sc").strip()
    bare = _GROUPING_GAP.sub("", bare)
    if bare.startswith(("-", "−")) and _DIGITS.fullmatch(bare[1:].strip()):
        if signed:
            return -parse_number(bare[1:], locale)
        raise Refusal(f"“{text.strip()}” is below zero.")
    if _DIGITS.fullmatch(bare):
        mark = numbers.get_decimal_symbol(_locale(locale))
        for spelling in _OTHER_SPELLINGS.get(mark, _OTHER_SPELLINGS["."]):
            with suppress(numbers.NumberFormatError):
                return numbers.parse_decimal(bare, _locale(spelling), strict=True)
    raise Refusal(f"“{text.strip()[:40]}” is not a number.")
