"""How the plans fared: their forecasts beside what happened, which were followed, and what that gained.

Only the record of what was set can show that a plan was followed. Spend drifts by itself, often the way
that a plan asked, so it is never evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from app.engine import money
from app.engine.gain import as_shares, gain_over
from app.engine.observations import Observations
from app.engine.verdict import can_judge
from app.planner.activity import WEEK
from app.planner.estimates import marked_broken
from app.planner.observing import Observed, observe
from app.planner.rows import by_key
from app.planner.sums import extent, positions, reporting
from app.records.arrays import Flags, Floats
from app.records.messages import Text, say
from app.records.plans import IssuedPlan, IssuedRow
from app.records.reports import AppliedChange, Coverage, Gain, GainFromPlans, PastPlan, Totals, TrackRecord
from app.records.results import Period
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.plans import StoredPlan, previous_plan, standing_plans
from app.store.results import load_history

FOLLOWED = 0.5  # the adherence from which a plan counts as followed
SAME_AMOUNT = 0.01  # allows for rounding
MOST_OVERSHOT = 2  # times the change that was asked for
MOST_OVERSPENT = 2  # times its budget, which no platform exceeds in a day
TINY = 1e-12

RANGE_SCORE = float(ndtri(0.95))
# These come from simulated accounts. The plans were chosen by the very curves that judge them, which
# flatters them (the optimiser's curse) by this part of the gain. `benchmarks.ranges` checks both.
OPTIMISM = 0.35
MODEL_ERROR = 0.07  # a further error, for each part of the budget that was moved


@dataclass(frozen=True)
class Step:
    """A change that a plan asked for, and that was made."""

    row: IssuedRow
    column: int  # among the observed rows
    was_set: float  # for the planned period


@dataclass(frozen=True)
class Checked:
    """A plan, checked against the record."""

    stored: StoredPlan
    plan: IssuedPlan
    during: slice  # the observed periods that end in its own
    columns: dict[str, int]  # of its rows that are still there, by key
    steps: tuple[Step, ...]
    adherence: float | None  # the part of the money that it moves which was moved; None if it moves none

    @property
    def is_followed(self) -> bool:
        return (self.adherence or 0) >= FOLLOWED


def checked_plans(
    observed: Observed, settings: Settings, issued: Sequence[tuple[StoredPlan, IssuedPlan]]
) -> list[Checked]:
    """Leaves out plans that split nothing, or were for another outcome or unit."""
    position = {row.key: at for at, row in enumerate(observed.rows)}
    columns = {key: position[row.key] for key, row in by_key(observed.rows).items()}
    lengths = np.array([period.length for period in observed.periods])
    found = []
    for stored, plan in issued:
        if not plan.rows or (plan.settings.success, plan.settings.unit) != (settings.success, settings.unit):
            continue
        during = positions(observed.periods, plan.period)
        set_to = observed.amounts.history[during][-1:] / lengths[during][-1:, None] * plan.period.length
        asked = [row for row in plan.rows if row.amount != row.now and not row.holds]
        steps = [
            Step(row, columns[row.key], amount)
            for row in asked
            if row.key in columns
            for amount in set_to[:, columns[row.key]].tolist()
            if _was_made(row, amount, row.key in stored.applied_amounts)
        ]
        if settings.goal.is_money and _are_belied(steps, observed.observations.exposure[during].sum(0)):
            steps = []
        made = sum(min(abs(step.was_set - float(step.row.now)), _size(step.row)) for step in steps)
        adherence = made / sum(map(_size, asked)) if asked else None
        found.append(Checked(stored, plan, during, columns, tuple(steps), adherence))
    return found


def _size(row: IssuedRow) -> float:
    return abs(float(row.amount - row.now))


def _was_made(row: IssuedRow, was_set: float, is_ticked: bool) -> bool:
    """An amount near the planned one counts only if it was ticked. One far beyond it is the user's own."""
    now, amount = float(row.now), float(row.amount)
    if is_ticked:
        return SAME_AMOUNT < (was_set - now) / (amount - now) <= MOST_OVERSHOT
    return abs(was_set - amount) <= min(max(amount / 1000, 0.5), _size(row) / 10)


