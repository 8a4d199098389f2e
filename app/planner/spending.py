"""How much should we spend? What the response curves expect of other budgets.

The curve passes through the latest plan, so that the two agree. From there, more money goes to the rows
that are furthest below their best amounts, and less comes from those furthest above.
"""

from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from app.engine import money
from app.engine.assessment import RANGE_SDS
from app.engine.observations import Mark
from app.planner.calendar import weights_of
from app.planner.observing import Observed
from app.planner.pacing import month_of, month_window
from app.planner.rows import for_rows
from app.planner.sums import rolling
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.plans import Plan, Range
from app.records.settings import Settings

SHOWN = np.r_[1 / 16, np.arange(1, 17) / 8, 2.25, 2.5, 2.75, 3]  # multiples of the present budget
PRESENT = int(np.searchsorted(SHOWN, 1))
RECENT_PERIODS = 90
DAYS_IN_MONTH = 365.25 / 12
MOST_MORE = 100  # times the present budget


@dataclass(frozen=True, eq=False)
class Account:
    """A campaign's model at its planned amounts. Arrays have an entry for each of the model's rows."""

    model: money.Model
    active: Flags
    amounts: Floats  # for one planned period; zero where not active
    periods: float  # that the answers are for
    most_spent: float  # by all rows together, on average over the busiest recent week
    rows: tuple["Marginal", ...]
    margin: float | None = None  # where it plans for profit. The model's `worth` has each row's against it


@dataclass(frozen=True)
class Point:
    budget: float
    spend: float  # less than the budget, where rows run out of demand
    results: float  # the successes to expect
    low: float  # an 80% range for that expectation; one period's count scatters more
    high: float
    profit: float | None = None  # after margins and the spend, where that is the goal


@dataclass(frozen=True)
class Step:
    """What a larger budget adds."""

    budget: float
    spend: float
    results: Range
    profit: float | None = None


@dataclass(frozen=True)
class MostOnTarget:
    """The largest spend that meets a target on average. Zero where none does.

    Its range is that of how results change from the present budget's, which are taken as they are expected.
    """

    target_rate: float  # successes for each unit of spend
    budget: float
    spend: Range
    is_unbounded: bool  # even the largest budget that was tried meets it


@dataclass(frozen=True)
class Marginal:
    """One row at its planned amount, with the plan's own figures."""

    key: str
    name: str
    budget: float
    average_rate: float  # successes for each unit of spend
    marginal_rate: float  # and for the last unit that it spends
    is_capped: bool  # it most likely cannot spend more


@dataclass(frozen=True)
class BudgetCurve:
    present: Point
    points: tuple[Point, ...]  # rising
    data_ends_at: float  # the rate of spend in the busiest recent week
    more: Step
    most_on_target: MostOnTarget | None
    rows: tuple[Marginal, ...]  # where the last unit earns most first


def account_at(
    plan: Plan, observed: Observed, model: money.Model, settings: Settings, *, per_month: bool, adjusted: bool
) -> Account | None:
    """The model at the plan's amounts. None unless the rows that it funds have had successes."""
    seen, active = observed.evidence, observed.competing
    rows = for_rows(observed.rows, {row.key: row for row in plan.rows})
    planned = np.array([row.amount if row else 0 for row in rows], float) * observed.span / plan.period.length
    planned = planned if planned.any() else observed.now
    if not (planned @ active and seen.successes[active & ~seen.marked(Mark.BROKEN)].any()):
        return None
    lift = float(weights_of(settings.day_weights, plan.period).mean()) if plan.period.dated else 1.0
    periods, budget = _usual_month(plan, observed.span) if per_month else (1.0, None)
    counted = observed.worth.multipliers.estimate if adjusted and observed.worth else np.ones(len(rows))
    is_capped = (model.chance_of_spending(planned / lift) < 0.5).tolist()
    model = replace(model if per_month else model.lifted(lift), level=observed.now)
    # Margins stay in `worth`: they steer the split, but are no part of the successes.
    model = replace(model, successes=model.successes * counted, worth=model.worth / counted)
    amounts = active * planned / (lift if per_month else 1)
    if budget:  # scaling up a plan that holds money back would overfeed the few rows that it keeps
        amounts = _splits(model, active, amounts, np.array([budget]))[0]
    marginals = [
        Marginal(row.key, row.name, periods * amount, each * row.rate.estimate, each * row.marginal, capped)
        for row, amount, each, capped in zip(rows, amounts.tolist(), counted.tolist(), is_capped, strict=True)
        if amount and row and row.rate and row.marginal is not None
    ]
    marginals.sort(key=lambda row: -row.marginal_rate)
    lengths = observed.lengths / observed.span
    spent = rolling(seen.exposure.sum(1), observed.periods) / rolling(lengths, observed.periods)
    margin = float(settings.value or 0) if settings.plans_for_profit else None
    most_spent = float(spent[-RECENT_PERIODS:].max())
    return Account(model, active, amounts, periods, most_spent, tuple(marginals), margin)


