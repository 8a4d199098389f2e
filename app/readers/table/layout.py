"""Finds the table in a file: its sheet, its header and the rows that belong to it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter

from app.readers.cells import Progress, Row, Sheet, batches, quoted, tidy
from app.readers.files.header import HEAD_ROWS, Header, find_header, is_figure
from app.readers.files.separators import split_lines
from app.readers.files.sheets import open_sheets
from app.readers.limits import Limits
from app.readers.reading import FIGURES, Answers, FirstRows, Remarks
from app.readers.table.blocks import find_blocks
from app.readers.table.summaries import without_summaries
from app.readers.table.table import Source
from app.readers.table.wide import find_wide_layout
from app.readers.vocabulary import key, kinds_of, metric_of
from app.records.errors import Question, Refusal

# Meta puts this sheet beside a formatted copy of the same results.
_PLAIN_SHEET = "Raw Data Report"
_ROWS_SHOWN = 5


@dataclass(frozen=True)
class Found:
    """A sheet, opened as far as its header."""

    sheet: Sheet
    head: list[Row]
    header: Header

    @property
    def titles(self) -> list[str]:
        lines = (" ".join(filter(None, map(tidy, cells))) for _, cells in self.head[: self.header.position])
        return [line for line in lines if line]

    @property
    def first_rows(self) -> FirstRows:
        rows = self.head[self.header.position + 1 :][:_ROWS_SHOWN]
        return (self.header.names, *(tuple(map(tidy, cells)) for _, cells in rows))

    def source(self, answers: Answers, most: Limits) -> Source:
        rows = chain(self.head[self.header.position + 1 :], self.sheet.rows)
        body: Iterator[Row] = chain.from_iterable(
            _body(rows, self.head[self.header.position], self.sheet.is_text)
        )
        # A user who says what an unknown header means has said that it names no ad.
        unknown = {key(name) for name in self.header.names if not kinds_of(name)}
        is_long = any(
            key(header) in unknown for header, meaning in answers.columns.items() if meaning in FIGURES
        )
        if blocks := find_blocks(self.head, self.header):
            return Source.of(self.titles, blocks.names, blocks.stacked(body))
        titles = [self.sheet.name, *self.titles]
        if not is_long and (wide := find_wide_layout(self.head, self.header, titles, answers.values)):
            return wide.source(self.titles, body, most)
        remarks = Remarks()
        body = chain.from_iterable(without_summaries(body, self.header.names, remarks))
        return replace(Source.of(self.titles, self.header.names, body), remarks=remarks)


@contextmanager
def showing(rows: FirstRows) -> Iterator[None]:
    """Gives any question the file's first rows."""
    try:
        yield
    except Question as question:
        question.rows = rows
        raise


def find_table(
    raw: bytes, sheets: Sequence[str], assumed: Sequence[str], most: Limits, progress: Progress
) -> Found:
    """`sheets` are those that the user chose, latest first. `assumed` stands in for a missing header."""
    tables = [found for sheet in open_sheets(raw, most, progress) if (found := _open(sheet))]
    if not tables:
        raise _no_table()
    found = _choose(tables, sheets)
    names, position = found.header.names, found.header.position
    if found.header.known <= bool(assumed) and any(map(is_figure, names)):
        if len(names) > len(assumed):
            raise Refusal(
                "The table has no header row. Add one that names each column, "
                "such as “ad, trials, successes”."
            )
        names = (*assumed[: len(names)],)
        return Found(found.sheet, [(0, names), *found.head[position:]], Header(0, names, len(names)))
    if not found.header.known and len(found.head) == position + 1:
        raise _no_table()
    return found


def _no_table() -> Refusal:
    return Refusal("No table was found. It needs a header row, such as “date, ad, impressions, clicks”.")


def _open(sheet: Sheet) -> Found | None:
    head = list(islice((row for row in sheet.rows if any(row[1])), HEAD_ROWS))
    if head and not sheet.is_text and not any(any(cells[1:]) for _, cells in head):
        # A CSV file that was opened with the wrong separator, and saved as a workbook.
        lines = (f"{';'.join(map(str, cells))}\n" for _, cells in chain(head, sheet.rows))
        found = _open(split_lines(lines, sheet.name))
        return found if found and _has_results(found.header.names) else None
    header = find_header(head)
    return Found(sheet, head, header) if header else None


def _choose(tables: list[Found], sheets: Sequence[str]) -> Found:
    likely = [found for found in tables if _has_results(found.header.names)] or tables
    named = {found.sheet.name: found for found in tables}
    if chosen := next((named[name] for name in sheets if name in named), None):
        return chosen
    if len(likely) == 1 or _PLAIN_SHEET in named:
        return named.get(_PLAIN_SHEET, likely[0])
    names = [found.sheet.name for found in likely]
    question = Question(
        f"The workbook has results on several sheets: {', '.join(map(quoted, names))}. Which is to be read?",
        "sheet",
        {name: name for name in names},
    )
    question.rows = likely[0].first_rows
    raise question


def _has_results(names: Sequence[str]) -> bool:
    return any(map(metric_of, names)) and sum(1 for name in names if kinds_of(name)) > 1


def _body(rows: Iterator[Row], header: Row, is_text: bool) -> Iterator[Iterable[Row]]:
    """The rows without empty ones, and without the header where files were joined."""
    names = header[1]
    width = len(names)
    last_may_be_empty = False

    def mended(batch: list[Row]) -> Iterator[Row]:
        nonlocal last_may_be_empty
        for number, cells in batch:
            if not any(cells) or cells == names:
                continue
            if len(cells) == width:
                last_may_be_empty = last_may_be_empty or not cells[-1]
            elif not is_text:
                cells = [*cells, *[""] * (width - len(cells))]
            elif len(cells) > width and (last_may_be_empty or any(map(tidy, cells[width:]))):
                raise Refusal(
                    f"Row {number} has {len(cells)} cells, but the header has {width}. "
                    "A name or a number that holds the separator needs quotation marks around it."
                )
            yield number, cells

    for batch in batches(rows):
        lines = list(map(itemgetter(1), batch))
        if set(map(len, lines)) == {width} and all(map(any, lines)) and names not in lines:
            last_may_be_empty = last_may_be_empty or not all(map(itemgetter(-1), lines))
            yield batch
        else:
            yield mended(batch)
