"""The tables that hold results. A column that ends in `_in` holds the number of a change.

A period's results are packed into one row. A row for each result made the largest import hold the write
lock for seconds, and every plan reads them all anyway.
"""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, Boolean, CheckConstraint, Column, ForeignKey, Integer, LargeBinary, Table

from app.records.arrays import Floats, Ints
from app.records.results import METRICS, Period
from app.store.database import Model

# Every metric is a whole number of millionths, so that money is never a float.
PLACES = 6
MILLION = 10**PLACES
MISSING = -1
WIDTH = 2 + len(METRICS)  # of a result: its ad's ID, the change that wrote it, and its metrics
_FASTEST = 1  # which still shrinks results to a quarter


def to_millionths(values: Floats) -> Ints:
    scaled = values * MILLION
    return np.nan_to_num(np.rint(scaled, out=scaled), copy=False, nan=MISSING).astype(np.int64)


def from_millionths(stored: Ints) -> Floats:
    values = stored / MILLION
    values[stored == MISSING] = np.nan
    return values


class Block(NamedTuple):
    """One period's results, as the tables hold them."""

    first_day: int  # as in `Period`: an ordinal, or a plain number
    last_day: int
    dated: bool
    size: int  # how many
    packed: bytes

    @property
    def period(self) -> Period:
        return Period(self.first_day, self.last_day, self.dated)

    @classmethod
    def of(cls, period: Period, rows: Ints) -> "Block":
        """`rows` is results × WIDTH. They are kept by ad, column after column, as little-endian integers."""
        columns = rows[rows[:, 0].argsort()].T.astype("<i8", order="C")
        return cls(period.first, period.last, period.dated, len(rows), zlib.compress(columns.data, _FASTEST))

    def rows(self) -> Ints:
        return np.frombuffer(zlib.decompress(self.packed), "<i8").reshape(WIDTH, -1).T


class Unpacked(NamedTuple):
    periods: tuple[Period, ...]
    period_index: Ints  # results
    rows: Ints  # results × WIDTH

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> "Unpacked":
        blocks = list(blocks)
        sizes = np.array([block.size for block in blocks], np.int64)
        rows = np.empty((sizes.sum(), WIDTH), np.int64)
        for block, end in zip(blocks, sizes.cumsum().tolist(), strict=True):
            rows[end - block.size : end] = block.rows()
        return cls(tuple(block.period for block in blocks), np.arange(len(blocks)).repeat(sizes), rows)


def groups(keys: Ints, members: Ints) -> Iterator[tuple[int, Ints]]:
    """Each key that some of these positions have, with those positions."""
    members = members[keys[members].argsort(kind="stable")]
    distinct, starts = np.unique(keys[members], return_index=True)
    return zip(distinct.tolist(), np.split(members, starts)[1:], strict=True)


def _campaign() -> Column[int]:
    return Column("campaign_id", ForeignKey("campaigns.id", ondelete="CASCADE"), primary_key=True)


def _days() -> list[Any]:
    ends = (Column(name, Integer, primary_key=True) for name in ("first_day", "last_day"))
    return [*ends, CheckConstraint("first_day <= last_day", "order")]


def _block() -> list[Any]:
    return [
        *_days(),
        Column("dated", Boolean, nullable=False),
        Column("size", Integer, nullable=False),
        Column("packed", LargeBinary, nullable=False),
    ]


result_blocks = Table("result_blocks", Model.metadata, _campaign(), *_block())

# The results that a change replaced or deleted.
earlier_blocks = Table(
    "earlier_blocks", Model.metadata, _campaign(), Column("replaced_in", Integer, primary_key=True), *_block()
)

# Each time that a period was reported, and its age then. If it had been reported before, the row also
# has the sums of the results that both reports held, from which the engine learns how late they come.
SUM_COLUMNS = tuple(f"{metric}_{when}" for when in ("before", "after") for metric in METRICS)
restatements = Table(
    "restatements",
    Model.metadata,
    _campaign(),
    *_days(),
    Column("seen_in", Integer, primary_key=True),
    Column("age", Integer, nullable=False),
    Column("age_before", Integer),
    *(Column(name, BigInteger) for name in SUM_COLUMNS),
)
REPORT_COLUMNS = tuple(restatements.c.keys()[1:])
