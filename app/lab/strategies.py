"""The strategies behind one signature, and the rows of a comparison that a scenario makes of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from app.engine import assess, classic
from app.engine.classic import gather
from app.engine.limits import Constraint, Limits, Target, constrain, merit
from app.lab.scenario import BY_VISITOR, MOST_ADS, ONLY_BY_VISITOR, PARAMETERS, Scenario
from app.lab.world import Situation
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.settings import Aim, Discount, Method

FINE_UNITS = 10**9  # into which a budget is cut, since limits are kept in whole units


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
    return classic.evenly(situation.active)


def _split(situation: Situation) -> Floats:
    """Unlike the live split test, it never goes back on its decision."""
    decided = situation.winners.any(-1, keepdims=True)
    return classic.evenly(np.where(decided, situation.winners, situation.active))


def _test_then_commit(situation: Situation) -> Floats:
    length = max(1, round(situation.scenario.test_share * situation.scenario.periods))
    if situation.period < length:
        return _even(situation)
    return classic.evenly(classic.leaders(gather(situation.part(np.s_[:length]), situation.choice)))


def _upper_confidence(situation: Situation) -> Floats:
    """All to the highest bound. UCB1's own suits rates near a half, so this one takes the Beta's spread."""
    evidence = situation.evidence
    total = evidence.alpha + evidence.beta
    mean = evidence.alpha / total
    decisions = evidence.trials.sum(-1, keepdims=True) if situation.scenario.by_visitor else situation.period
    bounds = mean + np.sqrt(2 * np.log1p(decisions) * mean * (1 - mean) / total)
    chosen = classic.highest(bounds, classic.rivals(evidence))
    return classic.with_fair_trials(evidence, classic.evenly(chosen))


def _classic(title: str, method: Method, effort: float, discount: Discount = Discount.NONE) -> Strategy:
    is_plain = discount is Discount.NONE

    def decide(situation: Situation) -> Floats:
        choice = replace(situation.choice, discount=discount)
        evidence = situation.evidence if is_plain else gather(situation.observations, choice)
        return classic.RULES[method](evidence, choice)

    return Strategy(title, decide, effort, is_plain, settings={"method": method, "discount": discount})


def _adaptive(title: str, aim: Aim) -> Strategy:
    settings = {"method": Method.ADAPTIVE, "aim": aim}
    return Strategy(title, partial(_run_by_run, settings), settings=settings)


def _run_by_run(settings: dict[str, Any], situation: Situation, *, is_limited: bool = False) -> Floats:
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
        f"thompson_{each}": _classic(f"Thompson ({each} discount)", Method.THOMPSON, 5, each)
        for each in Discount
        if each is not Discount.NONE
    },
    "adaptive": _adaptive("Adaptive", Aim.EARN),
    "find_winner": _adaptive("Find-the-winner", Aim.FIND_WINNER),
}


MOST_VALUES = 12
MOST_STRATEGIES = 20
MOST_ADS_BY_VISITOR = 10  # every pair is tested after every visitor


@dataclass(frozen=True)
class Variant:
    name: str  # as the command spells it
    strategy: Strategy
    scenario: Scenario  # without a sweep
    value: float  # of the swept parameter, if there is one
    is_limited: bool = False


def variants_of(scenario: Scenario) -> list[Variant]:
    """Refuses a scenario whose fields do not go together."""
    if not 2 <= len(scenario.rates) <= MOST_ADS:
        raise Refusal(f"Give from 2 to {MOST_ADS} true rates, one for each ad.", "rates")
    if not 1 <= len(scenario.strategies) <= MOST_STRATEGIES:
        raise Refusal(f"Choose from 1 to {MOST_STRATEGIES} strategies.", "strategies")
    if scenario.sweep and not 2 <= len(scenario.values) <= MOST_VALUES:
        raise Refusal(f"A sweep needs from 2 to {MOST_VALUES} different values.", "values")
    points = {value: scenario.at(value) for value in scenario.values} or {0.0: scenario}
    for point in points.values():
        _check_ads(point)
        _check_pace(point, scenario.sweep)
    return [
        variant
        for value, point in points.items()
        for name in scenario.strategies
        for variant in _of_strategy(name, point, value)
    ]


def _of_strategy(name: str, scenario: Scenario, value: float) -> Iterator[Variant]:
    """`epsilon_greedy:25%` has an epsilon of its own."""
    key, _, epsilon = name.partition(":")
    if key not in STRATEGIES or (epsilon and key != "epsilon_greedy"):
        raise Refusal(f"There is no strategy “{name}”. Choose from {', '.join(STRATEGIES)}.", "strategies")
    strategy = STRATEGIES[key]
    if scenario.by_visitor and not strategy.by_visitor:
        able = ", ".join(each.title for each in STRATEGIES.values() if each.by_visitor)
        raise Refusal(
            f"“{strategy.title}” needs whole periods. By visitor, choose from {able}.", "strategies"
        )
    if epsilon:
        scenario = replace(scenario, epsilon=PARAMETERS["epsilon"].read_number(epsilon))
        strategy = replace(
            strategy, title=f"{strategy.title} {PARAMETERS['epsilon'].write(scenario.epsilon)}"
        )
    yield Variant(name, strategy, scenario, value)
    if strategy.settings and (scenario.min_share or scenario.max_share or scenario.max_change):
        decide = partial(_run_by_run, strategy.settings, is_limited=True)
        strategy = replace(strategy, title=f"{strategy.title} with limits", decide=decide)
        yield Variant(f"{name}+limits", strategy, scenario, value, is_limited=True)


def _check_ads(scenario: Scenario) -> None:
    ads = scenario.ad_count
    if scenario.new_ads >= ads:
        raise Refusal(f"At most {ads - 1} of the {ads} ads can join later.", "new_ads")
    for name in ("min_share", "max_share"):
        if len(getattr(scenario, name)) not in (0, 1, ads):
            label = PARAMETERS[name].label
            raise Refusal(f"{label}: give one for all ads, or one for each of the {ads}.", name)
    least, most = np.resize(scenario.min_share or 0, ads), np.resize(scenario.max_share or 1, ads)
    if least.sum() > 1 + 1e-9:
        raise Refusal("The least shares add up to more than the whole budget.", "min_share")
    if (least > most).any():
        raise Refusal("An ad’s least share is above its greatest share.", "min_share")


def _check_pace(scenario: Scenario, swept: str) -> None:
    """Refuses a setting that would silently do nothing."""
    if scenario.by_visitor and scenario.ad_count > MOST_ADS_BY_VISITOR:
        raise Refusal(f"A run by visitor takes at most {MOST_ADS_BY_VISITOR} ads.", "by_visitor")
    for name, parameter in PARAMETERS.items():
        is_set = name == swept or getattr(scenario, name) != parameter.default
        if is_set and not scenario.by_visitor and name in ONLY_BY_VISITOR:
            raise Refusal(f"“{parameter.label}” applies only when visitors come one at a time.", name)
        if is_set and scenario.by_visitor and name not in BY_VISITOR:
            raise Refusal(f"“{parameter.label}” needs whole periods, so it cannot be set by visitor.", name)
