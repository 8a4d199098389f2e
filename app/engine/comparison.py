"""What the results so far show about the ads, compared only within periods, and what their split gained.

The verdict and the search for a winner rest on this too. It takes each ad's rate to be steady,
where the allocation methods look ahead. The model is log-linear, and is fitted by quasi-likelihood:

    expected successes = exposure × the ad's lift × the period's lift
    variance           = expected + (noise × expected)² / the period's length

For `count` and `Fit`, arrays may have leading axes that hold separate campaigns.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from app.engine.classic import revenue_size
from app.engine.numerics import mixture_quantiles
from app.engine.observations import Observations
from app.records.arrays import Flags, Floats
from app.records.reports import Gain

TINY = 1e-100  # keeps 0 / 0 at zero, and still has a square
# Trials that nearly always succeed have next to no variance, which would turn any gap into proof.
MIN_FAILURE_RATE = 0.1
# Without orders, revenue's variance is known only from its scatter, which a few results understate.
# It is doubled when there are this many repeated results to go on.
CAUTIOUS_RESULTS = 10


@dataclass(frozen=True, eq=False)
class Table:
    """Any goal's results as quasi-Poisson counts: scaled so that their variance is their mean."""

    exposure: Floats  # periods × ads, scaled so that each cell expects its own value at the pooled rate
    successes: Floats  # periods × ads, in units of `size`
    lengths: Floats  # periods × 1
    size: Floats  # 1 × 1: successes for each count
    pooled_rate: Floats  # 1 × 1: successes per unit of budget


def count(observations: Observations, days: int = 1) -> Table:
    """Scale the results to counts. Each period is taken to sum so many `days`, whose noise partly cancels."""
    exposure = observations.exposure
    # Successes on no exposure belong to an earlier period, and compare with nothing in this one.
    successes = np.where(exposure > 0, np.maximum(observations.successes, 0), 0.0)
    pooled_rate = total(successes) / (total(exposure) + TINY)
    size = _success_size(observations, successes, pooled_rate)
    lengths = np.ones(exposure.shape[-2]) if observations.lengths is None else observations.lengths
    return Table(exposure * pooled_rate / size, successes / size, days * lengths[:, None], size, pooled_rate)


def total(cells: Floats | Flags) -> Floats:
    """The sum over periods and ads, as 1 × 1."""
    return cells.sum((-2, -1), keepdims=True)


def _success_size(observations: Observations, successes: Floats, pooled_rate: Floats) -> Floats:
    """The dispersion: the counting variance for each unit of success."""
    if not observations.is_revenue:
        is_binomial = (observations.spend is None) & (total(successes > observations.trials) == 0)
        return np.where(is_binomial, np.maximum(1 - pooled_rate, MIN_FAILURE_RATE), 1.0)
    has_orders = observations.orders is not None and (observations.orders > 0).any()
    repeats = np.maximum(np.count_nonzero(observations.successes, axis=0) - 1, 0).sum()
    caution = 1 if has_orders else 1 + CAUTIOUS_RESULTS / max(repeats, 0.5)
    return np.full_like(pooled_rate, revenue_size(observations) * caution)


# The grid for the noise, or overdispersion: the coefficient of variation of one ad's rate on one day.
NOISE_LEVELS = np.geomspace(0.004, 3.0, 64)
# Real campaigns have up to 0.27. The prior is a half Student's t of this scale, so that more is possible.
USUAL_NOISE = 0.17
NOISE_TAIL = 12
LOG_NOISE_PRIOR = np.log(NOISE_LEVELS) - (NOISE_TAIL + 1) / 2 * np.log1p(
    (NOISE_LEVELS / USUAL_NOISE) ** 2 / NOISE_TAIL
)
# Each lift starts with a few successes at the pooled rate, so that none is zero or infinite.
AD_PRIOR_SUCCESSES = 2.0
PERIOD_PRIOR_SUCCESSES = 0.05
SWEEPS = 12


