"""Loads the rows under a header into columns."""

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice, zip_longest

import numpy as np

from app.readers import limits
from app.readers.cells import Cell, Cells, Row, batches, has_digit, is_blank, quoted, tidy
from app.readers.limits import Limits
from app.readers.reading import NoResults, Remarks
from app.readers.sheets import is_figure
from app.readers.vocabulary import WORDS, classify, key, kinds_of, metric_of
from app.records.arrays import Flags, Ints
from app.records.results import METRICS

SAMPLE_ROWS = 200
SOURCE = "\0source column"  # what a wide sheet calls the column for `Table.sources`; no file has this header
_CELLS_SEARCHED = 12_000  # for varied rows
_LONG_ID = 12  # digits
_MOST_TEXT_COLUMNS = 12  # unknown ones, kept to explain repeated rows


@dataclass(frozen=True, eq=False)
class Table:
    titles: tuple[str, ...]  # the lines above the header
    samples: dict[str, list[Cell]]  # some cells of every column, by header
    columns: dict[str, Cells]  # the columns that may matter, in full
    numbers: Ints  # rows; as the file counts them
    short: Flags  # rows; with fewer cells than the header
    sources: Cells | None = None  # in a wide sheet, the column that each row came from
    remarks: Remarks = field(default_factory=Remarks)
    summary: Sequence[tuple[str, Cell]] = ()  # the labelled figures above and below the table
    _by_kind: dict[str, list[Cells]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def file_rows(self) -> int:
        """A wide sheet's row becomes several here."""
        return int(np.count_nonzero(np.diff(self.numbers, prepend=-1)))

    def take(self, rows: Flags) -> "Table":
        if rows.all():
            return self
        return replace(
            self,
            columns={header: cells.take(rows) for header, cells in self.columns.items()},
            numbers=self.numbers[rows],
            short=self.short[rows],
            sources=self.sources and self.sources.take(rows),
        )

    def of_kind(self, kind: str) -> list[Cells]:
        """The columns whose header is in one list of the vocabulary, best first."""
        if kind not in self._by_kind:
            found = [cells for cells in self.columns.values() if kind in kinds_of(cells.header)]
            self._by_kind[kind] = sorted(found, key=lambda cells: kinds_of(cells.header)[kind])
        return self._by_kind[kind]

    def place(self, cells: Cells, row: int) -> str:
        """A cell and where it is, to start a sentence with."""
        header = self.sources.text(row) if self.sources else cells.header
        return f"{quoted(cells.text(row))} in row {self.numbers[row]}, column {quoted(header)},"


@dataclass(frozen=True, eq=False)
class Source:
    """A table that can be looked at before it is loaded."""

    titles: Sequence[str]
    samples: dict[str, list[Cell]]  # of every column, by header
    rows: Iterator[Row]
    remarks: Remarks = field(default_factory=Remarks)
    summary: Sequence[tuple[str, Cell]] = ()  # it grows as the rows are loaded

    @classmethod
    def of(cls, titles: Sequence[str], names: Sequence[str], rows: Iterator[Row]) -> "Source":
        """The sample has the first rows and, as most of an export's ads may be idle, the most varied."""
        headers = _distinct_headers(names)
        head = list(islice(rows, max(SAMPLE_ROWS, _CELLS_SEARCHED // len(headers))))
        if not head:
            raise NoResults("The file has a header, but no rows under it.")
        first, later = head[: SAMPLE_ROWS // 2], head[SAMPLE_ROWS // 2 :]
        varied = heapq.nlargest(SAMPLE_ROWS // 2, later, key=lambda row: len(set(row[1])))
        columns = zip(
            *([*cells, *[""] * (len(headers) - len(cells))] for _, cells in first + varied), strict=False
        )
        return cls(titles, dict(zip(headers, map(list, columns), strict=False)), chain(head, rows))

    def load(self, wanted: Collection[str], most: Limits) -> Table:
        """Loads the columns that are known, `wanted` or hold names. Of the rest, a sample is enough."""
        headers, samples = list(self.samples), dict(self.samples)
        kept = _worth_keeping(samples, {key(header) for header in (*wanted, *WORDS["total"], SOURCE)})
        coders = {
            at: defaultdict[Cell, int](count().__next__) for at, each in enumerate(headers) if each in kept
        }
        codes: dict[int, list[np.ndarray]] = {at: [] for at in coders}
        numbers, widths = array("q"), array("h")
        for batch in batches(self.rows):
            places, lines = zip(*batch, strict=True)
            numbers.extend(places)
            if len(numbers) > most.rows or len(numbers) * len(headers) > most.cells:
                raise limits.too_large(f"{most.rows:,} rows or {most.cells:,} cells")
            widths.extend(map(len, lines))
            by_column = list(zip_longest(*lines, fillvalue=""))
            by_column += [("",) * len(batch)] * (len(headers) - len(by_column))
            for at, coder in coders.items():
                codes[at].append(np.fromiter(map(coder.__getitem__, by_column[at]), np.int32, len(batch)))
            if sum(map(len, coders.values())) > limits.MAX_DISTINCT:
                raise limits.too_large(f"{limits.MAX_DISTINCT:,} different cells")
        columns = {
            headers[at]: Cells(headers[at], [*coders[at]], np.concatenate(codes.pop(at))) for at in coders
        }
        samples.pop(SOURCE, None)
        short, sources = np.array(widths) < len(headers), columns.pop(SOURCE, None)
        return Table(
            (*self.titles,), samples, columns, np.array(numbers), short, sources, self.remarks, self.summary
        )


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


def _worth_keeping(samples: dict[str, list[Cell]], wanted: set[str]) -> set[str]:
    """The first column labels total rows. And a sample may not show that a rare metric has figures."""
    missing = set(METRICS) - set(map(metric_of, samples))
    known = {
        each
        for each in samples
        if kinds_of(each) or key(each) in wanted or classify("header", each) in missing
    }
    texts = (
        header for header, cells in samples.items() if header not in known and holds_names(header, cells)
    )
    return {next(iter(samples)), *known, *islice(texts, _MOST_TEXT_COLUMNS)}


def holds_names(header: str, cells: Sequence[Cell]) -> bool:
    return holds_text(cells) or holds_ids(header, cells)


def holds_ids(header: str, cells: Sequence[Cell]) -> bool:
    digits = [text for cell in cells[:SAMPLE_ROWS] if has_digit(text := str(cell).strip("[] "))]
    are_long = bool(digits) and all(text.isdecimal() and len(text) >= _LONG_ID for text in digits)
    return are_long or classify("header", header) == "id"


def holds_text(cells: Iterable[Cell]) -> bool:
    """Whether a column is mostly words or dates, rather than figures."""
    texts = [text for text in map(tidy, set(cells)) if not is_blank(text)]
    figures = sum(1 for text in texts if is_figure(text) and text.count(".") != 2)
    return 2 * figures < len(texts)
