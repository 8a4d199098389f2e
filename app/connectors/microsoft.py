"""The Microsoft Advertising API, in its REST form. A report is ordered, waited for, and downloaded."""

import csv
import io
import tomllib
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from importlib.resources import files
from itertools import count
from typing import Any, ClassVar, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from app.connectors.connector import (
    PRIMARY,
    Connector,
    Row,
    batches,
    by_the_day,
    finest,
    parse,
    place_at,
    summed,
)
from app.connectors.http import MAX_BYTES, RemoteError, Reply, Unavailable
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level
from app.records.results import Period
from app.records.sources import LiveBudget, PlatformAccount, Simulation

INSIGHT = "https://adinsight.api.bingads.microsoft.com/AdInsight/v13"
CAMPAIGNS = "https://campaign.api.bingads.microsoft.com/CampaignManagement/v13"
CUSTOMERS = "https://clientcenter.api.bingads.microsoft.com/CustomerManagement/v13"
REPORTS = "https://reporting.api.bingads.microsoft.com/Reporting/v13/GenerateReport"
PAGE_SIZE = 1_000
TIME_ZONES = tomllib.loads((files(__package__) / "microsoft_time_zones.toml").read_text("utf-8"))
# Reports spell four of them differently.
REPORT_TIME_ZONES = {zone: name for name, zone in TIME_ZONES.items()} | {
    "Europe/Athens": "AthensIslandanbulMinsk",
    "Asia/Karachi": "IslandamabadKarachiTashkent",
    "Pacific/Pago_Pago": "MidwayIslandandSamoa",
    "Pacific/Guadalcanal": "MagadanSolomonIslandNewCaledonia",
    "UTC": "GreenwichMeanTimeDublinEdinburghLisbonLondon",
}

# Unless these are named, only Search campaigns are listed, and not those with newer budgets or bids.
_CAMPAIGN_TYPES = "Search, Shopping, DynamicSearchAds, Audience, Hotel, PerformanceMax, App, ObjectiveBased"
_NEWER_FIELDS = (
    "LifetimeBudgetFields, CpvCpmBiddingScheme, MaxConversionValueBiddingScheme, TargetCpaInMaxConversion, "
    "TargetImpressionShareBiddingScheme, CostPerSaleBiddingScheme"
)
_EVERY_CAMPAIGN = {"CampaignType": _CAMPAIGN_TYPES, "ReturnAdditionalFields": _NEWER_FIELDS}
_AD_TYPES = (
    *("Text", "Image", "Product", "AppInstall", "ExpandedText", "DynamicSearch"),
    *("ResponsiveAd", "ResponsiveSearch", "Hotel"),
)
_GOAL_TYPES = (
    "Url, Duration, PagesViewedPerVisit, Event, AppInstall, AppDownload, OfflineConversion, "
    "InStoreTransaction"
)
_SIMULATED = {"TargetCpa": "target CPA", "TargetRoas": "target ROAS"}
_OWN_BUDGET = "of-"  # before the ID of a campaign whose budget an experiment shares
_INHERITED = "It is an experiment, which takes its budget and status from its base campaign."
_CAMPAIGN = ("CampaignId", "CampaignName")
_AD = (*_CAMPAIGN, "AdGroupId", "AdGroupName", "AdId")
_LOST_SHARE = "ImpressionLostToBudgetPercent"
# `BudgetPaused` only means that today's budget is used up.
_DELIVERY = {"Active": Delivery.ACTIVE, "BudgetPaused": Delivery.ACTIVE, "Deleted": Delivery.ENDED}
_INTERNAL_ERROR, _NOT_COMPLETE = 0, 2004

Answer = TypeVar("Answer")


class _Message(Struct, rename="pascal"):
    pass


class _Named(_Message):
    id: str
    name: str | None = None


class _Account(_Message):
    id: str
    name: str
    currency_code: str
    parent_customer_id: str
    time_zone: str | None = None


class _Scheme(_Message):
    type: str = ""
    target_cpa: Decimal | None = None
    target_roas: Decimal | None = None


