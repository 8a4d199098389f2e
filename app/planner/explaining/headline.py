"""A plan in one sentence."""

from bisect import bisect_left
from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from app import formats
from app.planner.phrases import LEVEL_NOUNS, exactly, listed, roughly
from app.records.plans import PlanRow
from app.records.settings import Settings

WORTH_MOVING = Decimal("0.02")  # of the budget
WORTH_MENTIONING = Decimal("0.1")  # of the budget: actual spend is often a few per cent off its budget
MOST_OF_A_MOVE = Decimal("0.85")
MOST_NAMES = 3
LONGEST_NAMES = 70  # characters on each side of a move; past that, the names bury the sentence
MOST_TO_SAMPLE = 10  # rows; two names say nothing about more


class Side(NamedTuple):
    """The rows that a headline mentions on one side of a move."""

    names: str
    moved: Decimal


def headline_of(rows: Sequence[PlanRow], settings: Settings) -> str:
    rises, falls = _movers(rows, 1), _movers(rows, -1)
    up, down = (sum((abs(row.amount - row.now) for row in side), Decimal(0)) for side in (rises, falls))
    if not any(row.now for row in rows):
        return _opening(rises, settings)
    total = sum(row.amount for row in rows)
    losers, gainers = _side(falls, settings), _side(rises, settings)
    net = roughly(abs(up - down), settings) if abs(up - down) > WORTH_MENTIONING * total else ""
    if min(up, down) > WORTH_MOVING * total:
        # No more than the named rows give and take, so that the table bears the sentence out.
        moved = roughly(min(losers.moved, gainers.moved), settings)
        move = f"Move {moved} from {losers.names} to {gainers.names}"
        return f"{move}, and use {net} {'more' if up > down else 'less'} in all" if net else move
    if net:
        return f"Add {net} to {gainers.names}" if up > down else f"Take {net} from {losers.names}"
    switches = [advice for row in rows if row.amount for advice in row.ads if advice.run != advice.running]
    if switches:
        return f"Keep the budgets as they are, and switch {formats.count(len(switches), 'ad')} on or off"
    return "No change worth making"


def _movers(rows: Sequence[PlanRow], direction: int) -> list[PlanRow]:
    """The rows that move one way, furthest first."""
    moving = [row for row in rows if direction * (row.amount - row.now) > 0]
    return sorted(moving, key=lambda row: (-abs(row.amount - row.now), row.name))


def _side(rows: Sequence[PlanRow], settings: Settings) -> Side:
    """The rows that make up most of a move, by name, or else all by number. They come furthest first."""
    moved = list(accumulate((abs(row.amount - row.now) for row in rows), initial=Decimal(0)))
    needed = bisect_left(moved, MOST_OF_A_MOVE * moved[-1])
    names = listed([row.name for row in rows[:needed]], MOST_NAMES)
    if needed > MOST_TO_SAMPLE or (needed > 1 and len(names) > LONGEST_NAMES):
        return Side(formats.count(len(rows), LEVEL_NOUNS[settings.level]), moved[-1])
    return Side(names, moved[needed])


def _opening(funded: Sequence[PlanRow], settings: Settings) -> str:
    if not funded:
        return "The limits leave no room for any budget"
    total = exactly(sum(row.amount for row in funded), settings)
    if len(funded) == 1:
        return f"Give {total} to {funded[0].name}"
    between = f"between {formats.count(len(funded), LEVEL_NOUNS[settings.level])}"
    if funded[0].share - funded[-1].share < WORTH_MOVING * Decimal(funded[0].share):
        return f"Start by splitting {total} evenly {between}"
    return f"Split {total} {between}, with the most for {funded[0].name}"
