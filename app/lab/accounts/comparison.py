"""Apportion beside leaving the budgets alone, on the same simulated accounts with the same luck."""

from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from app.exports.cells import number_cell
from app.lab.accounts.kinds import KINDS
from app.lab.accounts.market import Account, Outcome, Policy, Report, leave_alone, play
from app.lab.strategies import planned_amounts
from app.lab.summary import range_of
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.plans import Range
from app.records.results import Metric
from app.records.settings import Goal, Settings

RUNS, MOST_RUNS = 4, 1000
HARM = 0.02  # a run that ends this much worse than leaving the budgets alone was harmed


@dataclass(frozen=True, eq=False)
class Score:
    name: str
    title: str
    path: Floats  # days: the mean gain so far over leaving the budgets alone
    gain: Range  # over leaving them alone, in the whole run
    regret: float  # the part of the best possible conversions that was lost
    harmed: float  # the part of the runs
    moved: float  # the part of the budget that changed hands a day
    quiet: float  # the part of the days on which nothing changed


def apportion(report: Report, _last: Floats) -> Floats:
    """Follow each run's plan, as the pages and `apportion plan` make it."""

    def amounts(run: int) -> Floats:
        spend, conversions, impressions, clicks, budgets = (
            None if table is None else table[:, run] for table in report[:5]
        )
        tables = {
            Metric.SPEND: spend,
            Metric.CONVERSIONS: conversions,
            Metric.IMPRESSIONS: impressions,
            Metric.CLICKS: clicks,
        }
        settings = Settings(Goal.CONVERSIONS_PER_SPEND, round(Decimal(report.total[run].item()), 2))
        return planned_amounts(tables, budgets, report.active[run], settings)

    return np.array([amounts(run) for run in range(len(report.active))])


def without_budgets(policy: Policy) -> Policy:
    """The policy, given exports that do not show the budgets."""
    return lambda report, last: policy(report._replace(budgets=None), last)


POLICIES: dict[str, tuple[str, Policy]] = {
    "leave": ("Leave the budgets alone", leave_alone),
    "adaptive": ("Follow Apportion’s plans", apportion),
}


def compare(
    kind: str, runs: int = RUNS, seed: int = 0, policies: dict[str, tuple[str, Policy]] = POLICIES
) -> list[Score]:
    """A score for each policy, of which the first is the baseline, and a last one for the optimum."""
    if kind not in KINDS:
        raise Refusal(f"There is no kind of account “{kind}”. Choose from {', '.join(KINDS)}.", "account")
    if runs > MOST_RUNS:
        raise Refusal(f"An account can be simulated up to {MOST_RUNS:,} times.", "runs")
    account = KINDS[kind].draw(np.random.default_rng([seed, *kind.encode()]), runs)
    outcomes = {
        (name, title): play(account, policy, np.random.default_rng(seed))
        for name, (title, policy) in policies.items()
    }
    baseline = next(iter(outcomes.values()))
    outcomes["optimum", "The best budgets, with hindsight"] = replace(
        baseline, conversions=account.best_possible, moved=baseline.moved * np.nan
    )
    return [_score(*names, outcome, baseline, account) for names, outcome in outcomes.items()]


def _score(name: str, title: str, outcome: Outcome, baseline: Outcome, account: Account) -> Score:
    gains = outcome.conversions.cumsum(0) / baseline.conversions.cumsum(0) - 1
    return Score(
        name,
        title,
        path=gains.mean(1),
        gain=range_of(gains[-1]),
        regret=float(1 - (outcome.conversions.sum(0) / account.best_possible.sum(0)).mean()),
        harmed=float((gains[-1] < -HARM).mean()),
        moved=float(outcome.moved.mean()),
        quiet=float(np.heaviside(1e-9 - outcome.moved, 1).mean()),
    )


def csv_rows(scores: list[Score]) -> list[list[str]]:
    header = ["strategy", "gain", "gain_low", "gain_high", "regret", "harmed", "moved", "quiet_days"]
    figures = (
        (each.gain.estimate, each.gain.low, each.gain.high, each.regret, each.harmed, each.moved, each.quiet)
        for each in scores
    )
    return [header, *([each.name, *map(number_cell, row)] for each, row in zip(scores, figures, strict=True))]
