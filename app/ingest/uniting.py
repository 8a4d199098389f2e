"""Makes two ads one, and finds the one again in results that still name the two."""

from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from app import formats
from app.ingest.holders import following
from app.ingest.matching import as_reference, match_ads
from app.ingest.overlaps import clashes
from app.records.ads import Ad, Alias, Status, identity
from app.records.arrays import Flags
from app.records.errors import Question
from app.records.results import Results, shared_rows


class Shared(StrEnum):
    """What becomes of the periods in which two merged ads both have results."""

    ADD = "add"
    KEEP = "keep"


class United(NamedTuple):
    results: Results
    left_out: int  # results of the merged ad that gave way
    is_added: bool  # as in `Alias`


def united(table: Results, kept: int, merged: int, shared: Shared | None) -> United:
    """Makes the merged ad's rows the kept one's. It asks before any figure is left out."""
    ours, theirs = table.rows(table.ad_index == kept), table.rows(table.ad_index == merged)
    theirs = replace(theirs, ad_index=np.full(len(theirs), kept))
    # A row of zeros only says that the name was listed.
    ours = ours.rows(~(_overlapping(ours, theirs.rows(_has_figures(theirs))) & ~_has_figures(ours)))
    theirs = theirs.rows(~(_overlapping(theirs, ours) & ~_has_figures(theirs)))

    our_rows, their_rows = shared_rows(ours, theirs)
    one, other = ours.values[our_rows], theirs.values[their_rows]
    overlaps, is_missing = _overlapping(theirs, ours), np.isnan(one)
    can_add = overlaps.sum() == len(their_rows)
    is_lost = overlaps.copy()
    is_lost[their_rows] = (np.abs(one - other) > 0).any(axis=1)
    if shared is Shared.ADD and can_add:
        one, is_lost[:] = np.where(np.isnan(other), one, one + other), False
    elif is_lost.any() and shared is not Shared.KEEP:
        raise _question(table.ads[kept], table.ads[merged], theirs.only(is_lost), can_add)
    ours.values[our_rows] = np.where(np.isnan(one), other, one)
    if ours.sources is not None:
        ours.sources[our_rows] = np.where(is_missing, theirs.source_ids[their_rows], ours.sources[our_rows])
    rest = table.rows((table.ad_index != kept) & (table.ad_index != merged))
    together = rest.plus(ours).plus(theirs.rows(~overlaps)).without_empty_periods()
    return United(together, int(is_lost.sum()), is_added=shared is Shared.ADD or not overlaps.any())


def _has_figures(rows: Results) -> Flags:
    return (np.abs(rows.values) > 0).any(axis=1)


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


def aliases_after_merge(table: Results, kept: Ad, merged: Ad, now: Ad, is_added: bool) -> tuple[Alias, ...]:
    """The merged ad's aliases pass to the kept one, which gains each name that it does not have `now`."""
    assert now.id
    aliases = [replace(each, ad_id=now.id) if each.ad_id == merged.id else each for each in table.aliases]
    for former in (kept, merged):
        if identity(former) != identity(now):
            number = max((alias.number for alias in aliases), default=0) + 1
            aliases.append(Alias(number, now.id, replace(former, id=None, status=Status.AUTO), is_added))
    return tuple(aliases)


def under_present_names(incoming: Results, stored: Results) -> Results:
    """New results in which each ad that was merged away is the one that it became."""
    in_use = set(map(identity, stored.ads)) if stored.aliases else set()
    aliases = list(
        {
            identity(each.former): each for each in stored.aliases if identity(each.former) not in in_use
        }.values()
    )
    if not aliases:
        return incoming
    known = (*stored.ads, *(alias.former for alias in aliases))
    matches, ads = match_ads(known, incoming.ads), list(incoming.ads)
    listed = {known[at].id: one for one, at in matches.items() if at < len(stored.ads)}
    by_id = {ad.id: ad for ad in stored.ads}
    for one, at in matches.items():
        if at >= len(stored.ads):
            alias = aliases[at - len(stored.ads)]
            twin = listed.setdefault(alias.ad_id, one)
            ads[one] = as_reference(by_id[alias.ad_id]) if twin == one else ads[twin]
            if twin != one:
                incoming = _united_unasked(incoming, twin, one, alias.is_added)
    return replace(incoming, ads=tuple(ads), holders=tuple(following(incoming.holders, incoming.ads, ads)))


def _united_unasked(table: Results, kept: int, merged: int, is_added: bool) -> Results:
    try:
        return united(table, kept, merged, Shared.ADD if is_added else Shared.KEEP).results
    except Question:  # a week cannot be added to a day
        return united(table, kept, merged, Shared.KEEP).results
