"""Backing up, restoring and moving an installation. Whatever its database, a backup is one SQLite file."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg
from alembic import command
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, MetaData, Row, Table, create_engine, exc, func, inspect, select, text

from app.records.errors import Refusal
from app.store.database import engine_options, see_one_moment
from app.store.results import VIEWS
from app.store.schema import alembic_config, all_tables, copy_sqlite
from app.store.transient import TRANSIENT


def back_up(database: URL, target: Path) -> None:
    """The database as it was at one moment, while others go on writing. It is not migrated."""
    if target.exists():
        raise Refusal(f"{target} already exists, and a backup never replaces a file.")
    with _failures_explained("The backup failed"), _staged_beside(target) as staged:
        if not _is_there(database):
            raise Refusal(f"There is no database at {database.database}. Check APPORTION_DATA.")
        with _connected(database) as source:
            if _revision(source) is None:
                raise Refusal("The database is empty. Check DATABASE_URL and APPORTION_DATA.")
        _copy(database, _sqlite(staged))
        with closing(sqlite3.connect(staged)) as copy:
            copy.execute("PRAGMA journal_mode=DELETE")  # one file, which can be read from anywhere
        staged.replace(target)


def restore(backup: Path, database: URL, scratch: Path) -> None:
    """Replace all that the database holds, or nothing. The backup itself is only read."""
    with _failures_explained("Nothing was restored"), _staged_beside(scratch / "backup") as staged:
        copy_sqlite(backup, staged)
        _check_backup(staged)
        _stop_applying(staged)
        if not _is_there(database):
            Path(str(database.database)).touch(mode=0o600)
        _copy(_sqlite(staged), database)


def _stop_applying(file: Path) -> None:
    """A backup knows nothing of the budgets that were set since, nor of a leave that was taken back."""
    reason = "This site was restored from a backup. Nothing changes by itself until an owner allows it again."
    with _connected(_sqlite(file)) as connection:
        if inspect(connection).has_table("auto_applies"):
            connection.execute(
                text("UPDATE auto_applies SET grantor_id = NULL, held_back = :why"), {"why": reason}
            )
            connection.execute(
                text("UPDATE budget_updates SET due_at = NULL, problem = :why WHERE due_at IS NOT NULL"),
                {"why": "This site was restored from a backup meanwhile. Review what is left."},
            )


def holds_accounts(database: URL) -> bool:
    if not _is_there(database):
        return False
    with _failures_explained("The database cannot be opened"), _connected(database) as connection:
        return inspect(connection).has_table("users") and bool(
            connection.scalar(text("SELECT count(*) FROM users"))
        )


def _copy(source_url: URL, target_url: URL) -> None:
    if source_url.get_backend_name() == target_url.get_backend_name() == "sqlite":
        copy_sqlite(Path(str(source_url.database)), Path(str(target_url.database)))
        return
    with _connected(source_url) as source, _connected(target_url) as target:
        see_one_moment(source)
        copy_database(source, target, _known_revision(source))


def _check_backup(file: Path) -> None:
    with _connected(_sqlite(file)) as connection:
        if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
            raise Refusal("Nothing was restored: the backup is damaged.")
        _known_revision(connection)


def _known_revision(connection: Connection) -> str:
    revision, scripts = _revision(connection), ScriptDirectory.from_config(alembic_config(connection))
    if revision is None:
        raise Refusal("That is not a backup of Apportion.")
    if revision not in [script.revision for script in scripts.walk_revisions()]:
        raise Refusal("That was written by a later release of Apportion. Install that release.")
    return revision


def _revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _is_there(database: URL) -> bool:
    """Connecting to an SQLite file would create it."""
    return database.get_backend_name() != "sqlite" or Path(str(database.database)).exists()


def _sqlite(file: Path) -> URL:
    return URL.create("sqlite", database=str(file))


@contextmanager
def _connected(url: URL) -> Iterator[Connection]:
    engine = create_engine(url, **engine_options(url))
    try:
        with engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


@contextmanager
def _staged_beside(file: Path) -> Iterator[Path]:
    """A private file on the same disk, so that a half-written one is never taken for a backup."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=file.parent) as folder:
        staged = Path(folder) / "apportion.sqlite3"
        staged.touch(mode=0o600)
        yield staged


@contextmanager
def _failures_explained(outcome: str) -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, sqlite3.Error, psycopg.Error, OSError) as error:
        raise Refusal(f"{outcome}: {getattr(error, 'orig', error)}") from error


ROWS_AT_ONCE = 10_000
WIDE_ROWS_AT_ONCE = 20  # one may hold a whole plan or an uploaded file
VERSION_TABLE = "alembic_version"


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
