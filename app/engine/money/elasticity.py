"""How each row's results follow its spend: a posterior over a grid of elasticities.

Impressions and clicks are plentiful, so they show the curve long before successes do. Each is
regressed on spend, with the row's slow drift and each day's shared lift taken out. A row's *loss* is
one minus its elasticity.
"""

from typing import NamedTuple

import numpy as np

from app.engine.money import curve
from app.engine.money.constants import Constants
from app.engine.money.panel import (
    Panel,
    along_first,
    normalised,
    pooled_prior,
    ratio,
    sum_of_rows,
    weighted_sum,
)
from app.records.arrays import Floats

LOSSES = np.array([0.005, 0.05, 0.11, 0.18, 0.26, 0.35, 0.46, 0.58, 0.72])
# The prior is a mixture of rows that are straight, that bend a little, that bend, and that are saturated.
CLUSTER_MEANS, CLUSTER_SDS = np.array([[0, 0.09, 0.33, 0.6], [0.015, 0.08, 0.1, 0.14]])[..., None]
# Kinds of account: their rows' parts in each cluster, then the odds of the kind.
KINDS = np.array(
    [
        [30, 1, 0.1, 0.1, 0.1],
        [1, 30, 1, 0.5, 0.7],
        [0.1, 1, 30, 1, 0.5],
        [0.5, 15, 1, 5, 1],
        [0.5, 12, 9, 1, 1],
        [0.5, 11, 6, 4, 2],
        [0.2, 4, 8, 7, 0.4],
    ]
)
NOISE = 0.15**2  # of a row's traffic on one day, until the data says otherwise
NOISE_WEIGHT = 8.0  # how many days that assumption is worth
DAY_VARIANCE = 0.1**2  # of the lift that all rows share
FEWEST_COUNTS = 3.0  # the log of a smaller expected count is too biased to regress on
OUTLIER_SDS = 3.0
ROUGH_LOSS, ROUGH_PRECISION = 0.15, 10.0  # a prior for the first pass of a regression


class Elasticities(NamedTuple):
    log_posterior: Floats  # grid × rows, up to a constant: of clicks, at each row's usual spend
    dilution: Floats  # what the elasticity of successes is lower by
    dispersion: Floats  # rows: how much more than assumed the successes scatter; at least one


class Regression(NamedTuple):
    """Of a log shortfall on log spend. Arrays are rows unless marked."""

    loss: Floats
    precision: Floats
    centre: Floats  # the relative spend at which the loss was measured
    scatter: Floats  # the residual variance, over what the weights assumed
    residuals: Floats  # periods × rows, standardised
    regressor: Floats  # periods × rows, detrended and weighted

    def grid_loss(self) -> Floats:
        """Grid × rows: the loss of each curve on the grid, where this one was measured."""
        return 1 - curve.elasticity_at(self.centre, 1 - along_first(LOSSES, self.loss.ndim))


def estimate_elasticities(panel: Panel, held: Floats, constants: Constants) -> Elasticities:
    """`held` is each row's chance of being held by demand."""
    evidence = constants.elasticity_weight * _traffic_evidence(panel, constants)
    rough = mean_elasticity(evidence + _log_prior(evidence, panel, held, constants))
    successes = _regress_successes(panel, rough, constants)
    precision = successes.precision / (1 + successes.precision * constants.dilution_sd**2)
    dilution = np.full(rough.shape, constants.dilution)
    if panel.clicks is not None:
        excess = successes.loss - (1 - curve.elasticity_at(successes.centre, rough)) - dilution
        dilution = dilution + sum_of_rows(precision * excess) / (
            sum_of_rows(precision) + constants.shared_dilution_sd**-2
        )
    evidence = evidence - precision * (successes.loss - dilution - successes.grid_loss()) ** 2 / 2
    return Elasticities(evidence + _log_prior(evidence, panel, held, constants), dilution, successes.scatter)


def mean_elasticity(log_posterior: Floats) -> Floats:
    return 1 - weighted_sum(LOSSES, normalised(log_posterior))


def saturation(axes: int) -> Floats:
    """Grid × 1: near zero for most curves, and near one for a saturated one."""
    return along_first(1 / (1 + (0.48 / LOSSES) ** 4), axes)


def _log_prior(evidence: Floats, panel: Panel, held: Floats, constants: Constants) -> Floats:
    """People keep a saturated row small, so a small row is likelier to be one, unless demand keeps it so."""
    scores = (LOSSES - CLUSTER_MEANS * constants.loss_scale) / (CLUSTER_SDS * constants.loss_spread)
    clusters = np.exp(-(scores**2) / 2) * np.gradient(LOSSES)
    priors = KINDS[:, :-1] @ (clusters / clusters.sum(1, keepdims=True))
    size = np.log(panel.first_spend)
    smallness = (size.mean(-1, keepdims=True) - size).clip(-1.5, 1.5)
    tilt = constants.small_row_loss * smallness * saturation(size.ndim)
    tilt = tilt - constants.held_straightness * held * along_first(LOSSES, size.ndim)
    return np.log(pooled_prior(evidence + tilt, priors, KINDS[:, -1])) + tilt


