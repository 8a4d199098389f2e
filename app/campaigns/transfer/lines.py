"""The format of a team's download: gzipped JSON, a record on each line. docs/backups.md describes it.

Every later release must load what this one writes. Add a field with a default, or raise VERSION.
"""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct

from app.campaigns.branding import MAX_COMMENT_LENGTH
from app.ingest.capacity import MAX_VALUE
from app.readers import Habit
from app.records.ads import Ad, AdAccount, BudgetHolder
from app.records.changes import Revisions
from app.records.plans import Plan
from app.records.results import Period
from app.records.settings import Settings
from app.store.branding import MAX_BRAND_NAME_LENGTH
from app.store.changes import Kind
from app.store.result_tables import MILLION, MISSING

FORMAT = "apportion-team"
VERSION = 2
ITEMS_ON_A_LINE = 1000

Id = Annotated[int, Meta(ge=1, lt=2**31)]
Number = Annotated[int, Meta(ge=0, le=10**9)]  # of a change
Time = Annotated[datetime, Meta(tz=False)]  # UTC
Age = Annotated[int, Meta(ge=MISSING, le=10**7)]
Day = Annotated[int, Meta(ge=0, le=10**7)]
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


class BrandLine(Line, tag="brand"):
    """The team's own, so it comes before the campaigns."""

    name: Annotated[str, Meta(max_length=MAX_BRAND_NAME_LENGTH)]
    logo: bytes | None


class CampaignLine(Line, tag="campaign"):
    name: str
    time_zone: str
    settings: Settings
    is_archived: bool
    is_simulated: bool
    last_change: Number
    created_at: Time
    layouts: dict[Annotated[str, Meta(max_length=32)], Habit]


class AdsLine(Line, tag="ads"):
    rows: list[tuple[Ad, Number]]  # and the change that added it


class MergedAdsLine(Line, tag="merged_ads"):
    rows: list[tuple[Ad, Number, Number]]  # and the changes that added it and merged it away


class AccountsLine(Line, tag="accounts"):
    rows: list[AdAccount]


class HoldersLine(Line, tag="holders"):
    rows: list[BudgetHolder]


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


class RestatementsLine(Line, tag="restatements"):
    # first and last day, seen in, its age then and at the report before, and the metrics' sums in the two
    rows: list[tuple[Day, Day, Number, Age, Age, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum]]


class SightingsLine(Line, tag="sightings"):
    """Version 1's restatements, with a period's ID in place of its days."""

    rows: list[tuple[Id, Number, Age, Age, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum, Sum]]


class ChangeRow(Struct, forbid_unknown_fields=True):
    number: Number
    kind: Kind
    summary: str
    author: str
    created_at: Time
    is_undone: bool
    repeats: tuple[Number, ...] = ()  # the earlier changes whose results it stated again
    is_reversible: bool | None = None  # version 1 did not say
    revisions: Revisions = Revisions()


class ChangesLine(Line, tag="changes"):
    rows: list[ChangeRow]


class CommentsLine(Line, tag="comments"):
    rows: list[tuple[Period, Annotated[str, Meta(max_length=MAX_COMMENT_LENGTH)]]]


class PlanLine(Line, tag="plan"):
    issued_in: Number
    created_at: Time
    applied_at: Time | None
    plan: Plan
    applied_amounts: dict[str, Decimal] = {}


class EndLine(Line, tag="end"):
    """Without it, the file was cut short."""


AnyLine = (
    BrandLine
    | CampaignLine
    | AdsLine
    | MergedAdsLine
    | AccountsLine
    | HoldersLine
    | EarlierAdsLine
    | PeriodsLine
    | ResultsLine
    | EarlierResultsLine
    | RestatementsLine
    | SightingsLine
    | ChangesLine
    | CommentsLine
    | PlanLine
    | EndLine
)
