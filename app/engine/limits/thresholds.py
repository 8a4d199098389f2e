"""The limits that are not plain bounds: the change cap, the smallest amount and the smallest change."""

import numpy as np

from app.engine.limits.nesting import HIGH, Nest
from app.engine.limits.problem import CHANGE_CAP, Constraint, Limits, Split, Target
from app.records.arrays import Flags, Floats, Ints

# A percentage never takes an ad to zero or away from it, so an ad below both of these is let go or let in.
SLIVER_OF_BUDGET = 0.01
SLIVER_OF_EVEN_SHARE = 0.1
DUST = 1e-6  # of a unit: the floating-point error that must not move a bound


def change_constraints(target: Target, limits: Limits, now: Floats) -> tuple[Constraint, ...]:
    """Keep each ad near to `now`. A locked ad is exempt."""
    even = target.total / len(now)
    sliver = max(min(SLIVER_OF_BUDGET * target.total, SLIVER_OF_EVEN_SHARE * even), limits.smallest_amount)
    step = np.maximum((limits.max_change or 0) * now, 1)
    low = np.where(now - step < sliver, 0, np.ceil(now - step - DUST))
    entry = np.ceil(np.minimum(target.shares * target.total, even)).clip(limits.smallest_amount)
    high = np.maximum(np.floor(now + step + DUST), entry * (now < sliver))
    locked = {constraint.ads for constraint in limits.constraints if constraint.low == constraint.high}
    bounds = enumerate(zip(low.tolist(), high.tolist(), strict=True))
    return tuple(Constraint(CHANGE_CAP, (ad,), *pair) for ad, pair in bounds if (ad,) not in locked)


def running_or_not(within: Nest, running: Flags, smallest: int) -> Nest:
    return within.narrowed(smallest * running * 1.0, np.where(running, np.inf, 0))


def taking_turns(target: Target, limits: Limits, within: Nest, split: Split) -> Nest | None:
    """Pool the amounts that are too small, and run as many of those ads as the pool pays for.

    An ad's claim grows while it waits. None if no such choice keeps the other limits.
    """
    smallest = limits.smallest_amount
    claims = split.exact * (1 if limits.waited is None else 1 + limits.waited)
    queue = np.lexsort((-target.merit.round(6), -claims.round(6)))
    queue = queue[within.bounds[HIGH, queue] >= smallest]
    certain = _with_one_for_each_minimum(split.amounts >= smallest, queue, limits.constraints)
    queue = queue[~certain[queue]]
    paid_for = round(split.exact[~certain].sum() / smallest)
    for turns in sorted(range(len(queue) + 1), key=lambda turns: abs(turns - paid_for)):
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
