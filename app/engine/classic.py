"""The methods and significance tests that need only each ad's totals, and keep no state between periods.

The tests assume one look, at a time fixed beforehand, and leave out ads without trials. Ads are the last
axis, and any axes before it hold separate campaigns.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from app.engine import thompson
from app.engine.assessment import Assessment
from app.engine.numerics import ratio
from app.engine.observations import Choice, Observations
from app.engine.thompson import Evidence, gather
from app.records.arrays import Flags, Floats
from app.records.settings import Method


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
    p_best = thompson.shares(evidence)
    shares = p_best if choice.method is Method.THOMPSON else RULES[choice.method](evidence, choice)
    return Assessment(shares, p_best, thompson.belief(evidence), trend=np.zeros(len(shares)))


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
    return highest(np.log(alpha / total) - CAUTION * log_error, thompson.rivals(evidence))


def differ(evidence: Evidence, max_p: float) -> Flags:
    """For each campaign, whether the chi-squared test finds a difference among the active ads."""
    return chi_squared(evidence.successes, evidence.trials * evidence.active).p_value < max_p


def split_test(evidence: Evidence, choice: Choice) -> Floats:
    """Even while the test finds no difference, and all to the leader while it does."""
    decided = differ(evidence, choice.max_p)[..., None]
    chosen = np.where(decided, leaders(evidence), thompson.rivals(evidence))
    return thompson.with_fair_trials(evidence, evenly(chosen))


def epsilon_greedy(evidence: Evidence, choice: Choice) -> Floats:
    """A fixed part evenly, and the rest to the best rate so far."""
    rivals = thompson.rivals(evidence)
    greedy = evenly(highest(evidence.rates, rivals))
    shares = choice.epsilon * evenly(rivals) + (1 - choice.epsilon) * greedy
    return thompson.with_fair_trials(evidence, shares)


def survivors(evidence: Evidence, max_p: float) -> Flags:
    """The active ads, less those that a significant split test shows to be behind the leader."""
    lead = evenly(leaders(evidence))
    leader = [(lead * totals).sum(-1, keepdims=True) for totals in (evidence.successes, evidence.trials)]
    behind = z_score(evidence.successes, evidence.trials, *leader) < ndtri(max_p / 2)
    return evidence.active & ~(behind & differ(evidence, max_p)[..., None])


def hybrid(evidence: Evidence, choice: Choice) -> Floats:
    """The bandit, among the ads that the split test has not ruled out."""
    kept = replace(evidence, active=survivors(evidence, choice.max_p) & thompson.rivals(evidence))
    return thompson.with_fair_trials(evidence, thompson.shares(kept))


RULES: dict[Method, Callable[[Evidence, Choice], Floats]] = {
    Method.THOMPSON: lambda evidence, _: thompson.shares(evidence),
    Method.EVEN: lambda evidence, _: evenly(evidence.active),
    Method.SPLIT: split_test,
    Method.EPSILON_GREEDY: epsilon_greedy,
    Method.HYBRID: hybrid,
}
