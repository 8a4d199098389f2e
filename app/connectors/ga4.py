"""Google Analytics 4: its Admin API lists the properties, and its Data API reports their sales."""

from datetime import date
from typing import Any

from msgspec import field

from app.connectors.connector import Camel, SalesConnector
from app.connectors.google import GoogleClient
from app.connectors.http import RemoteError
from app.records.outcomes import Sale
from app.records.results import Period
from app.records.sources import PlatformAccount

ADMIN = "https://analyticsadmin.googleapis.com/v1beta"
DATA = "https://analyticsdata.googleapis.com/v1beta"

# The metric that counts each, with its name and the metric for its value.
_CONVERSIONS = {"ecommercePurchases": ("Purchases", "purchaseRevenue"), "keyEvents": ("All key events", "")}


class _Property(Camel):
    property: str = ""  # such as "properties/123"
    display_name: str = ""
    currency_code: str = "USD"
    time_zone: str = "UTC"


class _Summary(Camel):
    property_summaries: tuple[_Property, ...] = ()


class _Summaries(Camel):
    account_summaries: tuple[_Summary, ...] = ()
    next_page_token: str = ""


class _Day(Camel):
    value: str


class _Figure(Camel):
    value: float


class _Row(Camel):
    dimension_values: tuple[_Day]
    metric_values: tuple[_Figure, ...]


class _Report(Camel):
    rows: tuple[_Row, ...] = ()
    row_count: int = 0
    metadata: dict[str, Any] = field(default_factory=dict)


class Ga4(GoogleClient, SalesConnector):
    name = "Google Analytics"
    restated_days = 14
    unfinished_days = 2  # it takes up to a day to process one
    how_to_connect = (
        "In a Google Cloud project, enable the Google Analytics Admin and Data APIs, make an OAuth client, "
        "and get a refresh token for it with the analytics.readonly scope."
    )
    scope = "https://www.googleapis.com/auth/analytics.readonly"
    blocked_seconds = 3_600

    def accounts(self) -> list[PlatformAccount]:
        """List the properties without currencies or time zones, which only `find_account` asks for."""
        found, page = [], _Summaries()
        while True:
            query = {"pageSize": 200, "pageToken": page.next_page_token}
            page = self.call("GET", f"{ADMIN}/accountSummaries", _Summaries, params=query)
            for each in (each for summary in page.account_summaries for each in summary.property_summaries):
                found.append(PlatformAccount(each.property.rpartition("/")[2], each.display_name, "", ""))
            if not page.next_page_token:
                return found

    def find_account(self, account_id: str) -> PlatformAccount:
        found = self.call("GET", f"{ADMIN}/properties/{super().find_account(account_id).id}", _Property)
        return PlatformAccount(account_id, found.display_name, found.currency_code, found.time_zone)

    def conversions(self) -> dict[str, str]:
        return {metric: name for metric, (name, _) in _CONVERSIONS.items()}

    def sales(self, days: Period) -> list[Sale]:
        counted, value = self.selection.conversion, _CONVERSIONS[self.selection.conversion][1]
        request = {
            "dateRanges": [{"startDate": str(days.start), "endDate": str(days.end)}],
            "dimensions": [{"name": "date"}],
            "metrics": [{"name": name} for name in (counted, value) if name],
            "currencyCode": self.account.currency,
        }
        report = self.call("POST", f"{DATA}/properties/{self.account.id}:runReport", _Report, json=request)
        if report.metadata.get("schemaRestrictionResponse"):  # it then reports zeros
            raise RemoteError(
                "This sign-in may not see the property’s revenue. Lift that under its access settings."
            )
        if report.metadata.get("samplingMetadatas"):
            self.notes.append("Google Analytics estimated these figures from a sample.")
        if len(report.rows) != report.row_count:
            raise self.unreadable()
        totals = dict.fromkeys(range(days.first, days.last + 1), (0.0, 0.0))
        for row in report.rows:
            day = date.fromisoformat(row.dimension_values[0].value).toordinal()
            if day in totals:
                totals[day] = row.metric_values[0].value, row.metric_values[-1].value
        return [Sale(day, count, revenue if value else None) for day, (count, revenue) in totals.items()]
