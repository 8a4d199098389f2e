"""Finds where a file would count stored days a second time, and settles which results stay.

That happens in two ways. An ad's periods may overlap without being the same, as a week does its
days. Or one side may list a campaign or an ad set whole, and the other the ads inside it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from operator import attrgetter

import numpy as np

from app import formats
from app.ingest.matching import Matches, alike, may_be_one
from app.readers import Question
from app.records.ads import Ad
from app.records.arrays import Flags, Ints
from app.records.results import Results

_DAY_RANGE = 2**32  # one integer holds an ad's index and a day


class Overlap(StrEnum):
    REPLACE = "replace"
    KEEP = "keep"
    BOTH = "both"  # only where they may be different ads


_CHOICES: dict[str, str] = {
    Overlap.REPLACE: "Use the file’s results, and delete the earlier ones that they overlap",
    Overlap.KEEP: "Keep the earlier results, and leave out the file’s that overlap them",
}


def bounds(results: Results) -> tuple[Ints, Ints]:
    """Each row's first and last day."""
    days = np.array([(period.first, period.last) for period in results.periods], np.int64).reshape(-1, 2)
    return days[results.period_index, 0], days[results.period_index, 1]


def row_keys(results: Results) -> Ints:
    return results.ad_index * _DAY_RANGE + results.period_index


def relatives(stored: Sequence[Ad], incoming: Sequence[Ad], matches: Matches) -> Iterator[tuple[int, int]]:
    """The unmatched ads of which one may hold the other's results, as (incoming, stored)."""
    for one, other in alike(stored, incoming, matches, lambda ad: ad.name):
        if may_be_one(incoming[one], stored[other]):
            yield one, other
    for level in ("campaign", "group"):
        if _lists_whole(incoming, level) or _lists_whole(stored, level):
            for one, other in alike(stored, incoming, matches, attrgetter(level)):
                new, old = (replace(ad, ad_id="") for ad in (incoming[one], stored[other]))
                if _is_whole(new, level) != _is_whole(old, level) and may_be_one(new, old):
                    yield one, other


def _is_whole(ad: Ad, level: str) -> bool:
    """Whether the "ad" is really a campaign or an ad set."""
    return ad.name == getattr(ad, level) and (level == "group" or not ad.group)


def _lists_whole(ads: Sequence[Ad], level: str) -> bool:
    return any(_is_whole(ad, level) for ad in ads)


def settle_overlaps(
    old: Results, new: Results, kin: list[tuple[int, int]], answer: Overlap | None
) -> tuple[Flags, Flags]:
    """The stored rows that give way, and the file's that do. Both tables have the same ads and periods."""
    old_keys, new_keys = row_keys(old), row_keys(new)
    old_owners = np.where(np.isin(old_keys, new_keys), -1, old.ad_index)
    new_owners = np.where(np.isin(new_keys, old_keys), -1, new.ad_index)
    old_rows, new_rows = _clashes(old, old_owners, new, new_owners)
    if answer not in _CHOICES and old_rows.any() and not _supersedes(new, old, old_rows):
        raise Question(_describe(old, old_rows, new, new_rows), "overlap", _CHOICES)
    if kin and answer is not Overlap.BOTH:
        family = _families(kin, len(old.ads))
        old_kin, new_kin = _clashes(old, family[old.ad_index], new, family[new.ad_index])
        if answer is None and old_kin.any():
            choices = _CHOICES | {Overlap.BOTH: "They are different ads: count both"}
            raise Question(_describe(old, old_kin, new, new_kin), "overlap", choices)
        old_rows, new_rows = old_rows | old_kin, new_rows | new_kin
    keep = answer is Overlap.KEEP
    return old_rows & (not keep), new_rows & keep


def _families(kin: list[tuple[int, int]], ads: int) -> Ints:
    """A number for each ad that its relatives share, or -1."""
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


def _clashes(old: Results, old_owners: Ints, new: Results, new_owners: Ints) -> tuple[Flags, Flags]:
    """The rows on each side that share a day with one of the same owner on the other. -1 owns nothing."""
    old_days = [old_owners * _DAY_RANGE + days for days in bounds(old)]
    new_days = [new_owners * _DAY_RANGE + days for days in bounds(new)]
    return _touch(*old_days, *new_days) & (old_owners >= 0), _touch(*new_days, *old_days) & (new_owners >= 0)


def _touch(first: Ints, last: Ints, other_first: Ints, other_last: Ints) -> Flags:
    """Whether more of the other ranges have begun by each range's end than have ended before its start."""
    return np.sort(other_first).searchsorted(last, "right") > np.sort(other_last).searchsorted(first)


def _supersedes(new: Results, old: Results, rows: Flags) -> bool:
    """Whether those stored rows are ranges that the file covers wholly, as a longer month-to-date does."""
    first, last = (days[rows] for days in bounds(old))
    start, end = int(first.min()), int(last.max())
    covered = np.zeros(end - start + 1, np.int64)
    for period in new.without_empty_periods().periods:
        covered[max(period.first - start, 0) : max(period.last - start + 1, 0)] = 1
    days_covered = np.r_[0, covered.cumsum()]
    whole = days_covered[last - start + 1] - days_covered[first - start] == last - first + 1
    lost_metrics = ~np.isnan(old.values[rows]).all(axis=0) & np.isnan(new.values).all(axis=0)
    return bool((whole & (last > first)).all() and not lost_metrics.any())


def _describe(old: Results, old_rows: Flags, new: Results, new_rows: Flags) -> str:
    row = int(new_rows.argmax())
    ad, period = new.ads[new.ad_index[row]], new.periods[new.period_index[row]]
    first, last = bounds(old)
    touched = old_rows & (first <= period.last) & (last >= period.first)
    own = touched & (old.ad_index == new.ad_index[row])
    other = int((own if own.any() else touched).argmax())
    whose = (
        "its earlier result" if own.any() else f"the earlier result of “{old.ads[old.ad_index[other]].name}”"
    )
    return (
        f"The file’s result of “{ad.name}” for {formats.period(period)} overlaps {whose} for "
        f"{formats.period(old.periods[old.period_index[other]])}, so the same days would count twice. "
        f"{formats.count(int(old_rows.sum()), 'earlier result')} overlapped in all. Which should stay?"
    )
