"""When work is next due, and holding it against other workers meanwhile."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from math import ceil
from typing import Any
from zoneinfo import ZoneInfo

from app.store.database import transaction, utc_now
from app.store.jobs import RELEASED, Leased, take_lease, write_under_lease

RENEW_SECONDS = 20

Report = Callable[[float, str], None]  # how far the work has come, from 0 to 1, and what it is doing


def next_morning(hour: int, time_zone: str) -> datetime:
    """The next time that it is that hour there, in UTC."""
    now = utc_now().replace(tzinfo=UTC).astimezone(ZoneInfo(time_zone))
    day = now if now.hour < hour else now + timedelta(days=1)
    return day.replace(hour=hour, minute=0, second=0, microsecond=0).astimezone(UTC).replace(tzinfo=None)


class LeaseLost(Exception):
    """The row has been deleted, changed or given to another worker, so this one must store nothing more."""


class Lease:
    def __init__(self, table: type[Leased], row_id: int, token: str) -> None:
        self.table, self.row_id, self.token = table, row_id, token
        self.renewed_at = time.monotonic()

    def save(self, **values: Any) -> None:
        with transaction():
            if not write_under_lease(self.table, self.row_id, self.token, values):
                raise LeaseLost
        self.renewed_at = time.monotonic()

    def keep(self) -> None:
        """Called before each wait on another server. It also hands back the database connection."""
        with transaction():
            if time.monotonic() - self.renewed_at > RENEW_SECONDS:
                self.save()

    def sleep(self, seconds: float) -> None:
        for _ in range(ceil(seconds / RENEW_SECONDS)):
            self.save()
            time.sleep(RENEW_SECONDS)

    def release(self, **values: Any) -> None:
        self.save(**RELEASED, **values)


@contextmanager
def leasing(table: type[Leased], row_id: int, job_id: str | None) -> Iterator[Lease | None]:
    """None if the work is not due, or another worker has it. Losing the lease ends the block quietly."""
    with transaction():
        token = take_lease(table, row_id, job_id)
    with suppress(LeaseLost):
        yield Lease(table, row_id, token) if token else None
