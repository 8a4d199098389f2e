"""Records results from files, the grid, the API and sources, fills the grid from a paste, and charts them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import dropwhile
from math import isnan
from typing import NamedTuple

import numpy as np
from babel.numbers import get_decimal_symbol

from app import formats
from app.features.campaigns.service import Edit, changing
from app.ingest.accounts import in_use, without_ads
from app.ingest.checks import tidy_ad
from app.ingest.holders import holder_above, key_of, overlaid, within
from app.ingest.matching import as_reference, match_ads, namesakes, updated_ad
from app.ingest.merging import Batch, Merge, MergeAnswers, merge_batches, without_figures
from app.ingest.overlaps import Overlap
from app.planner.calendar import period_to_enter
from app.planner.observing import observe
from app.planner.rows import rows_at
from app.planner.settings import natural_goal
from app.planner.trends import MOST_PERIODS, BetaCurves, RatePaths, Splits, beta_curves, paths_of, splits
from app.readers import examine
from app.readers.reading import TEST_HEADER, Answers, DecimalMark, Limits, Meaning, Reading
from app.records.ads import Ad, Budget, BudgetHolder, BudgetKind, Key, Level, holders_of, identity, level_of
from app.records.arrays import Flags, numbered
from app.records.errors import Conflict, Refusal, blaming
from app.records.results import METRICS, History, Metric, Outcome, Period, Results
from app.store.campaigns import Campaign, Kind
from app.store.plans import planned_shares
from app.store.results import history_of, load_current, load_history, periods_with_results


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


def period_due(campaign: Campaign) -> Period:
    return period_to_enter(periods_with_results(campaign), campaign.settings.cadence, campaign.today())


def cells_of(table: Results, period: Period) -> dict[Cell, float]:
    """Return the values that are stored for exactly this period."""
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
        typed = _typed_table(edit.results, period, {**stored, **cells})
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
    figures: dict[int, dict[str, float | None]] = {}
    for (ad_id, key), value in cells.items():
        figures.setdefault(ad_id, {})[key] = value
    if figures.keys() - {ad.id for ad in stored.ads}:
        raise Conflict("One of these ads is not in this campaign. It may just have been removed.")
    with blaming("outcomes"):
        return _table(stored, [Row(ad_id, period, own) for ad_id, own in figures.items()])


class Row(NamedTuple):
    """One ad's figures for one period, as they are typed or as a program sends them."""

    ad: int | str | Ad  # our ID, a name, or what a file would say of the ad
    period: Period
    figures: Mapping[str, float | Decimal | None]  # by metric or outcome's key; None leaves what is stored
    budget: Decimal | None = None
    budget_level: Level | None = None  # by default, where the ad's budget is known to be set, or else the ad
    budget_kind: BudgetKind = BudgetKind.DAILY


def submit_results(
    campaign: Campaign,
    author: str,
    rows: Sequence[Row],
    new_outcomes: Sequence[Outcome],
    currency: str,
    answers: MergeAnswers,
) -> int | None:
    """Lay rows over the stored results, as a file would be. Return the change's number, if there is one."""
    with changing(campaign, author, Kind.ENTRY) as edit:
        table = _table(edit.results, rows, new_outcomes)
        table = replace(table, holders=_holders(edit.results, table, rows))
        record(edit, [Batch(table, [currency or campaign.settings.currency])], answers)
        when = formats.period(replace(table.periods[0], last=int(table.bounds()[1].max())), year=True)
        edit.summary = f"Entered results of {formats.count(len(set(table.ads)), 'ad')} for {when}"
    return edit.number


