"""Work that falls due, and that only one worker at a time may do, in whichever process it runs."""

import secrets
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, String, false, update
from sqlalchemy.orm import Mapped, mapped_column

from app.store.database import db, utc_now

LEASE = timedelta(minutes=4)  # longer than the slowest call and the wait before the next


class Leased:
    """A mixin for a table of such work, which also has an `id`."""

    due_at: Mapped[datetime | None] = mapped_column(default=utc_now, index=True)  # None once all is done
    lease: Mapped[str | None] = mapped_column(String(32))
    leased_until: Mapped[datetime | None]
    job_id: Mapped[str | None] = mapped_column(String(64))  # the job that holds the lease, or last did
    attempts: Mapped[int] = mapped_column(default=0)  # since one last came to an end

    if TYPE_CHECKING:
        id: Any

    @property
    def is_due(self) -> bool:
        """It stays due for as long as it is being worked on."""
        return self.due_at is not None and self.due_at <= utc_now()

    @classmethod
    def waits_for_a_worker(cls, job_id: str | None = None) -> ColumnElement[bool]:
        """A job that is taken up again after its process was killed need not wait for its own lease."""
        is_own = cls.job_id == job_id if job_id else false()
        return (cls.due_at <= utc_now()) & (cls.lease.is_(None) | (cls.leased_until < utc_now()) | is_own)


RELEASED = {"lease": None, "leased_until": None, "attempts": 0}


def take_lease(table: type[Leased], row_id: int, job_id: str | None) -> str | None:
    taking = update(table).where(table.id == row_id, table.waits_for_a_worker(job_id))
    values = {"lease": secrets.token_hex(16), "leased_until": utc_now() + LEASE, "job_id": job_id}
    return db.session.scalar(taking.values(**values, attempts=table.attempts + 1).returning(table.lease))


def write_under_lease(table: type[Leased], row_id: int, lease: str, values: dict[str, Any]) -> bool:
    """Also renews the lease. False if it has passed to another, or the row is gone."""
    writing = update(table).where(table.id == row_id, table.lease == lease).returning(table.id)
    return db.session.scalar(writing.values({"leased_until": utc_now() + LEASE} | values)) is not None
