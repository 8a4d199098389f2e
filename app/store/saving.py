"""Works out what a change writes, so that little is left to do under the write lock."""

from dataclasses import dataclass, field, replace
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import delete, update

from app.records.arrays import Flags, Ints
from app.records.changes import Pairs, differing
from app.records.results import METRICS, Results, ends_of, shared_periods, shared_rows
from app.store import tables
from app.store.ads import ad_ids_of, save_accounts_and_holders, with_ids, write_ads
from app.store.campaigns import Campaign, Change
from app.store.database import db, is_writing
from app.store.results import (
    CURRENT,
    EARLIER,
    PLACES,
    ROW_BYTES,
    Reports,
    Stored,
    is_of,
    last_reversible,
    packed_for_cache,
    restatements,
    save_cache,
    to_millionths,
)
from app.store.tables import NULL, RECORD_TABLES, Bulk, own_columns

_LARGEST_SUM = 9e12  # the most that fits in a column


class Report(NamedTuple):
    """The results that a change stated, even where it left them as they were."""

    rows: Flags
    # Whether it is the platform's later count. A correction says nothing of how late conversions come.
    restates: bool = True


@dataclass(eq=False)
class Difference:
    results: Results  # as they will be read back
    ads: Pairs
    are_holders_new: bool  # or accounts
    records: dict[str, Pairs]  # for each of RECORD_TABLES that changes
    deletions: dict[sa.Table, Bulk] = field(default_factory=dict)  # keys
    upserts: dict[sa.Table, Bulk] = field(default_factory=dict)
    # The keys of the results to keep for an undo. None if there can be no undo, or once they are kept.
    to_keep: Ints | None = None
    growth: int = 0  # in rows
    cache: bytes | None = None
    repeats: tuple[int, ...] = ()  # the earlier changes that wrote results which were reported unchanged
    reports: Ints = field(default_factory=lambda: np.zeros((0, len(own_columns(restatements))), np.int64))

    @property
    def outdates_cache(self) -> bool:
        return bool(self.ads or self.upserts or "outcomes" in self.records)

    def __bool__(self) -> bool:
        return bool(self.ads or self.are_holders_new or self.records or self.upserts)


def numbered(after: Results, before: Results) -> Results:
    """Gives new ads their IDs and new outcomes their numbers, as the plan is made before they are stored."""
    known = {outcome.key: outcome.number for outcome in before.outcomes}
    free = count(max(known.values(), default=0) + 1)
    outcomes = (
        replace(each, number=each.number or known.get(each.key) or next(free)) for each in after.outcomes
    )
    return replace(after, ads=with_ids(after.ads), outcomes=tuple(outcomes))


def difference(
    stored: Stored,
    after: Results,
    change: Change,
    writers: Ints | None,
    report: Report | None,
    reports: Reports,
) -> Difference:
    """`after` holds all of the campaign's results. Its figures are rounded in place.

    An undo gives `writers`: for each row, the change that first wrote it.
    """
    before, written_in = stored
    found = Difference(
        after,
        differing(before.ads, after.ads, attrgetter("id")),
        (after.accounts, after.holders) != (before.accounts, before.holders),
        {
            name: pairs
            for name, table in RECORD_TABLES.items()
            if (pairs := differing(getattr(before, name), getattr(after, name), table.key_of))
        },
        to_keep=np.zeros((0, 2), np.int64) if change.is_reversible else None,
    )
    if after.values is not before.values or after.sources is not before.sources:
        found.results = after.without_empty_periods()
        written_in = np.full(len(after), change.number) if writers is None else writers
        _compare_rows(found, stored, written_in, change, report, reports)
    if found.outdates_cache:
        found.cache = packed_for_cache(Stored(found.results, written_in))
    return found


