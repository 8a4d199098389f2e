"""The connection to SQLite or PostgreSQL, its transactions, and the base of every table."""

import enum
import fcntl
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import event, exc, func, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedColumn, mapped_column, registry
from sqlalchemy.orm.exc import ObjectDeletedError, StaleDataError

_WRITES = re.compile(
    r"\s*(WITH\b.*\b)?(INSERT|UPDATE|DELETE|REPLACE|CREATE|DROP|ALTER|VACUUM|BEGIN\s+(IMMEDIATE|EXCLUSIVE))\b",
    re.IGNORECASE | re.DOTALL,
)
_writers: dict[str, int] = {}  # for each lock file, the thread of this process whose turn it is


class QueuingConnection(sqlite3.Connection):
    """Waits at a lock file before it writes. SQLite's own waiting polls, and can starve a writer."""

    def __init__(self, database: str, *arguments: Any, **options: Any) -> None:
        super().__init__(database, *arguments, **options)
        self._lock_file = f"{database}-turn"
        self._turn: int | None = None  # the open lock file
        self._subject: tuple[int, int] | None = None  # and its own open lock file

    def cursor(self) -> sqlite3.Cursor:  # type: ignore[override]
        return super().cursor(_QueuingCursor)

    def commit(self) -> None:
        super().commit()  # if it fails, a rollback follows
        self._end_turn()

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._end_turn()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()

    def wait_for_turn(self, statement: str) -> None:
        if self._turn is not None or not _WRITES.match(statement):
            return
        if _writers.get(self._lock_file) == threading.get_ident():
            raise sqlite3.OperationalError("database is locked by another connection of the same thread")
        self._turn = _locked(self._lock_file)
        _writers[self._lock_file] = threading.get_ident()

    def wait_for_subject(self, subject: int) -> None:
        """Holds one subject at a time, and waits for none while it is writing: either could deadlock."""
        if self._turn is None and not (self._subject and self._subject[0] == subject):
            self._end_turn()
            folder = Path(f"{self._lock_file}s")
            folder.mkdir(mode=0o700, exist_ok=True)
            self._subject = subject, _locked(str(folder / str(subject)))

    def _end_turn(self) -> None:
        if self._turn is not None:
            _writers.pop(self._lock_file, None)
            os.close(self._turn)
        if self._subject:
            os.close(self._subject[1])
        self._turn = self._subject = None


def _locked(path: str) -> int:
    file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except BaseException:
        os.close(file)
        raise
    return file


class _QueuingCursor(sqlite3.Cursor):
    connection: QueuingConnection

    def execute(self, statement: str, parameters: Any = (), /) -> "_QueuingCursor":
        self.connection.wait_for_turn(statement)
        return super().execute(statement, parameters)

    def executemany(self, statement: str, rows: Any, /) -> "_QueuingCursor":
        self.connection.wait_for_turn(statement)
        return super().executemany(statement, rows)


LOCK_WAIT_SECONDS = 120  # for a program that writes to the SQLite file without queuing, such as a restore
CONNECT_WAIT_SECONDS = 5
_AFTER_COMMIT = "after_commit"  # in the session's info, for as long as a `transaction` is open


def enum_type(choices: Any = enum.Enum) -> sa.Enum:
    """A column that holds a member's name. PostgreSQL's own enums would need a migration for each new one."""
    return sa.Enum(choices, native_enum=False, length=16)


class Model(DeclarativeBase):
    # Migrations on SQLite can only alter a constraint that has a name.
    metadata = sa.MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    registry = registry(metadata=metadata, type_annotation_map={str: sa.Text, enum.StrEnum: enum_type()})


class Numbered:
    """A mixin for an ID that is never used again, so that a stale form or link cannot reach a newer row."""

    __table_args__: Any = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


def part_of(table: str, **options: Any) -> MappedColumn[Any]:
    """The ID of the row that this one is deleted with. It has an index, unless `options` make it a key."""
    return mapped_column(sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), **(options or {"index": True}))


db = SQLAlchemy(model_class=Model)


@contextmanager
def transaction() -> Iterator[None]:
    """Stores all that the block writes, or nothing if it fails. Inside another, it commits with that one.

    Others wait from its first write to its end, so slow work belongs before that write.
    """
    is_outermost = _AFTER_COMMIT not in db.session.info
    actions = db.session.info.setdefault(_AFTER_COMMIT, [])
    earlier_actions = len(actions)
    savepoint = db.session.begin_nested() if not is_outermost and _has_begun() else None
    try:
        yield
        if is_outermost:
            db.session.commit()
        elif savepoint:
            savepoint.commit()
        else:
            db.session.flush()
    except BaseException:
        del actions[earlier_actions:]
        with suppress(exc.DBAPIError):  # a connection that has died has nothing to roll back
            (savepoint or db.session).rollback()
        raise
    finally:
        if is_outermost:
            del db.session.info[_AFTER_COMMIT]
    if is_outermost:
        for action in actions:
            action()


