"""A plan, or a plain table, as an Excel workbook that is laid out to be read."""

import io
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from openpyxl import Workbook
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from app import formats
from app.exports.plans import cost_per_result, platform_id, unit_of
from app.records.plans import Plan, PlanRow
from app.wording import worded

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # XML 1.0, section 2.2
BOLD = Font(bold=True)
TEXT = "@"
PERCENT = "0.0%"


class Column(NamedTuple):
    title: str
    width: int = 14
    number_format: str = TEXT


def plan_xlsx(plan: Plan) -> bytes:
    plan, book = worded(plan), Workbook()
    book.remove(book.worksheets[0])
    amount = _amount_format(plan)
    _fill(
        book.create_sheet("Plan"), _plan_columns(plan, amount), (_plan_cells(row, plan) for row in plan.rows)
    )
    _fill(
        book.create_sheet("Summary"),
        [Column(f"Plan for {formats.period(plan.period, year=True)}", 140)],
        _notes(plan),
    )
    if plan.subtotals:
        columns = [Column("Name", 32), Column("Level"), *_amount_columns(plan, amount)]
        rows = (
            (part.name, part.level, part.now, part.amount, part.amount - part.now, part.share)
            for part in plan.subtotals
        )
        _fill(book.create_sheet("Subtotals"), columns, rows)
    if any(row.ads for row in plan.rows):
        columns = [Column("Ad", 32), Column("In", 32), Column("ID", 22), Column("Do"), Column("Why", 90)]
        _fill(book.create_sheet("Ads"), columns, _advice(plan))
    return _saved(book)


def table_xlsx(name: str, titles: Sequence[str], rows: Sequence[Sequence[object]]) -> bytes:
    """One sheet. A column is for text if any of its cells is text, and otherwise for amounts."""
    book = Workbook()
    book.worksheets[0].title = name
    is_text = [any(isinstance(row[at], str) for row in rows) for at in range(len(titles))]
    columns = [
        Column(title, 24) if text else Column(title, 15, "#,##0.00")
        for title, text in zip(titles, is_text, strict=True)
    ]
    _fill(book.worksheets[0], columns, rows)
    return _saved(book)


def _saved(book: Workbook) -> bytes:
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def _amount_format(plan: Plan) -> str:
    digits = formats.minor_digits(plan.settings.currency) if plan.settings.goal.is_money else 0
    return f"#,##0.{'0' * digits}" if digits else "#,##0"


def _amount_columns(plan: Plan, amount: str) -> list[Column]:
    titles = (f"{title} ({unit_of(plan)})" for title in ("Now", "Next", "Change"))
    return [*(Column(title, len(title) + 5, amount) for title in titles), Column("Share", 10, PERCENT)]


def _plan_columns(plan: Plan, amount: str) -> list[Column]:
    goal = plan.settings.goal
    return [
        Column("Name", 32),
        *_amount_columns(plan, amount),
        Column("Chance of being best", 23, PERCENT),
        Column(_performance_title(plan), 26, "#,##0.00" if goal.is_money else "0.00%"),
        Column(f"Expected {plan.settings.success}", 23, "#,##0.0"),
        Column("Label", 10),
        Column("Reason", 110),
        *(Column(title, 22) for title in ("Channel", "Campaign", "Group", "ID")),
    ]


def _performance_title(plan: Plan) -> str:
    goal = plan.settings.goal
    if goal.is_cost:
        return f"Cost per {plan.settings.success.removesuffix('s')}"
    return goal.replace("_", " ").capitalize()


def _plan_cells(row: PlanRow, plan: Plan) -> Sequence[object]:
    performance = cost_per_result(row, plan) or (row.rate and row.rate.estimate)
    return (
        *(row.name, row.now, row.amount, row.amount - row.now, row.share, row.p_best),
        *(performance, plan.forecast and row.forecast.estimate, row.label, row.reason),
        *(row.ad.channel, row.ad.campaign, row.ad.group, platform_id(row)),
    )


def _notes(plan: Plan) -> list[tuple[object]]:
    budget = f"Budget: {formats.number(plan.budget, places=3)} {unit_of(plan)}"
    notes = (plan.headline, plan.outlook, budget, plan.pacing, plan.problem, *plan.alerts, *plan.learned)
    return [(note,) for note in notes if note]


def _advice(plan: Plan) -> Iterable[Sequence[object]]:
    actions = {
        (True, True): "Keep",
        (True, False): "Pause",
        (False, True): "Revive",
        (False, False): "Leave off",
    }
    for row in plan.rows:
        for each in row.ads:
            yield each.ad.name, row.name, each.ad.ad_id, actions[each.running, each.run], each.reason


def _fill(sheet: Worksheet, columns: list[Column], rows: Iterable[Sequence[object]]) -> None:
    for at, column in enumerate(columns, 1):
        sheet.cell(1, at, column.title).font = BOLD
        sheet.column_dimensions[get_column_letter(at)].width = column.width
    sheet.freeze_panes = "B2" if len(columns) > 1 else "A2"
    for line, values in enumerate(rows, 2):
        for at, (value, column) in enumerate(zip(values, columns, strict=True), 1):
            cell = sheet.cell(line, at)
            cell.number_format = column.number_format
            if isinstance(value, str):
                cell.value = NOT_XML.sub("", value)
                cell.data_type = "s"  # openpyxl takes any text that starts with = for a formula
            else:
                cell.value = value
