"""Tests reach only the servers on the allowed list. The proof is a server of the test's own, taken off it."""

import os
import socket
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests
from werkzeug import Response

from app.store.database import db
from tests import servers
from tests.connectors.fakes.server import serving


@pytest.fixture
def unlisted():
    seen = []
    with serving(lambda request: seen.append(request) or Response(status=404)) as url:
        port = urlsplit(url).port
        Path(os.environ["TEST_ALLOWED_PORTS"], str(port)).unlink()
        yield SimpleNamespace(url=url, port=port, seen=seen)


def test_a_server_is_reached_only_once_it_is_on_the_allowed_list(unlisted):
    with pytest.raises(PermissionError, match="Tests may not reach"):
        socket.create_connection(("127.0.0.1", unlisted.port))
    servers.allow(unlisted.port)
    socket.create_connection(("127.0.0.1", unlisted.port)).close()


def test_no_name_is_looked_up():
    """Raising the event that precedes a look-up sends nothing, even without the guard."""
    with pytest.raises(socket.gaierror, match="Tests may not look up"):
        sys.audit("socket.getaddrinfo", "platform.test", 443, 0, 0, 0)


def test_gunicorn_is_held_to_the_same_list(unlisted, shared_environment, writing_key, campaign, tmp_path):
    def outcome_of_a_sync():
        program.post(f"{source}/sync").raise_for_status()
        deadline = time.monotonic() + 120
        while (found := program.get(source).json())["status"] == "syncing":
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return found["outcome"]

    db.session.commit()
    settings = shared_environment | {"APPORTION_PRIVATE_SOURCES": "127.0.0.1"}
    with servers.serving(settings, tmp_path / "log") as site, requests.Session() as program:
        program.trust_env, program.headers["Authorization"] = False, f"Bearer {writing_key.secret}"
        sources = f"{site}/api/v1/campaigns/{campaign.id}/sources"
        source = f"{sources}/{program.post(sources, json={'kind': 'url', 'url': unlisted.url}).json()['id']}"
        assert ("could not be reached" in outcome_of_a_sync(), unlisted.seen) == (True, [])
        servers.allow(unlisted.port)
        assert ("HTTP 404" in outcome_of_a_sync(), len(unlisted.seen)) == (True, 1)
