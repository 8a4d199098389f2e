"""The posterior of the ads' log rates under a normal hierarchical model, and the risk of choosing one.

The ad that did best was probably also lucky. So log rates are shrunk towards each other, by as much
as the spread between the campaign's ads calls for. That spread is unknown, and is integrated out on a grid.
This takes one campaign, with no leading axes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from app.engine.best import normal_chance_of_best
from app.engine.comparison.fit import TINY, Fit, normalise
from app.records.arrays import Flags, Floats

# The grid for the standard deviation between ads' log rates. Real campaigns have 0.1 to 0.8.
SPREADS = np.geomspace(0.01, 3.0, 20)
# The prior is a standard half-Cauchy, with a chance set aside for ads that do not differ at all.
# A larger one shows less false gain among equal ads, and hides more real gain among the others.
ALIKE_CHANCE = 0.08
SPREAD_PRIOR = (1 - ALIKE_CHANCE) * normalise(np.log(SPREADS / (1 + SPREADS**2)))
SPREAD_PRIOR[0] += ALIKE_CHANCE
LARGEST_LOG_LIFT = 40  # along an axis on which the results say nothing, rounding must not move the mean
LEAST_CHANCE = 0.002  # less likely spreads are not worth their time
# An ad's error is correlated to the others' through the periods' lifts, on which large ads have the most
# pull. Treating any beyond these as independent keeps the time in proportion to the number of ads.
MOST_CORRELATED_ADS = 600


@dataclass(frozen=True, eq=False)
class Axes:
    """The eigenvectors of the Fisher information, along which the ads' errors are independent."""

    correlated: Flags  # ads
    rotation: Floats  # correlated ads × their axes. Each other ad is an axis of its own

    def along(self, by_ad: Floats) -> Floats:
        return self._turn(by_ad, self.rotation)

    def back(self, by_axis: Floats) -> Floats:
        return self._turn(by_axis, self.rotation.T)

    def variance_by_ad(self, by_axis: Floats) -> Floats:
        return self._turn(by_axis, self.rotation.T**2)

    def _turn(self, values: Floats, matrix: Floats) -> Floats:
        turned = values.copy()
        turned[..., self.correlated] = values[..., self.correlated] @ matrix
        return turned


@dataclass(frozen=True, eq=False)
class Rates:
    """For each of SPREADS, a joint normal posterior of the ads' log lifts."""

    probabilities: Floats  # SPREADS
    means: Floats  # SPREADS × ads
    variances: Floats  # SPREADS × axes
    axes: Axes

    @property
    def mean(self) -> Floats:
        """Each ad's posterior mean log lift."""
        return self.probabilities @ self.means

    def variance_about(self, weights: Floats) -> Floats:
        """The variance of each ad's distance from a weighted mean of them all."""
        offsets = self.means - self.mean
        between = (offsets - (offsets @ weights)[:, None]) ** 2
        return self.probabilities @ (self._variances_about(weights) + between)

    def independent(self, among: Flags) -> tuple[Floats, Floats, Floats]:
        """The likely spreads' probabilities, with means and standard deviations for the ads `among` them.

        Taken as independent, these standard deviations give the right ones for differences.
        """
        variances = np.ones_like(self.means)
        for _ in range(3):
            weights = among / variances
            weights /= weights.sum(1, keepdims=True)
            variances = self._variances_about(weights) / np.maximum(1 - weights, 1e-9)
        likely = self.probabilities > LEAST_CHANCE
        cells = np.ix_(likely, among)
        return (
            self.probabilities[likely] / self.probabilities[likely].sum(),
            self.means[cells],
            variances[cells] ** 0.5,
        )

    def _variances_about(self, weights: Floats) -> Floats:
        """The variance about a weighted mean at each spread, as SPREADS × ads."""
        with_mean = self.axes.back(self.variances * self.axes.along(weights))
        of_mean = (weights * with_mean).sum(1, keepdims=True)
        return np.maximum(self.axes.variance_by_ad(self.variances) - 2 * with_mean + of_mean, 1e-14)


def posterior(fitted: Fit) -> Rates:
    weight = fitted.precision_weights * fitted.expected
    of_period = weight / (weight.sum(1, keepdims=True) + TINY)
    axes, information = _information(weight, of_period)
    evidence = information * axes.along(np.log(fitted.lifts[0])) + axes.along(
        _score(fitted, weight, of_period)
    )
    evidence = evidence.clip(-LARGEST_LOG_LIFT * information, LARGEST_LOG_LIFT * information)

    variances = 1 / (information + SPREADS[:, None] ** -2)
    log_likelihood = 0.5 * (evidence**2 * variances + np.log(variances / SPREADS[:, None] ** 2)).sum(1)
    return Rates(
        normalise(np.log(SPREAD_PRIOR) + log_likelihood), axes.back(evidence * variances), variances, axes
    )


