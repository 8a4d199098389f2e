"""Reads an ad platform's export, or someone's own sheet, into results.

`read` does it in two steps, which the preview takes one at a time so that it can show the columns
of a file that raises a question. `prepare` finds the table and gives each column its meaning.
`finish` keeps the rows that are results, reads their figures, periods and ads, and adds them up.
"""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from app.formats import count
from app.readers import limits
from app.readers.ads import identify_ads, list_accounts, narrow
from app.readers.budgets import Placed, read_holders, with_delivery
from app.readers.cells import tidy
from app.readers.dates import YEARS
from app.readers.draft import Draft, prepare
from app.readers.layouts import showing
from app.readers.limits import Limits
from app.readers.metrics import ask_about_metrics, confirm, mention_left_out
from app.readers.periods import Spans, one_period, read_periods
from app.readers.reading import (
    Answers,
    Column,
    DateOrder,
    DecimalMark,
    Habit,
    Meaning,
    MoneyUnit,
    Reading,
    Remarks,
    Repeats,
)
from app.readers.rows import Rows, result_rows
from app.readers.summing import add_up
from app.readers.totals import is_plain_total
from app.readers.values import (
    counted_conversions,
    money_unit,
    read_currency,
    to_whole_units,
    unit_from_prices,
    work_out_revenue,
)
from app.readers.vocabulary import key, kinds_of
from app.records.arrays import Floats
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric

__all__ = [
    "YEARS",
    "Answers",
    "Column",
    "DateOrder",
    "DecimalMark",
    "Draft",
    "Habit",
    "Limits",
    "Meaning",
    "MoneyUnit",
    "Question",
    "Reading",
    "Repeats",
    "finish",
    "is_plain_total",
    "key",
    "limits",
    "prepare",
    "read",
    "tidy",
]

NO_ANSWERS = Answers()
_CONVERSIONS, _SPEND = METRICS.index(Metric.CONVERSIONS), METRICS.index(Metric.SPEND)


def read(
    raw: bytes,
    filename: str = "",
    answers: Answers = NO_ANSWERS,
    habits: Mapping[str, Habit] | None = None,
    *,
    needs: Collection[Metric] = (),
    header: Sequence[str] = (),
    limits: Limits = Limits(),  # noqa: B008 (frozen)
) -> Reading:
    """Raises `Refusal` for a file that cannot be read, and `Question` for one that an answer would settle.

    `habits` holds `Reading.habits` of earlier files by their signature, oldest first. `needs` are the
    metrics of the goal, and `header` is assumed for a table that has none.
    """
    return finish(prepare(raw, filename, answers, habits or {}, header=header, limits=limits), needs)


def finish(draft: Draft, needs: Collection[Metric] = (), currency: str = "") -> Reading:
    """`currency` is what amounts will be taken to be in, should the file not say."""
    with showing(draft.first_rows):
        return _finish(draft, needs, currency)


def _finish(draft: Draft, needs: Collection[Metric], currency: str) -> Reading:
    remarks = deepcopy(draft.table.remarks)
    _check_columns(draft, needs, remarks)
    rows = result_rows(draft, remarks)
    chosen, narrowing = narrow(rows.draft, remarks)
    rows = rows.take(chosen)
    currencies, in_currency = read_currency(rows.draft)
    if not in_currency.all():
        remarks.notes.append(f"{count(int((~in_currency).sum()), 'row')} in another currency left out.")
        rows = rows.take(in_currency)
    figures = rows.figures
    unit = unit_from_prices(rows.draft, figures, currencies, currency)
    to_whole_units(rows.draft, figures, unit, remarks)
    work_out_revenue(rows.draft, figures, rows.decimal_mark, remarks)
    figures[:, _CONVERSIONS], kinds = counted_conversions(rows.draft, figures, remarks)
    _check_needs(figures, set(needs) - set(draft.answers.without or ()))
    dated = _spans(rows.draft, remarks)
    spans = dated or Spans(np.ones(len(figures), np.int64), np.ones(len(figures), np.int64), dated=False)
    ads, ad_index = identify_ads(rows.draft, spans.first, remarks)
    results = add_up(rows.draft, ads, ad_index, spans, figures, remarks)
    if not len(results):
        raise Refusal("The file has a header, but no figures under it.")
    placed = Placed(rows.draft, ads, ad_index, spans, figures[:, _SPEND], rows.decimal_mark)
    accounts, holders = list_accounts(rows.draft, ads, currencies), read_holders(placed, remarks)
    return Reading(
        results=replace(results, ads=with_delivery(placed), accounts=accounts, holders=holders),
        undated=dated is None,
        currencies=currencies,
        columns=draft.columns,
        signature=draft.signature,
        habits=replace(_habit(rows, spans, narrowing), counted_kinds=(*kinds,) or draft.habit.counted_kinds),
        platform=draft.platform,
        first_rows=draft.first_rows,
        rows=rows.draft.table.file_rows,
        notes=tuple(remarks.notes),
        confirmations=tuple(remarks.confirmations),
        warnings=tuple(remarks.warnings),
    )


