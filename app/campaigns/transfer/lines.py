"""The format of a team's download: gzipped JSON, a record on each line. docs/backups.md describes it.

Every later release must load what this one writes. Add a field with a default, or raise VERSION.
"""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from sqlalchemy import Table

from app.ingest.capacity import MAX_VALUE
from app.readers import Answers
from app.records.ads import Ad
from app.records.plans import Plan
from app.records.results import Period
from app.records.settings import Settings
from app.store.changes import Kind
from app.store.result_tables import MILLION, MISSING, earlier_results, results, sightings

FORMAT = "apportion-team"
VERSION = 1
ITEMS_ON_A_LINE = 1000

Id = Annotated[int, Meta(ge=1, lt=2**31)]
Number = Annotated[int, Meta(ge=0, le=10**9)]  # of a change
Time = Annotated[datetime, Meta(tz=False)]  # UTC
Age = Annotated[int, Meta(ge=MISSING, le=10**7)]
Figure = Annotated[int, Meta(ge=MISSING, le=MAX_VALUE * MILLION)]  # millionths
Sum = Annotated[int, Meta(ge=MISSING, le=2**63 - 1)]


class Heading(Struct):
    """The start of the first line, which every version shares."""

    format: str
    version: int


class TeamLine(Heading):
    name: str
    downloaded_at: Time
    members: dict[str, str]  # each one's role. They are listed for the record, and not loaded


class Line(Struct, tag_field="line", forbid_unknown_fields=True):
    """A line after the first. All belong to the latest campaign line above them."""


class CampaignLine(Line, tag="campaign"):
    name: str
    time_zone: str
    settings: Settings
    is_archived: bool
    is_simulated: bool
    last_change: Number
    created_at: Time
    layouts: dict[Annotated[str, Meta(max_length=32)], Answers]


class AdsLine(Line, tag="ads"):
    rows: list[tuple[Ad, Number]]  # and the change that added it


class EarlierAdsLine(Line, tag="earlier_ads"):
    rows: list[tuple[Ad, Number]]  # and the change that replaced it


class PeriodsLine(Line, tag="periods"):
    rows: list[tuple[Id, Period]]


class ResultsLine(Line, tag="results"):
    # period, ad, written in, and the metrics
    rows: list[tuple[Id, Id, Number, Figure, Figure, Figure, Figure, Figure]]


class EarlierResultsLine(Line, tag="earlier_results"):
    # period, ad, replaced in, written in, and the metrics
    rows: list[tuple[Id, Id, Number, Number, Figure, Figure, Figure, Figure, Figure]]


class SightingsLine(Line, tag="sightings"):
    # period, seen in, its age then and at the report before, and the metrics' sums in the two reports
    rows: list[tuple[Id, Number, Age, Age, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum]]


class ChangeRow(Struct, forbid_unknown_fields=True):
    number: Number
    kind: Kind
    summary: str
    author: str
    created_at: Time
    is_undone: bool
    repeats: tuple[Number, ...] = ()  # the earlier changes whose results it stated again


class ChangesLine(Line, tag="changes"):
    rows: list[ChangeRow]


class PlanLine(Line, tag="plan"):
    issued_in: Number
    created_at: Time
    applied_at: Time | None
    plan: Plan


class EndLine(Line, tag="end"):
    """Without it, the file was cut short."""


AnyLine = (
    CampaignLine
    | AdsLine
    | EarlierAdsLine
    | PeriodsLine
    | ResultsLine
    | EarlierResultsLine
    | SightingsLine
    | ChangesLine
    | PlanLine
    | EndLine
)
# These lines' rows are their table's, column for column.
INTEGER_TABLES: dict[type[ResultsLine | EarlierResultsLine | SightingsLine], Table] = {
    ResultsLine: results,
    EarlierResultsLine: earlier_results,
    SightingsLine: sightings,
}
