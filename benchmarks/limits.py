"""The time that limits, a whole plan and its files take."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np

from app.engine.limits import Constraint, Limits, Target, constrain
from app.exports import FORMATS
from app.exports.results import results_csv
from app.planner.allocating import allocate
from app.planner.estimates import Estimates, fit
from app.planner.observing import observe
from app.planner.pacing import pace_of
from app.planner.plans import explained_plan, make_plan, plan_from
from app.planner.settings import suggest_settings
from app.records.ads import Level
from app.records.results import History
from app.records.settings import Bound, Limit
from benchmarks.inputs import SIZES, SPEND_PER_AD, shop_results
from benchmarks.measure import duration, median_seconds, print_table

EVERY_KIND = {
    "min_amount": Decimal(5),
    "min_change": Decimal(2),
    "limits": (
        Limit(Level.AD, "", Bound.MAX, Decimal(3 * SPEND_PER_AD)),
        Limit(Level.GROUP, "", Bound.MIN, Decimal(2 * SPEND_PER_AD)),
        Limit(Level.CHANNEL, "", Bound.MIN, Decimal("0.45"), is_share=True),
    ),
}


def timings(ads: int, days: int) -> Iterator[tuple[str, float]]:
    history = History(shop_results(ads, days))
    settings = suggest_settings(history.results, "EUR")
    observed = observe(history, settings)
    fitted = fit(observed, settings)
    estimates = Estimates(observed, fitted, pace_of(observed, settings), settings)
    limited = Estimates(observed, fitted, estimates.pace, replace(settings, **EVERY_KIND))
    plan = explained_plan(estimates)
    actions = {
        "History to the engine’s arrays": partial(observe, history, settings),
        "Placing, with a new campaign’s limits": partial(allocate, estimates),
        "Placing, with every kind of limit": partial(allocate, limited),
        "Placing, with limits that cross": partial(
            constrain, *crossing(np.array([row.share for row in plan.rows]))
        ),
        "Placing and explaining": partial(explained_plan, estimates),
        "A plan from the stored fit, as in a preview": lambda: plan_from(
            seen := observe(history, settings), settings, fitted=fit(seen, settings, fitted)
        ),
        "A whole plan, with the adaptive method": partial(make_plan, history, settings),
        "The plan as CSV": partial(FORMATS["csv"].write, plan),
        "The plan as XLSX": partial(FORMATS["xlsx"].write, plan),
        "All results as CSV": partial(results_csv, history.results, "EUR"),
    }
    return ((name, median_seconds(action)) for name, action in actions.items())


def crossing(shares: np.ndarray) -> tuple[Target, Limits]:
    """Groups of three that each span two channels."""
    ads = len(shares)
    total = 100 * SPEND_PER_AD * ads
    groups = [Constraint("group", tuple(range(ads)[at : at + 3]), low=total / ads) for at in range(0, ads, 3)]
    channels = [Constraint("channel", tuple(range(at, ads, 2)), high=0.55 * total) for at in (0, 1)]
    return Target(shares, np.log(shares + 1e-9), total), Limits((*groups, *channels))


def main() -> None:
    columns = [dict(timings(ads, days)) for ads, days in SIZES]
    header = ["Plans and limits", *(f"{ads} ads × {days} days" for ads, days in SIZES)]
    print_table(header, ([name, *(duration(column[name]) for column in columns)] for name in columns[0]))


if __name__ == "__main__":
    main()
