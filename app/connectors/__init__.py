"""Each platform's client. A member of `Platform` has a module of its name, whose `CLIENT` this finds."""

from importlib import import_module

from app.connectors.connector import Client
from app.records.sources import Platform

CLIENTS: dict[Platform, type[Client]] = {
    each: import_module(f"app.connectors.{each}").CLIENT for each in Platform
}
