"""The method's split becomes amounts that keep the campaign's limits, and are round enough to type."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from app.engine import money
from app.engine.limits import constrain, merit
from app.engine.limits.nesting import CHANGE_CAP, SMALLEST_AMOUNT, Allocation, Constraint, Limits, Target
from app.engine.limits.solving import change_constraints
from app.planner import bidding, recent
from app.planner.bidding import held_by_target
from app.planner.estimates import KEPT_DOWN_TO, Estimates, SpendResponse, choice_for, worths_of
from app.planner.limits import conflicts_told, constraints_on, platform_minimum
from app.planner.phrases import exactly
from app.planner.rounding import Typed, round_amounts, to_units, unit_digits
from app.records.ads import PER_DOLLAR
from app.records.arrays import Flags, Floats, Ints
from app.records.messages import Text, say
from app.records.settings import Method, Settings

# 1 / (1 - elasticity), at a typical 0.75: shares in this power of the marginal returns make those equal.
SURPLUS_POWER = 4
LAST_RESORT = 50  # of merit, below every other row's
SAME_SPEND = 1.01  # times what is spent now: a rise that no bill would show
SLIGHT = 0.05  # of an amount or a budget
LEAST_WORTH = (0.003, 0.05)  # of an even share: an edit must be worth a dollar a day, kept within these
# Past a few edits, each must be worth this part of an even share, as if there were at least so many rows.
FEW_EDITS, FURTHER_WORTH, USUAL_ROWS = 3, 0.125, 25
LEAST_RETURN = 0.02  # of the money that an edit moves
AMPLE_ROOM = 0.7  # of its budget: a row that spends less has no use for more
MOST_ROUNDS = 3  # of holding rows, since that leaves less for the other edits to gain
DUST = 1e-6
ENDS_SOON = 2  # days after the planned period


@dataclass(frozen=True, eq=False)
class Proposal:
    """What the method would give each row."""

    amounts: Floats
    moves: Ints | None  # each a `money.Move`, where the method takes small steps


@dataclass(frozen=True, eq=False)
class Allocated:
    """Arrays are rows."""

    proposal: Proposal  # within the limits on single rows, where the method takes small steps
    units: Ints  # whole trials or minor units
    amounts: Floats  # the same in the budget's own unit
    shares: Floats
    set_by: list[Text]  # the limit that set the amount
    problem: Text
    budget_jumped: bool
    unapplied: tuple[Text, ...]


class Bounds(NamedTuple):
    """The least and the most for each row, in the budget's unit."""

    low: Floats
    high: Floats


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
    own = _own_bounds(found.constraints, at, rows, scale)
    proposal = propose(estimates, settings, own, _capped(estimates, settings, own))
    merits = _merit(estimates, proposal, settings)[at]
    target, allocation = _placed(proposal.amounts[at] * scale, merits, total, limits)
    if settings.takes_small_steps:
        allocation = replace(allocation, set_by=_naming_bounds(allocation, limits, target))
    amounts = allocation.amounts
    if settings.takes_small_steps and estimates.now.any():  # a first split stays exactly even
        days = np.array([estimates.pace.period.length if each.is_holder else 1 for each in observed.funding])
        is_judged = (proposal.moves != money.Move.SCALED) & (estimates.now > 0)
        is_a_most = target.total < total or (settings.budget_is_guessed and total % scale > 0)
        typed = Typed(scale, days[at], observed.is_set[at], is_judged[at], is_a_most)
        amounts = round_amounts(allocation, target, limits, typed)

    units, shares = np.zeros(rows, np.int64), np.zeros(rows)
    units[at], shares[at] = amounts, allocation.shares * target.total / total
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


