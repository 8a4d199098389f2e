"""`apportion serve`: migrates the database, then serves the app and runs its jobs with gunicorn."""

import ctypes
import gc
import mmap
import os
import platform
import secrets
import signal
import socket
import sys
from collections.abc import Mapping
from logging.config import dictConfig
from pathlib import Path
from threading import Thread
from typing import Any, ClassVar

import click
from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.dirty import DirtyApp

from app.config import LOOPBACK_HOSTS, Config, read_config
from app.factory import create_app
from app.http.allowances import requests_in_hand
from app.http.logs import LOGGING
from app.jobs import Runner
from app.records.errors import Refusal
from app.store.encryption import start_encrypting
from app.store.schema import disconnect

# A worker that has grown is replaced, as Python keeps the memory of a large import. The limit is
# well above everyday use, since a worker that retires drops the idle connections that it held open.
MAX_RESIDENT_BYTES = 300_000_000
MEMORY_FILE = Path("/proc/self/statm")  # on Linux
M_ARENA_MAX = -8  # from glibc's malloc.h
JOB_NICENESS = 10  # pages come first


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
    requests_in_hand.add(request)
    if len(requests_in_hand) >= worker.cfg.threads:
        request.force_close()  # so that the client's next request may go to a worker that is less busy


def retire_if_grown(worker: Any, request: object, _environ: object, _response: object) -> None:
    """Only when it is idle: a retiring worker takes no requests, and is not replaced until it has ended."""
    requests_in_hand.discard(request)
    if worker.alive and not requests_in_hand and _resident_bytes() > MAX_RESIDENT_BYTES:
        worker.log.info("Replacing a worker to free its memory")
        worker.alive = False


def _resident_bytes() -> int:
    return int(MEMORY_FILE.read_bytes().split()[1]) * mmap.PAGESIZE if MEMORY_FILE.exists() else 0


# After each query, a thread waits this long to get the interpreter back from a busy one. The default is 5 ms.
SWITCH_SECONDS = 0.0005
OPTIONS = {
    # With threads, a worker goes on serving pages, and showing that it is alive, during a long import.
    "worker_class": "gthread",
    "threads": 4,
    "timeout": 120,
    "graceful_timeout": 120,
    # Longer than a proxy keeps an idle connection (Heroku's router: 90 seconds). Or we might close one
    # just as it sends a request.
    "keepalive": 100,
    "dirty_apps": ["app.cli.serve:JobWorker"],
    "dirty_workers": 1,
    "dirty_worker_init": watch_job_worker,
    "dirty_graceful_timeout": 20,
    "pre_request": note_request,
    "post_request": retire_if_grown,
    "limit_request_line": 8190,  # a link to a lab run holds its whole scenario
    "secure_scheme_headers": {},  # the app alone decides which proxies to believe
    # The one header with an underscore that is let through: older API clients send their key in it.
    "forwarder_headers": "API_KEY",
    "forwarded_allow_ips": "*",
    "control_socket_disable": True,
    "logconfig_dict": LOGGING,
}
HOSTED_OPTIONS = {"graceful_timeout": 25}  # Heroku kills what is left 30 seconds after asking it to stop


class Server(BaseApplication):
    """Holds the app itself: given a name to import, gunicorn would take any app.py in the current folder."""

    def __init__(self, app: Flask, options: Mapping[str, object]) -> None:
        self.app, self.options = app, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        return self.app


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(1, 65535))
@click.option("--hosted", is_flag=True, help="On a host with a TLS proxy in front and a throw-away disk.")
def serve(host: str, port: int, hosted: bool) -> None:
    """Serve the web app."""
    config = read_config(os.environ, host=host, hosted=hosted)
    if hosted:
        check_storage_lasts(config, os.environ)
    dictConfig(LOGGING)
    app = create_app(config)
    start_encrypting(app, config, may_make_key=key_file_lasts(config, host, hosted))
    JobWorker.runner = Runner(app, config.runs_schedules)
    disconnect(app)
    sys.setswitchinterval(SWITCH_SECONDS)
    if platform.libc_ver()[0] == "glibc":  # or no thread could use the memory that another has freed
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    gc.freeze()  # or collecting garbage would make each process copy the memory that they share
    bind = address_to_bind(host, port)
    url = config.public_url.geturl() if config.public_url else f"http://{bind}"
    storage = config.data_folder if config.is_on_sqlite else "PostgreSQL"
    greeting = f"Apportion is at {url} and keeps its data in {storage}"
    options = {
        "bind": bind,
        "workers": config.workers,
        "when_ready": lambda _: click.echo(greeting),
        # Gunicorn stops the job worker of any other server of the same name, taking it for an orphan.
        "proc_name": f"apportion-{secrets.token_hex(8)}",
    }
    Server(app, OPTIONS | (HOSTED_OPTIONS if hosted else {}) | options).run()


def address_to_bind(host: str, port: int) -> str:
    """`::` is every address, of IPv4 too. A container may have no IPv6 at all."""
    if host == "::" and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def key_file_lasts(config: Config, host: str, hosted: bool) -> bool:
    """As long as the data does. A server that is open to the network may be one of several containers."""
    return config.is_on_sqlite or (host in LOOPBACK_HOSTS and not hosted)


def check_storage_lasts(config: Config, environ: Mapping[str, str]) -> None:
    """A host replaces the app's disk at each deploy. Only a database server or a volume outlives that."""
    if not config.is_on_sqlite:
        return
    folder = config.data_folder
    # Elsewhere we take the operator's word, but a dyno has no lasting disk unless Dokku has mounted one.
    lasts = folder.is_mount() or not ("DYNO" in environ or folder.is_relative_to(Path.cwd()))
    if not (environ.get("APPORTION_DATA") and lasts):
        raise Refusal(
            f"Not starting: the data would be kept in {folder}, on a disk that the host throws away. "
            "Set DATABASE_URL to a PostgreSQL database, or APPORTION_DATA to a folder on a mounted volume."
        )
