"""What the reader is told, how much it takes, what it remembers, and what it hands back."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import NamedTuple, TypeVar

from app.readers.cells import key
from app.records.errors import Question, Refusal
from app.records.results import Metric, Period, Results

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
YEARS = range(1990, 2100)
_LEAST_SHARED = 0.6  # of two layouts' headers together (Jaccard index), for them to be one report


@dataclass(frozen=True)
class Limits:
    """The limits that a caller may lower."""

    bytes: int = MAX_BYTES
    rows: int = MAX_ROWS
    cells: int = MAX_CELLS
    names: int = MAX_ROWS  # different ones in a column of ads or their parents


LIMITS = Limits()


def too_large(what: str) -> Refusal:
    return Refusal(f"The file has more than {what}. Export fewer days or columns at a time.")


class Meaning(StrEnum):
    """What a column holds."""

    DATE = "date"
    END = "end"
    AD = "ad"
    AD_ID = "ad_id"
    GROUP = "group"
    GROUP_ID = "group_id"
    CAMPAIGN = "campaign"
    CAMPAIGN_ID = "campaign_id"
    ACCOUNT = "account"
    ACCOUNT_ID = "account_id"
    CHANNEL = "channel"
    IMPRESSIONS = "impressions"
    CLICKS = "clicks"
    CONVERSIONS = "conversions"
    SPEND = "spend"
    REVENUE = "revenue"
    BUDGET = "budget"
    CURRENCY = "currency"
    OUTCOME = "outcome"  # a count that is kept under its own name, such as qualified leads
    MONEY_OUTCOME = "money_outcome"  # likewise an amount, such as profit
    IGNORE = "ignore"


# The name and the ID at each level, finest first.
LEVELS = (
    (Meaning.AD, Meaning.AD_ID),
    (Meaning.GROUP, Meaning.GROUP_ID),
    (Meaning.CAMPAIGN, Meaning.CAMPAIGN_ID),
)
IDENTITY = (*(meaning for level in LEVELS for meaning in level), Meaning.CHANNEL)
ACCOUNT = (Meaning.ACCOUNT, Meaning.ACCOUNT_ID)
OUTCOMES = (Meaning.OUTCOME, Meaning.MONEY_OUTCOME)
SEVERAL_COLUMNS = {Meaning.BUDGET, Meaning.IGNORE, *OUTCOMES}  # may have these meanings at once
EVERY_KIND, NO_KIND = "all", "none"  # as answers to `result_types`

TEST_HEADER = ("ad", "trials", "successes")  # assumed for a test's totals that have none
TRUST_ROWS = {"yes": "The rows are right: import them"}  # the one choice where a check fails

FirstRows = tuple[tuple[str, ...], ...]  # a file's header, and a few rows under it


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Repeats(StrEnum):
    ADD = "add"
    ONCE = "once"


class MoneyUnit(StrEnum):
    WHOLE = "whole"
    CENTS = "cents"
    MICROS = "micros"


class DateSpan(StrEnum):
    """What a row's single date stands for."""

    DAY = "day"
    WEEK = "week"
    WEEK_ENDING = "week-ending"
    MONTH = "month"


class NoResults(Refusal):
    """The file has nothing to import. Beside other files, it is skipped."""


_Earlier = TypeVar("_Earlier", bound="Answers")


@dataclass(frozen=True)
class Answers:
    """What a file may leave open. What the file does settle is never overruled, except its columns."""

    columns: Mapping[str, Meaning] = field(default_factory=dict)  # by header; revenue=ignore: none has it
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    period: Period | None = None  # of a table without dates
    year: int | None = None  # of the latest date, where dates have none
    sheet: str | None = None
    values: Metric | None = None  # what a wide sheet counts, where it does not say
    result_types: tuple[str, ...] | None = None  # which of Meta's results are conversions
    channel: str | None = None
    campaigns: tuple[str, ...] | None = None  # read only these platform campaigns
    only_currency: str | None = None  # read only the rows in this currency
    repeats: Repeats | None = None
    trust_rows: bool | None = None  # although they fail the last check
    without: tuple[Metric, ...] | None = None  # the file lacks these, although the goal needs them
    money_unit: MoneyUnit | None = None
    date_span: DateSpan | None = None

    def __post_init__(self) -> None:
        if self.year not in (None, *YEARS):
            raise Refusal(f"The year must be from {YEARS[0]} to {YEARS[-1]}.", "year")

    def over(self, earlier: _Earlier) -> _Earlier:
        """These answers, with the earlier ones where these are silent."""
        given = {each.name: getattr(self, each.name) for each in fields(Answers)}
        taken = set(self.columns.values()) - SEVERAL_COLUMNS
        kept = {header: meaning for header, meaning in earlier.columns.items() if meaning not in taken}
        given["columns"] = kept | dict(self.columns)
        return replace(earlier, **{name: value for name, value in given.items() if value is not None})


NO_ANSWERS = Answers()


