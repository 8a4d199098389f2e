"""Splits lines of text into cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from operator import itemgetter

from app.readers import limits
from app.readers.cells import ROWS_AT_ONCE, Row, Sheet, batches
from app.readers.files.header import HEAD_ROWS, find_header, is_figure
from app.records.errors import Refusal

SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 100_000  # holds the titles, the header and some rows of the widest export
_NO_FIT = (-1, 0)
_FEWEST_CELLS = 3  # that show a line to be a row; a note may well hold one comma
_QUOTED_WHOLE = re.compile(r'"((?:[^"]++|"")*+)"\s*').fullmatch


def split_lines(lines: Iterator[str], name: str = "") -> Sheet:
    head, size = [], 0
    while size < SAMPLE_CHARACTERS and (line := next(lines, "")):
        head.append(line)
        size += len(line)
    sample = "".join(head)[:SAMPLE_CHARACTERS]
    fits = {each: _fit(sample, each) if each in sample else _NO_FIT for each in SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    width = max(fits[separator][1], _FEWEST_CELLS)
    if fits[separator] == _NO_FIT:  # typed by hand, with spaces
        separator = " "
    return Sheet(name, chain.from_iterable(_rows(chain(head, lines), separator, width)), is_text=True)


def _fit(sample: str, separator: str) -> tuple[int, int]:
    """The right separator is the one that brings out a header."""
    lines = _unwrapped(io.StringIO(sample, newline=""), separator, _FEWEST_CELLS)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header = find_header([(0, list(cells)) for cells in islice(rows, HEAD_ROWS)])
    return (header.known, len(header.names)) if header else _NO_FIT


def _unwrapped(lines: Iterable[str], separator: str, width: int) -> Iterator[str]:
    """Undoes a save by an Excel that expected semicolons, and so took each line for one cell."""

    def unwrap(line: str) -> str:
        if separator == "," and line.endswith((";", ";\n", ";\r", ";\r\n")):
            line = line.rstrip(";\r\n") + "\n"
        whole = line[0] == '"' and _QUOTED_WHOLE(line)
        return (
            whole[1].replace('""', '"') + "\n" if whole and whole[1].count(separator) >= width - 1 else line
        )

    def is_wrapped(batch: list[str]) -> bool:
        return '"' in map(itemgetter(0), batch) or (separator == "," and ";" in "".join(batch))

    return chain.from_iterable(map(unwrap, batch) if is_wrapped(batch) else batch for batch in batches(lines))


def _rows(lines: Iterable[str], separator: str, width: int) -> Iterator[Iterable[Row]]:
    # Unless strict, a stray quote would swallow the rows after it without a word.
    rows = csv.reader(
        _unwrapped(lines, separator, width), delimiter=separator, skipinitialspace=True, strict=True
    )
    for first in count(1, ROWS_AT_ONCE):
        batch: list[list[str]] = []
        try:
            batch.extend(islice(rows, ROWS_AT_ONCE))
        except csv.Error as error:
            raise Refusal(
                f"Row {first + len(batch)} has a quotation mark that is not closed, or a cell of endless "
                "length. Mend that row, or download the file again."
            ) from error
        if not batch:
            return
        if max(map(len, batch)) > limits.MAX_COLUMNS:
            raise limits.too_large(f"{limits.MAX_COLUMNS:,} columns")
        for number, cells in enumerate(batch, first) if min(map(len, batch)) < width else ():
            if len(cells) < width and _fits_another_separator(separator.join(cells), width):
                raise Refusal(f"Row {number} has another separator than the header. Use one throughout.")
        yield enumerate(batch, first)


def _fits_another_separator(line: str, width: int) -> bool:
    """Such a row has no figures where they belong, and would pass for a note."""
    splits = (line.split(separator) for separator in SEPARATORS)
    return any(len(cells) == width and sum(1 for cell in cells if is_figure(cell)) > 1 for cells in splits)
