"""Simulated split tests, in which traffic goes wherever it is sent, and the strategies that play them.

Many runs are played at once: a period at a time, or a visitor at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from app.engine import assess, classic
from app.engine.classic import Evidence, evenly, gather, highest, z_score
from app.engine.limits import Constraint, Limits, Target, constrain, merit
from app.engine.observations import Choice, Observations
from app.engine.verdict import sequential_test
from app.lab.scenario import DISCOUNTED, Scenario
from app.records.arrays import Flags, Floats, Ints
from app.records.settings import Aim, Discount, Method

RESTATED_AGES = 14  # of which the restatements are kept
FINE_UNITS = 10**9  # into which a budget is cut, since limits are kept in whole units


class World:
    """A batch of campaigns: their truth, and their results so far. Arrays are periods × runs × ads."""

    def __init__(self, scenario: Scenario, runs: int, truth: Generator, luck: Generator) -> None:
        self.scenario, self.luck = scenario, luck
        # Each trait has a stream of its own, so that changing one leaves the others as they were.
        start, launch, drift, fatigue, day, noise, price = truth.spawn(7)
        shape = (runs, scenario.ad_count)
        periods = np.arange(scenario.periods)[:, None, None]
        ages = periods - _launches(scenario, runs, launch)
        self.live = ages >= 0
        self.rates = (
            _first_rates(scenario, runs, start)
            * (1 + scenario.drift * drift.uniform(-1, 1, shape)) ** periods
            * (1 - scenario.fatigue * fatigue.random(shape)) ** np.maximum(ages, 0)
            * factors(day, scenario.day_effect, (scenario.periods, runs, 1))
        ).clip(0, 1)
        self.noisy_rates = (self.rates * noise.normal(1, scenario.deviation, ages.shape)).clip(0, 1)
        # The optimum knows these rates, and regret is counted in them.
        self.scored_rates = self.noisy_rates if scenario.hindsight else self.rates
        self.prices = factors(price, scenario.prices, shape)  # runs × ads: of a trial, at an even share

        self.played = 0  # periods
        self.spend, self.trials, self.won, self.reported = np.zeros((4, *ages.shape))
        # ages × runs × 6, as in `Observations`, summed over the periods that have reached each age
        self.restatements = np.zeros((RESTATED_AGES, runs, 6))
        self.restatements[..., [0, 3]] = np.arange(RESTATED_AGES)[:, None, None] + np.array([0, 1])

    def bought(self, shares: Floats) -> Floats:
        """The trials that shares (… × runs × ads) of a period's budget buy."""
        ads, saturation = self.scenario.ad_count, self.scenario.saturation
        effective = (shares * ads) ** (1 - saturation) / ads if saturation else shares
        return self.scenario.trials * effective / self.prices

    def expected(self, shares: Floats) -> Floats:
        """The successes that shares (periods × runs × ads) bring without the luck of the draw."""
        if self.scenario.rounded:
            return np.rint(np.rint(self.bought(shares)) * self.scored_rates)
        return self.bought(shares) * self.scored_rates

    def best_shares(self, period: int | slice) -> Floats:
        """All to the best ad or, under saturation, the split at which marginal returns are equal."""
        worth, live = self.scored_rates[period] / self.prices, self.live[period]
        if not self.scenario.saturation:
            return evenly(highest(worth, live))
        worth = np.maximum(worth, np.finfo(float).tiny) * live
        weights = (worth / worth.max(-1, keepdims=True)) ** (1 / self.scenario.saturation)
        return weights / weights.sum(-1, keepdims=True)

    def observations(self) -> Observations:
        past = np.s_[: self.played]
        return Observations(
            self.trials[past],
            self.reported[past],
            self.spend[past] if self.scenario.is_money else None,
            budgets=self.spend[past] if self.scenario.is_money else None,
            split_test=True,  # each ad spends exactly what it is given
            restatements=self.restatements[: max(self.played - 1, 0)] if self.scenario.delay else None,
        )

    def play(self, shares: Floats) -> None:
        """Run one more period with these shares (runs × ads)."""
        now = self.played
        self.played += 1
        self.spend[now] = self.scenario.trials * shares
        trials, is_rounded = self.bought(shares), self.scenario.rounded
        self.trials[now] = (
            np.rint(trials) if is_rounded else np.floor(trials + self.luck.random(trials.shape))
        )
        self.won[now] = self._successes(self.trials[now], self.noisy_rates[now])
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


def _first_rates(scenario: Scenario, runs: int, rng: Generator) -> Floats:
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


@dataclass(frozen=True, eq=False)
class Situation:
    """What a strategy is told before it splits a period's budget."""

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


@dataclass(frozen=True)
class Strategy:
    title: str
    decide: Callable[[Situation], Floats]
    effort: float = 1  # the time that it takes, next to an even split's
    by_visitor: bool = False  # whether it can also take visitors one at a time
    knows_truth: bool = False
    settings: dict[str, Any] | None = None  # those that make a live campaign follow it


