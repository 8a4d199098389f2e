"""Adds up the rows of one ad in one period, as a breakdown by age or placement needs."""

from dataclasses import replace

import numpy as np

from app.formats import count
from app.readers.cells import Cells, grouped, quoted
from app.readers.columns.draft import Draft
from app.readers.reading import Remarks, Repeats
from app.readers.results.sums import sum_by
from app.readers.values.periods import Spans
from app.readers.vocabulary import TIME_KINDS, kinds_of, metric_of
from app.records.ads import Ad
from app.records.arrays import Flags, Floats, Ints
from app.records.errors import Question, Refusal
from app.records.results import Period, Results

_TIME_KINDS = TIME_KINDS | {"year"}
_BREAKDOWNS_NAMED = 3
_DECIMALS = 9  # drops the noise of adding floats, and nothing that a file holds
_TOO_LARGE_FOR_CHANCE = 100  # two breakdown rows may well both have 3 impressions and 1 click


def add_up(
    draft: Draft, ads: tuple[Ad, ...], ad_index: Ints, spans: Spans, figures: Floats, remarks: Remarks
) -> Results:
    """`ad_index` has an entry for each row, and `figures` is rows × METRICS."""
    counted = ~np.isnan(figures).all(axis=1) & ~_copies(draft, figures, remarks)
    spans = _without_overlaps(draft, ad_index, spans, counted)
    # Numbered in the order of the results: by period, then by ad.
    pairs = spans.first[counted] * len(ads) + ad_index[counted]
    _, firsts, group = np.unique(pairs, return_index=True, return_inverse=True)
    if len(firsts) < len(group) and not draft.table.sources:
        _explain(draft.take(counted), group, firsts, spans.dated, remarks)
    rows = np.flatnonzero(counted)[firsts]
    packed, period_index = np.unique(spans.first[rows] << 32 | spans.last[rows], return_inverse=True)
    periods = tuple(Period(each >> 32, each & 0xFFFFFFFF, spans.dated) for each in packed.tolist())
    values = sum_by(group, figures if counted.all() else figures[counted], len(firsts))
    return Results(ads, periods, ad_index[rows], period_index, values.round(_DECIMALS, out=values))


def _copies(draft: Draft, figures: Floats, remarks: Remarks) -> Flags:
    """The rows that repeat an earlier one in every cell, if they are to count once."""
    table = draft.table
    group, firsts = grouped([cells.codes for cells in table.columns.values()], len(table))
    telling = ((figures > 0).sum(axis=1) > 1) & (figures >= _TOO_LARGE_FOR_CHANCE).any(axis=1)
    repeated = firsts[group] != np.arange(len(table))
    if draft.answers.repeats is Repeats.ADD or not (repeated & telling).any():
        return np.zeros(len(table), bool)
    if draft.answers.repeats is None:
        row = int((repeated & telling).argmax())
        raise Question(
            f"Row {table.numbers[row]} repeats row {table.numbers[firsts[group[row]]]}, with the same ad, "
            "period and figures. Should repeated rows count once, or be added up?",
            "repeats",
            {Repeats.ONCE: "Count them once", Repeats.ADD: "Add them up"},
        )
    remarks.notes.append(f"{count(int(repeated.sum()), 'repeated row')} skipped.")
    return repeated


def _without_overlaps(draft: Draft, ad_index: Ints, spans: Spans, counted: Flags) -> Spans:
    """Refuses an ad whose periods overlap, unless each merely ends as the next begins."""
    order = np.lexsort((spans.last, spans.first, ad_index))
    order = order[counted[order]]
    earlier, later = order[:-1], order[1:]
    same_period = (spans.first[earlier] == spans.first[later]) & (spans.last[earlier] == spans.last[later])
    overlapping = (
        (ad_index[earlier] == ad_index[later]) & ~same_period & (spans.first[later] <= spans.last[earlier])
    )
    if not overlapping.any():
        return spans
    if (spans.last > spans.first)[counted].all() and (spans.first[later] == spans.last[earlier])[
        overlapping
    ].all():
        return replace(spans, last=spans.last - 1)
    one, other = sorted(draft.table.numbers[rows[overlapping.argmax()]] for rows in (earlier, later))
    raise Refusal(
        f"Rows {one} and {other} are about the same ad, and their dates overlap, so some days would count "
        "twice. Delete one of them."
    )


def _explain(draft: Draft, group: Ints, firsts: Ints, dated: bool, remarks: Remarks) -> None:
    def varies(cells: Cells) -> bool:
        return bool((cells.codes != cells.codes[firsts][group]).any())

    spare = [
        cells
        for header, cells in draft.table.columns.items()
        if header not in draft.roles.values()
        and not metric_of(header)
        and "result_type" not in kinds_of(header)
    ]
    breakdowns = list(filter(varies, spare))
    if not dated and (times := [cells for cells in breakdowns if _TIME_KINDS & set(kinds_of(cells.header))]):
        raise Refusal(
            f"The period numbers start again with each {quoted(times[0].header)}. Add a column of dates."
        )
    is_explained = len(grouped([group, *(cells.codes for cells in breakdowns)], len(group))[1]) == len(group)
    summed = f"{count(len(group), 'row')} are added up into {count(len(firsts), 'result')}"
    if not draft.name_columns and not (draft.platform and is_explained):
        raise Question(
            "No column names the ads, so the rows cannot be told apart. Say which one does.", "columns"
        )
    if breakdowns:
        across = ", ".join(quoted(cells.header) for cells in breakdowns[:_BREAKDOWNS_NAMED])
        remarks.notes.append(f"{summed}, across {across}.")
    else:
        remarks.warnings.append(
            f"{summed}, because they have the same ad and period. If they are different ads, export the "
            "file with ad IDs."
        )
