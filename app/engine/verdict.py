"""Whether one ad has won, what more waiting would bring, and the split that reaches a verdict soonest.

The test is sequential, so it may be looked at every period while the budget moves. Each look has the same
nominal level, as in Pocock's design. The leader must beat every rival at it: an intersection-union test,
which needs no correction for the number of rivals. For that test and for `seek`, arrays may have leading axes
that hold separate campaigns.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, rel_entr

from app.engine.assessment import RANGE_SDS, Assessment, Ranges
from app.engine.classic import with_fair_trials
from app.engine.comparison import NOISE_LEVELS, TINY, Fit, Rates
from app.engine.numerics import normal_chance_of_best
from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats, Ints


class PairwiseTests(NamedTuple):
    information: Floats  # ads: one over the variance of the log of the leader's rate over each one's
    p_value: Floats  # ads: one-sided, averaged over the posterior of the noise


def pairwise_tests(fitted: Fit, leader: Ints, latest: int = 0) -> PairwiseTests:
    """Test the leading ad against each rival, over the periods in which both ran.

    This is the conditional score test for two Poisson rates, stratified by period as in Mantel and
    Haenszel's. Given their sum, two equal ads share a period's successes as they shared its exposure. So the
    leader's observed less expected successes have a mean of zero, whatever the day was like and however the
    budget was split. Periods are weighted by their inverse variance, which includes overdispersion.
    With `latest`, only so many periods are read.
    """
    counts, span = fitted.counts, np.s_[..., -latest:, :]
    exposure, successes, lengths = counts.exposure[span], counts.successes[span], counts.lengths[span]
    own_exposure, own_successes = (
        np.take_along_axis(each, leader[..., None], -1) for each in (exposure, successes)
    )
    rival_ran, exposure, successes = exposure > 0, own_exposure + exposure, own_successes + successes
    share = own_exposure / (exposure + TINY)
    balance = share * (1 - share) * rival_ran
    variance = successes * balance

    # The weights must not depend on the period's own successes, or its luck would bias the sum.
    pair_lift = _sum(successes) / (_sum(exposure) + TINY)
    weights = (balance > 0) / (1 + 2 * fitted.noise_variance * pair_lift * exposure * balance / lengths)
    score_sum = _sum(weights * (own_successes - successes * share))
    counting = _sum(weights**2 * variance) + TINY
    per_noise = _sum(2 * (weights * variance) ** 2 / lengths)
    score_variance = counting + fitted.noise_variance * per_noise

    slope = _sum(weights * variance) + TINY
    information = slope**2 / score_variance * (slope > 2 * TINY)
    mean_share = np.clip(_sum(weights * variance * share) / slope, 1e-9, 1 - 1e-9)
    score = _signed_deviance(score_sum / slope, mean_share, information)
    scores = score * np.sqrt(score_variance / (counting + NOISE_LEVELS[:, None] ** 2 * per_noise))
    p_value = fitted.noise_posterior[..., None, :] @ ndtr(-scores)
    return PairwiseTests(information[..., 0, :], p_value[..., 0, :])


def _sum(cells: Floats) -> Floats:
    return cells.sum(-2, keepdims=True)


def _signed_deviance(lead: Floats, share: Floats, information: Floats) -> Floats:
    """The signed root of the binomial deviance, which stays near normal at very unequal exposures."""
    balance = share * (1 - share)
    won = np.clip(share + lead * balance, 0, 1)
    deviance = 2 * information / balance * (rel_entr(won, share) + rel_entr(1 - won, 1 - share))
    return np.sign(lead) * np.sqrt(np.maximum(deviance, 0))


# The one-sided level of each look that keeps all looks together under 5%. Found by simulation
# at the most noise that real campaigns show. With more ads, a fluke has to beat them all at once.
ALPHA_BETWEEN_TWO = 0.0012
ALPHA_AMONG_MORE = 0.002
# After this many looks the level falls as one over their number, to limit the error in a long campaign.
LOOKS_AT_FULL_ALPHA = 45
# Fewer could be late conversions that landed on a few cents of spend.
MIN_WINNER_SUCCESSES = 5
# A lead that was built long ago does not make a winner of an ad that is clearly behind by now.
RECENT_PERIODS = 14
OVERTAKEN_ALPHA = 0.02


class SequentialTest:
    """The leader against each rival.

    Args:
        ran: Periods × ads: where the ads that are to be compared had any exposure.
        merits: The contender with the highest leads. By default they are the fitted lifts.
    """

    def __init__(self, fitted: Fit, ran: Flags, merits: Floats | None = None) -> None:
        merits = fitted.lifts[..., 0, :] if merits is None else merits
        self.fitted, self.contenders = fitted, ran.sum(-2) > 0  # ads
        self.leader = np.where(self.contenders, merits, -np.inf).argmax(-1, keepdims=True)  # 1
        self.rivals = self.contenders & (np.arange(ran.shape[-1]) != self.leader)
        self.looks = (ran.sum(-1) > 1).sum(-1, keepdims=True)  # 1: the periods in which contenders met
        self.pairs = pairwise_tests(fitted, self.leader)
        self.overtakers = self.p_values_of_rivals(RECENT_PERIODS) < OVERTAKEN_ALPHA

    def p_values_of_rivals(self, latest: int) -> Floats:
        """For each rival's having beaten the leader in the latest periods, with Bonferroni's correction."""
        p_values = 1 - pairwise_tests(self.fitted, self.leader, latest).p_value
        return np.where(self.rivals, p_values * self.rivals.sum(-1, keepdims=True), 1)

    @property
    def beats_all(self) -> Flags:
        """Whether the leader has beaten every rival over all the periods."""
        successes = np.take_along_axis(self.fitted.counts.successes.sum(-2), self.leader, -1)
        undecided = self.rivals & (self.pairs.p_value >= self.alpha())
        return self.rivals.any(-1) & ~undecided.any(-1) & (successes[..., 0] >= MIN_WINNER_SUCCESSES)

    @property
    def decided(self) -> Flags:
        """Whether the leader is the winner."""
        return self.beats_all & ~self.overtakers.any(-1)

    @property
    def beaten(self) -> Flags:
        """The ads that have lost. Before a verdict any might have led by luck: hence Bonferroni's factor."""
        clearly = self.pairs.p_value * self.rivals.sum(-1, keepdims=True) < self.alpha()
        return self.rivals & ~self.overtakers & (self.decided[..., None] | clearly)

    def alpha(self, more_looks: Ints | int = 0) -> Floats:
        level = np.where(self.contenders.sum(-1, keepdims=True) > 2, ALPHA_AMONG_MORE, ALPHA_BETWEEN_TWO)
        return level * LOOKS_AT_FULL_ALPHA / np.maximum(self.looks + more_looks, LOOKS_AT_FULL_ALPHA)


