"""How often the budget curve's range, and the gain's, hold the truth in simulated accounts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import click
import numpy as np

from app.engine import money
from app.engine.observations import Choice, Observations
from app.features.reports.figures import gain_between
from app.lab.market import KINDS, PAST, Account, Report, leave_alone, play
from app.records.arrays import Floats
from benchmarks.measure import print_table

MULTIPLES = np.array([0.5, 1, 2])
REPORTED_DAYS = 30


def observations_of(report: Report) -> Observations:
    """Of the only run."""
    spend, conversions, impressions, clicks, budgets = (
        None if each is None else each[:, 0] for each in report[:5]
    )
    trials = np.zeros_like(spend) if impressions is None else impressions
    return Observations(trials, conversions, spend, clicks, budgets=budgets)


def live(account: Account, seed: int) -> tuple[Observations, Floats, Floats]:
    """The results, and days × rows of what the plans set and the budgets left alone."""
    seen, (actual, alone) = [], np.zeros((2, *account.live.shape))

    def policy(report: Report, last: Floats) -> Floats:
        day = len(report.spend)
        seen.append(observations_of(report))
        actual[day] = money.advise(
            money.fit(seen[-1]).model, Choice(report.active[0], report.total.item())
        ).amounts
        alone[day] = leave_alone(report, last if day == PAST else alone[day - 1])
        return actual[day]

    play(account, policy, np.random.default_rng(seed))
    return seen[-1], actual[:-1, 0], alone[:-1, 0]


def measure(account: Account, seed: int) -> Iterator[tuple[str, float]]:
    observations, actual, alone = live(account, seed)
    today = len(actual) - 1
    model = money.fit(observations).model
    splits = money.best_split(model, account.live[today, 0], MULTIPLES * account.total[today].item())
    said = model.expected(splits).total
    truth = np.mean([account.expected(day, splits).sum(1) for day in range(today - 6, today + 1)], axis=0)
    for multiple, held in zip(MULTIPLES, (said.low <= truth) & (truth <= said.high), strict=True):
        yield f"Curve holds, at {multiple:g}×", held

    days = np.arange(len(actual))[-REPORTED_DAYS:]
    gain = gain_between(observations, actual, alone, np.isin(np.arange(len(actual)), days))
    won, kept = (sum(account.expected(day, each[day]).sum() for day in days) for each in (actual, alone))
    yield "True gain", (won - kept) / won
    yield "Estimated", gain.estimate / won
    yield "Its range holds", gain.low <= won - kept <= gain.high


@click.command()
@click.option("--runs", default=3, show_default=True, help="For each kind of account.")
@click.option("--seed", default=0, show_default=True)
def main(runs: int, seed: int) -> None:
    found: dict[str, list[float]] = defaultdict(list)
    for number, kind in enumerate(list(KINDS.values()) * runs):
        # Relearning is left out, so that the true gain is that of the split alone.
        account = replace(kind.draw(np.random.default_rng([seed, number]), 1), relearning=0.0)
        for name, value in measure(account, number):
            found[name].append(float(value))
    print_table(["", "Plans followed"], ([name, f"{np.mean(each):.1%}"] for name, each in found.items()))


if __name__ == "__main__":
    main()
