"""A campaign's ads, and how those that share a budget compare."""

from typing import Annotated, ClassVar

from msgspec import Meta

from app.features.ads import service
from app.http.access import ad_in
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import Id, NewAd
from app.http.api.spelling import Input, SomeFields
from app.http.api.wire import Page, Paging, page_among
from app.ingest.checks import MAX_ADS
from app.records.ads import Ad
from app.store.ads import load_ads
from app.store.campaigns import Campaign
from app.store.plans import previous_plan
from app.store.results import load_history

blueprint = Blueprint(
    "ads", "What can be given budget. `id` is ours; other IDs are the platform’s.", CAMPAIGN
)


class NewAds(Input):
    EXAMPLE: ClassVar = {"ads": [{"name": "Video", "channel": "Meta", "group": "Broad"}]}

    ads: Annotated[list[NewAd], Meta(min_length=1, max_length=MAX_ADS)]


class AdChanges(SomeFields):
    RECORD = Ad
    ONLY = tuple(name for name in NewAd.__struct_fields__ if name != "delivery")
    EXAMPLE: ClassVar = {"status": "paused"}


class AdToMerge(Input):
    EXAMPLE: ClassVar = {"merged_id": 2, "overlap": "keep"}

    merged_id: Id
    overlap: Annotated[
        service.Shared | None, Meta(description="For periods in which their results differ.")
    ] = None


@blueprint.operation("GET", "/ads")
def list_ads(campaign: Campaign, query: Paging) -> Page[Ad]:
    """List the ads, oldest first"""
    return page_among(load_ads(campaign.id), query)


@blueprint.operation("POST", "/ads", 201)
def add_ads(campaign: Campaign, body: NewAds) -> Page[Ad]:
    """Add ads

    They come back in the order sent. One that the campaign already has is not added again.
    """
    return Page(list(service.add_ads(campaign, caller().author, [ad.as_ad() for ad in body.ads]).ads), None)


@blueprint.operation("GET", "/ads/<int:id>")
def read_ad(campaign: Campaign, id: int) -> Ad:
    """Read an ad"""
    return ad_in(campaign, id)


@blueprint.operation("PATCH", "/ads/<int:id>")
def update_ad(campaign: Campaign, id: int, body: AdChanges) -> Ad:
    """Edit, pause or resume an ad

    An ad whose status is `auto` is given budget unless its results show that it has stopped running.
    """
    ad_in(campaign, id)
    service.update_ad(campaign, caller().author, id, body)
    return ad_in(campaign, id)


@blueprint.operation("DELETE", "/ads/<int:id>", 204)
def remove_ad(campaign: Campaign, id: int) -> None:
    """Remove an ad with its results and limits, for good"""
    ad_in(campaign, id)
    service.remove_ad(campaign, caller().author, id)


@blueprint.operation("POST", "/ads/<int:id>/merge")
def merge_ads(campaign: Campaign, id: int, body: AdToMerge) -> Ad:
    """Merge another ad into this one

    Where their results for a period differ, `overlap` must say whether to add them or keep this one’s.
    A merge can be undone.
    """
    ad_in(campaign, id)
    service.merge_ads(campaign, caller().author, id, body.merged_id, body.overlap)
    return ad_in(campaign, id)


@blueprint.operation("GET", "/creatives")
def read_creatives(campaign: Campaign) -> service.Creatives:
    """See which ads to pause, which are tiring, and which have not had a fair chance

    The running ads of each budget holder, over the last four weeks. A `series` and its `weekly_decline`
    are of the rate that `trend_of` names.
    """
    return service.creatives_of(load_history(campaign), campaign.settings, previous_plan(campaign))