def _compare_rows(
    found: Difference, stored: Stored, writers: Ints, change: Change, report: Report | None, reports: Reports
) -> None:
    """Notes the rows to write in `found`. In `writers`, a row that stays as it is gets its stored writer."""
    old, new = map(_by_ad_id, shared_periods(_on_columns_of(found.results, stored.results), found.results))
    new.values.round(PLACES, out=new.values)
    old_rows, new_rows = shared_rows(old, new)
    same = _are_equal(old, old_rows, new, new_rows)
    writers[new_rows[same]] = stored.written_in[old_rows[same]]

    is_gone, is_replaced, is_written = (np.ones(len(each), bool) for each in (old, old, new))
    is_gone[old_rows] = is_replaced[old_rows[same]] = is_written[new_rows[same]] = False
    if not (is_replaced.any() or is_written.any()):
        return
    found.deletions = {
        CURRENT.figures: _staged_keys("gone", _keys(old, is_gone)),
        CURRENT.outcome_figures: _staged_keys("outdated", _keys(old, is_replaced & bool(old.outcomes))),
    }
    found.upserts = _upserts(new, writers, is_written)
    found.growth = len(new) - len(old)
    if change.is_reversible:
        found.to_keep = _keys(old, is_replaced)
        found.growth += len(found.to_keep)
    if report and report.rows.any():
        again = report.rows[new_rows]
        found.repeats = tuple(np.unique(stored.written_in[old_rows[same & again]]).tolist())
        sums = _sums_in_both(old, old_rows[again], new, new_rows[again])
        found.reports = _report_rows(new, report, sums, change.number, reports)
        found.upserts[restatements] = Bulk.of_rows(restatements, found.reports)


def _on_columns_of(after: Results, before: Results) -> Results:
    """The earlier results with the later outcomes' columns. An outcome that is renamed keeps its number."""
    renamed = {outcome.number: outcome for outcome in after.outcomes}
    outcomes = tuple(renamed.get(outcome.number, outcome) for outcome in before.outcomes)
    return replace(before, outcomes=outcomes).on_outcomes(after.outcomes)


def _by_ad_id(results: Results) -> Results:
    """Tables with other ads can be compared if each row has its ad's ID in place of its index."""
    return replace(results, ad_index=np.array([ad.id for ad in results.ads], np.int64)[results.ad_index])


def _are_equal(old: Results, old_rows: Ints, new: Results, new_rows: Ints) -> Flags:
    same = np.ones(len(old_rows), bool)
    for column in range(len(new.columns)):  # one at a time, to spare memory
        was, now = old.values[old_rows, column], new.values[new_rows, column]
        has_same_source = old.source_ids[old_rows, column] == new.source_ids[new_rows, column]
        same &= ((was == now) & has_same_source) | (np.isnan(was) & np.isnan(now))
    return same


def _keys(by_id: Results, rows: Flags) -> Ints:
    """Returns those rows × the ad's ID and the first day, sorted as the primary key is."""
    keys = np.column_stack([by_id.ad_index[rows], ends_of(by_id.periods)[by_id.period_index[rows], 0]])
    return keys[np.lexsort(keys.T[::-1])]


def _staged_keys(name: str, keys: Ints, connection: sa.Connection | None = None) -> Bulk:
    return Bulk(name, {"ad_id": keys[:, 0], "first_day": keys[:, 1]}, connection)


def _upserts(by_id: Results, writers: Ints, wanted: Flags) -> dict[sa.Table, Bulk]:
    rows = np.flatnonzero(wanted)
    rows = rows[np.lexsort((by_id.period_index[rows], by_id.ad_index[rows]))]  # as the primary key is sorted
    figures = {"ad_id": by_id.ad_index[rows], "written_in": writers[rows]}
    for column, name in (("first_day", "first"), ("last_day", "last"), ("dated", "dated")):
        of_periods = np.array([getattr(period, name) for period in by_id.periods], np.int64)
        figures[column] = of_periods[by_id.period_index[rows]]
    for at, metric in enumerate(METRICS):
        figures[metric] = to_millionths(by_id.values[rows, at])
        figures[f"{metric}_source_id"] = by_id.source_ids[rows, at] * (figures[metric] != NULL)

    row, outcome = np.nonzero(~np.isnan(by_id.values[rows, len(METRICS) :]))
    cells = rows[row], len(METRICS) + outcome
    own = {
        "ad_id": figures["ad_id"][row],
        "first_day": figures["first_day"][row],
        "outcome": np.array([each.number for each in by_id.outcomes], np.int64)[outcome],
        "value": to_millionths(by_id.values[cells]),
        "source_id": by_id.source_ids[cells],
    }
    return {CURRENT.figures: Bulk("figures", figures), CURRENT.outcome_figures: Bulk("own_figures", own)}


