"""Turns a column of Unix times into dates."""

import re
from dataclasses import replace
from datetime import date, timedelta

from app.readers.cells import Cells, has_digit
from app.readers.table.table import Table
from app.readers.vocabulary import TIME_KINDS, kinds_of

# In seconds or milliseconds. But 2026031409 is a date with its hour.
_UNIX_TIME = re.compile(r"(?!20\d\d[01]\d[0-3]\d)([12]\d{9})(?:\d{3})?(?:\.\d+)?").fullmatch
_DAY, _HOUR = 86_400, 3_600
_EPOCH = date(1970, 1, 1)
_KINDS = TIME_KINDS | {"start", "end"}


def with_unix_dates(table: Table) -> Table:
    columns = dict(table.columns)
    for header, cells in table.columns.items():
        if _KINDS & set(kinds_of(header)) and _UNIX_TIME(next(filter(has_digit, cells.texts), "")):
            columns[header] = _as_dates(cells)
    return replace(table, columns=columns)


def _as_dates(cells: Cells) -> Cells:
    """Days in UTC, unless the times show themselves to be midnights somewhere else."""
    seconds = {text: int(found[1]) for text in cells.texts if (found := _UNIX_TIME(text))}
    times = {each % _DAY for each in seconds.values()}
    one_time = len(times) == 1 or (len(times) == 2 and max(times) - min(times) in (_HOUR, _DAY - _HOUR))
    are_midnights = one_time and not any(time % (_HOUR // 4) for time in times)
    shift = _DAY // 2 - 1 if are_midnights else 0  # to the nearest day
    days = {text: str(_EPOCH + timedelta((each + shift) // _DAY)) for text, each in seconds.items()}
    return cells.mapped(lambda text: days.get(text, text))
