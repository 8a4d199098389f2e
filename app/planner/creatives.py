"""Ads that share a budget, each against the others: which to pause, which tire, and which were never tried.

The platform splits the budget between them, so the only choice is which ads run. Nothing is fitted.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from app.engine.comparison import TINY, USUAL_NOISE, count
from app.engine.observations import Observations
from app.planner.activity import State
from app.planner.estimates import Estimates
from app.planner.observing import Observed, latest_by_ad
from app.planner.rows import row_of_ads, rows_at
from app.records.ads import Level, level_of
from app.records.arrays import Flags, Floats, Ints
from app.records.messages import Text, percent, say
from app.records.plans import AdAdvice
from app.records.results import Results
from app.records.settings import Method, Settings, TrackingMark

WINDOW = 28  # days, or numbered periods
PRIOR_SUCCESSES = 4.0  # the shape of a gamma prior on each ad's lift: ads differ by about half
WORTH_PAUSING = 0.9  # of the others' rate: with millions of results, a trifling gap is certain too
PAUSE_SCORE = float(ndtri(0.95))
FAIR_SUCCESSES = 5  # an ad has had a fair chance once an average one would have brought so many
FAIR_SHARE = 0.5  # or once it has had this much of an even share

TIRING_SCORE = 3.0  # high, since every ad is looked at every day, and neighbouring days are alike
LEAST_DECLINE = 0.007  # a day, which is 5% a week
LEAST_PERIODS = 7


@dataclass(frozen=True, eq=False)
class Standings:
    """Arrays are ads."""

    ratio: Floats  # its rate over the others', shrunk towards one
    has_rivals: Flags
    should_pause: Flags
    is_untried: Flags


def standings(observations: Observations, holders: Ints, active: Flags) -> Standings:
    """Compare each active ad with the others on its budget, which `holders` numbers, in these periods."""
    counts = count(observations)
    exposure, successes = counts.exposure * active, counts.successes * active
    total = _holder_sums(successes, holders)
    # Period by period, so that an ad is not judged on the days when it happened to run.
    expected = (total * exposure / (_holder_sums(exposure, holders) + TINY)).sum(0)
    own, total = successes.sum(0), total.sum(0)
    shapes = np.array([own, total - own]) + PRIOR_SUCCESSES
    log_lifts = np.log(shapes / (np.array([expected, total - expected]) + PRIOR_SUCCESSES))
    log_ratio = log_lifts[0] - log_lifts[1]
    days = np.maximum((exposure > 0).T @ counts.lengths[:, 0] * observations.period_days, 1)
    sd = np.sqrt((1 / shapes).sum(0) + 2 * USUAL_NOISE**2 / days)

    used, members = observations.exposure.sum(0) * active, np.bincount(holders, active)[holders]
    is_starved = used * members <= FAIR_SHARE * np.bincount(holders, used)[holders]
    has_rivals = active & (members > 1)
    should_pause = has_rivals & (log_ratio + PAUSE_SCORE * sd < np.log(WORTH_PAUSING))
    is_untried = has_rivals & ~should_pause & is_starved & (expected < FAIR_SUCCESSES)
    return Standings(np.exp(log_ratio), has_rivals, should_pause, is_untried)


def declines(exposure: Floats, counts: Floats, days: Floats) -> Floats:
    """Each ad's fall in log rate a day, or 0 unless it is clear. `days` dates each period.

    This is one scoring step of a quasi-Poisson regression on time, from a slope of zero.
    """
    expected = exposure * counts.sum(0) / (exposure.sum(0) + TINY)
    centred = days[:, None] - days @ expected / (expected.sum(0) + TINY)
    information = (centred**2 * expected).sum(0) + TINY
    slope = (centred * counts * (exposure > 0)).sum(0) / information
    periods = (exposure > 0).sum(0)
    residuals = (counts - expected * (1 + slope * centred)) ** 2 * (exposure > 0) / (expected + TINY)
    dispersion = np.maximum(residuals.sum(0) / np.maximum(periods - 2, 1), 1)
    is_clear = -slope > np.maximum(TIRING_SCORE * np.sqrt(dispersion / information), LEAST_DECLINE)
    return np.where(is_clear & (periods >= LEAST_PERIODS), -slope, 0.0)


def _holder_sums(cells: Floats, holders: Ints) -> Floats:
    """Periods × ads: the sum over each ad's holder."""
    sums = np.zeros((holders.max(initial=0) + 1, len(cells)))
    np.add.at(sums, holders, cells.T)
    return sums[holders].T


def advise(estimates: Estimates, set_aside: tuple[TrackingMark, ...]) -> list[tuple[AdAdvice, ...]]:
    """For each row above the ad level, its ads that may run or still do."""
    results, observed, settings = estimates.observed.results, estimates.observed, estimates.settings
    if all(row.level is Level.AD for row in observed.rows):
        return [()] * len(observed.rows)
    states, running = observed.activity.states, observed.activity.delivering.tolist()
    found = ad_standings(results, observed, replace(settings, tracking_marks=set_aside))

    def advice(ad: int) -> AdAdvice:
        if states[ad] is State.PAUSED:
            return AdAdvice(results.ads[ad], True, False, say("inactive.paused"))
        return AdAdvice(results.ads[ad], running[ad], *_verdict(ad, running[ad], found, settings))

    shown = [state is State.ACTIVE or runs for state, runs in zip(states, running, strict=True)]
    return [
        tuple(advice(ad) for ad in row.members if shown[ad] and row.level is not Level.AD)
        for row in observed.rows
    ]


def ad_standings(results: Results, observed: Observed, settings: Settings) -> Standings:
    """Each ad against those that share both its budget and its ad set, and so its audience."""
    ads, states = results.ads, observed.activity.states
    holders = observed.rows if settings.level is Level.HOLDER else rows_at(ads, Level.HOLDER, results.holders)
    groups = rows_at(ads, Level.GROUP)
    group_numbers = np.array([at if group.level is Level.GROUP else -1 for at, group in enumerate(groups)])
    places = row_of_ads(holders) * (len(groups) + 1) + group_numbers[row_of_ads(groups)]
    compared = [
        state is State.ACTIVE and ad.objective in ("", observed.objective) and level_of(ad) is Level.AD
        for ad, state in zip(ads, states, strict=True)
    ]
    sound = latest_by_ad(results, settings, WINDOW)
    return standings(sound, np.unique(places, return_inverse=True)[1], np.array(compared))


def _verdict(ad: int, is_running: bool, found: Standings, settings: Settings) -> tuple[bool, Text]:
    """Say whether the ad should run, and why. It takes less to keep one off, so that none flickers."""
    if not found.has_rivals[ad]:
        return True, say("advice.alone")
    if settings.method is Method.EVEN:
        return True, say("advice.even")
    if found.should_pause[ad] or (not is_running and found.ratio[ad] < WORTH_PAUSING):
        return False, say("advice.behind", shortfall=percent(1 - found.ratio[ad]))
    if not is_running:
        return True, say("advice.revive")
    return True, say("advice.untried" if found.is_untried[ad] else "advice.keep")