class _Campaign(_Message):
    id: str
    name: str
    status: str
    daily_budget: Decimal | None = None
    budget_type: str | None = None
    budget_id: str | None = None
    experiment_id: str | None = None
    bidding_scheme: _Scheme | None = None
    end_date: datetime | None = None
    use_campaign_level_dates: bool | None = None  # if not, each ad group has its own

    @property
    def shared_id(self) -> str:
        return "" if self.budget_id in (None, "0") else str(self.budget_id)


class _Experiment(_Message):
    base_campaign_id: str
    experiment_campaign_id: str | None = None


class _Switch(_Message):
    status: str
    type: str | None = None  # of an ad


class _Day(_Message):
    year: int
    month: int
    day: int


class _Point(_Message):
    cost: float | None = None
    clicks: float | None = None
    conversions: float | None = None
    conversion_values: float | None = None


class _Landscape(_Message):
    campaign_id: str
    campaign_bid_landscape_type: str | None = None
    start_date: _Day | None = None
    end_date: _Day | None = None
    campaign_bid_landscape_points: list[_Point] | None = None


class _ReportStatus(_Message):
    status: str
    report_download_url: str | None = None


class _Error(_Message):
    code: int
    message: str | None = None


class _Faults(_Message):
    errors: list[_Error] | None = None
    operation_errors: list[_Error] | None = None
    batch_errors: list[_Error] | None = None
    partial_errors: list[_Error] | None = None  # these come with status 200