def _usual_month(plan: Plan, span: int) -> tuple[float, float | None]:
    """The usual periods that a month is worth, and what a monthly budget gives each."""
    settings, month = plan.settings, month_of(plan.period.first)
    if not settings.monthly:
        return DAYS_IN_MONTH / span, None
    periods = float(weights_of(settings.day_weights, month).sum()) / span
    budget = month_window(month, 0, replace(settings, start_date=None, end_date=None)).budget
    return periods, (budget or float(settings.budget)) / periods


def budget_curve(account: Account, more: float, target_rate: float = 0.0) -> BudgetCurve:
    """The expected results at other budgets. `more` and all amounts are for the account's `periods`."""
    model, amounts, periods = account.model, account.amounts, account.periods
    budgets = np.append(SHOWN * amounts.sum(), amounts.sum() + more / periods)
    splits = _splits(model, account.active, amounts, budgets)
    expected = model.expected(splits)
    total = expected.total
    table = periods * np.column_stack([budgets, expected.spend.sum(1), total.estimate, total.low, total.high])
    # A larger budget can always be left unspent, so nothing may fall as it grows.
    rising = budgets.argsort()
    table[rising] = np.maximum.accumulate(
        np.where((budgets < amounts.sum())[:, None], np.minimum(table, table[PRESENT]), table)[rising]
    )

    def change(at: int) -> Floats:
        """The results over the present ones: the estimate, and its range."""
        sd = periods * model.difference(splits[at], amounts)[1]
        return table[at, 2] - table[PRESENT, 2] + RANGE_SDS * sd * np.array([0, -1, 1])

    most = None
    if target_rate:
        ranges = table[PRESENT, 2] + np.array([change(at) for at in range(len(SHOWN))])
        most = _most_on_target(table[:-1, 0], table[:-1, 1], ranges, target_rate)
    profits = periods * (expected.rows.estimate @ model.worth * (account.margin or 0) - expected.spend.sum(1))
    *points, larger = (
        Point(budget, spend, results, low, high, profit if account.margin else None)
        for budget, spend, results, low, high, profit in np.column_stack([table, profits]).tolist()
    )
    present, gained = points[PRESENT], float(profits[-1] - profits[PRESENT]) if account.margin else None
    step = Step(more, larger.spend - present.spend, Range(*change(-1).clip(0).tolist()), gained)
    return BudgetCurve(present, tuple(points), periods * account.most_spent, step, most, account.rows)


def _splits(model: money.Model, active: Flags, amounts: Floats, budgets: Floats) -> Floats:
    """Budgets × rows: from these amounts towards the best split, only by adding or only by taking."""
    steps = budgets[:, None] - amounts.sum()
    room = (np.sign(steps) * (money.best_split(model, active, budgets) - amounts)).clip(0) + 1e-9 * amounts
    return (amounts + steps * room / room.sum(1, keepdims=True)).clip(0)


def _most_on_target(budgets: Floats, spend: Floats, results: Floats, target_rate: float) -> MostOnTarget:
    """`results` is rising budgets × an estimate and its range. The last crossing of the target counts."""
    rates = np.maximum.accumulate((results / spend[:, None])[::-1])[::-1].T

    def crossing(values: Floats, rate: Floats) -> float:
        return float(np.interp(-target_rate, -rate, values, left=0))

    spends = Range(*(crossing(spend, rate) for rate in rates))
    return MostOnTarget(target_rate, crossing(budgets, rates[0]), spends, bool(rates[0, -1] >= target_rate))


def checked_more(account: Account, more: Decimal | float | None) -> float:
    """The extra budget to price: by default about a quarter more."""
    present = account.periods * float(account.amounts.sum())
    step = float(f"{present / 4:.1g}") if more is None else float(more)
    if not 0 < step <= MOST_MORE * present:
        raise Refusal(
            f"The extra budget must be above zero, and at most {MOST_MORE} times the present one.", "more"
        )
    return step


def checked_target(settings: Settings, target: Decimal | float | None) -> float:
    """The successes per spend that a target, or else the campaign's, asks for. Zero for none."""
    if target is not None and not 1e-9 < target < 1e15:
        raise Refusal("The target must be more than zero, and at most 15 digits long.", "target")
    return replace(settings, target=Decimal(target) if target else settings.target).target_rate
