"""The method's split becomes amounts that keep the campaign's limits, and are round enough to type."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from app.engine import money
from app.engine.limits import constrain, merit
from app.engine.limits.problem import (
    CHANGE_CAP,
    SMALLEST_AMOUNT,
    Constraint,
    Limits,
    Target,
)
from app.engine.observations import Choice
from app.planner.amounts import BY_HAND_KINDS
from app.planner.estimates import KEPT_DOWN_TO, Estimates, SpendResponse
from app.planner.limits import conflicts_told, constraints_on, platform_minimum
from app.planner.phrases import exactly
from app.planner.rounding import Typed, round_amounts
from app.planner.units import to_units, unit_digits
from app.records.arrays import Flags, Floats, Ints
from app.records.messages import Text, say
from app.records.settings import Method, Settings

# 1 / (1 - elasticity), at a typical 0.75: shares in this power of the marginal returns make those equal.
SURPLUS_POWER = 4
LAST_RESORT = 50  # of merit, below every other row's
ENDS_SOON = 2  # days after the planned period


@dataclass(frozen=True, eq=False)
class Proposal:
    """What the method would give each row."""

    amounts: Floats
    moves: Ints | None  # each a `money.Move`, where the method takes small steps


@dataclass(frozen=True, eq=False)
class Allocated:
    """Arrays are rows."""

    proposal: Proposal  # around any locks, but before the other limits
    units: Ints  # whole trials or minor units
    amounts: Floats  # the same in the budget's own unit
    shares: Floats
    set_by: list[Text]  # the limit that set the amount
    problem: Text
    budget_jumped: bool
    unapplied: tuple[Text, ...]


def allocate_budget(estimates: Estimates, settings: Settings) -> Allocated:
    observed, scale, rows = estimates.observed, 10 ** unit_digits(settings), len(estimates.now)
    # In order of key, so that the order of the ads cannot decide a tie.
    at = sorted(np.flatnonzero(observed.active).tolist(), key=lambda row: observed.rows[row].key)
    budget, total = estimates.pace.budget, to_units(estimates.pace.budget, settings)
    results, open_rows = estimates.results, [observed.rows[row] for row in at]
    found = constraints_on(results.ads, open_rows, settings, total, results.holders)
    floors, smallest = (_floors(estimates, settings) * scale).round(), to_units(settings.min_amount, settings)
    limits = Limits(
        found.constraints,
        now=estimates.now[at] * scale,
        max_change=settings.max_change,
        smallest_amount=np.maximum(floors[at], smallest).astype(np.int64),
        smallest_change=to_units(settings.min_change, settings) if estimates.now.any() else 0,
        waited=_waited(estimates)[at],
    )
    proposal = propose(estimates, {at[row]: units / scale for row, units in _locks(found.constraints)})
    wanted = proposal.amounts[at]
    target = Target(wanted / wanted.sum(), _merit(estimates, proposal, settings)[at], total)
    allocation = constrain(target, limits)
    if settings.takes_small_steps and estimates.now.any():  # a first split stays exactly even
        days = np.array([estimates.pace.period.length if each.is_holder else 1 for each in observed.funding])
        is_judged = (proposal.moves != money.Move.SCALED) & (estimates.now > 0)
        typed = Typed(scale, days[at], observed.is_set[at], is_judged[at])
        allocation = replace(allocation, amounts=round_amounts(allocation, target, limits, typed))

    units, shares = np.zeros(rows, np.int64), np.zeros(rows)
    units[at], shares[at] = allocation.amounts, allocation.shares
    set_by: list[Text] = [""] * rows
    for row, name in zip(at, allocation.set_by, strict=True):
        is_floor = name == SMALLEST_AMOUNT and floors[row] > smallest
        floor = say("limit.lowest_budget", value=exactly(floors[row] / scale, settings)) if is_floor else ""
        set_by[row] = floor or found.names.get(name, "")
    conflicts, now = allocation.conflicts, estimates.now[at].sum()
    return Allocated(
        proposal=proposal,
        units=units,
        amounts=units / scale,
        shares=shares,
        set_by=set_by,
        problem=conflicts_told(conflicts, found.names, observed.rows, budget, now, settings),
        budget_jumped={frozenset(each.names) for each in conflicts} == {frozenset([CHANGE_CAP])},
        unapplied=found.unapplied,
    )


def propose(estimates: Estimates, locks: dict[int, float]) -> Proposal:
    """Small steps are taken around the locked rows, so that no other row moves for one that cannot."""
    free, fixed = estimates.observed.competing, estimates.kept.copy()
    budget, response = float(estimates.pace.budget), estimates.response
    if estimates.assessment:
        return Proposal(fixed + estimates.assessment.shares * (budget - fixed.sum()), None)
    assert isinstance(response, SpendResponse)
    free[list(locks)], fixed[list(locks)] = False, list(locks.values())
    if locks and not (free.any() and fixed.sum() < budget):
        return propose(estimates, {})
    held = _held(estimates, free, budget - fixed.sum())
    free, fixed = free & ~held, fixed + estimates.now * held
    rest = (budget - fixed.sum()) / response.part
    advice = money.advise(response.model, Choice(free, rest, estimates.pace.periods_left))
    return Proposal(fixed + advice.amounts * response.part, advice.moves)


def _held(estimates: Estimates, free: Flags, budget: float) -> Flags:
    """The rows that end soon or take no daily amount, if the others can do with the rest of `budget`."""
    now, funding = estimates.now, estimates.observed.funding
    is_by_hand = np.array([each.kind in BY_HAND_KINDS for each in funding], bool)
    held = free & (now > 0) & (is_by_hand | np.isin(np.arange(len(now)), list(ending_soon(estimates))))
    has_room = (free & ~held).any() and now @ held < budget and KEPT_DOWN_TO * (now @ free) <= budget
    return held & has_room


def ending_soon(estimates: Estimates) -> dict[int, int]:
    """By row, the last day of those that end too soon for a change to pay."""
    period, funding = estimates.pace.period, estimates.observed.funding
    ends = (each.holder.ends_on or 0 if each.holder and period.dated else -1 for each in funding)
    return {at: day for at, day in enumerate(ends) if period.first <= day <= period.last + ENDS_SOON}


def _floors(estimates: Estimates, settings: Settings) -> Floats:
    """Rows: the least that each can run on. A row that already runs on less has shown that it can."""
    observed, now = estimates.observed, estimates.now
    daily = [platform_minimum(*pair, settings) for pair in zip(observed.rows, observed.funding, strict=True)]
    floors = np.maximum(np.array(daily) * estimates.pace.period.length, float(settings.takes_small_steps))
    return np.where(now > 0, np.minimum(floors, now), floors)


def _locks(constraints: Iterable[Constraint]) -> list[tuple[int, float]]:
    return [(each.ads[0], each.low) for each in constraints if len(each.ads) == 1 and each.low == each.high]


def _merit(estimates: Estimates, proposal: Proposal, settings: Settings) -> Floats:
    """Rows: their claim on what a limit frees. An even split stays as even as the limits let it."""
    competing, amounts = estimates.observed.competing, proposal.amounts
    if not estimates.assessment:
        returns = estimates.worth * estimates.response.marginal(amounts)
        claims = np.log(amounts + 1e-9) + SURPLUS_POWER * np.log(returns / (returns.max() or 1) + 1e-9)
    elif settings.method in (Method.EVEN, Method.SPLIT) and amounts[competing].all():
        claims = np.zeros(len(amounts))
    else:
        claims = merit(estimates.assessment.belief)
    return np.where(competing, claims, claims[competing].min() - LAST_RESORT)


def _waited(estimates: Estimates) -> Floats:
    """Rows: the periods since each last ran."""
    ran = estimates.observed.observations.exposure[::-1] > 0
    return np.vstack([ran, np.ones(ran.shape[1], bool)]).argmax(axis=0).astype(float)
