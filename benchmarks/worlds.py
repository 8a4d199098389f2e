"""Simulated campaigns whose true rates are known. Each kind draws its sizes from wide ranges."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats

IMPRESSIONS_PER_CLICK = 80


@dataclass(frozen=True, eq=False)
class World:
    """Arrays are periods × ads unless marked."""

    budget: float
    rate: Floats  # clicks per unit of budget, at an even share of the first period
    luck: Floats  # multiplies the rate for one period; nobody can foresee it
    live: Flags
    elasticity: Floats  # ads
    closing: Floats | None = None  # conversions per click. With it, the budget is money
    order_value: Floats | None = None  # ads. With it, a success is revenue
    lingering: float = 0.0  # this ** (age + 1) of a period's conversions is still unreported
    reports_clicks: bool = True
    has_end: bool = True

    def worth(self, period: int) -> Floats:
        """Each ad's true successes per unit of budget."""
        closing = 1 if self.closing is None else self.closing[period]
        return (
            self.live[period]
            * self.rate[period]
            * closing
            * (1 if self.order_value is None else self.order_value)
        )

    def reach(self, shares: Floats) -> Floats:
        """The budget that each share is worth, after diminishing returns."""
        ads = self.live[0].sum()
        return self.budget / ads * (shares * ads) ** self.elasticity

    def even(self, period: int) -> Floats:
        return self.live[period] / self.live[period].sum()

    def best_shares(self, period: int) -> Floats:
        worth = self.worth(period)
        if (self.elasticity == 1).all():
            return (np.arange(len(worth)) == worth.argmax()) * 1.0
        shares = self.even(period)
        for _ in range(100):  # at the best split, each share is in proportion to elasticity × return
            shares = self.elasticity * worth * self.reach(shares)
            shares /= shares.sum()
        return shares


def between(rng: Generator, low: float, high: float) -> float:
    """Uniform on the log scale."""
    return float(low * (high / low) ** rng.random())


def factors(rng: Generator, sd: float, shape: int | tuple[int, ...]) -> Floats:
    return rng.lognormal(-(sd**2) / 2, sd, shape)


def steady(
    rng: Generator,
    ads: tuple[int, int] = (3, 25),
    periods: tuple[int, int] = (14, 60),
    successes: tuple[float, float] = (10, 3000),  # of all ads in one period
    rate: tuple[float, float] = (0.0001, 0.05),
    spread: tuple[float, float] = (0.1, 0.5),
) -> World:
    shape = round(between(rng, *periods)), round(between(rng, *ads))
    usual = between(rng, *rate)
    days = factors(rng, rng.choice([0, 0.08, 0.2]), (shape[0], 1))
    rates = usual * days * factors(rng, between(rng, *spread), shape[1])
    luck = factors(rng, rng.choice([0, 0.1, 0.15, 0.25, 0.4]), shape)
    return World(between(rng, *successes) / usual, rates, luck, np.ones(shape, bool), np.ones(shape[1]))


def drifting(rng: Generator, world: World) -> World:
    """Ads wander or follow trends of their own, in a season that moves them all."""
    periods, ads = world.rate.shape
    steps = rng.normal(0, between(rng, 0.008, 0.06), (periods, ads))
    steps += rng.normal(0, rng.choice([0, 0.2, 0.6]) / periods, ads) + rng.normal(0, 0.02, (periods, 1))
    return replace(world, rate=world.rate * np.exp(steps.cumsum(0)))


def tiring(rng: Generator, world: World) -> World:
    """Most ads join later, and all wear out."""
    periods, ads = world.rate.shape
    age = np.arange(periods)[:, None] - np.where(np.arange(ads) < 3, 0, rng.integers(periods - 3, size=ads))
    wear = np.exp(-np.maximum(age, 0) * rng.uniform(0, between(rng, 0.01, 0.06), ads))
    return replace(world, rate=world.rate * wear, live=age >= 0)


def jumping(rng: Generator, world: World) -> World:
    """Part of the way through, the best ad collapses, or another leaps, or all trade places."""
    rate = world.rate.copy()
    after = rate[round(len(rate) * rng.uniform(0.3, 0.7)) :]
    match rng.integers(3):
        case 0:
            after[:, after[0].argmax()] *= rng.uniform(0.2, 0.6)
        case 1:
            after[:, rng.integers(rate.shape[1])] *= rng.uniform(1.5, 3)
        case _:
            after[:] = rng.permutation(after, axis=1)
    return replace(world, rate=rate)


def freakish(rng: Generator, world: World) -> World:
    """One result in forty is several times too high or too low."""
    freaks = between(rng, 3, 10) ** rng.choice([-1, 0, 1], world.luck.shape, p=[0.01, 0.975, 0.015])
    return replace(world, luck=world.luck * freaks)


def with_star(rng: Generator, world: World) -> World:
    rate = world.rate.copy()
    rate[:, rng.integers(rate.shape[1])] *= between(rng, 2, 10)
    return replace(world, rate=rate)


def pausing(rng: Generator, world: World) -> World:
    """All ads but two are paused for a while."""
    periods, ads = world.rate.shape
    since = np.arange(periods)[:, None] - rng.integers(2, periods, size=ads)
    return replace(world, live=(since < 0) | (since > rng.integers(3, 20, size=ads)) | (np.arange(ads) < 2))


