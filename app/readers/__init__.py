"""Reads an ad platform's export, or someone's own sheet, into results.

`read` does it in two steps, which the preview takes one at a time so that it can show the columns
of a file that raises a question. `prepare` finds the table and gives each column its meaning.
`finish` keeps the rows that are results, reads their figures, periods and ads, and adds them up.
It checks the outcome against the file, and raises all its questions together.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from app.readers.ads import add_up, identify_ads, in_own_currencies, list_accounts
from app.readers.budgets import Placed, read_holders, with_delivery
from app.readers.cells import key, quoted, tidy
from app.readers.checks import (
    against_rates,
    ask_about_conversions,
    ask_about_needs,
    doubt,
    impossible_sizes,
    running_totals,
)
from app.readers.dates import Spans, one_period, read_periods
from app.readers.draft import Draft, prepare
from app.readers.layouts import showing
from app.readers.metrics import ask_about_metrics
from app.readers.reading import (
    LIMITS,
    NO_ANSWERS,
    Answers,
    DateOrder,
    DecimalMark,
    Habit,
    Limits,
    Meaning,
    NoResults,
    Reading,
    Repeats,
)
from app.readers.rows import narrow, result_rows
from app.readers.values import (
    count_conversions,
    in_one_currency,
    to_whole_units,
    with_outcomes,
    work_out_revenue,
)
from app.readers.vocabulary import is_plain_total, kinds_of
from app.records.errors import Question
from app.records.results import METRICS, Metric, Period

__all__ = ["DateOrder", "DecimalMark", "Question", "is_plain_total", "key", "tidy"]


def read(
    raw: bytes,
    filename: str = "",
    answers: Answers = NO_ANSWERS,
    habits: Mapping[str, Habit] | None = None,
    *,
    needs: Collection[Metric] = (),
    header: Sequence[str] = (),
    limits: Limits = LIMITS,
) -> Reading:
    """Raises `Refusal` for a file that cannot be read, and `Question` for one that an answer would settle.

    `habits` holds `Reading.habits` of earlier files by their signature, oldest first. `needs` are the
    metrics of the goal, and `header` is assumed for a table that has none.
    """
    return finish(prepare(raw, filename, answers, habits or {}, header=header, limits=limits), needs)


def finish(draft: Draft, needs: Collection[Metric] = (), currency: str = "") -> Reading:
    """`currency` is what amounts will be taken to be in, should the file not say."""
    with showing(draft.first_rows), draft.remarks.one_round() as remarks:
        return _finish(replace(draft, table=replace(draft.table, remarks=remarks)), needs, currency)


def _finish(draft: Draft, needs: Collection[Metric], currency: str) -> Reading:
    asked = _check_columns(draft, needs)
    draft = result_rows(draft)
    if draft.has_failures:
        draft.figure(Metric.IMPRESSIONS)[:] += draft.figure(Metric.CONVERSIONS)
        draft.note("The trials are the successes and the failures together.")
    chosen, narrowing = narrow(draft)
    draft, currencies = in_one_currency(draft.take(chosen))
    unit = to_whole_units(draft, currencies, currency)
    work_out_revenue(draft)
    kinds = count_conversions(draft)
    ask_about_needs(draft, set(needs) - draft.declined - asked)
    if not draft.is_ours:
        doubt(draft, against_rates(draft, unit), impossible_sizes(draft))
        ask_about_conversions(draft, kinds)
    dated = _spans(draft)
    spans = dated or Spans.throughout(Period.numbered(1), len(draft.table))
    placed = Placed(draft, *identify_ads(draft, spans.first), spans)
    results = add_up(draft, with_delivery(placed), placed.ad_index, spans, with_outcomes(draft))
    if not len(results):
        raise NoResults("The file has a header, but no figures under it.")
    if not (draft.is_ours or draft.platform):
        doubt(draft, running_totals(results))
    accounts = list_accounts(placed, currencies)
    habit = replace(narrowing, money_unit=unit, counted_kinds=tuple(kinds or draft.habit.counted_kinds))
    return Reading(
        results=in_own_currencies(replace(results, accounts=accounts, holders=read_holders(placed))),
        undated=dated is None,
        currencies=currencies,
        columns=draft.columns,
        habits=_habit(draft, spans, habit),
        rows=draft.table.file_rows,
        notes=tuple(draft.remarks.notes),
        confirmations=tuple(dict.fromkeys(draft.remarks.confirmations)),
        warnings=tuple(draft.remarks.warnings),
    )


def _check_columns(draft: Draft, needs: Collection[Metric]) -> set[Metric]:
    """Returns the metrics whose columns are asked about."""
    chosen, said, asked = draft.metric_headers, draft.said_columns, set()
    if not (draft.table.sources or draft.is_ours or draft.is_test):
        # An empty column is a true reading, so it is doubted only where it decides the plan.
        decisive = needs or (Metric.CLICKS, Metric.CONVERSIONS, Metric.SPEND)
        doubted = {*decisive, *set(METRICS) - set(chosen)} - draft.declined
        asked = ask_about_metrics(draft.table, draft.sample, chosen, said, doubted, draft.platform)
    # A file needs something that ads achieve, unless the user has said that it holds only costs.
    is_said = draft.table.sources or any(metric in draft.answers.columns.values() for metric in chosen)
    if not asked and not (chosen and (is_said or set(chosen) - {Metric.SPEND, Metric.IMPRESSIONS})):
        draft.ask(
            "No column of results was found: conversions, purchases, results, clicks or revenue. "
            "Export the report with one, or say which column holds them.",
            "columns",
        )
    return asked


def _spans(draft: Draft) -> Spans | None:
    if start := draft.column(Meaning.DATE):
        return read_periods(draft.table, start, draft.column(Meaning.END), draft.stated, draft.answers)
    spans = one_period(draft.table, draft.stated, draft.answers)
    if not spans and (cells := draft.possible_date):
        choices = {f"{cells.header}=date": "Yes", f"{cells.header}=ignore": "No"}
        draft.ask(f"Is {quoted(cells.header)} the date of the results?", "columns", choices)
    return spans


def _habit(draft: Draft, spans: Spans, answers: Habit) -> Habit:
    """What was answered or shown, so that tomorrow's file is read alike even if it shows less."""
    # A header that the vocabulary lacks got its meaning from cells that tomorrow's file may not have.
    own = {header: meaning for meaning, header in draft.roles.items() if header in draft.table.samples}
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
