"""The truth behind a batch of simulated campaigns, what they have bought, and what a strategy knows of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from app.engine.classic import Evidence, evenly, gather, highest
from app.engine.observations import Choice, Observations
from app.lab.scenario import Scenario
from app.records.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class World:
    scenario: Scenario
    rates: Floats  # periods × runs × ads: successes per trial
    noisy_rates: Floats  # the same, with each period's deviation
    live: Flags  # periods × runs × ads
    prices: Floats  # runs × ads: the budget that a trial costs, at an even share

    def bought(self, shares: Floats) -> Floats:
        """The trials that shares (… × runs × ads) of a period's budget buy."""
        ads, saturation = self.scenario.ad_count, self.scenario.saturation
        effective = (shares * ads) ** (1 - saturation) / ads if saturation else shares
        return self.scenario.trials * effective / self.prices

    def expected(self, shares: Floats) -> Floats:
        """The successes that shares (periods × runs × ads) bring without the luck of the draw."""
        if self.scenario.rounded:
            return np.rint(np.rint(self.bought(shares)) * self.scored_rates())
        return self.bought(shares) * self.scored_rates()

    def scored_rates(self) -> Floats:
        """The rates that the optimum knows, and that regret is counted in."""
        return self.noisy_rates if self.scenario.hindsight else self.rates

    def best_shares(self, period: int | slice) -> Floats:
        """All to the best ad or, under saturation, the split at which marginal returns are equal."""
        worth, live = self.scored_rates()[period] / self.prices, self.live[period]
        if not self.scenario.saturation:
            return evenly(highest(worth, live))
        worth = np.maximum(worth, np.finfo(float).tiny) * live
        weights = (worth / worth.max(-1, keepdims=True)) ** (1 / self.scenario.saturation)
        return weights / weights.sum(-1, keepdims=True)


def draw_world(scenario: Scenario, runs: int, rng: Generator) -> World:
    """Each trait has a stream of its own, so that changing one leaves the others as they were."""
    start, launch, drift, fatigue, day, noise, price = rng.spawn(7)
    shape = (runs, scenario.ad_count)
    periods = np.arange(scenario.periods)[:, None, None]
    ages = periods - _launches(scenario, runs, launch)
    rates = (
        draw_rates(scenario, runs, start)
        * (1 + scenario.drift * drift.uniform(-1, 1, shape)) ** periods
        * (1 - scenario.fatigue * fatigue.random(shape)) ** np.maximum(ages, 0)
        * factors(day, scenario.day_effect, (scenario.periods, runs, 1))
    ).clip(0, 1)
    noisy = (rates * noise.normal(1, scenario.deviation, rates.shape)).clip(0, 1)
    return World(scenario, rates, noisy, ages >= 0, factors(price, scenario.prices, shape))


def draw_rates(scenario: Scenario, runs: int, rng: Generator) -> Floats:
    """Runs × ads: the rates at the start."""
    shape, ends = (runs, scenario.ad_count), (min(scenario.rates), max(scenario.rates))
    if scenario.random_rates:
        rates = rng.uniform(*ends, shape)
    else:
        rates = np.linspace(*ends, scenario.ads) if scenario.ads else np.array(scenario.rates)
    return (rates * factors(rng, scenario.doubt, shape)).clip(0, 1)


def _launches(scenario: Scenario, runs: int, rng: Generator) -> Floats:
    """Runs × ads: each ad's first period. Which ads are the late ones differs from run to run."""
    late = np.linspace(0, scenario.periods - 1, scenario.new_ads + 2)[1:-1]
    launches = np.r_[np.zeros(scenario.ad_count - scenario.new_ads), np.ceil(late)]
    return rng.permuted(np.tile(launches, (runs, 1)), axis=1)


def factors(rng: Generator, log_sd: Floats | float, shape: tuple[int, ...]) -> Floats:
    """Log-normal, with a mean of one."""
    return np.exp(log_sd * rng.standard_normal(shape) - log_sd**2 / 2)


RESTATED_AGES = 14  # of which the restatements are kept


class Ledger:
    """Arrays are periods × runs × ads."""

    def __init__(self, world: World, luck: Generator) -> None:
        self.world, self.scenario, self.luck = world, world.scenario, luck
        self.periods = 0
        self.spend, self.trials, self.won, self.reported = np.zeros((4, *world.rates.shape))
        # ages × runs × 6, as in `Observations`, summed over the periods that have reached each age
        self.restatements = np.zeros((RESTATED_AGES, world.rates.shape[1], 6))
        self.restatements[..., [0, 3]] = np.arange(RESTATED_AGES)[:, None, None] + np.array([0, 1])

    def observations(self) -> Observations:
        past = np.s_[: self.periods]
        return Observations(
            self.trials[past],
            self.reported[past],
            self.spend[past] if self.scenario.is_money else None,
            budgets=self.spend[past] if self.scenario.is_money else None,
            split_test=True,  # each ad spends exactly what it is given
            restatements=self.restatements[: max(self.periods - 1, 0)] if self.scenario.delay else None,
        )

    def play(self, shares: Floats) -> None:
        """Run one more period with these shares (runs × ads)."""
        now = self.periods
        self.periods += 1
        self.spend[now] = self.scenario.trials * shares
        trials, is_rounded = self.world.bought(shares), self.scenario.rounded
        self.trials[now] = (
            np.rint(trials) if is_rounded else np.floor(trials + self.luck.random(trials.shape))
        )
        self.won[now] = self._successes(self.trials[now], self.world.noisy_rates[now])
        if self.scenario.delay:
            self._report_late(now)
        else:
            self.reported[now] = self.won[now]

    def _report_late(self, now: int) -> None:
        """In each period, every success that is still missing has the same chance of turning up."""
        past, restated = np.s_[: now + 1], np.arange(now)[::-1][:RESTATED_AGES]
        before = self.reported[restated].sum(-1)
        missing = self.won[past] - self.reported[past]
        self.reported[past] += self._successes(missing, 1 / (1 + self.scenario.delay))
        exposure = self.observations().exposure[restated].sum(-1)
        counts = np.stack([exposure, before, exposure, self.reported[restated].sum(-1)], -1)
        self.restatements[: len(restated), :, [1, 2, 4, 5]] += counts

    def _successes(self, trials: Floats, rates: Floats | float) -> Floats:
        if self.scenario.rounded:
            return np.rint(trials * rates)
        return np.asarray(self.luck.binomial(trials.astype(np.int64), rates), float)


@dataclass(frozen=True, eq=False)
class Situation:
    scenario: Scenario
    observations: Observations  # with an axis for runs after the first
    active: Flags  # runs × ads
    winners: Flags  # runs × ads: those that the test crowned when it first decided, if it has
    last: Floats | None = None  # runs × ads: the shares in the period before
    world: World | None = None  # for the optimum alone

    @property
    def period(self) -> int:
        return len(self.observations.trials)

    @cached_property
    def choice(self) -> Choice:
        scenario = self.scenario
        return Choice(
            self.active,
            budget=scenario.trials,
            periods_left=scenario.periods - self.period,
            cutoff=scenario.cutoff,
            cut_level=scenario.cut_level,
            epsilon=scenario.epsilon,
            max_p=scenario.max_p / (max(self.period, 1) if scenario.tighten else 1),
        )

    @cached_property
    def evidence(self) -> Evidence:
        return gather(self.observations, self.choice)

    def part(self, index: Any) -> Observations:
        """The observations, with every array cut by the same index."""
        fields = vars(self.observations).items()
        parts: dict = {name: array[index] for name, array in fields if isinstance(array, np.ndarray)}
        return replace(self.observations, **parts)
