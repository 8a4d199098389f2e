"""From a method's shares to whole amounts that keep every limit and add up exactly."""

from bisect import bisect_left
from dataclasses import replace
from math import floor

import numpy as np

from app.engine.assessment import Belief
from app.engine.limits.nesting import (
    SMALLEST_AMOUNT,
    Allocation,
    Constraint,
    Infeasible,
    Limits,
    Split,
    Target,
)
from app.engine.limits.solving import change_constraints, solve
from app.records.arrays import Floats

# On the log scale. Ads with rates about this close share what a limit frees; otherwise the best takes it.
CLOSE_RATES = 0.03
FINE_UNITS = 10**9  # for callers that want shares, not amounts
RELAXATION_STEPS = 2**20  # minimums that conflict are lowered by a multiple of one over this


def merit(belief: Belief) -> Floats:
    """With diminishing returns, sharing by exp(merit) makes the last unit worth the same to every ad."""
    log_return = belief.log_rate + belief.log_rate_sd**2 / 2 + np.log(belief.elasticity)
    return log_return / max(1 - float(belief.elasticity.mean()), CLOSE_RATES)


def constrain(target: Target, limits: Limits) -> Allocation:
    """The best split that keeps every limit. Where there is none, limits give way and it says which."""
    if limits.max_change is None or limits.now is None or not limits.now.any():
        return _allocation(target, *_relaxed(target, limits)[1:])
    try:
        return _allocation(target, *solve(target, _capped(target, limits, limits.now)), [])
    except Infeasible as cap_conflict:
        # The cap is then measured from the split most like last period's that the other limits allow.
        same = Target(limits.now / limits.now.sum(), np.log(limits.now + 1e-9), target.total)
        eased, start, _, conflicts = _relaxed(same, replace(limits, smallest_change=0))
        eased = replace(eased, smallest_change=limits.smallest_change)
        room = replace(target, total=int(start.amounts.sum()))
        _, split, set_by, more = _relaxed(room, _capped(room, eased, start.amounts.astype(float)))
        return _allocation(target, split, set_by, (conflicts or [cap_conflict]) + more)


def limited_shares(
    shares: Floats,
    merit: Floats,
    *,
    last: Floats | None = None,
    max_change: float | None = None,
    min_share: Floats | float = 0.0,
    max_share: Floats | float = 1.0,
) -> Floats:
    """`constrain` for simulations. All arrays are over the active ads; `last` holds last period's shares."""
    low, high, _ = np.broadcast_arrays(min_share * FINE_UNITS, max_share * FINE_UNITS, shares)
    bounded = np.flatnonzero((low > 0) | (high < FINE_UNITS)).tolist()
    constraints = tuple(Constraint("share", (ad,), low[ad], high[ad]) for ad in bounded)
    now = None if last is None else last * FINE_UNITS
    return constrain(Target(shares, merit, FINE_UNITS), Limits(constraints, now, max_change)).shares


def _capped(target: Target, limits: Limits, now: Floats) -> Limits:
    return replace(limits, constraints=(*change_constraints(target, limits, now), *limits.constraints))


def _relaxed(target: Target, limits: Limits) -> tuple[Limits, Split, list[str], list[Infeasible]]:
    """The smallest amount gives way first, then minimums, locks and the total. A maximum never does."""
    conflicts: list[Infeasible] = []
    while True:
        try:
            return limits, *solve(target, limits), conflicts
        except Infeasible as conflict:
            conflicts.append(conflict)
            if SMALLEST_AMOUNT in conflict.minimums:
                limits = replace(limits, smallest_amount=0)
            elif conflict.minimums:
                limits, conflicts[-1:] = _with_lower_minimums(target, limits, conflict)
            else:
                target = replace(target, total=conflict.room)


def _with_lower_minimums(
    target: Target, limits: Limits, first: Infeasible
) -> tuple[Limits, list[Infeasible]]:
    """Lower those in conflict by one fraction, as little as will do. Also returns the conflicts."""
    locks = {each.name for each in limits.constraints if each.low == each.high}
    names: set[str] = set()

    def lowered(steps: int) -> tuple[Constraint, ...]:
        kept = 1 - steps / RELAXATION_STEPS
        return tuple(
            each._replace(low=floor(each.low * kept)) if each.name in names else each
            for each in limits.constraints
        )

    def conflict_at(steps: int) -> Infeasible | None:
        try:
            solve(target, Limits(lowered(steps)))
        except Infeasible as conflict:
            return conflict if conflict.minimums else None
        return None

    conflicts = [first]
    while True:
        names |= conflicts[-1].minimums - locks or conflicts[-1].minimums
        if not (remaining := conflict_at(RELAXATION_STEPS)):
            break
        conflicts.append(remaining)
    steps = bisect_left(range(RELAXATION_STEPS), True, lo=1, key=lambda steps: not conflict_at(steps))
    # A lock that was kept is not among what gave way.
    told = [Infeasible(each.minimums & names, each.maximums) for each in conflicts]
    return replace(limits, constraints=lowered(steps)), told


def _allocation(target: Target, split: Split, set_by: list[str], conflicts: list[Infeasible]) -> Allocation:
    return Allocation(split.amounts, split.exact / max(target.total, 1), set_by, tuple(conflicts))
