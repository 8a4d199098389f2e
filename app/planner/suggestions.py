"""The settings that a campaign's results suggest."""

from dataclasses import replace
from decimal import Decimal
from statistics import median_low
from typing import Any

import numpy as np

from app.planner.checking import check_settings as check_settings
from app.planner.observing.observe import DAYS_IN_WEEK, complete_rows, observe
from app.planner.units import from_units, rounded
from app.records.errors import Refusal
from app.records.results import METRICS, History, Results
from app.records.settings import Cadence, Goal, Settings

# For new money campaigns. docs/plans.md has what it costs, beside tighter and looser caps.
DEFAULT_MAX_CHANGE = 0.3
DEFAULT_MIN_AMOUNT = Decimal(1)  # no platform takes a budget of a few cents
MOST_NATURAL_FIRST = (
    Goal.CONVERSIONS_PER_SPEND,
    Goal.REVENUE_PER_SPEND,
    Goal.CLICKS_PER_SPEND,
    Goal.CONVERSIONS_PER_IMPRESSION,
    Goal.CONVERSIONS_PER_CLICK,
    Goal.CLICKS_PER_IMPRESSION,
)
RECENT_PERIODS = 7
PARTIAL_PERIOD = 0.7  # of a usual one: a latest period that used less was probably exported before its end
BUDGET_WITHOUT_RESULTS = Decimal(1000)


def suggest_settings(results: Results, currency: str) -> Settings:
    """Raises a `Refusal` if the results fit no goal."""
    goal = natural_goal(results)
    settings = Settings(goal, BUDGET_WITHOUT_RESULTS, currency=currency, cadence=natural_cadence(results))
    round_budget = rounded(float(f"{recent_budget(results, settings):.2g}"), settings)
    return replace(settings, budget=round_budget, **starting_limits(goal))


def starting_limits(goal: Goal) -> dict[str, Any]:
    """The limits that a new campaign has, as fields of `Settings`."""
    return {"max_change": DEFAULT_MAX_CHANGE, "min_amount": DEFAULT_MIN_AMOUNT} if goal.is_money else {}


def possible_goals(results: Results) -> list[Goal]:
    """The goals for which some result has both numbers, the most natural first."""
    return [goal for goal in MOST_NATURAL_FIRST if complete_rows(results, goal).any()]


def natural_goal(results: Results) -> Goal:
    """The goal nearest to money, among those with something to go on."""
    goals = possible_goals(results) if len(results) else [MOST_NATURAL_FIRST[0]]
    if not goals:
        raise Refusal(
            f"The results have only {' and '.join(results.metrics) or 'names'}. A plan needs what the ads "
            "used (spend, impressions or clicks) and what they brought (clicks, conversions or revenue).",
            "goal",
        )
    seen = {metric for metric in METRICS if (results.column(metric) > 0).any()}
    return max(goals, key=lambda goal: (goal.cost in seen, goal.success in seen))


def natural_cadence(results: Results) -> Cadence:
    if not results.periods:
        return Cadence.DAY
    if not results.periods[0].dated:
        return Cadence.NUMBER
    usual_length = median_low(period.length for period in results.periods[-RECENT_PERIODS:])
    return Cadence.WEEK if usual_length == DAYS_IN_WEEK else Cadence.DAY


def recent_budget(results: Results, settings: Settings) -> Decimal:
    """What the latest planned period used or, if that looks cut short, what a usual recent one did."""
    observed = observe(History(results), settings)
    per_period = observed.observations.exposure.sum(axis=1) / observed.observations.lengths
    recent = per_period[per_period > 0][-RECENT_PERIODS:]
    if not len(recent):
        return BUDGET_WITHOUT_RESULTS
    latest, usual = float(observed.now.sum()), float(np.median(recent))
    used = latest if latest > PARTIAL_PERIOD * usual else usual
    return max(rounded(used, settings), from_units(1, settings))