def shop(
    rng: Generator, ads: tuple[int, int] = (4, 25), conversions: tuple[float, float] = (2, 100)
) -> World:
    """Money buys clicks, and cheap clicks convert worse."""
    closing = between(rng, 0.01, 0.08)
    clicks = conversions[0] / closing, conversions[1] / closing
    world = steady(rng, ads, (28, 80), clicks, rate=(0.3, 3), spread=(0.25, 0.55))
    shape = world.rate.shape
    cheapness = world.rate[0] / world.rate[0].mean()
    own = factors(rng, between(rng, 0.1, 0.4), shape[1]) * cheapness ** -rng.uniform(0, 1.4)
    rates = closing * own * factors(rng, 0.1, (shape[0], 1)) * factors(rng, 0.01, shape).cumprod(0)
    walk = factors(rng, between(rng, 0.005, 0.03), shape).cumprod(0)
    return replace(
        world, rate=world.rate * walk, closing=rates, luck=factors(rng, between(rng, 0.1, 0.3), shape)
    )


def saturating(rng: Generator, world: World) -> World:
    loss = between(rng, 0.08, 0.4) * rng.uniform(0.7, 1.3, len(world.elasticity))
    return replace(world, elasticity=1 - loss)


def with_revenue(rng: Generator, world: World) -> World:
    return replace(world, order_value=50 * factors(rng, between(rng, 0.05, 0.3), len(world.elasticity)))


KINDS: dict[str, Callable[[Generator], World]] = {
    "two ads": lambda rng: steady(rng, ads=(2, 2), successes=(10, 300)),
    "steady": steady,
    "short": lambda rng: steady(rng, periods=(4, 10)),
    "high rates": lambda rng: steady(rng, (2, 8), rate=(0.1, 0.5), successes=(30, 1000), spread=(0.04, 0.2)),
    "hundreds of ads": lambda rng: steady(rng, (100, 400), (14, 28), (300, 10_000)),
    "one outstanding ad": lambda rng: with_star(rng, steady(rng, (8, 50), spread=(0.1, 0.25))),
    "freak days": lambda rng: freakish(rng, steady(rng, successes=(50, 3000))),
    "drift": lambda rng: drifting(rng, steady(rng, periods=(28, 90))),
    "sudden change": lambda rng: jumping(rng, steady(rng, (3, 12), (30, 70), (50, 3000))),
    "fatigue, new ads": lambda rng: tiring(rng, steady(rng, (8, 30), (40, 90))),
    "pauses": lambda rng: pausing(rng, drifting(rng, steady(rng, (4, 15), (28, 70)))),
    "long, no end date": lambda rng: replace(drifting(rng, steady(rng, (3, 12), (100, 200))), has_end=False),
    "money": shop,
    "no clicks column": lambda rng: replace(shop(rng), reports_clicks=False),
    "late conversions": lambda rng: replace(
        tiring(rng, shop(rng, (8, 25))), lingering=rng.uniform(0.3, 0.75)
    ),
    "diminishing returns": lambda rng: saturating(rng, shop(rng, conversions=(10, 300))),
    "revenue": lambda rng: with_revenue(rng, shop(rng, conversions=(10, 200))),
}


def play(
    world: World, split: Callable[[Observations, Choice], Floats], rng: Generator
) -> Iterator[tuple[int, Floats]]:
    """Run the campaign, and yield each period with its shares. The first is even, and is not yielded."""
    periods, ads = world.rate.shape
    spend, trials, clicks, successes = np.zeros((4, periods, ads))
    reported = np.zeros((periods, ads))
    shares = world.even(0)
    for period in range(periods):
        if period:
            seen = _observations(
                world, *(table[:period].copy() for table in (spend, trials, clicks, reported))
            )
            left = periods - period if world.has_end else None
            shares = split(seen, Choice(world.live[period], world.budget, left))
            yield period, shares
        spend[period] = world.budget * shares
        trials[period], clicks[period], successes[period] = _results(world, period, shares, rng)
        if world.lingering:
            reported += rng.binomial((successes - reported).astype(int), 1 - world.lingering)
        else:
            reported = successes


def _results(world: World, period: int, shares: Floats, rng: Generator) -> tuple[Floats, Floats, Floats]:
    """Trials, clicks and successes."""
    reach, rate = world.reach(shares), world.rate[period] * world.luck[period]
    if world.closing is None:
        trials = np.floor(reach + rng.random(len(reach)))
        clicks = rng.binomial(trials.astype(int), np.minimum(rate, 1)) * 1.0
        return trials, clicks, clicks
    price_luck = np.sqrt(world.luck[period])
    trials = rng.poisson(reach * world.rate[0] * price_luck * IMPRESSIONS_PER_CLICK) * 1.0
    clicks = rng.poisson(reach * rate)
    orders = rng.binomial(clicks, np.minimum(world.closing[period], 1))
    if world.order_value is None:
        return trials, clicks * 1.0, orders * 1.0
    huge = rng.binomial(orders, 0.005)  # one order in 200 is forty times the usual
    return trials, clicks * 1.0, world.order_value * (rng.gamma(2 * orders, 0.5) + 40 * huge)


def _observations(
    world: World, spend: Floats, trials: Floats, clicks: Floats, successes: Floats
) -> Observations:
    if world.closing is None:
        return Observations(trials, successes)
    is_revenue = world.order_value is not None
    return Observations(
        trials, successes, spend, clicks if world.reports_clicks else None, is_revenue, split_test=True
    )
