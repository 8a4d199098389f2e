"""Ads, the accounts that they live in, and the budgets that pay for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from operator import attrgetter


class Level(StrEnum):
    """What the budget is split between."""

    AD = "ad"
    GROUP = "group"
    CAMPAIGN = "campaign"
    CHANNEL = "channel"
    HOLDER = "holder"  # for each ad, the group or platform campaign on which its budget is set


class Status(StrEnum):
    """Whether the user lets an ad be given budget."""

    AUTO = "auto"  # yes, unless its results show that it has stopped running
    RUNNING = "running"
    PAUSED = "paused"


class Delivery(StrEnum):
    """Whether the platform last said that it runs."""

    UNKNOWN = "unknown"
    ACTIVE = "active"
    PAUSED = "paused"  # also a draft, or one that was rejected
    ENDED = "ended"  # completed, archived or deleted


class BudgetKind(StrEnum):
    UNKNOWN = "unknown"
    DAILY = "daily"
    LIFETIME = "lifetime"
    SHARED = "shared"  # with other platform campaigns


@dataclass(frozen=True)
class Ad:
    """The smallest thing with results. What is not known is empty text.

    In a report on whole groups or platform campaigns, each of those stands as one ad of the same name.
    """

    name: str
    channel: str = ""
    campaign: str = ""  # the platform's campaign, not ours
    group: str = ""
    ad_id: str = ""
    group_id: str = ""
    campaign_id: str = ""
    status: Status = Status.AUTO
    id: int | None = None  # ours, once the ad is stored
    account: str = ""
    account_id: str = ""
    objective: str = ""  # what the platform buys for it, such as reach, leads or purchases
    delivery: Delivery = Delivery.UNKNOWN


@dataclass(frozen=True)
class AdAccount:
    """Where ads live on a channel. What is not known is empty text."""

    channel: str = ""
    account_id: str = ""
    name: str = ""
    currency: str = ""
    time_zone: str = ""
    rate: Decimal | None = None  # what a unit of its currency is worth in the campaign's, if they differ


@dataclass(frozen=True, order=True)
class Budget:
    """An amount that is known to have been set from one day to another, counted as in `Period`."""

    first: int
    last: int
    amount: Decimal  # in the ad account's currency; for a day, unless the budget is for a lifetime


@dataclass(frozen=True)
class BudgetHolder:
    """The platform campaign or group on which a budget is set. In a home-made sheet it may be an ad."""

    level: Level
    place: Ad  # its name, and the fields that its ads share
    kind: BudgetKind = BudgetKind.UNKNOWN
    delivery: Delivery = Delivery.UNKNOWN
    budgets: tuple[Budget, ...] = ()  # sorted and apart; nothing is known of the days between
    # By day: the fraction of the possible impressions that was lost for lack of budget.
    lost_shares: tuple[tuple[int, float], ...] = ()
    budget_id: str = ""  # the platform's, where a budget is a thing of its own

    @property
    def amount(self) -> Decimal | None:
        """The latest that is known."""
        return self.budgets[-1].amount if self.budgets else None


_ACCOUNT = ("channel", "account", "account_id")
_CAMPAIGN = (*_ACCOUNT, "campaign", "campaign_id")
_GROUP = (*_CAMPAIGN, "group", "group_id")
_PATHS = {
    Level.AD: attrgetter(*_GROUP, "name", "ad_id"),
    Level.GROUP: attrgetter(*_GROUP),
    Level.CAMPAIGN: attrgetter(*_CAMPAIGN),
}


def holders_of(ads: Sequence[Ad], holders: Sequence[BudgetHolder]) -> list[BudgetHolder | None]:
    """For each ad, the nearest holder above it."""
    placed = {(holder.level, _PATHS[holder.level](holder.place)): holder for holder in holders}
    above = ((placed.get((level, path(ad))) for level, path in _PATHS.items()) for ad in ads)
    return [next(filter(None, candidates), None) for candidates in above]


def accounts_of(ads: Sequence[Ad], accounts: Sequence[AdAccount]) -> list[AdAccount | None]:
    """For each ad, its account."""
    placed = {(account.channel, account.account_id or account.name): account for account in accounts}
    return [placed.get((ad.channel, ad.account_id or ad.account)) for ad in ads]
