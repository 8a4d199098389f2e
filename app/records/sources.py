"""What is pulled from a platform, and what is written back to it."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import ROUND_DOWN, Decimal
from enum import StrEnum
from zoneinfo import ZoneInfo

from app.records.ads import Ad, Bidding, BudgetKind, Delivery, Key, Level, account_key


class Platform(StrEnum):
    """A platform that can be connected."""

    META = "meta"
    GOOGLE = "google"
    TIKTOK = "tiktok"
    MICROSOFT = "microsoft"
    SHOPIFY = "shopify"
    GA4 = "ga4"

    @property
    def has_ads(self) -> bool:
        """Whether it is an ad platform. The others report the business's own sales."""
        return self not in (Platform.SHOPIFY, Platform.GA4)

    def ad_account(self, account_id: str) -> Key:
        """Return the `account_key` of the ads in one of its accounts. It is empty for sales."""
        return account_key(Ad("", self, account_id=account_id)) if self.has_ads else ()


@dataclass(frozen=True, repr=False)
class Credentials:
    """What opens a platform's API. It has no `repr`, so that no log or traceback can show it."""

    token: str = ""  # where access tokens last only an hour, the refresh token
    client_id: str = ""
    client_secret: str = ""
    developer_token: str = ""
    expires_at: datetime | None = None  # in UTC, if the platform says
    shop: str = ""  # the address of a Shopify shop


@dataclass(frozen=True)
class PlatformAccount:
    """An ad account, a shop or an analytics property, as its platform's API knows it."""

    id: str
    name: str
    currency: str
    time_zone: str
    budget_unit: Decimal = Decimal("0.01")  # every budget is a multiple of it
    manager_id: str = ""  # the account through which it is reached, where calls must name one
    lowest_budget: Decimal = Decimal(0)  # for a day, where the account has one for all its budgets

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.time_zone)).date()

    def settable(self, amount: Decimal) -> Decimal:
        """Round an amount down to the budget unit, so that budgets never add up to more than was planned."""
        return (amount / self.budget_unit).to_integral_value(ROUND_DOWN) * self.budget_unit


@dataclass(frozen=True)
class Selection:
    """The part of an ad account that a source pulls."""

    account: PlatformAccount
    conversion: str  # the platform's key for the one that counts
    conversion_name: str = ""
    campaign_ids: tuple[str, ...] = ()  # none for all, including those made later

    def includes(self, campaign_id: str) -> bool:
        return campaign_id in self.campaign_ids or not self.campaign_ids


@dataclass(frozen=True, order=True)
class SimulatedDay:
    """What a platform expects of one day, with money in the account's currency."""

    spend: float
    clicks: float
    conversions: float
    revenue: float


@dataclass(frozen=True)
class Simulation:
    """A platform's own estimate of what one of its campaigns would bring at other budgets or bids."""

    campaign_id: str
    varies: str  # "budget", "target CPA", "target ROAS" or "bids"
    last_day: date  # of those that it is based on
    points: tuple[SimulatedDay, ...]  # by rising spend


@dataclass(frozen=True)
class PlatformCurve:
    """A simulation in a plan's units: the successes to expect at each spend."""

    name: str
    spends: list[float]
    successes: list[float]


@dataclass(frozen=True)
class OpenQuestion:
    """What a pull could not decide by itself. The answer is one of `choices`, or else a rate."""

    field: str
    choices: dict[str, str]
    currency: str = ""  # whose rate is needed


