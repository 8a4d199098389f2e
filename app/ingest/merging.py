"""Lays new results over the stored ones. Every way in, and every command, goes through `merge_batches`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from operator import ne
from typing import NamedTuple

import numpy as np

from app import formats
from app.ingest import holders as holding
from app.ingest.accounts import Joined, in_use, join_accounts
from app.ingest.accounts import RateQuestion as RateQuestion
from app.ingest.capacity import check_capacity
from app.ingest.checks import check_period, check_rate, check_results
from app.ingest.matching import Matches, updated_ad, with_siblings_updated
from app.ingest.names import tidy_ad
from app.ingest.overlaps import Identity, Overlap, identify, settle_overlaps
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
from app.records.results import Metric, Results, shared_periods, shared_rows
from app.records.settings import Cadence

_RENAMES_NAMED = 3
_STOPPED = (Delivery.PAUSED, Delivery.ENDED)
_SAME_FIGURE = 5e-7  # figures are stored to six places


class Batch(NamedTuple):
    """What one file, request or source reports. An ad that has our `id` is that stored ad."""

    results: Results
    currencies: Sequence[str] = ()  # what its money may be in, likeliest first, where its accounts do not say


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
            any((self.added, self.updated, self.removed, self.new_ads, *map(ne, before.ads, after.ads)))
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
        merged = _merge(merged, joined, answers)
        check_capacity(merged.results)
    return _counted(merged)


def _counted(merged: Merge) -> Merge:
    before, after = merged.before, merged.results
    old_rows, new_rows = shared_rows(*shared_periods(before, after))
    is_updated = np.zeros(len(new_rows), bool)
    for was, now in zip(before.values.T, after.values.T, strict=True):  # by metric, to spare memory
        was, now = was[old_rows], now[new_rows]
        is_updated |= (np.abs(now - was) > _SAME_FIGURE) | (np.isnan(was) > np.isnan(now))
    return replace(
        merged,
        before=before.only(np.zeros(len(before), bool)),
        added=len(after) - len(new_rows),
        updated=int(is_updated.sum()),
        removed=len(before) - len(old_rows),
    )


def as_reference(stored: Ad) -> Ad:
    """A stored ad as a batch names it, saying nothing of whether it still runs."""
    return stored if stored.delivery is Delivery.UNKNOWN else replace(stored, delivery=Delivery.UNKNOWN)


def currencies_of(batch: Batch) -> list[str]:
    return [*batch.currencies, *(account.currency for account in batch.results.accounts if account.currency)]


def _first_currency(batches: Sequence[Batch]) -> str:
    return next((code for batch in batches for code in currencies_of(batch)), "")


def _checked(incoming: Results, stored: Results, cadence: Cadence | None, today: date | None) -> Results:
    for period in sorted(set(incoming.periods) - set(stored.periods)):
        check_period(period, cadence, today)
    if incoming.periods and stored.periods and incoming.periods[0].dated != stored.periods[0].dated:
        kinds = ("dates", "numbers") if incoming.periods[0].dated else ("numbers", "dates")
        raise Refusal(f"The new periods are {kinds[0]}, but the earlier results’ are {kinds[1]}.", "period")
    incoming = _each_ad_once(incoming)
    check_results(incoming)
    is_blank = np.isfinite(incoming.values).sum(axis=1) == 0
    return incoming.only(~is_blank) if is_blank.any() else incoming


def _each_ad_once(results: Results) -> Results:
    """Tidied. The first description of an ad stands for all."""
    firsts: dict[int | Key, tuple[int, Ad]] = {}
    tidied = (ad if ad.id else tidy_ad(ad) for ad in results.ads)
    places = [firsts.setdefault(ad.id or identity(ad), (len(firsts), ad))[0] for ad in tidied]
    ad_index = results.ad_index if len(firsts) == len(places) else np.array(places)[results.ad_index]
    return replace(results, ads=tuple(ad for _, ad in firsts.values()), ad_index=ad_index)


def _merge(so_far: Merge, joined: Joined, answers: MergeAnswers) -> Merge:
    old, new = shared_periods(joined.stored, joined.incoming)
    matches, kin = identify(old, new, answers.identity)
    ads, places = _all_ads(old, new, matches)
    holders = _all_holders(so_far.results, joined, ads, places, so_far.currency)
    old, new = replace(old, ads=ads), replace(new, ads=ads, ad_index=places[new.ad_index])
    gives_way, left_out = settle_overlaps(old, new, [(places[one], at) for one, at in kin], answers.overlap)
    new = new.rows(~left_out) if left_out.any() else new

    old_rows, new_rows = shared_rows(old, new)
    is_kept = ~gives_way
    is_kept[old_rows] = False
    values = np.concatenate([old.values[is_kept], new.values])
    for was, now in zip(old.values.T, values[is_kept.sum() :].T, strict=True):  # by metric, to spare memory
        now[new_rows] = np.where(np.isnan(now[new_rows]), was[old_rows], now[new_rows])
    indexes = np.r_[old.ad_index[is_kept], new.ad_index], np.r_[old.period_index[is_kept], new.period_index]
    return replace(
        so_far,
        results=in_use(
            Results(ads, old.periods, *indexes, values, old.accounts, holders)
        ).without_empty_periods(),
        reported=np.r_[so_far.reported[is_kept], np.ones(len(new), bool)],
        incoming=(*so_far.incoming, joined.incoming),
        skipped=so_far.skipped + int(left_out.sum()),
        rates={**so_far.rates, **joined.rates},
    )


def _all_ads(stored: Results, incoming: Results, matches: Matches) -> tuple[tuple[Ad, ...], Ints]:
    """The stored ads and then the new ones, and where each incoming one is among them."""
    ads, places = list(stored.ads), []
    stored_ends, ends, active_ends = (
        _latest_days(stored),
        _latest_days(incoming),
        _latest_days(_active(incoming)),
    )
    for index, ad in enumerate(incoming.ads):
        place = matches.get(index, len(ads))
        if index in matches:
            old = ads[place]
            if active_ends[index] > stored_ends[place] and old.delivery in _STOPPED:
                old = replace(old, delivery=Delivery.UNKNOWN)  # it has run since
            ads[place] = updated_ad(old, ad, not 0 < ends[index] < stored_ends[place])
        else:
            ads.append(ad)
        places.append(place)
    return tuple(with_siblings_updated(stored.ads, ads)), np.array(places, np.int64)


def _all_holders(
    before: Results, joined: Joined, ads: tuple[Ad, ...], places: Ints, currency: str
) -> tuple[BudgetHolder, ...]:
    stored, incoming = joined.stored, joined.incoming
    if not (stored.holders or incoming.holders):
        return ()
    accounts = [account or AdAccount() for account in accounts_of(ads, stored.accounts)]
    stored_ends = np.r_[_latest_days(stored), np.zeros(len(ads) - len(stored.ads), np.int64)]
    has_run = set(places[_latest_days(_active(incoming)) > stored_ends[places]].tolist())

    kept = {id(holder): holder for holder in stored.holders}
    were_in = accounts_of(before.ads, before.accounts)
    for at, (holder, was_in) in enumerate(zip(holders_of(stored.ads, stored.holders), were_in, strict=True)):
        if holder and ((was_in and was_in.currency) or currency) != (accounts[at].currency or currency):
            kept[id(holder)] = replace(kept[id(holder)], budgets=())  # they were in another currency
        if holder and at in has_run and holder.delivery in _STOPPED:
            kept[id(holder)] = replace(kept[id(holder)], delivery=Delivery.UNKNOWN)

    told = {id(holder): holder for holder in incoming.holders}
    for place, code, holder in zip(
        places, joined.currencies, holders_of(incoming.ads, incoming.holders), strict=True
    ):
        if holder and code == currency and (rate := accounts[place].rate):
            told[id(holder)] = holding.scaled(holder, 1 / rate)

    concerned = [ads[place] for place in places]
    old = holding.following(list(kept.values()), stored.ads, ads)
    new = holding.following(list(told.values()), incoming.ads, concerned)
    is_older = 0 < _latest_days(incoming).max(initial=0) < stored_ends[places].max(initial=0)
    return tuple(holding.laid_over(old, new, concerned, not is_older))


def _active(results: Results) -> Results:
    return results.rows((results.column(Metric.IMPRESSIONS) > 0) | (results.column(Metric.SPEND) > 0))


def _latest_days(results: Results) -> Ints:
    """For each ad; zero if it has no results."""
    latest = np.zeros(len(results.ads), np.int64)
    np.maximum.at(latest, results.ad_index, results.bounds()[1])
    return latest
