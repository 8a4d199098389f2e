"""Replays `apportion plan` day by day over real accounts: `python -m benchmarks.replay FOLDER [DAYS]`.

Each CSV file in the folder is one account, and DAYS keeps to its last so many.

No plan was followed, so this shows whether the advice is sane and steady, not what it would have earned.
Each account is replayed with its plans ignored, and with each ticked off.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from app.cli.plan import plan_of
from app.planner.amounts import with_applied
from app.planner.rows import rows_at
from app.readers import read
from app.records.ads import BudgetHolder
from app.records.plans import Plan
from app.records.results import Results
from app.records.settings import UNKNOWN_CURRENCY
from benchmarks.measure import print_table

FIRST_PLAN = 28  # days of results
TRIFLE = 1  # in the account's currency
HEADER = [
    *("Account", "Plans were", "Plans", "Edits: median", "Nine in ten", "No change"),
    *("Edits worth under 1 a day", "Edits reversed the next day", "Budget moved", "Spend rises over 2%"),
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


def daily_plans(path: Path, is_ticked: bool, days: slice) -> Iterator[Plan]:
    """Ticks are kept only for rows whose budgets the file does not show."""
    reading = read(path.read_bytes())
    noted: tuple[BudgetHolder, ...] = ()
    for period in reading.results.periods[FIRST_PLAN - 1 :][days]:
        results = until(reading.results, period.last)
        results = replace(results, holders=results.holders + noted)
        plan = plan_of(results, reading.currency or UNKNOWN_CURRENCY, {})
        if is_ticked:
            rows = rows_at(results.ads, plan.settings.level, results.holders)
            changed = {row.key: row.amount for row in plan.changes}
            holders = with_applied(results, rows, plan.settings, plan.period, changed)
            noted = tuple(holder for holder in holders if holder.row_key)
        if plan.rows:
            yield plan


def measures(path: Path, is_ticked: bool, days: slice) -> list[str]:
    plans = list(daily_plans(path, is_ticked, days))
    counts = [len(plan.changes) for plan in plans]
    edits = max(sum(counts), 1)
    parts = (
        np.mean(np.equal(counts, 0)),
        sum(row.worth < TRIFLE for plan in plans for row in plan.changes) / edits,
        sum(_reversed(*pair) for pair in pairwise(plans)) / edits,
        np.mean([float(sum(abs(row.change) for row in plan.changes) / plan.budget) / 2 for plan in plans]),
        np.mean([(plan.spend or 0) > 1.02 * (plan.spend_now or 0) for plan in plans]),
    )
    quantiles = (f"{each:.0f}" for each in np.quantile(counts, [0.5, 0.9]))
    named = [path.stem, "ticked" if is_ticked else "ignored", str(len(plans))]
    return [*named, *quantiles, *(f"{part:.1%}" for part in parts)]


def _reversed(plan: Plan, following: Plan) -> int:
    changes = {row.key: row.change for row in plan.changes}
    return sum(row.change * changes.get(row.key, 0) < 0 for row in following.changes)


def main() -> None:
    paths = sorted(Path(sys.argv[1]).glob("*.csv"))
    days = slice(-int(sys.argv[2]) if sys.argv[2:] else None, None)
    print_table(HEADER, (measures(path, ticked, days) for path in paths for ticked in (False, True)))


if __name__ == "__main__":
    main()
