"""A campaign at a glance, and what its results and its plan give somebody to do. Each change stores one."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from app.planner.calendar import WEEK, shifted
from app.planner.phrases import listed, roughly
from app.planner.projection import pacing_on
from app.planner.sums import (
    adjusted_successes,
    broken_days,
    joined,
    results_in,
    rolling,
    total_of,
    totals_by_period,
)
from app.records.ads import PER_DOLLAR, Status
from app.records.messages import code_of, count, say
from app.records.plans import TRACKING_ALERTS, Plan
from app.records.reports import Action, Pacing, Summary, Task, Totals
from app.records.results import History, Metric, Results
from app.records.settings import Settings

SERIES_PERIODS = 28
MOST_ALERTS = 10
WORTH_A_VISIT = 0.03  # of the plan's budget
WORTH_A_RISK = 0.1  # the same, for a plan that may as well lose as gain
NEVER_LITTLE = 50  # dollars a day, however large the budget
NEW_TOTAL = 0.05  # of the plan's budget: a change in spend that needs making, whatever the split is worth
# Spend that should have brought this many results brings none by chance less than once in a hundred.
OVERDUE_RESULTS = 5


def summarise(history: History, plan: Plan, settings: Settings) -> Summary:
    """Sum up the latest results and the plan. Days whose leads nobody has judged yet are left out."""
    results, reported, until = history.results, joined(history.results.periods), plan.judged_until
    periods = [each for each in reported if until is None or each.last <= until][-SERIES_PERIODS - WEEK :]
    each: tuple[Totals, ...] = ()
    recent = before = adjusted_rate = None
    if periods:
        results = results_in(results, replace(periods[0], last=periods[-1].last))
        each = totals_by_period(results, settings, periods)
        length = WEEK if periods[-1].dated else 1
        recent = total_of(each, replace(periods[-1], first=periods[-1].last - length + 1))
    daily_spend = float(plan.budget) / plan.period.length if settings.goal.is_money else 0.0
    if recent:
        before, results = total_of(each, shifted(recent.period, -1)), results_in(results, recent.period)
        daily_spend = (recent.spend or 0) / recent.length
    if recent and recent.rate and settings.is_adjusted:
        caused = float(adjusted_successes(results, settings, plan).sum())
        adjusted_rate = recent.rate * caused / recent.successes
    paced = pacing_on(plan.period.first, history, settings) if plan.period.dated else None
    pacing = paced[0] if paced else None
    won, days = rolling(np.array([(part.successes, part.length) for part in each]).reshape(-1, 2), periods).T
    alerts = sorted(plan.alerts, key=lambda alert: code_of(alert) not in TRACKING_ALERTS)
    findings = [*_ads_to_pause(results, plan, recent)] if recent else []
    if plan.has_tracking_alert:
        findings.append(Task(Action.CHECK_TRACKING, alerts[0], WEEK * daily_spend))
    elif recent and settings.goal.is_money and (plan.rows or not settings.outcome):
        findings += _spend_without_results(each, recent, plan, daily_spend)
    if plan.problem and not plan.budget_jumped:
        findings.append(Task(Action.FIX_PLAN, plan.problem, daily_spend))
    compared = [part.period for part in (recent, before) if part]
    return Summary(
        latest=reported[-1] if reported else None,
        recent=recent,
        before=before,
        adjusted_rate=adjusted_rate,
        series=tuple((won / days)[-SERIES_PERIODS:].tolist()),
        pacing=pacing,
        alerts=tuple(alerts[:MOST_ALERTS]),
        daily_spend=daily_spend,
        findings=tuple(findings),
        plan_task=_plan_task(plan, daily_spend, pacing),
        has_broken_tracking=any(broken_days(history.results, settings, plan, span) for span in compared),
    )


def _plan_task(plan: Plan, daily_spend: float, pacing: Pacing | None) -> Task | None:
    """Ask for the plan to be applied if it is worth enough, or if a limit or a new total calls for it."""
    if not (plan.changes and plan.forecast):
        return None
    budget, total_change = float(plan.budget), abs(float(sum(row.change for row in plan.changes)))
    if plan.spend is not None and plan.spend_now is not None:
        total_change = abs(plan.spend - plan.spend_now)
    moved = float(sum(abs(row.change) for row in plan.changes))
    has_new_total = total_change > NEW_TOTAL * budget
    worth = max(min(plan.worth, moved), total_change if has_new_total else 0)
    a_day = worth / plan.period.length if plan.settings.goal.is_money else worth / budget * daily_spend
    # A test moves budget to learn, and the classic methods make no claim about what a move is worth.
    is_priced = plan.settings.takes_small_steps and not any(row.limit for row in plan.changes)
    may_lose = plan.gain and plan.gain.low < 0 < plan.gain.high
    is_little = worth < (WORTH_A_RISK if may_lose else WORTH_A_VISIT) * budget and not has_new_total
    if is_priced and is_little and a_day < NEVER_LITTLE * PER_DOLLAR.get(plan.settings.currency, 1):
        return None
    # A total that steers a month to its budget stands only until that month ends.
    days = min(pacing.days_left, WEEK) if pacing and plan.pacing and has_new_total else WEEK
    return Task(Action.APPLY_PLAN, plan.headline, days * a_day)


def _spend_without_results(
    each: tuple[Totals, ...], recent: Totals, plan: Plan, daily_spend: float
) -> Iterator[Task]:
    """Flag spend that brings nothing: the whole campaign's, or else that of rows which the plan keeps."""
    settings = plan.settings
    cost = float(settings.target) if settings.target and settings.goal.is_cost else 0.0
    since = max((at + 1 for at, part in enumerate(each) if part.successes or part.exposure_alone), default=0)
    spent, length = sum(part.exposure for part in each[since:]), sum(part.length for part in each[since:])
    if since and settings.goal.is_cost:
        cost = sum(part.exposure for part in each[:since]) / (sum(part.successes for part in each) or 1)
    noun = "day" if recent.period.dated else "period"
    if spent and (spent >= OVERDUE_RESULTS * cost if cost else length >= WEEK):
        metric, days = str(settings.success), count(length, noun)
        cause = say("overview.barren", spent=roughly(spent, settings), metric=metric, days=days)
        yield Task(Action.CHECK_SPEND, cause, WEEK * daily_spend)
        return
    totals = {row.key: row.recent.totals for row in plan.rows if row.recent and row.forecast.high}
    counted = str(Metric.CONVERSIONS if settings.success.is_money else settings.success)
    used, won = (sum(its.get(name, 0) for its in totals.values()) for name in (Metric.SPEND, counted))
    enough = OVERDUE_RESULTS * used / won if won else inf
    empty = {
        key for key, its in totals.items() if its.get(counted) == 0 and its.get(Metric.SPEND, 0) >= enough
    }
    barren = [row for row in plan.rows if row.key in empty and row.amount and (row.holds or row.change > 0)]
    if barren and plan.recent_period:
        wasted = roughly(sum(totals[row.key][Metric.SPEND] for row in barren), settings)
        names, days = listed([row.name for row in barren]), count(plan.recent_period.length, noun)
        cause = say("overview.barren_rows", names=names, spent=wasted, metric=counted, days=days)
        a_day = float(sum(row.amount for row in barren)) / plan.period.length
        yield Task(Action.CHECK_SPEND, cause, WEEK * a_day)


def _ads_to_pause(results: Results, plan: Plan, recent: Totals) -> Iterator[Task]:
    """Flag the ads to pause. The stake is what they spent in `results` beyond their successes' usual cost."""
    advised = (each for row in plan.rows for each in row.ads if each.running and not each.run)
    if ads := {each.ad.id: each.ad.name for each in advised if each.ad.status is not Status.PAUSED}:
        theirs = np.array([ad.id in ads for ad in results.ads])[results.ad_index]
        spent = float(np.nansum(results.column(Metric.SPEND)[theirs]))
        won = float(np.nansum(results.column(plan.settings.success)[theirs]))
        wasted = max(spent - won * (recent.spend or 0) / (recent.successes or 1), 0)
        cause = say("overview.pause", ads=count(len(ads), "ad"), names=listed(list(ads.values())))
        yield Task(Action.PAUSE_ADS, cause, WEEK * wasted / recent.length)
