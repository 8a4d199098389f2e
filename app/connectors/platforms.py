"""The connector for each platform."""

from app.connectors.connector import Connector
from app.connectors.google import Google
from app.connectors.meta import Meta
from app.connectors.microsoft import Microsoft
from app.connectors.tiktok import TikTok
from app.records.sources import Platform

CONNECTORS: dict[Platform, type[Connector]] = {
    Platform.META: Meta,
    Platform.GOOGLE: Google,
    Platform.TIKTOK: TikTok,
    Platform.MICROSOFT: Microsoft,
}
