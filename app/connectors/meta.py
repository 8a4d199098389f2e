"""Meta's Marketing API."""

import hmac
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from app.connectors.connector import Connector, Row, budget_unit, finest, parse, unless_over, whole_campaign
from app.connectors.http import RemoteError, Reply, TimedOut
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level, best_delivery
from app.records.results import Period
from app.records.sources import LiveBudget, PlatformAccount, Selection

VERSION = "v27.0"
GRAPH = f"https://graph.facebook.com/{VERSION}"
PAGE_SIZE, SMALLEST_PAGE = 1_000, 10

# One type for each event: `purchase`, `omni_purchase` and the pixel's own type count the same sales.
_CONVERSIONS = {
    "omni_purchase": "Purchases",
    "lead": "Leads",
    "omni_complete_registration": "Registrations",
    "omni_initiated_checkout": "Checkouts started",
    "omni_add_to_cart": "Adds to cart",
    "omni_app_install": "App installs",
    "onsite_conversion.messaging_conversation_started_7d": "Conversations started",
    "landing_page_view": "Landing page views",
    "subscribe_total": "Subscriptions",
    "start_trial_total": "Trials started",
    "contact_total": "Contacts",
    "schedule_total": "Appointments scheduled",
    "submit_application_total": "Applications submitted",
}
# Unless every status is named, the spend of archived and deleted ads is left out.
_AD_STATUSES = [
    *("ACTIVE", "ADSET_PAUSED", "ARCHIVED", "CAMPAIGN_PAUSED", "DELETED", "DISAPPROVED", "IN_PROCESS"),
    *("PAUSED", "PENDING_BILLING_INFO", "PENDING_REVIEW", "PREAPPROVED", "WITH_ISSUES"),
]
_CAMPAIGN_STATUSES = ["ACTIVE", "IN_PROCESS", "PAUSED", "WITH_ISSUES"]  # an account can have 100,000 archived
_DELIVERY = {
    "PAUSED": Delivery.PAUSED,
    "CAMPAIGN_PAUSED": Delivery.PAUSED,
    "ARCHIVED": Delivery.ENDED,
    "DELETED": Delivery.ENDED,
}
_ENDED_TOKEN = (102, 190)
_RATE_LIMITS = (4, 17, 32, 613, 80000, 80004)
_BLOCKED_SECONDS = 300  # how long a new app is blocked, unless a header says otherwise
_TOO_MUCH_DATA = (1487534, 1504018, 1504038)  # subcodes: too many rows, and two kinds of timeout
_STRATEGIES = {
    "LOWEST_COST_WITHOUT_CAP": BidStrategy.MAXIMISE,
    "COST_CAP": BidStrategy.TARGET_CPA,
    "LOWEST_COST_WITH_BID_CAP": BidStrategy.BID_CAP,
    "LOWEST_COST_WITH_MIN_ROAS": BidStrategy.TARGET_ROAS,
}
_OLD_ADVANTAGE_PLUS = ("AUTOMATED_SHOPPING_ADS", "SMART_APP_PROMOTION")
_FROZEN = "Meta lets no app change an old Advantage+ shopping or app campaign. Change it in Ads Manager."

Item = TypeVar("Item", bound=Struct)


class _Account(Struct):
    account_id: str
    currency: str
    timezone_name: str
    name: str = ""
    min_daily_budget: int = 0


class _Named(Struct):
    id: str
    name: str = ""


class _Holder(Struct):
    id: str
    name: str
    effective_status: str
    daily_budget: int = 0
    lifetime_budget: int = 0
    bid_strategy: str = ""


class _Campaign(_Holder):
    stop_time: datetime | None = None
    smart_promotion_type: str = ""


class _AdSet(_Holder, kw_only=True):
    campaign_id: str
    end_time: datetime | None = None
    bid_amount: int = 0
    bid_constraints: dict[str, Any] = {}


class _Switch(Struct):
    status: str


class _Action(Struct):
    action_type: str
    value: float = 0


class _Total(Struct):
    date_start: date
    campaign_id: str
    campaign_name: str = ""
    impressions: float = 0
    inline_link_clicks: float = 0
    spend: float = 0
    actions: tuple[_Action, ...] = ()
    action_values: tuple[_Action, ...] = ()
    conversions: tuple[_Action, ...] = ()  # the only place for the events whose type ends in `_total`
    conversion_values: tuple[_Action, ...] = ()


