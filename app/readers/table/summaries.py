"""Leaves out a summary that stands below the table, after an empty row."""

from collections.abc import Iterator, Sequence

from app.readers.cells import Row, batches, tidy
from app.readers.files.header import is_figure
from app.readers.reading import IDENTITY, Remarks
from app.readers.results.totals import is_total_label
from app.readers.vocabulary import TIME_KINDS, is_rate, key, kinds_of, metric_of
from app.records.results import Metric

_OPENING_ROWS = 2  # a summary may have a title over its header
_LEVELS = (TIME_KINDS | {"start"}, {"ad", "ad_id"}, set(IDENTITY))


def without_summaries(rows: Iterator[Row], names: Sequence[str], remarks: Remarks) -> Iterator[list[Row]]:
    """`names` is the table's header. A summary ends at the first empty row after its figures."""
    metrics = set(filter(None, map(metric_of, names)))
    previous = block = summary_header = 0  # row numbers
    in_summary = False
    for batch in batches(rows):
        has_no_gap = (
            batch[-1][0] <= (previous or batch[0][0] - 1) + len(batch)
            and batch[0][0] >= block + _OPENING_ROWS
        )
        if has_no_gap and not in_summary:
            previous = batch[-1][0]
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
                    remarks.warnings.append(
                        f"The table that starts in row {number} is left out, as a summary."
                    )
            if not in_summary:
                yield [(number, cells)]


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
