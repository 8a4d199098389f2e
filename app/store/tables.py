"""Two ways to keep plain rows: small tables of frozen records, and large tables of integers.

Declaring a table with `record_table` is all that it takes. It is then loaded with the results, saved as a
difference, undone row by row, and carried by the team's download.
"""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, fields
from enum import EnumType
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
import zstandard
from sqlalchemy import cast, func, select

from app.records.arrays import Ints
from app.records.changes import Pairs, RowPairs
from app.records.errors import Conflict
from app.store.database import Document, Model, db, enum_type, upsert_rows

_PLAIN_TYPES: dict[Any, Any] = {str: sa.Text, bool: sa.Boolean, int: sa.Integer, float: sa.Float}


def campaign_table(name: str, *columns: Any, key: Sequence[str] = (), **options: Any) -> sa.Table:
    """Declares a table whose rows go with their campaign. `key` tells them apart within it."""
    owner = sa.Column[int]("campaign_id", sa.ForeignKey("campaigns.id", ondelete="CASCADE"))
    primary_key = sa.PrimaryKeyConstraint("campaign_id", *key)
    return sa.Table(name, Model.metadata, owner, *columns, primary_key, **options)


def column_for(field: Field[Any]) -> sa.Column[Any]:
    """A column for a record's field. One that is no text, number or enum is stored as JSON."""
    for plain, column_type in _PLAIN_TYPES.items():
        if field.type in (plain, plain | None):
            return sa.Column(field.name, column_type, nullable=field.type is not plain)
    is_enum = isinstance(field.type, EnumType)
    return sa.Column(field.name, enum_type(field.type) if is_enum else Document(field.type), nullable=False)


def execute_many(statement: str, rows: Sequence[tuple[object, ...]]) -> None:
    """The statement has a `?` for each of a row's values, which go to the driver as they are."""
    if rows:
        marked = statement if db.engine.name == "sqlite" else statement.replace("?", "%s")
        db.session.connection().exec_driver_sql(marked, list(rows))


def delete_keys(table: sa.Table, keys: Sequence[tuple[object, ...]]) -> None:
    """Deletes the rows that have these primary keys."""
    by_key = " AND ".join(f"{column.name} = ?" for column in table.primary_key)
    execute_many(f"DELETE FROM {table.name} WHERE {by_key}", keys)


@dataclass(frozen=True)
class RecordTable:
    table: sa.Table
    record: type
    key: tuple[str, ...]

    def key_of(self, record: Any) -> tuple[Any, ...]:
        return tuple(getattr(record, name) for name in self.key)

    def load(self, campaign_id: int) -> tuple[Any, ...]:
        """Returns the records in the order of their keys."""
        query = select(*self.table.c[*(each.name for each in fields(self.record))])
        rows = db.session.execute(query.filter_by(campaign_id=campaign_id).order_by(*self.table.c[self.key]))
        return tuple(self.record(*row) for row in rows)

    def write(self, campaign_id: int, pairs: Pairs) -> None:
        delete_keys(self.table, [(campaign_id, *self.key_of(old)) for old, new in pairs if new is None])
        names = [column.name for column in own_columns(self.table)]
        rows = [{name: getattr(new, name) for name in names} for _, new in pairs if new]
        upsert_rows(self.table, rows, campaign_id=campaign_id)

    def reverted(self, current: Sequence[Any], journal: RowPairs) -> tuple[Any, ...]:
        """Returns the records as they were before the journal's change."""
        records = {self.key_of(record): record for record in current}
        for pair in journal:
            before, after = (row and msgspec.convert(row, self.record) for row in pair)
            key = self.key_of(before or after)
            if records.pop(key, after) != after:
                raise Conflict(f"A later change has altered the same {self.table.name}. Undo that first.")
            if before:
                records[key] = before
        return tuple(records[key] for key in sorted(records))


RECORD_TABLES: dict[str, RecordTable] = {}  # by the field of `Results`


def record_table(name: str, record: type, *more: Any, key: tuple[str, ...]) -> sa.Table:
    """Declares the table of `Results.<name>`. `more` are constraints, and columns for properties."""
    table = campaign_table(name, *map(column_for, fields(record)), *more, key=key)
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


