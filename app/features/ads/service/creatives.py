"""Inside each budget: which ads to pause, which are tiring, and which have not had a fair chance."""

from dataclasses import dataclass, replace
from enum import StrEnum
from math import isnan

import numpy as np

from app.engine.comparison import as_shares, count
from app.engine.observations import Mark
from app.planner.calendar import WEEK
from app.planner.creatives import WINDOW, ad_standings, declines
from app.planner.estimates import without
from app.planner.observing import latest_by_ad, observe
from app.planner.rows import rows_at
from app.planner.sums import by_ad, extent, joined, latest_results, reporting, rolling
from app.records.ads import Ad, Level
from app.records.arrays import Floats
from app.records.plans import Plan
from app.records.reports import Figures
from app.records.results import History, Metric, Period, Results
from app.records.settings import Goal, Settings


class Finding(StrEnum):
    """What stands out about an ad. The first that applies is given."""

    PAUSE = "pause"  # clearly behind its rivals: the others on its budget and in its ad set
    TIRING = "tiring"
    UNTRIED = "untried"  # the platform has given it too little to tell
    KEEP = "keep"


ORDER = list(Finding)


@dataclass(frozen=True, kw_only=True)
class Creative(Figures):
    ad: Ad
    name: str
    finding: Finding
    share: float  # of what the running ads on its budget used
    against_others: float | None  # its rate over theirs, allowing for luck; None if it runs alone
    weekly_decline: float  # the part of its `Creatives.trend_of` rate that it loses a week; 0 unless clear
    series: tuple[float | None, ...]  # that rate over a rolling week, in each period


@dataclass(frozen=True)
class Holder:
    name: str | None  # None for the ads that have no rival
    ads: tuple[Creative, ...]  # by finding, and then the largest first


@dataclass(frozen=True)
class Creatives:
    span: Period | None
    trend_of: Goal  # CTR where the results have it, since clicks show fatigue first
    holders: tuple[Holder, ...]  # those with something to do first


def creatives_of(history: History, settings: Settings, previous: Plan | None = None) -> Creatives:
    """The running ads, over the last four weeks. Those without a rival can only be tiring."""
    results = latest_results(history.results, WINDOW)
    has_ctr = {Metric.IMPRESSIONS, Metric.CLICKS} <= set(results.metrics)
    trend_of = Goal.CLICKS_PER_IMPRESSION if has_ctr else settings.goal
    if not results.periods:
        return Creatives(None, trend_of, ())
    settings = replace(reporting(settings, previous), level=Level.AD)
    observed, periods = observe(history, settings, previous), joined(results.periods)
    found = ad_standings(results, observed, settings)
    decline, series = _trends(results, periods, replace(settings, goal=trend_of))
    figures = by_ad(results, settings).figures
    findings = np.select([found.should_pause, decline > 0, found.is_untried], [0, 1, 2], 3)

    def creative(at: int, together: float) -> Creative:
        return Creative(
            ad=results.ads[at],
            name=observed.rows[at].name,
            finding=ORDER[findings[at]],
            share=figures[at].exposure / together if together else 0.0,
            against_others=float(found.ratio[at]) if found.has_rivals[at] else None,
            weekly_decline=float(decline[at]),
            series=tuple(None if isnan(rate) else rate for rate in series[at]),
            **vars(figures[at]),
        )

    def holder(name: str | None, members: list[int]) -> Holder:
        together = sum(figures[at].exposure for at in members)
        members.sort(key=lambda at: (findings[at], -figures[at].exposure))
        return Holder(name, tuple(creative(at, together) for at in members))

    holders = rows_at(results.ads, Level.HOLDER, results.holders)
    groups = [(row.name, [at for at in row.members if found.has_rivals[at]]) for row in holders]
    alone = np.flatnonzero(observed.active & ~found.has_rivals).tolist()
    filled = [holder(name, members) for name, members in [*groups, (None, alone)] if members]
    filled.sort(key=lambda each: (ORDER.index(each.ads[0].finding), -sum(ad.exposure for ad in each.ads)))
    return Creatives(extent(periods), trend_of, tuple(filled))


def _trends(results: Results, periods: list[Period], settings: Settings) -> tuple[Floats, list[list[float]]]:
    """Each ad's weekly decline in the goal's rate, and that rate in each period."""
    seen = latest_by_ad(results, settings, WINDOW)
    seen = without(seen, seen.marked(Mark.BROKEN))
    counts = count(seen)
    exposure = counts.exposure
    if settings.goal is not Goal.CLICKS_PER_IMPRESSION:
        # Late conversions make every ad's latest days look poor, so these are set against the campaign's.
        exposure = as_shares(exposure) * counts.successes.sum(1, keepdims=True)
    days = np.array([(period.first + period.last) / 2 for period in periods])
    won, used = (rolling(cells, periods) for cells in (seen.successes, seen.exposure))
    rates = np.divide(won, used, out=np.full(exposure.shape, np.nan), where=seen.exposure > 0)
    return -np.expm1(-WEEK * declines(exposure, counts.successes, days)), rates.T.tolist()