def _table(stored: Results, rows: Sequence[Row], new_outcomes: Sequence[Outcome] = ()) -> Results:
    outcomes = {outcome.key: outcome for outcome in (*stored.outcomes, *new_outcomes)}
    keys = *METRICS, *outcomes
    for at, row in enumerate(rows):
        if unknown := row.figures.keys() - keys:
            message = f"This campaign has no outcome “{min(unknown)[:60]}”. A POST adds one in `outcomes`."
            raise Refusal(message, f"results[{at}].outcomes")
    periods = {period: at for at, period in enumerate(sorted({row.period for row in rows}))}
    indexes = numbered(row.ad for row in rows), np.array([periods[row.period] for row in rows], np.int64)
    values = np.array([tuple(map(row.figures.get, keys)) for row in rows], float).reshape(-1, len(keys))
    return Results(_ads(stored.ads, rows), tuple(periods), *indexes, values, outcomes=(*outcomes.values(),))


def _ads(stored: Sequence[Ad], rows: Sequence[Row]) -> tuple[Ad, ...]:
    """Return an ad for each way in which the rows name one, in order of first appearance."""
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


_MOST_PASTED = Limits(bytes=1_000_000, rows=10_001)  # a row for each ad of the largest campaign
_NAMING = {Meaning.AD, Meaning.AD_ID, Meaning.GROUP, Meaning.GROUP_ID, Meaning.CAMPAIGN, Meaning.CAMPAIGN_ID}
_MOST_NAMED = 5
_ONE_HEADER, _MORE_THAN_FIGURES = re.compile(r"[^\d\t;|,\n]*\n"), re.compile(r"[\t;|]|[^\W\d]")

Pasted = dict[str, object]  # what a block puts into a grid, as static/grid.js describes


def paste_totals(text: str, locale: str) -> Pasted:
    try:
        reading, _ = _read(text, [TEST_HEADER], locale)
        results, goal = reading.results, natural_goal(reading.results)
    except Refusal as refusal:
        return _elsewhere(str(refusal))
    if len(results.periods) > 1 or Metric.SPEND in results.metrics:
        return _elsewhere("The grid has no place for its dates or its spend.")
    trials, successes = (results.grid(metric)[0].tolist() for metric in (goal.cost, goal.success))
    rows = [
        [ad.name, *(formats.typed(value, locale) for value in values)]
        for ad, *values in zip(results.ads, trials, successes, strict=True)
    ]
    return {"rows": rows, "notes": reading.warnings}


def paste_period(
    campaign: Campaign, period: Period, text: str, cell: Cell, columns: Sequence[Metric], locale: str
) -> Pasted:
    """`cell` is where it was pasted. Figures without a header start at its column, if they fit from there."""
    if cell[1] not in METRICS:
        return _elsewhere("An outcome of your own needs its column’s heading.")
    from_cell = columns[columns.index(cell[1]) :] if cell[1] in columns else ()
    try:
        reading, has_names = _read(text, [("ad", *from_cell), ("ad", *columns)], locale)
    except Refusal as refusal:
        return _elsewhere(str(refusal))
    results = reading.results
    if not reading.undated and results.periods != (period,):
        return _elsewhere(f"Its results are not just for {formats.period(period)}.")
    if reading.currencies and campaign.settings.currency not in reading.currencies:
        return _elsewhere(f"Its amounts are in {reading.currency}.")
    rows = rows_at(load_current(campaign, period).ads, Level.AD)
    ads, names = [row.ad for row in rows], [row.name for row in rows]
    places = _by_name(results, ads, names) if has_names else _by_position(results, ads, cell[0])
    cells = {
        f"{metric}-{places[ad]}": formats.typed(value, locale)
        for metric in set(results.metrics) & set(columns)
        for ad, value in zip(results.ad_index.tolist(), results.column(metric).tolist(), strict=True)
        if ad in places
    }
    left_out = [f"“{ad.name}”" for at, ad in enumerate(results.ads) if at not in places]
    left_out += [metric for metric in METRICS if metric in results.metrics and metric not in columns]
    notes = [f"The grid has no place for {', '.join(left_out[:_MOST_NAMED])}."] if left_out else []
    return {"cells": cells, "notes": [*notes, *reading.warnings], "elsewhere": has_names and bool(left_out)}


