"""Replays `apportion plan` day by day over real accounts: `python -m benchmarks.replay FOLDER`.

Each CSV file in the folder is one account. No plan was followed, so this shows whether the advice
is sane and steady, not what it would have earned.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, starmap
from pathlib import Path

import numpy as np

from app.cli.plan import plan_of
from app.readers import read
from app.records.ads import BudgetHolder
from app.records.messages import code_of
from app.records.plans import Plan
from app.records.results import Results
from app.records.settings import UNKNOWN_CURRENCY
from benchmarks.measure import print_table

FIRST_PLAN = 28  # days of results
WEEK = 7
FAR = 1.6
HEADER = [
    "Account",
    "Plans",
    "Budget beyond 1.6 × a row’s week",
    "Changes hands overnight",
    "Moved by a plan",
    "No change worth making",
]


def until(results: Results, day: int) -> Results:
    """What an export on the morning after that day would have held."""
    ends = np.array([period.last for period in results.periods])
    known = results.only(ends[results.period_index] <= day)
    listed, ad_index = np.unique(known.ad_index, return_inverse=True)
    holders = tuple(_holder_until(holder, day) for holder in results.holders)
    return replace(known, ads=tuple(results.ads[ad] for ad in listed), ad_index=ad_index, holders=holders)


def _holder_until(holder: BudgetHolder, day: int) -> BudgetHolder:
    budgets = (replace(each, last=min(each.last, day)) for each in holder.budgets if each.first <= day)
    return replace(holder, budgets=tuple(budgets))


def daily_plans(path: Path) -> Iterator[tuple[Plan, dict[str, float]]]:
    """Each with what its rows spent a day in the week before it, by key."""
    reading = read(path.read_bytes())
    for period in reading.results.periods[FIRST_PLAN - 1 :]:
        plan = plan_of(until(reading.results, period.last), reading.currency or UNKNOWN_CURRENCY, {})
        week = np.array([each.last > period.last - WEEK for each in plan.series_periods])
        if week.any():
            yield plan, {row.key: np.dot(row.recent.used, week) / week.sum() for row in plan.rows}


def measures(path: Path) -> list[str]:
    """In brackets: the same for leaving every row as it is."""
    plans, weeks = zip(*daily_plans(path), strict=True)
    both = plans, list(map(_left_alone, plans))
    beyond = [np.mean(list(map(_beyond, each, weeks))) for each in both]
    overnight = [np.mean(list(starmap(_changed_hands, pairwise(each)))) for each in both]
    moved = np.mean([float(sum(abs(row.change) for row in plan.changes) / plan.budget) / 2 for plan in plans])
    quiet = np.mean([code_of(plan.headline) == "headline.no_change" for plan in plans])
    compared = (f"{ours:.1%} ({alone:.1%})" for ours, alone in (beyond, overnight))
    return [path.name, str(len(plans)), *compared, f"{moved:.1%}", f"{quiet:.1%}"]


def _left_alone(plan: Plan) -> Plan:
    total = sum(row.now for row in plan.rows)
    rows = tuple(replace(row, amount=row.now, share=float(row.now / total)) for row in plan.rows)
    return replace(plan, budget=total, rows=rows)


def _beyond(plan: Plan, usual: dict[str, float]) -> float:
    return sum(max(float(row.amount) - FAR * usual[row.key], 0) for row in plan.rows) / float(plan.budget)


def _changed_hands(one: Plan, other: Plan) -> float:
    before, after = ({row.key: row.share for row in plan.rows} for plan in (one, other))
    return sum(abs(after.get(key, 0) - before.get(key, 0)) for key in before | after) / 2


def main() -> None:
    print_table(HEADER, map(measures, sorted(Path(sys.argv[1]).glob("*.csv"))))


if __name__ == "__main__":
    main()
