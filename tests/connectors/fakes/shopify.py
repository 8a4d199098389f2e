"""Shopify's Admin API. Each query is validated against, and run on, an excerpt of Shopify's own schema."""

import re
from datetime import UTC, datetime, time, timedelta
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

from tests.connectors.fakes.world import CLIENT_ID, CLIENT_SECRET, SHOP, Fault

HOSTS = (SHOP,)


def _error(code, message):
    return 200, {"errors": [{"message": message, "extensions": {"code": code}}]}


FAULTS = {
    "expired": (401, {"errors": "[API] Invalid API key or access token"}),
    "throttled": _error("THROTTLED", "Throttled"),
    "internal": _error("INTERNAL_SERVER_ERROR", "Internal error."),
    "refused": _error("ACCESS_DENIED", f"Not allowed with {CLIENT_SECRET}."),
}


@cache
def _schema():
    from graphql import build_schema

    return build_schema(Path(__file__).with_suffix(".graphql").read_text())


def answer(world, request, _host, path):
    from graphql import graphql_sync

    if path == "/admin/oauth/access_token":
        sent = [request.form[name] for name in ("grant_type", "client_id", "client_secret")]
        if sent != ["client_credentials", CLIENT_ID, CLIENT_SECRET]:
            return 400, b"<h1>Oauth error invalid_request</h1>"
        world.access_tokens.append(f"brief-access-token-{len(world.access_tokens)}")
        return 200, {"access_token": world.access_tokens[-1], "scope": "read_orders", "expires_in": 86_399}
    if request.headers["X-Shopify-Access-Token"] not in world.access_tokens:
        raise Fault("expired")
    if "orders(" in request.json["query"]:
        world.reach("results")
    scopes = ["read_orders", *["read_all_orders"] * world.shows_old_orders]
    root = {
        "shop": {
            "name": "Bike shop",
            "myshopifyDomain": SHOP,
            "currencyCode": world.currency,
            "ianaTimezone": world.time_zone,
        },
        "currentAppInstallation": {"accessScopes": [{"handle": each} for each in scopes]},
        "orders": lambda _, **arguments: _page(world, **arguments),
    }
    result = graphql_sync(_schema(), request.json["query"], root, variable_values=request.json["variables"])
    return 200, result.formatted


def _page(world, first, query, reverse, after=None, **_):
    since, until = map(
        datetime.fromisoformat, re.fullmatch("processed_at:>='(.+)' processed_at:<'(.+)'", query).groups()
    )
    if not world.shows_old_orders:
        since = max(since, world.clock() - timedelta(60))
    orders = sorted(
        (each for each in _orders(world) if since <= each[0] < until),
        key=lambda each: each[0],
        reverse=reverse,
    )
    start = int(after or 0)
    end = start + min(first, world.page_size)
    nodes = [order | {"processedAt": f"{moment:%Y-%m-%dT%H:%M:%SZ}"} for moment, order in orders[start:end]]
    return {"nodes": nodes, "pageInfo": {"hasNextPage": end < len(orders), "endCursor": str(end)}}


def _orders(world):
    """Sales come just after and just before midnight. Each day also has three orders that are no sales."""
    void = [{"test": True}, {"cancelledAt": "2026-01-01T00:00:00Z"}, {"displayFinancialStatus": "VOIDED"}]
    for day, values in world.sales():
        for number, (value, flaw) in enumerate(
            [*((each, {}) for each in values), *((99, each) for each in void)]
        ):
            moment = datetime.combine(day, time(23, 59) if number % 2 else time(), ZoneInfo(world.time_zone))
            price = {"shopMoney": {"amount": str(value)}}
            yield (
                moment.astimezone(UTC),
                {"test": False, "displayFinancialStatus": "PAID", "currentTotalPriceSet": price} | flaw,
            )


def check(exchange, _platforms):
    if exchange.path.endswith("graphql.json"):
        from graphql import parse, validate

        assert exchange.path == "/admin/api/2026-10/graphql.json"
        assert validate(_schema(), parse(exchange.request.json["query"])) == []