def _sums_in_both(old: Results, old_rows: Ints, new: Results, new_rows: Ints) -> Ints:
    """Returns periods × the metrics before, then after; summed over the figures that both reports have."""
    sums = np.full((len(new.periods), 2, len(METRICS)), np.nan)
    for metric in range(len(METRICS)):
        pair = old.values[old_rows, metric], new.values[new_rows, metric]
        in_both = ~np.isnan(pair[0] + pair[1])
        where = new.period_index[new_rows[in_both]]
        for side, values in enumerate(pair):
            sums[where, side, metric] = np.bincount(where, values[in_both])[where]
    return to_millionths(np.minimum(sums, _LARGEST_SUM)).reshape(len(sums), -1)


def _report_rows(table: Results, report: Report, sums: Ints, number: int, reports: Reports) -> Ints:
    days = ends_of(table.periods)
    reported = np.unique(table.period_index[report.rows])
    ages = days[table.period_index, 1].max() - days[reported, 1]
    ages_before = np.array([reports.ages.get((first, last), NULL) for first, last in days[reported].tolist()])
    restated = np.column_stack([ages_before, sums[reported]])
    # Within one age it is a correction too.
    restated[(ages <= ages_before) | (ages_before == NULL) | (sums[reported] == NULL).all(axis=1)] = NULL
    rows = np.column_stack([days[reported], np.full(len(ages), number), ages, restated])
    return rows[report.restates | (ages_before == NULL)]


def keep_ahead(campaign: Campaign, change: Change, found: Difference) -> None:
    """Keeps what a large change replaces beforehand, in short transactions between which other teams write.

    If the change is then not stored, nothing reads those rows, and the next one deletes them.
    """
    keys, at_once = found.to_keep, tables.ROWS_AT_ONCE
    if keys is None or len(keys) <= at_once or db.engine.name != "sqlite" or is_writing():
        return
    lock = (
        update(Campaign).filter_by(id=campaign.id, version=campaign.version).values(version=campaign.version)
    )
    for start in range(0, len(keys), at_once):
        with db.engine.begin() as connection:
            some = _staged_keys("kept", keys[start : start + at_once], connection)
            if not connection.execute(lock).rowcount:  # the change will be refused
                return
            _keep(campaign, change, some, is_first=not start)
    found.to_keep = None


def _keep(campaign: Campaign, change: Change, keys: Bulk, *, is_first: bool = True) -> None:
    if is_first:
        earlier = EARLIER.figures.c
        is_left_over = (
            earlier.ad_id.in_(ad_ids_of(campaign.id)),
            earlier.replaced_in > last_reversible(campaign),
        )
        keys.connection.execute(delete(EARLIER.figures).where(*is_left_over))
    for current, kept in zip(CURRENT, EARLIER, strict=True):
        names = ", ".join(current.c.keys())
        copying = f"SELECT {change.number}, {names} FROM {current.name}"
        keys.run_where_among(f"INSERT INTO {kept.name} (replaced_in, {names}) {copying}")


def write(campaign: Campaign, change: Change, found: Difference, undone: Change | None) -> None:
    """Adds the change, with all that it does."""
    if found.to_keep is not None:
        _keep(campaign, change, _staged_keys("kept", found.to_keep))
    db.session.add(change)
    write_ads(change, found.ads, undone)
    if found.are_holders_new:
        save_accounts_and_holders(campaign.id, found.results.accounts, found.results.holders)
    for name, pairs in found.records.items():
        RECORD_TABLES[name].write(campaign.id, pairs)
    for table, keys in found.deletions.items():
        keys.run_where_among(f"DELETE FROM {table.name}")
    for table, rows in found.upserts.items():
        rows.upsert_into(table, campaign.id)
    if found.outdates_cache:
        save_cache(campaign, found.cache)
    campaign.stored_bytes += ROW_BYTES * found.growth
    if undone:
        undone.is_undone = True
        db.session.execute(delete(restatements).filter_by(campaign_id=campaign.id, seen_in=undone.number))
        _forget(campaign, replaced_in=undone.number)


def forget_all_changes(campaign: Campaign) -> None:
    """No change can be undone after this."""
    _forget(campaign)
    db.session.execute(update(Change).filter_by(campaign_id=campaign.id).values(is_reversible=False))


def _forget(campaign: Campaign, **which: int) -> None:
    forgetting = delete(EARLIER.figures).where(is_of(campaign, EARLIER.figures)).filter_by(**which)
    campaign.stored_bytes -= ROW_BYTES * db.session.connection().execute(forgetting).rowcount