def pack(content: bytes) -> bytes:
    """Compresses at the fastest level. It is copied, as zstandard's own result takes the input's memory."""
    return memoryview(zstandard.compress(content, 1)).tobytes()


class Bulk:
    """Many rows of integers, which are made ready before the write lock is taken and used under it.

    SQLite has one lock for all teams, and most of the time goes to handing rows to the driver. So they first
    go to a temporary table, which needs no lock. On PostgreSQL they wait packed, as planning needs memory.
    """

    def __init__(self, name: str, columns: Mapping[str, Ints], connection: sa.Connection | None = None):
        """The rows stay ready until the connection is given another Bulk of the same name."""
        self.connection, self.size = connection or db.session.connection(), len(next(iter(columns.values())))
        self.values: dict[str, str] = {}  # the SQL for each column
        sent: dict[str, Ints] = {}
        for column, values in columns.items():
            if sent and self.size and not np.ptp(values):  # such as the change's number
                value = str(values[0])
            else:
                sent[value := f"c{len(sent)}"] = values
            self.values[column] = f"nullif({value}, {NULL})" if NULL in values else value
        self.sent = list(sent)
        parts = (
            np.column_stack([values[start : start + ROWS_AT_ONCE] for values in sent.values()])
            for start in range(0, self.size, ROWS_AT_ONCE)
        )
        self.staged = f"temp.staged_{name}_{len(sent)}" if self.size and db.engine.name == "sqlite" else ""
        if self.staged:
            self._stage(parts)
        self.packed = [pack(part.tobytes()) for part in parts]

    @classmethod
    def of_rows(cls, table: sa.Table, rows: Ints) -> "Bulk":
        """Takes rows × the table's `own_columns`."""
        return cls(table.name, {each.name: rows[:, at] for at, each in enumerate(own_columns(table))})

    def upsert_into(self, table: sa.Table, campaign_id: int) -> None:
        values = {"campaign_id": str(campaign_id)} if "campaign_id" in table.c else {}
        for name, value in self.values.items():
            values[name] = f"{value} = 1" if isinstance(table.c[name].type, sa.Boolean) else value
        key = table.primary_key.columns.keys()
        updates = ", ".join(f"{name} = excluded.{name}" for name in values if name not in key)
        self._run(
            f"INSERT INTO {table.name} ({', '.join(values)}) SELECT {', '.join(values.values())} "
            f"FROM {{rows}} WHERE true ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates}"
        )

    def run_where_among(self, statement: str) -> None:
        """Runs a statement, such as `DELETE FROM figures`, on its table's rows that have these keys."""
        keys = f"SELECT {', '.join(self.values.values())} FROM {{rows}}"
        self._run(f"{statement} WHERE ({', '.join(self.values)}) IN ({keys})")

    def _run(self, statement: str) -> None:
        if self.staged:
            self.connection.exec_driver_sql(statement.format(rows=self.staged))
        for packed in self.packed:
            part = np.frombuffer(zstandard.decompress(packed), np.int64).reshape(-1, len(self.sent))
            arrays = tuple("{" + ",".join(map(str, each)) + "}" for each in part.T.tolist())
            rows = f"unnest({', '.join(['%s::bigint[]'] * len(arrays))}) AS new ({', '.join(self.sent)})"
            self.connection.exec_driver_sql(statement.format(rows=rows), arrays)

    def _stage(self, parts: Iterable[Ints]) -> None:
        """A plain cursor does not queue for the lock, and in a savepoint the driver does not take it."""
        cursor = sqlite3.Cursor(self.connection.connection.driver_connection)  # type: ignore[arg-type]
        marks = f"({', '.join('?' * len(self.sent))})"
        cursor.execute("SAVEPOINT staging")
        try:
            cursor.execute(f"CREATE TABLE IF NOT EXISTS {self.staged} ({', '.join(self.sent)})")
            cursor.execute(f"DELETE FROM {self.staged}")
            for part in parts:
                for start in range(0, len(part), ROWS_IN_A_STATEMENT):
                    some = part[start : start + ROWS_IN_A_STATEMENT]
                    insert = f"INSERT INTO {self.staged} VALUES {', '.join([marks] * len(some))}"
                    cursor.execute(insert, some.ravel().tolist())
        finally:
            if cursor.connection.in_transaction:  # a full disk rolls it back
                cursor.execute("RELEASE staging")
