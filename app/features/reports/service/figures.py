"""What a campaign spent, brought and gained in a span of periods."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from datetime import date

import numpy as np

from app import formats
from app.engine.comparison import estimate_gain
from app.engine.verdict import can_judge, scores_against_average
from app.features.ads.service.verdicts import as_judged, days_in_each, verdict_on
from app.features.reports.service.track_record import Checked, PastPlans
from app.planner import phrases, sums
from app.planner.amounts import rounded
from app.planner.calendar import shifted, weights_of
from app.planner.observing import Observed
from app.planner.pacing import daily_spend, had_budget, month_of, months_in, window_on
from app.planner.rows import Row, margins, row_of_ads, rows_at, subjects_of
from app.records.ads import Level
from app.records.messages import Figure, Text, money, number, say
from app.records.plans import Plan
from app.records.reports import Gain, Grade, PlanFollowed, Report, ReportBudget, ReportRow, Totals
from app.records.results import History, Period, Results
from app.records.settings import Cadence, Settings
from app.store.campaigns import Campaign
from app.store.plans import StoredPlan, previous_plan, settings_by_month, standing_plans
from app.store.results import history_of, load_results

USUAL_LENGTHS = {Cadence.DAY: 30, Cadence.WEEK: 28, Cadence.NUMBER: 10}
NOTABLE = 0.05  # of a span's spend or successes: broken tracking in less does not put its totals in doubt
PLANS_BEFORE = 180  # days before the span, in which a change that still stands may have been made
CLEAR_SCORE = 1.96  # 97.5% sure, on rates that already allow for luck


def report_of(campaign: Campaign, span: Period | None) -> Report | None:
    results, settings = load_results(campaign), campaign.settings
    history = history_of(
        campaign, results, span or sums.extent(results.periods[-USUAL_LENGTHS[settings.cadence] :])
    )
    shown = span or sums.extent(results.periods[-1:])
    issued = standing_plans(campaign, replace(shown, first=shown.first - PLANS_BEFORE)) if shown else []
    planned = settings_by_month(campaign) if settings.monthly else None
    return make_report(history, settings, previous_plan(campaign), span=span, issued=issued, planned=planned)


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
    span = span or _usual_span(observed.periods, settings)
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
        broken_days(history.results, settings, previous, each) for each in (earlier, span)
    )

    def summed(rows: Sequence[Row], grades: Mapping[str, Grade]) -> Iterator[ReportRow]:
        """Those of the rows that have results."""
        row_of_ad = row_of_ads(rows)
        figures = sums.summed(results, settings, row_of_ad[results.ad_index], len(rows), judged_until).figures
        for row, its, caused in zip(rows, figures, np.bincount(row_of_ad, adjusted).tolist(), strict=True):
            if its.exposure or its.successes:
                multiplier = round(caused / its.successes, 6) if its.successes else 1.0
                grade = grades.get(row.key, Grade.UNDECIDED)
                yield ReportRow(key=row.key, name=row.name, grade=grade, multiplier=multiplier, **vars(its))

    def rank(row: ReportRow) -> tuple[object, ...]:
        return list(Grade).index(row.grade), row.name != verdict.winner, -(row.rate or 0), row.name

    channels = sorted(summed(rows_at(results.ads, Level.CHANNEL), {}), key=lambda row: -row.exposure)
    return Report(
        settings=judged,
        headline=_headline(totals, settings, is_broken=bool(broken)),
        totals=totals,
        before=sums.total_of(by_period, earlier),
        periods=by_period[kept],
        rows=tuple(sorted(summed(inside.rows, _grades(inside, verdict.winner)), key=rank)),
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
        notes=tuple(_notes(totals, sums.joined(sorted(broken_before + broken)), judged_until, settings)),
        profit=profit if settings.plans_for_profit and not totals.exposure_alone else None,
    )


def broken_days(results: Results, settings: Settings, plan: Plan | None, span: Period) -> list[Period]:
    """The days that the plan set aside as broken tracking, if they hold a notable part of the span."""
    if not (marks := [mark for mark in plan.set_aside if mark.period.overlaps(span)] if plan else []):
        return []
    results = sums.results_in(results, span)
    (first, last), is_broken = results.bounds(), np.zeros(len(results), bool)
    for mark, row in zip(marks, subjects_of(results, marks), strict=True):
        is_its = np.isin(results.ad_index, row.members) if row else not mark.key
        is_broken |= is_its & (first <= mark.period.last) & (mark.period.first <= last)
    columns = (np.nan_to_num(results.column(metric)) for metric in (settings.goal.cost, settings.success))
    is_notable = any(column[is_broken].sum() > NOTABLE * column.sum() for column in columns)
    return sums.joined(sorted(mark.period for mark in marks)) if is_notable else []


def _usual_span(periods: Sequence[Period], settings: Settings) -> Period | None:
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
        price, one = money(round(1 / totals.rate, 2), settings.currency), settings.success.removesuffix("s")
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
