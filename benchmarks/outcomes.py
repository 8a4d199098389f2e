"""Times a plan that learns from two years of sales. Given a shop's ads and sales, also replays them."""

from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path

import click
import numpy as np

from app.engine.incrementality import WEEK, holdout_effect
from app.planner.observing import observe
from app.planner.outcomes import suggested_role
from app.planner.plans import make_plan
from app.planner.rows import rows_at
from app.readers import read
from app.readers.business import read_business_files
from app.records.ads import Level
from app.records.outcomes import Adjustment, Role, Sale
from app.records.results import History, Results
from app.records.settings import Goal, Settings
from benchmarks.measure import duration, median_seconds, print_table

ROWS, DAYS, FIRST_DAY = 50, 730, date(2025, 1, 1).toordinal()
TEST_WEEKS = 6


def with_roles(results: Results, goal: Goal) -> Settings:
    rows = rows_at(results.ads, Level.HOLDER, results.holders)
    roles = (Adjustment(row.level, row.key, role=suggested_role(row) or Role.PROSPECTING) for row in rows)
    return Settings(goal, Decimal(5000), level=Level.HOLDER, adjustments=tuple(roles))


def invented_shop() -> Results:
    """Each budget is changed about once a fortnight."""
    rng = np.random.default_rng(0)
    budgets = (100 * np.exp(rng.normal(0, 0.3, (DAYS // 14 + 1, ROWS)))).round().repeat(14, 0)[:DAYS]
    won = rng.poisson(5 * (budgets / 100) ** 0.7)
    names = ["Brand", "Retargeting", *(f"Search {number}" for number in range(ROWS - 2))]
    lines = (
        f"{date.fromordinal(FIRST_DAY + day)},Google,{name},{amount},{amount},{count}"
        for day in range(DAYS)
        for name, amount, count in zip(names, budgets[day], won[day], strict=True)
    )
    results = read(
        "\n".join(["Date,Channel,Campaign,Daily budget,Spend,Conversions", *lines]).encode()
    ).results
    orders = rng.poisson(200 + 0.8 * won.sum(1)).tolist()
    return replace(results, sales=tuple(Sale(FIRST_DAY + day, count) for day, count in enumerate(orders)))


def replay(results: Results) -> list[tuple[str, str]]:
    settings, days = with_roles(results, Goal.REVENUE_PER_SPEND), []
    for end in range(results.periods[0].last + 27, results.periods[-1].last + 1):
        so_far = results.only(results.bounds()[1] <= end)
        sales = tuple(each for each in results.sales if each.day <= end)
        worth = observe(History(replace(so_far, sales=sales)), settings).worth
        assert worth
        days.append(list(vars(worth.multipliers).values()))
    estimate, low, high = np.moveaxis(days, 1, 0)
    revenue = np.array([each.revenue for each in results.sales])
    starts = range(6 * WEEK, len(revenue) - TEST_WEEKS * WEEK)
    found = sum(_finds_a_difference(revenue[:start], revenue[start:]) for start in starts)
    return [
        ("Largest overnight change of a multiplier", f"{abs(estimate[1:] / estimate[:-1] - 1).max():.1%}"),
        ("Narrowest 80% range, high over low", f"{(high / low).min():.2f}"),
        ("Tests that find a difference, where nothing was done", f"{found} of {len(starts)} start dates"),
    ]


def _finds_a_difference(before: np.ndarray, after: np.ndarray) -> bool:
    looks = (holdout_effect(before, after[: weeks * WEEK], TEST_WEEKS) for weeks in range(2, TEST_WEEKS + 1))
    return any(effect and abs(effect.estimate) > effect.margin for effect in looks)


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(files: tuple[Path, ...]) -> None:
    """FILES are an export of ads and one of daily revenue."""
    shop = invented_shop()
    settings = with_roles(shop, Goal.CONVERSIONS_PER_SPEND)
    rows = [("A plan at 50 × 730", duration(median_seconds(lambda: make_plan(History(shop), settings))))]
    if files:
        data, [ads] = read_business_files([each.read_bytes() for each in files])
        assert data
        rows += replay(replace(read(files[ads].read_bytes()).results, sales=data.sales))
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
