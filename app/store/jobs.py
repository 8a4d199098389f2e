"""The queue of jobs, and the leases that keep a second worker off the row that a job is working on.

The queue uses the transient connection, so that reporting progress never waits for a job's own transaction.
"""

import secrets
import time
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import false, func, select, update
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, registry

from app.store.database import Numbered, db, dialect_insert, utc_now
from app.store.transient import TRANSIENT, transient_connection


class _Transient(DeclarativeBase):
    registry = registry(metadata=TRANSIENT, type_annotation_map={str: sa.Text, float: sa.Double})


class Status(_Transient):
    """A job's row. It is never in a session. Its times are Unix times."""

    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(sa.String(32), primary_key=True)
    name: Mapped[str]
    arguments: Mapped[Any] = mapped_column(sa.JSON, nullable=True)
    pool: Mapped[str]
    team_id: Mapped[int | None]  # whose members may see it
    key: Mapped[str | None] = mapped_column(unique=True)  # emptied when the job finishes
    created_at: Mapped[float]
    claimed_until: Mapped[float] = mapped_column(default=0)
    attempts: Mapped[int] = mapped_column(default=0)
    progress: Mapped[float | None]  # from 0 to 1, once the job has said
    stage: Mapped[str] = mapped_column(default="Waiting for its turn")
    finished: Mapped[bool] = mapped_column(default=False, index=True)
    result: Mapped[Any] = mapped_column(sa.JSON, nullable=True)  # what the function returned
    error: Mapped[str | None]  # for the user
    expires_at: Mapped[float | None] = mapped_column(index=True)  # set when the job finishes


jobs = TRANSIENT.tables["jobs"]
_UNFINISHED = jobs.c.finished == false()  # SQLite uses the index only for a comparison


def _rows(statement: Any) -> list[Any]:
    with transient_connection() as connection:
        result = connection.execute(statement)
        return list(result) if result.returns_rows else []


def enqueue(key: str | None, **values: Any) -> str:
    """Return the new job's ID, or that of the unfinished job that has the same key."""
    new = dialect_insert(jobs).values(key=key, created_at=time.time(), **values)
    either = new.on_conflict_do_update(index_elements=["key"], set_={"key": key})
    return _rows(either.returning(jobs.c.id))[0].id


def job_status(job_id: str) -> Status | None:
    found = _rows(select(jobs).filter_by(id=job_id)) if job_id.isalnum() else []
    return Status(**found[0]._mapping) if found else None


def demand() -> list[tuple[str, int | None, int, int]]:
    """Count the running and the waiting jobs of each pool and team, the oldest demand first."""
    is_free = _is_free()
    counts = (func.count().filter(~is_free), func.count().filter(is_free))
    groups = select(jobs.c.pool, jobs.c.team_id, *counts).where(_UNFINISHED).group_by("pool", "team_id")
    return _rows(groups.order_by(func.min(jobs.c.created_at)))


def claim_oldest(pool: str, team_id: int | None, seconds: float) -> Status | None:
    """Claim a team's oldest waiting job. Of several runners that try at once, just one gets it."""
    free = select(jobs.c.id).filter_by(pool=pool, team_id=team_id).where(_UNFINISHED, _is_free())
    oldest = free.order_by(jobs.c.created_at).limit(1).with_for_update(skip_locked=True).scalar_subquery()
    claim = jobs.update().where(jobs.c.id == oldest, _UNFINISHED, _is_free())
    claim = claim.values(claimed_until=time.time() + seconds, stage="Working", attempts=jobs.c.attempts + 1)
    found = _rows(claim.returning(jobs))
    return Status(**found[0]._mapping) if found else None


def renew_claims(job_ids: Collection[str], seconds: float) -> None:
    _rows(jobs.update().where(jobs.c.id.in_(job_ids)).values(claimed_until=time.time() + seconds))


def update_job(status: Status, **values: Any) -> None:
    """Store values of a running job, unless it has been claimed again since."""
    _rows(jobs.update().filter_by(id=status.id, attempts=status.attempts).values(**values))


def discard_jobs() -> None:
    """Delete all jobs after the database is replaced, since their arguments would name other things."""
    _rows(jobs.delete())


def _is_free() -> sa.ColumnElement[bool]:
    return jobs.c.claimed_until < time.time()


LEASE = timedelta(minutes=4)  # longer than the slowest call and the wait before the next


class Leased(Numbered):
    """A mixin for a table whose rows are work that falls due."""

    due_at: Mapped[datetime | None] = mapped_column(default=utc_now, index=True)  # None once all is done
    lease: Mapped[str | None] = mapped_column(sa.String(32))
    leased_until: Mapped[datetime | None]
    job_id: Mapped[str | None] = mapped_column(sa.String(64))  # the job that holds the lease, or last did
    attempts: Mapped[int] = mapped_column(default=0)  # since one last came to an end

    @property
    def is_due(self) -> bool:
        """Whether the work is waiting or under way."""
        return self.due_at is not None and self.due_at <= utc_now()

    @classmethod
    def waits_for_a_worker(cls, job_id: str | None = None) -> sa.ColumnElement[bool]:
        """A job that is taken up again after its process was killed need not wait for its own lease."""
        is_own = cls.job_id == job_id if job_id else false()
        return (cls.due_at <= utc_now()) & (cls.lease.is_(None) | (cls.leased_until < utc_now()) | is_own)


def take_lease(table: type[Leased], row_id: int, job_id: str | None) -> str | None:
    taking = update(table).where(table.id == row_id, table.waits_for_a_worker(job_id))
    values = {"lease": secrets.token_hex(16), "leased_until": utc_now() + LEASE, "job_id": job_id}
    return db.session.scalar(taking.values(**values, attempts=table.attempts + 1).returning(table.lease))


def write_under_lease(table: type[Leased], row_id: int, lease: str, values: dict[str, Any]) -> bool:
    """Store values and renew the lease. Return False if it has passed to another, or the row is gone."""
    writing = update(table).where(table.id == row_id, table.lease == lease).returning(table.id)
    return db.session.scalar(writing.values({"leased_until": utc_now() + LEASE} | values)) is not None
