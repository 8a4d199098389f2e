"""A regression of sales on a few series, beside a baseline that wanders: the local level model.

    sales[t] = baseline[t] + regressors[t] @ effects + noise[t]
    baseline[t] = baseline[t - 1] + step[t]

The noise and the steps are normal, in proportion to the sales of the weeks around. Their sizes are
learned from the shop, and a day far off the baseline is given less weight, as under Student's t.
It fails where the baseline jumps at the very time at which a regressor does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.special import softmax

from app.records.arrays import Flags, Floats

# The variance of a day's step over that of a day's noise. Each is weighted by how well it fits.
DRIFTS = np.geomspace(0.001, 0.3, 6)
SCALE_DAYS = 21
OUTLIER_FROM = 2.5  # standard deviations


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Of the effects, as a normal distribution in information form."""

    precision: Floats  # effects × effects
    score: Floats  # effects: the precision times the estimate


@dataclass(frozen=True, eq=False)
class Series:
    """Arrays are periods, oldest first."""

    sales: Floats
    days: Floats  # when each period ended
    is_sound: Flags  # the others are left out

    @property
    def scale(self) -> Floats:
        """The usual sales around each period."""
        usual = local_mean(self.sales, self.days, SCALE_DAYS, self.is_sound)
        return np.maximum(usual, 0.1 * np.abs(self.sales[self.is_sound]).mean() + 1e-9)


def local_mean(values: Floats, days: Floats, width: float, weights: Floats | Flags) -> Floats:
    """A weighted mean around each period. `values` are periods, or periods × anything."""
    kernel = np.exp(-abs(days[:, None] - days) / width)
    return kernel @ (values * weights) / (kernel @ weights + 1e-12)


def regress(series: Series, regressors: Floats, nuisances: Floats, known: Floats | float = 0.0) -> Likelihood:
    """What the sales say of the regressors' effects.

    Args:
        regressors: Periods × effects. Each is scaled so that its effect is about one at most.
        nuisances: Periods × anything. Each is scaled so that its effect has a standard normal prior.
        known: Periods: a part of the sales that is already explained.
    """
    count = regressors.shape[1]
    columns = np.c_[regressors, nuisances, series.sales - known]
    scale = series.scale
    weights = series.is_sound / scale**2
    steps = np.diff(series.days) * scale[1:] ** 2

    residuals, _ = _detrended(columns[:, -1:], weights, steps * np.median(DRIFTS))
    errors = abs(residuals[:, 0]) * np.sqrt(weights)
    usual_error = np.sqrt(np.mean(errors[series.is_sound] ** 2)) + 1e-9
    weights = weights / np.maximum(errors / (OUTLIER_FROM * usual_error), 1) ** 2

    freedom = max(series.is_sound.sum() - 2 - nuisances.shape[1], 1)
    grams, fits = [], []
    for drift in DRIFTS:
        residuals, log_determinant = _detrended(columns, weights, steps * drift)
        gram = columns.T @ (weights[:, None] * residuals)
        variance = _without(gram, 0, usual_error**2).item() / freedom + 1e-12
        grams.append(_without(gram, count, variance) / variance)
        fits.append(-0.5 * (log_determinant + freedom * np.log(variance)))
    gram = np.tensordot(softmax(fits), grams, 1)
    return Likelihood(gram[:count, :count], gram[:count, -1])


def _detrended(columns: Floats, weights: Floats, steps: Floats) -> tuple[Floats, float]:
    """Each column less the baseline that best fits it, and the log determinant of their covariance."""
    stiffness = 1 / steps
    bands = np.array([np.r_[0, -stiffness], weights + np.r_[0, stiffness] + np.r_[stiffness, 0]])
    factor = cholesky_banded(bands, check_finite=False)
    baseline = cho_solve_banded((factor, False), weights[:, None] * columns, check_finite=False)
    return columns - baseline, 2 * np.log(factor[1]).sum() + np.log(steps).sum()


def _without(gram: Floats, count: int, variance: float) -> Floats:
    """The products of the first `count` columns and the sales, with the other columns integrated out."""
    kept, nuisances = np.r_[:count, len(gram) - 1], np.r_[count : len(gram) - 1]
    across = gram[np.ix_(nuisances, kept)]
    among = gram[np.ix_(nuisances, nuisances)] + variance * np.eye(len(nuisances))
    return gram[np.ix_(kept, kept)] - across.T @ np.linalg.solve(among, across)
