"""Shopify's Admin API. Nothing about a customer is asked for, and only daily sums are kept."""

import re
from collections import defaultdict
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from app.connectors.connector import AccessEnded, Camel, SalesConnector, parse
from app.connectors.http import RemoteError, Reply
from app.records.outcomes import Sale
from app.records.results import Period
from app.records.sources import PlatformAccount

VERSION = "2026-10"
MOST_PAGES = 2_000  # of 250 orders; a larger shop's history is cut to whole days
RECENT_DAYS = 59  # an app sees the orders of the last 60 days, unless it may read all

_HANDLE = re.compile(
    r"(?:https?://)?(?:admin\.shopify\.com/store/)?([a-z0-9][a-z0-9-]{0,62})(?:\.myshopify\.com)?(?:/.*)?"
)
_SHOP = "{ shop { name myshopifyDomain currencyCode ianaTimezone } }"
_SCOPES = "{ currentAppInstallation { accessScopes { handle } } }"
_ORDERS = """query ($filter: String, $after: String) {
  orders(first: 250, after: $after, query: $filter, sortKey: PROCESSED_AT, reverse: true) {
    nodes {
      processedAt cancelledAt test displayFinancialStatus
      currentTotalPriceSet { shopMoney { amount } }
    }
    pageInfo { hasNextPage endCursor }
  }
}"""


class _Shop(Camel):
    name: str
    myshopify_domain: str
    currency_code: str
    iana_timezone: str


class _Money(Camel):
    amount: Decimal


class _Price(Camel):
    shop_money: _Money


class _Order(Camel):
    processed_at: datetime
    cancelled_at: datetime | None
    test: bool
    display_financial_status: str | None
    current_total_price_set: _Price

    @property
    def value(self) -> Decimal:
        """The order's total with tax and shipping, less returns. It is zero for an order that is no sale."""
        is_void = self.cancelled_at or self.display_financial_status in ("VOIDED", "EXPIRED", "REFUNDED")
        return Decimal(0) if is_void or self.test else self.current_total_price_set.shop_money.amount


class _PageInfo(Camel):
    has_next_page: bool
    end_cursor: str | None = None


class _Orders(Camel):
    nodes: list[_Order]
    page_info: _PageInfo


class _Error(Camel):
    message: str = ""
    extensions: dict[str, Any] | None = None


class Shopify(SalesConnector):
    name = "Shopify"
    restated_days = 45  # in which most returns come
    how_to_connect = (
        "In Shopify’s Dev Dashboard, make an app with the read_orders scope, install it on the shop, and "
        "paste its client ID and secret. With read_all_orders too, orders older than 60 days are pulled."
    )
    needs = ("shop", "client_id", "client_secret")
    limit_codes = ("THROTTLED",)
    blocked_seconds = 10  # in which the smallest plan's allowance fills up again

    def accounts(self) -> list[PlatformAccount]:
        shop = self._query(_SHOP, _Shop, "shop")
        return [PlatformAccount(shop.myshopify_domain, shop.name, shop.currency_code, shop.iana_timezone)]

    def conversions(self) -> dict[str, str]:
        return {"orders": "Orders"}

    def sales(self, days: Period) -> list[Sale]:
        shop = self.find_account(self.account.id)  # connecting again may have named another
        zone, first = ZoneInfo(shop.time_zone), days.first
        scopes = self._query(_SCOPES, list, "currentAppInstallation.accessScopes")
        if {"handle": "read_all_orders"} not in scopes:
            first = max(first, self.account.today().toordinal() - RECENT_DAYS + 1)
        since, until = (
            f"{datetime.combine(day, time(), zone).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
            for day in (Period(first, first).start, days.end + timedelta(1))
        )
        search, after = f"processed_at:>='{since}' processed_at:<'{until}'", None
        values: dict[int, list[Decimal]] = defaultdict(list)
        for _ in range(MOST_PAGES):
            page = self._query(_ORDERS, _Orders, "orders", filter=search, after=after)
            for order in page.nodes:
                values[order.processed_at.astimezone(zone).toordinal()].append(order.value)
            if not page.page_info.has_next_page:
                break
            after = page.page_info.end_cursor
        else:
            first = min(values, default=days.last) + 1
        return [
            Sale(day, sum(value > 0 for value in values[day]), float(sum(values[day])))
            for day in range(first, days.last + 1)
        ]

    def _query(self, query: str, answer: Any, at: str, **variables: str | None) -> Any:
        url = f"{self._site()}/admin/api/{VERSION}/graphql.json"
        return self.call("POST", url, answer, f"data.{at}", json={"query": query, "variables": variables})

    def _site(self) -> str:
        """Return the shop's address. The secret is sent there, so it must be one of Shopify's own."""
        if handle := _HANDLE.fullmatch(self.credentials.shop.lower()):
            return f"https://{handle[1]}.myshopify.com"
        raise RemoteError(
            "Enter the shop’s address that ends in .myshopify.com, from Settings, Domains.", "shop"
        )

    def headers(self) -> dict[str, str]:
        if not self.access_token:
            form = self.app | {"grant_type": "client_credentials"}
            reply = self.send("POST", f"{self._site()}/admin/oauth/access_token", data=form)
            if reply.status != 200 and not reply.is_passing_fault:
                raise AccessEnded(
                    "Shopify does not accept this app for this shop. Is it installed? Connect again."
                )
            self.access_token = self.decode(reply, str, "access_token")
        return {"X-Shopify-Access-Token": self.access_token}

    def check(self, reply: Reply) -> None:
        if reply.status == 401:
            raise self.error(reply.status)
        for error in parse(reply.body, list[_Error], "errors") or ():
            code = (error.extensions or {}).get("code")
            raise self.error(code, error.message, code == "INTERNAL_SERVER_ERROR")
