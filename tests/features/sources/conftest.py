from tests.features.sources.connected import add_sheet, address, connect, gateway, sheet, shop  # noqa: F401
from tests.features.sources.mornings import clock, overspending, start  # noqa: F401