def sequential_test(observations: Observations, active: Flags) -> SequentialTest:
    """Test the ad with the best rate against each other active one. There must be at least one ad."""
    return SequentialTest(Fit(observations), (observations.exposure > 0) & active[..., None, :])


POINTS = 96
SCORES = np.linspace(-5, 5, 41)
LEADS = np.append(0, np.geomspace(1e-3, 10, 80))  # of another ad over the leader, on the log scale
# The value remaining is the lead that another ad exceeds with this chance.
REMAINING_CHANCE = 0.05


class Risk(NamedTuple):
    """What is at stake in choosing each ad now. Each array has the contenders alone."""

    p_best: Floats
    p_close: Floats  # the chance of being within the margin of the best
    loss: Floats  # the expected shortfall from the best, as a fraction of it
    value_remaining: float  # by how much another ad may yet beat the leader, as a fraction of it


def risk_of_choosing(rates: Rates, contenders: Flags, leader: int, margin: float) -> Risk:
    """The risk, averaged over the likely spreads between the ads. There must be two or more contenders."""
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


HORIZONS = np.unique(np.geomspace(1, 365, 100).round().astype(np.int64))
LATEST_PERIODS = 7  # whose split is taken to go on, and in which a rival may challenge the leader


class PeriodsNeeded(NamedTuple):
    """How many more periods a verdict needs. None is more than the longest of HORIZONS."""

    at_this_split: int | None
    at_best_split: int | None


