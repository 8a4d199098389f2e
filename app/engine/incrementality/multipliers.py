"""Each row's multiplier: the sales that it caused, over those that its platform reports.

    log multiplier = role + channel + row, each normal a priori
    sales = baseline + Σ multiplier × the reported results that the row's budget explains + noise

Budgets are the instrument. Results that rose because demand did say nothing, so with budgets that never
changed the answer is the prior. The posterior is a variational normal approximation on the log scale, for
each of two hypotheses: that the published figures hold, or that this shop's platforms are about right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from app.engine.assessment import Ranges
from app.engine.incrementality.baseline import Likelihood, Series, local_mean, regress
from app.engine.observations import Mark, Observations
from app.records.arrays import Flags, Floats, Ints
from app.records.outcomes import Role

# Each hypothesis: its chance, and for each role a median and a standard deviation on the log scale.
PRIORS = (
    (0.9, {Role.BRAND: (0.22, 0.8), Role.RETARGETING: (0.35, 0.6), Role.PROSPECTING: (0.9, 0.24)}),
    (0.1, {Role.BRAND: (0.9, 0.2), Role.RETARGETING: (0.9, 0.2), Role.PROSPECTING: (1.0, 0.1)}),
)
CHANNEL_SD, ROW_SD = 0.1, 0.15
LARGE_ROW = 0.04  # of all that is reported. Smaller rows of one role and channel share a multiplier

MEMORY_DAYS = 365
FEWEST_PERIODS = 14
RECENT_DAYS = 90
RATE_DAYS = 28
ELASTICITY = 0.7  # of reported results to budget, before the row's own results correct it
FIRST_STAGE_SD = 0.35  # of that correction
# Prior standard deviations of what else moves sales.
WEEKDAY_SD = 0.15  # of usual sales
LUCK_SD = 0.4  # of the sales that come with one unexplained reported result, around one
LATE_SD, LATE_DAYS = 0.3, 3  # the part of an effect that comes late, and about how late

NARROWED = 0.8  # of a prior variance
ROUNDS = 12
Z_90 = ndtri(0.95)


@dataclass(frozen=True, eq=False)
class Measurement:
    """A lift test's 90% range for the multiplier of some rows together."""

    rows: Flags
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Multipliers:
    """A mixture of log-normal beliefs. Rows that share a multiplier are one unit."""

    chances: Floats  # hypotheses
    means: Floats  # hypotheses × units, on the log scale
    covariances: Floats  # hypotheses × units × units
    unit_of_row: Ints
    reported: Floats  # rows: lately
    is_measured: bool  # the evidence has clearly narrowed some unit's prior

    @property
    def expected(self) -> Floats:
        """Rows."""
        return (self.chances @ _lognormal_means(self.means, self.covariances))[self.unit_of_row]

    def of(self, groups: Flags) -> Ranges:
        """The multiplier of each group's rows together. `groups` is anything × rows."""
        weights = _unit_weights(groups, self.unit_of_row, self.reported)
        means = _lognormal_means(self.means, self.covariances)
        parts = weights * means[:, None]  # hypotheses × groups × units
        # A sum of log-normals is taken to be the log-normal with its mean and variance.
        mean = parts.sum(-1)
        variance = np.log(((parts @ np.exp(self.covariances)) * parts).sum(-1) / mean**2)
        centre, sd = np.log(mean) - variance / 2, np.sqrt(variance) + 1e-9
        low, high = (np.exp(_quantile(self.chances, centre, sd, chance)) for chance in (0.1, 0.9))
        return Ranges(self.chances @ mean, low, high)


