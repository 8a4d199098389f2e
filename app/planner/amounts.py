"""What each row is set to: the one reader of the record of budgets, and how a plan's step enters it.

The record is the holders' dated budgets. A row falls back on what it used only where the record is empty,
or where its results have since disproved it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest

import numpy as np

from app import formats
from app.ingest.holders import key_of, one_of_each, overlaid
from app.planner.calendar import WEEK
from app.planner.rows import Row, for_rows, rows_at
from app.records.ads import (
    Ad,
    AdAccount,
    Budget,
    BudgetHolder,
    BudgetKind,
    Level,
    Origin,
    accounts_of,
    holders_of,
    payers_of,
)
from app.records.arrays import Flags, Floats, Ints
from app.records.plans import Basis
from app.records.results import Period, Results, ends_of
from app.records.settings import Settings

DAILY_KINDS = (BudgetKind.DAILY, BudgetKind.SHARED, BudgetKind.UNKNOWN)
MOST_DAYS = 1100  # of history
LONG_BREAK = 15  # days without results, after which the spend before them says nothing of now
APPLIED_FOR = 14  # days, after which an applied amount may well have been changed unsaid
# Platforms spend up to twice a daily budget on one day, but over several they stay below this many times it.
OVERSPEND = 1.3
WHOLE_FROM = 5  # euros: a smaller amount would change too much by being rounded to whole ones
_CENT = Decimal("0.01")


def unit_digits(settings: Settings) -> int:
    """The decimal places of the whole units in which a budget is placed, such as cents or trials."""
    return formats.budget_digits(settings.currency) if settings.goal.is_money else 0


def to_units(amount: Decimal | None, settings: Settings) -> int:
    return round((amount or Decimal(0)).scaleb(unit_digits(settings)))


def from_units(units: int, settings: Settings) -> Decimal:
    return Decimal(units).scaleb(-unit_digits(settings))


def rounded(amount: float | Decimal, settings: Settings) -> Decimal:
    """To the nearest whole unit."""
    return from_units(to_units(Decimal(amount), settings), settings)


@dataclass(frozen=True)
class Funding:
    """Where a row's money is set, and the row's record."""

    account: AdAccount | None
    holder: BudgetHolder | None  # the one that all its ads share
    own: BudgetHolder | None  # the same, if it pays for this row and no other
    noted: BudgetHolder | None  # what was applied to it while it had no budget on a platform
    counts_money: bool
    has_budgets_inside: bool = False
    parts: tuple["Funding", ...] = ()  # the several holders that pay for this row and no other

    @property
    def rate(self) -> Decimal:
        return (self.account and self.account.rate) or Decimal(1)

    @property
    def is_daily(self) -> bool:
        """Whether the row's amount is known to be the daily budget of its own holder."""
        return bool(self.counts_money and self.own and self.own.kind in DAILY_KINDS and _is_shown(self.own))

    @cached_property
    def budgets(self) -> tuple[Budget, ...]:
        """The row's record, for a day and in the campaign's unit."""
        own = self.own.budgets if self.own and self.is_daily else ()
        if self.rate != 1:
            own = tuple(budget.times(self.rate) for budget in own)
        return overlaid(self.noted.budgets, own) if self.noted else own


@dataclass(frozen=True, eq=False)
class Amounts:
    """What the record says of each row. NaN is not known, and zero is an amount."""

    history: Floats  # periods × rows: for the whole period
    lost_share: Floats  # periods × rows
    now: Floats  # rows: for a day
    start: Floats  # rows: the same, before any step that was taken for the coming period
    bases: tuple[Basis, ...]  # rows: where `now` comes from
    is_stepped: Flags  # rows: a plan for the coming period has been applied to it
    is_current: Flags  # rows: `now` is known of a day after the results


