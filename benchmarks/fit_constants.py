"""Fit the constants of the method for money, on the lab's simulated accounts.

    python -m benchmarks.fit_constants [minutes]

Each trial plays one batch of accounts twice with the same luck, with the constants nudged in opposite
directions (simultaneous perturbation stochastic approximation). It prints what to put in
`app/engine/money/constants.py`.
"""

import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from time import process_time

import numpy as np

from app.engine.money.constants import FITTED, Constants
from app.lab.accounts.comparison import apportion
from app.lab.accounts.kinds import KINDS
from app.lab.accounts.market import Account, leave_alone, play
from app.records.arrays import Floats

FIRST_SEED = 1000  # the benchmarks use lower ones
RESULTS_A_DAY = 240  # runs × rows in a batch
NUDGE, LEARNING_RATE = 0.22, 0.15  # on the log scale
RIDGE = 0.01  # keeps a constant that matters little where it was
# What counts as much as 1% more regret:
MOVED = 0.002  # this much more of the budget moved a day
HARM = 0.0005  # this much more lost, on average, against leaving the budgets alone


def batches(seed: int) -> Iterator[Account]:
    """Every kind in turn, a quarter of them with the budgets hidden."""
    rng = np.random.default_rng(seed)
    while True:
        for kind in KINDS.values():
            account = kind.draw(rng, RESULTS_A_DAY // kind.draw(rng, 1).size.size)
            yield replace(account, unreported=account.unreported + ("budgets",) * (rng.random() < 0.25))


def loss(constants: Constants, account: Account, seed: int, left_alone: Floats) -> float:
    outcome = play(account, partial(apportion, constants=constants), np.random.default_rng(seed))
    won = outcome.conversions.sum(0)
    regret, harm = 1 - (won / account.best_possible.sum(0)).mean(), np.maximum(1 - won / left_alone, 0).mean()
    return float(np.log(max(regret, 0) + 0.005) + (outcome.moved.mean() / MOVED + harm / HARM) / 100)


def fitted(start: Constants, accounts: Iterator[Account], seconds: float) -> Constants:
    """The mean of the second half of the path (Polyak–Ruppert averaging)."""
    names, point = list(asdict(start)), np.log(list(asdict(start).values()))

    def constants_at(logs: Floats) -> Constants:
        return Constants(
            **{name: float(f"{value:.3g}") for name, value in zip(names, np.exp(logs), strict=True)}
        )

    path, end = [point], process_time() + seconds
    for seed, account in zip(count(FIRST_SEED), accounts):
        nudge = NUDGE * np.random.default_rng([seed, 1]).choice([-1, 1], len(names))
        left_alone = play(account, leave_alone, np.random.default_rng(seed)).conversions.sum(0)
        up, down = (
            loss(constants_at(path[-1] + each), account, seed, left_alone) for each in (nudge, -nudge)
        )
        gradient = np.clip(up - down, -0.25, 0.25) / (2 * nudge) + RIDGE * (path[-1] - point)
        path.append(path[-1] - LEARNING_RATE * gradient)
        mean = constants_at(np.mean(path[len(path) // 2 :], axis=0))
        if process_time() > end:
            return mean
        if len(path) % 100 == 0:
            print(len(path), mean, flush=True)
    return mean


if __name__ == "__main__":
    print(fitted(FITTED, batches(FIRST_SEED), 60 * float(sys.argv[1] if sys.argv[1:] else 20)))
