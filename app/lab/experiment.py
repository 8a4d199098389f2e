"""Plays strategies through many simulated campaigns at once: a period at a time, or a visitor at a time.

A scenario is cut into seeded batches of runs, whose cost is estimated before they start. The batches are
sized by that estimate, so a change to it changes which runs a seed gives.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from io import BytesIO
from math import inf
from time import monotonic

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from app.engine import classic
from app.engine.classic import highest, z_score
from app.engine.observations import Observations
from app.engine.verdict import sequential_test
from app.lab.scenario import Scenario
from app.lab.strategies import Strategy, Variant, variants_of
from app.lab.world import Ledger, Situation, draw_rates, draw_world
from app.records.arrays import Flags, Floats, Ints
from app.records.errors import Refusal
from app.records.settings import Method


class Figure(IntEnum):
    """What is kept of each run."""

    SUCCESSES = 0
    EXPECTED = 1  # successes, without the luck of the draw
    POSSIBLE = 2  # the optimum's expected successes
    TRIALS = 3  # on offer; in a money campaign, the budget
    TIME = 4  # the period or visitor after which the test decided; NaN if it never did
    WRONG = 5  # one if it decided for an ad that was not the best


class Path(IntEnum):
    """What is kept of each period, summed over the runs."""

    SUCCESSES = 0
    EXPECTED = 1
    POSSIBLE = 2
    BEST_SHARE = 3  # given to the ad that was truly best


@dataclass(frozen=True, eq=False)
class Tally:
    """What simulated runs came to, in a form to which more runs can be added."""

    figures: Floats  # … × Figure × runs
    paths: Floats  # … × Path × periods; NaN after a campaign's end, and when visitors come one at a time

    @property
    def runs(self) -> int:
        return self.figures.shape[-1]

    def __add__(self, more: "Tally") -> "Tally":
        return Tally(np.concatenate([self.figures, more.figures], -1), self.paths + more.paths)

    def to_bytes(self) -> bytes:
        file = BytesIO()
        np.savez_compressed(file, figures=self.figures, paths=self.paths)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, raw: bytes) -> "Tally":
        return cls(**np.load(BytesIO(raw)))


def play_by_period(
    scenario: Scenario, strategy: Strategy, runs: int, truth: Generator, luck: Generator
) -> Tally:
    """Play a period at a time, as the first article does."""
    world = draw_world(scenario, runs, truth)
    ledger = Ledger(world, luck)
    shares = np.zeros(world.rates.shape)
    winners, time = np.zeros(shares[0].shape, bool), np.full(runs, np.nan)
    situation = Situation(scenario, ledger.observations(), world.live[0], winners, world=world)
    for period in range(scenario.periods):
        shares[period] = strategy.decide(situation)
        ledger.play(shares[period])
        active = world.live[min(period + 1, scenario.periods - 1)]
        situation = Situation(scenario, ledger.observations(), active, winners, shares[period], world)
        if not strategy.knows_truth and (undecided := np.isnan(time)).any():
            winners[undecided] = _crown(situation, undecided)
            time[undecided & winners.any(-1)] = period + 1

    best = highest(world.rates / world.prices, world.live)
    possible = world.expected(world.best_shares(np.s_[:]))
    paths = np.einsum("fpra->fpr", [ledger.won, world.expected(shares), possible, shares * best])
    decision = np.nan_to_num(time, nan=1).astype(int) - 1, np.arange(runs)
    wrong = is_wrong(winners, best[decision], world.live[decision])
    trials = np.full(runs, scenario.trials * scenario.periods)
    return Tally(np.stack([*paths[:3].sum(1), trials, time, wrong]), paths.sum(-1))


def _crown(situation: Situation, among: Flags) -> Flags:
    """Some runs × ads: the winners, where the scenario's test finds any."""
    if not situation.scenario.verdict:
        decided = classic.differ(situation.evidence, situation.choice.max_p)
        return (classic.leaders(situation.evidence) & decided[:, None])[among]
    seen = situation.observations
    spend = None if seen.spend is None else seen.spend.swapaxes(0, 1)[among]
    by_run = Observations(seen.trials.swapaxes(0, 1)[among], seen.successes.swapaxes(0, 1)[among], spend)
    test = sequential_test(by_run, situation.active[among])
    return (np.arange(situation.scenario.ad_count) == test.leader) & test.decided[:, None]


def is_wrong(winners: Flags, best: Flags, live: Flags) -> Flags:
    """Whether a winner was named that is not the best. Among equal ads, any winner is a false one."""
    return (winners & ~best).any(-1) | (winners.any(-1) & (best == live).all(-1))


SIGNIFICANT_LOOKS = 10  # that end a run
FEWEST_IN_BLOCK = 4
MOST_CELLS = 1 << 15  # runs × visitors in one block


