"""Which new ads are ads that are already stored, where either side may lack some names and IDs.

Every search is a hash join, so the time grows with the number of ads and not with its square.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, product
from operator import attrgetter
from typing import Any

from app.records.ads import (
    NAMES_AND_IDS,
    TEXT_FIELDS,
    Ad,
    Delivery,
    Key,
    Level,
    account_key,
    bare_account_id,
    channel_key,
    fold,
    identity,
    level_of,
)

Matches = dict[int, int]  # from an index into the new ads to one into the stored ads
Pair = tuple[int, int]  # likewise
Side = dict[int, Ad]  # some of the ads, by their index
Bucket = tuple[list[int], list[int]]  # new and stored ads that agree
Rule = Callable[[frozenset[str]], Sequence[str]]  # given the facts that both ads have: those that must agree

_FACTS = ("channel", "account", "account_id", "campaign", "campaign_id", "group", "group_id", "name", "ad_id")
_PATH = (("channel", "channel"), ("account", "account_id"), *reversed(NAMES_AND_IDS.values()))
_WHOLE_CAMPAIGN = "\0"  # as a group: known to be in none


def match_ads(stored: Sequence[Ad], incoming: Sequence[Ad], preferred: Collection[int] = ()) -> Matches:
    """By our ID, by identity, by as much of it as both know, or by the platform's ID alone.

    A match must be the only one for both ads. The `preferred` stored ads are tried first.
    """
    matches: Matches = {}
    joins: list[Callable[[Side, Side], Iterable[Bucket]]] = [
        lambda new, old: _equal(new, old, attrgetter("id")),
        lambda new, old: _equal(new, old, attrgetter(*TEXT_FIELDS, "currency")),
        lambda new, old: _equal(new, old, identity),
        lambda new, old: _agreeing(new, old, _same_as_far_as_known),
        lambda new, old: _agreeing(new, old, _same_id),
    ]
    for candidates, join in product((preferred, range(len(stored))), joins):
        if new := _except(incoming, matches):
            taken = set(matches.values())
            matches |= _only_ones(list(join(new, {at: stored[at] for at in candidates if at not in taken})))
    return matches


def namesakes(stored: Sequence[Ad], incoming: Sequence[Ad], matches: Matches) -> Iterator[Pair]:
    """Links each new ad with the unmatched stored ads that it might as well be."""
    old = _except(stored, matches.values())
    return _links(_agreeing(dict(enumerate(incoming)), old, _same_as_far_as_known))


def wholes_and_parts(stored: Sequence[Ad], incoming: Sequence[Ad], matches: Matches) -> Iterator[Pair]:
    """Links a whole group or platform campaign on one side with what may be inside it on the other."""
    new, old = _by_level(dict(enumerate(incoming))), _by_level(_except(stored, matches.values()))
    for level, finer in ((Level.GROUP, Level.AD), (Level.CAMPAIGN, Level.AD), (Level.CAMPAIGN, Level.GROUP)):
        rule = _same_parent(level)
        yield from _links(_agreeing(new[level], old[finer], rule))
        yield from _links(_agreeing(new[finer], old[level], rule))


def may_be_renamed(one: Ad, other: Ad) -> bool:
    """Whether no ID, channel or account tells two ads apart."""
    ones, others = _facts(one), _facts(other)
    shared = frozenset(ones.keys() & others.keys())
    decisive = [*_best_known(shared, _PATH[:2]), *shared & {"campaign_id", "group_id", "ad_id"}]
    return all(ones[fact] == others[fact] for fact in decisive)


def may_be_elsewhere(one: Ad, other: Ad) -> bool:
    """Whether two matched ads might only share a name, since just one names its channel or account."""
    origins = [(bool(ad.channel), bool(ad.account or ad.account_id), ad.currency) for ad in (one, other)]
    return one.id is None and not (one.ad_id and other.ad_id) and origins[0] != origins[1]


def as_reference(stored: Ad) -> Ad:
    """A stored ad as a batch names it, saying nothing of whether it still runs."""
    return stored if stored.delivery is Delivery.UNKNOWN else replace(stored, delivery=Delivery.UNKNOWN)


def updated_ad(old: Ad, new: Ad, is_newer: bool) -> Ad:
    """The stored ad with what a report adds. Only one that is no older may change what it has."""
    if new == old:
        return old
    told = {field: getattr(new, field) for field in (*TEXT_FIELDS, "objective", "delivery")}
    is_retyped = not (new.channel or new.campaign or new.group) and fold(new.name) == fold(old.name)
    if is_retyped or new.name == new.ad_id:  # the latter where the report has no names
        del told["name"]
    if old.channel:  # `google_ads` for `Google` is no news
        del told["channel"]
    blank = Ad("")
    news = {
        field: value
        for field, value in told.items()
        if value not in (getattr(blank, field), getattr(old, field))
        and (is_newer or getattr(old, field) == getattr(blank, field))
    }
    # A currency stands in for the name of an account, and so holds only on that account's channel.
    currency = (
        new.currency
        if "channel" in news or (new.currency and (new.channel or not old.channel))
        else old.currency
    )
    if any((old.account, old.account_id, new.account, new.account_id)):
        currency = ""
    return replace(old, **news, currency=currency) if news or currency != old.currency else old


def with_siblings_updated(before: Sequence[Ad], after: Sequence[Ad]) -> list[Ad]:
    """What some ads have learned of their parents holds for the others in them: an account, or a new name."""
    homes: dict[Key, set[tuple[str, str, str]]] = defaultdict(set)
    names: dict[Key, str] = {}
    for old, new in zip(before, after, strict=False):
        if old is not new and account_key(old) != account_key(new) and old.channel == new.channel:
            homes[_widest_parent(old)].add((new.account, new.account_id, new.currency))
        for name, key in _parent_ids(new) if old is not new else ():
            if getattr(old, name) != getattr(new, name):
                names[key] = getattr(new, name)
    homes.pop((), None)
    if not (homes or names):
        return list(after)

    def updated(ad: Ad) -> Ad:
        if len(home := homes.get(_widest_parent(ad), set())) == 1 and not account_key(ad)[1]:
            ((account, account_id, currency),) = home
            ad = replace(ad, account=account, account_id=account_id, currency=currency)
        news: dict[str, Any] = {name: names[key] for name, key in _parent_ids(ad) if key in names}
        return replace(ad, **news, name=news.get(level_of(ad), ad.name)) if news else ad

    siblings = [updated(new) if old is new else new for old, new in zip(before, after, strict=False)]
    return [*siblings, *after[len(before) :]]


def _widest_parent(ad: Ad) -> Key:
    parent = ad.campaign_id or ad.campaign or ad.group_id or ad.group
    return (*account_key(ad), parent) if parent else ()


def _parent_ids(ad: Ad) -> list[tuple[str, Key]]:
    """For each parent that has an ID: the field with its name, and its key."""
    ids = {"group": ad.group_id, "campaign": ad.campaign_id}
    return [(name, (*account_key(ad), name, its_id)) for name, its_id in ids.items() if its_id]


def _same_as_far_as_known(shared: frozenset[str]) -> Sequence[str]:
    return _best_known(shared, _PATH) if shared & {"name", "ad_id"} else ()


def _same_id(shared: frozenset[str]) -> Sequence[str]:
    """Its parents may have been renamed."""
    ids = sorted(shared & {"campaign_id", "group_id", "ad_id"})
    return [*_best_known(shared, _PATH[:2]), *ids] if "ad_id" in shared else ()


def _same_parent(level: Level) -> Rule:
    """On one channel, an ad that does not name its parent may be in any."""
    parent = NAMES_AND_IDS[level]
    path = _PATH[: _PATH.index(parent) + 1]
    return lambda shared: _best_known(shared, path) if shared & {"channel", *parent} else ()


def _best_known(shared: frozenset[str], path: Iterable[tuple[str, str]]) -> list[str]:
    """For each step of the path its ID if both ads have one, or else its name if both have that."""
    return [its_id if its_id in shared else name for name, its_id in path if shared & {name, its_id}]


def _facts(ad: Ad) -> dict[str, str]:
    group = _WHOLE_CAMPAIGN if level_of(ad) is Level.CAMPAIGN else fold(ad.group)
    account = channel_key(ad.channel), fold(ad.account), bare_account_id(ad.account_id)
    values = (*account, fold(ad.campaign), ad.campaign_id, group, ad.group_id, fold(ad.name), ad.ad_id)
    return dict(compress(zip(_FACTS, values, strict=True), values))


def _agreeing(new: Side, old: Side, rule: Rule) -> Iterator[Bucket]:
    """One join for each two sets of known facts. The ads of one report nearly always have the same set."""
    if not (new and old):
        return
    old_kinds = _by_facts_known(old)
    for new_known, new_ads in _by_facts_known(new).items():
        for old_known, old_ads in old_kinds.items():
            if decisive := rule(new_known & old_known):
                yield from _equal(new_ads, old_ads, lambda facts: tuple(map(facts.get, decisive)))


def _by_facts_known(ads: Side) -> dict[frozenset[str], dict[int, dict[str, str]]]:
    kinds: dict[frozenset[str], dict[int, dict[str, str]]] = defaultdict(dict)
    for index, ad in ads.items():
        facts = _facts(ad)
        kinds[frozenset(facts)][index] = facts
    return kinds


def _equal(new: dict[int, Any], old: dict[int, Any], key: Callable[[Any], Hashable]) -> list[Bucket]:
    buckets: dict[Hashable, Bucket] = defaultdict(lambda: ([], []))
    for side, items in enumerate((new, old)):
        for index, item in items.items():
            buckets[key(item)][side].append(index)
    return [bucket for shared, bucket in buckets.items() if shared is not None and all(bucket)]


def _only_ones(buckets: list[Bucket]) -> Matches:
    new = Counter(index for ones, _ in buckets for index in ones)
    old = Counter(index for _, others in buckets for index in others)
    pairs = ((ones[0], others[0]) for ones, others in buckets if len(ones) == len(others) == 1)
    return {one: other for one, other in pairs if new[one] == old[other] == 1}


def links(ones: Sequence[int], others: Sequence[int]) -> Iterator[Pair]:
    """Just enough pairs to connect them all."""
    yield from ((one, others[0]) for one in ones)
    yield from ((ones[0], other) for other in others[1:])


def _links(buckets: Iterable[Bucket]) -> Iterator[Pair]:
    return (pair for bucket in buckets for pair in links(*bucket))


def _except(ads: Sequence[Ad], taken: Iterable[int]) -> Side:
    taken = set(taken)
    return {index: ad for index, ad in enumerate(ads) if index not in taken}


def _by_level(ads: Side) -> dict[Level, Side]:
    found: dict[Level, Side] = defaultdict(dict)
    for index, ad in ads.items():
        found[level_of(ad)][index] = ad
    return found
