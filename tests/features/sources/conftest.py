from tests.features.sources.connected import add_sheet, address, connect, gateway, sheet, shop  # noqa: F401