def _optimum(situation: Situation) -> Floats:
    assert situation.world is not None
    return situation.world.best_shares(situation.period)


def _even(situation: Situation) -> Floats:
    return evenly(situation.active)


def _split(situation: Situation) -> Floats:
    """Unlike the live split test, it never goes back on its decision."""
    decided = situation.winners.any(-1, keepdims=True)
    return evenly(np.where(decided, situation.winners, situation.active))


def _test_then_commit(situation: Situation) -> Floats:
    length = max(1, round(situation.scenario.test_share * situation.scenario.periods))
    if situation.period < length:
        return _even(situation)
    return evenly(classic.leaders(gather(situation.part(np.s_[:length]), situation.choice)))


def _upper_confidence(situation: Situation) -> Floats:
    """All to the highest bound. UCB1's own suits rates near a half, so this one takes the Beta's spread."""
    evidence = situation.evidence
    total = evidence.alpha + evidence.beta
    mean = evidence.alpha / total
    decisions = evidence.trials.sum(-1, keepdims=True) if situation.scenario.by_visitor else situation.period
    bounds = mean + np.sqrt(2 * np.log1p(decisions) * mean * (1 - mean) / total)
    chosen = highest(bounds, evidence.rivals)
    return classic.with_fair_trials(evidence.active, evidence.tested, evenly(chosen))


def _classic(title: str, method: Method, effort: float, discount: Discount = Discount.NONE) -> Strategy:
    is_plain = discount is Discount.NONE

    def decide(situation: Situation) -> Floats:
        choice = replace(situation.choice, method=method, discount=discount)
        evidence = situation.evidence if is_plain else gather(situation.observations, choice)
        return classic.split(evidence, choice)

    return Strategy(title, decide, effort, is_plain, settings={"method": method, "discount": discount})


def _adaptive(title: str, aim: Aim) -> Strategy:
    settings = {"method": Method.ADAPTIVE, "aim": aim}
    return Strategy(title, partial(run_by_run, settings), settings=settings)


def run_by_run(settings: dict[str, Any], situation: Situation, *, is_limited: bool = False) -> Floats:
    """Ask the engine for each run's split, as a live campaign with these settings does."""
    scenario, shares = situation.scenario, np.zeros(situation.active.shape)
    least = FINE_UNITS * np.broadcast_to(scenario.min_share or 0.0, scenario.ad_count)
    most = FINE_UNITS * np.broadcast_to(scenario.max_share or 1.0, scenario.ad_count)
    for run, active in enumerate(situation.active):
        found = assess(situation.part(np.s_[:, run]), replace(situation.choice, active=active, **settings))
        shares[run], ads = found.shares, np.flatnonzero(active)
        if is_limited:
            bounds = tuple(Constraint("share", (at,), least[ad], most[ad]) for at, ad in enumerate(ads))
            now = None if situation.last is None else FINE_UNITS * situation.last[run, ads]
            target = Target(found.shares[ads], merit(found.belief)[ads], FINE_UNITS)
            split = constrain(target, Limits(bounds, now, scenario.max_change or None))
            shares[run, ads] = split.exact / FINE_UNITS
    return shares


STRATEGIES = {
    "optimum": Strategy("Optimum", _optimum, knows_truth=True),
    "even": Strategy("Even", _even, by_visitor=True),
    "split": Strategy("Split test", _split),
    "test_then_commit": Strategy("Test-then-commit", _test_then_commit, effort=2),
    "epsilon_greedy": _classic("Epsilon-greedy", Method.EPSILON_GREEDY, effort=2),
    "ucb": Strategy("UCB", _upper_confidence, effort=2, by_visitor=True),
    "hybrid": _classic("Hybrid", Method.HYBRID, effort=5),
    "thompson": _classic("Thompson", Method.THOMPSON, effort=5),
    **{
        name: _classic(f"Thompson ({each} discount)", Method.THOMPSON, 5, each)
        for name, each in DISCOUNTED.items()
    },
    "adaptive": _adaptive("Adaptive", Aim.EARN),
    "find_winner": _adaptive("Find-the-winner", Aim.FIND_WINNER),
}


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


