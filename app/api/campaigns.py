"""Campaigns, with their settings and limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Self

from msgspec import UNSET, Meta, Struct, UnsetType, field

from app.api.access import caller
from app.api.ads import NewAd
from app.api.operations import Blueprint
from app.api.paging import Page, Paging, page_among
from app.api.settings import NewSettings, SettingsChanges, ShownSettings
from app.api.wire import Input
from app.campaigns import campaigns
from app.records.errors import Refusal
from app.store import campaigns as store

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
