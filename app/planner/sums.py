"""Sums of a campaign's results over a span of periods."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import isnan

import numpy as np

from app.ingest.answers import parse_period
from app.planner.calendar import WEEK, joined
from app.planner.observing import Observed, complete_rows, observe, without_broken
from app.planner.rows import multipliers, subjects_of
from app.records.arrays import Floats, Ints
from app.records.errors import Refusal
from app.records.plans import Plan
from app.records.reports import Figures, Totals
from app.records.results import History, Metric, Period, Results, outcome_key
from app.records.settings import Settings

LATELY = 7  # periods. At the end of a past span, the ads that ran in these were the running ones
NOTABLE = 0.05  # of a span's spend or successes: broken tracking in less does not put its totals in doubt


def parse_span(first: str, last: str) -> Period | None:
    """Read a span from two ISO dates or two numbers. It is None if both are empty."""
    if not (first.strip() or last.strip()):
        return None
    start, end = parse_period(first), parse_period(last)
    if start.dated != end.dated or start.first > end.last:
        raise Refusal("The span must be two dates or two numbers, the earlier one first.", "period")
    return Period(start.first, end.last, start.dated)


def extent(periods: Sequence[Period]) -> Period | None:
    """The span from the first period to the last, which must be in order and not overlap."""
    return Period(periods[0].first, periods[-1].last, periods[0].dated) if periods else None


def positions(periods: Sequence[Period], span: Period) -> slice:
    """The periods that end in the span, so that neighbouring spans count each one once."""
    ends = [period.last for period in periods if period.dated == span.dated]
    return slice(bisect_left(ends, span.first), bisect_right(ends, span.last))


def reporting(settings: Settings, previous: Plan | None) -> Settings:
    """The settings, with marks for what the latest plan set aside as broken tracking."""
    found = previous.set_aside if previous else ()
    return replace(settings, tracking_marks=found + settings.tracking_marks)


def comparable(history: History, settings: Settings, previous: Plan | None) -> Observed:
    """The results on which ads can be compared: with sound tracking, and of the goal's own objective."""
    observed = observe(history, reporting(settings, previous), previous)
    return replace(observed, observations=without_broken(observed.evidence))


def cut(observed: Observed, kept: slice) -> Observed:
    """Keep these periods alone, with the ads that were running at their end."""
    whole = observed.observations
    is_past = kept.stop < len(observed.periods)
    active = whole.exposure[: kept.stop][-LATELY:].sum(0) > 0 if is_past else observed.active
    return replace(observed, periods=observed.periods[kept], observations=whole.during(kept), active=active)


@dataclass(frozen=True, eq=False)
class Sums:
    """Results, added up in groups."""

    results: Results
    settings: Settings
    group: Ints  # each result's
    groups: int
    judged_until: int | None = None  # later results count in totals, but in no rate

    @cached_property
    def figures(self) -> list[Figures]:
        """Each group's figures for the goal."""
        results, settings = self.results, self.settings
        alone = ~complete_rows(results, settings)
        if self.judged_until is not None:
            alone |= results.bounds()[1] > self.judged_until
        used, won = (np.nan_to_num(results.column(metric)) for metric in (settings.cost, settings.success))
        sums = [np.bincount(self.group, each, self.groups) for each in (used, won, used * alone, won * alone)]
        return [
            Figures(exposure=used, successes=won, exposure_alone=used_alone, successes_alone=won_alone)
            for used, won, used_alone, won_alone in np.array(sums, float).T.tolist()
        ]

    @cached_property
    def values(self) -> Floats:
        """Groups × `Results.columns`. NaN where no result in the group has the metric."""
        return np.column_stack([_sum_by(self.group, each, self.groups) for each in self.results.values.T])

    def of(self, metric: str) -> Floats:
        key, keys = outcome_key(metric), self.results.column_keys
        return self.values[:, keys.index(key)] if key in keys else np.full(self.groups, np.nan)

    @cached_property
    def rates(self) -> Floats:
        """Each group's successes per unit of budget, or NaN."""
        return np.array([each.rate for each in self.figures], float)


def by_period(results: Results, settings: Settings) -> Sums:
    return Sums(results, settings, results.period_index, len(results.periods))


def by_ad(results: Results, settings: Settings, judged_until: int | None = None) -> Sums:
    return Sums(results, settings, results.ad_index, len(results.ads), judged_until)


def overall(results: Results, settings: Settings) -> Sums:
    return Sums(results, settings, np.zeros(len(results), np.int64), 1)


def _sum_by(group: Ints, figures: Floats, groups: int) -> Floats:
    """Each group's sum of the figures that are known, or NaN if none is."""
    known = ~np.isnan(figures)
    group = group[known]
    return np.where(np.bincount(group, minlength=groups), np.bincount(group, figures[known], groups), np.nan)


def totals_by_period(
    results: Results, settings: Settings, periods: Sequence[Period], judged_until: int | None = None
) -> tuple[Totals, ...]:
    """Add up the results of each period. Those are in order and apart, and each result ends in one."""
    group = np.searchsorted([period.last for period in periods], results.bounds()[1])
    figures = Sums(results, settings, group, len(periods), judged_until).figures
    spends = _sum_by(group, results.column(Metric.SPEND), len(periods)).tolist()
    return tuple(
        Totals(period=period, length=period.length, spend=None if isnan(spend) else spend, **vars(each))
        for period, each, spend in zip(periods, figures, spends, strict=True)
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
    names = [field.name for field in fields(Figures)]
    return Figures(**{name: sum(getattr(part, name) for part in parts) for name in names})


def results_in(results: Results, span: Period) -> Results:
    """The results that end in the span."""
    _, ends = results.bounds()
    return results.only((span.first <= ends) & (ends <= span.last))


def latest_results(results: Results, length: int) -> Results:
    """The results that end in the last so many days, or numbered periods."""
    last = max((period.last for period in results.periods), default=0)
    return results_in(results, Period(last - length + 1, last))


def adjusted_successes(results: Results, settings: Settings, plan: Plan | None) -> Floats:
    """For each ad, its successes times its multiplier."""
    won = np.bincount(results.ad_index, np.nan_to_num(results.column(settings.success)), len(results.ads))
    return won * multipliers(results, settings, plan)


def broken_days(results: Results, settings: Settings, plan: Plan | None, span: Period) -> list[Period]:
    """The days that the plan set aside as broken tracking, if they hold a notable part of the span."""
    if not (marks := [mark for mark in plan.set_aside if mark.period.overlaps(span)] if plan else []):
        return []
    results = results_in(results, span)
    (first, last), is_broken = results.bounds(), np.zeros(len(results), bool)
    for mark, row in zip(marks, subjects_of(results, marks), strict=True):
        is_its = np.isin(results.ad_index, row.members) if row else not mark.key
        is_broken |= is_its & (first <= mark.period.last) & (mark.period.first <= last)
    columns = (np.nan_to_num(results.column(metric)) for metric in (settings.goal.cost, settings.success))
    is_notable = any(column[is_broken].sum() > NOTABLE * column.sum() for column in columns)
    return joined(sorted(mark.period for mark in marks)) if is_notable else []


def rolling(values: Floats, periods: Sequence[Period]) -> Floats:
    """Along the first axis: sums over the periods that end in the week to each one's end, for a calm line."""
    ends = np.array([period.last for period in periods])
    so_far = np.cumsum(values, axis=0)
    before = np.concatenate([np.zeros_like(so_far[:1]), so_far])[ends.searchsorted(ends - WEEK, "right")]
    return so_far - before
