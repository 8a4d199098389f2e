"""The best split in whole amounts that keeps every limit and adds up exactly, or the conflict that bars it.

The change cap, the smallest amount and the smallest change are first turned into bounds, within which
`nesting.py` finds the split. An integer programme settles what nested bounds cannot: constraints that cross,
and a smallest amount for which taking turns found no room.
"""

from bisect import bisect_left
from dataclasses import replace
from math import ceil, floor, inf

import numpy as np

from app.engine.assessment import Belief
from app.engine.limits.nesting import (
    CHANGE_CAP,
    HIGH,
    LOW,
    SMALLEST_AMOUNT,
    SMALLEST_CHANGE,
    Allocation,
    Constraint,
    Infeasible,
    Limits,
    Nest,
    Split,
    Target,
    fill,
    nest,
)
from app.records.arrays import Flags, Floats, Ints

# On the log scale. Ads with rates about this close share what a limit frees; otherwise the best takes it.
CLOSE_RATES = 0.03
RELAXATION_STEPS = 2**20  # minimums that conflict are lowered by a multiple of one over this
DUST = 1e-6  # of a unit: the floating-point error that must not move a bound
MOST_HOLDING_ROUNDS = 20  # holding some ads still can leave others with a change that is too small


def merit(belief: Belief) -> Floats:
    """With diminishing returns, sharing by exp(merit) makes the last unit worth the same to every ad."""
    log_return = belief.log_rate + belief.log_rate_sd**2 / 2 + np.log(belief.elasticity)
    return log_return / max(1 - float(belief.elasticity.mean()), CLOSE_RATES)


def constrain(target: Target, limits: Limits) -> Allocation:
    """The best split that keeps every limit. Where there is none, limits give way and it says which."""
    if limits.max_change is None or limits.now is None or not limits.now.any():
        return _allocation(target, *_relaxed(target, limits)[1:])
    try:
        return _allocation(target, *_solve(target, _capped(target, limits, limits.now)), [])
    except Infeasible as cap_conflict:
        # The cap is then measured from the split most like last period's that the other limits allow.
        same = Target(limits.now / limits.now.sum(), np.log(limits.now + 1e-9), target.total)
        eased, start, _, conflicts = _relaxed(same, replace(limits, smallest_change=0))
        eased = replace(eased, smallest_change=limits.smallest_change)
        room = replace(target, total=int(start.amounts.sum()))
        _, split, set_by, more = _relaxed(room, _capped(room, eased, start.amounts.astype(float)))
        return _allocation(target, split, set_by, (conflicts or [cap_conflict]) + more)


def change_constraints(target: Target, limits: Limits, now: Floats) -> tuple[Constraint, ...]:
    """The change cap, which keeps each ad near to `now`. A locked ad is exempt.

    A percentage never leaves zero, so an ad that has less than the smallest amount may stop, or come in
    with up to an even share.
    """
    step, is_out = np.maximum((limits.max_change or 0) * now, 1), now < np.maximum(limits.smallest_amount, 1)
    entry = np.ceil(np.minimum(target.shares, 1 / len(now)) * target.total).clip(limits.smallest_amount)
    low = np.where(is_out, 0, np.ceil(now - step - DUST).clip(0))
    high = np.maximum(np.floor(now + step + DUST), entry * is_out)
    locked = {constraint.ads for constraint in limits.constraints if constraint.low == constraint.high}
    bounds = enumerate(zip(low.tolist(), high.tolist(), strict=True))
    return tuple(Constraint(CHANGE_CAP, (ad,), *pair) for ad, pair in bounds if (ad,) not in locked)


def _capped(target: Target, limits: Limits, now: Floats) -> Limits:
    return replace(limits, constraints=(*change_constraints(target, limits, now), *limits.constraints))


def _relaxed(target: Target, limits: Limits) -> tuple[Limits, Split, list[str], list[Infeasible]]:
    """The smallest amount gives way first, then minimums, locks and the total. A maximum never does."""
    conflicts: list[Infeasible] = []
    while True:
        try:
            return limits, *_solve(target, limits), conflicts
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
            _solve(target, Limits(lowered(steps)))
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


