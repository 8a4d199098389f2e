"""Late successes: how complete each period's count is.

Each candidate curve says that `missing × lingering ** age` of a period's successes are still to come.
Curves are weighed by how past periods were restated, and by how far the latest ones fall short.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, softmax

from app.engine.dispersion import Counts
from app.engine.observations import Observations, Timeline
from app.records.arrays import Floats

_LATE = list(product((0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85), (0.01, 0.3, 0.5, 0.65, 0.8, 0.9)))
MISSING, LINGERING = np.array([(0.0, 0.5), *_LATE]).T[:, :, None]  # curves × 1; the first has no delay
CHANCE_PER_SPEND = 0.3  # of any delay, before the data is seen
CHANCE_PER_TRIAL = 0.03  # most such goals count clicks, which are never late
RECENT = 21  # periods that are searched for a shortfall
DAY_VAR = 0.15**2  # how far a period's total strays for other reasons
WANDERING = np.array([0.02, 0.05, 0.1, 0.2, 0.4])  # candidate standard deviations of a step in the log rate
SATURATION_VAR = 0.4**2  # of the power with which the rate follows the exposure
AD_SHAPE = 6.0  # successes that an ad's own rate needs to outweigh the campaign's
RESTATED_VAR = 0.08**2  # how far one period's delay strays from the curve
CORRECTIONS = 0.03  # the part of a count that may be restated without any delay
MOST_CORRECTIONS = 2
SURE = 0.95
COMPLETE_ENOUGH = 0.9
TAIL_DEGREES = 4.0  # of Student's t: a corrected typo must not pass for a delay
WAITS = np.array(
    [0, 0, 2, 4, 7, 10, 14, 21, 30, 45, 60, 90]
)  # days until a lead is judged; none counts twice


@dataclass(frozen=True, eq=False)
class Delay:
    complete: Floats  # periods: the part of the successes that has been reported
    chance: float  # that there is any delay, by restatements alone: a shortfall may be just a bad day


def estimate_delay(observations: Observations, exposure: Floats, counts: Counts, timeline: Timeline) -> Delay:
    chance = CHANCE_PER_TRIAL if observations.spend is None else CHANCE_PER_SPEND
    score = np.log([1 - chance, *[chance / len(_LATE)] * len(_LATE)])
    if observations.restatements is not None:
        score += _fit_to_restatements(observations.restatements, counts.success_size)
    shortfall = _fit_to_shortfall(
        exposure[-RECENT:], counts.events[-RECENT:], timeline.reported_ages[-RECENT:]
    )
    complete = softmax(score + shortfall) @ _curves(timeline.reported_ages)
    chance = float(1 - softmax(score)[0])
    # Results that are typed in are all first reports. One that was corrected later is no fuller.
    is_typed = chance < SURE and np.median(timeline.reported_ages) < np.median(timeline.ages)
    return Delay(np.minimum(complete / (np.median(complete) if is_typed else complete.max()), 1), chance)


def incomplete_periods(delay: Delay) -> tuple[int | None, float | None]:
    """How many of the latest periods are clearly still filling up, and how much of them is missing."""
    periods = int(np.argmax(delay.complete[::-1] >= COMPLETE_ENOUGH))
    if delay.chance < SURE or not periods:
        return None, None
    return periods, float(1 - delay.complete[-periods:].mean())


def judged_parts(outcomes: Floats, leads: Floats, days_ago: Floats) -> Floats:
    """Periods × rows: the part of the leads whose later outcome is known yet. NaN outcomes are not known.

    Each candidate wait gives a logistic curve of that part against a lead's age. They are weighed by the
    Poisson likelihood of the periods' totals, if each row's leads have qualified at a steady rate.
    """
    is_known = ~np.isnan(outcomes)
    counts, leads = np.nan_to_num(outcomes).clip(0), np.nan_to_num(leads) * is_known
    if not (counts.any() and leads.any()):
        return 1.0 * is_known
    counts = counts / max(np.quantile(counts[counts > 0], 0.25), 1)  # so that money counts as deals do
    ages = days_ago - days_ago[is_known.any(1)].min()
    waits = WAITS[ages.max() / 2 >= WAITS, None]
    curves = np.where(waits > 0, expit((ages - waits) / (waits / 5 + 0.5)), 1)
    expected = curves * ((counts.sum(0) / (curves @ leads + 1e-9)) @ leads.T)
    fits = np.log(expected + 0.01) @ counts.sum(1) - expected.sum(1)
    return (softmax(fits) @ curves)[:, None] * is_known


def _curves(ages: Floats) -> Floats:
    return 1 - MISSING * LINGERING ** np.maximum(ages, 0)


def _fit_to_shortfall(exposure: Floats, counts: Floats, ages: Floats) -> Floats:
    """Each curve's log likelihood, from the log of each period's total over what the curve expects.

    A shortfall has two other causes: the rate wanders, and it falls as more is spent. Both are integrated
    out as a Gaussian process, over several speeds of wandering.
    """
    ran = exposure.any(1)
    if not counts[ran].any():
        return np.zeros(len(MISSING))
    exposure, counts, curves = exposure[ran], counts[ran], _curves(ages[ran])
    seen = curves @ exposure  # curves × ads
    rates = (AD_SHAPE + counts.sum(0)) / (AD_SHAPE * seen.sum(1, keepdims=True) / counts.sum() + seen)
    expected = curves * (rates @ exposure.T) + 1
    totals = counts.sum(1) + 1
    errors = np.log(totals / expected).T

    size, steps = np.log(exposure.sum(1)), np.flatnonzero(ran)
    size -= size.mean()
    noise = np.diag(DAY_VAR + 2 / (totals + expected[0]))
    saturation = SATURATION_VAR * np.outer(size, size)
    wandering = WANDERING[:, None, None] ** 2 * np.minimum.outer(steps, steps)
    covariances = noise + 1 + saturation + wandering  # the 1 leaves the rate's level free
    misfits = (errors * np.linalg.solve(covariances, errors[None])).sum(1)
    return np.logaddexp.reduce(-(misfits + np.linalg.slogdet(covariances)[1][:, None]) / 2)


def _fit_to_restatements(restatements: Floats, success_size: float) -> Floats:
    """Each curve's log likelihood, from the part of each restated count that was there at first.

    Late successes restate period after period. So the reports that speak most for a delay are left out, as
    they may be corrections.
    """
    usable = (restatements[:, [1, 4, 5]] > 0).all(1) & (restatements[:, 3] > restatements[:, 0])
    first_age, first_exposure, first, age, exposure, final = restatements[usable].T
    part = np.minimum(first_exposure / exposure, 1) * _curves(first_age) / _curves(age)
    variance = (part * (1 - part) + CORRECTIONS) * success_size / final + RESTATED_VAR * (
        1 - part + CORRECTIONS
    )
    misfit = (first / final - part) ** 2 / variance
    fits = -(np.log(variance) + (TAIL_DEGREES + 1) * np.log1p(misfit / TAIL_DEGREES)) / 2
    return fits[:, np.argsort(fits[0])[MOST_CORRECTIONS:]].sum(1)
