"""A plan, as it was issued."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from app.records.ads import Ad, Level
from app.records.results import Period
from app.records.settings import Settings


class Label(StrEnum):
    SCALE = "Scale"
    HOLD = "Hold"
    REDUCE = "Reduce"
    LEARNING = "Learning"
    TIRING = "Tiring"
    PAUSE = "Pause"


@dataclass(frozen=True)
class Range:
    """An estimate, and the range that holds the truth four times in five."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class AdAdvice:
    """Whether an ad should run, inside a row that holds several."""

    ad: Ad
    running: bool  # now
    run: bool  # next period
    reason: str


@dataclass(frozen=True)
class PlanRow:
    """One ad, group, platform campaign or channel."""

    key: str  # the same in every plan at this level
    name: str  # for display; no two rows share it
    ad: Ad  # above the ad level, only the fields that the row's ads share are filled
    now: Decimal  # last period's actual amount, scaled to the planned period's length
    amount: Decimal
    share: float
    p_best: float
    classic_share: float  # what the classic beta bandit would give, without limits
    rate: Range | None  # successes per unit of budget, at about `now`; None without results
    forecast: Range  # successes next period, at `amount`
    label: Label
    reason: str
    limit: str = ""  # the limit that set the amount, in words
    ads: tuple[AdAdvice, ...] = ()  # above the ad level
    active: bool = True  # False if it is paused, has stopped or never ran, and so was not considered
    misses_target: bool = False  # probably; the reason says so too
    level: Level = Level.AD  # as a limit would name it; finer than the plan's for ads without such a parent


@dataclass(frozen=True)
class Subtotal:
    """The rows of one group, platform campaign or channel, added up."""

    level: Level
    key: str  # as a limit would name it
    name: str
    now: Decimal
    amount: Decimal
    share: float


@dataclass(frozen=True)
class Plan:
    period: Period
    settings: Settings
    engine_version: str
    budget: Decimal  # for this period; the rows' amounts add up to it, unless `problem` says why not
    headline: str
    rows: tuple[PlanRow, ...]
    forecast: Range | None  # successes next period, all rows together; None without results
    limits_cost: float = 0.0  # successes that the limits are expected to give up
    # The limits that conflict and what gave way, or why some or all of the budget cannot be placed.
    problem: str = ""
    alerts: tuple[str, ...] = ()  # what deserves attention, a sentence each
    learned: tuple[str, ...] = ()  # what the method has learned, a sentence each
    subtotals: tuple[Subtotal, ...] = ()  # for each level above the rows' that divides them, widest first
    pacing: str = ""  # how a total budget gave this period's
    budget_jumped: bool = False  # the only problem is a budget beyond the change cap's reach: no fault
