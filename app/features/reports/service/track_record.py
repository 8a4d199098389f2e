"""How the plans fared: their forecasts beside what happened, which were followed, and what that gained.

Only the record of what was set can show that a plan was followed. Spend drifts by itself, often the way
that a plan asked, so it is never evidence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import nan
from statistics import fmean

import numpy as np
from scipy.special import ndtri

from app.engine import money
from app.engine.comparison import as_shares, gain_over
from app.engine.observations import Mark, Observations
from app.engine.verdict import can_judge
from app.planner.calendar import WEEK
from app.planner.observing import Observed, observe
from app.planner.rows import by_key
from app.planner.sums import extent, positions, reporting
from app.records.arrays import Flags, Floats
from app.records.messages import Text, say
from app.records.reports import (
    AppliedChange,
    Coverage,
    Gain,
    GainFromPlans,
    PastPlan,
    PlannedChange,
    Totals,
    TrackRecord,
)
from app.records.results import Period
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.plans import Outline, StoredPlan, previous_plan, standing_plans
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
class Checked:
    """A plan, checked against the record of what was set."""

    stored: StoredPlan
    during: slice  # the observed periods that end in its own
    made: dict[PlannedChange, float]  # the changes that were made, each with the amount that was set
    adherence: float | None  # the part of the money that it moves which was moved; None if it moves none

    @property
    def is_followed(self) -> bool:
        return (self.adherence or 0) >= FOLLOWED


class PastPlans:
    """The issued plans that split something, in the present outcome and unit, beside the results."""

    def __init__(self, observed: Observed, settings: Settings, issued: Sequence[StoredPlan]) -> None:
        position = {row.key: at for at, row in enumerate(observed.rows)}
        self.observed, self.seen = observed, observed.observations
        self.columns = {key: position[row.key] for key, row in by_key(observed.rows).items()}
        self.broken = self.seen.marked(Mark.BROKEN)
        self.plans = [self._checked(each) for each in issued if _can_compare(each.outline, settings)]
        self.changed_in = np.zeros_like(self.broken)  # periods × rows
        for plan in self.plans:
            made = [self.columns[change.key] for change in plan.made]
            self.changed_in[plan.during.start : plan.during.start + 1, made] = True

    def _checked(self, stored: StoredPlan) -> Checked:
        during, asked = positions(self.observed.periods, stored.period), stored.outline.changes
        made: dict[PlannedChange, float] = {}
        if periods := self.observed.periods[during]:
            amounts = self.observed.amounts.history[during][-1] / periods[-1].length * stored.period.length
            for change in asked:
                was_set = float(amounts[self.columns[change.key]]) if change.key in self.columns else nan
                if _was_made(change, was_set, change.key in stored.applied_amounts):
                    made[change] = was_set
        if stored.outline.settings.goal.is_money and self._are_belied(made, during):
            made = {}
        moved = sum(min(abs(amount - float(each.now)), _size(each)) for each, amount in made.items())
        return Checked(stored, during, made, moved / sum(map(_size, asked)) if asked else None)

    def _are_belied(self, made: dict[PlannedChange, float], during: slice) -> bool:
        """Whether the rows that were cut spent more than their new budgets allow, and near the old ones."""
        cuts = {each: amount for each, amount in made.items() if amount < each.now}
        used = self.seen.exposure[during, [self.columns[each.key] for each in cuts]].sum()
        new, old = sum(cuts.values()), float(sum(each.now for each in cuts))
        return bool(used > max(MOST_OVERSPENT * new, (new + old) / 2))

    def outcome_of(self, plan: Checked, open_from: int) -> PastPlan:
        """The plan beside what happened. `open_from` is the first day whose results may still grow."""
        outline, forecast = plan.stored.outline, plan.stored.outline.forecast
        known = self.columns.keys() & outline.forecast_keys
        cells = plan.during, np.array(sorted({self.columns[key] for key in known}), int)
        left_out = (
            self._why_unfinished(plan, open_from)
            or (say("track.rows_gone") if len(known) < len(outline.forecast_keys) else "")
            or (say("track.broken") if self.broken[cells].any() else "")
        )
        actual = None if left_out else float(self.seen.successes[cells].sum())
        return PastPlan(
            period=plan.stored.period,
            plan_id=plan.stored.id,
            headline=plan.stored.headline,
            forecast=forecast,
            actual=actual,
            is_in_range=None if actual is None or not forecast else forecast.low <= actual <= forecast.high,
            left_out=left_out or ("" if forecast else say("track.no_forecast")),
            expected_exposure=outline.expected_exposure,
            actual_exposure=None if left_out else float(self.seen.exposure[cells].sum()),
            adherence=plan.adherence,
            is_followed=plan.is_followed,
            changes=tuple(self._applied_changes(plan)) if plan.made else (),
        )

    def _why_unfinished(self, plan: Checked, open_from: int) -> Text:
        period, activity, own = plan.stored.period, self.observed.activity, self.observed.periods[plan.during]
        if extent(own) != period or sum(each.length for each in own) < period.length:
            return say("track.no_results")
        reported_to = self.observed.periods[-1].last - int(activity.lag[activity.delivering].max(initial=0))
        is_open = period.last > reported_to or (period.dated and period.last >= open_from)
        return say("track.unfinished") if is_open else ""

    def _applied_changes(self, plan: Checked) -> Iterator[AppliedChange]:
        periods, at = self.observed.periods, plan.during.start
        start = periods[at]
        week_before = positions(periods, Period(start.first - WEEK, start.first - 1, start.dated))
        week_after = positions(periods, replace(start, last=max(start.last, start.first + WEEK - 1)))
        for change, was_set in plan.made.items():
            column = self.columns[change.key]
            again = np.flatnonzero(self.changed_in[at + 1 : week_after.stop, column])
            until_changed = slice(at, at + 1 + int(again[0])) if len(again) else week_after
            before, after = self._totals(week_before, column), self._totals(until_changed, column)
            yield AppliedChange(**vars(change), was_set=was_set, before=before, after=after)

    def _totals(self, kept: slice, column: int) -> Totals | None:
        periods = self.observed.periods[kept]
        if not (span := extent(periods)) or self.broken[kept, column].any():
            return None
        used, won = (float(cells[kept, column].sum()) for cells in (self.seen.exposure, self.seen.successes))
        return Totals(period=span, length=sum(each.length for each in periods), exposure=used, successes=won)

    def gain(self, since: int) -> GainFromPlans | None:
        """What following them gained from the period at position `since` on. None if none was followed."""
        seen = self.seen
        asked = [each for each in self.plans if each.during.stop > since and each.adherence is not None]
        if not (any(each.is_followed for each in asked) and seen.successes[since:].any()):
            return None
        was_set = self.observed.amounts.history[: len(self.observed.periods)]
        actual = np.where(np.isnan(was_set), seen.exposure, was_set)
        other, began = self._without_plans(was_set, actual)
        counted = ~np.isclose(actual, other).all(1) & (np.arange(len(actual)) >= since)
        if not (counted.any() and can_judge(seen, np.ones_like(self.observed.active))):
            return None
        # A cut always shows in what is used. If it does not, the ticks were not true.
        cut = (other - actual)[counted].clip(0)
        if ((seen.exposure - actual)[counted] * (cut > 0)).sum() > (1 - FOLLOWED) * cut.sum():
            return None
        gain = gain_between(seen, actual, other, counted)
        adherence = fmean(each.adherence or 0 for each in asked)
        return GainFromPlans(
            gain.estimate, gain.low, gain.high, int(counted.sum()), adherence, began[counted.argmax()]
        )

    def _without_plans(self, was_set: Floats, actual: Floats) -> tuple[Floats, list[Period]]:
        """Periods × rows of the amounts that the user would have kept, and for each period since when.

        A row keeps what it had before its first change. It is the user's own again once its amount is changed
        without a plan, or is no longer known. The total stays the actual one: only the split is credited.
        """
        followed = {each.during.start: each for each in self.plans if each.is_followed}
        kept, last_set = np.full((2, actual.shape[1]), np.nan)  # for a day
        other, began = actual.copy(), list(self.observed.periods)
        for at, period in enumerate(self.observed.periods):
            daily = was_set[at] / period.length
            is_carried = np.isclose(daily, last_set, rtol=SAME_AMOUNT)
            if at and not np.isnan(kept).all():
                began[at] = began[at - 1]
            for change in followed[at].made if at in followed else ():
                column = self.columns[change.key]
                before = float(change.now) / followed[at].stored.period.length
                if not np.isclose(before, last_set[column], rtol=SAME_AMOUNT) or np.isnan(kept[column]):
                    kept[column] = before
                is_carried[column] = True
            kept[~is_carried], last_set = np.nan, daily
            if kept[moved := ~np.isnan(kept)].sum():
                other[at, moved] = kept[moved] / kept[moved].sum() * actual[at, moved].sum()
        return other, began


def _can_compare(plan: Outline, settings: Settings) -> bool:
    return plan.has_rows and (plan.settings.success, plan.settings.unit) == (settings.success, settings.unit)


def _size(change: PlannedChange) -> float:
    return abs(float(change.planned - change.now))


def _was_made(change: PlannedChange, was_set: float, is_ticked: bool) -> bool:
    """An amount near the planned one counts only if it was ticked. One far beyond it is the user's own."""
    now, planned = float(change.now), float(change.planned)
    if is_ticked:
        return SAME_AMOUNT < (was_set - now) / (planned - now) <= MOST_OVERSHOT
    return abs(was_set - planned) <= min(max(planned / 1000, 0.5), _size(change) / 10)


