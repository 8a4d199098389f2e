"""The adaptive method for goals counted in trials: a bandit that learns its own prior and discount.

`docs/adaptive.md` explains it. `funnel` fits the campaign, `decision` turns the fit into shares,
and `findings` says what was learned.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.adaptive.decision import StepEstimate, latest_estimate, shares
from app.engine.adaptive.findings import learned, trend
from app.engine.adaptive.funnel import Funnel, fit_funnel
from app.engine.assessment import Assessment, Belief, Learned, Ranges
from app.engine.best import normal_chance_of_best
from app.engine.forecast import rate_ranges
from app.engine.observations import Choice, Observations
from app.records.arrays import Floats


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
