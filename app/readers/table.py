"""Loads the rows under a header into columns."""

import heapq
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count, islice, zip_longest

import numpy as np

from app.readers import limits
from app.readers.cells import Cell, Cells, Codes, Row, batches, has_digit, is_blank, quoted, tidy
from app.readers.limits import Limits
from app.readers.reading import NoResults, Remarks
from app.readers.sheets import is_figure
from app.readers.vocabulary import WORDS, classify, is_rate, key, kinds_of, metric_of, split_metric
from app.records.arrays import Flags, Ints
from app.records.results import Metric

SAMPLE_ROWS = 200
_CELLS_SEARCHED = 12_000  # for varied rows
_MOST_FIGURES_AS_TEXT = 50_000  # different ones in a column
_PLAIN = re.compile(r"[0-9]{1,11}(?:([.,])(?:[0-9]{1,2}|[0-9]{4,20}))?").fullmatch
_STAND_INS = ("1", "1.0", "1.5", "1,0", "1,5")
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
    left_out: dict[str, list[Cell]] = field(default_factory=dict)  # of a wide sheet, as in `samples`
    remarks: Remarks = field(default_factory=Remarks)
    summary: Sequence[tuple[str, Cell]] = ()  # the labelled figures above and below the table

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
        return list(self._by_kind.get(kind, ()))

    @cached_property
    def _by_kind(self) -> dict[str, list[Cells]]:
        found = defaultdict(list)
        listed = [
            (rank, kind, cells)
            for cells in self.columns.values()
            for kind, rank in kinds_of(cells.header).items()
        ]
        for _, kind, cells in sorted(listed, key=lambda each: each[0]):
            found[kind].append(cells)
        return found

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
    left_out: dict[str, list[Cell]] | None = None  # only a wide sheet has this, and its sources come last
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

    def load(self, wanted: Collection[str], figures: Collection[str], most: Limits) -> Table:
        """Loads the columns that are known, `wanted` or hold names. Of the rest, a sample is enough.

        Of the columns under `figures`, only the values are needed.
        """
        headers, is_wide = list(self.samples), self.left_out is not None
        kept = _worth_keeping(self.samples, {key(header) for header in (*wanted, *WORDS["total"])})
        columns, numbers, short = _load(headers, {*kept, *headers[-1:] * is_wide}, figures, self.rows, most)
        sources = columns.pop(headers[-1]) if is_wide else None
        samples = {header: self.samples[header] for header in headers[: len(headers) - is_wide]}
        return Table(
            (*self.titles,),
            samples,
            columns,
            numbers,
            short,
            sources,
            self.left_out or {},
            self.remarks,
            self.summary,
        )


def _load(
    headers: list[str], kept: set[str], figures: Collection[str], rows: Iterator[Row], most: Limits
) -> tuple[dict[str, Cells], Ints, Flags]:
    coders: dict[int, dict[Cell, int]] = {
        index: defaultdict(count().__next__) for index, each in enumerate(headers) if each in kept
    }
    codes: dict[int, list[np.ndarray]] = {index: [] for index in coders}
    numbers, widths = array("q"), array("h")
    for batch in batches(rows):
        places, lines = zip(*batch, strict=True)
        numbers.extend(places)
        if len(numbers) > most.rows or len(numbers) * len(headers) > most.cells:
            raise limits.too_large(f"{most.rows:,} rows or {most.cells:,} cells")
        widths.extend(map(len, lines))
        by_column = list(zip_longest(*lines, fillvalue=""))
        by_column += [("",) * len(batch)] * (len(headers) - len(by_column))
        for index, coder in coders.items():
            if (
                len(coder) > _MOST_FIGURES_AS_TEXT
                and headers[index] in figures
                and type(coder) is not _Packer
            ):
                coder = coders[index] = _Packer(coder)
            codes[index].append(np.fromiter(map(coder.__getitem__, by_column[index]), np.int32, len(batch)))
        if sum(map(len, coders.values())) > limits.MAX_DISTINCT:
            raise limits.too_large(f"{limits.MAX_DISTINCT:,} different cells")
    columns = {
        headers[index]: _column(headers[index], coder, np.concatenate(codes.pop(index)))
        for index, coder in coders.items()
    }
    return columns, np.array(numbers), np.array(widths) < len(headers)


class _Packer(dict[Cell, int]):
    """Codes a column with too many different figures to keep as text, which takes twenty times the memory.

    A new plain figure is kept as a number, and its row gets a stand-in that is spelled in the same way.
    """

    def __init__(self, known: Mapping[Cell, int]) -> None:
        super().__init__(known)
        self.figures = array("d")

    def __missing__(self, cell: Cell) -> int:
        if not (isinstance(cell, str) and (plain := _PLAIN(cell))):
            return self.setdefault(cell, len(self))
        self.figures.append(value := float(plain[0].replace(",", ".")))
        return ~_STAND_INS.index(f"1{plain[1]}{0 if value.is_integer() else 5}" if plain[1] else "1")


def _column(header: str, coder: dict[Cell, int], codes: Codes) -> Cells:
    if not isinstance(coder, _Packer):
        return Cells(header, list(coder), codes)
    packed = np.full(len(codes), np.nan)
    packed[codes < 0] = coder.figures
    codes = np.where(codes < 0, len(coder) + ~codes, codes)
    return Cells(header, [*coder, *_STAND_INS], codes, packed).take(np.ones(len(codes), bool))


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
    first = next(iter(samples))  # where total rows are labelled
    known = {header for header in samples if header == first or kinds_of(header) or key(header) in wanted}
    known.update(labelled_metrics(samples))
    # Conversions and their value are rare, so a sample may not show that a column has any.
    missing = {Metric.CONVERSIONS, Metric.REVENUE} - set(map(metric_of, samples))
    known.update(header for header in samples if classify("header", header) in missing)
    texts = (
        header for header, cells in samples.items() if header not in known and holds_names(header, cells)
    )
    known.update(list(islice(texts, _MOST_TEXT_COLUMNS)))
    return [header for header in samples if header in known]


def labelled_metrics(samples: Mapping[str, list[Cell]]) -> dict[str, tuple[str, Metric]]:
    """The unknown columns of figures whose header names a metric that has no column, with their labels."""
    present = set(map(metric_of, samples))
    found = {}
    for header, cells in samples.items():
        parts = None if kinds_of(header) or is_rate(header.replace("_", " ")) else split_metric(header)
        metric = metric_of(parts[1]) if parts else None
        if (
            parts
            and metric
            and metric not in present
            and any(cells)
            and not holds_text(cells)
            and classify("header", header) != "other"
        ):
            found[header] = parts[0].casefold(), metric
    return found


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