def funding_of(results: Results, rows: Sequence[Row], settings: Settings) -> list[Funding]:
    payers, accounts = payers_of(results.ads, results.holders), accounts_of(results.ads, results.accounts)
    sizes, is_money, unit = Counter(map(id, payers)), settings.goal.is_money, _unit(settings)
    notes = for_rows(
        rows, {each.row_key: each for each in results.holders if each.row_key and each.unit == unit}
    )
    found = []
    for row, noted in zip(rows, notes, strict=True):
        inside = {id(payers[ad]): (payers[ad], accounts[ad]) for ad in row.members}
        (first, account), *others = inside.values()
        is_whole = id(None) not in inside and sum(sizes[payer] for payer in inside) == len(row.members)
        if any(accounts[ad] is not account for ad in row.members):
            account = None
        if others:
            parts = tuple(
                Funding(home, each, each, None, is_money) for each, home in inside.values() if is_whole
            )
            shown = any(each and _is_shown(each) for each, _ in inside.values())
            found.append(Funding(account, None, None, noted, is_money, shown, parts))
        elif is_whole:
            found.append(Funding(account, first, first, noted, is_money))
        else:
            found.append(
                Funding(account, first, None, None if _is_superseded(noted, first) else noted, is_money)
            )
    return found


def _is_superseded(noted: BudgetHolder | None, holder: BudgetHolder | None) -> bool:
    """Whether the budget that a row shares with others has been changed since the row was last set."""
    if not (noted and noted.budgets and holder):
        return False
    # A change that was ticked may be read only the next morning.
    day = noted.budgets[-1].last
    since = (each for each in holder.budgets if each.last > day or (each.last == day and each.planned_for))
    return len({each.amount for each in since}) > 1


def _is_shown(holder: BudgetHolder) -> bool:
    """Whether the results show this holder. A report without budgets only guesses where they are set."""
    return bool(holder.budgets) or holder.kind is not BudgetKind.UNKNOWN


def _unit(settings: Settings) -> str:
    return "" if settings.goal.is_money else settings.unit


def amounts_of(funding: Sequence[Funding], periods: Sequence[Period], used: Floats) -> Amounts:
    """Read each row's record against what it `used`, which is periods × rows."""
    end = periods[-1].last if periods else 0
    first_day = max(periods[0].first, end - MOST_DAYS) if periods else 0
    bounds = ends_of(periods)
    lengths = bounds[:, 1:] - bounds[:, :1] + 1
    history, lost_share = np.full((2, *used.shape), np.nan)
    now, start = np.full((2, len(funding)), np.nan)
    is_stepped, is_current = np.zeros((2, len(funding)), bool)
    bases = [Basis.USED] * len(funding)
    for row, each in enumerate(funding):
        if each.own and each.own.lost_shares:
            shares = ((day, day, share) for day, share in each.own.lost_shares)
            lost_share[:, row] = _means(shares, bounds, first_day)
        if not (budgets := _with_sum_of_parts(each)):
            continue
        latest, step = budgets[-1], _step(budgets, end)
        settled = [each for each in budgets if not step or each.first < step.first]
        stands = not (settled and _is_disproved(settled[-1], bounds, used[:, row]))
        history[:, row] = _means(_in_force(settled, stands), bounds, first_day)
        before = _before_step(budgets, end)
        if before is not None and (stands or before != settled[-1].amount):
            start[row] = before
        if stands or step:
            now[row], is_stepped[row], is_current[row] = latest.amount, bool(step), latest.last > end
            bases[row] = Basis.APPLIED if latest.origin is Origin.TICKED else Basis.BUDGET
    history *= lengths
    if periods and not periods[-1].dated and used[-1] @ (start > 0) > 2 * np.nansum(start):
        # The budgets are for a day, and a numbered period is clearly longer.
        is_read = np.array([basis is Basis.BUDGET for basis in bases], bool)
        now[is_read] = start[is_read] = history[:, is_read] = np.nan
        bases = [Basis.USED if basis is Basis.BUDGET else basis for basis in bases]
    return Amounts(history, lost_share, now, start, tuple(bases), is_stepped, is_current)


