"""The tables of results, and reading them. Other programs use the views `results` and `outcome_results`.

Days are ordinals, or plain numbers, as in `Period`. A figure is a whole number of millionths, so that
money is never a float. A column that ends in `_in` holds the number of a change.
"""

import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice, starmap
from typing import Any, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa
import zstandard
from sqlalchemy import delete, func, insert, select

from app.records.ads import Ad, Alias
from app.records.arrays import Floats, Ints, positions
from app.records.outcomes import Sale, Tally
from app.records.results import BY_HAND, METRICS, History, Outcome, Period, Restatement, Results
from app.records.retired import with_retired_gathered, without_retired
from app.records.settings import Settings
from app.records.stages import with_tallies_placed
from app.store.ads import ad_ids_of, load_accounts_and_holders, load_ads
from app.store.campaigns import Campaign, Change
from app.store.database import Model, db
from app.store.sources import Source
from app.store.tables import NULL, RECORD_TABLES, campaign_table, fetch_integers, own_columns, record_table

VIEWS = ("results", "outcome_results")  # made by the migrations
PLACES = 6
MILLION = 10**PLACES
ROW_BYTES = 60  # what a result counts for in its team's quota


def to_millionths(values: Floats) -> Ints:
    scaled = values * MILLION
    return np.nan_to_num(np.rint(scaled, out=scaled), copy=False, nan=NULL).astype(np.int64)


def from_millionths(stored: Ints) -> Floats:
    values = stored / MILLION
    values[stored == NULL] = np.nan
    return values


outcomes = record_table(
    "outcomes",
    Outcome,
    sa.Column("key", sa.Text, nullable=False),
    sa.UniqueConstraint("campaign_id", "key"),
    key=("number",),
)
record_table("sales", Sale, sa.CheckConstraint("orders >= 0", "orders"), key=("day",))
record_table(
    "tallies", Tally, sa.CheckConstraint("count >= 0", "count"), key=("day", "tag", "stage", "is_column")
)
record_table(
    "aliases",
    Alias,
    sa.ForeignKeyConstraint(["ad_id"], ["ads.id"], ondelete="CASCADE"),
    sa.Index(None, "ad_id"),
    key=("number",),
)


def _integers(*names: str, **options: Any) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.Integer, nullable=False, **options) for name in names]


class Tables(NamedTuple):
    figures: sa.Table  # a row for each ad and period, with the five metrics
    outcome_figures: sa.Table  # a row for each own outcome that such a row has


def _tables(prefix: str, *key: str) -> Tables:
    """A source's ID, or BY_HAND, has no foreign key, since figures outlive their source."""
    figures = sa.Table(
        f"{prefix}figures",
        Model.metadata,
        *_integers(*key, primary_key=True),
        *_integers("last_day"),
        sa.Column("dated", sa.Boolean, nullable=False),
        *_integers("written_in"),
        *(sa.Column(metric.value, sa.BigInteger) for metric in METRICS),
        *_integers(*(f"{metric}_source_id" for metric in METRICS), server_default="0"),
        sa.ForeignKeyConstraint(["ad_id"], ["ads.id"], ondelete="CASCADE"),
        sa.CheckConstraint("first_day <= last_day", "order"),
        sa.CheckConstraint(" AND ".join(f"{metric} >= 0" for metric in METRICS), "not_negative"),
        sqlite_with_rowid=False,
    )
    outcome_figures = sa.Table(
        f"{prefix}outcome_figures",
        Model.metadata,
        *_integers("campaign_id"),
        *_integers(*key, "outcome", primary_key=True),
        sa.Column("value", sa.BigInteger, nullable=False),
        *_integers("source_id", server_default="0"),
        sa.ForeignKeyConstraint(
            key, list(figures.primary_key), f"fk_{prefix}outcome_figures_result", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["campaign_id", "outcome"], list(outcomes.primary_key), ondelete="CASCADE"),
        sa.Index(None, "campaign_id", "outcome"),
        sqlite_with_rowid=False,
    )
    return Tables(figures, outcome_figures)


CURRENT = _tables("", "ad_id", "first_day")
# What each change replaced or deleted, so that it can be undone.
EARLIER = _tables("earlier_", "ad_id", "replaced_in", "first_day")

