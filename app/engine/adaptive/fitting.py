"""Fits a campaign with the Kalman filter and Bayesian model averaging, and says what the fit shows.

A campaign is a funnel of steps whose rates multiply: trials → successes, or trials → orders → revenue.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.adaptive.kalman import PER_ORDER, PER_TRIAL, Hyperparameters, KalmanFilter
from app.engine.assessment import Learned
from app.engine.delay import Delay, estimate_delay, incomplete_periods
from app.engine.dispersion import as_counts
from app.engine.observations import Observations, Timeline, timeline_of
from app.records.arrays import Floats

ENOUGH_TO_START = 10.0  # successes that place the first shared level
NEGLECTED = 0.1  # of an even share
SPIKE = 3.0  # a first result this many times the next ones is an outlier
SPIKE_WITNESSES = 5
MOST_KEPT = {2: 18, 4: 12, 8: 8, 16: 6, 32: 4, 64: 3}  # candidates for each motion, by periods seen
FEWEST_KEPT = 2
HOPELESS = 7.0  # log odds behind the motion's best candidate
MANY_RESULTS = 8  # a period with fewer results says too little to count in full towards pruning


@dataclass(frozen=True, eq=False)
class Step:
    """One step of the funnel, such as orders per trial. Arrays are periods × ads."""

    exposure: Floats
    counts: Floats
    candidates: Hyperparameters


@dataclass(frozen=True, eq=False)
class StepFit:
    """One step's rates. Paths have a row after each period, and a last one for the planned period."""

    step: Step
    level: Floats  # periods + 1 × ads: the log of the mean rate
    level_var: Floats  # periods + 1 × ads. Without `unseen_var`, which only prompts exploring
    shared: Floats  # periods + 1: the part of `level` that all ads share
    kalman: KalmanFilter  # as it stands for the planned period

    @property
    def candidates(self) -> Hyperparameters:
        """The candidates that have not been pruned."""
        return self.kalman.candidates

    def mean(self, values: Floats) -> Floats:
        """Values whose last axis is candidates, averaged by how probable each candidate is."""
        return values @ self.kalman.weights()


def fit_step(step: Step, timeline: Timeline) -> StepFit:
    kalman = KalmanFilter(step.candidates, step.counts.shape[1], _first_level(step))
    exposure = _without_launch_spikes(step)
    neglect = _neglect(step.exposure)
    pruning = _pruning_schedule(exposure)
    path = []
    for period, (wait, length) in enumerate(zip(timeline.waits, timeline.lengths, strict=True)):
        kalman.observe(exposure[period], step.counts[period], length)
        if period in pruning:
            _prune(kalman, pruning[period])
        path.append(_average(kalman))
        kalman.advance(wait, neglect[period])
    own, variance, shared = map(np.array, zip(*path, _average(kalman), strict=True))
    variance[-1] += _disagreement(kalman)
    return StepFit(step, own + shared[:, None], variance, shared, kalman)


def _first_level(step: Step) -> float:
    counts, exposure = step.counts.sum(1).cumsum(), step.exposure.sum(1).cumsum()
    period = min(int(np.searchsorted(counts, ENOUGH_TO_START)), len(counts) - 1)
    return float(np.log((counts[period] + 0.5) / (exposure[period] or 1.0)))


def _without_launch_spikes(step: Step) -> Floats:
    """The exposure, less each first result that the following ones show to be an outlier.

    The filter knows an outlier by what came before, and nothing comes before a first result.
    """
    ran = step.exposure > 0
    number = ran.cumsum(0) * ran
    following = (number > 1) & (number <= 1 + SPIKE_WITNESSES)
    counts, exposure = (step.counts * following).sum(0), (step.exposure * following).sum(0)
    highest = SPIKE * (counts + 2 * np.sqrt(counts) + 3) * step.exposure
    spike = (
        (number == 1)
        & (following.sum(0) > 1)
        & ((step.counts - 2 * np.sqrt(step.counts)) * exposure > highest)
    )
    return np.where(spike, 0, step.exposure)


