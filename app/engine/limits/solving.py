"""The best split that keeps every limit, or the conflict that shows there is none."""

from dataclasses import replace
from math import ceil, floor, inf

import numpy as np

from app.engine.limits import search, thresholds
from app.engine.limits.filling import fill
from app.engine.limits.nesting import HIGH, LOW, Nest, nest
from app.engine.limits.problem import (
    SMALLEST_AMOUNT,
    SMALLEST_CHANGE,
    Constraint,
    Infeasible,
    Limits,
    Split,
    Target,
)
from app.engine.limits.thresholds import DUST
from app.records.arrays import Ints

MOST_HOLDING_ROUNDS = 20  # holding some ads still can leave others with a change that is too small


def solve(target: Target, limits: Limits) -> tuple[Split, list[str]]:
    """The split, and for each ad the limit that set its amount. Raises a `Infeasible`.

    Bounds are rounded inwards, unless only that stands in the way: four quarters of 101 still hold.
    """
    inwards = tuple(map(_inwards, limits.constraints))
    try:
        return _solve_whole(target, replace(limits, constraints=inwards))
    except Infeasible:
        if (outwards := tuple(map(_outwards, limits.constraints))) == inwards:
            raise
        return _solve_whole(target, replace(limits, constraints=outwards))


def _inwards(constraint: Constraint) -> Constraint:
    low, high = ceil(constraint.low - DUST), floor(constraint.high + DUST) if constraint.high < inf else inf
    return Constraint(constraint.name, constraint.ads, low, high) if low <= high else _outwards(constraint)


def _outwards(constraint: Constraint) -> Constraint:
    high = ceil(constraint.high - DUST) if constraint.high < inf else inf
    return Constraint(constraint.name, constraint.ads, floor(constraint.low + DUST), high)


def _solve_whole(target: Target, limits: Limits) -> tuple[Split, list[str]]:
    within = nest(limits.constraints, len(target.shares), target.total)
    within.check()
    loose = _best_within(target, limits, within)
    kept = loose and _without_small_amounts(target, limits, within, loose)
    if loose is None or kept is None:
        raise search.conflict_among(target, limits.constraints)
    if np.any(limits.smallest_amount):
        within = thresholds.running_or_not(within, kept.amounts > 0, limits.smallest_amount)
    final = _without_small_changes(target, limits, within, kept)
    return final, _set_by(target, limits, loose, kept, final)


def _best_within(target: Target, limits: Limits, within: Nest) -> Split | None:
    """By filling the nest or, if that breaks a constraint that crosses it, by searching."""
    split = fill(target, within)
    if search.keeps(split.amounts, within.crossing):
        return split
    own = (Constraint("", (ad,), low, high) for ad, (low, high) in enumerate(within.bounds.T.tolist()))
    shared = (constraint for constraint in limits.constraints if len(constraint.ads) > 1)
    return _as_split(search.nearest(target, (*own, *shared)))


def _without_small_amounts(target: Target, limits: Limits, within: Nest, split: Split) -> Split | None:
    if search.keeps(split.amounts, (), limits.smallest_amount):
        return split
    turns = thresholds.taking_turns(target, limits, within, split)
    found = _best_within(target, limits, turns) if turns else None
    return found or _as_split(search.nearest(target, limits.constraints, limits.smallest_amount))


def _as_split(amounts: Ints | None) -> Split | None:
    return None if amounts is None else Split(amounts.astype(float), amounts)


def _without_small_changes(target: Target, limits: Limits, within: Nest, split: Split) -> Split:
    if limits.now is None or not limits.smallest_change:
        return split
    now = limits.now.round()
    for _ in range(MOST_HOLDING_ROUNDS):
        change = np.abs(split.amounts - now)
        small = (change < limits.smallest_change) & (within.bounds[LOW] <= now) & (now <= within.bounds[HIGH])
        order = np.argsort(change, kind="stable")
        held = thresholds.holding_still(within, now, order[small[order]])
        if np.array_equal(held.bounds, within.bounds):
            break
        if (still := _best_within(target, limits, held)) is None:
            break
        within, split = held, still
    return split


def _set_by(target: Target, limits: Limits, loose: Split, kept: Split, final: Split) -> list[str]:
    """`loose` knew only the constraints, and `kept` the smallest amount too. The narrowest one is named."""
    amounts, wanted = final.amounts.tolist(), (target.shares * target.total).tolist()
    names = [""] * len(amounts)
    for constraint in sorted(limits.constraints, key=lambda constraint: -len(constraint.ads)):
        got = sum(amounts[ad] for ad in constraint.ads)
        moved = abs(got - sum(wanted[ad] for ad in constraint.ads)) >= 1
        if constraint.low == constraint.high or (
            moved and (got == constraint.high or got == constraint.low > 0)
        ):
            for ad in constraint.ads:
                names[ad] = constraint.name
    too_small = (loose.amounts > 0) & (loose.amounts < limits.smallest_amount)
    for ad in np.flatnonzero(too_small & (final.amounts <= limits.smallest_amount)).tolist():
        names[ad] = SMALLEST_AMOUNT
    if limits.now is not None:
        held = (final.amounts != kept.amounts) & (final.amounts == limits.now.round())
        for ad in np.flatnonzero(held).tolist():
            names[ad] = SMALLEST_CHANGE
    return names