class Microsoft(Connector):
    name = "Microsoft Advertising"
    restated_days = 90
    how_to_connect = (
        "Register an app in Microsoft Entra, get a refresh token for it with the msads.manage scope, and "
        "copy your developer token from Microsoft Advertising."
    )
    needs = ("token", "client_id", "client_secret", "developer_token")
    consent_page = "https://login.microsoftonline.com/common/oauth2/v2.0/authorize"
    consent_options: ClassVar[Mapping[str, str]] = {"prompt": "select_account"}
    token_url = "https://login.microsoftonline.com/common/oauth2/v2.0/token"
    scope = "https://ads.microsoft.com/msads.manage offline_access"
    ended_codes = (105, 109)
    limit_codes = (117, 207)
    blocked_seconds = 60

    def accounts(self) -> list[PlatformAccount]:
        user_id = self._post(f"{CUSTOMERS}/User/Query", str, "User.Id", UserId=None)
        mine = [{"Field": "UserId", "Operator": "Equals", "Value": user_id}]
        found = self._pages(f"{CUSTOMERS}/Accounts/Search", "Accounts", _Account, Predicates=mine)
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

    def conversions(self) -> dict[str, str]:
        """List the goals by name, which is all that a report knows of them."""
        goals = self._by_ids("ConversionGoals", _Named, ConversionGoalTypes=_GOAL_TYPES)
        named = {f"goal:{goal.name}": str(goal.name) for goal in goals}
        return {PRIMARY: "All goals that count as conversions"} | named

    def holders(self, campaign_ids: Sequence[str]) -> list[LiveBudget]:
        """List every campaign. A running experiment shares the budget of its base campaign."""
        url = f"{CAMPAIGNS}/Campaigns/QueryByAccountId"
        campaigns = self._list(url, "Campaigns", _Campaign, AccountId=self.account.id, **_EVERY_CAMPAIGN)
        is_any_shared = any(each.shared_id for each in campaigns)
        names = {each.id: each.name for each in self._by_ids("Budgets", _Named)} if is_any_shared else {}
        found = {each.id: _budget(each, names.get(each.shared_id) or "") for each in campaigns}
        if any(each.by_hand and each.is_on for each in found.values()):
            for pair in self._pages(f"{CAMPAIGNS}/Experiments/QueryByIds", "Experiments", _Experiment):
                base, trial = found.get(pair.base_campaign_id), found.get(pair.experiment_campaign_id or "")
                if base and trial and base.is_daily and trial.is_on:
                    for each in (base, trial):
                        found[each.id] = replace(
                            each,
                            kind=BudgetKind.SHARED,
                            amount=base.amount,
                            budget_id=_OWN_BUDGET + base.id,
                            budget_name=f"{base.place.name} and its experiment",
                        )
        return list(found.values())

    def rows(self, campaign_ids: Sequence[str], days: Period, by_ad: bool) -> list[Row]:
        """List the results. One goal takes a second report, as `Goal` cannot stand beside a lost share."""
        level, names, extra = ("Ad", _AD, ()) if by_ad else ("Campaign", _CAMPAIGN, (_LOST_SHARE,))
        delivery, conversion = ("Impressions", "Clicks", "Spend", *extra), self.selection.conversion
        reports = [(*delivery, "ConversionsQualified", "Revenue")]
        if conversion != PRIMARY:
            reports = [delivery, ("Goal", "AllConversionsQualified", "AllRevenue")]
        return summed(
            self._row(line, names)
            for figures in reports
            for line in self._report(days, level, ("TimePeriod", *names, *figures))
            if "Goal" not in line or f"goal:{line['Goal']}" == conversion
        )

    def _report(self, days: Period, level: str, columns: tuple[str, ...]) -> list[dict[str, str]]:
        request = {
            "Type": f"{level}PerformanceReportRequest",
            "Format": "Csv",
            "FormatVersion": "2.0",
            "ExcludeReportHeader": True,
            "ExcludeReportFooter": True,
            "ReturnOnlyCompleteData": True,
            "Aggregation": "Daily",
            "Columns": columns,
            "Scope": {"AccountIds": [self.account.id]},
            "Time": {
                "CustomDateRangeStart": _date(days.start),
                "CustomDateRangeEnd": _date(days.end),
                # Without it, yesterday is not over until it is in California.
                "ReportTimeZone": REPORT_TIME_ZONES[self.account.time_zone],
            },
        }
        ticket = self._post(f"{REPORTS}/Submit", str, "ReportRequestId", ReportRequest=request)
        for _ in self.polls():
            report = self._post(
                f"{REPORTS}/Poll", _ReportStatus, "ReportRequestStatus", ReportRequestId=ticket
            )
            if report.status != "Pending":
                break
        if report.status != "Success":
            raise Unavailable(f"{self.name} did not finish its report.")
        return self._download(url, columns) if (url := report.report_download_url) else []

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

    def _row(self, line: dict[str, str], names: tuple[str, ...]) -> Row:
        def figure(*columns: str) -> float:
            return sum(float(line[column] or 0) for column in columns if column in line)

        lost_share = (line.get(_LOST_SHARE) or "").strip("%- ")
        try:
            return Row(
                place_at(*(line[name] for name in names)),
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

    def simulations(self, campaign_ids: Sequence[str]) -> Iterator[Simulation]:
        url = f"{INSIGHT}/BidLandscape/queryByCampaignIds"
        for batch in batches(campaign_ids, 100):
            for each in self._list(url, "BidLandscape", _Landscape, CampaignIds=batch):
                if each.start_date and each.end_date:
                    days = Period.of_days(date(*astuple(each.start_date)), date(*astuple(each.end_date)))
                    varies = _SIMULATED.get(each.campaign_bid_landscape_type or "", "bids")
                    points = map(astuple, each.campaign_bid_landscape_points or ())
                    yield by_the_day(each.campaign_id, varies, days, points)

    def write(self, budget: LiveBudget, amount: Decimal) -> None:
        if budget.budget_id.isdecimal():
            self._put("Budgets", {"Id": budget.budget_id, "Amount": float(amount)})
        else:
            its_id = budget.budget_id.removeprefix(_OWN_BUDGET) or budget.id
            self._put("Campaigns", {"Id": its_id, "DailyBudget": float(amount)}, AccountId=self.account.id)

    def switch(self, place: Ad, on: bool) -> None:
        kind, its_id, parent = self._entity(place)
        new = {"Id": its_id, "Status": "Active" if on else "Paused"}
        if kind == "Ad" and (ad := self._read(place)):
            new["Type"] = str(ad.type)
        self._put(f"{kind}s", new, **parent)

    def is_on(self, place: Ad) -> bool | None:
        status = found.status if (found := self._read(place)) else "Deleted"
        return None if status in ("Deleted", "Expired") else status not in ("Paused", "BudgetAndManualPaused")

    def _read(self, place: Ad) -> _Switch | None:
        """Read the switch of an ad, a group or a campaign, if there is one."""
        kind, its_id, parent = self._entity(place)
        query: dict[str, Any] = {f"{kind}Ids": [its_id], **parent}
        query |= _EVERY_CAMPAIGN if kind == "Campaign" else {"AdTypes": _AD_TYPES} if kind == "Ad" else {}
        return next(iter(self._by_ids(f"{kind}s", _Switch, **query)), None)

    def _entity(self, place: Ad) -> tuple[str, str, dict[str, str]]:
        """Return a place's kind and ID, and the field that names its parent."""
        level, its_id = finest(place)
        if level is Level.AD:
            return "Ad", its_id, {"AdGroupId": place.group_id}
        if level is Level.GROUP:
            return "AdGroup", its_id, {"CampaignId": place.campaign_id}
        return "Campaign", its_id, {"AccountId": self.account.id}

    def _put(self, collection: str, new: dict[str, Any], **parent: str) -> None:
        body = {collection: [new], **parent}
        self.call("PUT", f"{CAMPAIGNS}/{collection}", _Faults, writes=True, json=body)

    def _by_ids(self, collection: str, item: type[Answer], **body: Any) -> list[Answer]:
        """List the items of a collection: those whose IDs are in the body, or else all."""
        return self._list(f"{CAMPAIGNS}/{collection}/QueryByIds", collection, item, **body)

    def _pages(self, url: str, name: str, item: type[Answer], **body: Any) -> Iterator[Answer]:
        for index in count():
            page = self._list(url, name, item, PageInfo={"Index": index, "Size": PAGE_SIZE}, **body)
            yield from page
            if len(page) < PAGE_SIZE:
                return

    def _list(self, url: str, name: str, item: type[Answer], **body: Any) -> list[Answer]:
        """Return the reply's list of that name, which Microsoft may send as null or with nulls in it."""
        found = self._post(url, list[item | None] | None, name, **body)  # type: ignore[valid-type]
        return list(filter(None, found or ()))

    def _post(self, url: str, answer: Any, at: str, **body: Any) -> Any:
        return self.call("POST", url, answer, at, json=body)

    def headers(self) -> dict[str, str]:
        account = self.account
        inside = {"CustomerId": account.manager_id, "CustomerAccountId": account.id} if account.id else {}
        return super().headers() | {"DeveloperToken": self.credentials.developer_token} | inside

    def check(self, reply: Reply) -> None:
        for errors in filter(None, astuple(parse(reply.body, _Faults) or _Faults())):
            code, message = astuple(errors[0])
            if code == _NOT_COMPLETE:
                raise Unavailable(f"{self.name} has not finished counting yesterday.", 3_600)
            raise self.error(code, message or str(code), code == _INTERNAL_ERROR)


def _date(day: date) -> dict[str, int]:
    return {"Year": day.year, "Month": day.month, "Day": day.day}


def _budget(campaign: _Campaign, shared_name: str) -> LiveBudget:
    kind = BudgetKind.LIFETIME if campaign.budget_type == "LifetimeBudgetStandard" else BudgetKind.DAILY
    return LiveBudget(
        place_at(campaign.id, campaign.name),
        BudgetKind.SHARED if campaign.shared_id else kind,
        _DELIVERY.get(campaign.status, Delivery.PAUSED),
        campaign.daily_budget or Decimal(0),
        campaign.shared_id,
        budget_name=shared_name,
        bidding=_bidding(campaign.bidding_scheme) if campaign.bidding_scheme else None,
        by_hand=_INHERITED if campaign.experiment_id else "",
        ends_on=campaign.end_date.date() if campaign.end_date and campaign.use_campaign_level_dates else None,
    )


def _bidding(scheme: _Scheme) -> Bidding:
    if scheme.target_cpa:
        return Bidding(BidStrategy.TARGET_CPA, scheme.target_cpa)
    if scheme.target_roas:
        return Bidding(BidStrategy.TARGET_ROAS, scheme.target_roas)
    return Bidding(BidStrategy.MAXIMISE if scheme.type.startswith("Max") else BidStrategy.MANUAL)