def _neglect(exposure: Floats) -> Floats:
    """Each ad's neglect in each period: near one with next to nothing, near zero with a fair share."""
    even = exposure.sum(1, keepdims=True) / np.maximum((exposure > 0).sum(1, keepdims=True), 1)
    return np.exp(-exposure / (NEGLECTED * np.where(even > 0, even, 1)))


def _pruning_schedule(exposure: Floats) -> dict[int, int]:
    """The periods after which to prune, and the most candidates to keep for each motion."""
    seen = np.minimum((exposure > 0).sum(1) / MANY_RESULTS, 1).cumsum()
    return {int(np.searchsorted(seen, after)): most for after, most in MOST_KEPT.items()}


def _prune(kalman: KalmanFilter, most: int) -> None:
    """Drop the worst candidates, for speed. Every motion stays, since a calm campaign may stir later."""
    # Rounded, so that ties stay ties.
    scores = kalman.scores().round(6).reshape(kalman.candidates.motions, -1)
    hopeful = (scores > scores.max(1, keepdims=True) - HOPELESS).sum(1).max()
    best = np.argsort(-scores, axis=1, kind="stable")[:, : np.clip(hopeful, FEWEST_KEPT, most)]
    kalman.keep(np.take_along_axis(np.arange(scores.size).reshape(scores.shape), best, 1).ravel())


def _average(kalman: KalmanFilter) -> tuple[Floats, Floats, Floats]:
    """The ads' levels and variances, and the shared level, each averaged over the candidates."""
    weights = kalman.weights()
    return (
        kalman.level @ weights,
        (kalman.level_var - kalman.unseen_var) @ weights,
        kalman.shared @ weights,
    )


def _disagreement(kalman: KalmanFilter) -> Floats:
    """The variance between candidates of each ad's level, leaving out what moves all ads alike."""
    weights = kalman.weights()
    level = kalman.level - np.average(kalman.level, axis=0, weights=1 / (kalman.level_var @ weights))
    return (level - (level @ weights)[:, None]) ** 2 @ weights


NEGLIGIBLE = 1e-12  # of the reference amount; less counts as not having run


@dataclass(frozen=True, eq=False)
class Funnel:
    """Paths have a row after each period, and a last one for the planned period."""

    steps: list[StepFit]
    level: Floats  # periods + 1 × ads: the log of the mean successes per unit of budget
    level_var: Floats  # periods + 1 × ads
    reference: float  # the amount that counts as an exposure of one
    success_size: float  # as in `Belief`
    delay: Delay
    timeline: Timeline


def fit_funnel(observations: Observations) -> Funnel:
    """Successes that are still to be reported are allowed for by counting less of the exposure."""
    timeline = timeline_of(observations)
    reference = _reference(observations.exposure / timeline.lengths[:, None])
    exposure = observations.exposure / reference
    exposure[exposure < NEGLIGIBLE] = 0
    counts = as_counts(observations, exposure)
    delay = estimate_delay(observations, exposure, counts, timeline)
    steps = [Step(exposure * delay.complete[:, None], counts.events, PER_TRIAL)]
    if counts.revenue is not None:
        steps.append(Step(counts.events, counts.revenue, PER_ORDER))
    fits = [fit_step(step, timeline) for step in steps]
    level = np.sum([each.level for each in fits], 0) + np.log(counts.unit / reference)
    level_var = np.sum([each.level_var for each in fits], 0)
    return Funnel(fits, level, level_var, reference, counts.success_size, delay, timeline)


def _reference(pace: Floats) -> float:
    """An even share of the first budget of any size."""
    totals = pace.sum(1)
    first = pace[np.argmax(totals >= totals.max() / 10)]
    return float(first[first > 0].mean())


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
    """The age at which a result counts half in the filter's steady state, for an ad of typical size."""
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
