"""What a fitted campaign can tell a marketer, each claim only where the data supports it."""

import numpy as np

from app.engine.adaptive.fitting import StepFit
from app.engine.adaptive.funnel import Funnel
from app.engine.assessment import Learned
from app.engine.delay import incomplete_periods
from app.records.arrays import Floats

SURE = 0.95
DRIFTING = 0.015  # own change per period from which a candidate counts as drifting
TREND_WINDOW = 14  # periods over which a trend is measured
SETTLING = 3  # an ad's first results move its estimate without its having changed
TREND_SDS = 2.0
NOTICEABLE_CHANGE = 0.12  # in log rate, over the window


def learned(funnel: Funnel) -> Learned:
    return Learned(_half_life(funnel), *incomplete_periods(funnel.delay))


def trend(funnel: Funnel) -> Floats:
    """Each ad's recent change per period against the others, if its range then and now are well apart."""
    ran, ages = funnel.steps[0].step.exposure > 0, funnel.timeline.ages
    ads, now = np.arange(ran.shape[1]), len(ages) - 1
    comparable = (ran.cumsum(0) >= SETTLING) & (ages <= TREND_WINDOW)[:, None]
    then = comparable.argmax(0)
    judged = comparable.any(0) & (ran & comparable).any(0) & (ages[then] >= SETTLING)
    if judged.sum() < 2:
        return np.zeros(len(ads))
    own = funnel.level - np.sum([step.shared for step in funnel.steps], 0)[:, None]
    variance = funnel.level_var[now] + funnel.level_var[then, ads]
    change = _against_the_rest(own[now] - own[then, ads], judged / variance)
    clear = judged & (np.abs(change) > np.maximum(TREND_SDS * np.sqrt(variance), NOTICEABLE_CHANGE))
    return np.where(clear, change / np.maximum(ages[then], 1), 0)


def _against_the_rest(change: Floats, weight: Floats) -> Floats:
    """Each change less the others' mean, or the change itself if smaller: a rival's fall is no rise."""
    relative = change - (weight @ change - weight * change) / (weight.sum() - weight)
    return np.where(change * relative > 0, np.sign(change) * np.minimum(abs(change), abs(relative)), 0)


def _half_life(funnel: Funnel) -> float | None:
    """That of a Kalman filter in its steady state, for the ad that an average unit of budget went to."""
    if max(step.mean(np.heaviside(step.candidates.drift - DRIFTING**2, 1)) for step in funnel.steps) < SURE:
        return None
    drift = sum(step.mean(step.candidates.drift) for step in funnel.steps)
    ratio = drift / sum(map(_typical_error, funnel.steps))
    gain = (np.sqrt(ratio**2 + 4 * ratio) - ratio) / 2
    half_life = float(np.log(0.5) / np.log1p(-gain))
    return half_life if half_life < funnel.timeline.ages[0] else None


def _typical_error(fit: StepFit) -> float:
    """The variance with which one period measures an ad's log rate."""
    exposure, counts = fit.step.exposure, fit.step.counts
    typical_count = (exposure * counts).sum() / exposure.sum()
    return float(fit.mean(fit.candidates.noise) + 1 / (typical_count + 0.1))
