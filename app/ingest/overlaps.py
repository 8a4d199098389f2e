"""Settles with the user where two sets of results cover the same days: new and stored ones, or two ads'.

An ad's periods may overlap without being the same, as a week does its days. One side may list a campaign
or an ad set whole, and the other the ads inside it. Or an ad without an ID may have been renamed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from app import formats
from app.ingest import matching
from app.ingest.checks import MAX_PERIOD_NUMBER
from app.ingest.holders import following
from app.ingest.matching import Matches, Pair, as_reference, compare, look_alikes, match_ads, renumbered
from app.records.ads import NAMES_AND_IDS, Ad, Alias, Status, identity
from app.records.arrays import Flags, Ints
from app.records.errors import Question
from app.records.results import BY_HAND, Period, Results, ends_of, shared_rows

_DAY_RANGE = 2**32  # one integer holds an ad's index and a day


class Overlap(StrEnum):
    REPLACE = "replace"
    KEEP = "keep"
    BOTH = "both"  # only where they may be different ads


class Identity(StrEnum):
    SAME = "same"
    DIFFERENT = "different"


_CHOICES: dict[str, str] = {
    Overlap.REPLACE: "Use the new results, and delete the earlier ones that they overlap",
    Overlap.KEEP: "Keep the earlier results, and leave out the new ones that overlap them",
}
_IDENTITIES: dict[str, str] = {
    Identity.SAME: "The same: the new figures replace the earlier ones",
    Identity.DIFFERENT: "Different: count both",
}


def identify(
    old: Results, new: Results, matches: Matches, own: Collection[int], answer: Identity | None
) -> tuple[Matches, list[Pair], Collection[int]]:
    """Confirm which new ads are stored ones, and ask where names and figures disagree.

    Both tables have the same periods. `own` are the stored ads that the new results' source has fed before.
    Returns the matches; the kin, which are different ads of which one may hold the other's results; and the
    new ads that are not the namesakes which another source gives.
    """
    unsure = {one: at for one, at in matches.items() if at not in own}
    contested = _fed_by_another(old, new, unsure)
    doubted = contested | _namesakes_that_differ(old, new, unsure)
    renamed, same_spend = _look_alikes(old, new, matches)
    if answer is None and (doubts := doubted | renamed):
        one, other = next(iter(doubts.items()))
        earlier, choices = f"the earlier {_placed(old.ads[other])}", dict(_IDENTITIES)
        if contested:
            finding = f"has the name of {earlier}, which another source gives"
            choices[Identity.SAME] = "The same: keep the other source’s figures"
        elif doubted:
            finding = f"has the name of {earlier}, but other figures on the same days"
        else:
            finding = f"has the figures of {earlier} on the same days"
        more = f"There is the same doubt about {formats.count(len(doubts) - 1, 'more ad')}."
        asked = f"{more} Are they the same ads?" if len(doubts) > 1 else "Is it the same ad?"
        raise Question(f"{_placed(new.ads[one])} {finding}. {asked}", "identity", choices)
    kin = [*matching.namesakes(old.ads, new.ads, matches), *same_spend]
    kin = [(one, other) for one, other in kin if matches.get(one) not in own]
    kin += matching.wholes_and_parts(old.ads, new.ads, matches)
    if answer is Identity.SAME:
        matches, contested = matches | renamed, {}
    else:
        matches = {one: other for one, other in matches.items() if one not in doubted}
    taken = set(matches.values())
    return matches, [(one, other) for one, other in kin if other not in taken], contested


def _fed_by_another(old: Results, new: Results, matches: Matches) -> Matches:
    """Find the matches by name alone where two sources give the same metric, as two shops' “Brand” would."""
    if old.sources is None or new.sources is None:
        return {}
    fed, feeding = _columns_fed(old), _columns_fed(new)
    return {
        one: at
        for one, at in matches.items()
        if (feeding[one] & fed[at]).any()
        and not (new.ads[one].id or (new.ads[one].ad_id and old.ads[at].ad_id))
    }


def _columns_fed(results: Results) -> Flags:
    """Mark, as ads × columns, where any of the figures is a source's."""
    fed = np.zeros((len(results.ads), len(results.columns)), bool)
    rows, columns = np.nonzero((results.source_ids != BY_HAND) & ~np.isnan(results.values))
    fed[results.ad_index[rows], columns] = True
    return fed


def _namesakes_that_differ(old: Results, new: Results, matches: Matches) -> Matches:
    unsure = {one: at for one, at in matches.items() if matching.may_be_elsewhere(new.ads[one], old.ads[at])}
    if not unsure:
        return {}
    differs = compare(old, new, unsure).differs
    return {one: other for one, other in unsure.items() if differs[one]}


