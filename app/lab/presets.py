"""Ready-made scenarios, with what the two articles report for theirs."""

from dataclasses import dataclass, field, replace

from app.lab.scenario import Scenario


@dataclass(frozen=True)
class Preset:
    title: str
    note: str  # for an article's scenario, what the article says
    scenario: Scenario
    # By strategy, the article's own figures, named like the fields of `app.lab.summary.Summary`.
    reported: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def is_claim(self) -> bool:
        return self not in OURS.values()


def _sweep(base: Scenario, name: str, *values: float) -> Scenario:
    return replace(base, sweep=name, values=values)


def _visitor_preset(title: str, note: str, base: Scenario, reported: dict[str, dict[str, float]]) -> Preset:
    return Preset(title, note, replace(base, by_visitor=True, strategies=tuple(reported)), reported)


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
            strategies=(
                "even",
                "thompson",
                "thompson_constant",
                "thompson_linear",
                "thompson_degressive",
                "thompson_progressive",
            ),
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


def matching(scenario: Scenario) -> str | None:
    """The name of the preset that asks the same question, with any number of runs and any seed."""
    for name, preset in PRESETS.items():
        if replace(scenario, runs=preset.scenario.runs, seed=preset.scenario.seed) == preset.scenario:
            return name
    return None


def reported(scenario: Scenario) -> dict[str, dict[str, float]]:
    """What an article reports for this scenario: by the figure's name, then by strategy."""
    figures: dict[str, dict[str, float]] = {}
    if name := matching(scenario):
        for strategy, its_figures in PRESETS[name].reported.items():
            for figure, value in its_figures.items():
                figures.setdefault(figure, {})[strategy] = value
    return figures