def see_one_moment(connection: sa.Connection) -> None:
    """Until its transaction ends, the connection reads what was there at its first read. No writer waits."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")


def after_commit(action: Callable[[], object]) -> None:
    """For what no rollback can take back, such as mail. Outside a transaction, it is done at once."""
    if _AFTER_COMMIT in db.session.info:
        db.session.info[_AFTER_COMMIT].append(action)
    else:
        action()


def wait_for_turn(subject: int) -> None:
    """Until the transaction ends, others that ask for the same subject wait. Nobody else does."""
    connection = _driver_connection()
    if isinstance(connection, QueuingConnection):
        connection.wait_for_subject(subject)
    else:
        db.session.execute(select(func.pg_advisory_xact_lock(subject)))


def is_writing() -> bool:
    """Whether this transaction holds SQLite's one write lock."""
    connection = _driver_connection()
    return isinstance(connection, sqlite3.Connection) and connection.in_transaction


def _has_begun() -> bool:
    """On SQLite, a savepoint before the first write would begin a snapshot, which may go stale."""
    db.session.flush()
    return db.engine.name != "sqlite" or is_writing()


def _driver_connection() -> object:
    return db.session.connection().connection.driver_connection


def utc_now() -> datetime:
    """The time as it is stored: UTC, with no zone attached, since SQLite would drop it."""
    return datetime.now(UTC).replace(tzinfo=None)


def dialect_insert(table: Any) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing` on either database."""
    return sqlite.insert(table) if db.engine.name == "sqlite" else postgresql.insert(table)


def upsert_rows(table: Any, rows: Sequence[dict[str, Any]], **shared: Any) -> None:
    """Stores rows, which all have the `shared` values too, in place of any with the same primary keys."""
    if rows:
        insert = dialect_insert(table).values(shared)
        updates = {name: insert.excluded[name] for name in rows[0]}
        db.session.execute(insert.on_conflict_do_update(table.primary_key, set_=updates), rows)


def upsert(model: type[Model], **values: Any) -> None:
    upsert_rows(model.__table__, [values])


def delete_rows(model: type[Model], *conditions: sa.ColumnElement[bool], **values: object) -> bool:
    """Whether there were any. Of several transactions that try at once, just one finds that there were."""
    result: Any = db.session.execute(sa.delete(model).where(*conditions).filter_by(**values))
    return result.rowcount > 0


def engine_options(url: sa.URL, connections: int = 2) -> dict[str, Any]:
    """`connections` is the most that the engine opens to PostgreSQL. Further users wait for one of them."""
    # Errors are logged, and their parameters would hold users' data.
    options = {"hide_parameters": True}
    if url.get_backend_name() == "sqlite":
        waiting = {"factory": QueuingConnection, "timeout": LOCK_WAIT_SECONDS, "isolation_level": "IMMEDIATE"}
        return options | {"connect_args": waiting}
    # A pooler such as PgBouncer may run each transaction on another connection, so nothing is prepared.
    connecting = {"connect_timeout": CONNECT_WAIT_SECONDS, "prepare_threshold": None}
    pool = {"pool_size": connections, "max_overflow": 0, "pool_timeout": LOCK_WAIT_SECONDS}
    return options | pool | {"pool_pre_ping": True, "connect_args": connecting}


@event.listens_for(sa.Engine, "connect")
def _configure_sqlite(connection: object, _record: object) -> None:
    if isinstance(connection, sqlite3.Connection):
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;")


_ESCAPE = re.compile(rb"\\(?:\\|u0000)")


class Document(sa.TypeDecorator[Any]):
    impl = sa.Text
    cache_ok = True

    def __init__(self, record_type: Any = Any) -> None:
        super().__init__()
        self.record_type, self._decode = record_type, msgspec.json.Decoder(record_type).decode

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str:
        return msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else self._decode(value)


def without_nul(json: bytes) -> bytes:
    """JSON with a space for each NUL in its texts, since PostgreSQL cannot store one."""
    if rb"\u0000" not in json:
        return json
    return _ESCAPE.sub(lambda escape: b" " if escape[0] == rb"\u0000" else escape[0], json)


DATABASE_FAULTS = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, exc.DataError)
POSTGRESQL_DISK_FULL = "53100"
POSTGRESQL_NO_SUCH_PARENT = "23503"
# SQLite reports a full disk under the second when it meets it while growing its log's index.
SQLITE_DISK_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def is_disk_full(error: Exception) -> bool:
    cause = getattr(error, "orig", error)
    return (
        getattr(cause, "sqlstate", None) == POSTGRESQL_DISK_FULL
        or getattr(cause, "sqlite_errorcode", None) in SQLITE_DISK_FULL
    )


def is_bad_value(error: Exception) -> bool:
    """Such as a NUL character, which PostgreSQL cannot store in text."""
    return isinstance(error, exc.DataError)


def try_database() -> None:
    """Raises one of DATABASE_FAULTS unless a table can be read."""
    db.session.execute(text("SELECT name FROM secrets LIMIT 1")).all()


def roll_back() -> None:
    """For error handlers, which must not fail. A connection that has died has nothing to roll back."""
    with suppress(*DATABASE_FAULTS):
        db.session.rollback()


def is_gone(error: Exception) -> bool:
    """Whether a row that the request had read, or was about to refer to, has been deleted since."""
    cause = getattr(error, "orig", None)
    return (
        isinstance(error, exc.NoResultFound | ObjectDeletedError | StaleDataError)
        or getattr(cause, "sqlstate", None) == POSTGRESQL_NO_SUCH_PARENT
        or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY
    )
