"""Backing up, restoring and moving an installation. Whatever its database, a backup is one SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic import command
from alembic.runtime.migration import MigrationContext
from sqlalchemy import URL, Connection, MetaData, Table, create_engine, exc, func, inspect, select, text

from app.records.errors import Refusal
from app.store.database import engine_options, see_one_moment
from app.store.results import VIEWS
from app.store.schema import alembic_config, all_tables, copy_sqlite, last_id, revision_of, set_last_id
from app.store.transient import TRANSIENT

ROWS_AT_ONCE = 10_000
WIDE_ROWS_AT_ONCE = 20  # one may hold a whole plan or an uploaded file
VERSION_TABLE = "alembic_version"


def back_up(database: URL, target: Path) -> None:
    """The database as it was at one moment, while others go on writing. It is not migrated."""
    if target.exists():
        raise Refusal(f"{target} already exists, and a backup never replaces a file.")
    with _staged_in(target.parent, "The backup failed") as staged:
        if not _is_there(database):
            raise Refusal(f"There is no database at {database.database}. Check APPORTION_DATA.")
        with _connected(database) as source:
            if MigrationContext.configure(source).get_current_revision() is None:
                raise Refusal("The database is empty. Check DATABASE_URL and APPORTION_DATA.")
        _copy(database, _sqlite(staged))
        with closing(sqlite3.connect(staged)) as copy:
            copy.execute("PRAGMA journal_mode=DELETE")  # one file, which can be read from anywhere
        staged.replace(target)


def restore(backup: Path, database: URL, scratch: Path) -> None:
    """Replaces all that the database holds, or nothing. The backup itself is only read."""
    with _staged_in(scratch, "Nothing was restored") as staged:
        copy_sqlite(backup, staged)
        with _connected(_sqlite(staged)) as connection:
            if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
                raise Refusal("Nothing was restored: the backup is damaged.")
            if revision_of(connection) is None:
                raise Refusal("That is not a backup of Apportion.")
            if inspect(connection).has_table("auto_applies"):
                _stop_applying(connection)
        if not _is_there(database):
            Path(str(database.database)).touch(mode=0o600)
        _copy(_sqlite(staged), database)


def _stop_applying(backup: Connection) -> None:
    """A backup knows nothing of the budgets that were set since, nor of a leave that was taken back."""
    restored = "This site was restored from a backup"
    held_back = f"{restored}. Nothing changes by itself until an owner allows it again."
    backup.execute(text("UPDATE auto_applies SET grantor_id = NULL, held_back = :why"), {"why": held_back})
    stopping = text("UPDATE budget_updates SET due_at = NULL, problem = :why WHERE due_at IS NOT NULL")
    backup.execute(stopping, {"why": f"{restored} meanwhile. Review what is left."})


def holds_accounts(database: URL) -> bool:
    if not _is_there(database):
        return False
    with _failures_explained("The database cannot be opened"), _connected(database) as connection:
        has_table = inspect(connection).has_table("users")
        return has_table and connection.scalar(text("SELECT count(*) FROM users")) > 0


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
def _staged_in(folder: Path, outcome: str) -> Iterator[Path]:
    """A private file on the same disk, so that a half-written one is never taken for a backup."""
    with _failures_explained(outcome):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as private:
            staged = Path(private) / "apportion.sqlite3"
            staged.touch(mode=0o600)
            yield staged


@contextmanager
def _failures_explained(outcome: str) -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, sqlite3.Error, OSError) as error:
        raise Refusal(f"{outcome}: {getattr(error, 'orig', error)}") from error


def _copy(source_url: URL, target_url: URL) -> None:
    """Replaces the target's tables with the source's. Other programs' tables in PostgreSQL stay."""
    if source_url.get_backend_name() == target_url.get_backend_name() == "sqlite":
        copy_sqlite(Path(str(source_url.database)), Path(str(target_url.database)))
        return
    with _connected(source_url) as source, _connected(target_url) as target:
        see_one_moment(source)
        revision, originals = revision_of(source), _reflected(source).tables
        _drop(target, {VERSION_TABLE, *all_tables().tables, *originals} - {*TRANSIENT.tables})
        others = set(_reflected(target).tables)
        command.upgrade(alembic_config(target), str(revision))
        for table in _reflected(target).sorted_tables:
            if table.name in (VERSION_TABLE, *others):
                continue
            _copy_rows(source, originals[table.name], target, table)
            if table.autoincrement_column is not None:
                highest = target.scalar(select(func.max(table.c.id))) or 0
                if last := max(highest, last_id(source, table.name)):
                    set_last_id(target, table.name, last)


def _reflected(connection: Connection) -> MetaData:
    tables = MetaData()
    tables.reflect(connection)
    return tables


def _drop(connection: Connection, names: set[str]) -> None:
    for view in set(VIEWS) & set(inspect(connection).get_view_names()):
        connection.exec_driver_sql(f"DROP VIEW {view}")
    tables = _reflected(connection)
    tables.drop_all(connection, [table for table in tables.sorted_tables if table.name in names])


def _copy_rows(source: Connection, original: Table, target: Connection, table: Table) -> None:
    columns, is_narrow = table.c.keys(), all(column.type.python_type in (int, bool) for column in table.c)
    at_once = ROWS_AT_ONCE if is_narrow else WIDE_ROWS_AT_ONCE
    rows = source.execute(select(*original.c[*columns]).execution_options(yield_per=at_once))
    if target.dialect.name == "sqlite":
        for batch in rows.partitions():
            target.execute(table.insert(), [dict(zip(columns, row, strict=True)) for row in batch])
        return
    quote = target.dialect.identifier_preparer.quote
    statement = f"COPY {quote(table.name)} ({', '.join(map(quote, columns))}) FROM STDIN"
    try:
        with target.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
            for row in rows:
                copy.write_row(tuple(row))
    except target.dialect.loaded_dbapi.Error as error:  # importing psycopg would cost an SQLite server 9 MB
        raise exc.DBAPIError(statement, None, error) from error
