"""Works out the difference between two tables of results, so that little is left to do under the lock."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, starmap

import numpy as np
from sqlalchemy import ColumnElement, Table, delete, func, insert, select, tuple_, update

from app.records.arrays import Flags, Ints
from app.records.results import METRICS, Period, Results, ends_of, shared_periods, shared_rows
from app.store.ads import AdDifference, write_ads
from app.store.budgets import save_accounts_and_holders
from app.store.bulk import insert_integers
from app.store.changes import Change
from app.store.database import db
from app.store.result_tables import (
    MISSING,
    PLACES,
    REPORT_COLUMNS,
    Block,
    earlier_blocks,
    groups,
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
    ads: AdDifference
    are_holders_new: bool  # or accounts
    periods: Sequence[Period] = ()  # the stored ones that change
    blocks: Sequence[Block] = ()  # what takes their place
    replaced: Sequence[Block] = ()
    repeats: tuple[int, ...] = ()  # the earlier changes that wrote results which were reported unchanged
    reports: Ints = field(default_factory=lambda: np.zeros((0, len(REPORT_COLUMNS)), np.int64))

    def __bool__(self) -> bool:
        return bool(self.ads or self.are_holders_new or self.periods or self.blocks)


def difference(
    stored: Stored, after: Results, written_in: int | Ints, reported: Flags | None, reports: Reports
) -> Difference:
    """`after` holds all of the campaign's results, and every ad has its ID. Its figures are rounded in place.

    `reported` marks its rows that the change stated, even if it left them as they were.
    """
    before = stored.results
    are_holders_new = (after.accounts, after.holders) != (before.accounts, before.holders)
    found = Difference(after, AdDifference.between(before.ads, after.ads), are_holders_new)
    if after.values is before.values:
        return found
    old, new = (_by_ad_id(each) for each in shared_periods(before, after))
    new.values.round(PLACES, out=new.values)
    old_rows, new_rows = shared_rows(old, new)
    same = np.ones(len(old_rows), bool)
    for was, now in zip(old.values.T, new.values.T, strict=True):  # by metric, to spare memory
        was, now = was[old_rows], now[new_rows]
        same &= (was == now) | (np.isnan(was) & np.isnan(now))
    writers = np.broadcast_to(written_in, len(new)).copy()
    writers[new_rows[same]] = stored.written_in[old_rows[same]]

    is_replaced, is_written = np.ones(len(old), bool), np.ones(len(new), bool)
    is_replaced[old_rows[same]] = is_written[new_rows[same]] = False
    is_changed = _periods_of(old, is_replaced) | _periods_of(new, is_written)
    found.results = after.without_empty_periods()
    found.periods = list(compress(old.periods, is_changed & _periods_of(old, slice(None))))
    found.blocks = _blocks(new, writers, is_changed[new.period_index])
    found.replaced = _blocks(old, stored.written_in, is_replaced)
    if reported is not None and reported.any():
        assert isinstance(written_in, int)
        again = reported[new_rows]
        found.repeats = tuple(np.unique(stored.written_in[old_rows[same & again]]).tolist())
        sums = _sums_in_both(old, old_rows[again], new, new_rows[again])
        found.reports = _report_rows(new, _periods_of(new, reported), sums, written_in, reports)
    return found


def _by_ad_id(results: Results) -> Results:
    """Tables with other ads can be compared if each row has its ad's ID in place of its index."""
    return replace(results, ad_index=np.array([ad.id for ad in results.ads], np.int64)[results.ad_index])


def _periods_of(table: Results, rows: Flags | slice) -> Flags:
    return np.bincount(table.period_index[rows], minlength=len(table.periods)) > 0


def _blocks(by_id: Results, writers: Ints, wanted: Flags) -> list[Block]:
    def block(period: int, rows: Ints) -> Block:
        columns = by_id.ad_index[rows], writers[rows], to_millionths(by_id.values[rows])
        return Block.of(by_id.periods[period], np.column_stack(columns))

    return list(starmap(block, groups(by_id.period_index, np.flatnonzero(wanted))))


def _sums_in_both(old: Results, old_rows: Ints, new: Results, new_rows: Ints) -> Ints:
    """periods × the metrics before, then after; over the figures that both reports have."""
    sums = np.full((len(new.periods), 2, len(METRICS)), np.nan)
    for metric in range(len(METRICS)):
        pair = old.values[old_rows, metric], new.values[new_rows, metric]
        in_both = ~np.isnan(pair[0] + pair[1])
        where = new.period_index[new_rows[in_both]]
        for side, values in enumerate(pair):
            sums[where, side, metric] = np.bincount(where, values[in_both])[where]
    return to_millionths(np.minimum(sums, _LARGEST_SUM)).reshape(len(sums), -1)


def _report_rows(table: Results, reported: Flags, sums: Ints, number: int, reports: Reports) -> Ints:
    days = ends_of(table.periods)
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


def write(change: Change, found: Difference, undone: Change | None) -> int:
    """Adds the change, with all that it does. Returns by how many bytes the campaign has grown."""
    campaign_id, grown = change.campaign_id, 0
    db.session.add(change)
    write_ads(change, found.ads, undone)
    if found.are_holders_new:
        save_accounts_and_holders(campaign_id, found.results.accounts, found.results.holders)
    days = [(period.first, period.last) for period in found.periods]
    for start in range(0, len(days), _PERIODS_AT_ONCE):
        these = tuple_(*result_blocks.c["first_day", "last_day"]).in_(days[start : start + _PERIODS_AT_ONCE])
        grown -= _delete_blocks(result_blocks, campaign_id, these)
    grown += insert_blocks(result_blocks, found.blocks, campaign_id=campaign_id)
    insert_reports(campaign_id, found.reports)
    if change.is_reversible:
        grown += insert_blocks(
            earlier_blocks, found.replaced, campaign_id=campaign_id, replaced_in=change.number
        )
    if undone:
        undone.is_undone = True
        db.session.execute(delete(restatements).filter_by(campaign_id=campaign_id, seen_in=undone.number))
        grown -= _delete_blocks(earlier_blocks, campaign_id, earlier_blocks.c.replaced_in == undone.number)
    return grown


def forget_all_changes(campaign_id: int) -> int:
    """None can be undone after this. Returns the bytes that it frees."""
    db.session.execute(update(Change).filter_by(campaign_id=campaign_id).values(is_reversible=False))
    return _delete_blocks(earlier_blocks, campaign_id)


def insert_blocks(table: Table, blocks: Sequence[Block], **keys: int) -> int:
    """Returns their size in bytes."""
    if blocks:
        db.session.execute(insert(table), [block._asdict() | keys for block in blocks])
    return sum(len(block.packed) for block in blocks)


def insert_reports(campaign_id: int, rows: Ints) -> None:
    insert_integers(
        restatements, restatements.c.keys(), np.column_stack([np.full(len(rows), campaign_id), rows])
    )


def _delete_blocks(table: Table, campaign_id: int, *which: ColumnElement[bool]) -> int:
    """Returns their size in bytes."""
    which = (table.c.campaign_id == campaign_id, *which)
    size = db.session.scalar(select(func.sum(func.length(table.c.packed))).where(*which))
    db.session.execute(delete(table).where(*which))
    return size or 0
