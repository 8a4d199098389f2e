"""One invented ad account, which each platform's fake serves in its own way."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

TOKEN = "EAAB-lasting-token-4f1c9a7e"
CLIENT_ID, CLIENT_SECRET, DEVELOPER_TOKEN = "1234567", "client-secret-8d2e61b0", "developer-token-77c3"
CODE = "consent-code"
ACCOUNT_ID, MANAGER_ID = "5550001", "9990001"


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
    kind: str = "daily"  # or lifetime, or shared
    is_paused: bool = False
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
    restated: dict[tuple[str, date], Figures] = field(default_factory=dict)
    page_size: int = 1_000
    token: str = TOKEN
    access_tokens: list[str] = field(default_factory=list)  # the short-lived ones that are valid
    writes: list[tuple[str, Decimal]] = field(default_factory=list)  # those that were carried out
    script: list = field(default_factory=list)

    def today(self):
        return datetime.now(ZoneInfo(self.time_zone)).date()

    def results(self, first, last):
        """Yields (campaign, ad ID, day, figures)."""
        days = (self.today() - timedelta(ago) for ago in range(self.days, -1, -1))
        for day in (day for day in days if first <= day <= last):
            for campaign in self.campaigns:
                for ad_id, usual in campaign.ads.items():
                    yield campaign, ad_id, day, self.restated.get((ad_id, day), usual)

    def holder(self, holder_id):
        return next(each for each in self.campaigns if holder_id in (each.id, each.group_id))

    @property
    def amounts(self):
        return {each.name: each.scheduled or each.amount for each in self.campaigns}

    def write(self, holder_id, amount, attribute="amount"):
        self.reach("write")
        setattr(self.holder(holder_id), attribute, amount)
        self.writes.append((self.holder(holder_id).name, amount))
        self.reach("written")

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
