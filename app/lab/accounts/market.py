"""An ad account whose true curves are known, and what happens when budgets are set on it.

A person runs the account for four weeks, and then a policy takes over. Arrays are days × runs × rows,
or runs × rows: each run is a separate account.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, ndtr

from app.lab.world import factors
from app.records.arrays import Flags, Floats

PAST = 28  # days before the policy takes over
CLICK_THROUGH = 0.012
RELEARNING_FROM = 0.2  # a change in the log budget beyond this sets a platform learning again
RECOVERY = 0.6  # of that setback is left a day later
FEW = 12  # up to this mean, a Poisson count is drawn exactly


@dataclass(frozen=True, eq=False)
class Account:
    size: Floats  # runs × rows: the budgets that the person arrived at
    total: Floats  # days × runs × 1: the budget to split
    live: Flags
    clicks: Floats  # a day, at a spend of `size`
    conversion_rate: Floats  # per click, at that spend
    demand: Floats  # the most that a row can spend
    counted: Floats  # reported conversions over true ones
    elasticity: Floats  # runs × rows: of clicks, at `size`
    bend: Floats  # runs × rows: how fast that elasticity falls; 1 is Michaelis–Menten, near 0 a power law
    dilution: Floats  # runs × rows: the power by which the conversion rate falls with spend
    price_part: Floats  # runs × rows: how much of the saturation shows in the price of impressions
    noise: Floats  # runs × 1: a multiple of the usual daily noise
    pacing_noise: Floats  # runs × 1: how far spend strays from a budget, on the log scale
    threshold: float = 0.0  # of `size`: at this spend a row converts half as well
    relearning: float = 0.0  # conversions lost on the day after a budget doubles
    lingering: float = 0.0  # this ** (age + 1) of a day's conversions is still unreported
    unreported: tuple[str, ...] = ()  # the fields of `Report` that its exports lack

    def traffic(self, spend: Floats) -> Floats:
        """Clicks at this spend, over those at `size`."""
        relative = spend / self.size + 1e-12
        return (1 - self.elasticity + self.elasticity * relative**-self.bend) ** (-1 / self.bend)

    def quality(self, spend: Floats) -> Floats:
        """The conversion rate at this spend, over `conversion_rate`."""
        relative = spend / self.size + 1e-12
        return ((relative + 0.5) / 1.5) ** -self.dilution * relative / (relative + self.threshold)

    def expected(self, day: int, budgets: Floats) -> Floats:
        spend = np.minimum(budgets, self.demand[day]) * self.live[day]
        return self.clicks[day] * self.conversion_rate[day] * self.traffic(spend) * self.quality(spend)

    def _best(self, day: int) -> Floats:
        """Runs: the most that the day's total could bring, by Lagrangian duality."""
        total = self.total[day]
        budgets = np.linspace(0, 1, 81)[:, None, None] ** 2 * np.minimum(self.demand[day], total)
        results = self.expected(day, budgets)
        low, high = np.zeros(total.shape), 2 * results.max(0).sum(-1, keepdims=True) / total
        for _ in range(12):
            price = (low + high) / 2
            profit = results - price * budgets
            chosen = np.take_along_axis(budgets, profit.argmax(0)[None], 0)[0]
            too_much = chosen.sum(-1, keepdims=True) > total
            low, high = np.where(too_much, price, low), np.where(too_much, high, price)
        return profit.max(0).sum(-1) + (price * total)[:, 0]

    @cached_property
    def best_possible(self) -> Floats:
        """Days after the takeover × runs: the conversions of the best budgets."""
        return np.array([self._best(day) for day in range(PAST, len(self.total))])


class Report(NamedTuple):
    """What a policy is told. None stands for a column that the account's exports lack."""

    spend: Floats
    conversions: Floats
    impressions: Floats | None
    clicks: Floats | None
    budgets: Floats | None
    active: Flags  # runs × rows, for the next day
    total: Floats  # runs × 1, for the next day


class Outcome(NamedTuple):
    """Days after the takeover × runs."""

    conversions: Floats  # expected ones
    moved: Floats  # the part of the total that changed hands


