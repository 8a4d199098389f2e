"""How a campaign has done: its verdict, its report, its pacing and its summary."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from app.records.messages import Text
from app.records.plans import Range
from app.records.results import Period
from app.records.settings import Settings


class Decision(StrEnum):
    WINNER = "winner"
    CLOSE_ENOUGH = "close_enough"  # no winner, but no ad is likely to beat the leader by the margin
    OVERTAKEN = "overtaken"  # the leader over all the periods is clearly behind in the latest ones
    OPEN = "open"
    TOO_EARLY = "too_early"  # there is nothing to compare yet


class Standing(StrEnum):
    WINNER = "Winner"
    LEADING = "Leading"
    UNDECIDED = "Undecided"
    UNLIKELY = "Unlikely"  # not beaten by the verdict's standard, but with next to no chance
    BEATEN = "Beaten"


@dataclass(frozen=True)
class AdVerdict:
    """One ad, group, platform campaign or channel."""

    key: str  # as in `PlanRow.key`
    name: str
    standing: Standing
    exposure: float  # the trials or the spend that it had
    successes: float
    rate: Range  # successes per unit of budget, in an average period and allowing for luck
    p_best: float  # of having been the best over the whole span; a plan's looks ahead
    p_close: float  # the chance of being within the margin of the best
    expected_loss: float  # from choosing it now, as a fraction of what the best ad would bring
    is_running: bool = True


@dataclass(frozen=True)
class PairTest:
    """A two-tailed z-test on two ads' totals. The score is positive where the first is ahead."""

    first: str
    second: str
    z: float
    p_value: float


@dataclass(frozen=True)
class Verdict:
    outcome: Decision
    headline: str
    advice: str
    margin: float
    span: Period | None = None  # the periods that were judged
    winner: str | None = None
    leader: str | None = None
    challenger: str | None = None  # it has likely done better than the leader in the last seven periods
    value_remaining: float | None = None  # another ad is unlikely (1 in 20) to beat the leader by more
    periods_needed: int | None = None  # at the present split. None: decided, or more than 365
    periods_needed_seeking: int | None = None  # with the aim of finding the winner
    noise: float | None = None  # one ad in one period, beyond counting noise, as a fraction of its rate
    chi2: float = 0.0  # Pearson's test on the totals, which holds for one look only
    p_value: float = 1.0
    ads: tuple[AdVerdict, ...] = ()  # the leader first
    pairs: tuple[PairTest, ...] = ()  # among the first few ads
    left_out: tuple[str, ...] = ()  # ads without results, and stopped ones that did no better


class Grade(StrEnum):
    WINNER = "Winner"  # clearly above the campaign's average ad
    UNDECIDED = "Undecided"
    LOSER = "Loser"  # clearly below it


@dataclass(frozen=True, kw_only=True)
class Figures:
    """All that was reported. Missing is not zero, so the rate rests on the results that have both numbers."""

    exposure: float  # the trials or the spend
    successes: float
    exposure_alone: float = 0.0  # the part of it in results whose successes are blank
    successes_alone: float = 0.0  # and the other way round

    @property
    def rate(self) -> float | None:
        paired = self.exposure - self.exposure_alone
        return (self.successes - self.successes_alone) / paired if paired > 0 else None


@dataclass(frozen=True, kw_only=True)
class Totals(Figures):
    period: Period
    length: int  # of the days or numbered periods in it, those with results
    spend: float | None = None  # None where it is not known

    @property
    def cost_per_success(self) -> float | None:
        is_known = self.successes and not self.exposure_alone
        return self.spend / self.successes if self.spend and is_known else None


@dataclass(frozen=True, kw_only=True)
class ReportRow(Figures):
    """One ad, group, platform campaign or channel."""

    key: str  # as in `PlanRow.key`
    name: str
    grade: Grade  # by the reported figures
    multiplier: float = 1.0  # the user's, for its ads together

    @property
    def adjusted_successes(self) -> float:
        return self.successes * self.multiplier


@dataclass(frozen=True)
class Gain(Range):
    """Successes over what another split would have had. This range holds the truth nine times in ten."""


@dataclass(frozen=True)
class GainFromPlans(Gain):
    """Over the split that the user had before, in the periods in which plans were followed."""

    periods: int  # how many those were
    adherence: float  # the part of the plans' changes that was made in them, from 0 to 1
    since: Period  # the first followed plan's, which may lie before the report's span


