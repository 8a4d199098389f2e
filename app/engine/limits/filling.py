"""The split nearest to a target, inside nested bounds, by water-filling.

Each ad's demand rises with one number, the level. From -1 to 0 it grows in proportion from nothing to
the ad's target, so a minimum is paid for by all. Above 0 it grows by merit, so what a maximum frees goes
to the next best. The split is the demand at the level where the budget is just used up.
"""

import numpy as np

from app.engine.limits.nesting import HIGH, LOW, Layer, Nest, whole_amounts
from app.engine.limits.problem import Split, Target
from app.records.arrays import Floats

SURPLUS_START = 40.0  # exp(-40) of any budget is nothing, so demand does not jump at level 0
HALVINGS = 32  # the last step is interpolated, so totals are exact however few these are


def fill(target: Target, within: Nest) -> Split:
    """The nest must be able to hold."""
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
