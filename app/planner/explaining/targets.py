"""A plan against the campaign's target cost per result or return on spend."""

import numpy as np

from app.engine.assessment import Belief, Ranges
from app.engine.forecast import expected
from app.planner.phrases import performance, roughly
from app.records.arrays import Flags, Floats
from app.records.settings import Settings

SMALLER_BUDGETS = np.linspace(0.05, 1, 96)[:, None]  # as fractions of the planned one


def target_rate(settings: Settings) -> float:
    """The successes per unit of budget that meet the target. Without a target, any rate does."""
    if not settings.target:
        return 0.0
    return float(1 / settings.target if settings.goal.is_cost else settings.target)


def missing_target(rates: Ranges, settings: Settings) -> Flags:
    """The rows whose whole range falls short, which leaves them one chance in ten at most."""
    return rates.high < target_rate(settings)


def budget_alert(belief: Belief, amounts: Floats, settings: Settings) -> str:
    """Nothing, unless the plan as a whole is expected to miss the target."""
    target, budget = target_rate(settings), amounts.sum()
    successes = expected(belief, amounts).sum()
    if successes >= target * budget:
        return ""
    miss = f"expect {performance(successes / budget, settings)}, against your target of "
    miss += performance(target, settings).removeprefix("a return on spend of ")
    if enough := _largest_budget_on_target(belief, amounts, target):
        return f"The budget is too large: {miss}. About {roughly(enough, settings)} would meet it."
    return f"A smaller budget would not meet the target either: {miss}."


def _largest_budget_on_target(belief: Belief, amounts: Floats, target: float) -> float:
    """By giving every row less, by leaving out the worst rows, or both."""
    best_first = np.argsort(-expected(belief, amounts) / np.where(amounts > 0, amounts, 1))
    smaller = SMALLER_BUDGETS * amounts  # budgets × rows
    successes = expected(belief, smaller)[:, best_first].cumsum(axis=1)
    budgets = smaller[:, best_first].cumsum(axis=1)
    return float(budgets[successes >= target * budgets].max(initial=0))
