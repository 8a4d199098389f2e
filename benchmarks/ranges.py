"""How often the budget curve's range, and the gain's, hold the truth in simulated accounts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import click
import numpy as np

from app.engine import money
from app.engine.observations import Observations
from app.features.reports.service.gains import follow, gain_between
from app.lab.accounts.kinds import KINDS
from app.lab.accounts.market import PAST, Account, Report, leave_alone, play
from app.records.arrays import Floats
from benchmarks.measure import print_table

MULTIPLES = np.array([0.5, 1, 2])
REPORTED_DAYS = 30


def observations_of(report: Report, shows_budgets: bool) -> Observations:
    """Of the only run."""
    spend, conversions, impressions, clicks, budgets = (
        None if each is None else each[:, 0] for each in report[:5]
    )
    trials = np.zeros_like(spend) if impressions is None else impressions
    return Observations(trials, conversions, spend, clicks, budgets=budgets if shows_budgets else None)


def live(
    account: Account, shows_budgets: bool, follows: bool, seed: int
) -> tuple[Observations, Floats, Floats, Floats]:
    """The results, and days × rows of what was planned, what was set, and the budgets left alone."""
    seen, (planned, actual, alone) = [], np.zeros((3, *account.live.shape))

    def policy(report: Report, last: Floats) -> Floats:
        day = len(report.spend)
        seen.append(observations_of(report, shows_budgets))
        planned[day] = money.advise(money.fit(seen[-1]).model, report.active[0], report.total.item()).amounts
        alone[day] = leave_alone(report, last if day == PAST else alone[day - 1])
        actual[day] = planned[day] if follows else alone[day]
        return actual[day]

    play(account, policy, np.random.default_rng(seed))
    return seen[-1], planned[:-1, 0], actual[:-1, 0], alone[:-1, 0]


def measure(account: Account, shows_budgets: bool, follows: bool, seed: int) -> Iterator[tuple[str, float]]:
    observations, planned, actual, alone = live(account, shows_budgets, follows, seed)
    today = len(planned) - 1
    model = money.fit(observations).model
    splits = money.best_split(model, account.live[today, 0], MULTIPLES * account.total[today].item())
    said = money.expected(model, splits).total
    truth = np.mean([account.expected(day, splits).sum(1) for day in range(today - 6, today + 1)], axis=0)
    for multiple, held in zip(MULTIPLES, (said.low <= truth) & (truth <= said.high), strict=True):
        yield f"Curve holds, at {multiple:g}×", held

    following = follow(observations, planned, np.zeros_like(planned))
    days = np.arange(len(planned))[-REPORTED_DAYS:]
    counted = following.followed & np.isin(np.arange(len(planned)), days)
    yield "A gain is shown", counted.any()
    if counted.any():
        gain = gain_between(observations, following, counted)
        won, kept = (
            np.array([account.expected(day, each[day]).sum() for day in days]) for each in (actual, alone)
        )
        true_gain = (won - kept)[counted[days]].sum()
        yield "True gain", true_gain / won.sum()
        yield "Estimated", gain.estimate / won.sum()
        yield "Its range holds", gain.low <= true_gain <= gain.high


@click.command()
@click.option("--runs", default=3, show_default=True, help="For each kind of account.")
@click.option("--seed", default=0, show_default=True)
def main(runs: int, seed: int) -> None:
    cases = {
        "Followed, budgets known": (True, True),
        "Followed, spend only": (False, True),
        "Not followed, spend only": (False, False),
    }
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for case, options in cases.items():
        for number, kind in enumerate(list(KINDS.values()) * runs):
            # Relearning is left out, so that the true gain is that of the split alone.
            account = replace(kind.draw(np.random.default_rng([seed, number]), 1), relearning=0.0)
            for name, value in measure(account, *options, number):
                found[name][case].append(float(value))
    rows = (
        [name, *(f"{np.mean(each[case]):.1%}" if each[case] else "–" for case in cases)]
        for name, each in found.items()
    )
    print_table(["", *cases], rows)


if __name__ == "__main__":
    main()
