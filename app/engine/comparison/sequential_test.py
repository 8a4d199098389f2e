"""Is there a winner? A sequential test, which may be looked at every period while the budget moves.

Each look has the same nominal level, as in Pocock's design. The leader must beat every rival at it: an
intersection-union test, which needs no correction for the number of rivals.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.comparison.counts import count
from app.engine.comparison.fit import Fit, fit
from app.engine.comparison.pairwise import PairwiseTests, pairwise_tests
from app.engine.observations import Observations
from app.records.arrays import Flags, Floats, Ints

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
        """ads."""
        return self.contenders & (np.arange(self.contenders.shape[-1]) != self.leader)

    @property
    def beats_all(self) -> Flags:
        """No axis. Over all the periods."""
        successes = np.take_along_axis(self.fitted.counts.successes.sum(-2), self.leader, -1)
        undecided = self.rivals & (self.pairs.p_value >= self.alpha())
        return self.rivals.any(-1) & ~undecided.any(-1) & (successes[..., 0] >= MIN_WINNER_SUCCESSES)

    @property
    def overtakers(self) -> Flags:
        """ads. Those that have beaten the leader lately, with Bonferroni's correction for their number."""
        p_value = (1 - self.recent_pairs.p_value) * self.rivals.sum(-1, keepdims=True)
        return self.rivals & (p_value < OVERTAKEN_ALPHA)

    @property
    def decided(self) -> Flags:
        """No axis: the leader is the winner."""
        return self.beats_all & ~self.overtakers.any(-1)

    @property
    def beaten(self) -> Flags:
        """ads. Short of a verdict, with Bonferroni's correction: any rival might have led by luck."""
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
