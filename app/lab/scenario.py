"""A question for the lab. The form, the link and the command's options all come from its parameters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from app import formats
from app.engine.observations import Choice
from app.records.errors import Refusal, blaming


@dataclass(frozen=True)
class Scenario:
    """`PARAMETERS` says what each field means, and the range that it may have."""

    rates: tuple[float, ...] = (0.01, 0.015)
    trials: int = 2000
    periods: int = 28
    runs: int = 200
    strategies: tuple[str, ...] = ("optimum", "even", "split", "thompson")
    seed: int = 0

    ads: int = 0
    random_rates: bool = False
    doubt: float = 0.0
    deviation: float = 0.0
    drift: float = 0.0
    day_effect: float = 0.0
    fatigue: float = 0.0
    new_ads: int = 0
    prices: float = 0.0
    delay: float = 0.0
    saturation: float = 0.0

    max_p: float = Choice.max_p
    epsilon: float = Choice.epsilon
    cutoff: int = Choice.cutoff
    cut_level: float = Choice.cut_level
    test_share: float = 0.25
    verdict: bool = False

    min_share: tuple[float, ...] = ()
    max_share: tuple[float, ...] = ()
    max_change: float = 0.0

    tighten: bool = False
    rounded: bool = False
    hindsight: bool = False
    by_visitor: bool = False
    any_pair: bool = False
    visitors: int = 10_000

    sweep: str = ""
    values: tuple[float, ...] = ()

    @property
    def ad_count(self) -> int:
        return self.ads or len(self.rates)

    @property
    def is_money(self) -> bool:
        """Whether a unit of budget buys different numbers of trials, so that the goal is per spend."""
        return bool(self.prices or self.saturation)

    @property
    def has_limits(self) -> bool:
        return bool(self.min_share or self.max_share or self.max_change)

    def at(self, value: float) -> "Scenario":
        """One point of the sweep. Sweeping the rates moves the last one."""
        current = getattr(self, self.sweep)
        swept = (*current[:-1], value) if self.sweep == "rates" else value
        changes: dict = {self.sweep: (value,) if self.sweep in ("min_share", "max_share") else swept}
        return replace(self, sweep="", values=(), **changes)

    def points(self) -> list["Scenario"]:
        return [self.at(value) for value in self.values] if self.sweep else [self]


MOST_ADS = 200
MOST_TRIALS = 10**9


class Kind(Enum):
    WHOLE = auto()
    NUMBER = auto()
    FRACTION = auto()  # typed as 0.25 or as 25%
    SWITCH = auto()


@dataclass(frozen=True)
class Parameter:
    name: str
    label: str
    hint: str
    kind: Kind = Kind.FRACTION
    least: float = 0
    most: float = 1

    @property
    def is_list(self) -> bool:
        return isinstance(getattr(Scenario, self.name), tuple)


def _whole(name: str, label: str, hint: str, least: int, most: int) -> Parameter:
    return Parameter(name, label, hint, Kind.WHOLE, least, most)


def _switch(name: str, label: str, hint: str) -> Parameter:
    return Parameter(name, label, hint, Kind.SWITCH)


GROUPS = {
    "The campaign": (
        Parameter("rates", "True rates", "One for each ad, such as 1%, 1.5%."),
        _whole("trials", "Trials a period", "Impressions or visitors, for all ads together.", 1, MOST_TRIALS),
        _whole("periods", "Periods", "Days, for most campaigns.", 1, 365),
        _whole("runs", "Runs", "How many such campaigns to simulate.", 1, 100_000),
    ),
    "Noise and change": (
        Parameter("deviation", "Deviation", "How far each ad’s rate strays in a period.", most=2),
        Parameter("drift", "Drift", "Each ad’s rate rises or falls by up to this much a period.", most=0.5),
        Parameter("day_effect", "Day effect", "How far a period lifts or lowers all ads together.", most=2),
        Parameter("fatigue", "Fatigue", "From its launch, each ad loses up to this much a period.", most=0.5),
        Parameter("prices", "Price spread", "How much the price of a trial differs between ads.", most=2),
        Parameter("saturation", "Saturation", "At 25%, twice the budget buys 68% more trials.", most=0.9),
        Parameter("delay", "Late conversions", "Their mean delay, in periods.", Kind.NUMBER, most=30),
        Parameter(
            "doubt", "Doubt in the rates", "How far each run’s true rates are from those given.", most=2
        ),
    ),
    "More ads": (
        _whole("ads", "Number of ads", "Spread from the lowest rate given to the highest.", 2, MOST_ADS),
        _whole("new_ads", "Ads that join later", "They launch one by one during the run.", 0, MOST_ADS - 1),
        _switch("random_rates", "Draw the rates", "Anew in each run, between the lowest and the highest."),
    ),
    "The strategies’ settings": (
        Parameter("max_p", "Maximum p", "A test decides once its p-value is below this.", Kind.NUMBER),
        Parameter("epsilon", "Epsilon", "The part that epsilon-greedy splits evenly."),
        _whole("cutoff", "Cutoff", "The age from which a discount leaves a period out.", 1, 365),
        Parameter("cut_level", "Cut level", "The weight that a discount has fallen to by then.", Kind.NUMBER),
        Parameter("test_share", "Test length", "The part of the run before test-then-commit commits."),
        _switch("verdict", "Decide by Apportion’s verdict", "In place of the chi-squared test."),
    ),
    "Limits": (
        Parameter("min_share", "Least share", "One for all ads, or one for each."),
        Parameter("max_share", "Greatest share", "One for all ads, or one for each."),
        Parameter(
            "max_change", "Greatest change", "From an ad’s amount in the period before.", least=0.001, most=10
        ),
    ),
    "How to simulate": (
        _whole("seed", "Seed", "The same seed gives the same result.", 0, 2**32),
        _whole("visitors", "Most visitors", "Where a run by visitor gives up.", 10, 100_000),
        _switch("by_visitor", "One visitor at a time", "Until z-tests have been significant ten times."),
        _switch("any_pair", "Any one pair will do", "By visitor, every pair of ads must otherwise differ."),
        _switch("tighten", "Divide the maximum p by the period", "As the first article’s code does."),
        _switch("rounded", "Rounded expected counts", "In place of random successes."),
        _switch("hindsight", "An optimum with hindsight", "It knows each period’s deviation too."),
    ),
}
PARAMETERS = {parameter.name: parameter for group in GROUPS.values() for parameter in group}
SWEEPABLE = {
    name: parameter
    for name, parameter in PARAMETERS.items()
    if parameter.kind is not Kind.SWITCH and name not in ("runs", "seed")
}
ONLY_BY_VISITOR = {"by_visitor", "visitors", "any_pair"}
BY_VISITOR = ONLY_BY_VISITOR | {"rates", "runs", "ads", "random_rates", "doubt", "max_p", "epsilon", "seed"}


ON, OFF = ("on", "true", "yes", "1"), ("", "off", "false", "no", "0")
EXPONENT = re.compile(r"\d+(\.\d+)?[eE][-+]?\d{1,2}")


def read_scenario(texts: Mapping[str, str], base: Scenario, locale: str = formats.ENGLISH) -> Scenario:
    """`base`, with whatever the texts set. An empty text sets the default."""
    changes: dict = {
        name: _read_field(parameter, texts[name].strip(), locale)
        for name, parameter in PARAMETERS.items()
        if name in texts
    }
    if "strategies" in texts:
        changes["strategies"] = strategy_names(texts["strategies"])
    if "sweep" in texts or "values" in texts:
        changes |= _read_sweep(texts.get("sweep", base.sweep), texts.get("values", ""), locale)
    return replace(base, **changes)


def strategy_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"[^,;\s]+", text.lower().replace("-", "_"))))


def write_scenario(scenario: Scenario) -> dict[str, str]:
    """Every field, in a spelling that reads back the same in any locale."""
    texts = {name: _write_field(parameter, getattr(scenario, name)) for name, parameter in PARAMETERS.items()}
    values = _write_field(PARAMETERS[scenario.sweep], scenario.values) if scenario.sweep else ""
    return texts | {"strategies": ",".join(scenario.strategies), "sweep": scenario.sweep, "values": values}


def write_briefly(scenario: Scenario) -> dict[str, str]:
    """The rates, and the other fields that are not at their defaults."""
    defaults = write_scenario(Scenario())
    return {
        name: text
        for name, text in write_scenario(scenario).items()
        if name == "rates" or text != defaults[name]
    }


def write_number(parameter: Parameter, value: float) -> str:
    if parameter.kind is Kind.FRACTION:
        return np.format_float_positional(value * 100, 12, fractional=False, trim="-") + "%"
    return np.format_float_positional(value, 12, fractional=False, trim="-")


def read_number(parameter: Parameter, text: str, locale: str = formats.ENGLISH) -> float:
    value = _parse(parameter, text, locale)
    if not parameter.least <= value <= parameter.most:
        least, most = (write_number(parameter, end) for end in (parameter.least, parameter.most))
        advice = f" For a percentage, write {text}%." if _may_lack_percent(parameter, text) else ""
        raise Refusal(
            f"{parameter.label}: “{text}” is not between {least} and {most}.{advice}", parameter.name
        )
    if parameter.kind is Kind.WHOLE and not value.is_integer():
        raise Refusal(f"{parameter.label}: “{text}” is not a whole number.", parameter.name)
    return int(value) if parameter.kind is Kind.WHOLE else value


def _may_lack_percent(parameter: Parameter, text: str) -> bool:
    return parameter.kind is Kind.FRACTION and "%" not in text


def _parse(parameter: Parameter, text: str, locale: str) -> float:
    digits = text.removesuffix("%").strip()
    if parameter.kind is not Kind.WHOLE:  # these never reach a thousand, so either mark is a decimal one
        digits, locale = digits.replace(",", "."), formats.ENGLISH
    try:
        number = float(digits if EXPONENT.fullmatch(digits) else formats.parse_number(digits, locale))
    except Refusal as refusal:
        raise Refusal(f"{parameter.label}: {refusal}", parameter.name) from None
    return float(f"{number / 100:.12g}") if text.endswith("%") else number


def _read_field(parameter: Parameter, text: str, locale: str) -> object:
    if parameter.kind is Kind.SWITCH:
        if text.lower() not in ON + OFF:
            raise Refusal(f"{parameter.label}: “{text}” is neither on nor off.", parameter.name)
        return text.lower() in ON
    if parameter.is_list:
        return _read_list(parameter, text, locale)
    return read_number(parameter, text, locale) if text else getattr(Scenario, parameter.name)


def _read_list(parameter: Parameter, text: str, locale: str) -> tuple[float, ...]:
    """A comma parts the numbers, unless something else does and it can be part of one: `1,5%; 2%`."""
    text = re.sub(r"\s+%", "%", text.strip())
    comma_parts = "." in text or not re.search(r"[;\s%].", text)
    items = re.split(r"[,;\s]+" if comma_parts else r",?[;\s]+|(?<=%),|,$", text)
    return tuple(read_number(parameter, item, locale) for item in items if item)


def _read_sweep(name: str, values: str, locale: str) -> dict:
    name = name.strip().lower().replace("-", "_")
    if not name and values.strip():
        raise Refusal("Choose what to sweep through these values, or clear them.", "sweep")
    if not name:
        return {"sweep": "", "values": ()}
    if name not in SWEEPABLE:
        raise Refusal(f"“{name}” cannot be swept. Choose from {', '.join(SWEEPABLE)}.", "sweep")
    with blaming("values"):
        return {"sweep": name, "values": tuple(sorted(set(_read_list(SWEEPABLE[name], values, locale))))}


def _write_field(parameter: Parameter, value: float | tuple[float, ...]) -> str:
    if isinstance(value, tuple):
        return ", ".join(write_number(parameter, each) for each in value)
    if parameter.kind is Kind.SWITCH:
        return "on" if value else ""
    return write_number(parameter, value) if value >= parameter.least else ""
