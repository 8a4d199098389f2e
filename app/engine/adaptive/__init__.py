"""The adaptive method for goals counted in trials: a bandit that learns its own prior and discount.

Each slice of the budget goes to the ad where it is worth most: its expected return, plus a bonus for
what it would teach. The bonus falls as an ad gets more, so the split is where all worths are equal
(water-filling). Worth is a log return, and arrays of it are shares × ads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.adaptive.fitting import Funnel, StepFit, fit_funnel, learned, trend
from app.engine.assessment import Assessment, Belief, Learned, Ranges
from app.engine.best import normal_chance_of_best
from app.engine.forecast import rate_ranges
from app.engine.observations import Choice, Observations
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


@dataclass(frozen=True, eq=False)
class StepEstimate:
    """One step of the funnel in the planned period. Arrays are ads, and rates are logs."""

    level: Floats
    level_var: Floats
    unseen_var: Floats  # more variance, from having had next to no budget
    untried: Flags
    noise: float
    drift: float


def latest_estimate(step: StepFit) -> StepEstimate:
    return StepEstimate(
        level=step.level[-1],
        level_var=step.level_var[-1],
        unseen_var=step.mean(step.kalman.unseen_var),
        untried=step.step.exposure.sum(0) == 0,
        noise=float(step.mean(step.candidates.noise)),
        drift=float(step.mean(step.candidates.drift)),
    )


def shares(steps: Sequence[StepEstimate], active: Flags, exposure: float, periods_left: int | None) -> Floats:
    """`exposure` is the budget over the reference amount."""
    later_periods = OPEN_HORIZON if periods_left is None else periods_left - 1
    log_counts = np.full(active.sum(), np.log(exposure))  # were an ad given the whole budget
    squared_bonus = np.zeros((len(SHARES), len(log_counts)))
    for step in steps:
        log_counts = log_counts + step.level[active]
        squared_bonus += _bonus(step, active, np.exp(log_counts), later_periods) ** 2
    hedge = -HEDGE * np.sqrt(sum(step.level_var[active] for step in steps)) * LOG_SHARES
    split = np.zeros(len(active))
    split[active] = _water_fill(
        log_counts + np.sqrt(squared_bonus) + hedge + _fair_trial(steps[0].untried[active])
    )
    return split


def _bonus(step: StepEstimate, active: Flags, counts: Floats, later_periods: float) -> Floats:
    """The worth of what one more slice teaches about this step. `counts` is for the whole budget.

    It grows with the variance, and with the periods in which it can be used. It falls once the
    share is so large that more would only measure the period's noise, or settle nothing new.
    """
    variance, noise = (step.level_var + step.unseen_var)[active], step.noise
    useful_periods = later_periods / (1 + later_periods * OBSOLESCENCE * step.drift / variance)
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


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a split needs. It can be stored, so that another budget needs no new fit."""

    belief: Belief
    trend: Floats
    learned: Learned
    steps: tuple[StepEstimate, ...] = ()  # none before there are results


def fit(observations: Observations) -> Fit:
    if not observations.exposure.any():
        zeros = np.zeros(observations.successes.shape[1])
        return Fit(Belief(zeros, zeros + 1, 1.0, zeros + 1), zeros, Learned())
    funnel = fit_funnel(observations)
    return Fit(_belief(funnel), trend(funnel), learned(funnel), tuple(map(latest_estimate, funnel.steps)))


def assess(observations: Observations, choice: Choice, fitted: Fit | None = None) -> Assessment:
    fitted = fitted or fit(observations)
    belief, split = fitted.belief, choice.active / choice.active.sum()
    if fitted.steps:
        exposure = (choice.budget or observations.recent_budget) / belief.reference
        split = shares(fitted.steps, choice.active, exposure, choice.periods_left)
    p_best = normal_chance_of_best(belief.log_rate, belief.log_rate_sd, choice.active)
    return Assessment(split, p_best, belief, fitted.trend, fitted.learned)


def rate_paths(observations: Observations) -> Ranges:
    """Periods × ads: each ad's rate as it was estimated after each period. NaN before the ad started."""
    started = np.maximum.accumulate(observations.exposure > 0)
    if not started.any():
        return Ranges(*np.full((3, *started.shape), np.nan))
    funnel = fit_funnel(observations)
    return rate_ranges(np.where(started, np.exp(funnel.level[:-1]), np.nan), np.sqrt(funnel.level_var[:-1]))


def _belief(funnel: Funnel) -> Belief:
    own_var = funnel.level_var[-1]
    noise_var = sum(step.mean(step.candidates.noise) for step in funnel.steps)
    shared_var = sum(step.mean(step.candidates.day + step.kalman.shared_var) for step in funnel.steps)
    return Belief(
        log_rate=funnel.level[-1] - own_var / 2,
        log_rate_sd=np.sqrt(own_var),
        reference=funnel.reference,
        elasticity=np.ones(len(own_var)),
        noise_sd=float(np.sqrt(noise_var)),
        shared_sd=float(np.sqrt(shared_var)),
        success_size=funnel.success_size,
    )