def _check_needs(figures: Floats, needs: set[Metric]) -> None:
    for metric, column in zip(METRICS, figures.T, strict=True):
        if metric in needs and np.isnan(column).all():
            message = f"The file has no {metric}, which the goal needs."
            raise Question(message, "without", {metric: f"Import it without {metric}"})


def _check_columns(draft: Draft, needs: Collection[Metric], remarks: Remarks) -> None:
    chosen = draft.metric_headers
    if draft.table.sources:
        mention_left_out(draft.table, chosen, remarks)
    elif not (draft.is_ours or draft.is_test):
        # An empty column is a true reading, so it is doubted only where it decides the plan.
        decisive = needs or (Metric.CLICKS, Metric.CONVERSIONS, Metric.SPEND)
        doubted = {*decisive, *set(METRICS) - set(chosen)} - set(draft.answers.without or ())
        ask_about_metrics(
            draft.table, draft.evidence, chosen, draft.said_columns, doubted, bool(draft.platform)
        )
    confirm(draft.evidence, chosen, remarks)
    # A file needs something that ads achieve, unless the user has said that it holds only costs.
    found = set(chosen)
    said = draft.table.sources or any(Meaning(metric) in draft.answers.columns.values() for metric in found)
    if not found or not (said or found - {Metric.SPEND, Metric.IMPRESSIONS}):
        raise Question(
            "No column of results was found: conversions, purchases, results, clicks or revenue. "
            "Export the report with one, or say which column holds them.",
            "columns",
        )


def _spans(draft: Draft, remarks: Remarks) -> Spans | None:
    start = draft.column(Meaning.DATE)
    if start is None:
        return one_period(draft.table, draft.stated, draft.answers, remarks)
    return read_periods(draft.table, start, draft.column(Meaning.END), draft.stated, draft.answers)


def _habit(rows: Rows, spans: Spans, narrowing: Habit) -> Habit:
    """What was answered or shown, so that tomorrow's file is read alike even if it shows less."""
    draft, answers = rows.draft, rows.draft.answers
    # A header that the vocabulary lacks got its meaning from cells that tomorrow's file may not have.
    shown = {
        header: meaning
        for meaning, header in draft.roles.items()
        if header in draft.table.samples
        and not draft.table.sources
        and set(kinds_of(header)) <= {"audience", "thing"}
    }
    if np.nansum(rows.figures[:, _CONVERSIONS]):
        shown[draft.roles[Meaning.CONVERSIONS]] = Meaning.CONVERSIONS
    return replace(
        narrowing,
        columns={} if draft.is_ours else {**answers.columns, **shown},
        date_order=spans.order or answers.date_order,
        decimal_mark=rows.decimal_mark,
        sheet=draft.sheet or None,
        values=answers.values,
        result_types=answers.result_types,
        channel=answers.channel,
        only_currency=answers.only_currency,
        repeats=Repeats.ONCE if answers.repeats is Repeats.ONCE else None,  # to add up unasked is not safe
        without=answers.without,
        money_unit=money_unit(draft),
        layout=draft.layout,
        platform=draft.platform,
        latest_day=int(spans.last.max()) if spans.dated else None,
    )
