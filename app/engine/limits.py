"""The best split in whole amounts that keeps every limit and adds up exactly, or the conflict that bars it.

The change cap, the smallest amount and the smallest change are first turned into bounds. The constraints are
then laid out as layers of sets within sets, which show at once whether they can all hold, and water-filling
finds the split inside them. An integer programme settles what nested bounds cannot: constraints that cross,
and a smallest amount for which taking turns found no room.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, floor, inf
from typing import NamedTuple

import numpy as np

from app.engine.assessment import Belief
from app.records.arrays import Flags, Floats, Ints

# The names of the limits that are not constraints.
CHANGE_CAP = "change cap"
SMALLEST_AMOUNT = "smallest amount"
SMALLEST_CHANGE = "smallest change"


@dataclass(frozen=True, eq=False)
class Target:
    """The method's split. Ties go to the earlier ad, so callers put the ads in a fixed order."""

    shares: Floats  # ads: they add up to one
    merit: Floats  # ads: what limits free is shared in proportion to exp(merit)
    total: int


class Constraint(NamedTuple):
    """Bounds on what some ads get together. The constraints of one limit share its name."""

    name: str
    ads: tuple[int, ...]  # rising, and at least one
    low: float = 0
    high: float = inf


@dataclass(frozen=True, eq=False)
class Limits:
    constraints: tuple[Constraint, ...] = ()
    now: Floats | None = None  # ads: last period's actual amounts
    max_change: float | None = None  # a fraction of `now`
    smallest_amount: Ints | int = 0  # for each ad, or for all
    smallest_change: int = 0
    waited: Floats | None = None  # ads: the periods since each last ran, for taking turns


@dataclass(eq=False)
class Infeasible(Exception):
    """Limits that cannot all hold. Without `minimums`, the budget is more than `room`."""

    minimums: set[str]
    maximums: set[str]
    room: int = 0
    is_certain: bool = True  # False if the search for a split ran out of time

    @property
    def names(self) -> set[str]:
        return self.minimums | self.maximums


@dataclass(frozen=True, eq=False)
class Split:
    exact: Floats  # ads: before rounding
    amounts: Ints  # ads: they add up to the total, less what a conflict left no room for
    set_by: tuple[str, ...] = ()  # ads: the limit that set the amount, or nothing
    conflicts: tuple[Infeasible, ...] = ()  # each was settled by a limit giving way


LOW, HIGH = 0, 1


@dataclass(frozen=True, eq=False)
class Layer:
    """Sets that hold every ad once. Each set is filed under its first ad."""

    first: Ints  # ads: the first ad of the set that holds it
    bounds: Floats  # 2 × ads: each set's least and most
    names: dict[tuple[int, int], str]  # by side and set: the limit behind that bound

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.first, values, len(self.first)).astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class Nest:
    layers: tuple[Layer, ...]  # from the whole budget down to single ads
    crossing: tuple[Constraint, ...]  # those that fit in no layer

    @property
    def bounds(self) -> Floats:
        """2 × ads: each ad's own least and most."""
        return self.layers[-1].bounds

    def narrowed(self, low: Floats, high: Floats) -> "Nest":
        bounds = np.array([np.maximum(self.bounds[LOW], low), np.minimum(self.bounds[HIGH], high)])
        return replace(self, layers=(*self.layers[:-1], replace(self.layers[-1], bounds=bounds)))

    def reach(self) -> list[Floats]:
        """For each layer, 2 × ads: the least and most that each set can take, given the sets in it."""
        reach = [self.bounds]
        for layer in self.layers[-2::-1]:
            low, high = map(layer.sums, reach[0])
            reach.insert(0, np.array([low.clip(layer.bounds[LOW]), high.clip(None, layer.bounds[HIGH])]))
        return reach

    def can_hold(self) -> bool:
        return all((low <= high).all() for low, high in self.reach())

    def check(self) -> None:
        """Raise the innermost conflict, if there is one."""
        reach = self.reach()
        for depth in reversed(range(len(reach))):
            for first in np.flatnonzero(reach[depth][LOW] > reach[depth][HIGH])[:1].tolist():
                minimums, maximums = (self._causes(reach, depth, first, side) for side in (LOW, HIGH))
                raise Infeasible(minimums, maximums, room=int(reach[depth][HIGH, first]))

    def _causes(self, reach: list[Floats], depth: int, first: int, side: int) -> set[str]:
        """The limits that set one end of a set's reach."""
        layer = self.layers[depth]
        if reach[depth][side, first] == layer.bounds[side, first]:
            return {layer.names[side, first]} if (side, first) in layer.names else set()
        inner = set(self.layers[depth + 1].first[layer.first == first].tolist())
        return {name for each in inner for name in self._causes(reach, depth + 1, each, side)}


