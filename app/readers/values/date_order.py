"""Settles whether 03/04 is in March or in April, from all that a file shows."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from app.readers.cells import Cells, quoted, tidy
from app.readers.dates import Stamp, in_words, span, stamps_in
from app.readers.reading import Answers, DateOrder
from app.readers.table.table import Table
from app.records.errors import Question, Refusal
from app.records.results import Period

_DAYS_IN_A_ROW = 5
_NUMERIC_DATE = re.compile(r"\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b").match


def order_of(
    table: Table,
    columns: list[Cells],
    stamps: list[list[tuple[Stamp, ...]]],
    stated: Sequence[Stamp],
    answers: Answers,
) -> DateOrder:
    cells = [cell for column in stamps for cell in column]
    spans = {order: [span(cell, order) for cell in cells] for order in DateOrder}
    fewest = min(periods.count(None) for periods in spans.values())
    readings = {order: periods for order, periods in spans.items() if periods.count(None) == fewest}
    inside = {order: periods for order, periods in readings.items() if _within(periods, span(stated, order))}
    daily = {order: periods for order, periods in readings.items() if _are_days_in_a_row(periods)}
    if fewest:  # no order fits, and reading the cells will say where
        return next(iter(readings))
    code = next((code for code, cell in enumerate(stamps[0]) if _depends_on_order(cell)), 0)
    example = f"The dates under {quoted(columns[0].header)}, such as {quoted(columns[0].texts[code])},"
    shown = [*(each for cell in cells for each in cell), *stated]
    return settle_order(table, inside or readings, shown, answers, example, likely=daily)


def _are_days_in_a_row(periods: Iterable[Period | None]) -> bool:
    """In the other order they would be one day of each month, which is likely only of the first."""
    starts = {period.start for period in periods if period}
    is_run = len(starts) >= _DAYS_IN_A_ROW and (max(starts) - min(starts)).days == len(starts) - 1
    return is_run and min(starts).month != 1


def refuse_swapped(table: Table, cells: Cells, stamps: list[tuple[Stamp, ...]]) -> None:
    """Excel in another country swaps day and month up to the 12th, and leaves later dates as text."""
    single = {code: cell[0] for code, cell in enumerate(stamps) if len(cell) == 1}
    texts = [stamp for stamp in single.values() if stamp.mark]
    converted = {code: replace(stamp, mark="/") for code, stamp in single.items() if not stamp.mark}
    if not texts or any(len(stamp.orders) != 1 for stamp in texts):
        return
    as_written = [stamp.period(DateOrder.DAY_FIRST) for stamp in converted.values()]
    swapped = [stamp.period(DateOrder.MONTH_FIRST) for stamp in converted.values()]
    certain = [stamp.period(order) for stamp in texts for order in stamp.orders]
    if all(swapped) and _extent([*swapped, *certain]) < _extent([*as_written, *certain]):
        code = next(code for code, stamp in converted.items() if stamp.day != stamp.month)
        raise Refusal(
            f"{table.place(cells, cells.first_row(code))} seems to have had its day and month swapped by a "
            "spreadsheet, which left the dates after the 12th as text. Import the file as it was downloaded."
        )


def _extent(periods: Iterable[Period | None]) -> int:
    days = [period.first for period in periods if period]
    return max(days) - min(days)


def _depends_on_order(stamps: Sequence[Stamp]) -> bool:
    return len({span(stamps, order) for order in DateOrder}) > 1


def _within(periods: Iterable[Period | None], stated: Period | None) -> bool:
    return stated is not None and all(period and period.overlaps(stated) for period in periods)


def settle_order(
    table: Table,
    readings: Mapping[DateOrder, object],
    stamps: Sequence[Stamp],
    answers: Answers,
    subject: str,
    likely: Collection[DateOrder] = (),
) -> DateOrder:
    """The order of day and month, from all that the file shows of it."""
    if readings.get(DateOrder.DAY_FIRST) == readings.get(DateOrder.MONTH_FIRST) or len(readings) == 1:
        return next(iter(readings))
    shown = {
        order
        for stamp in (*stamps, *_other_stamps(table))
        if len(stamp.orders) == 1
        for order in stamp.orders
    }
    if len(shown) == 1:
        return shown.pop()
    if answers.date_order:
        return answers.date_order
    if len(likely) == 1:
        return next(iter(likely))
    if {stamp.mark for stamp in stamps} <= {".", ""}:  # no country puts the month first with full stops
        return DateOrder.DAY_FIRST
    example = next(stamp for stamp in stamps if _depends_on_order([stamp]))
    choices = {
        order.value: f"{order.replace('-', ' ').capitalize()}: {in_words(period)}"
        for order in DateOrder
        if (period := example.period(order))
    }
    raise Question(f"{subject} can be read day first or month first. Which is right?", "date_order", choices)


def _other_stamps(table: Table) -> list[Stamp]:
    """The dates in the titles and in every column that holds nothing else. A name is no evidence."""
    texts = list(table.titles)
    for cells in table.samples.values():
        filled = {tidy(cell) for cell in cells if cell}
        dates = [text for text in filled if _NUMERIC_DATE(text)]
        texts += dates if 2 * len(dates) > len(filled) else []
    return [stamp for text in texts for stamp in stamps_in(text)]
