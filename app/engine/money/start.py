"""Where a plan starts from: each row's level, brought near the total, before any move is weighed."""

from typing import NamedTuple

import numpy as np

from app.engine.money.constants import Constants
from app.engine.money.model import Model
from app.engine.money.panel import ratio, sum_of_rows
from app.records.arrays import Flags, Floats

SAME_TOTAL = 0.1  # a total this near the levels' sum is reached without scaling every row
SLACK = 1.2  # times its ceiling, which a held row can still use on a good day
TRICKLE = 0.12  # of the most that it spent: what a failing row keeps, to show if it recovers
MOST_FOR_TRIALS = 0.3  # of the budget, while other rows have a level


class Start(NamedTuple):
    """Arrays are rows."""

    amounts: Floats
    is_trial: Flags  # active, but with no level
    is_estimate: Flags  # of a budget that is not known


def starting_point(model: Model, active: Flags, budget: Floats, constants: Constants) -> Start:
    """A row that resumes is tried at what it had, and a new one at part of an even share.

    A failing row is cut at once, and the others take its budget as they would a larger total.
    """
    level = model.level * active
    is_trial, even = active & (level == 0), budget / sum_of_rows(active)
    level = np.where(model.is_failing, np.minimum(level, TRICKLE * model.most_seen), level)
    wanted = np.where(model.most_seen > 0, np.minimum(model.anchor, even), constants.trial_share * even)
    for_trials = np.minimum(sum_of_rows(wanted * is_trial), MOST_FOR_TRIALS * budget)
    for_trials = np.where(sum_of_rows(level) > 0, for_trials, budget)
    amounts = for_trials * _parts(wanted * is_trial) + _scaled(model, level, budget - for_trials, constants)
    return Start(amounts, is_trial, ~model.is_budget & (model.exactness == 0) & ~is_trial)


def _scaled(model: Model, level: Floats, total: Floats, constants: Constants) -> Floats:
    """A small difference falls on the estimated levels, or else is left for a few rows to make up."""
    gap, estimated = total - sum_of_rows(level), level * ~model.is_budget
    movable = np.where(abs(gap) <= SAME_TOTAL * sum_of_rows(estimated), estimated, level)
    fixed = level - movable
    raised = level + gap * _parts_of_a_rise(model, movable, np.maximum(gap, 0), constants)
    lowered = fixed + _cut_to(model, movable, total - sum_of_rows(fixed))
    is_left = abs(gap) <= np.maximum(SAME_TOTAL * sum_of_rows(movable * model.is_budget), 1e-9 * total)
    return np.where(is_left, level, np.where(gap > 0, raised, lowered))


def _parts_of_a_rise(model: Model, level: Floats, rise: Floats, constants: Constants) -> Floats:
    """It goes where it can be spent."""
    halfway = level + rise * _parts(level) / 2
    is_settled = model.is_budget | (model.running == 1)
    hopeful = level * (model.chance_of_spending(halfway, constants) + 0.01)
    hopeful = hopeful * (is_settled & ~model.has_room & ~model.is_failing)
    return _parts(np.where(sum_of_rows(hopeful) > 0, hopeful, level))


def _cut_to(model: Model, level: Floats, total: Floats) -> Floats:
    """What goes unspent is taken first."""
    usable = np.minimum(level, SLACK * model.ceiling)
    return total * _parts(usable + np.maximum(total - sum_of_rows(usable), 0) * _parts(level - usable))


def _parts(values: Floats) -> Floats:
    return ratio(values, sum_of_rows(values))
