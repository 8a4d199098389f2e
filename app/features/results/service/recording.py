"""Results are recorded here, whether they come from files, the grid, the API or sources."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from math import isnan
from typing import NamedTuple

import numpy as np

from app import formats
from app.features.campaigns.service.changes import Edit, changing
from app.ingest.accounts import in_use, without_ads
from app.ingest.checks import tidy_ad
from app.ingest.holders import holder_above, key_of, overlaid, within
from app.ingest.matching import as_reference, match_ads, namesakes, updated_ad
from app.ingest.merging import Batch, Merge, MergeAnswers, merge_batches, without_figures
from app.ingest.overlaps import Overlap
from app.records.ads import Ad, Budget, BudgetHolder, BudgetKind, Key, Level, holders_of, identity, level_of
from app.records.arrays import Flags, numbered
from app.records.errors import Conflict, Refusal, blaming
from app.records.results import Outcome, Period, Results
from app.store.campaigns import Campaign, Kind


def record(edit: Edit, batches: Sequence[Batch], answers: MergeAnswers) -> Merge:
    """Lay the batches over the stored results. What changes nothing leaves no trace, so a repeat is safe."""
    merge = merged_into(edit.campaign, edit.results, batches, answers)
    if merge.changes_anything:
        # What is typed for days that are already there is a correction, and not a later count.
        known = set(edit.stored.results.periods)
        is_correction = edit.kind is Kind.ENTRY and known.issuperset(merge.incoming[0].periods)
        restates = not is_correction and any(each.metrics for each in merge.incoming)
        results = in_use(without_ads(merge.results, merge.emptied)) if merge.emptied else merge.results
        edit.save(results, merge.reported, restates=restates)
        edit.campaign.settings = replace(edit.campaign.settings, currency=merge.currency)
    return merge


def merged_into(
    campaign: Campaign, stored: Results, batches: Sequence[Batch], answers: MergeAnswers
) -> Merge:
    """What recording the batches would do to the campaign's `stored` results."""
    settings = campaign.settings
    named = [code for batch in batches for code in batch.named_currencies]
    # A campaign that has had nothing to do with money takes the currency of the first that comes.
    is_open = named and settings.currency not in named and not (settings.goal.is_money or stored.has_money)
    currency = named[0] if is_open else settings.currency
    return merge_batches(stored, batches, answers, currency, cadence=settings.cadence, today=campaign.today())


Cell = tuple[int, str]  # an ad's ID, and a metric or an outcome's key
Cells = Mapping[Cell, float | None]  # None is missing


class StaleCells(Conflict):
    """Cells that someone else has changed since the user saw them."""

    def __init__(self, stored: Cells) -> None:
        super().__init__(
            "Someone saved other numbers after you opened this page. Check the marked cells, "
            "and save again to replace theirs with yours."
        )
        self.stored = stored


def cells_of(table: Results, period: Period) -> dict[Cell, float]:
    """The values that are stored for exactly this period."""
    rows = table.rows(_rows_in(table, period))
    return {
        (rows.ads[ad].id or 0, key): value
        for ad, values in zip(rows.ad_index.tolist(), rows.values.tolist(), strict=True)
        for key, value in zip(table.column_keys, values, strict=True)
        if not isnan(value)
    }


def enter_results(
    campaign: Campaign,
    author: str,
    period: Period,
    cells: Cells,
    seen: Cells | None = None,
    *,
    moved_from: Period | None = None,
    overlap: Overlap | None = None,
) -> int | None:
    """Store these cells, and leave all others alone. Return the change's number, if anything changed.

    `seen` is what the user was shown. With it, a cell that someone else has changed since is a conflict.
    With `moved_from`, the cells and `seen` are that period's, and all its results move to `period`.
    """
    source, when = moved_from or period, formats.period(period, year=True)
    with changing(campaign, author, Kind.ENTRY) as edit:
        stored = cells_of(edit.results, source)
        new = {cell: value for cell, value in cells.items() if value != stored.get(cell)}
        if seen is not None and (stale := [cell for cell in new if stored.get(cell) != seen.get(cell)]):
            raise StaleCells({cell: stored.get(cell) for cell in stale})
        if source != period and period in edit.results.periods:
            raise Conflict(f"There are already results for {when}. Delete those first.", "period")
        if source != period:
            edit.summary = f"Moved the results for {formats.period(source)} to {when}"
        elif new:
            verb = "Corrected" if any(cell in stored for cell in new) else "Entered"
            edit.summary = f"{verb} results of {formats.count(len({ad for ad, _ in new}), 'ad')} for {when}"
        else:
            return None
        typed = _typed_table(edit.results, period, {**stored, **new})
        # The cells that stay as they were stay their source's.
        edit.save(_without_cells(edit.results, source, stored if source != period else new))
        record(edit, [Batch(typed, [campaign.settings.currency])], MergeAnswers(overlap))
    return edit.number


def delete_results(campaign: Campaign, author: str, period: Period) -> int | None:
    """Return the change's number, if there was anything to delete."""
    summary = f"Deleted the results for {formats.period(period, year=True)}"
    with changing(campaign, author, Kind.DELETION, summary) as edit:
        edit.save(edit.results.only(~_rows_in(edit.results, period)))
    return edit.number


def _rows_in(table: Results, period: Period) -> Flags:
    return table.period_index == (table.periods.index(period) if period in table.periods else -1)


