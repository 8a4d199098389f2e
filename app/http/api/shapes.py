"""The API's types that several features use."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from typing import Annotated, ClassVar, Self

from msgspec import Meta, Struct

from app.exports import offered
from app.http.api.spelling import Input, SomeFields, recast
from app.ingest.checks import MAX_TEXT_LENGTH
from app.planner.sums import parse_span
from app.records.ads import Ad, Delivery, Status
from app.records.declaring import declared
from app.records.errors import Refusal
from app.records.messages import Text
from app.records.plans import Plan
from app.records.results import Period
from app.records.settings import Settings
from app.store import campaigns
from app.store.plans import StoredPlan, latest_plan

Id = Annotated[int, Meta(ge=1, le=999_999_999)]
Name = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
TimeZone = Annotated[str, Meta(examples=["Europe/Berlin"])]


class Campaign(Struct):
    id: int
    name: str
    time_zone: TimeZone
    settings: Settings
    is_archived: bool
    is_simulated: bool
    created_at: datetime
    revision: Annotated[str, Meta(description="Differs after any change to the name, time zone or settings.")]


class SettingsChanges(SomeFields):
    """Amounts are money for a goal per spend, and otherwise trials. A list replaces the whole list."""

    RECORD = Settings
    EXAMPLE: ClassVar = {"budget": "350.00"}


@contextmanager
def settings_named_in_full() -> Iterator[None]:
    """Put `settings.` before a refused setting's name, for a request that holds its settings there."""
    try:
        yield
    except Refusal as refusal:
        if refusal.field in declared(Settings):
            refusal.field = f"settings.{refusal.field}"
        raise


class NewAd(Input):
    """It needs a name or an `ad_id`. `campaign` and the IDs are the platform’s."""

    name: Name = ""
    channel: Name = ""
    campaign: Name = ""
    group: Name = ""
    ad_id: Name = ""
    group_id: Name = ""
    campaign_id: Name = ""
    status: Status = Status.AUTO
    account: Name = ""
    account_id: Name = ""
    delivery: Delivery = Delivery.UNKNOWN

    def as_ad(self) -> Ad:
        return Ad(**self.given())


class Between(Input):
    start: Annotated[str, Meta(description="With `end`: the first date, or period number, that counts.")] = ""
    end: Annotated[str, Meta(description="The last.")] = ""

    @property
    def span(self) -> Period | None:
        if bool(self.start) != bool(self.end):
            raise Refusal("Give both start and end, or neither.", "end" if self.start else "start")
        return parse_span(self.start, self.end)


class ListedPlan(Struct):
    id: int
    change: Annotated[int, Meta(description="The number of the change that led to it.")]
    created_at: datetime
    applied_at: datetime | None
    period: Period
    headline: Text

    @classmethod
    def of(cls, stored: StoredPlan) -> Self:
        return recast(stored, cls, change=stored.issued_in)


class NotInFile(Struct):
    """A row that a platform’s bulk file cannot set."""

    file: str
    account: str
    name: str
    reason: str


class IssuedPlan(ListedPlan):
    files: Annotated[list[str], Meta(description="The kinds of file that it can be downloaded as.")]
    left_out: list[NotInFile]
    applied_amounts: Annotated[dict[str, Decimal], Meta(description="What was really set, by the row’s key.")]
    plan: Plan

    @classmethod
    def of(cls, stored: StoredPlan) -> Self:
        formats = offered(stored.plan)
        left_out = [
            NotInFile(each.kind, file.account, *row)
            for each, bulk_files in formats.items()
            for file in bulk_files
            for row in file.left_out
        ]
        files = [each.kind for each in formats]
        return recast(stored, cls, change=stored.issued_in, files=files, left_out=left_out)


class Saved(Struct):
    change: Annotated[int | None, Meta(description="Its number, to undo it by. Null if nothing was new.")]
    latest_plan: IssuedPlan

    @classmethod
    def of(cls, campaign: campaigns.Campaign, change: int | None) -> Self:
        return cls(change, IssuedPlan.of(latest_plan(campaign)))
