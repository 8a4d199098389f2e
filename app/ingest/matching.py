"""Finds which new ads are stored ones: by their names and IDs, and failing that by their figures.

Either side may lack some names and IDs. Every search is a hash join, so the time grows with the number of
ads and not with its square.

Figures only ever lead to a question. A platform barely restates impressions, clicks and spend once a day
is over, while conversions go on arriving. So two reports of one thing agree closely on the first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, product
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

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
from app.records.arrays import Flags, Floats, Ints, highest_by
from app.records.results import METRICS, Metric, Results

T = TypeVar("T")
K = TypeVar("K")
Matches = dict[int, int]  # from an index into the new ads to one into the stored ads
Pair = tuple[int, int]  # likewise
Side = dict[int, Ad]  # some of the ads, by their index
Bucket = tuple[list[int], list[int]]  # new and stored ads that agree
Rule = Callable[[frozenset[str]], Sequence[str]]  # given the facts that both ads have: those that must agree

_PATH = (("channel", "channel"), ("account", "account_id"), *reversed(NAMES_AND_IDS.values()))
_WHOLE_CAMPAIGN = "\0"  # as a group: known to be in none


def match_ads(stored: Sequence[Ad], incoming: Sequence[Ad], preferred: Collection[int] = ()) -> Matches:
    """Match by our ID, by identity, by as much of it as both know, or by the platform's ID alone.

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
        if candidates and (new := _except(incoming, matches)):
            taken = set(matches.values())
            matches |= _only_ones(list(join(new, {at: stored[at] for at in candidates if at not in taken})))
    return matches


def renumbered(new: Results, matches: Matches) -> Results:
    """Give each new row the index of its stored ad, or -1 where none matches."""
    partners = np.full(len(new.ads), -1)
    partners[list(matches)] = list(matches.values())
    return replace(new, ad_index=partners[new.ad_index])


def namesakes(stored: Sequence[Ad], incoming: Sequence[Ad], matches: Matches) -> Iterator[Pair]:
    """Link each new ad with the unmatched stored ads whose names and IDs fit it too."""
    old = _except(stored, matches.values())
    return links(_agreeing(dict(enumerate(incoming)), old, _same_as_far_as_known))


def wholes_and_parts(stored: Sequence[Ad], incoming: Sequence[Ad], matches: Matches) -> Iterator[Pair]:
    """Link a whole group or platform campaign on one side with what may be inside it on the other."""
    new = _grouped(dict(enumerate(incoming)), level_of)
    old = _grouped(_except(stored, matches.values()), level_of)
    for level, finer in ((Level.GROUP, Level.AD), (Level.CAMPAIGN, Level.AD), (Level.CAMPAIGN, Level.GROUP)):
        rule = _same_parent(level)
        yield from links(_agreeing(new[level], old[finer], rule))
        yield from links(_agreeing(new[finer], old[level], rule))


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
    """Describe a stored ad for a batch, which must not repeat its old delivery as if that were news."""
    return stored if stored.delivery is Delivery.UNKNOWN else replace(stored, delivery=Delivery.UNKNOWN)


def updated_ad(old: Ad, new: Ad, is_newer: bool) -> Ad:
    """Update a stored ad from a report. An older report only fills in what is blank."""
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
    takes_currency = "channel" in news or (new.currency and (new.channel or not old.channel))
    currency = new.currency if takes_currency else old.currency
    if any((old.account, old.account_id, new.account, new.account_id)):
        currency = ""
    return replace(old, **news, currency=currency) if news or currency != old.currency else old


def with_siblings_updated(before: Sequence[Ad], after: Sequence[Ad]) -> list[Ad]:
    """Where a report gives a parent an account or a new name, pass that on to the ads that it left out."""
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
    """Return the name's field and the key of each parent that has an ID."""
    ids = {"group": ad.group_id, "campaign": ad.campaign_id}
    return [(name, (*account_key(ad), name, its_id)) for name, its_id in ids.items() if its_id]


def _same_as_far_as_known(shared: frozenset[str]) -> Sequence[str]:
    return _best_known(shared, _PATH) if shared & {"name", "ad_id"} else ()


