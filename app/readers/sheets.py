"""Turns a file's bytes into sheets of rows, finds the header, and loads the rows under it into columns."""

import csv
import heapq
import io
import re
import struct
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice, repeat, zip_longest
from operator import itemgetter

import numpy as np

from app.readers import reading
from app.readers.cells import (
    Cell,
    Cells,
    Progress,
    Row,
    Sheet,
    batches,
    has_digit,
    has_figure,
    is_blank,
    key,
    mostly,
    quoted,
    tidy,
)
from app.readers.reading import LIMITS, Limits, NoResults, Remarks
from app.readers.vocabulary import WORDS, classify, headed_as, kinds_of, metric_of
from app.records.arrays import Flags, Ints
from app.records.errors import Refusal
from app.records.results import METRICS

_WITH_ACCENT = re.compile(rb"(?<![^\d,;\t\r\n])[^\d,;\t\r\n\0\x80-\xff]*+[^\d,;\t\r\n]+").finditer
_MOST_JUDGED = 5_000  # lines, and words
# What platforms and spreadsheets write. Left to choose among all, chardet finds rare ones in a single word.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman", "big5", "gb18030"),
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, *range(1250, 1259))),
)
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
_NO_TABLE = "This file is {}. Save or export it as CSV or XLSX."
SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 100_000  # holds the titles, the header and some rows of the widest export
_NO_FIT = (-1, 0)
_FEWEST_CELLS = 3  # that show a line to be a row; a note may well hold one comma
_QUOTED_WHOLE = re.compile(r'"((?:[^"]++|"")*+)"\s*').fullmatch
HEAD_ROWS = 40  # Microsoft has the longest preamble, of ten lines
_ENOUGH_KNOWN = 2  # one known word may be a title or a cell

is_figure = re.compile(r"[^\w]{0,3}\d[\d.,'’ ]*(?:[eE][+-]?\d+)?[^\w]{0,3}").fullmatch


def open_sheets(raw: bytes, most: Limits = LIMITS, progress: Progress = lambda _: None) -> list[Sheet]:
    if len(raw) > most.bytes:
        raise reading.too_large(f"{most.bytes / reading.MEGABYTE:g} MB")
    if raw.startswith(b"PK\x03\x04") and b"[Content_Types].xml" in raw:
        from app.readers.workbooks import open_workbook  # openpyxl is slow to load

        return open_workbook(raw, most, progress)
    if not raw or raw.isspace():
        raise NoResults("The file is empty.")
    if what := next((what for start, what in _OTHER_FORMATS.items() if raw.startswith(start)), None):
        raise Refusal(_NO_TABLE.format(what))
    return [split_lines(chain.from_iterable(_chunks(raw, most.rows, progress)))]


def _encoding(raw: bytes) -> str:
    if not (sample := _telling_part(raw)):
        return "utf-8"
    import chardet  # slow to load

    if (encoding := chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]) is None:
        raise Refusal(_NO_TABLE.format("not a table"))
    return encoding


def _telling_part(raw: bytes) -> bytes:
    """The words with accents, each once. Given a whole table, chardet reads “café” as Greek."""
    if b"\0" in raw[:SAMPLE_CHARACTERS]:  # UTF-16, which cannot be cut up as bytes
        return raw[:SAMPLE_CHARACTERS]
    lines = b"".join(islice((line for line in io.BytesIO(raw) if not line.isascii()), _MOST_JUDGED))
    return b" ".join(dict.fromkeys(found[0] for found in islice(_WITH_ACCENT(lines), _MOST_JUDGED)))


def _chunks(raw: bytes, most_lines: int, progress: Progress) -> Iterator[list[str]]:
    """The text's lines, some hundreds at a time."""
    text = io.TextIOWrapper(io.BytesIO(raw), _encoding(raw), errors="replace", newline="")
    lines_left = most_lines
    while chunk := text.read(_CHUNK):
        chunk += text.readline(reading.MAX_LINE_LENGTH - _CHUNK)
        if len(chunk) == reading.MAX_LINE_LENGTH:
            raise reading.too_large(f"{reading.MAX_LINE_LENGTH:,} characters in one line")
        lines = io.StringIO(chunk, newline="").readlines()
        if (lines_left := lines_left - len(lines)) < 0:
            raise reading.too_large(f"{most_lines:,} lines")
        yield lines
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
    rows = _rows(_unwrapped(lines, separator, width), separator, width)
    return Sheet(name, chain.from_iterable(rows), is_text=True)


