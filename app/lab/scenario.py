"""A question for the lab, and the ready-made ones, with what the two articles report for theirs.

The form, the link and the command's options all come from the scenario's parameters.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from app import formats
from app.engine.observations import Choice
from app.records.errors import Refusal, blaming
from app.records.settings import Discount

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


@dataclass(frozen=True)
class Preset:
    title: str
    note: str  # for an article's scenario, what the article says
    scenario: Scenario
    # By strategy, the article's own figures, named like the fields of `Summary`.
    reported: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def is_claim(self) -> bool:
        return self not in OURS.values()


def _sweep(base: Scenario, name: str, *values: float) -> Scenario:
    return replace(base, sweep=name, values=values)


def _visitor_preset(title: str, note: str, base: Scenario, reported: dict[str, dict[str, float]]) -> Preset:
    return Preset(title, note, replace(base, by_visitor=True, strategies=tuple(reported)), reported)


DISCOUNTED = {f"thompson_{each}": each for each in Discount if each is not Discount.NONE}  # strategies
BASIC = Scenario(runs=1000, max_p=0.1, tighten=True, hindsight=True)
SWEPT = replace(BASIC, runs=300, strategies=("even", "split", "thompson"))
ROUNDED = replace(BASIC, runs=1, rounded=True)
ELEVEN = replace(SWEPT, rates=(0.01, 0.02), ads=11, runs=200)
FIFTY = replace(
    BASIC, rates=(0.01, 0.04), ads=50, random_rates=True, deviation=0.5, trials=5000, runs=100, rounded=True
)
THREE_VERSIONS = Scenario(rates=(0.1, 0.15, 0.2))
THREE_REPORTED = {
    "even": {"time": 270, "rate": 0.15},
    "epsilon_greedy:10%": {"time": 1540, "rate": 0.18},
    "epsilon_greedy:50%": {"time": 555, "rate": 0.177},
    "epsilon_greedy:77%": {"time": 360, "rate": 0.168},
}
SHOP = Scenario(
    rates=(0.01, 0.02),
    ads=8,
    trials=4000,
    runs=40,
    deviation=0.15,
    day_effect=0.15,
    fatigue=0.02,
    new_ads=2,
    prices=0.25,
    delay=1,
    saturation=0.15,
    strategies=("optimum", "even", "split", "epsilon_greedy", "thompson", "thompson_linear", "adaptive"),
)

OURS = {
    "shop": Preset(
        "A shop’s campaign",
        "Prices differ, ads tire, new ones join, conversions come late and returns diminish.",
        SHOP,
    ),
    "discounts": Preset(
        "Which discount?",
        "Eleven ads whose rates drift for two months.",
        Scenario(
            rates=(0.01, 0.02),
            ads=11,
            periods=60,
            drift=0.02,
            strategies=("even", "thompson", *DISCOUNTED),
        ),
    ),
    "false-winners": Preset(
        "False winners",
        "Two equal ads, and a chi-squared test that is looked at every day. Any winner is a false one.",
        _sweep(Scenario(rates=(0.01, 0.01), runs=1000, strategies=("even",)), "periods", 1, 7, 28, 60),
    ),
    "find-the-winner": Preset(
        "Earn, or find the winner?",
        "Five ads, until Apportion’s own verdict names a winner.",
        Scenario(
            rates=(0.01, 0.02),
            ads=5,
            trials=10_000,
            runs=40,
            verdict=True,
            strategies=("even", "thompson", "adaptive", "find_winner"),
        ),
    ),
}

FIRST_ARTICLE = {
    "basic": Preset("Two ads", "The bandit is ahead of the split test.", BASIC, {"split": {"time": 6}}),
    "basic-rounded": Preset(
        "Two ads, without luck", "The split test decides after period 6.", ROUNDED, {"split": {"time": 6}}
    ),
    "close": Preset(
        "Two close ads",
        "At 1% and 1.2% the split test has not decided after 27 periods.",
        replace(ROUNDED, rates=(0.01, 0.012), periods=27),
        {"split": {"decided": 0}},
    ),
    "sweep-periods": Preset(
        "Short and long runs",
        "The bandit is ahead after 7, 28 and 100 periods.",
        _sweep(SWEPT, "periods", 7, 28, 100),
    ),
    "sweep-p": Preset(
        "Maximum p",
        "A higher maximum helps the split test.",
        _sweep(SWEPT, "max_p", 0.01, 0.05, 0.1, 0.2, 0.5),
    ),
    "sweep-trials": Preset(
        "Trials", "More trials help the split test.", _sweep(SWEPT, "trials", 500, 1000, 2000, 5000, 20_000)
    ),
    "sweep-rates": Preset(
        "Rates",
        "Closer rates take the split test longer.",
        _sweep(SWEPT, "rates", 0.011, 0.012, 0.015, 0.02, 0.03),
    ),
    "sweep-deviation": Preset(
        "Deviation", "Deviation narrows the bandit’s lead.", _sweep(SWEPT, "deviation", 0, 0.1, 0.25, 0.5)
    ),
    "sweep-ads": Preset(
        "Number of ads", "The bandit leads until the split test decides.", _sweep(ELEVEN, "ads", 2, 5, 11, 20)
    ),
    "eleven": Preset(
        "Eleven ads, for long",
        "In a long run the split test wins without deviation. The bandit suffers less from deviation.",
        _sweep(replace(ELEVEN, periods=200), "deviation", 0, 0.25),
    ),
    "fifty": Preset(
        "Fifty noisy ads",
        "The split test beats the bandit.",
        FIFTY,
        {
            "optimum": {"successes": 8904},
            "even": {"successes": 3137},
            "split": {"successes": 4346},
            "thompson": {"successes": 3968},
        },
    ),
    "drift": Preset(
        "Fifty drifting ads",
        "The split test falls below an even split. The bandit is almost unaffected.",
        replace(FIFTY, drift=0.05),
    ),
}

SECOND_ARTICLE = {
    "visitors": _visitor_preset(
        "10% against 20%",
        "A bandit earns more, and learns more slowly.",
        Scenario(rates=(0.1, 0.2)),
        {
            "even": {"time": 248, "rate": 0.15},
            "epsilon_greedy:10%": {"time": 1400, "rate": 0.198},
            "epsilon_greedy:25%": {"time": 564, "rate": 0.201},
            "epsilon_greedy:50%": {"time": 278, "rate": 0.185},
            "epsilon_greedy:90%": {"time": 214, "rate": 0.17},
        },
    ),
    "visitors-close": _visitor_preset(
        "10% against 11%",
        "A bandit often never reaches significance.",
        Scenario(rates=(0.1, 0.11)),
        {
            "even": {"time": 1700, "decided": 20 / 25},
            "epsilon_greedy:10%": {"time": 3400, "decided": 13 / 25},
            "epsilon_greedy:50%": {"time": 2000, "decided": 19 / 25},
        },
    ),
    "visitors-three": _visitor_preset(
        "Three versions",
        "All three pairs differ within a few hundred visitors.",
        THREE_VERSIONS,
        THREE_REPORTED,
    ),
    "visitors-any-pair": _visitor_preset(
        "Three versions, any pair",
        "Three versions take a few hundred visitors. (Here, any one pair of them may differ.)",
        replace(THREE_VERSIONS, any_pair=True),
        THREE_REPORTED,
    ),
    "readers": Preset(
        "The readers’ rivals",
        "Regret is the fair measure, and UCB and test-then-commit should be compared too.",
        Scenario(
            rates=(0.1, 0.15, 0.2),
            trials=100,
            periods=100,
            test_share=0.1,
            strategies=("even", "test_then_commit", "epsilon_greedy", "ucb", "thompson"),
        ),
    ),
}

GROUPS = {
    "Apportion’s own": OURS,
    "From “Split test vs. multi-armed bandit”": FIRST_ARTICLE,
    "From “Why multi-armed bandit algorithm is not ‘better’ than A/B testing”": SECOND_ARTICLE,
}
PRESETS = OURS | FIRST_ARTICLE | SECOND_ARTICLE


def preset_of(scenario: Scenario) -> Preset | None:
    """The preset that asks the same question, with any number of runs and any seed."""
    for preset in PRESETS.values():
        if replace(scenario, runs=preset.scenario.runs, seed=preset.scenario.seed) == preset.scenario:
            return preset
    return None
