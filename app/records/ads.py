"""Ads, the accounts that they live in, and the budgets that pay for them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from statistics import fmean
from typing import Any

_PLACES = 6  # decimals of a budget that was converted, or divided among days

# Roughly what a dollar buys, for minimums, ranking and plausible prices. No figure is converted by it.
_PER_DOLLAR = {
    0.3: "BHD KWD OMR",
    2: "AUD CAD NZD SGD",
    5: "AED ILS MYR PEN PLN QAR RON SAR",
    8: "BRL CNY DKK GTQ HKD",
    10: "MAD",
    12: "NOK SEK",
    25: "CZK MXN ZAR",
    40: "THB TWD UYU",
    60: "EGP PHP TRY UAH",
    80: "DOP",
    100: "INR RUB",
    130: "DZD RSD",
    160: "BDT ISK JPY KES",
    400: "CRC HUF KZT LKR PKR",
    1_000: "CLP",
    1_600: "ARS KRW NGN",
    4_000: "TZS UGX",
    4_500: "COP",
    17_000: "IDR",
    20_000: "UZS",
    27_000: "VND",
}
PER_DOLLAR = {code: units for units, codes in _PER_DOLLAR.items() for code in codes.split()}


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

    @property
    def is_off(self) -> bool:
        return self in (Delivery.PAUSED, Delivery.ENDED)


class BudgetKind(StrEnum):
    UNKNOWN = "unknown"
    DAILY = "daily"
    LIFETIME = "lifetime"
    SHARED = "shared"  # with other platform campaigns
    ELSEWHERE = "elsewhere"  # set on a platform campaign or on groups that the results do not name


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
    currency: str = ""  # of an account with neither name nor ID, if it is not the campaign's


@dataclass(frozen=True)
class Alias:
    """What an ad was called before a merge or a rename, so that results which still call it that find it."""

    number: int  # within the campaign
    ad_id: int  # ours
    former: Ad
    # Whether its results add to the ad's own for the same period, or repeat them. None after a rename, where
    # other results for the same period are those of a new ad.
    is_added: bool | None = True


@dataclass(frozen=True)
class AdAccount:
    """Where ads live on a channel. What is not known is empty text."""

    channel: str = ""
    account_id: str = ""
    name: str = ""
    currency: str = ""
    time_zone: str = ""
    rate: Decimal | None = None  # what a unit of its currency is worth in the campaign's, if they differ

    @property
    def is_named(self) -> bool:
        return bool(self.name or self.account_id)

    @property
    def place(self) -> Ad:
        """The fields that its ads share."""
        currency = "" if self.is_named else self.currency
        return Ad("", self.channel, account=self.name, account_id=self.account_id, currency=currency)


class Origin(StrEnum):
    """How an amount came to be known."""

    FILE = "file"
    PLATFORM = "platform"
    TYPED = "typed"
    TICKED = "ticked"  # as applied, on a plan
    WRITTEN = "written"  # by us, through a connection


@dataclass(frozen=True, order=True)
class Budget:
    """An amount that is known to have been set from one day to another, counted as in `Period`."""

    first: int
    last: int
    amount: Decimal  # in the ad account's currency; for a day, unless the budget is for a lifetime
    origin: Origin = Origin.FILE
    # Where it is a plan's step: the first day of that plan, and the amount before the step, if it was known.
    planned_for: int | None = None
    before: Decimal | None = None

    def times(self, factor: Decimal) -> "Budget":
        before = self.before and round(self.before * factor, _PLACES)
        return replace(self, amount=round(self.amount * factor, _PLACES), before=before)


class BidStrategy(StrEnum):
    MANUAL = "manual"
    MAXIMISE = "maximise"  # as many results as the budget buys, without a target
    TARGET_CPA = "target_cpa"  # also Meta's and TikTok's cost cap
    TARGET_ROAS = "target_roas"
    BID_CAP = "bid_cap"


@dataclass(frozen=True)
class Bidding:
    strategy: BidStrategy
    target: Decimal | None = None  # a CPA or a bid in the ad account's currency, or a ROAS such as 4.5
    is_limited: bool = False  # the platform itself says that the target holds it back


@dataclass(frozen=True)
class BudgetHolder:
    """The platform campaign or group on which a budget is set. In a home-made sheet it may be an ad.

    A plan's row that is no such thing has a holder with `row_key` and a nameless place, for what was applied.
    """

    level: Level
    place: Ad  # its name, and the fields that its ads share
    kind: BudgetKind = BudgetKind.UNKNOWN
    delivery: Delivery = Delivery.UNKNOWN
    budgets: tuple[Budget, ...] = ()  # sorted and apart; nothing is known of the days between
    # By day: the fraction of the possible impressions that was lost for lack of budget.
    lost_shares: tuple[tuple[int, float], ...] = ()
    budget_id: str = ""  # the platform's, where a budget is a thing of its own
    budget_name: str = ""  # likewise. A file may know a shared budget by nothing else
    bidding: Bidding | None = None
    minimum: Decimal | None = None  # the lowest daily budget that the platform accepts
    ends_on: int | None = None  # its last day, counted as in `Period`
    row_key: str = ""
    unit: str = ""  # of a row's amounts: a kind of trial, or empty for the campaign's currency
    resumed_on: int | None = None  # the day on which it was last seen to be switched on after a pause

    @property
    def amount(self) -> Decimal | None:
        """The latest that is known."""
        return self.budgets[-1].amount if self.budgets else None


# The rule of identity. `app.ingest.matching` applies it to ads of which only a part is known.

Key = tuple[str, ...]
# For each level on which a budget can be set, finest first: the fields with its name and its ID.
NAMES_AND_IDS = {
    Level.AD: ("name", "ad_id"),
    Level.GROUP: ("group", "group_id"),
    Level.CAMPAIGN: ("campaign", "campaign_id"),
}
# Widest first. A channel has no ID.
TEXT_FIELDS = ("channel", "account", "account_id", *chain(*reversed(NAMES_AND_IDS.values())))
ACCOUNT_FIELDS = ("channel", "account", "account_id", "currency")
# What the ads at one place have in common.
SHARED_FIELDS = {
    Level.AD: (*TEXT_FIELDS, "currency"),
    Level.GROUP: (*ACCOUNT_FIELDS, "campaign", "campaign_id", "group", "group_id"),
    Level.CAMPAIGN: (*ACCOUNT_FIELDS, "campaign", "campaign_id"),
}
_PATHS = {level: attrgetter(*names) for level, names in SHARED_FIELDS.items()}
_OTHER_NAMES = {
    "Meta": ("facebook", "fb", "facebookmarketing"),
    "Google": ("adwords", "googleadwords"),
    "Microsoft": ("bing", "msads"),
    "TikTok": (),
    "LinkedIn": (),
    "Pinterest": (),
    "Snapchat": ("snap",),
    "Amazon": (),
    "Apple": ("applesearch",),
    "Reddit": (),
    "Yandex": ("yandexdirect",),
    "X": ("twitter",),
}
_PLATFORMS = {
    name: platform for platform, names in _OTHER_NAMES.items() for name in (platform.lower(), *names)
}
_PLAIN_MARKS = str.maketrans("‘’“”„‐–—", '\'\'"""---')  # as they were before autocorrection


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Names are the same if they differ only in case, spacing, or the form of a letter, quote or dash."""
    return " ".join(unicodedata.normalize("NFKC", name).translate(_PLAIN_MARKS).casefold().split())


@lru_cache(maxsize=256)
def platform_of(channel: str) -> str:
    """Return “Google” for `google_ads` or `AdWords`, and nothing for a channel that is no known platform."""
    letters = re.sub(r"[\W_]", "", channel.lower())
    return _PLATFORMS.get(letters) or _PLATFORMS.get(re.sub(r"(ads|advertising)$", "", letters), "")


def channel_key(channel: str) -> str:
    return platform_of(channel) or fold(channel)


def bare_account_id(account_id: str) -> str:
    """Drop the `act_` that Meta's API puts before an account's ID, and the dashes of Google's pages."""
    return account_id.removeprefix("act_").replace("-", "")


