"""The Google Ads API, in its REST form. A reply leaves out every field that is zero or empty."""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from types import MappingProxyType
from typing import Any

from msgspec import Struct, field

from app.connectors.connector import (
    AccessEnded,
    RefreshingConnector,
    Row,
    TokenExpired,
    ads_or_campaigns,
    parse,
    whole_campaign,
    windows,
)
from app.connectors.http import RemoteError, Reply, Unavailable
from app.records.ads import Ad, BudgetKind, Delivery, Level
from app.records.sources import LiveBudget, PlatformAccount, Selection

API = "https://googleads.googleapis.com/v26"
MICROS = 1_000_000
PRIMARY = "primary"  # what the Conversions column counts

_CAMPAIGN = "campaign.id, campaign.name"
_AD = f"{_CAMPAIGN}, ad_group.id, ad_group.name, ad_group_ad.ad.id, ad_group_ad.ad.name"
_LOST_SHARES = "metrics.search_budget_lost_impression_share, metrics.content_budget_lost_impression_share"
_DELIVERY = {"PAUSED": Delivery.PAUSED, "REMOVED": Delivery.ENDED, "ENDED": Delivery.ENDED}
_EXPLAINED = {
    "CLOUD_PROJECT_NOT_APPROVED_FOR_PRODUCTION": (
        "The Google Cloud project of this connection may only use test accounts. "
        "Apply for access to the Google Ads API in that project."
    ),
    "BUDGET_BELOW_PER_DAY_MINIMUM": (
        "Google Ads has a higher minimum for this campaign’s daily budget. Set that minimum under Limits."
    ),
}


class _Message(Struct, rename="camel"):
    pass


class _Named(_Message):
    id: str = ""
    name: str = ""
    resource_name: str = ""
    primary_status: str = ""


class _Client(_Message):
    id: str = ""
    descriptive_name: str = ""
    currency_code: str = ""
    time_zone: str = "UTC"


class _Currency(_Message):
    code: str = ""
    billable_unit_micros: int = 10_000


class _Budget(_Message):
    id: str = ""
    amount_micros: int = 0
    total_amount_micros: int = 0
    period: str = ""
    reference_count: int = 0


class _GroupAd(_Message):
    ad: _Named = field(default_factory=_Named)


class _Segments(_Message):
    date: date


class _Metrics(_Message):
    impressions: float = 0
    clicks: float = 0
    cost_micros: int = 0
    conversions: float = 0
    conversions_value: float = 0
    all_conversions: float = 0
    all_conversions_value: float = 0
    search_budget_lost_impression_share: float | None = None
    content_budget_lost_impression_share: float | None = None


class _Result(_Message):
    campaign: _Named = field(default_factory=_Named)
    ad_group: _Named = field(default_factory=_Named)
    ad_group_ad: _GroupAd = field(default_factory=_GroupAd)
    metrics: _Metrics = field(default_factory=_Metrics)
    segments: _Segments | None = None
    campaign_budget: _Budget | None = None
    conversion_action: _Named | None = None
    customer_client: _Client | None = None
    currency_constant: _Currency | None = None


class _Batch(_Message):
    results: tuple[_Result, ...] = ()


class _Accessible(_Message):
    resource_names: tuple[str, ...] = ()


class _Quota(_Message):
    retry_delay: str = ""  # such as "30s"


class _Particulars(_Message):
    quota_error_details: _Quota = field(default_factory=_Quota)


class _AdsError(_Message):
    error_code: dict[str, str] = {}
    message: str = ""
    details: _Particulars = field(default_factory=_Particulars)


class _Failure(_Message):
    errors: tuple[_AdsError, ...] = ()


class _Status(_Message):
    code: int = 0  # as in HTTP
    message: str = ""
    details: tuple[_Failure, ...] = ()


class _Outcome(_Message):
    error: _Status | None = None


