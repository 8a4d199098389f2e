"""Tells apart the ways in which the database can fail."""

import sqlite3
from contextlib import suppress

from sqlalchemy import exc, text
from sqlalchemy.orm.exc import ObjectDeletedError, StaleDataError

from app.store.database import db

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
