"""The days that a file covers, as its title or its name gives them."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from app.readers.dates import Stamp, stamps_in
from app.readers.vocabulary import WORDS, folded

_MADE = re.compile(rf"\b(?:{'|'.join(map(folded, WORDS['made']))})\b.*")
_DOWNLOAD_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[ _T-]+(?:at )?[0-2]\d([._:-]?)[0-5]\d\1[0-5]\d(?!\d)")


def stated_range(titles: Sequence[str], filename: str) -> tuple[Stamp, ...]:
    """The first and last day that the title names or, failing that, the file's name."""
    lines = [_dated(_MADE.sub("", folded(title))) for title in titles]
    name = _dated(_DOWNLOAD_TIME.sub("", PurePath(filename).stem))
    together = tuple(stamp for stamps in lines for stamp in stamps)
    ranges = (stamps for stamps in (*lines, together, name) if len(stamps) == 2)
    return next(ranges, None) or next((stamps for stamps in (together, name) if len(stamps) == 1), ())


def _dated(text: str) -> tuple[Stamp, ...]:
    """Of two ranges that are compared, a report names its own first."""
    stamps = tuple(stamp for stamp in stamps_in(text) if stamp.year and stamp.orders)
    return stamps[:2] if len(stamps) == 4 else stamps
