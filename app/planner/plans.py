"""From a campaign's history to its plan: observe, assess, place under the limits, explain."""

import numpy as np

from app.engine.forecast import expected, total_forecast
from app.planner.allocating.allocation import Placed, place_budget
from app.planner.allocating.estimates import Outlook, look_ahead
from app.planner.allocating.pacing import pace
from app.planner.explaining.alerts import alerts_for
from app.planner.explaining.headline import headline_of
from app.planner.explaining.learned import lessons
from app.planner.explaining.plan_rows import explained_rows, range_at, subtotals_of
from app.planner.explaining.targets import budget_alert
from app.planner.observing.observe import Observed, observe
from app.records.plans import Plan
from app.records.results import History, Period
from app.records.settings import Settings

ENGINE_VERSION = "1"  # raised whenever the same results and settings would give another split
CREDIBLE_GROWTH = 5  # nothing is known of what an ad would do with more than so many times its spend


def make_plan(
    history: History, settings: Settings, previous: Plan | None = None, first_period: Period | None = None
) -> Plan:
    """The plan for the period after the latest, or for `first_period` if there are no results yet."""
    observed = observe(history, settings, previous)
    paced = pace(history.results, observed, settings, first_period, previous)
    if problem := paced.problem or _nobody_to_fund(observed):
        return Plan(
            paced.period, settings, ENGINE_VERSION, paced.budget, "Nothing to plan", (), None, 0.0, problem
        )
    return plan_from(look_ahead(history, settings, previous, observed, paced), settings, previous)


def plan_from(outlook: Outlook, settings: Settings, previous: Plan | None = None) -> Plan:
    """Place and explain. One outlook serves any limits and any target."""
    placed = place_budget(outlook, settings)
    rows = tuple(explained_rows(outlook, placed, settings))
    belief, informed = outlook.assessment.belief, outlook.tested.any()
    off_target = budget_alert(belief, placed.amounts, settings) if informed else ""
    return Plan(
        period=outlook.pace.period,
        settings=settings,
        engine_version=ENGINE_VERSION,
        budget=outlook.pace.budget,
        headline=headline_of(rows, settings),
        rows=rows,
        forecast=range_at(total_forecast(belief, placed.amounts)) if informed else None,
        limits_cost=_limits_cost(outlook, placed) if informed else 0.0,
        problem=placed.problem,
        budget_jumped=placed.budget_jumped,
        alerts=tuple(
            filter(
                None,
                [
                    *alerts_for(outlook, settings, previous),
                    *outlook.pace.alerts,
                    off_target,
                    *placed.unapplied,
                ],
            )
        ),
        learned=lessons(outlook.assessment.learned, settings),
        subtotals=tuple(subtotals_of(rows)),
        pacing=outlook.pace.note,
    )


def _nobody_to_fund(observed: Observed) -> str:
    if not observed.rows:
        return "There are no ads yet. Add some, or import their results."
    if not observed.active.any():
        return "Every ad is paused or has stopped running. Resume one, or add a new one."
    return ""


def _limits_cost(outlook: Outlook, placed: Placed) -> float:
    """Never below zero: a limit that curbs exploring gains next period only by losing later."""
    if not any(placed.set_by):
        return 0.0
    belief, budget = outlook.assessment.belief, float(outlook.pace.budget)
    limited = expected(belief, placed.shares * budget).sum()
    free = outlook.assessment.shares * budget
    if outlook.observed.observations.spend is not None:
        free = np.minimum(free, CREDIBLE_GROWTH * np.maximum(outlook.now, belief.reference))
    # Money past that is taken to do as well as the limited plan's average.
    return max(float(expected(belief, free).sum() - limited * free.sum() / (budget or 1)), 0.0)
