"""Refuses whoever has gone past one of the limits in `app.config.RATE_LIMITS`."""

import math

from werkzeug.exceptions import TooManyRequests

from app.config import current_config
from app.store.counters import count_hit, forget_hits


def throttle(name: str, subject: object) -> None:
    """Counts one request by `subject` (an address, an account, a key) against the limit of that name."""
    limit = current_config().rate_limits[name]
    if not limit.requests:
        return
    hits, seconds_left = count_hit(f"{name} {subject}", limit.window)
    if hits > limit.requests:
        seconds = math.ceil(seconds_left)
        wait = f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "a minute"
        raise TooManyRequests(f"That was too many tries in a short time. Try again in {wait}.", None, seconds)


def forgive(name: str, subject: object) -> None:
    forget_hits(f"{name} {subject}")
