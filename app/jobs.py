"""Work that takes too long for a request, or that nobody asks for.

A job is a function in a feature, marked with `@job`. It takes IDs, never data or secrets, and calls one use
case. It is run again if its process is killed, so it must be safe to repeat. `start` puts it in the table of
`app.store.jobs`, from which each server's `Runner` claims jobs. Where there is no server, as in a command or
a test, it runs at once.
"""

import logging
import math
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from math import ceil
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from flask import Flask, current_app

from app.records.errors import Refusal
from app.store import jobs as queue
from app.store.database import transaction, utc_now
from app.store.jobs import RELEASED, Leased, Status, take_lease, write_under_lease
from app.store.transient import forget_expired

MAX_ATTEMPTS = 3  # a job that kills its process, as by running out of memory, must not do so for ever
OUR_FAULT = "Something went wrong. The fault is ours, and it has been logged."
SMALLEST_REPORTED_STEP = 0.01
KEPT_SECONDS = 24 * 3600  # of a finished job's outcome
CLAIM_SECONDS = 30  # a runner that is silent for so long is taken for dead
BUSY_POLL_SECONDS = 5
IDLE_POLL_SECONDS = 30  # only for a dead runner's jobs, since `start` wakes its own server's runner
SECONDS_TO_FINISH = 15

log = logging.getLogger(__name__)


class Pool(StrEnum):
    COMPUTING = "computing"
    WAITING = "waiting"  # for jobs that mostly wait for other servers


class Limits(NamedTuple):
    """How many of a pool's jobs run at once."""

    in_each_server: int
    for_each_team: int


LIMITS = {Pool.COMPUTING: Limits(1, 1), Pool.WAITING: Limits(14, 10)}
JOBS: dict[str, "Job"] = {}
PERIODIC: dict[Callable[[], None], timedelta] = {}
_running: ContextVar[Status] = ContextVar("running")


@dataclass(frozen=True)
class Job:
    function: Callable[..., Any]  # what it returns must be plain JSON
    pool: Pool

    @property
    def name(self) -> str:
        return self.function.__name__

    def start(self, *arguments: int | str | None, team_id: int | None, key: str | None = None) -> str:
        """Returns the ID of its status. Call it once all that the job reads has been committed.

        While a job with this `key` is waiting or running, that one's ID is returned and no other is started.
        """
        row = {"id": secrets.token_hex(16), "name": self.name, "pool": self.pool, "team_id": team_id}
        if runner := current_app.extensions.get("jobs"):
            job_id = queue.enqueue(key and f"{self.name} {key}", arguments=arguments, **row)
            runner.wake()
            return job_id
        job_id = queue.enqueue(None, claimed_until=math.inf, attempts=1, stage="Working", **row)
        _run(Status(job_id, self.name, list(arguments), team_id, 1, None, "Working", False, None, None))
        return job_id


def job(pool: Pool) -> Callable[[Callable[..., Any]], Job]:
    def register(function: Callable[..., Any]) -> Job:
        new = Job(function, pool)
        other = JOBS.setdefault(new.name, new)
        assert other is new, f"Two jobs are called {new.name}"
        return new

    return register


def periodic(every: timedelta) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Each server calls the function at its start and then this often, so it must be safe to repeat."""

    def register(function: Callable[[], None]) -> Callable[[], None]:
        PERIODIC[function] = every
        return function

    return register


def report_progress(progress: float, stage: str) -> None:
    """Tells whoever watches the running job. Outside a job it does nothing."""
    status = _running.get(None)
    if status and (stage != status.stage or abs(progress - (status.progress or 0)) >= SMALLEST_REPORTED_STEP):
        status.progress, status.stage = progress, stage
        queue.update_job(status, progress=progress, stage=stage)


def running_job_id() -> str | None:
    """The running job's ID, which stays the same when a killed job is taken up again."""
    status = _running.get(None)
    return status.id if status else None


def free_key() -> None:
    """Lets another job start under the running one's key, for work that this one may not see any more."""
    if status := _running.get(None):
        queue.update_job(status, key=None)


def _run(status: Status) -> None:
    running, result, error = _running.set(status), None, None
    try:
        if status.attempts > MAX_ATTEMPTS:
            raise Refusal(f"This was given up after being interrupted {MAX_ATTEMPTS} times.")
        with current_app.app_context():  # a database session of its own
            result = JOBS[status.name].function(*status.arguments)
    except Refusal as refusal:
        error = str(refusal)
    except Exception:
        error = OUR_FAULT
        if "jobs" not in current_app.extensions:
            raise  # the caller is still there to be told
        log.exception("The job %s failed", status.name)
    finally:
        _running.reset(running)
        ended = {"finished": True, "key": None, "arguments": None, "expires_at": time.time() + KEPT_SECONDS}
        queue.update_job(status, result=result, error=error, **ended)