def _score(fitted: Fit, weight: Floats, of_period: Floats) -> Floats:
    """Each ad's successes that the fit leaves unexplained, from which one Newton step is taken.

    The step is capped, or a few late conversions on a few cents would give an ad an absurd rate.
    """
    cells = fitted.precision_weights * (fitted.counts.successes - fitted.expected)
    own_weight = weight.sum(0)
    score = np.minimum((cells - of_period * cells.sum(1, keepdims=True)).sum(0), own_weight)
    return score - own_weight * score.sum() / (own_weight.sum() + TINY)


def _information(weight: Floats, of_period: Floats) -> tuple[Axes, Floats]:
    """The Fisher information along each axis, with each period's own lift profiled out."""
    information = weight.sum(0)
    correlated = information > np.sort(information)[::-1][MOST_CORRELATED_ADS:].max(initial=0)
    shared = weight[:, correlated].T @ of_period[:, correlated]
    information[correlated], rotation = np.linalg.eigh(np.diag(information[correlated]) - shared)
    return Axes(correlated, rotation), np.maximum(information, 0)


POINTS = 96
SCORES = np.linspace(-5, 5, 41)
LEADS = np.append(0, np.geomspace(1e-3, 10, 80))  # of another ad over the leader, on the log scale
# The value remaining is the lead that another ad exceeds with this chance.
REMAINING_CHANCE = 0.05


@dataclass(frozen=True, eq=False)
class Risk:
    """Each array has the contenders alone."""

    p_best: Floats
    p_close: Floats  # the chance of being within the margin of the best
    loss: Floats  # the expected shortfall from the best, as a fraction of it
    value_remaining: float  # by how much another ad may yet beat the leader, as a fraction of it


def risk_of_choosing(rates: Rates, contenders: Flags, leader: int, margin: float) -> Risk:
    """Averages over the likely spreads between the ads. There must be two or more contenders."""
    probabilities, means, sds = rates.independent(contenders)
    place = int(contenders[:leader].sum())
    parts = [_at_one_spread(mean, sd, place, margin) for mean, sd in zip(means, sds, strict=True)]
    p_far, loss, p_beaten = (probabilities @ np.array(part) for part in zip(*parts, strict=True))
    p_best = probabilities @ normal_chance_of_best(means, sds)
    remaining = np.expm1(np.interp(-REMAINING_CHANCE, -p_beaten, LEADS))
    return Risk(p_best, np.clip(1 - p_far, p_best, 1), loss.clip(0, 1), float(remaining))


def _at_one_spread(mean: Floats, sd: Floats, leader: int, margin: float) -> tuple[Floats, Floats, Floats]:
    """Each ad's chance of being far behind, its loss, and the leader's chance of losing by each of LEADS.

    All are sums over the slices in which the best of the other ads may lie.
    """
    edges = _edges(mean, sd)
    mean, sd = mean[:, None], sd[:, None]
    log_below = log_ndtr((edges - mean) / sd)
    best_other = np.diff(np.exp(log_below.sum(0) - log_below))  # ads × slices
    gaps = (edges[1:] + edges[:-1]) / 2 - mean
    p_far = ndtr((gaps + np.log1p(-margin)) / sd)
    shortfall = ndtr(gaps / sd) - np.exp(sd**2 / 2 - gaps + log_ndtr(gaps / sd - sd))
    p_beaten = ndtr((gaps[leader] - LEADS[:, None]) / sd[leader]) @ best_other[leader]
    return (best_other * p_far).sum(1), (best_other * shortfall).sum(1), p_beaten


def _edges(mean: Floats, sd: Floats) -> Floats:
    """The slices' edges, which are dense wherever an ad that might be best or second has weight."""
    floor = np.sort(mean + SCORES[0] * sd)[-2]
    points = (mean[:, None] + sd[:, None] * SCORES).ravel()
    points = np.sort(np.append(points[points > floor], floor))
    dense = np.interp(np.linspace(0, len(points) - 1, POINTS), np.arange(len(points)), points)
    return np.union1d(dense, np.linspace(floor, points[-1], POINTS))
