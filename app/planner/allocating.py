"""The method's split becomes amounts that keep the campaign's limits, and are round enough to type."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from app.engine import money
from app.engine.limits import (
    CHANGE_CAP,
    SMALLEST_AMOUNT,
    Allocation,
    Constraint,
    Limits,
    Target,
    change_constraints,
    constrain,
    merit,
)
from app.planner import recent
from app.planner.amounts import to_units, unit_digits
from app.planner.estimates import KEPT_DOWN_TO, Estimates, SpendResponse, choice_for
from app.planner.limits import conflicts_told, constraints_on, platform_minimum, round_amounts, typing_steps
from app.planner.phrases import exactly
from app.records.ads import PER_DOLLAR
from app.records.arrays import Flags, Floats, Ints
from app.records.messages import Text, say
from app.records.settings import Method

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
NOTICEABLE = 0.05  # spend is often this far from its budget, so a smaller change from spend is none
TRIFLE = 0.01  # of an even share

Bounds = tuple[Floats, Floats]  # the least and the most for each row, in the budget's unit


@dataclass(frozen=True, eq=False)
class Allocated:
    """The budget as it was placed. Arrays are rows."""

    wanted: Floats  # by the method; within the limits on single rows, where it takes small steps
    moves: Ints  # each a `money.Move`, where the method takes small steps
    units: Ints  # whole trials or minor units
    amounts: Floats  # the same in the budget's own unit
    directions: Ints  # 1 for a rise, -1 for a fall, and 0 where the difference is too small to act on
    obeyed: Floats  # the amounts that the rows have once the changes are made
    shares: Floats
    constraints: list[Constraint]  # the user's limits, in whole units
    set_by: list[Text]  # the limit that set the amount
    problem: Text
    budget_jumped: bool
    unapplied: tuple[Text, ...]


def allocate(estimates: Estimates) -> Allocated:
    observed, settings, now = estimates.observed, estimates.settings, estimates.now
    scale, total = 10 ** unit_digits(settings), to_units(estimates.pace.budget, settings)
    # In order of key, so that the order of the ads cannot decide a tie.
    at = sorted(np.flatnonzero(observed.active).tolist(), key=lambda row: observed.rows[row].key)
    results, open_rows = observed.results, [observed.rows[row] for row in at]
    found = constraints_on(results.ads, open_rows, settings, total, results.holders)
    constraints = [each._replace(ads=tuple(at[ad] for ad in each.ads)) for each in found.constraints]
    floors, smallest = (_floors(estimates) * scale).round(), to_units(settings.min_amount, settings)
    ran = np.vstack([observed.observations.exposure[::-1] > 0, np.ones(len(now), bool)])  # the latest first
    limits = Limits(
        found.constraints,
        now=now[at] * scale,
        max_change=settings.max_change,
        smallest_amount=np.maximum(floors[at], smallest).astype(np.int64),
        smallest_change=to_units(settings.min_change, settings) if now.any() else 0,
        waited=ran.argmax(axis=0)[at].astype(float),
    )
    wanted, moves = propose(estimates, *_own_bounds(estimates, constraints, scale))
    target, allocation = _placed(wanted[at] * scale, _merit(estimates, wanted)[at], total, limits)
    units, shares = np.zeros(len(now), np.int64), np.zeros(len(now))
    units[at], shares[at] = allocation.amounts, allocation.shares * target.total / total
    if settings.takes_small_steps:
        caps = change_constraints(target, limits, now[at] * scale) if limits.max_change else ()
        limits = replace(limits, constraints=(*limits.constraints, *caps))
        allocation = _with_bounds_named(allocation, limits.constraints, now[at] * scale)
    if settings.takes_small_steps and now.any():  # a first split stays exactly even
        days = np.array([estimates.pace.period.length if each.own else 1 for each in observed.funding])
        is_judged = (moves != money.Move.SCALED) & (now > 0)
        steps = [each[at] for each in typing_steps(units, (now * scale).round(), scale, days, is_judged)]
        is_a_most = target.total < total or (settings.budget_is_guessed and total % scale > 0)
        units[at] = round_amounts(allocation, limits, steps, scale, observed.is_set[at], is_a_most)

    set_by: list[Text] = [""] * len(now)
    for row, name in zip(at, allocation.set_by, strict=True):
        is_floor = name == SMALLEST_AMOUNT and floors[row] > smallest
        floor = say("limit.lowest_budget", value=exactly(floors[row] / scale, settings)) if is_floor else ""
        set_by[row] = floor or found.names.get(name, "")
    directions = _directions(estimates, units / scale, moves)
    return Allocated(
        wanted=wanted,
        moves=moves,
        units=units,
        amounts=units / scale,
        directions=directions,
        obeyed=np.where(directions != 0, units / scale, now),
        shares=shares,
        constraints=constraints,
        set_by=set_by,
        problem=conflicts_told(allocation.conflicts, found.names, estimates),
        budget_jumped={frozenset(each.names) for each in allocation.conflicts} == {frozenset([CHANGE_CAP])},
        unapplied=found.unapplied,
    )


def propose(estimates: Estimates, *limits: Bounds) -> tuple[Floats, Ints]:
    """The method's amounts and moves. Small steps keep the bounds, so that no row moves for one that cannot.

    Bounds that the budget cannot meet are left out here, for `constrain` to settle and to report.
    """
    settings, response, now, kept = estimates.settings, estimates.response, estimates.now, estimates.kept
    free, budget = estimates.observed.competing, float(estimates.pace.budget) - kept.sum()
    if estimates.assessment:
        return kept + estimates.assessment.shares * budget, np.full(len(now), money.Move.HOLDS)
    assert isinstance(response, SpendResponse)
    choice = choice_for(settings, free, budget / response.part, estimates.pace.periods_left)
    holds_spend = settings.budget_is_guessed and estimates.lift <= estimates.observed.lift
    is_a_most = bool(choice.value or choice.target or holds_spend)

    def fits(low: Floats, high: Floats) -> bool:
        return bool(low[free].sum() <= budget + DUST and (is_a_most or budget <= high[free].sum() + DUST))

    def advised(low: Floats, high: Floats) -> tuple[Floats, Ints]:
        bounded = replace(choice, lowest=low / response.part, highest=high / response.part)
        advice = money.advise(response.model, bounded)
        if holds_spend and advice.spend > SAME_SPEND * advice.spend_now > 0:
            advice = money.advise(response.model, replace(bounded, hold_spend=True))
        return kept + advice.amounts * response.part, advice.moves

    low, high = np.zeros(len(now)), np.full(len(now), np.inf)
    for bounds in (*limits, *_cautions(estimates, budget)):
        least, most = np.clip(bounds, low, high)
        if fits(least, most):
            low, high = least, most
    amounts, moves = advised(low, high)
    for _ in range(MOST_ROUNDS if (amounts != now).any() else 0):
        stays = _not_worth_changing(estimates, amounts, budget) & (low <= now) & (now <= high)
        low, high = np.where(stays, now, low), np.where(stays, now, high)
        if (amounts == now)[stays].all() or not fits(low, high):
            break
        amounts, moves = advised(low, high)
    # Only a row that keeps its share merely follows the total.
    keeps_share = np.isclose(amounts * (now @ free), now * (amounts @ free), rtol=SLIGHT)
    return amounts, np.where((moves == money.Move.SCALED) & ~keeps_share, money.Move.GAIN, moves)


def _not_worth_changing(estimates: Estimates, amounts: Floats, budget: float) -> Flags:
    """The running rows whose edits would not repay the time that they take, unless a new total needs them."""
    settings, now, free = estimates.settings, estimates.now, estimates.observed.competing
    total_now, total, worths = float(now @ free), float(amounts @ free), estimates.worths_of(amounts)
    a_dollar = PER_DOLLAR.get(settings.currency, 1) * estimates.pace.period.length
    least = np.clip(a_dollar, *np.multiply(LEAST_WORTH, budget / free.sum()))

    # The best rise and the best cut come first, as each needs the other.
    is_best = np.zeros(len(now), bool)
    is_best[[np.argmax(worths * side) for side in (amounts > now, amounts < now)]] = True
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


def _own_bounds(estimates: Estimates, constraints: Iterable[Constraint], scale: int) -> tuple[Bounds, Bounds]:
    """The limits on single rows, and the change cap, which binds neither a locked row nor an empty one."""
    now, cap = estimates.now, estimates.settings.max_change or 0
    low, high = np.zeros(len(now)), np.full(len(now), np.inf)
    for each in constraints:
        if len(each.ads) == 1:
            (row,) = each.ads
            low[row], high[row] = max(low[row], each.low / scale), min(high[row], each.high / scale)
    step = np.where((now > 0) & (low < high) & (cap > 0), cap * now, np.inf)
    return (np.minimum(low, high), high), (now - step, now + step)


def _cautions(estimates: Estimates, budget: float) -> Iterator[Bounds]:
    """The bounds that rows get whatever the model hopes of them, the most important first."""
    settings, now, free = estimates.settings, estimates.now, estimates.observed.competing
    nothing, bids, rows = np.zeros(len(now)), recent.bid_advice(estimates), np.arange(len(now))
    yield nothing, np.where(recent.newly_idle(estimates), now, np.inf)

    # Rows that end soon stay as they are. So do those that are to try a looser bid target, if nobody has
    # asked for their spare budget to be used.
    to_try = [row for row in bids if bids[row].target and settings.budget_is_guessed]
    held = (recent.ending_soon(estimates) | np.isin(rows, to_try)) & free & (now > 0)
    if (free & ~held).any() and KEPT_DOWN_TO * (now @ free) <= budget:
        yield now * held, np.where(held, now, np.inf)

    # Rows get no more if a bid target or demand holds them back, they have long been dry, or miss the target.
    barred = np.isin(rows, list(bids)) | (recent.underspending(estimates) < AMPLE_ROOM * now)
    barred |= recent.long_dry(estimates)
    if settings.target_moves_money:
        barred |= estimates.missing_target(now)
    yield (
        nothing,
        np.where(barred & (now > 0), now * max(estimates.lift / estimates.observed.lift, 1), np.inf),
    )


def _placed(wanted: Floats, merits: Floats, budget: int, limits: Limits) -> tuple[Target, Allocation]:
    """Keep every limit. What the method leaves unspent stays so, unless a limit needs it."""
    if wanted.sum() < budget - 1:
        fitted = wanted + 1e-9
        for each in limits.constraints:
            inside = list(each.ads)
            # A part that is never quite zero can still be scaled, and still has shares.
            together = fitted[inside].sum()
            fitted[inside] *= max(np.clip(together, each.low, each.high), 1e-12) / together
        # Neither rounding nor a row's smallest amount may take the total below what the rows can run on.
        running = np.maximum(fitted, limits.smallest_amount).sum()
        for total in (ceil(fitted.sum() - 1e-3), ceil(running) + len(wanted)):
            target = Target(fitted / fitted.sum(), merits, min(total, budget))
            if not (allocation := constrain(target, limits)).conflicts:
                return target, allocation
    target = Target((wanted + 1e-9) / (wanted + 1e-9).sum(), merits, budget)
    return target, constrain(target, limits)


def _with_bounds_named(allocation: Allocation, constraints: Iterable[Constraint], now: Floats) -> Allocation:
    """Name the limit that set each amount also where the method itself stopped at it."""
    names, amounts = list(allocation.set_by), allocation.amounts
    for each in constraints:
        row = each.ads[0]
        is_reached = any(bound and abs(amounts[row] - bound) <= 1 for bound in (each.low, each.high))
        if len(each.ads) == 1 and is_reached and abs(amounts[row] - now[row]) > 1:
            names[row] = names[row] or each.name
    return replace(allocation, set_by=names)


def _floors(estimates: Estimates) -> Floats:
    """Rows: the least that each can run on. A row that already runs on less has shown that it can."""
    observed, settings, now = estimates.observed, estimates.settings, estimates.now
    daily = [platform_minimum(*pair, settings) for pair in zip(observed.rows, observed.funding, strict=True)]
    floors = np.maximum(np.array(daily) * estimates.pace.period.length, float(settings.takes_small_steps))
    return np.where(now > 0, np.minimum(floors, now), floors)


def _merit(estimates: Estimates, amounts: Floats) -> Floats:
    """Rows: their claim on what a limit frees. An even split stays as even as the limits let it."""
    competing, response = estimates.observed.competing, estimates.response
    if not estimates.assessment:
        assert isinstance(response, SpendResponse)
        returns = estimates.worth * response.model.marginal_returns(amounts / response.part)
        claims = np.log(amounts + 1e-9) + SURPLUS_POWER * np.log(returns / (returns.max() or 1) + 1e-9)
        if (amounts > estimates.now).any():  # a row that changes anyway takes it without a further edit
            claims -= LAST_RESORT / 2 * (amounts <= estimates.now)
    elif estimates.settings.method in (Method.EVEN, Method.SPLIT) and amounts[competing].all():
        claims = np.zeros(len(amounts))
    else:
        claims = merit(estimates.assessment.belief)
    return np.where(competing, claims, claims[competing].min() - LAST_RESORT)


def _directions(estimates: Estimates, amounts: Floats, moves: Ints) -> Ints:
    """Which way each row moves. Any change to a known budget counts, unless it only follows the total."""
    now, observed = estimates.now, estimates.observed
    trifle = TRIFLE * float(estimates.pace.budget) / observed.active.sum()
    noticeable = np.maximum(NOTICEABLE * now, trifle * (amounts * now > 0))
    changes, least = amounts - now, np.where(observed.is_set & (moves != money.Move.SCALED), 1e-4, noticeable)
    directions = np.sign(changes).astype(np.int64) * (abs(changes) > least)
    # A move within the same total has two ends, however small it is for the larger row.
    way = int(np.sign(directions.sum()))
    if way and not (directions == -way).any() and abs(changes.sum()) < abs(changes @ directions) / 2:
        directions[np.argmin(way * changes)] = -way
    return directions
