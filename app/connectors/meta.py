"""Meta's Marketing API."""

import hmac
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from msgspec import Struct, field

from app.connectors.connector import Connector, Row, budget_unit, parse, whole_campaign, windows
from app.connectors.http import RemoteError, Reply
from app.records.ads import Ad, BudgetKind, Delivery, Level
from app.records.sources import LiveBudget, PlatformAccount, Selection

VERSION = "v27.0"
GRAPH = f"https://graph.facebook.com/{VERSION}"
PAGE_SIZE = 1_000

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
}
# Unless every status is named, the spend of archived and deleted ads is left out.
_AD_STATUSES = [
    *("ACTIVE", "ADSET_PAUSED", "ARCHIVED", "CAMPAIGN_PAUSED", "DELETED", "DISAPPROVED", "IN_PROCESS"),
    *("PAUSED", "PENDING_BILLING_INFO", "PENDING_REVIEW", "PREAPPROVED", "WITH_ISSUES"),
]
_CAMPAIGN_STATUSES = ["ACTIVE", "ARCHIVED", "IN_PROCESS", "PAUSED", "WITH_ISSUES"]  # deleted cannot be listed
_DELIVERY = {
    "PAUSED": Delivery.PAUSED,
    "CAMPAIGN_PAUSED": Delivery.PAUSED,
    "ARCHIVED": Delivery.ENDED,
    "DELETED": Delivery.ENDED,
}
_ENDED_TOKEN = (102, 190)
_RATE_LIMITS = (4, 17, 32, 613, 80000, 80004)
_BLOCKED_SECONDS = 300  # how long a new app is blocked, unless a header says otherwise
_TOO_MUCH_DATA = 1487534

Item = TypeVar("Item", bound=Struct)


class _Account(Struct):
    account_id: str
    currency: str
    timezone_name: str
    name: str = ""


class _Named(Struct):
    id: str
    name: str = ""


class _Holder(Struct):
    id: str
    name: str
    effective_status: str
    daily_budget: int = 0
    lifetime_budget: int = 0


class _AdSet(_Holder, kw_only=True):
    campaign_id: str


class _Action(Struct):
    action_type: str
    value: float = 0


class _Insight(Struct):
    date_start: date
    campaign_id: str
    adset_id: str
    ad_id: str
    campaign_name: str = ""
    adset_name: str = ""
    ad_name: str = ""
    impressions: float = 0
    inline_link_clicks: float = 0
    spend: float = 0
    actions: tuple[_Action, ...] = ()
    action_values: tuple[_Action, ...] = ()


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
    pass


