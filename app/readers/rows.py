"""Keeps the rows that are results, and reads their figures."""

import re
from dataclasses import dataclass, replace

import numpy as np

from app.formats import count
from app.readers.cells import Cells, anywhere, grouped, has_digit, quoted
from app.readers.dates import is_period, period_number, serial_stamps
from app.readers.draft import Draft
from app.readers.numbers import UNREADABLE, check_figures, read_figures
from app.readers.reading import ACCOUNT, IDENTITY, LEVELS, DecimalMark, Meaning, Remarks
from app.readers.table import SAMPLE_ROWS, holds_text
from app.readers.totals import (
    Keys,
    check_totals,
    find_derived,
    find_headings,
    find_segments,
    find_totals,
    is_total_label,
)
from app.readers.values import money_unit, to_whole_units
from app.readers.vocabulary import STATUS_KINDS, kinds_of, metric_of
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.results import METRICS

_NOTE = re.compile(r"^[#*©`]|: |\.$|.{80}").search
_DIMENSIONS = {*ACCOUNT, *STATUS_KINDS, "breakdown", "audience", "channel", "thing", "ad", "objective"}


@dataclass(frozen=True, eq=False)
class Rows:
    draft: Draft  # with these rows alone
    figures: Floats  # rows × METRICS
    decimal_mark: DecimalMark | None

    def take(self, rows: Flags) -> "Rows":
        return self if rows.all() else replace(self, draft=self.draft.take(rows), figures=self.figures[rows])


def result_rows(draft: Draft, remarks: Remarks) -> Rows:
    if not draft.is_ours:
        draft = _filled_down(draft.take(~_asides(draft, remarks)))
    # A platform leaves a zero blank. In someone's own sheet, a blank has not been filled in.
    blank = 0.0 if draft.platform or draft.result_types else np.nan
    mark = DecimalMark.POINT if draft.is_ours else draft.answers.decimal_mark
    rows = Rows(draft, *read_figures(draft.table, draft.figure_columns, mark, blank))
    to_whole_units(draft, rows.figures, money_unit(draft), remarks)
    stated = _as_stated(rows)
    totals = np.zeros(len(stated), bool)
    if not draft.is_ours:
        totals = find_totals(_keys(draft), stated, bool(draft.platform))
    stated = stated[totals & ~_of_one_ad(draft, totals)]
    rows = rows.take(~totals)
    _check_complete(rows, remarks)
    check_figures(rows.draft.table, rows.draft.figure_columns, rows.figures)
    if not draft.is_ours:
        rows = _without_segments(_without_headings(rows, remarks), remarks)
    unknown = np.isnan(rows.figures[:, [METRICS.index(metric) for metric in draft.figure_columns]])
    if unknown.any() and not (draft.is_ours or draft.table.sources):
        remarks.notes.append(f"{count(int(unknown.sum()), 'cell')} without a figure left missing, not zero.")
    if totals.any():
        remarks.notes.append(f"{count(draft.table.take(totals).file_rows, 'total row')} skipped.")
        check_totals(stated, rows.figures, draft.metric_headers, bool(draft.answers.trust_rows), remarks)
    return rows


def _of_one_ad(draft: Draft, totals: Flags) -> Flags:
    """Such subtotals say nothing of the whole: LinkedIn has one only for an ad in several placements."""
    names = draft.name_columns[:1] if totals.any() else []
    return np.any(
        [np.isin(each.codes, each.codes[~totals & ~each.blank]) for each in names] or [~totals], axis=0
    )


def _without_headings(rows: Rows, remarks: Remarks) -> Rows:
    """A compact pivot table's headings become the ads' parents, if that tells ads of one name apart."""
    draft, keys = rows.draft, _keys(rows.draft)
    levels = find_headings(keys, rows.figures)
    if not levels:
        return rows
    heads, names = np.any(levels, axis=0), keys.names[0]
    remarks.notes.append(f"{count(int(heads.sum()), 'heading')} of a pivot table skipped.")
    if len(names.take(~heads).distinct) < (~heads).sum() and not (keys.parents or keys.date):
        for meaning, level in zip((Meaning.CAMPAIGN, Meaning.GROUP), levels, strict=False):
            above = np.maximum.accumulate(np.where(level, np.arange(len(level)), 0))
            parents = Cells(f"{names.header} ({meaning})", names.distinct, names.codes[above])
            table = replace(draft.table, columns=draft.table.columns | {parents.header: parents})
            draft = replace(draft, table=table, roles=draft.roles | {meaning: parents.header})
    return replace(rows, draft=draft).take(~heads)


def _without_segments(rows: Rows, remarks: Remarks) -> Rows:
    found = find_segments(_keys(rows.draft), rows.figures)
    if found is None:
        return rows
    cells, segments = found
    remarks.notes.append(
        f"{count(int(segments.sum()), 'row')} by {quoted(cells.header)} skipped, "
        "as the rows that leave it blank hold the same figures."
    )
    return rows.take(~segments)


def _as_stated(rows: Rows) -> Floats:
    """The figures that are written out. A total row leaves blank what it cannot add up."""
    stated = np.where(rows.figures == UNREADABLE, np.nan, rows.figures)
    for metric, cells in rows.draft.figure_columns.items():
        stated[cells.blank, METRICS.index(metric)] = np.nan
    return stated


