"""A campaign at a glance: its summary, and what to do about it."""

from dataclasses import replace
from datetime import date

import numpy as np

from app import formats
from app.features.budgets.service.pacing import pacing_on
from app.planner.calendar import overdue, shifted
from app.planner.pacing import WEEK
from app.planner.phrases import roughly
from app.planner.sums import joined, results_in, rolling, total_of, totals_by_period
from app.records.messages import Text, code_of, say
from app.records.overview import Action, PaceStatus, Summary, Task
from app.records.plans import TRACKING_ALERTS, Plan
from app.records.reports import Totals
from app.records.results import History, Period
from app.records.settings import Settings

SERIES_PERIODS = 28
MOST_ALERTS = 10


def summarise(history: History, plan: Plan, settings: Settings) -> Summary:
    results = history.results
    periods = joined(results.periods)[-SERIES_PERIODS - WEEK :]
    each: tuple[Totals, ...] = ()
    recent = before = None
    if periods:
        latest = results_in(results, replace(periods[0], last=periods[-1].last))
        each = totals_by_period(latest, settings.goal, periods)
        length = WEEK if periods[-1].dated else 1
        recent = total_of(each, replace(periods[-1], first=periods[-1].last - length + 1))
        before = total_of(each, shifted(recent.period, -1)) if recent else None
    paced = pacing_on(plan.period.first, history, settings) if plan.period.dated else None
    won, days = rolling(np.array([(part.successes, part.length) for part in each]).reshape(-1, 2), periods).T
    return Summary(
        latest=periods[-1] if periods else None,
        recent=recent,
        before=before,
        series=tuple((won / days)[-SERIES_PERIODS:].tolist()),
        pacing=paced[0] if paced else None,
        changes=len(plan.changes),
        problem="" if plan.budget_jumped else plan.problem,
        alerts=tuple(
            sorted(plan.alerts, key=lambda alert: code_of(alert) not in TRACKING_ALERTS)[:MOST_ALERTS]
        ),
        has_tracking_alert=plan.has_tracking_alert,
    )


def tasks_for(
    summary: Summary, settings: Settings, planned: Period, headline: Text, is_applied: bool, today: date
) -> list[Task]:
    """What there is to do, the most urgent first. A campaign that has ended asks for nothing."""
    if settings.end_date and settings.end_date < today and planned.first > settings.end_date.toordinal():
        return []
    missing = overdue(planned, today)
    is_waiting = summary.changes > 0 and not (is_applied or missing)
    causes = {
        Action.CHECK_TRACKING: summary.has_tracking_alert and summary.alerts[0],
        Action.FIX_PLAN: summary.problem,
        Action.ADD_RESULTS: (missing and say("overview.missing", period=formats.period(missing)))
        if summary.latest
        else say("overview.no_results"),
        Action.CHECK_PACING: not is_waiting and _off_pace(summary, settings),
        Action.APPLY_PLAN: is_waiting and headline,
    }
    return [Task(action, cause) for action, cause in causes.items() if cause]


def _off_pace(summary: Summary, settings: Settings) -> Text:
    """A daily budget may have changed during the month, so only a monthly or total one can be missed."""
    pacing = summary.pacing
    if not (
        pacing
        and pacing.projected
        and pacing.budget is not None
        and (settings.monthly or settings.budget_is_total)
    ):
        return ""
    if pacing.status not in (PaceStatus.OVER, PaceStatus.UNDER):
        return ""
    return say(
        f"overview.{pacing.status}",
        miss=roughly(abs(pacing.projected.estimate - float(pacing.budget)), settings),
        end=formats.day(pacing.period.end),
    )
