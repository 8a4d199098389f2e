"""From a fitted campaign to shares.

Each slice of the budget goes to the ad where it is worth most: its expected return, plus a bonus for
what it would teach. The bonus falls as an ad gets more, so the split is where all worths are equal
(water-filling).
Worth is a log return, and arrays of it are shares × ads.
"""

import numpy as np

from app.engine.adaptive.fitting import Fit
from app.engine.adaptive.funnel import Funnel
from app.records.arrays import Flags, Floats

LOG_SHARES = np.linspace(np.log(1e-5), 0, 47)[:, None]  # where worth is worked out
SHARES = np.exp(LOG_SHARES)
OPEN_HORIZON = 45  # periods that a campaign with no end date is taken to have left
LEAST_TRIAL = 0.4  # of an even share
MOST_TRIAL = 0.4  # of the budget
FIRMNESS = 100.0  # worth per e-fold of share outside those bounds: more than any return

# These were fitted by simulation.
BONUS, BONUS_POWER = 0.76, 0.55  # the bonus, in standard deviations, and how it grows with the information
RIVALRY = 0.06  # among many ads, what is learned of one is less likely to be used
INFORMATION = 0.19  # scales what a slice teaches
OBSOLESCENCE = 0.42  # drift puts what was learned out of date
NOISE_BLUR = 0.65  # daily noise hides part of the variance for good
NOISE_CROWDING, VARIANCE_CROWDING, CROWDING_POWER = 0.65, 1.15, 4  # how soon a larger share stops teaching
HEDGE = 0.07  # standard deviations per e-fold of share, so that near ties are split


def shares(funnel: Funnel, active: Flags, budget: float, periods_left: int | None) -> Floats:
    later_periods = OPEN_HORIZON if periods_left is None else periods_left - 1
    log_counts = np.full(active.sum(), np.log(budget / funnel.reference))  # were an ad given the whole budget
    squared_bonus = np.zeros((len(SHARES), len(log_counts)))
    for step in funnel.steps:
        log_counts = log_counts + step.level[-1, active]
        squared_bonus += _bonus(step, active, np.exp(log_counts), later_periods) ** 2
    hedge = -HEDGE * np.sqrt(funnel.level_var[-1, active]) * LOG_SHARES
    untried = funnel.steps[0].step.exposure[:, active].sum(0) == 0
    split = np.zeros(len(active))
    split[active] = _water_fill(log_counts + np.sqrt(squared_bonus) + hedge + _fair_trial(untried))
    return split


def _bonus(step: Fit, active: Flags, counts: Floats, later_periods: float) -> Floats:
    """The worth of what one more slice teaches about this step. `counts` is for the whole budget.

    It grows with the variance, and with the periods in which it can be used. It falls once the
    share is so large that more would only measure the period's noise, or settle nothing new.
    """
    variance = step.level_var[-1, active] + step.mean(step.kalman.unseen_var[active])
    noise = step.mean(step.candidates.noise)
    useful_periods = later_periods / (
        1 + later_periods * OBSOLESCENCE * step.mean(step.candidates.drift) / variance
    )
    learnable_sd = variance * np.sqrt(useful_periods / (useful_periods * variance + NOISE_BLUR * noise))
    crowding = 1 + SHARES * counts * (NOISE_CROWDING * noise + VARIANCE_CROWDING * variance)
    information = INFORMATION * useful_periods * variance * counts / crowding**CROWDING_POWER
    return BONUS * len(variance) ** -RIVALRY * learnable_sd * np.log1p(information) ** BONUS_POWER


def _fair_trial(untried: Flags) -> Floats:
    """Worth that holds an ad's first share in bounds: a platform delivers no crumb, and nobody bets all."""
    even = 1 / len(untried)
    least, most = np.log([LEAST_TRIAL * even, max(MOST_TRIAL, even)])
    return untried * FIRMNESS * (np.clip(LOG_SHARES, least, most) - LOG_SHARES)


def _water_fill(worth: Floats) -> Floats:
    """The shares that add up to one at equal worth. `worth` is shares × ads, and falls with the share."""
    worth = worth - worth[-1].max()  # the level lies above this, where one ad would take everything
    slices, drops = np.diff(SHARES, axis=0), -np.diff(worth, axis=0)
    # As the level falls through a slice's worth, the slice fills at a steady pace.
    levels = np.maximum(worth, 0).ravel()
    turns = np.diff(slices / drops, axis=0, prepend=0, append=0).ravel()
    order = np.argsort(-levels, kind="stable")
    filled = np.append(0, (turns[order].cumsum()[:-1] * -np.diff(levels[order])).cumsum())
    level = np.interp(1, filled, levels[order])
    shares = (slices * np.clip((worth[:-1] - level) / drops, 0, 1)).sum(0)
    return shares / shares.sum()
