"""What the ads caused, learned from the business's own sales. `docs/outcomes.md` explains the method.

Multipliers and holdout tests both rest on one regression, beside a baseline that wanders (the local level
model). It fails where the baseline jumps at the very time at which a regressor does.

    sales[t] = baseline[t] + regressors[t] @ effects + noise[t]
    baseline[t] = baseline[t - 1] + step[t]

The noise and the steps are normal, in proportion to the sales of the weeks around. Their sizes are
learned from the shop, and a day far off the baseline is given less weight, as under Student's t.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.special import ndtri, softmax, stdtrit

from app.engine.assessment import Ranges
from app.engine.numerics import mixture_quantiles
from app.engine.observations import Mark, Observations
from app.records.arrays import Flags, Floats, Ints
from app.records.outcomes import Role

# The variance of a day's step over that of a day's noise. Each is weighted by how well it fits.
DRIFTS = np.geomspace(0.001, 0.3, 6)
SCALE_DAYS = 21
OUTLIER_FROM = 2.5  # standard deviations


@dataclass(frozen=True, eq=False)
class Series:
    """The business's sales over time. Arrays are periods, oldest first."""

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


def regress(series: Series, regressors: Floats, nuisances: Floats, known: Floats | float = 0.0) -> Floats:
    """The normal likelihood of the regressors' effects, in information form.

    That is a row for each effect: its row of the precision, and last the precision times the estimate.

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
    return np.tensordot(softmax(fits), grams, 1)[:count]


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
        """Each row's mean multiplier."""
        return (self.chances @ _lognormal_means(self.means, self.covariances))[self.unit_of_row]

    def of(self, groups: Flags) -> Ranges:
        """The multiplier of each group's rows together. `groups` is anything × rows."""
        mean, square = self._moments(_unit_weights(groups, self.unit_of_row, self.reported))
        # A sum of log-normals is taken to be the log-normal with its mean and variance.
        variance = np.log(square / mean**2)
        centre, sd = np.log(mean) - variance / 2, np.sqrt(variance) + 1e-9
        low, high = (np.exp(mixture_quantiles(level, self.chances, centre, sd)) for level in (0.1, 0.9))
        return Ranges(self.chances @ mean, low, high)

    def variance_of(self, adjusted: Floats) -> float:
        """The variance that the multipliers give to the sum of the rows' adjusted successes."""
        weights = np.bincount(self.unit_of_row, adjusted / self.expected).astype(float)
        mean, square = self._moments(weights[None])
        return max((self.chances @ square - (self.chances @ mean) ** 2).item(), 0.0)

    def _moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Hypotheses × sums: the mean and the mean square of each weighted sum of the units' multipliers."""
        parts = weights * _lognormal_means(self.means, self.covariances)[:, None]
        return parts.sum(-1), ((parts @ np.exp(self.covariances)) * parts).sum(-1)


def estimate_multipliers(
    observations: Observations,
    roles: Sequence[Role],
    sales: Floats | None = None,
    channels: Sequence[str] | None = None,
    measurements: Sequence[Measurement] = (),
) -> Multipliers:
    """Each row's multiplier: the sales that it caused, over those that its platform reports.

        log multiplier = role + channel + row, each normal a priori
        sales = baseline + Σ multiplier × the reported results that the row's budget explains + noise

    Budgets are the instrument. Results that rose with demand say nothing, so with budgets that never changed
    the answer is the prior. The posterior is a variational normal approximation on the log scale, under each
    of two hypotheses: that the published figures hold, or that this shop's platforms are about right.

    `sales` are periods, in the unit of the successes, and NaN where they are not known.
    """
    reported = observations.successes[_days(observations) > -RECENT_DAYS].sum(0) + 1e-9
    large = np.where(reported > LARGE_ROW * reported.sum(), np.arange(len(roles)), -1)
    channels = channels or [""] * len(roles)
    keys = list(zip(roles, channels, large, *(each.rows for each in measurements), strict=True))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    unit_of_row = np.array([numbers[key] for key in keys])
    members = np.eye(len(numbers))[unit_of_row]

    found = None if sales is None else _evidence_in_sales(observations, sales, members)
    evidence = np.zeros((len(numbers), len(numbers) + 1)) if found is None else found
    for each in measurements:
        [weights] = _unit_weights(each.rows[None], unit_of_row, reported)
        variance = max((each.high - each.low) / (2 * Z_90), 0.02) ** 2
        evidence += np.outer(weights, np.append(weights, (each.low + each.high) / 2)) / variance

    priors = [_prior([key[:2] for key in numbers], by_role) for _, by_role in PRIORS]
    means, covariances, fits = zip(*(_posterior(*prior, evidence) for prior in priors), strict=True)
    chances = softmax(np.log([chance for chance, _ in PRIORS]) + fits)
    is_measured = bool((covariances[0].diagonal() < NARROWED * priors[0][1].diagonal()).any())
    belief = Multipliers(chances, np.array(means), np.array(covariances), unit_of_row, reported, is_measured)
    return belief if sales is None else _within_sales(belief, observations, sales)


