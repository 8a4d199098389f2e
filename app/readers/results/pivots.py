"""Finds the headings of a compact pivot table, which stand in the ads' column and sum the rows below."""

import numpy as np

from app.readers.cells import Cells, quoted
from app.readers.dates import is_period, stamps_in
from app.readers.results.sums import DIGITS_OF_PROOF, agree, significant_digits, slack
from app.readers.results.totals import Keys
from app.readers.vocabulary import WORDS, key
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal

_MOST_LEVELS = 3  # of headings
_PIVOT_HEADERS = set(map(key, WORDS["row_labels"]))


def find_headings(keys: Keys, figures: Floats) -> list[Flags]:
    """The headings of each level, highest first. `figures` is rows × METRICS.

    Every row must have its place in the pattern, and the sums must be too exact for chance.
    """
    if not keys.names:
        return []
    for depth in range(_MOST_LEVELS, 0, -1):
        levels: list[Flags] = []
        rest, digits = np.ones(len(figures), bool), 0
        while len(levels) < depth and (found := _level(keys, figures, rest, depth - len(levels))):
            levels.append(found[0])
            rest, digits = rest & ~found[0], digits + found[1]
        says_so = key(keys.names[0].header) in _PIVOT_HEADERS
        if len(levels) == depth and digits >= (1 if says_so else DIGITS_OF_PROOF):
            _refuse_dates_among_names(keys.names[0])
            return levels
    return []


def _level(keys: Keys, figures: Floats, among: Flags, depth: int) -> tuple[Flags, int] | None:
    """The rows that each head a block, and the digits that prove it.

    Each of the `depth` levels under a heading comes to the heading's figures once.
    """
    rows = np.flatnonzero(among)
    heads, digits, start = np.zeros(len(figures), bool), 0, 0
    while start < len(rows):
        stated, size = figures[rows[start]], _block_size(figures, rows[start:], depth)
        block = rows[start : start + size + 1]
        if not size or (keys.date and len(set(keys.date.codes[block].tolist())) > 1):
            return None
        # Two ads may be alike, and a row of zeros adds nothing.
        if (figures[block[1:]] > 0).any(axis=1).sum() > depth:
            digits += significant_digits(stated)
        heads[rows[start]] = True
        start += size + 1
    return heads, digits


def _block_size(figures: Floats, rows: np.ndarray, depth: int) -> int:
    """How many rows after the first come to `depth` times its figures, with any zeros at their end."""
    stated, reach = depth * figures[rows[0]], 16
    while True:
        below = np.nan_to_num(figures[rows[1:reach]])
        sums, allowed = below.cumsum(axis=0), slack(below, np.arange(1, len(below) + 1)[:, None])
        if reach >= len(rows) or (sums[-1] > stated + allowed[-1]).any():
            return int(np.flatnonzero(agree(stated, sums, allowed).all(axis=1)).max(initial=-1)) + 1
        reach *= 8


def _refuse_dates_among_names(names: Cells) -> None:
    if names.where(lambda text: is_period(text) and stamps_in(text)).any():
        raise Refusal(
            f"Column {quoted(names.header)} holds both names and dates, as a compact pivot table does. "
            "Show the table in tabular form, so that each has a column of its own."
        )
