"""Brings a database up to this release's schema: all or nothing, and one instance at a time."""

import fcntl
import pkgutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine, MetaData, func, select

import app.store
from app.config import resource_folder
from app.records.errors import Refusal
from app.store.database import Model, utc_now
from app.store.transient import create_transient_tables

MIGRATIONS = resource_folder("migrations")
POSTGRESQL_LOCK = 0x4150504F  # any number that every instance agrees on


def all_tables() -> MetaData:
    for module in pkgutil.iter_modules(app.store.__path__, "app.store."):
        import_module(module.name)
    return Model.metadata


def alembic_config(connection: Connection) -> AlembicConfig:
    config = AlembicConfig(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(engine: Engine, transient_engine: Engine) -> None:
    """Raises a Refusal, and changes nothing, if a later release has already migrated the database."""
    with (_sole_use_of_sqlite if engine.name == "sqlite" else _sole_use_of_postgresql)(engine) as connection:
        create_transient_tables(transient_engine)
        config = alembic_config(connection)
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        current = MigrationContext.configure(connection).get_current_revision()
        if current and current not in known:
            raise Refusal("This database was written by a later release of Apportion. Install that release.")
        if current != known[0]:
            _upgrade(connection, config, current)


def copy_sqlite(source: Path, target: Path) -> None:
    """A consistent copy, even while the source is being written to."""
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def _upgrade(connection: Connection, config: AlembicConfig, current: str | None) -> None:
    on_sqlite = connection.engine.name == "sqlite"
    if on_sqlite and current:
        _back_up(Path(str(connection.engine.url.database)), current)
    with _ids_never_reused(connection) if on_sqlite and current else nullcontext():
        command.upgrade(config, "head")
    if on_sqlite and connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        raise RuntimeError("The migration would leave rows that refer to nothing.")


@contextmanager
def _ids_never_reused(connection: Connection) -> Iterator[None]:
    """SQLite alters a table by copying it, and the copy forgets the IDs of rows that were deleted."""
    connection.exec_driver_sql("CREATE TEMP TABLE given_out AS SELECT name, seq FROM sqlite_sequence")
    yield
    for statement in (
        "INSERT INTO given_out SELECT name, seq FROM sqlite_sequence",
        "DELETE FROM sqlite_sequence",
        "INSERT INTO sqlite_sequence SELECT name, max(seq) FROM given_out GROUP BY name",
    ):
        connection.exec_driver_sql(statement)


def _back_up(database: Path, revision: str) -> None:
    folder = database.with_name("backups")
    folder.mkdir(mode=0o700, exist_ok=True)
    copy_sqlite(database, folder / f"{utc_now():%Y%m%d-%H%M%S}-schema-{revision}.sqlite3")


@contextmanager
def _sole_use_of_postgresql(engine: Engine) -> Iterator[Connection]:
    with engine.begin() as connection:
        connection.execute(select(func.pg_advisory_xact_lock(POSTGRESQL_LOCK)))
        yield connection


@contextmanager
def _sole_use_of_sqlite(engine: Engine) -> Iterator[Connection]:
    database = Path(str(engine.url.database))
    database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with database.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not database.exists():
            database.touch(mode=0o600)
        with engine.begin() as connection:
            # Altering a table means copying and dropping it, which would cascade to its children's rows.
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
            connection.exec_driver_sql("PRAGMA secure_delete=ON")  # or the old copy lingers in free pages
            connection.detach()  # so that the pool never lends it out in that state
            connection.exec_driver_sql("BEGIN")  # the driver would leave DDL outside any transaction
            yield connection
