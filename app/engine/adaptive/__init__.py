"""The adaptive method for goals counted in trials: a bandit that learns its own prior and discount.

`docs/adaptive.md` explains it. `funnel` fits the campaign, `decision` turns the fit into shares,
and `findings` says what was learned.
"""

import numpy as np

from app.engine.adaptive.decision import shares
from app.engine.adaptive.findings import learned, trend
from app.engine.adaptive.funnel import Funnel, fit_funnel
from app.engine.assessment import Assessment, Belief, Ranges
from app.engine.best import normal_chance_of_best
from app.engine.forecast import rate_ranges
from app.engine.observations import Choice, Observations


def assess(observations: Observations, choice: Choice) -> Assessment:
    if not observations.exposure.any():
        return _without_results(choice)
    funnel = fit_funnel(observations)
    belief = _belief(funnel)
    budget = choice.budget or observations.recent_budget
    return Assessment(
        shares=shares(funnel, choice.active, budget, choice.periods_left),
        p_best=normal_chance_of_best(belief.log_rate, belief.log_rate_sd, choice.active),
        belief=belief,
        trend=trend(funnel),
        learned=learned(funnel),
    )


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


def _without_results(choice: Choice) -> Assessment:
    even = choice.active / choice.active.sum()
    zeros, ones = np.zeros(len(even)), np.ones(len(even))
    return Assessment(even, even, Belief(zeros, ones, 1.0, ones), trend=zeros)