def _keys(draft: Draft) -> Keys:
    names = draft.name_columns
    parents = [cells for meaning in IDENTITY if (cells := draft.column(meaning)) and cells not in names]
    first = next(iter(draft.table.columns.values()))
    taken = {header for meaning, header in draft.roles.items() if meaning not in ACCOUNT}
    others = [
        cells
        for cells in draft.table.columns.values()
        if cells.header not in taken
        and cells not in names
        and (cells is first or set(kinds_of(cells.header)) <= _DIMENSIONS)
        and holds_text(cells.distinct[:SAMPLE_ROWS])
    ]
    return Keys(draft.column(Meaning.DATE), names, parents, others)


def _asides(draft: Draft, remarks: Remarks) -> Flags:
    """Footers, notes, averages and rows of units: all that is neither a result nor a total."""
    table, keys = draft.table, _keys(draft)
    rows = len(table)
    empty = ~np.any([cells.where(has_digit) for cells in draft.figure_columns.values()], axis=0)
    if keys.date:
        placed = keys.date.where(_is_when) if empty.any() else ~empty
        asides = empty & (~placed | keys.unnamed(rows))
    else:
        after_gap = np.diff(table.numbers, prepend=table.numbers[0]) > 1
        notes = np.any([cells.where(_NOTE) for cells in keys.names[:1]], axis=0)
        at_foot = np.logical_and.accumulate(empty[::-1])[::-1]
        asides = empty & keys.unnamed(rows) | at_foot & (
            notes | np.logical_or.accumulate(after_gap & at_foot)
        )
    _refuse_second_table(draft, asides)
    asides |= find_derived(keys, rows)
    if asides.all():
        raise Refusal("The file has a header, but no results under it.")
    if asides.any() and not table.sources:
        remarks.notes.append(f"{count(int(asides.sum()), 'row')} without results skipped.")
    return asides


def _refuse_second_table(draft: Draft, asides: Flags) -> None:
    """Under a header of its own, the same columns hold something else."""
    aside = draft.take(asides)
    for metric, cells in aside.figure_columns.items():
        if others := [code for code, text in enumerate(cells.texts) if metric_of(text) not in (None, metric)]:
            raise Refusal(
                f"Row {aside.table.numbers[cells.first_row(others[0])]} starts a second table, "
                "with other columns. Import one table at a time."
            )


def _is_when(text: str) -> bool:
    return (
        bool(is_period(text) or serial_stamps(text) or period_number(text) is not None) and ": " not in text
    )


def _filled_down(draft: Draft) -> Draft:
    """Repeats a date or a name that is written once for a block of rows, as merged cells are."""
    keys = _keys(draft)
    rows = len(draft.table)
    labelled = anywhere([cells.where(is_total_label) for cells in keys.all], rows)
    results = ~labelled & ~(keys.unnamed(rows) & (keys.undated(rows) | (keys.date is None)))
    columns = dict(draft.table.columns)
    meanings = (Meaning.DATE, *(name for name, _ in LEVELS), Meaning.CHANNEL, *ACCOUNT)
    for cells in map(draft.column, meanings):
        if cells and _heads_blocks(cells, results):
            above = np.maximum.accumulate(np.where(cells.blank | ~results, 0, np.arange(rows)))
            codes = np.where(results, cells.codes[above], cells.codes)
            columns[cells.header] = replace(cells, codes=codes).take(np.ones(rows, bool))
    return replace(draft, table=replace(draft.table, columns=columns))


def _heads_blocks(cells: Cells, results: Flags) -> bool:
    blank = cells.blank[results]
    written = cells.codes[results][~blank]
    if len(written) < 2 or blank[0] or not blank.any():
        return False
    followed_by_blank = np.append(blank[1:], False)[~blank]
    return len(set(written.tolist())) == len(written) and 2 * followed_by_blank.sum() > len(written)


def _check_complete(rows: Rows, remarks: Remarks) -> None:
    """Refuses a row whose figures belong to no ad or to no period."""
    draft, table = rows.draft, rows.draft.table
    if not len(table):
        raise Refusal("The file has totals, but no rows of results.")
    if len(table) > 1 and table.short[-1] and not table.short[:-1].any():
        cut = f"Row {table.numbers[-1]} has fewer cells than the header. The file may have been cut off"
        if draft.platform:
            raise Refusal(f"{cut}: download it again.")
        remarks.warnings.append(f"{cut}.")  # or was typed
    keys = _keys(draft)
    unnamed = keys.unnamed(len(table)) & (not draft.is_ours)
    if keys.parents and unnamed.any():  # some kinds of campaign have no ads of their own
        parent = grouped([cells.codes for cells in keys.parents], len(table))[0]
        has_ads = np.isin(parent, parent[~unnamed]) & (not draft.platform)
        unnamed &= has_ads | np.all([cells.blank for cells in keys.parents], axis=0)
    lacking = [(unnamed, keys.names[0])] if keys.names else []
    if keys.date:
        lacking.append((keys.date.blank, keys.date))
    for flags, cells in lacking:
        if flags.any():
            raise Refusal(
                f"Row {table.numbers[flags.argmax()]} has figures, but nothing in column "
                f"{quoted(cells.header)}, and is not the sum of other rows. "
                "Fill that cell in, or delete the row."
            )
