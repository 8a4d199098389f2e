"""Replaced by the table in `app.web.allowances`."""

from collections.abc import Callable
from typing import TypeVar

View = TypeVar("View")


def rate_limited(_name: str) -> Callable[[View], View]:
    return lambda view: view
