"""Typing, correcting, moving and deleting one period's results."""

from collections.abc import Mapping
from math import isnan

import numpy as np

from app import formats
from app.campaigns.changes import changing
from app.campaigns.recording import record
from app.ingest.checks import MAX_PERIOD_NUMBER as MAX_PERIOD_NUMBER
from app.ingest.checks import check_value as check_value
from app.ingest.merging import Batch, MergeAnswers, as_reference
from app.ingest.overlaps import Overlap
from app.records.arrays import Flags
from app.records.errors import Conflict
from app.records.results import METRICS, Metric, Period, Results
from app.store.campaigns import Campaign
from app.store.changes import Kind

Cell = tuple[int, Metric]  # an ad's ID, and one of its metrics
Cells = Mapping[Cell, float | None]  # None is missing


class StaleCells(Conflict):
    """Cells that someone else has changed since the user saw them."""

    def __init__(self, stored: Cells) -> None:
        super().__init__(
            "Someone saved other numbers after you opened this page. Check the marked cells, "
            "and save again to replace theirs with yours."
        )
        self.stored = stored


def cells_of(table: Results, period: Period) -> dict[Cell, float]:
    """The values that are stored for exactly this period."""
    rows = table.rows(_rows_in(table, period))
    return {
        (rows.ads[ad].id or 0, metric): value
        for ad, values in zip(rows.ad_index.tolist(), rows.values.tolist(), strict=True)
        for metric, value in zip(METRICS, values, strict=True)
        if not isnan(value)
    }


def enter_results(
    campaign: Campaign,
    author: str,
    period: Period,
    cells: Cells,
    seen: Cells | None = None,
    *,
    moved_from: Period | None = None,
    overlap: Overlap | None = None,
) -> int | None:
    """Store these cells, and leave all others alone. Return the change's number, if anything changed.

    `seen` is what the user was shown. With it, a cell that someone else has changed since is a conflict.
    With `moved_from`, the cells and `seen` are that period's, and all its results move to `period`.
    """
    source, when = moved_from or period, formats.period(period, year=True)
    with changing(campaign, author, Kind.ENTRY) as edit:
        stored = cells_of(edit.results, source)
        new = {cell: value for cell, value in cells.items() if value != stored.get(cell)}
        if seen is not None and (stale := [cell for cell in new if stored.get(cell) != seen.get(cell)]):
            raise StaleCells({cell: stored.get(cell) for cell in stale})
        if source != period and period in edit.results.periods:
            raise Conflict(f"There are already results for {when}. Delete those first.", "period")
        if source != period:
            edit.summary = f"Moved the results for {formats.period(source)} to {when}"
        elif new:
            verb = "Corrected" if any(cell in stored for cell in new) else "Entered"
            edit.summary = f"{verb} results of {formats.count(len({ad for ad, _ in new}), 'ad')} for {when}"
        else:
            return None
        typed = Batch(_table(edit.results, period, {**stored, **new}), [campaign.settings.currency])
        edit.save(edit.results.only(~_rows_in(edit.results, source)))
        record(edit, [typed], MergeAnswers(overlap))
    return edit.number


def delete_results(campaign: Campaign, author: str, period: Period) -> int | None:
    """Return the change's number, if there was anything to delete."""
    summary = f"Deleted the results for {formats.period(period, year=True)}"
    with changing(campaign, author, Kind.DELETION, summary) as edit:
        edit.save(edit.results.only(~_rows_in(edit.results, period)))
    return edit.number


def _rows_in(table: Results, period: Period) -> Flags:
    return table.period_index == (table.periods.index(period) if period in table.periods else -1)


def _table(stored: Results, period: Period, cells: Cells) -> Results:
    ads = {ad.id: ad for ad in stored.ads}
    rows = {ad_id: at for at, ad_id in enumerate(dict.fromkeys(ad_id for ad_id, _ in cells))}
    if rows.keys() - ads.keys():
        raise Conflict("One of these ads is not in this campaign. It may just have been removed.")
    values = np.full((len(rows), len(METRICS)), np.nan)
    for (ad_id, metric), value in cells.items():
        values[rows[ad_id], METRICS.index(metric)] = np.nan if value is None else value
    named, index = tuple(as_reference(ads[ad_id]) for ad_id in rows), np.arange(len(rows))
    return Results(named, (period,), index, np.zeros_like(index), values)
