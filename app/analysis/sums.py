"""Sums of a campaign's results, for its history."""

from dataclasses import dataclass

import numpy as np

from app.planner.observing.observe import complete_rows
from app.records.arrays import Floats, Ints
from app.records.results import METRICS, Metric, Results
from app.records.settings import Goal


@dataclass(frozen=True, eq=False)
class Sums:
    values: Floats  # groups × METRICS; NaN where no result in the group has the metric
    rates: Floats  # groups: successes per unit of budget, over the results that have both; else NaN

    def of(self, metric: Metric) -> Floats:
        return self.values[:, METRICS.index(metric)]


def by_period(results: Results, goal: Goal) -> Sums:
    return _summed(results, goal, results.period_index, len(results.periods))


def by_ad(results: Results, goal: Goal) -> Sums:
    return _summed(results, goal, results.ad_index, len(results.ads))


def overall(results: Results, goal: Goal) -> Sums:
    return _summed(results, goal, np.zeros(len(results), np.int64), 1)


def _summed(results: Results, goal: Goal, group: Ints, groups: int) -> Sums:
    values = np.full((groups, len(METRICS)), np.nan)
    for at, column in enumerate(results.values.T):
        known = ~np.isnan(column)
        present = np.bincount(group[known], minlength=groups) > 0
        values[present, at] = np.bincount(group[known], column[known], groups)[present]
    both = complete_rows(results, goal)
    won, used = (np.bincount(group[both], results.column(m)[both], groups) for m in (goal.success, goal.cost))
    return Sums(values, np.divide(won, used, out=np.full(groups, np.nan), where=used > 0))
