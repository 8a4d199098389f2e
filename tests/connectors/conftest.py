from tests.connectors.calling import account, connector, platform, pulled, reviews  # noqa: F401