def _step(budgets: Sequence[Budget], end: int) -> Budget | None:
    """The first entry that a plan for the days after `end` made."""
    later = (each for each in budgets if each.planned_for is not None and each.planned_for > end)
    return next(later, None)


def _before_step(budgets: Sequence[Budget], end: int) -> Decimal | None:
    step = _step(budgets, end)
    return step.before if step else budgets[-1].amount


def _with_sum_of_parts(funding: Funding) -> tuple[Budget, ...]:
    """The row's record, ending in the sum of its budgets if all that run are known and that is newer."""
    running = [part.budgets for part in funding.parts if part.holder and not part.holder.delivery.is_off]
    if not (running and all(running)):
        return funding.budgets
    day = max(budgets[-1].last for budgets in running)
    if funding.budgets and funding.budgets[-1].last >= day:
        return funding.budgets
    total = sum((budgets[-1].amount for budgets in running), Decimal(0))
    return (*funding.budgets, Budget(day, day, total))


def _is_disproved(budget: Budget, bounds: Ints, used: Floats) -> bool:
    """Whether what the row used in its last week shows that the amount has been changed unsaid."""
    if not len(used):
        return False
    end, amount = bounds[-1, 1], float(budget.amount)
    if not amount and budget.origin is Origin.FILE:  # a file shows zero for a budget that is set elsewhere
        return bool(used[bounds[:, 1] >= budget.last].any())
    since = (bounds[:, 1] > max(budget.last, end - WEEK)).nonzero()[0]
    if not len(since):
        return False
    spent, expected = used[since].sum(), amount * (bounds[since, 1] - bounds[since, 0] + 1).sum()
    # On the day of a change, the earlier amount is spent until it is made.
    leeway = max(amount, float(budget.before or 0) * (bounds[since[0], 0] <= budget.last))
    if spent > OVERSPEND * expected + leeway:
        return True
    later = bounds[bounds[:, 1] >= budget.last]
    has_rested = (np.r_[later[:, 0], end] - np.r_[budget.last, later[:, 1]]).max() > LONG_BREAK
    is_old = budget.origin is Origin.TICKED and budget.last <= end - APPLIED_FOR
    return bool((is_old or has_rested) and spent * OVERSPEND < expected)


def _in_force(budgets: Sequence[Budget], last_stands: bool) -> Iterator[tuple[int, int, float]]:
    """Yield each entry's first day, last day and amount. One that was set here outlasts its own day."""
    for budget, following in zip_longest(budgets, budgets[1:]):
        stays = budget.origin not in (Origin.FILE, Origin.PLATFORM) and (following or last_stands)
        last = budget.last + (APPLIED_FOR if stays else 0)
        yield budget.first, min(last, following.first - 1) if following else last, float(budget.amount)


def _means(spans: Iterator[tuple[int, int, float]], bounds: Ints, first_day: int) -> Floats:
    """For each period, the mean of its days' values. NaN unless each day has one."""
    if not len(bounds):
        return np.zeros(0)
    daily = np.full(bounds[-1, 1] - first_day + 1, np.nan)
    for first, last, value in spans:
        daily[max(first - first_day, 0) : max(last - first_day + 1, 0)] = value
    first, last = (bounds - first_day).clip(0).T
    means = daily[first]
    for at in np.flatnonzero(last > first):
        means[at] = daily[first[at] : last[at] + 1].mean()
    return np.where(bounds[:, 0] < first_day, np.nan, means)


