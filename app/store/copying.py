"""Copies every table between SQLite and PostgreSQL. It goes by the tables, not by the models."""

from collections.abc import Iterable, Sequence
from typing import Any

from alembic import command
from sqlalchemy import Connection, MetaData, Row, Table, func, inspect, select, text

from app.store.result_tables import VIEWS
from app.store.schema import alembic_config, all_tables
from app.store.transient import TRANSIENT

ROWS_AT_ONCE = 10_000
WIDE_ROWS_AT_ONCE = 20  # one may hold a whole plan or an uploaded file
VERSION_TABLE = "alembic_version"


def see_one_moment(connection: Connection) -> None:
    """Until its transaction ends, the connection reads what was there at its first read. No writer waits."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")


def copy_database(source: Connection, target: Connection, revision: str) -> None:
    """Replace the target's tables with the source's, whose schema is at `revision`. Nothing is committed."""
    source_tables = _reflected(source).tables
    _drop(target, {VERSION_TABLE, *all_tables().tables, *source_tables} - {*TRANSIENT.tables})
    others = set(_reflected(target).tables)
    command.upgrade(alembic_config(target), revision)
    for table in _reflected(target).sorted_tables:
        if table.name not in (VERSION_TABLE, *others):
            original = source_tables[table.name]
            _write(target, table, _read(source, original, table.c.keys()))
            if table.autoincrement_column is not None:
                _set_last_id(target, table, _last_id(source, original))


def _reflected(connection: Connection) -> MetaData:
    tables = MetaData()
    tables.reflect(connection)
    return tables


def _drop(connection: Connection, names: set[str]) -> None:
    for view in VIEWS:
        if view in inspect(connection).get_view_names():
            connection.exec_driver_sql(f"DROP VIEW {view}")
    tables = _reflected(connection)
    tables.drop_all(connection, [table for table in tables.sorted_tables if table.name in names])


def _read(source: Connection, table: Table, columns: list[str]) -> Iterable[Sequence[Row[Any]]]:
    is_narrow = all(column.type.python_type in (int, bool) for column in table.c)
    rows_at_once = ROWS_AT_ONCE if is_narrow else WIDE_ROWS_AT_ONCE
    return source.execute(select(*table.c[*columns]).execution_options(yield_per=rows_at_once)).partitions()


def _write(target: Connection, table: Table, batches: Iterable[Sequence[Row[Any]]]) -> None:
    columns = table.c.keys()
    if target.dialect.name == "sqlite":
        for batch in batches:
            target.execute(table.insert(), [dict(zip(columns, row, strict=True)) for row in batch])
        return
    quote = target.dialect.identifier_preparer.quote
    statement = f"COPY {quote(table.name)} ({', '.join(map(quote, columns))}) FROM STDIN"
    with target.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
        for batch in batches:
            for row in batch:
                copy.write_row(tuple(row))


def _last_id(source: Connection, table: Table) -> int:
    """The highest ever given out. Plans name ads that are gone, so their IDs must never be used again."""
    if source.dialect.name == "sqlite":
        given_out = "SELECT seq FROM sqlite_sequence WHERE name = :name"
    else:
        given_out = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, 'id'))"
    highest = source.scalar(select(func.max(table.c.id)))
    return max(highest or 0, source.scalar(text(given_out), {"name": table.name}) or 0)


def _set_last_id(target: Connection, table: Table, last: int) -> None:
    if target.dialect.name == "sqlite":
        statements = [
            "DELETE FROM sqlite_sequence WHERE name = :name",
            "INSERT INTO sqlite_sequence VALUES (:name, :last)",
        ]
    else:
        statements = ["SELECT setval(pg_get_serial_sequence(:name, 'id'), :last)"] if last else []
    for statement in statements:
        target.execute(text(statement), {"name": table.name, "last": last})
