"""What a campaign is for, and how its budget may be split. `declaring` explains how to add a setting."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import Annotated

from app.records.ads import Level
from app.records.declaring import About, ForRow, Unit
from app.records.outcomes import Adjustment, Holdout, LiftTest, StageMeaning, TagMatch
from app.records.results import Metric, Outcome, OwnSuccess, Period, Success

MOST_MARKS = 240  # of months with their own amount, and of runs of marked days


@dataclass(frozen=True)
class MonthBudget:
    month: Annotated[date, About("Month", "Its first day.")]
    amount: Annotated[Decimal, About("Amount for a month", unit=Unit.BUDGET, range=(0, 1e12))]


@dataclass(frozen=True)
class Monthly:
    """A budget that renews itself on the first of each month."""

    carry_over_from: Annotated[
        date | None,
        About("Carry over from", "From this month on, what is left or overspent goes to the next."),
    ] = None
    months: Annotated[tuple[MonthBudget, ...], About("Months with their own amount", most=MOST_MARKS)] = ()


@dataclass(frozen=True)
class Event:
    """Days on which demand is expected to differ, such as a sale. Budgets and forecasts follow it."""

    first: date
    last: date
    weight: Annotated[float, About("Lift", "Demand as a multiple of that of a usual day.", range=(0.1, 10))]
    weekdays: Annotated[
        tuple[int, ...], About("Weekdays", "If it is only on these, from 0 for Monday.", most=7)
    ] = ()


UNKNOWN_CURRENCY = "XXX"  # as in ISO 4217, for files that do not say
PRIOR_RANGE = (0.01, 1e9)  # a smaller prior has tails too long to integrate


class Goal(StrEnum):
    """What counts as a success, and what it is counted against."""

    CLICKS_PER_IMPRESSION = "clicks_per_impression"
    CONVERSIONS_PER_CLICK = "conversions_per_click"
    CONVERSIONS_PER_IMPRESSION = "conversions_per_impression"
    CLICKS_PER_SPEND = "clicks_per_spend"
    CONVERSIONS_PER_SPEND = "conversions_per_spend"
    REVENUE_PER_SPEND = "revenue_per_spend"

    @classmethod
    def of(cls, outcome: Outcome) -> "Goal":
        """The one under which a campaign's own outcome is planned for."""
        return cls.REVENUE_PER_SPEND if outcome.is_money else cls.CONVERSIONS_PER_SPEND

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
class Limit(ForRow):
    """A bound on the budget of one ad, group, platform campaign or channel."""

    bound: Bound
    value: Annotated[Decimal, About("Limit", unit=Unit.BUDGET, unless="is_share")]
    is_share: Annotated[bool, About("Share", "The value is a fraction of the budget, from 0 to 1.")] = False


@dataclass(frozen=True)
class TrackingMark(ForRow):
    """The user's word on whether tracking worked, which overrules what the method would find."""

    period: Period
    is_broken: bool

    @property
    def subject(self) -> Period:
        return self.period


