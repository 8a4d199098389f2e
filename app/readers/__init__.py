"""Reads an ad platform's export, or someone's own sheet, into results.

`read` does it in two steps, which the preview takes one at a time so that it can show the columns
of a file that raises a question. `prepare` finds the table and gives each column its meaning.
`finish` keeps the rows that are results, reads their figures, periods and ads, and adds them up.
It checks the outcome against the file, and raises all its questions together.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from app.formats import count
from app.readers import limits
from app.readers.ads import identify_ads, in_own_currencies, list_accounts, narrow
from app.readers.budgets import Placed, read_holders, with_delivery
from app.readers.cells import quoted, tidy
from app.readers.checks import check_conversions, check_rates, check_sizes
from app.readers.dates import YEARS
from app.readers.draft import Draft, prepare
from app.readers.layouts import showing
from app.readers.limits import Limits
from app.readers.metrics import ask_about_metrics, mention_left_out
from app.readers.periods import Spans, one_period, read_periods
from app.readers.reading import (
    TRUST_ROWS,
    Answers,
    Column,
    DateOrder,
    DateSpan,
    DecimalMark,
    Habit,
    Meaning,
    MoneyUnit,
    NoChosenCampaign,
    NoResults,
    Reading,
    Repeats,
)
from app.readers.rows import Rows, result_rows
from app.readers.summing import add_up
from app.readers.values import (
    counted_conversions,
    read_currency,
    read_outcomes,
    to_whole_units,
    work_out_revenue,
)
from app.readers.vocabulary import is_plain_total, key, kinds_of, unit_of
from app.records.arrays import Floats
from app.records.errors import Question
from app.records.results import METRICS, Metric

__all__ = [
    "TRUST_ROWS",
    "YEARS",
    "Answers",
    "Column",
    "DateOrder",
    "DateSpan",
    "DecimalMark",
    "Draft",
    "Habit",
    "Limits",
    "Meaning",
    "MoneyUnit",
    "NoChosenCampaign",
    "NoResults",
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
    with showing(draft.first_rows), draft.remarks.one_round() as remarks:
        return _finish(replace(draft, table=replace(draft.table, remarks=remarks)), needs, currency)


def _finish(draft: Draft, needs: Collection[Metric], currency: str) -> Reading:
    remarks, asked = draft.remarks, _check_columns(draft, needs)
    rows = result_rows(draft)
    chosen, narrowing = narrow(rows.draft)
    rows = rows.take(chosen)
    currencies, in_currency = read_currency(rows.draft)
    if not in_currency.all():
        remarks.notes.append(f"{count(int((~in_currency).sum()), 'row')} in another currency left out.")
        rows = rows.take(in_currency)
    draft, figures = rows.draft, rows.figures
    unit = to_whole_units(draft, figures, currencies, currency)
    work_out_revenue(draft, figures, rows.decimal_mark)
    figures[:, _CONVERSIONS], kinds = counted_conversions(draft, figures)
    _check_needs(draft, figures, set(needs) - draft.declined - asked)
    if not draft.is_ours:
        units = {unit or MoneyUnit.WHOLE, *map(unit_of, draft.metric_headers.values())}
        check_rates(draft, is_in_whole_units=units == {MoneyUnit.WHOLE})
        check_sizes(draft, figures)
        check_conversions(draft, figures, kinds)
    dated = _spans(draft)
    spans = dated or Spans(np.ones(len(figures), np.int64), np.ones(len(figures), np.int64), dated=False)
    ads, ad_index = identify_ads(draft, spans.first)
    outcomes = read_outcomes(draft, rows.decimal_mark)
    results = add_up(
        draft, ads, ad_index, spans, np.column_stack([figures, *outcomes]) if outcomes else figures
    )
    if not len(results):
        raise NoResults("The file has a header, but no figures under it.")
    placed = Placed(draft, ads, ad_index, spans, figures[:, _SPEND], rows.decimal_mark)
    accounts, holders = list_accounts(draft, ads, placed.latest, currencies), read_holders(placed)
    results = replace(
        results,
        ads=with_delivery(placed),
        accounts=accounts,
        holders=holders,
        outcomes=(*draft.outcome_columns,),
    )
    habit = _habit(rows, spans, narrowing)
    return Reading(
        results=in_own_currencies(results),
        undated=dated is None,
        currencies=currencies,
        columns=draft.columns,
        signature=draft.signature,
        habits=replace(habit, money_unit=unit, counted_kinds=tuple(kinds or draft.habit.counted_kinds)),
        platform=draft.platform,
        first_rows=draft.first_rows,
        rows=draft.table.file_rows,
        notes=tuple(remarks.notes),
        confirmations=tuple(dict.fromkeys(remarks.confirmations)),
        warnings=tuple(remarks.warnings),
    )


def _check_needs(draft: Draft, figures: Floats, needs: set[Metric]) -> None:
    if lacking := [
        each for each in METRICS if each in needs and np.isnan(figures[:, METRICS.index(each)]).all()
    ]:
        choices = {metric.value: f"Import it without {metric}" for metric in lacking}
        draft.remarks.ask(
            f"The file has no {' or '.join(lacking)}, which the goal needs.", "without", choices
        )


def _check_columns(draft: Draft, needs: Collection[Metric]) -> set[Metric]:
    """Returns the metrics whose columns are asked about."""
    chosen, asked = draft.metric_headers, set()
    if draft.table.sources:
        mention_left_out(draft.table, chosen)
    elif not (draft.is_ours or draft.is_test):
        # An empty column is a true reading, so it is doubted only where it decides the plan.
        decisive = needs or (Metric.CLICKS, Metric.CONVERSIONS, Metric.SPEND)
        doubted = {*decisive, *set(METRICS) - set(chosen)} - draft.declined
        asked = ask_about_metrics(
            draft.table, draft.sample, chosen, draft.said_columns, doubted, draft.platform
        )
    # A file needs something that ads achieve, unless the user has said that it holds only costs.
    said = draft.table.sources or any(Meaning(metric) in draft.answers.columns.values() for metric in chosen)
    if not asked and not (chosen and (said or set(chosen) - {Metric.SPEND, Metric.IMPRESSIONS})):
        draft.remarks.ask(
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
        draft.remarks.ask(f"Is {quoted(cells.header)} the date of the results?", "columns", choices)
    return spans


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
        date_span=spans.date_span or answers.date_span,
        has_larger_total=draft.habit.has_larger_total or bool(draft.said.trust_rows),
        layout=draft.layout,
        platform=draft.platform,
        latest_day=int(spans.last.max()) if spans.dated else None,
    )
