"""The rows of a comparison: each strategy, with and without limits, at each point of a sweep."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from app.lab.parameters import BY_VISITOR, MOST_ADS, ONLY_BY_VISITOR, PARAMETERS, read_number, write_number
from app.lab.scenario import Scenario
from app.lab.strategies import STRATEGIES, Strategy
from app.records.errors import Refusal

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
