"""TikTok's Business API. Errors come in the body, mostly with status 200."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_UP, Decimal
from math import ceil, nan
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from app.connectors.connector import (
    AccessEnded,
    Connector,
    Row,
    batches,
    budget_unit,
    finest,
    parse,
    whole_campaign,
    windows,
)
from app.connectors.http import RemoteError, Reply, Unavailable
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level
from app.records.results import Period
from app.records.sources import LiveBudget, PlatformAccount, Selection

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
_ENDED_TOKEN = (40102, 40104, 40105)
_RATE_LIMITS = (40016, 40100, 40132, 40133)
_BLOCKED_SECONDS = 300
_FIRST_SYSTEM_ERROR = 50000

Data = TypeVar("Data")


class _Outcome(Struct):
    code: int
    message: str = ""


class _Answer(Struct, Generic[Data]):
    data: Data


class _PageInfo(Struct):
    total_page: int
    total_number: int


class _Listing(Struct, Generic[Data]):
    items: list[Data] = field(name="list")


class _Page(_Listing[Data], Generic[Data]):
    page_info: _PageInfo


class _Token(Struct):
    access_token: str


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
        """A metric without data is a dash."""
        return 0 if self.metrics[metric] in ("-", None) else float(self.metrics[metric])


class _CutShort(RemoteError):
    pass


class TikTok(Connector):
    name = channel = "TikTok"
    restated_days = 28
    corrects_at = 12
    how_to_connect = (
        "In TikTok API for Business, make an app with reporting and ads management, have the advertiser "
        "authorise it, and exchange the code for a token."
    )

    def consent_url(self, redirect_uri: str, state: str) -> str:
        query = {"app_id": self.credentials.client_id, "redirect_uri": redirect_uri, "state": state}
        return f"https://business-api.tiktok.com/portal/auth?{urlencode(query)}"

    def redeem(self, code: str, redirect_uri: str) -> None:
        reply = self.send("POST", f"{API}/oauth2/access_token/", json=self._app() | {"auth_code": code})
        self.credentials = replace(
            self.credentials, token=self.decode(reply, _Answer[_Token]).data.access_token
        )

    def _app(self) -> dict[str, str]:
        return {"app_id": self.credentials.client_id, "secret": self.credentials.client_secret}

    def accounts(self) -> list[PlatformAccount]:
        allowed = self._get("oauth2/advertiser/get/", _Listing[_Advertiser], **self._app()).items
        ids = [each.advertiser_id for each in allowed]
        return [
            PlatformAccount(
                each.advertiser_id, each.name, each.currency, each.timezone, budget_unit(each.currency)
            )
            for batch in batches(ids, MOST_IDS)
            for each in self._get(
                "advertiser/info/",
                _Listing[_Advertiser],
                advertiser_ids=batch,
                fields=_Advertiser.__struct_fields__,
            ).items
        ]

    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        return {metric: name for metric, (name, _) in _CONVERSIONS.items()}

    def holders(self, account: PlatformAccount, campaign_ids: Sequence[str]) -> Iterator[LiveBudget]:
        filtering: dict[str, Any] = {"primary_status": "STATUS_ALL"}
        if 0 < len(campaign_ids) <= MOST_IDS:
            filtering["campaign_ids"] = campaign_ids
        campaigns = {
            each.campaign_id: each
            for each in self._list("campaign/get/", _Holder, account, filtering=filtering)
        }
        groups = defaultdict(list)
        for group in self._list("adgroup/get/", _Holder, account, filtering=filtering):
            groups[group.campaign_id].append(group)
        for campaign in campaigns.values():
            inside = groups[campaign.campaign_id]
            if campaign.budget_optimize_on:
                yield _budget(account, campaign, campaign, inside)
            else:
                yield from (_budget(account, group, campaign, [group]) for group in inside)
        if (campaign_ids and campaigns.keys() >= set(campaign_ids)) or not self._shops(account):
            return
        kinds = {"gmv_max_promotion_types": ["PRODUCT_GMV_MAX", "LIVE_GMV_MAX"]}
        for each in self._list("gmv_max/campaign/get/", _Holder, account, filtering=kinds, page_size=100):
            yield replace(
                _budget(account, each, each, []), by_hand="GMV Max is changed in TikTok Ads Manager."
            )

    def rows(self, selection: Selection, days: Period, by_ad: bool) -> Iterator[Row]:
        counted, value = selection.conversion, _CONVERSIONS[selection.conversion][1]
        names = [
            "campaign_name",
            *(("campaign_id", "adgroup_id", "adgroup_name", "ad_name") if by_ad else ()),
        ]
        metrics = [*names, "impressions", "clicks", "spend", *filter(None, (counted, value))]
        level = Level.AD if by_ad else Level.CAMPAIGN
        for window in windows(days, 30):  # the most that a daily report may span
            results = self._report(selection.account, window, level, metrics, selection.campaign_ids)
            rows = [self._row(each, "impressions", "clicks", counted, "spend", value) for each in results]
            if not by_ad:
                rows += self._gmv_max(selection, window, {row.ad.campaign_id for row in rows if row.spend})
            # TikTok also lists what did not run.
            yield from (row for row in rows if any(figure > 0 for figure in row.figures))

    def _report(
        self,
        account: PlatformAccount,
        days: Period,
        level: Level,
        metrics: list[str],
        campaign_ids: Sequence[str],
    ) -> list[_Result]:
        """A report on over 20,000 ads is cut short, and then asked for in halves, by campaign."""
        filters = {f"{_NOUNS[level]}_status": ["STATUS_ALL"], "campaign_ids": campaign_ids}
        try:
            if len(campaign_ids) <= MOST_IDS:
                return self._list(
                    "report/integrated/get/",
                    _Result,
                    account,
                    report_type="BASIC",
                    data_level=f"AUCTION_{_NOUNS[level].upper()}",
                    dimensions=[f"{_NOUNS[level]}_id", "stat_time_day"],
                    metrics=metrics,
                    start_date=str(days.start),
                    end_date=str(days.end),
                    filtering=[
                        {"field_name": name, "filter_type": "IN", "filter_value": json.dumps(values)}
                        for name, values in filters.items()
                        if values
                    ],
                )
        except _CutShort:
            campaign_ids = campaign_ids or sorted(
                {each.place.campaign_id for each in self.holders(account, ())}
            )
            if len(campaign_ids) < 2:
                raise
        halves = batches(campaign_ids, min(MOST_IDS, ceil(len(campaign_ids) / 2)))
        return [result for half in halves for result in self._report(account, days, level, metrics, half)]

    def _gmv_max(self, selection: Selection, days: Period, reported: set[str]) -> Iterator[Row]:
        """These campaigns have a report of their own, for each shop."""
        counted = "orders" if selection.conversion in _SHOP_ORDERS else ""
        value = "gross_revenue" if counted and _CONVERSIONS[selection.conversion][1] else ""
        for shop_id in self._shops(selection.account):
            for result in self._list(
                "gmv_max/report/get/",
                _Result,
                selection.account,
                store_ids=[shop_id],
                dimensions=["campaign_id", "stat_time_day"],
                metrics=["campaign_name", "cost", "orders", "gross_revenue"],
                start_date=str(days.start),
                end_date=str(days.end),
                filtering={"campaign_statuses": ["STATUS_ALL"]},
            ):
                if (row := self._row(result, "", "", counted, "cost", value)).ad.campaign_id not in reported:
                    yield row

    def _shops(self, account: PlatformAccount) -> list[str]:
        try:
            shops = self._get("gmv_max/store/list/", _Shops, advertiser_id=account.id).store_list or ()
        except (AccessEnded, Unavailable):
            raise
        except RemoteError:
            self.notes.append("The token may not read TikTok Shop, so any GMV Max spend is missing.")
            return []
        return [shop.store_id for shop in shops if shop.is_gmv_max_available]

    def _row(self, result: _Result, *metrics: str) -> Row:
        """The metrics are those for a row's figures, each empty where the report has none."""
        told = result.metrics | result.dimensions
        try:
            ad = whole_campaign(str(told["campaign_name"]), str(told["campaign_id"]))
            if "ad_id" in told:
                name, group, ad_id, group_id = (
                    str(told[each]) for each in ("ad_name", "adgroup_name", "ad_id", "adgroup_id")
                )
                ad = Ad(name, "", ad.campaign, group, ad_id, group_id, ad.campaign_id)
            figures = (result.figure(each) if each else nan for each in metrics)
            return Row(ad, date.fromisoformat(told["stat_time_day"][:10]), *figures)
        except (KeyError, TypeError, ValueError):
            raise self.unreadable() from None

    def lowest(self, account: PlatformAccount, budget: LiveBudget) -> Decimal:
        minimum = super().lowest(account, budget)
        if budget.changes_at_midnight:
            return minimum
        today = self._report(
            account, Period.of_days(account.today()), budget.level, ["spend"], [budget.place.campaign_id]
        )
        spend = sum(each.figure("spend") for each in today if budget.id in each.dimensions.values())
        return max(minimum, (Decimal(str(spend)) * _ABOVE_SPEND).quantize(account.budget_unit, ROUND_UP))

    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        """An ordinary ad group's budget is only scheduled: `adgroup/update/` would reset its settings."""
        if budget.level is Level.GROUP:
            form = "scheduled_budget" if budget.changes_at_midnight else "budget"
            change = {form: [{"adgroup_id": budget.id, form: float(amount)}]}
            self._post(account, "adgroup/budget/update/", budget.is_smart_plus, **change)
        else:
            self._post(
                account, "campaign/update/", budget.is_smart_plus, campaign_id=budget.id, budget=float(amount)
            )

    def switch(self, account: PlatformAccount, place: Ad, on: bool) -> None:
        level, its_id = finest(place)
        campaign = self._find(account, Level.CAMPAIGN, place.campaign_id)
        is_smart_plus = bool(campaign and campaign.is_smart_plus)
        if is_smart_plus and level is Level.AD:  # its reports are by creative, which is not what is switched
            raise RemoteError("An ad of a Smart+ campaign is paused in TikTok Ads Manager.")
        change = {f"{_NOUNS[level]}_ids": [its_id], "operation_status": "ENABLE" if on else "DISABLE"}
        self._post(account, f"{_NOUNS[level]}/status/update/", is_smart_plus, **change)

    def is_on(self, account: PlatformAccount, place: Ad) -> bool | None:
        found = self._find(account, *finest(place))
        return found.operation_status == "ENABLE" if found else None

    def _find(self, account: PlatformAccount, level: Level, its_id: str) -> _Holder | None:
        noun = _NOUNS[level]
        return next(
            iter(self._list(f"{noun}/get/", _Holder, account, filtering={f"{noun}_ids": [its_id]})), None
        )

    def _post(self, account: PlatformAccount, path: str, is_smart_plus: bool, **body: Any) -> None:
        url = f"{API}/smart_plus/{path}" if is_smart_plus else f"{API}/{path}"
        self.call("POST", url, _Outcome, writes=True, json={"advertiser_id": account.id, **body})

    def _list(self, path: str, item: type[Data], account: PlatformAccount, **query: Any) -> list[Data]:
        query = {"advertiser_id": account.id, "page_size": PAGE_SIZE} | query
        items: list[Data] = []
        number, page_info = 0, _PageInfo(total_page=1, total_number=0)
        while number < page_info.total_page:
            number += 1
            page = self._get(path, _Page[item], page=number, **query)  # type: ignore[valid-type]
            items += page.items
            page_info = page.page_info
        if len(items) != page_info.total_number:
            raise self.unreadable()
        return items

    def _get(self, path: str, data: type[Data], **query: Any) -> Data:
        params = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in query.items()
        }
        return self.call("GET", f"{API}/{path}", _Answer[data], params=params).data  # type: ignore[valid-type]

    def headers(self, account: PlatformAccount | None) -> dict[str, str]:
        return {"Access-Token": self.credentials.token}

    def check(self, reply: Reply) -> None:
        outcome = parse(reply, _Outcome) or _Outcome(0)
        if outcome.code in _ENDED_TOKEN:
            raise self.ended()
        if outcome.code in _RATE_LIMITS:
            raise self.throttled(_BLOCKED_SECONDS)
        if outcome.code:
            raise (self.fault if outcome.code >= _FIRST_SYSTEM_ERROR else self.refusal)(outcome.message)
        if reply.headers.get("X-Tt-Ads-Throttle"):
            raise _CutShort(
                "TikTok cut its report short, as a campaign has over 20,000 ads. Import files instead."
            )


