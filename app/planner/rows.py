"""The rows of a plan: ads gathered at a level, each with a lasting key and a name of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from app.records.ads import (
    SHARED_FIELDS,
    Ad,
    BudgetHolder,
    BudgetKind,
    Level,
    Status,
    account_key,
    holders_of,
    payers_of,
    platform_of,
)
from app.records.arrays import Floats, Ints
from app.records.declaring import ForRow
from app.records.outcomes import Adjustment
from app.records.plans import Plan
from app.records.results import Results
from app.records.settings import Settings

T = TypeVar("T")

FINEST_FIRST = (Level.AD, Level.GROUP, Level.CAMPAIGN, Level.CHANNEL)
BUDGETS_ON_CAMPAIGNS = {"Google", "Microsoft", "Amazon", "Apple", "Yandex", "Pinterest"}  # others use ad sets
_ROW_FIELDS = SHARED_FIELDS | {Level.CHANNEL: ("channel",)}  # what the ads of one row can have in common
# What is added to a name that several rows share, in the order tried.
DISTINGUISHING_FIELDS = (
    *("group", "campaign", "channel", "account", "currency"),
    *("ad_id", "group_id", "campaign_id", "account_id"),
)


@dataclass(frozen=True)
class Row:
    """One ad, group, platform campaign or channel."""

    # Its own first, then those that it had before its platform ID or its ad account was known.
    keys: tuple[str, ...]
    name: str  # no two rows share it
    ad: Ad  # above the ad level, only the fields that the members share are filled
    members: tuple[int, ...]  # positions among the campaign's ads
    level: Level  # never `HOLDER`; finer than the campaign's for ads that have no parent at that level

    @property
    def key(self) -> str:
        return self.keys[0]


def rows_at(ads: Sequence[Ad], level: Level, holders: Sequence[BudgetHolder] = ()) -> tuple[Row, ...]:
    """Every ad in one row, in order of first appearance. Without such a parent it goes a level down."""
    if level in (Level.HOLDER, Level.CAMPAIGN) and any(each.kind is BudgetKind.SHARED for each in holders):
        ads, holders = _with_shared_budgets_as_campaigns(ads, holders)
    wanted = _holder_levels(ads, holders) if level is Level.HOLDER else [level] * len(ads)
    keys: dict[Level, list[tuple[str, ...]]] = {}
    members: dict[tuple[Level, tuple[str, ...]], list[int]] = defaultdict(list)
    for at, widest in enumerate(wanted):
        for finer in FINEST_FIRST[FINEST_FIRST.index(widest) :: -1]:
            if finer not in keys:
                keys[finer] = _keys_at(ads, finer)
            if keys[finer][at]:
                members[finer, keys[finer][at]].append(at)
                break
    faces = [_face([ads[at] for at in inside], place[0]) for place, inside in members.items()]
    names = _unique_names(faces, [own_keys[0] for _, own_keys in members])
    return tuple(
        Row(own_keys, name, face, tuple(inside), own_level)
        for ((own_level, own_keys), inside), name, face in zip(members.items(), names, faces, strict=True)
    )


def row_of_ads(rows: Sequence[Row]) -> Ints:
    """For each ad, the position of its row."""
    found = np.zeros(sum(len(row.members) for row in rows), np.int64)
    for at, row in enumerate(rows):
        found[list(row.members)] = at
    return found


def by_key(rows: Sequence[Row]) -> dict[str, Row]:
    """By every key that the rows have had. One that several have had goes to the oldest."""
    return {key: row for row in reversed(rows) for key in row.keys} | {row.key: row for row in rows}


def for_rows(rows: Sequence[Row], values: Mapping[str, T]) -> list[T | None]:
    """Each row's entry in something that was stored by key, such as a plan's amounts."""
    owners = by_key(rows)
    return [
        next((values[key] for key in row.keys if key in values and owners[key] is row), None) for row in rows
    ]


def subjects(ads: Sequence[Ad], level: Level, holders: Sequence[BudgetHolder] = ()) -> dict[str, Row]:
    """What a limit, an adjustment or a mark at this level can name, by key."""
    rows = rows_at(ads, level, holders)
    if level is Level.CAMPAIGN and any(each.kind is BudgetKind.SHARED for each in holders):
        rows = (*rows_at(ads, level), *rows)  # a campaign in a shared budget can still be marked
    return by_key([row for row in rows if level in (row.level, Level.HOLDER)])


def subjects_of(results: Results, named: Sequence[ForRow]) -> list[Row | None]:
    """The row or the parent that each of these settings names. None if it is no longer there."""
    levels = {each.level for each in named if each.key}
    known = {level: subjects(results.ads, level, results.holders) for level in levels}
    return [known[each.level].get(each.key) if each.key else None for each in named]


def nearest_adjusted(results: Results, adjustments: Sequence[Adjustment], field: str) -> list[Any]:
    """For each ad, the multiplier, role or margin of the nearest adjustment above it that has one."""
    given = [each for each in adjustments if getattr(each, field)]
    placed = [(row, each) for row, each in zip(subjects_of(results, given), given, strict=True) if row]
    # The widest go first. A shared budget is at the level of its platform campaigns, but has more ads.
    placed.sort(key=lambda pair: (-FINEST_FIRST.index(pair[0].level), -len(pair[0].members)))
    found = {at: getattr(each, field) for row, each in placed for at in row.members}
    return [found.get(at) for at in range(len(results.ads))]


def multipliers(results: Results, settings: Settings, plan: Plan | None) -> Floats:
    """For each ad: the user's own multiplier, or else what the plan has learned for its row, or else one."""
    rows = [row for row in plan.rows if row.multiplier_range] if plan else []
    learned = [Adjustment(row.level, row.key, row.multiplier) for row in rows]
    own, learned = (nearest_adjusted(results, each, "multiplier") for each in (settings.adjustments, learned))
    return np.array([mine or theirs or 1.0 for mine, theirs in zip(own, learned, strict=True)])


