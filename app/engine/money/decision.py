"""From a model to amounts.

Each row's budget is cut into slices, and the slices that are worth most are bought. A slice is worth
the successes that it is expected to bring, plus a bonus for what it may teach. Adding a slice has a
price, and so has taking one away, which is why a row often keeps exactly what it has.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from app.engine.money.constants import FITTED, Constants
from app.engine.money.model import Model
from app.engine.money.panel import TINY, along_first, mean_of_rows, ratio, sum_of_rows
from app.records.arrays import Flags, Floats, Ints

# The amounts that a row may be given, as multiples of what it has. Ad platforms are said to
# start learning afresh after a change of more than a fifth.
STEPS = np.array([0, 0.3, 0.5, 0.62, 0.73, 0.825, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5])
SMALL_STEP = 0.2
# What changing one row, and changing anything, must bring, as parts of the budget's worth.
# The first is divided by the root of the number of rows.
EDIT_GAIN, PLAN_GAIN = 0.0005, 0.0005
SLIGHT, SLIGHT_PRICE = 0.02, 2.5  # a plan that moves less of the budget must bring so many times more
BLIND_PRICE = 2.0  # multiplies those and a step's price, where the budget is only estimated from spend
BLIND_STEPS = (0.62, 1.4)  # the range of such a row's steps
FARTHEST = 1.55  # times its mean spend over all days of the week, to which such a row may rise
NEAR_BUDGET = 0.88
LEAST_RETURN = 1e-3  # of the going rate: any less counts as nothing
FIRM = 100.0  # a price that no return outweighs
# Where rows spend exactly what is set, no platform has to relearn, and lessons can be used at once.
EXACT_PRICE, EXACT_OPTIMISM = 0.05, 1.8
SAME_TOTAL = 0.1  # a total this near the budgets' sum is reached by changing few rows
SLACK = 1.2  # times its ceiling, which a held row can still use on a good day
MOST_FOR_TRIALS = 0.3  # of the budget, while other rows have results
FULL_HORIZON = 20  # days left from which learning is worth its full bonus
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
) -> tuple[Floats, Floats]:
    """The amounts for the next period, and those that would have meant no change."""
    start, is_trial = _starting_point(model, active, budget, constants)
    is_blind = ~model.is_budget & (model.exactness == 0) & ~is_trial
    stride = np.maximum(start, constants.least_stride * budget / sum_of_rows(active) * (active & ~is_blind))
    steps = along_first(STEPS, start.ndim)
    edges = start + (steps - 1) * np.where(steps > 1, stride, start)
    widths, middles = np.diff(edges, axis=0), (edges[1:] + edges[:-1]) / 2

    returns = model.worth * model.slope(middles) * model.chance_of_spending(middles, constants)
    returns = returns * np.exp(_bonus(model, middles, periods_left, constants))
    going_rate = mean_of_rows(model.worth * model.slope(start), start) + TINY
    caution = EXACT_PRICE**model.exactness
    values = np.log(returns / going_rate + LEAST_RETURN) - caution * _prices(is_blind, is_trial, constants)
    values[0] = FIRM**2
    lowest, highest = _bounds(model, is_blind, is_trial)
    values = np.minimum.accumulate(values - FIRM * (steps[1:] > highest) + FIRM * (steps[:-1] < lowest))
    least_gains = caution * np.where(is_blind, BLIND_PRICE, 1) * budget
    changes = _worthwhile_changes(values, widths, steps[1:] <= 1, budget, least_gains)
    return start + (changes * widths).sum(0), start


def _worthwhile_changes(
    values: Floats, widths: Floats, owned: Flags, budget: Floats, scale: Floats
) -> Floats:
    """The part of each slice to add or, negative, to take away. Each edit must pay, and so must the plan."""
    holding = FIRM * np.where(owned, 1, -1)
    bought, cutoff = _buy(values, widths, budget)
    surplus = ((bought - owned) * (values - cutoff) * widths).sum(0)
    rows = np.maximum(sum_of_rows(widths.any(0)), 1)
    trifling = (surplus < EDIT_GAIN * scale / np.sqrt(rows)) & ~(abs(values - cutoff) < 1e-8).any(0)
    bought, _ = _buy(values + holding * trifling, widths, budget)
    unchanged, _ = _buy(values + holding, widths, budget)
    gain = sum_of_rows(((bought - unchanged) * values * widths).sum(0))
    moved = sum_of_rows((abs(bought - unchanged) * widths).sum(0)) / 2
    needed = (
        PLAN_GAIN * mean_of_rows(scale, widths.sum(0)) * np.where(moved < SLIGHT * budget, SLIGHT_PRICE, 1)
    )
    return np.where(gain > needed, bought, unchanged) - owned


def best_split(model: Model, active: Flags, totals: Floats | float) -> Floats:
    """Totals × rows: the steady amounts that are expected to earn most, with no price on getting there."""
    splits = []
    for total in np.ravel(totals):
        edges = STEADY_STEPS[:, None] * total * active
        middles = (edges[1:] + edges[:-1]) / 2
        values = model.worth * model.slope(middles) * model.chance_of_spending(middles)
        widths = np.diff(edges, axis=0)
        bought, _ = _buy(ratio(values, values.max()), widths, np.array([total]))
        splits.append((bought * widths).sum(0))
    return np.reshape(splits, (*np.shape(totals), -1))


def explain(model: Model, amounts: Floats, start: Floats) -> Ints:
    """One `Move` for each row."""
    returns = model.worth * model.slope(start) * model.chance_of_spending(start)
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


def _starting_point(
    model: Model, active: Flags, budget: Floats, constants: Constants
) -> tuple[Floats, Flags]:
    """Each row's level, brought near the total, with a bounded trial for an active row that has none."""
    level = model.level * active
    is_trial = active & (level == 0)
    even = budget / sum_of_rows(active)
    trials = is_trial * np.where(
        model.most_seen > 0, np.minimum(model.anchor, even), constants.trial_share * even
    )
    room = np.where(
        level.any(-1, keepdims=True), np.minimum(sum_of_rows(trials), MOST_FOR_TRIALS * budget), budget
    )
    trials = _parts(trials) * room
    return trials + _scaled(model, level, budget - room, constants), is_trial


