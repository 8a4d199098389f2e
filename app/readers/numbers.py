"""Reads the number in one cell, under either decimal mark."""

import math
import re
import unicodedata

from app.readers.cells import DASHES, Cell, tidy
from app.readers.vocabulary import WORDS, currencies_of

UNREADABLE = math.inf
BLANK = -math.inf
_LONGEST_FIGURE = 60

# The same under either mark, or plainly written with a point: nearly every cell of most files.
_PLAIN = re.compile(r"[0-9]{1,15}(\.(?:[0-9]{1,2}|[0-9]{4,20}))?").fullmatch
_AS_TEXT = re.compile(r"""^(?:'|=")|(?<=\d)"$""")  # how a spreadsheet is kept from converting a cell
_WITH_UNIT = re.compile(
    r"([+-]?) ?([^\d\s.,+-]{1,4}(?:(?<=[a-z])\.)?)? ?"  # a sign, and a unit such as $ or Rs.
    r"([+-]?[\d.,'’ ]*(?:\d[eE][+-]?\d{1,3})?)(?:,-)? ?(\D{0,5})"  # the number, and a unit after it
)


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two before the last are Indian: 12,34,567.
    groups = rf"[1-9]\d{{0,2}}(?P<by>[{thousands} '’])(?:(?:\d{{3}}(?P=by))*|(?:\d\d(?P=by))+)\d{{3}}"
    return re.compile(rf"[+-]?(?:(?:\d+|{groups})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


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


def readings(cell: Cell, is_money: bool = False) -> tuple[float, float]:
    """A cell's value with a decimal point, and with a decimal comma."""
    if not isinstance(cell, str):
        return (cell, cell) if math.isfinite(cell) else (UNREADABLE, UNREADABLE)
    if plain := _PLAIN(cell):
        value = float(cell)
        return value, UNREADABLE if plain[1] else value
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
