"""The settings that a campaign's results suggest."""

from dataclasses import replace
from decimal import Decimal
from statistics import median_low
from typing import Any

import numpy as np

from app.planner.activity import WEEK
from app.planner.observing import Observed, complete_rows, observe
from app.planner.units import from_units, rounded
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.results import METRICS, History, Metric, Results
from app.records.retired import with_retired_gathered
from app.records.settings import Cadence, Goal, Settings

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
# Times its usual spend: room for a row's busy days. Any more is not money that its owner is spending.
HEADROOM = 1.3
MOST_OF_A_WEEK = 5  # days
ALIKE = 0.05  # of the mean spend
BUDGET_WITHOUT_RESULTS = Decimal(1000)


def suggest_settings(results: Results, currency: str) -> Settings:
    """Raises a `Refusal` if the results fit no goal."""
    goal = natural_goal(results)
    settings = Settings(
        goal,
        BUDGET_WITHOUT_RESULTS,
        currency=currency,
        cadence=natural_cadence(results),
        level=natural_level(results, goal),
    )
    observed = observe(History(with_retired_gathered(results, settings)), settings)
    budget = steady_budget(observed, settings)
    if not observed.is_set.any():  # budgets that are set must add up exactly, to stay as they are
        budget = rounded(float(f"{budget:.2g}"), settings)
    return replace(settings, budget=budget)


def with_implied(chosen: dict[str, Any], old: Settings | None = None) -> dict[str, Any]:
    """Add the settings that a choice implies: a new target moves money, and a typed budget is no guess."""
    implied: dict[str, Any] = {}
    if chosen.get("target") and not (old and old.target):
        implied["target_moves_money"] = True
    if chosen.keys() & {"budget", "monthly", "budget_is_total"}:
        implied["budget_is_guessed"] = False
    return implied | chosen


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
    return Cadence.WEEK if usual_length == WEEK else Cadence.DAY


def natural_level(results: Results, goal: Goal) -> Level:
    """Budgets are set on a platform's ad sets and campaigns. A sheet or a split test is about its ads."""
    on_platform = any(holder.level is not Level.AD for holder in results.holders)
    return Level.HOLDER if goal.is_money and on_platform else Level.AD


def looks_like_split_test(results: Results, settings: Settings) -> bool:
    """Whether the ads spent alike in every period. It is only a reason to ask."""
    if settings.level is not Level.AD or not settings.goal.is_money or len(results.ads) < 2:
        return False
    spend, periods = results.column(Metric.SPEND), results.period_index
    means = np.bincount(periods, spend) / np.maximum(np.bincount(periods), 1)
    return bool(len(spend) > len(means) and np.allclose(spend, means[periods], rtol=ALIKE))


def recent_budget(results: Results, settings: Settings) -> Decimal:
    return steady_budget(observe(History(with_retired_gathered(results, settings)), settings), settings)


def steady_budget(observed: Observed, settings: Settings) -> Decimal:
    """What the running rows have for a usual period. For trials, the latest whole period's.

    Budget that goes unspent counts only for a method that will not pass it on to other rows.
    """
    results = observed.observations
    per_period = results.exposure.sum(axis=1) / results.lengths
    recent = per_period[(per_period > 0) & (results.lifts is None or results.lifts == 1)][-RECENT_PERIODS:]
    usual = float(np.median(recent) if len(recent) else BUDGET_WITHOUT_RESULTS)
    now = usable_budget(observed, np.inf if settings.takes_small_steps else HEADROOM)
    if observed.lift != 1:  # budgets that are known may or may not have followed the event
        followed = per_period[-1] / usual if len(recent) and observed.is_set.any() else observed.lift
        now /= np.clip(followed, *sorted((1, observed.lift)))
    is_sound = now > (0 if settings.goal.is_money else PARTIAL_PERIOD * usual)
    return max(rounded(now if is_sound else usual, settings), from_units(1, settings))


def usable_budget(observed: Observed, headroom: float = 1.0) -> float:
    """What the running rows have now, but of a budget no more than so many times what they spend of it."""
    now, results = observed.now * observed.active, observed.observations
    if results.budgets is None or headroom == np.inf:
        return float(now.sum())
    lengths = np.array([period.length for period in observed.periods])
    week = lengths[::-1].cumsum()[::-1] - lengths < WEEK
    budgets = np.nan_to_num(results.budgets[week])
    is_known = lengths[week] @ (budgets > 0) >= MOST_OF_A_WEEK
    spent = (results.exposure[week] * (budgets > 0)).sum(axis=0) / np.where(is_known, budgets.sum(axis=0), 1)
    return float(now @ np.where(is_known, np.minimum(headroom * spent, 1), 1))
