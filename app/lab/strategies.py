"""The strategies behind one signature, and the rows of a comparison that a scenario makes of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from app import engine
from app.engine import classic, thompson
from app.engine.assessment import Assessment
from app.engine.limits import constrain, merit
from app.engine.limits.nesting import Constraint, Limits, Target
from app.engine.thompson import gather
from app.lab.scenario import (
    BY_VISITOR,
    MOST_ADS,
    ONLY_BY_VISITOR,
    PARAMETERS,
    Scenario,
    read_number,
    write_number,
)
from app.lab.world import Situation
from app.planner.allocating import allocate_budget
from app.planner.estimates import estimate, fit
from app.planner.observing import observe
from app.planner.pacing import pace
from app.records.ads import Ad, Budget, BudgetHolder, BudgetKind, Level, Status
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.results import METRICS, History, Metric, Period, Results
from app.records.settings import Aim, Discount, Method, Settings

FIRST_DAY = date(2024, 1, 1).toordinal()
FINE_UNITS = 10**9  # into which a budget is cut, since limits are kept in whole units


@dataclass(frozen=True)
class Strategy:
    title: str
    decide: Callable[[Situation], Floats]
    effort: float = 1  # the time that it takes, next to an even split's
    by_visitor: bool = False  # whether it can also take visitors one at a time
    knows_truth: bool = False
    settings: dict[str, Any] | None = None  # those that make a live campaign follow it

    def within_limits(self) -> "Strategy":
        decide = partial(_within_limits, self.settings or {})
        return replace(self, title=f"{self.title} with limits", decide=decide)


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
    chosen = classic.highest(bounds, thompson.rivals(evidence))
    return thompson.with_fair_trials(evidence, classic.evenly(chosen))


def _classic(title: str, method: Method, effort: float) -> Strategy:
    def decide(situation: Situation) -> Floats:
        return classic.RULES[method](situation.evidence, situation.choice)

    return Strategy(title, decide, effort, by_visitor=True, settings={"method": method})


def _discounted(discount: Discount) -> Strategy:
    def decide(situation: Situation) -> Floats:
        return thompson.shares(gather(situation.observations, replace(situation.choice, discount=discount)))

    settings = {"method": Method.THOMPSON, "discount": discount}
    return Strategy(f"Thompson ({discount} discount)", decide, effort=5, settings=settings)


def _adaptive(title: str, aim: Aim) -> Strategy:
    settings = {"method": Method.ADAPTIVE, "aim": aim}

    def decide(situation: Situation) -> Floats:
        return np.array([assessment.shares for assessment in _assessments(settings, situation)])

    return Strategy(title, decide, settings=settings)


def _assessments(settings: dict[str, Any], situation: Situation) -> list[Assessment]:
    return [
        engine.assess(situation.part(np.s_[:, run]), replace(situation.choice, active=active, **settings))
        for run, active in enumerate(situation.active)
    ]


def _within_limits(settings: dict[str, Any], situation: Situation) -> Floats:
    scenario, shares = situation.scenario, np.zeros(situation.active.shape)
    least = FINE_UNITS * np.broadcast_to(scenario.min_share or 0.0, scenario.ad_count)
    most = FINE_UNITS * np.broadcast_to(scenario.max_share or 1.0, scenario.ad_count)
    for run, assessment in enumerate(_assessments(settings, situation)):
        ads = np.flatnonzero(situation.active[run])
        bounds = tuple(Constraint("share", (at,), least[ad], most[ad]) for at, ad in enumerate(ads))
        now = None if situation.last is None else FINE_UNITS * situation.last[run, ads]
        target = Target(assessment.shares[ads], merit(assessment.belief)[ads], FINE_UNITS)
        shares[run, ads] = constrain(target, Limits(bounds, now, scenario.max_change or None)).shares
    return shares


def planned_amounts(
    tables: Mapping[Metric, Floats | None], budgets: Floats | None, active: Flags, settings: Settings
) -> Floats:
    """The amounts of the plan that a campaign with these daily results would get. Tables are days × ads."""
    shape = next(table.shape for table in tables.values() if table is not None)
    days = range(FIRST_DAY, FIRST_DAY + shape[0])
    statuses = (Status.RUNNING if runs else Status.PAUSED for runs in active.tolist())
    ads = tuple(Ad(str(at), status=status, id=at) for at, status in enumerate(statuses))
    missing = np.full(shape, np.nan)
    values = np.stack([missing if (table := tables.get(each)) is None else table for each in METRICS], -1)
    holders = tuple(
        BudgetHolder(Level.AD, ad, BudgetKind.DAILY, budgets=tuple(_budgets(amounts)))
        for ad, amounts in zip(ads, () if budgets is None else budgets.T, strict=False)
    )
    day, ad = np.indices(shape).reshape(2, -1)
    results = Results(ads, tuple(map(Period, days, days)), ad, day, values[day, ad], holders=holders)
    observed = observe(History(results), settings)
    estimates = estimate(
        results, observed, fit(observed, settings), pace(results, observed, settings, None), settings
    )
    return allocate_budget(estimates, settings).amounts


def _budgets(daily: Floats) -> Iterator[Budget]:
    """One for each run of days with the same amount."""
    starts = np.flatnonzero(np.diff(daily.round(2), prepend=-1)).tolist()
    for first, end in pairwise([*starts, len(daily)]):
        yield Budget(FIRST_DAY + first, FIRST_DAY + end - 1, Decimal(f"{daily[first]:.2f}"))


STRATEGIES = {
    "optimum": Strategy("Optimum", _optimum, knows_truth=True),
    "even": Strategy("Even", _even, by_visitor=True),
    "split": Strategy("Split test", _split),
    "test_then_commit": Strategy("Test-then-commit", _test_then_commit, effort=2),
    "epsilon_greedy": _classic("Epsilon-greedy", Method.EPSILON_GREEDY, effort=2),
    "ucb": Strategy("UCB", _upper_confidence, effort=2, by_visitor=True),
    "hybrid": _classic("Hybrid", Method.HYBRID, effort=5),
    "thompson": _classic("Thompson", Method.THOMPSON, effort=5),
    **{f"thompson_{each}": _discounted(each) for each in Discount if each is not Discount.NONE},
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
    value: float = 0.0  # of the swept parameter, if there is one
    is_limited: bool = False


def variants_of(scenario: Scenario) -> list[Variant]:
    """Refuses a scenario whose fields do not go together."""
    _check(scenario)
    return [
        replace(variant, value=value)
        for value, point in zip(scenario.values or [0.0], scenario.points(), strict=True)
        for name in scenario.strategies
        for variant in _of_strategy(name, point)
    ]


def _of_strategy(name: str, scenario: Scenario) -> Iterator[Variant]:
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
        scenario = replace(scenario, epsilon=read_number(PARAMETERS["epsilon"], epsilon))
        title = f"{strategy.title} {write_number(PARAMETERS['epsilon'], scenario.epsilon)}"
        strategy = replace(strategy, title=title)
    yield Variant(name, strategy, scenario)
    if scenario.has_limits and strategy.settings:
        yield Variant(f"{name}+limits", strategy.within_limits(), scenario, is_limited=True)


def _check(scenario: Scenario) -> None:
    if not 2 <= len(scenario.rates) <= MOST_ADS:
        raise Refusal(f"Give from 2 to {MOST_ADS} true rates, one for each ad.", "rates")
    if not 1 <= len(scenario.strategies) <= MOST_STRATEGIES:
        raise Refusal(f"Choose from 1 to {MOST_STRATEGIES} strategies.", "strategies")
    if scenario.sweep and not 2 <= len(scenario.values) <= MOST_VALUES:
        raise Refusal(f"A sweep needs from 2 to {MOST_VALUES} different values.", "values")
    for point in scenario.points():
        _check_ads(point)
        _check_pace(point, scenario.sweep)


def _check_ads(scenario: Scenario) -> None:
    ads = scenario.ad_count
    if scenario.new_ads >= ads:
        raise Refusal(f"At most {ads - 1} of the {ads} ads can join later.", "new_ads")
    for name in ("min_share", "max_share"):
        if len(getattr(scenario, name)) not in (0, 1, ads):
            raise Refusal(
                f"{PARAMETERS[name].label}: give one for all ads, or one for each of the {ads}.", name
            )
    least, most = (
        (shares * ads)[:ads] for shares in (scenario.min_share or (0,), scenario.max_share or (1,))
    )
    if sum(least) > 1 + 1e-9:
        raise Refusal("The least shares add up to more than the whole budget.", "min_share")
    if any(low > high for low, high in zip(least, most, strict=True)):
        raise Refusal("An ad’s least share is above its greatest share.", "min_share")


def _check_pace(scenario: Scenario, swept: str) -> None:
    """Refuses a setting that would silently do nothing."""
    if scenario.by_visitor and scenario.ad_count > MOST_ADS_BY_VISITOR:
        raise Refusal(f"A run by visitor takes at most {MOST_ADS_BY_VISITOR} ads.", "by_visitor")
    for name, parameter in PARAMETERS.items():
        is_set = name == swept or getattr(scenario, name) != getattr(Scenario, name)
        if is_set and not scenario.by_visitor and name in ONLY_BY_VISITOR:
            raise Refusal(f"“{parameter.label}” applies only when visitors come one at a time.", name)
        if is_set and scenario.by_visitor and name not in BY_VISITOR:
            raise Refusal(f"“{parameter.label}” needs whole periods, so it cannot be set by visitor.", name)
