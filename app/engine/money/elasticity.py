"""How each row's results follow its spend: a posterior over a grid of elasticities.

Impressions and clicks are plentiful, so they show the curve long before successes do. Each is
regressed on spend, with the row's slow drift and each day's shared lift taken out.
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

LOSSES = np.array([0.005, 0.05, 0.11, 0.18, 0.26, 0.35, 0.46, 0.58, 0.72])  # one minus the elasticity
# Kinds of account: their typical loss and its spread, as multiples of the usual ones, and their odds.
KINDS = np.array(
    [(0.03, 1, 0.1), (0.4, 0.7, 0.5), (0.8, 0.4, 0.3), (1.5, 0.4, 0.5), (0.7, 1, 1), (1, 1, 2), (1.5, 1, 1)]
)
NOISE = 0.15**2  # of a row's traffic on one day, until the data says otherwise
NOISE_WEIGHT = 8.0  # how many days that assumption is worth
DAY_VARIANCE = 0.1**2  # of the lift that all rows share
FEWEST_COUNTS = 3.0  # the log of a smaller expected count is too biased to regress on
OUTLIER_SDS = 3.0
PRICE_PART_SD = 0.2
DILUTION_SD = 0.07


class Elasticities(NamedTuple):
    """Of clicks, at each row's usual spend."""

    log_posterior: Floats  # grid × rows, up to a constant
    dilution: Floats  # what the elasticity of successes is lower by


class Regression(NamedTuple):
    """Of a log count on log spend. Arrays are rows, but for the residuals."""

    loss: Floats
    precision: Floats
    centre: Floats  # the relative spend at which the loss was measured
    residuals: Floats  # standardised

    def expected_loss(self) -> Floats:
        """Grid × rows: the loss of each curve on the grid, where this one was measured."""
        return 1 - curve.elasticity_at(self.centre, 1 - along_first(LOSSES, self.loss.ndim))


def estimate_elasticities(panel: Panel, constants: Constants) -> Elasticities:
    evidence = constants.elasticity_weight * _traffic_evidence(panel, constants)
    rough = mean_elasticity(evidence + _log_prior(evidence, panel, constants))
    successes = _regress_successes(panel, rough, constants)
    excess = successes.loss - (1 - curve.elasticity_at(successes.centre, rough)) - constants.dilution
    precision = successes.precision / (1 + successes.precision * DILUTION_SD**2)
    dilution = constants.dilution + sum_of_rows(precision * excess) / (
        sum_of_rows(precision) + DILUTION_SD**-2
    )
    if panel.clicks is None:
        dilution = np.full_like(dilution, constants.dilution)
    evidence = evidence - precision * (successes.loss - dilution - successes.expected_loss()) ** 2 / 2
    return Elasticities(evidence + _log_prior(evidence, panel, constants), dilution)


def mean_elasticity(log_posterior: Floats) -> Floats:
    return 1 - weighted_sum(LOSSES, normalised(log_posterior))


def _log_prior(evidence: Floats, panel: Panel, constants: Constants) -> Floats:
    """Log-normal in the loss, within each kind of account."""
    typical, spread = KINDS[:, :1] * constants.typical_loss, KINDS[:, 1:2] * constants.loss_spread
    density = np.exp(-0.5 * (np.log(LOSSES / typical) / spread) ** 2) / LOSSES * np.gradient(LOSSES)
    priors = density / density.sum(1, keepdims=True) + 0.002
    size = np.log(panel.usual_spend)
    smallness = (size.mean(-1, keepdims=True) - size).clip(-1.5, 1.5)
    tilt = constants.small_row_loss * smallness * along_first((LOSSES / 0.5) ** 2, size.ndim)
    return np.log(pooled_prior(evidence + tilt, priors, KINDS[:, 2])) + tilt


