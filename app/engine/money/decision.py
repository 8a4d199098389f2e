"""From a model to amounts.

Each row's budget is cut into slices, and the slices that are worth most are bought. A slice is worth
the successes that it is expected to bring, plus a bonus for what it may teach. Adding a slice has a
price, and so has taking one away, which is why a row often keeps exactly what it has.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from app.engine.money.constants import FITTED, Constants
from app.engine.money.model import Model
from app.engine.money.panel import TINY, along_first, mean_of_rows, ratio, sum_of_rows
from app.engine.money.start import Start, starting_point
from app.records.arrays import Flags, Floats, Ints

# The amounts that a row may be given, as multiples of what it has. Ad platforms are said to
# start learning afresh after a change of more than a fifth.
STEPS = np.array([0, 0.3, 0.5, 0.62, 0.73, 0.825, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5])
SMALL_STEP = 0.2
LEAST_RETURN = 1e-3  # of the going rate: any less counts as nothing
FIRM = 100.0  # a price that no return outweighs
YOUTH = 10.0  # days in which a new row's bonus fades to a third
FULL_HORIZON = 20  # days left from which learning is worth its full bonus

# The user's time. Changing a row, and changing anything, must each gain this part of the budget's worth.
LEAST_GAIN = 0.0005  # for a row, it is divided by the root of the number of rows
REMAINDER = 0.06  # of a row: a smaller change is not worth typing
SLIGHT, SLIGHT_FACTOR = 0.02, 2.5  # a plan that moves less of the budget must gain so many times more

# A budget that is only estimated from spend is moved with more care.
ESTIMATE_FACTOR = 3.0  # on the least gains and on a step's price
ESTIMATE_STEPS = (0.73, 1.3)
FARTHEST = 1.55  # times its mean spend over all days of the week, idle ones too

# Where rows spend exactly what is set, no platform has to relearn, and what is learned can be used at once.
EXACT_PRICE, EXACT_OPTIMISM = 0.05, 1.8

STEADY_STEPS = np.append(0, np.geomspace(1e-3, 1, 96))  # as parts of the total


class Move(IntEnum):
    """Why a row gets its amount."""

    HOLDS = 0
    GAIN = 1  # up or down, for what the next unit of budget earns
    EXPLORING = 2  # up, for what that will teach
    RETEST = 3  # up, to see whether its ceiling is still there
    UNDERSPENDS = 4  # down, towards what it can spend
    TRIAL = 5  # it had nothing
    SCALED = 6  # it only follows a change in the total


@dataclass(frozen=True, eq=False)
class Advice:
    amounts: Floats  # rows: they add up to the budget
    moves: Ints  # rows: each a `Move`
    unspent: float  # the part of the amounts that is not expected to be spent


def next_amounts(
    model: Model,
    active: Flags,
    budget: Floats,
    periods_left: int | None = None,
    constants: Constants = FITTED,
) -> Floats:
    start = starting_point(model, active, budget, constants)
    least_stride = constants.least_stride * budget / sum_of_rows(active) * (active & ~start.is_estimate)
    steps = along_first(STEPS, active.ndim)
    edges = start.amounts + (steps - 1) * np.maximum(start.amounts, least_stride * (steps > 1))
    widths, middles = np.diff(edges, axis=0), (edges[1:] + edges[:-1]) / 2

    returns = _returns(model, middles, constants) * np.exp(_bonus(model, middles, periods_left, constants))
    going_rate = mean_of_rows(model.worth * model.slope(start.amounts), start.amounts) + TINY
    caution = EXACT_PRICE**model.exactness
    values = np.log(returns / going_rate + LEAST_RETURN) - caution * _prices(start, constants)
    values[0] = FIRM**2
    lowest, highest = _bounds(model, start)
    values = np.minimum.accumulate(values - FIRM * (steps[1:] > highest) + FIRM * (steps[:-1] < lowest))
    least_gains = LEAST_GAIN * budget * caution * np.where(start.is_estimate, ESTIMATE_FACTOR, 1)
    changes = _worthwhile_changes(values, widths, steps[1:] <= 1, budget, least_gains)
    return start.amounts + _without_remainders((changes * widths).sum(0), start.amounts)


def best_split(model: Model, active: Flags, totals: Floats | float) -> Floats:
    """Totals × rows: the steady amounts that are expected to earn most, with no price on getting there."""
    splits = []
    for total in np.ravel(totals):
        edges = STEADY_STEPS[:, None] * total * active
        middles = (edges[1:] + edges[:-1]) / 2
        values = _returns(model, middles)
        widths = np.diff(edges, axis=0)
        bought, _ = _buy(ratio(values, values.max()), widths, np.array([total]))
        splits.append((bought * widths).sum(0))
    return np.reshape(splits, (*np.shape(totals), -1))


def explain(model: Model, active: Flags, amounts: Floats, budget: Floats) -> Ints:
    """One `Move` for each row, against what only following the total would have given it."""
    unjudged = replace(model, is_failing=np.zeros_like(model.is_failing))
    start = starting_point(unjudged, active, budget, FITTED).amounts
    returns = _returns(model, start)
    up, down = amounts > start, amounts < start
    paid_with = mean_of_rows(returns, (start - amounts) * down)
    return np.select(
        [
            amounts == model.level,
            model.level == 0,
            ~up & ~down,
            down & model.held,
            up & model.held,
            up & (returns < paid_with),
        ],
        [Move.HOLDS, Move.TRIAL, Move.SCALED, Move.UNDERSPENDS, Move.RETEST, Move.EXPLORING],
        Move.GAIN,
    )


def _returns(model: Model, amounts: Floats, constants: Constants = FITTED) -> Floats:
    """The worth of one more unit of budget."""
    return model.worth * model.slope(amounts) * model.chance_of_spending(amounts, constants)


def _bounds(model: Model, start: Start) -> tuple[Floats, Floats]:
    """Each row's least and greatest step. One that has not come near its budget gets no more."""
    least, most = ESTIMATE_STEPS
    highest = np.where(start.is_estimate, np.clip(FARTHEST * model.running, 1, most), np.inf)
    lowest = np.select([model.is_failing, start.is_estimate], [1, least], 0)
    return lowest, np.where(model.has_room | model.is_failing, 1, highest)