def margins(results: Results, settings: Settings) -> Floats:
    """For each ad: the nearest margin on its revenue, or else the campaign's."""
    own = nearest_adjusted(results, () if settings.outcome else settings.adjustments, "margin")
    return np.array([each or float(settings.value or 0) for each in own])


def ad_key(ad: Ad) -> str:
    if ad.id is not None:
        return str(ad.id)
    parents = (ad.campaign_id or ad.campaign, ad.group_id or ad.group)
    return _key("ad", *account_key(ad), *parents, ad.ad_id, ad.name)


def _with_shared_budgets_as_campaigns(
    ads: Sequence[Ad], holders: Sequence[BudgetHolder]
) -> tuple[list[Ad], list[BudgetHolder]]:
    """The platform campaigns that share a budget stand as one, which has the budget's name."""
    payers = payers_of(ads, holders)
    pooled = [
        replace(ad, campaign=payer.place.campaign, campaign_id=payer.place.campaign_id)
        if payer and payer.kind is BudgetKind.SHARED
        else ad
        for ad, payer in zip(ads, payers, strict=True)
    ]
    return pooled, list({id(payer): payer for payer in payers if payer}.values())


def _holder_levels(ads: Sequence[Ad], holders: Sequence[BudgetHolder]) -> list[Level]:
    """Where each ad's budget is set: as the results say, or else as is usual on its platform."""
    known = [holder.level if holder else None for holder in holders_of(ads, holders)]
    campaigns = _keys_at(ads, Level.CAMPAIGN)
    # A campaign's budget is set on it or on its groups, never both, so one ad speaks for the others.
    said = {keys: level for keys, level in zip(campaigns, known, strict=True) if keys and level}
    levels = []
    for ad, keys, level in zip(ads, campaigns, known, strict=True):
        on_group = (ad.group or ad.group_id) and platform_of(ad.channel) not in BUDGETS_ON_CAMPAIGNS
        levels.append(level or said.get(keys) or (Level.GROUP if on_group else Level.CAMPAIGN))
    return levels


