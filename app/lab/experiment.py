"""A scenario is cut into seeded batches of runs, whose cost is known before they start.

The batches are sized by that estimate, so a change to it changes which runs a seed gives.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from time import monotonic

import numpy as np

from app.lab import playing
from app.lab.playing import Tally
from app.lab.scenario import Scenario
from app.lab.strategies import Variant, variants_of
from app.records.errors import Refusal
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


BATCH_SECONDS = 0.5


@dataclass(frozen=True)
class Allowance:
    """How large a scenario may be. Times are estimates, so that the answer is the same on any machine."""

    run_seconds: float  # for one run of every strategy
    seconds: float
    results: int  # runs × rows


ON_THE_PAGE = Allowance(run_seconds=5, seconds=180, results=20_000)
ON_THE_COMMAND_LINE = Allowance(run_seconds=3600, seconds=4 * 3600, results=2_000_000)


class Experiment:
    def __init__(self, scenario: Scenario, allowance: Allowance = ON_THE_COMMAND_LINE) -> None:
        self.scenario = scenario
        self.variants = variants_of(scenario)
        per_batch, per_run = np.sum([seconds(variant) for variant in self.variants], axis=0)
        # A batch is never so small that most of its time goes on setting it up.
        self.batch_runs = max(1, int(max(BATCH_SECONDS, per_batch) / per_run))
        self._check_size(allowance, per_batch + per_run, per_run + per_batch / self.batch_runs)

    def _check_size(self, allowance: Allowance, first_seconds: float, run_seconds: float) -> None:
        if first_seconds > allowance.run_seconds:
            raise Refusal(
                f"One run of this would take about {first_seconds:,.0f} seconds, and the limit is "
                f"{allowance.run_seconds:,}. Take fewer ads, periods, strategies or values."
            )
        most = min(int(allowance.seconds / run_seconds), allowance.results // len(self.variants))
        if self.scenario.runs > most:
            raise Refusal(
                f"That is too much to simulate. This scenario can have up to {most:,} runs.", "runs"
            )

    def progress(self, so_far: Tally | None = None) -> Iterator[Tally]:
        """All runs so far (variants × …), after each further batch."""
        for first in range(so_far.runs if so_far else 0, self.scenario.runs, self.batch_runs):
            batch = Tally.side_by_side([self._play(variant, first) for variant in self.variants])
            so_far = so_far + batch if so_far else batch
            yield so_far

    def run(self, so_far: Tally | None = None, seconds: float = inf) -> Tally:
        """Carry on to the end or, if that comes first, to the batch during which the time is up."""
        deadline = monotonic() + seconds
        for tally in self.progress(so_far):
            so_far = tally
            if monotonic() >= deadline:
                break
        assert so_far is not None
        return so_far

    def _play(self, variant: Variant, first_run: int) -> Tally:
        """Every variant starts from the same random state, and so meets the same worlds."""
        truth, luck = np.random.default_rng([self.scenario.seed, first_run]).spawn(2)
        runs = min(self.batch_runs, self.scenario.runs - first_run)
        play = playing.play_by_visitor if self.scenario.by_visitor else playing.play_by_period
        return play(variant.scenario, variant.strategy, runs, truth, luck)
