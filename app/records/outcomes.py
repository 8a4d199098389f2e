"""What the client really gets: the business's own figures, and how far the platforms' are to be believed."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Annotated

from app.records.ads import Level
from app.records.declaring import About, ForRow, Unit

TAG_SEPARATOR = " › "


@dataclass(frozen=True, order=True)
class Sale:
    """What the business sold on one day, from all causes."""

    day: int  # as an ordinal
    orders: float | None = None
    revenue: float | None = None  # after refunds, so it may be negative


@dataclass(frozen=True, order=True)
class Tally:
    """A CRM's leads of one day, tag and stage, added up. Nothing else is kept of its file."""

    day: int  # on which they came in, as an ordinal
    tag: str  # the campaign, group and ad as the CRM names them. Empty if no ad is named
    stage: str  # in the team's own words
    count: float | None = None
    amount: float | None = None
    is_column: bool = False  # `stage` heads a column of daily figures, which is an outcome as it stands


@dataclass(frozen=True)
class BusinessData:
    """What a shop's or a CRM's file or connector gave. It is the truth for the days that it spans."""

    sales: tuple[Sale, ...] = ()
    tallies: tuple[Tally, ...] = ()
    currency: str = ""  # empty if it does not say
    notes: tuple[str, ...] = ()


class Role(StrEnum):
    PROSPECTING = "prospecting"
    BRAND = "brand"
    RETARGETING = "retargeting"


@dataclass(frozen=True)
class Adjustment(ForRow):
    """Each of its values holds for the ads below it, unless a nearer adjustment has its own."""

    # Above one, a platform misses sales that it caused.
    multiplier: Annotated[
        float | None,
        About("Multiplier", "The part of the results that would not have come anyway.", range=(0.01, 2)),
    ] = None
    role: Annotated[Role | None, About("Role", "Without a multiplier, the role’s is learned.")] = None
    margin: Annotated[
        float | None, About("Margin", "The part of revenue left before ad spend.", Unit.FRACTION, (0.001, 1))
    ] = None


@dataclass(frozen=True)
class LiftTest(ForRow):
    """The 90% range of a multiplier that was measured elsewhere."""

    low: Annotated[float, About("Low end", range=(0, 5))]
    high: Annotated[float, About("High end", range=(0, 5))]


@dataclass(frozen=True)
class HeldOut(ForRow):
    amount: Annotated[Decimal, About("Amount", "What it has in the weeks that it is on.", Unit.MONEY)]


@dataclass(frozen=True)
class Holdout:
    """A test that switches the rows of one role off on alternate weeks, beginning with the first."""

    role: Role
    start: date
    weeks: Annotated[int, About("Weeks", range=(2, 26))]
    rows: Annotated[tuple[HeldOut, ...], About("Rows", most=1_000)]
    stopped: Annotated[date | None, About("Stopped", "The first day after a test that was cut short.")] = None

    @property
    def end(self) -> date:
        """The first day after it."""
        return min(self.start + timedelta(weeks=self.weeks), self.stopped or date.max)

    def is_off(self, day: date) -> bool:
        return self.start <= day < self.end and (day - self.start).days // 7 % 2 == 0


class Stage(StrEnum):
    """What a CRM's stage means. A lead that was won was also qualified."""

    OPEN = "open"  # nobody has judged it yet
    REJECTED = "rejected"
    QUALIFIED = "qualified"  # even if the deal was lost later
    WON = "won"


@dataclass(frozen=True)
class StageMeaning:
    name: Annotated[str, About("Stage", most=1_000)]
    stage: Stage


@dataclass(frozen=True)
class TagMatch(ForRow):
    """What a CRM's tag names: the ad with this key, or the group, platform campaign or channel around it."""

    tag: Annotated[str, About("Tag", most=4_000)]
    covers: Annotated[Level | None, About("Covers", "Null for no ad.")]

    @property
    def subject(self) -> str:
        return self.tag
