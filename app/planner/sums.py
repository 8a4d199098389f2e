"""Sums of a campaign's results over a span of periods."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from app.engine.observations import Mark
from app.ingest.answers import parse_period
from app.planner.calendar import WEEK
from app.planner.estimates import evidence_of, without
from app.planner.observing import Observed, complete_rows, join_overlaps, observe
from app.planner.rows import multipliers
from app.records.arrays import Floats, Ints
from app.records.errors import Refusal
from app.records.plans import Plan
from app.records.reports import Figures, Totals
from app.records.results import History, Metric, Period, Results, outcome_key
from app.records.settings import Goal, Settings

LATELY = 7  # periods. At the end of a past span, the ads that ran in these were the running ones


def parse_span(first: str, last: str) -> Period | None:
    """Two ISO dates or two numbers. None if both are empty."""
    if not (first.strip() or last.strip()):
        return None
    start, end = parse_period(first), parse_period(last)
    if start.dated != end.dated or start.first > end.last:
        raise Refusal("The span must be two dates or two numbers, the earlier one first.", "period")
    return Period(start.first, end.last, start.dated)


def extent(periods: Sequence[Period]) -> Period | None:
    """From the first period to the last. They must be in order, and not overlap."""
    return Period(periods[0].first, periods[-1].last, periods[0].dated) if periods else None


def joined(periods: Sequence[Period]) -> list[Period]:
    """In order and apart: those that overlap become one."""
    return list(join_overlaps(tuple(periods))[0])


def positions(periods: Sequence[Period], span: Period) -> slice:
    """The periods that end in the span, so that neighbouring spans count each one once."""
    ends = [period.last for period in periods if period.dated == span.dated]
    return slice(bisect_left(ends, span.first), bisect_right(ends, span.last))


def reporting(settings: Settings, previous: Plan | None) -> Settings:
    """With what the latest plan set aside as broken tracking."""
    found = previous.set_aside if previous else ()
    return replace(settings, tracking_marks=found + settings.tracking_marks)


def comparable(history: History, settings: Settings, previous: Plan | None) -> Observed:
    """The results on which ads can be compared: with sound tracking, and of the goal's own objective."""
    observed = observe(history, reporting(settings, previous), previous)
    evidence = evidence_of(observed)
    return replace(observed, observations=without(evidence, evidence.marked(Mark.BROKEN)))


def cut(observed: Observed, kept: slice) -> Observed:
    """Those periods alone, with the ads that were running at their end."""
    whole = observed.observations
    is_past = kept.stop < len(observed.periods)
    active = whole.exposure[: kept.stop][-LATELY:].sum(0) > 0 if is_past else observed.active
    return replace(observed, periods=observed.periods[kept], observations=whole.during(kept), active=active)


@dataclass(frozen=True, eq=False)
class Sums:
    values: Floats  # groups × `Results.columns`; NaN where no result in the group has the metric
    rates: Floats  # groups: successes per unit of budget, over the results that have both; else NaN
    keys: tuple[str, ...]  # of the columns

    def of(self, metric: str) -> Floats:
        key = outcome_key(metric)
        return self.values[:, self.keys.index(key)] if key in self.keys else np.full(len(self.values), np.nan)


def by_period(results: Results, goal: Goal | Settings) -> Sums:
    return summed(results, goal, results.period_index, len(results.periods))


def by_ad(results: Results, goal: Goal | Settings) -> Sums:
    return summed(results, goal, results.ad_index, len(results.ads))


def overall(results: Results, goal: Goal | Settings) -> Sums:
    return summed(results, goal, np.zeros(len(results), np.int64), 1)


def summed(results: Results, goal: Goal | Settings, group: Ints, groups: int) -> Sums:
    values = np.full((groups, len(results.columns)), np.nan)
    for at, column in enumerate(results.values.T):
        known = ~np.isnan(column)
        present = np.bincount(group[known], minlength=groups) > 0
        values[present, at] = np.bincount(group[known], column[known], groups)[present]
    both = complete_rows(results, goal)
    won, used = (np.bincount(group[both], results.column(m)[both], groups) for m in (goal.success, goal.cost))
    return Sums(
        values, np.divide(won, used, out=np.full(groups, np.nan), where=used > 0), results.column_keys
    )


def figures_by(
    results: Results, goal: Goal | Settings, group: Ints, groups: int, judged_until: int | None = None
) -> list[dict[str, float]]:
    """The fields of `Figures` for each group. `group` has an entry for each result.

    Results after `judged_until` count in the totals, but not in the rate.
    """
    alone = ~complete_rows(results, goal)
    if judged_until is not None:
        alone |= np.array([period.last > judged_until for period in results.periods], bool)[
            results.period_index
        ]
    used, won = (np.nan_to_num(results.column(metric)) for metric in (goal.cost, goal.success))
    columns = {
        "exposure": used,
        "successes": won,
        "exposure_alone": used * alone,
        "successes_alone": won * alone,
    }
    table = np.array([np.bincount(group, column, groups) for column in columns.values()], float)
    return [dict(zip(columns, row, strict=True)) for row in table.T.tolist()]


def totals_by_period(
    results: Results, goal: Goal | Settings, periods: Sequence[Period], judged_until: int | None = None
) -> tuple[Totals, ...]:
    """`periods` are in order and apart, and each result ends in one of them."""
    ends = [period.last for period in periods]
    group = np.searchsorted(ends, [period.last for period in results.periods])[results.period_index]
    spend = results.column(Metric.SPEND)
    is_known = np.bincount(group, ~np.isnan(spend), len(ends)) > 0
    spends = np.bincount(group, np.nan_to_num(spend), len(ends)).tolist()
    return tuple(
        Totals(period=period, length=period.length, spend=spent if known else None, **figures)
        for period, figures, spent, known in zip(
            periods, figures_by(results, goal, group, len(ends), judged_until), spends, is_known, strict=True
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


def adjusted_successes(results: Results, settings: Settings, plan: Plan | None) -> Floats:
    """For each ad, its successes times its multiplier."""
    won = np.bincount(results.ad_index, np.nan_to_num(results.column(settings.success)), len(results.ads))
    return won * multipliers(results.ads, settings, plan)


def rolling(values: Floats, periods: Sequence[Period]) -> Floats:
    """Along the first axis: sums over the periods that end in the week to each one's end, for a calm line."""
    ends = np.array([period.last for period in periods])
    so_far = np.cumsum(values, axis=0)
    before = np.concatenate([np.zeros_like(so_far[:1]), so_far])[ends.searchsorted(ends - WEEK, "right")]
    return so_far - before
