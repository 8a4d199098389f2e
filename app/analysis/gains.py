"""What following the plans gained over the split that the user had before."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache

import numpy as np
from scipy.special import ndtri

from app.analysis.following import TINY, Following, follow
from app.engine import money
from app.engine.gain import as_shares, gain_over
from app.engine.observations import Observations
from app.engine.verdict import can_judge
from app.planner.observing.observe import Observed
from app.planner.observing.rows import by_key
from app.records.arrays import Flags, Floats, Ints
from app.records.reports import Gain, GainFromPlans, PlanFollowed
from app.records.results import Period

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
