"""TikTok's Business API. Errors come in the body, mostly with status 200."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_UP, Decimal
from itertools import count
from math import ceil, nan
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from msgspec import Struct, field
from msgspec.structs import astuple

from app.connectors.connector import (
    AccessEnded,
    Connector,
    Row,
    as_parameters,
    batches,
    budget_unit,
    finest,
    parse,
    place_at,
    windows,
)
from app.connectors.http import RemoteError, Reply, Unavailable
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level
from app.records.results import Period
from app.records.sources import LiveBudget, PlatformAccount

API = "https://business-api.tiktok.com/open_api/v1.3"
PAGE_SIZE = 1_000
MOST_IDS = 100  # in one filter

# The metric that counts each, with its name and the metric for its value.
_CONVERSIONS = {
    "conversion": ("What each ad group optimises for", ""),
    "complete_payment": ("Purchases on the website", "total_complete_payment_rate"),  # a sum, not a rate
    "total_purchase": ("Purchases in the app", "total_purchase_value"),
    "onsite_shopping": ("Purchases in TikTok Shop", "total_onsite_shopping_value"),
    "app_install": ("App installs", ""),
}
_SHOP_ORDERS = ("conversion", "onsite_shopping")  # the choices under which GMV Max's orders count
_NOUNS = {Level.AD: "ad", Level.GROUP: "adgroup", Level.CAMPAIGN: "campaign"}
_AD_NAMES = ("campaign_name", "campaign_id", "adgroup_id", "adgroup_name", "ad_name")
_GMV_MAX = "GMV Max is changed in TikTok Ads Manager."
# What a minimum of one US dollar is in the currencies where it is not 1.
_MINIMUM_RATIOS = {
    4: "PLN",
    10: "BOB CNY CZK DKK EGP GTQ HKD HNL MOP MXN NIO NOK SEK THB TRY TWD UAH UYU ZAR",
    50: "PHP",
    100: "BDT DZD INR ISK JPY KES NGN PKR RUB",
    1_000: "CLP COP CRC KRW",
    10_000: "IDR PYG VND",
    100_000: "VEF",
}
_ABOVE_SPEND = Decimal("1.05")  # a budget that is in force at once must be so far above today's spend
_KINDS = {
    "BUDGET_MODE_DAY": BudgetKind.DAILY,
    "BUDGET_MODE_DYNAMIC_DAILY_BUDGET": BudgetKind.DAILY,
    "BUDGET_MODE_TOTAL": BudgetKind.LIFETIME,
}
_FIRST_SYSTEM_ERROR = 50000

Data = TypeVar("Data")


class _PageInfo(Struct):
    total_page: int
    total_number: int


class _Page(Struct, Generic[Data]):
    items: list[Data] = field(name="list")
    page_info: _PageInfo


class _Advertiser(Struct):
    advertiser_id: str
    name: str = ""
    currency: str = ""
    timezone: str = "UTC"


class _Holder(Struct):
    campaign_id: str
    campaign_name: str = ""
    adgroup_id: str = ""
    adgroup_name: str = ""
    budget: Decimal = Decimal(0)
    scheduled_budget: Decimal | None = None
    budget_mode: str = ""
    budget_optimize_on: bool | None = None
    operation_status: str = ""
    secondary_status: str = ""
    campaign_automation_type: str | None = None
    campaign_product_source: str | None = None
    product_source: str | None = None
    bid_type: str | None = None
    bid_price: Decimal | None = None
    conversion_bid_price: Decimal | None = None
    deep_bid_type: str | None = None
    roas_bid: Decimal | None = None
    schedule_type: str | None = None
    schedule_end_time: str | None = None  # in UTC, such as "2027-03-02 22:59:59"

    @property
    def is_smart_plus(self) -> bool:
        return self.campaign_automation_type == "UPGRADED_SMART_PLUS"


class _Shop(Struct):
    store_id: str
    is_gmv_max_available: bool = False


class _Shops(Struct):
    store_list: list[_Shop] | None = None


class _Result(Struct):
    dimensions: dict[str, str]  # a day is such as "2026-03-02 00:00:00"
    metrics: dict[str, Any]

    def figure(self, metric: str) -> float:
        """Return a metric's value, or zero for the dash that stands for no data."""
        return 0 if self.metrics[metric] in ("-", None) else float(self.metrics[metric])


class _CutShort(RemoteError):
    pass


