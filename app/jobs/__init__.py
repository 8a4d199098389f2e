"""Work that takes too long for a request, or that nobody asks for.

A job is a function in a feature, marked with `@job`. It takes IDs, never data or secrets, and
calls one use case. It is run again if its process is killed, so it must be safe to repeat.

`start` hands it to the server's runner. Where there is none, as in a command or a test, it runs at once.
"""

import logging
import secrets
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

import msgspec
from flask import current_app

from app.records.errors import Refusal
from app.store.transient import recall, remember

STATUS_LIFETIME = timedelta(days=1)
MAX_ATTEMPTS = 3  # a job that kills its process, as by running out of memory, must not do so for ever
SMALLEST_REPORTED_STEP = 0.01

log = logging.getLogger(__name__)


class Pool(StrEnum):
    COMPUTING = "computing"  # one job at a time, and the teams take turns
    WAITING = "waiting"  # many at a time, since they mostly wait for other servers


class Status(msgspec.Struct):
    id: str
    team_id: int | None  # whose members may see it
    attempts: int = 0
    progress: float | None = None  # from 0 to 1, once the job has said
    stage: str = "Waiting for its turn"
    finished: bool = False
    result: Any = None  # what the function returned, which must be plain JSON
    error: str | None = None  # for the user


@dataclass(frozen=True)
class Job:
    function: Callable[..., Any]
    pool: Pool
    cron: str | None

    @property
    def name(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}"

    def start(self, *arguments: int | str | None, team_id: int | None, key: str | None = None) -> str:
        """Returns the ID of its status. Call it once all that the job reads has been committed.

        While a job with this `key` is waiting or running, that one's ID is returned and no other is started.
        """
        status = Status(secrets.token_hex(16), team_id)
        _save(status)
        if runner := current_app.extensions.get("jobs"):
            return runner.enqueue(self, status, arguments, key)
        self.run(status, arguments)
        return status.id

    def run(self, status: Status, arguments: tuple[Any, ...]) -> None:
        status.attempts, status.stage = status.attempts + 1, "Working"
        _save(status)
        running = _running.set(status)
        try:
            if status.attempts > MAX_ATTEMPTS:
                raise Refusal(f"This was given up after being interrupted {MAX_ATTEMPTS} times.")
            with current_app.app_context():  # a database session of its own
                status.result = self.function(*arguments)
        except Refusal as refusal:
            status.error = str(refusal)
        except Exception:
            if "jobs" not in current_app.extensions:
                raise  # the caller is still there to be told
            log.exception("The job %s failed", self.name)
            status.error = "Something went wrong. The fault is ours, and it has been logged."
        finally:
            _running.reset(running)
        status.finished = True
        _save(status)


JOBS: dict[str, Job] = {}
_running: ContextVar[Status] = ContextVar("running")


def job(pool: Pool, *, cron: str | None = None) -> Callable[[Callable[..., Any]], Job]:
    """With `cron`, which is in UTC, it is also started at those times, by one of the instances."""

    def register(function: Callable[..., Any]) -> Job:
        new = Job(function, pool, cron)
        JOBS[new.name] = new
        return new

    return register


def report_progress(progress: float, stage: str) -> None:
    """Tells whoever watches the running job. Outside a job it does nothing."""
    status = _running.get(None)
    if status and (stage != status.stage or abs(progress - (status.progress or 0)) >= SMALLEST_REPORTED_STEP):
        status.progress, status.stage = progress, stage
        _save(status)


def running_job_id() -> str | None:
    """It stays the same when a killed job is taken up again."""
    status = _running.get(None)
    return status.id if status else None


def job_status(job_id: str) -> Status | None:
    stored = recall(f"job {job_id}")
    return msgspec.json.decode(stored, type=Status) if stored else None


def _save(status: Status) -> None:
    remember(f"job {status.id}", msgspec.json.encode(status), STATUS_LIFETIME)
