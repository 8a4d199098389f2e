"""Two ways to keep plain rows: small tables of frozen records, and large tables of integers.

Declaring a table with `record_table` is all that it takes. It is then loaded with the results, saved as a
difference, undone row by row, and carried by the team's download.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
import zstandard
from sqlalchemy import bindparam, cast, delete, func, select

from app.records.arrays import Ints
from app.records.changes import RowPairs
from app.store.database import Model, db, dialect_insert

Pairs = list[tuple[Any, Any]]  # records before and after; None for one that was added or dropped


def campaign_column(**options: Any) -> sa.Column[int]:
    return sa.Column(
        "campaign_id", sa.ForeignKey("campaigns.id", ondelete="CASCADE"), nullable=False, **options
    )


@dataclass(frozen=True)
class RecordTable:
    table: sa.Table
    record: type
    key: tuple[str, ...]

    def load(self, campaign_id: int) -> tuple[Any, ...]:
        """Returns the records in the order of their keys."""
        query = select(*self.table.c[*(each.name for each in fields(self.record))])
        rows = db.session.execute(query.filter_by(campaign_id=campaign_id).order_by(*self.table.c[self.key]))
        return tuple(self.record(*row) for row in rows)

    def difference(self, before: Sequence[Any], after: Sequence[Any]) -> Pairs:
        if before is after:
            return []
        old, new = self._by_key(before), self._by_key(after)
        return [(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]

    def write(self, campaign_id: int, pairs: Pairs) -> None:
        def rows(records: Iterable[Any], names: Iterable[str]) -> list[dict[str, Any]]:
            return [{name: getattr(record, name) for name in names} for record in records]

        table, names = self.table, self.table.c.keys()[1:]
        if gone := rows((old for old, new in pairs if new is None), self.key):
            key: dict[str, Any] = {name: bindparam(name) for name in self.key}
            db.session.execute(delete(table).filter_by(campaign_id=campaign_id, **key), gone)
        if written := rows((new for _, new in pairs if new is not None), names):
            insert = dialect_insert(table).values(campaign_id=campaign_id)
            updates = {name: insert.excluded[name] for name in names}
            db.session.execute(insert.on_conflict_do_update(table.primary_key, set_=updates), written)

    def decoded(self, journal: RowPairs) -> Pairs:
        """The pairs that a change's `revisions` hold as plain JSON."""
        return [tuple(row and msgspec.convert(row, self.record) for row in pair) for pair in journal]

    def reverted(self, current: Sequence[Any], journal: RowPairs) -> tuple[Any, ...] | None:
        """The records as they were before the journal's change. None if a later one has altered them."""
        records = self._by_key(current)
        for before, after in self.decoded(journal):
            key = attrgetter(*self.key)(before or after)
            if records.pop(key, after) != after:
                return None
            if before:
                records[key] = before
        return tuple(records[key] for key in sorted(records))

    def _by_key(self, records: Sequence[Any]) -> dict[Any, Any]:
        return dict(zip(map(attrgetter(*self.key), records), records, strict=True))


RECORD_TABLES: dict[str, RecordTable] = {}  # by the field of `Results`


def record_table(name: str, record: type, *columns: Any, key: tuple[str, ...]) -> sa.Table:
    """Declares the table of `Results.<name>`. Each column is a field or a property of the record.

    A download renumbers a column that is named `ad_id`, and leaves out one that is named `source_id`.
    """
    primary_key = sa.PrimaryKeyConstraint("campaign_id", *key)
    table = sa.Table(name, Model.metadata, campaign_column(), *columns, primary_key)
    RECORD_TABLES[name] = RecordTable(table, record, key)
    return table


NULL = -(2**62)  # stands for SQL's NULL in an array, far below any figure
ROWS_AT_ONCE = 20_000  # bounds the memory that Python's integers take
ROWS_IN_A_STATEMENT = 100


def own_columns(table: sa.Table) -> list[sa.Column[Any]]:
    """The columns that an array of the table's rows has: all but the campaign's ID."""
    return [column for column in table.c if column.name != "campaign_id"]


def fetch_integers(query: sa.Select[Any]) -> Ints:
    """Returns rows × columns."""

    def integer(column: Any) -> sa.ColumnElement[int]:
        if isinstance(column.type, sa.Boolean):
            return cast(column, sa.Integer)
        return func.coalesce(column, NULL) if getattr(column, "nullable", False) else column

    integers = query.with_only_columns(*map(integer, query.selected_columns))
    with db.session.connection().execute(integers) as result:
        rows = chain.from_iterable(iter(lambda: result.cursor.fetchmany(ROWS_AT_ONCE), []))
        flat = np.fromiter(chain.from_iterable(rows), np.int64)
    return flat.reshape(-1, len(query.selected_columns))


