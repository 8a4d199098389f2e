"""How much work each route may cause: the size of a request, how often it may come, and its processor time.

All are checked before the view runs. A request that takes long counts as many, so the time that a caller has
used decides whether their next request is let in.
"""

import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

from flask import Flask, abort, g, request
from werkzeug.exceptions import TooManyRequests

from app.config import MEGABYTE, current_config
from app.http.access import current_user
from app.store.database import DATABASE_FAULTS, is_disk_full
from app.store.transient import count_hits, counters, forget

FORM = MEGABYTE
TABLE = 20 * MEGABYTE  # about 150,000 results
FILE = 110 * MEGABYTE  # room for the largest file that the reader takes, even once a form has encoded it
MAX_VISITOR_BODY = 10 * MEGABYTE  # anybody can send these, and forms are read into memory
MAX_FORM_FIELDS = 60_000  # room for five results, or three limits, for each ad of the largest campaign

FREE_SECONDS = 0.25  # of processor time, for each request
# The part of one core that would use up a whole allowance. A member may keep more than one busy.
VISITOR_SHARE, MEMBER_SHARE = 0.5, 1.5
# Under a large limit, a process counts this part of it at once and spends it without asking the database.
BATCH_SHARE = 0.001
GIVEN_WAY_SECONDS = 0.002  # about as long as a reader takes between two reports of its progress

requests_in_hand: set[object] = set()  # of this process. `apportion serve` keeps it up to date


@dataclass(frozen=True)
class Allowance:
    body: int = FORM  # in bytes
    rate: str | None = "page"  # one of `app.config.RATE_LIMITS`, or None where there is no work to count


API_JSON, API_FILE = Allowance(TABLE, "api"), Allowance(FILE, "api")

# By endpoint, or else by blueprint. Any other page has `Allowance()`, and any other operation `API_JSON`.
ALLOWANCES = {
    "api_docs": Allowance(),
    "api_imports": API_FILE,
    "api_optimizer.ping": Allowance(rate=None),
    "api_optimizer.ping_by_post": Allowance(rate=None),
    "api_optimizer.split_budget_without_key": Allowance(MAX_VISITOR_BODY, "json"),
    "budgets": Allowance(TABLE),
    "calculator": Allowance(TABLE, "calculator"),
    "campaigns.save_limits": Allowance(TABLE),
    "health": Allowance(rate=None),
    "imports": Allowance(FILE),
    "lab": Allowance(TABLE, "lab"),
    "outcomes": Allowance(TABLE),
    "outcomes.add_files": Allowance(FILE),
    "plans": Allowance(TABLE),
    "reports.brand": Allowance(TABLE),
    "shared_report.show": Allowance(rate="report"),
    "results": Allowance(TABLE),
    "static": Allowance(rate=None),
    "teams.load": Allowance(FILE),
    "overview.demo": Allowance(rate="demo"),
}


def install(app: Flask) -> None:
    app.config.update(MAX_FORM_MEMORY_SIZE=FILE, MAX_FORM_PARTS=MAX_FORM_FIELDS)
    app.before_request(_check_allowance)
    app.teardown_request(_charge_for_time)


def allowance_of(endpoint: str) -> Allowance:
    usual = API_JSON if endpoint.startswith("api_") else Allowance()
    return ALLOWANCES.get(endpoint) or ALLOWANCES.get(endpoint.partition(".")[0], usual)


def count_remote_call() -> None:
    """Count a request that waits on another server, which takes a thread but no processor time."""
    throttle("remote", g.meter[1])


def admit(rate: str, subject: str, share: float = MEMBER_SHARE) -> None:
    """Counts this request, and later its time. On a full disk nothing can be counted, but all can be read."""
    try:
        throttle(rate, subject)
    except DATABASE_FAULTS as error:
        if not is_disk_full(error):
            raise
    g.meter = rate, subject, share, time.thread_time()


def give_way(*_progress: object) -> None:
    """Pause a file's reader, as it reports its progress, while the process has other requests.

    Otherwise those wait for the interpreter again after each row that they fetch, thousands of times.
    """
    if len(requests_in_hand) > 1:
        time.sleep(GIVEN_WAY_SECONDS)


def caller() -> str:
    """The caller's address or, since one IPv6 subscriber has a whole /64 of them, its network."""
    text = request.remote_addr or ""
    if text.count(":") == 1:
        text = text.partition(":")[0]  # some proxies add the port
    try:
        address = ip_address(text)
    except ValueError:
        return text
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((address, 64), strict=False))
    return text


def _check_allowance() -> None:
    allowance = allowance_of(request.endpoint) if request.endpoint else Allowance(rate=None)
    request.max_content_length = allowance.body
    if allowance.rate in (None, "api"):
        return  # the API counts by key, and checks that before it reads a body
    user = current_user()
    if not user:
        request.max_content_length = min(allowance.body, MAX_VISITOR_BODY)
    # Werkzeug counts the fields of multipart forms only.
    is_encoded_form = request.mimetype == "application/x-www-form-urlencoded"
    if is_encoded_form and request.get_data().count(b"&") >= MAX_FORM_FIELDS:
        abort(413)
    if user:
        admit(allowance.rate, f"user {user.id}")
    else:
        admit("visitor" if allowance.rate == "page" else allowance.rate, caller(), VISITOR_SHARE)


def _charge_for_time(_error: BaseException | None) -> None:
    """Uses up as large a part of the limit as the request's time is of the caller's share of its window."""
    if meter := g.pop("meter", None):
        name, subject, share, started = meter
        limit, seconds = current_config().rate_limits[name], time.thread_time() - started - FREE_SECONDS
        if (hits := int(limit.requests * seconds / share / limit.window.total_seconds())) > 0:
            _prepaid(int(time.monotonic()))[f"{name} {subject}"] = 0
            with suppress(*DATABASE_FAULTS):
                count_hits(f"{name} {subject}", limit.window, hits)


def throttle(name: str, subject: object) -> None:
    """Counts one request by `subject` (an address, an account, a key) against the limit of that name."""
    limit, counter = current_config().rate_limits[name], f"{name} {subject}"
    if not limit.requests:
        return
    batch, prepaid = max(1, int(limit.requests * BATCH_SHARE)), _prepaid(int(time.monotonic()))
    if batch > 1 and prepaid[counter] > 0:
        prepaid[counter] -= 1
        return
    hits, seconds_left = count_hits(counter, limit.window, batch)
    if hits > limit.requests:
        seconds = math.ceil(seconds_left)
        wait = f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "a minute"
        raise TooManyRequests(f"That was too much in a short time. Try again in {wait}.", None, seconds)
    prepaid[counter] = batch - 1


@lru_cache(maxsize=1)
def _prepaid(_second: int) -> Counter[str]:
    """By counter, what is left of this process's batches. Each second starts with none."""
    return Counter()


def forgive(name: str, subject: object) -> None:
    forget(f"{name} {subject}", counters)
