"""Chooses the next period's amounts from a fitted model.

Each row has a schedule: what one more unit of budget is worth at each amount, as a part of the account's
going marginal return. That worth is the expected successes, plus a bonus for what it would teach, less a
price for moving. At a given price of budget each row takes the amount at which its schedule meets the price,
if that gains enough to be worth an edit. The plan is the price at which the amounts add up. Every step is
continuous, so a tiny change in the results makes a small change in the plan.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from app.engine import constants
from app.engine.constants import TINY
from app.engine.money.model import Model
from app.engine.numerics import mean_of_rows, ratio, water_fill
from app.engine.observations import Choice
from app.records.arrays import Flags, Floats, Ints

# The grid of a schedule, as parts of the largest step down and up. The price of moving jumps at the present
# amount and at each largest step, so those stand twice. The two ends are no budget and all of it.
HALF = np.append(np.linspace(0, 1, 7) ** 1.5, [1, 1])
STEPS, SIDES = np.append(HALF[::-1], HALF)[:, None], np.repeat([-1.0, 1.0], len(HALF))[:, None]
BARRIER = 16.0  # a price that no return outweighs
OWNED = 1.0 * (SIDES[1:] < 0)  # the slices between those steps that a row has now
HALVINGS, ROUGH_HALVINGS = 16, 10  # of the range in which a price is sought
TILT = 1e-4  # added to a schedule's fall at each step, so that equal rows share


class Move(IntEnum):
    """Why a row gets its amount."""

    HOLDS = 0
    GAIN = 1  # up or down, for what the next unit of budget earns
    EXPLORING = 2  # up, for what that will teach
    RETEST = 3  # up, to see whether its ceiling is still there
    UNDERSPENDS = 4  # down, towards what it can spend
    TRIAL = 5  # it had nothing
    SCALED = 6  # it follows a change in the total
    UNPROFITABLE = 7  # down, because its last unit does not pay at the value or the target


@dataclass(frozen=True, eq=False)
class Advice:
    """Amounts are for one planned period."""

    amounts: Floats  # rows
    moves: Ints  # rows: each a `Move`
    spend: float  # expected of the plan
    spend_now: float  # and of changing nothing


class Schedule:
    """What one more unit of budget is worth at each amount. Both are steps × rows, and the worths fall."""

    def __init__(self, now: Floats, amounts: Floats, worths: Floats) -> None:
        self.now = now
        self.widths, self.tops, self.drops = np.diff(amounts, axis=0), worths[:-1], -np.diff(worths, axis=0)

    def step(self, price: float) -> tuple[Floats, Floats]:
        """Each row's best change at this price of budget, and what that change gains."""
        surplus = self.tops - price
        bought = np.minimum(np.maximum(surplus / self.drops, 0), 1)
        changes = (bought - OWNED) * self.widths
        return changes.sum(0), (changes * (surplus - self.drops / 2 * (bought + OWNED))).sum(0)

    def clear(self, budget: float, edit_cost: float, lowest: float, halvings: int) -> tuple[float, Floats]:
        """The price, from `lowest` up, at which the rows take the budget, and their amounts at it."""

        def excess(price: float) -> tuple[float, Floats]:
            # A change fades out as its gain falls from twice the cost of an edit to that cost.
            change, gain = self.step(price)
            amounts = self.now + change * np.clip(gain / edit_cost - 1, 0, 1)
            return amounts.sum() - budget, amounts

        return _solve(excess, lowest, 2 * BARRIER, halvings)


def advise(model: Model, choice: Choice) -> Advice:
    """The next period's amounts, and why each row gets its own."""
    model, level = model.lifted(choice.lift).adjusted(), model.level * choice.active
    budget = float(level.sum()) if choice.budget is None else choice.budget
    spend_now = float(model.moments(level).spend.sum())
    amounts = _next_amounts(model, choice, budget, spend_now)
    spend = float(model.moments(amounts).spend.sum())
    return Advice(amounts, _explain(model, choice, amounts, budget), spend, spend_now)


