"""A strategy is played through many campaigns at once: a period at a time, or a visitor at a time.

Plays a strategy one visitor at a time until z-tests are significant, as the second article does.

A strategy seldom changes its mind from one visitor to the next. So a block of visitors is played as
if it never did, and kept up to the first visitor whom it would have sent elsewhere. That is exact.
"""

from dataclasses import dataclass
from enum import IntEnum
from io import BytesIO

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from app.engine import classic
from app.engine.classic import highest, z_score
from app.engine.comparison.sequential_test import sequential_test
from app.engine.observations import Observations
from app.lab.scenario import Scenario
from app.lab.strategies import Strategy
from app.lab.world import Ledger, Situation, World, draw_rates, draw_world
from app.records.arrays import Flags, Floats, Ints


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
    paths: Floats  # … × Path × periods; no periods when visitors come one at a time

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

    @classmethod
    def side_by_side(cls, tallies: list["Tally"]) -> "Tally":
        """Stack them on a new first axis. Shorter campaigns are padded with NaN."""
        paths = np.full((len(tallies), len(Path), max(each.paths.shape[-1] for each in tallies)), np.nan)
        for padded, each in zip(paths, tallies, strict=True):
            padded[:, : each.paths.shape[-1]] = each.paths
        return cls(np.stack([each.figures for each in tallies]), paths)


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
    return _score_periods(world, shares, ledger.won, winners, time)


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


def _score_periods(world: World, shares: Floats, won: Floats, winners: Flags, time: Floats) -> Tally:
    """`shares` and `won` are periods × runs × ads."""
    scenario = world.scenario
    best = classic.highest(world.rates / world.prices, world.live)
    possible = world.expected(world.best_shares(np.s_[:]))
    paths = np.einsum("fpra->fpr", [won, world.expected(shares), possible, shares * best])
    decision = np.nan_to_num(time, nan=1).astype(int) - 1, np.arange(len(time))
    wrong = is_wrong(winners, best[decision], world.live[decision])
    trials = np.full(len(time), scenario.trials * scenario.periods)
    return Tally(np.stack([*paths[:3].sum(1), trials, time, wrong]), paths.sum(-1))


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
    return _score_visits(visits)


def _send(shares: Floats, picks: Floats) -> Ints:
    """The ad in whose share (ads × …) each pick, from zero to one, falls."""
    return (shares[:-1].cumsum(0) <= picks).sum(0)


def _score_visits(visits: Visits) -> Tally:
    rates, trials, successes = visits.rates.T, visits.trials.T, visits.successes.T
    decided, every = visits.looks >= SIGNIFICANT_LOOKS, np.ones(rates.shape, bool)
    winners = highest(successes / np.maximum(trials, 1), every) & decided[:, None]
    figures = [successes.sum(-1), (trials * rates).sum(-1), visits.seen * rates.max(-1), visits.seen]
    figures += [np.where(decided, visits.seen, np.nan), is_wrong(winners, highest(rates, every), every)]
    return Tally(np.stack(figures), np.zeros((len(Path), 0)))