# Each time that a period was reported, and its age then. If it had been reported before, the row also
# has the sums of the results that both reports held, from which the engine learns how late they come.
restatements = campaign_table(
    "restatements",
    *_integers("first_day", "last_day", "seen_in", "age"),
    sa.Column("age_before", sa.Integer),
    *(sa.Column(f"{metric}_{when}", sa.BigInteger) for when in ("before", "after") for metric in METRICS),
    sa.CheckConstraint("first_day <= last_day", "order"),
    key=["first_day", "last_day", "seen_in"],
)

# The tables of integers that a team's download carries, parents first.
CARRIED = {str(table.name): table for table in (*CURRENT, *EARLIER, restatements)}

# A large campaign's ads and current rows, packed, which load twenty times as fast. A row here can be
# deleted at any time: the next change makes it again. A migration that alters ads or figures must do so.
result_cache = campaign_table("result_cache", sa.Column("packed", sa.LargeBinary, nullable=False))

CACHED_FROM = 1_000  # results; fewer are read from their rows in a few milliseconds
# Enough for months of daily imports that each restate four weeks.
MOST_RESTATEMENTS = 3000
_FIRST, _LAST, _SEEN_IN, _AGE, _AGE_BEFORE, _SUMS = range(6)  # in a row of `restatements`


class Stored(NamedTuple):
    results: Results
    written_in: Ints  # for each row, the number of the change that wrote it


def stored_of(places: Results, figures: Ints, outcome_figures: Ints) -> Stored:
    """Takes rows of `CURRENT`'s tables. Those of other ads and outcomes than the places' are left out."""
    ad_index = positions(figures[:, 0], np.array([ad.id for ad in places.ads], np.int64))
    order = np.lexsort(figures.T[[0, 2, 1]])
    order = order[ad_index[order] >= 0]
    figures = figures[order]
    is_first = np.diff(figures[:, 1:3], axis=0, prepend=-1).any(axis=1)
    metrics, sources = np.hsplit(figures[:, 5:], 2)
    more = (0, 0), (0, len(places.outcomes))
    values, sources = np.pad(from_millionths(metrics), more, constant_values=np.nan), np.pad(sources, more)

    ad_ids, first_days, numbers, value, source = outcome_figures.T
    rows = positions(first_days << 32 | ad_ids, figures[:, 1] << 32 | figures[:, 0])
    columns = positions(numbers, np.array([outcome.number for outcome in places.outcomes], np.int64))
    found = (rows >= 0) & (columns >= 0)  # a change may have come between the queries
    cells = rows[found], len(METRICS) + columns[found]
    values[cells], sources[cells] = from_millionths(value[found]), source[found]
    results = replace(
        places,
        periods=tuple(
            Period(first, last, bool(dated)) for first, last, dated in figures[is_first, 1:4].tolist()
        ),
        ad_index=ad_index[order],
        period_index=is_first.cumsum() - 1,
        values=values,
        sources=sources if sources.any() else None,
    )
    return Stored(results, figures[:, 4].copy())


def packed_for_cache(stored: Stored) -> bytes | None:
    """Packs the ads and rows in the order in which the tables would give them, if the rows are many."""
    if len(stored.results) < CACHED_FROM:
        return None
    results = stored.results.on_ads(tuple(sorted(stored.results.ads, key=lambda ad: ad.id or 0)))
    order, file = results.keys().argsort(kind="stable"), io.BytesIO()
    with zstandard.ZstdCompressor(level=1).stream_writer(file, closefd=False) as stream:
        for records in (results.periods, results.ads, results.outcomes):
            np.lib.format.write_array(stream, np.frombuffer(msgspec.msgpack.encode(records), np.uint8))
        for rows in (results.ad_index, results.period_index, results.values, stored.written_in):
            np.lib.format.write_array(stream, rows[order])
        np.lib.format.write_array(stream, np.zeros(0) if results.sources is None else results.sources[order])
    return file.getvalue()


def save_cache(campaign: Campaign, packed: bytes | None) -> None:
    db.session.execute(delete(result_cache).filter_by(campaign_id=campaign.id))
    if packed:
        db.session.execute(insert(result_cache).values(campaign_id=campaign.id, packed=packed))


