"""A target split, its constraints as layers of sets within sets, and the nearest split inside them.

The layers show at once whether the constraints can all hold. Amounts are in whole units.

The split is found by water-filling. Each ad's demand rises with one number, the level. From -1 to 0 it
grows in proportion from nothing to the ad's target, so a minimum is paid for by all. Above 0 it grows by
merit, so what a maximum frees goes to the next best. The split is the demand that just uses up the budget.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from app.records.arrays import Floats, Ints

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


class Split(NamedTuple):
    exact: Floats  # ads: before rounding
    amounts: Ints  # ads


@dataclass(frozen=True, eq=False)
class Allocation:
    amounts: Ints  # ads: they add up to the total, less what a conflict left no room for
    shares: Floats  # ads: of the total, before rounding
    set_by: list[str]  # ads: the limit that set the amount, or nothing
    conflicts: tuple[Infeasible, ...]  # each was settled by a limit giving way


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
