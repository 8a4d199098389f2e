"""A plan in one sentence."""

from bisect import bisect_left
from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from app.planner.phrases import exactly, listed, noun_for, roughly
from app.records.messages import Text, count, say
from app.records.plans import Plan, PlanRow

EVENLY = 0.02  # of the largest share
WORTH_MENTIONING = Decimal("0.1")  # of the budget: actual spend is often a few per cent off its budget
MOST_OF_A_MOVE = Decimal("0.85")
MOST_NAMES = 2
LONGEST_NAMES = 44  # characters on each side of a move; past that, the names bury the sentence


class Side(NamedTuple):
    """The rows that a headline mentions on one side of a move."""

    names: Text
    moved: Decimal


def headline_of(plan: Plan) -> Text:
    settings, changes = plan.settings, plan.changes
    rises, falls = [row for row in changes if row.change > 0], [row for row in changes if row.change < 0]
    if not any(row.now for row in plan.rows):
        return _opening(rises, plan)
    gainers, losers = _side(rises), _side(falls)
    if rises and falls:
        # No more than the named rows give and take, so that the table bears the sentence out.
        amount = roughly(min(losers.moved, gainers.moved), settings)
        move = say("headline.move", amount=amount, losers=losers.names, gainers=gainers.names)
        net = sum((row.change for row in changes), Decimal(0))
        if abs(net) <= WORTH_MENTIONING * plan.budget:
            return move
        return say(
            f"headline.move_and_{'add' if net > 0 else 'cut'}", **move.args, net=roughly(abs(net), settings)
        )
    if rises:
        return say("headline.add", amount=roughly(gainers.moved, settings), gainers=gainers.names)
    if falls:
        return say("headline.take", amount=roughly(losers.moved, settings), losers=losers.names)
    switches = sum(advice.run != advice.running for row in plan.rows if row.amount for advice in row.ads)
    return say("headline.switch", ads=count(switches, "ad")) if switches else say("headline.no_change")


def _side(rows: Sequence[PlanRow]) -> Side:
    """The one or two rows that make up most of a move, or else the first and a count. Largest come first."""
    moved = list(accumulate((abs(row.change) for row in rows), initial=Decimal(0)))
    needed = bisect_left(moved, MOST_OF_A_MOVE * moved[-1])
    named = rows[:needed] if needed <= MOST_NAMES else rows
    longest = LONGEST_NAMES // min(len(named) or 1, MOST_NAMES)
    return Side(listed([_shortened(row.name, longest) for row in named], MOST_NAMES), moved[len(named)])


def _shortened(name: str, longest: int = LONGEST_NAMES) -> str:
    """Long names tend to differ at their ends."""
    half = longest // 2
    return name if len(name) <= longest + 1 else f"{name[:half].rstrip()}…{name[-half:].lstrip()}"


def _opening(funded: Sequence[PlanRow], plan: Plan) -> Text:
    if not funded:
        return say("headline.no_room")
    total, most = exactly(sum(row.amount for row in funded), plan.settings), funded[0]
    if len(funded) == 1:
        return say("headline.give", total=total, name=_shortened(most.name))
    rows = count(len(funded), noun_for(funded))
    if most.share - funded[-1].share < EVENLY * most.share:
        return say("headline.start_evenly", total=total, rows=rows)
    return say("headline.split", total=total, rows=rows, name=_shortened(most.name))