def _scaled(model: Model, level: Floats, total: Floats, constants: Constants) -> Floats:
    """The levels at a new total. A rise goes where it can be spent, and a cut first takes the unspent.

    A small difference falls on the estimated levels, or else is left for a few rows to make up.
    """
    gap, estimated = total - sum_of_rows(level), level * ~model.is_budget
    movable = np.where(abs(gap) <= SAME_TOTAL * sum_of_rows(estimated), estimated, level)
    halfway = level + np.maximum(gap, 0) * _parts(movable) / 2
    rises = gap * _parts(movable * (model.chance_of_spending(halfway, constants) + 0.01))
    fixed, usable = level - movable, np.minimum(movable, SLACK * model.ceiling)
    rest = total - sum_of_rows(fixed)
    kept = usable + np.maximum(rest - sum_of_rows(usable), 0) * _parts(movable - usable)
    is_left = (abs(gap) <= SAME_TOTAL * sum_of_rows(movable * model.is_budget)) | (abs(gap) <= 1e-9 * total)
    return np.where(is_left, level, np.where(gap > 0, level + rises, fixed + rest * _parts(kept)))


def _parts(values: Floats) -> Floats:
    return ratio(values, sum_of_rows(values))


def _bounds(model: Model, is_blind: Flags, is_trial: Flags) -> tuple[Floats, Floats]:
    """Each row's least and greatest step. A row that has not come near its budget gets no more."""
    has_room = model.is_budget & ~is_trial & (model.recent_peak < NEAR_BUDGET * model.level)
    blind_highest = np.clip(FARTHEST * model.running, 1, BLIND_STEPS[1])
    return is_blind * BLIND_STEPS[0], np.select([has_room, is_blind], [1, blind_highest], np.inf)


def _bonus(model: Model, amounts: Floats, periods_left: int | None, constants: Constants) -> Floats:
    """An upper confidence bound on the log return. Only unusual amounts teach the curve."""
    horizon = 1.0 if periods_left is None else min((periods_left - 1) * model.period_days / FULL_HORIZON, 1)
    curve_sd = np.sqrt(model.elasticity_variance) / model.elasticity
    distance = np.log(amounts / model.anchor + TINY).clip(-1, 1)
    return (
        horizon
        * EXACT_OPTIMISM**model.exactness
        * (constants.rate_optimism * np.sqrt(model.variance) + constants.curve_optimism * curve_sd * distance)
    )


def _prices(is_blind: Flags, is_trial: Flags, constants: Constants) -> Floats:
    """Slices × rows: the price of adding each slice or, negative, of taking it away."""
    size = along_first(np.log((STEPS[1:] + STEPS[:-1]) / 2), is_trial.ndim)
    step_price = constants.step_price * np.where(is_blind, BLIND_PRICE, 1)
    price = (
        constants.move_price + step_price * abs(size) + constants.relearning_price * (abs(size) > SMALL_STEP)
    )
    return price * np.where(size < 0, -constants.cut_discount, 1) * np.where(is_trial, 0.5, 1)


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
