"""Jobs for the tests. Run as a program, this is the `apportion` command with them added."""

import os
import time
from datetime import timedelta
from importlib import import_module
from pathlib import Path

from app.jobs import Pool, job, periodic, report_progress
from app.records.errors import Refusal

HOARDED = []


@job(Pool.COMPUTING)
def add(first, second):
    return first + second


@job(Pool.COMPUTING)
def hoard(size):
    """Keeps that many bytes for good, and returns its process."""
    HOARDED.append(b"x" * size)
    return os.getpid()


@job(Pool.WAITING)
def fail(message):
    raise Refusal(message) if message else KeyError("a secret")


@job(Pool.WAITING)
def wait_for(folder):
    """Notes its process in the file `runs`, and ends once there is a file `go`."""
    with Path(folder, "runs").open("a") as runs:
        print(os.getpid(), file=runs)
    report_progress(0.5, "Halfway there")
    while not Path(folder, "go").exists():
        time.sleep(0.05)


@periodic(timedelta(seconds=0.2))
def note_the_time():
    with Path(os.environ["TICKS"]).open("a") as ticks:
        print(os.getpid(), file=ticks)


if __name__ == "__main__":
    from app import jobs
    from app.cli import main

    import_module("app.factory").create_app()  # declares the app's own periodic work, which is dropped
    jobs.PERIODIC = {note_the_time: jobs.PERIODIC[note_the_time]}
    jobs.BUSY_POLL_SECONDS, jobs.IDLE_POLL_SECONDS, jobs.CLAIM_SECONDS = 0.2, 0.2, 3
    main()
