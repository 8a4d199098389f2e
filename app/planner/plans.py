"""From a campaign's history to its plan: observe, fit, allocate under the limits, explain."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

import numpy as np

from app.engine.assessment import RANGE_SDS
from app.planner import alerts
from app.planner.activity import State
from app.planner.allocating import Allocated, allocate, propose
from app.planner.amounts import rounded
from app.planner.calendar import WEEK
from app.planner.estimates import ENGINE_VERSION, Estimates, Fitted, fit
from app.planner.explaining import explained_rows, headline_of, outlook_of
from app.planner.observing import Observed, observe
from app.planner.pacing import pace_of
from app.planner.phrases import noun_for
from app.planner.rows import FINEST_FIRST, rows_at
from app.planner.sums import extent
from app.records.messages import say
from app.records.plans import Plan, PlanRow, Range, Subtotal
from app.records.results import History, Period
from app.records.settings import Bound, Limit, Settings

NOTICEABLY_UNSPENT = 0.03  # of the budget: spend is always a little off


def make_plan(
    history: History, settings: Settings, previous: Plan | None = None, first_period: Period | None = None
) -> Plan:
    """The plan for the period after the latest, or for `first_period` if there are no results yet."""
    return plan_from(observe(history, settings, previous), settings, first_period)


def plan_from(
    observed: Observed, settings: Settings, first_period: Period | None = None, fitted: Fitted | None = None
) -> Plan:
    """Plan from results that have been observed, and perhaps fitted. One fit serves any budget or limits."""
    pace = pace_of(observed, settings, first_period)
    observed, locked = _under_test(observed, pace.period, settings)
    if pace.problem or not observed.active.any():
        problem = pace.problem or say("problem.none_running" if observed.rows else "problem.no_ads")
        empty = Plan(pace.period, settings, ENGINE_VERSION, pace.budget, say("headline.nothing"), (), None)
        return replace(empty, problem=problem, alerts=pace.alerts)
    estimates = Estimates(observed, fitted or fit(observed, settings), pace, locked)
    return replace(explained_plan(estimates), settings=settings)


def _under_test(observed: Observed, period: Period, settings: Settings) -> tuple[Observed, Settings]:
    """Lock the rows of a running holdout test, so that the others are planned without them."""
    if not (settings.holdouts and period.dated):
        return observed, settings
    test, day = settings.holdouts[-1], period.start
    amounts = observed.amounts_in(test) * period.length * (not test.is_off(day))
    is_held = ~np.isnan(amounts)
    if not test.start <= day < test.end:
        # A test that was stopped in a week off still switches its rows back on.
        is_held &= (observed.now == 0) & (0 <= (day - test.end).days < WEEK)
    held = {observed.rows[at]: rounded(amounts[at], settings) for at in np.flatnonzero(is_held)}
    keys = {key for row in held for key in row.keys}
    limits = [each for each in settings.limits if each.key not in keys]
    limits += [Limit(row.level, row.key, Bound.LOCK, amount) for row, amount in held.items()]
    states = tuple(
        State.ACTIVE if row in held else state
        for row, state in zip(observed.rows, observed.states, strict=True)
    )
    held_out = np.where(is_held, amounts, np.nan)
    observed = replace(observed, active=observed.active | is_held, states=states, held_out=held_out)
    return observed, replace(settings, limits=tuple(limits))


def explained_plan(estimates: Estimates) -> Plan:
    """Allocate the budget, and say what to expect of that and why."""
    observed, settings, pace = estimates.observed, estimates.settings, estimates.pace
    allocated, set_aside = allocate(estimates), alerts.set_aside_runs(estimates)
    compared = allocated.amounts * observed.comparable
    forecast = estimates.response.forecast(compared) if estimates.tested.any() else None
    rows = tuple(explained_rows(estimates, allocated, forecast, set_aside))
    plan = Plan(
        period=pace.period,
        settings=settings,
        engine_version=ENGINE_VERSION,
        budget=pace.budget,
        headline="",
        rows=rows,
        forecast=Range(*map(float, vars(forecast.total).values())) if forecast else None,
        limits_cost=_limits_cost(estimates, allocated) if forecast else 0.0,
        problem=allocated.problem,
        budget_jumped=allocated.budget_jumped,
        learned=tuple(alerts.lessons(estimates.learned, noun_for(rows), settings)),
        subtotals=tuple(_subtotals(rows)),
        pacing=pace.note,
        unspent=_unspent(compared.sum(), (forecast.spend if forecast else compared).sum(), settings),
        suggested_budget=alerts.suggested_budget(estimates),
        recent_period=extent(observed.periods[estimates.lately]),
        series_periods=observed.periods[estimates.series],
        set_aside=set_aside,
    )
    plan = _with_gain(plan, estimates, allocated) if forecast else plan
    told = tuple(alerts.alerts_for(plan, estimates, allocated))
    return replace(plan, headline=headline_of(plan), outlook=outlook_of(plan), alerts=told)


def _with_gain(plan: Plan, estimates: Estimates, allocated: Allocated) -> Plan:
    """Add what the plan spends, and what it gains over changing nothing."""
    observed, comparable = estimates.observed, estimates.observed.comparable
    spends, successes = estimates.added_by(allocated.obeyed)
    more = float(spends.sum())
    if observed.amounts.is_stepped.any():  # the gain of the whole step is no longer to be had
        more = float(sum(row.change for row in plan.changes))
    elif estimates.now.any():
        adjusted = estimates.model.adjusted() if estimates.model else estimates.response
        mean, sd = adjusted.difference(allocated.obeyed * comparable, estimates.now * comparable)
        if (worth := observed.worth) and worth.belief:
            sd = (sd**2 + worth.belief.variance_of(successes * worth.is_learned)) ** 0.5
        plan = replace(plan, gain=Range(mean, mean - RANGE_SDS * sd, mean + RANGE_SDS * sd))
    spend = sum(row.expected_spend or 0 for row in plan.rows)
    return replace(plan, spend=spend, spend_now=max(spend - more, 0)) if plan.settings.goal.is_money else plan


def _unspent(given: float, spent: float, settings: Settings) -> Decimal:
    return rounded(given - spent if given - spent > NOTICEABLY_UNSPENT * given else 0.0, settings)


def _limits_cost(estimates: Estimates, allocated: Allocated) -> float:
    """Estimate the successes that the limits give up. One that only curbs exploring costs nothing today."""
    if not any(allocated.set_by):
        return 0.0
    amounts = np.array([propose(estimates)[0], allocated.shares * float(estimates.pace.budget)])
    free, limited = estimates.response.means(amounts)[1]
    return max(float((free - limited) @ estimates.observed.comparable), 0.0)


def _subtotals(rows: tuple[PlanRow, ...]) -> Iterator[Subtotal]:
    """Add up the rows at each wider level that divides them further, for parents that have several."""
    shown = [row for row in rows if row.active or row.now]
    parts_above = 1
    for wider in reversed(FINEST_FIRST[1 + min(FINEST_FIRST.index(row.level) for row in rows) :]):
        parents = [parent for parent in rows_at([row.ad for row in shown], wider) if parent.level is wider]
        for parent in parents if len(parents) > parts_above else ():
            if len(inside := [shown[at] for at in parent.members]) > 1:
                now = sum((row.now for row in inside), Decimal(0))
                amount = sum((row.amount for row in inside), Decimal(0))
                yield Subtotal(wider, parent.key, parent.name, now, amount, sum(row.share for row in inside))
        parts_above = max(parts_above, len(parents))
