"""The Google Ads API, in its REST form. A reply leaves out every field that is zero or empty."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from itertools import product
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Raw, field
from msgspec.structs import astuple

from app.connectors.connector import (
    PRIMARY,
    AccessEnded,
    Camel,
    Client,
    Connector,
    Row,
    by_the_day,
    finest,
    parse,
    place_at,
    summed,
    windows,
)
from app.connectors.http import RemoteError, Reply, Unavailable
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level
from app.records.results import Period
from app.records.sources import LiveBudget, PlatformAccount, Simulation

API = "https://googleads.googleapis.com/v26"  # Google means to retire it in November 2027
MICROS = 1_000_000
CALLS_AT_ONCE = 16

_CAMPAIGN = "campaign.id, campaign.name"
_AD = f"{_CAMPAIGN}, ad_group.id, ad_group.name, ad_group_ad.ad.id, ad_group_ad.ad.name"
_LOST_SHARES = "metrics.search_budget_lost_impression_share, metrics.content_budget_lost_impression_share"
# A target is the campaign's own, or that of the portfolio strategy that it uses.
_TARGETS = (
    "target_cpa.target_cpa_micros",
    "maximize_conversions.target_cpa_micros",
    "target_roas.target_roas",
    "maximize_conversion_value.target_roas",
)
_STATE = ("primary_status", "primary_status_reasons", "end_date_time", "bidding_strategy_type")
_MAXIMISING = ("MAXIMIZE_CONVERSIONS", "MAXIMIZE_CONVERSION_VALUE", "TARGET_SPEND")
_SIMULATED = {  # the most useful first
    "budget_point_list": "budget",
    "target_cpa_point_list": "target CPA",
    "target_roas_point_list": "target ROAS",
}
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

Item = TypeVar("Item")


class _Named(Camel):
    id: str = ""
    name: str = ""


class _Target(Camel):
    target_cpa_micros: int = 0
    target_roas: Decimal = Decimal(0)


class _Strategy(Camel):
    target_cpa: _Target | None = None
    maximize_conversions: _Target | None = None
    target_roas: _Target | None = None
    maximize_conversion_value: _Target | None = None


class _Campaign(_Strategy, kw_only=True):
    id: str
    name: str = ""
    primary_status: str = ""
    primary_status_reasons: tuple[str, ...] = ()
    bidding_strategy_type: str = ""
    end_date_time: str = ""  # such as "2027-03-02 23:59:59"


class _Budget(_Named):
    amount_micros: int = 0
    total_amount_micros: int = 0
    period: str = ""
    reference_count: int = 0


class _Holder(Camel):
    campaign: _Campaign
    campaign_budget: _Budget | None = None
    accessible_bidding_strategy: _Strategy = field(default_factory=_Strategy)


class _Metrics(Camel):
    impressions: float = 0
    clicks: float = 0
    cost_micros: int = 0
    conversions: float = 0
    conversions_value: float = 0
    all_conversions: float = 0
    all_conversions_value: float = 0
    search_budget_lost_impression_share: float | None = None
    content_budget_lost_impression_share: float | None = None


class _GroupAd(Camel):
    ad: _Named = field(default_factory=_Named)


class _Segments(Camel):
    date: date


class _Result(Camel):
    campaign: _Campaign
    segments: _Segments
    ad_group: _Named = field(default_factory=_Named)
    ad_group_ad: _GroupAd = field(default_factory=_GroupAd)
    metrics: _Metrics = field(default_factory=_Metrics)


class _Point(Camel):
    cost_micros: int = 0
    clicks: float = 0
    biddable_conversions: float = 0
    biddable_conversions_value: float = 0


class _Simulation(Camel):
    campaign_id: str
    start_date: date
    end_date: date
    budget_point_list: dict[str, list[_Point]] | None = None
    target_cpa_point_list: dict[str, list[_Point]] | None = None
    target_roas_point_list: dict[str, list[_Point]] | None = None


class _Client(Camel):
    id: str = ""
    descriptive_name: str = ""
    currency_code: str = ""
    time_zone: str = "UTC"


class _Currency(Camel):
    code: str = ""
    billable_unit_micros: int = 10_000


class _Action(Camel):
    resource_name: str
    name: str = ""


class _Switch(Camel):
    status: str = ""


class _Batch(Camel, Generic[Item]):
    results: tuple[Item, ...] = ()


class _AdsError(Camel):
    error_code: dict[str, str] = field(default_factory=dict)
    message: str = ""
    details: Raw = field(default_factory=Raw)


class _Failure(Camel):
    errors: tuple[_AdsError, ...] = ()


class _Status(Camel):
    code: int = 0  # as in HTTP
    message: str = ""
    details: tuple[_Failure, ...] = ()


class GoogleClient(Client):
    """The sign-in and the errors that Google's APIs have in common."""

    consent_page = "https://accounts.google.com/o/oauth2/v2/auth"
    consent_options: ClassVar[Mapping[str, str]] = {"access_type": "offline", "prompt": "consent"}
    token_url = "https://oauth2.googleapis.com/token"

    def check(self, reply: Reply) -> None:
        """Look at every part of a stream, since one that fails halfway has already said 200."""
        statuses = (parse(part, _Status, "error") for part in parse(reply.body, list[Raw]) or [reply.body])
        if not (status := next(filter(None, statuses), None)):
            return
        error = next((each for failure in status.details for each in failure.errors), _AdsError())
        reason = next(iter(error.error_code.values()), "")
        if reason in _EXPLAINED:
            raise RemoteError(_EXPLAINED[reason])
        is_about_user = status.code == 401 and reason and not reason.startswith("OAUTH_TOKEN")
        delay = parse(error.details, str, "quotaErrorDetails.retryDelay") or ""  # such as "30s"
        seconds = parse(delay.removesuffix("s"), float)
        code = reason if is_about_user else status.code
        raise self.error(code, error.message or status.message, status.code >= 500, seconds)


