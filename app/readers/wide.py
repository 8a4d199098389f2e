"""Turns a home-made sheet with a column per ad or per day into a row per figure."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, islice, zip_longest

from app.readers import reading
from app.readers.cells import Cell, Row, folded, is_blank, quoted, tidy
from app.readers.dates import is_period
from app.readers.reading import IDENTITY
from app.readers.sheets import SOURCE, Header, Source, holds_text, is_figure
from app.readers.vocabulary import (
    WORDS,
    classify,
    is_altered,
    is_total_label,
    kinds_of,
    metric_of,
    platform_of,
    split_metric,
    words_of,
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
class WideLayout:
    names: Sequence[str]
    spreads: list[_Spread]
    keys: list[int]  # the columns that say which row this is
    metric_column: int | None  # where each row names its metric
    header_rows: int = 1

    @cached_property
    def by_period(self) -> bool:
        return 2 * sum(is_period(spread.label) for spread in self.spreads) > len(self.spreads)

    def source(self, titles: Sequence[str], rows: Iterator[Row], most: reading.Limits) -> Source:
        most_rows = most.rows // len(self.spreads)
        body = list(islice(rows, self.header_rows - 1, self.header_rows + most_rows))
        if len(body) > most_rows:
            raise reading.too_large(f"{most.rows:,} figures")
        metrics = self._metrics(body)
        keys = [self.names[index] or ("Ad" if self.by_period else "Date") for index in self.keys]
        names = [*keys, "Date" if self.by_period else "Ad", *metrics.values(), SOURCE]
        source = Source.of(titles, names, self._long_rows(body, metrics))
        read = {*self.keys, self.metric_column, *(spread.index for spread in self.spreads)}
        unread = [name for at, name in enumerate(self.names) if at not in read]
        for name in dict.fromkeys([*unread, *map(self._row_metric, body)]):
            if (
                name
                and not (metric_of(name) or is_total_label(name))
                and classify("header", name) in ("", *METRICS)
            ):
                source.remarks.warnings.append(f"{quoted(name)} is not read. If it is a metric, rename it.")
                break
        return source

    def _metrics(self, body: list[Row]) -> dict[Metric, str]:
        """The spelling that is read for each metric: "Link clicks" rather than "Clicks (all)"."""
        spellings = {spread.metric for spread in self.spreads} | {self._row_metric(row) for row in body}
        ranked = sorted(
            (kinds_of(name)[metric], metric, name) for name in spellings if (metric := metric_of(name))
        )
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


def find_wide_layout(
    head: list[Row], header: Header, titles: Sequence[str], values: Metric | None
) -> WideLayout | None:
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


def _under_two_rows(upper: Sequence[str], lower: Sequence[str], header_rows: int) -> WideLayout | None:
    """Ads or days in one row, each over its metrics; or metrics, each over its ads or days."""
    repeated = {text for text, times in Counter(lower).items() if times > 1 and text}
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    filled: Iterator[str] = accumulate([top for top, _ in pairs], lambda left, top: top or left)
    spreads = []
    for index, (top, (_, bottom)) in enumerate(zip(filled, pairs, strict=True)):
        label, metric = (top, bottom) if metric_of(bottom) else (bottom, top)
        if bottom in repeated and label and metric_of(metric) and not _is_count(label):
            spreads.append(_Spread(index, label, metric))
    if len({spread.label for spread in spreads}) < 2:
        return None
    names = [bottom or top for top, bottom in pairs]
    return WideLayout(names, spreads, list(range(spreads[0].index)), None, header_rows)


def _is_count(text: str) -> bool:
    return is_blank(text) or bool(is_figure(text) and text.count(".") != 2)


def _under_joined_headers(names: Sequence[str]) -> WideLayout | None:
    """Headers such as "Blue clicks" or "Clicks (3 March)"."""
    plain = [_COST_PER_AD.sub(r"\1\3 \2", name[:_LONGEST_HEADER]) for name in names]
    parts = {
        index: split_metric(name) for index, name in enumerate(plain) if not is_altered(name.replace("/", ""))
    }
    spreads = [_Spread(index, *split) for index, split in parts.items() if split]
    labels = {spread.label for spread in spreads if folded(spread.label) not in WORDS["total"]}
    bare = {metric_of(names[index]) for index, split in parts.items() if not split}
    if len(labels) < 2 or bare & {metric_of(spread.metric) for spread in spreads}:
        return None
    keys = [
        index
        for index, name in enumerate(names)
        if _is_key(name) or (index < spreads[0].index and not _is_metric(name))
    ]
    layout = WideLayout(names, spreads, keys, None)
    has_ads = any(kind in IDENTITY for name in names for kind in kinds_of(name))
    pairs = {(spread.label, metric_of(spread.metric)) for spread in spreads}
    is_regular = len(pairs) > 1.5 * len(labels)
    # "TV spend" and "Radio spend" are two ads, but "Actual spend" and "Link clicks" are not.
    is_one_metric = len({metric_of(spread.metric) for spread in spreads}) == 1
    are_new = not any(kinds_of(names[spread.index]) for spread in spreads if spread.label in labels)
    is_wide = (is_regular and not _has_ad(names)) or (is_one_metric and are_new and not has_ads)
    return layout if layout.by_period or is_wide else None


def _has_ad(names: Sequence[str]) -> bool:
    return any("ad" in kinds_of(name) or "ad_id" in kinds_of(name) for name in names)


def _is_metric(name: str) -> bool:
    return bool(metric_of(name)) or bool({"sales", "value"} & set(kinds_of(name)))


def _is_key(name: str) -> bool:
    return bool(kinds_of(name)) and not _is_metric(name)


def _under_labels(
    names: Sequence[str], body: list[list[str]], titles: Sequence[str], values: Metric | None
) -> WideLayout | None:
    """Headers that are only ads or days. A column, the title or the user says what is counted."""
    columns = list(zip_longest(*body, fillvalue=""))[: len(names)]
    metric_column = next((index for index, cells in enumerate(columns) if _names_metrics(cells)), None)
    keys = [
        index
        for index, cells in enumerate(columns)
        if index != metric_column
        and (_is_key(names[index]) or (holds_text(cells) and not is_period(names[index])))
    ]
    spreads = [
        _Spread(index, name)
        for index, name in enumerate(names)
        if name and index not in [*keys, metric_column]
    ]
    if not spreads or any(metric_of(spread.label) for spread in spreads):
        return None
    layout = WideLayout(names, spreads, keys, metric_column)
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


def _names_metrics(cells: Sequence[str]) -> bool:
    names = set(filter(None, cells))
    return 2 * sum(1 for name in names if metric_of(name)) >= len(names) > 0


def _counted(spreads: list[_Spread], titles: Sequence[str], values: Metric | None) -> str:
    named = {metric for title in titles for word in words_of(title) if (metric := metric_of(word))}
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
