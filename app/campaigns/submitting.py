"""Results that a program sends as rows: for any periods, and for ads that may be new."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from app import formats
from app.campaigns.changes import changing
from app.campaigns.recording import record
from app.ingest.checks import RowRefusal, check_period
from app.ingest.holders import holder_above, key_of, overlaid, within
from app.ingest.matching import match_ads, namesakes, updated_ad
from app.ingest.merging import Batch, MergeAnswers, as_reference
from app.ingest.names import tidy_ad
from app.records.ads import Ad, Budget, BudgetHolder, BudgetKind, Key, Level, holders_of, identity, level_of
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.results import Period, Results
from app.store.campaigns import Campaign
from app.store.changes import Kind

Named = int | Ad  # our ID, or what a file would say of the ad


class RowBudget(NamedTuple):
    amount: Decimal
    level: Level | None = None  # by default, where the ad's budget is known to be set, or else on the ad
    kind: BudgetKind = BudgetKind.DAILY


@dataclass(frozen=True, eq=False)
class Rows:
    ads: Sequence[Named]  # rows
    periods: Sequence[Period]  # rows
    values: Floats  # rows × METRICS; NaN leaves what is stored
    budgets: Mapping[int, RowBudget] = field(default_factory=dict)  # by row
    currency: str = ""  # of all its money; by default the campaign's


def submit_results(campaign: Campaign, author: str, rows: Rows, answers: MergeAnswers) -> int | None:
    """Lay rows over the stored results, as a file would be. Return the change's number, if there is one."""
    span = replace(min(rows.periods), last=max(period.last for period in rows.periods))
    with changing(campaign, author, Kind.ENTRY) as edit:
        table = _table(campaign, edit.results, rows)
        try:
            record(edit, [Batch(table, [rows.currency or campaign.settings.currency])], answers)
        except RowRefusal as refusal:
            raise Refusal(str(refusal), f"results[{refusal.row}]") from None
        ads = formats.count(len(set(table.ads)), "ad")
        edit.summary = f"Entered results of {ads} for {formats.period(span, year=True)}"
    return edit.number


def _table(campaign: Campaign, stored: Results, rows: Rows) -> Results:
    periods = {period: at for at, period in enumerate(sorted(set(rows.periods)))}
    for period in sorted(periods.keys() - set(stored.periods)):
        with _blaming(rows.periods.index, period, "start"):
            check_period(period, campaign.settings.cadence, campaign.today())
    named = {ad: at for at, ad in enumerate(dict.fromkeys(rows.ads))}
    ads = _ads(stored.ads, list(named), rows.ads)
    indexes = np.array([named[ad] for ad in rows.ads]), np.array([periods[each] for each in rows.periods])
    table = Results(ads, tuple(periods), *indexes, rows.values)
    return replace(table, holders=_holders(stored, table, rows.budgets))


def _ads(stored: Sequence[Ad], distinct: list[Named], rows: Sequence[Named]) -> tuple[Ad, ...]:
    by_id, ads = {ad.id: ad for ad in stored}, []
    for ad in distinct:
        with _blaming(rows.index, ad, "ad"):
            if not (isinstance(ad, Ad) or ad in by_id):
                raise Refusal(f"This campaign has no ad with the ID {ad}.")
            ads.append(tidy_ad(ad) if isinstance(ad, Ad) else as_reference(by_id[ad]))
    described = {identity(ad): ad for ad in reversed(ads) if ad.id is None}
    found = dict(zip(described, _looked_up(stored, list(described.values())), strict=True))
    return tuple(ad if ad.id else found[identity(ad)] for ad in ads)


def _looked_up(stored: Sequence[Ad], ads: list[Ad]) -> list[Ad]:
    """A program that names an ad means the stored one, unless it puts it on a channel or in an account."""
    matches = match_ads(stored, ads)
    for one, _ in namesakes(stored, ads, matches):
        if one not in matches:
            message = f"“{ads[one].name}” fits more than one ad. Give its ID, or its group and campaign."
            raise Refusal(message, "results")

    def looked_up(ad: Ad, known: Ad) -> Ad:
        adds_account = (ad.account or ad.account_id) and not (known.account or known.account_id)
        is_moved = adds_account or (ad.channel and not known.channel)
        return ad if is_moved else updated_ad(as_reference(known), ad, is_newer=True)

    return [looked_up(ad, stored[matches[at]]) if at in matches else ad for at, ad in enumerate(ads)]


def _holders(stored: Results, table: Results, budgets: Mapping[int, RowBudget]) -> tuple[BudgetHolder, ...]:
    known = holders_of(table.ads, stored.holders if budgets else ())
    levels = [holder.level if holder else level_of(ad) for ad, holder in zip(table.ads, known, strict=True)]
    holders: dict[Key, BudgetHolder] = {}
    for row, (amount, level, kind) in budgets.items():
        at, period = table.ad_index[row], table.periods[table.period_index[row]]
        with _blaming(int, row, "budget"):
            new = holder_above(table.ads[at], level or levels[at])
            holder = holders.get(key := key_of(new), new)
            if any(each.amount != amount for each in within(holder.budgets, period.first, period.last)):
                raise Refusal(f"An earlier row gives “{holder.place.name}” another budget for these days.")
        amounts = overlaid(holder.budgets, [Budget(period.first, period.last, amount)])
        holders[key] = replace(holder, kind=kind, budgets=amounts)
    return tuple(holders.values())


@contextmanager
def _blaming(row_of: Callable[..., int], value: object, field: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(str(refusal), f"results[{row_of(value)}].{field}") from None
