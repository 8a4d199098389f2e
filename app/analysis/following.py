"""How far each plan was followed, and the split that the user would have kept without them.

Splits are compared as shares. Adherence is the least-squares slope of the change that was made on the
change that was asked for, so a row's daily noise, and a change of the user's own, hardly count.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.gain import as_shares
from app.engine.observations import Observations
from app.records.arrays import Flags, Floats, Ints

WEEK = 7  # periods: spend is noisy, so it is pooled over so many
FOLLOWED = 0.5  # the adherence from which a plan counts as followed
LEAST_ASKED = 0.005  # of the budget: a plan that asks for less cannot be told from the old split
CLEAR_SCORE = 3  # standard errors, for spend alone to show that plans began to be followed
# The part of the budget, moved where no plan asked, that makes a new split of the user's own.
OWN_CHANGE_IN_BUDGETS, OWN_CHANGE_IN_SPEND = 0.05, 0.15
OWN_CHANGE_PERIODS = 3  # that it must last in spend, which a weekend does not
TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Following:
    totals: Floats  # periods: the budgets together where all are known, and otherwise what was used
    actual: Floats  # periods × rows: shares
    planned: Floats  # likewise; the actual ones where there was no plan
    before: Floats  # likewise: the user's own latest split
    began: Ints  # periods: where the user began to follow plans; -1 while they do not
    asked: Floats  # periods: the squared distance from `before` to `planned`
    adherence: Floats  # periods: from 0 to 1; NaN where nothing was asked

    @property
    def followed(self) -> Flags:
        return (self.began >= 0) & (self.adherence >= FOLLOWED)


def follow(observations: Observations, planned: Floats, applied: Floats) -> Following:
    """`planned` and `applied` are periods × rows, in any unit, with zeros for a period that had none."""
    amounts, is_set = _amounts(observations)
    has_plan, is_applied = planned.sum(1) * amounts.sum(1) > 0, applied.sum(1) > 0
    actual, before = as_shares(amounts), _lately(amounts, is_set)
    planned = np.where(has_plan[:, None], as_shares(planned), actual)
    running = ~_stopped_by_user(actual, planned, has_plan)

    # Each plan against the split just before it.
    step_from = _among(before, actual, running & (before > 0))
    asked = (_among(planned, actual, running & (before > 0)) - step_from) * has_plan[:, None]
    begins, ends = _turning_points(asked, actual - step_from, is_set, is_applied)
    began = _runs(begins & has_plan & before.any(1), ends & ~is_applied)

    # And against the split before the first of its run.
    before = np.where((began >= 0)[:, None], _with_newcomers(before[began], actual, began), before)
    compared = running & (before > 0)
    before, planned = _among(before, actual, compared), _among(planned, actual, compared)
    asked = (planned - before) * has_plan[:, None]
    size, made = _dot(asked, asked), _dot(actual - before, asked)
    seen = np.where(is_set, made / (size + TINY), _pooled(made) / (_pooled(size) + TINY))
    # A row may not spend what it was given, so the user's word counts where the spend bears it out.
    stated = _dot(_among(as_shares(applied), actual, compared) - before, asked) / (size + TINY)
    adherence = np.where(is_applied & ~is_set & (seen >= stated / 2), stated, seen).clip(0, 1)
    adherence[_moved(asked) < LEAST_ASKED] = np.nan
    return Following(amounts.sum(1), actual, planned, before, began, size, adherence)


def _amounts(observations: Observations) -> tuple[Floats, Flags]:
    """Each period's budgets if those of all rows that ran are known, or else what was used. And which."""
    used = observations.exposure
    if observations.budgets is None:
        return used, np.zeros(len(used), bool)
    is_set = (np.isnan(observations.budgets) * used).sum(1) == 0
    return np.where(is_set[:, None], np.nan_to_num(observations.budgets) * (used > 0), used), is_set


def _lately(amounts: Floats, is_set: Flags) -> Floats:
    """The shares before each period: the last budgets, or else a week of spend."""
    so_far = np.vstack([np.zeros_like(amounts[:1]), amounts.cumsum(0)])
    now = np.arange(len(amounts))
    back = np.where(np.roll(is_set, 1), 1, WEEK)
    return as_shares(so_far[now] - so_far[np.maximum(now - back, 0)])


def _stopped_by_user(actual: Floats, planned: Floats, has_plan: Flags) -> Flags:
    """Rows that are idle although, when they fell idle, no plan had asked for that."""
    period = np.arange(len(actual))[:, None]
    fell_idle = np.maximum.accumulate(np.where(actual > 0, period + 1, 0)).clip(max=len(actual) - 1)
    was_rested = np.take_along_axis((planned == 0) & has_plan[:, None], fell_idle, 0)
    return (actual == 0) & ~was_rested


def _with_newcomers(before: Floats, actual: Floats, began: Ints) -> Floats:
    """A row that is launched during a run would have kept the share that it started with."""
    launch = (actual > 0).argmax(0)
    is_new = (launch >= began[:, None]) & (launch <= np.arange(len(actual))[:, None])
    return np.where(is_new, actual[launch, np.arange(len(launch))], before)


def _among(shares: Floats, actual: Floats, compared: Flags) -> Floats:
    """These shares between the compared rows. Rows that are new or stopped keep what they really had."""
    scaled = as_shares(shares * compared) * (actual * compared).sum(1, keepdims=True)
    return np.where(compared & scaled.any(1, keepdims=True), scaled, actual)


def _turning_points(asked: Floats, made: Floats, is_set: Flags, is_applied: Flags) -> tuple[Flags, Flags]:
    """The periods in which a change was made as asked, and those with a change of the user's own."""
    size, along = _dot(asked, asked), _dot(made, asked)
    slope = along / (size + TINY)
    unasked = made - slope.clip(0, 1)[:, None] * asked
    lasting = np.min([_ahead(_moved(unasked), step) for step in range(OWN_CHANGE_PERIODS)], axis=0)
    is_own = np.where(is_set, _moved(unasked) > OWN_CHANGE_IN_BUDGETS, lasting > OWN_CHANGE_IN_SPEND)

    def over_week(values: Floats) -> Floats:
        return np.sum([_ahead(values * (size > 0), step) for step in range(WEEK)], axis=0)

    # The noise is that of the rows that the plans move, weighted by how far they move them.
    error = np.sqrt(over_week(_dot(asked**2, (made - asked) ** 2)))
    is_clear = over_week(along) > np.maximum(FOLLOWED * over_week(size), CLEAR_SCORE * error)
    is_seen = (slope >= FOLLOWED) & (is_set | is_clear) & ~is_own
    return (_moved(asked) >= LEAST_ASKED) & (is_applied | is_seen), is_own


def _runs(begins: Flags, ends: Flags) -> Ints:
    began, current = [], -1
    for period, (is_start, is_end) in enumerate(zip(begins.tolist(), ends.tolist(), strict=True)):
        current = -1 if is_end else period if current < 0 and is_start else current
        began.append(current)
    return np.array(began, np.int64)


def _dot(first: Floats, second: Floats) -> Floats:
    return (first * second).sum(1)


def _moved(change: Floats) -> Floats:
    """The part of the budget that changes hands."""
    return np.abs(change).sum(1) / 2


def _ahead(values: Floats, steps: int) -> Floats:
    return np.append(values, np.zeros(steps))[steps:]


def _pooled(values: Floats) -> Floats:
    """Summed over the week around each period."""
    return np.convolve(values, np.ones(WEEK))[WEEK // 2 :][: len(values)]