def track_record_of(campaign: Campaign) -> TrackRecord:
    previous, settings = previous_plan(campaign), campaign.settings
    observed = observe(load_history(campaign), reporting(settings, previous), previous)
    whole = extent(observed.periods)
    past = PastPlans(observed, settings, standing_plans(campaign, whole) if whole else ())
    open_from = campaign.today().toordinal()
    if previous and previous.judged_until is not None:
        open_from = min(open_from, previous.judged_until + 1)
    items = tuple(past.outcome_of(plan, open_from) for plan in reversed(past.plans))
    as_planned = [item for item in items if item.is_followed or item.adherence is None]
    return TrackRecord(items, _coverage(items), _coverage(as_planned))


def _coverage(items: Sequence[PastPlan]) -> Coverage:
    judged = [(item.actual, item.forecast) for item in items if item.actual is not None and item.forecast]
    above = sum(actual > forecast.high for actual, forecast in judged)
    below = sum(actual < forecast.low for actual, forecast in judged)
    return Coverage(len(judged), len(judged) - above - below, above, below)


def gain_between(observations: Observations, actual: Floats, other: Floats, counted: Flags) -> Gain:
    """What the `actual` amounts brought over the `other` ones in the counted periods, after multipliers."""
    if observations.spend is None:
        return gain_over(observations, as_shares(np.where(counted[:, None], other, observations.trials)))
    fit = money.fit(observations)
    model = fit.model.adjusted()
    lengths = np.ones(len(counted)) if observations.lengths is None else observations.lengths
    actual, other = ((amounts / lengths[:, None])[counted] for amounts in (actual, other))
    mean, sd = model.difference(actual, other)
    expected = model.expected(actual).rows.estimate
    moved = np.abs(actual - other).sum() / 2 / actual.sum() * expected.sum()
    mean, sd = mean - OPTIMISM * max(mean, 0), np.hypot(sd, MODEL_ERROR * moved)
    # The curves are those of the span's end, so they are scaled to what was counted while tracking was sound.
    sound = fit.set_aside[counted] == 0
    scale = (observations.successes * fit.model.worth)[counted][sound].sum() / (expected[sound].sum() + TINY)
    return Gain(*(scale * (mean + RANGE_SCORE * sd * np.array([0, -1, 1]))).tolist())
