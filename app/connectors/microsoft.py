"""The Microsoft Advertising API, in its REST form. A report is ordered, waited for, and downloaded."""

import csv
import io
import tomllib
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from importlib.resources import files
from itertools import chain, count
from types import MappingProxyType
from typing import Any, TypeVar

from msgspec import Struct, defstruct
from msgspec.structs import astuple

from app.connectors.connector import (
    Connector,
    RefreshingClient,
    Row,
    TokenExpired,
    batches,
    finest,
    parse,
    summed,
    whole_campaign,
)
from app.connectors.http import MAX_BYTES, RemoteError, Reply, Unavailable
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level
from app.records.results import Period
from app.records.sources import LiveBudget, PlatformAccount, Selection, SimulatedDay, Simulation

INSIGHT = "https://adinsight.api.bingads.microsoft.com/AdInsight/v13"
CAMPAIGNS = "https://campaign.api.bingads.microsoft.com/CampaignManagement/v13"
CUSTOMERS = "https://clientcenter.api.bingads.microsoft.com/CustomerManagement/v13"
REPORTS = "https://reporting.api.bingads.microsoft.com/Reporting/v13/GenerateReport"
PAGE_SIZE = 1_000
PRIMARY = "primary"  # what the Conversions column counts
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


class Microsoft(RefreshingClient, Connector):
    name = "Microsoft Advertising"
    channel = "Microsoft"
    restated_days = 90
    how_to_connect = (
        "Register an app in Microsoft Entra, get a refresh token for it with the msads.manage scope, and "
        "copy your developer token from Microsoft Advertising."
    )
    needs = ("token", "client_id", "client_secret", "developer_token")
    consent_page = "https://login.microsoftonline.com/common/oauth2/v2.0/authorize"
    consent_options = MappingProxyType({"prompt": "select_account"})
    token_url = "https://login.microsoftonline.com/common/oauth2/v2.0/token"
    scope = "https://ads.microsoft.com/msads.manage offline_access"

    def accounts(self) -> list[PlatformAccount]:
        user = self._post(f"{CUSTOMERS}/User/Query", _Me, None, UserId=None).user
        mine = [{"Field": "UserId", "Operator": "Equals", "Value": user.id}]
        found = self._pages(f"{CUSTOMERS}/Accounts/Search", "Accounts", _Account, None, Predicates=mine)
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
        goals = self._list(url, "ConversionGoals", _Named, account, ConversionGoalTypes=_GOAL_TYPES)
        return {PRIMARY: "All goals that count as conversions"} | {
            f"goal:{goal.name}": str(goal.name) for goal in goals
        }

    def holders(self, account: PlatformAccount, campaign_ids: Sequence[str]) -> list[LiveBudget]:
        """A running experiment splits the budget of its base campaign, so the two share it."""
        query = {
            "AccountId": account.id,
            "CampaignType": _CAMPAIGN_TYPES,
            "ReturnAdditionalFields": _NEWER_FIELDS,
        }
        campaigns = self._list(
            f"{CAMPAIGNS}/Campaigns/QueryByAccountId", "Campaigns", _Campaign, account, **query
        )
        found = {each.id: _budget(each) for each in campaigns}
        if any(each.budget_id for each in found.values()):
            shared = self._list(f"{CAMPAIGNS}/Budgets/QueryByIds", "Budgets", _Named, account)
            names = {each.id: each.name for each in shared}
            found = {
                key: replace(each, budget_name=names.get(each.budget_id, "")) for key, each in found.items()
            }
        if any(each.by_hand and each.delivery is Delivery.ACTIVE for each in found.values()):
            for pair in self._pages(
                f"{CAMPAIGNS}/Experiments/QueryByIds", "Experiments", _Experiment, account
            ):
                base, trial = found.get(pair.base_campaign_id), found.get(pair.experiment_campaign_id or "")
                if base and trial and base.is_daily and trial.delivery is Delivery.ACTIVE:
                    for each in (base, trial):
                        found[each.id] = replace(
                            each,
                            kind=BudgetKind.SHARED,
                            amount=base.amount,
                            budget_id=_OWN_BUDGET + base.id,
                            budget_name=f"{base.place.name} and its experiment",
                        )
        return list(found.values())

    def rows(self, selection: Selection, days: Period, by_ad: bool) -> list[Row]:
        """`Goal` splits the rows, and cannot stand beside a lost share, so one goal takes a second report."""
        level, names, extra = ("Ad", _AD, ()) if by_ad else ("Campaign", _CAMPAIGN, (_LOST_SHARE,))
        delivery = (*names, "Impressions", "Clicks", "Spend", *extra)
        reports = [(*delivery, "ConversionsQualified", "Revenue")]
        if selection.conversion != PRIMARY:
            reports = [delivery, (*names, "Goal", "AllConversionsQualified", "AllRevenue")]
        lines = (
            line for columns in reports for line in self._report(selection.account, days, level, columns)
        )
        return summed(
            self._row(line)
            for line in lines
            if "Goal" not in line or f"goal:{line['Goal']}" == selection.conversion
        )

    def _report(
        self, account: PlatformAccount, days: Period, level: str, columns: tuple[str, ...]
    ) -> list[dict[str, str]]:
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
            "Time": {
                "CustomDateRangeStart": _date(days.start),
                "CustomDateRangeEnd": _date(days.end),
                # Without it, yesterday is not over until it is in California.
                "ReportTimeZone": REPORT_TIME_ZONES[account.time_zone],
            },
        }
        ticket = self._post(f"{REPORTS}/Submit", _Ordered, account, ReportRequest=request).report_request_id
        polled = (
            self._post(f"{REPORTS}/Poll", _Polled, account, ReportRequestId=ticket) for _ in self.polls()
        )
        report = next(
            each.report_request_status for each in polled if each.report_request_status.status != "Pending"
        )
        if report.status != "Success":
            raise Unavailable(f"{self.name} did not finish its report.")
        return self._download(report.report_download_url, columns) if report.report_download_url else []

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

    def simulations(self, selection: Selection, campaign_ids: Sequence[str]) -> Iterator[Simulation]:
        url = f"{INSIGHT}/BidLandscape/queryByCampaignIds"
        for batch in batches(campaign_ids, 100) if selection.conversion == PRIMARY else ():
            found = self._list(url, "BidLandscape", _Landscape, selection.account, CampaignIds=batch)
            yield from filter(None, map(_simulation, found))

    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        if budget.budget_id.isdecimal():
            self._put(account, "Budgets", {"Id": budget.budget_id, "Amount": float(amount)})
        else:
            campaign = {
                "Id": budget.budget_id.removeprefix(_OWN_BUDGET) or budget.id,
                "DailyBudget": float(amount),
            }
            self._put(account, "Campaigns", campaign, AccountId=account.id)

    def switch(self, account: PlatformAccount, place: Ad, on: bool) -> None:
        kind, its_id, parent = _entity(account, place)
        new = {"Id": its_id, "Status": "Active" if on else "Paused"}
        if kind == "Ad" and (ad := self._switch_of(account, place)):
            new["Type"] = str(ad.type)
        self._put(account, f"{kind}s", new, **parent)

    def is_on(self, account: PlatformAccount, place: Ad) -> bool | None:
        found = self._switch_of(account, place)
        if not found or found.status in ("Deleted", "Expired"):
            return None
        return found.status not in ("Paused", "BudgetAndManualPaused")

    def _switch_of(self, account: PlatformAccount, place: Ad) -> _Switch | None:
        kind, its_id, parent = _entity(account, place)
        query: dict[str, Any] = {f"{kind}Ids": [its_id], **parent}
        if kind == "Campaign":
            query |= {"CampaignType": _CAMPAIGN_TYPES, "ReturnAdditionalFields": _NEWER_FIELDS}
        if kind == "Ad":
            query["AdTypes"] = _AD_TYPES
        return next(
            iter(self._list(f"{CAMPAIGNS}/{kind}s/QueryByIds", f"{kind}s", _Switch, account, **query)), None
        )

    def _put(self, account: PlatformAccount, collection: str, new: dict[str, Any], **parent: str) -> None:
        self.call(
            "PUT",
            f"{CAMPAIGNS}/{collection}",
            _Faults,
            account,
            writes=True,
            json={collection: [new], **parent},
        )

    def _pages(
        self, url: str, name: str, item: type[Answer], account: PlatformAccount | None, **body: Any
    ) -> Iterator[Answer]:
        for index in count():
            page = self._list(url, name, item, account, PageInfo={"Index": index, "Size": PAGE_SIZE}, **body)
            yield from page
            if len(page) < PAGE_SIZE:
                return

    def _list(
        self, url: str, name: str, item: type[Answer], account: PlatformAccount | None, **body: Any
    ) -> list[Answer]:
        """The reply's list of that name, which may be null or hold nulls."""
        shape = defstruct(name, [(name, list[item | None] | None)])  # type: ignore[valid-type]
        return list(filter(None, getattr(self._post(url, shape, account, **body), name) or ()))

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


CLIENT = Microsoft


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


def _entity(account: PlatformAccount, place: Ad) -> tuple[str, str, dict[str, str]]:
    """Its kind and ID, and the field that names its parent."""
    level, its_id = finest(place)
    if level is Level.AD:
        return "Ad", its_id, {"AdGroupId": place.group_id}
    if level is Level.GROUP:
        return "AdGroup", its_id, {"CampaignId": place.campaign_id}
    return "Campaign", its_id, {"AccountId": account.id}


def _simulation(landscape: _Landscape) -> Simulation | None:
    if not (landscape.start_date and landscape.end_date):
        return None
    first, last = (
        date(each.year, each.month, each.day) for each in (landscape.start_date, landscape.end_date)
    )
    points = sorted(
        SimulatedDay(*((total or 0) / ((last - first).days + 1) for total in astuple(point)))
        for point in landscape.campaign_bid_landscape_points or ()
    )
    varies = _SIMULATED.get(landscape.campaign_bid_landscape_type or "", "bids")
    return Simulation(landscape.campaign_id, varies, last, tuple(points))
