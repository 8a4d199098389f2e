"""Sums of a campaign's results, for its history, its report and the overview."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from app.analysis.spans import positions
from app.planner.allocating.daily_spend import WEEK
from app.planner.observing.observe import complete_rows
from app.planner.observing.rows import multipliers
from app.records.arrays import Floats, Ints
from app.records.reports import Figures, Totals
from app.records.results import METRICS, Metric, Period, Results
from app.records.settings import Goal, Settings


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


def figures_by(results: Results, goal: Goal, group: Ints, groups: int) -> list[dict[str, float]]:
    """The fields of `Figures` for each group. `group` has an entry for each result."""
    alone = ~complete_rows(results, goal)
    used, won = (np.nan_to_num(results.column(metric)) for metric in (goal.cost, goal.success))
    columns = {
        "exposure": used,
        "successes": won,
        "exposure_alone": used * alone,
        "successes_alone": won * alone,
    }
    table = np.array([np.bincount(group, column, groups) for column in columns.values()], float)
    return [dict(zip(columns, row, strict=True)) for row in table.T.tolist()]


def totals_by_period(results: Results, goal: Goal, periods: Sequence[Period]) -> tuple[Totals, ...]:
    """`periods` are in order and apart, and each result ends in one of them."""
    ends = [period.last for period in periods]
    group = np.searchsorted(ends, [period.last for period in results.periods])[results.period_index]
    spend = results.column(Metric.SPEND)
    is_known = np.bincount(group, ~np.isnan(spend), len(ends)) > 0
    spends = np.bincount(group, np.nan_to_num(spend), len(ends)).tolist()
    return tuple(
        Totals(period=period, length=period.length, spend=spent if known else None, **figures)
        for period, figures, spent, known in zip(
            periods, figures_by(results, goal, group, len(ends)), spends, is_known, strict=True
        )
    )


def total_of(each: Sequence[Totals], span: Period) -> Totals | None:
    """The periods that end in the span, together. None if nothing was used in them."""
    parts = each[positions([part.period for part in each], span)]
    if not any(part.exposure for part in parts):
        return None
    spends = [part.spend for part in parts if part.spend is not None]
    return Totals(
        # A week that ends in the span counts whole, and must not be passed off as less.
        period=replace(span, first=min(span.first, parts[0].period.first)),
        length=sum(part.length for part in parts),
        spend=sum(spends) if len(spends) == len(parts) else None,
        **vars(together(parts)),
    )


def together(parts: Sequence[Figures]) -> Figures:
    return Figures(
        **{field.name: sum(getattr(part, field.name) for part in parts) for field in fields(Figures)}
    )


def results_in(results: Results, span: Period) -> Results:
    """Those that end in the span."""
    inside = np.array([span.first <= period.last <= span.last for period in results.periods], bool)
    return results.only(inside[results.period_index])


def latest_results(results: Results, length: int) -> Results:
    """Those that end in the last so many days, or numbered periods."""
    last = max((period.last for period in results.periods), default=0)
    return results_in(results, Period(last - length + 1, last))


def adjusted_successes(results: Results, settings: Settings) -> Floats:
    """For each ad, its successes times the user's multiplier."""
    won = np.bincount(
        results.ad_index, np.nan_to_num(results.column(settings.goal.success)), len(results.ads)
    )
    return won * multipliers(results.ads, settings.adjustments)


def rolling(values: Floats, periods: Sequence[Period]) -> Floats:
    """Along the first axis: sums over the periods that end in the week to each one's end, for a calm line."""
    ends = np.array([period.last for period in periods])
    so_far = np.cumsum(values, axis=0)
    before = np.concatenate([np.zeros_like(so_far[:1]), so_far])[ends.searchsorted(ends - WEEK, "right")]
    return so_far - before
