"""Gunicorn's workers. One that has grown is replaced, as Python keeps the memory of a large import."""

import mmap
import os
import signal
import sys
from pathlib import Path
from threading import Thread
from typing import Any, ClassVar

from gunicorn.dirty import DirtyApp

from app.jobs import Runner

# Well above everyday use, since a worker that retires drops the idle connections that it held open.
MAX_RESIDENT_BYTES = 300_000_000
MEMORY_FILE = Path("/proc/self/statm")  # on Linux
JOB_NICENESS = 10  # pages come first

_requests_in_hand: set[object] = set()


class JobWorker(DirtyApp):
    """The process that runs jobs. Gunicorn starts it, replaces it if it dies, and stops it with the rest."""

    runner: ClassVar[Runner]

    def init(self) -> None:
        os.nice(JOB_NICENESS)

    def close(self) -> None:
        self.runner.stop()


def watch_job_worker(worker: Any) -> None:
    def watch() -> None:
        for is_idle in JobWorker.runner.rounds():
            has_grown = is_idle and _resident_bytes() > MAX_RESIDENT_BYTES
            if has_grown or not worker.alive or os.getppid() != worker.ppid:
                os.kill(worker.pid, signal.SIGTERM)

    if not worker.alive:  # asked to stop while it was starting, which gunicorn overlooks
        sys.exit()
    Thread(target=watch, daemon=True).start()


def note_request(worker: Any, request: Any) -> None:
    _requests_in_hand.add(request)
    if len(_requests_in_hand) >= worker.cfg.threads:
        request.force_close()  # so that the client's next request may go to a worker that is less busy


def retire_if_grown(worker: Any, request: object, _environ: object, _response: object) -> None:
    """Only when it is idle: a retiring worker takes no requests, and is not replaced until it has ended."""
    _requests_in_hand.discard(request)
    if worker.alive and not _requests_in_hand and _resident_bytes() > MAX_RESIDENT_BYTES:
        worker.log.info("Replacing a worker to free its memory")
        worker.alive = False


def _resident_bytes() -> int:
    return int(MEMORY_FILE.read_bytes().split()[1]) * mmap.PAGESIZE if MEMORY_FILE.exists() else 0
