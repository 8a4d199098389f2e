"""How far each plan was followed, and what that gained.

How far each plan was followed, and the split that the user would have kept without them.

Splits are compared as shares. Adherence is the least-squares slope of the change that was made on the
change that was asked for, so a row's daily noise, and a change of the user's own, hardly count.
"""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from app.engine import money
from app.engine.gain import as_shares, gain_over
from app.engine.observations import Observations
from app.engine.verdict import can_judge
from app.planner.activity import NEXT_TO_NOTHING
from app.planner.observing import Observed
from app.planner.rows import by_key
from app.records.arrays import Flags, Floats, Ints
from app.records.reports import Gain, GainFromPlans, PlanFollowed
from app.records.results import Period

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
    are_budgets: Flags  # periods: whether the shares are of budgets, rather than of what was used
    totals: Floats  # periods: all budgets together, or what was used where they are not known
    actual: Floats  # periods × rows: shares
    planned: Floats  # likewise; the actual ones where there was no plan
    before: Floats  # likewise: the user's own latest split
    began: Ints  # periods: where the user began to follow plans; -1 while they do not
    asked: Floats  # periods: the squared distance from `before` to `planned`
    adherence: Floats  # periods: from 0 to 1; NaN where nothing was asked

    @property
    def followed(self) -> Flags:
        return (self.began >= 0) & (self.adherence >= FOLLOWED)


class Splits(NamedTuple):
    """Periods × rows of shares, alike in kind: both of budgets, or both of spend."""

    actual: Floats
    before: Floats
    totals: Floats  # periods
    are_budgets: Flags  # periods


def follow(observations: Observations, planned: Floats, applied: Floats) -> Following:
    """`planned` and `applied` are periods × rows, in any unit, with zeros for a period that had none."""
    used, periods = observations.exposure, np.arange(len(planned))
    has_plan, is_applied = planned.sum(1) * used.sum(1) > 0, applied.sum(1) > 0
    running = ~_stopped_by_user(used, planned, has_plan)

    def compare(splits: Splits) -> tuple[Floats, Floats, Flags]:
        """The split before, the change from it that was asked for, and the rows that these compare."""
        compared = running & (splits.before > 0)
        before = _among(splits.before, splits.actual, compared)
        return before, (_among(planned, splits.actual, compared) - before) * has_plan[:, None], compared

    # First each plan against the split just before it, to find the runs of plans that were followed.
    steps = _splits(observations, periods)
    before, asked, _ = compare(steps)
    begins, ends = _turning_points(asked, steps.actual - before, steps.are_budgets, is_applied)
    began = _runs(begins, ends & (steps.are_budgets | ~is_applied))

    # Then each against the split before the first of its run.
    splits = _splits(observations, np.where(began >= 0, began, periods))
    splits = splits._replace(before=_with_newcomers(splits.before, splits.actual, began))
    before, asked, compared = compare(splits)
    size, made = _dot(asked, asked), _dot(splits.actual - before, asked)
    seen = np.where(
        splits.are_budgets, made / (size + TINY), _pooled(made, began) / (_pooled(size, began) + TINY)
    )
    # A row may not spend what it was given, so applied amounts count if spend shows half their move.
    stated = _dot(_among(applied, splits.actual, compared) - before, asked) / (size + TINY)
    adherence = np.where(is_applied & ~splits.are_budgets & (seen >= stated / 2), stated, seen).clip(0, 1)
    adherence[_moved(asked) < LEAST_ASKED] = np.nan
    planned = np.where(has_plan[:, None], before + asked, splits.actual)
    return Following(
        splits.are_budgets, splits.totals, splits.actual, planned, before, began, size, adherence
    )


def _splits(observations: Observations, since: Ints) -> Splits:
    """Each period against the time before the one in `since`: the last budgets, or else a week of spend."""
    used = observations.exposure
    known = np.full(used.shape, np.nan) if observations.budgets is None else observations.budgets
    is_known = (np.isnan(known) * used).sum(1) == 0
    are_budgets = is_known & is_known[since - 1] & (since > 0) & (used[since - 1].sum(1) > 0)
    budgets = np.nan_to_num(known) * (used > 0)
    so_far = np.vstack([np.zeros_like(used[:1]), used.cumsum(0)])
    week_before = so_far[since] - so_far[np.maximum(since - WEEK, 0)]
    amounts, before = np.where(are_budgets[:, None], [budgets, budgets[since - 1]], [used, week_before])
    return Splits(as_shares(amounts), as_shares(before), amounts.sum(1), are_budgets)