class Tiktok(Connector):
    name = "TikTok"
    restated_days = 28
    corrects_at = 12
    how_to_connect = (
        "In TikTok API for Business, make an app with reporting and ads management, have the advertiser "
        "authorise it, and exchange the code for a token."
    )
    token_name = "Access token"
    ended_codes = (40102, 40104, 40105)
    limit_codes = (40016, 40100, 40132, 40133)
    blocked_seconds = 300

    @property
    def app(self) -> dict[str, str]:
        return {"app_id": self.credentials.client_id, "secret": self.credentials.client_secret}

    def consent_url(self, redirect_uri: str, state: str) -> str:
        query = {"app_id": self.credentials.client_id, "redirect_uri": redirect_uri, "state": state}
        return f"https://business-api.tiktok.com/portal/auth?{urlencode(query)}"

    def redeem(self, code: str, redirect_uri: str) -> None:
        reply = self.send("POST", f"{API}/oauth2/access_token/", json=self.app | {"auth_code": code})
        self.credentials = replace(self.credentials, token=self.decode(reply, str, "data.access_token"))

    def accounts(self) -> list[PlatformAccount]:
        allowed = self._get("oauth2/advertiser/get/", list[_Advertiser], "data.list", **self.app)
        accounts = []
        for ids in batches([each.advertiser_id for each in allowed], MOST_IDS):
            query = {"advertiser_ids": ids, "fields": _Advertiser.__struct_fields__}
            for each in self._get("advertiser/info/", list[_Advertiser], "data.list", **query):
                its_id, name, currency, time_zone = astuple(each)
                accounts.append(PlatformAccount(its_id, name, currency, time_zone, budget_unit(currency)))
        return accounts

    def conversions(self) -> dict[str, str]:
        return {metric: name for metric, (name, _) in _CONVERSIONS.items()}

    def holders(self, campaign_ids: Sequence[str]) -> Iterator[LiveBudget]:
        filtering: dict[str, Any] = {"primary_status": "STATUS_ALL"}
        if 0 < len(campaign_ids) <= MOST_IDS:
            filtering["campaign_ids"] = campaign_ids
        campaigns, groups = self._list("campaign/get/", _Holder, filtering=filtering), defaultdict(list)
        for group in self._list("adgroup/get/", _Holder, filtering=filtering):
            groups[group.campaign_id].append(group)
        for campaign in campaigns:
            inside = groups[campaign.campaign_id]
            if campaign.budget_optimize_on:
                yield _budget(self.account, campaign, campaign, inside)
            else:
                yield from (_budget(self.account, group, campaign, [group]) for group in inside)
        is_complete = campaign_ids and {each.campaign_id for each in campaigns} >= set(campaign_ids)
        if not is_complete and self._shops():
            kinds = {"gmv_max_promotion_types": ["PRODUCT_GMV_MAX", "LIVE_GMV_MAX"]}
            for each in self._list("gmv_max/campaign/get/", _Holder, filtering=kinds, page_size=100):
                yield replace(_budget(self.account, each, each, []), by_hand=_GMV_MAX)

    def rows(self, campaign_ids: Sequence[str], days: Period, by_ad: bool) -> Iterator[Row]:
        counted, value = self.selection.conversion, _CONVERSIONS[self.selection.conversion][1]
        level, names = (Level.AD, _AD_NAMES) if by_ad else (Level.CAMPAIGN, ("campaign_name",))
        figures = ("impressions", "clicks", counted, "spend", value)
        for window in windows(days, 30):  # the most that a daily report may span
            results = self._report(window, level, [*names, *filter(None, figures)], campaign_ids)
            rows = [self._row(each, *figures) for each in results]
            if not by_ad:
                reported = {row.ad.campaign_id for row in rows if row.spend}
                rows += (row for row in self._gmv_max(window) if row.ad.campaign_id not in reported)
            # TikTok also lists what did not run.
            yield from (row for row in rows if any(figure > 0 for figure in row.figures))

    def _report(
        self, days: Period, level: Level, metrics: list[str], campaign_ids: Sequence[str]
    ) -> list[_Result]:
        """Read a report. One that is cut short, at 20,000 ads, is asked for in halves, by campaign."""
        noun = _NOUNS[level]
        filters = [
            {"field_name": name, "filter_type": "IN", "filter_value": json.dumps(values)}
            for name, values in {f"{noun}_status": ["STATUS_ALL"], "campaign_ids": campaign_ids}.items()
            if values
        ]
        query = {"report_type": "BASIC", "data_level": f"AUCTION_{noun.upper()}", "filtering": filters}
        try:
            if len(campaign_ids) <= MOST_IDS:
                return self._daily("report/integrated/get/", noun, days, metrics=metrics, **query)
        except _CutShort:
            campaign_ids = campaign_ids or sorted({each.place.campaign_id for each in self.holders(())})
            if len(campaign_ids) < 2:
                raise
        halves = batches(campaign_ids, min(MOST_IDS, ceil(len(campaign_ids) / 2)))
        return [result for half in halves for result in self._report(days, level, metrics, half)]

    def _gmv_max(self, days: Period) -> Iterator[Row]:
        """List the results of GMV Max campaigns, which have a report of their own for each shop."""
        counted = "orders" if self.selection.conversion in _SHOP_ORDERS else ""
        value = "gross_revenue" if counted and _CONVERSIONS[self.selection.conversion][1] else ""
        metrics = ["campaign_name", "cost", "orders", "gross_revenue"]
        query = {"metrics": metrics, "filtering": {"campaign_statuses": ["STATUS_ALL"]}}
        for shop_id in self._shops():
            for result in self._daily("gmv_max/report/get/", "campaign", days, store_ids=[shop_id], **query):
                yield self._row(result, "", "", counted, "cost", value)

    def _daily(self, path: str, noun: str, days: Period, **query: Any) -> list[_Result]:
        span = {"start_date": str(days.start), "end_date": str(days.end)}
        return self._list(path, _Result, dimensions=[f"{noun}_id", "stat_time_day"], **span, **query)

    def _shops(self) -> list[str]:
        try:
            shops = self._get("gmv_max/store/list/", _Shops, "data", advertiser_id=self.account.id)
        except (AccessEnded, Unavailable):
            raise
        except RemoteError:
            self.notes.append("The token may not read TikTok Shop, so any GMV Max spend is missing.")
            return []
        return [shop.store_id for shop in shops.store_list or () if shop.is_gmv_max_available]

    def _row(self, result: _Result, *metrics: str) -> Row:
        """Make a row from the metrics named for its five figures. An empty name leaves a figure unknown."""
        told = result.metrics | result.dimensions
        nouns = ("campaign", "adgroup", "ad") if "ad_id" in told else ("campaign",)
        try:
            ad = place_at(*(str(told[f"{noun}_{part}"]) for noun in nouns for part in ("id", "name")))
            figures = (result.figure(each) if each else nan for each in metrics)
            return Row(ad, date.fromisoformat(told["stat_time_day"][:10]), *figures)
        except (KeyError, TypeError, ValueError):
            raise self.unreadable() from None

    def lowest(self, budget: LiveBudget) -> Decimal:
        account, minimum = self.account, super().lowest(budget)
        if budget.changes_at_midnight:
            return minimum
        today = self._report(Period.of_days(account.today()), budget.level, ["spend"], budget.campaign_ids)
        spend = sum(each.figure("spend") for each in today if budget.id in each.dimensions.values())
        return max(minimum, (Decimal(str(spend)) * _ABOVE_SPEND).quantize(account.budget_unit, ROUND_UP))

    def write(self, budget: LiveBudget, amount: Decimal) -> None:
        """Set a budget. An ordinary ad group's is scheduled, as `adgroup/update/` resets its settings."""
        if budget.level is Level.GROUP:
            form = "scheduled_budget" if budget.changes_at_midnight else "budget"
            change = {form: [{"adgroup_id": budget.id, form: float(amount)}]}
            self._post("adgroup/budget/update/", budget.is_smart_plus, **change)
        else:
            self._post("campaign/update/", budget.is_smart_plus, campaign_id=budget.id, budget=float(amount))

    def switch(self, place: Ad, on: bool) -> None:
        level, its_id = finest(place)
        is_smart_plus = any(each.is_smart_plus for each in self._find(Level.CAMPAIGN, place.campaign_id))
        if is_smart_plus and level is Level.AD:  # its reports are by creative, which is not what is switched
            raise RemoteError("An ad of a Smart+ campaign is paused in TikTok Ads Manager.")
        change = {f"{_NOUNS[level]}_ids": [its_id], "operation_status": "ENABLE" if on else "DISABLE"}
        self._post(f"{_NOUNS[level]}/status/update/", is_smart_plus, **change)

    def is_on(self, place: Ad) -> bool | None:
        found = self._find(*finest(place))
        return found[0].operation_status == "ENABLE" if found else None

    def _find(self, level: Level, its_id: str) -> list[_Holder]:
        return self._list(f"{_NOUNS[level]}/get/", _Holder, filtering={f"{_NOUNS[level]}_ids": [its_id]})

    def _post(self, path: str, is_smart_plus: bool, **body: Any) -> None:
        url = f"{API}/smart_plus/{path}" if is_smart_plus else f"{API}/{path}"
        self.call("POST", url, int, "code", writes=True, json={"advertiser_id": self.account.id, **body})

    def _list(self, path: str, item: type[Data], **query: Any) -> list[Data]:
        query = {"advertiser_id": self.account.id, "page_size": PAGE_SIZE} | query
        items: list[Data] = []
        for number in count(1):
            page = self._get(path, _Page[item], "data", page=number, **query)  # type: ignore[valid-type]
            items += page.items
            if number >= page.page_info.total_page:
                break
        if len(items) != page.page_info.total_number:
            raise self.unreadable()
        return items

    def _get(self, path: str, data: type[Data], at: str, **query: Any) -> Data:
        return self.call("GET", f"{API}/{path}", data, at, params=as_parameters(query))

    def headers(self) -> dict[str, str]:
        return {"Access-Token": self.credentials.token}

    def check(self, reply: Reply) -> None:
        if code := parse(reply.body, int, "code"):
            raise self.error(code, parse(reply.body, str, "message") or "", code >= _FIRST_SYSTEM_ERROR)
        if reply.headers.get("X-Tt-Ads-Throttle"):
            raise _CutShort(
                "TikTok cut its report short, as a campaign has over 20,000 ads. Import files instead."
            )