class Google(GoogleClient, Connector):
    name = "Google Ads"
    restated_days = 90  # a conversion is credited to the day of its click, for up to so long
    how_to_connect = (
        "In a Google Cloud project that has access to the Google Ads API, make an OAuth client, and get a "
        "refresh token for it with the adwords scope."
    )
    scope = "https://www.googleapis.com/auth/adwords"

    def accounts(self) -> list[PlatformAccount]:
        """List the accounts with many calls at once, since an agency may have hundreds and a page waits."""
        listed = self.call("GET", f"{API}/customers:listAccessibleCustomers", dict[str, list[str]])
        root_ids = [name.removeprefix("customers/") for name in listed.get("resourceNames", ())]
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            answers = dict(zip(root_ids, pool.map(self._under, root_ids), strict=True))
        clients = {root_id: found for root_id, found in answers.items() if isinstance(found, list)}
        if not clients:
            if refusal := next((each for each in answers.values() if isinstance(each, RemoteError)), None):
                raise refusal
            return []
        any_root = next(iter(clients))
        currencies = self._select("currency_constant", _Currency.__struct_fields__, "", _Currency, any_root)
        units = {each.code: each.billable_unit_micros for each in currencies}
        accounts = {}
        for root_id, found in clients.items():
            for its_id, name, currency, time_zone in map(astuple, found):
                unit = Decimal(units.get(currency, 10_000)) / MICROS
                accounts[its_id] = PlatformAccount(its_id, name, currency, time_zone, unit, root_id)
        return list(accounts.values())

    def _under(self, root_id: str) -> list[_Client] | RemoteError:
        """List an account, or all that it manages. A closed account gives its refusal instead."""
        where = "WHERE customer_client.manager = FALSE AND customer_client.status = 'ENABLED'"
        try:
            return self._select("customer_client", _Client.__struct_fields__, where, _Client, root_id)
        except (AccessEnded, Unavailable):
            raise
        except RemoteError as refusal:
            return refusal

    def conversions(self) -> dict[str, str]:
        where = "WHERE conversion_action.status = 'ENABLED'"
        actions = self._select("conversion_action", _Action.__struct_fields__, where, _Action)
        return {PRIMARY: "All primary conversions"} | {each.resource_name: each.name for each in actions}

    def holders(self, campaign_ids: Sequence[str]) -> list[LiveBudget]:
        """List every campaign, since any other may draw on the same budget as a chosen one."""
        fields = [
            _fields("campaign", ["id", "name", *_STATE, *_TARGETS]),
            _fields("campaign_budget", _Budget.__struct_fields__),
            _fields("accessible_bidding_strategy", _TARGETS),
        ]
        found = self._search(f"SELECT {', '.join(fields)} FROM campaign", _Holder)
        return [_budget(each, each.campaign_budget) for each in found if each.campaign_budget]

    def rows(self, campaign_ids: Sequence[str], days: Period, by_ad: bool) -> list[Row]:
        """List the results. One conversion action takes a second query, as it cannot stand beside cost."""
        resource, names = ("ad_group_ad", _AD) if by_ad else ("campaign", _CAMPAIGN)
        delivery = "metrics.impressions, metrics.clicks, metrics.cost_micros"
        delivery += "" if by_ad else f", {_LOST_SHARES}"
        queries = {f"{delivery}, metrics.conversions, metrics.conversions_value": ""}
        if (conversion := self.selection.conversion) != PRIMARY:
            one_action = "segments.conversion_action, metrics.all_conversions, metrics.all_conversions_value"
            queries = {delivery: "", one_action: f" AND segments.conversion_action = '{conversion}'"}
        chosen = f" AND campaign.id IN ({', '.join(campaign_ids)})" if campaign_ids else ""
        rows: list[Row] = []
        for window in windows(days, 30):
            for metrics, condition in queries.items():
                where = f"segments.date BETWEEN '{window.start}' AND '{window.end}'{condition}{chosen}"
                query = f"SELECT {names}, segments.date, {metrics} FROM {resource} WHERE {where}"
                rows += map(_row, self._search(query, _Result))
        return summed(rows)

    def simulations(self, campaign_ids: Sequence[str]) -> Iterator[Simulation]:
        fields = ["campaign_id", "start_date", "end_date", *(f"{each}.points" for each in _SIMULATED)]
        where = f"WHERE campaign_simulation.campaign_id IN ({', '.join(campaign_ids)})"
        found = self._select("campaign_simulation", fields, where, _Simulation)
        for (kind, varies), each in product(_SIMULATED.items(), found):
            if points := (getattr(each, kind) or {}).get("points"):
                days = Period.of_days(each.start_date, each.end_date)
                totals = ((cost / MICROS, *others) for cost, *others in map(astuple, points))
                yield by_the_day(each.campaign_id, varies, days, totals)

    def write(self, budget: LiveBudget, amount: Decimal, writes: bool = True) -> None:
        self._mutate("campaignBudgets", budget.budget_id, writes, amountMicros=str(int(amount * MICROS)))

    def rehearse(self, budget: LiveBudget, amount: Decimal) -> None:
        self.write(budget, amount, writes=False)

    def switch(self, place: Ad, on: bool) -> None:
        _, collection, its_id = _resource(place)
        self._mutate(collection, its_id, writes=True, status="ENABLED" if on else "PAUSED")

    def is_on(self, place: Ad) -> bool | None:
        resource, collection, its_id = _resource(place)
        where = f"WHERE {resource}.resource_name = 'customers/{self.account.id}/{collection}/{its_id}'"
        found = self._select(resource, ["status"], where, _Switch)
        return {"ENABLED": True, "PAUSED": False}.get(found[0].status) if found else None

    def _mutate(self, collection: str, its_id: str, writes: bool, **new: str) -> None:
        path = f"customers/{self.account.id}/{collection}"
        manager = {"login-customer-id": self.account.manager_id}
        operation = {"update": {"resourceName": f"{path}/{its_id}", **new}, "updateMask": ",".join(new)}
        body = {"operations": [operation], "validateOnly": not writes}
        self.call("POST", f"{API}/{path}:mutate", dict, writes=writes, headers=manager, json=body)

    def _select(
        self, resource: str, fields: Iterable[str], where: str, item: Any, root: str = ""
    ) -> list[Any]:
        """Search for fields of one resource, and return that resource from each row."""
        query = f"SELECT {_fields(resource, fields)} FROM {resource} {where}".strip()
        return [each for row in self._search(query, dict[str, item], root) for each in row.values()]

    def _search(self, query: str, row: Any, root: str = "") -> list[Any]:
        """Ask the chosen account, or else one of those that the user can sign in to."""
        url = f"{API}/customers/{root or self.account.id}/googleAds:searchStream"
        manager = {"login-customer-id": root or self.account.manager_id}
        batches = self.call("POST", url, list[_Batch[row]], headers=manager, json={"query": query})
        return [result for batch in batches for result in batch.results]


