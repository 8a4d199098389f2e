"""What a campaign is for, and how its budget may be split."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from functools import cached_property

from app.records.adjustments import Adjustment
from app.records.ads import Level
from app.records.pacing import Event, Monthly
from app.records.results import Metric, Period

UNKNOWN_CURRENCY = "XXX"  # as in ISO 4217, for files that do not say


class Goal(StrEnum):
    """What counts as a success, and what it is counted against."""

    CLICKS_PER_IMPRESSION = "clicks_per_impression"
    CONVERSIONS_PER_CLICK = "conversions_per_click"
    CONVERSIONS_PER_IMPRESSION = "conversions_per_impression"
    CLICKS_PER_SPEND = "clicks_per_spend"
    CONVERSIONS_PER_SPEND = "conversions_per_spend"
    REVENUE_PER_SPEND = "revenue_per_spend"

    @cached_property
    def success(self) -> Metric:
        return Metric(self.partition("_per_")[0])

    @cached_property
    def cost(self) -> Metric:
        """What the budget is counted in."""
        unit = self.partition("_per_")[2]
        return Metric.SPEND if unit == "spend" else Metric(f"{unit}s")

    @cached_property
    def is_money(self) -> bool:
        return self.cost is Metric.SPEND

    @cached_property
    def is_cost(self) -> bool:
        """Whether marketers think of its rate the other way up: as a cost per result."""
        return self.is_money and not self.success.is_money


class Method(StrEnum):
    ADAPTIVE = "adaptive"
    THOMPSON = "thompson"
    EVEN = "even"
    SPLIT = "split"  # even until a test finds a leader, then all to the leader
    EPSILON_GREEDY = "epsilon_greedy"
    HYBRID = "hybrid"


class Discount(StrEnum):
    NONE = "none"
    CONSTANT = "constant"
    LINEAR = "linear"
    DEGRESSIVE = "degressive"
    PROGRESSIVE = "progressive"


class Aim(StrEnum):
    EARN = "earn"
    FIND_WINNER = "find_winner"


class Cadence(StrEnum):
    """The period that a plan is for."""

    DAY = "day"
    WEEK = "week"
    NUMBER = "number"

    @property
    def is_dated(self) -> bool:
        return self is not Cadence.NUMBER

    def fits(self, periods: Iterable[Period]) -> bool:
        return all(period.dated == self.is_dated for period in periods)


class Bound(StrEnum):
    MIN = "min"
    MAX = "max"
    LOCK = "lock"


@dataclass(frozen=True)
class Limit:
    """A bound on the budget of one ad, group, platform campaign or channel."""

    level: Level
    key: str  # as in `PlanRow.key`; empty for each one at this level
    bound: Bound
    value: Decimal
    is_share: bool = False  # a fraction of the budget, rather than an amount


@dataclass(frozen=True)
class TrackingMark:
    """The user's word on whether tracking worked, which overrules what the method would find."""

    level: Level
    key: str  # as in `PlanRow.key`; empty for every row
    period: Period
    is_broken: bool


@dataclass(frozen=True)
class Settings:
    """Amounts are in the budget's unit: the currency for a per-spend goal, otherwise trials."""

    goal: Goal
    budget: Decimal
    budget_is_total: bool = False  # for the whole run to `end_date`, rather than for one period
    end_date: date | None = None
    currency: str = "USD"
    cadence: Cadence = Cadence.DAY
    level: Level = Level.AD
    aim: Aim = Aim.EARN
    method: Method = Method.ADAPTIVE

    # The classic beta bandit.
    prior: tuple[float, float] = (1.0, 1.0)
    discount: Discount = Discount.NONE
    cutoff: int = 14
    cut_level: float = 0.5

    limits: tuple[Limit, ...] = ()
    max_change: float | None = None  # a fraction of what a row has now
    min_amount: Decimal | None = None  # less than this is not worth giving to an ad
    min_change: Decimal | None = None  # less than this is not worth moving
    target: Decimal | None = None  # cost per success or, for revenue, return on spend
    start_date: date | None = None  # what was used before it does not count against a total budget
    monthly: Monthly | None = None  # makes `budget` the amount for each calendar month
    day_weights: tuple[Event, ...] = ()
    adjustments: tuple[Adjustment, ...] = ()
    tracking_marks: tuple[TrackingMark, ...] = ()

    value: Decimal | None = None  # what one success is worth or, for revenue, the margin on it
    target_moves_money: bool | None = None  # None: the target is older than this choice, and nobody has said
    budget_is_guessed: bool = False  # it was suggested from the results, so it is no leave to spend more
    split_test: bool = False  # the ads share one audience, and each spends exactly what it is given
    edits_weekly: bool = False  # budgets are changed once a week, though results come in daily

    @property
    def unit(self) -> str:
        """What amounts are counted in: a currency's code, or a kind of trial."""
        return self.currency if self.goal.is_money else str(self.goal.cost)

    @property
    def takes_small_steps(self) -> bool:
        """Whether the method starts from the present budgets, and moves them only when that pays."""
        return self.goal.is_money and self.method is Method.ADAPTIVE and self.aim is Aim.EARN
