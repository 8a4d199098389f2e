"""Meta's Marketing API."""

import hmac
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Generic, TypeVar
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from app.connectors.connector import Connector, Row, as_parameters, budget_unit, finest, parse, place_at
from app.connectors.http import RemoteError, Reply, TimedOut
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level, best_delivery
from app.records.results import Period
from app.records.sources import LiveBudget, PlatformAccount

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
    end_time: datetime | None = field(name="stop_time", default=None)
    smart_promotion_type: str = ""


class _AdSet(_Holder, kw_only=True):
    campaign_id: str
    end_time: datetime | None = None
    bid_amount: int = 0
    bid_constraints: dict[str, Any] = {}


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


class _Paging(Struct, frozen=True):
    next: str = ""
    cursors: dict[str, str] = {}


class _Page(Struct, Generic[Item]):
    data: list[Item]
    paging: _Paging = _Paging()


class _Error(Struct):
    code: int = 0
    error_subcode: int = 0
    message: str = ""
    error_user_msg: str = ""
    is_transient: bool = False


class _Usage(Struct):
    estimated_time_to_regain_access: float = 0  # minutes


class _TooMuchData(RemoteError):
    def __init__(self) -> None:
        super().__init__("Meta finds even one day of this account too large. Choose fewer campaigns.")


