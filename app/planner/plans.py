"""From a campaign's history to its plan: observe, fit, allocate under the limits, explain."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from app.engine.money import Forecast
from app.planner import alerts, recent
from app.planner.activity import State
from app.planner.alerts import lessons, target_alerts
from app.planner.allocating import Allocated, allocate_budget, propose
from app.planner.estimates import ENGINE_VERSION, Estimates, Fitted, estimate, fit, gains_of
from app.planner.explaining import explained_rows, subtotals_of
from app.planner.headline import headline_of, outlook_of
from app.planner.holdouts import under_test, with_test_explained
from app.planner.limits import constraints_on
from app.planner.observing import Observed, observe
from app.planner.pacing import pace, with_lifetime_amounts
from app.planner.phrases import noun_for
from app.planner.rounding import rounded, to_units
from app.records.messages import Text, say
from app.records.plans import Label, Plan, PlanRow, Range
from app.records.results import History, Period, Results
from app.records.settings import Settings

SAME_STEP = Decimal("0.03")  # of what was set: not worth a second edit in one period
SPEND_OVER = 0.02  # of what rows are only seen to spend: by so much it may pass the budget unremarked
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
    observed, locked = under_test(observed, paced.period, settings)
    if problem := paced.problem or _nobody_to_fund(observed):
        empty = Plan(paced.period, settings, ENGINE_VERSION, paced.budget, say("headline.nothing"), (), None)
        return replace(empty, problem=problem, alerts=paced.alerts)
    estimates = estimate(results, observed, fitted, paced, locked)
    return with_test_explained(plan_from(estimates, locked, previous), observed, settings)


def plan_from(estimates: Estimates, settings: Settings, previous: Plan | None = None) -> Plan:
    """Allocate and explain."""
    allocated, observed = allocate_budget(estimates, settings), estimates.observed
    compared = allocated.amounts * observed.comparable
    forecast = estimates.response.forecast(compared) if estimates.tested.any() else None
    set_aside = alerts.set_aside_runs(estimates, settings)
    gains = gains_of(estimates, allocated.amounts, allocated.proposal.moves, settings)
    rows = tuple(explained_rows(estimates, allocated, gains, forecast, set_aside, settings))
    rows = _safe_to_obey(_from_what_is_set(rows, estimates, settings), estimates, settings)
    # A looser target needs the budget that a cut would take.
    rows = tuple(row if row.holds else replace(row, bid_target=None) for row in rows)
    rows = with_lifetime_amounts(rows, observed, estimates.pace.period, settings)
    spend = sum(row.expected_spend or 0 for row in rows) if forecast and settings.goal.is_money else None
    plan = Plan(
        period=estimates.pace.period,
        settings=settings,
        engine_version=ENGINE_VERSION,
        budget=estimates.pace.budget,
        headline="",
        rows=rows,
        forecast=_total(forecast) if forecast else None,
        limits_cost=_limits_cost(estimates, allocated, settings) if forecast else 0.0,
        problem=allocated.problem,
        budget_jumped=allocated.budget_jumped,
        learned=(
            *lessons(estimates.learned, noun_for(rows), settings),
            *alerts.set_aside_lessons(estimates, set_aside),
        ),
        subtotals=tuple(subtotals_of(rows)),
        pacing=estimates.pace.note,
        unspent=_unspent(compared.sum(), forecast, settings),
        suggested_budget=alerts.suggested_budget(observed, estimates.pace.period, settings),
        recent_period=recent.recent_period(estimates),
        series_periods=recent.series_periods(estimates),
        set_aside=set_aside,
        gain=gains.total if forecast and estimates.now.any() else None,
        spend=spend,
        spend_now=None if spend is None else max(spend - gains.more_spend, 0),
    )
    if observed.amounts.is_stepped.any():
        plan = _with_what_is_left(plan)
    most_urgent_first = (
        *alerts.tracking_alerts(estimates, settings, previous),
        *alerts.setting_alerts(settings),
        *alerts.budget_alerts(estimates, plan),
        *estimates.pace.alerts,
        *allocated.unapplied,
        *target_alerts(estimates, allocated.amounts, settings),
        *alerts.result_alerts(estimates, plan, previous),
    )
    return replace(plan, headline=headline_of(plan), outlook=outlook_of(plan), alerts=most_urgent_first)


def _from_what_is_set(
    rows: Sequence[PlanRow], estimates: Estimates, settings: Settings
) -> tuple[PlanRow, ...]:
    """A plan takes one step from where its period began, but shows its changes from what is set now."""
    amounts, days = estimates.observed.amounts, estimates.pace.period.length
    shown = []
    for at, row in enumerate(rows):
        if amounts.is_stepped[at] and estimates.observed.states[at] not in (State.OFF, State.ENDED):
            row = _changed_from(
                replace(row, basis=amounts.bases[at]), rounded(amounts.now[at] * days, settings)
            )
        shown.append(row)
    return tuple(shown)


def _changed_from(row: PlanRow, now: Decimal) -> PlanRow:
    if row.holds and now == row.now:
        return row
    change = row.amount - now
    if abs(change) <= SAME_STEP * now:
        label = Label.HOLD if row.label in (Label.SCALE, Label.REDUCE) else row.label
        reason = say("why.already_set") if row.change and row.active and not row.limit else row.reason
        return replace(row, now=now, holds=True, label=label, reason=reason, worth=0.0)
    if not row.amount or (change * row.change > 0 and not row.holds):
        return replace(row, now=now, holds=False)
    return _as_change(replace(row, now=now), say("why.stepped_too_far"))


def _as_change(row: PlanRow, reason: Text) -> PlanRow:
    label = Label.SCALE if row.change > 0 else Label.REDUCE
    reason = say("why.limit_sets", limit=row.limit) if row.limit else reason
    return replace(row, holds=False, label=label, reason=reason, worth=0.0)


def _safe_to_obey(rows: tuple[PlanRow, ...], estimates: Estimates, settings: Settings) -> tuple[PlanRow, ...]:
    """A small difference is no change, unless leaving it would break a limit or overrun the budget."""
    at = [at for at, row in enumerate(rows) if row.active]
    planned = np.array([to_units(rows[each].amount, settings) for each in at])
    obeyed = np.array([to_units(rows[each].now, settings) for each in at])
    obeyed = np.where([rows[each].holds for each in at], obeyed, planned)
    if (obeyed == planned).all():
        return rows
    results, total = estimates.results, to_units(estimates.pace.budget, settings)
    open_rows = [estimates.observed.rows[each] for each in at]
    limits = constraints_on(results.ads, open_rows, settings, total, results.holders).constraints
    leeway = SPEND_OVER * (obeyed @ ~estimates.observed.is_set[at])
    while (obeyed != planned).any():
        broken = [each.ads for each in limits if not each.low <= obeyed[list(each.ads)].sum() <= each.high]
        wrong = [row for inside in broken for row in inside if obeyed[row] != planned[row]]
        if not wrong and obeyed.sum() > max(total, planned.sum()) + leeway:
            wrong = np.flatnonzero(obeyed > planned).tolist()
        if not wrong:
            break
        obeyed[wrong] = planned[wrong]
    to_change = {
        each for each, units in zip(at, obeyed, strict=True) if units != to_units(rows[each].now, settings)
    }
    reason = say("why.gives_to_limits" if limits else "why.follows_total")
    return tuple(
        _as_change(row, reason if row.change < 0 else say("why.takes_freed"))
        if row.holds and each in to_change
        else row
        for each, row in enumerate(rows)
    )


def _with_what_is_left(plan: Plan) -> Plan:
    """The gain of the whole step is no longer to be had once some of it has been taken."""
    more = float(sum(row.change for row in plan.changes))
    spend_now = None if plan.spend is None else max(plan.spend - more, 0)
    return replace(plan, gain=None, spend_now=spend_now)


def _nobody_to_fund(observed: Observed) -> Text:
    if not observed.rows:
        return say("problem.no_ads")
    return "" if observed.active.any() else say("problem.none_running")


def _total(forecast: Forecast) -> Range:
    return Range(float(forecast.total.estimate), float(forecast.total.low), float(forecast.total.high))


def _unspent(given: float, forecast: Forecast | None, settings: Settings) -> Decimal:
    unspent = given - forecast.spend.sum() if forecast else 0.0
    return rounded(unspent if unspent > NOTICEABLY_UNSPENT * given else 0.0, settings)


def _limits_cost(estimates: Estimates, allocated: Allocated, settings: Settings) -> float:
    """Never below zero: a limit that curbs exploring gains next period only by losing later."""
    if not any(allocated.set_by):
        return 0.0
    free, limited = propose(estimates, settings).amounts, allocated.shares * float(estimates.pace.budget)
    lost = (estimates.response.mean(free) - estimates.response.mean(limited)) @ estimates.observed.comparable
    return max(float(lost), 0.0)
