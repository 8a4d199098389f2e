"""Works out what a change writes, so that little is left to do under the write lock."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np
from sqlalchemy import delete, update

from app.records.arrays import Flags, Ints
from app.records.results import METRICS, Results, ends_of, shared_periods, shared_rows
from app.store.ads import AdDifference, save_accounts_and_holders, with_ids, write_ads
from app.store.campaigns import Campaign, Change
from app.store.database import db
from app.store.results import (
    CURRENT,
    EARLIER,
    PLACES,
    ROW_BYTES,
    Arrays,
    Reports,
    Stored,
    Tables,
    restatements,
    rows_of,
    save_cache,
    to_millionths,
)
from app.store.tables import NULL, RECORD_TABLES, Bulk, Pairs, own_columns

_LARGEST_SUM = 9e12  # the most that fits in a column
_KEY = ("ad_id", "first_day")


class Report(NamedTuple):
    """The results that a change stated, even where it left them as they were."""

    rows: Flags
    # Whether it is the platform's later count. A correction says nothing of how late conversions come.
    restates: bool = True


@dataclass(eq=False)
class Difference:
    results: Results  # as they will be read back
    ads: AdDifference
    are_holders_new: bool  # or accounts
    records: dict[str, Pairs]  # for each of RECORD_TABLES that changes
    statements: list[Bulk] = field(default_factory=list)
    growth: int = 0  # in rows
    cache: bytes | None = None
    repeats: tuple[int, ...] = ()  # the earlier changes that wrote results which were reported unchanged
    reports: Ints = field(default_factory=lambda: np.zeros((0, len(own_columns(restatements))), np.int64))

    def __bool__(self) -> bool:
        return bool(self.ads or self.are_holders_new or self.records or self.statements)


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
    before = stored.results
    found = Difference(
        after,
        AdDifference.between(before.ads, after.ads),
        (after.accounts, after.holders) != (before.accounts, before.holders),
        {
            name: pairs
            for name, table in RECORD_TABLES.items()
            if (pairs := table.difference(getattr(before, name), getattr(after, name)))
        },
    )
    if after.values is before.values and after.sources is before.sources:
        return found
    found.results = after.without_empty_periods()
    old, new = (_by_ad_id(each) for each in shared_periods(_on_columns_of(after, before), after))
    new.values.round(PLACES, out=new.values)
    old_rows, new_rows = shared_rows(old, new)
    same = _are_equal(old, old_rows, new, new_rows)
    writers = np.full(len(new), change.number) if writers is None else writers
    writers[new_rows[same]] = stored.written_in[old_rows[same]]

    is_gone = np.ones(len(old), bool)
    is_replaced = np.ones(len(old), bool)
    is_written = np.ones(len(new), bool)
    is_gone[old_rows] = is_replaced[old_rows[same]] = is_written[new_rows[same]] = False
    if not (is_replaced.any() or is_written.any()):
        return found
    found.cache = Arrays.of_stored(Stored(found.results, writers)).cached()
    found.statements = [
        Bulk.delete(CURRENT.figures, _KEY, _keys(old, is_gone)),
        Bulk.delete(CURRENT.outcome_figures, _KEY, _keys(old, is_replaced & ~is_gone & bool(old.outcomes))),
        *_upserts(CURRENT, new, writers, is_written),
    ]
    found.growth = len(new) - len(old)
    if change.is_reversible:
        found.statements += _upserts(EARLIER, old, stored.written_in, is_replaced, change.number)
        found.growth += int(is_replaced.sum())
    if report and report.rows.any():
        again = report.rows[new_rows]
        found.repeats = tuple(np.unique(stored.written_in[old_rows[same & again]]).tolist())
        sums = _sums_in_both(old, old_rows[again], new, new_rows[again])
        found.reports = _report_rows(new, report, sums, change.number, reports)
        found.statements.append(Bulk.upsert(restatements, found.reports))
    return found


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
    return np.column_stack([by_id.ad_index[rows], ends_of(by_id.periods)[by_id.period_index[rows], 0]])


def _upserts(tables: Tables, by_id: Results, writers: Ints, wanted: Flags, *replaced_in: int) -> list[Bulk]:
    rows = np.flatnonzero(wanted)
    rows = rows[np.lexsort((by_id.period_index[rows], by_id.ad_index[rows]))]  # as the primary key is sorted
    periods = np.array([(each.first, each.last, each.dated) for each in by_id.periods], np.int64).reshape(
        -1, 3
    )
    width = 2 + len(replaced_in)  # of the key
    figures = np.empty((len(rows), len(tables.figures.c)), np.int64)
    figures[:, 0], figures[:, 1 : width - 1] = by_id.ad_index[rows], replaced_in
    figures[:, width - 1 : width + 2] = periods[by_id.period_index[rows]]
    figures[:, width + 2] = writers[rows]
    for at, (values, sources) in enumerate(
        zip(*map(np.transpose, np.hsplit(figures[:, width + 3 :], 2)), strict=True)
    ):
        values[:] = to_millionths(by_id.values[rows, at])
        sources[:] = by_id.source_ids[rows, at] * (values != NULL)

    row, outcome = np.nonzero(~np.isnan(by_id.values[rows, len(METRICS) :]))
    cells = (rows[row], len(METRICS) + outcome)
    numbers = np.array([each.number for each in by_id.outcomes], np.int64)
    own = figures[row, :width], numbers[outcome], to_millionths(by_id.values[cells]), by_id.source_ids[cells]
    return [Bulk.upsert(tables.figures, figures), Bulk.upsert(tables.outcome_figures, np.column_stack(own))]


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


def write(campaign: Campaign, change: Change, found: Difference, undone: Change | None) -> None:
    """Adds the change, with all that it does."""
    db.session.add(change)
    write_ads(change, found.ads, undone)
    if found.are_holders_new:
        save_accounts_and_holders(campaign.id, found.results.accounts, found.results.holders)
    for name, pairs in found.records.items():
        RECORD_TABLES[name].write(campaign.id, pairs)
    for statement in found.statements:
        statement.run(campaign.id)
    if found.statements or "outcomes" in found.records:
        save_cache(campaign, found.cache)
    campaign.stored_bytes += ROW_BYTES * found.growth
    if undone:
        undone.is_undone = True
        db.session.execute(delete(restatements).filter_by(campaign_id=campaign.id, seen_in=undone.number))
        _forget(campaign, replaced_in=undone.number)


def forget_all_changes(campaign: Campaign) -> None:
    """No change can be undone after this."""
    db.session.execute(update(Change).filter_by(campaign_id=campaign.id).values(is_reversible=False))
    _forget(campaign)


def _forget(campaign: Campaign, **which: int) -> None:
    its_own = rows_of(campaign, EARLIER.figures).whereclause
    assert its_own is not None
    forgotten = db.session.connection().execute(delete(EARLIER.figures).where(its_own).filter_by(**which))
    campaign.stored_bytes -= ROW_BYTES * forgotten.rowcount
