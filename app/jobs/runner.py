"""Runs jobs with DBOS, which keeps the queues and schedules and hands each job to just one instance.

Its tables are in a file of their own on SQLite, and in the schema `dbos` on PostgreSQL. Backups leave
them out.
"""

import logging
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

from dbos import DBOS, DBOSClient, EnqueueOptions
from flask import Flask
from sqlalchemy import Engine, create_engine
from sqlalchemy.exc import DBAPIError

from app.config import Config
from app.jobs import JOBS, STATUS_LIFETIME, Job, Pool, Status, job_status
from app.records.errors import Refusal
from app.store.database import engine_options
from app.store.transient import forget_expired, recall, remember

NAME = "apportion"
VERSION = "1"  # the same in every release, since DBOS takes up only its own version's jobs
POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 5
SILENCE_UNTIL_DEAD = timedelta(seconds=30)
SECONDS_TO_FINISH = 15
# How many run at once in each instance, and for one team in all of them.
QUEUES: dict[Pool, dict[str, Any]] = {
    Pool.COMPUTING: {"worker_concurrency": 1, "partition_concurrency": 1},
    Pool.WAITING: {"worker_concurrency": 14, "partition_concurrency": 10},
}

log = logging.getLogger(__name__)


class Runner:
    """Made before the server forks. Any of its processes may enqueue, and one of them calls `launch`."""

    def __init__(self, flask_app: Flask, config: Config) -> None:
        self.app, self.runs_schedules = flask_app, config.runs_schedules
        # A process that replaces a killed one has the same ID, so DBOS gives it that one's jobs at once.
        self.id = secrets.token_hex(8)
        self.engine, self.client = _open_queues(config)
        # Each pool keeps its own threads. The memory that one import has freed is of use only to its thread.
        self.threads = {
            pool: ThreadPoolExecutor(limits["worker_concurrency"]) for pool, limits in QUEUES.items()
        }
        flask_app.extensions["jobs"] = self

    def enqueue(self, job: Job, status: Status, arguments: tuple[Any, ...], key: str | None) -> str:
        options = EnqueueOptions(workflow_name="run", queue_name=job.pool, workflow_id=status.id)
        options["queue_partition_key"] = str(status.team_id)
        if key:
            options["deduplication_id"] = f"{job.name} {key}"
            options["duplication_policy"] = "return-existing"
        return self.client.enqueue(options, job.name, status.team_id, arguments).get_workflow_id()

    def launch(self) -> None:
        @DBOS.workflow(name="run", max_recovery_attempts=None)
        def run(name: str, team_id: int | None, arguments: tuple[Any, ...]) -> None:
            DBOS.run_step({"name": name}, self._run, str(DBOS.workflow_id), name, team_id, arguments)

        @DBOS.workflow(name="tick")
        def tick(_scheduled_at: datetime, name: str) -> None:
            DBOS.run_step({"name": name}, self._start_scheduled, name)

        DBOS(
            config={
                "name": NAME,
                "system_database_engine": self.engine,
                "application_version": VERSION,
                "executor_id": self.id,
                "run_migrations": False,
                "log_level": "WARNING",
            }
        )
        self._beat()
        DBOS.launch()
        for pool, limits in QUEUES.items():
            DBOS.register_queue(pool, polling_interval_sec=POLL_SECONDS, **limits)
        DBOS.apply_schedules(
            [
                {"schedule_name": name, "workflow_fn": tick, "schedule": job.cron, "context": name}
                for name, job in JOBS.items()
                if job.cron
            ]
        )

    def stop(self) -> None:
        """A job that does not finish in time is taken up by the next runner."""
        DBOS.destroy(workflow_completion_timeout_sec=SECONDS_TO_FINISH if self.id in self._busy() else 0)

    def heartbeats(self) -> Iterator[bool]:
        """Shows that this runner lives, and takes up dead ones' jobs. Yields whether it is idle, for ever."""
        silent_before: set[str] = set()
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            try:
                self._beat()
                busy = self._busy()
                with self.app.app_context():
                    silent = {runner for runner in busy if not recall(f"runner {runner}")}
                # Twice in a row, since after an outage of the database every runner has been silent.
                DBOS.recover_workflows(list(silent & silent_before))
                self._tidy()
            except Exception:
                log.exception("The job runner cannot reach its database")
                silent_before = set()
            else:
                silent_before = silent
                yield self.id not in busy

    def _run(self, job_id: str, name: str, team_id: int | None, arguments: tuple[Any, ...]) -> None:
        def work() -> None:
            with self.app.app_context():
                JOBS[name].run(job_status(job_id) or Status(job_id, team_id), arguments)

        self.threads[JOBS[name].pool].submit(work).result()

    def _start_scheduled(self, name: str) -> None:
        if self.runs_schedules and name in JOBS:
            with self.app.app_context():
                JOBS[name].start(team_id=None, key="schedule")

    def _beat(self) -> None:
        with self.app.app_context():
            remember(f"runner {self.id}", b"alive", SILENCE_UNTIL_DEAD)

    def _busy(self) -> set[str]:
        running = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        return {str(workflow.executor_id) for workflow in running}

    def _tidy(self) -> None:
        with self.app.app_context():
            forget_expired()
        long_ago = (datetime.now(UTC) - STATUS_LIFETIME).isoformat()
        if old := DBOS.list_workflows(completed_before=long_ago, limit=500, load_input=False):
            DBOS.delete_workflows([workflow.workflow_id for workflow in old])


def discard_jobs(config: Config) -> None:
    """For when the database has been replaced, so that their IDs would name other things."""
    engine, client = _open_queues(config)
    client.delete_workflows([workflow.workflow_id for workflow in client.list_workflows(load_input=False)])
    engine.dispose()


def _open_queues(config: Config) -> tuple[Engine, DBOSClient]:
    """Neither connects until it is used, so a forked process has connections of its own."""
    url = config.database_url
    if config.is_on_sqlite:
        url = url.set(database=str(config.data_folder / "jobs.sqlite3"))
    logging.getLogger("dbos").setLevel(logging.ERROR)
    try:
        DBOS.migrate(url.render_as_string(hide_password=False))
    except DBAPIError as error:
        raise Refusal(f"The tables for jobs cannot be made: {error.orig}") from error
    engine = create_engine(url, **engine_options(url), pool_size=3, max_overflow=1)
    options: dict[str, Any] = {"application_name": NAME, "lazy": True, "retry_connection_errors": False}
    return engine, DBOSClient(system_database_engine=engine, **options)
