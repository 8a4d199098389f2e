"""Lays new results over the stored ones. Every way in, and every command, goes through `merge_batches`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from app import formats
from app.ingest import holders as holding
from app.ingest.accounts import in_use, join_accounts, on_their_channels
from app.ingest.checks import check_capacity, check_period, check_rate, check_results, distinct_ads
from app.ingest.holders import Currency
from app.ingest.matching import Matches, match_ads, renumbered, updated_ad, with_siblings_updated
from app.ingest.overlaps import Identity, Overlap, identify, settle_overlaps, under_present_names
from app.records.ads import Ad, AdAccount, BudgetHolder, Delivery, account_key, accounts_of
from app.records.arrays import Flags, Ints, highest_by
from app.records.errors import Refusal
from app.records.results import BY_HAND, Metric, Outcome, Period, Results, shared_periods, shared_rows
from app.records.settings import Cadence

SAME_FIGURE = 5e-7  # figures are stored to six places
_RENAMES_NAMED = 3
AdOrHolder = TypeVar("AdOrHolder", Ad, BudgetHolder)


class Feed(NamedTuple):
    """The source that gives a batch. It never replaces a figure that another source gave."""

    source_id: int
    name: str
    covers: Period  # within these days, it takes back its figures that it no longer gives


class Batch(NamedTuple):
    """What one file, request or source reports. An ad that has our `id` is that stored ad."""

    results: Results
    currencies: Sequence[str] = ()  # what its money may be in, likeliest first, where its accounts do not say
    feed: Feed | None = None  # None for what is typed or imported by hand

    @property
    def named_currencies(self) -> list[str]:
        return [*self.currencies, *(each.currency for each in self.results.accounts if each.currency)]


@dataclass(frozen=True)
class MergeAnswers:
    """The user's answers to the questions that merging may ask."""

    overlap: Overlap | None = None
    identity: Identity | None = None
    rates: Mapping[str, float] = field(default_factory=dict)  # what a unit of each other currency is worth

    def __post_init__(self) -> None:
        for rate in self.rates.values():
            check_rate(rate, "rates")


@dataclass(eq=False)
class Merge:
    """The stored results with some batches laid over them, and counts of what has changed."""

    before: Results  # its ads, accounts and holders; the rows are not kept
    results: Results  # all of them, afterwards. The stored ads come first
    reported: Flags  # rows; those that were given
    currency: str  # empty if nothing says
    incoming: list[Results] = field(default_factory=list)  # each batch, in that currency
    rates: dict[str, Decimal] = field(default_factory=dict)  # those that were used
    listed: set[int] = field(default_factory=set)  # the ads that the batches name
    fed: set[int] = field(default_factory=set)  # the ads to which the batches' source had given figures
    skipped: int = 0  # new results that gave way to overlapping ones
    added: int = 0
    updated: int = 0
    removed: int = 0  # stored results that gave way to overlapping ones, or that their source took back
    adopted: int = 0  # results that stayed as they were, and are now a source's

    @property
    def unchanged(self) -> int:
        return int(self.reported.sum()) - self.added - self.updated

    @property
    def emptied(self) -> set[int | None]:
        """The IDs of the ads that their source no longer lists, and that have no results left."""
        rows = np.bincount(self.results.ad_index, minlength=len(self.results.ads))
        return {self.results.ads[at].id for at in self.fed - self.listed if not rows[at]}

    @property
    def new_ads(self) -> int:
        return len(self.results.ads) - len(self.before.ads)

    @property
    def renames(self) -> tuple[tuple[str, str], ...]:
        pairs = zip(self.before.ads, self.results.ads, strict=False)
        return tuple((was.name, now.name) for was, now in pairs if was.name != now.name)

    @property
    def new_accounts(self) -> list[AdAccount]:
        had_one = accounts_of(self.before.ads, self.before.accounts)
        old = set(map(account_key, compress(self.results.ads, had_one)))
        return [
            each for each in self.results.accounts if each.is_named and account_key(each.place) not in old
        ]

    @property
    def budget_changes(self) -> list[holding.ImportedAmount]:
        old = holding.following(self.before.holders, self.before.ads, self.results.ads)
        return list(holding.budget_changes(old, self.results, self.currency))

    @property
    def changes_anything(self) -> bool:
        before, after = self.before, self.results
        return (
            any((self.added, self.updated, self.removed, self.adopted))
            or (before.ads, before.accounts) != (after.ads, after.accounts)
            or not holding.says_the_same(before.holders, after.holders)
        )

    @property
    def side_effects(self) -> list[str]:
        """Sentences on what happens besides adding and updating results."""
        renames = self.renames
        said = [
            f"Amounts are converted at 1 {code} = {rate:g} {self.currency}."
            for code, rate in self.rates.items()
        ]
        said += [f"“{old}” is now called “{new}”." for old, new in renames[:_RENAMES_NAMED]]
        if more := len(renames[_RENAMES_NAMED:]):
            said.append(f"The names of {formats.count(more, 'more ad')} change too.")
        if self.removed:
            said.append(
                f"This replaces {formats.count(self.removed, 'earlier result')} with other dates or ads."
            )
        if self.skipped:
            said.append(f"{formats.count(self.skipped, 'result')} left out, for overlapping earlier ones.")
        return said


