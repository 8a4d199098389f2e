"""Rows as they come from a file, and columns in which each distinct cell is held once.

An export repeats its names and dates thousands of times. Holding each once keeps a large file
small, and lets every rule look at the distinct cells in Python and reach the rows through NumPy.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, islice
from operator import methodcaller
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from app.records.ads import fold
from app.records.arrays import Flags, Ints, numbered

Cell = str | float  # a workbook's fractions stay numbers, so that no decimal mark is in doubt
Codes = NDArray[np.signedinteger]
Row = tuple[int, Sequence[Cell]]  # its number in the file, and its cells
Progress = Callable[[float], None]  # is told what fraction of a file has been read

DASHES = " -–—−"
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff\ud800-\udfff]")
_ODD_SPACE = re.compile(r"(?:[^\S ]|[\x00-\x1f\x7f-\x9f])+")
_ODD_SPACE_IN_NAME = re.compile(r"(?:[^\S \xa0\u3000]|[\x00-\x1f\x7f-\x9f])+")
_SPELLING = re.compile(r"[^\w%/{}]+|_")
_LONGEST_QUOTE = 60
_Item = TypeVar("_Item")
_ROWS_AT_ONCE = 200  # more would outlive the garbage collector's first pass, which doubles the time

has_digit = re.compile(r"\d").search
has_figure = re.compile(r"[1-9]").search  # other than zero


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: Iterator[Row]
    is_text: bool  # so a stray separator can shift a row's cells


def batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    """Cuts lines or rows into lists, since it is far quicker to check many at once."""
    rest = iter(items)
    return iter(lambda: list(islice(rest, _ROWS_AT_ONCE)), [])


def tidy(cell: Cell, *, is_name: bool = False) -> str:
    """A cell as one line of text, without what cannot be seen. A name keeps the spaces that platforms do."""
    text = str(cell)
    if not (text.isascii() and text.isprintable()):
        odd_space = _ODD_SPACE_IN_NAME if is_name else _ODD_SPACE
        text = unicodedata.normalize("NFC", odd_space.sub(" ", _INVISIBLE.sub("", text)))
    return text.strip()


def is_blank(text: str) -> bool:
    return not text.strip(DASHES)


def mostly(texts: Iterable[str], test: Callable[[str], object]) -> bool:
    """Whether at least half of those that are not blank pass the test."""
    passed = [bool(test(text)) for text in texts if not is_blank(text)]
    return 2 * sum(passed) >= len(passed) > 0


def folded(text: str) -> str:
    """The text without case or accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i"))  # Turkish, in capitals
    return "".join(filterfalse(unicodedata.combining, letters))


def key(header: str) -> str:
    """A header without case, accents, spaces or punctuation. A rate's % and / stay."""
    return _SPELLING.sub("", folded(header))


def quoted(text: str) -> str:
    return f"“{text}”" if len(text) <= _LONGEST_QUOTE else f"“{text[:_LONGEST_QUOTE]}…”"


@dataclass(frozen=True, eq=False)
class Cells:
    """One column."""

    header: str
    distinct: Sequence[Cell]
    codes: Codes  # rows; each an index into `distinct`

    @cached_property
    def texts(self) -> list[str]:
        texts = list(map(str, self.distinct))
        together = "".join(texts)
        return list(map(str.strip if together.isascii() and together.isprintable() else tidy, texts))

    @cached_property
    def blank(self) -> Flags:
        return ~self.where(methodcaller("strip", DASHES))

    @cached_property
    def alike(self) -> Ints:
        """Codes that texts share if they differ only in case, spacing or the form of a letter."""
        return numbered(map(fold, self.texts))[self.codes]

    @property
    def has_figures(self) -> bool:
        return any(has_figure(str(cell)) for cell in self.distinct)

    def text(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def where(self, test: Callable[[str], object]) -> Flags:
        """The rows whose text passes the test."""
        return np.fromiter(map(bool, map(test, self.texts)), bool, len(self.texts))[self.codes]

    def take(self, rows: Flags) -> "Cells":
        """The column with only these rows. Distinct cells that none of them has are dropped."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.distinct)) > 0
        distinct = [self.distinct[code] for code in np.flatnonzero(used).tolist()]
        return Cells(self.header, distinct, (np.cumsum(used, dtype=np.int32) - 1)[codes])

    def mapped(self, change: Callable[[str], str]) -> "Cells":
        """The column with each text changed. Texts that become equal are held once."""
        index: dict[str, int] = {}
        codes = [index.setdefault(change(text), len(index)) for text in self.texts]
        return Cells(self.header, list(index), np.array(codes, np.int32)[self.codes])


def grouped(keys: Sequence[Codes], rows: int) -> tuple[Ints, Ints]:
    """Groups the rows that agree in every key, in order of appearance.

    Returns each row's group, and each group's first row.
    """
    group = np.zeros(rows, np.int64)
    for key in keys:
        size = int(key.max(initial=0)) + 1
        if int(group.max(initial=0)) * size >= 2**62:
            group = np.unique(group, return_inverse=True)[1]
        group = group * size + key
    _, firsts, group = np.unique(group, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order)[group], firsts[order]


def differing(values: np.ndarray, keys: Sequence[Codes]) -> Flags:
    """The rows whose value is not that of the first row with the same keys."""
    group, firsts = grouped(keys, len(values))
    return np.asarray(values != values[firsts][group])


def tells_apart(values: np.ndarray, keys: Sequence[Codes], rows: Flags) -> bool:
    """Whether some of those rows have different values although they agree in every key."""
    return bool(differing(values[rows], [each[rows] for each in keys]).any())


def anywhere(flags: Sequence[Flags], rows: int) -> Flags:
    return np.any(flags, axis=0) if flags else np.zeros(rows, bool)


def everywhere(flags: Sequence[Flags], rows: int) -> Flags:
    return np.all(flags, axis=0) if flags else np.ones(rows, bool)
