"""Ads that share a budget, each against the others: which to pause, which tire, and which were never tried.

The platform splits the budget between them, so the only choice is which ads run. Nothing is fitted.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from app.engine.comparison import TINY, USUAL_NOISE, count
from app.engine.observations import Observations
from app.records.arrays import Flags, Floats, Ints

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
    """Give it the last few weeks. `holders` numbers each ad's budget; only active ads are compared."""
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
