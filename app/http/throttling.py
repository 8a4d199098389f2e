"""Refuses whoever has gone past one of the limits in `app.config.RATE_LIMITS`."""

import math
import time
from dataclasses import dataclass

from werkzeug.exceptions import TooManyRequests

from app.config import current_config
from app.store.counters import count_hits, forget_hits

# Under a large limit, a process counts this part of it at once and spends it without asking the database.
BATCH_SHARE, BATCH_SECONDS = 0.001, 1


@dataclass
class Batch:
    left: int
    expires_at: float


_batches: dict[str, Batch] = {}


def throttle(name: str, subject: object) -> None:
    """Counts one request by `subject` (an address, an account, a key) against the limit of that name."""
    limit, counter, now = current_config().rate_limits[name], f"{name} {subject}", time.monotonic()
    if not limit.requests:
        return
    size, batch = max(1, int(limit.requests * BATCH_SHARE)), _batches.get(counter)
    if size > 1 and batch and batch.left > 0 and batch.expires_at > now:
        batch.left -= 1
        return
    hits, seconds_left = count_hits(counter, limit.window, size)
    if hits > limit.requests:
        seconds = math.ceil(seconds_left)
        wait = f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "a minute"
        raise TooManyRequests(f"That was too much in a short time. Try again in {wait}.", None, seconds)
    if size > 1:
        _keep_batch(counter, Batch(size - 1, now + BATCH_SECONDS))


def charge(name: str, subject: object, seconds: float) -> None:
    """Uses up as large a part of the limit as `seconds` is of its window."""
    limit, counter = current_config().rate_limits[name], f"{name} {subject}"
    if hits := int(limit.requests * seconds / limit.window.total_seconds()):
        _batches.pop(counter, None)
        count_hits(counter, limit.window, hits)


def forgive(name: str, subject: object) -> None:
    forget_hits(f"{name} {subject}")


def _keep_batch(counter: str, new: Batch) -> None:
    for other, batch in _batches.copy().items():
        if batch.expires_at < new.expires_at - BATCH_SECONDS:
            _batches.pop(other, None)
    _batches[counter] = new