def merge_batches(
    stored: Results,
    batches: Sequence[Batch],
    answers: MergeAnswers = MergeAnswers(),
    currency: str = "",
    *,
    cadence: Cadence | None = None,
    today: date | None = None,
) -> Merge:
    """Each batch's figures replace the earlier ones of the same ad, period and metric. The rest stay.

    Without a `currency`, it is the first that a batch names.
    """
    currency = currency or next((code for batch in batches for code in batch.named_currencies), "")
    merge = Merge(stored, stored, np.zeros(len(stored), bool), currency)
    for batch in batches:
        batch = batch._replace(results=_checked(batch.results, merge.results, cadence, today))
        _lay_over(merge, batch, answers)
        check_capacity(merge.results)
    _count_changes(merge)
    merge.before = stored.only(np.zeros(len(stored), bool))
    return merge


def _count_changes(merge: Merge) -> None:
    before, after = merge.before.on_outcomes(merge.results.outcomes), merge.results
    old_rows, new_rows = shared_rows(*shared_periods(before, after))
    is_updated, is_adopted = np.zeros((2, len(new_rows)), bool)
    for column in range(len(after.columns)):  # one at a time, to spare memory
        was, now = before.values[old_rows, column], after.values[new_rows, column]
        is_updated |= (np.abs(now - was) > SAME_FIGURE) | (np.isnan(was) != np.isnan(now))
        is_adopted |= before.source_ids[old_rows, column] != after.source_ids[new_rows, column]
    merge.added, merge.removed = len(after) - len(new_rows), len(before) - len(old_rows)
    merge.updated, merge.adopted = int(is_updated.sum()), int((is_adopted & ~is_updated).sum())


def _checked(incoming: Results, stored: Results, cadence: Cadence | None, today: date | None) -> Results:
    incoming = _without_days_to_come(incoming, today)
    for period in sorted(set(incoming.periods) - set(stored.periods)):
        check_period(period, cadence, today)
    incoming = _each_ad_once(incoming)
    check_results(incoming)
    if stored.aliases:
        incoming = _each_ad_once(under_present_names(incoming, stored))
    is_blank = np.isfinite(incoming.values).sum(axis=1) == 0
    return incoming.only(~is_blank) if is_blank.any() else incoming


def _without_days_to_come(results: Results, today: date | None) -> Results:
    """Drop the days to come that are all zeros, as in a sheet that is laid out for the whole month."""
    if not (today and len(results) and results.periods[0].dated) or results.periods[-1].start < today:
        return results
    first, _ = results.bounds()
    is_filled = (first < today.toordinal()) | np.nan_to_num(results.values).any(axis=1)
    return results.only(first <= first[is_filled].max()) if is_filled.any() else results


def _each_ad_once(results: Results) -> Results:
    ads, places = distinct_ads(results.ads)
    ad_index = results.ad_index if len(ads) == len(places) else places[results.ad_index]
    return replace(results, ads=ads, ad_index=ad_index)


