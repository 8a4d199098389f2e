"""From a campaign's history to its plan: observe, fit, allocate under the limits, explain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from app.engine.assessment import RANGE_SDS
from app.planner import alerts, recent
from app.planner.activity import State
from app.planner.allocating import Allocated, allocate, propose
from app.planner.amounts import rounded, to_units
from app.planner.estimates import ENGINE_VERSION, Estimates, Fitted, fit
from app.planner.explaining import explained_rows, headline_of, outlook_of
from app.planner.holdouts import under_test, with_test_explained
from app.planner.observing import Observed, observe
from app.planner.pacing import lifetime_amount, pace_of
from app.planner.phrases import noun_for
from app.planner.rows import FINEST_FIRST, rows_at
from app.planner.sums import extent
from app.records.arrays import Flags
from app.records.messages import Text, say
from app.records.plans import Label, Plan, PlanRow, Range, Subtotal
from app.records.results import History, Period
from app.records.settings import Settings

SAME_STEP = Decimal("0.03")  # of what was set: not worth a second edit in one period
SPEND_OVER = 0.02  # of what rows are only seen to spend: by so much it may pass the budget unremarked
NOTICEABLY_UNSPENT = 0.03  # of the budget: spend is always a little off


def make_plan(
    history: History, settings: Settings, previous: Plan | None = None, first_period: Period | None = None
) -> Plan:
    """The plan for the period after the latest, or for `first_period` if there are no results yet."""
    return plan_from(observe(history, settings, previous), settings, first_period)


def plan_from(
    observed: Observed, settings: Settings, first_period: Period | None = None, fitted: Fitted | None = None
) -> Plan:
    """The same, from what is already at hand. One fit serves any budget, limits and target."""
    pace, fitted = pace_of(observed, settings, first_period), fitted or fit(observed, settings)
    observed, locked = under_test(observed, pace.period, settings)
    if pace.problem or not observed.active.any():
        problem = pace.problem or say("problem.none_running" if observed.rows else "problem.no_ads")
        empty = Plan(pace.period, settings, ENGINE_VERSION, pace.budget, say("headline.nothing"), (), None)
        return replace(empty, problem=problem, alerts=pace.alerts)
    return with_test_explained(explained_plan(Estimates(observed, fitted, pace, locked)), observed, settings)


def explained_plan(estimates: Estimates) -> Plan:
    """Allocate the budget, and say what to expect of that and why."""
    observed, settings, pace = estimates.observed, estimates.settings, estimates.pace
    allocated, set_aside = allocate(estimates), alerts.set_aside_runs(estimates)
    compared = allocated.amounts * observed.comparable
    forecast = estimates.response.forecast(compared) if estimates.tested.any() else None
    rows = tuple(
        _to_obey(list(explained_rows(estimates, allocated, forecast, set_aside)), estimates, allocated)
    )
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
        learned=(
            *alerts.lessons(estimates.learned, noun_for(rows), settings),
            *alerts.set_aside_lessons(estimates, set_aside),
        ),
        subtotals=tuple(_subtotals(rows)),
        pacing=pace.note,
        unspent=_unspent(compared.sum(), (forecast.spend if forecast else compared).sum(), settings),
        suggested_budget=alerts.suggested_budget(estimates),
        recent_period=extent(observed.periods[recent.lately(estimates)]),
        series_periods=observed.periods[recent.series(estimates)],
        set_aside=set_aside,
    )
    plan = _with_gain(plan, estimates, allocated) if forecast else plan
    told = tuple(alerts.alerts_for(plan, estimates, allocated))
    return replace(plan, headline=headline_of(plan), outlook=outlook_of(plan), alerts=told)


def _to_obey(rows: list[PlanRow], estimates: Estimates, allocated: Allocated) -> Iterator[PlanRow]:
    """A plan takes one step from where its period began, but shows its changes from what is set now."""
    observed, settings, period = estimates.observed, estimates.settings, estimates.pace.period
    for at in np.flatnonzero(observed.amounts.is_stepped):
        if observed.states[at] not in (State.OFF, State.ENDED):
            now = rounded(observed.amounts.now[at] * period.length, settings)
            rows[at] = _changed_from(replace(rows[at], basis=observed.amounts.bases[at]), now)
    cut = say("why.gives_to_limits" if allocated.constraints else "why.follows_total")
    for at in np.flatnonzero(_cannot_hold(rows, estimates, allocated)):
        rows[at] = _as_change(rows[at], cut if rows[at].change < 0 else say("why.takes_freed"))
    for row, funding, spend in zip(rows, observed.funding, observed.observations.exposure.T, strict=True):
        if row.holds:
            yield row
        else:  # a looser bid target needs the budget that a cut would take
            yield replace(
                row, bid_target=None, lifetime_amount=lifetime_amount(row, funding, spend, period, settings)
            )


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


def _cannot_hold(rows: Sequence[PlanRow], estimates: Estimates, allocated: Allocated) -> Flags:
    """The rows whose small differences must be changed after all, to keep a limit or the budget."""
    settings, observed, planned = estimates.settings, estimates.observed, allocated.units
    now = np.array([to_units(row.now, settings) for row in rows])
    holds = observed.active & [row.holds for row in rows]
    obeyed = np.where(holds, now, planned)
    most = max(to_units(estimates.pace.budget, settings), planned.sum()) + SPEND_OVER * (
        obeyed @ ~observed.is_set
    )
    while (obeyed != planned).any():
        broken = [
            each
            for each in allocated.constraints
            if not each.low <= obeyed[list(each.ads)].sum() <= each.high
        ]
        wrong = [row for each in broken for row in each.ads if obeyed[row] != planned[row]]
        if not wrong and obeyed.sum() > most:
            wrong = np.flatnonzero(obeyed > planned).tolist()
        if not wrong:
            break
        obeyed[wrong] = planned[wrong]
    return holds & (obeyed != now)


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
    """The successes that the limits give up. A limit that curbs exploring gains now only by losing later."""
    if not any(allocated.set_by):
        return 0.0
    amounts = np.array([propose(estimates)[0], allocated.shares * float(estimates.pace.budget)])
    free, limited = estimates.response.means(amounts)[1]
    return max(float((free - limited) @ estimates.observed.comparable), 0.0)


def _subtotals(rows: tuple[PlanRow, ...]) -> Iterator[Subtotal]:
    """For each wider level that divides the rows further, its parts that hold more than one."""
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