def execute_many(statement: str, rows: Sequence[tuple[object, ...]]) -> None:
    """The statement has a `?` for each of a row's values."""
    connection = db.session.connection()
    if rows:
        marked = statement if connection.dialect.name == "sqlite" else statement.replace("?", "%s")
        connection.exec_driver_sql(marked, list(rows))


def pack(content: bytes) -> bytes:
    """Compresses at the fastest level. It is copied, as zstandard's own result takes the input's memory."""
    return memoryview(zstandard.compress(content, 1)).tobytes()


class Bulk:
    """A statement over many rows, which is made before the write lock is taken and run under it.

    SQLite has one lock for all teams, and most of the time goes to handing rows to the driver. So they first
    go to a temporary table, which needs no lock. Under it, SQLite only copies them.
    """

    def __init__(self, name: str, statement: str, columns: Sequence[sa.Column[Any]], rows: Ints) -> None:
        """`statement` has `{rows}` in place of a SELECT's list and source, and may have `{campaign_id}`."""
        # A column that is the same throughout, such as the change's number, goes into the statement itself.
        varies = [not (at and len(rows)) or bool(np.ptp(rows[:, at])) for at in range(len(columns))]
        self.statement, self.width = statement, sum(varies)
        self.names = ", ".join(f"c{at}" for at in range(self.width))
        names = iter(self.names.split(", "))
        self.values = ", ".join(
            _value(each, next(names) if varies[at] else str(rows[0, at])) for at, each in enumerate(columns)
        )
        parts = (rows[start : start + ROWS_AT_ONCE, varies] for start in range(0, len(rows), ROWS_AT_ONCE))
        self.staged = f"temp.staged_{name}_{self.width}" if len(rows) and db.engine.name == "sqlite" else ""
        if self.staged:
            self._stage(parts)
        # On PostgreSQL they wait packed, since planning needs the memory.
        self.packed = [pack(part.tobytes()) for part in parts]

    @classmethod
    def upsert(cls, table: sa.Table, rows: Ints) -> "Bulk":
        columns = own_columns(table)
        names, key = [each.name for each in columns], table.primary_key.columns.keys()
        target, owner = ("campaign_id, ", "{campaign_id}, ") if "campaign_id" in table.c else ("", "")
        updates = ", ".join(f"{name} = excluded.{name}" for name in names if name not in key)
        statement = (
            f"INSERT INTO {table.name} ({target}{', '.join(names)}) SELECT {owner}{{rows}} WHERE true "
            f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates}"
        )
        return cls(table.name, statement, columns, rows)

    @classmethod
    def delete(cls, table: sa.Table, names: Sequence[str], keys: Ints) -> "Bulk":
        statement = f"DELETE FROM {table.name} WHERE ({', '.join(names)}) IN (SELECT {{rows}})"
        return cls(f"{table.name}_keys", statement, list(table.c[*names]), keys)

    def run(self, campaign_id: int) -> None:
        execute = db.session.connection().exec_driver_sql

        def reading(source: str) -> str:
            return self.statement.format(rows=f"{self.values} FROM {source}", campaign_id=campaign_id)

        if self.staged:
            execute(reading(self.staged))
            execute(f"DELETE FROM {self.staged}")
        for packed in self.packed:
            part = np.frombuffer(zstandard.decompress(packed), np.int64).reshape(-1, self.width)
            arrays = tuple("{" + ",".join(map(str, each)) + "}" for each in part.T.tolist())
            marks = ", ".join(["%s::bigint[]"] * self.width)
            execute(reading(f"unnest({marks}) AS new ({self.names})"), arrays)

    def _stage(self, parts: Iterable[Ints]) -> None:
        """A plain cursor does not queue for the lock, and in a savepoint the driver does not take it."""
        cursor = sqlite3.Cursor(db.session.connection().connection.driver_connection)  # type: ignore[arg-type]
        marks = f"({', '.join('?' * self.width)})"
        cursor.execute("SAVEPOINT staging")
        try:
            cursor.execute(f"CREATE TABLE IF NOT EXISTS {self.staged} ({self.names})")
            cursor.execute(f"DELETE FROM {self.staged}")
            for part in parts:
                for start in range(0, len(part), ROWS_IN_A_STATEMENT):
                    some = part[start : start + ROWS_IN_A_STATEMENT]
                    insert = f"INSERT INTO {self.staged} VALUES {', '.join([marks] * len(some))}"
                    cursor.execute(insert, some.ravel().tolist())
        finally:
            if cursor.connection.in_transaction:  # a full disk rolls it back
                cursor.execute("RELEASE staging")


def _value(column: sa.Column[Any], integer: str) -> str:
    if isinstance(column.type, sa.Boolean):
        return f"{integer} = 1"
    return f"nullif({integer}, {NULL})" if column.nullable else integer