class Fit:
    """The lifts, fitted once at the usual noise, to measure the real one, and then again at that."""

    def __init__(self, observations: Observations, days: int = 1) -> None:
        self.counts = counts = count(observations, days)
        successes, exposure = (cells.sum(-2, keepdims=True) for cells in (counts.successes, counts.exposure))
        lifts = (successes + AD_PRIOR_SUCCESSES) / (exposure + AD_PRIOR_SUCCESSES)
        precision_weights = 1 / (1 + USUAL_NOISE**2 * counts.exposure * lifts / counts.lengths)
        lifts, expected = _solve(counts, precision_weights, lifts)
        self.noise_posterior = _noise_posterior(counts, expected, precision_weights)  # over NOISE_LEVELS
        self.noise_variance = (self.noise_posterior @ NOISE_LEVELS**2)[..., None, None]  # 1 × 1
        # Periods × ads: the part of a result's variance that is counting noise.
        self.precision_weights = 1 / (1 + self.noise_variance * expected / counts.lengths)
        self.lifts, self.expected = _solve(counts, self.precision_weights, lifts)  # 1 × ads; periods × ads


def _solve(counts: Table, precision_weights: Floats, lifts: Floats) -> tuple[Floats, Floats]:
    """Iterative proportional fitting: matches the weighted totals of each period and of each ad in turn."""
    successes, exposure = precision_weights * counts.successes, precision_weights * counts.exposure
    by_period = successes.sum(-1, keepdims=True) + PERIOD_PRIOR_SUCCESSES
    by_ad = successes.sum(-2, keepdims=True) + AD_PRIOR_SUCCESSES
    for _ in range(SWEEPS):
        periods = by_period / (exposure @ lifts.mT + PERIOD_PRIOR_SUCCESSES)
        lifts = by_ad / (periods.mT @ exposure + AD_PRIOR_SUCCESSES)
        lifts /= np.exp(np.log(lifts).mean(-1, keepdims=True))
    periods = by_period / (exposure @ lifts.mT + PERIOD_PRIOR_SUCCESSES)
    return lifts, counts.exposure * periods * lifts


def _noise_posterior(counts: Table, expected: Floats, precision_weights: Floats) -> Floats:
    """The posterior over NOISE_LEVELS, taking a weighted sum of squared residuals as scaled chi-squared."""
    weight = precision_weights * expected
    of_period = weight / (weight.sum(-1, keepdims=True) + TINY)
    of_ad = weight / (weight.sum(-2, keepdims=True) + TINY)
    # A relative residual's variance is counting + noise² × noisy, less what the ad's lift absorbs.
    counting = _after_period(1 / np.maximum(expected, 1e-9), of_period)
    noisy = _after_period(1 / counts.lengths, of_period)
    usual = counting + USUAL_NOISE**2 * noisy + 1e-12
    noise_share = noisy / usual  # a small count tells little about noise
    free_of_period = (expected > 0) * (1 - of_period)
    weights = free_of_period * noise_share / usual
    squares = total(weights * (counts.successes / (expected + TINY) - 1) ** 2)
    weights *= 1 - of_ad
    means = total(weights * counting) + total(weights * noisy) * NOISE_LEVELS**2 + TINY
    # Satterthwaite's degrees of freedom: those of the chi-squared distribution that is nearest to that sum.
    freedom = free_of_period * (1 - of_ad)
    degrees = total(freedom * noise_share) ** 2 / (total(freedom * noise_share**2) + TINY)
    return softmax(LOG_NOISE_PRIOR - (degrees / 2 * (np.log(means) + squares / means))[..., 0, :], -1)


def _after_period(variance: Floats, of_period: Floats) -> Floats:
    """The period's lift absorbs some of each ad's own error, and passes on some of the others'."""
    shared = (of_period**2 * variance).sum(-1, keepdims=True)
    return np.maximum((1 - 2 * of_period) * variance + shared, 0)