# From a report, and the budgets that were last set, to the next day's. Only a person sees the latter.
Policy = Callable[[Report, Floats], Floats]


def leave_alone(report: Report, last: Floats) -> Floats:
    """The same shares as before. A row that starts gets half of an even share."""
    budgets = np.where(last > 0, last, 0.5 * report.total / report.active.sum(-1, keepdims=True))
    budgets = budgets * report.active
    return budgets * report.total / budgets.sum(-1, keepdims=True)


def play(account: Account, policy: Policy, rng: Generator) -> Outcome:
    """All luck is drawn beforehand, so that policies given equal generators meet the same luck."""
    shape = account.live.shape
    pacing = factors(rng, account.pacing_noise, shape)
    demand, shown, clicked, closed = (factors(rng, sd * account.noise, shape) for sd in (0.2, 0.1, 0.15, 0.1))
    click_luck, conversion_luck, reporting_luck = rng.standard_normal((3, *shape))
    reporting_luck = ndtr(reporting_luck)
    budgets = _set_by_hand(account, rng)
    spend, impressions, clicks, conversions, won = np.zeros((5, *shape))
    unreported: dict[str, Any] = dict.fromkeys(account.unreported)
    setback = np.zeros(shape[1:])
    for day in range(shape[0]):
        if day >= PAST:
            complete = 1 - account.lingering ** np.arange(day, 0, -1.0)[:, None, None]
            reported = np.floor(conversions[:day] * complete + reporting_luck[:day])
            past = spend[:day], reported, impressions[:day], clicks[:day], budgets[:day]
            report = Report(*past, account.live[day], account.total[day])._replace(**unreported)
            budgets[day] = policy(report, budgets[day - 1])
        crumb = account.total[day] / 1000
        change = np.abs(np.log((budgets[day] + crumb) / (budgets[max(day - 1, 0)] + crumb)))
        upset = np.minimum(change / np.log(2), 1) * (change > RELEARNING_FROM)
        setback = np.maximum(RECOVERY * setback, upset)
        efficiency = 1 - account.relearning * setback
        won[day] = efficiency * account.expected(day, budgets[day])

        spend[day] = np.minimum(budgets[day] * pacing[day], account.demand[day] * demand[day])
        traffic = account.traffic(spend[day]) * (spend[day] > 0)
        reach = traffic**account.price_part * (spend[day] / account.size) ** (1 - account.price_part)
        impressions[day] = np.round(account.clicks[day] * reach * shown[day] / CLICK_THROUGH)
        clicks[day] = _poisson(account.clicks[day] * traffic * clicked[day], click_luck[day])
        rate = account.conversion_rate[day] * account.quality(spend[day]) * efficiency * closed[day]
        conversions[day] = _poisson(clicks[day] * rate * account.counted[day], conversion_luck[day])
    moved = np.abs(np.diff(budgets / account.total, axis=0)).sum(-1) / 2
    return Outcome(won[PAST:].sum(-1), moved[PAST - 1 :])


def _set_by_hand(account: Account, rng: Generator) -> Floats:
    """Budgets that the person changed now and then, on the way to `size`."""
    shape = account.live.shape
    edits = rng.normal(0, 0.25, shape) * (rng.random(shape) < rng.uniform(0, 0.14, (shape[1], 1)))
    path = edits.cumsum(0)
    budgets = account.size * np.exp(path - path[PAST - 1]) * account.live
    return budgets * account.total / budgets.sum(-1, keepdims=True)


def _poisson(mean: Floats, luck: Floats) -> Floats:
    """The count at the quantile of a normal draw, so that a little more spend never brings less."""
    counts = np.arange(3 * FEW)[:, None, None]
    few = np.clip(mean, 1e-12, FEW)
    below = np.exp(counts * np.log(few) - few - gammaln(counts + 1)).cumsum(0)
    cornish_fisher = np.round(mean + np.sqrt(mean) * luck + (luck**2 - 1) / 6)
    return np.where(mean < FEW, (below < ndtr(luck)).sum(0), np.maximum(cornish_fisher, 0))