@dataclass(frozen=True)
class Settings:
    """Amounts are money for a goal per spend, and otherwise trials."""

    goal: Annotated[Goal, About("Goal")]
    budget: Annotated[Decimal, About("Budget", unit=Unit.BUDGET)]
    budget_is_total: Annotated[
        bool, About("Total budget", "The budget is spread over the run, from the start date to the end date.")
    ] = False
    end_date: Annotated[date | None, About("End date", "Near the end, plans try less and earn more.")] = None
    currency: Annotated[str, About("Currency")] = "USD"
    cadence: Annotated[Cadence, About("Periods")] = Cadence.DAY
    level: Annotated[Level, About("Level", "What the budget is split between.")] = Level.AD
    aim: Annotated[Aim, About("Aim")] = Aim.EARN
    method: Annotated[Method, About("Method")] = Method.ADAPTIVE

    # The classic beta bandit.
    prior: Annotated[tuple[float, float], About("Prior", "Successes and failures.", range=PRIOR_RANGE)] = (
        1.0,
        1.0,
    )
    discount: Annotated[Discount, About("Discount", "How old results fade.")] = Discount.NONE
    cutoff: Annotated[int, About("Cutoff", "Periods. Older results do not count.", range=(1, 10_000))] = 14
    cut_level: Annotated[float, About("Cut level", "The weight at the cutoff.", range=(0, 1))] = 0.5

    limits: Annotated[tuple[Limit, ...], About("Limits", most=10_000)] = ()
    max_change: Annotated[
        float | None, About("Change cap", "The most that a plan moves a budget.", Unit.FRACTION, (0.01, 10))
    ] = None
    min_amount: Annotated[
        Decimal | None, About("Smallest amount", "Less is not worth giving to an ad.", Unit.BUDGET)
    ] = None
    min_change: Annotated[
        Decimal | None, About("Smallest change", "Less is not worth moving.", Unit.BUDGET)
    ] = None
    target: Annotated[
        Decimal | None,
        About("Target", "A cost per result or, for revenue, a ROAS.", Unit.PER_RESULT, (1e-14, 1e14)),
    ] = None
    start_date: Annotated[
        date | None, About("Start date", "Earlier spend does not count against a total budget.")
    ] = None
    monthly: Annotated[
        Monthly | None, About("Monthly budget", "Makes the budget the amount for each calendar month.")
    ] = None
    day_weights: Annotated[tuple[Event, ...], About("Events", most=MOST_MARKS)] = ()
    adjustments: Annotated[tuple[Adjustment, ...], About("Adjustments", most=10_000)] = ()
    tracking_marks: Annotated[tuple[TrackingMark, ...], About("Tracking marks", most=1_000)] = ()

    value: Annotated[
        Decimal | None,
        About(
            "Value of a result", "For revenue, the margin on it: 0.4 is 40%.", Unit.PER_RESULT, (1e-14, 1e14)
        ),
    ] = None
    # None: the target is older than this choice, and nobody has said.
    target_moves_money: Annotated[bool | None, About("Spend less to meet the target")] = None
    budget_is_guessed: Annotated[
        bool, About("Suggested budget", "It was taken from the results, so it is no leave to spend more.")
    ] = False
    split_test: Annotated[
        bool, About("Split test", "The ads share one audience, and each spends exactly what it is given.")
    ] = False
    edits_weekly: Annotated[
        bool, About("Weekly edits", "Budgets are changed once a week, though results come in daily.")
    ] = False

    outcome: Annotated[
        str,
        About("Outcome", "One of the campaign’s own, planned for in place of the goal’s results.", most=200),
    ] = ""
    stages: Annotated[tuple[StageMeaning, ...], About("Stages", most=1_000)] = ()
    tag_matches: Annotated[tuple[TagMatch, ...], About("Matched tags", most=10_000)] = ()
    lift_tests: Annotated[tuple[LiftTest, ...], About("Lift tests", most=20)] = ()
    holdouts: Annotated[tuple[Holdout, ...], About("Holdout tests", "The latest is last.", most=50)] = ()

    @property
    def success(self) -> Success:
        """What plans make the most of."""
        reported = self.goal.success
        return OwnSuccess.of(Outcome(self.outcome, reported.is_money)) if self.outcome else reported

    @property
    def cost(self) -> Metric:
        return self.goal.cost

    @property
    def plans_for_profit(self) -> bool:
        """Whether the value is a margin on money, so that plans make the most of what is left after spend."""
        return self.goal.success.is_money and self.value is not None

    @property
    def is_adjusted(self) -> bool:
        """Whether plans count some results for more or less than is reported. A margin does not do that."""
        return bool(self.lift_tests) or any(each.multiplier or each.role for each in self.adjustments)

    def is_in_currency(self, unit: Unit | None) -> bool:
        """Whether a setting in this unit must be converted when the currency changes."""
        by_goal = {Unit.BUDGET: self.goal.is_money, Unit.PER_RESULT: self.goal.is_cost}
        return unit is Unit.MONEY or (unit in by_goal and by_goal[unit])

    @property
    def unit(self) -> str:
        """What amounts are counted in: a currency's code, or a kind of trial."""
        return self.currency if self.goal.is_money else str(self.goal.cost)

    @property
    def target_rate(self) -> float:
        """The successes per unit of budget that meet the target. Without a target, any rate does."""
        if not self.target:
            return 0.0
        return float(1 / self.target if self.goal.is_cost else self.target)

    @property
    def seeks_winner(self) -> bool:
        """Whether it is a test between ads, rather than an account whose budgets serve different people."""
        by_method = self.aim is Aim.FIND_WINNER or self.method in (Method.SPLIT, Method.HYBRID)
        return by_method or self.split_test or not self.goal.is_money

    @property
    def takes_small_steps(self) -> bool:
        """Whether the method starts from the present budgets, and moves them only when that pays."""
        return self.goal.is_money and self.method is Method.ADAPTIVE and self.aim is Aim.EARN
