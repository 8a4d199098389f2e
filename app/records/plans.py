"""A plan, as it was issued."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from app.records.ads import Ad, AdAccount, BudgetHolder, Level, level_of
from app.records.messages import Text, code_of
from app.records.results import Period
from app.records.settings import Settings, TrackingMark


class Label(StrEnum):
    SCALE = "Scale"
    HOLD = "Hold"
    REDUCE = "Reduce"
    LEARNING = "Learning"
    TIRING = "Tiring"
    PAUSE = "Pause"


class Basis(StrEnum):
    """Where a row's present amount was taken from."""

    BUDGET = "budget"  # the budget that is set on the platform
    APPLIED = "applied"  # the last plan that was applied
    USED = "used"  # its average spend over about a week, or its trials in the last period


# Results have stopped while spend goes on, recent days were left out as broken, or a figure looks mistyped.
TRACKING_ALERTS = {"alert.tracking_break", "alert.tracking_set_aside", "alert.typo"}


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
    reason: Text


@dataclass(frozen=True)
class Recent:
    """What a row really did lately, as reported."""

    totals: dict[str, float]  # in `Plan.recent_period`, for each metric or outcome that was reported
    used: tuple[float, ...]  # of the budget, in each of `Plan.series_periods`
    successes: tuple[float, ...]  # likewise
    sound_rate: float | None = None  # without the days of broken tracking, if `totals` has any


@dataclass(frozen=True)
class Curve:
    """A response curve: the successes to expect next period at a few rising amounts, with 80% ranges."""

    amounts: tuple[float, ...]
    estimate: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    seen: float  # the most that the row has lately used in a period