def periods_needed(test: SequentialTest, rates: Rates, lifts: Floats, length: int) -> PeriodsNeeded:
    """How many more periods of this `length` give a verdict 50% power, at the gaps that now seem likely.

    `lifts` (ads) are scaled so that exposure × lift is the expected count in a typical period.
    """
    leader, rivals = test.leader.item(), test.rivals
    counts = test.fitted.counts
    exposure = length * counts.exposure[-LATEST_PERIODS:].sum(0) / counts.lengths[-LATEST_PERIODS:].sum()
    # Each rival's rough median distance from the leader, in either direction, on the log scale.
    sds = np.sqrt(rates.variance_about(np.eye(1, len(lifts), leader)[0]))
    gaps = np.hypot(rates.mean[leader] - rates.mean, ndtri(0.75) * sds)[rivals]
    information = _missing_information(test, gaps) / HORIZONS[:, None]

    # A log rate ratio's variance in one period is 1 / own successes + 1 / rival's successes + 2 × noise².
    allowed_variance = 1 / (information + TINY) - 2 * test.fitted.noise_variance / length
    pair_lifts = np.sqrt(lifts[leader] * lifts[rivals])
    balances = 1 / (np.maximum(allowed_variance, TINY) * pair_lifts)  # HORIZONS × rivals, as exposure
    present = exposure[leader] * exposure[rivals] / (exposure[leader] + exposure[rivals] + TINY)
    least_budget = (np.sqrt(balances.max(1)) + np.sqrt(balances.sum(1))) ** 2
    enough_now = (balances <= present + 1e-50).all(1)
    return PeriodsNeeded(_first(enough_now), _first(enough_now | (least_budget <= exposure.sum())))


def _missing_information(test: SequentialTest, gaps: Floats) -> Floats:
    """HORIZONS × rivals: the information that each test lacks for its expected z to be critical."""
    critical = -ndtri(test.alpha(HORIZONS[:, None]))
    score, known = -ndtri(test.pairs.p_value[test.rivals]), test.pairs.information[test.rivals]
    # Solves (score × √known + gap × missing) / √(known + missing) = critical.
    head_start = np.clip(score, -40, 40) * np.sqrt(known) - gaps * known
    root = (critical + np.sqrt(np.maximum(critical**2 - 4 * gaps * head_start, 0))) / (2 * gaps)
    return np.where(score >= critical, 0, np.maximum(root**2 - known, 0))


def _first(enough: Flags) -> int | None:
    return int(HORIZONS[enough.argmax()]) if enough.any() else None


CHALLENGE_ALPHA = 0.05  # lenient, since a challenge only withholds “close enough”


@dataclass(frozen=True, eq=False)
class Judgement:
    test: SequentialTest
    estimates: Ranges  # ads: successes per unit of budget, in the campaign's average period
    risk: Risk
    periods_needed: PeriodsNeeded
    challenger: int | None  # a rival that has likely done better than the leader in the last few periods


def can_judge(observations: Observations, active: Flags) -> bool:
    """Whether two active ads have run in one period, and any of them has had a success."""
    ran = observations.exposure[:, active] > 0
    return bool((ran.sum(1) > 1).any() and (observations.successes[:, active] * ran > 0).any())


