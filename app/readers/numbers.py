"""Reads the number in one cell, under either decimal mark."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from app.readers.cells import DASHES, Cell, tidy
from app.readers.vocabulary import WORDS, currencies_of
from app.records.arrays import Floats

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
