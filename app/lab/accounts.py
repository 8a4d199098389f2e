"""Apportion beside leaving the budgets alone, on the same simulated accounts with the same luck."""

from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from itertools import pairwise

import numpy as np

from app.exports.cells import number_cell
from app.lab.market import KINDS, Outcome, Policy, Report, leave_alone, play
from app.lab.summary import range_of
from app.planner.allocating import allocate
from app.planner.estimates import Estimates, fit
from app.planner.observing import observe
from app.planner.pacing import pace_of
from app.records.ads import Ad, Budget, BudgetHolder, BudgetKind, Level, Status
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.results import METRICS, History, Metric, Period, Results
from app.records.settings import Goal, Settings

RUNS, MOST_RUNS = 4, 1000
HARM = 0.02  # a run that ends this much worse than leaving the budgets alone was harmed
FIRST_DAY = date(2024, 1, 1).toordinal()


class Score:
    """One policy's outcome beside the baseline's. `best` is the optimum's."""

    def __init__(self, name: str, title: str, outcome: Outcome, baseline: Outcome, best: Outcome) -> None:
        gains = outcome.conversions.cumsum(0) / baseline.conversions.cumsum(0) - 1
        self.name, self.title = name, title
        self.path, self.gain = gains.mean(1), range_of(gains[-1])  # so far on each day, and in the whole run
        self.regret = float(1 - (outcome.conversions.sum(0) / best.conversions.sum(0)).mean())
        self.harmed = float((gains[-1] < -HARM).mean())  # the part of the runs
        self.moved = float(outcome.moved.mean())  # the part of the budget that changed hands a day
        self.quiet = float(
            np.heaviside(1e-9 - outcome.moved, 1).mean()
        )  # the part of the days with no change


def apportion(report: Report, _last: Floats) -> Floats:
    """Follow each run's plan, as the pages and `apportion plan` make it."""
    columns = {
        Metric.SPEND: report.spend,
        Metric.CONVERSIONS: report.conversions,
        Metric.IMPRESSIONS: report.impressions,
        Metric.CLICKS: report.clicks,
    }
    amounts = []
    for run, active in enumerate(report.active):
        tables = {metric: table[:, run] for metric, table in columns.items() if table is not None}
        budgets = None if report.budgets is None else report.budgets[:, run]
        settings = Settings(Goal.CONVERSIONS_PER_SPEND, round(Decimal(report.total[run].item()), 2))
        amounts.append(planned_amounts(tables, budgets, active, settings))
    return np.array(amounts)


def planned_amounts(
    tables: Mapping[Metric, Floats], budgets: Floats | None, active: Flags, settings: Settings
) -> Floats:
    """The amounts of the plan that a campaign with these daily results would get. Tables are days × ads."""
    shape = next(iter(tables.values())).shape
    days = range(FIRST_DAY, FIRST_DAY + shape[0])
    statuses = (Status.RUNNING if runs else Status.PAUSED for runs in active.tolist())
    ads = tuple(Ad(str(at), status=status, id=at) for at, status in enumerate(statuses))
    missing = np.full(shape, np.nan)
    values = np.stack([tables.get(each, missing) for each in METRICS], -1)
    holders = tuple(
        BudgetHolder(Level.AD, ad, BudgetKind.DAILY, budgets=tuple(_budgets(amounts)))
        for ad, amounts in zip(ads, () if budgets is None else budgets.T, strict=False)
    )
    day, ad = np.indices(shape).reshape(2, -1)
    results = Results(ads, tuple(map(Period, days, days)), ad, day, values[day, ad], holders=holders)
    observed = observe(History(results), settings)
    return allocate(
        Estimates(observed, fit(observed, settings), pace_of(observed, settings), settings)
    ).amounts


def _budgets(daily: Floats) -> Iterator[Budget]:
    """One for each run of days with the same amount."""
    starts = np.flatnonzero(np.diff(daily.round(2), prepend=-1)).tolist()
    for first, end in pairwise([*starts, len(daily)]):
        yield Budget(FIRST_DAY + first, FIRST_DAY + end - 1, Decimal(f"{daily[first]:.2f}"))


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
    best = Outcome(account.best_possible, baseline.moved * np.nan)
    outcomes["optimum", "The best budgets, with hindsight"] = best
    return [Score(*names, outcome, baseline, best) for names, outcome in outcomes.items()]


def csv_rows(scores: list[Score]) -> list[list[str]]:
    header = ["strategy", "gain", "gain_low", "gain_high", "regret", "harmed", "moved", "quiet_days"]
    figures = (
        (each.gain.estimate, each.gain.low, each.gain.high, each.regret, each.harmed, each.moved, each.quiet)
        for each in scores
    )
    return [header, *([each.name, *map(number_cell, row)] for each, row in zip(scores, figures, strict=True))]
