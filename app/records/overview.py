"""How a campaign is doing, at a glance."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from app.records.messages import Text
from app.records.plans import Range
from app.records.reports import Totals
from app.records.results import Period

SOON = 7  # days
OVERRUN = Decimal("0.005")  # of a budget: by so much it may be passed unremarked


class PaceStatus(StrEnum):
    ON_PACE = "on_pace"
    OVER = "over"  # at the present rate, it ends well above its budget
    UNDER = "under"
    NOT_STARTED = "not_started"
    NO_BUDGET = "no_budget"  # it was only guessed from the results


@dataclass(frozen=True)
class Pacing:
    """A month, or the run of a total budget. Amounts are in the budget's unit."""

    period: Period
    status: PaceStatus
    budget: Decimal | None  # with what was carried over
    carried_over: Decimal
    spent: Decimal  # to the latest results, `estimated` included
    estimated: Decimal  # for days whose results are missing
    due: Decimal | None  # what would have been spent by then, exactly on pace
    days_left: int
    projected: Range | None  # the spend by the end, at the present rate

    @property
    def left(self) -> Decimal | None:
        return None if self.budget is None else self.budget - self.spent

    @property
    def rate(self) -> float:
        """What it is expected to spend on each day that is left."""
        return (
            (self.projected.estimate - float(self.spent)) / self.days_left
            if self.projected and self.days_left
            else 0
        )

    @property
    def runs_out_in(self) -> int | None:
        """The whole days that the budget lasts at the present rate, if it is about to be used up early."""
        if self.left is None or not self.is_overrun_by(Decimal(self.rate), self.left, self.days_left):
            return None
        return int(max(self.left, Decimal(0)) / Decimal(self.rate))

    def is_overrun_by(self, a_day: Decimal, left: Decimal, days: int) -> bool:
        """Whether so much a day uses up what is left within a week, and before the last of the days."""
        return a_day * min(days, SOON) > max(left + OVERRUN * (self.budget or 0), Decimal(0))

    @property
    def needed_a_day(self) -> Decimal | None:
        return (
            max(self.left, Decimal(0)) / self.days_left if self.left is not None and self.days_left else None
        )


class Action(StrEnum):
    """What to do next. Between equal stakes, the earlier one comes first."""

    FINISH_APPLYING = "finish_applying"  # setting the budgets stopped halfway
    FIX_SOURCE = "fix_source"
    CHECK_TRACKING = "check_tracking"
    CHECK_SPEND = "check_spend"  # it brings no results
    FIX_PLAN = "fix_plan"  # limits conflict, or there is no budget or nobody to give it to
    ADD_RESULTS = "add_results"
    CHECK_PACING = "check_pacing"
    PAUSE_ADS = "pause_ads"
    APPLY_PLAN = "apply_plan"
    APPROVE_REPORT = "approve_report"
    NONE = "none"


@dataclass(frozen=True)
class Task:
    action: Action
    cause: Text
    at_stake: float = 0.0  # in the campaign's currency, over the coming week or to the budget's end


@dataclass(frozen=True)
class Summary:
    """What the overview needs of a campaign's results and latest plan."""

    latest: Period | None  # with results
    recent: Totals | None  # about the last week with results
    before: Totals | None  # the span of the same length before that
    adjusted_rate: float | None  # in `recent`, if there are multipliers
    series: tuple[float, ...]  # the successes a day, as a rolling week's mean, in the latest periods
    pacing: Pacing | None
    alerts: tuple[Text, ...]
    daily_spend: float  # lately, or else as planned; zero where it is not known
    findings: tuple[Task, ...]  # those that depend on neither the date nor what is ticked
    plan_task: Task | None  # if the plan's changes are worth making
