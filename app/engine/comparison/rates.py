"""The posterior of the ads' log rates, under a normal hierarchical model.

The ad that did best was probably also lucky. So log rates are shrunk towards each other, by as much
as the spread between the campaign's ads calls for. That spread is unknown, and is integrated out on a grid.

This takes one campaign, with no leading axes.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.comparison.counts import TINY
from app.engine.comparison.fit import Fit, normalise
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
        """ads."""
        return self.probabilities @ self.means

    def variance_about(self, weights: Floats) -> Floats:
        """ads: the variance of each one's distance from a weighted mean of them all."""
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
        """SPREADS × ads."""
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
    """ads: the successes that the fit leaves unexplained, from which one Newton step is taken.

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
