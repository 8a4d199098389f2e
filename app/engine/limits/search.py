"""An integer programme, for the limits that nesting cannot settle.

Those are constraints that cross, and a smallest amount for which taking turns found no room.
"""

import numpy as np

from app.engine.limits.problem import SMALLEST_AMOUNT, Constraint, Infeasible, Target
from app.records.arrays import Floats, Ints

# For choosing which ads run, the only hard search. An answer that is close enough usually comes far sooner.
MOST_SECONDS = 3.0
CLOSE_ENOUGH = 0.05  # of the best that there can be
OUT_OF_TIME = 1  # SciPy's status
WHOLE_ENOUGH = 0.01  # of a unit
MOST_NAMES_TO_SIFT = 20  # each costs one search


def keeps(amounts: Ints, constraints: tuple[Constraint, ...], smallest: Ints | int = 0) -> bool:
    listed = amounts.tolist()
    inside = all(
        constraint.low <= sum(listed[ad] for ad in constraint.ads) <= constraint.high
        for constraint in constraints
    )
    return inside and not ((amounts > 0) & (amounts < smallest)).any()


def nearest(target: Target, constraints: tuple[Constraint, ...], smallest: Ints | int = 0) -> Ints | None:
    """Move as little of the target as the limits allow, and move it to the best ads."""
    behind = (target.merit.max() - target.merit) / (np.ptp(target.merit) or 1)
    whole = Constraint("", tuple(range(len(behind))), target.total, target.total)
    return _cheapest(target, (*constraints, whole), smallest, rise_cost=1 + behind, fall_cost=2 - behind)


def conflict_among(target: Target, constraints: tuple[Constraint, ...]) -> Infeasible:
    """Why `nearest` found nothing. Each limit is left out in turn, for good if the rest still conflict."""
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
    low, high = (
        np.array([(constraint.low, constraint.high) for constraint in constraints], float).T - members @ start
    )
    linear = [LinearConstraint(sparse.hstack([members, -members, 0 * members]), low, high)]
    if chooses := np.any(smallest):
        linear += [
            LinearConstraint(sparse.hstack([eye, -eye, -eye.multiply(smallest)]), lb=-start),
            LinearConstraint(sparse.hstack([eye, -eye, -target.total * eye]), ub=-start),
        ]
    # Sets that cross two ways have a whole answer without being asked for one, and that is far quicker.
    for whole in (1,) if chooses else (0, 1):
        found = milp(
            np.r_[rise_cost, fall_cost, np.zeros(ads)],
            integrality=whole,
            bounds=Bounds(0, np.r_[target.total - start, start, np.ones(ads)]),
            constraints=linear,
            options={"time_limit": MOST_SECONDS, "mip_rel_gap": CLOSE_ENOUGH}
            if chooses
            else {"mip_rel_gap": 0},
        )
        if found.x is None and found.status == OUT_OF_TIME:
            raise Infeasible({SMALLEST_AMOUNT}, set(), is_certain=False)
        if found.x is None:
            break
        if np.allclose(found.x, found.x.round(), rtol=0, atol=WHOLE_ENOUGH):
            rise, fall, _ = found.x.round().astype(np.int64).reshape(3, ads)
            return start + rise - fall if keeps(start + rise - fall, constraints, smallest) else None
    return None
