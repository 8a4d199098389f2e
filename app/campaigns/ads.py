"""Adding, editing, merging and removing ads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app import formats
from app.campaigns.changes import Edit, changing
from app.ingest.names import tidy_name
from app.records.ads import Ad, Level, Status
from app.records.arrays import Flags
from app.records.errors import Conflict, Refusal
from app.records.results import Results
from app.store.ads import delete_ad
from app.store.campaigns import Campaign
from app.store.changes import Kind

MAX_TEXT_LENGTH = 1000
TEXT_FIELDS = ("name", "channel", "campaign", "group", "ad_id", "group_id", "campaign_id")
_STATUS_VERBS = {Status.PAUSED: "Paused", Status.RUNNING: "Resumed", Status.AUTO: "Resumed"}


def add_ads(campaign: Campaign, author: str, ads: Sequence[Ad]) -> tuple[Ad, ...]:
    """Return them as stored. One that the campaign already has is not added again."""
    with changing(campaign, author, Kind.ADS) as edit:
        known = len(edit.results.ads)
        stored = add_to(edit, ads)
        added = edit.results.ads[known:]
        edit.is_void = not added
        edit.change.summary = f"Added {_listed(added)}"
    return stored


def add_to(edit: Edit, ads: Sequence[Ad]) -> tuple[Ad, ...]:
    ads = [tidy_ad(ad) for ad in ads]
    known = {_identity(ad) for ad in edit.results.ads}
    new = {_identity(ad): ad for ad in ads if _identity(ad) not in known}
    edit.save(replace(edit.results, ads=(*edit.results.ads, *new.values())))
    stored = {_identity(ad): ad for ad in edit.results.ads}
    return tuple(stored[_identity(ad)] for ad in ads)


def update_ad(campaign: Campaign, author: str, ad_id: int, changes: Mapping[str, Any]) -> Ad:
    """`changes` may hold `status` and any of `TEXT_FIELDS`."""
    with changing(campaign, author, Kind.ADS) as edit:
        ads = list(edit.results.ads)
        old = ads[at := _position(ads, ad_id)]
        ads[at] = new = tidy_ad(replace(old, **changes))
        if _identity(new) != _identity(old) and _identity(new) in map(_identity, edit.results.ads):
            raise Refusal("Another ad has this name or ID. If the two are one ad, merge them.", "name")
        edit.is_void = new == old
        edit.change.summary = _describe(old, new)
        edit.save(replace(edit.results, ads=tuple(ads)))
    return new


def remove_ad(campaign: Campaign, author: str, ad_id: int) -> None:
    """Its results and limits go with it. Past plans keep their rows."""
    with changing(campaign, author, Kind.ADS) as edit:
        ad = edit.results.ads[_position(edit.results.ads, ad_id)]
        edit.change.summary = f"Removed “{ad.name}” and its results"
        _delete(edit, ad)


def merge_ads(campaign: Campaign, author: str, kept_id: int, merged_id: int) -> None:
    """Make two ads one. Where both have a result it is one result reported twice, and the kept ad's stays."""
    if kept_id == merged_id:
        raise Refusal("Choose two different ads.", "merged_id")
    with changing(campaign, author, Kind.MERGE) as edit:
        table = edit.results
        kept, merged = _position(table.ads, kept_id), _position(table.ads, merged_id)
        moved = replace(table, ad_index=np.where(table.ad_index == merged, kept, table.ad_index))
        edit.save(moved.only(~_superseded(table, kept, merged)))
        edit.change.summary = f"Merged “{table.ads[merged].name}” into “{table.ads[kept].name}”"
        _delete(edit, table.ads[merged])


def _superseded(table: Results, kept: int, merged: int) -> Flags:
    """The rows that give way in a merge. A row of zeros only says that the name was listed."""
    ends = np.array([(period.first, period.last) for period in table.periods], np.int64).reshape(-1, 2)
    ours, theirs = np.flatnonzero(table.ad_index == kept), np.flatnonzero(table.ad_index == merged)
    (our_first, our_last), (their_first, their_last) = (ends[table.period_index[r]].T for r in (ours, theirs))
    clash = (our_first[:, None] <= their_last) & (their_first <= our_last[:, None])
    has_data = np.nansum(table.values, axis=1) > 0
    lose = np.zeros(len(table), bool)
    lose[theirs] = clash[has_data[ours]].any(axis=0)
    lose[ours] = clash[:, ~lose[theirs]].any(axis=1)
    return lose


def _delete(edit: Edit, ad: Ad) -> None:
    delete_ad(ad)
    del edit.results
    settings = edit.campaign.settings
    limits = tuple(limit for limit in settings.limits if (limit.level, limit.key) != (Level.AD, str(ad.id)))
    edit.campaign.settings = replace(settings, limits=limits)


def _position(ads: Sequence[Ad], ad_id: int) -> int:
    for at, ad in enumerate(ads):
        if ad.id == ad_id:
            return at
    raise Conflict("That ad is not in this campaign. It may just have been removed.")


def _identity(ad: Ad) -> tuple[str, ...]:
    return (ad.channel, ad.campaign, ad.group, ad.ad_id, "" if ad.ad_id else ad.name.casefold())


def tidy_ad(ad: Ad) -> Ad:
    texts: dict[str, Any] = {
        field: tidy_name(
            getattr(ad, field), field, MAX_TEXT_LENGTH, required=field == "name" and not ad.ad_id
        )
        for field in TEXT_FIELDS
    }
    return replace(ad, **texts)


def _describe(old: Ad, new: Ad) -> str:
    if new.name != old.name:
        return f"Renamed “{old.name}” to “{new.name}”"
    verb = _STATUS_VERBS[new.status] if new.status != old.status else "Edited"
    return f"{verb} “{new.name}”"


def _listed(ads: Iterable[Ad]) -> str:
    names = [f"“{ad.name}”" for ad in ads]
    return ", ".join(names) if len(names) <= 3 else formats.count(len(names), "ad")