def _traffic_evidence(panel: Panel, constants: Constants) -> Floats:
    """Grid × rows: the log likelihood. Part of a loss shows in the price, the rest in the click rate."""
    straight = panel.relative_spend * panel.duration
    if panel.impressions is None:
        if panel.clicks is None:
            return np.zeros((len(LOSSES), *panel.usual_spend.shape))
        clicks = _regress_traffic(panel, panel.clicks, straight, 1.5 * constants.price_days)
        return -clicks.precision * (clicks.loss - clicks.grid_loss()) ** 2 / 2

    price = _regress_traffic(panel, panel.impressions, straight, constants.price_days)
    loss, root = price.grid_loss(), np.sqrt(price.precision)
    error, stray = root * (price.loss - constants.price_part * loss), root * constants.price_part_sd * loss
    variance = 1 + stray**2
    evidence = -(error**2 / variance + np.log(variance)) / 2
    if panel.clicks is None:
        return evidence

    # The click rate's regression, given the price's: they share noise, and their parts add up to one.
    rate = _regress_traffic(panel, panel.clicks, np.nan_to_num(panel.impressions), constants.click_rate_days)
    loss, root = rate.grid_loss(), np.sqrt(rate.precision)
    rate_error, rate_stray = (
        root * (rate.loss - (1 - constants.price_part) * loss),
        root * constants.price_part_sd * loss,
    )
    covariance = _error_correlation(price, rate) - stray * rate_stray
    rate_error, rate_variance = (
        rate_error - covariance / variance * error,
        1 + rate_stray**2 - covariance**2 / variance,
    )
    return evidence - (rate_error**2 / rate_variance + np.log(rate_variance)) / 2


def _error_correlation(first: Regression, second: Regression) -> Floats:
    """That of the account's residuals, times that of each row's regressors."""

    def products(one: Floats, other: Floats) -> Floats:
        return np.einsum("ip...,ip...->i...", [one, one, other], [other, one, other])

    both, one, other = sum_of_rows(products(first.residuals, second.residuals))
    shared, own, others = products(first.regressor, second.regressor)
    correlation = both / np.sqrt((one + NOISE_WEIGHT) * (other + NOISE_WEIGHT))
    return correlation.clip(-0.9, 0.9) * shared / np.sqrt(own * others + 1e-12)


def _regress_traffic(panel: Panel, counts: Floats, exposure: Floats, days: float) -> Regression:
    exposure = exposure * (panel.ran & ~np.isnan(counts))
    counts = np.where(exposure > 0, counts, 0)
    expected = exposure * ratio(counts.sum(0), exposure.sum(0))
    weights = expected / (1 + NOISE * expected) * (expected > FEWEST_COUNTS)
    return _regress(panel, np.log((expected + 0.5) / (counts + 0.5)), weights, days, is_log=True)


def _regress_successes(panel: Panel, elasticity: Floats, constants: Constants) -> Regression:
    """Counts may be zero, so this is one step of Fisher scoring from the curve that traffic gives."""
    shape = curve.response(panel.relative_spend, elasticity)
    exposure, counts = shape * panel.duration * panel.reported, panel.counts
    expected = exposure * ratio(counts.sum(0), exposure.sum(0))
    shortfall = np.log(panel.relative_spend / shape) + 1 - ratio(counts, expected)
    weights = expected / (1 + 2 * NOISE * expected)
    return _regress(panel, shortfall, weights, constants.success_days, is_log=False)


def _regress(panel: Panel, shortfall: Floats, weights: Floats, days: float, *, is_log: bool) -> Regression:
    """Weighted least squares, less whatever changes more slowly than in `days`. `weights` are precisions."""
    kernel, log_spend = panel.kernel(days), np.log(panel.relative_spend)
    nearby, same_day = weighted_sum(kernel, weights), sum_of_rows(weights) + 1 / DAY_VARIANCE
    root = np.sqrt(weights)

    def detrended(values: Floats) -> Floats:
        values = values - ratio(weighted_sum(kernel, weights * values), nearby)
        return root * (values - sum_of_rows(weights * values) / same_day)

    x, y = detrended(log_spend), detrended(shortfall)
    information = (x * x).sum(0)
    rough = ((x * y).sum(0) + ROUGH_LOSS * ROUGH_PRECISION) / (information + ROUGH_PRECISION)
    residuals = y - rough * x
    scatter = np.maximum(_scatter(residuals, (weights > 0).sum(0)), 0.05 if is_log else 1)
    if is_log:
        limit = OUTLIER_SDS * np.sqrt(scatter)
        residuals = np.minimum(np.maximum(residuals, -limit), limit)
    return Regression(
        loss=rough + (x * residuals).sum(0) / (information + 1e-6),
        precision=information / scatter,
        centre=np.exp((x * x * log_spend).sum(0) / (information + 1e-6)),
        scatter=scatter,
        residuals=residuals / np.sqrt(scatter),
        regressor=x,
    )


def _scatter(residuals: Floats, periods: Floats) -> Floats:
    """Each row's residual variance, shrunk to the account's, which is shrunk to one."""
    squares, freedom = (residuals * residuals).sum(0), np.maximum(0.9 * periods - 1.5, 0)
    account = (sum_of_rows(squares) + NOISE_WEIGHT) / (sum_of_rows(freedom) + NOISE_WEIGHT)
    return (squares + 2 * NOISE_WEIGHT * account) / (freedom + 2 * NOISE_WEIGHT)
