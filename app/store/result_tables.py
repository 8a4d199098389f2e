"""The tables that hold results. Other programs read the views `results` and `outcome_results` over them.

Days are ordinals, or plain numbers, as in `Period`. A figure is a whole number of millionths, so that
money is never a float. A column that ends in `_in` holds the number of a change.
"""

from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from app.records.ads import Ad, Alias
from app.records.arrays import Floats, Ints
from app.records.outcomes import Sale, Tally
from app.records.results import METRICS, Outcome
from app.store.database import Document, Model
from app.store.tables import NULL, campaign_column, record_table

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
    Column("number", Integer, autoincrement=False),
    Column("key", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("is_money", Boolean, nullable=False),
    UniqueConstraint("campaign_id", "key"),
    key=("number",),
)

sales = record_table(
    "sales",
    Sale,
    Column("day", Integer, autoincrement=False),
    Column("orders", Float, CheckConstraint("orders >= 0", name="orders")),
    Column("revenue", Float),
    key=("day",),
)

tallies = record_table(
    "tallies",
    Tally,
    Column("day", Integer, autoincrement=False),
    Column("tag", Text),
    Column("stage", Text),
    Column("count", Float, CheckConstraint("count >= 0", name="count")),
    Column("amount", Float),
    Column("is_column", Boolean),
    key=("day", "tag", "stage", "is_column"),
)

aliases = record_table(
    "aliases",
    Alias,
    Column("number", Integer, autoincrement=False),
    Column("ad_id", ForeignKey("ads.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("former", Document(Ad), nullable=False),
    Column("is_added", Boolean, nullable=False),
    key=("number",),
)


class Tables(NamedTuple):
    figures: Table  # a row for each ad and period, with the five metrics
    outcome_figures: Table  # a row for each own outcome that such a row has


def _tables(prefix: str, *more: str) -> Tables:
    key = (*more, "first_day")

    def key_columns() -> list[Column[int]]:
        return [Column(name, Integer, primary_key=True, autoincrement=False) for name in key]

    def source(name: str) -> Column[int]:
        """A source's ID, or BY_HAND. It has no foreign key, since figures outlive their source."""
        return Column(name, Integer, nullable=False, server_default="0")

    figures = Table(
        f"{prefix}figures",
        Model.metadata,
        Column("ad_id", ForeignKey("ads.id", ondelete="CASCADE"), primary_key=True),
        *key_columns(),
        Column("last_day", Integer, nullable=False),
        Column("dated", Boolean, nullable=False),
        Column("written_in", Integer, nullable=False),
        *(Column(metric.value, BigInteger) for metric in METRICS),
        *(source(f"{metric}_source_id") for metric in METRICS),
        CheckConstraint("first_day <= last_day", "order"),
        CheckConstraint(" AND ".join(f"{metric} >= 0" for metric in METRICS), "not_negative"),
        info={"download": True},
        sqlite_with_rowid=False,
    )
    outcome_figures = Table(
        f"{prefix}outcome_figures",
        Model.metadata,
        Column("campaign_id", Integer, nullable=False),
        Column("ad_id", Integer, primary_key=True),
        *key_columns(),
        Column("outcome", Integer, primary_key=True),
        Column("value", BigInteger, nullable=False),
        source("source_id"),
        ForeignKeyConstraint(
            ["ad_id", *key],
            figures.primary_key.columns.values(),
            ondelete="CASCADE",
            name=f"fk_{prefix}outcome_figures_result",
        ),
        ForeignKeyConstraint(
            ["campaign_id", "outcome"], outcomes.primary_key.columns.values(), ondelete="CASCADE"
        ),
        Index(None, "campaign_id", "outcome"),
        info={"download": True},
        sqlite_with_rowid=False,
    )
    return Tables(figures, outcome_figures)


CURRENT = _tables("")
EARLIER = _tables("earlier_", "replaced_in")  # what each change replaced or deleted, so that it can be undone

# Each time that a period was reported, and its age then. If it had been reported before, the row also
# has the sums of the results that both reports held, from which the engine learns how late they come.
_DAYS: list[Any] = [Column(name, Integer, primary_key=True) for name in ("first_day", "last_day")]
restatements = Table(
    "restatements",
    Model.metadata,
    campaign_column(primary_key=True),
    *_DAYS,
    Column("seen_in", Integer, primary_key=True),
    Column("age", Integer, nullable=False),
    Column("age_before", Integer),
    *(Column(f"{metric}_{when}", BigInteger) for when in ("before", "after") for metric in METRICS),
    CheckConstraint("first_day <= last_day", "order"),
    info={"download": True},
)

# A large campaign's current rows as packed arrays, which load twenty times as fast. A row here can be
# deleted at any time: the next change makes it again.
result_cache = Table(
    "result_cache",
    Model.metadata,
    campaign_column(primary_key=True),
    Column("packed", LargeBinary, nullable=False),
)
