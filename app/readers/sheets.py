"""Turns a file’s bytes into sheets of rows, and finds the header among them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice, repeat
from operator import itemgetter

from app.readers import limits
from app.readers.cells import ROWS_AT_ONCE, Progress, Row, Sheet, batches, has_digit, tidy
from app.readers.limits import Limits
from app.readers.reading import NoResults
from app.readers.vocabulary import kinds_of, metric_of
from app.records.errors import Refusal

_FROM_ACCENT = re.compile(rb"[\x80-\xff][^\r\n]*").finditer
_WORDS = re.compile(rb"[^,;\t\r\n]+").findall
_ASCII_TAIL = re.compile(rb"[ -~]*\Z").findall
_LINES_TO_JUDGE = 2_000
# Code pages of DOS, which chardet can prefer to Windows-1252 for words in capitals. The common ones stay.
_RARE_ENCODINGS = [f"cp{page}" for page in (737, 775, 855, 856, *range(860, 866), 869)]
_LEADING_WORDS = re.compile(r'^([^\d"]*[^\d"\s])(?= +\d)').sub
_CHUNK = 50_000  # characters
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"PK\x03\x04": "an archive, an OpenDocument or Numbers sheet, or damaged",
    b"%PDF": "a PDF",
    b"\x1f\x8b": "compressed with gzip",
    b"<": "a web page or XML",
    b"{": "JSON",
    b"[{": "JSON",
}
SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 100_000  # holds the titles, the header and some rows of the widest export
_NO_FIT = (-1, 0)
_FEWEST_CELLS = 3  # that show a line to be a row; a note may well hold one comma
_QUOTED_WHOLE = re.compile(r'"((?:[^"]++|"")*+)"\s*').fullmatch
HEAD_ROWS = 40  # Microsoft has the longest preamble, of ten lines
_ENOUGH_KNOWN = 2  # one known word may be a title or a cell

is_figure = re.compile(r"[^\w]{0,3}\d[\d.,'’ ]*(?:[eE][+-]?\d+)?[^\w]{0,3}").fullmatch


def open_sheets(raw: bytes, most: Limits, progress: Progress) -> list[Sheet]:
    if len(raw) > most.bytes:
        raise limits.too_large(f"{most.bytes / limits.MEGABYTE:g} MB")
    if raw.startswith(b"PK\x03\x04") and b"[Content_Types].xml" in raw:
        from app.readers.workbooks import open_workbook  # openpyxl is slow to load

        return open_workbook(raw, most, progress)
    if not raw or raw.isspace():
        raise NoResults("The file is empty.")
    if what := next((what for start, what in _OTHER_FORMATS.items() if raw.startswith(start)), None):
        raise _not_a_table(what)
    if max(raw.count(b"\n"), raw.count(b"\r")) > most.rows:
        raise limits.too_large(f"{most.rows:,} lines")
    return [split_lines(chain.from_iterable(_chunks(raw, _encoding(raw), progress)))]


def _not_a_table(what: str) -> Refusal:
    return Refusal(f"This file is {what}. Save or export it as CSV or XLSX.")


def _encoding(raw: bytes) -> str:
    if not (words := _telling_part(raw)):
        return "utf-8"
    import chardet  # slow to load

    if (encoding := chardet.detect(words, exclude_encodings=_RARE_ENCODINGS)["encoding"]) is None:
        raise _not_a_table("not a table")
    return encoding


def _telling_part(raw: bytes) -> bytes:
    """The words with accents, each once. Among thousands of digits, chardet takes a lone ä for Greek."""
    if b"\0" in raw[:SAMPLE_CHARACTERS]:  # UTF-16, which cannot be cut up as bytes
        return raw[:SAMPLE_CHARACTERS]
    accented = (at for at in range(0, len(raw), _CHUNK) if not raw[at : at + _CHUNK].isascii())
    found = islice(_FROM_ACCENT(raw, 0, max(accented, default=0) + 2 * _CHUNK), _LINES_TO_JUDGE)
    lines = (
        _ASCII_TAIL(raw[max(each.start() - 30, 0) : each.start()])[0] + each[0][:_CHUNK] for each in found
    )
    words = (word for line in lines for word in _WORDS(line.translate(None, b"0123456789")))
    return b" ".join(dict.fromkeys(word for word in words if not word.isascii()))


def _chunks(raw: bytes, encoding: str, progress: Progress) -> Iterator[Iterable[str]]:
    """The text's lines, some hundreds at a time."""
    text = io.TextIOWrapper(io.BytesIO(raw), encoding, errors="replace", newline="")
    while chunk := text.read(_CHUNK):
        rest = text.readline(limits.MAX_LINE_LENGTH - _CHUNK)
        if len(chunk + rest) == limits.MAX_LINE_LENGTH:
            raise limits.too_large(f"{limits.MAX_LINE_LENGTH:,} characters in one line")
        yield io.StringIO(chunk + rest, newline="")
        progress(text.buffer.tell() / len(raw))


def split_lines(lines: Iterator[str], name: str = "") -> Sheet:
    head, size = [], 0
    while size < SAMPLE_CHARACTERS and (line := next(lines, "")):
        head.append(line)
        size += len(line)
    sample = "".join(head)[:SAMPLE_CHARACTERS]
    fits = {each: _fit(sample, each) if each in sample else _NO_FIT for each in SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    width = max(fits[separator][1], _FEWEST_CELLS)
    lines = chain(head, lines)
    if fits[separator] == _NO_FIT:  # typed by hand, with spaces
        separator = " "
        if all(line.rstrip()[-1].isdigit() for line in head if line.strip()):  # no header parts the words
            lines = (_LEADING_WORDS(r'"\1"', line) for line in lines)
    return Sheet(name, chain.from_iterable(_rows(lines, separator, width)), is_text=True)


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