def _bonus(model: Model, amounts: Floats, periods_left: int | None, constants: Constants) -> Floats:
    """An upper confidence bound on the log return. Only unusual amounts teach the curve."""
    horizon = 1.0 if periods_left is None else min((periods_left - 1) * model.period_days / FULL_HORIZON, 1)
    curve_sd = np.sqrt(model.elasticity_variance) / model.elasticity
    distance = np.log(amounts / model.anchor + TINY).clip(-1, 1)
    bonus = constants.rate_optimism * np.sqrt(model.variance) + constants.curve_optimism * curve_sd * distance
    is_newcomer = model.days_run < model.days_run.max(-1, keepdims=True) / 2
    bonus += constants.newcomer_optimism * is_newcomer * np.exp(-model.days_run / YOUTH)
    return horizon * EXACT_OPTIMISM**model.exactness * bonus


def _prices(start: Start, constants: Constants) -> Floats:
    """Slices × rows: the price of adding each slice or, negative, of taking it away."""
    step = along_first(np.log((STEPS[1:] + STEPS[:-1]) / 2), start.amounts.ndim)
    price = constants.move_price + constants.relearning_price * (abs(step) > SMALL_STEP)
    price = price + constants.step_price * abs(step) * np.where(start.is_estimate, ESTIMATE_FACTOR, 1)
    return price * np.where(step < 0, -constants.cut_discount, 1) * np.where(start.is_trial, 0.5, 1)


def _worthwhile_changes(
    values: Floats, widths: Floats, owned: Flags, budget: Floats, least_gains: Floats
) -> Floats:
    """The part of each slice to add or, negative, to take away. Each edit must pay, and so must the plan."""
    bought, cutoff = _buy(values, widths, budget)
    surplus = ((bought - owned) * (values - cutoff) * widths).sum(0)
    rows = np.maximum(sum_of_rows(widths.sum(0) > 0), 1)
    # The rows at the margin have little surplus, but the others need them, as each side needs one row.
    change = ((bought - owned) * widths).sum(0)
    is_needed = (
        (abs(values - cutoff) < 1e-8).any(0) | _leads(surplus * (change > 0)) | _leads(surplus * (change < 0))
    )
    is_trifling = (surplus < least_gains / np.sqrt(rows)) & ~is_needed

    holding = FIRM * np.where(owned, 1, -1)
    bought, _ = _buy(values + holding * is_trifling, widths, budget)
    unchanged, _ = _buy(values + holding, widths, budget)
    change = (bought - unchanged) * widths
    gain, moved = sum_of_rows((change * values).sum(0)), sum_of_rows(abs(change).sum(0)) / 2
    needed = mean_of_rows(least_gains, widths.sum(0)) * np.where(moved < SLIGHT * budget, SLIGHT_FACTOR, 1)
    return np.where(gain > needed, bought, unchanged) - owned


def _without_remainders(changes: Floats, amounts: Floats) -> Floats:
    """A row that would only make up a small difference holds, and the other side moves that much less."""
    is_small = abs(changes) < REMAINDER * amounts
    remainder = sum_of_rows(changes * is_small)
    opposed = abs(changes) * (changes * remainder < 0) * ~is_small
    absorbed = changes * ~is_small + remainder * ratio(opposed, sum_of_rows(opposed))
    return np.where(sum_of_rows(opposed) > 2 * abs(remainder), absorbed, changes)


def _leads(values: Floats) -> Flags:
    return (values > 0) & (values >= (1 - 1e-6) * values.max(-1, keepdims=True))


def _buy(values: Floats, widths: Floats, budget: Floats) -> tuple[Floats, Floats]:
    """The part of each slice that is bought, best first, and the last one's value. Equal slices share."""
    values = values.round(9)
    flat_values, flat_widths = (
        np.moveaxis(each, 0, -2).reshape(*each.shape[1:-1], -1) for each in (values, widths)
    )
    order = np.argsort(-flat_values, axis=-1)
    filled = np.take_along_axis(flat_widths, order, -1).cumsum(-1)
    last = np.minimum((filled < budget * (1 - 1e-12)).sum(-1, keepdims=True), order.shape[-1] - 1)
    cutoff = np.take_along_axis(flat_values, np.take_along_axis(order, last, -1), -1)
    above, tied = values > cutoff, values == cutoff
    part = ratio(budget - sum_of_rows((widths * above).sum(0)), sum_of_rows((widths * tied).sum(0)))
    return above + tied * np.where(abs(part - 1) < 1e-9, 1, part), cutoff
