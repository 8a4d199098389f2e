"""Real gunicorn on loopback, started as users start it."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
START_SECONDS = 120


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port, environment, log, cwd=CHECKOUT):
    """Runs a server until the block ends, with its output in the file `log`, and yields its address."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=cwd, env=os.environ | environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_listening(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


def serving(environment, log, module="app"):
    port = free_port()
    return running([sys.executable, "-m", module, "serve", "--port", str(port)], port, environment, log)


@pytest.fixture(scope="session")
def server_log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="module")
def shared_server(shared_app, shared_environment, server_log):
    """It runs any job in its database, so it must be gone before a test starts one with other settings."""
    with serving(shared_environment, server_log) as address:
        yield address


@pytest.fixture
def server(app, shared_server):
    """The address of a server on the same database as `app`, so that it has what other fixtures commit."""
    return shared_server
