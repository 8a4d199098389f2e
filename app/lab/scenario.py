"""A question for the lab. The form, the link and the command's options all come from its parameters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from app import formats
from app.engine.observations import Choice
from app.records.errors import Refusal, blaming

MOST_ADS = 200
MOST_TRIALS = 10**9
ON, OFF = ("on", "true", "yes", "1"), ("", "off", "false", "no", "0")
EXPONENT = re.compile(r"\d+(\.\d+)?[eE][-+]?\d{1,2}")


@dataclass(frozen=True)
class Parameter:
    """Its default says what kind it is: a switch, a whole number, a number or a list of numbers."""

    name: str
    default: Any
    label: str
    hint: str
    least: float
    most: float
    is_fraction: bool  # typed as 0.25 or as 25%

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    def read(self, text: str, locale: str) -> object:
        """The value that was typed. An empty text gives the default, or an empty list."""
        if isinstance(self.default, tuple):
            return self.read_list(text, locale)
        if not self.is_switch:
            return self.read_number(text, locale) if text else self.default
        if text.lower() not in ON + OFF:
            raise Refusal(f"{self.label}: “{text}” is neither on nor off.", self.name)
        return text.lower() in ON

    def read_list(self, text: str, locale: str) -> tuple[float, ...]:
        """A comma parts the numbers, unless something else does and it can be part of one: `1,5%; 2%`."""
        text = re.sub(r"\s+%", "%", text.strip())
        comma_parts = "." in text or not re.search(r"[;\s%].", text)
        items = re.split(r"[,;\s]+" if comma_parts else r",?[;\s]+|(?<=%),|,$", text)
        return tuple(self.read_number(item, locale) for item in items if item)

    def read_number(self, text: str, locale: str = formats.ENGLISH) -> float:
        digits, is_whole = text.removesuffix("%").strip(), isinstance(self.default, int)
        if not is_whole:  # these never reach a thousand, so either mark is a decimal one
            digits, locale = digits.replace(",", "."), formats.ENGLISH
        with blaming(self.name, self.label):
            value = float(digits if EXPONENT.fullmatch(digits) else formats.parse_number(digits, locale))
            value = float(f"{value / 100:.12g}") if text.endswith("%") else value
            if not self.least <= value <= self.most:
                least, most = self.write_number(self.least), self.write_number(self.most)
                advice = f" For a percentage, write {text}%." if self.is_fraction and "%" not in text else ""
                raise Refusal(f"“{text}” is not between {least} and {most}.{advice}")
            if is_whole and not value.is_integer():
                raise Refusal(f"“{text}” is not a whole number.")
        return int(value) if is_whole else value

    def write(self, value: float | tuple[float, ...]) -> str:
        if isinstance(value, tuple):
            return ", ".join(map(self.write_number, value))
        if self.is_switch:
            return "on" if value else ""
        return self.write_number(value) if value >= self.least else ""

    def write_number(self, value: float) -> str:
        scale, sign = (100, "%") if self.is_fraction else (1, "")
        return np.format_float_positional(value * scale, 12, fractional=False, trim="-") + sign


def _fraction(default: Any, label: str, hint: str, least: float = 0, most: float = 1) -> Any:
    return field(default=default, metadata={"parameter": (label, hint, least, most, True)})


def _plain(default: float, label: str, hint: str, least: float = 0, most: float = 1) -> Any:
    return field(default=default, metadata={"parameter": (label, hint, least, most, False)})


@dataclass(frozen=True)
class Scenario:
    rates: tuple[float, ...] = _fraction((0.01, 0.015), "True rates", "One for each ad, such as 1%, 1.5%.")
    trials: int = _plain(
        2000, "Trials a period", "Impressions or visitors, for all ads together.", 1, MOST_TRIALS
    )
    periods: int = _plain(28, "Periods", "Days, for most campaigns.", 1, 365)
    runs: int = _plain(200, "Runs", "How many such campaigns to simulate.", 1, 100_000)

    deviation: float = _fraction(0.0, "Deviation", "How far each ad’s rate strays in a period.", most=2)
    drift: float = _fraction(
        0.0, "Drift", "Each ad’s rate rises or falls by up to this much a period.", most=0.5
    )
    day_effect: float = _fraction(
        0.0, "Day effect", "How far a period lifts or lowers all ads together.", most=2
    )
    fatigue: float = _fraction(
        0.0, "Fatigue", "From its launch, each ad loses up to this much a period.", most=0.5
    )
    prices: float = _fraction(
        0.0, "Price spread", "How much the price of a trial differs between ads.", most=2
    )
    saturation: float = _fraction(
        0.0, "Saturation", "At 25%, twice the budget buys 68% more trials.", most=0.9
    )
    delay: float = _plain(0.0, "Late conversions", "Their mean delay, in periods.", most=30)
    doubt: float = _fraction(
        0.0, "Doubt in the rates", "How far each run’s true rates are from those given.", most=2
    )

    ads: int = _plain(0, "Number of ads", "Spread from the lowest rate given to the highest.", 2, MOST_ADS)
    new_ads: int = _plain(0, "Ads that join later", "They launch one by one during the run.", 0, MOST_ADS - 1)
    random_rates: bool = _plain(
        False, "Draw the rates", "Anew in each run, between the lowest and the highest."
    )

    max_p: float = _plain(Choice.max_p, "Maximum p", "A test decides once its p-value is below this.")
    epsilon: float = _fraction(Choice.epsilon, "Epsilon", "The part that epsilon-greedy splits evenly.")
    cutoff: int = _plain(
        Choice.cutoff, "Cutoff", "The age from which a discount leaves a period out.", 1, 365
    )
    cut_level: float = _plain(
        Choice.cut_level, "Cut level", "The weight that a discount has fallen to by then."
    )
    test_share: float = _fraction(0.25, "Test length", "The part of the run before test-then-commit commits.")
    verdict: bool = _plain(False, "Decide by Apportion’s verdict", "In place of the chi-squared test.")

    min_share: tuple[float, ...] = _fraction((), "Least share", "One for all ads, or one for each.")
    max_share: tuple[float, ...] = _fraction((), "Greatest share", "One for all ads, or one for each.")
    max_change: float = _fraction(
        0.0, "Greatest change", "From an ad’s amount in the period before.", 0.001, 10
    )

    seed: int = _plain(0, "Seed", "The same seed gives the same result.", 0, 2**32)
    visitors: int = _plain(10_000, "Most visitors", "Where a run by visitor gives up.", 10, 100_000)
    by_visitor: bool = _plain(
        False, "One visitor at a time", "Until z-tests have been significant ten times."
    )
    any_pair: bool = _plain(
        False, "Any one pair will do", "By visitor, every pair of ads must otherwise differ."
    )
    tighten: bool = _plain(False, "Divide the maximum p by the period", "As the first article’s code does.")
    rounded: bool = _plain(False, "Rounded expected counts", "In place of random successes.")
    hindsight: bool = _plain(False, "An optimum with hindsight", "It knows each period’s deviation too.")

    strategies: tuple[str, ...] = ("optimum", "even", "split", "thompson")
    sweep: str = ""  # the name of a parameter
    values: tuple[float, ...] = ()  # that it takes

    @property
    def ad_count(self) -> int:
        return self.ads or len(self.rates)

    @property
    def is_money(self) -> bool:
        """Whether a unit of budget buys different numbers of trials, so that the goal is per spend."""
        return bool(self.prices or self.saturation)

    def at(self, value: float) -> "Scenario":
        """One point of the sweep. Sweeping the rates moves the last one."""
        current = getattr(self, self.sweep)
        swept = (*current[:-1], value) if self.sweep == "rates" else value
        changes: dict = {self.sweep: (value,) if self.sweep in ("min_share", "max_share") else swept}
        return replace(self, sweep="", values=(), **changes)


PARAMETERS = {
    each.name: Parameter(each.name, each.default, *each.metadata["parameter"])
    for each in fields(Scenario)
    if each.metadata
}
SWEEPABLE = {
    name: each for name, each in PARAMETERS.items() if not (each.is_switch or name in ("runs", "seed"))
}
ONLY_BY_VISITOR = {"by_visitor", "visitors", "any_pair"}
BY_VISITOR = ONLY_BY_VISITOR | {"rates", "runs", "ads", "random_rates", "doubt", "max_p", "epsilon", "seed"}


def read_scenario(texts: Mapping[str, str], base: Scenario, locale: str = formats.ENGLISH) -> Scenario:
    """`base`, with whatever the texts set. An empty text sets the default."""
    changes: dict = {
        name: parameter.read(texts[name].strip(), locale)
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
    texts = {name: parameter.write(getattr(scenario, name)) for name, parameter in PARAMETERS.items()}
    values = PARAMETERS[scenario.sweep].write(scenario.values) if scenario.sweep else ""
    return texts | {"strategies": ",".join(scenario.strategies), "sweep": scenario.sweep, "values": values}


def write_briefly(scenario: Scenario) -> dict[str, Any]:
    """For a link: the rates, and the other fields that are not at their defaults."""
    texts, defaults = write_scenario(scenario), write_scenario(Scenario())
    return {
        name: text.replace(" ", "")
        for name, text in texts.items()
        if name == "rates" or text != defaults[name]
    }


def _read_sweep(name: str, values: str, locale: str) -> dict:
    name = name.strip().lower().replace("-", "_")
    if not name and values.strip():
        raise Refusal("Choose what to sweep through these values, or clear them.", "sweep")
    if name and name not in SWEEPABLE:
        raise Refusal(f"“{name}” cannot be swept. Choose from {', '.join(SWEEPABLE)}.", "sweep")
    with blaming("values"):
        numbers = SWEEPABLE[name].read_list(values, locale) if name else ()
    return {"sweep": name, "values": tuple(sorted(set(numbers)))}
