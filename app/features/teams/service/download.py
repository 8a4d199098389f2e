"""The format of a team's download: gzipped JSON, a record on each line.

Figures are whole millionths, days are ordinals as in `Period`, and times are UTC.
Every later release must load what this one writes. Add a field with a default, or raise VERSION.
"""

import gzip
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial, reduce
from operator import or_
from types import GenericAlias
from typing import IO, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from app.config import MEGABYTE
from app.features.reports.service import MAX_COMMENT_LENGTH
from app.ingest.checks import MAX_VALUE
from app.readers import Habit
from app.records.ads import Ad, AdAccount, BudgetHolder
from app.records.changes import Revisions
from app.records.errors import Refusal
from app.records.plans import Plan
from app.records.reports import Section
from app.records.results import METRICS, Period
from app.records.settings import Settings
from app.store.ads import dated_ads, dated_earlier_ads, load_accounts_and_holders
from app.store.campaigns import Campaign, Kind, all_changes, campaigns_of
from app.store.database import db, see_one_moment, utc_now, without_nul
from app.store.imports import load_layouts
from app.store.plans import all_plans
from app.store.reports import MAX_BRAND_NAME_LENGTH, brand_of, comments_of, options_of
from app.store.results import CARRIED, MILLION, carried_columns, carried_rows
from app.store.sources import sources_of
from app.store.tables import RECORD_TABLES
from app.store.teams import Team, members_of

FORMAT = "apportion-team"
VERSION = 3
ITEMS_ON_A_LINE = 1000

Number = Annotated[int, Meta(ge=0, le=10**9)]  # of a change
Time = Annotated[datetime, Meta(tz=False)]  # UTC
Integer = Annotated[int, Meta(ge=-MAX_VALUE * MILLION, le=2**63 - 1)]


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
    sources: tuple[Annotated[str, Meta(max_length=1000)], ...] = ()  # their names. They are not loaded
    hidden_sections: tuple[Section, ...] = ()  # of its reports. Who is mailed them stays behind


class RowsLine(Line, tag="rows"):
    """Rows of one of the CARRIED tables, such as the results."""

    table: str
    columns: list[str]
    rows: list[list[bool | Integer | None]]


class RecordsLine(Line, tag="records"):
    """Rows of one of the RECORD_TABLES, such as a campaign's own outcomes."""

    table: str
    rows: list[dict[str, Any]]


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


class ListLine(Line):
    """Rows of one of the LISTS or the OLDER_ROWS, whose name is the line's tag."""

    rows: list[Any]


# The type of each list's rows.
LISTS: dict[str, Any] = {
    "ads": tuple[Ad, Number],  # and the change that added it
    "merged_ads": tuple[Ad, Number, Number],  # and the changes that added it and merged it away
    "earlier_ads": tuple[Ad, Number],  # and the change that replaced it
    "accounts": AdAccount,
    "holders": BudgetHolder,
    "changes": ChangeRow,
    "comments": tuple[Period, Annotated[str, Meta(max_length=MAX_COMMENT_LENGTH)]],
    "periods": tuple[int, Period],  # versions 1 and 2 gave each period an ID
}
# The lists that those versions had in place of `RowsLine`, with their table and columns. Missing is -1.
_RESTATED = carried_columns(CARRIED["restatements"])
OLDER_ROWS = {
    "results": ("figures", ["period", "ad_id", "written_in", *METRICS]),
    "earlier_results": ("earlier_figures", ["period", "ad_id", "replaced_in", "written_in", *METRICS]),
    "restatements": ("restatements", _RESTATED),
    "sightings": ("restatements", ["period", *_RESTATED[2:]]),
}
_LIST_LINES = {
    name: msgspec.defstruct(name, [("rows", GenericAlias(list, row))], bases=(ListLine,), tag=name)
    for name, row in (LISTS | dict.fromkeys(OLDER_ROWS, list[Integer])).items()
}


class PlanLine(Line, tag="plan"):
    issued_in: Number
    created_at: Time
    applied_at: Time | None
    plan: Plan
    applied_amounts: dict[str, Decimal] = {}


class EndLine(Line, tag="end"):
    """The last line, without which the file was cut short."""


_HOLDERS_ON_A_LINE = 20  # one may have years of days
_GZIP = 31  # zlib's code for that wrapping
_LEVEL = 3  # within a fifth of the default's size, in a third of its time


def write_download(team_id: int) -> Iterator[bytes]:
    """Yield the team as it was at one moment, piece by piece, while others go on changing it."""
    packer = zlib.compressobj(_LEVEL, wbits=_GZIP)
    db.session.rollback()
    try:
        see_one_moment(db.session.connection())
        for line in _team_lines(db.session.get_one(Team, team_id)):
            if piece := packer.compress(msgspec.json.encode(line) + b"\n"):
                yield piece
    finally:
        db.session.rollback()
    yield packer.flush()


