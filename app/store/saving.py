"""Works out the difference between two tables of results, so that little is left to do under the lock."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy import ColumnElement, Table, delete, func, insert, select, tuple_, update

from app.records.arrays import Flags, Floats, Ints
from app.records.results import METRICS, Period, Results, shared_periods, shared_rows
from app.store.bulk import insert_integers
from app.store.changes import Change
from app.store.database import db
from app.store.result_tables import (
    MISSING,
    REPORT_COLUMNS,
    Block,
    Unpacked,
    earlier_blocks,
    from_millionths,
    restatements,
    result_blocks,
    to_millionths,
)
from app.store.results import Reports, Stored

_LARGEST_SUM = 9e12  # the most that fits in a column
_PERIODS_AT_ONCE = 400


@dataclass(eq=False)
class Difference:
    results: Results  # as they will be read back
    periods: Sequence[Period] = ()  # the stored ones that change
    blocks: Sequence[Block] = ()  # what takes their place
    replaced: Sequence[Block] = ()
    repeats: tuple[int, ...] = ()  # the earlier changes that wrote results which were reported unchanged
    reports: Ints = field(default_factory=lambda: np.zeros((0, len(REPORT_COLUMNS)), np.int64))


def difference(
    stored: Stored, after: Results, written_in: int | Ints, reported: Flags | None, reports: Reports
) -> Difference:
    """`after` holds all of the campaign's results, and every ad has its ID.

    `reported` marks its rows that the change stated, even if it left them as they were.
    """
    old, new = (_by_ad_id(each) for each in shared_periods(stored.results, after))
    old_rows, new_rows = shared_rows(old, new)
    rows = _unpacked(new, written_in)
    same = np.ones(len(old_rows), bool)
    for was, now in zip(old.values.T, rows.rows.T[2:], strict=True):  # by metric, to spare memory
        same &= to_millionths(was[old_rows]) == now[new_rows]
    rows.rows[new_rows[same], 1] = stored.written_in[old_rows[same]]

    is_replaced, is_written = np.ones(len(old), bool), np.ones(len(new), bool)
    is_replaced[old_rows[same]] = is_written[new_rows[same]] = False
    changed = np.union1d(old.period_index[is_replaced], new.period_index[is_written])
    replaced = _unpacked(old.rows(is_replaced), stored.written_in[is_replaced])
    found = Difference(
        replace(after, values=from_millionths(rows.rows[:, 2:])).without_empty_periods(),
        [old.periods[index] for index in np.intersect1d(changed, old.period_index)],
        list(rows.blocks(np.isin(new.period_index, changed))),
        list(replaced.blocks(np.ones(len(replaced.rows), bool))),
    )
    if reported is not None and reported.any():
        assert isinstance(written_in, int)
        again = reported[new_rows]
        found.repeats = tuple(np.unique(stored.written_in[old_rows[same & again]]).tolist())
        sums = _sums_in_both(new.rows(new_rows[again]), old.values[old_rows[again]])
        found.reports = _report_rows(new, np.unique(new.period_index[reported]), sums, written_in, reports)
    return found


def _by_ad_id(results: Results) -> Results:
    """Tables with other ads can be compared if each row has its ad's ID in place of its index."""
    return replace(results, ad_index=np.array([ad.id for ad in results.ads], np.int64)[results.ad_index])


def _unpacked(by_id: Results, written_in: int | Ints) -> Unpacked:
    rows = np.empty((len(by_id), 2 + len(METRICS)), np.int64)
    rows[:, 0], rows[:, 1] = by_id.ad_index, written_in
    for column, values in zip(rows.T[2:], by_id.values.T, strict=True):
        column[:] = to_millionths(values)
    return Unpacked(by_id.periods, by_id.period_index, rows)


def _sums_in_both(now: Results, earlier: Floats) -> Ints:
    """periods × the metrics before, then after; over the figures that both reports have."""
    sums = np.full((len(now.periods), 2, len(METRICS)), np.nan)
    for metric, pair in enumerate(zip(earlier.T, now.values.T, strict=True)):
        in_both = ~np.isnan(pair[0] + pair[1])
        where = now.period_index[in_both]
        for side, values in enumerate(pair):
            sums[where, side, metric] = np.bincount(where, values[in_both])[where]
    return to_millionths(np.minimum(sums, _LARGEST_SUM)).reshape(len(sums), -1)


def _report_rows(table: Results, reported: Ints, sums: Ints, number: int, reports: Reports) -> Ints:
    days = np.array([(period.first, period.last) for period in table.periods], np.int64)
    ages = days[table.period_index, 1].max() - days[reported, 1]
    ages_before = np.array(
        [reports.ages.get((first, last), MISSING) for first, last in days[reported].tolist()]
    )
    restated = np.column_stack([ages_before, sums[reported]])
    # Within one age it is a correction, which says nothing of delay.
    restated[(ages <= ages_before) | (ages_before == MISSING) | (sums[reported] == MISSING).all(axis=1)] = (
        MISSING
    )
    return np.column_stack([days[reported], np.full(len(ages), number), ages, restated])


def write_difference(campaign_id: int, number: int, found: Difference) -> int:
    """Returns by how many bytes the campaign has grown."""
    days, freed = [(period.first, period.last) for period in found.periods], 0
    for start in range(0, len(days), _PERIODS_AT_ONCE):
        these = tuple_(*result_blocks.c["first_day", "last_day"]).in_(days[start : start + _PERIODS_AT_ONCE])
        freed += _delete_blocks(result_blocks, result_blocks.c.campaign_id == campaign_id, these)
    insert_reports(campaign_id, found.reports)
    written = insert_blocks(result_blocks, found.blocks, campaign_id=campaign_id)
    return (
        written
        + insert_blocks(earlier_blocks, found.replaced, campaign_id=campaign_id, replaced_in=number)
        - freed
    )


def forget_change(campaign_id: int, number: int) -> int:
    """Drops what was kept of a change that has been undone. Returns the bytes that this frees."""
    db.session.execute(delete(restatements).filter_by(campaign_id=campaign_id, seen_in=number))
    its_own = earlier_blocks.c.campaign_id == campaign_id, earlier_blocks.c.replaced_in == number
    return _delete_blocks(earlier_blocks, *its_own)


def forget_all_changes(campaign_id: int) -> int:
    """None can be undone after this. Returns the bytes that it frees."""
    db.session.execute(update(Change).filter_by(campaign_id=campaign_id).values(is_reversible=False))
    return _delete_blocks(earlier_blocks, earlier_blocks.c.campaign_id == campaign_id)


def insert_blocks(table: Table, blocks: Sequence[Block], **keys: int) -> int:
    """Returns their size in bytes."""
    if blocks:
        db.session.execute(insert(table), [block._asdict() | keys for block in blocks])
    return sum(len(block.packed) for block in blocks)


def insert_reports(campaign_id: int, rows: Ints) -> None:
    insert_integers(
        restatements, restatements.c.keys(), np.column_stack([np.full(len(rows), campaign_id), rows])
    )


def _delete_blocks(table: Table, *which: ColumnElement[bool]) -> int:
    sizes = db.session.scalar(select(func.sum(func.length(table.c.packed))).where(*which))
    db.session.execute(delete(table).where(*which))
    return sizes or 0
