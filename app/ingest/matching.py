"""Which of a file's ads are ads that are already stored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from app.records.ads import Ad
from app.records.results import METRICS, Metric, Results

Matches = dict[int, int]  # from an index into the file's ads to one into the stored ads
_TEXTS = ("name", "channel", "campaign", "group", "ad_id", "group_id", "campaign_id")
# What a platform does not restate once a day is over.
_SETTLED = [METRICS.index(metric) for metric in (Metric.IMPRESSIONS, Metric.CLICKS, Metric.SPEND)]
_TOO_LARGE_FOR_CHANCE = 100


def match_ads(stored: Results, incoming: Results) -> Matches:
    """By ID, else by parents and name, else by having the very same figures under a new name.

    A match must be the only one for both ads. Parents or a channel that one side lacks, as typed
    ads do, are no obstacle.
    """
    matches: Matches = {}
    rules: list[tuple[Callable[[Ad], Hashable], Callable[[Ad, Ad], bool]]] = [
        (lambda ad: tuple(getattr(ad, text) for text in _TEXTS), _same_channel),
        (lambda ad: ad.ad_id and (ad.channel, ad.ad_id, ad.campaign, ad.group), _same_channel),
        (lambda ad: ad.ad_id, _same_channel),
        (lambda ad: (ad.channel, ad.campaign, ad.group, ad.name), may_be_one),
        (lambda ad: ad.name, may_be_one),
        (lambda ad: ad.name.casefold(), may_be_one),
    ]
    for key, fits in rules:
        pairs = alike(stored.ads, incoming.ads, matches, key)
        matches |= _only_ones(pair for pair in pairs if fits(incoming.ads[pair[0]], stored.ads[pair[1]]))
    return matches | _only_ones(_with_same_figures(stored, incoming, matches))


def alike(
    stored: Sequence[Ad], incoming: Sequence[Ad], matches: Matches, key: Callable[[Ad], Hashable]
) -> Iterator[tuple[int, int]]:
    """The pairs of unmatched ads that share a key, as (incoming, stored)."""
    taken = set(matches.values())
    by_key = defaultdict(list)
    for index, ad in enumerate(stored):
        if index not in taken and key(ad):
            by_key[key(ad)].append(index)
    for index, ad in enumerate(incoming):
        if index not in matches:
            yield from ((index, other) for other in by_key.get(key(ad), ()))


def _only_ones(pairs: Iterable[tuple[int, int]]) -> Matches:
    pairs = set(pairs)
    new, old = Counter(one for one, _ in pairs), Counter(other for _, other in pairs)
    return {one: other for one, other in pairs if new[one] == old[other] == 1}


def _agree(one: str, other: str) -> bool:
    return not one or not other or one.casefold() == other.casefold()


def _same_channel(one: Ad, other: Ad) -> bool:
    return _agree(one.channel, other.channel)


def may_be_one(one: Ad, other: Ad) -> bool:
    """Whether nothing but perhaps their names tells two ads apart."""

    def same_parent(name: str) -> bool:
        ids = getattr(one, f"{name}_id"), getattr(other, f"{name}_id")
        return ids[0] == ids[1] if all(ids) else _agree(getattr(one, name), getattr(other, name))

    same_ids = _agree(one.ad_id, other.ad_id)
    return same_ids and _same_channel(one, other) and same_parent("campaign") and same_parent("group")


def _with_same_figures(stored: Results, incoming: Results, matches: Matches) -> Iterator[tuple[int, int]]:
    """An ad without an ID that was renamed brings its past days again, which must not count twice."""
    if len(matches) in (len(stored.ads), len(incoming.ads)):
        return
    shared = set(stored.periods) & set(incoming.periods)
    metrics = [index for index in _SETTLED if METRICS[index] in set(stored.metrics) & set(incoming.metrics)]

    def marks(results: Results, matched: Iterable[int]) -> Iterator[tuple[Hashable, int]]:
        values = np.nan_to_num(results.values[:, metrics]).round(2)
        rows = np.array([period in shared for period in results.periods], bool)[results.period_index]
        rows &= ~np.isin(results.ad_index, list(matched))
        rows &= ((values > 0).sum(axis=1) > 1) & (values >= _TOO_LARGE_FOR_CHANCE).any(axis=1)
        for row in np.flatnonzero(rows).tolist():
            yield (
                (results.periods[results.period_index[row]], *values[row].tolist()),
                int(results.ad_index[row]),
            )

    known = dict(marks(stored, matches.values()))
    for mark, index in marks(incoming, matches):
        if mark in known:
            new, old = incoming.ads[index], stored.ads[known[mark]]
            if _same_channel(new, old) and _agree(new.ad_id, old.ad_id):
                yield index, known[mark]


def updated_ad(old: Ad, new: Ad, is_newer: bool) -> Ad:
    """The stored ad with what the file adds. Only a file that is no older than it may rename it."""
    texts = {text: getattr(new, text) for text in _TEXTS if getattr(new, text)}
    if new.name == new.ad_id:  # the file has no names
        del texts["name"]
    return replace(
        old, **{text: value for text, value in texts.items() if is_newer or not getattr(old, text)}
    )