def estimate_multipliers(
    observations: Observations,
    roles: Sequence[Role],
    sales: Floats | None = None,
    channels: Sequence[str] | None = None,
    measurements: Sequence[Measurement] = (),
) -> Multipliers:
    """`sales` are periods, in the unit of the successes, and NaN where they are not known."""
    reported = observations.successes[_days(observations) > -RECENT_DAYS].sum(0) + 1e-9
    large = np.where(reported > LARGE_ROW * reported.sum(), np.arange(len(roles)), -1)
    keys = list(
        zip(roles, channels or [""] * len(roles), large, *(m.rows for m in measurements), strict=True)
    )
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    unit_of_row = np.array([numbers[key] for key in keys])
    members = np.eye(len(numbers))[unit_of_row]

    precision, score = np.zeros((len(numbers), len(numbers))), np.zeros(len(numbers))
    if sales is not None and (found := _evidence_in_sales(observations, sales, members)):
        precision, score = found.precision, found.score
    for each in measurements:
        [weights] = _unit_weights(each.rows[None], unit_of_row, reported)
        variance = max((each.high - each.low) / (2 * Z_90), 0.02) ** 2
        precision = precision + np.outer(weights, weights) / variance
        score = score + weights * (each.low + each.high) / 2 / variance

    priors = [_prior([key[:2] for key in numbers], by_role) for _, by_role in PRIORS]
    means, covariances, fits = zip(*(_posterior(*prior, precision, score) for prior in priors), strict=True)
    chances = softmax(np.log([chance for chance, _ in PRIORS]) + fits)
    is_measured = bool((covariances[0].diagonal() < NARROWED * priors[0][1].diagonal()).any())
    belief = Multipliers(chances, np.array(means), np.array(covariances), unit_of_row, reported, is_measured)
    return belief if sales is None else _within_sales(belief, observations, sales)


def _days(observations: Observations) -> Floats:
    """When each period ended, counted from the end of the latest."""
    ages = np.arange(len(observations.successes))[::-1] if observations.ages is None else observations.ages
    return -observations.period_days * ages.astype(float)


def _evidence_in_sales(observations: Observations, sales: Floats, members: Floats) -> Likelihood | None:
    """What the changes of budget say of the multipliers. `members` is rows × units."""
    if observations.budgets is None or observations.spend is None:
        return None
    is_usual = ~np.isnan(sales)
    if observations.lifts is not None:
        is_usual &= observations.lifts == 1
    if observations.marks is not None:
        is_usual &= (observations.marks != Mark.BROKEN).all(1)
    if observations.lengths is not None:
        is_usual &= observations.lengths == 1
    kept = is_usual & (_days(observations) > -MEMORY_DAYS)
    if kept.sum() < FEWEST_PERIODS or not sales[kept].any():
        return None

    days, reported = _days(observations)[kept], observations.successes[kept]
    budgets, spend = _carried_forward(observations.budgets)[kept], observations.spend[kept]
    series = Series(sales[kept], days, np.ones(len(days), bool))
    explained = _first_stage(
        _explained_by_budgets(budgets, spend, reported, days) @ members, reported @ members
    )
    if np.allclose(explained, 0):
        return None
    total = explained.sum(1)
    luck = reported.sum(1) - total
    earlier = np.tril(np.exp(-abs(days[:, None] - days) / LATE_DAYS))
    nuisances = np.c_[
        WEEKDAY_SD * series.scale[:, None] * (days[:, None] % 7 == np.arange(7)),
        LUCK_SD * luck,
        LATE_SD * (earlier @ total / earlier.sum(1) - total),
    ]
    return regress(series, explained, nuisances, known=luck)


def _carried_forward(budgets: Floats) -> Floats:
    latest = np.maximum.accumulate(np.where(np.isnan(budgets), 0, np.arange(len(budgets))[:, None]), axis=0)
    return np.take_along_axis(budgets, latest, 0)


def _explained_by_budgets(budgets: Floats, spend: Floats, reported: Floats, days: Floats) -> Floats:
    """Periods × rows: the sum so far of what each change of budget should do to the reported results."""
    rate = local_mean(reported, days, RATE_DAYS, np.ones((len(days), 1))) / (
        local_mean(spend**ELASTICITY, days, RATE_DAYS, np.ones((len(days), 1))) + 1e-9
    )
    # Budget above what a row is seen to spend in those weeks does nothing.
    weekly = local_mean(spend, days, 2, spend > 0)
    around = np.clip(np.arange(len(days))[:, None] + np.arange(-12, 13, 4), 0, len(days) - 1)
    most = weekly[around].max(1)[1:]
    # People raise all the budgets when they expect demand, so the change that the rows share is no evidence.
    is_running = budgets[1:] * budgets[:-1] > 0
    changes = np.ma.masked_array(budgets[1:] / np.where(is_running, budgets[:-1], 1), ~is_running)
    shared = np.ma.median(changes, axis=1).filled(1)[:, None]
    after, before = (np.minimum(each, most) ** ELASTICITY for each in (budgets[1:], budgets[:-1] * shared))
    return np.vstack([np.zeros(spend.shape[1]), np.nan_to_num(rate[1:] * (after - before)).cumsum(0)])


