"""The tables of results, and reading them. Other programs use the views `results` and `outcome_results`.

Days are ordinals, or plain numbers, as in `Period`. A figure is a whole number of millionths, so that
money is never a float. A column that ends in `_in` holds the number of a change.
"""

import io
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
import zstandard
from sqlalchemy import delete, func, insert, select

from app.records.ads import Ad, Alias
from app.records.arrays import Floats, Ints
from app.records.outcomes import Sale, Tally
from app.records.results import BY_HAND, METRICS, History, Outcome, Period, Restatement, Results, ends_of
from app.records.retired import with_retired_gathered, without_retired
from app.records.settings import Settings
from app.records.stages import with_tallies_placed
from app.store.ads import ads, load_accounts_and_holders, load_ads
from app.store.campaigns import Campaign
from app.store.database import Document, Model, db
from app.store.sources import Source
from app.store.tables import NULL, RECORD_TABLES, campaign_column, fetch_integers, own_columns, record_table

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
    sa.Column("number", sa.Integer, autoincrement=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("is_money", sa.Boolean, nullable=False),
    sa.UniqueConstraint("campaign_id", "key"),
    key=("number",),
)

sales = record_table(
    "sales",
    Sale,
    sa.Column("day", sa.Integer, autoincrement=False),
    sa.Column("orders", sa.Float, sa.CheckConstraint("orders >= 0", name="orders")),
    sa.Column("revenue", sa.Float),
    key=("day",),
)

tallies = record_table(
    "tallies",
    Tally,
    sa.Column("day", sa.Integer, autoincrement=False),
    sa.Column("tag", sa.Text),
    sa.Column("stage", sa.Text),
    sa.Column("count", sa.Float, sa.CheckConstraint("count >= 0", name="count")),
    sa.Column("amount", sa.Float),
    sa.Column("is_column", sa.Boolean),
    key=("day", "tag", "stage", "is_column"),
)

