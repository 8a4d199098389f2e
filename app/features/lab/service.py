"""What a campaign's results say its ads are like, and the limits on them: enough to simulate it."""

from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from app.engine import assess
from app.engine.assessment import Belief
from app.planner.limits import constraints_on
from app.planner.estimates import choice_for
from app.planner.observing import Observed, observe
from app.planner.pacing import pace
from app.planner.units import to_units
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.results import History
from app.records.settings import Aim, Method, Settings
from app.store.campaigns import Campaign
from app.store.plans import previous_plan
from app.store.results import load_history


class Fitted(NamedTuple):
    belief: Belief
    active: Flags  # rows
    budget: float
    bounds: Floats  # 2 × active rows: the least and the greatest share of each


def fit_campaign(campaign: Campaign) -> Fitted:
    """Always by the adaptive method, which alone measures noise and saturation."""
    history, settings = load_history(campaign), campaign.settings
    observed = observe(history, settings, previous_plan(campaign))
    seen, active = observed.observations, observed.active
    if active.sum() < 2 or not seen.successes[:, active].any():
        raise Refusal("To be simulated, a campaign needs at least two running ads, and some successes.")
    budget = float(pace(history.results, observed, settings, None).budget) or seen.recent_budget
    choice = replace(choice_for(settings, active, budget), method=Method.ADAPTIVE, aim=Aim.EARN)
    return Fitted(assess(seen, choice).belief, active, budget, _bounds(history, observed, settings, budget))


def _bounds(history: History, observed: Observed, settings: Settings, budget: float) -> Floats:
    """Limits on several rows together are left out."""
    rows = [row for row, active in zip(observed.rows, observed.active, strict=True) if active]
    total = max(to_units(Decimal(budget), settings), 1)
    least, most = bounds = np.tile([[0.0], [1.0]], len(rows))
    for constraint in constraints_on(history.results.ads, rows, settings, total).constraints:
        if len(constraint.ads) == 1:
            (row,) = constraint.ads
            least[row], most[row] = (
                max(least[row], constraint.low / total),
                min(most[row], constraint.high / total),
            )
    return bounds.clip(0, 1)
