"""Reads an ad platform's export, or someone's own sheet, into results.

It takes two steps. `_prepare` finds the table and gives each column its meaning. `_finish` keeps the rows
that are results, reads their figures, periods and ads, adds them up, and checks the outcome against the file.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.readers import rows, values
from app.readers.ads import add_up, identify_ads, in_own_currencies, list_accounts
from app.readers.budgets import read_holders, with_delivery
from app.readers.cells import Progress, Sheet, key, quoted, tidy
from app.readers.columns import ask_about_metrics, assign_meanings
from app.readers.dates import Spans, one_period, read_periods, stated_range, with_instants_as_dates
from app.readers.draft import Draft
from app.readers.layouts import ACTION_LISTS, find_table, with_action_columns
from app.readers.numbers import sample_figures
from app.readers.reading import (
    IDENTITY,
    LIMITS,
    NO_ANSWERS,
    Answers,
    DateOrder,
    DecimalMark,
    Habit,
    Limits,
    Meaning,
    NoResults,
    Obstacle,
    Reading,
    Repeats,
    layout_of,
    recall,
)
from app.readers.sheets import Table, open_sheets
from app.readers.vocabulary import is_plain_total, kinds_of, platform_of
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric, Period

__all__ = ["DateOrder", "DecimalMark", "Question", "is_plain_total", "key", "tidy"]

# The columns of `apportion read` and of the results export.
OUR_HEADERS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)


def read(*arguments: Any, **options: Any) -> Reading:
    """As `examine`, but it raises a `Refusal`, or a `Question` if an answer would settle the matter."""
    reading = examine(*arguments, **options)
    reading.check()
    return reading


def examine(
    raw: bytes,
    filename: str = "",
    answers: Answers = NO_ANSWERS,
    habits: Mapping[str, Habit] | None = None,
    *,
    needs: Collection[Metric] = (),
    currency: str = "",
    header: Sequence[str] = (),
    limits: Limits = LIMITS,
    progress: Progress = lambda _: None,
) -> Reading:
    """Reads as much of a file as can be read, and notes the obstacles to the rest.

    `habits` holds `Reading.habits` of earlier files by their signature, oldest first. `needs` are the
    metrics of the goal. If the file names no currency, its prices are judged in `currency`, and if it has
    no header, `header` is assumed.
    """
    reading = Reading(filename)
    try:
        draft = _prepare(reading, open_sheets(raw, limits, progress), answers, habits or {}, header, limits)
        del raw  # a large file's memory is needed from here on
        _finish(reading, draft, needs, currency)
    except Question as question:
        if question.field == "campaigns" and not reading.obstacles:
            reading.skip("none of the chosen campaigns")
        reading.obstacles.append(Obstacle(str(question), question.field, question.choices))
    except Refusal as refusal:
        if not reading.obstacles:  # else an assumption may be the cause
            reading.obstacles.append(Obstacle(str(refusal), refusal.field))
            if isinstance(refusal, NoResults):
                reading.skip()
    return reading


def _prepare(
    reading: Reading,
    sheets: list[Sheet],
    answers: Answers,
    habits: Mapping[str, Habit],
    header: Sequence[str],
    limits: Limits,
) -> Draft:
    chosen = [each.sheet for each in (answers, *reversed([*habits.values()])) if each.sheet]
    found = find_table(sheets, chosen, header, reading)
    reading.first_rows = found.first_rows
    if answers.sheet and found.sheet.name not in ("", answers.sheet):
        raise Refusal(f"The workbook has no table on a sheet called {quoted(answers.sheet)}.", "sheet")
    names = found.header.names
    layout, platform, is_ours = layout_of(names), platform_of(names), set(OUR_HEADERS) <= set(names)
    habit = recall(habits, layout, platform)
    unplaced = [each for each in habits.values() if not (habit or is_ours or (each.platform and platform))]
    merged = answers.over(habit or Habit())
    table = found.load(merged, [*merged.columns, *ACTION_LISTS, *names * is_ours], limits, reading)
    sample = sample_figures(table.samples)
    table = with_action_columns(with_instants_as_dates(table), merged.columns)
    if is_ours:
        merged = merged.over(Habit(columns=_our_columns(table)))
    sheet = found.sheet.name if found.sheet.name in chosen else None
    draft = Draft(
        table=table,
        sample=sample,
        said=answers,
        habit=habit or Habit(),
        answers=replace(merged, layout=layout, sheet=sheet),
        chosen_before={name for each in unplaced for name in each.campaigns or ()},
        platform="" if table.sources or is_ours else platform,
        is_ours=is_ours,
        stated=() if is_ours else stated_range(table.titles, reading.name),
        figures=np.empty((len(table), 0)),
    )
    assign_meanings(draft)
    draft = draft if is_ours else rows.with_visitors(rows.with_sections(draft))
    if any(len(cells.distinct) > limits.names for cells in draft.columns_for(*IDENTITY)):
        raise Refusal(f"The file has more than {limits.names:,} different names or IDs in one column.")
    reading.columns, reading.campaigns = draft.columns, rows.campaigns_in(draft)
    reading.answers = draft.answers
    reading.platform, reading.is_known_layout, reading.undated = draft.platform, bool(habit), draft.is_undated
    return draft


def _our_columns(table: Table) -> dict[str, Meaning]:
    """The meanings in our own format, where an outcome is headed "money outcome: Profit"."""
    kinds = {header: header.partition(":")[0].replace(" ", "_") for header in table.columns}
    meanings = {header: Meaning(kind) for header, kind in kinds.items() if kind in set(Meaning)}
    undated = dict.fromkeys(("start", "end"), Meaning.IGNORE)
    return meanings | (undated if table.columns["start"].blank.all() else {"start": Meaning.DATE})


def _finish(reading: Reading, draft: Draft, needs: Collection[Metric], currency: str) -> None:
    settled = ask_about_metrics(draft, needs)
    draft = rows.result_rows(draft)
    if draft.has_failures:
        draft.figure(Metric.IMPRESSIONS)[:] += draft.figure(Metric.CONVERSIONS)
        draft.note("The trials are the successes and the failures together.")
    chosen, narrowing = rows.narrow(draft)
    draft, currencies = values.in_one_currency(draft.take(chosen))
    unit = values.to_whole_units(draft, currencies, currency)
    values.work_out_revenue(draft)
    kinds = values.count_conversions(draft)
    values.ask_about_needs(draft, set(needs) - settled)
    if not draft.is_ours:
        draft.doubt(values.against_rates(draft, unit), values.impossible_sizes(draft))
        values.ask_about_conversions(draft, kinds)
    dated = _spans(draft)
    spans = dated or Spans.throughout(Period.numbered(1), len(draft.table))
    placed = identify_ads(draft, spans)
    results = add_up(replace(placed, ads=with_delivery(placed)), values.with_outcomes(draft))
    if not len(results):
        raise NoResults("The file has a header, but no figures under it.")
    if not (draft.is_ours or draft.platform):
        draft.doubt(values.running_totals(results))
    results = replace(results, accounts=list_accounts(placed, currencies), holders=read_holders(placed))
    if reading.obstacles:  # so the results rest on assumptions
        return
    habit = replace(narrowing, money_unit=unit, counted_kinds=tuple(kinds or draft.habit.counted_kinds))
    reading.habits = habit = _habit(draft, spans, habit)
    reading.answers = replace(reading.answers, campaigns=habit.campaigns, date_span=habit.date_span)
    reading.results, reading.currencies = in_own_currencies(results), currencies
    reading.columns, reading.rows, reading.undated = draft.columns, draft.table.file_rows, dated is None


def _spans(draft: Draft) -> Spans | None:
    if start := draft.column(Meaning.DATE):
        return read_periods(draft.table, start, draft.column(Meaning.END), draft.stated, draft.answers)
    spans = one_period(draft.table, draft.stated, draft.answers)
    if not spans and (cells := draft.possible_date):
        choices = {f"{cells.header}=date": "Yes", f"{cells.header}=ignore": "No"}
        draft.ask(f"Is {quoted(cells.header)} the date of the results?", "columns", choices)
    return spans


def _habit(draft: Draft, spans: Spans, answers: Habit) -> Habit:
    """What to remember of the answers and of the file, so that the next file is read in the same way."""
    # A header that the vocabulary lacks got its meaning from cells that tomorrow's file may not have.
    own = {header: Meaning(each) for each, header in draft.roles.items() if header in draft.table.samples}
    unknown = (each for each in own if set(kinds_of(each)) <= {"audience", "thing"})
    shown = {} if draft.table.sources else {header: own[header] for header in unknown}
    if np.nansum(draft.figure(Metric.CONVERSIONS)):
        shown[draft.roles[Meaning.CONVERSIONS]] = Meaning.CONVERSIONS
    return replace(
        answers,
        period=None,  # these three hold for one file only
        year=None,
        trust_rows=None,
        columns={} if draft.is_ours else {**answers.columns, **shown},
        date_order=spans.order or answers.date_order,
        decimal_mark=draft.decimal_mark,
        repeats=Repeats.ONCE if answers.repeats is Repeats.ONCE else None,  # to add up unasked is not safe
        date_span=spans.date_span or answers.date_span,
        has_larger_total=answers.has_larger_total or bool(draft.said.trust_rows),
        platform=draft.platform,
        latest_day=int(spans.last.max()) if spans.dated else None,
    )
