"""Requests that are done once, however often they are sent. A repeat gets the first one's answer.

The answer is the last thing written in the request's own transaction. So nothing is locked while the
request works, and whoever can see what it did can see its answer too.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Column, DateTime, Integer, LargeBinary, String, Table, delete, select, tuple_

from app.records.errors import Conflict
from app.store.database import Model, db, dialect_insert, transaction, utc_now

KEPT_FOR = timedelta(days=2)
MAX_KEY_LENGTH = 255

idempotency_keys = Table(
    "idempotency_keys",
    Model.metadata,
    Column("sender", String(80), primary_key=True),
    Column("key", String(MAX_KEY_LENGTH), primary_key=True),
    Column("fingerprint", String(64), nullable=False),
    Column("status", Integer, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("created_at", DateTime, nullable=False, index=True),
)


class Answer(NamedTuple):
    status: int  # HTTP's
    body: bytes
    is_replayed: bool = False


class KeyReused(Conflict):
    def __init__(self) -> None:
        super().__init__("This was already used for a different request.")


def once(sender: str, key: str, fingerprint: str, work: Callable[[], Answer]) -> Answer:
    """Do the work, unless it was done under this key. `fingerprint` is a hash of the request.

    A failure is not kept, so the request can be mended and sent again. Of two that run at once, the
    second is rolled back, even if it failed only because of what the first had done.
    """
    if earlier := _earlier(sender, key, fingerprint):
        return earlier
    try:
        with transaction():
            answer = work()
            if answer.status < 400:
                _keep(sender, key, fingerprint, answer)
    except Exception:
        if earlier := _earlier(sender, key, fingerprint):
            return earlier
        raise
    return answer if answer.status < 400 else _earlier(sender, key, fingerprint) or answer


def _earlier(sender: str, key: str, fingerprint: str) -> Answer | None:
    kept = select(idempotency_keys).where(idempotency_keys.c.created_at >= _oldest_kept())
    row = db.session.execute(kept.filter_by(sender=sender, key=key)).first()
    if row and row.fingerprint != fingerprint:
        raise KeyReused
    return Answer(row.status, row.body, is_replayed=True) if row else None


def _keep(sender: str, key: str, fingerprint: str, answer: Answer) -> None:
    names = idempotency_keys.c["sender", "key"]
    old = select(*names).where(idempotency_keys.c.created_at < _oldest_kept())
    db.session.execute(
        delete(idempotency_keys).where(tuple_(*names).in_(old.with_for_update(skip_locked=True)))
    )
    new = dialect_insert(idempotency_keys).values(
        sender=sender,
        key=key,
        fingerprint=fingerprint,
        status=answer.status,
        body=answer.body,
        created_at=utc_now(),
    )
    if db.session.scalar(new.on_conflict_do_nothing().returning(idempotency_keys.c.key)) is None:
        raise Conflict("This request is being done already.")


def _oldest_kept() -> datetime:
    return utc_now() - KEPT_FOR
