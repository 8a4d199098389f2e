"""Work that takes too long for a request, or that nobody asks for.

A job is a function in a feature, marked with `@job`. It takes IDs, never data or secrets, and calls one use
case. It is run again if its process is killed, so it must be safe to repeat. `start` puts it in the table of
`app.store.jobs`, from which each server's `Runner` claims jobs. Where there is no server, as in a command or
a test, it runs at once.

The queue is outside the main database's transactions, and `apportion sync` works without it. So work that
must be done by one worker alone goes through `work_on`, which stores nothing without its row's lease.
"""

import logging
import math
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from flask import Flask, current_app

from app.connectors.http import Unavailable
from app.records.errors import Refusal
from app.store import jobs as queue
from app.store.database import db, transaction, utc_now
from app.store.jobs import Leased, Status, take_lease, write_under_lease
from app.store.transient import forget_expired

MAX_ATTEMPTS = 3  # a job that kills its process, as by running out of memory, must not do so for ever
OUR_FAULT = "Something went wrong. The fault is ours, and it has been logged."
SMALLEST_REPORTED_STEP = 0.01
KEPT_SECONDS = 24 * 3600  # of a finished job's outcome
CLAIM_SECONDS = 30  # a runner that is silent for so long is taken for dead
BUSY_POLL_SECONDS = 5
IDLE_POLL_SECONDS = 30  # only for a dead runner's jobs, since `start` wakes its own server's runner
SECONDS_TO_FINISH = 15
RENEW_SECONDS = 20  # of a lease

Work = TypeVar("Work", bound=Leased)

log = logging.getLogger(__name__)


class Pool(StrEnum):
    COMPUTING = "computing"
    WAITING = "waiting"  # for jobs that mostly wait for other servers


# How many of a pool's jobs run at once.
IN_EACH_SERVER: dict[str, int] = {Pool.COMPUTING: 1, Pool.WAITING: 14}
FOR_EACH_TEAM: dict[str, int] = {Pool.COMPUTING: 1, Pool.WAITING: 10}
JOBS: dict[str, Callable[..., Any]] = {}  # by name. What they return must be plain JSON
PERIODIC: dict[Callable[[], None], timedelta] = {}
_running: ContextVar[Status] = ContextVar("running")


@dataclass(frozen=True)
class Job:
    name: str
    pool: Pool

    def start(self, *arguments: int | str | None, team_id: int | None, key: str | None = None) -> str:
        """Start the job, once all that it reads has been committed, and return its ID.

        While a job with this `key` is waiting or running, that one's ID is returned and no other is started.
        """
        row = {"id": secrets.token_hex(16), "name": self.name, "pool": self.pool, "team_id": team_id}
        if runner := current_app.extensions.get("jobs"):
            job_id = queue.enqueue(key and f"{self.name} {key}", arguments=arguments, **row)
            runner.wake()
            return job_id
        job_id = queue.enqueue(None, claimed_until=math.inf, attempts=1, stage="Working", **row)
        _run(Status(**row, arguments=arguments, attempts=1))
        return job_id


def job(pool: Pool) -> Callable[[Callable[..., Any]], Job]:
    def register(function: Callable[..., Any]) -> Job:
        assert function.__name__ not in JOBS, f"Two jobs are called {function.__name__}"
        JOBS[function.__name__] = function
        return Job(function.__name__, pool)

    return register


