"""Jobs for the tests. Run as a program, this is the `apportion` command with them added."""

import os
import time
from importlib import import_module
from pathlib import Path

from app.jobs import Pool, job, report_progress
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


@job(Pool.WAITING, cron="* * * * * *")
def note_the_time():
    with Path(os.environ["TICKS"]).open("a") as ticks:
        print(int(time.time()), file=ticks)


if __name__ == "__main__":
    from datetime import timedelta

    from app.cli import main
    from app.jobs import JOBS, runner

    JOBS.clear()
    import_module("tests.jobs.examples")  # under the names that the tests know them by
    runner.HEARTBEAT_SECONDS, runner.SILENCE_UNTIL_DEAD = 0.5, timedelta(seconds=5)
    main()
