from tests.sources.connected import connect, gateway, sheet, shop  # noqa: F401