def _budget(
    account: PlatformAccount, holder: _Holder, campaign: _Holder, groups: list[_Holder]
) -> LiveBudget:
    """Describe the budget of a campaign or an ad group. The `groups` that it pays for all bid alike."""
    is_group = holder is not campaign
    is_paused = "DISABLE" in (holder.operation_status, campaign.operation_status)
    has_ended = holder.secondary_status.endswith(("DELETE", "TIME_DONE"))
    is_capped = is_group and _KINDS.get(campaign.budget_mode) is BudgetKind.DAILY
    return LiveBudget(
        place_at(campaign.campaign_id, campaign.campaign_name, holder.adgroup_id, holder.adgroup_name),
        _KINDS.get(holder.budget_mode, BudgetKind.UNKNOWN),
        Delivery.ENDED if has_ended else Delivery.PAUSED if is_paused else Delivery.ACTIVE,
        holder.budget,
        changes_at_midnight=is_group and not campaign.is_smart_plus,
        scheduled=holder.scheduled_budget or None,
        is_smart_plus=campaign.is_smart_plus,
        bidding=_bidding(groups[0]) if groups else None,
        ends_on=_last_day(groups, account.time_zone),
        minimum=_minimum(holder, is_group, account.currency),
        maximum=campaign.budget if is_capped else None,
    )


