"""Rate limits for each caller's address."""

from collections.abc import Callable
from functools import wraps
from ipaddress import IPv6Address, ip_address, ip_network
from typing import ParamSpec, TypeVar

from flask import request

from app.users.throttling import throttle

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def rate_limited(name: str) -> Callable[[Callable[Arguments, Answer]], Callable[Arguments, Answer]]:
    """Counts each request for a view against the limit of that name. Goes below the route's decorator."""

    def decorate(view: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
        @wraps(view)
        def limited_view(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
            throttle(name, caller())
            return view(*args, **kwargs)

        return limited_view

    return decorate


def caller() -> str:
    """The caller's address or, since one IPv6 subscriber has a whole /64 of them, its network."""
    text = request.remote_addr or ""
    if text.count(":") == 1:
        text = text.partition(":")[0]  # some proxies add the port
    try:
        address = ip_address(text)
    except ValueError:
        return text
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((address, 64), strict=False))
    return text
