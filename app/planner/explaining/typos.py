"""Recent numbers that look like a slip of the finger: a digit too many or too few."""

import numpy as np

from app import formats
from app.planner.allocating.estimates import Outlook
from app.planner.phrases import quantity
from app.records.arrays import Flags, Floats
from app.records.results import Metric
from app.records.settings import Settings

LATEST_PERIODS = 3  # older slips have been pointed out already
SLIP = 7.0  # times the usual. A digit is ten times, and ordinary days rarely reach three
SURE_COUNT = 25  # a gap of fewer counts may be luck
IMPRESSIONS_PER_COUNT = 40  # the price of less than a thousand impressions varies too much to judge
MOST_TOLD = 3


def typo_alerts(outlook: Outlook, settings: Settings) -> list[str]:
    observations, goal = outlook.observed.observations, settings.goal
    size = outlook.one_success
    checks = [(goal.success, observations.successes, goal.cost, observations.exposure, size)]
    if observations.spend is not None:
        spend = np.where(observations.trials > 0, observations.spend, 0)
        checks.insert(
            0, (Metric.IMPRESSIONS, observations.trials, Metric.SPEND, spend, IMPRESSIONS_PER_COUNT)
        )
    alerts: dict[tuple[int, str], str] = {}
    for metric, counts, base_metric, base, one_count in checks:
        usual, odd = _far_from_usual(counts, base, one_count)
        for age, row in np.argwhere(odd[::-1]).tolist():
            name, at = outlook.observed.rows[row].name, (-1 - age, row)
            alerts.setdefault(
                (age, name),
                f"Check {name} for {formats.period(outlook.observed.periods[-1 - age])}: it has "
                f"{quantity(counts[at], metric, settings)} from {quantity(base[at], base_metric, settings)}, "
                f"where about {formats.number(usual[at], places=0)} would be usual. Is that a typo?",
            )
    return [alerts[key] for key in sorted(alerts)[:MOST_TOLD]]


def _far_from_usual(counts: Floats, base: Floats, size: float) -> tuple[Floats, Flags]:
    """For the latest periods × rows: what the row's other periods suggest, and whether it is far off.

    A row starts from one count at the rate of all other results, so that a first period is checked too.
    """
    recent, recent_base = counts[-LATEST_PERIODS:], base[-LATEST_PERIODS:]
    with np.errstate(divide="ignore", invalid="ignore"):
        overall = (counts.sum() - recent) / (base.sum() - recent_base)
        own = (counts.sum(axis=0) - recent + size) / (base.sum(axis=0) - recent_base + size / overall)
        usual = own * recent_base
    usual[~np.isfinite(usual)] = 0  # there is nothing to compare with
    high = recent > SLIP * np.maximum(usual, size)
    # One slip upwards makes the row's other periods look low.
    low = (recent * SLIP < usual) & ~high.any(axis=0)
    return usual, (high | low) & (np.abs(recent - usual) > SURE_COUNT * size) & (usual > 0)