def _stopped_by_user(used: Floats, planned: Floats, has_plan: Flags) -> Flags:
    """Rows that are idle although, when they fell idle, no plan had asked for that."""
    period = np.arange(len(used))[:, None]
    fell_idle = np.maximum.accumulate(np.where(used > 0, period + 1, 0)).clip(max=len(used) - 1)
    little = NEXT_TO_NOTHING * planned.sum(1) / np.maximum((planned > 0).sum(1), 1)
    was_rested = np.take_along_axis((planned <= little[:, None]) & has_plan[:, None], fell_idle, 0)
    return (used == 0) & ~was_rested


def _with_newcomers(before: Floats, actual: Floats, began: Ints) -> Floats:
    """A row that is launched during a run would have kept the share that it started with."""
    launch = (actual > 0).argmax(0)
    is_new = (began[:, None] >= 0) & (launch >= began[:, None]) & (launch <= np.arange(len(actual))[:, None])
    return np.where(is_new, actual[launch, np.arange(len(launch))], before)


def _among(shares: Floats, actual: Floats, compared: Flags) -> Floats:
    """These shares between the compared rows. Rows that are new or stopped keep what they really had."""
    scaled = as_shares(shares * compared) * (actual * compared).sum(1, keepdims=True)
    return np.where(compared & scaled.any(1, keepdims=True), scaled, actual)


def _turning_points(
    asked: Floats, made: Floats, are_budgets: Flags, is_applied: Flags
) -> tuple[Flags, Flags]:
    """The periods in which a change was made as asked, and those with a change of the user's own."""
    size, along = _dot(asked, asked), _dot(made, asked)
    slope = along / (size + TINY)
    unasked = made - slope.clip(0, 1)[:, None] * asked
    lasting = np.min([_ahead(_moved(unasked), step) for step in range(OWN_CHANGE_PERIODS)], axis=0)
    is_own = np.where(are_budgets, _moved(unasked) > OWN_CHANGE_IN_BUDGETS, lasting > OWN_CHANGE_IN_SPEND)

    def over_week(values: Floats) -> Floats:
        return np.sum([_ahead(values, step) for step in range(WEEK)], axis=0)

    # The noise is that of the rows that the plans move, weighted by how far they move them.
    error = np.sqrt(over_week(_dot(asked**2, (made - asked) ** 2)))
    is_clear = over_week(along) > np.maximum(FOLLOWED * over_week(size), CLEAR_SCORE * error)
    is_clear &= over_week(is_applied.astype(float)) == 0  # a mark dates the start better than spend can
    is_seen = (slope >= FOLLOWED) & (are_budgets | is_clear) & ~is_own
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


def _pooled(values: Floats, began: Ints) -> Floats:
    """Summed over the week around each period, as far as that lies in the same run."""
    near = np.arange(len(values))[:, None] + np.arange(WEEK) - WEEK // 2
    inside = near.clip(0, len(values) - 1)
    return (values[inside] * ((near == inside) & (began[inside] == began[:, None]))).sum(1)


RANGE_SCORE = float(ndtri(0.95))
# These come from simulated accounts. The plans were chosen by the very curves that judge them, which
# flatters them (the optimiser's curse) by this part of the budget that was moved.
OPTIMISM = 0.04
# The curves' own error is that of forecasting, and is smaller for amounts that have since been tried.
HINDSIGHT = 0.7
# A further error for each part of the budget that was moved. Spend alone hides the rows' ceilings.
ERROR_WITH_BUDGETS, ERROR_WITH_SPEND = 0.05, 0.09


@dataclass(frozen=True)
class Issued:
    """A campaign's plans by their period, as each row's key and its part."""

    shares: Mapping[Period, Mapping[str, float]] = field(default_factory=dict)
    applied: Mapping[Period, Mapping[str, Decimal]] = field(default_factory=dict)


@dataclass(frozen=True)
class Gains:
    plans: tuple[PlanFollowed, ...] = ()
    from_plans: GainFromPlans | None = None
    if_followed: Gain | None = None


