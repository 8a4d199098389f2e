"""The methods and significance tests that need only each ad's totals, and keep no state between periods.

Results are discounted by age and summed to successes out of trials. Money has no trials of its own, so it is
cut into pieces so small that each is very unlikely to bring a success. The Beta distribution is then the
Gamma that suits a count per spend, whatever the currency.

The tests assume one look, at a time fixed beforehand, and leave out ads without trials. Ads are the last
axis, and any axes before it hold separate campaigns.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, chdtrc, ndtr, ndtri, xlog1py, xlogy

from app.engine.assessment import Assessment, Belief
from app.engine.numerics import beta_chance_of_best, log_beta, ratio
from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats
from app.records.settings import Discount, Method

PIECES_PER_SUCCESS = 1e7  # of money, at the campaign's own rate
USUAL_ORDER_VARIANCE = 1.0  # of one order's value, as a multiple of the mean squared
USUAL_ORDER_WEIGHT = 4  # how many results that assumption is worth


@dataclass(frozen=True, eq=False)
class Evidence:
    """Totals for each ad. Ads are the last axis, and any axes before it hold separate campaigns."""

    successes: Floats
    trials: Floats
    active: Flags
    prior: tuple[float, float]
    unit: Floats | float = 1.0  # turns successes per trial back into the goal's own rate
    success_size: float = 1.0  # the revenue that counts as one success

    @property
    def alpha(self) -> Floats:
        return self.prior[0] + self.successes

    @property
    def beta(self) -> Floats:
        return self.prior[1] + (self.trials - self.successes)

    @property
    def tested(self) -> Flags:
        """The active ads that have results."""
        return self.active & (self.trials > 0)

    @property
    def rivals(self) -> Flags:
        """The ads to compare: those with results or, before there are any, all the active ones."""
        tested = self.tested
        return np.where(tested.any(-1, keepdims=True), tested, self.active)


def gather(observations: Observations, choice: Choice) -> Evidence:
    """Add up the periods, each with the weight that the choice's discount gives it.

    The results may have axes for separate campaigns between those for periods and for ads.
    """
    weights = discount_weights(observations.period_ages, choice.discount, choice.cutoff, choice.cut_level)
    size = revenue_size(observations) if observations.is_revenue else 1.0
    exposure = np.einsum("p,p...", weights, observations.exposure)
    successes = np.einsum("p,p...", weights / size, observations.successes) * (exposure > 0)
    active = np.broadcast_to(choice.active, exposure.shape)
    if observations.spend is None and not observations.is_revenue and (successes <= exposure)[active].all():
        return Evidence(successes, np.maximum(exposure, successes), active, choice.prior)
    return _in_pieces(successes, exposure, active, choice.prior[0], size)


def _in_pieces(successes: Floats, exposure: Floats, active: Flags, prior: float, size: float) -> Evidence:
    """Every ad starts with `prior` successes, on the exposure that they cost across the campaign."""
    counted = active & (exposure > 0)
    total = (exposure * counted).sum(-1, keepdims=True)
    expected = np.maximum(((successes + prior) * counted).sum(-1, keepdims=True), prior)
    pieces = PIECES_PER_SUCCESS * expected / np.where(total > 0, total, 1)
    trials = np.maximum(exposure * pieces, successes)
    return Evidence(successes, trials, active, (prior, prior * PIECES_PER_SUCCESS), pieces * size, size)


def revenue_size(observations: Observations) -> float:
    """The variance of revenue over its mean: dividing by it leaves something as noisy as a count."""
    revenue = observations.successes
    if not revenue.any():
        return 1.0
    if observations.orders is not None and (known := (observations.orders > 0) & (revenue > 0)).any():
        return _size_from_orders(revenue[known], observations.orders[known])
    return _size_from_scatter(revenue, observations.exposure)


def _size_from_orders(revenue: Floats, orders: Floats) -> float:
    mean = revenue.sum() / orders.sum()
    scatter = ((revenue / mean - orders) ** 2 / np.maximum(orders, 1)).sum()
    variance = (scatter + USUAL_ORDER_WEIGHT * USUAL_ORDER_VARIANCE) / (len(orders) - 1 + USUAL_ORDER_WEIGHT)
    return float(mean * (1 + variance))


def _size_from_scatter(revenue: Floats, exposure: Floats) -> float:
    """Pearson's dispersion around each ad's own rate, starting from the smallest revenue as one order."""
    totals = exposure.sum(0)
    expected = exposure * revenue.sum(0) / np.where(totals > 0, totals, 1)
    cells = expected > 0
    scatter = ((revenue - expected)[cells] ** 2 / expected[cells]).sum()
    return float((scatter + revenue[revenue > 0].min()) / (cells.sum() - cells.any(0).sum() + 1))


# The power of age / cutoff with which the weight falls from one to the cut level.
POWERS = {Discount.LINEAR: 1.0, Discount.DEGRESSIVE: 0.5, Discount.PROGRESSIVE: 2.0}


def discount_weights(ages: Floats, discount: Discount, cutoff: int, cut_level: float) -> Floats:
    """A weight for each age. The latest period has age zero."""
    if discount is Discount.NONE:
        return np.ones(len(ages))
    fall = (1 - cut_level) * (ages / cutoff) ** POWERS[discount] if discount in POWERS else 0.0
    return np.where(ages < cutoff, 1 - fall, 0.0)


UNTESTED_LOG_SD = 0.7  # an ad without results may well be half or twice as good as the rest
CURVE_TAIL = 0.001  # of each curve, left out on either side
CURVE_POINTS = 240


class Curves(NamedTuple):
    rates: Floats  # points, rising: successes per unit of budget
    densities: Floats  # ads × points; all zero for an ad that is inactive or has no results


def thompson(evidence: Evidence) -> Floats:
    """The beta bandit: each ad's share is its chance of being the best.

    Ads without results are left out of the comparison: on a flat prior they would take it all.
    """
    chances = beta_chance_of_best(evidence.alpha, evidence.beta, evidence.rivals)
    return with_fair_trials(evidence.active, evidence.tested, chances)


def with_fair_trials(active: Flags, tested: Flags, shares_of_tested: Floats) -> Floats:
    """Give each active ad without results an even share, and the other ads the rest."""
    ads = active.sum(-1, keepdims=True)
    return (active & ~tested) / ads + tested.sum(-1, keepdims=True) / ads * shares_of_tested


def _belief(evidence: Evidence) -> Belief:
    """The log-normal with each Beta's mean and variance. Ads without results are like the rest."""
    alpha, beta, known = evidence.alpha, evidence.beta, evidence.trials > 0
    mean = alpha / (alpha + beta)
    variance = np.log1p(beta / (alpha * (alpha + beta + 1)))
    if known.any():
        mean = np.where(known, mean, alpha[known].sum() / (alpha + beta)[known].sum())
        variance = np.where(known, variance, UNTESTED_LOG_SD**2)
    log_rate = np.log(mean * evidence.unit) - variance / 2
    return Belief(log_rate, np.sqrt(variance), success_size=evidence.success_size)


