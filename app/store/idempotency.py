"""Requests that are done once, however often they are sent. A repeat gets the first one's answer.

A request's record is written in the transaction that does its work, so no crash can keep one without the
other. It is written last, so nothing is locked while the request works.
"""

from collections.abc import Callable
from datetime import timedelta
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
    Column("expires_at", DateTime, nullable=False, index=True),
)
_COLUMNS = idempotency_keys.c


class Answer(NamedTuple):
    fingerprint: str  # a hash of the request
    status: int  # HTTP's
    body: bytes


def find_answer(sender: str, key: str) -> Answer | None:
    kept = select(*_COLUMNS[Answer._fields]).where(_COLUMNS.expires_at > utc_now())
    row = db.session.execute(kept.filter_by(sender=sender, key=key)).first()
    return Answer(*row) if row else None


def keep_answer(sender: str, key: str, answer: Answer, lifetime: timedelta, *, replace: bool = True) -> bool:
    """Store an answer, and say whether that was done. Without `replace`, only the first one is stored."""
    names = _COLUMNS["sender", "key"]
    expired = select(*names).where(_COLUMNS.expires_at <= utc_now()).with_for_update(skip_locked=True)
    db.session.execute(delete(idempotency_keys).where(tuple_(*names).in_(expired)))
    values = answer._asdict() | {"expires_at": utc_now() + lifetime}
    new = dialect_insert(idempotency_keys).values(sender=sender, key=key, **values)
    new = (
        new.on_conflict_do_update(index_elements=names, set_=values)
        if replace
        else new.on_conflict_do_nothing()
    )
    return db.session.scalar(new.returning(_COLUMNS.key)) is not None


def once(sender: str, key: str, work: Callable[[], Answer]) -> tuple[Answer, bool]:
    """Does the work in one transaction, unless it was done under this key. Also says whether it had been.

    A failure is not kept, so the request can be mended and sent again. Of two that run at once, the
    second is rolled back, even if it failed only because of what the first had done.
    """
    if earlier := find_answer(sender, key):
        return earlier, True
    try:
        with transaction():
            answer = work()
            if not keep_answer(sender, key, answer, KEPT_FOR, replace=False):
                raise Conflict("This request is being done already.")
    except Exception:
        if earlier := find_answer(sender, key):
            return earlier, True
        raise
    return answer, False
