"""Whether one ad has won, how each one stands, and what more waiting would bring."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from app.engine.assessment import Ranges
from app.engine.comparison.fit import Fit, count, fit
from app.engine.comparison.rates import Rates, Risk, posterior, risk_of_choosing
from app.engine.comparison.sequential_test import (
    PeriodsNeeded,
    SequentialTest,
    among,
    pairwise_tests,
    periods_needed,
)
from app.engine.observations import Observations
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
    """Only where `can_judge`. An ad within `margin` of the best, as a fraction of it, is close.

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
    """ads: by how many standard deviations each is above the average of those that ran."""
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