def periodic(every: timedelta) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Have each server call a function at its start and then this often. It must be safe to repeat."""

    def register(function: Callable[[], None]) -> Callable[[], None]:
        PERIODIC[function] = every
        return function

    return register


def report_progress(progress: float, stage: str) -> None:
    """Store how far the running job has come. Outside a job this does nothing."""
    status = _running.get(None)
    if status and (stage != status.stage or abs(progress - (status.progress or 0)) >= SMALLEST_REPORTED_STEP):
        status.progress, status.stage = progress, stage
        queue.update_job(status, progress=progress, stage=stage)


def _run(status: Status) -> None:
    running, result, error = _running.set(status), None, None
    try:
        if status.attempts > MAX_ATTEMPTS:
            raise Refusal(f"This was given up after being interrupted {MAX_ATTEMPTS} times.")
        with current_app.app_context():  # a database session of its own
            result = JOBS[status.name](*status.arguments)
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
    """Runs a server's jobs in one of its processes. It is made before the fork, so that all can wake it."""

    def __init__(self, app: Flask, runs_schedules: bool = False) -> None:
        self.app, self.runs_schedules = app, runs_schedules
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        # Each pool keeps its own threads. The memory that one import has freed is of use only to its thread.
        self._threads = {pool: ThreadPoolExecutor(limit) for pool, limit in IN_EACH_SERVER.items()}
        self._clock = ThreadPoolExecutor(1)  # periodic work may wait for a lock, and claims must not
        self._in_hand: dict[Future[None], tuple[str, str]] = {}  # with each job's pool and ID
        self._last_turns: dict[int | None, float] = {}  # by team
        self._due: dict[Callable[[], None], float] = {}
        self._is_stopping = False
        app.extensions["jobs"] = self

    def wake(self) -> None:
        with suppress(BlockingIOError):  # it has been rung often enough
            self._bell.send(b"!")

    def rounds(self) -> Iterator[bool]:
        """Start what is waiting or due, until it is stopped. Each round yields whether it is idle."""
        while not self._is_stopping:
            self._in_hand = {future: each for future, each in self._in_hand.items() if not future.done()}
            try:
                with self.app.app_context():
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
        """Wait briefly for the running jobs. The next runner takes up those that do not finish."""
        self._is_stopping = True
        wait(list(self._in_hand), SECONDS_TO_FINISH)

    def _claim_jobs(self) -> bool:
        """Fill the free threads, with the teams taking turns. Return whether any job is unfinished."""
        while not self._is_stopping:
            demand, pools = queue.demand(), [pool for pool, _ in self._in_hand.values()]
            candidates = [
                (pool, team_id)
                for pool, team_id, running, waiting in demand
                if waiting and running < FOR_EACH_TEAM[pool] and pools.count(pool) < IN_EACH_SERVER[pool]
            ]
            if not candidates:
                return bool(demand)
            pool, team_id = min(candidates, key=lambda each: self._last_turns.get(each[1], 0))
            if not (status := queue.claim_oldest(pool, team_id, CLAIM_SECONDS)):
                break
            self._last_turns[team_id] = time.monotonic()
            future = self._threads[pool].submit(self._call, _run, status)
            self._in_hand[future] = pool, status.id
            future.add_done_callback(lambda _: self.wake())
        return True

    def _start_periodic(self) -> float:
        """Start the periodic work that is due, and return the seconds until the next is."""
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


def next_morning(hour: int, time_zone: str) -> datetime:
    """Return in UTC the next moment at which that hour begins in that time zone."""
    now = utc_now().replace(tzinfo=UTC).astimezone(ZoneInfo(time_zone))
    day = now if now.hour < hour else now + timedelta(days=1)
    return day.replace(hour=hour, minute=0, second=0, microsecond=0).astimezone(UTC).replace(tzinfo=None)


class LeaseLost(BaseException):
    """Cancels a worker whose row has been deleted, changed or given to another. It is no error to handle."""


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
        """Renew the lease and hand back the database connection, before a wait on another server."""
        with transaction():
            if time.monotonic() - self.renewed_at > RENEW_SECONDS:
                self.save()

    def sleep(self, seconds: float) -> None:
        for _ in range(math.ceil(seconds / RENEW_SECONDS)):
            self.save()
            time.sleep(RENEW_SECONDS)

    def release(self, **values: Any) -> None:
        self.save(lease=None, attempts=0, **values)

    def attempt(self, work: Callable[[], None]) -> Refusal | None:
        """Do the work. If it fails, roll back and return the reason, in words for the user."""
        try:
            work()
        except Exception as error:
            db.session.rollback()
            if isinstance(error, Refusal):
                return error
            log.exception("The work on %s %d failed", self.table.__name__, self.row_id)
            return Unavailable(OUR_FAULT)
        return None


def work_on(table: type[Work], row_id: int, work: Callable[[Work, Lease], None]) -> bool:
    """Do a row's work if it is due and no other worker has it. Return whether this one saw it through."""
    if status := _running.get(None):
        queue.update_job(status, key=None)  # or work that falls due just as this ends would get no job
    with transaction():
        token = take_lease(table, row_id, status.id if status else None)
    with suppress(LeaseLost):
        if token and (row := db.session.get(table, row_id, populate_existing=True)):
            work(row, Lease(table, row_id, token))
            return True
    return False
