"""The adaptive method for goals counted in trials: a bandit that learns its own prior and discount.

`kalman.py` estimates the rates. Revenue that comes with its orders has two that multiply: orders per trial,
and revenue per order.

Each slice of the budget then goes to the ad where it is worth most: its expected log return, plus a bonus
for what it would teach. The bonus falls as an ad gets more, so the split is where all worths are equal
(water-filling). Arrays of worth are shares × ads.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.assessment import Assessment, Belief, Learned, Ranges, rate_ranges
from app.engine.constants import SURE
from app.engine.counts import Counts, Delay, as_counts, estimate_delay
from app.engine.kalman import PER_ORDER, PER_TRIAL, Track, track
from app.engine.numerics import normal_chance_of_best, water_fill
from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats

NEGLIGIBLE = 1e-12  # of the largest exposure; less counts as not having run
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

DRIFTING = 0.015  # own change per period from which a candidate counts as drifting
TREND_WINDOW = 14  # periods over which a trend is measured
SETTLING = 3  # an ad's first results move its estimate without its having changed
TREND_SDS = 2.0
NOTICEABLE_CHANGE = 0.12  # in log rate, over the window


@dataclass(frozen=True, eq=False)
class Step:
    """One of the rates that multiply, in the planned period and on the log scale. Arrays are ads."""

    level: Floats
    variance: Floats  # with what comes of having had next to no budget
    noise: float  # the variance of one period, beyond counting noise
    drift: float  # the variance that it gains in a period


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a split needs. It can be stored, so that another budget needs no new fit. Arrays are ads."""

    belief: Belief
    trend: Floats
    learned: Learned
    untried: Flags
    steps: tuple[Step, ...]  # none before there are results


def fit(observations: Observations) -> Fit:
    if not observations.exposure.any():
        zeros = np.zeros(observations.successes.shape[1])
        return Fit(Belief(zeros, zeros + 1), zeros, Learned(), zeros == 0, ())
    tracks, counts, delay = _tracks(observations)
    steps, ages = tuple(map(_latest, tracks)), observations.period_ages
    variance = np.sum([each.level_var[-1] for each in tracks], 0)
    filters = [each.kalman for each in tracks]
    belief = Belief(
        log_rate=sum(step.level for step in steps) + np.log(counts.unit) - variance / 2,
        log_rate_sd=np.sqrt(variance),
        noise_sd=sum(step.noise for step in steps) ** 0.5,
        shared_sd=sum(float(each.mean(each.candidates.day + each.shared_var)) for each in filters) ** 0.5,
        success_size=counts.success_size,
    )
    learned = Learned(_half_life(tracks, steps, ages[0]), *delay.incomplete_periods())
    return Fit(belief, _trend(tracks, ages), learned, tracks[0].exposure.sum(0) == 0, steps)


def _tracks(observations: Observations) -> tuple[list[Track], Counts, Delay]:
    """Filter each step. Late successes are allowed for by counting less of the exposure."""
    exposure = observations.exposure * (observations.exposure > NEGLIGIBLE * observations.exposure.max())
    counts = as_counts(observations, exposure)
    delay = estimate_delay(observations, exposure, counts)
    tracks = [track(observations, exposure * delay.complete[:, None], counts.events, PER_TRIAL)]
    if counts.revenue is not None:
        tracks.append(track(observations, counts.events, counts.revenue, PER_ORDER))
    return tracks, counts, delay


def _latest(found: Track) -> Step:
    mean, candidates = found.kalman.mean, found.kalman.candidates
    variance = found.level_var[-1] + mean(found.kalman.unseen_var)
    return Step(found.level[-1], variance, float(mean(candidates.noise)), float(mean(candidates.drift)))


def assess(observations: Observations, choice: Choice, fitted: Fit | None = None) -> Assessment:
    fitted = fitted or fit(observations)
    belief, active = fitted.belief, choice.active
    shares = active / active.sum()
    if fitted.steps:
        # Each step's counts, were an ad given the whole budget.
        rates = np.exp(np.cumsum([step.level[active] for step in fitted.steps], 0))
        counts = (choice.budget or observations.recent_budget) * rates
        bonuses = [_bonus(step, each, choice) for step, each in zip(fitted.steps, counts, strict=True)]
        worth = np.log(counts[-1]) + np.hypot.reduce(bonuses) + _fair_trial(fitted.untried[active])
        shares[active] = water_fill(SHARES, worth - HEDGE * belief.log_rate_sd[active] * LOG_SHARES)
    p_best = normal_chance_of_best(belief.log_rate, belief.log_rate_sd, active)
    return Assessment(shares, p_best, belief, fitted.trend, fitted.learned)


