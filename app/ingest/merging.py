"""Lays new results over the stored ones. Every way in, and every command, goes through `merge_batches`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from operator import ne
from typing import NamedTuple, TypeVar

import numpy as np

from app import formats
from app.ingest import holders as holding
from app.ingest.accounts import Joined, in_use, join_accounts, on_their_channels
from app.ingest.checks import check_capacity, check_period, check_rate, check_results, tidy_ad
from app.ingest.matching import Matches, match_ads, updated_ad, with_siblings_updated
from app.ingest.overlaps import Identity, Overlap, identify, partners, settle_overlaps, under_present_names
from app.records.ads import (
    Ad,
    AdAccount,
    BudgetHolder,
    Delivery,
    Key,
    account_key,
    accounts_of,
    holders_of,
    identity,
)
from app.records.arrays import Flags, Ints
from app.records.errors import Refusal
from app.records.results import (
    BY_HAND,
    Metric,
    Outcome,
    Period,
    Results,
    ends_of,
    shared_periods,
    shared_rows,
)
from app.records.settings import Cadence

_RENAMES_NAMED = 3
_SAME_FIGURE = 5e-7  # figures are stored to six places
AdOrHolder = TypeVar("AdOrHolder", Ad, BudgetHolder)


class Feed(NamedTuple):
    """The source that gives a batch. It never replaces a figure that another source gave."""

    source_id: int
    name: str
    covers: Period | None = None  # within these days, it takes back its figures that it no longer gives


class Batch(NamedTuple):
    """What one file, request or source reports. An ad that has our `id` is that stored ad."""

    results: Results
    currencies: Sequence[str] = ()  # what its money may be in, likeliest first, where its accounts do not say
    feed: Feed | None = None  # None for what is typed or imported by hand


@dataclass(frozen=True)
class MergeAnswers:
    """The user's word on how new results meet the stored ones."""

    overlap: Overlap | None = None
    identity: Identity | None = None
    rates: Mapping[str, float] = field(default_factory=dict)  # what a unit of each other currency is worth

    def __post_init__(self) -> None:
        for rate in self.rates.values():
            check_rate(rate, "rates")