def _cached_parts(campaign: Campaign) -> Iterator[Any] | None:
    """Unpacks what `packed_for_cache` wrote, one array at a time."""
    packed = db.session.scalar(select(result_cache.c.packed).filter_by(campaign_id=campaign.id))
    stream = packed and zstandard.ZstdDecompressor().stream_reader(packed)
    return (np.lib.format.read_array(stream) for _ in count()) if stream else None


def last_reversible(campaign: Campaign) -> sa.ScalarSelect[int]:
    """Selects that change's number. Earlier figures with a higher one are of a change that failed."""
    latest = select(func.coalesce(func.max(Change.number), 0))
    return latest.where(Change.campaign_id == campaign.id, Change.is_reversible).scalar_subquery()


def is_of(campaign: Campaign, table: sa.Table) -> sa.ColumnElement[bool]:
    """Picks the campaign's rows of any table that names a campaign or an ad."""
    columns = table.c
    own = (
        columns.campaign_id == campaign.id
        if "campaign_id" in columns
        else columns.ad_id.in_(ad_ids_of(campaign.id))
    )
    return own & (columns.replaced_in <= last_reversible(campaign)) if table in EARLIER else own


def rows_of(campaign: Campaign, table: sa.Table) -> sa.Select[Any]:
    return select(*own_columns(table)).where(is_of(campaign, table))


def carried_columns(table: sa.Table) -> list[str]:
    """Sources stay behind, so their figures become the campaign's own."""
    return [str(column.name) for column in own_columns(table) if not column.name.endswith("source_id")]


def carried_rows(campaign: Campaign, table: sa.Table, at_once: int) -> Iterator[list[Any]]:
    query = (
        select(*table.c[*carried_columns(table)]).where(is_of(campaign, table)).order_by(*table.primary_key)
    )
    for rows in db.session.execute(query.execution_options(yield_per=at_once)).partitions():
        yield list(map(tuple, rows))


def _read(campaign: Campaign, tables: Tables, **which: int) -> Iterator[Ints]:
    for table in tables:
        columns = (column for column in own_columns(table) if column.name not in which)
        yield fetch_integers(select(*columns).filter_by(**which).where(is_of(campaign, table)))


def _without_removed_sources(campaign: Campaign, results: Results, written_in: Ints) -> Stored:
    """What a removed source gave is anybody's to replace."""
    if (sources := results.sources) is not None:
        living = db.session.scalars(select(Source.id).filter_by(campaign_id=campaign.id)).all()
        sources = np.where(np.isin(sources, living, kind="sort"), sources, BY_HAND) if living else None
    return Stored(replace(results, sources=sources), written_in)


def load_places(campaign: Campaign, ads: tuple[Ad, ...] = ()) -> Results:
    """Loads every account, holder and other record, the ads unless they are given, and no results."""
    accounts, holders = load_accounts_and_holders(campaign.id)
    records: dict[str, Any] = {name: table.load(campaign.id) for name, table in RECORD_TABLES.items()}
    empty = Results.empty(ads or load_ads(campaign.id)).on_outcomes(records["outcomes"])
    return replace(empty, accounts=accounts, holders=holders, **records)


def load_stored(campaign: Campaign) -> Stored:
    if not (parts := _cached_parts(campaign)):
        # The ads are read after the rows, so the only ones missing are those removed in between.
        rows = list(_read(campaign, CURRENT))
        return _without_removed_sources(campaign, *stored_of(load_places(campaign), *rows))
    periods = msgspec.msgpack.decode(next(parts), type=tuple[Period, ...])
    places = load_places(campaign, msgspec.msgpack.decode(next(parts), type=tuple[Ad, ...]))
    own = msgspec.msgpack.decode(next(parts), type=tuple[Outcome, ...])
    ad_index, period_index, values, written_in, sources = islice(parts, 5)
    results = replace(
        places,
        periods=periods,
        outcomes=own,
        ad_index=ad_index,
        period_index=period_index,
        values=values,
        sources=sources if len(sources) else None,
    )
    return _without_removed_sources(campaign, results.on_outcomes(places.outcomes), written_in)


def load_results(campaign: Campaign, *, during: Period | None = None, ad_id: int | None = None) -> Results:
    """Loads every record, with all the results, those that overlap a period, or those of one ad."""
    results = with_tallies_placed(load_stored(campaign).results, campaign.settings)
    if during:
        results = results.only(
            np.array([each.overlaps(during) for each in results.periods], bool)[results.period_index]
        )
    return results if ad_id is None else results.of_ad(ad_id)


