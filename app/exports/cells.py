"""Cells and CSV files that a spreadsheet opens as they were meant."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Sequence

# A formula may also follow a semicolon or a tab, where a spreadsheet parts cells at those. Apostrophes are
# matched too, so that a reader can always take exactly one off again.
_BEFORE_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=['"]*[=+\-@])""")
# Excel drops leading zeros, shows twelve digits or more as 1.2E+11, and loses all past the fifteenth.
FRAGILE_ID = re.compile(r"0\d+|\d{12,}")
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
