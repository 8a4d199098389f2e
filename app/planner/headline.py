"""A plan in two sentences: what to change, and what to expect of that."""

from bisect import bisect_left
from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate

from app.planner.phrases import exactly, listed, noun_for, period_noun, roughly
from app.records.messages import Figure, Text, count, number, say
from app.records.plans import Plan, PlanRow, Range

EVENLY = 0.02  # of the largest share
WORTH_MENTIONING = Decimal("0.05")  # of the budget: actual spend is often a few per cent off its budget
SAME_SPEND = 0.01  # of what is spent now
MOST_OF_A_MOVE = Decimal("0.85")
MOST_NAMES = 2
LONGEST_NAMES = 50  # characters on each side of a move; past that, the names bury the sentence


def headline_of(plan: Plan) -> Text:
    """The headline is about spend, so it leaves out budget that is trimmed without ever having been spent."""
    settings, changes = plan.settings, sorted(plan.changes, key=lambda row: (-abs(_moved(row)), row.name))
    rises, falls = [row for row in changes if _moved(row) > 0], [row for row in changes if _moved(row) < 0]
    if not any(row.now for row in plan.rows):
        return _opening(rises, plan)
    (gainers, added), (losers, taken) = _side(rises), _side(falls)
    if rises and falls:
        # No more than the named rows give and take, so that the table bears the sentence out.
        least, most = sorted((taken, added))
        amount, names = roughly(least, settings), {"losers": losers, "gainers": gainers}
        move = say("headline.move", amount=amount, **names)
        net = sum(map(_moved, changes), Decimal(0))
        if abs(net) <= WORTH_MENTIONING * plan.budget:
            return move
        if abs(net) > least:  # the larger part leads
            code = "headline.add_and_move" if net > 0 else "headline.take_and_move"
            return say(code, amount=roughly(most, settings), part=amount, **names)
        code = "headline.move_and_add" if net > 0 else "headline.move_and_cut"
        return say(code, **move.args, net=roughly(abs(net), settings))
    if rises:
        return say("headline.add", amount=roughly(added, settings), gainers=gainers)
    if falls:
        return say("headline.take", amount=roughly(taken, settings), losers=losers)
    if changes:
        return say("headline.trim", names=_named(changes))
    switches = sum(len(row.switches) for row in plan.rows)
    return say("headline.switch", ads=count(switches, "ad")) if switches else say("headline.no_change")


def outlook_of(plan: Plan) -> Text:
    """What the changes are expected to bring and to cost, against changing nothing."""
    settings, gain = plan.settings, plan.gain
    if not (gain and plan.changes):
        return ""
    more = (plan.spend or 0) - (plan.spend_now or 0)
    if settings.plans_for_profit:
        gain = Range(*(each * float(settings.value or 0) - more for each in vars(gain).values()))
    size = max(abs(gain.low), abs(gain.high))
    places = 0 if size >= 10 or not size else 1 if size >= 1 else 2

    def signed(value: float) -> Text | Figure:
        shown = round(abs(value), places)
        figure = roughly(shown, settings) if settings.goal.success.is_money else number(shown, places)
        return say("figure.minus" if value < 0 else "figure.plus", figure=figure) if shown else figure

    if plan.spend is None:
        cost: Text = ""
    elif abs(more) <= SAME_SPEND * (plan.spend_now or 0):
        cost = say("outlook.same_spend")
    else:
        cost = say(f"outlook.{'more' if more > 0 else 'less'}_spend", amount=roughly(abs(more), settings))
    metric: Text = str(settings.success)
    if settings.is_adjusted:
        metric = say("outlook.adjusted", metric=metric)
    if settings.plans_for_profit:
        metric = say("outlook.profit")
    figures = {name: signed(value) for name, value in vars(gain).items()}
    return say("outlook.gain", **figures, metric=metric, period=period_noun(settings), cost=cost)


def _moved(row: PlanRow) -> Decimal:
    """A row's change, without any part of a cut that it was not spending."""
    if row.spends is None or row.change > 0:
        return row.change
    into_spend = row.amount - Decimal(row.spends)
    return into_spend if into_spend < -WORTH_MENTIONING * Decimal(row.spends) else Decimal(0)


def _side(rows: Sequence[PlanRow]) -> tuple[Text, Decimal]:
    """Name the one or two rows that make up most of a move, or else all, and say how much those move."""
    moved = list(accumulate((abs(_moved(row)) for row in rows), initial=Decimal(0)))
    needed = bisect_left(moved, MOST_OF_A_MOVE * moved[-1])
    named = rows[:needed] if needed <= MOST_NAMES else rows
    return _named(named), moved[len(named)]


def _named(rows: Sequence[PlanRow]) -> Text:
    """List the rows' names, which are never cut. Several that would bury the sentence are counted instead."""
    shown = rows[: MOST_NAMES if len(rows) <= MOST_NAMES else 1]
    if len(rows) > 1 and sum(len(row.name) for row in shown) > LONGEST_NAMES:
        return say("list.counted", rows=count(len(rows), noun_for(rows)))
    return listed([row.name for row in rows], MOST_NAMES)


def _opening(funded: Sequence[PlanRow], plan: Plan) -> Text:
    if not funded:
        return say("headline.no_room")
    total, most = exactly(sum(row.amount for row in funded), plan.settings), funded[0]
    if len(funded) == 1:
        return say("headline.give", total=total, name=most.name)
    rows = count(len(funded), noun_for(funded))
    if most.share - funded[-1].share < EVENLY * most.share:
        return say("headline.start_evenly", total=total, rows=rows)
    return say("headline.split", total=total, rows=rows, name=most.name)