def with_applied(
    results: Results,
    rows: Sequence[Row],
    settings: Settings,
    period: Period,
    amounts: Mapping[str, Decimal | None],
    origin: Origin = Origin.TICKED,
    is_coming: bool = True,
    had: Mapping[str, Decimal] | None = None,
) -> tuple[BudgetHolder, ...]:
    """The holders once a plan's rows are set to these amounts for its period. None takes a step back.

    `is_coming` says that the period has no results yet, so that the amounts are the newest that are known.
    `had` is what rows were set to when the plan was made, and so must be again once its step is taken back.
    """
    holders = {key_of(holder): holder for holder in results.holders}
    of_ads = holders_of(results.ads, results.holders)
    given = for_rows(rows, {key: (amount, (had or {}).get(key)) for key, amount in amounts.items()})
    for row, funding, wanted in zip(rows, funding_of(results, rows, settings), given, strict=True):
        if not wanted:
            continue
        (amount, was), record = wanted, _with_sum_of_parts(funding)
        noted = funding.noted or BudgetHolder(row.level, Ad(""), row_key=row.key, unit=_unit(settings))
        own = [holder for ad in row.members if (holder := of_ads[ad])] if funding.is_daily else []
        if amount is None and was is not None:
            left = without_step(record, period.first)
            amount = None if left and abs(left[-1].amount * period.length - was) < _CENT else was
        for holder in (*own, noted) if amount is None else own or [noted]:
            if amount is None:
                budgets = without_step(holder.budgets, period.first)
            else:
                step = step_to(amount / period.length, record, period, origin, is_coming)
                budgets = overlaid(holder.budgets, [step.times(1 / funding.rate if own else Decimal(1))])
            holders[key_of(holder)] = replace(holder, budgets=budgets)
    return tuple(holder for holder in holders.values() if holder.budgets or not holder.row_key)


def after_merge(
    results: Results, kept: int, merged: int, settings: Settings, is_added: bool
) -> list[BudgetHolder]:
    """The holders once the ads at these positions are one.

    An ad that went on under another name keeps its latest amount. Two that ran side by side have the sum
    of theirs, if both are known.
    """
    ads, holders = [results.ads[kept], results.ads[merged]], results.holders
    key, keys = str(ads[0].id), {str(ad.id) for ad in ads}
    if not is_added:
        return one_of_each(replace(each, row_key=key) if each.row_key in keys else each for each in holders)
    own = [each for each in holders_of(ads, holders) if each and each.level is Level.AD]
    others = [each for each in holders if each.row_key not in keys and each not in own]
    rows = rows_at(results.ads, Level.AD)
    fundings = funding_of(results, [rows[kept], rows[merged]], settings)
    if not all(each.budgets for each in fundings):
        return others
    earlier, later = latest = sorted((each.budgets[-1] for each in fundings), key=lambda each: each.last)
    total = Budget(max(earlier.first, later.first), later.last, earlier.amount + later.amount, later.origin)
    if later.planned_for:  # a second plan for that day must take no further step
        befores = (
            each.before if each.planned_for == later.planned_for and each.before is not None else each.amount
            for each in latest
        )
        total = replace(total, planned_for=later.planned_for, before=sum(befores, Decimal(0)))
    return [*others, BudgetHolder(Level.AD, Ad(""), budgets=(total,), row_key=key, unit=_unit(settings))]


def step_to(
    amount: Decimal, record: Sequence[Budget], period: Period, origin: Origin, is_coming: bool = True
) -> Budget:
    """The entry by which a plan for `period` sets a daily amount."""
    earlier = record if is_coming else [each for each in record if each.first <= period.first]
    day = max(period.first, earlier[-1].last) if earlier and is_coming else period.first
    return Budget(
        day, day, amount, origin, period.first, _before_step(earlier, period.first - 1) if earlier else None
    )


def without_step(budgets: Sequence[Budget], planned_for: int) -> tuple[Budget, ...]:
    """The record without what was ticked for that plan. What has since been read on a platform stays."""
    ticks = [each for each in budgets if each.planned_for == planned_for and each.origin is Origin.TICKED]
    kept = tuple(each for each in budgets if each not in ticks)
    if not ticks or (before := ticks[0].before) is None:
        return kept
    earlier = [each for each in kept if each.first < ticks[0].first]
    if earlier and earlier[-1].amount == before:
        return kept
    return overlaid(kept, [Budget(ticks[0].first, ticks[0].first, before, Origin.TYPED)])