@dataclass(frozen=True)
class LiveBudget:
    """A budget holder as the platform has it now."""

    place: Ad
    kind: BudgetKind
    delivery: Delivery
    amount: Decimal
    budget_id: str = ""
    changes_at_midnight: bool = False  # a new amount is only scheduled, for the account's next day
    scheduled: Decimal | None = None
    is_smart_plus: bool = False  # TikTok sets these by other calls
    budget_name: str = ""
    members: tuple["LiveBudget", ...] = ()  # the platform campaigns that draw on a shared budget
    bidding: Bidding | None = None
    minimum: Decimal | None = None
    maximum: Decimal | None = None  # on TikTok, a campaign can cap its ad groups
    ends_on: date | None = None
    by_hand: str = ""  # why its platform's API can neither set nor pause it

    @property
    def level(self) -> Level:
        return Level.GROUP if self.place.group_id else Level.CAMPAIGN

    @property
    def is_on(self) -> bool:
        return self.delivery is Delivery.ACTIVE

    @property
    def is_daily(self) -> bool:
        return self.kind in (BudgetKind.DAILY, BudgetKind.SHARED)

    @property
    def parts(self) -> tuple["LiveBudget", ...]:
        """The platform campaigns or the group that spend it."""
        return self.members or (self,)

    @property
    def campaign_ids(self) -> list[str]:
        return [each.place.campaign_id for each in self.parts]

    @property
    def switches(self) -> tuple[Ad, ...]:
        """What must be switched off so that it stops spending."""
        return tuple(each.place for each in self.parts if each.is_on and not each.by_hand)

    @property
    def id(self) -> str:
        return self.place.group_id or self.place.campaign_id

    @property
    def key(self) -> str:
        return holder_key(self.place)

    @property
    def latest(self) -> Decimal:
        """The amount that was last set, whether or not it is in force yet."""
        return self.scheduled or self.amount


def holder_key(place: Ad) -> str:
    """Return the key that tells apart the budget holders of one ad account."""
    return f"{place.campaign_id}-{place.group_id}"


class Progress(StrEnum):
    """How far the change of one budget has come."""

    NOT_MADE = "not_made"
    SENT = "sent"  # the platform may or may not have made it
    MADE = "made"  # and read back


class Act(StrEnum):
    SET = "set"
    PAUSE = "pause"
    RESUME = "resume"  # only ever what we paused


@dataclass(frozen=True)
class BudgetChange:
    """One daily budget, from the amount on the platform to a new one, in the account's currency.

    A budget that is paused counts as zero. For a single ad, which has no budget, both amounts are zero.
    """

    source_id: int
    holder_key: str
    name: str
    row_keys: tuple[str, ...]  # the plan's rows that it pays for
    currency: str
    planned: Decimal  # what their amounts come to
    before: Decimal
    after: Decimal
    progress: Progress = Progress.NOT_MADE
    act: Act = Act.SET
    places: tuple[Ad, ...] = ()  # the campaigns, groups or ad that it switches
    ad: str = ""  # tells apart the single ads of one holder

    @property
    def key(self) -> str:
        switch = "" if self.act is Act.SET else f"-switch{self.ad}"
        return f"{self.source_id}-{self.holder_key}{switch}"

    @property
    def is_made(self) -> bool:
        return self.progress is Progress.MADE

    @property
    def raises(self) -> bool:
        return self.difference > 0

    def reversed(self) -> "BudgetChange":
        act = {Act.PAUSE: Act.RESUME, Act.RESUME: Act.PAUSE}.get(self.act, Act.SET)
        return replace(self, before=self.after, after=self.before, act=act, progress=Progress.NOT_MADE)

    def made_to(self, budget: LiveBudget) -> LiveBudget:
        """Return the budget as it will be once this change is made."""
        if self.act is not Act.SET:
            delivery = Delivery.ACTIVE if self.act is Act.RESUME else Delivery.PAUSED
            return budget if self.ad else replace(budget, delivery=delivery)
        return replace(
            budget, scheduled=self.after, amount=budget.amount if budget.changes_at_midnight else self.after
        )

    @property
    def difference(self) -> Decimal:
        return self.after - self.before

    @property
    def turn(self) -> tuple[bool, bool, str]:
        """The sort key. Decreases come first, so that stopping halfway never spends more than was planned."""
        return self.raises, self.act is Act.RESUME, self.name