def nest(constraints: tuple[Constraint, ...], ads: int, total: int) -> Nest:
    """Put each set in the layer below the larger sets that hold it, unless it crosses one."""
    holder: list[tuple[int, ...]] = [()] * ads
    depths: dict[tuple[int, ...], int] = {}
    for members in sorted({each.ads for each in constraints}, key=lambda members: (-len(members), members)):
        outer = holder[members[0]]
        if len(members) > 1 and all(holder[ad] is outer for ad in members):
            depths[members] = depths.get(outer, -1) + 1
            for ad in members:
                holder[ad] = members
    whole = Layer(np.zeros(ads, np.int64), np.zeros((2, ads)), {})
    whole.bounds[:, 0] = total
    layers = [
        _layer([each for each in constraints if depths.get(each.ads) == depth], ads)
        for depth in sorted(set(depths.values()))
    ]
    single = _layer([each for each in constraints if len(each.ads) == 1], ads)
    crossing = tuple(each for each in constraints if len(each.ads) > 1 and each.ads not in depths)
    return Nest((whole, *layers, single), crossing)


def own_bounds(constraints: Iterable[Constraint], ads: int) -> Floats:
    """2 × ads: the least and the most for each ad, by the constraints on it alone."""
    return _layer([each for each in constraints if len(each.ads) == 1], ads).bounds


def whole_amounts(exact: Floats, within: Nest) -> Ints:
    """Round each set to its nearest whole amounts, from the outside in, so that every bound still holds."""
    totals = within.layers[0].bounds[LOW]
    for outer, layer in pairwise(within.layers):
        sums = layer.sums(exact)
        floors = np.floor(sums)
        spare = totals - outer.sums(floors)
        # The largest remainders are rounded up. Those that differ only by floating-point dust are ties.
        order = np.lexsort((-(sums - floors).round(6), outer.first))
        parents = outer.first[order]
        floors[order] += np.arange(len(order)) - np.searchsorted(parents, parents) < spare[parents]
        totals = floors
    return totals.astype(np.int64)


def _layer(constraints: list[Constraint], ads: int) -> Layer:
    first, low, high = list(range(ads)), [0.0] * ads, [np.inf] * ads
    names = {}
    for constraint in constraints:
        at = constraint.ads[0]
        for ad in constraint.ads[1:]:
            first[ad] = at
        if constraint.low > low[at]:
            low[at], names[LOW, at] = constraint.low, constraint.name
        if constraint.high < high[at]:
            high[at], names[HIGH, at] = constraint.high, constraint.name
    return Layer(np.array(first), np.array([low, high], float), names)


SURPLUS_START = 40.0  # exp(-40) of any budget is nothing, so demand does not jump at level 0
HALVINGS = 32  # the last step is interpolated, so totals are exact however few these are


