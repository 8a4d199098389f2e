"""Campaigns, with their settings and limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Annotated, Any, ClassVar, Self

from msgspec import UNSET, Meta, Struct, UnsetType, field

from app.engine.checks import PRIOR_RANGE
from app.features.ads.api import NewAd
from app.features.campaigns.service import settings as campaigns
from app.http.api.access import caller
from app.http.api.operations import Blueprint
from app.http.api.wire import Amount, Input, Moment, Page, Paging, page_among, recast
from app.ingest.answers import parse_period
from app.planner.checking import MAX_CHANGE_RANGE, MOST_CUTOFF
from app.planner.pacing import WEIGHT_RANGE
from app.records.adjustments import LEAST_MULTIPLIER, MOST_MULTIPLIER, Adjustment, Role
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.pacing import Event, MonthBudget, Monthly
from app.records.settings import Aim, Bound, Cadence, Discount, Goal, Limit, Method, Settings, TrackingMark
from app.store import campaigns as store

Currency = Annotated[str, Meta(pattern="^[A-Z]{3}$", examples=["EUR"])]
Prior = Annotated[float, Meta(ge=PRIOR_RANGE[0], le=PRIOR_RANGE[1])]
ChangeCap = Annotated[
    float,
    Meta(ge=MAX_CHANGE_RANGE[0], le=MAX_CHANGE_RANGE[1], description="0.2 allows a change of 20% a period."),
]
RowKey = Annotated[
    str,
    Meta(max_length=4000, description="As in a plan’s rows or subtotals. Empty for each at this level."),
]


class NewLimit(Input):
    """A bound on the budget of one ad, group, platform campaign or channel. A share runs from 0 to 1."""

    level: Level
    bound: Bound
    value: Amount
    key: RowKey = ""
    is_share: bool = False

    def as_record(self) -> Limit:
        return Limit(**self.given())


class NewMonthBudget(Input):
    month: Annotated[date, Meta(description="Its first day.")]
    amount: Amount


class NewMonthly(Input):
    """Makes `budget` the amount for each calendar month. `carry_over_from` is a month’s first day."""

    carry_over_from: date | None = None
    months: list[NewMonthBudget] = field(default_factory=list)

    def as_record(self) -> Monthly:
        return Monthly(self.carry_over_from, tuple(MonthBudget(**each.given()) for each in self.months))


class NewDayWeight(Input):
    """These days get so many times as much as their weekdays usually do."""

    first: date
    last: date
    weight: Annotated[float, Meta(ge=WEIGHT_RANGE[0], le=WEIGHT_RANGE[1])]

    def as_record(self) -> Event:
        return Event(**self.given())


class NewAdjustment(Input):
    """`multiplier` is the part of the reported successes that would not have come anyway."""

    level: Level
    key: RowKey
    multiplier: Annotated[float, Meta(ge=LEAST_MULTIPLIER, le=MOST_MULTIPLIER)]
    role: Role | None = None

    def as_record(self) -> Adjustment:
        return Adjustment(**self.given())


class MarkedDays(Input):
    """Whether tracking was broken from `start` to `end`. It overrules the method, and any earlier mark."""

    start: Moment
    end: str = ""
    is_broken: bool = True
    level: Level = Level.AD
    key: RowKey = ""

    @classmethod
    def of(cls, mark: TrackingMark) -> Self:
        return cls(*mark.period.as_text(), mark.is_broken, mark.level, mark.key)

    def as_record(self) -> TrackingMark:
        try:
            period = parse_period(self.start, self.end)
        except Refusal as refusal:
            raise Refusal(str(refusal), "tracking_marks") from None
        return TrackingMark(self.level, self.key, period, self.is_broken)


@dataclass(frozen=True)
class ShownSettings(Settings):
    """Amounts are money for a goal per spend, and otherwise trials."""

    tracking_marks: tuple[MarkedDays, ...] = ()  # type: ignore[assignment]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return recast(settings, cls, tracking_marks=tuple(map(MarkedDays.of, settings.tracking_marks)))


class SettingsChanges(Input, kw_only=True):
    """Amounts are money for a goal per spend, and otherwise trials. A list replaces the whole list."""

    EXAMPLE: ClassVar = {"budget": "350.00"}

    goal: Goal | UnsetType = UNSET
    budget: Amount | UnsetType = UNSET
    budget_is_total: bool | UnsetType = UNSET
    start_date: date | UnsetType | None = UNSET
    end_date: date | UnsetType | None = UNSET
    currency: Currency | UnsetType = UNSET
    cadence: Cadence | UnsetType = UNSET
    level: Level | UnsetType = UNSET
    aim: Aim | UnsetType = UNSET
    method: Method | UnsetType = UNSET
    prior: tuple[Prior, Prior] | UnsetType = UNSET
    discount: Discount | UnsetType = UNSET
    cutoff: Annotated[int, Meta(ge=1, le=MOST_CUTOFF)] | UnsetType = UNSET
    cut_level: Annotated[float, Meta(ge=0, le=1)] | UnsetType = UNSET
    limits: list[NewLimit] | UnsetType = UNSET
    max_change: ChangeCap | UnsetType | None = UNSET
    min_amount: Amount | UnsetType | None = UNSET
    min_change: Amount | UnsetType | None = UNSET
    target: Amount | UnsetType | None = UNSET
    monthly: NewMonthly | UnsetType | None = UNSET
    day_weights: list[NewDayWeight] | UnsetType = UNSET
    adjustments: list[NewAdjustment] | UnsetType = UNSET
    tracking_marks: list[MarkedDays] | UnsetType = UNSET
    value: Amount | UnsetType | None = UNSET
    target_moves_money: bool | UnsetType | None = UNSET
    budget_is_guessed: bool | UnsetType = UNSET
    split_test: bool | UnsetType = UNSET
    edits_weekly: bool | UnsetType = UNSET

    def given(self) -> dict[str, Any]:
        """As fields of `Settings`."""
        return {name: _as_record(value) for name, value in super().given().items()}


def _as_record(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(each.as_record() for each in value)
    return value.as_record() if isinstance(value, NewMonthly) else value


class NewSettings(SettingsChanges, kw_only=True):
    """Amounts are money for a goal per spend, and otherwise trials."""

    goal: Goal
    budget: Amount


blueprint = Blueprint("campaigns", "Ads that share one budget and one goal.", "/campaigns")

Name = Annotated[str, Meta(min_length=1, max_length=store.MAX_NAME_LENGTH, examples=["Bike shop"])]
TimeZone = Annotated[str, Meta(examples=["Europe/Berlin"])]
Revision = Annotated[str, Meta(description="Differs after any change to the name, time zone or settings.")]


class Campaign(Struct):
    id: int
    name: str
    time_zone: TimeZone
    settings: ShownSettings
    is_archived: bool
    is_simulated: bool
    created_at: datetime
    revision: Revision

    @classmethod
    def of(cls, stored: store.Campaign) -> Self:
        return cls(
            stored.id,
            stored.name,
            stored.time_zone,
            ShownSettings.of(stored.settings),
            stored.is_archived,
            stored.is_simulated,
            stored.created_at.replace(tzinfo=UTC),
            campaigns.fingerprint(stored),
        )


class NewCampaign(Input):
    EXAMPLE: ClassVar = {
        "name": "Bike shop",
        "settings": {"goal": "conversions_per_spend", "budget": "300.00", "currency": "EUR"},
    }

    name: Name
    settings: NewSettings
    time_zone: TimeZone = "UTC"
    ads: list[NewAd] = field(default_factory=list)


class CampaignChanges(Input):
    EXAMPLE: ClassVar = {"settings": {"budget": "350.00", "max_change": 0.2}}

    name: Name | UnsetType = UNSET
    time_zone: TimeZone | UnsetType = UNSET
    is_archived: bool | UnsetType = UNSET
    settings: SettingsChanges = field(default_factory=SettingsChanges)
    rate: Annotated[
        float | UnsetType,
        Meta(description="With a new currency: how many of it one unit of the old one is worth."),
    ] = UNSET
    revision: Annotated[
        str, Meta(description="If given, and no longer the campaign’s, the answer is 409.")
    ] = ""


@blueprint.operation("GET")
def list_campaigns(query: Paging) -> Page[Campaign]:
    """List the team’s campaigns, oldest first"""
    return page_among(store.campaigns_of([caller().team_id]), query, Campaign.of)


@blueprint.operation("POST", status=201)
def create_campaign(body: NewCampaign) -> Campaign:
    """Create a campaign"""
    settings, ads = campaigns.starting_settings(**body.settings.given()), [ad.as_ad() for ad in body.ads]
    with settings_named_in_full():
        return Campaign.of(
            campaigns.create_campaign(
                caller().team_id, caller().author, body.name, settings, body.time_zone, ads
            )
        )


@blueprint.operation("GET", "/<int:campaign_id>")
def read_campaign(campaign: store.Campaign) -> Campaign:
    """Read a campaign"""
    return Campaign.of(campaign)


@blueprint.operation("PATCH", "/<int:campaign_id>")
def update_campaign(campaign: store.Campaign, body: CampaignChanges) -> Campaign:
    """Change a campaign’s settings or limits, rename it or archive it

    What is left out stays as it is. A change makes a new plan.
    """
    with settings_named_in_full():
        changes = body.given() | body.settings.given()
        campaigns.update_campaign(campaign, caller().author, changes, body.revision)
    return Campaign.of(campaign)


@blueprint.operation("DELETE", "/<int:campaign_id>", 204)
def delete_campaign(campaign: store.Campaign) -> None:
    """Delete a campaign with its results and plans, for good"""
    campaigns.delete_campaign(campaign)


@contextmanager
def settings_named_in_full() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.field in SettingsChanges.__struct_fields__:
            refusal.field = f"settings.{refusal.field}"
        raise
