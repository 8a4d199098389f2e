"""Walk forward through a file of real results, forecasting each period from those before it.

    python -m benchmarks.forecasts results.csv

Each forecast is given the period's real spend, and is scored on each ad's conversions.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from app.engine import assess
from app.engine.forecast import TAIL, expected, relative_variance
from app.engine.observations import Choice, Observations
from app.planner.observing.observe import observe
from app.readers import read
from app.records.arrays import Floats
from app.records.results import History
from app.records.settings import Goal, Method, Settings
from benchmarks.measure import print_table

WEEK = 7

# From the past and the next period's spend to each ad's mean, and its rate's variance over its square.
Forecaster = Callable[[Observations, Floats], tuple[Floats, Floats]]


def by_method(method: Method, past: Observations, spend: Floats) -> tuple[Floats, Floats]:
    belief = assess(past, Choice(spend > 0, spend.sum(), method=method)).belief
    return expected(belief, spend), relative_variance(belief)


def by_last_week(past: Observations, spend: Floats) -> tuple[Floats, Floats]:
    """Each ad starts from one conversion at the campaign's rate, so that none is ever ruled out."""
    cost, won = past.exposure[-WEEK:].sum(0), past.successes[-WEEK:].sum(0)
    return spend * (won + 1) / (cost + cost.sum() / (won.sum() + 1)), np.full(len(spend), 1e-6)


FORECASTERS: dict[str, Forecaster] = {
    "Adaptive": partial(by_method, Method.ADAPTIVE),
    "Classic bandit": partial(by_method, Method.THOMPSON),
    "Seven-day average": by_last_week,
}


def before(whole: Observations, period: int) -> Observations:
    ages = whole.ages[:period] - whole.ages[period - 1]
    names = ("trials", "successes", "spend", "clicks", "lengths")
    tables = {name: table[:period] for name in names if (table := getattr(whole, name)) is not None}
    return replace(whole, **tables, ages=ages, reported_ages=None)


def score(forecaster: Forecaster, whole: Observations) -> tuple[int, str, str]:
    """The number of forecasts, how often the 80% range held the outcome, and the mean log score."""
    rows = []
    for period in range(WEEK, len(whole.successes)):
        spend = whole.exposure[period]
        if spend.any():
            rows.append(
                np.stack([*forecaster(before(whole, period), spend), whole.successes[period]])[:, spend > 0]
            )
    mean, variance, outcome = np.hstack(rows)
    counts, outcome = stats.nbinom(1 / variance, 1 / (1 + variance * mean)), outcome.round()
    rank = counts.cdf(outcome - 1) + np.random.default_rng(0).random(len(outcome)) * counts.pmf(outcome)
    held = (rank > TAIL) & (rank < 1 - TAIL)
    return len(outcome), f"{held.mean():.1%}", f"{counts.logpmf(outcome).mean():.3f}"


def load(path: Path) -> Observations:
    history = History(read(path.read_bytes(), path.name).results)
    return observe(history, Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(1))).observations


def main(path: Path) -> None:
    whole = load(path)
    print_table(
        ("Method", "Forecasts", "In the 80% range", "Log score"),
        ((name, *score(forecaster, whole)) for name, forecaster in FORECASTERS.items()),
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
