"""Plays a strategy through campaigns a period at a time, as the first article does."""

import numpy as np
from numpy.random import Generator

from app.engine import classic
from app.engine.comparison.sequential_test import sequential_test
from app.engine.observations import Observations
from app.lab.outcome import Outcome
from app.lab.scenario import Scenario
from app.lab.strategies import Strategy
from app.lab.world import Ledger, Situation, World, draw_world
from app.records.arrays import Flags, Floats


def play(scenario: Scenario, strategy: Strategy, runs: int, truth: Generator, luck: Generator) -> Outcome:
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
    return _score(world, shares, ledger.won, winners, time)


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


def _score(world: World, shares: Floats, won: Floats, winners: Flags, time: Floats) -> Outcome:
    """`shares` and `won` are periods × runs × ads."""
    scenario = world.scenario
    best = classic.highest(world.rates / world.prices, world.live)
    possible = world.expected(world.best_shares(np.s_[:]))
    paths = np.einsum("fpra->fpr", [won, world.expected(shares), possible, shares * best])
    decision = np.nan_to_num(time, nan=1).astype(int) - 1, np.arange(len(time))
    wrong = is_wrong(winners, best[decision], world.live[decision])
    trials = np.full(len(time), scenario.trials * scenario.periods)
    return Outcome(np.stack([*paths[:3].sum(1), trials, time, wrong]), paths.sum(-1))


def is_wrong(winners: Flags, best: Flags, live: Flags) -> Flags:
    """Whether a winner was named that is not the best. Among equal ads, any winner is a false one."""
    return (winners & ~best).any(-1) | (winners.any(-1) & (best == live).all(-1))
