"""The limits that are not plain bounds: the change cap, the smallest amount and the smallest change."""

import numpy as np

from app.engine.limits.nesting import HIGH, Nest
from app.engine.limits.problem import CHANGE_CAP, Constraint, Limits, Split, Target
from app.records.arrays import Flags, Floats, Ints

DUST = 1e-6  # of a unit: the floating-point error that must not move a bound


def change_bounds(target: Target, limits: Limits, now: Floats) -> tuple[Floats, Floats]:
    """Each ad's least and most under the change cap.

    A percentage never leaves zero, so an ad that has less than the smallest amount may stop, or come in
    with up to an even share.
    """
    step, is_out = np.maximum((limits.max_change or 0) * now, 1), now < np.maximum(limits.smallest_amount, 1)
    entry = np.ceil(np.minimum(target.shares, 1 / len(now)) * target.total).clip(limits.smallest_amount)
    low = np.where(is_out, 0, np.ceil(now - step - DUST).clip(0))
    return low, np.maximum(np.floor(now + step + DUST), entry * is_out)


def change_constraints(target: Target, limits: Limits, now: Floats) -> tuple[Constraint, ...]:
    """Keep each ad near to `now`. A locked ad is exempt."""
    low, high = change_bounds(target, limits, now)
    locked = {constraint.ads for constraint in limits.constraints if constraint.low == constraint.high}
    bounds = enumerate(zip(low.tolist(), high.tolist(), strict=True))
    return tuple(Constraint(CHANGE_CAP, (ad,), *pair) for ad, pair in bounds if (ad,) not in locked)


def running_or_not(within: Nest, running: Flags, smallest: Ints | int) -> Nest:
    return within.narrowed(np.where(running, smallest, 0.0), np.where(running, np.inf, 0))


def taking_turns(target: Target, limits: Limits, within: Nest, split: Split) -> Nest | None:
    """Pool the amounts that are too small, and run as many of those ads as the pool pays for.

    An ad's claim grows while it waits. None if no such choice keeps the other limits.
    """
    smallest = np.broadcast_to(limits.smallest_amount, len(split.amounts))
    claims = split.exact * (1 if limits.waited is None else 1 + limits.waited)
    queue = np.lexsort((-target.merit.round(6), -claims.round(6)))
    queue = queue[within.bounds[HIGH, queue] >= smallest[queue]]
    certain = _with_one_for_each_minimum(split.amounts >= smallest, queue, limits.constraints)
    queue = queue[~certain[queue]]
    costs = np.append(0, smallest[queue].cumsum())
    for turns in np.argsort(abs(costs - split.exact[~certain].sum()).round(6), kind="stable"):
        running = certain.copy()
        running[queue[:turns]] = True
        if (narrowed := running_or_not(within, running, smallest)).can_hold():
            return narrowed
    return None


def _with_one_for_each_minimum(running: Flags, queue: Ints, constraints: tuple[Constraint, ...]) -> Flags:
    place = np.full(len(running), len(running))
    place[queue] = np.arange(len(queue))
    for constraint in sorted(
        (constraint for constraint in constraints if constraint.low),
        key=lambda constraint: len(constraint.ads),
    ):
        if not any(running[ad] for ad in constraint.ads):
            running[min(constraint.ads, key=place.__getitem__)] = True
    return running


def holding_still(within: Nest, now: Floats, ads: Ints) -> Nest:
    """Keep as many of these ads at `now` as the other limits allow, the earlier ones first."""
    low, high = np.zeros(len(now)), np.full(len(now), np.inf)
    low[ads] = high[ads] = now[ads]
    if (held := within.narrowed(low, high)).can_hold():
        return held
    if len(ads) > 1:
        for half in np.array_split(ads, 2):
            within = holding_still(within, now, half)
    return within