def account_key(ad: Ad) -> Key:
    """Return a key that the ads of one ad account share."""
    return channel_key(ad.channel), bare_account_id(ad.account_id) or fold(ad.account) or ad.currency


def identity(ad: Ad) -> Key:
    """Return the ad's key: its account, its parents and itself, each by ID or else by name."""
    parents = ad.campaign_id or f" {fold(ad.campaign)}", ad.group_id or f" {fold(ad.group)}"
    return *account_key(ad), *parents, ad.ad_id or f" {fold(ad.name)}"  # no ID begins with a space


def level_of(ad: Ad) -> Level:
    """Tell a real ad from a group or platform campaign that a report lists in the place of one."""
    is_in_group = ad.group or ad.group_id
    name, its_id = (ad.group, ad.group_id) if is_in_group else (ad.campaign, ad.campaign_id)
    if (name or its_id) and ad.name == (name or its_id) and ad.ad_id in ("", its_id):
        return Level.GROUP if is_in_group else Level.CAMPAIGN
    return Level.AD


def place_of(ad: Ad, level: Level) -> Ad:
    """Describe the ad, its group or its platform campaign as an `Ad`, which is nameless if there is none."""
    name, its_id = (getattr(ad, field) for field in NAMES_AND_IDS[level])
    shared: dict[str, Any] = dict(zip(SHARED_FIELDS[level], _PATHS[level](ad), strict=True))
    return Ad(**shared | {"name": name or its_id})


