"""Adds up the rows of one ad in one period, as a breakdown by age or placement needs."""

from dataclasses import replace

import numpy as np

from app.formats import count
from app.readers.cells import Cells, grouped, quoted
from app.readers.columns import is_breakdown
from app.readers.draft import Draft
from app.readers.periods import Spans
from app.readers.reading import LEVELS, Meaning, Repeats
from app.readers.table import SAMPLE_ROWS, holds_ids, holds_names
from app.readers.totals import sum_by
from app.readers.vocabulary import TIME_KINDS, classify, kinds_of, mentions
from app.records.ads import Ad
from app.records.arrays import Flags, Floats, Ints
from app.records.errors import Refusal
from app.records.results import METRICS, Metric, Period, Results

_TIME_KINDS = TIME_KINDS | {"year"}
_SPLITTING_KINDS = _TIME_KINDS | {"breakdown"}
_DELIVERED = np.array([METRICS.index(each) for each in (Metric.IMPRESSIONS, Metric.CLICKS, Metric.SPEND)])
_ONCE_OR_ADDED = {Repeats.ONCE.value: "Count them once", Repeats.ADD.value: "Add them up"}
_BREAKDOWNS_NAMED = 3
_DECIMALS = 9  # drops the noise of adding floats, and nothing that a file holds
_TOO_LARGE_FOR_CHANCE = 100  # two breakdown rows may well both have 3 impressions and 1 click


def add_up(draft: Draft, ads: tuple[Ad, ...], ad_index: Ints, spans: Spans, figures: Floats) -> Results:
    """`ad_index` has an entry for each row, and `figures` is rows × `Results.columns`."""
    counted = np.asarray(~np.isnan(figures).all(axis=1))
    pairs = spans.first * len(ads) + ad_index  # in the order of the results: by period, then by ad
    has_repeats = not np.diff(np.sort(pairs)).all()
    if has_repeats:
        counted &= ~_copies(draft, figures)
    if (mended := _without_overlaps(draft, ad_index, spans, counted)) is not spans:
        spans, pairs, has_repeats = mended, mended.first * len(ads) + ad_index, True
    rows = np.flatnonzero(counted)
    if has_repeats:
        _, firsts, group = np.unique(pairs[rows], return_index=True, return_inverse=True)
        values, rows = figures[rows], rows[firsts]
        if len(firsts) < len(group) and not draft.table.sources:
            values = _explained(draft.take(counted), group, firsts, values, spans.dated)
        values = sum_by(group, values, len(firsts))
    else:
        rows = rows[np.argsort(pairs[rows])]
        values = figures[rows]
    ends = spans.first[rows] << 32 | spans.last[rows]
    packed = np.unique(ends)
    periods = tuple(Period(each >> 32, each & 0xFFFFFFFF, spans.dated) for each in packed.tolist())
    values, outcomes = values.round(_DECIMALS, out=values), (*draft.outcome_columns,)
    return Results(ads, periods, ad_index[rows], packed.searchsorted(ends), values, outcomes=outcomes)


def _copies(draft: Draft, figures: Floats) -> Flags:
    """The rows that repeat an earlier one in every cell, if they are to count once."""
    table = draft.table
    group, firsts = grouped([cells.codes for cells in table.columns.values()], len(table))
    telling = ((figures > 0).sum(axis=1) > 1) & (figures >= _TOO_LARGE_FOR_CHANCE).any(axis=1)
    repeated = firsts[group] != np.arange(len(table))
    if draft.answers.repeats is Repeats.ADD or not (repeated & telling).any():
        return np.zeros(len(table), bool)
    if draft.answers.repeats is None:
        row = int((repeated & telling).argmax())
        draft.ask(
            f"Row {table.numbers[row]} repeats row {table.numbers[firsts[group[row]]]}, with the same ad, "
            "period and figures. Should repeated rows count once, or be added up?",
            "repeats",
            _ONCE_OR_ADDED,
        )
    draft.note(f"{count(int(repeated.sum()), 'repeated row')} skipped.")
    return repeated


def _without_overlaps(draft: Draft, ad_index: Ints, spans: Spans, counted: Flags) -> Spans:
    """Refuses an ad whose periods overlap, unless each ends as the next begins or is about another part."""
    earlier, later = _overlapping(ad_index, spans, counted)
    if not len(earlier):
        return spans
    if (spans.last > spans.first)[counted].all() and (spans.first[later] == spans.last[earlier]).all():
        return replace(spans, last=spans.last - 1)
    # Amazon gives each search term the first and the last day on which it had a click.
    splits = [
        cells for cells in draft.table.columns.values() if classify("header", cells.header) == "breakdown"
    ]
    parts = grouped([ad_index, *(cells.codes for cells in splits)], len(ad_index))[0]
    if not len(_overlapping(parts, spans, counted)[0]):
        draft.note("The parts of an ad have overlapping dates, so the file is read as one period.")
        first, last = np.full_like(parts, spans.first.min()), np.full_like(parts, spans.last.max())
        return replace(spans, first=first, last=last)
    one, other = sorted(draft.table.numbers[[earlier[0], later[0]]])
    raise Refusal(
        f"Rows {one} and {other} are about the same ad, and their dates overlap, so some days would count "
        "twice. Delete one of them."
    )


