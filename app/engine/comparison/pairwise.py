"""The leading ad against each rival, over the periods in which both ran.

This is the conditional score test for two Poisson rates, stratified by period as in Mantel and Haenszel's.
Given their sum, two equal ads share a period's successes as they shared its exposure. So the leader's
observed less expected successes have a mean of zero, whatever the day was like and however the budget was
split. Periods are weighted by their inverse variance, which includes overdispersion.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, rel_entr

from app.engine.comparison.counts import TINY, Counts
from app.engine.comparison.fit import NOISE_LEVELS, Fit
from app.records.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class PairwiseTests:
    information: Floats  # ads: one over the variance of the log of the leader's rate over each one's
    p_value: Floats  # ads: one-sided, averaged over the posterior of the noise


def pairwise_tests(counts: Counts, leader: Ints, fitted: Fit) -> PairwiseTests:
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
