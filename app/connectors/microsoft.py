"""The Microsoft Advertising API, in its REST form. A report is ordered, waited for, and downloaded."""

import csv
import io
import time
import tomllib
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from importlib.resources import files
from itertools import chain, count
from types import MappingProxyType
from typing import Any, TypeVar

from msgspec import Struct

from app.connectors.connector import (
    RefreshingConnector,
    Row,
    TokenExpired,
    ads_or_campaigns,
    parse,
    whole_campaign,
)
from app.connectors.http import MAX_BYTES, RemoteError, Reply, Unavailable
from app.records.ads import Ad, BudgetKind, Delivery, Level
from app.records.sources import LiveBudget, PlatformAccount, Selection

CAMPAIGNS = "https://campaign.api.bingads.microsoft.com/CampaignManagement/v13"
CUSTOMERS = "https://clientcenter.api.bingads.microsoft.com/CustomerManagement/v13"
REPORTS = "https://reporting.api.bingads.microsoft.com/Reporting/v13/GenerateReport"
PAGE_SIZE = 1_000
POLL_SECONDS = (0, 1, 2, 4, *[10] * 60)  # before each look at a report
PRIMARY = "primary"  # what the Conversions column counts
TIME_ZONES = tomllib.loads((files(__package__) / "microsoft_time_zones.toml").read_text("utf-8"))

# Unless they are named, only Search campaigns are listed.
_CAMPAIGN_TYPES = "Search, Shopping, DynamicSearchAds, Audience, Hotel, PerformanceMax, App"
_GOAL_TYPES = "Url, Duration, PagesViewedPerVisit, Event, AppInstall, OfflineConversion, InStoreTransaction"
_CAMPAIGN = ("TimePeriod", "CampaignId", "CampaignName")
_AD = (*_CAMPAIGN, "AdGroupId", "AdGroupName", "AdId")
_LOST_SHARE = "ImpressionLostToBudgetPercent"
# `BudgetPaused` only means that today's budget is used up.
_DELIVERY = {"Active": Delivery.ACTIVE, "BudgetPaused": Delivery.ACTIVE, "Deleted": Delivery.ENDED}
_INTERNAL_ERROR = 0
_ENDED_TOKEN = (105, 109)
_RATE_LIMITS = (117, 207)
_BLOCKED_SECONDS = 60
_NOT_COMPLETE = 2004

Answer = TypeVar("Answer")


class _Message(Struct, rename="pascal"):
    pass


class _Named(_Message):
    id: str
    name: Any = None  # a user's is an object


class _Me(_Message):
    user: _Named


class _Account(_Message):
    id: str
    name: str
    currency_code: str
    parent_customer_id: str
    time_zone: str | None = None


class _Accounts(_Message):
    accounts: list[_Account] | None


class _Goals(_Message):
    conversion_goals: list[_Named | None] | None


class _Campaign(_Message):
    id: str
    name: str
    status: str
    daily_budget: Decimal | None = None
    budget_type: str | None = None
    budget_id: str | None = None


class _Campaigns(_Message):
    campaigns: list[_Campaign] | None


class _Ordered(_Message):
    report_request_id: str


class _ReportStatus(_Message):
    status: str
    report_download_url: str | None = None


class _Polled(_Message):
    report_request_status: _ReportStatus


class _Error(_Message):
    code: int
    message: str | None = None


class _Faults(_Message):
    errors: list[_Error] | None = None
    operation_errors: list[_Error] | None = None
    batch_errors: list[_Error] | None = None
    partial_errors: list[_Error] | None = None  # these come with status 200


