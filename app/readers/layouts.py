"""Finds the table in a file: its sheet, its header and the rows that belong to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from operator import itemgetter

from app.readers.cells import Cell, Progress, Row, Sheet, batches, tidy
from app.readers.dates import is_period
from app.readers.reading import FIGURES, IDENTITY, Answers, FirstRows, Limits, Remarks
from app.readers.sheets import HEAD_ROWS, Header, Source, find_header, is_figure, open_sheets, split_lines
from app.readers.vocabulary import TIME_KINDS, is_rate, is_total_label, key, kinds_of, metric_of
from app.readers.wide import find_wide_layout
from app.records.errors import Question, Refusal
from app.records.results import Metric

# Meta puts this sheet beside a formatted copy of the same results.
_PLAIN_SHEET = "Raw Data Report"
_NO_TABLE = "No table was found. It needs a header row, such as “date, ad, impressions, clicks”."
_ROWS_SHOWN = 5
_OPENING_ROWS = 2  # a summary may have a title over its header
_LEVELS = (TIME_KINDS | {"start"}, {"ad", "ad_id"}, set(IDENTITY))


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
        at, names = self.header.position, self.header.names
        rows = chain(self.head[at + 1 :], self.sheet.rows)
        parts = _body(rows, names=self.head[at][1], is_text=self.sheet.is_text)
        body: Iterator[Row] = chain.from_iterable(parts)
        if stacked := _stacked(self.head, self.header, body):
            return Source.of(self.titles, *stacked)
        # A user who says what an unknown header means has said that it names no ad.
        said = {key(header) for header, meaning in answers.columns.items() if meaning in FIGURES}
        is_long = any(key(name) in said and not kinds_of(name) for name in names)
        titles = [self.sheet.name, *self.titles]
        if not is_long and (wide := find_wide_layout(self.head, self.header, titles, answers.values)):
            return wide.source(self.titles, body, most)
        remarks, summary = Remarks(), _labelled_figures([cells for _, cells in self.head[:at]])
        body = chain.from_iterable(_without_summaries(parts, names, remarks, summary))
        return replace(Source.of(self.titles, names, body), remarks=remarks, summary=summary)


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
        raise Refusal(_NO_TABLE)
    found = _choose(tables, sheets)
    names, position = found.header.names, found.header.position
    if found.header.known <= bool(assumed) and any(map(is_figure, names)):
        if len(names) > len(assumed):
            raise Refusal("The table has no header row. Add one, such as “ad, trials, successes”.")
        names = (*assumed[: len(names)],)
        return Found(found.sheet, [(0, names), *found.head[position:]], Header(0, names, len(names)))
    if not found.header.known and len(found.head) == position + 1:
        raise Refusal(_NO_TABLE)
    return found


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
    names = {found.sheet.name: found.sheet.name for found in likely}
    with showing(likely[0].first_rows):
        raise Question("The workbook has results on several sheets. Which is to be read?", "sheet", names)


def _has_results(names: Sequence[str]) -> bool:
    return any(map(metric_of, names)) and sum(1 for name in names if kinds_of(name)) > 1


def _body(rows: Iterator[Row], names: Sequence[Cell], is_text: bool) -> Iterator[list[Row]]:
    """Batches of the rows, without empty ones, and without the header where files were joined."""
    width, last_may_be_empty = len(names), False
    for batch in batches(rows):
        lines = list(map(itemgetter(1), batch))
        if set(map(len, lines)) == {width} and all(map(any, lines)) and names not in lines:
            last_may_be_empty = last_may_be_empty or not all(map(itemgetter(-1), lines))
            yield batch
            continue
        for number, cells in (row for row in batch if any(row[1]) and row[1] != names):
            last_may_be_empty = last_may_be_empty or (len(cells) == width and not cells[-1])
            if is_text and len(cells) > width and (last_may_be_empty or any(map(tidy, cells[width:]))):
                raise Refusal(
                    f"Row {number} has {len(cells)} cells, but the header has {width}. "
                    "A name or a number that holds the separator needs quotation marks around it."
                )
            yield [(number, cells if is_text else [*cells, *[""] * (width - len(cells))])]


def _stacked(head: list[Row], header: Header, rows: Iterator[Row]) -> tuple[list[str], Iterator[Row]] | None:
    """The header and rows of tables that stand side by side under the same headers, one below the other.

    Each must have its own column of ads or dates. If it names no ads, its heading does.
    """
    filled = [name for name in header.names if name]
    starts = [index for index, name in enumerate(header.names) if name and name == filled[0]]
    names = filled[: len(filled) // max(len(starts), 1)]
    blocks = [slice(start, start + len(names)) for start in starts]
    if (
        len(blocks) < 2
        or any(list(header.names[each]) != names for each in blocks)
        or not any(map(metric_of, names))
    ):
        return None
    kinds = {kind for name in names for kind in kinds_of(name)}
    above = head[header.position - 1][1] if header.position else []
    headings = [" ".join(filter(None, map(tidy, above[each]))) for each in blocks]
    has_ads = bool(kinds & set(IDENTITY))
    is_headed = all(headings) and len(set(headings)) > 1 and (has_ads or "date" in kinds)
    added = ["Ad" if not has_ads else "Date" if all(map(is_period, headings)) else "Group"] * is_headed
    stacked = (
        (number, [*[heading] * is_headed, *cells[block]])
        for number, cells in rows
        for block, heading in zip(blocks, headings, strict=True)
        if any(cells[block])
    )
    return (added + names, stacked) if is_headed or has_ads else None


def _without_summaries(
    parts: Iterator[list[Row]], names: Sequence[str], remarks: Remarks, summary: list[tuple[str, Cell]]
) -> Iterator[list[Row]]:
    """`names` is the table's header. A summary ends at the first empty row after its figures."""
    metrics = set(filter(None, map(metric_of, names)))
    previous = block = summary_header = 0  # row numbers
    in_summary = False
    for batch in parts:
        first, last = batch[0][0], batch[-1][0]
        has_no_gap = last <= (previous or first - 1) + len(batch) and first >= block + _OPENING_ROWS
        if has_no_gap and not in_summary:
            previous = last
            yield batch
            continue
        for number, cells in batch:
            if number > previous + 1 and previous not in (0, summary_header):
                block, in_summary = number, False
            previous = number
            if block and number < block + _OPENING_ROWS and not in_summary:
                texts = list(filter(None, map(tidy, cells)))
                summary_header = number if _is_coarser_header(texts, names, metrics) else 0
                in_summary = bool(summary_header) or (len(names) > 2 and _is_labelled_figure(texts, metrics))
                if in_summary:
                    remarks.notes.append(f"The table that starts in row {number} is left out, as a summary.")
            if not in_summary:
                yield [(number, cells)]
            elif not summary_header:
                summary += _labelled_figures([cells])


