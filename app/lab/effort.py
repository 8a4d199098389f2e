"""About how long a simulation takes on one core, known before it starts.

The batches are sized by it, so a change here changes which runs a seed gives.
"""

from app.lab.variants import Variant
from app.records.settings import Method

# All in microseconds, from timings of each part.
PERIOD = 150  # whatever the number of runs
CELL = 0.3  # one ad in one period of one run, split evenly
LOOK_BACK, LATE_LOOK_BACK = 0.003, 0.02  # each period of history behind that cell
VERDICT, VERDICT_LOOK_BACK = 1000, 0.3
CLASSIC_PLAN, ADAPTIVE_PLAN = 300, 2000  # one run's, where the engine takes runs one by one
ADAPTIVE_PERIOD, ADAPTIVE_CELL = 200, 5  # of that run's history
LIMITS, LIMITED_AD = 500, 30
# One visitor: for the batch, and for one ad in one run. Some strategies change their mind all the
# time, which keeps the blocks of visitors short.
VISITOR = (2, 0.06)
RESTLESS_VISITOR = {"ucb": (100, 0.3), "thompson": (20, 0.8), "hybrid": (30, 1.0)}


def seconds(variant: Variant) -> tuple[float, float]:
    """The time for a batch however few its runs, and the time that each run adds."""
    per_batch, per_run = _by_visitor(variant) if variant.scenario.by_visitor else _by_period(variant)
    return per_batch / 1e6, per_run / 1e6


def _by_period(variant: Variant) -> tuple[float, float]:
    scenario, settings = variant.scenario, variant.strategy.settings or {}
    ads, history = scenario.ad_count, scenario.periods / 2
    look_back = LOOK_BACK + LATE_LOOK_BACK * bool(scenario.delay) + VERDICT_LOOK_BACK * scenario.verdict
    per_run = ads * (CELL * variant.strategy.effort + look_back * history)
    if settings.get("method") is Method.ADAPTIVE:
        per_run += ADAPTIVE_PLAN + history * (ADAPTIVE_PERIOD + ads * ADAPTIVE_CELL)
    if variant.is_limited:
        per_run += CLASSIC_PLAN + LIMITS + ads * LIMITED_AD
    return scenario.periods * (PERIOD + VERDICT * scenario.verdict), scenario.periods * per_run


def _by_visitor(variant: Variant) -> tuple[float, float]:
    scenario = variant.scenario
    per_batch, per_run = RESTLESS_VISITOR.get(variant.name, VISITOR)
    return scenario.visitors * per_batch, scenario.visitors * per_run * scenario.ad_count**1.5