CLIENT = TikTok


def _budget(
    account: PlatformAccount, holder: _Holder, campaign: _Holder, groups: list[_Holder]
) -> LiveBudget:
    """`groups` are those that it pays for, which must all bid alike."""
    place, is_group = whole_campaign(campaign.campaign_name, campaign.campaign_id), holder is not campaign
    if is_group:
        place = replace(
            place, name=holder.adgroup_name, group=holder.adgroup_name, group_id=holder.adgroup_id
        )
    is_paused = "DISABLE" in (holder.operation_status, campaign.operation_status)
    has_ended = holder.secondary_status.endswith(("DELETE", "TIME_DONE"))
    is_capped = is_group and _KINDS.get(campaign.budget_mode) is BudgetKind.DAILY
    return LiveBudget(
        Level.GROUP if is_group else Level.CAMPAIGN,
        place,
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
    """A group that runs for ever has an end time too. TikTok's times leave summer time aside."""
    ends = [each.schedule_end_time for each in groups if each.schedule_type == "SCHEDULE_START_END"]
    if not groups or len(ends) < len(groups) or not all(ends):
        return None
    end = datetime.fromisoformat(max(map(str, ends))).replace(tzinfo=UTC).astimezone(ZoneInfo(time_zone))
    return (end - (end.dst() or timedelta()) - timedelta(seconds=1)).date()


def _minimum(holder: _Holder, is_group: bool, currency: str) -> Decimal | None:
    """A budget that is lower already was made in Simplified Mode, whose minimums the API does not tell."""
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
