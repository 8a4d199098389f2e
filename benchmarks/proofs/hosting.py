"""A whole installation that starts and stops itself, and a client for it."""

import http.client
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from flask import Flask

from app.config import read_config
from app.factory import create_app
from app.features.campaigns.service import create_campaign, starting_settings
from app.features.teams.service.teams import create_key
from app.features.teams.service.users import open_session
from app.records.settings import Goal
from app.store.database import db
from app.store.schema import disconnect
from app.store.teams import User, add_team
from benchmarks.proofs.postgresql import Cluster, free_port, postgresql

DATABASES = ("SQLite", "PostgreSQL")
AUTHOR = "owner@example.com"
LONGEST_WAIT_SECONDS = 150
NO_ANSWER = 0  # as a status


class Client:
    """One connection that is kept open. `http.client` leaves the most of the cores to the server."""

    def __init__(self, port: int, headers: dict[str, str]) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=LONGEST_WAIT_SECONDS)
        self.headers, self.last_used = headers, 0.0

    def send(self, method: str, path: str, body: object = None, **headers: str) -> tuple[int, bytes]:
        """`body` is bytes, or else is sent as JSON."""
        if time.monotonic() - self.last_used > 1:
            self.connection.close()  # before gunicorn does, after two idle seconds
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        spelt = {name.replace("_", "-"): value for name, value in headers.items()}
        try:
            self.connection.request(method, path, content, self.headers | spelt)
            answer = self.connection.getresponse()
            return answer.status, answer.read()
        except (OSError, http.client.HTTPException):
            self.connection.close()
            return NO_ANSWER, b""
        finally:
            self.last_used = time.monotonic()


@dataclass
class Installation:
    app: Flask  # on the server's database, for setting up and for checking
    environment: dict[str, str]
    cluster: Cluster | None
    port: int
    server: subprocess.Popen[bytes]
    log: Path
    team_id: int
    headers: dict[str, str]  # an owner's cookie, and a key that may write

    def client(self) -> Client:
        return Client(self.port, self.headers)

    def add_campaigns(self, count: int) -> list[int]:
        settings = starting_settings(goal=Goal.CONVERSIONS_PER_SPEND, budget=Decimal(1500), currency="EUR")
        with self.app.app_context():
            return [create_campaign(self.team_id, AUTHOR, f"Shop {n}", settings).id for n in range(count)]

    def workers(self) -> list[int]:
        """The process IDs of those that serve requests. The server's other child looks after the jobs."""
        return [child for child in _children_of(self.server.pid) if not _children_of(child)]

    def seconds_until_healthy(self) -> float:
        started, client = time.monotonic(), self.client()
        while client.send("GET", "/health")[0] != 200:
            if self.server.poll() is not None or time.monotonic() - started > LONGEST_WAIT_SECONDS:
                raise SystemExit(f"The server does not answer:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.02)
        return time.monotonic() - started


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="apportion-proof-") as name:
        Path(name).chmod(0o755)  # PostgreSQL runs as another user
        yield Path(name)


@contextmanager
def installation(database: str, disk: Path | None = None) -> Iterator[Installation]:
    """`apportion serve` with its default settings, keeping its data in `disk` if that is given."""
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        disk = disk or scratch
        cluster = stack.enter_context(postgresql(disk / "cluster")) if database == "PostgreSQL" else None
        environment = {"APPORTION_DATA": str(disk / "data"), "DATABASE_URL": cluster.url if cluster else ""}
        app, port, log = create_app(read_config(environment)), free_port(), scratch / "log"
        stack.callback(disconnect, app)
        team_id, headers = _first_team(app)
        server = stack.enter_context(_serving(environment, port, log))
        installed = Installation(app, environment, cluster, port, server, log, team_id, headers)
        installed.seconds_until_healthy()
        yield installed


def _children_of(pid: int) -> list[int]:
    with suppress(FileNotFoundError, ProcessLookupError):  # it has just been killed
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


def _first_team(app: Flask) -> tuple[int, dict[str, str]]:
    with app.app_context():
        owner = User(email=AUTHOR, password_hash="")
        team = add_team("Acme", owner)
        db.session.commit()
        cookie = app.session_interface.get_signing_serializer(app).dumps({"token": open_session(owner)})
        key = create_key(team, owner, "Proof", can_write=True)
        headers = {"Authorization": f"Bearer {key}", "Cookie": f"session={cookie}"}
        return team.id, headers | {"Content-Type": "application/json"}


@contextmanager
def _serving(environment: dict[str, str], port: int, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "app", "serve", "--port", str(port)]
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, env=os.environ | environment, stdout=output, stderr=output, process_group=0
        )
    try:
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # with its workers. Its data is thrown away
        server.wait()