def _labelled_figures(rows: Sequence[Sequence[Cell]]) -> list[tuple[str, Cell]]:
    """Each figure that stands beside a metric's name or, in a summary of two rows, under it."""
    texts = [list(map(tidy, cells)) for cells in rows]
    pairs = [pair for cells in texts for pair in pairwise(filter(None, cells))]
    tables = [two for two in pairwise(texts) if sum(1 for text in two[1] if is_figure(text)) > 1]
    pairs += zip(*tables[0], strict=False) if len(tables) == 1 else []
    return [(label, text) for label, text in pairs if metric_of(label) and is_figure(text)]


def _is_labelled_figure(texts: list[str], metrics: set[Metric]) -> bool:
    """Such as "Total spend, 36.75"."""
    return len(texts) == 2 and bool(is_figure(texts[1])) and metric_of(texts[0]) in metrics


def _is_coarser_header(texts: list[str], names: Sequence[str], metrics: set[Metric]) -> bool:
    """Whether a row is the table's header again, without its dates or its ads."""
    if any(map(is_figure, texts)) or not metrics & set(map(metric_of, texts)):
        return False
    known = set(map(key, names))
    is_nothing_new = all(
        key(text) in known or metric_of(text) in metrics or is_rate(text) or is_total_label(text)
        for text in texts
    )
    above, below = ({kind for name in each for kind in kinds_of(name)} for each in (names, texts))
    return is_nothing_new and any(level & above and not level & below for level in _LEVELS)