def judge(observations: Observations, active: Flags, margin: float, days: int = 1) -> Judgement:
    """Judge a campaign for which `can_judge`. An ad within `margin` of the best, as a fraction, is close.

    `days` is as in `count`.
    """
    fitted, ran = Fit(observations, days), observations.exposure > 0
    rates = Rates(fitted)
    # No ad is the best while one that it ran beside, and that has since been stopped, did better.
    best_active = np.where(active & ran.any(0), rates.mean, -np.inf).argmax()
    did_better = (rates.mean > rates.mean[best_active]) & ran[ran[:, best_active]].any(0)
    compared = ran & (active | did_better)
    if not (test := SequentialTest(fitted, compared)).beats_all:
        # The best rate so far may be a small ad's luck. Short of a verdict, lead with the best bet.
        test = SequentialTest(fitted, compared, rates.mean)

    lifts = np.exp(rates.mean)
    lifts *= fitted.counts.successes.sum() / (fitted.counts.exposure @ lifts).sum()
    risk = risk_of_choosing(rates, test.contenders, test.leader.item(), margin)
    p_values = test.p_values_of_rivals(LATEST_PERIODS)
    challenger = int(p_values.argmin()) if p_values.min() < CHALLENGE_ALPHA else None
    waits = periods_needed(test, rates, lifts, days)
    return Judgement(test, _estimates(fitted, rates, lifts), risk, waits, challenger)


def scores_against_average(observations: Observations, days: int = 1) -> Floats:
    """By how many standard deviations each ad is above the average of those that ran."""
    rates, ran = Rates(Fit(observations, days)), observations.exposure.sum(0) > 0
    weights = ran / ran.sum()
    return ran * (rates.mean - weights @ rates.mean) / np.sqrt(rates.variance_about(weights))


def _estimates(fitted: Fit, rates: Rates, lifts: Floats) -> Ranges:
    """An ad's variance is that of the campaign's rate, and that of its own distance from it."""
    weights = fitted.expected.sum(0) / fitted.expected.sum()
    campaign_variance = 1 / max((fitted.precision_weights * fitted.expected).sum(), 1)
    reach = np.exp(RANGE_SDS * np.sqrt(campaign_variance + rates.variance_about(weights)))
    estimates = lifts * fitted.counts.pooled_rate.item()
    return Ranges(estimates, estimates / reach, estimates * reach)


LEAST_P_VALUE = 1e-12  # so that there is a split even when every rival is beaten


def shares_for_verdict(observations: Observations, choice: Choice, assessment: Assessment) -> Floats:
    """Once there is a winner and no ad is left untried, the method's own split takes over."""
    test = sequential_test(observations, choice.active)
    if test.decided and (test.contenders == choice.active).all():
        return assessment.shares
    return seek(test, choice.active)


def seek(test: SequentialTest, active: Flags) -> Floats:
    """The shares that reach a verdict soonest. An ad without results gets an even share.

    A verdict needs the leader to beat every rival, so each rival gets a share by the root of its p-value. Ads
    that are plainly behind get little, which is also why this earns more than an even split.
    """
    p_value = np.maximum(test.pairs.p_value, test.overtakers).clip(LEAST_P_VALUE, 0.5)
    # The root keeps enough on an ad that had a bad start for it to recover.
    rivals = test.rivals * np.sqrt(p_value)
    # The leader is in every comparison. At this share, one more trial of it helps as much as one of a rival.
    leader = np.maximum(np.linalg.norm(rivals, axis=-1, keepdims=True), LEAST_P_VALUE)
    weights = _share_ties(test, np.where(test.rivals, rivals, leader) * test.contenders)
    shares = weights / np.maximum(weights.sum(-1, keepdims=True), LEAST_P_VALUE)
    return with_fair_trials(active, test.contenders, shares)


def _share_ties(test: SequentialTest, weights: Floats) -> Floats:
    """Ads that are level with the leader get as much as it does, whichever of them came first."""
    lifts = test.fitted.lifts[..., 0, :]
    level = test.contenders & np.isclose(lifts, np.take_along_axis(lifts, test.leader, -1), 1e-9, 0)
    mean = (weights * level).sum(-1, keepdims=True) / np.maximum(level.sum(-1, keepdims=True), 1)
    return np.where(level, mean, weights)
