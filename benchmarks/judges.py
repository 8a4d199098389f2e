"""What scores the method for money: the lab's accounts, and any judge whose folder is given.

A folder is either a simulator, with `arena.py` and `worlds.py`, or real accounts, with `predict.py` and
`accounts/`. Such judges are not part of this repository. A lower loss is better.
"""

import runpy
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from app.engine import money
from app.engine.constants import Constants
from app.engine.observations import Choice, Observations
from app.lab.market import KINDS, Report, play
from app.records.arrays import Flags, Floats

Judge = Callable[[Constants, int], Floats]  # from constants and a seed to a loss for each kind of account
HELPERS = ("worlds", "peers", "market")  # module names that the simulators have in common


def judges_in(folders: list[str]) -> dict[str, Judge]:
    """The lab stands in if no folder is given."""
    paths = [Path(folder).resolve() for folder in folders]
    found = {path.name: (_real if (path / "predict.py").exists() else _simulator)(path) for path in paths}
    return found or {"lab": _lab}


def _allocator(constants: Constants) -> Callable[..., Floats]:
    """`allocate`, with other constants."""

    def allocate(
        trials: Floats,
        successes: Floats,
        *,
        spend: Floats,
        clicks: Floats | None,
        active: Flags,
        budget: float,
        budgets: Floats | None = None,
    ) -> Floats:
        model = money.fit(
            Observations(trials, 1.0 * successes, spend, clicks, budgets=budgets), constants
        ).model
        return money.advise(model, Choice(active, budget)).amounts / budget

    return allocate


def _lab(constants: Constants, seed: int) -> Floats:
    def policy(report: Report, _last: Floats) -> Floats:
        spend, conversions, impressions, clicks, budgets = (
            None if table is None else table[:, 0] for table in report[:5]
        )
        trials, total = 0 * report.spend[:, 0] if impressions is None else impressions, report.total.item()
        told = {"spend": spend, "clicks": clicks, "budgets": budgets, "active": report.active[0]}
        return total * _allocator(constants)(trials, conversions, budget=total, **told)[None]

    accounts = [kind.draw(np.random.default_rng([seed, *name.encode()]), 1) for name, kind in KINDS.items()]
    won = [play(account, policy, np.random.default_rng(seed)).conversions.sum() for account in accounts]
    return 100 * (1 - np.array(won) / [account.best_possible.sum() for account in accounts])


def _simulator(folder: Path) -> Judge:
    """The loss is regret: the percentage of the best possible conversions that was lost."""
    sys.path.insert(0, str(folder))
    arena, worlds = (runpy.run_path(str(folder / name)) for name in ("arena.py", "worlds.py"))
    sys.path.remove(str(folder))
    for name in HELPERS:
        sys.modules.pop(name, None)

    def judge(constants: Constants, seed: int) -> Floats:
        losses = []
        for name, draw in worlds["WORLDS"].items():
            shape, luck = (np.random.default_rng([seed, zlib.crc32(name.encode()), part]) for part in (0, 1))
            won, best, *_ = arena["play"](draw(shape), _allocator(constants), luck)
            losses.append(100 * (1 - won / best))
        return np.array(losses)

    return judge


def _real(folder: Path) -> Judge:
    """The loss is each account's deviance over that of a power curve. It needs no seed."""
    scorer = runpy.run_path(str(folder / "predict.py"))
    tables = [scorer["read"](path) for path in sorted((folder / "accounts").glob("*.csv"))]

    def judge(constants: Constants, _seed: int) -> Floats:
        def predict(trials: Floats, successes: Floats, *, next_spend: Floats, **told: Any) -> Floats:
            model = money.fit(Observations(trials, successes, **told), constants).model
            return model.successes_given_spend(next_spend).sum(0)

        sums = [scorer["deviances"](table, [predict, scorer["power_curve"]])[0].sum(0) for table in tables]
        return np.array([ours / plain for ours, plain in sums])

    return judge