def _fit(sample: str, separator: str) -> tuple[int, int]:
    """The numbers of known and of all headers that a separator brings out. The right one has most."""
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
        is_row = whole and whole[1].count(separator) >= width - 1
        return whole[1].replace('""', '"') + "\n" if whole and is_row else line

    def is_wrapped(batch: list[str]) -> bool:
        return '"' in map(itemgetter(0), batch) or (separator == "," and ";" in "".join(batch))

    return chain.from_iterable(map(unwrap, batch) if is_wrapped(batch) else batch for batch in batches(lines))


def _rows(lines: Iterable[str], separator: str, width: int) -> Iterator[Iterable[Row]]:
    # Unless strict, a stray quote would swallow the rows after it without a word.
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    numbers = count(1)
    try:
        for batch in batches(zip(numbers, rows, strict=False)):
            widths = set(map(len, map(itemgetter(1), batch)))
            if max(widths) > reading.MAX_COLUMNS:
                raise reading.too_large(f"{reading.MAX_COLUMNS:,} columns")
            for number, cells in batch if min(widths) < width else ():
                if len(cells) < width and _fits_another_separator(separator.join(cells), width):
                    raise Refusal(f"Row {number} has another separator than the header. Use one throughout.")
            yield batch
    except csv.Error as error:
        raise Refusal(
            f"Row {next(numbers) - 1} has a quotation mark that is not closed, or a cell of endless "
            "length. Mend that row, or download the file again."
        ) from error


def _fits_another_separator(line: str, width: int) -> bool:
    """Whether a line is a row under another separator. It would otherwise pass for a note."""
    splits = (line.split(separator) for separator in SEPARATORS)
    return any(len(cells) == width and sum(1 for cell in cells if is_figure(cell)) > 1 for cells in splits)


@dataclass(frozen=True)
class Header:
    position: int  # among the rows that were searched
    names: tuple[str, ...]
    known: int  # how many of the names are in the vocabulary


def find_header(rows: Sequence[Row]) -> Header | None:
    """The row with most known headers or, in an unknown layout, the first that looks like one."""
    texts = [[tidy(cell) for cell in cells[: reading.MAX_COLUMNS + 1]] for _, cells in rows[:HEAD_ROWS]]
    texts = list(map(_with_merged, texts, [[], *texts]))
    known = [_known(row) for row in texts]
    best = max(known, default=0)
    position = known.index(best) if best >= _ENOUGH_KNOWN else _first_full_row(texts)
    return None if position is None else Header(position, tuple(texts[position]), known[position])


def _with_merged(row: list[str], above: list[str]) -> list[str]:
    """Fills a header's gaps from the row above, where a cell that is merged over both has its text."""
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


SAMPLE_ROWS = 200
SOURCE = "\0source column"  # what a wide sheet calls the column for `Table.sources`; no file has this header
_CELLS_SEARCHED = 12_000  # for varied rows
_LONG_ID = 12  # digits
_MOST_TEXT_COLUMNS = 12  # unknown ones, kept to explain repeated rows