# The grid for the standard deviation between ads' log rates. Real campaigns have 0.1 to 0.8.
SPREADS = np.geomspace(0.01, 3.0, 20)
# The prior is a standard half-Cauchy, with a chance set aside for ads that do not differ at all.
# A larger one shows less false gain among equal ads, and hides more real gain among the others.
ALIKE_CHANCE = 0.08
SPREAD_PRIOR = (1 - ALIKE_CHANCE) * softmax(np.log(SPREADS / (1 + SPREADS**2)))
SPREAD_PRIOR[0] += ALIKE_CHANCE
LARGEST_LOG_LIFT = 40  # along an axis on which the results say nothing, rounding must not move the mean
LEAST_CHANCE = 0.002  # less likely spreads are not worth their time
# An ad's error is correlated to the others' through the periods' lifts, on which large ads have the most
# pull. Treating any beyond these as independent keeps the time in proportion to the number of ads.
MOST_CORRELATED_ADS = 600


class Rates:
    """The posterior of one campaign's log lifts: for each of SPREADS, a joint normal.

    The ad that did best was probably also lucky. So log lifts are shrunk towards each other, by as much
    as the spread between the campaign's ads calls for. Errors are independent along the eigenvectors of the
    Fisher information, here called axes.
    """

    def __init__(self, fitted: Fit) -> None:
        weight = fitted.precision_weights * fitted.expected
        of_period, of_ad = weight / (weight.sum(1, keepdims=True) + TINY), weight.sum(0)
        # The Fisher information along each axis, with each period's own lift profiled out.
        correlated = of_ad > np.sort(of_ad)[::-1][MOST_CORRELATED_ADS:].max(initial=0)
        information, shared = of_ad.copy(), weight[:, correlated].T @ of_period[:, correlated]
        eigenvalues, rotation = np.linalg.eigh(np.diag(of_ad[correlated]) - shared)
        information[correlated] = np.maximum(eigenvalues, 0)

        # One Newton step is taken from the successes that the fit leaves unexplained. It is capped, or a few
        # late conversions on a few cents would give an ad an absurd rate.
        residuals = fitted.precision_weights * (fitted.counts.successes - fitted.expected)
        score = np.minimum((residuals - of_period * residuals.sum(1, keepdims=True)).sum(0), of_ad)
        score -= of_ad * score.sum() / (of_ad.sum() + TINY)
        log_lifts, score = _turned(np.array([np.log(fitted.lifts[0]), score]), correlated, rotation)
        largest = LARGEST_LOG_LIFT * information
        evidence = (information * log_lifts + score).clip(-largest, largest)

        variances = 1 / (information + SPREADS[:, None] ** -2)
        log_likelihood = 0.5 * (evidence**2 * variances + np.log(variances / SPREADS[:, None] ** 2)).sum(1)
        self.probabilities = softmax(np.log(SPREAD_PRIOR) + log_likelihood)  # SPREADS
        self.means = _turned(evidence * variances, correlated, rotation.T)  # SPREADS × ads
        self.mean = self.probabilities @ self.means  # ads
        self.variances = variances  # SPREADS × axes
        self.correlated = correlated  # ads. Each other ad is an axis of its own
        self.rotation = rotation  # correlated ads × their axes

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
        cells, probabilities = np.ix_(likely, among), self.probabilities[likely]
        return probabilities / probabilities.sum(), self.means[cells], variances[cells] ** 0.5

    def along_axes(self, by_ad: Floats) -> Floats:
        return _turned(by_ad, self.correlated, self.rotation)

    def _variances_about(self, weights: Floats) -> Floats:
        """The variance about a weighted mean at each spread, as SPREADS × ads."""
        own = _turned(self.variances, self.correlated, self.rotation.T**2)
        with_mean = _turned(self.variances * self.along_axes(weights), self.correlated, self.rotation.T)
        return np.maximum(own - 2 * with_mean + (weights * with_mean).sum(1, keepdims=True), 1e-14)