@dataclass(frozen=True)
class PlanFollowed:
    """A period whose plan asked for a change."""

    period: Period
    is_applied: bool  # marked so
    adherence: float  # the part of its changes that the record of what was set shows were made
    is_followed: bool


@dataclass(frozen=True)
class PlannedChange:
    key: str  # as in `PlanRow.key`
    name: str
    now: Decimal  # what the row had
    planned: Decimal


@dataclass(frozen=True)
class AppliedChange(PlannedChange):
    """A change that was made, beside its row's results. Much else changes too, so this is no experiment."""

    was_set: float  # for the planned period
    before: Totals | None  # up to a week, as reported; None without sound results
    after: Totals | None  # likewise, and only until the row was changed again


@dataclass(frozen=True)
class PastPlan:
    """A plan as it was issued, beside what was reported. What cannot be known is None."""

    period: Period
    plan_id: int
    headline: Text
    forecast: Range | None  # of successes, at the plan's amounts
    actual: float | None
    is_in_range: bool | None
    left_out: Text  # why the forecast cannot be judged
    expected_exposure: float  # the spend or the trials
    actual_exposure: float | None
    adherence: float | None  # None where it asked for no change
    is_followed: bool
    changes: tuple[AppliedChange, ...]


@dataclass(frozen=True)
class Coverage:
    """How many forecasts could be judged, and where the results fell. Four in five should be inside."""

    judged: int
    inside: int
    above: int
    below: int


@dataclass(frozen=True)
class TrackRecord:
    items: tuple[PastPlan, ...]  # newest first
    coverage: Coverage
    coverage_as_planned: Coverage  # of the plans that were followed, or asked for no change


class Section(StrEnum):
    """The parts of a report that its sender may leave out."""

    BUDGET = "budget"  # and the target
    BEFORE = "before"
    CHARTS = "charts"
    CHANNELS = "channels"
    ROWS = "rows"
    GAIN = "gain"


@dataclass(frozen=True)
class ReportBudget:
    amount: Decimal
    period: Period | None  # the days that it is for; None if it is for each planned period


@dataclass(frozen=True)
class Report:
    settings: Settings
    headline: Text
    totals: Totals
    before: Totals | None  # the month, or else as many periods, before; None without results
    periods: tuple[Totals, ...]
    rows: tuple[ReportRow, ...]  # those that ran, best first
    gain: Gain | None  # over an even split; None where no two ads ran together
    gain_summary: Text
    verdict: Verdict
    gain_from_plans: GainFromPlans | None = None  # None where no plan was followed
    gain_if_followed: Gain | None = None  # as the plans themselves expected, where none was followed
    plans: tuple[PlanFollowed, ...] = ()
    adjusted_successes: float | None = None  # after the user's multipliers, if there are any
    has_broken_tracking: bool = False  # in this span or the one before, so that they cannot be compared
    notes: tuple[Text, ...] = ()  # what a reader must know about the figures
    periods_before: tuple[Totals, ...] = ()
    channels: tuple[ReportRow, ...] = ()  # the largest first, if there are several
    budget: ReportBudget | None = None  # None if nobody stated one for that span
    plans_summary: Text = ""  # whether plans were followed, for the sender
    profit: float | None = None  # after multipliers, margins and ad spend, where that is the goal

    @property
    def is_comparable(self) -> bool:
        """Whether the totals can be set against those before: both spans are whole, or about as full."""
        if self.before is None:
            return False
        are_whole = all(each.length == each.period.length for each in (self.totals, self.before))
        return are_whole or abs(self.before.length - self.totals.length) <= 1


SOON = 7  # days
OVERRUN = Decimal("0.005")  # of a budget: by so much it may be passed unremarked


class PaceStatus(StrEnum):
    ON_PACE = "on_pace"
    OVER = "over"  # at the present rate, it ends well above its budget, or uses it up within a week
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
        to_come = self.projected.estimate - float(self.spent) if self.projected else 0
        return to_come / self.days_left if self.days_left else 0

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
        left = self.left
        return max(left, Decimal(0)) / self.days_left if left is not None and self.days_left else None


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

    @property
    def rough_stake(self) -> float:
        """The stake to two digits, as Home and the digest give it."""
        return float(f"{self.at_stake:.2g}")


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
    has_broken_tracking: bool = False  # in `recent` or `before`
