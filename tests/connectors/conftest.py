from tests.connectors.calling import account, choose, connector, platform, pulled, reviews  # noqa: F401