def _lay_over(merge: Merge, batch: Batch, answers: MergeAnswers) -> None:
    """Join the accounts of both sides, then their ads and holders, and last their rows."""
    old, new, stated = join_accounts(
        merge.results, batch.results, batch.currencies, merge.currency, answers.rates
    )
    merge.incoming.append(new)
    merge.rates |= {code: rate for code, rate in stated if rate}
    outcomes = _all_outcomes(old, new)
    old, new = shared_periods(old.on_outcomes(outcomes), new.on_outcomes(outcomes))

    if feed := batch.feed:
        new = replace(new, sources=np.broadcast_to(feed.source_id, new.values.shape))
        merge.fed.update(np.unique(old.ad_index[figures_of(old, feed.source_id).any(axis=1)]).tolist())
    matches = match_ads(old.ads, new.ads, merge.fed)
    if feed:
        taken_back = _no_longer_given(old, new, matches, feed) & ~merge.reported[:, None]
        old, stays = without_figures(old, taken_back)
        merge.reported = merge.reported[stays]
    matches, kin, set_apart = identify(old, new, matches, merge.fed, answers.identity)
    told = list(new.ads)
    for one in set_apart:  # the source stands in for the account that would tell them from their namesakes
        told[one] = replace(told[one], account=told[one].account or (feed.name if feed else ""))

    old = _with_resumed(old, new, matches)
    ads, places = _all_ads(old, replace(new, ads=tuple(told)), matches)
    old = _with_records(merge, old, new, stated, ads, places)
    new = replace(new, ads=ads, ad_index=places[new.ad_index])
    gives_way, left_out = settle_overlaps(old, new, [(places[one], at) for one, at in kin], answers.overlap)
    results, is_kept = _overlaid(old, ~gives_way, new.rows(~left_out) if left_out.any() else new)
    merge.results = in_use(results).without_empty_periods()
    merge.reported = np.r_[merge.reported[is_kept], np.ones((~left_out).sum(), bool)]
    merge.listed.update(places.tolist())
    merge.skipped += int(left_out.sum())


def _with_records(
    merge: Merge, old: Results, new: Results, stated: Sequence[Currency], ads: tuple[Ad, ...], places: Ints
) -> Results:
    """Give the stored rows the `ads` of `_all_ads`, and the accounts and holders of both sides.

    Budgets are in their account's currency: stored ones go if that has changed, and new ones are converted.
    """
    concerned = [ads[place] for place in places]
    accounts = on_their_channels(old.accounts, [*old.ads, *new.ads], [*ads[: len(old.ads)], *concerned])
    were = _currencies(merge.results.ads, merge.results.accounts, merge.currency)
    are = _currencies(ads, accounts, merge.currency)
    changed = [ad for ad, (was, _), (now, _) in zip(old.ads, were, are, strict=False) if was != now]
    kept = holding.altered(old.holders, changed, partial(replace, budgets=()))
    followed = holding.following(kept, old.ads, ads)
    given = holding.following(holding.converted(new, stated, [are[at] for at in places]), new.ads, concerned)
    old = replace(old, ads=ads, accounts=accounts)
    is_older = 0 < _latest_days(new).max(initial=0) < _latest_days(old)[places].max(initial=0)
    return replace(old, holders=tuple(holding.laid_over(followed, given, concerned, not is_older)))


def _currencies(ads: Sequence[Ad], accounts: Sequence[AdAccount], default: str) -> list[Currency]:
    homes = accounts_of(ads, accounts)
    return [(home.currency or default, home.rate) if home else (default, None) for home in homes]


def _all_outcomes(stored: Results, incoming: Results) -> list[Outcome]:
    """List the campaign's outcomes, and then the new ones that have any figure."""
    outcomes = {outcome.key: outcome for outcome in stored.outcomes}
    for outcome in incoming.outcomes:
        if not np.isnan(incoming.column(outcome)).all():
            known = outcomes.setdefault(outcome.key, replace(outcome, number=0))
            if known.is_money != outcome.is_money:
                kind = "an amount of money" if known.is_money else "a count"
                raise Refusal(
                    f"This campaign has “{known.name}” as {kind}. Give the new outcome another name."
                )
    return list(outcomes.values())