def _look_alikes(old: Results, new: Results, matches: Matches) -> tuple[Matches, Iterable[Pair]]:
    """Find the new ads that may be stored ones renamed, and link any others that have the same figures."""
    is_left = ~np.isin(range(len(old.ads)), list(matches.values()))
    is_described = np.array([ad.id is None for ad in new.ads], bool)
    if not (is_left.any() and is_described.any()):
        return {}, []
    is_new = old.find(renumbered(new, matches).keys()) < 0
    found = look_alikes(old, is_left[old.ad_index], new, is_described[new.ad_index] & is_new)
    # Known ads bring a new day every day, so one day of theirs would sooner or later match by chance.
    alikes = [(ones, others) for (ones, others), days in found if days > 1 or not matches.keys() >= set(ones)]
    renamed: Matches = {}
    taken: set[int] = set()
    for (one, *more), (other, *more_others) in alikes:
        if not (more or more_others or one in matches or one in renamed or other in taken):
            renamed[one] = other
            taken.add(other)
    return renamed, matching.links(
        ([one for one in ones if one not in renamed], [other for other in others if other not in taken])
        for ones, others in alikes
    )


def _placed(ad: Ad) -> str:
    where = (ad.channel, ad.account or ad.account_id or ad.currency, ad.campaign, ad.group)
    shown = ", ".join(part for part in where if part and part != ad.name)
    return f"“{ad.name}” ({shown})" if shown else f"“{ad.name}”"


def settle_overlaps(
    old: Results, new: Results, kin: list[Pair], answer: Overlap | None
) -> tuple[Flags, Flags]:
    """Mark the stored rows and the new rows that give way. Both tables have the same ads and periods."""
    old_owners, new_owners = old.ad_index.copy(), new.ad_index.copy()
    replaced, replacing = shared_rows(old, new)
    old_owners[replaced] = new_owners[replacing] = -1
    old_rows, new_rows = clashes(old, old_owners, new, new_owners)
    if answer not in _CHOICES and old_rows.any() and not _supersedes(new, old, old_rows):
        raise Question(_describe(old, old_rows, new, new_rows), "overlap", _CHOICES)
    if kin and answer is not Overlap.BOTH:
        old_family, new_family = _families_in_doubt(old, kin)
        old_kin, new_kin = clashes(old, old_family[old.ad_index], new, new_family[new.ad_index])
        if answer is None and old_kin.any():
            choices = _CHOICES | {Overlap.BOTH: "They are different ads: count both"}
            raise Question(_describe(old, old_kin, new, new_kin), "overlap", choices)
        old_rows, new_rows = old_rows | old_kin, new_rows | new_kin
    keep = answer is Overlap.KEEP
    return old_rows & (not keep), new_rows & keep


def _families_in_doubt(old: Results, kin: list[Pair]) -> tuple[Ints, Ints]:
    """Number the families of kin, for the stored side and the new one. An ad that is not in doubt gets -1.

    A family whose sides already have results for the same days was settled as different ads. That does not
    hold for names that differ only in case, which were once kept apart and now come added up.
    """
    family = _families(kin, len(old.ads))
    is_new = np.zeros(len(old.ads), bool)
    is_new[[one for one, _ in kin]] = True
    sides = np.where(is_new, -1, family), np.where(is_new, family, -1)
    side_by_side, _ = clashes(old, sides[0][old.ad_index], old, sides[1][old.ad_index])
    twins = [family[one] for one, other in kin if identity(old.ads[one]) == identity(old.ads[other])]
    is_settled = np.isin(family, np.setdiff1d(family[old.ad_index[side_by_side]], twins))
    return np.where(is_settled, -1, sides[0]), np.where(is_settled, -1, sides[1])


def _families(kin: Iterable[Pair], ads: int) -> Ints:
    """Label the connected components of the kin. An ad without any gets -1."""
    neighbours = defaultdict(set)
    for one, other in kin:
        neighbours[one].add(other)
        neighbours[other].add(one)
    family = np.full(ads, -1)
    for founder in neighbours:
        reached = {founder} if family[founder] < 0 else set()
        while reached:
            family[list(reached)] = founder
            reached = {ad for each in reached for ad in neighbours[each] if family[ad] < 0}
    return family


def clashes(old: Results, old_owners: Ints, new: Results, new_owners: Ints) -> tuple[Flags, Flags]:
    """Mark each side's rows that share a day with one of the same owner on the other. -1 owns nothing."""
    old_rows, old_days = _days_in_reach(old, old_owners, new.periods, new.period_index[new_owners >= 0])
    new_rows, new_days = _days_in_reach(new, new_owners, old.periods, old.period_index[old_rows])
    old_rows[old_rows], new_rows[new_rows] = _touch(*old_days, *new_days), _touch(*new_days, *old_days)
    return old_rows, new_rows