@dataclass(frozen=True)
class PlanRow:
    """One ad, group, platform campaign or channel."""

    key: str  # the same in every plan at this level
    name: str  # for display; no two rows share it
    ad: Ad  # above the ad level, only the fields that the row's ads share are filled
    now: Decimal  # what it has at present, for as long as the planned period; see `basis`
    amount: Decimal
    share: float
    p_best: float
    classic_share: float  # what the classic beta bandit would give, without limits
    rate: Range | None  # successes per unit of budget, at about `now`; None without results
    forecast: Range  # successes next period, at `amount`
    label: Label
    reason: Text
    limit: Text = ""  # the limit that set the amount
    ads: tuple[AdAdvice, ...] = ()  # above the ad level
    active: bool = True  # False if it is paused, has stopped or never ran, and so was not considered
    misses_target: bool = False  # probably; the reason says so too
    level: Level = Level.AD  # as a limit would name it, so never `HOLDER`; rows of one plan may differ
    basis: Basis = Basis.USED
    # The one that all its ads share, with only its latest budget. It is the row itself if their levels agree.
    holder: BudgetHolder | None = None
    account: AdAccount | None = None
    account_amount: Decimal | None = None  # `amount` in the account's currency, if that is another
    recent: Recent | None = None
    expected_spend: float | None = None  # of `amount`, in a plan for money
    marginal: float | None = None  # successes from one more unit spent, at what `amount` would spend
    curve: Curve | None = None
    beyond_seen: bool = False  # `amount` is far above anything that it has lately used
    has_budgets_inside: bool = False  # its ads are known to have several holders, so it has no budget to set
    holds: bool = False  # any difference from `now` is too small to act on
    worth: float = 0.0  # of making this change, for the planned period, in the budget's unit
    notes: Text = ""  # what else to know about the row, beyond the one line of `reason`
    lifetime_amount: Decimal | None = None  # to type for a lifetime budget, in the ad account's currency
    bid_target: Decimal | None = None  # a looser target to try, where the present one holds the row back
    spends: float | None = None  # what it spends of `now`, if demand keeps it well below that
    multiplier: float = 1.0  # the part of its reported successes that it caused
    multiplier_range: Range | None = None  # where that was learned, rather than given by the user
    margin: float | None = None  # on its revenue, where rows differ in that

    @property
    def change(self) -> Decimal:
        return self.amount - self.now

    @property
    def switches(self) -> list[AdAdvice]:
        """The ads to pause or revive inside it. A row that is its own only ad is switched by its amount."""
        inside = self.ads if self.amount else ()
        return [each for each in inside if each.run != each.running and not self._is(each.ad)]

    def _is(self, ad: Ad) -> bool:
        return level_of(ad) is self.level and ad.name == self.ad.name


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
    headline: Text
    rows: tuple[PlanRow, ...]
    forecast: Range | None  # successes next period, all rows together; None without results
    limits_cost: float = 0.0  # successes that the limits are expected to give up
    # The limits that conflict and what gave way, or why some or all of the budget cannot be placed.
    problem: Text = ""
    alerts: tuple[Text, ...] = ()  # what deserves attention, a sentence each
    learned: tuple[Text, ...] = ()  # what the method has learned, a sentence each
    subtotals: tuple[Subtotal, ...] = ()  # for each level above the rows' that divides them, widest first
    pacing: Text = ""  # how a total budget gave this period's
    budget_jumped: bool = False  # the only problem is a budget beyond the change cap's reach: no fault
    unspent: Decimal = Decimal(0)  # the part of the budget that the rows are likely not to spend
    suggested_budget: Decimal | None = None  # for the settings, where an alert offers one
    recent_period: Period | None = None  # the last week or, where successes are few, two or four
    series_periods: tuple[Period, ...] = ()
    set_aside: tuple[TrackingMark, ...] = ()  # the days left out as broken tracking, whether found or marked
    gain: Range | None = None  # the successes to expect over changing nothing; below zero where spend is cut
    spend: float | None = None  # expected of the plan, in a plan for money
    spend_now: float | None = None  # expected if nothing is changed
    outlook: Text = ""  # `gain` and the change in spend, as a sentence

    @property
    def changes(self) -> list[PlanRow]:
        """The rows whose amount is to change, the one that is worth most first."""
        moving = (row for row in self.rows if row.change and not row.holds)
        return sorted(moving, key=lambda row: (-row.worth, -abs(row.change), row.name))

    @property
    def worth(self) -> float:
        """What making all the changes is worth for the planned period, in the budget's unit."""
        return sum(row.worth for row in self.changes)

    @property
    def expected_rates(self) -> tuple[float, float]:
        """The successes for each unit that is used, as reported and as adjusted. Zero without a forecast."""
        rows = [row for row in self.rows if row.forecast.high]  # one with another objective has none
        used = sum(float(row.amount) if row.expected_spend is None else row.expected_spend for row in rows)
        won = sum(row.forecast.estimate for row in rows)
        if not (self.forecast and used and won):
            return 0.0, 0.0
        rate = self.forecast.estimate / used
        return rate, rate * sum(row.forecast.estimate * row.multiplier for row in rows) / won

    @property
    def expected_profit(self) -> float | None:
        """The profit after multipliers, margins and ad spend. None unless the plan is for profit."""
        if not (self.settings.plans_for_profit and self.forecast):
            return None
        usual = float(self.settings.value or 0)
        earned = sum(row.forecast.estimate * row.multiplier * (row.margin or usual) for row in self.rows)
        return earned - (self.spend or 0)

    @property
    def judged_until(self) -> int | None:
        """In a plan for a later stage, the day after which most leads still wait to be judged, if any do."""
        if not (self.settings.outcome and self.recent_period and self.series_periods):
            return None
        return self.recent_period.last if self.recent_period.last < self.series_periods[-1].last else None

    @property
    def amounts(self) -> dict[str, Decimal]:
        """Each row's amount, by its key."""
        return {row.key: row.amount for row in self.rows}

    @property
    def has_tracking_alert(self) -> bool:
        """Whether its results are in doubt, so that a person should look before it is applied."""
        return any(code_of(alert) in TRACKING_ALERTS for alert in self.alerts)
