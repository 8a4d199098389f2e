from tests.connectors.fixtures import only_loopback, platforms, waits, world  # noqa: F401
