"""A plan, or a plain table, as an Excel workbook that is laid out to be read."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from openpyxl import Workbook
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from app import formats
from app.exports.plans import cost_per_result, platform_id, unit_of
from app.records.plans import Plan, PlanRow, Subtotal
from app.wording import words

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # XML 1.0, section 2.2
BOLD = Font(bold=True)
TEXT = "@"
PERCENT = "0.0%"
ACTIONS = {(True, True): "Keep", (True, False): "Pause", (False, True): "Revive", (False, False): "Leave off"}


class Column(NamedTuple):
    title: str
    cells: Sequence[Any]
    width: int = 14
    number_format: str = TEXT


def plan_xlsx(plan: Plan) -> bytes:
    budget = f"Budget: {formats.number(plan.budget, places=3)} {unit_of(plan)}"
    notes = (plan.headline, plan.outlook, budget, plan.pacing, plan.problem, *plan.alerts, *plan.learned)
    title = f"Plan for {formats.period(plan.period, year=True)}"
    sheets = {
        "Plan": _plan_columns(plan),
        "Summary": [Column(title, [words(note) for note in notes if note], 140)],
    }
    if plan.subtotals:
        name, *amounts = _amount_columns(plan.subtotals, plan)
        sheets["Subtotals"] = [name, Column("Level", [part.level for part in plan.subtotals]), *amounts]
    if advice := [each for row in plan.rows for each in row.ads]:
        sheets["Ads"] = [
            Column("Ad", [each.ad.name for each in advice], 32),
            Column("In", [row.name for row in plan.rows for _ in row.ads], 32),
            Column("ID", [each.ad.ad_id for each in advice], 22),
            Column("Do", [ACTIONS[each.running, each.run] for each in advice]),
            Column("Why", [words(each.reason) for each in advice], 90),
        ]
    return _workbook(sheets)


def table_xlsx(name: str, titles: Sequence[str], rows: Sequence[Sequence[object]]) -> bytes:
    """One sheet. A column is for text if any of its cells is text, and otherwise for amounts."""
    columns = []
    for at, title in enumerate(titles):
        cells = [row[at] for row in rows]
        is_text = any(isinstance(cell, str) for cell in cells)
        columns.append(Column(title, cells, 24) if is_text else Column(title, cells, 15, "#,##0.00"))
    return _workbook({name: columns})


def _amount_columns(rows: Sequence[PlanRow | Subtotal], plan: Plan) -> Iterator[Column]:
    digits = formats.minor_digits(plan.settings.currency) if plan.settings.goal.is_money else 0
    yield Column("Name", [row.name for row in rows], 32)
    for name, cells in (
        ("Now", [row.now for row in rows]),
        ("Next", [row.amount for row in rows]),
        ("Change", [row.amount - row.now for row in rows]),
    ):
        title = f"{name} ({unit_of(plan)})"
        yield Column(title, cells, len(title) + 5, f"#,##0.{'0' * digits}" if digits else "#,##0")
    yield Column("Share", [row.share for row in rows], 10, PERCENT)


def _plan_columns(plan: Plan) -> list[Column]:
    rows, goal, success = plan.rows, plan.settings.goal, plan.settings.success
    rate = f"Cost per {success.removesuffix('s')}" if goal.is_cost else goal.replace("_", " ").capitalize()
    rates = [cost_per_result(row, plan) or (row.rate and row.rate.estimate) for row in rows]
    return [
        *_amount_columns(rows, plan),
        Column("Chance of being best", [row.p_best for row in rows], 23, PERCENT),
        Column(rate, rates, 26, "#,##0.00" if goal.is_money else "0.00%"),
        Column(
            f"Expected {success}", [plan.forecast and row.forecast.estimate for row in rows], 23, "#,##0.0"
        ),
        Column("Label", [row.label for row in rows], 10),
        Column("Reason", [words(row.reason) for row in rows], 110),
        Column("Channel", [row.ad.channel for row in rows], 22),
        Column("Campaign", [row.ad.campaign for row in rows], 22),
        Column("Group", [row.ad.group for row in rows], 22),
        Column("ID", [platform_id(row) for row in rows], 22),
    ]


def _workbook(sheets: dict[str, list[Column]]) -> bytes:
    book, file = Workbook(), io.BytesIO()
    book.remove(book.worksheets[0])
    for name, columns in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "B2" if len(columns) > 1 else "A2"
        for at, column in enumerate(columns, 1):
            sheet.cell(1, at, column.title).font = BOLD
            sheet.column_dimensions[get_column_letter(at)].width = column.width
            for line, value in enumerate(column.cells, 2):
                cell = sheet.cell(line, at, NOT_XML.sub("", value) if isinstance(value, str) else value)
                cell.number_format = column.number_format
                if isinstance(value, str):
                    cell.data_type = "s"  # openpyxl takes any text that starts with = for a formula
    book.save(file)
    return file.getvalue()
