"""Short-lived values that every worker and instance shares, such as the counts behind rate limits.

They have their own connection, so that they never join a request's transaction or wait for its lock: a
file of their own on SQLite, unlogged tables on PostgreSQL. They are not users' data, so migrations and
backups leave them out. Keys hold addresses and tokens, so only their hashes are stored.
"""

import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import event, select, text

from app.store.database import db, dialect_insert, engine_options
from app.store.teams import digest

BIND = "transient"
TRANSIENT = sa.MetaData()


def transient_table(name: str, value: sa.Column[Any]) -> sa.Table:
    table = sa.Table(
        name,
        TRANSIENT,
        sa.Column("key", sa.String(64), primary_key=True),
        value,
        sa.Column("expires_at", sa.Double, nullable=False, index=True),  # Unix time
    )
    event.listen(table, "after_create", sa.DDL("ALTER TABLE %(table)s SET UNLOGGED").execute_if("postgresql"))
    return table


cache = transient_table("cache", sa.Column("value", sa.LargeBinary, nullable=False))
counters = transient_table("counters", sa.Column("hits", sa.Integer, nullable=False))


def transient_bind(url: sa.URL) -> dict[str, Any]:
    """The options of their engine, beside the database at `url`."""
    if url.get_backend_name() == "sqlite":
        url = url.set(database=str(Path(str(url.database)).with_name("counters.sqlite3")))
    return engine_options(url, connections=1) | {"url": url, "isolation_level": "AUTOCOMMIT"}


def create_transient_tables(engine: sa.Engine) -> None:
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=NORMAL"))
    TRANSIENT.create_all(engine)


def transient_connection() -> sa.Connection:
    return db.engines[BIND].connect()


def recall(key: str) -> bytes | None:
    current = select(cache.c.value).where(cache.c.key == digest(key), cache.c.expires_at > time.time())
    with transient_connection() as connection:
        return connection.scalar(current)


def remember(key: str, value: bytes, lifetime: timedelta) -> bool:
    """Stores a value unless the key has one, and says whether it did. Of several callers, one succeeds."""
    now = time.time()
    entry = {"value": value, "expires_at": now + lifetime.total_seconds()}
    new = dialect_insert(cache).values(key=digest(key), **entry)
    new = new.on_conflict_do_update(index_elements=["key"], set_=entry, where=cache.c.expires_at <= now)
    with transient_connection() as connection:
        return connection.scalar(new.returning(cache.c.key)) is not None


def forget(key: str, table: sa.Table = cache) -> None:
    with transient_connection() as connection:
        connection.execute(table.delete().where(table.c.key == digest(key)))


def forget_expired() -> None:
    with transient_connection() as connection:
        for table in TRANSIENT.tables.values():
            connection.execute(table.delete().where(table.c.expires_at <= time.time()))


# Written out, since building it for each request took several times as long as running it.
COUNT_HITS = text("""
    INSERT INTO counters AS stored (key, hits, expires_at) VALUES (:key, :hits, :expires_at)
    ON CONFLICT (key) DO UPDATE SET
        hits = CASE WHEN stored.expires_at > :now THEN stored.hits + :hits ELSE :hits END,
        expires_at = CASE WHEN stored.expires_at > :now THEN stored.expires_at ELSE :expires_at END
    RETURNING hits, expires_at
""")


def count_hits(subject: str, window: timedelta, hits: int = 1) -> tuple[int, float]:
    """Adds to the subject's count. Returns the count, and the seconds until it starts again."""
    now = time.time()
    values = {"key": digest(subject), "hits": hits, "now": now, "expires_at": now + window.total_seconds()}
    with transient_connection() as connection:
        total, expires_at = connection.execute(COUNT_HITS, values).one()
    return total, expires_at - now