def curves(observations: Observations, choice: Choice) -> Curves:
    """The Beta curves, on points that are dense wherever a curve is, however narrow."""
    evidence = gather(observations, choice)
    drawn = evidence.rivals
    alpha, beta = evidence.alpha[drawn, None], evidence.beta[drawn, None]
    ends = betaincinv(alpha, beta, [CURVE_TAIL, 1 - CURVE_TAIL]).clip(1e-300, 1 - 1e-16)
    wanted = np.linspace(ends[:, 0], ends[:, 1], CURVE_POINTS)
    points = np.quantile(wanted, np.linspace(0, 1, CURVE_POINTS))
    densities = np.zeros((len(drawn), len(points)))
    densities[drawn] = np.exp(xlogy(alpha - 1, points) + xlog1py(beta - 1, -points) - log_beta(alpha, beta))
    return Curves(points * evidence.unit, densities / evidence.unit)


class Significance(NamedTuple):
    statistic: Floats
    p_value: Floats


def chi_squared(successes: Floats, trials: Floats) -> Significance:
    """Pearson's test that all ads have one rate, without Yates's correction."""
    tested = trials > 0
    pooled = ratio((successes * tested).sum(-1, keepdims=True), trials.sum(-1, keepdims=True))
    expected = pooled * trials
    statistic = ratio((successes - expected) ** 2, expected * (1 - pooled)).sum(-1)
    return Significance(statistic, chdtrc(np.maximum(tested.sum(-1) - 1, 1), statistic))