def _fields(resource: str, names: Iterable[str]) -> str:
    return ", ".join(f"{resource}.{name}" for name in names)


def _resource(place: Ad) -> tuple[str, str, str]:
    """Return a place's resource name in a query, its collection in an address, and its ID there."""
    level, its_id = finest(place)
    if level is Level.AD:
        return "ad_group_ad", "adGroupAds", f"{place.group_id}~{its_id}"
    return ("ad_group", "adGroups", its_id) if level is Level.GROUP else ("campaign", "campaigns", its_id)


def _row(result: _Result) -> Row:
    campaign, group, ad, metrics = result.campaign, result.ad_group, result.ad_group_ad.ad, result.metrics
    search_share = metrics.search_budget_lost_impression_share
    return Row(
        place_at(campaign.id, campaign.name, group.id, group.name, ad.id, ad.name),
        result.segments.date,
        metrics.impressions,
        metrics.clicks,
        metrics.conversions or metrics.all_conversions,
        metrics.cost_micros / MICROS,
        metrics.conversions_value or metrics.all_conversions_value,
        metrics.content_budget_lost_impression_share if search_share is None else search_share,
    )


def _budget(holder: _Holder, budget: _Budget) -> LiveBudget:
    campaign, last_day = holder.campaign, holder.campaign.end_date_time[:10]
    kind, micros = BudgetKind.SHARED if budget.reference_count > 1 else BudgetKind.DAILY, budget.amount_micros
    if budget.period == "CUSTOM_PERIOD":
        kind, micros = BudgetKind.LIFETIME, budget.total_amount_micros
    return LiveBudget(
        place_at(campaign.id, campaign.name),
        kind,
        _DELIVERY.get(campaign.primary_status, Delivery.ACTIVE),
        Decimal(micros) / MICROS,
        budget.id,
        budget_name=budget.name if kind is BudgetKind.SHARED else "",
        bidding=_bidding(campaign, holder.accessible_bidding_strategy),
        ends_on=date.fromisoformat(last_day) if last_day not in ("", "2037-12-30") else None,  # its "never"
    )


def _bidding(campaign: _Campaign, portfolio: _Strategy) -> Bidding:
    is_limited = "BIDDING_STRATEGY_CONSTRAINED" in campaign.primary_status_reasons
    for each in (campaign, portfolio):
        if (cost := each.target_cpa or each.maximize_conversions) and cost.target_cpa_micros:
            return Bidding(BidStrategy.TARGET_CPA, Decimal(cost.target_cpa_micros) / MICROS, is_limited)
        if (value := each.target_roas or each.maximize_conversion_value) and value.target_roas:
            return Bidding(BidStrategy.TARGET_ROAS, value.target_roas, is_limited)
    is_maximising = campaign.bidding_strategy_type in _MAXIMISING
    return Bidding(BidStrategy.MAXIMISE if is_maximising else BidStrategy.MANUAL)
