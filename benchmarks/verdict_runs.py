"""Simulated campaigns whose truth is known, played many at a time with a look at the verdict each day."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.engine import allocate
from app.engine.classic import chi_squared
from app.engine.numerics import normal_chance_of_best
from app.engine.observations import Observations
from app.engine.verdict import SequentialTest, seek, sequential_test
from app.records.arrays import Flags, Floats, Ints

RATE = 0.02
DAY_EFFECT = 0.2
ELEVEN = tuple(np.linspace(0.01, 0.02, 11))

# From the trials and successes so far (runs × periods × ads) to the next shares (runs × ads).
Split = Callable[[Floats, Floats, SequentialTest | None], Floats]


@dataclass(frozen=True)
class World:
    rates: tuple[float, ...]
    trials: int  # for each ad each day, at an even split
    noise: float = 0.15
    spread: float = 0.0  # between ads, drawn anew for each run
    drift: float = 0.0  # each day's step of a random walk in each ad's log rate
    days: int = 60

    def draw(self, runs: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Rates as runs × days × ads: without the daily noise, and with it."""
        shape = (runs, self.days, len(self.rates))
        lifts = rng.normal(0, self.spread, (runs, 1, shape[2])) + rng.normal(0, self.drift, shape).cumsum(1)
        steady = np.array(self.rates) * np.exp(lifts + rng.normal(0, DAY_EFFECT, (runs, self.days, 1)))
        return steady, np.minimum(steady * rng.lognormal(-(self.noise**2) / 2, self.noise, shape), 1)


@dataclass(frozen=True)
class Played:
    """Each run ends with its verdict. Day 0 stands for never."""

    trials: Floats  # runs × days × ads
    successes: Floats
    steady_rates: Floats
    day: Ints  # runs
    winner: Ints
    chi_squared_day: Ints  # the first look, before the verdict or with it, at which p is under 0.05
    chi_squared_winner: Ints

    def right(self, day: Ints, winner: Ints) -> Flags:
        return (day > 0) & (winner == self.steady_rates.mean(1).argmax(-1))


def even(trials: Floats, successes: Floats, test: SequentialTest | None) -> Floats:
    return np.full_like(trials[:, 0], 1 / trials.shape[-1])


def bandit(trials: Floats, successes: Floats, test: SequentialTest | None) -> Floats:
    """Thompson sampling, which takes daily noise for real differences and so moves the traffic most."""
    count = successes.sum(1) + 1
    return normal_chance_of_best(np.log(count / (trials.sum(1) + 1)), count**-0.5)


def adaptive(trials: Floats, successes: Floats, test: SequentialTest | None) -> Floats:
    """The default method. It takes one campaign at a time, so it is given fewer runs."""
    return np.array([allocate(*run) for run in zip(trials, successes, strict=True)])


def find_winner(trials: Floats, successes: Floats, test: SequentialTest | None) -> Floats:
    assert test is not None
    return seek(test, np.ones(trials.shape[-1], bool))


def play(world: World, split: Split, runs: int, *, looking: bool = True, seed: int = 0) -> Played:
    rng = np.random.default_rng(seed)
    steady, rates = world.draw(runs, rng)
    ads = len(world.rates)
    played = Played(np.zeros_like(rates), np.zeros_like(rates), steady, *np.zeros((4, runs), np.int64))
    live, shares = np.arange(runs), np.full((runs, ads), 1 / ads)
    for day in range(world.days):
        given = np.rint(shares * world.trials * ads).astype(np.int64)
        played.trials[live, day], played.successes[live, day] = given, rng.binomial(given, rates[live, day])
        so_far = played.trials[live, : day + 1], played.successes[live, : day + 1]
        test = _look(played, live, *so_far) if looking else None
        going_on = played.day[live] == 0
        live, shares = live[going_on], split(*so_far, test)[going_on]
        if not len(live):
            break
    return played


def _look(played: Played, live: Ints, trials: Floats, successes: Floats) -> SequentialTest:
    day = trials.shape[1]
    test = sequential_test(Observations(trials, successes), np.ones(trials.shape[-1], bool))
    played.day[live], played.winner[live] = test.decided * day, test.leader[:, 0]
    totals = successes.sum(1), trials.sum(1)
    first = (chi_squared(*totals).p_value < 0.05) & (played.chi_squared_day[live] == 0)
    played.chi_squared_day[live[first]] = day
    played.chi_squared_winner[live[first]] = (totals[0] / totals[1])[first].argmax(-1)
    return test
