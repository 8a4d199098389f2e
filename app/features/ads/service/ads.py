"""Adding, editing, merging and removing ads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from app import formats
from app.features.campaigns.service.changes import Edit, changing
from app.ingest.accounts import in_use, without_ads
from app.ingest.checks import tidy_ad
from app.ingest.holders import after_merge, following
from app.ingest.matching import match_ads, updated_ad
from app.ingest.overlaps import Shared, aliases_after_merge, united
from app.records.ads import Ad, Key, Status, identity
from app.records.declaring import handed_over
from app.records.errors import Conflict, Refusal
from app.store.campaigns import Campaign, Kind


class Added(NamedTuple):
    ads: tuple[Ad, ...]  # as stored, in the order given
    new: int


def add_ads(campaign: Campaign, author: str, ads: Sequence[Ad]) -> Added:
    """Add the ads that the campaign does not have yet."""
    with changing(campaign, author, Kind.ADS) as edit:
        known = len(edit.results.ads)
        places = add_to(edit, ads)
        new = [f"“{ad.name}”" for ad in edit.results.ads[known:]]
        edit.summary = f"Added {', '.join(new) if len(new) <= 3 else formats.count(len(new), 'ad')}"
    return Added(tuple(edit.results.ads[place] for place in places), len(new))


def add_to(edit: Edit, ads: Sequence[Ad]) -> list[int]:
    """Returns where each is among the campaign's ads."""
    keys = [identity(ad) for ad in map(tidy_ad, ads)]
    distinct: dict[Key, Ad] = {}
    for key, ad in zip(keys, ads, strict=True):
        distinct.setdefault(key, tidy_ad(ad))
    all_ads, places = list(edit.results.ads), {}
    matches = match_ads(all_ads, list(distinct.values()))
    for at, (key, ad) in enumerate(distinct.items()):
        # “Video” on Meta is a new ad to whoever types it beside a bare “Video”.
        if at in matches and updated_ad(known := all_ads[matches[at]], ad, is_newer=False) == known:
            places[key] = matches[at]
        else:
            places[key] = len(all_ads)
            all_ads.append(ad)
    edit.save(replace(edit.results, ads=tuple(all_ads)))
    return [places[key] for key in keys]


def update_ad(campaign: Campaign, author: str, ad_id: int, changes: Mapping[str, Any]) -> int | None:
    """`changes` may hold `status` and any of `TEXT_FIELDS`. Returns the change's number, if any."""
    with changing(campaign, author, Kind.ADS) as edit:
        table, ads = edit.results, list(edit.results.ads)
        old = ads[at := position(ads, ad_id)]
        ads[at] = new = tidy_ad(replace(old, **changes))
        if identity(new) != identity(old) and identity(new) in map(identity, table.ads):
            raise Refusal("Another ad has this name or ID. If the two are one ad, merge them.", "name")
        edit.summary = _describe(old, new)
        holders = tuple(following(table.holders, table.ads, ads))
        edit.save(in_use(replace(table, ads=tuple(ads), holders=holders)))
    return edit.number


def remove_ad(campaign: Campaign, author: str, ad_id: int) -> None:
    """Remove an ad with its results and limits. Past plans keep their rows."""
    with changing(campaign, author, Kind.ADS) as edit:
        table = edit.results
        ad = table.ads[at := position(table.ads, ad_id)]
        edit.summary = f"Removed “{ad.name}” and its results"
        edit.save(in_use(without_ads(table.only(table.ad_index != at), {ad_id})))
        campaign.settings = handed_over(campaign.settings, ad.id, None)


def merge_ads(
    campaign: Campaign, author: str, kept_id: int, merged_id: int, shared: Shared | None = None
) -> int:
    """Make two ads one, and return how many of the merged ad's results gave way. It asks before any does."""
    if kept_id == merged_id:
        raise Refusal("Choose two different ads.", "merged_id")
    with changing(campaign, author, Kind.MERGE) as edit:
        table, ads = edit.results, list(edit.results.ads)
        kept, merged = position(ads, kept_id), position(ads, merged_id)
        edit.summary = f"Merged “{ads[merged].name}” into “{ads[kept].name}”"
        together, left_out, is_added = united(table, kept, merged, shared)
        # The platform knows the ad by its latest name, which exports and bulk files must find.
        ends = [table.bounds()[1][table.ad_index == at].max(initial=0) for at in (kept, merged)]
        is_newer = bool(ads[merged].channel) and ends[1] > ends[0]
        ads[kept] = ads[merged] = updated_ad(ads[kept], ads[merged], is_newer)
        holders = after_merge(table.holders, table.ads[kept], table.ads[merged], shared is Shared.ADD)
        holders = tuple(following(holders, table.ads, ads))
        ads[merged] = table.ads[merged]
        aliases = aliases_after_merge(table, table.ads[kept], ads[merged], ads[kept], is_added)
        together = replace(together, ads=tuple(ads), holders=holders, aliases=aliases)
        edit.save(in_use(without_ads(together, {merged_id})))
        campaign.settings = handed_over(campaign.settings, merged_id, kept_id)
    return left_out


def position(ads: Sequence[Ad], ad_id: int) -> int:
    for at, ad in enumerate(ads):
        if ad.id == ad_id:
            return at
    raise Conflict("That ad is not in this campaign. It may just have been removed.")


def _describe(old: Ad, new: Ad) -> str:
    if new.name != old.name:
        return f"Renamed “{old.name}” to “{new.name}”"
    if new.status == old.status:
        return f"Edited “{new.name}”"
    return f"{'Paused' if new.status == Status.PAUSED else 'Resumed'} “{new.name}”"