def _solve(target: Target, limits: Limits) -> tuple[Split, list[str]]:
    """The split, and for each ad the limit that set its amount. Raises an `Infeasible`.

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
    kept = loose = _best_within(target, limits, within)
    if loose and not keeps(loose.amounts, (), limits.smallest_amount):
        turns = _taking_turns(target, limits, within, loose)
        kept = _best_within(target, limits, turns) if turns else None
        kept = kept or _nearest(target, limits.constraints, limits.smallest_amount)
    if loose is None or kept is None:
        raise _conflict_among(target, limits.constraints)
    if np.any(limits.smallest_amount):
        within = _running_or_not(within, kept.amounts > 0, limits.smallest_amount)
    final = _without_small_changes(target, limits, within, kept)
    return final, _set_by(target, limits, loose, kept, final)


def _best_within(target: Target, limits: Limits, within: Nest) -> Split | None:
    """The best split, found by filling the nest or, if that breaks a crossing constraint, by searching."""
    split = fill(target, within)
    if keeps(split.amounts, within.crossing):
        return split
    own = (Constraint("", (ad,), low, high) for ad, (low, high) in enumerate(within.bounds.T.tolist()))
    shared = (constraint for constraint in limits.constraints if len(constraint.ads) > 1)
    return _nearest(target, (*own, *shared))


def _running_or_not(within: Nest, running: Flags, smallest: Ints | int) -> Nest:
    return within.narrowed(np.where(running, smallest, 0.0), np.where(running, np.inf, 0))


def _taking_turns(target: Target, limits: Limits, within: Nest, split: Split) -> Nest | None:
    """Pool the amounts that are too small, and run as many of those ads as the pool pays for.

    An ad's claim grows while it waits. None if no such choice keeps the other limits.
    """
    smallest = np.broadcast_to(limits.smallest_amount, len(split.amounts))
    claims = split.exact * (1 if limits.waited is None else 1 + limits.waited)
    queue = np.lexsort((-target.merit.round(6), -claims.round(6)))
    queue = queue[within.bounds[HIGH, queue] >= smallest[queue]]
    certain, place = split.amounts >= smallest, np.full(len(smallest), len(smallest))
    place[queue] = np.arange(len(queue))
    # Each set with a minimum runs at least one ad: the first in the queue.
    for ads in sorted((each.ads for each in limits.constraints if each.low), key=len):
        if not any(certain[ad] for ad in ads):
            certain[min(ads, key=place.__getitem__)] = True
    queue = queue[~certain[queue]]
    costs = np.append(0, smallest[queue].cumsum())
    for turns in np.argsort(abs(costs - split.exact[~certain].sum()).round(6), kind="stable"):
        running = certain.copy()
        running[queue[:turns]] = True
        if (narrowed := _running_or_not(within, running, smallest)).can_hold():
            return narrowed
    return None


def _without_small_changes(target: Target, limits: Limits, within: Nest, split: Split) -> Split:
    if limits.now is None or not limits.smallest_change:
        return split
    now = limits.now.round()
    for _ in range(MOST_HOLDING_ROUNDS):
        change = np.abs(split.amounts - now)
        small = (change < limits.smallest_change) & (within.bounds[LOW] <= now) & (now <= within.bounds[HIGH])
        order = np.argsort(change, kind="stable")
        held = _holding_still(within, now, order[small[order]])
        if np.array_equal(held.bounds, within.bounds):
            break
        if (still := _best_within(target, limits, held)) is None:
            break
        within, split = held, still
    return split


def _holding_still(within: Nest, now: Floats, ads: Ints) -> Nest:
    """Keep as many of these ads at `now` as the other limits allow, the earlier ones first."""
    low, high = np.zeros(len(now)), np.full(len(now), np.inf)
    low[ads] = high[ads] = now[ads]
    if (held := within.narrowed(low, high)).can_hold():
        return held
    if len(ads) > 1:
        for half in np.array_split(ads, 2):
            within = _holding_still(within, now, half)
    return within


def _set_by(target: Target, limits: Limits, loose: Split, kept: Split, final: Split) -> list[str]:
    """`loose` knew only the constraints, and `kept` the smallest amount too. The narrowest one is named."""
    amounts, wanted = final.amounts.tolist(), (target.shares * target.total).tolist()
    names = [""] * len(amounts)
    for constraint in sorted(limits.constraints, key=lambda constraint: -len(constraint.ads)):
        got = sum(amounts[ad] for ad in constraint.ads)
        moved = abs(got - sum(wanted[ad] for ad in constraint.ads)) >= 1
        is_reached = got == constraint.high or got == constraint.low > 0
        if constraint.low == constraint.high or (moved and is_reached):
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


# For choosing which ads run, the only hard search. An answer that is close enough usually comes far sooner.
MOST_SECONDS = 3.0
CLOSE_ENOUGH = 0.05  # of the best that there can be
OUT_OF_TIME = 1  # SciPy's status
WHOLE_ENOUGH = 0.01  # of a unit
MOST_NAMES_TO_SIFT = 20  # each costs one search


def keeps(amounts: Ints, constraints: tuple[Constraint, ...], smallest: Ints | int = 0) -> bool:
    listed = amounts.tolist()
    inside = all(each.low <= sum(listed[ad] for ad in each.ads) <= each.high for each in constraints)
    return inside and not ((amounts > 0) & (amounts < smallest)).any()


def _nearest(target: Target, constraints: tuple[Constraint, ...], smallest: Ints | int = 0) -> Split | None:
    """Move as little of the target as the limits allow, and move it to the best ads."""
    behind = (target.merit.max() - target.merit) / (np.ptp(target.merit) or 1)
    whole = Constraint("", tuple(range(len(behind))), target.total, target.total)
    found = _cheapest(target, (*constraints, whole), smallest, rise_cost=1 + behind, fall_cost=2 - behind)
    return None if found is None else Split(found.astype(float), found)


def _conflict_among(target: Target, constraints: tuple[Constraint, ...]) -> Infeasible:
    """Why `_nearest` found nothing. Each limit is left out in turn, for good if the rest still conflict."""
    room, names = _room(target, constraints), {constraint.name for constraint in constraints}
    if room == target.total:
        return Infeasible({SMALLEST_AMOUNT}, names)
    for name in sorted(names) if len(names) <= MOST_NAMES_TO_SIFT else ():
        fewer = tuple(constraint for constraint in constraints if constraint.name != name)
        constraints = fewer if _room(target, fewer) == room else constraints
    minimums = {constraint.name for constraint in constraints if constraint.low and room is None}
    return Infeasible(minimums, {constraint.name for constraint in constraints} - minimums, room or 0)


def _room(target: Target, constraints: tuple[Constraint, ...]) -> int | None:
    """The most of the total that can be placed. None if the constraints cannot hold at any total."""
    ones = np.ones(len(target.shares))
    within_total = Constraint("", tuple(range(len(ones))), 0, target.total)
    amounts = _cheapest(target, (*constraints, within_total), 0, rise_cost=-ones, fall_cost=ones)
    return None if amounts is None else int(amounts.sum())


def _cheapest(
    target: Target,
    constraints: tuple[Constraint, ...],
    smallest: Ints | int,
    rise_cost: Floats,
    fall_cost: Floats,
) -> Ints | None:
    """The unknowns are each ad's rise above its target, its fall below it, and whether it runs."""
    # Slow to import, and few plans need it.
    from scipy import sparse
    from scipy.optimize import Bounds, LinearConstraint, milp

    start = np.floor(target.shares * target.total).astype(np.int64)
    ads, eye = len(start), sparse.eye_array(len(start))
    cells = np.array([(row, ad) for row, constraint in enumerate(constraints) for ad in constraint.ads]).T
    members = sparse.coo_array((np.ones(cells.shape[1]), tuple(cells)), (len(constraints), ads))
    low, high = np.array([(each.low, each.high) for each in constraints], float).T - members @ start
    linear = [LinearConstraint(sparse.hstack([members, -members, 0 * members]), low, high)]
    if chooses := np.any(smallest):
        linear += [
            LinearConstraint(sparse.hstack([eye, -eye, -eye.multiply(smallest)]), lb=-start),
            LinearConstraint(sparse.hstack([eye, -eye, -target.total * eye]), ub=-start),
        ]
    options = {"time_limit": MOST_SECONDS, "mip_rel_gap": CLOSE_ENOUGH} if chooses else {"mip_rel_gap": 0}
    # Sets that cross two ways have a whole answer without being asked for one, and that is far quicker.
    for whole in (1,) if chooses else (0, 1):
        found = milp(
            np.r_[rise_cost, fall_cost, np.zeros(ads)],
            integrality=whole,
            bounds=Bounds(0, np.r_[target.total - start, start, np.ones(ads)]),
            constraints=linear,
            options=options,
        )
        if found.x is None and found.status == OUT_OF_TIME:
            raise Infeasible({SMALLEST_AMOUNT}, set(), is_certain=False)
        if found.x is None:
            break
        if np.allclose(found.x, found.x.round(), rtol=0, atol=WHOLE_ENOUGH):
            rise, fall, _ = found.x.round().astype(np.int64).reshape(3, ads)
            return start + rise - fall if keeps(start + rise - fall, constraints, smallest) else None
    return None