def _next_amounts(model: Model, choice: Choice, budget: float, spend_now: float) -> Floats:
    c, is_a_most = model.constants, bool(choice.target or choice.hold_spend or choice.value is not None)
    now, amounts, prices = _steps(model, choice, budget, is_a_most)
    spent = model.fill * model.chance_over_a_week(amounts)
    weights = np.minimum(now, model.anchor) + TINY * choice.active
    going = np.exp(mean_of_rows(np.log(model.slope(model.anchor) + TINY**2), weights))
    returns = model.slope(model.fill * amounts) / going * _bonus(model, choice, amounts, weights)
    # Budget that others leave unspent is not handed to a row that earns far less than they do.
    below_reserve = np.maximum(1 - model.slope(model.fill * now) / (constants.RESERVE * going), 0)
    prices = prices + BARRIER / 2 * (SIDES > 0) * below_reserve
    tilt = (np.arange(len(STEPS))[:, None] - len(STEPS) / 2) * TILT
    lowest = 0 if is_a_most else -2 * BARRIER
    least_cost = c.edit_cost * budget / choice.active.sum() / choice.edit_every + TINY**2

    def plan(spend_price: float) -> Floats:
        """The plan if each unit of spend costs so many successes."""
        worths = (spent * (returns - spend_price / going)).clip(-BARRIER / 4, BARRIER / 4) - prices
        schedule = Schedule(now, amounts, np.minimum.accumulate(worths) - tilt)
        price, _ = schedule.clear(budget, least_cost, lowest, ROUGH_HALVINGS)
        edit_cost = max(least_cost, c.edit_part * schedule.step(price)[1].max())
        return schedule.clear(budget, edit_cost, lowest, HALVINGS)[1]

    def overspend(price: float) -> tuple[float, Floats]:
        """How far that plan spends more than the target, or the present spend, allows.

        The target never prices spend above itself: a unit that beats the target is not cut to reach it.
        """
        outcome = model.moments(planned := plan(price))
        spend = outcome.spend.sum()
        over = spend - spend_now if choice.hold_spend and spend_now else -spend
        if choice.target:
            missed = spend - outcome.mean.sum() / choice.target
            over = max(over, min(missed, spend * BARRIER * (1 - price / choice.target)))
        return max(over, -spend), planned

    price = 0 if choice.value is None else 1 / (choice.value + TINY)
    if choice.target or choice.hold_spend:
        highest = max(price, choice.target or 0) + going * BARRIER / 2
        price, _ = _solve(overspend, price, highest, ROUGH_HALVINGS + 2)
    planned = plan(price)
    # All rows are scaled if the bounds leave no way to reach the budget. Rounding errors are left alone.
    scale = min(float(ratio(budget, planned.sum())), 1 if is_a_most else np.inf)
    return planned if abs(scale - 1) < TINY * BARRIER else planned * scale


def best_split(model: Model, active: Flags, totals: Floats | float) -> Floats:
    """Totals × rows: the steady amounts that are expected to earn most, with no price on getting there."""
    grid = np.append(0, np.geomspace(1e-3, 1, 48))[:, None]
    amounts = np.zeros((*np.shape(totals), len(active)))
    for place, total in np.ndenumerate(totals):
        returns = model.worth * model.marginal_returns(grid * total * active)
        worths = np.log(returns[:, active] + TINY**2)
        worths = np.minimum.accumulate(np.maximum(worths - worths.max(), -BARRIER))
        amounts[place][active] = total * water_fill(grid, worths - np.arange(len(grid))[:, None] * TILT)
    return amounts