def _traffic_evidence(panel: Panel, constants: Constants) -> Floats:
    """Grid × rows: the log likelihood of the regressions of clicks and impressions, which share noise."""
    evidence = np.zeros((len(LOSSES), *panel.usual_spend.shape))
    if panel.clicks is not None:
        clicks = _regress_traffic(panel, panel.clicks, constants)
        click_error = (clicks.loss - clicks.expected_loss()) * np.sqrt(clicks.precision)
        evidence -= click_error**2 / 2
    if panel.impressions is not None:
        shown = _regress_traffic(panel, panel.impressions, constants)
        loss = shown.expected_loss()
        error = (shown.loss - constants.price_part * loss) * np.sqrt(shown.precision)
        variance = 1 + shown.precision * (PRICE_PART_SD * loss) ** 2
        if panel.clicks is not None:
            correlation = _correlation(clicks.residuals, shown.residuals)
            error, variance = error - correlation * click_error, variance - correlation**2
        evidence -= (error**2 / variance + np.log(variance)) / 2
    return evidence


def _correlation(first: Floats, second: Floats) -> Floats:
    both, one, other = (
        sum_of_rows(np.einsum("p...,p...->...", *pair))
        for pair in ((first, second), (first, first), (second, second))
    )
    return ((both + NOISE_WEIGHT / 2) / np.sqrt((one + NOISE_WEIGHT) * (other + NOISE_WEIGHT))).clip(0, 0.9)


def _regress_traffic(panel: Panel, counts: Floats, constants: Constants) -> Regression:
    exposure = panel.relative_spend * panel.duration * ~np.isnan(counts)
    counts = np.where(exposure > 0, counts, 0)
    expected = exposure * ratio(counts.sum(0), exposure.sum(0))
    weights = expected / (1 + NOISE * expected) * (expected > FEWEST_COUNTS)
    return _regress(panel, np.log((expected + 0.5) / (counts + 0.5)), weights, constants, least_scatter=0.05)


def _regress_successes(panel: Panel, elasticity: Floats, constants: Constants) -> Regression:
    """Counts may be zero, so this is one step of Fisher scoring from the curve that traffic gives."""
    shape = curve.response(panel.relative_spend, elasticity)
    exposure, counts = shape * panel.duration * panel.reported, panel.counts
    expected = exposure * ratio(counts.sum(0), exposure.sum(0))
    shortfall = np.log(panel.relative_spend / shape) + 1 - ratio(counts, expected)
    return _regress(panel, shortfall, expected / (1 + 2 * NOISE * expected), constants, least_scatter=1.0)


def _regress(
    panel: Panel, shortfall: Floats, weights: Floats, constants: Constants, least_scatter: float
) -> Regression:
    """Weighted least squares of the log shortfall against straight returns. `weights` are precisions."""
    kernel, discounts = panel.kernel(constants.smoothing_days), panel.discounts(constants.elasticity_memory)
    log_spend = np.log(panel.relative_spend)
    nearby, same_day = weighted_sum(kernel, weights), sum_of_rows(weights) + 1 / DAY_VARIANCE

    def detrended(values: Floats) -> Floats:
        values = values - ratio(weighted_sum(kernel, weights * values), nearby)
        return values - sum_of_rows(weights * values) / same_day

    x, y, root = detrended(log_spend), detrended(shortfall), np.sqrt(weights)
    x, y = x * root, y * root
    information = weighted_sum(discounts, x * x)
    rough = (weighted_sum(discounts, x * y) + constants.typical_loss * 10) / (information + 10)
    residuals = y - rough * x
    scatter = np.maximum(_scatter(residuals, (weights > 0).sum(0)), least_scatter)
    if least_scatter < 1:
        limit = OUTLIER_SDS * np.sqrt(scatter)
        residuals = np.minimum(np.maximum(residuals, -limit), limit)
    return Regression(
        loss=rough + weighted_sum(discounts, x * residuals) / (information + 1e-6),
        precision=information / scatter,
        centre=np.exp(ratio(weighted_sum(discounts, x * x * log_spend), information)),
        residuals=residuals / np.sqrt(scatter),
    )


def _scatter(residuals: Floats, periods: Floats) -> Floats:
    """Each row's residual variance, shrunk to the account's, which is shrunk to one."""
    squares, freedom = (residuals * residuals).sum(0), np.maximum(0.9 * periods - 1.5, 0)
    account = (sum_of_rows(squares) + NOISE_WEIGHT) / (sum_of_rows(freedom) + NOISE_WEIGHT)
    return (squares + 2 * NOISE_WEIGHT * account) / (freedom + 2 * NOISE_WEIGHT)
