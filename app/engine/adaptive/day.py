"""The lift that all ads share in one period, such as a good weekend or a tracking break."""

from dataclasses import dataclass

import numpy as np

from app.engine.adaptive.residuals import Residuals
from app.records.arrays import Floats

SHOCK_SDS = 3.0  # a lift further out is a shock
AGREEMENT_SDS = 2.0  # and the ads must agree on it by this many standard errors
LASTING_SHOCK = 0.5  # the part of a shock that is expected to stay


@dataclass(frozen=True, eq=False)
class Day:
    """One value per candidate."""

    lift: Floats  # above the shared level
    lift_var: Floats
    lasting: Floats  # the part of the lift that will still be there next period
    lasting_var: Floats  # variance of the shared level, were the lift known
    log_likelihood: Floats


def estimate_day(residuals: Residuals, shared_var: Floats, day_var: Floats) -> Day:
    shock = _shock(residuals, shared_var + day_var)
    prior_var = shared_var + day_var + shock
    lift, lift_var = _likeliest_lift(residuals, 1 / prior_var)
    lasting = (shared_var + LASTING_SHOCK * shock) / prior_var
    misfit = (lift**2 + SHOCK_SDS**2 * shock) / prior_var - np.log(lift_var / prior_var)
    return Day(lift, lift_var, lasting, lasting * (1 - lasting) * prior_var, -misfit / 2)


def _shock(residuals: Residuals, usual_var: Floats) -> Floats:
    """Extra variance for a period far out of the ordinary, unless a single ad accounts for it."""
    seen, due = residuals.counts * residuals.shrinkage, residuals.information
    all_seen, all_due = seen.sum(0), due.sum(0)
    lift = np.log((all_seen + 1) / (all_due + 1))
    shock = np.maximum(lift**2 - SHOCK_SDS**2 * (usual_var + 1 / (all_due + 1)), 0)
    if not shock.any():
        return shock
    without_each = np.log((all_seen - seen + 1) / (all_due - due + 1))
    return np.maximum(shock - AGREEMENT_SDS**2 * ((without_each - lift) ** 2).sum(0), 0)


def _likeliest_lift(residuals: Residuals, prior: Floats) -> tuple[Floats, Floats]:
    """The lift and its variance: a rough value, then one of Newton's steps. `prior` is a precision.

    An average of logs overstates a fall to zero, and a ratio of totals one ad's outlying rise,
    so the rough value is the lower of the two.
    """
    precision = residuals.information.sum(0) + prior
    by_logs = (residuals.log_ratio() / residuals.relative_variance).sum(0) / precision
    by_totals = np.log((residuals.counts[:, 0] @ residuals.shrinkage + prior) / precision)
    rough = np.minimum(by_logs, by_totals)
    residuals = residuals.lifted(rough)
    variance = 1 / (residuals.information.sum(0) + prior)
    return rough + np.tanh(variance * (residuals.score().sum(0) - rough * prior)), variance