def _keys_at(ads: Sequence[Ad], level: Level) -> list[tuple[str, ...]]:
    """The keys of each ad's parent at a level. There are none where the ad has no such parent."""
    if level is Level.AD:
        return [(key,) for key in _numbered([ad_key(ad) for ad in ads], range(len(ads)))]
    paths = list(map(attrgetter(*_ROW_FIELDS[level]), ads))
    spellings = {path: _parent_keys(ad, level) for path, ad in dict(zip(paths, ads, strict=True)).items()}
    # A parent that is known less fully, such as one typed by hand, joins the only one that it can be.
    owners: dict[str, set[str]] = defaultdict(set)
    merged: dict[str, dict[str, None]] = defaultdict(dict)
    owner_of = {}
    for keys in sorted(filter(None, set(spellings.values())), key=lambda keys: (-len(keys), keys)):
        owner_of[keys] = owner = next(iter(owners[keys[0]])) if len(owners[keys[0]]) == 1 else keys[0]
        merged[owner] |= dict.fromkeys(keys)
        for key in keys:
            owners[key].add(owner)
    found = {path: tuple(merged[owner_of[keys]]) if keys else () for path, keys in spellings.items()}
    return [found[path] for path in paths]


def _parent_keys(ad: Ad, level: Level) -> tuple[str, ...]:
    """Every key that the ad's parent could have had, the most exact first."""
    if level is Level.CHANNEL:
        return (_key(level, ad.channel),) if ad.channel else ()
    names = (ad.campaign, ad.group) if level is Level.GROUP else (ad.campaign,)
    accounts = [*([account] for account in (ad.account_id, ad.account, ad.currency) if account), []]
    spellings = {f"{level}_id": (getattr(ad, f"{level}_id"),), level: names}
    return tuple(
        _key(kind, ad.channel, *account, *path)
        for kind, path in spellings.items()
        for account in accounts
        if path[-1]
    )


def _key(kind: str, *parts: str) -> str:
    return f"{kind}:" + "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)


def _face(members: list[Ad], level: Level) -> Ad:
    """The ad that stands for a row. A parent that was renamed has the name that its newest ad knows."""
    if level is Level.AD:
        return members[0]
    shared: dict[str, Any] = {
        field: next(filter(None, map(attrgetter(field), reversed(members))), "")
        for field in _ROW_FIELDS[level]
    }
    paused = all(ad.status is Status.PAUSED for ad in members)
    name = shared[level] or shared[f"{level}_id"]
    return Ad(name, status=Status.PAUSED if paused else Status.AUTO, id=None, **shared)


def _unique_names(faces: list[Ad], keys: list[str]) -> list[str]:
    namesakes: dict[str, list[int]] = defaultdict(list)
    for at, face in enumerate(faces):
        namesakes[face.name or face.ad_id or "Unnamed"].append(at)
    names = [""] * len(faces)
    for name, positions in namesakes.items():
        for at, details in zip(positions, _details([faces[at] for at in positions]), strict=True):
            shown = ", ".join(detail for detail in details if detail and detail != name)
            names[at] = f"{name} ({shown})" if shown else name
    return _numbered(names, sorted(range(len(keys)), key=keys.__getitem__))


def _details(namesakes: list[Ad]) -> list[tuple[str, ...]]:
    """The fields that tell ads of one name apart, and no more."""
    details: list[tuple[str, ...]] = [()] * len(namesakes)
    for field in DISTINGUISHING_FIELDS if len(namesakes) > 1 else ():
        longer = [(*known, getattr(ad, field)) for known, ad in zip(details, namesakes, strict=True)]
        if len(set(longer)) > len(set(details)):
            details = longer
    return details


def _numbered(texts: list[str], order: Iterable[int]) -> list[str]:
    """The same texts, with a number after each repeat."""
    taken, seen, result = set(texts), Counter[str](), list(texts)
    for at in order:
        text = texts[at]
        seen[text] += 1
        if seen[text] > 1:
            while f"{text} #{seen[text]}" in taken:
                seen[text] += 1
            result[at] = f"{text} #{seen[text]}"
    return result
