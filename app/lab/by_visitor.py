"""Plays a strategy one visitor at a time until z-tests are significant, as the second article does.

A strategy seldom changes its mind from one visitor to the next. So a block of visitors is played as
if it never did, and kept up to the first visitor whom it would have sent elsewhere. That is exact.
"""

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from app.engine.classic import highest
from app.engine.observations import Observations
from app.engine.significance import z_score
from app.lab.by_period import is_wrong
from app.lab.outcome import Outcome, Path
from app.lab.scenario import Scenario
from app.lab.strategies import Strategy
from app.lab.world import Situation, draw_rates
from app.records.arrays import Flags, Floats, Ints

SIGNIFICANT_LOOKS = 10  # that end a run
FEWEST_IN_BLOCK = 4
MOST_CELLS = 1 << 15  # runs × visitors in one block


class Visits:
    """A batch of runs in progress. Ads are the first axis, which makes sums over them quick."""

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


def play(scenario: Scenario, strategy: Strategy, runs: int, truth: Generator, luck: Generator) -> Outcome:
    visits = Visits(scenario, strategy, draw_rates(scenario, runs, truth).T, luck)
    block = FEWEST_IN_BLOCK
    while len(unfinished := visits.unfinished()):
        taken = visits.advance(unfinished, block)
        block = max(FEWEST_IN_BLOCK, min(int(2 * taken.mean()), MOST_CELLS // len(unfinished)))
    return _score(visits)


def _send(shares: Floats, picks: Floats) -> Ints:
    """The ad in whose share (ads × …) each pick, from zero to one, falls."""
    return (shares[:-1].cumsum(0) <= picks).sum(0)


def _score(visits: Visits) -> Outcome:
    rates, trials, successes = visits.rates.T, visits.trials.T, visits.successes.T
    decided, every = visits.looks >= SIGNIFICANT_LOOKS, np.ones(rates.shape, bool)
    winners = highest(successes / np.maximum(trials, 1), every) & decided[:, None]
    figures = [successes.sum(-1), (trials * rates).sum(-1), visits.seen * rates.max(-1), visits.seen]
    figures += [np.where(decided, visits.seen, np.nan), is_wrong(winners, highest(rates, every), every)]
    return Outcome(np.stack(figures), np.zeros((len(Path), 0)))
