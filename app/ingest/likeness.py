"""Finds the same spend under two names, by its figures. What is found is only ever a question to the user.

A platform barely restates impressions, clicks and spend once a day is over, while conversions go on
arriving. So two reports of one thing agree closely on the first, on nearly every day that both cover.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from app.ingest.matching import may_be_renamed
from app.records.ads import Ad, Level, account_key, fold, level_of
from app.records.arrays import Flags, Floats, Ints
from app.records.results import METRICS, Metric, Results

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
    """For each new ad, against the stored ad that it was compared with."""

    differs: Flags  # on days that both cover
    near_days: Ints  # on which the figures fit and are not tiny; zero if it differs
    equal_days: Ints  # those with the very same spend or impressions; one with many digits counts as enough


class LookAlike(NamedTuple):
    """New ads and stored ads whose figures add up to the same."""

    new: Sequence[int]
    old: Sequence[int]
    days: int  # on which they do


def compare(old: Results, new: Results, partners: Ints) -> Likeness:
    """`partners` has a stored ad, or -1, for each new one. Both tables have the same periods."""
    found = old.find(replace(new, ad_index=partners[new.ad_index]).keys())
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
        return np.bincount(new.ad_index, np.asarray(values, float), len(partners)).astype(np.int64)

    days, misfits = by_ad(counts), by_ad(counts & ~fits & ~was_unfinished)
    differs = (misfits > days // _DAYS_PER_MISFIT) | ((days > 0) & (by_ad(fits) == 0))
    fits &= ~differs[new.ad_index]
    return Likeness(
        differs, by_ad(fits & is_sizable), by_ad(fits * np.where(is_telling, _ENOUGH_DAYS, is_equal))
    )


def _sample(table: Results, rows: Ints) -> Ints:
    """Of each ad's rows among these: the first, and others evenly spread. That bounds the memory."""
    rows = rows[table.ad_index[rows].argsort(kind="stable")]
    ads = table.ad_index[rows]
    rank = np.arange(len(rows)) - ads.searchsorted(ads)
    return rows[rank % -(-np.bincount(ads)[ads] // _DAYS_COMPARED) == 0]


def _evidence(gap: Floats, size: Floats) -> tuple[Flags, Flags, Flags]:
    """Whether each day is sizable; has equal spend or impressions; and has telling digits besides."""
    is_same, is_large = (gap < 0.005) & (size > 0), size[:, _SETTLED] >= _TOO_SMALL_TO_TELL
    is_equal = (is_same[:, _SETTLED] & is_large)[:, :2].sum(axis=1) > 0
    digits = np.zeros(size.shape, np.int64)
    digits[is_same] = _significant_digits(size[is_same])
    return is_large.sum(axis=1) > 0, is_equal, is_equal & (digits.sum(axis=1) >= _TELLING_DIGITS)


def _significant_digits(values: Floats) -> Ints:
    cents = np.rint(values * 100).astype(np.int64).clip(min=1)
    return np.log10(cents).astype(np.int64) + 1 - sum(cents % 10**places == 0 for places in range(1, 15))


def look_alikes(old: Results, old_rows: Flags, new: Results, new_rows: Flags) -> list[LookAlike]:
    """Among the rows that might count twice, the surest first. Both tables have the same periods."""
    old_rows = old_rows & np.isin(old.period_index, new.period_index[new_rows])
    new_rows = new_rows & np.isin(new.period_index, old.period_index[old_rows])
    if not old_rows.any():
        return []
    olds, news = _bundled(old, old_rows), _bundled(new, new_rows)
    found: dict[tuple[int, int], tuple[int, int]] = {}
    for partners in _candidates(olds.sums, news.sums):
        _, near_days, equal_days = compare(olds.sums, news.sums, partners)
        for one in np.flatnonzero(near_days).tolist():
            found[one, int(partners[one])] = int(equal_days[one]), int(near_days[one])

    def is_likely(one: int, other: int) -> bool:
        equal_days, near_days = found[one, other]
        # Two steady ads may be alike for months. Only after a rename does one outlast the other.
        takes_over = near_days >= _ENOUGH_DAYS and news.last_periods[one] > olds.last_periods[other]
        # An ad set that equals the sum of some ads needs no more evidence.
        parts = olds.members[other] if news.is_whole[one] else news.members[one]
        holds_the_others = news.is_whole[one] != olds.is_whole[other] and len(parts) > 1
        is_enough = equal_days >= _ENOUGH_DAYS or takes_over or holds_the_others
        return is_enough and may_be_renamed(news.sums.ads[one], olds.sums.ads[other])

    def rank(pair: tuple[int, int]) -> tuple[int, ...]:
        return fold(news.sums.ads[pair[0]].name) == fold(olds.sums.ads[pair[1]].name), *found[pair]

    likely = sorted((pair for pair in found if is_likely(*pair)), key=rank, reverse=True)
    surest = {other: one for one, other in reversed(likely)}  # a sum is paired once, or the work is quadratic
    likely = [(one, other) for one, other in likely if len(olds.members[other]) == 1 or surest[other] == one]
    return [LookAlike(news.members[one], olds.members[other], found[one, other][1]) for one, other in likely]


class _Bundles(NamedTuple):
    """Each ad by itself, then the sum of each account's ads."""

    sums: Results
    members: list[list[int]]
    is_whole: list[bool]  # whether its members are whole groups or platform campaigns
    last_periods: list[int]  # the index of the last in which a member has any result


def _bundled(results: Results, rows: Flags) -> _Bundles:
    accounts = defaultdict(list)
    for at in np.unique(results.ad_index[rows]).tolist():
        accounts[account_key(results.ads[at])].append(at)
    bundles = [members for members in accounts.values() if len(members) > 1]
    bundle_of = np.full(len(results.ads), -1)
    for number, members in enumerate(bundles, len(results.ads)):
        bundle_of[members] = number
    inside = np.flatnonzero(rows & (bundle_of[results.ad_index] >= 0))
    bundle_index, period_index = bundle_of[results.ad_index[inside]], results.period_index[inside]
    _, firsts, row = np.unique(period_index << 32 | bundle_index, return_index=True, return_inverse=True)
    sums = np.column_stack([np.bincount(row, column[inside]) for column in results.values.T]).astype(float)
    faces = [results.ads[members[0]] for members in bundles]
    ads = (*results.ads, *(Ad("", ad.channel, account=ad.account, account_id=ad.account_id) for ad in faces))
    both = Results(ads, results.periods, bundle_index[firsts], period_index[firsts], sums).plus(
        results.rows(rows)
    )
    all_members = [*([at] for at in range(len(results.ads))), *bundles]
    is_whole = [all(level_of(results.ads[at]) is not Level.AD for at in members) for members in all_members]
    last_periods = np.zeros(len(results.ads), np.int64)
    np.maximum.at(last_periods, results.ad_index, results.period_index)
    return _Bundles(
        both, all_members, is_whole, [int(last_periods[members].max()) for members in all_members]
    )


def _candidates(old: Results, new: Results) -> Iterator[Ints]:
    """For each new ad: its namesake, and the stored ads nearest in size on its first and largest days."""
    by_name = {fold(old.ads[at].name): at for at in np.unique(old.ad_index).tolist()}
    yield np.array([by_name.get(fold(ad.name), -1) for ad in new.ads])
    metrics = [at for at in _SETTLED if METRICS[at] in set(old.metrics) & set(new.metrics)]
    old_sizes, new_sizes = (_sizes(each, metrics) for each in (old, new))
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
            partners = np.full(len(new.ads), -1)
            partners[ads[is_near]] = old.ad_index[rows[is_near]]
            if is_near.any():
                yield partners


def _sizes(table: Results, metrics: Sequence[int]) -> Floats:
    return sum((np.log1p(np.nan_to_num(table.values[:, metric])) for metric in metrics), np.zeros(len(table)))
