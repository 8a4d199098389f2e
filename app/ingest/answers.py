"""The answers to an import's questions, as the command, the page and the API all spell them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Annotated, Any, TypeVar

import msgspec

from app import formats
from app.ingest.merging import MergeAnswers
from app.readers.cells import tidy
from app.readers.reading import YEARS, Answers
from app.records.declaring import About
from app.records.errors import Refusal
from app.records.results import Period

T = TypeVar("T")
SEVERAL_CHOICES = ("result_types", "campaigns", "without")
_LONGEST_CHANNEL = 60


@dataclass(frozen=True)
class ImportAnswers(Answers, MergeAnswers):
    """The reader's answers for all the files, and those on how the files meet earlier results."""

    newer: tuple[str, ...] = ()  # the names of files that replace others which end on the same day
    files: Annotated[dict[str, Answers] | None, About("Files", "For one file only, by its name.")] = None
    afresh: Annotated[bool, About("Afresh", "Leave aside what the campaign remembers.")] = False

    def __post_init__(self) -> None:
        Answers.__post_init__(self)
        MergeAnswers.__post_init__(self)

    def for_file(self, name: str) -> Answers:
        return (self.files or {}).get(name, Answers()).over(self)


def changed_answers(earlier: ImportAnswers, changed: Mapping[str, list[str]], locale: str) -> ImportAnswers:
    """The earlier answers, with the inputs that the user has changed. Most are named after their answer."""
    typed = {name: texts[0].strip() for name, texts in changed.items() if texts and texts[0].strip()}
    given: dict[str, Any] = {each.name: typed[each.name] for each in fields(earlier) if each.name in typed}
    given |= {name: changed[name] for name in SEVERAL_CHOICES if name in changed}
    if "every_campaign" in changed:
        given["campaigns"] = []
    elif given.get("campaigns") == []:
        raise Refusal("Tick at least one campaign.", "campaigns")
    if "without" in given:
        given["without"] += earlier.without or ()
    if "channel" in changed:
        given["channel"] = tidy(typed.get("channel", ""))[:_LONGEST_CHANNEL]
    if "trust_rows" in changed:
        given["trust_rows"] = True
    if "period" in given:
        given["period"] = msgspec.to_builtins(parse_period(*changed["period"][:2]))
    given["newer"] = [*earlier.newer, *changed.get("newer", ())]
    rates = {code: float(formats.parse_number(text, locale)) for code, text in under("rate:", typed).items()}
    given["rates"] = {**earlier.rates, **rates}
    # Each question about columns has its own group of buttons: columns, columns2 and so on.
    chosen = (choice.rpartition("=")[::2] for texts in under("columns", changed).values() for choice in texts)
    given["columns"] = under("column:", typed) | dict(chosen)
    try:
        answers = msgspec.convert(msgspec.to_builtins(earlier) | given, ImportAnswers, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(f"That answer cannot be used. {error}") from error
    return replace(answers, columns=answers.over(earlier).columns)


def under(prefix: str, inputs: Mapping[str, T]) -> dict[str, T]:
    """The inputs whose names start with the prefix, by the rest of their names."""
    return {name.removeprefix(prefix): each for name, each in inputs.items() if name.startswith(prefix)}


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
