"""How much the reader takes. Each limit is well above what an account exports in a year."""

from dataclasses import dataclass

from app.records.errors import Refusal

MEGABYTE = 1_000_000
MAX_BYTES = 100 * MEGABYTE
MAX_ROWS = 600_000
MAX_COLUMNS = 2_000  # Meta's widest export has under 400; a column per day for five years fits
MAX_LINE_LENGTH = 1_000_000
MAX_CELLS = 40_000_000
UNPACKING = 3  # times the bytes that a file may have, as a workbook's XML is longer than its CSV
MAX_DISTINCT = 3_000_000  # different cells in the columns that are read, which is what takes memory
MAX_NAME_LENGTH = 1_000
MAX_SHEETS = 50
MAX_FIGURE = 1e12  # more is an ID in the wrong column


@dataclass(frozen=True)
class Limits:
    """The limits that a caller may lower."""

    bytes: int = MAX_BYTES
    rows: int = MAX_ROWS
    cells: int = MAX_CELLS
    names: int = MAX_ROWS  # different ones in a column of ads or their parents


def too_large(what: str) -> Refusal:
    return Refusal(f"The file has more than {what}. Export fewer days or columns at a time.")