def _same_id(shared: frozenset[str]) -> Sequence[str]:
    """Ads with one ID in one account are the same, although their parents may have been renamed."""
    ids = sorted(shared & {"campaign_id", "group_id", "ad_id"})
    return [*_best_known(shared, _PATH[:2]), *ids] if "ad_id" in shared else ()


def _same_parent(level: Level) -> Rule:
    """On one channel, an ad that does not name its parent may be in any."""
    parent = NAMES_AND_IDS[level]
    path = _PATH[: _PATH.index(parent) + 1]
    return lambda shared: _best_known(shared, path) if shared & {"channel", *parent} else ()


def _best_known(shared: frozenset[str], path: Iterable[tuple[str, str]]) -> list[str]:
    """Choose for each step of the path its ID if both ads have one, or else its name if both have that."""
    return [its_id if its_id in shared else name for name, its_id in path if shared & {name, its_id}]


def _facts(ad: Ad) -> dict[str, str]:
    group = _WHOLE_CAMPAIGN if level_of(ad) is Level.CAMPAIGN else fold(ad.group)
    account = channel_key(ad.channel), fold(ad.account), bare_account_id(ad.account_id)
    values = (*account, fold(ad.campaign), ad.campaign_id, group, ad.group_id, fold(ad.name), ad.ad_id)
    return dict(compress(zip(TEXT_FIELDS, values, strict=True), values))


def _agreeing(new: Side, old: Side, rule: Rule) -> Iterator[Bucket]:
    """Join the sides once for each two sets of known facts. One report's ads nearly always have one set."""
    if not (new and old):
        return
    new_kinds, old_kinds = (
        _grouped({at: _facts(ad) for at, ad in side.items()}, frozenset) for side in (new, old)
    )
    for (new_known, new_ads), (old_known, old_ads) in product(new_kinds.items(), old_kinds.items()):
        if decisive := rule(new_known & old_known):
            yield from _equal(new_ads, old_ads, itemgetter(*decisive))


def _equal(new: dict[int, T], old: dict[int, T], key: Callable[[T], Hashable]) -> list[Bucket]:
    news, olds = _grouped(new, key), _grouped(old, key)
    return [([*news[shared]], [*olds[shared]]) for shared in news if shared is not None and shared in olds]


def _grouped(items: dict[int, T], key: Callable[[T], K]) -> dict[K, dict[int, T]]:
    groups: dict[K, dict[int, T]] = defaultdict(dict)
    for at, item in items.items():
        groups[key(item)][at] = item
    return groups


def _only_ones(buckets: list[Bucket]) -> Matches:
    new = Counter(index for ones, _ in buckets for index in ones)
    old = Counter(index for _, others in buckets for index in others)
    pairs = ((ones[0], others[0]) for ones, others in buckets if len(ones) == len(others) == 1)
    return {one: other for one, other in pairs if new[one] == old[other] == 1}


def links(buckets: Iterable[Bucket]) -> Iterator[Pair]:
    """Yield just enough pairs to connect the ads of each bucket that has some on both sides."""
    for ones, others in filter(all, buckets):
        yield from ((one, others[0]) for one in ones)
        yield from ((ones[0], other) for other in others[1:])


def _except(ads: Sequence[Ad], taken: Iterable[int]) -> Side:
    taken = set(taken)
    return {index: ad for index, ad in enumerate(ads) if index not in taken}


_SETTLED = [METRICS.index(metric) for metric in (Metric.SPEND, Metric.IMPRESSIONS, Metric.CLICKS)]
_CONVERSIONS = METRICS.index(Metric.CONVERSIONS)
_RESTATED_BY = 0.03
_CONVERSIONS_RESTATED_BY = 0.3
_DAYS_COMPARED = 20
_DAYS_PER_MISFIT = 10
_TOO_SMALL_TO_TELL = 10
_TELLING_DIGITS = 5  # so many, over all of a day's equal figures, are unlikely to be equal by chance
_ENOUGH_DAYS = 2
_NEIGHBOURS = (-1, 0, -2, 1)