def _team_lines(team: Team) -> Iterator[msgspec.Struct]:
    members = {member.user.email: member.role.label for member in members_of(team)}
    yield TeamLine(FORMAT, VERSION, team.name, utc_now(), members)
    if brand := brand_of(team.id):
        yield BrandLine(brand.name, brand.logo)
    for campaign in campaigns_of([team.id]):
        yield from _campaign_lines(campaign)
    yield EndLine()


def _campaign_lines(campaign: Campaign) -> Iterator[Struct]:
    yield CampaignLine(
        campaign.name,
        campaign.time_zone,
        campaign.settings,
        campaign.is_archived,
        campaign.is_simulated,
        campaign.version,
        campaign.created_at,
        msgspec.convert(load_layouts(campaign), dict[str, Habit]),
        tuple(source.name for source in sources_of([campaign])),
        options_of(campaign).hidden,
    )
    ads, (accounts, holders) = dated_ads(campaign.id), load_accounts_and_holders(campaign.id)
    yield from _listed("ads", [(ad, added_in) for ad, added_in, merged_in in ads if not merged_in])
    yield from _listed("merged_ads", [dated for dated in ads if dated[2]])
    yield from _listed("earlier_ads", dated_earlier_ads(campaign.id))
    yield from _listed("accounts", accounts)
    yield from _listed("holders", holders, _HOLDERS_ON_A_LINE)
    for name, records in RECORD_TABLES.items():
        yield from map(partial(RecordsLine, name), _batches(records.load(campaign.id)))
    for name, table in CARRIED.items():
        for rows in carried_rows(campaign, table, ITEMS_ON_A_LINE):
            yield RowsLine(name, carried_columns(table), rows)
    for change in all_changes(campaign):
        yield from _listed("changes", [msgspec.convert(change, ChangeRow, from_attributes=True)])
    yield from _listed("comments", list(comments_of(campaign).items()))
    for each in all_plans(campaign):
        yield PlanLine(each.issued_in, each.created_at, each.applied_at, each.plan, each.applied_amounts)


def _listed(name: str, rows: Sequence[Any], size: int = ITEMS_ON_A_LINE) -> Iterator[Struct]:
    return map(_LIST_LINES[name], _batches(rows, size))


def _batches(rows: Any, size: int = ITEMS_ON_A_LINE) -> Iterator[Any]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


MAX_LINE_BYTES = 32 * MEGABYTE  # a plan for 10,000 ads takes about 7
# On the page.
MAX_UNPACKED_BYTES = 1000 * MEGABYTE
MAX_SECONDS = 60

NOT_A_DOWNLOAD = "That is not a team’s download. Its name ends in .jsonl.gz."
_KINDS = BrandLine, CampaignLine, RowsLine, RecordsLine, PlanLine, EndLine, *_LIST_LINES.values()
_decode: Callable[[bytes], Any] = msgspec.json.Decoder(reduce(or_, _KINDS)).decode


def read_lines(file: IO[bytes], *, limited: bool) -> Iterator[Line]:
    """Yield the lines after the heading, up to and with the last."""
    texts, line = _texts(file, limited), None
    _check_heading(next(texts, b""))
    for number, text in enumerate(texts, 2):
        if isinstance(line, EndLine):
            raise Refusal(f"Line {number} comes after the file’s end.")
        try:
            line = _decode(without_nul(text))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(f"Line {number} is damaged: {str(error)[:200]}.") from None
        yield line
    if not isinstance(line, EndLine):
        raise Refusal("The file was cut short. Download it again.")


def _check_heading(text: bytes) -> None:
    try:
        heading = msgspec.json.decode(text, type=Heading)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Refusal(NOT_A_DOWNLOAD) from None
    if heading.format != FORMAT or heading.version < 1:
        raise Refusal(NOT_A_DOWNLOAD)
    if heading.version > VERSION:
        raise Refusal("That file is from a later release of Apportion. Ask the operator to upgrade.")


def _texts(file: IO[bytes], limited: bool) -> Iterator[bytes]:
    is_packed = file.read(2) == b"\x1f\x8b"  # Safari unpacks a download by itself
    file.seek(0)
    stream = gzip.GzipFile(fileobj=file, mode="rb") if is_packed else file
    deadline = time.monotonic() + MAX_SECONDS
    try:
        while text := stream.readline(MAX_LINE_BYTES + 1):
            if len(text) > MAX_LINE_BYTES:
                raise Refusal(f"The file has a line of more than {MAX_LINE_BYTES // MEGABYTE} MB.")
            if limited and (stream.tell() > MAX_UNPACKED_BYTES or time.monotonic() > deadline):
                raise Refusal(
                    "The file is too large to load here. The operator can, with “apportion load-team”."
                )
            yield text
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Refusal("The file is damaged or was cut short. Download it again.") from None
