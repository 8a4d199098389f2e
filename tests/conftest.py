"""Loads the shared fixtures."""

pytest_plugins = [
    "tests.databases",
    "tests.clients",
    "tests.programs",
    "tests.campaigns",
    "tests.servers",
    "tests.browsers",
    "tests.mailboxes",
    "tests.connectors.fixtures",
    "tests.security.routes",
]