def _first_stage(explained: Floats, reported: Floats) -> Floats:
    """Each unit's series, scaled by how far its reported results really followed it."""
    x, y = explained - explained.mean(0), reported - reported.mean(0)
    # Twice the day-to-day variance, since results also wander.
    prior = 2 * np.diff(y - x, axis=0).var(0) / FIRST_STAGE_SD**2 + 1e-9
    return x * np.clip(((x * y).sum(0) + prior) / ((x * x).sum(0) + prior), 0, 2)


def _prior(units: list[tuple[Role, str]], by_role: dict[Role, tuple[float, float]]) -> tuple[Floats, Floats]:
    roles, channels = np.array(units).T
    medians, sds = np.array([by_role[role] for role, _ in units]).T
    covariance = (roles[:, None] == roles) * sds**2 + (channels[:, None] == channels) * CHANNEL_SD**2
    return np.log(medians), covariance + ROW_SD**2 * np.eye(len(units))


def _posterior(
    prior_mean: Floats, prior_covariance: Floats, precision: Floats, score: Floats
) -> tuple[Floats, Floats, float]:
    """The mean and covariance of the log multipliers, by Gauss-Newton steps, and the evidence lower bound."""
    prior_precision = np.linalg.inv(prior_covariance)
    mean, covariance = prior_mean, prior_covariance

    def moments() -> tuple[Floats, Floats]:
        expected = _lognormal_means(mean, covariance)
        return expected * score, precision * np.outer(expected, expected) * np.exp(covariance)

    for _ in range(ROUNDS if precision.any() else 0):
        pull, curvature = moments()
        gradient = pull - curvature.sum(1) - prior_precision @ (mean - prior_mean)
        covariance = np.linalg.inv(prior_precision + curvature)
        mean = mean + 0.7 * np.clip(covariance @ gradient, -0.7, 0.7)
    pull, curvature = moments()
    shift, ratio = mean - prior_mean, prior_precision @ covariance
    divergence = (
        ratio.trace() + shift @ prior_precision @ shift - len(mean) - np.linalg.slogdet(ratio)[1]
    ) / 2
    return mean, covariance, float(pull.sum() - curvature.sum() / 2 - divergence)


def _within_sales(belief: Multipliers, observations: Observations, sales: Floats) -> Multipliers:
    """The ads cannot have caused more than was sold. Where they would have, all are scaled down alike."""
    kept = ~np.isnan(sales) & (_days(observations) > -RECENT_DAYS)
    if kept.sum() < FEWEST_PERIODS or (sold := sales[kept].sum()) <= 0:
        return belief
    means = _lognormal_means(belief.means, belief.covariances)[:, belief.unit_of_row]
    caused = means @ observations.successes[kept].sum(0)
    return replace(belief, means=belief.means - np.log(np.maximum(caused / sold, 1))[:, None])


def _unit_weights(groups: Flags, unit_of_row: Ints, reported: Floats) -> Floats:
    """Groups × units: each unit's part of what the group reports."""
    weights = (groups * reported) @ np.eye(unit_of_row.max() + 1)[unit_of_row]
    return weights / weights.sum(-1, keepdims=True)


def _lognormal_means(means: Floats, covariances: Floats) -> Floats:
    return np.exp(means + covariances.diagonal(axis1=-2, axis2=-1) / 2)


def _quantile(chances: Floats, centres: Floats, sds: Floats, chance: float) -> Floats:
    """Of mixtures of normals, by bisection. `centres` and `sds` are hypotheses × mixtures."""
    low, high = (centres - 3 * sds).min(0), (centres + 3 * sds).max(0)
    for _ in range(20):
        middle = (low + high) / 2
        is_below = chances @ ndtr((middle - centres) / sds) < chance
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return (low + high) / 2