class Meta(Connector):
    name = channel = "Meta"
    restated_days = 28
    needs = ()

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
                each.account_id, each.name, each.currency, each.timezone_name, budget_unit(each.currency)
            )
            for each in self._list("me/adaccounts", _Account)
        ]

    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        custom = self._list(f"act_{account.id}/customconversions", _Named)
        return _CONVERSIONS | {f"offsite_conversion.custom.{each.id}": each.name for each in custom}

    def budgets(self, account: PlatformAccount, campaign_ids: Sequence[str] = ()) -> list[LiveBudget]:
        path, statuses = f"act_{account.id}", _CAMPAIGN_STATUSES
        campaigns = list(self._list(f"{path}/campaigns", _Holder, effective_status=statuses))
        names = {each.id: each.name for each in campaigns}
        found = [
            _budget(account, Level.CAMPAIGN, whole_campaign(each.name, each.id), each) for each in campaigns
        ]
        for each in self._list(f"{path}/adsets", _AdSet, effective_status=[*statuses, "CAMPAIGN_PAUSED"]):
            campaign = whole_campaign(names.get(each.campaign_id, ""), each.campaign_id)
            place = replace(campaign, name=each.name, group=each.name, group_id=each.id)
            found.append(_budget(account, Level.GROUP, place, each))
        return list(filter(None, found))

    def reread(self, account: PlatformAccount, budget: LiveBudget) -> LiveBudget | None:
        holder = self._get(budget.id, _Holder, fields=",".join(_Holder.__struct_fields__))
        return _budget(account, budget.level, budget.place, holder)

    def rows(self, selection: Selection, first: date, last: date) -> Iterator[Row]:
        for since, until in windows(first, last, 30):
            yield from self._window(selection, since, until)

    def _window(self, selection: Selection, since: date, until: date) -> list[Row]:
        filtering = [{"field": "ad.effective_status", "operator": "IN", "value": _AD_STATUSES}]
        if selection.campaign_ids:
            filtering.append(
                {"field": "campaign.id", "operator": "IN", "value": list(selection.campaign_ids)}
            )
        insights = self._list(
            f"act_{selection.account.id}/insights",
            _Insight,
            level="ad",
            time_increment="1",
            time_range={"since": str(since), "until": str(until)},
            filtering=filtering,
        )
        try:
            return [_row(each, selection.conversion) for each in insights]
        except _TooMuchData:
            if since == until:
                raise
        halves = windows(since, until, (until - since).days // 2 + 1)
        return [row for half in halves for row in self._window(selection, *half)]

    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        self._update(account, budget, amount, writes=True)

    def rehearse(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        self._update(account, budget, amount, writes=False, execution_options=["validate_only"])

    def _update(
        self, account: PlatformAccount, budget: LiveBudget, amount: Decimal, writes: bool, **options: Any
    ) -> None:
        form = self._parameters(daily_budget=int(amount / account.budget_unit), **options)
        if not self.call("POST", f"{GRAPH}/{budget.id}", _Written, writes=writes, data=form).success:
            raise self.refusal("The change was not accepted.")

    def _list(self, path: str, item: type[Item], **query: Any) -> Iterator[Item]:
        query |= {"fields": ",".join(item.__struct_fields__), "limit": PAGE_SIZE}
        while True:
            page = self._get(path, _Page[item], **query)  # type: ignore[valid-type]
            yield from page.data
            if not page.paging.next:
                return
            if "after" not in page.paging.cursors:
                raise self.unreadable()
            query["after"] = page.paging.cursors["after"]

    def _get(self, path: str, answer: type[Item], **query: Any) -> Item:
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
        if error.error_subcode == _TOO_MUCH_DATA or "reduce the amount of data" in error.message:
            raise _TooMuchData("Meta finds even one day of this account too large. Choose fewer campaigns.")
        describe = self.fault if error.is_transient or reply.is_passing_fault else self.refusal
        raise describe(error.error_user_msg or error.message)


def _seconds_blocked(reply: Reply) -> float:
    header = replace(reply, body=reply.headers.get("X-Business-Use-Case-Usage", "").encode())
    usages = parse(header, dict[str, list[_Usage]]) or {}
    minutes = [usage.estimated_time_to_regain_access for each in usages.values() for usage in each]
    return 60 * max(minutes, default=0) or _BLOCKED_SECONDS


def _budget(account: PlatformAccount, level: Level, place: Ad, holder: _Holder) -> LiveBudget | None:
    """A campaign or its ad sets hold the budget, never both."""
    if not (units := holder.daily_budget or holder.lifetime_budget):
        return None
    kind = BudgetKind.DAILY if holder.daily_budget else BudgetKind.LIFETIME
    delivery = _DELIVERY.get(holder.effective_status, Delivery.ACTIVE)
    return LiveBudget(level, place, kind, delivery, units * account.budget_unit)


def _row(each: _Insight, conversion: str) -> Row:
    def counted(actions: tuple[_Action, ...]) -> float:
        return next((action.value for action in actions if action.action_type == conversion), 0)

    ad = Ad(
        each.ad_name, "", each.campaign_name, each.adset_name, each.ad_id, each.adset_id, each.campaign_id
    )
    figures = each.impressions, each.inline_link_clicks, counted(each.actions), each.spend
    return Row(ad, each.date_start, *figures, counted(each.action_values))