def fill(target: Target, within: Nest) -> Split:
    """The nearest split inside a nest that can hold, by water-filling.

    Each ad's demand rises with one number, the level. From -1 to 0 it grows in proportion from nothing to the
    ad's target, so a minimum is paid for by all. Above 0 it grows by merit, so what a maximum frees goes to
    the next best. The split is the demand that just uses up the budget.
    """
    bounds = within.bounds
    for layer in within.layers[-2:0:-1]:
        # A set's bounds become its ads' bounds: what each would get with the set at its least and most.
        bounds = np.array([_share_out(target, layer, layer.bounds[side], bounds) for side in (LOW, HIGH)])
    whole = within.layers[0]
    exact = target.shares * target.total
    if ((exact < bounds[LOW]) | (exact > bounds[HIGH])).any():
        exact = _share_out(target, whole, whole.bounds[LOW], bounds)
    return Split(exact, whole_amounts(exact, within))


def _share_out(target: Target, layer: Layer, targets: Floats, bounds: Floats) -> Floats:
    """Each ad's amount when every set in the layer is as near to its target as the bounds allow."""
    wanted, behind = target.shares * target.total, target.merit.max() - target.merit + SURPLUS_START

    def demand(levels: Floats) -> Floats:
        level = levels[layer.first]
        surplus = target.total * np.exp(np.minimum(level - behind, 0)) * (level > 0)
        amounts = wanted * np.minimum(1 + level, 1) + surplus
        return np.minimum(np.maximum(amounts, bounds[LOW]), bounds[HIGH])

    level, step = np.full(len(wanted), -1.0), behind.max() + 1
    for _ in range(HALVINGS):
        step /= 2
        level += step * (layer.sums(demand(level + step)) < targets)
    under, over = demand(level), demand(level + step)
    short, gap = targets - layer.sums(under), layer.sums(over - under)
    return under + (over - under) * (short.clip(0, gap) / np.where(gap > 0, gap, 1))[layer.first]


# On the log scale. Ads with rates about this close share what a limit frees; otherwise the best takes it.
CLOSE_RATES = 0.03
RELAXATION_STEPS = 2**20  # minimums that conflict are lowered by a multiple of one over this
DUST = 1e-6  # of a unit: the floating-point error that must not move a bound
MOST_HOLDING_ROUNDS = 20  # holding some ads still can leave others with a change that is too small


def merit(belief: Belief) -> Floats:
    """With diminishing returns, sharing by exp(merit) makes the last unit worth the same to every ad."""
    log_return = belief.log_rate + belief.log_rate_sd**2 / 2 + np.log(belief.elasticity)
    return log_return / max(1 - float(belief.elasticity.mean()), CLOSE_RATES)


def constrain(target: Target, limits: Limits) -> Split:
    """The best split that keeps every limit. Where there is none, limits give way and it says which."""
    if limits.max_change is None or limits.now is None or not limits.now.any():
        return _relaxed(target, limits)[0]
    try:
        return _solve(target, _capped(target, limits, limits.now))
    except Infeasible as cap_conflict:
        # The cap is then measured from the split most like last period's that the other limits allow.
        same = Target(limits.now / limits.now.sum(), np.log(limits.now + 1e-9), target.total)
        start, eased = _relaxed(same, replace(limits, smallest_change=0))
        eased = replace(eased, smallest_change=limits.smallest_change)
        room = replace(target, total=int(start.amounts.sum()))
        split, _ = _relaxed(room, _capped(room, eased, start.amounts.astype(float)))
        return replace(split, conflicts=(start.conflicts or (cap_conflict,)) + split.conflicts)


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


def _relaxed(target: Target, limits: Limits) -> tuple[Split, Limits]:
    """The split, and the limits that it keeps.

    The smallest amount gives way first, then minimums, locks and the total. A maximum never does.
    """
    conflicts: list[Infeasible] = []
    while True:
        try:
            return replace(_solve(target, limits), conflicts=tuple(conflicts)), limits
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


def _solve(target: Target, limits: Limits) -> Split:
    """The split that keeps every limit. Raises an `Infeasible`.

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


def _solve_whole(target: Target, limits: Limits) -> Split:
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
    return replace(final, set_by=tuple(_set_by(target, limits, loose, kept, final)))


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
    """Each ad's narrowest binding limit. `loose` kept only constraints, `kept` the smallest amount too."""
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