class Google(RefreshingConnector):
    name = "Google Ads"
    channel = "Google"
    restated_days = 90  # a conversion is credited to the day of its click, for up to so long
    consent_page = "https://accounts.google.com/o/oauth2/v2/auth"
    consent_options = MappingProxyType({"access_type": "offline", "prompt": "consent"})
    token_url = "https://oauth2.googleapis.com/token"
    scope = "https://www.googleapis.com/auth/adwords"

    def accounts(self) -> list[PlatformAccount]:
        """A user may also have closed accounts, which refuse every query."""
        found: dict[str, PlatformAccount] = {}
        refusals = []
        for name in self.call("GET", f"{API}/customers:listAccessibleCustomers", _Accessible).resource_names:
            try:
                found |= {account.id: account for account in self._under(name.removeprefix("customers/"))}
            except (AccessEnded, Unavailable):
                raise
            except RemoteError as refusal:
                refusals.append(refusal)
        if refusals and not found:
            raise refusals[0]
        return list(found.values())

    def _under(self, root_id: str) -> Iterator[PlatformAccount]:
        """The account itself or, if it is a manager, all that it manages."""
        root = PlatformAccount(root_id, "", "", "UTC", manager_id=root_id)
        clients = self._search(
            root,
            "SELECT customer_client.id, customer_client.descriptive_name, customer_client.currency_code, "
            "customer_client.time_zone FROM customer_client "
            "WHERE customer_client.manager = FALSE AND customer_client.status = 'ENABLED'",
        )
        currencies = self._search(
            root,
            "SELECT currency_constant.code, currency_constant.billable_unit_micros FROM currency_constant",
        )
        known = {
            each.code: each for each in filter(None, (result.currency_constant for result in currencies))
        }
        for each in filter(None, (result.customer_client for result in clients)):
            unit = Decimal(known.get(each.currency_code, _Currency()).billable_unit_micros) / MICROS
            yield PlatformAccount(
                each.id, each.descriptive_name, each.currency_code, each.time_zone, unit, root_id
            )

    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        found = self._search(
            account,
            "SELECT conversion_action.resource_name, conversion_action.name FROM conversion_action "
            "WHERE conversion_action.status = 'ENABLED'",
        )
        actions = {each.resource_name: each.name for result in found if (each := result.conversion_action)}
        return {PRIMARY: "All primary conversions"} | actions

    def budgets(self, account: PlatformAccount, campaign_ids: Sequence[str] = ()) -> list[LiveBudget]:
        found = self._search(
            account,
            f"SELECT {_CAMPAIGN}, campaign.primary_status, campaign_budget.id, campaign_budget.period, "
            "campaign_budget.amount_micros, campaign_budget.total_amount_micros, "
            f"campaign_budget.reference_count FROM campaign{_where(campaign_ids)}",
        )
        return [_budget(each.campaign, each.campaign_budget) for each in found if each.campaign_budget]

    def rows(self, selection: Selection, first: date, last: date) -> Iterator[Row]:
        return ads_or_campaigns(
            self._report(selection, first, last, "ad_group_ad", _AD),
            self._report(selection, first, last, "campaign", _CAMPAIGN, f", {_LOST_SHARES}"),
        )

    def _report(
        self, selection: Selection, first: date, last: date, resource: str, names: str, extra: str = ""
    ) -> Iterator[Row]:
        """Cost cannot be asked for together with one conversion action, so that takes a second query."""
        delivery = f"metrics.impressions, metrics.clicks, metrics.cost_micros{extra}"
        queries: dict[str, list[str]] = {f"{delivery}, metrics.conversions, metrics.conversions_value": []}
        if selection.conversion != PRIMARY:
            one_action = "segments.conversion_action, metrics.all_conversions, metrics.all_conversions_value"
            queries = {delivery: [], one_action: [f"segments.conversion_action = '{selection.conversion}'"]}
        for since, until in windows(first, last, 30):
            for metrics, conditions in queries.items():
                where = _where(
                    selection.campaign_ids, f"segments.date BETWEEN '{since}' AND '{until}'", *conditions
                )
                query = f"SELECT {names}, segments.date, {metrics} FROM {resource}{where}"
                yield from map(self._row, self._search(selection.account, query))

    def _row(self, result: _Result) -> Row:
        campaign, group, ad, metrics = result.campaign, result.ad_group, result.ad_group_ad.ad, result.metrics
        if not (result.segments and campaign.id):
            raise self.unreadable()
        search_share = metrics.search_budget_lost_impression_share
        return Row(
            Ad(ad.name, "", campaign.name, group.name, ad.id, group.id, campaign.id)
            if ad.id
            else whole_campaign(campaign.name, campaign.id),
            result.segments.date,
            metrics.impressions,
            metrics.clicks,
            metrics.conversions or metrics.all_conversions,
            metrics.cost_micros / MICROS,
            metrics.conversions_value or metrics.all_conversions_value,
            metrics.content_budget_lost_impression_share if search_share is None else search_share,
        )

    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        self._mutate(account, budget, amount, writes=True)

    def rehearse(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        self._mutate(account, budget, amount, writes=False)

    def _mutate(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal, writes: bool) -> None:
        customer = f"customers/{account.id}"
        update = {
            "resourceName": f"{customer}/campaignBudgets/{budget.budget_id}",
            "amountMicros": str(int(amount * MICROS)),
        }
        body = {"operations": [{"update": update, "updateMask": "amountMicros"}], "validateOnly": not writes}
        url = f"{API}/{customer}/campaignBudgets:mutate"
        self.call("POST", url, dict[str, Any], account, writes=writes, json=body)

    def _search(self, account: PlatformAccount, query: str) -> list[_Result]:
        url = f"{API}/customers/{account.id}/googleAds:searchStream"
        batches = self.call("POST", url, list[_Batch], account, json={"query": query})
        return [result for batch in batches for result in batch.results]

    def headers(self, account: PlatformAccount | None) -> dict[str, str]:
        return self.bearer() | ({"login-customer-id": account.manager_id} if account else {})

    def check(self, reply: Reply) -> None:
        """A stream that fails halfway has already said 200, and ends in an error."""
        outcomes = parse(reply, list[_Outcome] | _Outcome) or []
        for outcome in outcomes if isinstance(outcomes, list) else [outcomes]:
            if outcome.error:
                raise self._error(outcome.error)

    def _error(self, status: _Status) -> RemoteError:
        error = next((each for failure in status.details for each in failure.errors), _AdsError())
        code = next(iter(error.error_code.values()), "")
        if status.code == 401 and (not code or code.startswith("OAUTH_TOKEN")):
            return self.ended(TokenExpired)
        if status.code == 429:
            seconds = error.details.quota_error_details.retry_delay.removesuffix("s").partition(".")[0]
            return self.throttled(float(seconds) if seconds.isdecimal() else None)
        if code in _EXPLAINED:
            return RemoteError(_EXPLAINED[code])
        return (self.fault if status.code >= 500 else self.refusal)(error.message or status.message)


def _where(campaign_ids: Sequence[str], *conditions: str) -> str:
    if campaign_ids:
        conditions += (f"campaign.id IN ({', '.join(campaign_ids)})",)
    return f" WHERE {' AND '.join(conditions)}" if conditions else ""


def _budget(campaign: _Named, budget: _Budget) -> LiveBudget:
    kind, micros = BudgetKind.SHARED if budget.reference_count > 1 else BudgetKind.DAILY, budget.amount_micros
    if budget.period == "CUSTOM_PERIOD":
        kind, micros = BudgetKind.LIFETIME, budget.total_amount_micros
    delivery = _DELIVERY.get(campaign.primary_status, Delivery.ACTIVE)
    place = whole_campaign(campaign.name, campaign.id)
    return LiveBudget(Level.CAMPAIGN, place, kind, delivery, Decimal(micros) / MICROS, budget.id)