class Visits:
    """A batch of runs in progress. Ads are the first axis, which makes sums over them quick.

    A strategy seldom changes its mind from one visitor to the next. So a block of visitors is played as
    if it never did, and kept up to the first visitor whom it would have sent elsewhere. That is exact.
    """

    def __init__(self, scenario: Scenario, strategy: Strategy, rates: Floats, luck: Generator) -> None:
        self.scenario, self.strategy, self.rates = scenario, strategy, rates  # ads × runs
        ads, runs = rates.shape
        self.picks, self.whims = luck.random((2, runs, scenario.visitors), np.float32)
        self.trials, self.successes = np.zeros((2, ads, runs))
        self.shares = np.full((ads, runs), 1 / ads)
        self.seen, self.looks = np.zeros((2, runs), np.int64)

    def unfinished(self) -> Ints:
        return np.flatnonzero((self.looks < SIGNIFICANT_LOOKS) & (self.seen < self.scenario.visitors))

    def advance(self, runs: Ints, block: int) -> Ints:
        """Take up to `block` more visitors in each of the runs, and return how many were taken."""
        last = self.scenario.visitors - 1
        visitors = np.minimum(self.seen[runs, None] + np.arange(block), last)
        picks, whims = self.picks[runs[:, None], visitors], self.whims[runs[:, None], visitors]
        sent = _send(self.shares[:, runs, None], picks)
        shown = sent == np.arange(len(self.rates))[:, None, None]
        trials = self.trials[:, runs, None] + shown.cumsum(-1)
        successes = self.successes[:, runs, None] + (shown & (whims < self.rates[:, runs, None])).cumsum(-1)
        shares = self._decide(trials, successes)
        looks = self.looks[runs, None] + self._significant(trials, successes).cumsum(-1)

        ends = (looks >= SIGNIFICANT_LOOKS) | (visitors == last)
        ends[:, :-1] |= _send(shares[..., :-1], picks[:, 1:]) != sent[:, 1:]
        ends[:, -1] = True
        rows, end = np.arange(len(runs)), ends.argmax(-1)
        self.trials[:, runs], self.successes[:, runs] = trials[:, rows, end], successes[:, rows, end]
        self.shares[:, runs], self.looks[runs] = shares[:, rows, end], looks[rows, end]
        self.seen[runs] += end + 1
        return end + 1

    def _decide(self, trials: Floats, successes: Floats) -> Floats:
        totals = Observations(np.moveaxis(trials, 0, -1)[None], np.moveaxis(successes, 0, -1)[None])
        active = np.ones_like(totals.trials[0], bool)
        return np.moveaxis(self.strategy.decide(Situation(self.scenario, totals, active, ~active)), -1, 0)

    def _significant(self, trials: Floats, successes: Floats) -> Flags:
        first, second = np.triu_indices(len(trials), 1)
        scores = z_score(successes[first], trials[first], successes[second], trials[second])
        differ = np.abs(scores) > -ndtri(self.scenario.max_p / 2)
        return differ.any(0) if self.scenario.any_pair else differ.all(0)


def play_by_visitor(
    scenario: Scenario, strategy: Strategy, runs: int, truth: Generator, luck: Generator
) -> Tally:
    """Play a visitor at a time until z-tests are significant, as the second article does."""
    visits = Visits(scenario, strategy, draw_rates(scenario, runs, truth).T, luck)
    block = FEWEST_IN_BLOCK
    while len(unfinished := visits.unfinished()):
        taken = visits.advance(unfinished, block)
        block = max(FEWEST_IN_BLOCK, min(int(2 * taken.mean()), MOST_CELLS // len(unfinished)))

    rates, trials, successes = visits.rates.T, visits.trials.T, visits.successes.T
    decided, every = visits.looks >= SIGNIFICANT_LOOKS, np.ones(rates.shape, bool)
    winners = highest(successes / np.maximum(trials, 1), every) & decided[:, None]
    figures = [successes.sum(-1), (trials * rates).sum(-1), visits.seen * rates.max(-1), visits.seen]
    figures += [np.where(decided, visits.seen, np.nan), is_wrong(winners, highest(rates, every), every)]
    return Tally(np.stack(figures), np.zeros((len(Path), 0)))


def _send(shares: Floats, picks: Floats) -> Ints:
    """The ad in whose share (ads × …) each pick, from zero to one, falls."""
    return (shares[:-1].cumsum(0) <= picks).sum(0)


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


def microseconds(variant: Variant) -> tuple[float, float]:
    """The time for a batch however few its runs, and the time that each run adds."""
    scenario, settings = variant.scenario, variant.strategy.settings or {}
    ads, history = scenario.ad_count, scenario.periods / 2
    if scenario.by_visitor:
        per_batch, per_run = RESTLESS_VISITOR.get(variant.name, VISITOR)
        return scenario.visitors * per_batch, scenario.visitors * per_run * ads**1.5
    look_back = LOOK_BACK + LATE_LOOK_BACK * bool(scenario.delay) + VERDICT_LOOK_BACK * scenario.verdict
    per_run = ads * (CELL * variant.strategy.effort + look_back * history)
    if settings.get("method") is Method.ADAPTIVE:
        per_run += ADAPTIVE_PLAN + history * (ADAPTIVE_PERIOD + ads * ADAPTIVE_CELL)
    if variant.is_limited:
        per_run += CLASSIC_PLAN + LIMITS + ads * LIMITED_AD
    return scenario.periods * (PERIOD + VERDICT * scenario.verdict), scenario.periods * per_run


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
        per_batch, per_run = np.sum([microseconds(variant) for variant in self.variants], axis=0) / 1e6
        # A batch is never so small that most of its time goes on setting it up.
        self.batch_runs = max(1, int(max(BATCH_SECONDS, per_batch) / per_run))
        first_seconds, run_seconds = per_batch + per_run, per_run + per_batch / self.batch_runs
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
            batch = self._batch(first)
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

    def _batch(self, first_run: int) -> Tally:
        """Every variant starts from the same random state, and so meets the same worlds."""
        play = play_by_visitor if self.scenario.by_visitor else play_by_period
        runs = min(self.batch_runs, self.scenario.runs - first_run)
        figures = np.zeros((len(self.variants), len(Figure), runs))
        longest = max(variant.scenario.periods for variant in self.variants)
        paths = np.full((len(self.variants), len(Path), longest), np.nan)
        for at, variant in enumerate(self.variants):
            truth, luck = np.random.default_rng([self.scenario.seed, first_run]).spawn(2)
            tally = play(variant.scenario, variant.strategy, runs, truth, luck)
            figures[at], paths[at, :, : tally.paths.shape[-1]] = tally.figures, tally.paths
        return Tally(figures, paths)
