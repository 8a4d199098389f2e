"""The split that reaches a verdict soonest.

A verdict needs the leader to beat every rival, so the budget goes to the leader and to each rival
by the root of its p-value. Ads that are plainly behind get little, which is
also why this earns more than an even split.
"""

import numpy as np

from app.engine.assessment import Assessment
from app.engine.comparison.sequential_test import SequentialTest, sequential_test
from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats

LEAST_P_VALUE = 1e-12  # so that there is a split even when every rival is beaten


def shares(observations: Observations, choice: Choice, assessment: Assessment) -> Floats:
    """Once there is a winner and no ad is left untried, the method's own split takes over."""
    test = sequential_test(observations, choice.active)
    if test.decided and (test.contenders == choice.active).all():
        return assessment.shares
    return seek(test, choice.active)


def seek(test: SequentialTest, active: Flags) -> Floats:
    """ads, after any leading axes. An ad without results gets an even share."""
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
