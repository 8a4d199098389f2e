"""What the rows' budgets were, and are now: as set on the platform, or else as last applied.

Amounts here are in the campaign's currency.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from app.planner.activity import WEEK
from app.planner.rows import Row, by_key
from app.records.ads import AdAccount, BudgetHolder, BudgetKind, accounts_of
from app.records.arrays import Flags, Floats
from app.records.plans import Basis, Plan
from app.records.results import Period, Results

Applied = Mapping[Period, Mapping[str, Decimal]]  # what was set for a planned period, by the row's key

DAILY_KINDS = (BudgetKind.DAILY, BudgetKind.UNKNOWN)
# No file or connection sets a daily amount for these.
BY_HAND_KINDS = (BudgetKind.LIFETIME, BudgetKind.SHARED)
MOST_DAYS = 1100  # of history
APPLIED_FOR = 14  # days, after which an applied amount may well have been changed unsaid
# A row that has since spent this many times a known amount, on average, has had it raised.
OVERSPEND = 1.3
SAME_AMOUNT = 0.01  # allows for rounding in another currency


@dataclass(frozen=True)
class Funding:
    """Where a row's money is set."""

    account: AdAccount | None
    holder: BudgetHolder | None  # the one that all its ads share
    is_holder: bool  # whether that pays for this row and no other
    has_budgets_inside: bool

    @property
    def rate(self) -> Decimal:
        return (self.account and self.account.rate) or Decimal(1)

    @property
    def kind(self) -> BudgetKind:
        """Of the row's own budget."""
        return self.holder.kind if self.holder and self.is_holder else BudgetKind.UNKNOWN


@dataclass(frozen=True, eq=False)
class Budgets:
    """NaN is not known."""

    history: Floats  # periods × rows: for the whole period
    lost_share: Floats  # periods × rows
    now: Floats  # rows: for a day
    bases: tuple[Basis, ...]  # rows


def funding_of(
    results: Results, rows: Sequence[Row], holders: Sequence[BudgetHolder | None]
) -> list[Funding]:
    """For each row. `holders` has each ad's."""
    accounts, sizes = accounts_of(results.ads, results.accounts), Counter(map(id, holders))
    found = []
    for row in rows:
        first, *others = {id(holders[ad]): holders[ad] for ad in row.members}.values()
        account, *elsewhere = {id(accounts[ad]): accounts[ad] for ad in row.members}.values()
        holder = None if others else first
        is_holder = holder is not None and sizes[id(holder)] == len(row.members)
        shown = any(
            each and (each.budgets or each.kind is not BudgetKind.UNKNOWN) for each in (first, *others)
        )
        found.append(Funding(None if elsewhere else account, holder, is_holder, bool(others) and shown))
    return found


def budgets_of(
    rows: Sequence[Row],
    funding: Sequence[Funding],
    periods: Sequence[Period],
    spend: Floats,
    applied: Applied,
    previous: Plan | None,
) -> Budgets:
    """`spend` is periods × rows."""
    end = periods[-1].last if periods else 0
    start = max(periods[0].first, end - MOST_DAYS) if periods else 0
    daily, lost = np.full((2, end - start + 2, len(rows)), np.nan)  # days × rows, to the day after the end
    now, known_until, bases = (
        np.full(len(rows), np.nan),
        np.full(len(rows), -np.inf),
        [Basis.USED] * len(rows),
    )

    def days(first: int, last: int) -> slice:
        return slice(max(first - start, 0), max(last - start + 1, 0))

    position = _positions(rows) if applied else {}
    for period in sorted(period for period in applied if period.first <= end):
        at, amounts = _by_position(applied[period], position, period)
        daily[days(period.first, period.last), at] = amounts
        if period.last > end - APPLIED_FOR:
            now[at], known_until[at] = amounts, period.first
    for row in np.flatnonzero(~np.isnan(now)).tolist():
        bases[row] = Basis.APPLIED

    as_applied = daily[:-1].copy()
    for row, each in enumerate(funding):
        if not (each.holder and each.is_holder):
            continue
        for day, share in each.holder.lost_shares:
            lost[days(day, day), row] = share
        for budget in each.holder.budgets if each.kind in DAILY_KINDS else ():
            daily[days(budget.first, budget.last), row] = amount = float(budget.amount * each.rate)
            if budget.last >= known_until[row]:
                now[row], known_until[row], bases[row] = amount, budget.last, Basis.BUDGET

    # A budget may be read before that day's plan is applied. If the next reading agrees, trust the plan.
    np.copyto(daily[:-1], as_applied, where=abs(daily[1:] - as_applied) < SAME_AMOUNT * as_applied)
    if previous and previous.period in applied and previous.period.first > end:
        _undo_applying(now, applied[previous.period], previous, position)
    if periods and not periods[-1].dated and spend[-1] @ (now > 0) > OVERSPEND * np.nansum(now):
        now[:] = daily[:] = np.nan  # they are for a day, and a numbered period is clearly longer
    # A row that is said to have nothing, and still runs, has some other budget.
    now[(now == 0) | _overspent(now, known_until, periods, spend)] = np.nan
    bases = [Basis.USED if np.isnan(amount) else basis for amount, basis in zip(now, bases, strict=True)]
    lengths = np.array([period.length for period in periods])[:, None]
    history = _means(daily, periods, start) * lengths
    return Budgets(
        np.where(spend * history > 0, history, np.nan), _means(lost, periods, start), now, tuple(bases)
    )


def _positions(rows: Sequence[Row]) -> dict[str, int]:
    own = {row.key: at for at, row in enumerate(rows)}
    return {key: own[row.key] for key, row in by_key(rows).items()}


def _by_position(
    amounts: Mapping[str, Decimal], position: dict[str, int], period: Period
) -> tuple[list[int], Floats]:
    """The rows that have an amount for the period, and their amounts for a day."""
    known = {position[key]: float(amount) for key, amount in amounts.items() if key in position}
    return list(known), np.array(list(known.values())) / period.length


def _undo_applying(now: Floats, applied: Mapping[str, Decimal], plan: Plan, position: dict[str, int]) -> None:
    """Start from where the applied plan did, or each new plan for its period would take another step."""
    before = {row.key: row.now for row in plan.rows if row.key in applied}
    at, started_from = _by_position(before, position, plan.period)
    _, were_set = _by_position({key: applied[key] for key in before}, position, plan.period)
    now[at] = np.where(np.isclose(now[at], were_set, rtol=SAME_AMOUNT), started_from, now[at])


def _overspent(now: Floats, known_until: Floats, periods: Sequence[Period], spend: Floats) -> Flags:
    """Rows: whether their last week's spend, since their amount was known, shows that it is out of date."""
    first, last = np.array([(period.first, period.last) for period in periods[-WEEK:]]).reshape(-1, 2).T
    since = first[:, None] > known_until
    return (spend[-WEEK:] * since).sum(0) > OVERSPEND * now * ((last - first + 1) @ since)


def _means(daily: Floats, periods: Sequence[Period], start: int) -> Floats:
    """Periods × rows, from days × rows that begin on day `start`. NaN unless each day is known."""
    means = np.full((len(periods), daily.shape[1]), np.nan)
    for at, period in enumerate(periods):
        if (first := period.first - start) >= 0:
            means[at] = daily[first] if period.length == 1 else daily[first : first + period.length].mean(0)
    return means