def _turned(values: Floats, correlated: Flags, matrix: Floats) -> Floats:
    turned = values.copy()
    turned[..., correlated] = values[..., correlated] @ matrix
    return turned


GAIN_QUANTILES = np.array([0.5, 0.05, 0.95])  # the estimate, and the ends of its range
# An ad's result in a period counts half, against its steady rate, at this part of its other share.
HALF_WEIGHT_SHARE = 0.05


def estimate_gain(observations: Observations, active: Flags, since: int = 0) -> Gain:
    """The gain over an even split from position `since` on. Earlier periods only help to know the ads."""
    even = _even_split(observations.exposure, active)
    even[:since] = as_shares(observations.exposure[:since])
    return gain_over(observations, even)


def gain_over(observations: Observations, other: Floats) -> Gain:
    """How many more successes a campaign had than with `other`, which is periods × ads of shares.

    Each period is compared with itself, so a good week is credited to no ad. The other split is priced at
    posterior rates, so an ad that was dropped after a bad day is not taken to be that bad. Returns are taken
    to be constant, as they are where the budget is counted in trials.
    """
    actual = as_shares(observations.exposure)
    if np.allclose(actual, other, rtol=0, atol=1e-12):
        return Gain(0.0, 0.0, 0.0)
    fitted = Fit(observations)
    rates = Rates(fitted)
    means, variances = _at_steady_rates(fitted, rates, actual, other)
    shift, shift_variance = _departure(fitted, np.exp(rates.mean), actual, other)
    sds = np.sqrt(variances + shift_variance) + 1e-12
    levels = mixture_quantiles(GAIN_QUANTILES, rates.probabilities, (means + shift)[:, None], sds[:, None])
    return Gain(*(levels * fitted.counts.size.item()).tolist())


def _even_split(exposure: Floats, active: Flags) -> Floats:
    """An ad counts from its first period until it is stopped."""
    ran = exposure > 0
    started, goes_on = np.logical_or.accumulate(ran), np.logical_or.accumulate(ran[::-1])[::-1] | active
    running = started & goes_on & ran.any(1, keepdims=True)
    return as_shares(running.astype(float))


def as_shares(cells: Floats) -> Floats:
    return cells / (cells.sum(1, keepdims=True) + TINY)


def _at_steady_rates(fitted: Fit, rates: Rates, actual: Floats, other: Floats) -> tuple[Floats, Floats]:
    """The gain's mean and variance for each spread between the ads."""
    lifts = np.exp(rates.means)  # spreads × ads
    actual_lift = lifts @ actual.T + TINY  # spreads × periods
    gained = lifts @ (actual - other).T / actual_lift  # the part of each period's successes
    successes = fitted.counts.successes.sum(1)
    per_lift = successes / actual_lift
    slopes = lifts * ((per_lift * (1 - gained)) @ actual - per_lift @ other)
    from_rates = (rates.along_axes(slopes) ** 2 * rates.variances).sum(1)
    return gained @ successes, from_rates + gained**2 @ (fitted.expected / fitted.precision_weights).sum(1)


def _departure(fitted: Fit, lifts: Floats, actual: Floats, other: Floats) -> tuple[float, float]:
    """What each period's own results add to the steady rates, and its variance.

    A period's split was set before its results came, so they carry no winner's curse. They also
    follow ads that tire. But a tiny share says too little to stand for a large one.
    """
    successes = fitted.counts.successes
    expected_shares = as_shares(actual * lifts)
    expected = expected_shares * successes.sum(1, keepdims=True)
    weights = (actual - other) / (actual + HALF_WEIGHT_SHARE * other + TINY)
    weights -= (weights * expected_shares).sum(1, keepdims=True)
    variance = (weights**2 * expected / fitted.precision_weights).sum()
    return float((weights * (successes - expected)).sum()), float(variance)
