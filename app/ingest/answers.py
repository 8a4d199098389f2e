"""The answers to an import's questions, as the command, the page and the API all spell them."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from app.ingest.merging import MergeAnswers
from app.readers.dates import YEARS
from app.readers.reading import Answers
from app.records.declaring import About
from app.records.errors import Refusal
from app.records.results import Period


@dataclass(frozen=True)
class ImportAnswers(Answers, MergeAnswers):
    """The reader's answers for all the files, and those on how the files meet earlier results."""

    newer: tuple[str, ...] = ()  # the names of files that replace others which end on the same day
    files: Annotated[dict[str, Answers] | None, About("Files", "For one file only, by its name.")] = None
    afresh: Annotated[bool, About("Afresh", "Leave aside what the campaign remembers.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(each.year not in (None, *YEARS) for each in (self, *(self.files or {}).values())):
            raise Refusal(f"The year must be from {YEARS[0]} to {YEARS[-1]}.", "year")

    def for_file(self, name: str) -> Answers:
        return (self.files or {}).get(name, Answers()).over(self)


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
