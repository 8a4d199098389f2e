"""The rows of a plan: ads gathered at a level, each with a lasting key and a name of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from app.records.ads import Ad, Level, Status

FINEST_FIRST = (Level.AD, Level.GROUP, Level.CAMPAIGN, Level.CHANNEL)
# What the ads of one row can have in common.
SHARED_FIELDS = {
    Level.GROUP: ("channel", "campaign", "campaign_id", "group", "group_id"),
    Level.CAMPAIGN: ("channel", "campaign", "campaign_id"),
    Level.CHANNEL: ("channel",),
}
# What is added to a name that several rows share, in the order tried.
DISTINGUISHING_FIELDS = ("group", "campaign", "channel", "ad_id", "group_id", "campaign_id")


@dataclass(frozen=True)
class Row:
    """One ad, group, platform campaign or channel."""

    key: str
    name: str  # no two rows share it
    ad: Ad  # above the ad level, only the fields that the members share are filled
    members: tuple[int, ...]  # positions among the campaign's ads
    level: Level  # finer than the campaign's for ads that have no parent at that level


def rows_at(ads: Sequence[Ad], level: Level) -> tuple[Row, ...]:
    """Every ad in one row, in order of first appearance. Without such a parent it goes a level down."""
    places: dict[int, tuple[Level, str]] = {}
    for finer in FINEST_FIRST[FINEST_FIRST.index(level) :: -1]:
        if len(places) < len(ads):
            places = {at: (finer, key) for at, key in enumerate(keys_at(ads, finer)) if key} | places
    members: dict[tuple[Level, str], list[int]] = defaultdict(list)
    for at, place in sorted(places.items()):
        members[place].append(at)
    faces = [_face([ads[at] for at in inside], place[0]) for place, inside in members.items()]
    names = _unique_names(faces, [key for _, key in members])
    return tuple(
        Row(key, name, face, tuple(inside), own_level)
        for ((own_level, key), inside), name, face in zip(members.items(), names, faces, strict=True)
    )


def keys_at(ads: Sequence[Ad], level: Level) -> list[str]:
    """Each ad's key at a level. It is empty where the ad has no such parent."""
    if level is Level.AD:
        return _numbered([ad_key(ad) for ad in ads], range(len(ads)))
    by_name = [name_key(ad, level) for ad in ads]
    by_id = [_id_key(ad, level) for ad in ads]
    # An ad typed in by hand joins the imported parent of the same name.
    known = dict(sorted(pair for pair in zip(by_name, by_id, strict=True) if all(pair)))
    return [id_key or known.get(name, name) for name, id_key in zip(by_name, by_id, strict=True)]


def ad_key(ad: Ad) -> str:
    if ad.id is not None:
        return str(ad.id)
    parents = (ad.channel, ad.campaign_id or ad.campaign, ad.group_id or ad.group)
    return _key("ad", *parents, ad.ad_id, ad.name)


def name_key(ad: Ad, level: Level) -> str:
    """The key that an ad's parent has for as long as its platform ID is not known."""
    path = (ad.channel, ad.campaign, ad.group, ad.name)[: len(FINEST_FIRST) - FINEST_FIRST.index(level)]
    return _key(level, *path) if path[-1] else ""


def _id_key(ad: Ad, level: Level) -> str:
    platform_id = {Level.GROUP: ad.group_id, Level.CAMPAIGN: ad.campaign_id}.get(level)
    return _key(f"{level}_id", ad.channel, platform_id) if platform_id else ""


def _key(kind: str, *parts: str) -> str:
    return f"{kind}:" + "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)


def _face(members: list[Ad], level: Level) -> Ad:
    """What stands for a row's ads."""
    if level is Level.AD:
        return members[0]
    shared: dict[str, Any] = {
        field: _latest(getattr(ad, field) for ad in members) for field in SHARED_FIELDS[level]
    }
    paused = all(ad.status is Status.PAUSED for ad in members)
    name = shared[level] or shared[f"{level}_id"]
    return Ad(name, status=Status.PAUSED if paused else Status.AUTO, id=None, **shared)


def _latest(values: Iterable[str]) -> str:
    """A parent that was renamed goes by the name that its newest ad knows."""
    return next(filter(None, reversed(list(values))), "")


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
