"""The adaptive method for goals counted per spend. `docs/adaptive.md` gives the model.

`fit` turns results into a `Model`, which can be stored. Everything else needs only that model.
"""

from app.engine.money.decision import Advice, Move, advise, best_split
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
    successes_given_spend,
)
from app.engine.money.model import Model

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
    "successes_given_spend",
]
