"""Makes the tables of `docs/reproduction.md`: the two articles' figures beside the lab's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from app import formats
from app.lab.experiment import Experiment, Summary
from app.lab.scenario import FIRST_ARTICLE, PARAMETERS, PRESETS, SECOND_ARTICLE
from app.lab.split_tests import Figure
from app.records.plans import Range
from benchmarks.measure import print_table

RUNS = 2000
PLACES = (("rate", 1), ("decided", 0))


def simulate(name: str, **changes: Any) -> list[Summary]:
    experiment = Experiment(replace(PRESETS[name].scenario, **{"runs": RUNS} | changes))
    return experiment.summarise(experiment.run())


def sweeps() -> Iterator[list[str]]:
    for name, preset in FIRST_ARTICLE.items():
        if parameter := PARAMETERS.get(preset.scenario.sweep):
            pair, is_noisy = ("split", "thompson"), parameter.name == "deviation"
            rounded = simulate(name, strategies=pair, rounded=True, runs=RUNS if is_noisy else 1)
            both = [rounded, simulate(name, strategies=pair)]
            for at, value in enumerate(preset.scenario.values):
                cells = [cell for rows in both for cell in _duel(*rows[2 * at : 2 * at + 2])]
                yield [f"`{name}`", parameter.write_number(value), *cells]


def _duel(split: Summary, bandit: Summary) -> list[str]:
    """The split test's mean successes, and the bandit's lead with two standard errors."""
    leads = bandit.figures[Figure.EXPECTED] - split.figures[Figure.EXPECTED]
    error = f" ± {2 * leads.std() / RUNS**0.5:.1f}" if leads.std() else ""
    return [formats.number(split.successes.estimate, places=0), f"{leads.mean():+.1f}{error}"]


def fifty() -> Iterator[list[str]]:
    variants = [simulate("fifty"), simulate("fifty", rounded=False), simulate("drift")]
    reported = PRESETS["fifty"].reported
    for at, row in enumerate(variants[0]):
        article = reported[row.variant.name]["successes"]
        over_even = row.figures[Figure.SUCCESSES] / variants[0][1].figures[Figure.SUCCESSES]
        ratio = Range(over_even.mean(), *np.quantile(over_even, [0.1, 0.9]))
        ours = [_span(rows[at].successes) for rows in variants]
        ratios = [f"{article / reported['even']['successes']:.2f}", _span(ratio, places=2)]
        yield [row.variant.strategy.title, f"{article:,}", ours[0], *ratios, *ours[1:]]
    _, even, split, _ = (row.figures[Figure.SUCCESSES] for row in variants[2])
    yield ["Runs with the split test below even", "", "", "", "", "", f"{(split < even).mean():.0%}"]


def visitors() -> Iterator[list[str]]:
    for name, preset in SECOND_ARTICLE.items():
        for row in simulate(name) if preset.reported else ():
            article = preset.reported[row.variant.name]
            rate, decided = (formats.percent(article.get(key), places=places) for key, places in PLACES)
            percentages = Range(*(100 * end for end in vars(row.rate).values()))
            times = [f"{article['time']:,}", _span(row.time)]
            rest = [
                rate,
                _span(percentages, places=1, unit="%"),
                decided,
                f"{row.decided:.0%}",
                f"{row.wrong:.0%}",
            ]
            yield [f"`{name}`", row.variant.strategy.title, *times, *rest]


def readers() -> Iterator[list[str]]:
    for row in simulate("readers"):
        yield [row.variant.strategy.title, _span(row.regret)]


def false_winners() -> Iterator[list[str]]:
    for row in simulate("false-winners"):
        yield [f"{row.variant.value}", f"{row.wrong:.0%}"]


def _span(span: Range, places: int = 0, unit: str = "") -> str:
    return f"{span.estimate:,.{places}f}{unit} ({span.low:,.{places}f}–{span.high:,.{places}f})"


def main() -> None:
    duels = [
        f"{counts}: {what}" for counts in ("Rounded", "Drawn") for what in ("split test", "bandit's lead")
    ]
    print_table(["Preset", "Value", *duels], sweeps())
    print_table(
        ["Successes", "Article", "Ours", "Article ÷ even", "Ours ÷ even", "Drawn", "With drift"], fifty()
    )
    pairs = [
        column for figure in ("Visitors", "Rate", "Decided") for column in (f"{figure}: article", "Ours")
    ]
    print_table(["Preset", "Strategy", *pairs, "Wrong winner"], visitors())
    print_table(["Strategy", "Regret"], readers())
    print_table(["Daily looks", "Runs with a false winner"], false_winners())


if __name__ == "__main__":
    main()