def propose(estimates: Estimates, settings: Settings, *limits: Bounds) -> Proposal:
    """The method's amounts. Small steps are taken within bounds, so that no row moves for one that cannot.

    Bounds that the budget cannot meet are left out here, for `constrain` to settle and to report.
    """
    free, kept, response = estimates.observed.competing, estimates.kept, estimates.response
    budget = float(estimates.pace.budget) - kept.sum()
    if estimates.assessment:
        return Proposal(kept + estimates.assessment.shares * budget, None)
    assert isinstance(response, SpendResponse)
    choice = choice_for(settings, free, budget / response.part, estimates.pace.periods_left)
    holds_spend = settings.budget_is_guessed and estimates.lift <= estimates.observed.lift
    is_a_most = bool(choice.value or choice.target or holds_spend)

    def fits(low: Floats, high: Floats) -> bool:
        return bool(low[free].sum() <= budget + DUST and (is_a_most or budget <= high[free].sum() + DUST))

    low, high = np.zeros(len(free)), np.full(len(free), np.inf)
    idle = Bounds(low, np.where(recent.newly_idle(estimates), estimates.now, np.inf))
    for bounds in (*limits, idle, _held(estimates, budget, settings), _without_rises(estimates, settings)):
        if fits(least := np.clip(bounds.low, low, high), most := np.clip(bounds.high, low, high)):
            low, high = least, most

    def advised(low: Floats, high: Floats) -> Proposal:
        bounded = replace(choice, lowest=low / response.part, highest=high / response.part)
        advice = money.advise(response.model, bounded)
        if holds_spend and advice.spend > SAME_SPEND * advice.spend_now > 0:
            advice = money.advise(response.model, replace(bounded, hold_spend=True))
        amounts, now = kept + advice.amounts * response.part, estimates.now
        # Only a row that keeps its share merely follows the total.
        keeps_share = np.isclose(amounts * (now @ free), now * (amounts @ free), rtol=SLIGHT)
        is_chosen = (advice.moves == money.Move.SCALED) & ~keeps_share
        return Proposal(amounts, np.where(is_chosen, money.Move.GAIN, advice.moves))

    proposal = advised(low, high)
    for _ in range(MOST_ROUNDS if (proposal.amounts != estimates.now).any() else 0):
        stays = _not_worth_changing(estimates, proposal.amounts, budget, settings)
        stays &= (low <= estimates.now) & (estimates.now <= high)
        least, most = np.where(stays, estimates.now, low), np.where(stays, estimates.now, high)
        if (proposal.amounts == estimates.now)[stays].all() or not fits(least, most):
            break
        low, high, proposal = least, most, advised(least, most)
    return proposal


def _not_worth_changing(estimates: Estimates, amounts: Floats, budget: float, settings: Settings) -> Flags:
    """The running rows whose edits would not repay the time that they take, unless a new total needs them."""
    now, free = estimates.now, estimates.observed.competing
    total_now, total = float(now @ free), float(amounts @ free)
    worths = worths_of(estimates, amounts, settings)
    a_dollar = PER_DOLLAR.get(settings.currency, 1) * estimates.pace.period.length
    least = np.clip(a_dollar, *np.multiply(LEAST_WORTH, budget / free.sum()))

    # The best rise and the best cut come first, as each needs the other.
    is_best = np.isin(
        np.arange(len(now)), [np.argmax(worths * side) for side in (amounts > now, amounts < now)]
    )
    is_further = np.argsort(np.lexsort((-worths, ~is_best))) >= FEW_EDITS
    has_aim = settings.value or (settings.target and settings.target_moves_money)
    if has_aim and SAME_SPEND * total < min(total_now, budget):
        is_further &= amounts >= now  # every cut that saves money counts
    further = is_further * FURTHER_WORTH * budget / max(free.sum(), USUAL_ROWS)
    is_plain_waste = recent.long_dry(estimates) & (amounts < now)
    least = np.maximum(least, np.maximum(further, LEAST_RETURN * abs(amounts - now)) * ~is_plain_waste)

    is_trifle = free & (now > 0) & (worths < least)
    if total - total_now > SLIGHT * budget:
        return is_trifle & (amounts < now)
    if total_now > (1 + SLIGHT) * budget:
        return is_trifle & (amounts > now)
    if not np.isclose(total_now, budget) and not (free & ~is_trifle).any():
        is_trifle[np.argmax((amounts - now) * (budget - total_now))] = False  # it makes up the total
    return is_trifle


def _own_bounds(constraints: Iterable[Constraint], at: list[int], rows: int, scale: int) -> Bounds:
    """The limits on single rows. `at` has the position of each row that the constraints number."""
    low, high = np.zeros(rows), np.full(rows, np.inf)
    for each in constraints:
        if len(each.ads) == 1:
            row = at[each.ads[0]]
            low[row], high[row] = max(low[row], each.low / scale), min(high[row], each.high / scale)
    return Bounds(np.minimum(low, high), high)


def _capped(estimates: Estimates, settings: Settings, own: Bounds) -> Bounds:
    """The change cap, which binds neither a locked row nor one that has nothing."""
    now, is_bound = estimates.now, (estimates.now > 0) & (own.low < own.high) & bool(settings.max_change)
    step = (settings.max_change or 0) * now
    return Bounds(np.where(is_bound, now - step, 0), np.where(is_bound, now + step, np.inf))


