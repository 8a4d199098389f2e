"""Warns of figures that are not read, where they may be a metric that is missing."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import islice

from app.readers.cells import Cell, quoted
from app.readers.columns.draft import Draft
from app.readers.numbers import readings
from app.readers.reading import Remarks
from app.readers.table.table import labelled_metrics
from app.readers.vocabulary import HINTS, WORDS, folded, is_rate, key, kinds_of
from app.records.results import METRICS, Metric

_PLANNED_BY = (Metric.SPEND, Metric.CONVERSIONS)
_MONEY_OR_RESULTS = {*_PLANNED_BY, Metric.REVENUE}
_HEADERS_NAMED = 3
_CELLS_TO_JUDGE = 20
_is_count = re.compile(r"#|(?:no|num|number)\b").match
_HINTED = {metric: re.compile("|".join(HINTS[metric])).search for metric in METRICS}
_is_something_else = re.compile(rf"\b(?:{'|'.join(WORDS['no_metric'])})").search


def mention_unread(draft: Draft, remarks: Remarks) -> None:
    table = draft.table
    chosen = {key(header) for header in (*draft.answers.columns, *draft.roles.values())}
    spare = {
        header: cells
        for header, cells in (table.left_out if table.sources else table.samples).items()
        if key(header) not in chosen and _holds_figures(cells)
    }
    missing = [metric for metric in METRICS if metric not in draft.figure_columns]
    suspects = {metric: _named_like(metric, spare, bool(draft.platform)) for metric in missing}
    named = {header for headers in suspects.values() for header in headers if not kinds_of(header)}
    others = [header for header in spare if header not in named and _may_count(header)]
    # Of a platform's many other columns, only a custom event is likely to matter.
    open_to_any = [metric for metric in missing if not draft.platform or metric is Metric.CONVERSIONS]
    likeliest = [metric for metric in open_to_any if metric in _PLANNED_BY] or open_to_any
    advice = "rename it" if table.sources else "say so"
    for metric in missing:
        fitting = [header for header in others if not (metric.is_money and _is_count(_words(header)))]
        if headers := suspects[metric] or (fitting if metric in likeliest else []):
            choice = " or ".join(map(quoted, headers[:_HEADERS_NAMED]))
            remarks.warnings.append(f"No {metric} column was found. If it is {choice}, {advice}.")


def _holds_figures(cells: Sequence[Cell]) -> bool:
    values = [
        readings(cell, is_money=True) for cell in islice(filter(None, dict.fromkeys(cells)), _CELLS_TO_JUDGE)
    ]
    return 2 * sum(any(map(math.isfinite, each)) for each in values) >= len(values) > 0


def _words(header: str) -> str:
    return folded(header).replace("_", " ")


def _named_like(metric: Metric, spare: Mapping[str, list[Cell]], from_platform: bool) -> list[str]:
    labelled = {header for header, (_, each) in labelled_metrics(spare).items() if each is metric}

    def is_like(header: str) -> bool:
        if metric is Metric.SPEND and "budget" in kinds_of(header):
            return not from_platform  # people do call what they spent their budget
        if kinds := kinds_of(header):
            return metric in _MONEY_OR_RESULTS and ("value" if metric is Metric.REVENUE else metric) in kinds
        return header in labelled or (_may_count(header) and bool(_HINTED[metric](_words(header))))

    return list(filter(is_like, spare))


def _may_count(header: str) -> bool:
    is_known = bool(set(kinds_of(header)) - {"value"})
    return not (is_known or is_rate(_words(header)) or _is_something_else(_words(header)))