def _read(text: str, headers: Sequence[Sequence[str]], locale: str) -> tuple[Reading, bool]:
    """Read a block, and say whether it names its rows. One without a header takes the first that fits."""
    mark = DecimalMark.COMMA if get_decimal_symbol(locale) == "," else DecimalMark.POINT
    answers = Answers(decimal_mark=mark)
    is_one_column = not _MORE_THAN_FIGURES.search(text.partition("\n")[2]) and _ONE_HEADER.match(text)
    first = _examined(_numbered(text) if is_one_column else text, answers, headers)  # a table needs two
    if not first.columns:
        first.check()
    # Saying what the columns hold lets spend stand alone, which in a file would be a question.
    columns = {column.header: column.meaning for column in first.columns if column.meaning != Meaning.IGNORE}
    has_names = not (is_one_column or _NAMING.isdisjoint(columns.values()))
    named = text if has_names else _numbered(text, first.first_rows[0][-1])
    reading = _examined(named, replace(answers, columns=columns), headers)
    reading.check()
    return reading, has_names


def _examined(text: str, answers: Answers, headers: Sequence[Sequence[str]]) -> Reading:
    reading = examine(text.encode("utf-8-sig"), answers=answers, header=headers[0], limits=_MOST_PASTED)
    return reading if reading.columns or len(headers) == 1 else _examined(text, answers, headers[1:])


def _numbered(text: str, a_header: str = "") -> str:
    """Give each row under the header a name, and drop any title above it."""
    header, *lines = list(dropwhile(lambda line: a_header not in line, text.splitlines())) or [""]
    separator = next((each for each in "\t;|," if each in header), "\t")
    rows = (f"Row {number}{separator}{line}" for number, line in enumerate(lines, 1))
    return "\n".join([f"ad{separator}{header}", *rows])


def _by_name(results: Results, ads: Sequence[Ad], shown_as: Sequence[str]) -> Mapping[int, int | None]:
    """The grid may show an ad under a longer name than its own, to tell it from another."""
    as_shown = [replace(ad, name=name) for ad, name in zip(ads, shown_as, strict=True)]
    matches = match_ads(as_shown, results.ads) | match_ads(ads, results.ads)
    return {pasted: ads[at].id for pasted, at in matches.items()}


def _by_position(results: Results, ads: Sequence[Ad], first_ad: int) -> Mapping[int, int | None]:
    ids = dropwhile(lambda ad_id: ad_id != first_ad, (ad.id for ad in ads))
    below = {f"Row {number}": ad_id for number, ad_id in enumerate(ids, 1)}
    return {at: below[ad.name] for at, ad in enumerate(results.ads) if ad.name in below}


def _elsewhere(reason: str) -> Pasted:
    return {"notes": [f"Nothing was pasted. {reason}"], "elsewhere": True}


FITTED_PERIODS = 180  # behind a chart of rates, which is fitted at every view


def trends_of(campaign: Campaign) -> tuple[RatePaths, Splits, BetaCurves | None]:
    history, settings = load_history(campaign), campaign.settings
    observed, paths = observe(history, settings), paths_of(observe(_recent(history), settings))
    planned = planned_shares(campaign, observed.periods[-MOST_PERIODS:])
    return paths, splits(observed, planned), beta_curves(observed, settings)


def rates_of_ad(campaign: Campaign, results: Results, ad_id: int) -> RatePaths:
    history = history_of(campaign, results, max(results.of_ad(ad_id).periods, default=None))
    return paths_of(observe(_recent(history), replace(campaign.settings, level=Level.AD)), ad_id)


def _recent(history: History) -> History:
    results, ages = history.results, history.reported_ages
    is_recent = results.period_index >= len(results.periods) - FITTED_PERIODS
    return replace(history, results=results.only(is_recent), reported_ages=ages and ages[-FITTED_PERIODS:])