def holders_of(ads: Sequence[Ad], holders: Sequence[BudgetHolder]) -> list[BudgetHolder | None]:
    """Find the nearest holder above each ad. An ad that lacks its parent's ID finds it by name."""
    found: list[BudgetHolder | None] = [None] * len(ads)
    for level, path in _PATHS.items():
        if at_level := [holder for holder in holders if holder.level is level]:
            paths = list(map(path, ads))
            find = _finder(at_level, level)
            under = {shared: find(ad) for shared, ad in dict(zip(paths, ads, strict=True)).items()}
            found = [nearer or under[shared] for nearer, shared in zip(found, paths, strict=True)]
    return found


def payers_of(ads: Sequence[Ad], holders: Sequence[BudgetHolder]) -> list[BudgetHolder | None]:
    """Like `holders_of`, but the platform campaigns that share a budget have one holder between them."""
    sharing: dict[Key, list[BudgetHolder]] = {}
    for holder in holders:
        if holder.kind is BudgetKind.SHARED and (budget := fold(holder.budget_name) or holder.budget_id):
            sharing.setdefault((*account_key(holder.place), budget), []).append(holder)
    pools: dict[int, BudgetHolder] = {}
    for members in sharing.values():
        pools |= dict.fromkeys(map(id, members), _pooled(members))
    return [pools.get(id(holder), holder) for holder in holders_of(ads, holders)]


def shared_place(member: Ad, budget_id: str, budget_name: str) -> Ad:
    """A shared budget stands as a platform campaign, under an ID that no real one has."""
    name = budget_name or f"Shared budget {budget_id}"
    return replace(member, name=name, campaign=name, campaign_id=f"shared:{budget_id or fold(name)}")


def best_delivery(deliveries: Iterable[Delivery]) -> Delivery:
    """A shared budget is spent as long as any of its platform campaigns runs."""
    return min(deliveries, key=(Delivery.ACTIVE, Delivery.UNKNOWN, Delivery.PAUSED, Delivery.ENDED).index)


def _pooled(members: Sequence[BudgetHolder]) -> BudgetHolder:
    """Each member reports the whole shared amount, so that of the member seen last is taken."""
    latest = max(members, key=lambda each: (each.budgets[-1].last, len(each.budgets)) if each.budgets else ())
    shares: dict[int, list[float]] = {}
    for day, share in (pair for each in members for pair in each.lost_shares):
        shares.setdefault(day, []).append(share)
    return replace(
        latest,
        place=shared_place(latest.place, latest.budget_id, latest.budget_name),
        delivery=best_delivery(each.delivery for each in members),
        lost_shares=tuple((day, fmean(each)) for day, each in sorted(shares.items())),
        bidding=latest.bidding if all(each.bidding == latest.bidding for each in members) else None,
        ends_on=None,
    )


def _finder(holders: Sequence[BudgetHolder], level: Level) -> Callable[[Ad], BudgetHolder | None]:
    placed = [(holder, *_keys(holder.place, level)) for holder in holders]
    by_id = {id_key: holder for holder, id_key, _ in placed if id_key}
    by_name = {name_key: (holder, id_key) for holder, id_key, name_key in placed if name_key}

    def find(ad: Ad) -> BudgetHolder | None:
        id_key, name_key = _keys(ad, level)
        namesake, its_id = by_name.get(name_key, (None, ()))
        return by_id.get(id_key) or (None if id_key and its_id else namesake)

    return find


def _keys(ad: Ad, level: Level) -> tuple[Key, Key]:
    """Return the keys of the ad or its parent by ID and by names. Each is empty if it is not known."""
    name, its_id = (getattr(ad, field) for field in NAMES_AND_IDS[level])
    names = (ad.campaign, ad.group, ad.name)[: 3 - list(NAMES_AND_IDS).index(level)]
    account = account_key(ad)
    by_id = identity(ad) if level is Level.AD else (*account, its_id)  # Google uses an ad's ID in many groups
    return by_id if its_id else (), (*account, *map(fold, names)) if name else ()


def accounts_of(ads: Sequence[Ad], accounts: Sequence[AdAccount]) -> list[AdAccount | None]:
    """Find each ad's account."""
    placed = {
        account_key(Ad("", each.channel)): each for each in accounts if not each.is_named and not each.rate
    }
    placed |= {account_key(account.place): account for account in accounts}
    return [placed.get(account_key(ad)) for ad in ads] if placed else [None] * len(ads)
