"""Loads the shared fixtures."""

from hypothesis import HealthCheck, settings

# A busy machine must not fail a test.
settings.register_profile("untimed", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("untimed")

pytest_plugins = [
    "tests.databases",
    "tests.clients",
    "tests.programs",
    "tests.campaigns",
    "tests.servers",
    "tests.browsers",
    "tests.mailboxes",
    "tests.connectors.fixtures",
    "tests.http.routes",
]
