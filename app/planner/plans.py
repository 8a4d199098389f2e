"""From a campaign's history to its plan: observe, fit, allocate under the limits, explain."""

from dataclasses import replace
from decimal import Decimal

from app.engine.money import Forecast
from app.planner import alerts, recent, tracking
from app.planner.alerts import lessons, target_alerts
from app.planner.allocating import Allocated, allocate_budget, propose
from app.planner.estimates import ENGINE_VERSION, Estimates, Fitted, estimate, fit
from app.planner.explaining import explained_rows, subtotals_of
from app.planner.gains import gains_of
from app.planner.headline import headline_of, outlook_of
from app.planner.observing import Observed, observe
from app.planner.pacing import pace, with_lifetime_amounts
from app.planner.phrases import noun_for
from app.planner.units import rounded
from app.records.messages import Text, say
from app.records.plans import Plan, Range
from app.records.results import History, Period, Results
from app.records.settings import Settings

NOTICEABLY_UNSPENT = 0.03  # of the budget: spend is always a little off


def make_plan(
    history: History, settings: Settings, previous: Plan | None = None, first_period: Period | None = None
) -> Plan:
    """The plan for the period after the latest, or for `first_period` if there are no results yet."""
    observed = observe(history, settings, previous)
    return plan_for(history.results, observed, fit(observed, settings), settings, previous, first_period)


def plan_for(
    results: Results,
    observed: Observed,
    fitted: Fitted,
    settings: Settings,
    previous: Plan | None = None,
    first_period: Period | None = None,
) -> Plan:
    """The same, from a fit that is already at hand. One fit serves any budget, limits and target."""
    paced = pace(results, observed, settings, first_period, previous)
    if problem := paced.problem or _nobody_to_fund(observed):
        nothing = say("headline.nothing")
        return Plan(
            paced.period,
            settings,
            ENGINE_VERSION,
            paced.budget,
            nothing,
            (),
            None,
            0.0,
            problem,
            paced.alerts,
        )
    return plan_from(estimate(results, observed, fitted, paced, settings), settings, previous)


def plan_from(estimates: Estimates, settings: Settings, previous: Plan | None = None) -> Plan:
    """Allocate and explain."""
    allocated, observed = allocate_budget(estimates, settings), estimates.observed
    compared = allocated.amounts * observed.comparable
    forecast = estimates.response.forecast(compared) if estimates.tested.any() else None
    set_aside = tracking.set_aside_runs(estimates, settings)
    gains = gains_of(estimates, allocated, settings)
    has_spend = forecast is not None and settings.goal.is_money
    rows = tuple(explained_rows(estimates, allocated, gains, forecast, set_aside, settings))
    rows = with_lifetime_amounts(rows, observed, estimates.pace.period, settings)
    plan = Plan(
        period=estimates.pace.period,
        settings=settings,
        engine_version=ENGINE_VERSION,
        budget=estimates.pace.budget,
        headline="",
        rows=rows,
        forecast=_total(forecast) if forecast else None,
        limits_cost=_limits_cost(estimates, allocated) if forecast else 0.0,
        problem=allocated.problem,
        budget_jumped=allocated.budget_jumped,
        learned=(
            *lessons(estimates.learned, noun_for(rows), settings),
            *tracking.set_aside_lessons(estimates, set_aside),
        ),
        subtotals=tuple(subtotals_of(rows)),
        pacing=estimates.pace.note,
        unspent=_unspent(compared.sum(), forecast, settings),
        suggested_budget=alerts.suggested_budget(observed, estimates.pace.period, settings),
        recent_period=recent.recent_period(estimates),
        series_periods=recent.series_periods(estimates),
        set_aside=set_aside,
        gain=gains.total if forecast and estimates.now.any() else None,
        spend=gains.spend if has_spend else None,
        spend_now=gains.spend_now if has_spend else None,
    )
    most_urgent_first = (
        *tracking.tracking_alerts(estimates, settings),
        *alerts.budget_alerts(estimates, plan),
        *estimates.pace.alerts,
        *allocated.unapplied,
        *target_alerts(estimates, allocated.amounts, settings),
        *alerts.result_alerts(estimates, plan, previous),
    )
    return replace(plan, headline=headline_of(plan), outlook=outlook_of(plan), alerts=most_urgent_first)


def _nobody_to_fund(observed: Observed) -> Text:
    if not observed.rows:
        return say("problem.no_ads")
    return "" if observed.active.any() else say("problem.none_running")


def _total(forecast: Forecast) -> Range:
    return Range(float(forecast.total.estimate), float(forecast.total.low), float(forecast.total.high))


def _unspent(given: float, forecast: Forecast | None, settings: Settings) -> Decimal:
    unspent = given - forecast.spend.sum() if forecast else 0.0
    return rounded(unspent if unspent > NOTICEABLY_UNSPENT * given else 0.0, settings)


def _limits_cost(estimates: Estimates, allocated: Allocated) -> float:
    """Never below zero: a limit that curbs exploring gains next period only by losing later."""
    if not any(allocated.set_by):
        return 0.0
    free, limited = propose(estimates, {}).amounts, allocated.shares * float(estimates.pace.budget)
    lost = (estimates.response.mean(free) - estimates.response.mean(limited)) @ estimates.observed.comparable
    return max(float(lost), 0.0)