def load_current(campaign: Campaign, during: Period | None = None) -> Results:
    """Loads the results without those of the many ads that were retired before, or ran outside, a period."""
    return without_retired(load_results(campaign), campaign.settings, during)


def periods_with_results(campaign: Campaign) -> list[Period]:
    if parts := _cached_parts(campaign):
        return msgspec.msgpack.decode(next(parts), type=list[Period])
    days = CURRENT.figures.c["first_day", "last_day", "dated"]
    query = rows_of(campaign, CURRENT.figures).with_only_columns(*days).distinct().order_by(*days)
    return list(starmap(Period, db.session.execute(query)))


def replaced_in(campaign: Campaign, number: int, places: Results) -> Stored:
    """Loads the results of these ads that a change replaced or deleted."""
    return _without_removed_sources(
        campaign, *stored_of(places, *_read(campaign, EARLIER, replaced_in=number))
    )


class LaterChanges(NamedTuple):
    """What the changes after a given one have replaced, and would bring back if they were undone."""

    over_it: set[int]  # those that replaced results which it wrote
    ad_ids: set[int]
    outcomes: set[int]


def replaced_after(campaign: Campaign, number: int) -> LaterChanges:
    def distinct(column: Any, *where: sa.ColumnElement[bool]) -> set[int]:
        later = rows_of(campaign, column.table).where(column.table.c.replaced_in > number, *where)
        return set(db.session.scalars(later.with_only_columns(column).distinct()))

    figures = EARLIER.figures.c
    return LaterChanges(
        distinct(figures.replaced_in, figures.written_in == number),
        distinct(figures.ad_id),
        distinct(EARLIER.outcome_figures.c.outcome),
    )


class Reports(NamedTuple):
    """When a campaign's periods were reported."""

    ages: dict[tuple[int, int], int]  # the greatest at which each has been, by its first and last day
    restated: Ints  # rows of `restatements`, newest first

    def followed_by(self, rows: Ints) -> "Reports":
        ages = {(row[_FIRST], row[_LAST]): row[_AGE] for row in rows.tolist()}
        greatest = {days: max(age, self.ages.get(days, 0)) for days, age in ages.items()}
        restated = np.vstack([rows[rows[:, _AGE_BEFORE] != NULL], self.restated])
        return Reports(self.ages | greatest, restated[:MOST_RESTATEMENTS])

    def history(self, results: Results, settings: Settings, during: Period | None = None) -> History:
        """Its retired ads are gathered, but for those that have results `during` a span."""
        sums = from_millionths(self.restated[:, _SUMS:]).reshape(-1, 2, len(METRICS)).tolist()
        ages = self.restated[:, [_AGE_BEFORE, _AGE]].tolist()
        unknown = (np.nan,) * len(results.outcomes)
        pairs = (
            Restatement(age[0], age[1], (*before, *unknown), (*after, *unknown))
            for age, (before, after) in zip(ages, sums, strict=True)
        )
        return History(
            with_retired_gathered(results, settings, during),
            tuple(pairs),
            tuple(self.ages.get((each.first, each.last), 0) for each in results.periods),
        )


def load_reports(campaign: Campaign, *, without: int = 0) -> Reports:
    """`without` is a change that is being undone."""
    days, seen_in = restatements.c["first_day", "last_day"], restatements.c.seen_in
    reports = rows_of(campaign, restatements).where(seen_in != without)
    ages = reports.with_only_columns(*days, func.max(restatements.c.age)).group_by(*days)
    restated = reports.where(restatements.c.age_before.is_not(None)).order_by(seen_in.desc(), *days)
    return Reports(
        {(first, last): age for first, last, age in fetch_integers(ages).tolist()},
        fetch_integers(restated.limit(MOST_RESTATEMENTS)),
    )


def load_history(campaign: Campaign, during: Period | None = None) -> History:
    return history_of(campaign, load_results(campaign), during)


def history_of(campaign: Campaign, stored: Results, during: Period | None = None) -> History:
    """Adds what is known of how they were reported to results that are already at hand."""
    return load_reports(campaign).history(stored, campaign.settings, during)
