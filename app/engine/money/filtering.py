"""Following rates through time: what all rows share on a day, and each row's own level.

A row's level is tracked by a gamma–Poisson filter under several hypotheses at once: that it drifts
slowly or fast, or that it jumped at some time.
"""

from typing import NamedTuple

import numpy as np

from app.engine.money.panel import (
    WEEK,
    Panel,
    along_first,
    normalised,
    pooled_prior,
    ratio,
    sum_of_rows,
    weighted_sum,
)
from app.records.arrays import Floats

# The filter steps through blocks of days, which grow with age. These are the ages at which they begin.
BLOCK_AGES = np.array([0, 2, 4, 7, 11, 16, 22, 30, 42, 60, 90, 135])
DRIFTS = np.array([0.4, 1.0, 2.8, 9.0])  # multiples of the usual drift
DRIFT_PRIORS = np.array([[8, 2, 0.2, 0.05], [1.5, 8, 0.7, 0.1], [0.5, 3, 6, 0.6], [0.2, 1, 4, 5]])
DRIFT_ODDS = np.array([1, 2.5, 0.5, 0.15])  # of calm, usual, restless and wild accounts
JUMP_VARIANCE = 0.6**2
DAY_VARIANCE = 0.12**2  # of what lifts all rows for one day
SEASON_DRIFT = 0.025**2  # the least variance a day of the level that all rows share
SEASON_WEEKS = 13  # over which that variance is measured
SEASON_DAYS = 7.0  # over which that level is smoothed


class Gamma(NamedTuple):
    """A belief about a Poisson rate, as so many events in so much exposure."""

    shape: Floats
    rate: Floats

    def after(self, counts: Floats, exposure: Floats) -> "Gamma":
        return Gamma(self.shape + counts, self.rate + exposure)

    def mean(self) -> Floats:
        return self.shape / self.rate

    def log_evidence(self, counts: Floats, exposure: Floats) -> Floats:
        """The negative binomial's log likelihood by Stirling's formula, less what all beliefs share."""
        shape = self.shape + counts
        fit = (shape - 0.5) * np.log(shape / self.shape) - shape * np.log1p(exposure / self.rate)
        return fit + counts * np.log(self.mean())


class Level(NamedTuple):
    """Each row's rate in the planned period, as a multiple of the one that the exposure assumes."""

    mean: Floats
    variance: Floats  # on the log scale
    drift: Floats  # variance a day


class Season(NamedTuple):
    """What all rows share, as a multiple of their long-run rates."""

    lifts: Floats  # periods × 1
    now: Floats
    variance: Floats  # of `now`, on the log scale


def track(
    panel: Panel, counts: Floats, exposure: Floats, prior: Gamma, drift: float, jump_chance: float
) -> Level:
    """Between updates the belief is discounted, which adds variance and keeps the mean."""
    block = np.searchsorted(BLOCK_AGES, panel.ages, "right")
    members = (np.unique(block)[::-1, None] == block).astype(float)  # blocks × periods, oldest first
    waits = -np.diff(members @ panel.ages / members.sum(1), append=-panel.period_days)
    jumps, axes = len(waits) - 1, counts.ndim - 1
    drifts = (
        drift * np.append(DRIFTS, np.ones(jumps))
    ) ** 2  # hypotheses: each drift, then each time of a jump
    steps = waits[:, None] * drifts  # the variance that is added after each block
    steps[:-1, len(DRIFTS) :] += JUMP_VARIANCE * np.eye(jumps)

    counts, exposure = weighted_sum(members, counts), weighted_sum(members, exposure)
    belief, evidence = prior, np.zeros((len(drifts), *counts.shape[1:]))
    blocks = zip(along_first(steps, axes), counts, exposure, exposure.cumsum(0) > 0, strict=True)
    for step, count, exposed, has_started in blocks:
        evidence += belief.log_evidence(count, exposed)
        shape, rate = belief.after(count, exposed)
        kept = 1 / (1 + step * (shape * has_started))
        belief = Gamma(shape * kept, rate * kept)

    evidence[: len(DRIFTS)] += np.log(pooled_prior(evidence[: len(DRIFTS)], DRIFT_PRIORS, DRIFT_ODDS))
    evidence[len(DRIFTS) :] += along_first(np.log(jump_chance * waits[:-1]), axes)
    chances = normalised(evidence)
    mean = (chances * belief.mean()).sum(0)
    second_moment = (chances * belief.mean() ** 2 * (1 + 1 / belief.shape)).sum(0)
    return Level(mean, np.log(second_moment / mean**2), weighted_sum(drifts, chances))


def season_of(panel: Panel, counts: Floats, exposure: Floats, noise: float) -> tuple[Season, Floats]:
    """What all rows share, and the weight of each count: the part of its variance that is counting noise."""
    expected = exposure * (counts.sum(0) + 1) / (exposure.sum(0) + 1)
    weights = 1 / (1 + noise / panel.period_days * expected)
    seen, due = sum_of_rows(counts * weights), sum_of_rows(expected * weights)
    day_variance = DAY_VARIANCE / panel.period_days
    kernel, shrinkage = panel.kernel(SEASON_DAYS), 1 / (1 + day_variance * due)
    prior = 1 / (SEASON_DRIFT * 4 * WEEK)
    information = weighted_sum(kernel, due * shrinkage) + prior
    level = (weighted_sum(kernel, seen * shrinkage) + prior) / information
    lifts = (day_variance * seen + 1) / (day_variance * due + 1 / level)
    return Season(lifts, level[-1], 1 / information[-1] + 1 / (seen.sum(0) + 1)), weights


def season_drift(panel: Panel, exposure: Floats) -> Floats:
    """The variance a day of the account's rate, from its changes between weeks less their counting noise."""
    days = max(WEEK, panel.period_days)
    weeks = (np.arange(SEASON_WEEKS)[:, None] == panel.ages // days) * 1.0
    expected = exposure * ratio(panel.counts.sum(0), exposure.sum(0))
    seen, due = (weighted_sum(weeks, sum_of_rows(each)) for each in (panel.counts, expected))
    noise = 1 / (due[1:] + 1e-9) + 1 / (due[:-1] + 1e-9)
    excess = np.minimum(np.diff(np.log((seen + 1) / (due + 1)), axis=0) ** 2, 1) - noise
    usual = SEASON_DRIFT * days
    weights = (4 * usual / (4 * usual + noise)) ** 2
    return np.maximum(((weights * excess).sum(0) + usual) / (weights.sum(0) + 1), usual) / days
