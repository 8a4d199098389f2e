"""Reads an ad platform's export, or someone's own sheet, into results.

`read` does it in two steps, which the preview takes one at a time so that it can show the columns
of a file that raises a question. `prepare` finds the table and gives each column its meaning.
`finish` keeps the rows that are results, reads their figures, periods and ads, and adds them up.
"""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np

from app.formats import count
from app.readers.cells import quoted
from app.readers.columns.draft import Draft, prepare
from app.readers.columns.unread import mention_unread
from app.readers.reading import Answers, Column, Meaning, Question, Reading, Remarks
from app.readers.results.ads import identify_ads
from app.readers.results.rows import Rows, result_rows
from app.readers.results.summing import add_up
from app.readers.values.conversions import counted_conversions
from app.readers.values.money import read_currency
from app.readers.values.periods import Spans, one_period, read_periods
from app.readers.vocabulary import kinds_of
from app.records.errors import Refusal
from app.records.results import METRICS, Metric

__all__ = ["Answers", "Column", "Draft", "Meaning", "Question", "Reading", "finish", "prepare", "read"]

NO_ANSWERS = Answers()
_CONVERSIONS = METRICS.index(Metric.CONVERSIONS)


def read(
    raw: bytes, filename: str = "", answers: Answers = NO_ANSWERS, habits: Mapping[str, Answers] | None = None
) -> Reading:
    """Raises `Refusal` for a file that cannot be read, and `Question` for one that an answer would settle.

    `habits` holds `Reading.habits` of earlier files, by their signature.
    """
    return finish(prepare(raw, filename, answers, habits or {}))


def finish(draft: Draft) -> Reading:
    _check_columns(draft)
    remarks = deepcopy(draft.table.remarks)
    mention_unread(draft, remarks)
    rows = _narrowed(result_rows(draft, remarks), remarks)
    currencies, in_currency = read_currency(rows.draft)
    if not in_currency.all():
        remarks.notes.append(f"{count(int((~in_currency).sum()), 'row')} in another currency left out.")
        rows = rows.take(in_currency)
    figures = rows.figures
    figures[:, _CONVERSIONS] = counted_conversions(rows.draft, figures[:, _CONVERSIONS], remarks)
    spans = _spans(rows.draft, remarks)
    placed = spans or Spans(np.ones(len(figures), np.int64), np.ones(len(figures), np.int64), dated=False)
    ads, ad_index = identify_ads(rows.draft, placed.first, remarks)
    results = add_up(rows.draft, ads, ad_index, placed, figures, remarks)
    if not len(results):
        raise Refusal("The file has a header, but no figures under it.")
    return Reading(
        results=results,
        undated=spans is None,
        currencies=currencies,
        columns=draft.columns,
        signature=draft.signature,
        habits=_habits(rows, placed),
        rows=rows.draft.table.file_rows,
        notes=tuple(remarks.notes),
        warnings=tuple(remarks.warnings),
    )


def _check_columns(draft: Draft) -> None:
    """A file needs something that ads achieve, unless the user has said that it holds only costs."""
    found = set(draft.figure_columns)
    said = draft.table.sources or any(Meaning(metric) in draft.answers.columns.values() for metric in found)
    if not found or not (said or found - {Metric.SPEND, Metric.IMPRESSIONS}):
        raise Question(
            "No column of results was found: conversions, purchases, results, clicks or revenue. "
            "Export the report with one, or say which column holds them.",
            "columns",
        )


def _narrowed(rows: Rows, remarks: Remarks) -> Rows:
    wanted, cells = rows.draft.answers.campaigns, rows.draft.column(Meaning.CAMPAIGN)
    if not wanted or cells is None:
        return rows
    kept = cells.where(set(wanted).__contains__)
    names = rows.draft.campaigns
    if not kept.any():
        message = f"The file has no campaign called {quoted(wanted[0])}. Which are to be read?"
        raise Question(message, "campaigns", {name: name for name in names})
    if left_out := len(set(names) - set(wanted)):
        remarks.notes.append(f"{count(left_out, 'other campaign')} in the file left out.")
    return rows.take(kept)


def _spans(draft: Draft, remarks: Remarks) -> Spans | None:
    start = draft.column(Meaning.DATE)
    if start is None:
        return one_period(draft.table, draft.stated, draft.answers, remarks)
    return read_periods(draft.table, start, draft.column(Meaning.END), draft.stated, draft.answers)


def _habits(rows: Rows, spans: Spans) -> Answers:
    """What was answered or shown, so that tomorrow's file is read alike even if it shows less."""
    draft, answers = rows.draft, rows.draft.answers
    columns = {} if draft.is_ours else dict(answers.columns)
    if np.nansum(rows.figures[:, _CONVERSIONS]):
        columns[draft.roles[Meaning.CONVERSIONS]] = Meaning.CONVERSIONS
    if "audience" in kinds_of(audience := draft.roles.get(Meaning.GROUP, "")):
        columns[audience] = Meaning.GROUP
    return Answers(
        columns=columns,
        date_order=spans.order or answers.date_order,
        decimal_mark=rows.decimal_mark,
        result_types=answers.result_types,
        channel=answers.channel,
        campaigns=answers.campaigns,
        only_currency=answers.only_currency,
    )