aliases = record_table(
    "aliases",
    Alias,
    sa.Column("number", sa.Integer, autoincrement=False),
    sa.Column("ad_id", sa.ForeignKey("ads.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("former", Document(Ad), nullable=False),
    sa.Column("is_added", sa.Boolean, nullable=False),
    key=("number",),
)


class Tables(NamedTuple):
    figures: sa.Table  # a row for each ad and period, with the five metrics
    outcome_figures: sa.Table  # a row for each own outcome that such a row has


def _tables(prefix: str, *more: str) -> Tables:
    key = (*more, "first_day")

    def key_columns() -> list[sa.Column[int]]:
        return [sa.Column(name, sa.Integer, primary_key=True, autoincrement=False) for name in key]

    def source(name: str) -> sa.Column[int]:
        """A source's ID, or BY_HAND. It has no foreign key, since figures outlive their source."""
        return sa.Column(name, sa.Integer, nullable=False, server_default="0")

    figures = sa.Table(
        f"{prefix}figures",
        Model.metadata,
        sa.Column("ad_id", sa.ForeignKey("ads.id", ondelete="CASCADE"), primary_key=True),
        *key_columns(),
        sa.Column("last_day", sa.Integer, nullable=False),
        sa.Column("dated", sa.Boolean, nullable=False),
        sa.Column("written_in", sa.Integer, nullable=False),
        *(sa.Column(metric.value, sa.BigInteger) for metric in METRICS),
        *(source(f"{metric}_source_id") for metric in METRICS),
        sa.CheckConstraint("first_day <= last_day", "order"),
        sa.CheckConstraint(" AND ".join(f"{metric} >= 0" for metric in METRICS), "not_negative"),
        info={"download": True},
        sqlite_with_rowid=False,
    )
    outcome_figures = sa.Table(
        f"{prefix}outcome_figures",
        Model.metadata,
        sa.Column("campaign_id", sa.Integer, nullable=False),
        sa.Column("ad_id", sa.Integer, primary_key=True),
        *key_columns(),
        sa.Column("outcome", sa.Integer, primary_key=True),
        sa.Column("value", sa.BigInteger, nullable=False),
        source("source_id"),
        sa.ForeignKeyConstraint(
            ["ad_id", *key],
            figures.primary_key.columns.values(),
            ondelete="CASCADE",
            name=f"fk_{prefix}outcome_figures_result",
        ),
        sa.ForeignKeyConstraint(
            ["campaign_id", "outcome"], outcomes.primary_key.columns.values(), ondelete="CASCADE"
        ),
        sa.Index(None, "campaign_id", "outcome"),
        info={"download": True},
        sqlite_with_rowid=False,
    )
    return Tables(figures, outcome_figures)


CURRENT = _tables("")
EARLIER = _tables("earlier_", "replaced_in")  # what each change replaced or deleted, so that it can be undone

# Each time that a period was reported, and its age then. If it had been reported before, the row also
# has the sums of the results that both reports held, from which the engine learns how late they come.
_DAYS: list[Any] = [sa.Column(name, sa.Integer, primary_key=True) for name in ("first_day", "last_day")]
restatements = sa.Table(
    "restatements",
    Model.metadata,
    campaign_column(primary_key=True),
    *_DAYS,
    sa.Column("seen_in", sa.Integer, primary_key=True),
    sa.Column("age", sa.Integer, nullable=False),
    sa.Column("age_before", sa.Integer),
    *(sa.Column(f"{metric}_{when}", sa.BigInteger) for when in ("before", "after") for metric in METRICS),
    sa.CheckConstraint("first_day <= last_day", "order"),
    info={"download": True},
)

# A large campaign's current rows as packed arrays, which load twenty times as fast. A row here can be
# deleted at any time: the next change makes it again.
result_cache = sa.Table(
    "result_cache",
    Model.metadata,
    campaign_column(primary_key=True),
    sa.Column("packed", sa.LargeBinary, nullable=False),
)

CACHED_FROM = 10_000  # results; fewer are read from their rows in under 30 ms
# Enough for months of daily imports that each restate four weeks.
MOST_RESTATEMENTS = 3000
_FIRST, _LAST, _SEEN_IN, _AGE, _AGE_BEFORE, _SUMS = range(6)  # in a row of `restatements`


class Stored(NamedTuple):
    results: Results
    written_in: Ints  # for each row, the number of the change that wrote it


class Arrays(NamedTuple):
    """Stored rows by themselves, in the order of their periods and then of their ads."""

    periods: Ints  # × the first day, the last, and whether they are dates
    period_index: Ints  # rows
    ad_ids: Ints  # rows
    written_in: Ints  # rows
    outcomes: Ints  # the number of each outcome that has a column
    values: Floats  # rows × the metrics and those outcomes
    sources: Ints  # likewise, or empty if all are BY_HAND

    @classmethod
    def of_rows(cls, figures: Ints, outcome_figures: Ints) -> "Arrays":
        """Takes the columns of `CURRENT`'s tables."""
        figures = figures[np.lexsort(figures.T[[0, 2, 1]])]
        is_first = np.diff(figures[:, 1:3], axis=0, prepend=-1).any(axis=1)
        ad_ids, first_days, numbers, value, source = outcome_figures.T
        outcomes, columns = np.unique(numbers, return_inverse=True)
        metrics, sources = np.hsplit(figures[:, 5:], 2)
        values, more = from_millionths(metrics), ((0, 0), (0, len(outcomes)))
        if len(outcomes) and len(figures):
            values, sources = np.pad(values, more, constant_values=np.nan), np.pad(sources, more)
            keys, wanted = figures[:, 1] << 32 | figures[:, 0], first_days << 32 | ad_ids
            order = keys.argsort()
            rows = order[keys.searchsorted(wanted, sorter=order).clip(max=len(keys) - 1)]
            found = keys[rows] == wanted  # a change may have come between the two queries
            cells = rows[found], len(METRICS) + columns[found]
            values[cells], sources[cells] = from_millionths(value[found]), source[found]
        return cls(
            figures[is_first, 1:4],
            is_first.cumsum() - 1,
            figures[:, 0].copy(),
            figures[:, 4].copy(),
            outcomes[: values.shape[1] - len(METRICS)],
            values,
            sources[: len(sources) * sources.any()].copy(),
        )

    @classmethod
    def of_stored(cls, stored: Stored) -> "Arrays":
        results = stored.results
        ad_ids = np.array([ad.id for ad in results.ads], np.int64)[results.ad_index]
        order = (results.period_index << 32 | ad_ids).argsort(kind="stable")
        return cls(
            np.column_stack([ends_of(results.periods), [period.dated for period in results.periods]]),
            results.period_index[order],
            ad_ids[order],
            stored.written_in[order],
            np.array([outcome.number for outcome in results.outcomes], np.int64),
            results.values[order],
            np.zeros(0, np.int64) if results.sources is None else results.sources[order],
        )

    def cached(self) -> bytes | None:
        """Packs them for `result_cache`, if they are many."""
        if len(self.values) < CACHED_FROM:
            return None
        file = io.BytesIO()
        with zstandard.ZstdCompressor(level=1).stream_writer(file, closefd=False) as stream:
            for array in self:
                np.lib.format.write_array(stream, array)
        return file.getvalue()

    @classmethod
    def unpacked(cls, packed: bytes) -> "Arrays":
        stream = zstandard.ZstdDecompressor().stream_reader(packed)
        return cls._make(np.lib.format.read_array(stream) for _ in cls._fields)

    def of_places(self, places: Results, campaign: Campaign) -> Stored:
        """The rows of these ads, which are in the order of their IDs, with columns for these outcomes."""
        ids, known = np.array([ad.id for ad in places.ads], np.int64), self.outcomes.tolist()
        values, sources = self.values, self.sources if len(self.sources) else None
        if sources is not None:  # what a removed source gave is anybody's to replace
            living = db.session.scalars(select(Source.id).filter_by(campaign_id=campaign.id)).all()
            sources = np.where(np.isin(sources, living, kind="sort"), sources, BY_HAND) if living else None
        by_number = {outcome.number: outcome for outcome in places.outcomes}
        table = replace(
            places,
            periods=tuple(Period(first, last, bool(dated)) for first, last, dated in self.periods.tolist()),
            ad_index=ids.searchsorted(self.ad_ids),
            period_index=self.period_index,
            values=values,
            sources=sources,
            outcomes=tuple(by_number.get(number, Outcome("")) for number in known),
        ).on_outcomes(places.outcomes)
        if (is_known := np.r_[ids, 0][table.ad_index] == self.ad_ids).all():
            return Stored(table, self.written_in)
        return Stored(table.only(is_known), self.written_in[is_known])


def rows_of(campaign: Campaign, table: sa.Table) -> sa.Select[Any]:
    """Selects the campaign's rows of any table that names a campaign or an ad."""
    query = select(*own_columns(table))
    if "campaign_id" in table.c:
        return query.where(table.c.campaign_id == campaign.id)
    return query.where(table.c.ad_id.in_(select(ads.c.id).where(ads.c.campaign_id == campaign.id)))


def _read(campaign: Campaign, tables: Tables, **which: int) -> Arrays:
    def fetch(table: sa.Table) -> Ints:
        columns = (column for column in own_columns(table) if column.name not in which)
        where = (table.c[name] == value for name, value in which.items())
        return fetch_integers(rows_of(campaign, table).with_only_columns(*columns).where(*where))

    return Arrays.of_rows(*map(fetch, tables))


def load_places(campaign: Campaign) -> Results:
    """Loads every ad, account, holder and other record, and no results."""
    accounts, holders = load_accounts_and_holders(campaign.id)
    records: dict[str, Any] = {name: table.load(campaign.id) for name, table in RECORD_TABLES.items()}
    empty = Results.empty(load_ads(campaign.id)).on_outcomes(records["outcomes"])
    return replace(empty, accounts=accounts, holders=holders, **records)


def save_cache(campaign: Campaign, packed: bytes | None) -> None:
    db.session.execute(delete(result_cache).filter_by(campaign_id=campaign.id))
    if packed:
        db.session.execute(insert(result_cache).values(campaign_id=campaign.id, packed=packed))


def load_stored(campaign: Campaign) -> Stored:
    packed = db.session.scalar(select(result_cache.c.packed).filter_by(campaign_id=campaign.id))
    arrays = Arrays.unpacked(packed) if packed else _read(campaign, CURRENT)
    # The ads are read after the rows, so the only ones missing are those removed in between.
    return arrays.of_places(load_places(campaign), campaign)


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
    if packed := db.session.scalar(select(result_cache.c.packed).filter_by(campaign_id=campaign.id)):
        periods = np.lib.format.read_array(zstandard.ZstdDecompressor().stream_reader(packed)).tolist()
        return [Period(first, last, bool(dated)) for first, last, dated in periods]
    days = CURRENT.figures.c["first_day", "last_day", "dated"]
    query = rows_of(campaign, CURRENT.figures).with_only_columns(*days).distinct().order_by(*days)
    return list(starmap(Period, db.session.execute(query)))


def replaced_in(campaign: Campaign, number: int, places: Results) -> Stored:
    """Loads the results of these ads that a change replaced or deleted."""
    return _read(campaign, EARLIER, replaced_in=number).of_places(places, campaign)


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