def z_score(successes: Floats, trials: Floats, other_successes: Floats, other_trials: Floats) -> Floats:
    """By how many pooled standard errors the first rate is above the other."""
    all_successes, all_trials = successes + other_successes, trials + other_trials
    variance = ratio(trials * other_trials * all_successes * (all_trials - all_successes), all_trials)
    return ratio(successes * other_trials - other_successes * trials, np.sqrt(np.maximum(variance, 0)))


def pairwise_z(successes: Floats, trials: Floats) -> Significance:
    """Two-tailed z-tests as ads × ads. A score is positive where the row's ad is ahead."""
    rows, columns = np.s_[..., :, None], np.s_[..., None, :]
    scores = z_score(successes[rows], trials[rows], successes[columns], trials[columns])
    return Significance(scores, 2 * ndtr(-np.abs(scores)))


CAUTION = 2.0  # standard errors taken off a rate before it may lead


def assess(observations: Observations, choice: Choice) -> Assessment:
    evidence = gather(observations, choice)
    p_best = thompson(evidence)
    shares = p_best if choice.method is Method.THOMPSON else split(evidence, choice)
    return Assessment(shares, p_best, _belief(evidence), trend=np.zeros(len(shares)))


def split(evidence: Evidence, choice: Choice) -> Floats:
    """The shares that the choice's method gives."""
    rivals = evidence.rivals
    match choice.method:
        case Method.EVEN:
            return evenly(evidence.active)
        case Method.SPLIT:  # even while the test finds no difference, and all to the leader while it does
            shares = evenly(np.where(differ(evidence, choice.max_p)[..., None], leaders(evidence), rivals))
        case Method.EPSILON_GREEDY:  # a fixed part evenly, and the rest to the best rate so far
            greedy = evenly(highest(ratio(evidence.successes, evidence.trials), rivals))
            shares = choice.epsilon * evenly(rivals) + (1 - choice.epsilon) * greedy
        case Method.HYBRID:  # the bandit, among the ads that the split test has not ruled out
            shares = thompson(replace(evidence, active=survivors(evidence, choice.max_p) & rivals))
        case _:
            return thompson(evidence)
    return with_fair_trials(evidence.active, evidence.tested, shares)


def evenly(among: Flags) -> Floats:
    return among / among.sum(-1, keepdims=True)


def highest(scores: Floats, among: Flags) -> Flags:
    """The ads with the top score. Ties are kept, so that the order of the ads cannot matter."""
    scores = np.where(among, scores, -np.inf)
    return among & (scores == scores.max(-1, keepdims=True))


def leaders(evidence: Evidence) -> Flags:
    """The ads whose rate is surely highest. On equal trials, those with the most successes.

    On unequal trials, most successes would crown the biggest spender, and the best rate one lucky click.
    """
    alpha, total = evidence.alpha, evidence.alpha + evidence.beta
    log_error = np.sqrt(evidence.beta / (alpha * total))
    return highest(np.log(alpha / total) - CAUTION * log_error, evidence.rivals)


def differ(evidence: Evidence, max_p: float) -> Flags:
    """For each campaign, whether the chi-squared test finds a difference among the active ads."""
    return chi_squared(evidence.successes, evidence.trials * evidence.active).p_value < max_p


def survivors(evidence: Evidence, max_p: float) -> Flags:
    """The active ads, less those that a significant split test shows to be behind the leader."""
    lead = evenly(leaders(evidence))
    leader = [(lead * totals).sum(-1, keepdims=True) for totals in (evidence.successes, evidence.trials)]
    behind = z_score(evidence.successes, evidence.trials, *leader) < ndtri(max_p / 2)
    return evidence.active & ~(behind & differ(evidence, max_p)[..., None])
