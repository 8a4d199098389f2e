"""Campaigns, with their settings and limits."""

from typing import Annotated, ClassVar

from msgspec import UNSET, Meta, UnsetType, field

from app.features.campaigns import service
from app.http.api.operations import Blueprint, caller
from app.http.api.shapes import Campaign, NewAd, SettingsChanges, TimeZone, settings_named_in_full
from app.http.api.spelling import Input, recast
from app.http.api.wire import Page, Paging, page_among
from app.store import campaigns as store

blueprint = Blueprint("campaigns", "Ads that share one budget and one goal.", "/campaigns")

CampaignName = Annotated[str, Meta(min_length=1, max_length=store.MAX_NAME_LENGTH, examples=["Bike shop"])]


class NewSettings(SettingsChanges):
    """Amounts are money for a goal per spend, and otherwise trials."""

    NEEDED = ("goal", "budget")


class NewCampaign(Input):
    EXAMPLE: ClassVar = {
        "name": "Bike shop",
        "settings": {"goal": "conversions_per_spend", "budget": "300.00", "currency": "EUR"},
    }

    name: CampaignName
    settings: NewSettings
    time_zone: TimeZone = "UTC"
    ads: list[NewAd] = field(default_factory=list)


class CampaignChanges(Input):
    EXAMPLE: ClassVar = {"settings": {"budget": "350.00", "max_change": 0.2}}

    name: CampaignName | UnsetType = UNSET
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
    return page_among(store.campaigns_of([caller().team_id]), query, lambda each: recast(each, Campaign))


@blueprint.operation("POST", status=201)
@settings_named_in_full()
def create_campaign(body: NewCampaign) -> Campaign:
    """Create a campaign"""
    settings, ads = service.starting_settings(**body.settings), [ad.as_ad() for ad in body.ads]
    created = service.create_campaign(
        caller().team_id, caller().author, body.name, settings, body.time_zone, ads
    )
    return recast(created, Campaign)


@blueprint.operation("GET", "/<int:campaign_id>")
def read_campaign(campaign: store.Campaign) -> Campaign:
    """Read a campaign"""
    return recast(campaign, Campaign)


@blueprint.operation("PATCH", "/<int:campaign_id>")
@settings_named_in_full()
def update_campaign(campaign: store.Campaign, body: CampaignChanges) -> Campaign:
    """Change a campaign’s settings or limits, rename it or archive it

    What is left out stays as it is. A change makes a new plan.
    """
    service.update_campaign(campaign, caller().author, body.given() | body.settings, body.revision)
    return recast(campaign, Campaign)


@blueprint.operation("DELETE", "/<int:campaign_id>", 204)
def delete_campaign(campaign: store.Campaign) -> None:
    """Delete a campaign with its results and plans, for good"""
    service.delete_campaign(campaign)
