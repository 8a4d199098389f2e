"""The Google Ads API, in its REST form. A reply leaves out every field that is zero or empty."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from types import MappingProxyType
from typing import Any

from msgspec import Struct, field

from app.connectors.connector import (
    AccessEnded,
    Connector,
    RefreshingClient,
    Row,
    TokenExpired,
    finest,
    parse,
    summed,
    whole_campaign,
    windows,
)
from app.connectors.http import RemoteError, Reply, Unavailable
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level
from app.records.results import Period
from app.records.sources import LiveBudget, PlatformAccount, Selection, SimulatedDay, Simulation

API = "https://googleads.googleapis.com/v26"  # Google means to retire it in November 2027
MICROS = 1_000_000
PRIMARY = "primary"  # what the Conversions column counts
CALLS_AT_ONCE = 16

_CAMPAIGN = "campaign.id, campaign.name"
_AD = f"{_CAMPAIGN}, ad_group.id, ad_group.name, ad_group_ad.ad.id, ad_group_ad.ad.name"
_LOST_SHARES = "metrics.search_budget_lost_impression_share, metrics.content_budget_lost_impression_share"
_BUDGET = ", ".join(
    f"campaign_budget.{name}"
    for name in ("id", "name", "period", "amount_micros", "total_amount_micros", "reference_count")
)
# A target is the campaign's own, or that of the portfolio strategy that it uses.
_TARGETS = ", ".join(
    f"{owner}.{target}"
    for owner in ("campaign", "accessible_bidding_strategy")
    for target in (
        "target_cpa.target_cpa_micros",
        "maximize_conversions.target_cpa_micros",
        "target_roas.target_roas",
        "maximize_conversion_value.target_roas",
    )
)
_STATE = "campaign.primary_status, campaign.primary_status_reasons, campaign.end_date_time"
_MAXIMISING = ("MAXIMIZE_CONVERSIONS", "MAXIMIZE_CONVERSION_VALUE", "TARGET_SPEND")
_SIMULATED = {"budget": "budget", "target_cpa": "target CPA", "target_roas": "target ROAS"}  # best first
_DELIVERY = {"PAUSED": Delivery.PAUSED, "REMOVED": Delivery.ENDED, "ENDED": Delivery.ENDED}
_EXPLAINED = {
    "CLOUD_PROJECT_NOT_APPROVED_FOR_PRODUCTION": (
        "The Google Cloud project of this connection may only use test accounts. "
        "Apply for access to the Google Ads API in that project."
    ),
    "EU_POLITICAL_ADVERTISING_DECLARATION_REQUIRED": (
        "Google Ads accepts no change until every campaign of the account says whether it has EU political "
        "ads. Answer that in each campaign’s settings in Google Ads, and apply again."
    ),
    "UNSUPPORTED_VERSION": "Google has retired this version of its API. Apportion must be upgraded.",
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
    status: str = ""


class _Target(_Message):
    target_cpa_micros: int = 0
    target_roas: Decimal = Decimal(0)


class _Strategy(_Message):
    target_cpa: _Target | None = None
    maximize_conversions: _Target | None = None
    target_roas: _Target | None = None
    maximize_conversion_value: _Target | None = None


class _Campaign(_Strategy):
    id: str = ""
    name: str = ""
    status: str = ""
    primary_status: str = ""
    primary_status_reasons: tuple[str, ...] = ()
    bidding_strategy_type: str = ""
    end_date_time: str = ""  # such as "2027-03-02 23:59:59"


class _Point(_Message):
    cost_micros: int = 0
    clicks: float = 0
    biddable_conversions: float = 0
    biddable_conversions_value: float = 0


class _Points(_Message):
    points: tuple[_Point, ...] = ()


class _Simulation(_Message):
    campaign_id: str
    start_date: date
    end_date: date
    budget_point_list: _Points | None = None
    target_cpa_point_list: _Points | None = None
    target_roas_point_list: _Points | None = None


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
    name: str = ""
    amount_micros: int = 0
    total_amount_micros: int = 0
    period: str = ""
    reference_count: int = 0


class _GroupAd(_Message):
    ad: _Named = field(default_factory=_Named)
    status: str = ""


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
    campaign: _Campaign = field(default_factory=_Campaign)
    accessible_bidding_strategy: _Strategy = field(default_factory=_Strategy)
    campaign_simulation: _Simulation | None = None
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


class GoogleSignIn(RefreshingClient):
    consent_page = "https://accounts.google.com/o/oauth2/v2/auth"
    consent_options = MappingProxyType({"access_type": "offline", "prompt": "consent"})
    token_url = "https://oauth2.googleapis.com/token"


class Google(GoogleSignIn, Connector):
    name = "Google Ads"
    channel = "Google"
    restated_days = 90  # a conversion is credited to the day of its click, for up to so long
    how_to_connect = (
        "In a Google Cloud project that has access to the Google Ads API, make an OAuth client, and get a "
        "refresh token for it with the adwords scope."
    )
    scope = "https://www.googleapis.com/auth/adwords"

    def accounts(self) -> list[PlatformAccount]:
        """An agency may have hundreds, each of which takes a call, and a page waits for them all."""
        names = self.call("GET", f"{API}/customers:listAccessibleCustomers", _Accessible).resource_names
        root_ids = [name.removeprefix("customers/") for name in names]
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            answers = dict(zip(root_ids, pool.map(self._under, root_ids), strict=True))
        clients = {root_id: found for root_id, found in answers.items() if isinstance(found, list)}
        if not clients:
            if refusal := next((each for each in answers.values() if isinstance(each, RemoteError)), None):
                raise refusal
            return []
        query = "SELECT currency_constant.code, currency_constant.billable_unit_micros FROM currency_constant"
        currencies = (each.currency_constant for each in self._search(_root(next(iter(clients))), query))
        units = {each.code: Decimal(each.billable_unit_micros) / MICROS for each in currencies if each}
        accounts = {
            each.id: PlatformAccount(
                each.id,
                each.descriptive_name,
                each.currency_code,
                each.time_zone,
                units.get(each.currency_code, Decimal("0.01")),
                root_id,
            )
            for root_id, found in clients.items()
            for each in found
        }
        return list(accounts.values())

    def _under(self, root_id: str) -> list[_Client] | RemoteError:
        """The account itself or all that it manages. A closed account refuses every query."""
        try:
            found = self._search(
                _root(root_id),
                "SELECT customer_client.id, customer_client.descriptive_name, customer_client.currency_code, "
                "customer_client.time_zone FROM customer_client "
                "WHERE customer_client.manager = FALSE AND customer_client.status = 'ENABLED'",
            )
        except (AccessEnded, Unavailable):
            raise
        except RemoteError as refusal:
            return refusal
        return [each.customer_client for each in found if each.customer_client]

    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        found = self._search(
            account,
            "SELECT conversion_action.resource_name, conversion_action.name FROM conversion_action "
            "WHERE conversion_action.status = 'ENABLED'",
        )
        actions = {each.resource_name: each.name for result in found if (each := result.conversion_action)}
        return {PRIMARY: "All primary conversions"} | actions

    def holders(self, account: PlatformAccount, campaign_ids: Sequence[str]) -> list[LiveBudget]:
        """Always all, since any other campaign may draw on the same budget."""
        fields = f"{_CAMPAIGN}, {_STATE}, {_BUDGET}, campaign.bidding_strategy_type, {_TARGETS}"
        found = self._search(account, f"SELECT {fields} FROM campaign")
        return [_budget(each, each.campaign_budget) for each in found if each.campaign_budget]

    def rows(self, selection: Selection, days: Period, by_ad: bool) -> list[Row]:
        """Cost cannot be asked for together with one conversion action, so that takes a second query."""
        resource, names = ("ad_group_ad", _AD) if by_ad else ("campaign", _CAMPAIGN)
        delivery = "metrics.impressions, metrics.clicks, metrics.cost_micros"
        delivery += "" if by_ad else f", {_LOST_SHARES}"
        queries: dict[str, list[str]] = {f"{delivery}, metrics.conversions, metrics.conversions_value": []}
        if selection.conversion != PRIMARY:
            one_action = "segments.conversion_action, metrics.all_conversions, metrics.all_conversions_value"
            queries = {delivery: [], one_action: [f"segments.conversion_action = '{selection.conversion}'"]}
        chosen = [f"campaign.id IN ({', '.join(selection.campaign_ids)})"] if selection.campaign_ids else []
        rows: list[Row] = []
        for window in windows(days, 30):
            for metrics, conditions in queries.items():
                where = [f"segments.date BETWEEN '{window.start}' AND '{window.end}'", *conditions, *chosen]
                query = (
                    f"SELECT {names}, segments.date, {metrics} FROM {resource} WHERE {' AND '.join(where)}"
                )
                rows += map(self._row, self._search(selection.account, query))
        return summed(rows)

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

    def simulations(self, selection: Selection, campaign_ids: Sequence[str]) -> Iterator[Simulation]:
        if selection.conversion != PRIMARY:
            return
        fields = (
            "campaign_id",
            "start_date",
            "end_date",
            *(f"{each}_point_list.points" for each in _SIMULATED),
        )
        results = self._search(
            selection.account,
            f"SELECT {', '.join(f'campaign_simulation.{each}' for each in fields)} FROM campaign_simulation "
            f"WHERE campaign_simulation.campaign_id IN ({', '.join(campaign_ids)})",
        )
        for kind, varies in _SIMULATED.items():
            for each in filter(None, (result.campaign_simulation for result in results)):
                if found := getattr(each, f"{kind}_point_list"):
                    days = (each.end_date - each.start_date).days + 1
                    points = sorted(_simulated_day(point, days) for point in found.points)
                    yield Simulation(each.campaign_id, varies, each.end_date, tuple(points))

    def write(
        self, account: PlatformAccount, budget: LiveBudget, amount: Decimal, writes: bool = True
    ) -> None:
        micros = str(int(amount * MICROS))
        self._mutate(account, "campaignBudgets", budget.budget_id, writes, amountMicros=micros)

    def rehearse(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        self.write(account, budget, amount, writes=False)

    def switch(self, account: PlatformAccount, place: Ad, on: bool) -> None:
        _, collection, its_id = _resource(place)
        self._mutate(account, collection, its_id, writes=True, status="ENABLED" if on else "PAUSED")

    def is_on(self, account: PlatformAccount, place: Ad) -> bool | None:
        resource, collection, its_id = _resource(place)
        where = f"{resource}.resource_name = 'customers/{account.id}/{collection}/{its_id}'"
        found = self._search(account, f"SELECT {resource}.status FROM {resource} WHERE {where}")
        return {"ENABLED": True, "PAUSED": False}.get(getattr(found[0], resource).status) if found else None

    def _mutate(
        self, account: PlatformAccount, collection: str, its_id: str, writes: bool, **new: str
    ) -> None:
        path = f"customers/{account.id}/{collection}"
        operation = {"update": {"resourceName": f"{path}/{its_id}", **new}, "updateMask": ",".join(new)}
        body = {"operations": [operation], "validateOnly": not writes}
        self.call("POST", f"{API}/{path}:mutate", dict[str, Any], account, writes=writes, json=body)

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


CLIENT = Google


def _root(account_id: str) -> PlatformAccount:
    return PlatformAccount(account_id, "", "", "UTC", manager_id=account_id)


def _resource(place: Ad) -> tuple[str, str, str]:
    """Its name in a query, that of its collection in an address, and its ID there."""
    level, its_id = finest(place)
    if level is Level.AD:
        return "ad_group_ad", "adGroupAds", f"{place.group_id}~{its_id}"
    return ("ad_group", "adGroups", its_id) if level is Level.GROUP else ("campaign", "campaigns", its_id)


def _budget(result: _Result, budget: _Budget) -> LiveBudget:
    campaign = result.campaign
    kind, micros = BudgetKind.SHARED if budget.reference_count > 1 else BudgetKind.DAILY, budget.amount_micros
    if budget.period == "CUSTOM_PERIOD":
        kind, micros = BudgetKind.LIFETIME, budget.total_amount_micros
    last_day = campaign.end_date_time[:10]
    return LiveBudget(
        Level.CAMPAIGN,
        whole_campaign(campaign.name, campaign.id),
        kind,
        _DELIVERY.get(campaign.primary_status, Delivery.ACTIVE),
        Decimal(micros) / MICROS,
        budget.id,
        budget_name=budget.name if kind is BudgetKind.SHARED else "",
        bidding=_bidding(campaign, result.accessible_bidding_strategy),
        ends_on=date.fromisoformat(last_day) if last_day not in ("", "2037-12-30") else None,  # its "never"
    )


def _bidding(campaign: _Campaign, portfolio: _Strategy) -> Bidding:
    is_limited = "BIDDING_STRATEGY_CONSTRAINED" in campaign.primary_status_reasons
    for each in (campaign, portfolio):
        if (cost := each.target_cpa or each.maximize_conversions) and cost.target_cpa_micros:
            return Bidding(BidStrategy.TARGET_CPA, Decimal(cost.target_cpa_micros) / MICROS, is_limited)
        if (value := each.target_roas or each.maximize_conversion_value) and value.target_roas:
            return Bidding(BidStrategy.TARGET_ROAS, value.target_roas, is_limited)
    return Bidding(
        BidStrategy.MAXIMISE if campaign.bidding_strategy_type in _MAXIMISING else BidStrategy.MANUAL
    )


def _simulated_day(point: _Point, days: int) -> SimulatedDay:
    totals = (
        point.cost_micros / MICROS,
        point.clicks,
        point.biddable_conversions,
        point.biddable_conversions_value,
    )
    return SimulatedDay(*(total / days for total in totals))