def _without_cells(table: Results, period: Period, cells: Cells) -> Results:
    is_among, keys = np.zeros(table.values.shape, bool), table.column_keys
    for row in np.flatnonzero(_rows_in(table, period)):
        is_among[row] = [(table.ads[table.ad_index[row]].id, key) in cells for key in keys]
    return without_figures(table, is_among)[0].without_empty_periods()


def _typed_table(stored: Results, period: Period, cells: Cells) -> Results:
    ads = {ad.id: ad for ad in stored.ads}
    rows = {ad_id: at for at, ad_id in enumerate(dict.fromkeys(ad_id for ad_id, _ in cells))}
    if rows.keys() - ads.keys():
        raise Conflict("One of these ads is not in this campaign. It may just have been removed.")
    values, keys = np.full((len(rows), len(stored.columns)), np.nan), stored.column_keys
    for (ad_id, key), value in cells.items():
        if key not in keys:
            raise Refusal(f"This campaign has no outcome called “{key}”.", "outcomes")
        values[rows[ad_id], keys.index(key)] = np.nan if value is None else value
    named, index = tuple(as_reference(ads[ad_id]) for ad_id in rows), np.arange(len(rows))
    return Results(named, (period,), index, np.zeros_like(index), values, outcomes=stored.outcomes)


class Row(NamedTuple):
    """One ad's figures for one period, as a program sends them."""

    ad: int | str | Ad  # our ID, a name, or what a file would say of the ad
    period: Period
    figures: Sequence[float | Decimal | None]  # of the metrics and the outcomes; None leaves what is stored
    budget: Decimal | None
    budget_level: Level | None  # by default, where the ad's budget is known to be set, or else on the ad
    budget_kind: BudgetKind


def submit_results(
    campaign: Campaign,
    author: str,
    rows: Sequence[Row],
    outcomes: Sequence[Outcome],
    currency: str,
    answers: MergeAnswers,
) -> int | None:
    """Lay rows over the stored results, as a file would be. Return the change's number, if there is one."""
    periods = {period: at for at, period in enumerate(sorted({row.period for row in rows}))}
    span = replace(min(periods), last=max(period.last for period in periods))
    indexes = numbered(row.ad for row in rows), np.array([periods[row.period] for row in rows])
    values = np.array([row.figures for row in rows], float)
    with changing(campaign, author, Kind.ENTRY) as edit:
        ads = _ads(edit.results.ads, rows)
        table = Results(ads, tuple(periods), *indexes, values, outcomes=tuple(outcomes))
        table = replace(table, holders=_holders(edit.results, table, rows))
        record(edit, [Batch(table, [currency or campaign.settings.currency])], answers)
        when = formats.period(span, year=True)
        edit.summary = f"Entered results of {formats.count(len(set(ads)), 'ad')} for {when}"
    return edit.number


def _ads(stored: Sequence[Ad], rows: Sequence[Row]) -> tuple[Ad, ...]:
    """An ad for each way in which the rows name one, in order of first appearance."""
    by_id = {ad.id: ad for ad in stored}
    named: dict[int | str | Ad, Ad] = {}
    for at, ad in enumerate(row.ad for row in rows):
        if ad not in named:
            with blaming(f"results[{at}].ad"):
                if not isinstance(ad, int):
                    named[ad] = tidy_ad(Ad(ad) if isinstance(ad, str) else ad)
                elif ad in by_id:
                    named[ad] = as_reference(by_id[ad])
                else:
                    raise Refusal(f"This campaign has no ad with the ID {ad}.")
    described = {identity(ad): ad for ad in reversed(named.values()) if ad.id is None}
    found = dict(zip(described, _looked_up(stored, list(described.values())), strict=True))
    return tuple(ad if ad.id else found[identity(ad)] for ad in named.values())


def _looked_up(stored: Sequence[Ad], ads: list[Ad]) -> Iterator[Ad]:
    """A program that names an ad means the stored one, unless it puts it on a channel or in an account."""
    matches = match_ads(stored, ads)
    if unclear := [ads[one].name for one, _ in namesakes(stored, ads, matches) if one not in matches]:
        raise Refusal(
            f"“{unclear[0]}” fits more than one ad. Give its ID, or its group and campaign.", "results"
        )
    for one, ad in enumerate(ads):
        known = stored[matches[one]] if one in matches else ad
        adds_account = (ad.account or ad.account_id) and not (known.account or known.account_id)
        is_moved = adds_account or (ad.channel and not known.channel)
        yield ad if is_moved else updated_ad(as_reference(known), ad, is_newer=True)


def _holders(stored: Results, table: Results, rows: Sequence[Row]) -> tuple[BudgetHolder, ...]:
    known = holders_of(table.ads, stored.holders)
    levels = [holder.level if holder else level_of(ad) for ad, holder in zip(table.ads, known, strict=True)]
    holders: dict[Key, BudgetHolder] = {}
    for at, (row, ad) in enumerate(zip(rows, table.ad_index, strict=True)):
        if row.budget is None:
            continue
        budget = Budget(row.period.first, row.period.last, row.budget)
        with blaming(f"results[{at}].budget"):
            new = holder_above(table.ads[ad], row.budget_level or levels[ad])
            holder = holders.get(key := key_of(new), new)
            if any(each.amount != row.budget for each in within(holder.budgets, budget.first, budget.last)):
                raise Refusal(f"An earlier row gives “{holder.place.name}” another budget for these days.")
        holders[key] = replace(holder, kind=row.budget_kind, budgets=overlaid(holder.budgets, [budget]))
    return tuple(holders.values())
