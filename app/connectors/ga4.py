"""Google Analytics 4: its Admin API lists the properties, and its Data API reports their sales."""

from datetime import date
from typing import Any

from msgspec import Struct, field

from app.connectors.connector import SalesConnector, TokenExpired, parse
from app.connectors.google import GoogleSignIn
from app.connectors.http import RemoteError, Reply
from app.records.outcomes import Sale
from app.records.results import Period
from app.records.sources import PlatformAccount, Selection

ADMIN = "https://analyticsadmin.googleapis.com/v1beta"
DATA = "https://analyticsdata.googleapis.com/v1beta"
_QUOTA_SECONDS = 3_600

# The metric that counts each, with its name and the metric for its value.
_CONVERSIONS = {"ecommercePurchases": ("Purchases", "purchaseRevenue"), "keyEvents": ("All key events", "")}


class _Message(Struct, rename="camel"):
    pass


class _Property(_Message):
    property: str = ""  # such as "properties/123"
    display_name: str = ""
    currency_code: str = "USD"
    time_zone: str = "UTC"


class _Summary(_Message):
    property_summaries: tuple[_Property, ...] = ()


class _Summaries(_Message):
    account_summaries: tuple[_Summary, ...] = ()
    next_page_token: str = ""


class _Row(_Message):
    dimension_values: tuple[dict[str, str]]
    metric_values: tuple[dict[str, float], ...]


class _Metadata(_Message):
    schema_restriction_response: dict[str, Any] = {}
    sampling_metadatas: tuple[Any, ...] = ()


class _Report(_Message):
    rows: tuple[_Row, ...] = ()
    row_count: int = 0
    metadata: _Metadata = field(default_factory=_Metadata)


class _Status(Struct):
    code: int = 0  # as in HTTP
    message: str = ""


class _Failed(Struct):
    error: _Status


class Analytics(GoogleSignIn, SalesConnector):
    name = "Google Analytics"
    restated_days = 14
    unfinished_days = 2  # it takes up to a day to process one
    how_to_connect = (
        "In a Google Cloud project, enable the Google Analytics Admin and Data APIs, make an OAuth client, "
        "and get a refresh token for it with the analytics.readonly scope."
    )
    scope = "https://www.googleapis.com/auth/analytics.readonly"

    def accounts(self) -> list[PlatformAccount]:
        """The list has no currencies or time zones, which `account` asks for."""
        found, page = [], _Summaries()
        while True:
            query = {"pageSize": 200, "pageToken": page.next_page_token}
            page = self.call("GET", f"{ADMIN}/accountSummaries", _Summaries, params=query)
            found += [each for summary in page.account_summaries for each in summary.property_summaries]
            if not page.next_page_token:
                return [
                    PlatformAccount(each.property.rpartition("/")[2], each.display_name, "", "")
                    for each in found
                ]

    def account(self, account_id: str) -> PlatformAccount:
        found = self.call("GET", f"{ADMIN}/properties/{super().account(account_id).id}", _Property)
        return PlatformAccount(account_id, found.display_name, found.currency_code, found.time_zone)

    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        return {metric: name for metric, (name, _) in _CONVERSIONS.items()}

    def sales(self, selection: Selection, days: Period) -> list[Sale]:
        account, value = selection.account, _CONVERSIONS[selection.conversion][1]
        request = {
            "dateRanges": [{"startDate": str(days.start), "endDate": str(days.end)}],
            "dimensions": [{"name": "date"}],
            "metrics": [{"name": name} for name in (selection.conversion, value) if name],
            "currencyCode": account.currency,
        }
        report = self.call("POST", f"{DATA}/properties/{account.id}:runReport", _Report, json=request)
        if report.metadata.schema_restriction_response:  # it then reports zeros
            raise RemoteError(
                "This sign-in may not see the property’s revenue. Lift that under its access settings."
            )
        if report.metadata.sampling_metadatas:
            self.notes.append("Google Analytics estimated these figures from a sample.")
        if len(report.rows) != report.row_count:
            raise self.unreadable()
        found = {
            date.fromisoformat(row.dimension_values[0]["value"]).toordinal(): [
                each["value"] for each in row.metric_values
            ]
            for row in report.rows
        }
        totals = ((day, found.get(day, [0.0, 0.0])) for day in range(days.first, days.last + 1))
        return [Sale(day, figures[0], figures[1] if value else None) for day, figures in totals]

    def headers(self, account: PlatformAccount | None) -> dict[str, str]:
        return self.bearer()

    def check(self, reply: Reply) -> None:
        if failed := parse(reply, _Failed):
            if failed.error.code == 401:
                raise self.ended(TokenExpired)
            if failed.error.code == 429:
                raise self.throttled(_QUOTA_SECONDS)
            raise (self.fault if failed.error.code >= 500 else self.refusal)(failed.error.message)


CLIENT = Analytics