class Runner:
    """Made before the server forks. Any of its processes may start jobs, and one of them runs them."""

    def __init__(self, app: Flask, runs_schedules: bool = False) -> None:
        self.app, self.runs_schedules = app, runs_schedules
        self.id = secrets.token_hex(8)  # a process that replaces a killed one has the same
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        # Each pool keeps its own threads. The memory that one import has freed is of use only to its thread.
        self._threads = {pool: ThreadPoolExecutor(limits.in_each_server) for pool, limits in LIMITS.items()}
        self._clock = ThreadPoolExecutor(1)  # periodic work may wait for a lock, and claims must not
        self._in_hand: dict[Future[None], tuple[Pool, str]] = {}  # with each job's pool and ID
        self._last_turns: dict[int | None, float] = {}  # by team
        self._due: dict[Callable[[], None], float] = {}
        self._is_stopping = False
        app.extensions["jobs"] = self

    def wake(self) -> None:
        with suppress(BlockingIOError):  # it has been rung often enough
            self._bell.send(b"!")

    def rounds(self) -> Iterator[bool]:
        """Starts what is waiting or due, until it is stopped. Each round yields whether it is idle."""
        is_first = True
        while not self._is_stopping:
            self._in_hand = {future: each for future, each in self._in_hand.items() if not future.done()}
            try:
                with self.app.app_context():
                    if is_first:
                        queue.give_up_claims(self.id)
                        is_first = False
                    if self._in_hand:
                        queue.renew_claims([job_id for _, job_id in self._in_hand.values()], CLAIM_SECONDS)
                    is_busy = self._claim_jobs()
            except Exception:
                log.exception("The job runner cannot reach its database")
                is_busy = True
            next_due = self._start_periodic()
            yield not self._in_hand
            self._alarm.settimeout(min(next_due, BUSY_POLL_SECONDS if is_busy else IDLE_POLL_SECONDS))
            with suppress(TimeoutError):
                self._alarm.recv(1 << 16)

    def stop(self) -> None:
        """A job that does not finish in time is taken up by the next runner."""
        self._is_stopping = True
        wait(list(self._in_hand), SECONDS_TO_FINISH)

    def _claim_jobs(self) -> bool:
        """Fills the free threads, with the teams taking turns. Returns whether any job is unfinished."""
        while not self._is_stopping:
            demand, pools = queue.demand(), [pool for pool, _ in self._in_hand.values()]
            candidates = [
                (Pool(pool), team_id)
                for pool, team_id, running, waiting in demand
                if waiting
                and running < LIMITS[Pool(pool)].for_each_team
                and pools.count(Pool(pool)) < LIMITS[Pool(pool)].in_each_server
            ]
            if not candidates:
                return bool(demand)
            pool, team_id = min(candidates, key=lambda each: self._last_turns.get(each[1], 0))
            if not (status := queue.claim_oldest(pool, team_id, self.id, CLAIM_SECONDS)):
                break
            self._last_turns[team_id] = time.monotonic()
            future = self._threads[pool].submit(self._call, _run, status)
            self._in_hand[future] = pool, status.id
            future.add_done_callback(lambda _: self.wake())
        return True

    def _start_periodic(self) -> float:
        """Returns the seconds until the next is due."""
        now = time.monotonic()
        schedule = {forget_expired: timedelta(minutes=10)} | (PERIODIC if self.runs_schedules else {})
        for function, every in schedule.items():
            if self._due.get(function, 0) <= now and not self._is_stopping:
                self._due[function] = now + every.total_seconds()
                self._clock.submit(self._call, function)
        return max(min(self._due.values(), default=now) - now, 0.01)

    def _call(self, function: Callable[..., None], *arguments: Any) -> None:
        try:
            with self.app.app_context():
                function(*arguments)
        except Exception:
            log.exception("%s failed", function.__name__)


RENEW_SECONDS = 20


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
    """Yield a row's lease, or None if it is not due or another has it. Losing it ends the block quietly."""
    with transaction():
        token = take_lease(table, row_id, job_id)
    with suppress(LeaseLost):
        yield Lease(table, row_id, token) if token else None
