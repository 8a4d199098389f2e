"""Finds the table in a file: its sheet, its header and the rows that belong to it.

A home-made sheet with a column per ad or per day becomes a row per figure.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, chain, count, groupby, islice, pairwise, zip_longest
from operator import itemgetter

from app.readers.cells import Cell, Cells, Row, Sheet, batches, folded, key, mostly, quoted, tidy
from app.readers.dates import is_period
from app.readers.reading import IDENTITY, Answers, FirstRows, Limits, Remarks, too_large
from app.readers.sheets import (
    HEAD_ROWS,
    SAMPLE_ROWS,
    SOURCE,
    Header,
    Table,
    find_header,
    holds_text,
    is_figure,
    load_table,
    split_lines,
)
from app.readers.vocabulary import (
    TIME_KINDS,
    WORD_BREAK,
    WORDS,
    classify,
    is_altered,
    is_rate,
    is_total_label,
    kinds_of,
    metric_of,
    platform_of,
    split_metric,
)
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric

_LONGEST_HEADER = 300
# "Blue cost per ad" and "Cost per Blue ad" are no rates, but what Blue cost.
_COST_PER_AD = re.compile(r"^(.*?)[ _]?(cost|spend)[ _]per[ _](.*?)[ _]?(?<![a-z])ad$", re.I)


@dataclass(frozen=True)
class _Spread:
    """A column of figures whose header names an ad or a period."""

    index: int
    label: str
    metric: str = ""  # as the sheet spells it


@dataclass(frozen=True)
class _Wide:
    names: Sequence[str]
    spreads: list[_Spread]
    keys: list[int]  # the columns that say which row this is
    metric_column: int | None  # where each row names its metric
    header_rows: int = 1

    @cached_property
    def by_period(self) -> bool:
        return 2 * sum(is_period(spread.label) for spread in self.spreads) > len(self.spreads)

    def as_long(self, rows: Iterator[Row], most: Limits, remarks: Remarks) -> tuple[list[str], Iterator[Row]]:
        """The header and rows of a table that has a row for each figure."""
        most_rows = most.rows // len(self.spreads)
        body = list(islice(rows, self.header_rows - 1, self.header_rows + most_rows))
        if len(body) > most_rows:
            raise too_large(f"{most.rows:,} figures")
        metrics = self._metrics(body)
        keys = [self.names[index] or ("Ad" if self.by_period else "Date") for index in self.keys]
        names = [*keys, "Date" if self.by_period else "Ad", *metrics.values(), SOURCE]
        read = {*self.keys, self.metric_column, *(spread.index for spread in self.spreads)}
        unread = [name for at, name in enumerate(self.names) if at not in read]
        for name in filter(None, dict.fromkeys([*unread, *map(self._row_metric, body)])):
            if classify("header", name) in ("", *METRICS) and not (metric_of(name) or is_total_label(name)):
                remarks.warnings.append(f"{quoted(name)} is not read. If it is a metric, rename it.")
                break
        return names, self._long_rows(body, metrics)

    def _metrics(self, body: list[Row]) -> dict[Metric, str]:
        """The spelling that is read for each metric: "Link clicks" rather than "Clicks (all)"."""
        spellings = {spread.metric for spread in self.spreads} | {self._row_metric(row) for row in body}
        ranked = sorted((kinds_of(name)[each], each, name) for name in spellings if (each := metric_of(name)))
        return {metric: name for _, metric, name in reversed(ranked)}

    def _row_metric(self, row: Row) -> str:
        return "" if self.metric_column is None else tidy(_at(row[1], self.metric_column))

    def _long_rows(self, body: list[Row], spellings: dict[Metric, str]) -> Iterator[Row]:
        ranks = [(metric, kinds_of(name)[metric]) for metric, name in spellings.items()]
        is_read = cache(lambda name: [kinds_of(name).get(metric) == rank for metric, rank in ranks])
        spreads = [spread for spread in self.spreads if not self.by_period or is_period(spread.label)]
        sources = [f"{spread.label} {spread.metric}" for spread in spreads]
        keys: list[Cell] = [""] * len(self.keys)
        for number, cells in body:
            # Where each ad has a row per metric, its name is often written once.
            above = keys if self.metric_column is not None else [""] * len(keys)
            keys = [_at(cells, index) or cell for index, cell in zip(self.keys, above, strict=True)]
            row_metric = self._row_metric((number, cells))
            for spread, source in zip(spreads, sources, strict=True):
                if any(places := is_read(spread.metric or row_metric)):
                    figures = (_at(cells, spread.index) if is_its else "" for is_its in places)
                    yield number, [*keys, spread.label, *figures, source]


def _at(cells: Sequence[Cell], index: int) -> Cell:
    return cells[index] if index < len(cells) else ""


def _wide_layout(
    head: list[Row], header: Header, titles: Sequence[str], values: Metric | None
) -> _Wide | None:
    """How to read the sheet if it is wide. `values` is what it counts, should it not say."""
    if platform_of(header.names):
        return None
    rows = [[tidy(cell) for cell in cells] for _, cells in head]
    above = rows[header.position - 1] if header.position else []
    body = rows[header.position + 1 :]
    return (
        _under_two_rows(above, header.names, header_rows=1)
        or (_under_two_rows(header.names, body[0], header_rows=2) if body else None)
        or _under_joined_headers(header.names)
        or _under_labels(header.names, body, titles, values)
    )


def _under_two_rows(upper: Sequence[str], lower: Sequence[str], header_rows: int) -> _Wide | None:
    """Finds ads or days in one row, each over its metrics; or metrics, each over its ads or days."""
    repeated = {text for text, times in Counter(lower).items() if times > 1 and text}
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    filled: Iterator[str] = accumulate([top for top, _ in pairs], lambda left, top: top or left)
    spreads = []
    for index, (top, (_, bottom)) in enumerate(zip(filled, pairs, strict=True)):
        label, metric = (top, bottom) if metric_of(bottom) else (bottom, top)
        if bottom in repeated and metric_of(metric) and holds_text([label]):
            spreads.append(_Spread(index, label, metric))
    if len({spread.label for spread in spreads}) < 2:
        return None
    names = [bottom or top for top, bottom in pairs]
    return _Wide(names, spreads, list(range(spreads[0].index)), None, header_rows)


def _under_joined_headers(names: Sequence[str]) -> _Wide | None:
    """Finds headers that join an ad or a day to a metric, such as "Blue clicks" or "Clicks (3 March)"."""
    plain = [_COST_PER_AD.sub(r"\1\3 \2", name[:_LONGEST_HEADER]) for name in names]
    parts = {at: split_metric(name) for at, name in enumerate(plain) if not is_altered(name.replace("/", ""))}
    spreads = [_Spread(index, *split) for index, split in parts.items() if split]
    labels = {spread.label for spread in spreads if folded(spread.label) not in WORDS["total"]}
    bare = {metric_of(names[index]) for index, split in parts.items() if not split}
    if len(labels) < 2 or bare & {metric_of(spread.metric) for spread in spreads}:
        return None
    first = spreads[0].index
    keys = [at for at, name in enumerate(names) if (kinds_of(name) or at < first) and not _is_metric(name)]
    layout = _Wide(names, spreads, keys, None)
    levels = {kind for name in names for kind in kinds_of(name) if kind in IDENTITY}
    pairs = {(spread.label, metric_of(spread.metric)) for spread in spreads}
    is_regular = len(pairs) > 1.5 * len(labels)
    # "TV spend" and "Radio spend" are two ads, but "Actual spend" and "Link clicks" are not.
    is_one_metric = len({metric_of(spread.metric) for spread in spreads}) == 1
    are_new = not any(kinds_of(names[spread.index]) for spread in spreads if spread.label in labels)
    is_wide = (is_regular and not levels & {"ad", "ad_id"}) or (is_one_metric and are_new and not levels)
    return layout if layout.by_period or is_wide else None


def _is_metric(name: str) -> bool:
    return bool(metric_of(name)) or bool({"sales", "value"} & set(kinds_of(name)))


def _under_labels(
    names: Sequence[str], body: list[list[str]], titles: Sequence[str], values: Metric | None
) -> _Wide | None:
    """Finds headers that are only ads or days. A column, the title or the user says what is counted."""
    columns = list(zip_longest(*body, fillvalue=""))[: len(names)]
    metric_column = next((at for at, cells in enumerate(columns) if mostly(set(cells), metric_of)), None)
    known = [at for at, name in enumerate(names) if kinds_of(name) and not _is_metric(name)]
    wordy = [at for at, cells in enumerate(columns) if holds_text(cells) and not is_period(names[at])]
    keys = [at for at in range(len(columns)) if at in (*known, *wordy) and at != metric_column]
    taken = *keys, metric_column
    spreads = [_Spread(at, name) for at, name in enumerate(names) if name and at not in taken]
    if not spreads or any(metric_of(spread.label) for spread in spreads):
        return None
    layout = _Wide(names, spreads, keys, metric_column)
    if metric_column is not None:
        # Meta's kind of result is a metric's name too, but an ad has only one in a period.
        places = {tuple(row[index] for index in keys) for row in zip(*columns, strict=True)}
        several = len(set(filter(None, map(metric_of, columns[metric_column])))) > 1
        return layout if layout.by_period or not keys or (several and len(places) < len(body)) else None
    by_ad = len(spreads) > 1 and len(keys) == 1 and all(is_period(cell) for cell in columns[keys[0]][:1])
    if not (layout.by_period or by_ad):
        return None
    metric = _counted(spreads, titles, values)
    return replace(layout, spreads=[replace(spread, metric=metric) for spread in spreads])


def _counted(spreads: list[_Spread], titles: Sequence[str], values: Metric | None) -> str:
    named = set(filter(None, map(metric_of, WORD_BREAK.split(" ".join(titles)))))
    if values:
        return values
    if len(named) == 1 and not any(map(is_altered, titles)):
        return named.pop()
    if len(spreads) == 1:
        raise Refusal(f"The sheet does not say what the figures under {quoted(spreads[0].label)} are.")
    raise Question(
        f"The sheet has figures under {quoted(spreads[0].label)}, {quoted(spreads[1].label)} and so on, "
        "but does not say what they count.",
        "values",
        {metric: metric.capitalize() for metric in METRICS},
    )


# Meta puts this sheet beside a formatted copy of the same results.
_PLAIN_SHEET = "Raw Data Report"
_NO_TABLE = "No table was found. It needs a header row, such as “date, ad, impressions, clicks”."
_ROWS_SHOWN = 5
ACTION_LISTS = ("actions", "actionvalues")  # the keys of their headers
_ACTION = re.compile(r"\{[^{}]*\}").findall
_FIELDS = re.compile(r"""['"](action_type|value)['"]: ?['"]?([\w.]+)""").findall
_OPENING_ROWS = 2  # a summary may have a title over its header
_LEVELS = (TIME_KINDS | {"start"}, {"ad", "ad_id"}, set(IDENTITY))


@dataclass(frozen=True)
class Found:
    """A sheet, opened as far as its header."""

    sheet: Sheet
    head: list[Row]
    header: Header

    @property
    def first_rows(self) -> FirstRows:
        rows = self.head[self.header.position + 1 :][:_ROWS_SHOWN]
        return (self.header.names, *(tuple(map(tidy, cells)) for _, cells in rows))

    def load(self, answers: Answers, wanted: Collection[str], most: Limits, remarks: Remarks) -> Table:
        at, names = self.header.position, list(self.header.names)
        titles = list(filter(None, (" ".join(filter(None, map(tidy, cells))) for _, cells in self.head[:at])))
        rows = chain(self.head[at + 1 :], self.sheet.rows)
        body: Iterator[Row] = chain.from_iterable(
            _body(rows, names=self.head[at][1], is_text=self.sheet.is_text)
        )
        # A user who says what an unknown header means has said that it names no ad.
        said = {key(header) for header, meaning in answers.columns.items() if meaning in METRICS}
        is_long = any(key(name) in said and not kinds_of(name) for name in names)
        captions, summary = [self.sheet.name, *titles], []
        if stacked := _stacked(self.head, self.header, body):
            names, body = stacked
        elif not is_long and (wide := _wide_layout(self.head, self.header, captions, answers.values)):
            names, body = wide.as_long(body, most, remarks)
        else:
            summary = _labelled_figures([cells for _, cells in self.head[:at]])
            body = chain.from_iterable(_without_summaries(body, names, remarks, summary))
        return replace(load_table(names, body, wanted, most, remarks), titles=titles, summary=summary)


def find_table(sheets: list[Sheet], chosen: Sequence[str], assumed: Sequence[str], remarks: Remarks) -> Found:
    """Finds a file's table. `chosen` are the user's sheets, and `assumed` replaces a missing header."""
    tables = list(filter(None, map(_open, sheets)))
    if not tables:
        raise Refusal(_NO_TABLE)
    found = _choose(tables, chosen, remarks)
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


def _choose(tables: list[Found], sheets: Sequence[str], remarks: Remarks) -> Found:
    likely = [found for found in tables if _has_results(found.header.names)] or tables
    named = {found.sheet.name: found for found in tables}
    if chosen := next((named[name] for name in sheets if name in named), None):
        return chosen
    if len(likely) == 1 or _PLAIN_SHEET in named:
        return named.get(_PLAIN_SHEET, likely[0])
    names = {found.sheet.name: found.sheet.name for found in likely}
    remarks.first_rows = likely[0].first_rows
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
    are_alike = len(blocks) > 1 and all(list(header.names[each]) == names for each in blocks)
    if not (are_alike and any(map(metric_of, names))):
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
    rows: Iterator[Row], names: Sequence[str], remarks: Remarks, summary: list[tuple[str, Cell]]
) -> Iterator[Iterable[Row]]:
    """The blocks of rows between empty ones, without those that sum up the table whose header is `names`.

    A summary starts with a coarser header or with a labelled figure. Such figures are added to `summary`.
    """
    metrics, position = set(filter(None, map(metric_of, names))), count()
    blocks = (block for _, block in groupby(rows, lambda row: row[0] - next(position)))
    yield next(blocks, ())
    for block in blocks:
        for number, cells in islice(block, _OPENING_ROWS):
            texts = list(filter(None, map(tidy, cells)))
            if _is_coarser_header(texts, names, metrics):
                if not list(block):  # an empty row parts the header from its figures
                    next(blocks, None)
            elif len(names) > len(texts) == 2 and metric_of(texts[0]) in metrics and is_figure(texts[1]):
                for _, each in [(number, cells), *block]:
                    summary += _labelled_figures([each])
            else:
                yield [(number, cells)]
                continue
            remarks.notes.append(f"The table that starts in row {number} is left out, as a summary.")
            break
        else:
            yield block


def _labelled_figures(rows: Sequence[Sequence[Cell]]) -> list[tuple[str, Cell]]:
    """Each figure that stands beside a metric's name or, in a summary of two rows, under it."""
    texts = [list(map(tidy, cells)) for cells in rows]
    pairs = [pair for cells in texts for pair in pairwise(filter(None, cells))]
    tables = [two for two in pairwise(texts) if sum(1 for text in two[1] if is_figure(text)) > 1]
    pairs += zip(*tables[0], strict=False) if len(tables) == 1 else []
    return [(label, text) for label, text in pairs if metric_of(label) and is_figure(text)]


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


def with_action_columns(table: Table, chosen: Collection[str]) -> Table:
    """Gives a column, such as "actions.purchase", to each kind of conversion that Meta's API lists as JSON.

    One that was `chosen` before has its column even on a day without any.
    """
    columns, samples = dict(table.columns), dict(table.samples)
    for header in table.columns:
        if key(header) not in ACTION_LISTS or "action_type" not in str(samples[header]):
            continue
        cells = columns.pop(header)
        rows = (map(dict, map(_FIELDS, _ACTION(text))) for text in cells.texts)
        values = [{f"{header}.{of.get('action_type')}": of.get("value", "0") for of in row} for row in rows]
        names = {name for row in (*values, chosen) for name in row if name.startswith(f"{header}.")}
        for name in sorted(names):
            if metric_of(name) in (Metric.CONVERSIONS, Metric.REVENUE):
                columns[name] = Cells(name, [row.get(name, "0") for row in values], cells.codes).mapped(str)
                samples[name] = list(columns[name].distinct[:SAMPLE_ROWS])
    return replace(table, columns=columns, samples=samples)