def gains_of(observed: Observed, issued: Issued, since: int) -> Gains:
    """For the periods from position `since` on. Earlier ones hold the split before, and teach the rates."""
    planned, applied = _by_period(observed, issued)
    if not (planned[since:].any() and observed.observations.successes[since:].any()):
        return Gains()
    following = follow(observed.observations, planned, applied)
    asked = ~np.isnan(following.adherence) & (np.arange(len(planned)) >= since)
    followed = following.followed & asked
    plans = tuple(
        PlanFollowed(
            observed.periods[at], bool(applied[at].any()), float(following.adherence[at]), bool(followed[at])
        )
        for at in np.flatnonzero(asked)
    )
    counted = followed if followed.any() else asked
    if not (counted.any() and can_judge(observed.observations, np.ones_like(observed.active))):
        return Gains(plans)
    if not followed.any():
        return Gains(
            plans, if_followed=gain_between(observed.observations, following, counted, is_real=False)
        )
    gain = gain_between(observed.observations, following, counted)
    adherence = float(np.average(following.adherence[counted], weights=following.asked[counted]))
    began = observed.periods[following.began[counted][0]]
    return Gains(
        plans, GainFromPlans(gain.estimate, gain.low, gain.high, int(counted.sum()), adherence, began)
    )


def _by_period(observed: Observed, issued: Issued) -> tuple[Floats, Floats]:
    """Periods × rows: the plan that stood, which it does until the next, and what was applied."""
    position = {row.key: at for at, row in enumerate(observed.rows)}
    columns = {key: position[row.key] for key, row in by_key(observed.rows).items()}

    @cache  # most plans have the same rows as the one before
    def places(keys: tuple[str, ...]) -> Ints:
        """Rows that are gone land in a last column, which is dropped."""
        return np.array([columns.get(key, len(position)) for key in keys], np.int64)

    def by_row(parts: Mapping[str, float] | Mapping[str, Decimal]) -> Floats:
        amounts = np.fromiter(parts.values(), float, len(parts))
        return np.bincount(places(tuple(parts)), amounts, len(position) + 1)[:-1].astype(float)

    ends = [period.last for period in observed.periods]
    planned, applied = np.zeros((2, len(ends), len(position)))
    starts = np.full(len(ends) + 1, -1)
    for period, shares in sorted(
        issued.shares.items(), key=lambda each: (each[0] in issued.applied, each[0])
    ):
        first, stop = bisect_left(ends, period.first), bisect_left(ends, period.last) + 1
        planned[first:stop] = by_row(shares)
        starts[first:stop] = np.arange(len(starts))[first:stop]
        if amounts := issued.applied.get(period):
            applied[first:stop] = by_row(amounts)
    standing = np.maximum.accumulate(starts[:-1])
    return planned[standing] * (standing >= 0)[:, None], applied


def gain_between(
    observations: Observations, following: Following, counted: Flags, *, is_real: bool = True
) -> Gain:
    """In the counted periods, of what ran over the split before. If not real, of the plans over what ran."""
    other = following.before if is_real else following.planned
    if observations.spend is None:
        gain = gain_over(observations, np.where(counted[:, None], other, as_shares(observations.trials)))
        return gain if is_real else Gain(-gain.estimate, -gain.high, -gain.low)
    fit = money.fit(observations)
    model = fit.model.adjusted()  # plans aim at successes after the user's multipliers
    lengths = np.ones(len(counted)) if observations.lengths is None else observations.lengths
    actual, other = (
        (shares * (following.totals / lengths)[:, None])[counted] for shares in (following.actual, other)
    )
    mean, sd = money.difference(model, *((actual, other) if is_real else (other, actual)))
    expected = money.expected(model, actual).rows.estimate
    moved = np.abs(actual - other).sum() / 2 / actual.sum()
    error = np.where(following.are_budgets[counted], ERROR_WITH_BUDGETS, ERROR_WITH_SPEND).mean()
    mean, sd = (
        mean - OPTIMISM * moved * expected.sum(),
        np.hypot(HINDSIGHT * sd, error * moved * expected.sum()),
    )
    # The curves are those of the span's end, so they are scaled to what was counted while tracking was sound.
    sound = fit.set_aside[counted] == 0
    scale = (observations.successes * fit.model.worth)[counted][sound].sum() / (expected[sound].sum() + TINY)
    return Gain(*(scale * (mean + RANGE_SCORE * sd * np.array([0, -1, 1]))).tolist())
