"""Works out what a change writes, so that little is left to do under the write lock."""

from dataclasses import replace
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import delete, update

from app.records.arrays import Flags, Ints
from app.records.changes import differing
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
    load_reports,
    packed_for_cache,
    restatements,
    save_cache,
    to_millionths,
)
from app.store.tables import NULL, RECORD_TABLES, Bulk

_LARGEST_SUM = 9e12  # the most that fits in a column


class Report(NamedTuple):
    """The results that a change stated, even where it left them as they were."""

    rows: Flags
    # Whether it is the platform's later count. A correction says nothing of how late conversions come.
    restates: bool = True


class Difference:
    """What one change writes. It is false if that is nothing."""

    def __init__(
        self,
        campaign: Campaign,
        change: Change,
        stored: Stored,
        after: Results,
        report: Report | None,
        undo: tuple[Change, Ints] | None,
    ) -> None:
        """`after` holds all of the campaign's results. Its figures are rounded in place.

        An undo gives the change that it takes back, and for each row the change that first wrote it.
        """
        before, written_in = stored
        self.campaign, self.change, self.undone = campaign, change, undo[0] if undo else None
        self.results = after = _numbered(after, before)  # as they will be read back
        self.reports = load_reports(campaign, without=self.undone.number if self.undone else 0)  # likewise
        self.ads = differing(before.ads, after.ads, attrgetter("id"))
        self.are_holders_new = (after.accounts, after.holders) != (before.accounts, before.holders)
        self.records = {
            name: pairs
            for name, table in RECORD_TABLES.items()
            if (pairs := differing(getattr(before, name), getattr(after, name), table.key_of))
        }
        self.deletions: dict[sa.Table, Bulk] = {}  # keys
        self.upserts: dict[sa.Table, Bulk] = {}
        # The keys of the results to keep for an undo. None if there can be no undo, or once they are kept.
        self.to_keep: Ints | None = np.zeros((0, 2), np.int64) if change.is_reversible else None
        self.growth = 0  # in rows
        if after.values is not before.values or after.sources is not before.sources:
            self.results = after.without_empty_periods()
            written_in = undo[1] if undo else np.full(len(after), change.number)
            self._compare_rows(stored, written_in, report)
        self.outdates_cache = bool(self.ads or self.upserts or "outcomes" in self.records)
        self.cache = packed_for_cache(Stored(self.results, written_in)) if self.outdates_cache else None

    def __bool__(self) -> bool:
        return bool(self.ads or self.are_holders_new or self.records or self.upserts or self.undone)

    def _compare_rows(self, stored: Stored, writers: Ints, report: Report | None) -> None:
        """Notes the rows to write. In `writers`, a row that stays as it is gets its stored writer."""
        old, new = map(_by_ad_id, shared_periods(_on_columns_of(self.results, stored.results), self.results))
        new.values.round(PLACES, out=new.values)
        old_rows, new_rows = shared_rows(old, new)
        same = _are_equal(old, old_rows, new, new_rows)
        writers[new_rows[same]] = stored.written_in[old_rows[same]]

        is_gone, is_replaced, is_written = (np.ones(len(each), bool) for each in (old, old, new))
        is_gone[old_rows] = is_replaced[old_rows[same]] = is_written[new_rows[same]] = False
        if not (is_replaced.any() or is_written.any()):
            return
        self.deletions = {
            CURRENT.figures: _staged_keys("gone", _keys(old, is_gone)),
            CURRENT.outcome_figures: _staged_keys("outdated", _keys(old, is_replaced & bool(old.outcomes))),
        }
        self.upserts = _upserts(new, writers, is_written)
        self.growth = len(new) - len(old)
        if self.change.is_reversible:
            self.to_keep = _keys(old, is_replaced)
            self.growth += len(self.to_keep)
        if report and report.rows.any():
            again = report.rows[new_rows]
            self.change.repeats = tuple(np.unique(stored.written_in[old_rows[same & again]]).tolist())
            sums = _sums_in_both(old, old_rows[again], new, new_rows[again])
            rows = _report_rows(new, report, sums, self.change.number, self.reports)
            self.upserts[restatements] = Bulk.of_rows(restatements, rows)
            self.reports = self.reports.followed_by(rows)

    def keep_ahead(self) -> None:
        """Keeps what a large change replaces beforehand, in short transactions between which others write.

        If the change is then not stored, nothing reads those rows, and the next one deletes them.
        """
        keys, at_once, version = self.to_keep, tables.ROWS_AT_ONCE, self.campaign.version
        if keys is None or len(keys) <= at_once or db.engine.name != "sqlite" or is_writing():
            return
        lock = update(Campaign).filter_by(id=self.campaign.id, version=version).values(version=version)
        for start in range(0, len(keys), at_once):
            with db.engine.begin() as connection:
                some = _staged_keys("kept", keys[start : start + at_once], connection)
                if not connection.execute(lock).rowcount:  # the change will be refused
                    return
                self._keep(some, is_first=not start)
        self.to_keep = None

    def _keep(self, keys: Bulk, *, is_first: bool = True) -> None:
        if is_first:
            earlier = EARLIER.figures.c
            is_own = earlier.ad_id.in_(ad_ids_of(self.campaign.id))
            is_left_over = earlier.replaced_in > last_reversible(self.campaign)
            keys.connection.execute(delete(EARLIER.figures).where(is_own, is_left_over))
        for current, kept in zip(CURRENT, EARLIER, strict=True):
            names = ", ".join(current.c.keys())
            copying = f"SELECT {self.change.number}, {names} FROM {current.name}"
            keys.run_where_among(f"INSERT INTO {kept.name} (replaced_in, {names}) {copying}")

    def write(self) -> None:
        """Adds the change, with all that it does."""
        campaign, undone = self.campaign, self.undone
        if self.to_keep is not None:
            self._keep(_staged_keys("kept", self.to_keep))
        db.session.add(self.change)
        write_ads(self.change, self.ads, undone)
        if self.are_holders_new:
            save_accounts_and_holders(campaign.id, self.results.accounts, self.results.holders)
        for name, pairs in self.records.items():
            RECORD_TABLES[name].write(campaign.id, pairs)
        for table, keys in self.deletions.items():
            keys.run_where_among(f"DELETE FROM {table.name}")
        for table, rows in self.upserts.items():
            rows.upsert_into(table, campaign.id)
        if self.outdates_cache:
            save_cache(campaign, self.cache)
        campaign.stored_bytes += ROW_BYTES * self.growth
        if undone:
            undone.is_undone = True
            db.session.execute(delete(restatements).filter_by(campaign_id=campaign.id, seen_in=undone.number))
            _forget(campaign, replaced_in=undone.number)


def _numbered(after: Results, before: Results) -> Results:
    """Gives new ads their IDs and new outcomes their numbers, as the plan is made before they are stored."""
    known = {outcome.key: outcome.number for outcome in before.outcomes}
    free = count(max(known.values(), default=0) + 1)
    outcomes = (
        replace(each, number=each.number or known.get(each.key) or next(free)) for each in after.outcomes
    )
    return replace(after, ads=with_ids(after.ads), outcomes=tuple(outcomes))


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


def forget_all_changes(campaign: Campaign) -> None:
    """No change can be undone after this."""
    _forget(campaign)
    db.session.execute(update(Change).filter_by(campaign_id=campaign.id).values(is_reversible=False))


def _forget(campaign: Campaign, **which: int) -> None:
    forgetting = delete(EARLIER.figures).where(is_of(campaign, EARLIER.figures)).filter_by(**which)
    campaign.stored_bytes -= ROW_BYTES * db.session.connection().execute(forgetting).rowcount