def _days_in_reach(
    table: Results, owners: Ints, periods: Sequence[Period], used: Ints
) -> tuple[Flags, list[Ints]]:
    """Mark the owned rows that meet a period in use on the other side, and offset their ends by owner."""
    ends = ends_of(table.periods)
    is_met = _touch(*ends.T, *ends_of(periods)[np.bincount(used, minlength=len(periods)) > 0].T)
    rows = (owners >= 0) & is_met[table.period_index]
    return rows, [owners[rows] * _DAY_RANGE + days[table.period_index[rows]] for days in ends.T]


def _touch(first: Ints, last: Ints, other_first: Ints, other_last: Ints) -> Flags:
    """A range meets another if more of the others have begun by its end than have ended before its start."""
    return np.sort(other_first).searchsorted(last, "right") > np.sort(other_last).searchsorted(first)


def _supersedes(new: Results, old: Results, rows: Flags) -> bool:
    """Whether those stored rows are ranges that the new ones cover wholly, as a longer month to date does."""
    old, is_covered = old.only(rows), np.zeros(MAX_PERIOD_NUMBER + 1, bool)
    for period in new.without_empty_periods().periods:
        is_covered[period.first : period.last + 1] = True
    are_covered = all(
        each.length > 1 and is_covered[each.first : each.last + 1].all() for each in old.periods
    )
    lost_metrics = ~np.isnan(old.values).all(axis=0) & np.isnan(new.values).all(axis=0)
    are_anothers = new.sources is not None and not np.isin(old.source_ids, [BY_HAND, new.sources.max()]).all()
    return are_covered and not lost_metrics.any() and not are_anothers


def _describe(old: Results, old_rows: Flags, new: Results, new_rows: Flags) -> str:
    row = int(new_rows.argmax())
    ad, period = new.ads[new.ad_index[row]], new.periods[new.period_index[row]]
    first, last = old.bounds()
    touched = old_rows & (first <= period.last) & (last >= period.first)
    own = touched & (old.ad_index == new.ad_index[row])
    other = int((own if own.any() else touched).argmax())
    owner = old.ads[old.ad_index[other]].name
    whose = "its earlier result" if own.any() else f"the earlier result of “{owner}”"
    when = formats.period(period, year=True)
    earlier = formats.period(old.periods[old.period_index[other]], year=True)
    return (
        f"The new result of “{ad.name}” for {when} overlaps {whose} for {earlier}, so the same days would "
        f"count twice. {formats.count(int(old_rows.sum()), 'earlier result')} overlapped in all. "
        "Which should stay?"
    )


class Shared(StrEnum):
    """What becomes of the periods in which two merged ads both have results."""

    ADD = "add"
    KEEP = "keep"


def united(table: Results, kept: int, merged: int, shared: Shared | None) -> tuple[Results, int, bool]:
    """Make the merged ad's rows the kept one's. It asks before any figure is left out.

    Returns the results, how many of the merged ad's gave way, and `Alias.is_added`.
    """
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
    return together, int(is_lost.sum()), shared is Shared.ADD or not overlaps.any()


def _has_figures(rows: Results) -> Flags:
    return np.nansum(np.abs(rows.values), axis=1) > 0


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
    aliases = tuple(
        replace(each, ad_id=now.id) if each.ad_id == merged.id else each for each in table.aliases
    )
    for former in (kept, merged):
        aliases = _with_alias(aliases, former, now, is_added)
    return aliases


def aliases_after_edit(table: Results, old: Ad, now: Ad) -> tuple[Alias, ...]:
    """Remember the names that an edited ad had. Other facts, such as a new channel, held before too."""
    names: dict[str, Any] = {
        name: getattr(old, name) or getattr(now, name) for name, _ in NAMES_AND_IDS.values()
    }
    return _with_alias(table.aliases, replace(now, **names), now, None)


def _with_alias(aliases: tuple[Alias, ...], former: Ad, now: Ad, is_added: bool | None) -> tuple[Alias, ...]:
    if identity(former) == identity(now):
        return aliases
    assert now.id
    number = max((alias.number for alias in aliases), default=0) + 1
    return *aliases, Alias(number, now.id, replace(former, id=None, status=Status.AUTO), is_added)


def under_present_names(incoming: Results, stored: Results) -> Results:
    """Give the new results of each ad that was renamed or merged away to the ad that it has become."""
    in_use = set(map(identity, stored.ads))
    by_name = {identity(alias.former): alias for alias in stored.aliases}
    aliases = [alias for key, alias in by_name.items() if key not in in_use]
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
            if twin != one:
                shared = {True: Shared.ADD, False: Shared.KEEP, None: None}[alias.is_added]
                try:
                    incoming, *_ = united(incoming, twin, one, shared)
                except Question:
                    if not shared:  # a new ad has taken the old name
                        continue
                    incoming, *_ = united(incoming, twin, one, Shared.KEEP)  # a week cannot be added to a day
            ads[one] = as_reference(by_id[alias.ad_id]) if twin == one else ads[twin]
    return replace(incoming, ads=tuple(ads), holders=tuple(following(incoming.holders, incoming.ads, ads)))
