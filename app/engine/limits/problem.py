"""A target split, its constraints, and the allocation that comes of them. Amounts are in whole units."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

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


class Infeasible(Exception):
    """Limits that cannot all hold. Without `minimums`, the budget is more than `room`."""

    def __init__(
        self, minimums: set[str], maximums: set[str], room: int = 0, *, is_certain: bool = True
    ) -> None:
        super().__init__(sorted(minimums | maximums))
        self.minimums = minimums
        self.maximums = maximums
        self.room = room
        self.is_certain = is_certain  # False if the search for a split ran out of time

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
