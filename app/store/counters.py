"""The counts behind rate limits, shared by every worker and instance."""

import time
from datetime import timedelta

from sqlalchemy import Column, Integer, text

from app.store.transient import hashed, transient_connection, transient_table

counters = transient_table("counters", Column("hits", Integer, nullable=False))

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
    values = {"key": hashed(subject), "hits": hits, "now": now, "expires_at": now + window.total_seconds()}
    with transient_connection() as connection:
        total, expires_at = connection.execute(COUNT_HITS, values).one()
        if total == hits:
            connection.execute(counters.delete().where(counters.c.expires_at <= now))
    return total, expires_at - now


def forget_hits(subject: str) -> None:
    with transient_connection() as connection:
        connection.execute(counters.delete().where(counters.c.key == hashed(subject)))