def _no_longer_given(old: Results, new: Results, matches: Matches, feed: Feed) -> Flags:
    """Mark the source's stored figures that `new` lacks, within the days that it covers."""
    stale = figures_of(old, feed.source_id, feed.covers)
    old_rows, new_rows = shared_rows(old, renumbered(new, matches))
    stale[old_rows] &= np.isnan(new.values[new_rows])
    return stale


def figures_of(results: Results, source_id: int, during: Period | None = None) -> Flags:
    """Mark, as rows × columns, the figures that a source gave for periods wholly within these days."""
    first, last = results.bounds()
    inside = (during.first <= first) & (last <= during.last) if during else np.ones(len(results), bool)
    return (results.source_ids == source_id) & inside[:, None]


def without_figures(results: Results, cells: Flags) -> tuple[Results, Flags]:
    """Clear these rows × columns, and drop the rows that are left empty. Also return which rows stay."""
    if not cells.any():
        return results, np.ones(len(results), bool)
    values = np.where(cells, np.nan, results.values)
    sources = None if results.sources is None else np.where(cells, BY_HAND, results.sources)
    stays = np.isfinite(values).sum(axis=1) > 0
    return replace(results, values=values, sources=sources).rows(stays), stays


def _overlaid(old: Results, is_kept: Flags, new: Results) -> tuple[Results, Flags]:
    """Append the new rows to the stored ones that stay, and return which those are too.

    A stored figure stands where the new one is missing, where it is repeated by hand, and where one source
    would replace another's.
    """
    old_rows, new_rows = shared_rows(old, new)
    is_kept[old_rows] = False
    both, rows = old.rows(is_kept).plus(new), new_rows + is_kept.sum()
    for column in range(len(old.columns)):  # one at a time, to spare memory
        was, now = old.values[old_rows, column], new.values[new_rows, column]
        giver, source = old.source_ids[old_rows, column], new.source_ids[new_rows, column]
        is_anothers = (giver != BY_HAND) & (giver != source)
        stands = np.isnan(now) | (is_anothers & ((source != BY_HAND) | (np.abs(now - was) <= SAME_FIGURE)))
        both.values[rows, column] = np.where(stands, was, now)
        if both.sources is not None:
            both.sources[rows, column] = np.where(stands, giver, source)
            both.sources[np.isnan(both.values[:, column]), column] = BY_HAND
    return both, is_kept


def _with_resumed(old: Results, new: Results, matches: Matches) -> Results:
    """An ad that has run since its last stored day is no longer known to be off, and nor is its holder."""
    is_active = (new.column(Metric.IMPRESSIONS) > 0) | (new.column(Metric.SPEND) > 0)
    stored_ends, active_ends = _latest_days(old), _latest_days(new, is_active)
    resumed = {at: old.ads[at] for one, at in matches.items() if active_ends[one] > stored_ends[at]}
    ads = tuple(_no_longer_stopped(ad) if at in resumed else ad for at, ad in enumerate(old.ads))
    holders = holding.altered(old.holders, list(resumed.values()), _no_longer_stopped)
    return replace(old, ads=ads, holders=holders)


def _all_ads(old: Results, new: Results, matches: Matches) -> tuple[tuple[Ad, ...], Ints]:
    """Update the matched ads and append the others. Also return where each new ad is among them all."""
    stored_ends, ends = _latest_days(old), _latest_days(new)
    ads, places = list(old.ads), []
    for one, ad in enumerate(new.ads):
        places.append(at := matches.get(one, len(ads)))
        if one in matches:
            ads[at] = updated_ad(ads[at], ad, is_newer=not 0 < ends[one] < stored_ends[at])
        else:
            ads.append(ad)
    return tuple(with_siblings_updated(old.ads, ads)), np.array(places, np.int64)


def _no_longer_stopped(record: AdOrHolder) -> AdOrHolder:
    return replace(record, delivery=Delivery.UNKNOWN) if record.delivery.is_off else record


def _latest_days(results: Results, rows: Flags | slice = slice(None)) -> Ints:
    """Return each ad's latest day among these rows, or zero if it has none."""
    last_days = np.array([period.last for period in results.periods], np.int64)
    return highest_by(results.ad_index[rows], last_days[results.period_index[rows]], len(results.ads), 0)