def _days(observations: Observations) -> Floats:
    """When each period ended, counted from the end of the latest."""
    return -observations.period_days * observations.period_ages


def _evidence_in_sales(observations: Observations, sales: Floats, members: Floats) -> Floats | None:
    """What the changes of budget say of the multipliers, as `regress` gives it. `members` is rows × units."""
    if observations.budgets is None or observations.spend is None:
        return None
    kept = ~np.isnan(sales) & (_days(observations) > -MEMORY_DAYS) & ~observations.marked(Mark.BROKEN).any(1)
    kept &= (observations.period_lifts == 1) & (observations.period_lengths == 1)
    if kept.sum() < FEWEST_PERIODS or not sales[kept].any():
        return None

    days, reported = _days(observations)[kept], observations.successes[kept]
    budgets, spend = _carried_forward(observations.budgets)[kept], observations.spend[kept]
    series = Series(sales[kept], days, np.ones(len(days), bool))
    by_budgets = _explained_by_budgets(budgets, spend, reported, days)
    explained = _first_stage(by_budgets @ members, reported @ members)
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
    evenly = np.ones((len(days), 1))
    results, reach = (local_mean(each, days, RATE_DAYS, evenly) for each in (reported, spend**ELASTICITY))
    rate = results / (reach + 1e-9)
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
    prior_mean: Floats, prior_covariance: Floats, evidence: Floats
) -> tuple[Floats, Floats, float]:
    """The mean and covariance of the log multipliers, by Gauss-Newton steps, and the evidence lower bound."""
    precision, score, prior_precision = evidence[:, :-1], evidence[:, -1], np.linalg.inv(prior_covariance)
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
    divergence = ratio.trace() + shift @ prior_precision @ shift - len(mean) - np.linalg.slogdet(ratio)[1]
    return mean, covariance, float(pull.sum() - curvature.sum() / 2 - divergence / 2)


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


WEEK = 7
WASHOUT_DAYS = 2
FEWEST_WEEKS_BEFORE, MOST_WEEKS_BEFORE = 6, 26
FEWEST_DAYS_IN_A_WEEK = 4  # of the five that count
# The two-sided level of the last look. With the boundary, all the looks together stay under 5%.
FINAL_ALPHA = 0.025


@dataclass(frozen=True)
class Effect:
    """The sales that the rows cause in a day."""

    estimate: float
    margin: float  # either way. It holds at every look together, 19 times in 20


def holdout_effect(before: Floats, during: Floats, weeks: int) -> Effect | None:
    """What a test shows, in which some rows are switched off on alternate weeks.

    Weeks are the unit, since effects linger for days. The first days after each switch are left out, and the
    weeks before the test show how much the shop's weeks differ by themselves. The verdict is taken only when
    a week ends, against an O'Brien-Fleming boundary, so it may be looked at daily. It is None until there are
    enough weeks before, and a week with the rows off and one with them on.

    Args:
        before: Daily sales up to the test's first day. NaN is not known, or not to be counted.
        during: The same, from its first day on.
        weeks: The test's planned length.
    """
    earlier = _weekly(before[len(before) % WEEK :])[-MOST_WEEKS_BEFORE:]
    sales = np.r_[earlier, _weekly(during)[:weeks]]
    off = np.r_[np.zeros(len(earlier)), _weekly(schedule(len(during)))[:weeks]]
    is_sound, done = ~np.isnan(sales), len(sales) - len(earlier)
    if done < 2 or is_sound[: len(earlier)].sum() < FEWEST_WEEKS_BEFORE or not sales[is_sound].any():
        return None
    series = Series(np.nan_to_num(sales), WEEK * np.arange(len(sales), dtype=float), is_sound)
    usual = float(series.scale[-1])
    [[precision, score]] = regress(series, -usual * off[:, None], np.zeros((len(sales), 0))).tolist()
    if off[is_sound].max() < 0.5 or precision <= 0:
        return None
    boundary = stdtrit(is_sound.sum() - 2, 1 - FINAL_ALPHA / 2) * np.sqrt(weeks / done)
    return Effect(usual * score / precision, float(usual * boundary / np.sqrt(precision)))


def expected_margin(before: Floats, weeks: int) -> float | None:
    """The margin that a test of this length would end with, if the shop goes on as in its latest weeks."""
    known = _weekly(before[len(before) % WEEK :])
    repeated = np.resize(known[~np.isnan(known)][-weeks:], weeks).repeat(WEEK)
    effect = holdout_effect(before, repeated, weeks)
    return effect.margin if effect else None


def schedule(days: int) -> Floats:
    """One for each day on which the rows are off. A test starts with them off, and ends with them on."""
    return (np.arange(days) // WEEK % 2 == 0).astype(float)


def _weekly(daily: Floats) -> Floats:
    """Each whole week's mean, without its first days."""
    days = daily[: len(daily) // WEEK * WEEK].reshape(-1, WEEK)[:, WASHOUT_DAYS:]
    known = (~np.isnan(days)).sum(1)
    return np.where(known >= FEWEST_DAYS_IN_A_WEEK, np.nansum(days, 1) / np.maximum(known, 1), np.nan)