def _held(estimates: Estimates, budget: float, settings: Settings) -> Bounds:
    """Rows that end soon stay as they are, unless they are all there is or `budget` is cut.

    So do rows that are to try a looser bid target, if nobody has asked for their spare budget to be used.
    """
    now, free = estimates.now, estimates.observed.competing
    bids = bidding.bid_advice(estimates, settings) if settings.budget_is_guessed else {}
    held = np.isin(np.arange(len(now)), [*ending_soon(estimates), *(row for row in bids if bids[row].target)])
    held &= free & (now > 0)
    held &= (free & ~held).any() and KEPT_DOWN_TO * (now @ free) <= budget
    return Bounds(now * held, np.where(held, now, np.inf))


def _without_rises(estimates: Estimates, settings: Settings) -> Bounds:
    """Some rows get no more, whatever the model hopes of them, unless the budget has nowhere else to go.

    They are held back by a bid target or by demand, have long brought nothing, or miss the target.
    """
    now = estimates.now
    barred = held_by_target(estimates) | recent.long_dry(estimates)
    barred |= recent.underspends(estimates) & (recent.usual_spend(estimates) < AMPLE_ROOM * now)
    if settings.target_moves_money:
        barred |= estimates.missing_target(now, settings)
    with_demand = now * max(estimates.lift / estimates.observed.lift, 1)
    return Bounds(np.zeros(len(now)), np.where(barred & (now > 0), with_demand, np.inf))


def _placed(wanted: Floats, merits: Floats, budget: int, limits: Limits) -> tuple[Target, Allocation]:
    """Keep every limit. What the method leaves unspent stays so, unless a limit needs it."""
    if wanted.sum() < budget - 1:
        fitted = wanted + 1e-9
        for each in limits.constraints:
            inside = list(each.ads)
            fitted[inside] *= np.clip(fitted[inside].sum(), each.low, each.high) / fitted[inside].sum()
        # Neither rounding nor a row's smallest amount may take the total below what the rows can run on.
        target = Target(fitted / fitted.sum(), merits, min(ceil(fitted.sum() - 1e-3), budget))
        if not (allocation := constrain(target, limits)).conflicts:
            return target, allocation
        running = np.maximum(fitted, limits.smallest_amount).sum()
        target = replace(target, total=min(ceil(running) + len(wanted), budget))
        if not (allocation := constrain(target, limits)).conflicts:
            return target, allocation
    target = Target((wanted + 1e-9) / (wanted + 1e-9).sum(), merits, budget)
    return target, constrain(target, limits)


def _naming_bounds(allocation: Allocation, limits: Limits, target: Target) -> list[str]:
    """The limit that set each amount, also where the method itself stopped at it."""
    names, amounts, now = list(allocation.set_by), allocation.amounts, limits.now
    assert now is not None
    caps = change_constraints(target, limits, now) if limits.max_change else ()
    for each in (*limits.constraints, *caps):
        row = each.ads[0]
        is_reached = any(bound and abs(amounts[row] - bound) <= 1 for bound in (each.low, each.high))
        if len(each.ads) == 1 and is_reached and abs(amounts[row] - now[row]) > 1:
            names[row] = names[row] or each.name
    return names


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


def _merit(estimates: Estimates, proposal: Proposal, settings: Settings) -> Floats:
    """Rows: their claim on what a limit frees. An even split stays as even as the limits let it."""
    competing, amounts = estimates.observed.competing, proposal.amounts
    if not estimates.assessment:
        returns = estimates.worth * estimates.response.marginal(amounts)
        claims = np.log(amounts + 1e-9) + SURPLUS_POWER * np.log(returns / (returns.max() or 1) + 1e-9)
        if (amounts > estimates.now).any():  # a row that changes anyway takes it without a further edit
            claims -= LAST_RESORT / 2 * (amounts <= estimates.now)
    elif settings.method in (Method.EVEN, Method.SPLIT) and amounts[competing].all():
        claims = np.zeros(len(amounts))
    else:
        claims = merit(estimates.assessment.belief)
    return np.where(competing, claims, claims[competing].min() - LAST_RESORT)


def _waited(estimates: Estimates) -> Floats:
    """Rows: the periods since each last ran."""
    ran = estimates.observed.observations.exposure[::-1] > 0
    return np.vstack([ran, np.ones(ran.shape[1], bool)]).argmax(axis=0).astype(float)
