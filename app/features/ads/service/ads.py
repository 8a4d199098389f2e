"""Adding, editing, merging and removing ads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from app import formats
from app.features.campaigns.service.changes import Edit, changing
from app.ingest.accounts import in_use
from app.ingest.holders import following
from app.ingest.matching import match_ads, updated_ad
from app.ingest.names import tidy_ad
from app.ingest.overlaps import clashes
from app.records.ads import Ad, Key, Status, identity
from app.records.arrays import Flags
from app.records.declaring import handed_over
from app.records.errors import Conflict, Question, Refusal
from app.records.results import Results, shared_rows
from app.store.campaigns import Campaign
from app.store.changes import Kind

_STATUS_VERBS = {Status.PAUSED: "Paused", Status.RUNNING: "Resumed", Status.AUTO: "Resumed"}


class Added(NamedTuple):
    ads: tuple[Ad, ...]  # as stored, in the order given
    new: int


class Edited(NamedTuple):
    ad: Ad
    change: int | None  # its number; None if nothing changed


class Shared(StrEnum):
    """What becomes of the periods in which two merged ads both have results."""

    ADD = "add"
    KEEP = "keep"


class Merged(NamedTuple):
    ad: Ad
    left_out: int  # results of the merged ad that gave way


def add_ads(campaign: Campaign, author: str, ads: Sequence[Ad]) -> Added:
    """One that the campaign already has is not added again."""
    with changing(campaign, author, Kind.ADS) as edit:
        known = len(edit.results.ads)
        places = add_to(edit, ads)
        edit.summary = f"Added {_listed(edit.results.ads[known:])}"
    return Added(tuple(edit.results.ads[place] for place in places), len(edit.results.ads) - known)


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


def update_ad(campaign: Campaign, author: str, ad_id: int, changes: Mapping[str, Any]) -> Edited:
    """`changes` may hold `status` and any of `TEXT_FIELDS`."""
    with changing(campaign, author, Kind.ADS) as edit:
        table, ads = edit.results, list(edit.results.ads)
        old = ads[at := position(ads, ad_id)]
        ads[at] = new = tidy_ad(replace(old, **changes))
        if identity(new) != identity(old) and identity(new) in map(identity, table.ads):
            raise Refusal("Another ad has this name or ID. If the two are one ad, merge them.", "name")
        edit.summary = _describe(old, new)
        edit.save(
            in_use(replace(table, ads=tuple(ads), holders=tuple(following(table.holders, table.ads, ads))))
        )
    return Edited(new, edit.number)


def remove_ad(campaign: Campaign, author: str, ad_id: int) -> None:
    """Its results and limits go with it. Past plans keep their rows."""
    with changing(campaign, author, Kind.ADS) as edit:
        table = edit.results
        ad = table.ads[at := position(table.ads, ad_id)]
        edit.summary = f"Removed “{ad.name}” and its results"
        edit.save(_without(table.only(table.ad_index != at), ad))
        campaign.settings = handed_over(campaign.settings, ad.id, None)


def merge_ads(
    campaign: Campaign, author: str, kept_id: int, merged_id: int, shared: Shared | None = None
) -> Merged:
    """Make two ads one. It asks before any figure is left out, and can be undone."""
    if kept_id == merged_id:
        raise Refusal("Choose two different ads.", "merged_id")
    with changing(campaign, author, Kind.MERGE) as edit:
        table, ads = edit.results, list(edit.results.ads)
        kept, merged = position(ads, kept_id), position(ads, merged_id)
        edit.summary = f"Merged “{ads[merged].name}” into “{ads[kept].name}”"
        united, left_out = _united(table, kept, merged, shared)
        # The platform knows the ad by its latest name, which exports and bulk files must find.
        ends = [table.bounds()[1][table.ad_index == at].max(initial=0) for at in (kept, merged)]
        ads[kept] = ads[merged] = updated_ad(
            ads[kept], ads[merged], bool(ads[merged].channel) and ends[1] > ends[0]
        )
        holders = tuple(following(table.holders, table.ads, ads))
        ads[merged] = table.ads[merged]
        edit.save(_without(replace(united, ads=tuple(ads), holders=holders), ads[merged]))
        campaign.settings = handed_over(campaign.settings, merged_id, kept_id)
    return Merged(ads[kept], left_out)


def _united(table: Results, kept: int, merged: int, shared: Shared | None) -> tuple[Results, int]:
    """With the merged ad's rows as the kept one's; and how many of them were left out."""
    ours, theirs = table.rows(table.ad_index == kept), table.rows(table.ad_index == merged)
    theirs = replace(theirs, ad_index=np.full(len(theirs), kept))
    # A row of zeros only says that the name was listed.
    ours = ours.rows(~(_overlapping(ours, theirs.rows(_has_figures(theirs))) & ~_has_figures(ours)))
    theirs = theirs.rows(~(_overlapping(theirs, ours) & ~_has_figures(theirs)))

    our_rows, their_rows = shared_rows(ours, theirs)
    one, other = ours.values[our_rows], theirs.values[their_rows]
    overlaps = _overlapping(theirs, ours)
    can_add = overlaps.sum() == len(their_rows)
    is_lost = overlaps.copy()
    is_lost[their_rows] = (np.abs(one - other) > 0).any(axis=1)
    if shared is Shared.ADD and can_add:
        one, is_lost[:] = np.where(np.isnan(other), one, one + other), False
    elif is_lost.any() and shared is not Shared.KEEP:
        raise _question(table.ads[kept], table.ads[merged], theirs.only(is_lost), can_add)
    ours.values[our_rows] = np.where(np.isnan(one), other, one)
    rest = table.rows((table.ad_index != kept) & (table.ad_index != merged))
    return rest.plus(ours).plus(theirs.rows(~overlaps)).without_empty_periods(), int(is_lost.sum())


def _has_figures(rows: Results) -> Flags:
    return np.nansum(rows.values, axis=1) > 0


def _overlapping(rows: Results, others: Results) -> Flags:
    return clashes(rows, rows.ad_index, others, others.ad_index)[0]


def _question(kept: Ad, merged: Ad, lost: Results, can_add: bool) -> Question:
    more = f" and {formats.count(len(lost) - 1, 'more period')}" if len(lost) > 1 else ""
    choices = {Shared.ADD: "Add them up: both were really spent"} if can_add else {}
    choices[Shared.KEEP] = f"Keep those of “{kept.name}”, and leave out those of “{merged.name}”"
    when = formats.period(lost.periods[0]) + more
    return Question(
        f"“{kept.name}” and “{merged.name}” have different results for {when}. What should become of them?",
        "overlap",
        {str(choice): words for choice, words in choices.items()},
    )


def _without(table: Results, ad: Ad) -> Results:
    return in_use(table.on_ads(tuple(each for each in table.ads if each.id != ad.id)))


def position(ads: Sequence[Ad], ad_id: int) -> int:
    for at, ad in enumerate(ads):
        if ad.id == ad_id:
            return at
    raise Conflict("That ad is not in this campaign. It may just have been removed.")


def _describe(old: Ad, new: Ad) -> str:
    if new.name != old.name:
        return f"Renamed “{old.name}” to “{new.name}”"
    verb = _STATUS_VERBS[new.status] if new.status != old.status else "Edited"
    return f"{verb} “{new.name}”"


def _listed(ads: Iterable[Ad]) -> str:
    names = [f"“{ad.name}”" for ad in ads]
    return ", ".join(names) if len(names) <= 3 else formats.count(len(names), "ad")
