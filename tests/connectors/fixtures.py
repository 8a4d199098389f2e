"""Fixtures for tests that talk to other servers. All of those are on loopback, and started by the test."""

import pytest
import stamina
from stamina.instrumentation import set_on_retry_hooks

from tests.connectors.fakes.server import platforms_served


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the platform asked for before each retry. Nobody really waits."""
    asked = []
    monkeypatch.setattr("app.connectors.connector.POLL_SECONDS", (0, 0, 0))
    set_on_retry_hooks([lambda retry: asked.append(retry.caused_by.wait)])
    with stamina.set_testing(True, attempts=10, cap=True):
        yield asked
    set_on_retry_hooks(None)


@pytest.fixture
def platforms(waits):
    with platforms_served() as served:
        yield served


@pytest.fixture
def world(platforms):
    return platforms.world
