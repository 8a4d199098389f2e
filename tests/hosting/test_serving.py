import logging
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.request import Request, urlopen

import pytest

from app.cli import serve
from app.cli.serve import address_to_bind
from app.features.teams.service.teams import invite
from app.features.teams.service.users import start_reset
from app.store.teams import Role
from tests.servers import CHECKOUT, free_port, guarded, running


def procfile_command():
    """As a host runs it, except that a test listens on loopback only."""
    kind, _, command = (CHECKOUT / "Procfile").read_text().partition(":")
    assert kind == "web" and "--host :: " in command
    return ["sh", "-c", f"exec {command.replace('::', '127.0.0.1')}"]


def host_variables(port):
    return {"PORT": str(port), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def test_the_procfile_serves_behind_a_tls_proxy(environment, tmp_path):
    port, headers = free_port(), {"Host": "plans.example.com", "X-Forwarded-Proto": "https"}
    with running(procfile_command(), port, environment | host_variables(port), tmp_path / "log") as address:
        response = urlopen(Request(f"{address}/login", headers=headers))
    assert response.headers["Set-Cookie"].startswith("__Host-session=")
    assert "Strict-Transport-Security" in response.headers


@pytest.mark.parametrize(("has_ipv6", "address"), [(True, "[::]:80"), (False, "0.0.0.0:80")])
def test_every_address_means_ipv6_too_where_there_is_any(monkeypatch, has_ipv6, address):
    monkeypatch.setattr("socket.has_dualstack_ipv6", lambda: has_ipv6)
    assert address_to_bind("::", 80) == address


def test_the_procfile_refuses_to_start_with_nowhere_to_keep_data(tmp_path):
    variables = host_variables(free_port()) | guarded() | {"HOME": str(tmp_path)}
    result = subprocess.run(procfile_command(), cwd=CHECKOUT, env=variables, capture_output=True, timeout=120)
    assert result.returncode == 1 and b"Set DATABASE_URL" in result.stderr
    assert list(tmp_path.rglob("*.sqlite3")) == []


@pytest.mark.skipif(not serve.MEMORY_FILE.exists(), reason="needs Linux")
def test_a_worker_that_has_grown_retires_but_not_while_it_has_work(monkeypatch):
    worker = SimpleNamespace(alive=True, log=logging.getLogger(), cfg=SimpleNamespace(threads=4))
    monkeypatch.setattr(serve, "MAX_RESIDENT_BYTES", 10**12)
    serve.retire_if_grown(worker, "a small request", None, None)
    monkeypatch.setattr(serve, "MAX_RESIDENT_BYTES", 10**7)
    for request in ("an import", "a page"):
        serve.note_request(worker, request)
    serve.retire_if_grown(worker, "a page", None, None)
    assert worker.alive
    serve.retire_if_grown(worker, "an import", None, None)
    assert not worker.alive


def test_a_worker_with_no_thread_to_spare_lets_its_client_go_elsewhere(monkeypatch):
    monkeypatch.setattr(serve, "requests_in_hand", set())
    worker, requests = SimpleNamespace(cfg=SimpleNamespace(threads=2)), [Mock(), Mock()]
    for request in requests:
        serve.note_request(worker, request)
    assert [request.force_close.called for request in requests] == [False, True]


def test_the_log_has_request_ids_and_no_tokens(server, server_log, owner, team):
    reset, invitation = start_reset(owner.user), invite(team, owner.user, Role.VIEWER, None)[1]
    urlopen(f"{server}/join/{invitation}")
    urlopen(f"{server}/login?next=%2Fjoin%2F{invitation}")
    identity = urlopen(f"{server}/reset/{reset}").headers["X-Request-ID"]
    log = server_log.read_text()
    assert log.count(f"INFO {identity} 127.0.0.1 GET /reset/… 200 ") == 1
    assert reset not in log and invitation not in log


def test_a_proxys_request_id_is_kept_if_it_is_one(anonymous):
    def answer(identity):
        return anonymous.get("/health", headers={"X-Request-ID": identity}).headers["X-Request-ID"]

    assert answer("f9ed4675-f1c5") == "f9ed4675-f1c5"
    assert " " not in answer("not an ID at all")