def _are_belied(steps: Sequence[Step], spent: Floats) -> bool:
    """Whether the rows that were cut spent what their new budgets cannot have, and near their old ones."""
    cuts = [
        (spent[step.column], step.was_set, float(step.row.now))
        for step in steps
        if step.was_set < step.row.now
    ]
    used, new, old = np.reshape(cuts, (-1, 3)).sum(0)
    return bool(used > max(MOST_OVERSPENT * new, (new + old) / 2))


def track_record_of(campaign: Campaign) -> TrackRecord:
    previous, settings = previous_plan(campaign), campaign.settings
    observed = observe(load_history(campaign), reporting(settings, previous), previous)
    whole = extent(observed.periods)
    plans = checked_plans(observed, settings, standing_plans(campaign, whole) if whole else ())
    broken = marked_broken(observed.observations)
    changed_in = np.zeros_like(broken)
    for each in plans:
        changed_in[each.during.start : each.during.start + 1, [step.column for step in each.steps]] = True
    open_from = campaign.today().toordinal()  # the first day whose results may still grow
    if previous and previous.judged_until is not None:
        open_from = min(open_from, previous.judged_until + 1)
    items = tuple(_past_plan(each, observed, broken, changed_in, open_from) for each in reversed(plans))
    as_planned = [item for item in items if item.is_followed or item.adherence is None]
    return TrackRecord(items, _coverage(items), _coverage(as_planned))


def _past_plan(
    checked: Checked, observed: Observed, broken: Flags, changed_in: Flags, open_from: int
) -> PastPlan:
    plan, seen = checked.plan, observed.observations
    # A row with another objective has no forecast, so its results do not count.
    rows = [row for row in plan.rows if row.forecast.high or not plan.forecast]
    cells = checked.during, sorted({checked.columns[row.key] for row in rows if row.key in checked.columns})
    left_out = _why_unknown(checked, rows, observed, bool(broken[cells].any()), open_from)
    actual, forecast = None if left_out else float(seen.successes[cells].sum()), plan.forecast
    return PastPlan(
        period=plan.period,
        plan_id=checked.stored.id,
        headline=plan.headline,
        forecast=forecast,
        actual=actual,
        is_in_range=None if actual is None or not forecast else forecast.low <= actual <= forecast.high,
        left_out=left_out or ("" if forecast else say("track.no_forecast")),
        expected_exposure=sum(
            float(row.amount) if row.expected_spend is None else row.expected_spend for row in rows
        ),
        actual_exposure=None if left_out else float(seen.exposure[cells].sum()),
        adherence=checked.adherence,
        is_followed=checked.is_followed,
        changes=tuple(
            _applied_change(step, checked.during.start, observed, broken, changed_in)
            for step in checked.steps
        ),
    )


def _why_unknown(
    checked: Checked, rows: Sequence[IssuedRow], observed: Observed, is_broken: bool, open_from: int
) -> Text:
    period, activity, periods = checked.plan.period, observed.activity, observed.periods[checked.during]
    reported_to = observed.periods[-1].last - int(activity.lag[activity.delivering].max(initial=0))
    if extent(periods) != period or sum(each.length for each in periods) < period.length:
        return say("track.no_results")
    if period.last > reported_to or (period.dated and period.last >= open_from):
        return say("track.unfinished")
    if any(row.key not in checked.columns for row in rows):
        return say("track.rows_gone")
    return say("track.broken") if is_broken else ""


def _applied_change(
    step: Step, at: int, observed: Observed, broken: Flags, changed_in: Flags
) -> AppliedChange:
    seen, column, start = observed.observations, step.column, observed.periods[at]

    def totals(kept: slice) -> Totals | None:
        if not (span := extent(observed.periods[kept])) or broken[kept, column].any():
            return None
        used, won = (float(cells[kept, column].sum()) for cells in (seen.exposure, seen.successes))
        length = sum(period.length for period in observed.periods[kept])
        return Totals(period=span, length=length, exposure=used, successes=won)

    week_before = positions(observed.periods, Period(start.first - WEEK, start.first - 1, start.dated))
    week_after = positions(observed.periods, replace(start, last=max(start.last, start.first + WEEK - 1)))
    again = np.flatnonzero(changed_in[at + 1 : week_after.stop, column])
    after = slice(at, at + 1 + int(again[0])) if len(again) else week_after
    row = step.row
    return AppliedChange(
        row.key, row.name, row.now, row.amount, step.was_set, totals(week_before), totals(after)
    )