def _overlapping(ad_index: Ints, spans: Spans, counted: Flags) -> tuple[Ints, Ints]:
    """The earlier and the later row of each such pair."""
    order = np.lexsort((spans.last, spans.first, ad_index))
    order = order[counted[order]]
    earlier, later = order[:-1], order[1:]
    differ = (spans.first[earlier] != spans.first[later]) | (spans.last[earlier] != spans.last[later])
    found = (ad_index[earlier] == ad_index[later]) & differ & (spans.first[later] <= spans.last[earlier])
    return earlier[found], later[found]


def _explained(draft: Draft, group: Ints, firsts: Ints, figures: Floats, dated: bool) -> Floats:
    """The figures to add up, once it is known why an ad has several rows in one period."""
    varying = [
        cells
        for header, cells in draft.table.columns.items()
        if (header not in draft.roles.values() or (dated and cells is draft.column(Meaning.DATE)))
        and (holds_names(header, cells.distinct[:SAMPLE_ROWS]) or _SPLITTING_KINDS & set(kinds_of(header)))
        and (cells.codes != cells.codes[firsts][group]).any()
    ]
    if not dated and (times := [cells for cells in varying if _TIME_KINDS & set(kinds_of(cells.header))]):
        raise Refusal(
            f"The period numbers start again with each {quoted(times[0].header)}. Add a column of dates."
        )
    if _count_once(draft, varying, figures, firsts[group]):
        draft.note(f"The figures that repeat for each {quoted(varying[0].header)} count once.")
        figures[np.ix_(firsts[group] != np.arange(len(group)), _DELIVERED)] = np.nan
        return figures
    breakdowns = [cells for cells in varying if cells.header in draft.said_columns or is_breakdown(cells)]
    segment, segments = grouped([group, *(cells.codes for cells in breakdowns)], len(group))
    telling = [cells for cells in varying if (cells.codes != cells.codes[segments][segment]).any()]
    if draft.platform and draft.name_columns:  # a platform's other columns only split or describe its ads
        telling = [cells for cells in telling if _may_name_ads(draft, cells)]
    if not draft.name_columns and (telling or not (draft.platform and len(segments) == len(group))):
        choices = {f"{cells.header}=ad": quoted(cells.header) for cells in telling or varying}
        message = "No column names the ads, so the rows cannot be told apart. Say which one does."
        draft.ask(message, "columns", choices)
    elif telling and Meaning.AD_ID not in draft.roles and not draft.is_test:
        _ask_what_it_holds(draft, max(telling, key=lambda cells: len(cells.distinct)))
    summed = f"{count(len(group), 'row')} are added up into {count(len(firsts), 'result')}"
    # Rows that differ only in a ranking or a link are ads of one name.
    across = [each.header for each in varying if "result_type" not in kinds_of(each.header)]
    if across := [header for header in across if not mentions("trait", header)]:
        draft.note(f"{summed}, across {', '.join(map(quoted, across[:_BREAKDOWNS_NAMED]))}.")
    else:
        draft.remarks.warnings.append(
            f"{summed}, because they have the same ad and period. If they are different ads, export the "
            "file with ad IDs."
        )
    return figures


def _count_once(draft: Draft, varying: list[Cells], figures: Floats, first_rows: Ints) -> bool:
    """Whether each row of an ad repeats what it delivered, as where each type of action has a row."""
    later = np.flatnonzero(first_rows != np.arange(len(first_rows)))
    delivered, first = (
        np.nan_to_num(figures[np.ix_(rows, _DELIVERED)]) for rows in (later, first_rows[later])
    )
    is_telling = (delivered >= _TOO_LARGE_FOR_CHANCE).any() or (delivered % 1).any()
    if not (varying and is_telling and (delivered == first).all()):
        return False
    if any("result_type" in kinds_of(cells.header) for cells in varying):
        return True
    if draft.answers.repeats is None and not any("breakdown" in kinds_of(cells.header) for cells in varying):
        draft.ask(
            f"An ad’s impressions, clicks and spend are the same in its row for each "
            f"{quoted(varying[0].header)}. Should they count once, or be added up?",
            "repeats",
            _ONCE_OR_ADDED,
        )
    return draft.answers.repeats is Repeats.ONCE


def _may_name_ads(draft: Draft, cells: Cells) -> bool:
    is_name = mentions("naming", cells.header) and Meaning.AD not in draft.roles
    return (is_name or holds_ids(cells.header, cells.distinct)) and not cells.header.startswith("_")


def _ask_what_it_holds(draft: Draft, cells: Cells) -> None:
    are_ids = holds_ids(cells.header, cells.distinct)
    levels = [level[are_ids] for level in LEVELS if level[are_ids] not in draft.roles] or [Meaning.AD_ID]
    choices = {f"{cells.header}={each}": f"It is the {each.replace('_id', ' ID')}" for each in levels}
    draft.ask(
        f"Some rows have the same ad and period, but differ under {quoted(cells.header)}. "
        "What does that column hold?",
        "columns",
        choices | {f"{cells.header}=ignore": "Parts of one ad: add them up"},
    )