def _steps(model: Model, choice: Choice, budget: float, is_a_most: bool) -> tuple[Floats, Floats, Floats]:
    """Each row's present amount, the amounts that it may be given, and the price of moving to each.

    A row that has nothing starts from a trial. As much of a step as a change in the total calls for is free.
    """
    c, level = model.constants, model.level * choice.active
    is_new, even = choice.active & (level == 0), budget / choice.active.sum()
    trials = is_new * np.where(model.most_seen > 0, np.minimum(model.anchor, even), c.trial_share * even)
    most = constants.MOST_FOR_TRIALS * budget if level.any() else budget
    lowest = 0 if choice.lowest is None else choice.lowest * choice.active
    highest = np.where(choice.active, np.inf if choice.highest is None else choice.highest, 0)
    highest = np.where(is_new, np.clip(trials * ratio(most, trials.sum()), lowest, highest), highest)
    now = np.clip(level + trials, lowest, highest)

    needed = np.log((budget + TINY) / (now.sum() + TINY))
    needed = np.maximum(SIDES * (min(needed, 0) if is_a_most else needed), 0)
    deepest = -np.log(c.least_step) * np.minimum((model.days_run + 1) / (c.learning_days + 1), 1)
    steps = SIDES * STEPS * (np.where(SIDES > 0, np.log(c.most_step), deepest) + needed)
    # A row that was cut to very little may rise faster, or it would take weeks to come back.
    stride = np.minimum(constants.RELEARNING_STEP / 2 * even, model.most_seen)
    amounts = now + np.expm1(steps) * np.maximum(now, stride * (SIDES > 0))
    amounts[0], amounts[-1] = 0, amounts[-1] + budget
    chosen = np.maximum(np.abs(steps) - needed, 0)
    prices = c.rest_price * model.changed + c.step_price * chosen
    prices = prices + c.relearning_price * np.clip(4 * (chosen / constants.RELEARNING_STEP - 1) + 1, 0, 1)
    prices = SIDES * prices / np.sqrt(choice.edit_every)
    prices[:2], prices[-2:] = -BARRIER, BARRIER
    return now, np.clip(amounts, lowest, highest), prices


def _bonus(model: Model, choice: Choice, amounts: Floats, weights: Floats) -> Floats:
    """An upper confidence bound on each return, as a factor. It leaves the account's average alone.

    An uncertain rate is worth more budget. An uncertain curve is worth amounts unlike those seen so far. Both
    fade as the campaign nears its end, when what is learned can no longer be used.
    """
    c, days_left = model.constants, ((choice.periods_left or np.inf) - 1) * model.period_days
    sd = np.sqrt(model.variance)
    distance = np.clip(model.position(model.fill * amounts) - model.centre, -1, 1)
    bonus = c.optimism * (sd - mean_of_rows(sd, weights))
    bonus = bonus + c.curiosity * np.sqrt(model.saturation_variance) * distance
    return np.exp(min(days_left / constants.MEDIUM_DAYS, 1) * bonus)


def _solve(
    excess: Callable[[float], tuple[float, Floats]], low: float, high: float, halvings: int
) -> tuple[float, Floats]:
    """Find by bisection the lowest price with no excess, and the amounts at it.

    `excess` falls with the price, and also gives the amounts. The last bracket is interpolated.
    """
    if (at_low := excess(low))[0] <= 0:
        return low, at_low[1]
    for _ in range(halvings):
        middle = (low + high) / 2
        low, high = (middle, high) if excess(middle)[0] > 0 else (low, middle)
    (over, more), (under, less) = excess(low), excess(high)
    part = float(np.clip(ratio(-under, over - under), 0, 1))
    return high + part * (low - high), less + part * (more - less)


def _explain(model: Model, choice: Choice, amounts: Floats, budget: float) -> Ints:
    level = model.level * choice.active
    returns, change = model.marginal_returns(level), amounts - level
    up, down, total_change = change > 0, change < 0, change.sum()
    leaves_budget = amounts.sum() < budget * (1 - TINY**0.5)
    follows = (change * total_change > 0) & (np.abs(change).sum() < 2 * abs(total_change))
    reasons = {
        Move.HOLDS: ~up & ~down,
        Move.TRIAL: level == 0,
        Move.UNDERSPENDS: down & model.held,
        Move.UNPROFITABLE: down & leaves_budget & bool(choice.value or choice.target),
        Move.SCALED: follows & ~leaves_budget,
        Move.RETEST: up & model.held,
        Move.EXPLORING: up & (returns < mean_of_rows(returns, -change * down)),
    }
    return np.select(list(reasons.values()), list(reasons), Move.GAIN)
