"""A scenario like a real campaign: its rates and their doubt, its noise, budget and limits."""

from dataclasses import replace
from decimal import Decimal

import numpy as np

from app.engine import assess
from app.engine.limits import own_bounds
from app.lab.scenario import PARAMETERS, Scenario
from app.planner.allocating import constraints_on
from app.planner.amounts import to_units
from app.planner.estimates import choice_for
from app.planner.observing import Observed, observe
from app.planner.pacing import pace_of
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.results import Metric
from app.records.settings import Aim, Method, Settings
from app.store.campaigns import Campaign
from app.store.plans import previous_plan
from app.store.results import load_history

STRATEGIES = ("optimum", "even", "split", "thompson", "adaptive")
RUNS = 30
MOST_ADS = 30  # a larger campaign is sampled, from its worst ad to its best
MONEY_RATE = 0.01  # money is turned into as many trials as give its successes at this rate
NEGLIGIBLE = 0.005


def scenario_of(campaign: Campaign) -> Scenario:
    """The campaign is fitted by the adaptive method, which alone measures noise and saturation."""
    settings = campaign.settings
    observed = observe(load_history(campaign), settings, previous_plan(campaign))
    seen, active = observed.observations, observed.active
    if active.sum() < 2 or not seen.successes[:, active].any():
        raise Refusal("To be simulated, a campaign needs at least two running ads, and some successes.")
    budget = float(pace_of(observed, settings).budget) or seen.recent_budget
    choice = replace(choice_for(settings, active, budget), method=Method.ADAPTIVE, aim=Aim.EARN)
    belief, ads = assess(seen, choice).belief, int(active.sum())

    successes = belief.expected(np.full(len(active), budget / ads))[active]
    if settings.goal.success is Metric.REVENUE:
        successes = successes / belief.success_size
    trials_each = budget / ads
    if settings.goal.is_money or successes.max() > trials_each:
        trials_each = successes.mean() / MONEY_RATE
    kept = np.argsort(successes)[np.linspace(0, ads - 1, min(ads, MOST_ADS)).round().astype(int)]
    scenario = Scenario(
        rates=tuple(_within("rates", rate) for rate in successes[kept] / trials_each),
        trials=int(_within("trials", trials_each * len(kept))),
        runs=RUNS,
        strategies=STRATEGIES,
        doubt=_trait("doubt", np.median(belief.log_rate_sd[active])),
        deviation=_trait("deviation", belief.noise_sd),
        day_effect=_trait("day_effect", belief.shared_sd),
        saturation=_trait("saturation", 1 - np.broadcast_to(belief.elasticity, active.shape)[active].mean()),
        max_change=_within("max_change", settings.max_change) if settings.max_change else 0.0,
    )
    if len(kept) < ads:
        return scenario
    least, most = map(tuple, _bounds(observed, settings, budget)[:, kept].tolist())
    return replace(scenario, min_share=least if any(least) else (), max_share=most if min(most) < 1 else ())


def _bounds(observed: Observed, settings: Settings, budget: float) -> Floats:
    """2 × active ads: the least and the greatest share of each, without limits on several rows together."""
    rows = [row for row, active in zip(observed.rows, observed.active, strict=True) if active]
    total = max(to_units(Decimal(budget), settings), 1)
    constraints = constraints_on(observed.results, rows, settings, total).constraints
    # Rounded down, so that locks that fill the budget do not overfill it.
    return np.floor((own_bounds(constraints, len(rows)) / total).clip(0, 1) * 1e4 + 1e-6) / 1e4


def _trait(name: str, value: float) -> float:
    return round(_within(name, value), 2) if value >= NEGLIGIBLE else 0.0


def _within(name: str, value: float) -> float:
    """The value to three digits, clipped to the range that the parameter allows."""
    parameter = PARAMETERS[name]
    return float(f"{np.clip(value, parameter.least, parameter.most):.3g}")
