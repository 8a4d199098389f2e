"""Each platform's client. A member of `Platform` has a module and a class of its name."""

from pkgutil import resolve_name

from app.connectors.connector import Client
from app.records.sources import Platform

CLIENTS: dict[Platform, type[Client]] = {
    each: resolve_name(f"{__name__}.{each}:{each.title()}") for each in Platform
}
