"""The adaptive method for goals counted per spend. `docs/adaptive.md` explains it.

`fit` turns results into a `Model`, which can be stored. Everything else needs only that model.
"""

import numpy as np

from app.engine.money.decision import Advice, Move, best_split, explain, next_amounts
from app.engine.money.fitting import Fit, fit, levels
from app.engine.money.forecasts import (
    Forecast,
    as_belief,
    chance_of_best,
    difference,
    expected,
    forecast,
    marginal_returns,
    rates,
)
from app.engine.money.model import Model
from app.records.arrays import Flags

__all__ = [
    "Advice",
    "Fit",
    "Forecast",
    "Model",
    "Move",
    "advise",
    "as_belief",
    "best_split",
    "chance_of_best",
    "difference",
    "expected",
    "fit",
    "forecast",
    "levels",
    "marginal_returns",
    "rates",
]


def advise(model: Model, active: Flags, budget: float, periods_left: int | None = None) -> Advice:
    """The next period's amounts, and why."""
    total = np.array([budget])
    amounts = next_amounts(model, active, total, periods_left)
    unspent = max(budget - float(expected(model, amounts).spend.sum()), 0.0)
    return Advice(amounts, explain(model, active, amounts, total), unspent)