def _last_day(groups: list[_Holder], time_zone: str) -> date | None:
    """Return the day on which the last of the groups ends. TikTok's times ignore summer time."""
    ends = [each.schedule_end_time for each in groups if each.schedule_type == "SCHEDULE_START_END"]
    if not groups or len(ends) < len(groups) or not all(ends):
        return None
    end = datetime.fromisoformat(max(map(str, ends))).replace(tzinfo=UTC).astimezone(ZoneInfo(time_zone))
    return (end - (end.dst() or timedelta()) - timedelta(seconds=1)).date()


def _minimum(holder: _Holder, is_group: bool, currency: str) -> Decimal | None:
    """Return TikTok's usual minimum, or the present budget if Simplified Mode has allowed a lower one."""
    is_shop = (holder.product_source or holder.campaign_product_source) in ("STORE", "SHOWCASE")
    ratio = next((ratio for ratio, codes in _MINIMUM_RATIOS.items() if currency in codes.split()), 1)
    return min(Decimal(ratio * (10 if is_shop else 20 if is_group else 50)), holder.budget) or None


def _bidding(group: _Holder) -> Bidding | None:
    if group.deep_bid_type == "VO_MIN_ROAS" and group.roas_bid:
        return Bidding(BidStrategy.TARGET_ROAS, group.roas_bid)
    if group.bid_type != "BID_TYPE_CUSTOM":
        return Bidding(BidStrategy.MAXIMISE) if group.bid_type else None
    if group.conversion_bid_price:
        return Bidding(BidStrategy.TARGET_CPA, group.conversion_bid_price)
    return Bidding(BidStrategy.BID_CAP, group.bid_price or None)
