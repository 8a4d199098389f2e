"""One invented ad account, which each platform's fake serves in its own way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

TOKEN = "EAAB-lasting-token-4f1c9a7e"
CLIENT_ID, CLIENT_SECRET, DEVELOPER_TOKEN = "1234567", "client-secret-8d2e61b0", "developer-token-77c3"
CODE = "consent-code"
ACCOUNT_ID, MANAGER_ID = "5550001", "9990001"
SHOP = "bike-shop.myshopify.com"
SHARED_ID, SHARED_NAME = "800", "Core shared"


class Fault(Exception):
    """Its one argument names what the platform is to answer, such as "throttled"."""


class Figures(NamedTuple):
    impressions: int
    clicks: int
    conversions: int
    spend: Decimal
    revenue: Decimal
    leads: int = 1  # a second kind of conversion


@dataclass
class Campaign:
    """It has one ad group, which holds the budget if `by_group` is set and the platform allows that."""

    id: str
    name: str
    amount: Decimal
    ads: dict[str, Figures]  # a usual day, by the ad's ID
    by_group: bool = False
    kind: str = "daily"  # or lifetime, or shared: all of that kind share one budget
    is_paused: bool = False
    is_group_paused: bool = False
    paused_ads: set[str] = field(default_factory=set)
    weekdays: frozenset[int] = frozenset(range(7))  # on which it delivers
    target_cpa: Decimal | None = None
    target_roas: Decimal | None = None
    ends_on: date | None = None
    is_archived: bool = False
    unlisted: Figures | None = None  # what it has each day beyond its ads
    is_old_advantage_plus: bool = False  # on Meta
    cap: Decimal | None = None  # on TikTok, of a campaign whose group holds the budget
    is_gmv_max: bool = False  # on TikTok
    experiment_of: str = ""  # on Microsoft, the ID of its base campaign
    is_automated: bool = False  # Performance Max, or Smart+
    scheduled: Decimal = Decimal(0)
    lost_share: float | None = None

    @property
    def group_id(self):
        return f"{self.id}0"


def usual_campaigns():
    def day(conversions, spend):
        return Figures(10_000, 200, conversions, Decimal(spend), Decimal(conversions * 60))

    return [
        Campaign(
            "11", "Reviews", Decimal(100), {"111": day(9, "60.25"), "112": day(5, "39.75")}, lost_share=0.25
        ),
        Campaign("12", "Winter sale", Decimal(100), {"121": day(3, "100")}),
        Campaign("13", "Carousel", Decimal(100), {"131": day(2, "100")}),
    ]


@dataclass
class World:
    currency: str = "EUR"
    time_zone: str = "Europe/Berlin"
    campaigns: list[Campaign] = field(default_factory=usual_campaigns)
    days: int = 14  # of results, up to and including a part of today
    share_of_today: Decimal = Decimal("0.25")  # that TikTok has spent so far
    restated: dict[tuple[str, date], Figures] = field(default_factory=dict)
    managers: tuple[str, ...] = (MANAGER_ID,)  # on Google, through each of which the account is reached
    order_values: tuple[Decimal, ...] = (
        Decimal("40.50"),
        Decimal("59.50"),
    )  # what the business sells each day
    closed_days: set[date] = field(default_factory=set)
    shows_old_orders: bool = False  # on Shopify
    page_size: int = 1_000
    token: str = TOKEN
    access_tokens: list[str] = field(default_factory=list)  # the short-lived ones that are valid
    writes: list[tuple[str, Decimal]] = field(default_factory=list)  # those that were carried out
    switches: list[tuple[str, bool]] = field(default_factory=list)  # likewise, by ID
    most_rows: dict[str, int] = field(default_factory=dict)  # by step: beyond it, a request is too large
    script: list = field(default_factory=list)
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    def today(self):
        return self.clock().astimezone(ZoneInfo(self.time_zone)).date()

    def results(self, first, last):
        """Yields (campaign, ad ID, day, figures)."""
        days = (self.today() - timedelta(ago) for ago in range(self.days, -1, -1))
        for day in (day for day in days if first <= day <= last):
            for campaign in (each for each in self.campaigns if day.weekday() in each.weekdays):
                for ad_id, usual in campaign.ads.items():
                    if any((figures := self.restated.get((ad_id, day), usual))[:5]):  # idle ads are left out
                        yield campaign, ad_id, day, figures

    def totals(self, first, last):
        """Like `results`, but for whole campaigns, and with no ad ID."""
        days = {}
        for campaign, _, day, figures in self.results(first, last):
            unlisted = [campaign.unlisted] if campaign.unlisted else []
            days.setdefault((campaign.id, day), (campaign, unlisted))[1].append(figures)
        for (_, day), (campaign, figures) in days.items():
            yield campaign, "", day, Figures(*map(sum, zip(*figures, strict=True)))

    def sales(self):
        """Yields (day, the values of its orders)."""
        for day in (self.today() - timedelta(ago) for ago in range(self.days, -1, -1)):
            if day not in self.closed_days:
                yield day, self.order_values

    def holder(self, its_id):
        """The campaign with that ID, or with such a group or ad."""
        return next(each for each in self.campaigns if its_id in (each.id, each.group_id, *each.ads))

    @property
    def sharing(self):
        return [each for each in self.campaigns if each.kind == "shared"]

    @property
    def amounts(self):
        return {each.name: each.scheduled or each.amount for each in self.campaigns}

    def write(self, holder_id, amount, attribute="amount"):
        self.reach("write")
        is_shared = holder_id == SHARED_ID
        for campaign in self.sharing if is_shared else [self.holder(holder_id)]:
            setattr(campaign, attribute, amount)
        self.writes.append((SHARED_NAME if is_shared else self.holder(holder_id).name, amount))
        self.reach("written")

    def is_on(self, its_id):
        campaign = self.holder(its_id)
        paused = {campaign.id: campaign.is_paused, campaign.group_id: campaign.is_group_paused}
        return not paused.get(its_id, its_id in campaign.paused_ads)

    def switch(self, its_id, on):
        self.reach("write")
        campaign = self.holder(its_id)
        if its_id in campaign.ads:
            (campaign.paused_ads.discard if on else campaign.paused_ads.add)(its_id)
        else:
            setattr(campaign, "is_paused" if its_id == campaign.id else "is_group_paused", not on)
        self.switches.append((its_id, on))
        self.reach("written")

    def simulated_weeks(self, campaign):
        """Yields (spend, conversions, revenue) for seven days at half, all and twice its budget."""
        for factor in (0.5, 1, 2):
            conversions = 7 * sum(each.conversions for each in campaign.ads.values()) * factor**0.5
            yield 7 * float(campaign.amount) * factor, conversions, 60 * conversions

    def on(self, step, action, *, skip=0, times=1):
        """At a step, such as "results" or "write", raise the named fault or call the function."""
        self.script.append((step, [None] * skip + [action] * times))

    def reach(self, step):
        due = [actions.pop(0) for at, actions in self.script if at == step and actions]
        for action in filter(None, due):
            if isinstance(action, str):
                raise Fault(action)
            action()

    def grant(self, form):
        """A token endpoint as in RFC 6749. Returns the status and the body."""
        if (form["client_id"], form["client_secret"]) != (CLIENT_ID, CLIENT_SECRET):
            return 401, {"error": "invalid_client", "error_description": "The OAuth client was not found."}
        is_first = form["grant_type"] == "authorization_code"
        if form["code"] != CODE if is_first else form["refresh_token"] != self.token:
            return 400, {"error": "invalid_grant", "error_description": "Token has been expired or revoked."}
        self.access_tokens.append(f"brief-access-token-{len(self.access_tokens)}")
        body = {"access_token": self.access_tokens[-1], "expires_in": 3599, "token_type": "Bearer"}
        return 200, body | ({"refresh_token": self.token} if is_first else {})

    def check_bearer(self, request):
        if request.headers["Authorization"].removeprefix("Bearer ") not in self.access_tokens:
            raise Fault("expired")
