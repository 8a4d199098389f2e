"""Typing, correcting and deleting one period's results."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from math import isnan

import numpy as np

from app import formats
from app.campaigns.changes import Edit, changing
from app.ingest.capacity import MAX_VALUE
from app.records.arrays import Flags
from app.records.errors import Conflict, Refusal
from app.records.results import METRICS, Metric, Period, Results
from app.store.campaigns import Campaign
from app.store.changes import Kind

Cell = tuple[int, Metric]  # an ad's ID, and one of its metrics
Cells = Mapping[Cell, float | None]  # None is missing

EARLIEST_DAY = date(1990, 1, 1)
MOST_DAYS_AHEAD = 366  # a period that is under way may be this month, or this year
MAX_PERIOD_NUMBER = 100_000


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
    rows = table.only(_rows_in(table, period))
    return {
        (rows.ads[ad].id or 0, metric): value
        for ad, values in zip(rows.ad_index.tolist(), rows.values.tolist(), strict=True)
        for metric, value in zip(METRICS, values, strict=True)
        if not isnan(value)
    }


def check_value(metric: Metric, value: float) -> None:
    if not 0 <= value <= MAX_VALUE:
        raise Refusal(f"Must be between 0 and {MAX_VALUE:,}.", metric)
    if metric in (Metric.IMPRESSIONS, Metric.CLICKS) and value % 1:
        raise Refusal(f"{metric.capitalize()} are a whole number.", metric)


def enter_results(
    campaign: Campaign, author: str, period: Period, cells: Cells, seen: Cells | None = None
) -> int | None:
    """Store these cells, and leave all others alone. Return the change's number, if anything changed.

    `seen` is what the user was shown. With it, a cell that someone else has changed since is a conflict.
    """
    with changing(campaign, author, Kind.ENTRY) as edit:
        stored = cells_of(edit.results, period)
        new = {cell: value for cell, value in cells.items() if value != stored.get(cell)}
        if seen is not None and (stale := [cell for cell in new if stored.get(cell) != seen.get(cell)]):
            raise StaleCells({cell: stored.get(cell) for cell in stale})
        edit.is_void = not new
        if new:
            _write(edit, period, new)
            verb = "Corrected" if any(cell in stored for cell in new) else "Entered"
            ads = formats.count(len({ad_id for ad_id, _ in new}), "ad")
            edit.change.summary = f"{verb} results of {ads} for {formats.period(period, year=True)}"
    return edit.number


def delete_results(campaign: Campaign, author: str, period: Period) -> int | None:
    """Return the change's number, if there was anything to delete."""
    summary = f"Deleted the results for {formats.period(period, year=True)}"
    with changing(campaign, author, Kind.DELETION, summary) as edit:
        edit.is_void = period not in edit.results.periods
        edit.save(edit.results.only(~_rows_in(edit.results, period)))
    return edit.number


def _write(edit: Edit, period: Period, cells: Cells) -> None:
    if period not in edit.results.periods:
        check_new_period(edit.campaign, period)
    after = _with_cells(edit.results, period, cells)
    _check_no_overlap(after, period)
    edit.save(after, reported=_rows_in(after, period))


def _rows_in(table: Results, period: Period) -> Flags:
    return table.period_index == (table.periods.index(period) if period in table.periods else -1)


def _with_cells(table: Results, period: Period, cells: Cells) -> Results:
    rows = _rows_in(table, period)
    block = np.full((len(table.ads), len(METRICS)), np.nan)
    block[table.ad_index[rows]] = table.values[rows]
    positions = {ad.id: at for at, ad in enumerate(table.ads)}
    for (ad_id, metric), value in cells.items():
        if ad_id not in positions:
            raise Conflict("One of these ads is not in this campaign. It may just have been removed.")
        if value is not None:
            check_value(metric, value)
        block[positions[ad_id], METRICS.index(metric)] = np.nan if value is None else value
    filled = np.flatnonzero(~np.isnan(block).all(axis=1))

    periods = tuple(sorted({*table.periods, period}))
    moved_up = (table.period_index >= periods.index(period)) & (period not in table.periods)
    return replace(
        table,
        periods=periods,
        ad_index=np.r_[table.ad_index[~rows], filled],
        period_index=np.r_[
            (table.period_index + moved_up)[~rows], np.full(len(filled), periods.index(period))
        ],
        values=np.vstack([table.values[~rows], block[filled]]),
    ).without_empty_periods()


def check_new_period(campaign: Campaign, period: Period) -> None:
    if not campaign.settings.cadence.fits([period]):
        raise Refusal(f"This campaign’s periods are {'numbers' if period.dated else 'dates'}.", "period")
    if period.last < period.first:
        raise Refusal("The period ends before it starts.", "period")
    if not period.dated and not 0 <= period.first <= period.last <= MAX_PERIOD_NUMBER:
        raise Refusal(f"A period’s number is between 0 and {MAX_PERIOD_NUMBER:,}.", "period")
    # A day's grace, as the platform may count days in a time zone that is ahead.
    if period.dated and period.first > campaign.today().toordinal() + 1:
        raise Refusal(f"{formats.day(period.start, year=True)} is in the future.", "period")
    if period.dated and period.last > campaign.today().toordinal() + MOST_DAYS_AHEAD:
        raise Refusal(f"{formats.day(period.end, year=True)} is too far ahead. Check the year.", "period")
    if period.dated and period.start < EARLIEST_DAY:
        raise Refusal(f"{formats.day(period.start, year=True)} is too long ago. Check the year.", "period")


def _check_no_overlap(table: Results, period: Period) -> None:
    others = [at for at, other in enumerate(table.periods) if other != period and other.overlaps(period)]
    clashes = np.isin(table.period_index, others) & np.isin(
        table.ad_index, table.ad_index[_rows_in(table, period)]
    )
    if clashes.any():
        row = clashes.argmax()
        ad, other = table.ads[table.ad_index[row]], table.periods[table.period_index[row]]
        raise Refusal(
            f"“{ad.name}” already has results for {formats.period(other)}, so these would count twice. "
            "Correct or delete that period instead.",
            "period",
        )