def play_by_period(
    scenario: Scenario, strategy: Strategy, runs: int, truth: Generator, luck: Generator
) -> tuple[Floats, Floats]:
    """Play a period at a time, as the first article does. Returns Figure × runs, and Path × periods."""
    world = World(scenario, runs, truth, luck)
    shares = np.zeros(world.rates.shape)
    winners, time = np.zeros(shares[0].shape, bool), np.full(runs, np.nan)
    situation = Situation(scenario, world.observations(), world.live[0], winners, world=world)
    for period in range(scenario.periods):
        shares[period] = strategy.decide(situation)
        world.play(shares[period])
        active = world.live[min(period + 1, scenario.periods - 1)]
        situation = Situation(scenario, world.observations(), active, winners, shares[period], world)
        if not strategy.knows_truth and (undecided := np.isnan(time)).any():
            winners[undecided] = _crown(situation, undecided)
            time[undecided & winners.any(-1)] = period + 1

    best = highest(world.rates / world.prices, world.live)
    possible = world.expected(world.best_shares(np.s_[:]))
    paths = np.einsum("fpra->fpr", [world.won, world.expected(shares), possible, shares * best])
    decision = np.nan_to_num(time, nan=1).astype(int) - 1, np.arange(runs)
    wrong = _is_wrong(winners, best[decision], world.live[decision])
    trials = np.full(runs, scenario.trials * scenario.periods)
    return np.stack([*paths[:3].sum(1), trials, time, wrong]), paths.sum(-1)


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


def _is_wrong(winners: Flags, best: Flags, live: Flags) -> Flags:
    """Whether a winner was named that is not the best. Among equal ads, any winner is a false one."""
    return (winners & ~best).any(-1) | (winners.any(-1) & (best == live).all(-1))


SIGNIFICANT_LOOKS = 10  # that end a run
FEWEST_IN_BLOCK = 4
MOST_CELLS = 1 << 15  # runs × visitors in one block


def play_by_visitor(
    scenario: Scenario, strategy: Strategy, runs: int, truth: Generator, luck: Generator
) -> tuple[Floats, Floats]:
    """Play a visitor at a time until z-tests are significant, as the second article does. Paths are empty.

    A strategy seldom changes its mind from one visitor to the next. So a block of visitors is played as
    if it never did, and kept up to the first visitor whom it would have sent elsewhere. That is exact.
    Ads are the first axis, which makes sums over them quick.
    """
    rates, ads = _first_rates(scenario, runs, truth).T, np.arange(scenario.ad_count)
    all_picks, all_whims = luck.random((2, runs, scenario.visitors), np.float32)
    totals, shares = np.zeros((2, *rates.shape)), np.full(rates.shape, 1 / len(ads))
    seen, looks = np.zeros((2, runs), np.int64)
    block, last = FEWEST_IN_BLOCK, scenario.visitors - 1
    while len(going := np.flatnonzero((looks < SIGNIFICANT_LOOKS) & (seen <= last))):
        block = max(FEWEST_IN_BLOCK, min(block, MOST_CELLS // len(going)))
        visitors = np.minimum(seen[going, None] + np.arange(block), last)
        picks, whims = all_picks[going[:, None], visitors], all_whims[going[:, None], visitors]
        sent = _send(shares[:, going, None], picks)
        shown = sent == ads[:, None, None]
        won = shown & (whims < rates[:, going, None])
        totals_after = totals[..., going, None] + np.stack([shown, won]).cumsum(-1)
        shares_after = _split_of_visitors(scenario, strategy, *totals_after)
        looks_after = looks[going, None] + _is_significant(scenario, *totals_after).cumsum(-1)

        ends = (looks_after >= SIGNIFICANT_LOOKS) | (visitors == last)
        ends[:, :-1] |= _send(shares_after[..., :-1], picks[:, 1:]) != sent[:, 1:]
        ends[:, -1] = True
        rows, end = np.arange(len(going)), ends.argmax(-1)
        for state, after in ((totals, totals_after), (shares, shares_after), (looks, looks_after)):
            state[..., going] = after[..., rows, end]
        seen[going] += end + 1
        block = int(2 * (end + 1).mean())

    rates, (trials, successes) = rates.T, totals.mT
    decided, every = looks >= SIGNIFICANT_LOOKS, np.ones(rates.shape, bool)
    winners = highest(successes / np.maximum(trials, 1), every) & decided[:, None]
    figures = [successes.sum(-1), (trials * rates).sum(-1), seen * rates.max(-1), seen]
    figures += [np.where(decided, seen, np.nan), _is_wrong(winners, highest(rates, every), every)]
    return np.stack(figures), np.zeros((len(Path), 0))


def _split_of_visitors(scenario: Scenario, strategy: Strategy, trials: Floats, successes: Floats) -> Floats:
    totals = Observations(np.moveaxis(trials, 0, -1)[None], np.moveaxis(successes, 0, -1)[None])
    active = np.ones_like(totals.trials[0], bool)
    return np.moveaxis(strategy.decide(Situation(scenario, totals, active, ~active)), -1, 0)


def _is_significant(scenario: Scenario, trials: Floats, successes: Floats) -> Flags:
    first, second = np.triu_indices(len(trials), 1)
    scores = z_score(successes[first], trials[first], successes[second], trials[second])
    differ = np.abs(scores) > -ndtri(scenario.max_p / 2)
    return differ.any(0) if scenario.any_pair else differ.all(0)


def _send(shares: Floats, picks: Floats) -> Ints:
    """The ad in whose share (ads × …) each pick, from zero to one, falls."""
    return (shares[:-1].cumsum(0) <= picks).sum(0)
