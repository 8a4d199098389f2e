"""Works out how a campaign has done: how its plans fared, and its report on a span of periods.

Only the record of what was set can show that a plan was followed. Spend drifts by itself, often the way
that a plan asked, so it is never evidence.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import date
from math import nan
from statistics import fmean

import numpy as np
from scipy.special import ndtri

from app import formats
from app.engine import money
from app.engine.comparison import as_shares, estimate_gain, gain_over
from app.engine.observations import Mark, Observations
from app.engine.verdict import can_judge, scores_against_average
from app.planner import phrases, sums
from app.planner.amounts import rounded
from app.planner.calendar import WEEK, joined, shifted, weights_of
from app.planner.observing import Observed
from app.planner.pacing import daily_spend, had_budget, month_of, months_in, window_on
from app.planner.rows import Row, by_key, margins, row_of_ads, rows_at
from app.planner.verdicts import as_judged, days_in_each, verdict_on
from app.records import messages
from app.records.ads import Level
from app.records.arrays import Flags, Floats
from app.records.messages import Figure, Text, number, say
from app.records.plans import Plan
from app.records.reports import (
    AppliedChange,
    Coverage,
    Gain,
    GainFromPlans,
    Grade,
    PastPlan,
    PlanFollowed,
    PlannedChange,
    Report,
    ReportBudget,
    ReportRow,
    Totals,
    TrackRecord,
)
from app.records.results import History, Period, Results
from app.records.settings import Cadence, Settings
from app.store.plans import Outline, StoredPlan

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

USUAL_LENGTHS = {Cadence.DAY: 30, Cadence.WEEK: 28, Cadence.NUMBER: 10}
ORDER = list(Grade)
CLEAR_SCORE = 1.96  # 97.5% sure, on rates that already allow for luck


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
        during, asked = sums.positions(self.observed.periods, stored.period), stored.outline.changes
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

    def track_record(self, open_from: int) -> TrackRecord:
        """Each plan beside what happened. `open_from` is the first day whose results may still grow."""
        items = tuple(self._outcome_of(plan, open_from) for plan in reversed(self.plans))
        as_planned = [item for item in items if item.is_followed or item.adherence is None]
        return TrackRecord(items, _coverage(items), _coverage(as_planned))

    def _outcome_of(self, plan: Checked, open_from: int) -> PastPlan:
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
        if sums.extent(own) != period or sum(each.length for each in own) < period.length:
            return say("track.no_results")
        reported_to = self.observed.periods[-1].last - int(activity.lag[activity.delivering].max(initial=0))
        is_open = period.last > reported_to or (period.dated and period.last >= open_from)
        return say("track.unfinished") if is_open else ""

    def _applied_changes(self, plan: Checked) -> Iterator[AppliedChange]:
        periods, at = self.observed.periods, plan.during.start
        start = periods[at]
        week_before = sums.positions(periods, Period(start.first - WEEK, start.first - 1, start.dated))
        week_after = sums.positions(periods, replace(start, last=max(start.last, start.first + WEEK - 1)))
        for change, was_set in plan.made.items():
            column = self.columns[change.key]
            again = np.flatnonzero(self.changed_in[at + 1 : week_after.stop, column])
            until_changed = slice(at, at + 1 + int(again[0])) if len(again) else week_after
            before, after = self._totals(week_before, column), self._totals(until_changed, column)
            yield AppliedChange(**vars(change), was_set=was_set, before=before, after=after)

    def _totals(self, kept: slice, column: int) -> Totals | None:
        periods = self.observed.periods[kept]
        if not (span := sums.extent(periods)) or self.broken[kept, column].any():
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


def make_report(
    history: History,
    settings: Settings,
    previous: Plan | None = None,
    *,
    span: Period | None = None,
    issued: Sequence[StoredPlan] = (),
    planned: Mapping[date, Settings] | None = None,
) -> Report | None:
    """The report on a span, by default the latest month or so. None if the span has no results.

    The latest plan, as `previous`, tells an ad that was rested from one that has stopped.
    """
    observed = sums.comparable(history, settings, previous)
    span = span or usual_span(observed.periods, settings)
    judged_until = previous.judged_until if previous else None
    by_period = sums.totals_by_period(history.results, settings, observed.periods, judged_until)
    if not (span and (totals := sums.total_of(by_period, span))):
        return None
    kept, earlier = sums.positions(observed.periods, span), _span_before(span)
    judged, so_far = as_judged(settings, history.results), sums.cut(observed, slice(kept.stop))
    inside = sums.cut(observed if judged is settings else sums.comparable(history, judged, previous), kept)
    verdict, gain = verdict_on(inside, settings), _gain_over_even(so_far, kept.start)
    past = PastPlans(so_far, settings, issued)
    own = [each for each in past.plans if each.stored.period.last >= span.first]
    followed = tuple(
        PlanFollowed(each.stored.period, bool(each.stored.applied_at), each.adherence, each.is_followed)
        for each in own
        if each.adherence is not None
    )
    results = sums.results_in(history.results, replace(inside.periods[0], last=inside.periods[-1].last))
    adjusted = sums.adjusted_successes(results, settings, previous)
    profit = float(adjusted @ margins(results, settings)) - totals.exposure
    broken_before, broken = (
        sums.broken_days(history.results, settings, previous, each) for each in (earlier, span)
    )

    winner = verdict.winner
    rows = _rows(results, inside.rows, settings, previous, _grades(inside, winner))
    rows.sort(key=lambda row: (ORDER.index(row.grade), row.name != winner, -(row.rate or 0), row.name))
    channels = _rows(results, rows_at(results.ads, Level.CHANNEL), settings, previous, {})
    channels.sort(key=lambda row: -row.exposure)
    return Report(
        settings=judged,
        headline=_headline(totals, settings, is_broken=bool(broken)),
        totals=totals,
        before=sums.total_of(by_period, earlier),
        periods=by_period[kept],
        rows=tuple(rows),
        gain=gain,
        gain_summary=_even_summary(gain, settings),
        verdict=verdict,
        gain_from_plans=past.gain(kept.start),
        gain_if_followed=_gain_if_followed(own),
        plans=followed,
        plans_summary=_plans_summary(followed) if own else say("report.no_plans"),
        periods_before=by_period[sums.positions(observed.periods, earlier)],
        channels=tuple(channels) if channels[1:] and any(ad.channel for ad in results.ads) else (),
        budget=_budget(history, settings, totals.period, past.plans, planned),
        has_broken_tracking=bool(broken_before or broken),
        adjusted_successes=float(adjusted.sum()) if settings.is_adjusted else None,
        notes=tuple(_notes(totals, joined(sorted(broken_before + broken)), judged_until, settings)),
        profit=profit if settings.plans_for_profit and not totals.exposure_alone else None,
    )


def _rows(
    results: Results, rows: Sequence[Row], settings: Settings, plan: Plan | None, grades: Mapping[str, Grade]
) -> list[ReportRow]:
    """The figures of those of the rows that have results."""
    row_of_ad, until, found = row_of_ads(rows), plan.judged_until if plan else None, []
    figures = sums.Sums(results, settings, row_of_ad[results.ad_index], len(rows), until).figures
    adjusted = np.bincount(row_of_ad, sums.adjusted_successes(results, settings, plan)).tolist()
    for row, its, caused in zip(rows, figures, adjusted, strict=True):
        if its.exposure or its.successes:
            multiplier = round(caused / its.successes, 6) if its.successes else 1.0
            grade = grades.get(row.key, Grade.UNDECIDED)
            found.append(
                ReportRow(key=row.key, name=row.name, grade=grade, multiplier=multiplier, **vars(its))
            )
    return found


def usual_span(periods: Sequence[Period], settings: Settings) -> Period | None:
    length = USUAL_LENGTHS[settings.cadence]
    return sums.extent([each for each in periods if each.last > periods[-1].last - length])


def _span_before(span: Period) -> Period:
    """The span to compare with: as many whole months for whole months, and else as many days or periods."""
    months = months_in(span) if span.dated else []
    if not months or sums.extent(months) != span or span.first <= 31 * len(months):
        return shifted(span, -1)
    earlier = months_in(Period(span.first - 31 * len(months), span.first - 1))[-len(months) :]
    return Period(earlier[0].first, span.first - 1)


def _budget(
    history: History,
    settings: Settings,
    span: Period,
    plans: Sequence[Checked],
    planned: Mapping[date, Settings] | None,
) -> ReportBudget | None:
    """The budget that the span is known to have had. One that is typed today says nothing of the past."""
    if settings.budget_is_guessed:
        return None
    if not (settings.monthly or settings.budget_is_total):
        is_recent = span.last >= history.results.periods[-1].last
        then = settings if is_recent else plans[-1].stored.outline.settings if plans else None
        if not then or then.monthly or then.budget_is_total or then.budget_is_guessed:
            return None
        return ReportBudget(then.budget, None)
    spend = daily_spend(history, settings)
    if settings.budget_is_total:
        return ReportBudget(settings.budget, window_on(span.last, spend, settings).period)
    without = [month.last for month in months_in(span) if not had_budget(month.start, settings, planned)]
    if (first := max(without, default=0) + 1) > span.last:
        return None
    days = Period(max(span.first, spend.first, first), min(span.last, month_of(spend.days.last).last))
    amount = 0.0
    for at, month in enumerate(months_in(days)):
        window = window_on(month.first, spend, settings)
        weights, start = weights_of(settings.day_weights, window.period), window.period.first
        inside = weights[max(days.first - start, 0) : max(days.last - start + 1, 0)]
        # What is carried over counts once, so only the first month has it.
        amount += (window.budget - (window.carried_over if at else 0)) * inside.sum() / (weights.sum() or 1)
    return ReportBudget(rounded(amount, settings), days)


def _plans_summary(asked: Sequence[PlanFollowed]) -> Text:
    if followed := sum(each.is_followed for each in asked):
        return say("report.followed", followed=number(followed), asked=number(len(asked)))
    return say("report.not_followed" if asked else "report.no_change")


def _gain_if_followed(plans: Sequence[Checked]) -> Gain | None:
    outlines = (each.stored.outline for each in plans)
    gains = [astuple(each.gain) for each in outlines if each.changes and each.gain]
    return Gain(*np.sum(gains, 0).tolist()) if gains and not any(each.is_followed for each in plans) else None


def _gain_over_even(so_far: Observed, since: int) -> Gain | None:
    seen = so_far.observations
    if seen.successes[since:].any() and can_judge(seen, np.ones_like(so_far.active)):
        return estimate_gain(seen, so_far.active, since)
    return None


def _grades(inside: Observed, winner: str | None) -> dict[str, Grade]:
    """By key, the rows that are clearly above or below the average."""
    compared = np.count_nonzero(inside.observations.exposure.sum(0))
    if compared < 2:
        return {}
    scores = scores_against_average(inside.observations, days_in_each(inside.periods))
    if compared == 2:
        # One is above their average only if it beats the other, which is the verdict's to say.
        scores = np.sign(scores) * CLEAR_SCORE * (winner is not None)
    return {
        row.key: Grade.LOSER if score <= -CLEAR_SCORE else Grade.WINNER
        for row, score in zip(inside.rows, scores.tolist(), strict=True)
        if abs(score) >= CLEAR_SCORE or row.name == winner
    }


def _headline(totals: Totals, settings: Settings, is_broken: bool) -> Text:
    used = phrases.roughly(totals.exposure, settings)
    won = _roughly_won(totals.successes, settings)
    if is_broken:
        return say("report.in_doubt", used=used, won=won)
    if totals.exposure_alone or totals.successes_alone:
        code = "brought_at_least" if totals.exposure_alone else "brought_on_at_least"
        return say(f"report.{code}", used=used, won=won)
    if not totals.rate:
        return say("report.brought_none", used=used, metric=str(settings.success))
    if settings.goal.is_cost:
        price, one = (
            messages.money(round(1 / totals.rate, 2), settings.currency),
            settings.success.removesuffix("s"),
        )
        return say("report.brought_at_cost", used=used, won=won, price=price, one=one)
    return say("report.brought", used=used, won=won, performance=phrases.performance(totals.rate, settings))


def _notes(
    totals: Totals, broken: list[Period], judged_until: int | None, settings: Settings
) -> Iterator[Text]:
    waiting = None
    if judged_until is not None and judged_until < totals.period.last:
        waiting = replace(totals.period, first=max(judged_until + 1, totals.period.first))
        yield say("report.not_judged", days=formats.period(waiting), metric=str(settings.success))
    elif totals.exposure_alone:
        used = phrases.roughly(totals.exposure_alone, settings)
        yield say("report.blank_successes", metric=str(settings.success), used=used)
    if totals.successes_alone and not waiting:
        won = phrases.quantity(totals.successes_alone, settings.success, settings)
        yield say("report.blank_exposure", metric=settings.goal.cost.value, won=won)
    if broken:
        yield say("report.set_aside", days=phrases.listed([formats.period(each) for each in broken]))


def _even_summary(gain: Gain | None, settings: Settings) -> Text:
    if gain is None:
        return say("report.nothing_to_compare")
    if gain.low == gain.high == 0:
        return say("report.even")
    if gain.low <= 0 <= gain.high:
        return say("report.near_even")
    amount = _roughly_won(abs(gain.estimate), settings)
    return say("report.above_even" if gain.low > 0 else "report.below_even", amount=amount)


def _roughly_won(successes: float, settings: Settings) -> Text | Figure:
    return phrases.quantity(round(successes) if successes >= 10 else successes, settings.success, settings)
