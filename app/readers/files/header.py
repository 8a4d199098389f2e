"""Finds the header among a sheet's first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat

from app.readers import limits
from app.readers.cells import Row, has_digit, tidy
from app.readers.vocabulary import kinds_of, metric_of

HEAD_ROWS = 40  # Microsoft has the longest preamble, of ten lines
_ENOUGH_KNOWN = 2  # one known word may be a title or a cell

is_figure = re.compile(r"[^\w]{0,3}\d[\d.,'’ ]*(?:[eE][+-]?\d+)?[^\w]{0,3}").fullmatch


@dataclass(frozen=True)
class Header:
    position: int  # among the rows that were searched
    names: tuple[str, ...]
    known: int  # how many of the names are in the vocabulary


def find_header(rows: Sequence[Row]) -> Header | None:
    """The row with most known headers or, in an unknown layout, the first that looks like one."""
    texts = [[tidy(cell) for cell in cells[: limits.MAX_COLUMNS + 1]] for _, cells in rows[:HEAD_ROWS]]
    texts = list(map(_with_merged, texts, [[], *texts]))
    known = [_known(row) for row in texts]
    best = max(known, default=0)
    position = known.index(best) if best >= _ENOUGH_KNOWN else _first_full_row(texts)
    return None if position is None else Header(position, tuple(texts[position]), known[position])


def _with_merged(row: list[str], above: list[str]) -> list[str]:
    """A header that is merged over two rows stands in the upper one."""
    if all(row) or not any(map(metric_of, row)) or any(map(is_figure, row)):
        return row
    uppers = chain(above, repeat(""))
    return [text or (upper if kinds_of(upper) else "") for text, upper in zip(row, uppers, strict=False)]


def _known(row: list[str]) -> int:
    figures = sum(1 for text in row if is_figure(text))
    if figures > 1 and not any(kinds_of(text) for text in row[:1]):
        return 0  # a row of results, and most rows are: spare them the look-ups
    kinds = [kinds_of(text) for text in row]
    known = sum(map(bool, kinds))
    # A summary above the table has results too, but says of none which ad or day it is for.
    is_summary = all(metric_of(text) for text, found in zip(row, kinds, strict=True) if found)
    return min(known, _ENOUGH_KNOWN) if is_summary else known


def _first_full_row(texts: list[list[str]]) -> int | None:
    filled = [sum(map(bool, row)) for row in texts]
    usual = Counter(count for count, row in zip(filled, texts, strict=True) if any(map(has_digit, row)))
    widest = max(usual or filled, key=lambda count: (usual[count], count), default=0)
    # A wide sheet may leave its corner empty.
    return next((index for index, count in enumerate(filled) if count >= max(2, widest - 1)), None)
