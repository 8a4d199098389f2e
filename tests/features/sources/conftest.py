from tests.features.sources.connected import connect, gateway, sheet, shop  # noqa: F401
