"""TikTok's Business API. Errors come in the body, mostly with status 200."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from math import nan
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from msgspec import Struct, field

from app.connectors.connector import Connector, Row, budget_unit, parse, whole_campaign, windows
from app.connectors.http import RemoteError, Reply
from app.records.ads import Ad, BudgetKind, Delivery, Level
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
_NAMES = ("ad_name", "adgroup_id", "adgroup_name", "campaign_id", "campaign_name")
_KINDS = {
    "BUDGET_MODE_DAY": BudgetKind.DAILY,
    "BUDGET_MODE_DYNAMIC_DAILY_BUDGET": BudgetKind.DAILY,
    "BUDGET_MODE_TOTAL": BudgetKind.LIFETIME,
}
_ENDED_TOKEN = (40102, 40104, 40105)
_RATE_LIMITS = (40016, 40100, 40132)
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


class _Dimensions(Struct):
    ad_id: str
    stat_time_day: str  # such as "2026-03-02 00:00:00"


class _Result(Struct):
    dimensions: _Dimensions
    metrics: dict[str, Any]


class TikTok(Connector):
    name = channel = "TikTok"
    restated_days = 28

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
            for at in range(0, len(ids), MOST_IDS)
            for each in self._get(
                "advertiser/info/",
                _Listing[_Advertiser],
                advertiser_ids=ids[at : at + MOST_IDS],
                fields=_Advertiser.__struct_fields__,
            ).items
        ]

    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        return {metric: name for metric, (name, _) in _CONVERSIONS.items()}

    def budgets(self, account: PlatformAccount, campaign_ids: Sequence[str] = ()) -> list[LiveBudget]:
        filtering: dict[str, Any] = {"primary_status": "STATUS_ALL"}
        if 0 < len(campaign_ids) <= MOST_IDS:
            filtering["campaign_ids"] = campaign_ids
        campaigns = {
            each.campaign_id: each
            for each in self._list("campaign/get/", _Holder, account, filtering=filtering)
        }
        found = [_budget(each, each) for each in campaigns.values() if each.budget_optimize_on]
        for group in self._list("adgroup/get/", _Holder, account, filtering=filtering):
            if (campaign := campaigns.get(group.campaign_id)) and not campaign.budget_optimize_on:
                found.append(_budget(group, campaign))
        return found

    def rows(self, selection: Selection, first: date, last: date) -> Iterator[Row]:
        counted, value = selection.conversion, _CONVERSIONS[selection.conversion][1]
        for start, end in windows(first, last, 30):  # the most that a daily report may span
            for result in self._list(
                "report/integrated/get/",
                _Result,
                selection.account,
                report_type="BASIC",
                data_level="AUCTION_AD",
                dimensions=["ad_id", "stat_time_day"],
                metrics=[*_NAMES, "impressions", "clicks", "spend", *filter(None, (counted, value))],
                start_date=str(start),
                end_date=str(end),
                filtering=[
                    {"field_name": "ad_status", "filter_type": "IN", "filter_value": '["STATUS_ALL"]'}
                ],
            ):
                try:
                    row = _row(result, counted, value)
                except (KeyError, TypeError, ValueError):
                    raise self.unreadable() from None
                # TikTok also lists ads that did not run.
                if row.impressions or row.clicks or row.spend or row.conversions:
                    yield row

    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        """An ad group's daily budget is only scheduled: `adgroup/update/` would reset its settings."""
        body: dict[str, Any] = {"advertiser_id": account.id}
        if budget.level is Level.GROUP:
            path = "adgroup/budget/update/"
            body["scheduled_budget"] = [{"adgroup_id": budget.id, "scheduled_budget": float(amount)}]
        else:
            path = "campaign/update/"
            body |= {"campaign_id": budget.id, "budget": float(amount)}
        url = f"{API}/smart_plus/{path}" if budget.is_smart_plus else f"{API}/{path}"
        self.call("POST", url, _Outcome, writes=True, json=body)

    def _list(self, path: str, item: type[Data], account: PlatformAccount, **query: Any) -> list[Data]:
        query |= {"advertiser_id": account.id, "page_size": PAGE_SIZE}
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
            raise RemoteError(
                "TikTok cut its report short, as the account has over 20,000 ads. Import files instead."
            )


def _budget(holder: _Holder, campaign: _Holder) -> LiveBudget:
    place, is_group = whole_campaign(campaign.campaign_name, campaign.campaign_id), holder is not campaign
    if is_group:
        place = replace(
            place, name=holder.adgroup_name, group=holder.adgroup_name, group_id=holder.adgroup_id
        )
    delivery = (
        Delivery.PAUSED
        if "DISABLE" in (holder.operation_status, campaign.operation_status)
        else Delivery.ACTIVE
    )
    return LiveBudget(
        Level.GROUP if is_group else Level.CAMPAIGN,
        place,
        _KINDS.get(holder.budget_mode, BudgetKind.UNKNOWN),
        Delivery.ENDED if holder.secondary_status.endswith(("DELETE", "TIME_DONE")) else delivery,
        holder.budget,
        changes_at_midnight=is_group,
        scheduled=holder.scheduled_budget or None,
        is_smart_plus=campaign.campaign_automation_type == "UPGRADED_SMART_PLUS",
    )


def _row(result: _Result, counted: str, value: str) -> Row:
    metrics = result.metrics
    name, group_id, group, campaign_id, campaign = (str(metrics[each]) for each in _NAMES)
    ad = Ad(name, "", campaign, group, result.dimensions.ad_id, group_id, campaign_id)
    day = date.fromisoformat(result.dimensions.stat_time_day[:10])
    figures = (float(metrics[each]) for each in ("impressions", "clicks", counted, "spend"))
    return Row(ad, day, *figures)._replace(revenue=float(metrics[value]) if value else nan)
