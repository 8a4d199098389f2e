"""Real gunicorn on loopback, started as users start it, and the list of servers that tests may reach."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

CHECKOUT = Path(__file__).parent.parent
NETWORK_GUARD = CHECKOUT / "tests/network"
START_SECONDS = 120


def pytest_configure(config):
    if "TEST_ALLOWED_PORTS" in os.environ:
        return  # a worker of pytest-xdist has inherited the guard
    folder = TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ["TEST_ALLOWED_PORTS"] = folder.name
    os.environ |= guarded(*filter(None, [os.environ.get("PYTHONPATH")]))
    import_module("tests.network.sitecustomize")


def guarded(*import_paths):
    """The variables with which a new Python process reaches only the allowed ports."""
    paths = os.pathsep.join(map(str, (NETWORK_GUARD, *import_paths)))
    return {"PYTHONPATH": paths, "TEST_ALLOWED_PORTS": os.environ["TEST_ALLOWED_PORTS"]}


def allow(port):
    """Lets this process and its children connect to a port on 127.0.0.1, and returns it."""
    if folder := os.environ.get("TEST_ALLOWED_PORTS"):  # the benchmarks use these servers without a guard
        Path(folder, str(port)).touch()
    return port


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return allow(probe.getsockname()[1])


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