@dataclass(frozen=True)
class Habit(Answers):
    """What holds for the next file of a layout, and what shows a file to be of that layout."""

    layout: tuple[str, ...] = ()  # the headers, without their spelling
    platform: str = ""  # whose export it is; empty for a home-made sheet
    seen_campaigns: tuple[str, ...] = ()  # chosen or not, while the files are narrowed
    campaign_ids: tuple[str, ...] = ()  # of the chosen ones, which outlast their names
    counted_kinds: tuple[str, ...] = ()  # of Meta's results, so that another kind is not added unasked
    has_larger_total: bool = False  # than its rows, which the user has accepted
    latest_day: int | None = None  # as an ordinal; dates without a year lie near it

    def is_like(self, layout: Collection[str], platform: str) -> bool:
        shared, together = len({*self.layout} & {*layout}), len({*self.layout, *layout})
        is_close = shared >= _LEAST_SHARED * together or 0 < shared == len(self.layout)
        return is_close and self.platform in ("", platform)

    def with_campaigns_of(self, other: "Habit") -> "Habit":
        choice = "campaigns", "seen_campaigns", "campaign_ids"
        return replace(self, **{name: getattr(other, name) for name in choice})


@dataclass(frozen=True)
class Column:
    header: str
    meaning: Meaning
    examples: tuple[str, ...]


class Obstacle(NamedTuple):
    """A refusal or a question, in a form that can be stored."""

    message: str
    field: str | None = None
    choices: dict[str, str] | None = None  # only a question has them


@dataclass(eq=False)
class Remarks:
    """What the reader has to say of a file, collected on the way."""

    name: str = ""  # the file's; empty for pasted text
    first_rows: FirstRows = ()
    notes: list[str] = field(default_factory=list)  # what was skipped, added up or worked out
    confirmations: list[str] = field(default_factory=list)  # what the file's own arithmetic bears out
    warnings: list[str] = field(default_factory=list)  # what the user should look at
    obstacles: list[Obstacle] = field(default_factory=list)  # one refusal, or the questions of one round

    def ask(self, message: str, answer: str, choices: Mapping[str, str] | None = None) -> None:
        """Keeps a question, so that all are asked in one round. The caller goes on with an assumption."""
        question = Obstacle(message, answer, dict(choices or {}))
        earlier = [at for at, each in enumerate(self.obstacles) if each.field == answer != "columns"]
        if not earlier:
            self.obstacles.append(question)
        elif answer == "trust_rows":  # one answer accepts all the findings, so it must show them all
            findings = f"{self.obstacles[earlier[0]].message} {message}"
            self.obstacles[earlier[0]] = question._replace(message=findings)

    def is_open(self, *answers: str) -> bool:
        return any(each.field in answers for each in self.obstacles)

    @property
    def is_refused(self) -> bool:
        return any(each.choices is None for each in self.obstacles)

    def check(self, *, named: bool = False) -> None:
        """Raises the obstacles, if there are any. With `named`, the message starts with the file's name."""
        if not self.obstacles:
            return
        (message, answer, choices), *others = self.obstacles
        message = f"{self.name}: {message}" if named and self.name else message
        if answer is None or choices is None:
            raise Refusal(message, answer)
        question = Question(message, answer, choices)
        question.rows = self.first_rows
        question.others = tuple(Question(each.message, str(each.field), each.choices) for each in others)
        raise question


@dataclass(eq=False)
class Reading(Remarks):
    """What the reader made of a file. It is filled in as far as the reader came."""

    columns: tuple[Column, ...] = ()  # none if no table was found
    campaigns: tuple[str, ...] = ()  # the platform's, to which the file can be narrowed
    answers: Habit = field(default_factory=Habit)  # those given, over those remembered
    platform: str = ""  # empty for a home-made sheet
    is_known_layout: bool = False  # or one like it
    undated: bool = False  # nothing says when the results are from, so they stand in period 1
    skipped: str = ""  # why, if it has no results or none of the chosen campaigns
    # The rest is only known of a file that was read to its end.
    results: Results = field(default_factory=Results.empty)
    currencies: tuple[str, ...] = ()  # what the money may be in, likeliest first: "$" fits several
    habits: Habit = field(default_factory=Habit)  # to be kept under the signature, for the next file
    rows: int = 0  # of results in the file, before any were added up

    def skip(self, held: str = "no results") -> None:
        self.skipped = f"“{self.name}” is skipped: it has {held}."

    @property
    def currency(self) -> str:
        """An ISO code, or empty if the file does not say."""
        return self.currencies[0] if self.currencies else ""

    @property
    def signature(self) -> str:
        return signature_of(self.habits.layout)

    def header_of(self, meaning: Meaning) -> str:
        return next((column.header for column in self.columns if column.meaning is meaning), "")


def layout_of(headers: Sequence[str]) -> tuple[str, ...]:
    """Digits are left out, as a sheet with a column per day has new ones each time."""
    return tuple(sorted({re.sub("[0-9]", "", key(header)) for header in headers}))


def signature_of(layout: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(layout).encode()).hexdigest()[:32]


def recall(habits: Mapping[str, Habit], layout: tuple[str, ...], platform: str) -> Habit | None:
    """The habit of this layout, or else of the latest like it. `habits` are by signature, oldest first.

    A choice of campaigns is about the ad account, so it holds for any report from the same platform.
    """
    near = [own := signature_of(layout)]
    if not all(habit.layout for habit in habits.values()):
        # Release 1.0 kept only the signature, which still shows when one column has been added.
        near += (signature_of(layout[:at] + layout[at + 1 :]) for at in range(len(layout)))
    alike = {each: habit for each, habit in habits.items() if each in near or habit.is_like(layout, platform)}
    related = [habit for each, habit in habits.items() if each in alike or habit.platform == platform != ""]
    habit = alike.get(own) or next(reversed(alike.values()), Habit())
    return habit.with_campaigns_of(related[-1]) if related else None