@dataclass(frozen=True, eq=False)
class Table:
    samples: dict[str, list[Cell]]  # some cells of every column, by header
    columns: dict[str, Cells]  # the columns that may matter, in full
    numbers: Ints  # rows; as the file counts them
    short: Flags  # rows; with fewer cells than the header
    remarks: Remarks
    sources: Cells | None  # in a wide sheet, the column that each row came from
    titles: Sequence[str] = ()  # the lines above the header
    summary: Sequence[tuple[str, Cell]] = ()  # the labelled figures above and below the table
    _by_kind: dict[str, list[Cells]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def file_rows(self) -> int:
        """The number of rows in the file. A wide sheet's row becomes several here."""
        return int(np.count_nonzero(np.diff(self.numbers, prepend=-1)))

    def take(self, rows: Flags) -> "Table":
        return replace(
            self,
            columns={header: cells.take(rows) for header, cells in self.columns.items()},
            numbers=self.numbers[rows],
            short=self.short[rows],
            sources=self.sources and self.sources.take(rows),
        )

    def with_columns(self, *columns: Cells) -> "Table":
        """Each is added, or replaces the column that has its header."""
        return replace(self, columns=self.columns | {cells.header: cells for cells in columns})

    def of_kind(self, *kinds: str) -> list[Cells]:
        """The columns whose header is in these lists of the vocabulary, best first."""
        for kind in set(kinds) - self._by_kind.keys():
            found = [cells for cells in self.columns.values() if kind in kinds_of(cells.header)]
            self._by_kind[kind] = sorted(found, key=lambda cells: kinds_of(cells.header)[kind])
        return [cells for kind in kinds for cells in self._by_kind[kind]]

    def place(self, cells: Cells, rows: Flags) -> str:
        """The cell in the first of those rows and where it is, to start a sentence with."""
        row = int(rows.argmax())
        header = self.sources.text(row) if self.sources else cells.header
        return f"{quoted(cells.text(row))} in row {self.numbers[row]}, column {quoted(header)},"

    def refuse(self, cells: Cells, faulty: Flags, fault: str) -> None:
        if faulty.any():
            raise Refusal(f"{self.place(cells, faulty)} {fault}.")


def load_table(
    names: Sequence[str], rows: Iterator[Row], wanted: Collection[str], most: Limits, remarks: Remarks
) -> Table:
    """Loads the columns that are known, `wanted` or hold names. Of the rest, a sample is enough."""
    headers = _distinct_headers(names)
    head = list(islice(rows, max(SAMPLE_ROWS, _CELLS_SEARCHED // len(headers))))
    if not head:
        raise NoResults("The file has a header, but no rows under it.")
    samples = _samples(headers, head)
    kept = _worth_keeping(samples, {key(header) for header in (*wanted, *WORDS["total"], SOURCE)})
    coders = {headers.index(header): defaultdict[Cell, int](count().__next__) for header in kept}
    codes = {at: array("i") for at in coders}
    numbers, widths = array("q"), array("h")
    for batch in batches(chain(head, rows)):
        lines = [cells for _, cells in batch]
        numbers.fromlist([number for number, _ in batch])
        widths.fromlist(list(map(len, lines)))
        if len(numbers) > most.rows or len(numbers) * len(headers) > most.cells:
            raise reading.too_large(f"{most.rows:,} rows or {most.cells:,} cells")
        by_column = list(zip_longest(*lines, fillvalue=""))
        by_column += [("",) * len(batch)] * (len(headers) - len(by_column))
        for at, coder in coders.items():  # most of a large file's time, so no step in Python for a cell
            codes[at].frombytes(struct.pack(f"{len(batch)}i", *map(coder.__getitem__, by_column[at])))
        if sum(map(len, coders.values())) > reading.MAX_DISTINCT:
            raise reading.too_large(f"{reading.MAX_DISTINCT:,} different cells")
    columns = {headers[at]: Cells(headers[at], [*coders[at]], np.asarray(codes[at])) for at in coders}
    samples.pop(SOURCE, None)
    sources = columns.pop(SOURCE, None)
    return Table(samples, columns, np.array(numbers), np.array(widths) < len(headers), remarks, sources)


def _samples(headers: list[str], head: list[Row]) -> dict[str, list[Cell]]:
    """Each column's cells in the first rows and, as most of an export's ads may be idle, the most varied."""
    first, later = head[: SAMPLE_ROWS // 2], head[SAMPLE_ROWS // 2 :]
    varied = heapq.nlargest(SAMPLE_ROWS // 2, later, key=lambda row: len(set(row[1])))
    columns = zip_longest(headers, *(cells[: len(headers)] for _, cells in first + varied), fillvalue="")
    return {str(header): cells for header, *cells in columns}


def _distinct_headers(names: Sequence[str]) -> list[str]:
    """A name for each column. A repeated header is numbered, and so no longer known."""
    seen: Counter[str] = Counter()
    headers: dict[str, None] = {}
    for index, name in enumerate(names, 1):
        header = name = name or f"Column {index}"
        while header in headers:
            seen[name] += 1
            header = f"{name} (copy {seen[name]})"
        headers[header] = None
    return list(headers)


def _worth_keeping(samples: dict[str, list[Cell]], wanted: set[str]) -> list[str]:
    """The headers to load. The first may label totals, and a sample may miss a rare metric's figures."""
    missing = set(METRICS) - set(map(metric_of, samples))
    kept = {each for each in samples if kinds_of(each) or key(each) in wanted}
    kept |= {each for each in samples if classify("header", each) in missing}
    kept.update([each for each in headed_as("roas", samples) if has_figure(str(samples[each]))][:1])
    texts = (header for header, cells in samples.items() if header not in kept and holds_names(header, cells))
    kept |= {next(iter(samples)), *islice(texts, _MOST_TEXT_COLUMNS)}
    return [header for header in samples if header in kept]


def holds_names(header: str, cells: Sequence[Cell]) -> bool:
    return holds_text(cells) or holds_ids(header, cells)


def holds_ids(header: str, cells: Sequence[Cell]) -> bool:
    digits = [text for cell in cells[:SAMPLE_ROWS] if has_digit(text := str(cell).strip("[] "))]
    are_long = bool(digits) and all(text.isdecimal() and len(text) >= _LONG_ID for text in digits)
    return are_long or classify("header", header) == "id"


def holds_text(cells: Iterable[Cell]) -> bool:
    """Whether a column is mostly words or dates, rather than figures."""
    texts = [text for text in map(tidy, set(cells)) if not is_blank(text)]
    return bool(texts) and not mostly(texts, lambda text: is_figure(text) and text.count(".") != 2)