class Microsoft(RefreshingConnector):
    name = "Microsoft Advertising"
    channel = "Microsoft"
    restated_days = 90
    needs = ("client_id", "client_secret", "developer_token")
    consent_page = "https://login.microsoftonline.com/common/oauth2/v2.0/authorize"
    consent_options = MappingProxyType({"prompt": "select_account"})
    token_url = "https://login.microsoftonline.com/common/oauth2/v2.0/token"
    scope = "https://ads.microsoft.com/msads.manage offline_access"

    def accounts(self) -> list[PlatformAccount]:
        user = self._post(f"{CUSTOMERS}/User/Query", _Me, None, UserId=None).user
        mine = [{"Field": "UserId", "Operator": "Equals", "Value": user.id}]
        found: list[_Account] = []
        for index in count():
            paging = {"Index": index, "Size": PAGE_SIZE}
            page = self._post(
                f"{CUSTOMERS}/Accounts/Search", _Accounts, None, Predicates=mine, PageInfo=paging
            )
            found += page.accounts or []
            if len(page.accounts or []) < PAGE_SIZE:
                break
        return [
            PlatformAccount(
                each.id,
                each.name,
                each.currency_code,
                TIME_ZONES.get(each.time_zone or "", "UTC"),
                manager_id=each.parent_customer_id,
            )
            for each in found
        ]

    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        """Reports know a goal only by its name."""
        url = f"{CAMPAIGNS}/ConversionGoals/QueryByIds"
        goals = self._post(url, _Goals, account, ConversionGoalTypes=_GOAL_TYPES).conversion_goals or []
        return {PRIMARY: "All goals that count as conversions"} | {
            f"goal:{goal.name}": str(goal.name) for goal in goals if goal
        }

    def budgets(self, account: PlatformAccount, campaign_ids: Sequence[str] = ()) -> list[LiveBudget]:
        url = f"{CAMPAIGNS}/Campaigns/QueryByAccountId"
        found = self._post(url, _Campaigns, account, AccountId=account.id, CampaignType=_CAMPAIGN_TYPES)
        return [_budget(each) for each in found.campaigns or []]

    def rows(self, selection: Selection, first: date, last: date) -> Iterator[Row]:
        return ads_or_campaigns(
            self._report(selection, first, last, "Ad", _AD),
            self._report(selection, first, last, "Campaign", _CAMPAIGN, _LOST_SHARE),
        )

    def _report(
        self, selection: Selection, first: date, last: date, level: str, names: tuple[str, ...], *extra: str
    ) -> Iterator[Row]:
        """`Goal` splits the rows, and cannot stand beside a lost share, so one goal takes a second report."""
        delivery = (*names, "Impressions", "Clicks", "Spend", *extra)
        reports = [(*delivery, "ConversionsQualified", "Revenue")]
        if selection.conversion != PRIMARY:
            reports = [delivery, (*names, "Goal", "AllConversionsQualified", "AllRevenue")]
        for columns in reports:
            url = self._order(selection.account, first, last, level, columns)
            for line in self._download(url, columns) if url else ():
                if "Goal" not in line or f"goal:{line['Goal']}" == selection.conversion:
                    yield self._row(line)

    def _order(
        self, account: PlatformAccount, first: date, last: date, level: str, columns: tuple[str, ...]
    ) -> str | None:
        """The finished report's address, or None if it has no rows."""
        request = {
            "Type": f"{level}PerformanceReportRequest",
            "Format": "Csv",
            "FormatVersion": "2.0",
            "ExcludeReportHeader": True,
            "ExcludeReportFooter": True,
            "ReturnOnlyCompleteData": True,
            "Aggregation": "Daily",
            "Columns": columns,
            "Scope": {"AccountIds": [account.id]},
            "Time": {"CustomDateRangeStart": _date(first), "CustomDateRangeEnd": _date(last)},
        }
        ticket = self._post(f"{REPORTS}/Submit", _Ordered, account, ReportRequest=request).report_request_id
        for seconds in POLL_SECONDS:
            time.sleep(seconds)
            report = self._post(
                f"{REPORTS}/Poll", _Polled, account, ReportRequestId=ticket
            ).report_request_status
            if report.status == "Success":
                return report.report_download_url
            if report.status != "Pending":
                break
        raise Unavailable(f"{self.name} did not finish its report.")

    def _download(self, url: str, columns: tuple[str, ...]) -> list[dict[str, str]]:
        try:
            with zipfile.ZipFile(io.BytesIO(self.http.download(url).body)) as archive:
                member = archive.infolist()[0]
                if member.file_size > MAX_BYTES:
                    raise RemoteError(f"The report from {self.name} is too large. Import files instead.")
                lines = csv.DictReader(io.StringIO(archive.read(member).decode("utf-8-sig"), newline=""))
            if tuple(lines.fieldnames or ()) == columns:
                return list(lines)
        except (zipfile.BadZipFile, zlib.error, csv.Error, IndexError, UnicodeError):
            pass
        raise self.unreadable()

    def _row(self, line: dict[str, str]) -> Row:
        def figure(*columns: str) -> float:
            return sum(float(line[column] or 0) for column in columns if column in line)

        campaign, campaign_id = line["CampaignName"], line["CampaignId"]
        lost_share = (line.get(_LOST_SHARE) or "").strip("%- ")
        try:
            return Row(
                Ad("", "", campaign, line["AdGroupName"], line["AdId"], line["AdGroupId"], campaign_id)
                if "AdId" in line
                else whole_campaign(campaign, campaign_id),
                date.fromisoformat(line["TimePeriod"]),
                figure("Impressions"),
                figure("Clicks"),
                figure("ConversionsQualified", "AllConversionsQualified"),
                figure("Spend"),
                figure("Revenue", "AllRevenue"),
                float(lost_share) / 100 if lost_share else None,
            )
        except ValueError:
            raise self.unreadable() from None

    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        body = {"AccountId": account.id, "Campaigns": [{"Id": budget.id, "DailyBudget": float(amount)}]}
        self.call("PUT", f"{CAMPAIGNS}/Campaigns", _Faults, account, writes=True, json=body)

    def _post(self, url: str, answer: type[Answer], account: PlatformAccount | None, **body: Any) -> Answer:
        return self.call("POST", url, answer, account, json=body)

    def headers(self, account: PlatformAccount | None) -> dict[str, str]:
        inside = {"CustomerId": account.manager_id, "CustomerAccountId": account.id} if account else {}
        return self.bearer() | {"DeveloperToken": self.credentials.developer_token} | inside

    def check(self, reply: Reply) -> None:
        faults = parse(reply, _Faults) or _Faults()
        lists = (faults.errors, faults.operation_errors, faults.batch_errors, faults.partial_errors)
        if not (error := next(chain.from_iterable(filter(None, lists)), None)):
            return
        if error.code in _ENDED_TOKEN:
            raise self.ended(TokenExpired)
        if error.code in _RATE_LIMITS:
            raise self.throttled(_BLOCKED_SECONDS)
        if error.code == _NOT_COMPLETE:
            raise Unavailable(f"{self.name} has not finished counting yesterday.", 3_600)
        raise (self.fault if error.code == _INTERNAL_ERROR else self.refusal)(
            error.message or str(error.code)
        )


def _date(day: date) -> dict[str, int]:
    return {"Year": day.year, "Month": day.month, "Day": day.day}


def _budget(campaign: _Campaign) -> LiveBudget:
    shared_id = "" if campaign.budget_id in (None, "0") else str(campaign.budget_id)
    kind = BudgetKind.LIFETIME if campaign.budget_type == "LifetimeBudgetStandard" else BudgetKind.DAILY
    return LiveBudget(
        Level.CAMPAIGN,
        whole_campaign(campaign.name, campaign.id),
        BudgetKind.SHARED if shared_id else kind,
        _DELIVERY.get(campaign.status, Delivery.PAUSED),
        campaign.daily_budget or Decimal(0),
        shared_id,
    )
