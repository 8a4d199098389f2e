"""Opens the database and migrates it: all or nothing, and one instance at a time."""

import fcntl
import pkgutil
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from math import ceil
from pathlib import Path

from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from flask import Flask
from sqlalchemy import Connection, Engine, MetaData, String, func, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Mapped, mapped_column

import app.store
from app.config import MEGABYTE, Config, resource_folder
from app.records.errors import Refusal
from app.store.database import (
    DATABASE_FAULTS,
    Model,
    db,
    dialect_insert,
    engine_options,
    is_disk_full,
    transaction,
    utc_now,
)
from app.store.transient import BIND, create_transient_tables, transient_bind

MIGRATIONS = resource_folder("migrations")
ROOM_TO_UPGRADE = 3  # times an SQLite database's size: for its backup, its log, and its growth
POSTGRESQL_LOCK = 0x4150504F  # any number that every instance agrees on


def all_tables() -> MetaData:
    for module in pkgutil.iter_modules(app.store.__path__, "app.store."):
        import_module(module.name)
    return Model.metadata


def alembic_config(connection: Connection) -> AlembicConfig:
    config = AlembicConfig(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _migrate(engine: Engine, transient_engine: Engine) -> None:
    """Raises a Refusal, and changes nothing, if a later release has already migrated the database."""
    with (_sole_use_of_sqlite if engine.name == "sqlite" else _sole_use_of_postgresql)(engine) as connection:
        create_transient_tables(transient_engine)
        current = revision_of(connection)
        if current == ScriptDirectory(MIGRATIONS).get_current_head():
            return
        if current and engine.name == "sqlite":
            _upgrade_sqlite(connection, current)
        else:
            command.upgrade(alembic_config(connection), "head")


def revision_of(connection: Connection) -> str | None:
    """The schema's revision, or None for an empty database. A later release's is refused."""
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in [each.revision for each in ScriptDirectory(MIGRATIONS).walk_revisions()]:
        raise Refusal("This database was written by a later release of Apportion. Install that release.")
    return revision


def last_id(connection: Connection, table: str) -> int:
    """The highest ever given out. Plans name ads that are gone, so their IDs must never be used again."""
    if connection.dialect.name == "sqlite":
        query = "SELECT seq FROM sqlite_sequence WHERE name = :table"
    else:
        query = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, 'id'))"
    return connection.scalar(text(query), {"table": table}) or 0


def set_last_id(connection: Connection, table: str, last: int) -> None:
    values = {"table": table, "last": last}
    if connection.dialect.name == "sqlite":
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
    else:
        connection.execute(text("SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)"), values)


def copy_sqlite(source: Path, target: Path) -> None:
    """A consistent copy, even while the source is being written to."""
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def _upgrade_sqlite(connection: Connection, current: str) -> None:
    """Backs the file up first. If the disk is too small, it leaves nothing behind."""
    database = Path(str(connection.engine.url.database))
    backup = database.with_name("backups") / f"{utc_now():%Y%m%d-%H%M%S}-schema-{current}.sqlite3"
    partial = backup.with_name(".partial-upgrade")  # a copy that was killed is never taken for a backup
    partial.unlink(missing_ok=True)
    size = text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    before = connection.scalar(size)
    given_out = connection.execute(text("SELECT name, seq FROM sqlite_sequence")).all()
    _check_room(database, ROOM_TO_UPGRADE * before)
    try:
        backup.parent.mkdir(mode=0o700, exist_ok=True)
        copy_sqlite(database, partial)
        command.upgrade(alembic_config(connection), "head")
        # SQLite alters a table by copying it, and the copy forgets the IDs of rows that were deleted.
        for table, last in given_out:
            set_last_id(connection, table, max(last, last_id(connection, table)))
        if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise RuntimeError("The migration would leave rows that refer to nothing.")
        _check_room(database, connection.scalar(size) - before)  # for the log's new pages to join the file
        partial.replace(backup)
    except (DBAPIError, sqlite3.Error) as error:
        if is_disk_full(error):
            raise _no_room(database, "The disk filled up") from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def _check_room(database: Path, needed: int) -> None:
    if (lacking := needed - shutil.disk_usage(database.parent).free) > 0:
        raise _no_room(database, f"It needs at least {ceil(lacking / MEGABYTE):,} MB more")


def _no_room(database: Path, shortage: str) -> Refusal:
    return Refusal(
        f"There is too little room in {database.parent} to back up and upgrade the database. {shortage}. "
        "Nothing was changed: make room and start again, or go on with the earlier release."
    )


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


def open_database(app: Flask, config: Config) -> None:
    """Migrates the database, and gives the app the key that signs its cookies."""
    url = config.database_url
    app.config.update(
        SQLALCHEMY_DATABASE_URI=url,
        SQLALCHEMY_ENGINE_OPTIONS=engine_options(url, config.connections_per_process - 1),
        SQLALCHEMY_BINDS={BIND: transient_bind(url)},
    )
    all_tables()
    db.init_app(app)
    app.teardown_appcontext(_close_session)  # runs before Flask-SQLAlchemy's own
    try:
        with app.app_context():
            _migrate(db.engine, db.engines[BIND])
            app.secret_key = _cookie_key()
    except (DBAPIError, OSError) as error:
        raise Refusal(f"The database cannot be opened: {getattr(error, 'orig', error)}") from error


def _close_session(_error: BaseException | None) -> None:
    """A connection that has died must not spoil an answer that is ready."""
    with suppress(*DATABASE_FAULTS):
        db.session.close()


def disconnect(app: Flask) -> None:
    """Closes the pooled connections, which must not be shared with a forked worker."""
    with app.app_context():
        for engine in db.engines.values():
            engine.dispose()


class Secret(Model):
    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(String(32), primary_key=True)
    value: Mapped[str]


@transaction()
def _cookie_key() -> str:
    """It is made on first use. Of several instances that start at once, the first wins."""
    if db.session.get(Secret, "cookies") is None:
        new = dialect_insert(Secret).values(name="cookies", value=secrets.token_urlsafe(32))
        db.session.execute(new.on_conflict_do_nothing())
    return db.session.get_one(Secret, "cookies").value