def _bonus(step: Step, counts: Floats, choice: Choice) -> Floats:
    """The worth of what one more slice teaches about this step.

    It grows with the variance, and with the periods in which it can be used. It falls once the
    share is so large that more would only measure the period's noise, or settle nothing new.
    """
    later_periods = OPEN_HORIZON if choice.periods_left is None else choice.periods_left - 1
    variance, noise = step.variance[choice.active], step.noise
    useful_periods = later_periods / (1 + later_periods * OBSOLESCENCE * step.drift / variance)
    learnable_sd = variance * np.sqrt(useful_periods / (useful_periods * variance + NOISE_BLUR * noise))
    crowding = 1 + SHARES * counts * (NOISE_CROWDING * noise + VARIANCE_CROWDING * variance)
    information = INFORMATION * useful_periods * variance * counts / crowding**CROWDING_POWER
    return BONUS * len(variance) ** -RIVALRY * learnable_sd * np.log1p(information) ** BONUS_POWER


def _fair_trial(untried: Flags) -> Floats:
    """Worth that keeps a new ad's share large enough to be delivered, and well short of the whole budget."""
    even = 1 / len(untried)
    least, most = np.log([LEAST_TRIAL * even, max(MOST_TRIAL, even)])
    return untried * FIRMNESS * (np.clip(LOG_SHARES, least, most) - LOG_SHARES)


def rate_paths(observations: Observations) -> Ranges:
    """Periods × ads: each ad's rate as it was estimated after each period. NaN before the ad started."""
    started = np.maximum.accumulate(observations.exposure > 0)
    if not started.any():
        return Ranges(*np.full((3, *started.shape), np.nan))
    tracks, counts, _ = _tracks(observations)
    level, variance = np.sum([(each.level[:-1], each.level_var[:-1]) for each in tracks], 0)
    return rate_ranges(np.where(started, counts.unit * np.exp(level), np.nan), np.sqrt(variance))


def _trend(tracks: list[Track], ages: Floats) -> Floats:
    """Each ad's recent change per period against the others, if its range then and now are well apart."""
    ran = tracks[0].exposure > 0
    ads, now = np.arange(ran.shape[1]), len(ages) - 1
    comparable = (ran.cumsum(0) >= SETTLING) & (ages <= TREND_WINDOW)[:, None]
    then = comparable.argmax(0)
    judged = (ran & comparable).any(0) & (ages[then] >= SETTLING)
    if judged.sum() < 2:
        return np.zeros(len(ads))
    own, level_var = np.sum([(each.own, each.level_var) for each in tracks], 0)
    variance = level_var[now] + level_var[then, ads]
    change, weight = own[now] - own[then, ads], judged / variance
    # The change against the others' mean counts only as far as it is the ad's own: a rival's fall is no rise.
    relative = change - (weight @ change - weight * change) / (weight.sum() - weight)
    change = np.clip(relative, np.minimum(change, 0), np.maximum(change, 0))
    clear = judged & (np.abs(change) > np.maximum(TREND_SDS * np.sqrt(variance), NOTICEABLE_CHANGE))
    return np.where(clear, change / np.maximum(ages[then], 1), 0)


def _half_life(tracks: list[Track], steps: tuple[Step, ...], oldest: float) -> float | None:
    """The age at which a result counts half in the filter's steady state, for an ad of typical size."""
    kalman = tracks[0].kalman
    if kalman.weights() @ (kalman.candidates.drift >= DRIFTING**2) < SURE:
        return None
    counting = sum(1 / (np.average(each.counts, weights=each.exposure) + 0.1) for each in tracks)
    signal_to_noise = sum(step.drift for step in steps) / (sum(step.noise for step in steps) + counting)
    gain = (np.sqrt(signal_to_noise**2 + 4 * signal_to_noise) - signal_to_noise) / 2
    half_life = float(np.log(0.5) / np.log1p(-gain))
    return half_life if half_life < oldest else None
