"""Cells, CSV files and Excel workbooks that a spreadsheet opens as they were meant."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

CSV = "text/csv; charset=utf-8"
UNICODE_TEXT = "text/tab-separated-values; charset=utf-16"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

# A formula may also follow a semicolon or a tab, where a spreadsheet parts cells at those. Apostrophes are
# matched too, so that a reader can always take exactly one off again.
_BEFORE_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=['"]*[=+\-@])""")
# Excel drops leading zeros, shows twelve digits or more as 1.2E+11, and loses all past the fifteenth.
FRAGILE_ID = re.compile(r"0\d+|\d{12,}")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # XML 1.0, section 2.2
DECIMALS = 6


def text_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return _BEFORE_FORMULA.sub("'", text)


def id_cell(platform_id: str) -> str:
    """An ID that a spreadsheet will not round. Microsoft Advertising brackets its own in this way."""
    return f"[{platform_id}]" if FRAGILE_ID.fullmatch(platform_id) else text_cell(platform_id)


def number_cell(number: float) -> str:
    """A number with a decimal point and no exponent. What is missing is empty."""
    return f"{number:.{DECIMALS}f}".rstrip("0").rstrip(".") if math.isfinite(number) else ""


def csv_text(rows: Iterable[Sequence[object]], delimiter: str = ",", line_end: str = "\n") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=line_end).writerows(rows)
    return text.getvalue()


def csv_file(rows: Iterable[Sequence[object]]) -> bytes:
    """CSV with the byte order mark that Excel needs to read it as UTF-8."""
    return codecs.BOM_UTF8 + csv_lines(rows)


def csv_lines(rows: Iterable[Sequence[object]]) -> bytes:
    """More rows for the end of a `csv_file`."""
    return csv_text(rows, line_end="\r\n").encode()


class Column(NamedTuple):
    title: str
    cells: Sequence[Any]
    width: int = 14
    number_format: str = "@"  # text


def xlsx_file(sheets: dict[str, list[Column]]) -> bytes:
    """A workbook with these sheets, by name."""
    # openpyxl adds 10 MB to a worker that may never need it.
    from openpyxl import Workbook, styles, utils

    book, file = Workbook(), io.BytesIO()
    book.remove(book.worksheets[0])
    for name, columns in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "B2" if len(columns) > 1 else "A2"
        for at, column in enumerate(columns, 1):
            sheet.cell(1, at, column.title).font = styles.Font(bold=True)
            sheet.column_dimensions[utils.get_column_letter(at)].width = column.width
            for line, value in enumerate(column.cells, 2):
                cell = sheet.cell(line, at, NOT_XML.sub("", value) if isinstance(value, str) else value)
                cell.number_format = column.number_format
                if isinstance(value, str):
                    cell.data_type = "s"  # openpyxl takes any text that starts with = for a formula
    book.save(file)
    return file.getvalue()


def table_xlsx(name: str, titles: Sequence[str], rows: Sequence[Sequence[object]]) -> bytes:
    """One sheet. A column is for text if any of its cells is text, and otherwise for amounts."""
    columns = []
    for at, title in enumerate(titles):
        cells = [row[at] for row in rows]
        is_text = any(isinstance(cell, str) for cell in cells)
        columns.append(Column(title, cells, 24) if is_text else Column(title, cells, 15, "#,##0.00"))
    return xlsx_file({name: columns})
