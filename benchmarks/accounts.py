"""What each way of setting budgets earns on the lab's simulated ad accounts.

    python -m benchmarks.accounts [runs per kind] [seed]

The other methods are plain versions of common practice. They were not tuned on these accounts.
"""

import sys

import numpy as np

from app.engine import classic
from app.engine.classic import gather
from app.engine.observations import Choice, Observations
from app.lab.market import KINDS, POLICIES, Report, apportion, compare, leave_alone
from app.records.arrays import Floats
from benchmarks.measure import print_table

RUNS = 24
WEEK, MONTH = 7, 28


def spends_its_budget(report: Report) -> Floats:
    budgets = report.spend if report.budgets is None else report.budgets
    return 1.0 * (report.spend[-WEEK:].sum(0) >= 0.85 * budgets[-WEEK:].sum(0))


def by_cpa_rule(report: Report, last: Floats) -> Floats:
    """Twice a week, a fifth more for a cheap row that spends its budget, and a fifth less for a dear one."""
    now = leave_alone(report, last)
    if len(report.spend) % WEEK not in (0, 3):
        return now
    won, cost = (each[-2 * WEEK :].sum(0) for each in (report.conversions, report.spend))
    due = cost * won.sum(-1, keepdims=True) / cost.sum(-1, keepdims=True)
    return leave_alone(
        report, now * (1 + 0.2 * (won > 1.2 * due) * spends_its_budget(report) - 0.2 * (won < 0.8 * due))
    )


def by_thompson(report: Report, last: Floats) -> Floats:
    """Towards the beta bandit's split, by about 30% a day at most."""
    seen = Observations(report.spend[-MONTH:], report.conversions[-MONTH:], report.spend[-MONTH:])
    wanted = classic.thompson(gather(seen, Choice(report.active))) * report.total
    now = leave_alone(report, last)
    return leave_alone(report, np.clip(wanted, 0.7 * now, 1.3 * now))


def by_power_curves(report: Report, last: Floats) -> Floats:
    """Power curves by ridge regression, and steps of up to 15% towards equal marginal returns."""
    spend, now = report.spend, leave_alone(report, last)
    ran = spend > 0
    traffic = report.conversions if report.clicks is None else report.clicks
    x, y = (np.log(each + 0.5) * ran for each in (spend, traffic))
    x, y = ((each - each.sum(0) / np.maximum(ran.sum(0), 1)) * ran for each in (x, y))
    power = np.clip(((x * y).sum(0) + 0.75 * 0.5) / ((x * x).sum(0) + 0.5), 0.1, 1)
    won, cost = report.conversions[-MONTH:].sum(0), spend[-MONTH:].sum(0)
    usual = (won.sum(-1, keepdims=True) + 1) / cost.sum(-1, keepdims=True)
    growth = (now + 1) / (cost / np.maximum(ran[-MONTH:].sum(0), 1) + 1)
    marginal = power * (won + 8) / (cost + 8 / usual) * growth ** (power - 1)
    lead = marginal / ((marginal * now).sum(-1, keepdims=True) / report.total)
    return leave_alone(
        report, now * np.clip(np.where(spends_its_budget(report), lead**0.3, 0.95), 0.85, 1.15)
    )


METHODS = {
    "leave": POLICIES["leave"],
    "thompson": ("Thompson, capped at 30%", by_thompson),
    "rule": ("CPA rule", by_cpa_rule),
    "curves": ("Power curves", by_power_curves),
    "hidden": (
        "Apportion, budgets hidden",
        lambda report, last: apportion(report._replace(budgets=None), last),
    ),
    "adaptive": ("Apportion", apportion),
}


def main(runs: int = RUNS, seed: int = 0) -> None:
    scores = {kind.title: compare(name, runs, seed, METHODS)[:-1] for name, kind in KINDS.items()}
    figures = np.array(
        [
            [(each.regret, each.gain.estimate, each.harmed, each.moved, each.quiet) for each in row]
            for row in scores.values()
        ]
    )
    regrets, *others = np.moveaxis(figures, -1, 0)
    labels = ("Gain over leaving alone", "Accounts harmed", "Budget moved a day", "Days without a change")
    table = dict(zip(scores, regrets, strict=True)) | {
        "**Regret, geometric mean**": np.exp(np.log(regrets).mean(0))
    }
    table |= {f"**{label}**": each.mean(0) for label, each in zip(labels, others, strict=True)}
    print_table(
        ("Account", *(title for title, _ in METHODS.values())),
        ((label, *(f"{each:.1%}" for each in row)) for label, row in table.items()),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
