"""How much should we spend? What the response curves expect of other budgets, each at its best split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from app.engine import money
from app.engine.forecast import RANGE_SDS
from app.features.plans.service import fitted_campaign
from app.planner.alerts import target_rate
from app.planner.estimates import evidence_of
from app.planner.observing import Observed
from app.planner.rows import Row, for_rows
from app.planner.sums import rolling
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.plans import Plan, Range
from app.records.settings import Cadence, Settings
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import load_history

SHOWN = np.r_[1 / 16, np.arange(1, 17) / 8, 2.25, 2.5, 2.75, 3]  # multiples of the present budget
SEARCHED = np.r_[SHOWN, 4, 6, 10]  # for the most that meets a target
RECENT_PERIODS = 90


@dataclass(frozen=True, eq=False)
class Account:
    """Arrays are the model's rows, and amounts are for one planned period."""

    model: money.Model
    rows: Sequence[Row]
    active: Flags
    amounts: Floats  # as planned; zero where not active
    most_spent: float  # by all rows together, on average over the busiest recent week


@dataclass(frozen=True)
class Point:
    budget: float
    spend: float  # less than the budget, where rows run out of demand
    results: float  # the successes to expect
    low: float  # an 80% range for that expectation; one period's count scatters more
    high: float


@dataclass(frozen=True)
class Step:
    """What a larger budget adds, with both at their best split."""

    budget: float
    spend: float
    results: Range


@dataclass(frozen=True)
class MostOnTarget:
    """The largest spend that meets a target on average. Zero where none does."""

    target_rate: float  # successes for each unit of spend
    budget: float
    spend: Range
    is_unbounded: bool  # even the largest budget that was tried meets it


@dataclass(frozen=True)
class Marginal:
    """One row, at its planned amount."""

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


def account_of(model: money.Model, observed: Observed, plan: Plan) -> Account | None:
    """None unless running rows have had successes. Without a plan, they keep their present amounts."""
    seen, active = evidence_of(observed), observed.competing
    planned = np.array([float(amount or 0) for amount in for_rows(observed.rows, plan.amounts)])
    amounts = active * (planned * observed.span / plan.period.length if planned.any() else observed.now)
    if not (amounts.any() and seen.successes[:, active].any()):
        return None
    lengths = np.array([period.length / observed.span for period in observed.periods])
    spent = rolling(seen.exposure.sum(1), observed.periods) / rolling(lengths, observed.periods)
    return Account(model, observed.rows, active, amounts, float(spent[-RECENT_PERIODS:].max()))


def budget_curve(
    account: Account, more: float, target_rate: float = 0.0, periods: float = 1.0
) -> BudgetCurve:
    """`more` and the whole answer are for so many planned periods."""
    model, amounts = account.model, account.amounts
    budgets = np.append(SEARCHED * amounts.sum(), amounts.sum() + more / periods)
    splits = money.best_split(model, account.active, budgets)
    expected = money.expected(model, splits)
    total = expected.total
    table = periods * np.column_stack([budgets, expected.spend.sum(1), total.estimate, total.low, total.high])
    # A larger budget can always be left unspent, so nothing may fall as it grows.
    rising = budgets.argsort()
    table[rising] = np.maximum.accumulate(table[rising])
    now = int(np.searchsorted(SHOWN, 1))
    _, extra_spend, extra_results = (table[-1, :3] - table[now, :3]).tolist()
    sd = periods * money.difference(model, splits[-1], splits[now])[1]
    added = Range(*(extra_results + RANGE_SDS * sd * np.array([0, -1, 1])).clip(0).tolist())
    points = tuple(Point(*row) for row in table[: len(SHOWN)].tolist())
    return BudgetCurve(
        present=points[now],
        points=points,
        data_ends_at=periods * account.most_spent,
        more=Step(more, extra_spend, added),
        most_on_target=_most_on_target(table[:-1], target_rate) if target_rate else None,
        rows=_marginals(account, periods),
    )


def _most_on_target(table: Floats, target_rate: float) -> MostOnTarget:
    """`table` has the fields of a `Point` for rising budgets, along which the average rate falls."""
    budgets, spend = table[:, :2].T
    rates = np.minimum.accumulate(table[:, 2:] / spend[:, None]).T  # estimate, low and high × budgets

    def crossing(values: Floats, rate: Floats) -> float:
        return float(np.interp(-target_rate, -rate, values, left=0))

    spends = Range(*(crossing(spend, rate) for rate in rates))
    return MostOnTarget(target_rate, crossing(budgets, rates[0]), spends, bool(rates[0, -1] >= target_rate))


def _marginals(account: Account, periods: float) -> tuple[Marginal, ...]:
    model, amounts = account.model, account.amounts
    spend = money.expected(model, amounts).spend
    average, marginal = money.rates(model, amounts).estimate, model.slope(spend)
    is_capped = model.chance_of_spending(amounts) < 0.5
    rows = [
        Marginal(row.key, row.name, periods * amount, *rates)
        for row, amount, *rates in zip(
            account.rows,
            amounts.tolist(),
            average.tolist(),
            marginal.tolist(),
            is_capped.tolist(),
            strict=True,
        )
        if amount
    ]
    return tuple(sorted(rows, key=lambda row: (row.is_capped, -row.marginal_rate)))


DAYS_IN_MONTH = 365.25 / 12
MOST_MORE = 100  # times the present budget


def curve_of(
    campaign: Campaign,
    *,
    more: Decimal | None = None,
    target: Decimal | None = None,
    per_month: bool = False,
    adjusted: bool = False,
) -> BudgetCurve | None:
    """None without results and a plan for money. By default, for a quarter more and its own target."""
    settings, account = campaign.settings, _account(campaign)
    if account is None:
        return None
    if adjusted:
        account = replace(account, model=account.model.adjusted())
    periods = _periods_in_month(settings) if per_month else 1
    present = periods * float(account.amounts.sum())
    step = float(f"{present / 4:.1g}") if more is None else float(more)
    if not 0 < step <= MOST_MORE * present:
        raise Refusal(
            f"The extra budget must be above zero, and at most {MOST_MORE} times the present one.", "more"
        )
    if target is not None and not 1e-9 < target < 1e15:
        raise Refusal("The target must be more than zero, and at most 15 digits long.", "target")
    return budget_curve(
        account, step, target_rate(replace(settings, target=target or settings.target)), periods
    )


def _periods_in_month(settings: Settings) -> float:
    if settings.cadence is Cadence.NUMBER:
        raise Refusal("Numbered periods have no months.", "per")
    return DAYS_IN_MONTH / (7 if settings.cadence is Cadence.WEEK else 1)


def _account(campaign: Campaign) -> Account | None:
    if not campaign.settings.goal.is_money:
        return None
    observed, fitted = fitted_campaign(campaign, load_history(campaign), campaign.settings)
    return (
        account_of(fitted.for_money.model, observed, latest_plan(campaign).plan) if fitted.for_money else None
    )