class _Insight(_Total, kw_only=True):
    adset_id: str
    ad_id: str
    adset_name: str = ""
    ad_name: str = ""


class _Ordered(Struct):
    report_run_id: str | int


class _ReportRun(Struct):
    async_status: str


class _Paging(Struct):
    cursors: dict[str, str] = {}
    next: str = ""


class _Page(Struct, Generic[Item]):
    data: list[Item]
    paging: _Paging = field(default_factory=_Paging)


class _Token(Struct):
    access_token: str
    expires_in: int = 0


class _Written(Struct):
    success: bool


class _Error(Struct):
    code: int = 0
    error_subcode: int = 0
    message: str = ""
    error_user_msg: str = ""
    is_transient: bool = False


class _Failed(Struct):
    error: _Error


class _Usage(Struct):
    estimated_time_to_regain_access: float = 0  # minutes


class _TooMuchData(RemoteError):
    def __init__(self) -> None:
        super().__init__("Meta finds even one day of this account too large. Choose fewer campaigns.")


class Meta(Connector):
    name = channel = "Meta"
    restated_days = 28
    how_to_connect = (
        "In Business settings, add a system user, assign it the ad accounts, and generate a token with "
        "ads_read, and ads_management to apply plans."
    )
    needs, may_need = ("token",), ("client_secret",)
    lists_ended = False
    orders_reports = False  # once the account has proved too large to be answered at once

    def consent_url(self, redirect_uri: str, state: str) -> str:
        query = {"client_id": self.credentials.client_id, "redirect_uri": redirect_uri, "state": state}
        query["scope"] = "ads_read,ads_management"
        return f"https://www.facebook.com/{VERSION}/dialog/oauth?{urlencode(query)}"

    def redeem(self, code: str, redirect_uri: str) -> None:
        brief = self._token(code=code, redirect_uri=redirect_uri)
        lasting = self._token(grant_type="fb_exchange_token", fb_exchange_token=brief.access_token)
        expires_at = datetime.now(UTC) + timedelta(seconds=lasting.expires_in) if lasting.expires_in else None
        self.credentials = replace(self.credentials, token=lasting.access_token, expires_at=expires_at)

    def _token(self, **query: str) -> _Token:
        query |= {"client_id": self.credentials.client_id, "client_secret": self.credentials.client_secret}
        return self.decode(self.send("GET", f"{GRAPH}/oauth/access_token", params=query), _Token)

    def accounts(self) -> list[PlatformAccount]:
        return [
            PlatformAccount(
                each.account_id,
                each.name,
                each.currency,
                each.timezone_name,
                budget_unit(each.currency),
                lowest_budget=each.min_daily_budget * budget_unit(each.currency),
            )
            for each in self._list("me/adaccounts", _Account)
        ]

    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        custom = self._list(f"act_{account.id}/customconversions", _Named)
        return _CONVERSIONS | {f"offsite_conversion.custom.{each.id}": each.name for each in custom}

    def holders(self, account: PlatformAccount, campaign_ids: Sequence[str]) -> Iterator[LiveBudget]:
        """A campaign or its ad sets hold the budget, never both."""
        path, statuses, ad_sets = f"act_{account.id}", _CAMPAIGN_STATUSES, defaultdict(list)
        for each in self._list(f"{path}/adsets", _AdSet, effective_status=[*statuses, "CAMPAIGN_PAUSED"]):
            ad_sets[each.campaign_id].append(each)
        for campaign in self._list(f"{path}/campaigns", _Campaign, effective_status=statuses):
            yield from _budgets(account, campaign, ad_sets[campaign.id])

    def reread(self, account: PlatformAccount, budget: LiveBudget) -> LiveBudget | None:
        """With one call, since a new app may make only 60 in five minutes."""
        holder = self._get(budget.id, _AdSet if budget.level is Level.GROUP else _Campaign)
        found = _budget(account, budget.level, budget.place, holder)
        return replace(found, by_hand=budget.by_hand, bidding=budget.bidding) if found.amount else None

    def rows(self, selection: Selection, days: Period, by_ad: bool) -> Iterator[Row]:
        """What is too much to be answered at once is ordered as a report, and then for ever fewer days."""
        first, length = days.first, 30
        while first <= days.last:
            window = Period(first, min(days.last, first + length - 1))
            try:
                rows = [_row(each, selection.conversion) for each in self._insights(selection, window, by_ad)]
            except (_TooMuchData, TimedOut):
                if self.orders_reports and not (length := window.length // 2):
                    raise
                self.orders_reports = True
            else:
                yield from rows
                first = window.last + 1

    def _insights(self, selection: Selection, days: Period, by_ad: bool) -> Iterator[_Total]:
        level, item = ("ad", _Insight) if by_ad else ("campaign", _Total)
        statuses = _AD_STATUSES if by_ad else [*_CAMPAIGN_STATUSES, "ARCHIVED", "DELETED"]
        filters = {f"{level}.effective_status": statuses, "campaign.id": selection.campaign_ids}
        path = f"act_{selection.account.id}/insights"
        query: dict[str, Any] = {
            "level": level,
            "time_increment": "1",
            "time_range": {"since": str(days.start), "until": str(days.end)},
            "filtering": [
                {"field": name, "operator": "IN", "value": ids} for name, ids in filters.items() if ids
            ],
        }
        if not self.orders_reports:
            return self._list(path, item, smallest_page=PAGE_SIZE, **query)
        order = self._parameters(fields=",".join(item.__struct_fields__), **query)
        run_id = str(self.call("POST", f"{GRAPH}/{path}", _Ordered, data=order).report_run_id)
        for _ in self.polls():
            status = self._get(run_id, _ReportRun).async_status
            if status == "Job Completed":
                break
            if status in ("Job Failed", "Job Skipped"):
                raise _TooMuchData
        return self._list(f"{run_id}/insights", item)

    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        self._update(budget.id, writes=True, daily_budget=int(amount / account.budget_unit))

    def rehearse(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        super().rehearse(account, budget, amount)
        units = int(amount / account.budget_unit)
        self._update(budget.id, writes=False, daily_budget=units, execution_options=["validate_only"])

    def switch(self, account: PlatformAccount, place: Ad, on: bool) -> None:
        self._update(finest(place)[1], writes=True, status="ACTIVE" if on else "PAUSED")

    def is_on(self, account: PlatformAccount, place: Ad) -> bool | None:
        return {"ACTIVE": True, "PAUSED": False}.get(self._get(finest(place)[1], _Switch).status)

    def _update(self, node: str, writes: bool, **new: Any) -> None:
        if not self.call(
            "POST", f"{GRAPH}/{node}", _Written, writes=writes, data=self._parameters(**new)
        ).success:
            raise self.refusal("The change was not accepted.")

    def _list(
        self, path: str, item: type[Item], smallest_page: int = SMALLEST_PAGE, **query: Any
    ) -> Iterator[Item]:
        query |= {"fields": ",".join(item.__struct_fields__), "limit": PAGE_SIZE}
        while True:
            try:
                page = self._get(path, _Page[item], **query)  # type: ignore[valid-type]
            except _TooMuchData:
                query["limit"] //= 4
                if query["limit"] < smallest_page:
                    raise
                continue
            yield from page.data
            if not page.paging.next:
                return
            if "after" not in page.paging.cursors:
                raise self.unreadable()
            query["after"] = page.paging.cursors["after"]

    def _get(self, path: str, answer: type[Item], **query: Any) -> Item:
        query = query or {"fields": ",".join(answer.__struct_fields__)}
        return self.call("GET", f"{GRAPH}/{path}", answer, params=self._parameters(**query))

    def _parameters(self, **values: Any) -> dict[str, str]:
        if secret := self.credentials.client_secret:
            values["appsecret_proof"] = hmac.digest(
                secret.encode(), self.credentials.token.encode(), "sha256"
            ).hex()
        return {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()
        }

    def headers(self, account: PlatformAccount | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.credentials.token}"}

    def check(self, reply: Reply) -> None:
        if not (failed := parse(reply, _Failed)):
            return
        error = failed.error
        if error.code in _ENDED_TOKEN:
            raise self.ended()
        if error.code in _RATE_LIMITS:
            raise self.throttled(_seconds_blocked(reply))
        if error.error_subcode in _TOO_MUCH_DATA or "reduce the amount of data" in error.message:
            raise _TooMuchData
        describe = self.fault if error.is_transient or reply.is_passing_fault else self.refusal
        raise describe(error.error_user_msg or error.message)


CLIENT = Meta


def _seconds_blocked(reply: Reply) -> float:
    header = replace(reply, body=reply.headers.get("X-Business-Use-Case-Usage", "").encode())
    usages = parse(header, dict[str, list[_Usage]]) or {}
    minutes = [usage.estimated_time_to_regain_access for each in usages.values() for usage in each]
    return 60 * max(minutes, default=0) or _BLOCKED_SECONDS


def _budgets(account: PlatformAccount, campaign: _Campaign, ad_sets: list[_AdSet]) -> Iterator[LiveBudget]:
    whole = _budget(account, Level.CAMPAIGN, whole_campaign(campaign.name, campaign.id), campaign)
    by_hand, parts = _FROZEN if campaign.smart_promotion_type in _OLD_ADVANTAGE_PLUS else "", []
    for each in ad_sets:
        place = replace(whole.place, name=each.name, group=each.name, group_id=each.id)
        bidding = _bidding(account, each.bid_strategy or campaign.bid_strategy, each)
        parts.append(replace(_budget(account, Level.GROUP, place, each), bidding=bidding, by_hand=by_hand))
    if not whole.amount:
        yield from (each for each in parts if each.amount)
        return
    if whole.delivery is Delivery.ACTIVE:
        whole = replace(whole, delivery=best_delivery([Delivery.ENDED, *(each.delivery for each in parts)]))
    if not whole.ends_on and (ends := [each.ends_on for each in parts]) and all(ends):
        whole = replace(whole, ends_on=max(filter(None, ends)))
    bids = {each.bidding for each in parts if each.delivery is whole.delivery}
    common = bids.pop() if len(bids) == 1 else _bidding(account, campaign.bid_strategy, None)
    yield replace(whole, bidding=common, by_hand=by_hand)


def _budget(account: PlatformAccount, level: Level, place: Ad, holder: _Holder) -> LiveBudget:
    end = getattr(holder, "end_time", None) or getattr(holder, "stop_time", None)
    if end and end.year > 1970:  # which stands for none
        last_day = (end - timedelta(seconds=1)).astimezone(ZoneInfo(account.time_zone)).date()
    else:
        last_day = None
    amount = (holder.daily_budget or holder.lifetime_budget) * account.budget_unit
    budget = LiveBudget(
        level,
        place,
        BudgetKind.DAILY if holder.daily_budget else BudgetKind.LIFETIME,
        _DELIVERY.get(holder.effective_status, Delivery.ACTIVE),
        amount,
        minimum=min(account.lowest_budget, amount) or None,
        ends_on=last_day,
    )
    return unless_over(budget, account)


def _bidding(account: PlatformAccount, name: str, ad_set: _AdSet | None) -> Bidding | None:
    strategy = _STRATEGIES.get(name)
    if not (strategy and ad_set) or strategy is BidStrategy.MAXIMISE:
        return Bidding(strategy) if strategy else None
    floor = Decimal(ad_set.bid_constraints.get("roas_average_floor", 0)) / 10_000
    target = floor if strategy is BidStrategy.TARGET_ROAS else ad_set.bid_amount * account.budget_unit
    return Bidding(strategy, target or None)


def _row(each: _Total, conversion: str) -> Row:
    def counted(actions: tuple[_Action, ...]) -> float:
        return next((action.value for action in actions if action.action_type == conversion), 0)

    if isinstance(each, _Insight):
        ad = Ad(
            each.ad_name, "", each.campaign_name, each.adset_name, each.ad_id, each.adset_id, each.campaign_id
        )
    else:
        ad = whole_campaign(each.campaign_name, each.campaign_id)
    count = counted(each.actions + each.conversions)
    value = counted(each.action_values + each.conversion_values)
    return Row(ad, each.date_start, each.impressions, each.inline_link_clicks, count, each.spend, value)
