"""How often the verdict is wrong, how soon it comes, and how true the estimated gain is."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import click
import numpy as np

from app.engine.comparison import estimate_gain
from app.engine.observations import Observations
from app.engine.verdict import judge
from app.records.arrays import Ints
from benchmarks.measure import print_table
from benchmarks.verdict_runs import (
    ELEVEN,
    RATE,
    Played,
    Split,
    World,
    adaptive,
    bandit,
    even,
    find_winner,
    play,
)

GAIN_WORLDS = {
    "1% and 1.5%": World((0.01, 0.015), 1000),
    "11 ads, 1% to 2%": World(ELEVEN, 500),
    "5 ads, spread 0.4": World((RATE,) * 5, 500, spread=0.4),
    "20 ads, spread 0.3": World((RATE,) * 20, 250, spread=0.3),
    "10 ads, spread 0.15": World((RATE,) * 10, 500, spread=0.15),
    "10 ads, spread 0.8": World((RATE,) * 10, 200, spread=0.8),
    "8 ads, a success a day each": World((RATE,) * 8, 50, spread=0.3),
    "5 ads, 200 successes a day each": World((RATE,) * 5, 10_000, spread=0.3),
    "8 ads drifting 4% a day": World((RATE,) * 8, 500, spread=0.3, drift=0.04),
    "2 equal ads": World((RATE,) * 2, 1000),
    "5 equal ads": World((RATE,) * 5, 500),
    "20 equal ads": World((RATE,) * 20, 250),
    "5 equal ads, 200 successes a day each": World((RATE,) * 5, 10_000),
}
FEW_GAIN_WORLDS = (
    "1% and 1.5%",
    "11 ads, 1% to 2%",
    "5 ads, spread 0.4",
    "8 ads, a success a day each",
    "5 equal ads",
)


def false_winners(runs: int) -> Iterator[list[object]]:
    cases = [(2, 200, 0.27), (2, 2000, 0.0), (2, 2000, 0.15), (2, 2000, 0.27), (2, 100_000, 0.27)]
    for ads, trials, noise in [*cases, (5, 2000, 0.15), (5, 2000, 0.27), (20, 2000, 0.27)]:
        yield _false_winners(str(ads), World((RATE,) * ads, trials, noise), runs * 4 // ads)
    yield _false_winners("2, for 365 days", World((RATE,) * 2, 2000, days=365), runs // 2)
    yield _false_winners("2, ahead of 3 worse", World((RATE, RATE, *(RATE / 2,) * 3), 2000, 0.27), runs)


def _false_winners(name: str, world: World, runs: int) -> list[object]:
    row: list[object] = [name, f"{world.trials:,}", world.noise]
    for split in (even, bandit):
        played = play(world, split, runs, seed=1)
        row += [f"{(played.day > 0).mean():.1%}", f"{(played.chi_squared_day > 0).mean():.0%}"]
    if len(world.rates) > 2:  # two ads are split evenly
        return [*row, f"{(play(world, find_winner, runs, seed=1).day > 0).mean():.1%}"]
    return [*row, row[3]]


def power(runs: int) -> Iterator[list[object]]:
    for ads, lead in ((2, 0.1), (2, 0.2), (2, 0.5), (5, 0.2), (5, 0.5), (20, 0.2), (20, 0.5)):
        world = World((RATE * (1 + lead), *(RATE,) * (ads - 1)), 2000)
        plays = [play(world, split, runs * 2 // ads, seed=2) for split in (even, bandit, find_winner)]
        chi_squared_found = _found(plays[0], plays[0].chi_squared_day, plays[0].chi_squared_winner)
        yield [
            ads,
            f"{lead:.0%}",
            chi_squared_found,
            *(_found(each, each.day, each.winner) for each in plays),
        ]


def _found(played: Played, day: Ints, winner: Ints) -> str:
    right = played.right(day, winner)
    typical_day = f", day {np.median(day[right]):.0f}" if right.any() else ""
    return f"{right.mean():.0%} / {((day > 0) & ~right).mean():.1%}{typical_day}"


def finding_the_winner(runs: int) -> Iterator[list[object]]:
    worlds = {
        "11 ads, 1% to 2%": World(ELEVEN, 5000, noise=0),
        "The same, noise 0.05": World(ELEVEN, 5000, noise=0.05),
        "The same, noise 0.15": World(ELEVEN, 5000),
        "11 ads 15% apart, noise 0.15": World(tuple(0.01 * 1.15 ** np.arange(11)), 500),
        "10 equal ads, one 30% better, noise 0.1": World((0.013, *(0.01,) * 10), 1000, noise=0.1),
        "10%, 15% and 20%": World((0.1, 0.15, 0.2), 33, noise=0),
    }
    for name, world in worlds.items():
        both = [play(replace(world, days=365), split, runs // 5, seed=3) for split in (even, find_winner)]
        trials = [played.trials.sum((1, 2)).mean() for played in both]
        yield [
            name,
            f"{trials[1] / trials[0]:.2f}",
            " → ".join(f"{played.right(played.day, played.winner).mean():.0%}" for played in both),
            " → ".join(f"{played.successes.sum() / played.trials.sum():.2%}" for played in both),
        ]


def gain_errors(world: World, split: Split, runs: int) -> tuple[float, float, float]:
    """The mean true and estimated gains, as parts of all successes, and how often the range held."""
    played = play(world, split, runs, looking=False, seed=4)
    truth = ((played.trials - played.trials.mean(-1, keepdims=True)) * played.steady_rates).sum((1, 2))
    active = np.ones(len(world.rates), bool)
    gains = [
        estimate_gain(Observations(*run), active) for run in zip(played.trials, played.successes, strict=True)
    ]
    estimate, low, high = np.array([(gain.estimate, gain.low, gain.high) for gain in gains]).T
    successes = played.successes.sum()
    return truth.sum() / successes, estimate.sum() / successes, ((low <= truth) & (truth <= high)).mean()


def gains(split: Split, names: Iterable[str], runs: int) -> Iterator[list[object]]:
    for name in names:
        truth, estimate, held = gain_errors(replace(GAIN_WORLDS[name], days=30), split, runs)
        error = f"{estimate / truth - 1:+.0%}" if abs(truth) > 1e-9 else "–"
        yield [name, f"{abs(truth):.1%}", f"{estimate:.1%}", error, f"{held:.0%}"]


def calibration(runs: int) -> Iterator[list[object]]:
    """On day 14 under the bandit: what was claimed, beside what was so."""
    for ads, spread in ((2, 0.3), (5, 0.3), (20, 0.15), (20, 0.5)):
        played = play(World((RATE,) * ads, 500, spread=spread, days=14), bandit, runs, looking=False, seed=5)
        facts = []
        for trials, successes, rates in zip(
            played.trials, played.successes, played.steady_rates.mean(1), strict=True
        ):
            found = judge(Observations(trials, successes), np.ones(ads, bool), margin=0.05)
            leader, ranges = found.test.leader.item(), found.estimates
            loss = 1 - rates[leader] / rates.max()
            held = ((ranges.low <= rates) & (rates <= ranges.high)).mean()
            facts.append([found.risk.p_best[leader], loss == 0, found.risk.loss[leader], loss, held])
        claimed, best, expected_loss, loss, held = np.mean(facts, 0)
        yield [ads, spread, f"{claimed:.0%} / {best:.0%}", f"{expected_loss:.1%} / {loss:.1%}", f"{held:.0%}"]


GAIN_HEADER = "Campaign | True gain | Estimated | Mean error | Range held"
TABLES: dict[str, tuple[Callable[[int], Iterator[list[object]]], str]] = {
    "false-winners": (
        false_winners,
        "Equal ads | Trials | Noise | Even | Even, χ² | Bandit | Bandit, χ² | Finding the winner",
    ),
    "power": (power, "Ads | Best ad's lead | Even, χ² | Even | Bandit | Finding the winner"),
    "finding": (finding_the_winner, "Campaign | Trials, as a part of even's | Right verdicts | Success rate"),
    "gain": (lambda runs: gains(bandit, GAIN_WORLDS, runs), GAIN_HEADER),
    "gain-adaptive": (lambda runs: gains(adaptive, FEW_GAIN_WORLDS, runs // 5), GAIN_HEADER),
    "calibration": (
        calibration,
        "Ads | Spread | Leader is best: said / was | Loss: said / was | 80% ranges held",
    ),
}


@click.command()
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--runs", default=500, help="Tables that look every day scale this to the number of ads.")
def main(tables: tuple[str, ...], runs: int) -> None:
    for name in tables or TABLES:
        rows, header = TABLES[name]
        print_table(header.split(" | "), rows(runs))


if __name__ == "__main__":
    main()
