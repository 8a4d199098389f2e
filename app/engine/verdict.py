"""Whether one ad has won, what more waiting would bring, and the split that reaches a verdict soonest.

A verdict needs the leader to beat every rival, so that split gives the budget to the leader and to each
rival by the root of its p-value. Ads that are plainly behind get little, which is also why it earns more
than an even split.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from app.engine.assessment import Assessment, Ranges
from app.engine.comparison.fit import Fit, count, fit
from app.engine.comparison.rates import Rates, Risk, posterior, risk_of_choosing
from app.engine.comparison.sequential_test import (
    PeriodsNeeded,
    SequentialTest,
    among,
    pairwise_tests,
    periods_needed,
    sequential_test,
)
from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats

RANGE_SCORE = ndtri(0.9)  # four times in five, like every `Ranges`
LATEST_PERIODS = 7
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

    With `days`, each period is taken to be the sum of so many, whose noise partly cancels.
    """
    fitted, ran = _fit(observations, days), observations.exposure > 0
    rates = posterior(fitted)
    # No ad is the best while one that it ran beside, and that has since been stopped, did better.
    best_active = np.where(active & ran.any(0), rates.mean, -np.inf).argmax()
    did_better = (rates.mean > rates.mean[best_active]) & ran[ran[:, best_active]].any(0)
    test = among(fitted, ran & (active | did_better))
    # The best rate so far may be a small ad's luck. Short of a verdict, lead with the best bet.
    best_bet = np.where(test.contenders, rates.mean, -np.inf).argmax(-1, keepdims=True)
    if best_bet != test.leader and not test.beats_all:
        test = test.led_by(best_bet)

    counts, lifts = test.fitted.counts, np.exp(rates.mean)
    lifts *= counts.successes.sum() / (counts.exposure @ lifts).sum()
    risk = risk_of_choosing(rates, test.contenders, test.leader.item(), margin)
    return Judgement(
        test,
        _estimates(test.fitted, rates, lifts),
        risk,
        periods_needed(test, rates, lifts, days),
        _challenger(test),
    )


def scores_against_average(observations: Observations, days: int = 1) -> Floats:
    """By how many standard deviations each ad is above the average of those that ran."""
    rates, ran = posterior(_fit(observations, days)), observations.exposure.sum(0) > 0
    weights = ran / ran.sum()
    return ran * (rates.mean - weights @ rates.mean) / np.sqrt(rates.variance_about(weights))


def _challenger(test: SequentialTest) -> int | None:
    latest = pairwise_tests(test.fitted.counts.latest(LATEST_PERIODS), test.leader, test.fitted)
    p_values = np.where(test.rivals, (1 - latest.p_value) * test.rivals.sum(), 1)  # Bonferroni's
    return int(p_values.argmin()) if p_values.min() < CHALLENGE_ALPHA else None


def _fit(observations: Observations, days: int) -> Fit:
    lengths = np.ones(len(observations.trials)) if observations.lengths is None else observations.lengths
    return fit(count(replace(observations, lengths=lengths * days)))


def _estimates(fitted: Fit, rates: Rates, lifts: Floats) -> Ranges:
    """An ad's variance is that of the campaign's rate, and that of its own distance from it."""
    weights = fitted.expected.sum(0) / fitted.expected.sum()
    campaign_variance = 1 / max((fitted.precision_weights * fitted.expected).sum(), 1)
    reach = np.exp(RANGE_SCORE * np.sqrt(campaign_variance + rates.variance_about(weights)))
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
    """The shares that reach a verdict soonest. An ad without results gets an even share."""
    p_value = np.maximum(test.pairs.p_value, test.overtakers).clip(LEAST_P_VALUE, 0.5)
    # The root keeps enough on an ad that had a bad start for it to recover.
    rivals = test.rivals * np.sqrt(p_value)
    # The leader is in every comparison. At this share, one more trial of it helps as much as one of a rival.
    leader = np.maximum(np.linalg.norm(rivals, axis=-1, keepdims=True), LEAST_P_VALUE)
    weights = _share_ties(test, np.where(test.rivals, rivals, leader) * test.contenders)
    fair_trials = (active & ~test.contenders) / active.sum(-1, keepdims=True)
    rest = test.contenders.sum(-1, keepdims=True) / active.sum(-1, keepdims=True)
    return fair_trials + rest * weights / np.maximum(weights.sum(-1, keepdims=True), LEAST_P_VALUE)


def _share_ties(test: SequentialTest, weights: Floats) -> Floats:
    """Ads that are level with the leader get as much as it does, whichever of them came first."""
    lifts = test.fitted.lifts[..., 0, :]
    level = test.contenders & np.isclose(lifts, np.take_along_axis(lifts, test.leader, -1), 1e-9, 0)
    mean = (weights * level).sum(-1, keepdims=True) / np.maximum(level.sum(-1, keepdims=True), 1)
    return np.where(level, mean, weights)