def _coverage(items: Sequence[PastPlan]) -> Coverage:
    judged = [(item.actual, item.forecast) for item in items if item.actual is not None and item.forecast]
    above = sum(actual > forecast.high for actual, forecast in judged)
    below = sum(actual < forecast.low for actual, forecast in judged)
    return Coverage(len(judged), len(judged) - above - below, above, below)


def gain_from_plans(observed: Observed, plans: Sequence[Checked], since: int) -> GainFromPlans | None:
    """For the periods from position `since` on. None unless a plan was followed in them."""
    seen, asked = (
        observed.observations,
        [each for each in plans if each.during.stop > since and each.adherence is not None],
    )
    if not (any(each.is_followed for each in asked) and seen.successes[since:].any()):
        return None
    was_set = observed.amounts.history[: len(observed.periods)]
    actual = np.where(np.isnan(was_set), seen.exposure, was_set)
    other, began = _without_plans(observed, plans, was_set, actual)
    counted = ~np.isclose(actual, other).all(1) & (np.arange(len(actual)) >= since)
    if not (counted.any() and can_judge(seen, np.ones_like(observed.active))):
        return None
    # A cut always shows in what is used. If it does not, the ticks were not true.
    cut = (other - actual)[counted].clip(0)
    if ((seen.exposure - actual)[counted] * (cut > 0)).sum() > (1 - FOLLOWED) * cut.sum():
        return None
    gain, adherence = (
        gain_between(seen, actual, other, counted),
        np.mean([each.adherence or 0 for each in asked]),
    )
    return GainFromPlans(
        gain.estimate, gain.low, gain.high, int(counted.sum()), float(adherence), began[counted.argmax()]
    )


def _without_plans(
    observed: Observed, plans: Sequence[Checked], was_set: Floats, actual: Floats
) -> tuple[Floats, list[Period]]:
    """Periods × rows of the amounts that the user would have kept, and for each period since when.

    A row keeps what it had before its first step. It is the user's own again once its amount is changed
    without a plan, or is no longer known. The total stays the actual one: only the split is credited.
    """
    steps = {each.during.start: each for each in plans if each.is_followed}
    kept, last_set = np.full((2, actual.shape[1]), np.nan)  # for a day
    other, began = actual.copy(), list(observed.periods)
    for at, period in enumerate(observed.periods):
        daily, stepping = was_set[at] / period.length, steps.get(at)
        is_carried = np.isclose(daily, last_set, rtol=SAME_AMOUNT)
        if at and not np.isnan(kept).all():
            began[at] = began[at - 1]
        for step in stepping.steps if stepping else ():
            before = float(step.row.now) / steps[at].plan.period.length
            if not np.isclose(before, last_set[step.column], rtol=SAME_AMOUNT) or np.isnan(kept[step.column]):
                kept[step.column] = before
            is_carried[step.column] = True
        kept[~is_carried], last_set = np.nan, daily
        if kept[moved := ~np.isnan(kept)].sum():
            other[at, moved] = kept[moved] / kept[moved].sum() * actual[at, moved].sum()
    return other, began


def gain_between(observations: Observations, actual: Floats, other: Floats, counted: Flags) -> Gain:
    """What the `actual` amounts brought over the `other` ones in the counted periods, after multipliers."""
    if observations.spend is None:
        return gain_over(observations, as_shares(np.where(counted[:, None], other, observations.trials)))
    fit = money.fit(observations)
    model = fit.model.adjusted()
    lengths = np.ones(len(counted)) if observations.lengths is None else observations.lengths
    actual, other = ((amounts / lengths[:, None])[counted] for amounts in (actual, other))
    mean, sd = money.difference(model, actual, other)
    expected = money.expected(model, actual).rows.estimate
    moved = np.abs(actual - other).sum() / 2 / actual.sum() * expected.sum()
    mean, sd = mean - OPTIMISM * max(mean, 0), np.hypot(sd, MODEL_ERROR * moved)
    # The curves are those of the span's end, so they are scaled to what was counted while tracking was sound.
    sound = fit.set_aside[counted] == 0
    scale = (observations.successes * fit.model.worth)[counted][sound].sum() / (expected[sound].sum() + TINY)
    return Gain(*(scale * (mean + RANGE_SCORE * sd * np.array([0, -1, 1]))).tolist())
