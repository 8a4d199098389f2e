"""Walk forward through real accounts, forecasting each week from the days before it.

    python -m benchmarks.forecasts FOLDER

Each CSV file in the folder is one account. A forecast is given the week's real spend, and is made every
third day. Rows and weeks with overcounted conversions are left out.
"""

import sys
from decimal import Decimal
from pathlib import Path

import numpy as np

from app.engine import money
from app.engine.assessment import Ranges
from app.engine.observations import Observations
from app.planner.observing import observe
from app.readers import read
from app.records.arrays import Flags, Floats
from app.records.results import History
from app.records.settings import Goal, Settings
from benchmarks.measure import print_table

WEEK, STRIDE = 7, 3
MOVED = 0.3


def holds(ranges: Ranges, counted: Floats) -> Flags:
    return (ranges.low <= counted) & (counted <= ranges.high)


def coverage(whole: Observations) -> list[str]:
    """Of rows, of rows whose spend moved, and of the account's total."""
    overcounted = money.fit(whole).set_aside > 0
    rows, moved, totals = [], [], []
    for day in range(2 * WEEK, len(whole.successes) - WEEK + 1, STRIDE):
        week = slice(day, day + WEEK)
        spend, before = whole.exposure[week].mean(0), whole.exposure[day - WEEK : day].mean(0)
        counted, is_sound = whole.successes[week].sum(0), ~overcounted[week].any(0)
        forecast = money.fit(whole.during(slice(day))).model.forecast(spend, WEEK, spent=True)
        held, judged = holds(forecast.rows, counted), (spend > 0) & (before > 0) & is_sound
        rows += held[judged].tolist()
        moved += held[judged & (abs(spend - before) >= MOVED * before)].tolist()
        if judged.any() and is_sound.all():
            totals.append(holds(forecast.total, counted.sum()))
    return [f"{np.mean(each):.0%} of {len(each)}" for each in (rows, moved, totals)]


def load(path: Path) -> Observations:
    history = History(read(path.read_bytes(), path.name).results)
    return observe(history, Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(1))).observations


def main(folder: Path) -> None:
    print_table(
        ("Account", "Rows", f"Rows whose spend moved by {MOVED:.0%} or more", "Totals"),
        ((path.name, *coverage(load(path))) for path in sorted(folder.glob("*.csv"))),
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
