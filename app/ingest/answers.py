"""The answers to an import's questions, as the command, the page and the API all spell them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from app.ingest.overlaps import Overlap
from app.readers import Answers
from app.readers.dates import YEARS
from app.records.errors import Refusal
from app.records.results import Period


@dataclass(frozen=True)
class ImportAnswers(Answers):
    """The reader's answers, and those on how the file meets earlier results."""

    overlap: Overlap | None = None
    rates: Mapping[str, float] = field(default_factory=dict)  # what a unit of each other currency is worth

    def __post_init__(self) -> None:
        if not all(math.isfinite(rate) and rate > 0 for rate in self.rates.values()):
            raise Refusal("An exchange rate must be above zero.", "rates")
        if self.year is not None and self.year not in YEARS:
            raise Refusal(f"The year must be from {YEARS[0]} to {YEARS[-1]}.", "year")


def parse_period(first: str, last: str = "") -> Period:
    """ISO dates, or the number of a period."""
    first, last = first.strip(), last.strip() or first.strip()
    if first.isdecimal() and first == last and len(first) <= 6:
        return Period.numbered(int(first))
    try:
        period = Period.of_days(date.fromisoformat(first), date.fromisoformat(last))
    except ValueError:
        raise Refusal("A period is a date such as 2026-03-31, two dates, or a number.", "period") from None
    if period.length < 1 or period.start.year not in YEARS or period.end.year not in YEARS:
        raise Refusal(
            f"A period must not end before it starts, or lie outside {YEARS[0]}–{YEARS[-1]}.", "period"
        )
    return period
