"""Is there a winner? A sequential test, which may be looked at every period while the budget moves.

Each look has the same nominal level, as in Pocock's design. The leader must beat every rival at it: an
intersection-union test, which needs no correction for the number of rivals.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, rel_entr

from app.engine.comparison.fit import NOISE_LEVELS, TINY, Counts, Fit, count, fit
from app.engine.comparison.rates import Rates
from app.engine.observations import Observations
from app.records.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class PairwiseTests:
    information: Floats  # ads: one over the variance of the log of the leader's rate over each one's
    p_value: Floats  # ads: one-sided, averaged over the posterior of the noise


def pairwise_tests(counts: Counts, leader: Ints, fitted: Fit) -> PairwiseTests:
    """Test the leading ad against each rival, over the periods in which both ran.

    This is the conditional score test for two Poisson rates, stratified by period as in Mantel and
    Haenszel's. Given their sum, two equal ads share a period's successes as they shared its exposure. So the
    leader's observed less expected successes have a mean of zero, whatever the day was like and however the
    budget was split. Periods are weighted by their inverse variance, which includes overdispersion.
    """
    own_exposure, own_successes = (
        np.take_along_axis(cells, leader[..., None], -1) for cells in (counts.exposure, counts.successes)
    )
    exposure, successes = own_exposure + counts.exposure, own_successes + counts.successes
    share = own_exposure / (exposure + TINY)
    balance = share * (1 - share) * (counts.exposure > 0)
    variance = successes * balance

    # The weights must not depend on the period's own successes, or its luck would bias the sum.
    pair_lift = _sum(successes) / (_sum(exposure) + TINY)
    weights = (balance > 0) / (
        1 + 2 * fitted.noise_variance * pair_lift * exposure * balance / counts.lengths
    )
    score_sum = _sum(weights * (own_successes - successes * share))
    counting = _sum(weights**2 * variance) + TINY
    per_noise = _sum(2 * (weights * variance) ** 2 / counts.lengths)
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


@dataclass(frozen=True, eq=False)
class SequentialTest:
    fitted: Fit
    contenders: Flags  # ads: active, and with results
    leader: Ints  # 1
    pairs: PairwiseTests
    recent_pairs: PairwiseTests
    looks: Ints  # 1: the periods in which contenders met

    @property
    def rivals(self) -> Flags:
        return self.contenders & (np.arange(self.contenders.shape[-1]) != self.leader)

    @property
    def beats_all(self) -> Flags:
        """Whether the leader has beaten every rival over all the periods."""
        successes = np.take_along_axis(self.fitted.counts.successes.sum(-2), self.leader, -1)
        undecided = self.rivals & (self.pairs.p_value >= self.alpha())
        return self.rivals.any(-1) & ~undecided.any(-1) & (successes[..., 0] >= MIN_WINNER_SUCCESSES)

    @property
    def overtakers(self) -> Flags:
        """The ads that have beaten the leader lately, with Bonferroni's correction for their number."""
        p_value = (1 - self.recent_pairs.p_value) * self.rivals.sum(-1, keepdims=True)
        return self.rivals & (p_value < OVERTAKEN_ALPHA)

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

    def led_by(self, leader: Ints) -> "SequentialTest":
        return SequentialTest(
            self.fitted, self.contenders, leader, *_pairwise(self.fitted, leader), self.looks
        )


def sequential_test(observations: Observations, active: Flags) -> SequentialTest:
    """Test the ad with the best rate against each other active one. There must be at least one ad."""
    return among(fit(count(observations)), (observations.exposure > 0) & active[..., None, :])


def among(fitted: Fit, ran: Flags) -> SequentialTest:
    """`ran` is periods × ads: where the ads that are to be compared had any exposure."""
    contenders = ran.sum(-2) > 0
    leader = np.where(contenders, fitted.lifts[..., 0, :], -1).argmax(-1, keepdims=True)
    looks = (ran.sum(-1) > 1).sum(-1, keepdims=True)
    return SequentialTest(fitted, contenders, leader, *_pairwise(fitted, leader), looks)


def _pairwise(fitted: Fit, leader: Ints) -> tuple[PairwiseTests, PairwiseTests]:
    return pairwise_tests(fitted.counts, leader, fitted), pairwise_tests(
        fitted.counts.latest(RECENT_PERIODS), leader, fitted
    )


HORIZONS = np.unique(np.geomspace(1, 365, 100).round().astype(np.int64))
USUAL_PERIODS = 7  # the latest ones, whose split is taken to go on


class PeriodsNeeded(NamedTuple):
    """How many more periods a verdict needs. None is more than the longest of HORIZONS."""

    at_this_split: int | None
    at_best_split: int | None


def periods_needed(test: SequentialTest, rates: Rates, lifts: Floats, length: int) -> PeriodsNeeded:
    """How many more periods of this `length` give a verdict 50% power, at the gaps that now seem likely.

    `lifts` (ads) are scaled so that exposure × lift is the expected count in a typical period.
    """
    leader, rivals = test.leader.item(), test.rivals
    latest = test.fitted.counts.latest(USUAL_PERIODS)
    exposure = length * latest.exposure.sum(0) / latest.lengths.sum()
    information = _missing_information(test, _gaps(rates, leader)[rivals]) / HORIZONS[:, None]

    # A log rate ratio's variance in one period is 1 / own successes + 1 / rival's successes + 2 × noise².
    allowed_variance = 1 / (information + TINY) - 2 * test.fitted.noise_variance / length
    pair_lifts = np.sqrt(lifts[leader] * lifts[rivals])
    balances = 1 / (np.maximum(allowed_variance, TINY) * pair_lifts)  # HORIZONS × rivals, as exposure
    present = exposure[leader] * exposure[rivals] / (exposure[leader] + exposure[rivals] + TINY)
    least_budget = (np.sqrt(balances.max(1)) + np.sqrt(balances.sum(1))) ** 2
    enough_now = (balances <= present + 1e-50).all(1)
    return PeriodsNeeded(_first(enough_now), _first(enough_now | (least_budget <= exposure.sum())))


def _gaps(rates: Rates, leader: int) -> Floats:
    """Each ad's rough median distance from the leader, in either direction, on the log scale."""
    sd = np.sqrt(rates.variance_about(np.eye(1, len(rates.mean), leader)[0]))
    return np.hypot(rates.mean[leader] - rates.mean, ndtri(0.75) * sd)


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