@dataclass(frozen=True, eq=False)
class Merge:
    before: Results  # its ads, accounts and holders; the rows are not kept
    results: Results  # all of them, afterwards. The stored ads come first
    reported: Flags  # rows; those that were given
    currency: str  # empty if nothing says
    incoming: tuple[Results, ...] = ()  # each batch, in that currency
    skipped: int = 0  # new results that gave way to overlapping ones
    rates: Mapping[str, Decimal] = field(default_factory=dict)  # those that were used
    added: int = 0
    updated: int = 0
    removed: int = 0  # stored results that gave way to overlapping ones
    taken_back: int = 0  # stored results that their source no longer gives
    adopted: int = 0  # results that stayed as they were, and are now a source's
    listed: frozenset[int] = frozenset()  # the ads that the batches name
    emptied: frozenset[int | None] = frozenset()  # the IDs of others whose results were all taken back

    @property
    def unchanged(self) -> int:
        return int(self.reported.sum()) - self.added - self.updated

    @property
    def new_ads(self) -> int:
        return len(self.results.ads) - len(self.before.ads)

    @property
    def renames(self) -> tuple[tuple[str, str], ...]:
        pairs = zip(self.before.ads, self.results.ads, strict=False)
        return tuple((was.name, now.name) for was, now in pairs if was.name != now.name)

    @property
    def new_accounts(self) -> tuple[AdAccount, ...]:
        known = self.results.ads[: len(self.before.ads)]
        had_one = accounts_of(self.before.ads, self.before.accounts)
        old = {account_key(ad) for ad, account in zip(known, had_one, strict=True) if account}
        return tuple(
            each for each in self.results.accounts if each.is_named and account_key(each.place) not in old
        )

    @property
    def budget_changes(self) -> tuple[holding.BudgetChange, ...]:
        old = holding.following(self.before.holders, self.before.ads, self.results.ads)
        return holding.budget_changes(old, self.results.holders)

    @property
    def changes_anything(self) -> bool:
        before, after = self.before, self.results
        return (
            any((self.added, self.updated, self.removed, self.taken_back, self.adopted, self.new_ads))
            or any(map(ne, before.ads, after.ads))
            or before.accounts != after.accounts
            or not holding.says_the_same(before.holders, after.holders)
        )

    @property
    def side_effects(self) -> list[str]:
        """What happens besides adding and updating, a sentence each."""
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
        if self.taken_back:
            said.append(
                f"This takes back {formats.count(self.taken_back, 'result')} that the source no longer has."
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
    merged = Merge(stored, stored, np.zeros(len(stored), bool), currency or _first_currency(batches))
    for batch in batches:
        incoming = _checked(batch.results, merged.results, cadence, today)
        joined = join_accounts(merged.results, incoming, batch.currencies, merged.currency, answers.rates)
        merged = _merge(merged, joined, batch.feed, answers)
        check_capacity(merged.results)
    return _counted(merged, [batch.feed.source_id for batch in batches if batch.feed and batch.feed.covers])


def _counted(merged: Merge, taking_back: Sequence[int]) -> Merge:
    before, after = merged.before.on_outcomes(merged.results.outcomes), merged.results
    old_rows, new_rows = shared_rows(*shared_periods(before, after))
    is_updated, is_adopted = np.zeros((2, len(new_rows)), bool)
    for column in range(len(after.columns)):  # one at a time, to spare memory
        was, now = before.values[old_rows, column], after.values[new_rows, column]
        is_updated |= (np.abs(now - was) > _SAME_FIGURE) | (np.isnan(was) != np.isnan(now))
        is_adopted |= before.source_ids[old_rows, column] != after.source_ids[new_rows, column]
    is_gone = np.ones(len(before), bool)
    is_gone[old_rows] = False
    taken_back = int(np.isin(before.source_ids[is_gone], taking_back).any(axis=1).sum())
    emptied = _ads_fed_by(taking_back, before) - merged.listed - set(np.unique(after.ad_index).tolist())
    return replace(
        merged,
        before=before.only(np.zeros(len(before), bool)),
        added=len(after) - len(new_rows),
        updated=int(is_updated.sum()),
        removed=int(is_gone.sum()) - taken_back,
        taken_back=taken_back,
        adopted=int((is_adopted & ~is_updated).sum()),
        emptied=frozenset(before.ads[at].id for at in emptied),
    )


def currencies_of(batch: Batch) -> list[str]:
    return [*batch.currencies, *(account.currency for account in batch.results.accounts if account.currency)]


def _first_currency(batches: Sequence[Batch]) -> str:
    return next((code for batch in batches for code in currencies_of(batch)), "")


def _checked(incoming: Results, stored: Results, cadence: Cadence | None, today: date | None) -> Results:
    incoming = _without_days_to_come(incoming, today)
    for period in sorted(set(incoming.periods) - set(stored.periods)):
        check_period(period, cadence, today)
    if incoming.periods and stored.periods and incoming.periods[0].dated != stored.periods[0].dated:
        kinds = ("dates", "numbers") if incoming.periods[0].dated else ("numbers", "dates")
        raise Refusal(f"The new periods are {kinds[0]}, but the earlier results’ are {kinds[1]}.", "period")
    incoming = _each_ad_once(incoming)
    check_results(incoming)
    if stored.aliases:
        incoming = _each_ad_once(under_present_names(incoming, stored))
    is_blank = np.isfinite(incoming.values).sum(axis=1) == 0
    return incoming.only(~is_blank) if is_blank.any() else incoming


def _without_days_to_come(results: Results, today: date | None) -> Results:
    """A sheet that is laid out for the whole month has zeros for them, which are no results."""
    if not (today and len(results) and results.periods[0].dated) or results.periods[-1].start < today:
        return results
    first, _ = results.bounds()
    is_filled = (first < today.toordinal()) | np.nan_to_num(results.values).any(axis=1)
    return results.only(first <= first[is_filled].max()) if is_filled.any() else results


def _each_ad_once(results: Results) -> Results:
    """Tidied. The first description of an ad stands for all."""
    firsts: dict[int | Key, tuple[int, Ad]] = {}
    tidied = (ad if ad.id else tidy_ad(ad) for ad in results.ads)
    places = [firsts.setdefault(ad.id or identity(ad), (len(firsts), ad))[0] for ad in tidied]
    ad_index = results.ad_index if len(firsts) == len(places) else np.array(places)[results.ad_index]
    return replace(results, ads=tuple(ad for _, ad in firsts.values()), ad_index=ad_index)


def _merge(so_far: Merge, joined: Joined, feed: Feed | None, answers: MergeAnswers) -> Merge:
    outcomes = _all_outcomes(joined.stored, joined.incoming)
    old, new = shared_periods(joined.stored.on_outcomes(outcomes), joined.incoming.on_outcomes(outcomes))
    new = replace(new, sources=feed and np.broadcast_to(feed.source_id, new.values.shape))
    own = _ads_fed_by([feed.source_id], so_far.before) | _ads_fed_by([feed.source_id], old) if feed else set()
    matches, reported = match_ads(old.ads, new.ads, own), so_far.reported
    if feed and feed.covers:
        old, stays = without_figures(old, _no_longer_given(old, new, matches, feed) & ~reported[:, None])
        reported = reported[stays]
    matches, kin, set_apart = identify(old, new, matches, own, answers.identity)
    if feed and set_apart:  # the source stands in for the account that would tell them from their namesakes
        named = (
            replace(ad, account=ad.account or feed.name) if at in set_apart else ad
            for at, ad in enumerate(new.ads)
        )
        new = replace(new, ads=tuple(named))
    ads, places, resumed = _all_ads(old, new, matches)
    concerned = [ads[place] for place in places]
    joined = on_their_channels(joined, ads, concerned)
    stored_holders = _stored_holders(so_far, joined.stored, ads, resumed)
    old, new = (
        replace(old, ads=ads, accounts=joined.stored.accounts),
        replace(new, ads=ads, ad_index=places[new.ad_index]),
    )
    is_older = 0 < _latest_days(new).max(initial=0) < _latest_days(old)[places].max(initial=0)
    holders = holding.laid_over(
        stored_holders, _new_holders(joined, concerned, so_far.currency), concerned, not is_older
    )

    gives_way, left_out = settle_overlaps(old, new, [(places[one], at) for one, at in kin], answers.overlap)
    results, is_kept = _overlaid(old, ~gives_way, new.rows(~left_out) if left_out.any() else new)
    return replace(
        so_far,
        results=in_use(replace(results, holders=tuple(holders))).without_empty_periods(),
        reported=np.r_[reported[is_kept], np.ones((~left_out).sum(), bool)],
        incoming=(*so_far.incoming, joined.incoming),
        listed=so_far.listed | set(places.tolist()),
        skipped=so_far.skipped + int(left_out.sum()),
        rates={**so_far.rates, **{code: rate for code, rate in joined.currencies if rate}},
    )


def _all_outcomes(stored: Results, incoming: Results) -> list[Outcome]:
    """The campaign's own, and then the new ones that have any figure."""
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


def _ads_fed_by(source_ids: Sequence[int], results: Results) -> set[int]:
    if results.sources is None or not source_ids:
        return set()
    return set(
        np.unique(results.ad_index[np.isin(results.sources, source_ids, kind="sort").any(axis=1)]).tolist()
    )


def _no_longer_given(old: Results, new: Results, matches: Matches, feed: Feed) -> Flags:
    """Rows × columns: the source's stored figures within the days that it covers, but for those in `new`."""
    stale = figures_of(old, feed.source_id, feed.covers)
    old_rows, new_rows = shared_rows(old, replace(new, ad_index=partners(new, matches)[new.ad_index]))
    stale[old_rows] &= np.isnan(new.values[new_rows])
    return stale


def figures_of(results: Results, source_id: int, during: Period | None) -> Flags:
    """Rows × columns: the figures that a source gave, for periods that lie wholly within these days."""
    first, last = results.bounds()
    inside = (during.first <= first) & (last <= during.last) if during else np.ones(len(results), bool)
    return (results.source_ids == source_id) & inside[:, None]


def without_figures(results: Results, cells: Flags) -> tuple[Results, Flags]:
    """The results with these rows × columns missing, and which of the rows have any figure left."""
    if not cells.any():
        return results, np.ones(len(results), bool)
    values = np.where(cells, np.nan, results.values)
    sources = None if results.sources is None else np.where(cells, BY_HAND, results.sources)
    stays = np.isfinite(values).sum(axis=1) > 0
    return replace(results, values=values, sources=sources).rows(stays), stays


def _overlaid(old: Results, is_kept: Flags, new: Results) -> tuple[Results, Flags]:
    """The stored rows that stay, and then the new ones.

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
        stands = np.isnan(now) | (is_anothers & ((source != BY_HAND) | (np.abs(now - was) <= _SAME_FIGURE)))
        both.values[rows, column] = np.where(stands, was, now)
        if both.sources is not None:
            both.sources[rows, column] = np.where(stands, giver, source)
            both.sources[np.isnan(both.values[:, column]), column] = BY_HAND
    return both, is_kept


def _all_ads(stored: Results, incoming: Results, matches: Matches) -> tuple[tuple[Ad, ...], Ints, set[int]]:
    """The stored ads and then the new ones; where each incoming one is; and those that have run since."""
    stored_ends, ends = _latest_days(stored), _latest_days(incoming)
    is_active = (incoming.column(Metric.IMPRESSIONS) > 0) | (incoming.column(Metric.SPEND) > 0)
    active_ends = _latest_days(incoming, is_active)
    resumed = {place for index, place in matches.items() if active_ends[index] > stored_ends[place]}
    ads, places = list(stored.ads), []
    for index, ad in enumerate(incoming.ads):
        places.append(place := matches.get(index, len(ads)))
        if index in matches:
            old = _no_longer_stopped(ads[place]) if place in resumed else ads[place]
            ads[place] = updated_ad(old, ad, not 0 < ends[index] < stored_ends[place])
        else:
            ads.append(ad)
    return tuple(with_siblings_updated(stored.ads, ads)), np.array(places, np.int64), resumed


def _stored_holders(
    so_far: Merge, stored: Results, ads: Sequence[Ad], resumed: set[int]
) -> list[BudgetHolder]:
    """The stored holders under the ads' new names, without budgets in a currency that has changed."""
    if not stored.holders:
        return []
    before, holders = so_far.results, {id(holder): holder for holder in stored.holders}
    were, are = (
        [(account and account.currency) or so_far.currency for account in accounts]
        for accounts in (accounts_of(before.ads, before.accounts), accounts_of(ads, stored.accounts))
    )
    affected = [at for at in range(len(stored.ads)) if were[at] != are[at] or at in resumed]
    for at, holder in zip(
        affected, holders_of([stored.ads[at] for at in affected], stored.holders), strict=True
    ):
        if holder and were[at] != are[at]:
            holders[id(holder)] = replace(holders[id(holder)], budgets=())
        if holder and at in resumed:
            holders[id(holder)] = _no_longer_stopped(holders[id(holder)])
    return holding.following(list(holders.values()), stored.ads, ads)


def _new_holders(joined: Joined, ads: Sequence[Ad], currency: str) -> list[BudgetHolder]:
    """The new holders under the names of the stored `ads`, and in the currencies of their accounts."""
    incoming, holders = joined.incoming, {id(holder): holder for holder in joined.incoming.holders}
    found = holders_of(incoming.ads, incoming.holders), accounts_of(ads, incoming.accounts), joined.currencies
    for holder, account, (code, rate) in zip(*found, strict=True):
        own_code, own_rate = (account.currency, account.rate) if account else ("", None)
        if holder and code and code != (own_code or currency):
            holders[id(holder)] = holding.scaled(holder, (rate or Decimal(1)) / (own_rate or 1))
    return holding.following(list(holders.values()), incoming.ads, ads)


def _no_longer_stopped(record: AdOrHolder) -> AdOrHolder:
    return replace(record, delivery=Delivery.UNKNOWN) if record.delivery.is_off else record


def _latest_days(results: Results, rows: Flags | slice = slice(None)) -> Ints:
    """Each ad's latest day among these rows, or zero if it has none."""
    latest = np.zeros(len(results.ads), np.int64)
    np.maximum.at(latest, results.ad_index[rows], ends_of(results.periods)[results.period_index[rows], 1])
    return latest