class Meta(Connector):
    name = "Meta"
    restated_days = 28
    how_to_connect = (
        "In Business settings, add a system user, assign it the ad accounts, and generate a token with "
        "ads_read, and ads_management to apply plans."
    )
    token_name, needs, may_need = "Access token", ("token",), ("client_secret",)
    consent_page = f"https://www.facebook.com/{VERSION}/dialog/oauth"
    token_url = f"{GRAPH}/oauth/access_token"
    scope = "ads_read,ads_management"
    ended_codes = (102, 190)
    limit_codes = (4, 17, 32, 613, 80000, 80004)
    blocked_seconds = 300  # for a new app
    lists_ended = False
    orders_reports = False  # once the account has proved too large to be answered at once

    def redeem(self, code: str, redirect_uri: str) -> None:
        """Exchange the code for a brief token, and that for one that lasts about 60 days."""
        query = {"code": code, "redirect_uri": redirect_uri}
        brief = self.decode(self.send("GET", self.token_url, params=self.app | query), str, "access_token")
        query = {"grant_type": "fb_exchange_token", "fb_exchange_token": brief}
        reply = self.send("GET", self.token_url, params=self.app | query)
        token, seconds = self.decode(reply, str, "access_token"), parse(reply.body, int, "expires_in")
        expires_at = datetime.now(UTC) + timedelta(seconds=seconds) if seconds else None
        self.credentials = replace(self.credentials, token=token, expires_at=expires_at)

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

    def conversions(self) -> dict[str, str]:
        custom = self._list(f"act_{self.account.id}/customconversions", _Named)
        return _CONVERSIONS | {f"offsite_conversion.custom.{each.id}": each.name for each in custom}

    def holders(self, campaign_ids: Sequence[str]) -> Iterator[LiveBudget]:
        path, statuses, ad_sets = f"act_{self.account.id}", _CAMPAIGN_STATUSES, defaultdict(list)
        for each in self._list(f"{path}/adsets", _AdSet, effective_status=[*statuses, "CAMPAIGN_PAUSED"]):
            ad_sets[each.campaign_id].append(each)
        for campaign in self._list(f"{path}/campaigns", _Campaign, effective_status=statuses):
            by_hand = _FROZEN if campaign.smart_promotion_type in _OLD_ADVANTAGE_PLUS else ""
            yield from (replace(each, by_hand=by_hand) for each in self._held(campaign, ad_sets[campaign.id]))

    def _held(self, campaign: _Campaign, ad_sets: list[_AdSet]) -> list[LiveBudget]:
        """Return the campaign's budget, which runs while one of its ad sets does, or else the ad sets'."""
        whole, parts = self._budget(place_at(campaign.id, campaign.name), campaign), []
        for each in ad_sets:
            part = self._budget(place_at(campaign.id, campaign.name, each.id, each.name), each)
            bidding = self._bidding(each.bid_strategy or campaign.bid_strategy, each)
            parts.append(replace(part, bidding=bidding))
        if not whole.amount:
            return [each for each in parts if each.amount]
        inside = best_delivery([Delivery.ENDED, *(each.delivery for each in parts)])
        delivery = inside if whole.is_on else whole.delivery
        ends = [each.ends_on for each in parts if each.ends_on]
        last_end = max(ends, default=None) if len(ends) == len(parts) else None
        bids = {each.bidding for each in parts if each.delivery is delivery}
        bidding = bids.pop() if len(bids) == 1 else self._bidding(campaign.bid_strategy)
        return [replace(whole, delivery=delivery, ends_on=whole.ends_on or last_end, bidding=bidding)]

    def _budget(self, place: Ad, holder: _Campaign | _AdSet) -> LiveBudget:
        account, last_day = self.account, None
        if holder.end_time and holder.end_time.year > 1970:  # which stands for none
            last_day = (holder.end_time - timedelta(seconds=1)).astimezone(ZoneInfo(account.time_zone)).date()
        kind = BudgetKind.DAILY if holder.daily_budget else BudgetKind.LIFETIME
        delivery = _DELIVERY.get(holder.effective_status, Delivery.ACTIVE)
        amount = (holder.daily_budget or holder.lifetime_budget) * account.budget_unit
        minimum = min(account.lowest_budget, amount) or None
        return self.unless_over(LiveBudget(place, kind, delivery, amount, minimum=minimum, ends_on=last_day))

    def _bidding(self, name: str, ad_set: _AdSet | None = None) -> Bidding | None:
        strategy = _STRATEGIES.get(name)
        if not (strategy and ad_set) or strategy is BidStrategy.MAXIMISE:
            return Bidding(strategy) if strategy else None
        floor = Decimal(ad_set.bid_constraints.get("roas_average_floor", 0)) / 10_000
        bid = ad_set.bid_amount * self.account.budget_unit
        return Bidding(strategy, (floor if strategy is BidStrategy.TARGET_ROAS else bid) or None)

    def reread(self, budget: LiveBudget) -> LiveBudget | None:
        """Read a budget with one call, since a new app may make only 60 in five minutes."""
        kind: Any = _AdSet if budget.level is Level.GROUP else _Campaign
        found = self._budget(budget.place, self._call("GET", budget.id, kind, fields=_fields(kind)))
        return replace(found, by_hand=budget.by_hand, bidding=budget.bidding) if found.amount else None

    def rows(self, campaign_ids: Sequence[str], days: Period, by_ad: bool) -> Iterator[Row]:
        """Ask for 30 days at a time. If that is too much, order a report, and then halve its days."""
        first, length = days.first, 30
        while first <= days.last:
            window = Period(first, min(days.last, first + length - 1))
            try:
                rows = list(map(self._row, self._insights(campaign_ids, window, by_ad)))
            except (_TooMuchData, TimedOut):
                if self.orders_reports and not (length := window.length // 2):
                    raise
                self.orders_reports = True
            else:
                yield from rows
                first = window.last + 1

    def _insights(self, campaign_ids: Sequence[str], days: Period, by_ad: bool) -> Iterator[_Total]:
        level, item = ("ad", _Insight) if by_ad else ("campaign", _Total)
        statuses = _AD_STATUSES if by_ad else [*_CAMPAIGN_STATUSES, "ARCHIVED", "DELETED"]
        filters = {f"{level}.effective_status": statuses, "campaign.id": campaign_ids}
        path = f"act_{self.account.id}/insights"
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
        run_id = self._call("POST", path, str | int, "report_run_id", fields=_fields(item), **query)
        for _ in self.polls():
            status = self._field(run_id, "async_status")
            if status == "Job Completed":
                break
            if status in ("Job Failed", "Job Skipped"):
                raise _TooMuchData
        return self._list(f"{run_id}/insights", item)

    def _row(self, each: _Total) -> Row:
        def counted(actions: tuple[_Action, ...]) -> float:
            return next((one.value for one in actions if one.action_type == self.selection.conversion), 0)

        names = [each.campaign_id, each.campaign_name]
        if isinstance(each, _Insight):
            names += each.adset_id, each.adset_name, each.ad_id, each.ad_name
        ad = place_at(*names)
        count = counted(each.actions + each.conversions)
        value = counted(each.action_values + each.conversion_values)
        return Row(ad, each.date_start, each.impressions, each.inline_link_clicks, count, each.spend, value)

    def write(self, budget: LiveBudget, amount: Decimal) -> None:
        self._update(budget.id, writes=True, daily_budget=int(amount / self.account.budget_unit))

    def rehearse(self, budget: LiveBudget, amount: Decimal) -> None:
        super().rehearse(budget, amount)
        units = int(amount / self.account.budget_unit)
        self._update(budget.id, writes=False, daily_budget=units, execution_options=["validate_only"])

    def switch(self, place: Ad, on: bool) -> None:
        self._update(finest(place)[1], writes=True, status="ACTIVE" if on else "PAUSED")

    def is_on(self, place: Ad) -> bool | None:
        return {"ACTIVE": True, "PAUSED": False}.get(self._field(finest(place)[1], "status"))

    def _update(self, node: str, writes: bool, **new: Any) -> None:
        if not self._call("POST", node, bool, "success", writes, **new):
            raise RemoteError("Meta did not accept the change.")

    def _field(self, node: str, name: str) -> str:
        return self._call("GET", node, str, name, fields=name)

    def _list(
        self, path: str, item: type[Item], smallest_page: int = SMALLEST_PAGE, **query: Any
    ) -> Iterator[Item]:
        query |= {"fields": _fields(item), "limit": PAGE_SIZE}
        while True:
            try:
                page = self._call("GET", path, _Page[item], **query)  # type: ignore[valid-type]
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

    def _call(
        self, method: str, path: str, answer: Any, at: str = "", writes: bool = False, **values: Any
    ) -> Any:
        token, secret = self.credentials.token, self.credentials.client_secret
        if secret:
            values["appsecret_proof"] = hmac.digest(secret.encode(), token.encode(), "sha256").hex()
        content = {"params" if method == "GET" else "data": as_parameters(values)}
        return self.call(method, f"{GRAPH}/{path}", answer, at, writes, **content)

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.credentials.token}"}

    def check(self, reply: Reply) -> None:
        if not (error := parse(reply.body, _Error, "error")):
            return
        is_too_much = error.error_subcode in _TOO_MUCH_DATA or "reduce the amount of data" in error.message
        if is_too_much and error.code not in (*self.ended_codes, *self.limit_codes):
            raise _TooMuchData
        usages = parse(reply.headers.get("X-Business-Use-Case-Usage", ""), dict[str, list[_Usage]]) or {}
        waits = [60 * usage.estimated_time_to_regain_access for each in usages.values() for usage in each]
        is_passing = error.is_transient or reply.is_passing_fault
        raise self.error(error.code, error.error_user_msg or error.message, is_passing, max(waits, default=0))


def _fields(item: type[Struct]) -> str:
    return ",".join(item.__struct_encode_fields__)