class Likeness(NamedTuple):
    """How like each new ad's figures are to those of the stored ad that it was compared with."""

    differs: Flags  # on days that both cover
    near_days: Ints  # on which the figures fit and are not tiny; zero if it differs
    equal_days: Ints  # those with the very same spend or impressions; one with many digits counts as enough


def compare(old: Results, new: Results, matches: Matches) -> Likeness:
    """Compare each new ad's figures with those of its match. Both tables have the same periods."""
    found = old.find(renumbered(new, matches).keys())
    rows = _sample(new, np.flatnonzero(found >= 0))
    new, was = new.rows(rows), old.values[found[rows]]

    gap, size = np.abs(new.values - was), np.maximum(new.values, was)  # NaN unless both have the figure
    counts = (size[:, _SETTLED] > 0).any(axis=1)
    is_sizable, is_equal, is_telling = _evidence(gap, size)
    is_restated = gap <= _RESTATED_BY * size
    # Figures that cannot be equal by chance outweigh any number of late conversions.
    late = np.maximum(1, _CONVERSIONS_RESTATED_BY * size[:, _CONVERSIONS])
    is_restated[:, _CONVERSIONS] = is_telling | (gap[:, _CONVERSIONS] <= late)
    fits = counts & (is_restated | np.isnan(gap))[:, [*_SETTLED, _CONVERSIONS]].all(axis=1)
    was_unfinished = (new.period_index == old.period_index.max(initial=0)) & ~(new.values < was).any(axis=1)

    def by_ad(values: ArrayLike) -> Ints:
        return np.bincount(new.ad_index, np.asarray(values, float), len(new.ads)).astype(np.int64)

    days, misfits = by_ad(counts), by_ad(counts & ~fits & ~was_unfinished)
    differs = (misfits > days // _DAYS_PER_MISFIT) | ((days > 0) & (by_ad(fits) == 0))
    fits &= ~differs[new.ad_index]
    equal_days = by_ad(fits * np.where(is_telling, _ENOUGH_DAYS, is_equal))
    return Likeness(differs, by_ad(fits & is_sizable), equal_days)


def _sample(table: Results, rows: Ints) -> Ints:
    """Choose a few of each ad's rows, evenly spread from its first, which bounds the memory."""
    rows = rows[table.ad_index[rows].argsort(kind="stable")]
    ads = table.ad_index[rows]
    rank = np.arange(len(rows)) - ads.searchsorted(ads)
    return rows[rank % -(-np.bincount(ads)[ads] // _DAYS_COMPARED) == 0]


def _evidence(gap: Floats, size: Floats) -> tuple[Flags, Flags, Flags]:
    """Mark the days that are not tiny, those with equal spend or impressions, and those beyond chance."""
    is_same, is_large = (gap < 0.005) & (size > 0), size[:, _SETTLED] >= _TOO_SMALL_TO_TELL
    is_equal = (is_same[:, _SETTLED] & is_large)[:, :2].sum(axis=1) > 0
    digits = np.zeros(size.shape, np.int64)
    digits[is_same] = _significant_digits(size[is_same])
    return is_large.sum(axis=1) > 0, is_equal, is_equal & (digits.sum(axis=1) >= _TELLING_DIGITS)


def _significant_digits(values: Floats) -> Ints:
    cents = np.rint(values * 100).astype(np.int64).clip(min=1)
    return np.log10(cents).astype(np.int64) + 1 - sum(cents % 10**places == 0 for places in range(1, 15))


def look_alikes(old: Results, old_rows: Flags, new: Results, new_rows: Flags) -> list[tuple[Bucket, int]]:
    """Find new and stored ads whose figures in these rows add up to the same, with the number of such days.

    The surest come first. Both tables have the same periods.
    """
    old_rows = old_rows & np.isin(old.period_index, new.period_index[new_rows])
    new_rows = new_rows & np.isin(new.period_index, old.period_index[old_rows])
    if not old_rows.any():
        return []
    (old, olds), (new, news) = _with_account_sums(old, old_rows), _with_account_sums(new, new_rows)
    ranks: dict[Pair, tuple[bool, int, int]] = {}
    for matches in _candidates(old, new):
        _, near_days, equal_days = compare(old, new, matches)
        for one in np.flatnonzero(near_days).tolist():
            ad, its_match = new.ads[one], old.ads[other := matches[one]]
            # Two steady ads may be alike for months. Only after a rename does one outlast the other.
            takes_over = near_days[one] >= _ENOUGH_DAYS and news[one].last_period > olds[other].last_period
            # An ad set that equals the sum of some ads needs no more evidence.
            parts = olds[other].ads if news[one].is_whole else news[one].ads
            holds_the_others = news[one].is_whole != olds[other].is_whole and len(parts) > 1
            is_enough = equal_days[one] >= _ENOUGH_DAYS or takes_over or holds_the_others
            if is_enough and may_be_renamed(ad, its_match):
                ranks[one, other] = fold(ad.name) == fold(its_match.name), equal_days[one], near_days[one]
    likely = sorted(ranks, key=ranks.__getitem__, reverse=True)
    surest = {other: one for one, other in reversed(likely)}  # a sum is paired once, or the work is quadratic
    likely = [(one, other) for one, other in likely if len(olds[other].ads) == 1 or surest[other] == one]
    return [((news[one].ads, olds[other].ads), ranks[one, other][2]) for one, other in likely]


class _Members(NamedTuple):
    """The real ads that an ad of `_with_account_sums` stands for."""

    ads: list[int]
    is_whole: bool  # whether they are whole groups or platform campaigns
    last_period: int  # the index of the last in which any of them has a result


def _with_account_sums(results: Results, rows: Flags) -> tuple[Results, list[_Members]]:
    """Keep these rows, and add an ad for the sum of each account that has several."""
    last_periods = highest_by(results.ad_index, results.period_index, len(results.ads))
    results, accounts = results.rows(rows), defaultdict(list)
    for at in np.unique(results.ad_index).tolist():
        accounts[account_key(results.ads[at])].append(at)
    ads, members = list(results.ads), [[at] for at in range(len(results.ads))]
    sum_of = np.full(len(ads), -1)
    for several in (each for each in accounts.values() if len(each) > 1):
        sum_of[several], first = len(ads), ads[several[0]]
        ads.append(Ad("", first.channel, account=first.account, account_id=first.account_id))
        members.append(several)
    parts = replace(results, ads=tuple(ads), ad_index=sum_of[results.ad_index], sources=None)
    parts = parts.rows(parts.ad_index >= 0)
    _, firsts, row = np.unique(parts.keys(), return_index=True, return_inverse=True)
    sums = np.column_stack([np.bincount(row, column) for column in parts.values.T]).astype(float)
    return replace(parts.rows(firsts), values=sums).plus(results), [
        _Members(each, all(level_of(ads[at]) is not Level.AD for at in each), last_periods[each].max())
        for each in members
    ]


def _candidates(old: Results, new: Results) -> Iterator[Matches]:
    """Pair each new ad with its namesake, then with the nearest in size on its first and largest days."""
    by_name = {fold(old.ads[at].name): at for at in np.unique(old.ad_index).tolist()}
    yield {one: by_name.get(fold(ad.name), -1) for one, ad in enumerate(new.ads)}
    metrics = [at for at in _SETTLED if METRICS[at] in set(old.metrics) & set(new.metrics)]
    old_sizes, new_sizes = (np.nansum(np.log1p(each.values[:, metrics]), axis=1) for each in (old, new))
    span = max(old_sizes.max(), new_sizes.max()) + 1
    old_marks, new_marks = old.period_index * span + old_sizes, new.period_index * span + new_sizes
    by_mark = old_marks.argsort()
    for preference in (new.period_index + (new_sizes == 0) * len(new.periods), -new_sizes):
        order = preference.argsort(kind="stable")
        ads, firsts = np.unique(new.ad_index[order], return_index=True)
        marks = new_marks[order[firsts]]
        for step in _NEIGHBOURS:
            rows = by_mark[(old_marks.searchsorted(marks, sorter=by_mark) + step).clip(0, len(old) - 1)]
            is_near = np.abs(old_marks[rows] - marks) <= 2 * _RESTATED_BY * len(metrics)
            if is_near.any():
                yield dict(zip(ads[is_near].tolist(), old.ad_index[rows[is_near]].tolist(), strict=True))
