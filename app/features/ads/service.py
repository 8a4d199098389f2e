"""Adds, edits, merges and removes ads, and finds which to pause and whether one is the winner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from app import formats
from app.engine.comparison import as_shares, count
from app.features.campaigns.service import changing
from app.ingest.accounts import in_use, without_ads
from app.ingest.checks import tidy_ad
from app.ingest.holders import following
from app.ingest.matching import updated_ad
from app.ingest.overlaps import Shared, aliases_after_edit, aliases_after_merge, united
from app.planner.amounts import after_merge
from app.planner.calendar import WEEK, joined
from app.planner.creatives import WINDOW, ad_standings, declines
from app.planner.observing import latest_by_ad, observe
from app.planner.rows import rows_at
from app.planner.sums import by_ad, extent, latest_results, reporting, rolling
from app.planner.verdicts import judge
from app.records.ads import Ad, Level, Status, identity
from app.records.arrays import Floats
from app.records.declaring import handed_over
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan
from app.records.reports import Figures, Verdict
from app.records.results import History, Metric, Period, Results
from app.records.settings import Goal, Settings
from app.store.campaigns import Campaign, Kind
from app.store.plans import previous_plan
from app.store.results import load_history


class Added(NamedTuple):
    ads: tuple[Ad, ...]  # as stored, in the order given
    new: int


def add_ads(campaign: Campaign, author: str, ads: Sequence[Ad]) -> Added:
    """Add the ads that the campaign does not have yet."""
    with changing(campaign, author, Kind.ADS) as edit:
        known = len(edit.results.ads)
        places = edit.add_ads(ads)
        new = [f"“{ad.name}”" for ad in edit.results.ads[known:]]
        edit.summary = f"Added {', '.join(new) if len(new) <= 3 else formats.count(len(new), 'ad')}"
    return Added(tuple(edit.results.ads[place] for place in places), len(new))


def update_ad(campaign: Campaign, author: str, ad_id: int, changes: Mapping[str, Any]) -> int | None:
    """`changes` may hold `status` and any of `TEXT_FIELDS`. Returns the change's number, if any."""
    with changing(campaign, author, Kind.ADS) as edit:
        table, ads = edit.results, list(edit.results.ads)
        old = ads[at := position(ads, ad_id)]
        ads[at] = new = tidy_ad(replace(old, **changes))
        if identity(new) != identity(old) and identity(new) in map(identity, table.ads):
            raise Refusal("Another ad has this name or ID. If the two are one ad, merge them.", "name")
        edit.summary = _describe(old, new)
        holders = tuple(following(table.holders, table.ads, ads))
        aliases = aliases_after_edit(table, old, new)
        edit.save(in_use(replace(table, ads=tuple(ads), holders=holders, aliases=aliases)))
    return edit.number


def remove_ad(campaign: Campaign, author: str, ad_id: int) -> None:
    """Remove an ad with its results and limits. Past plans keep their rows."""
    with changing(campaign, author, Kind.ADS) as edit:
        table = edit.results
        ad = table.ads[at := position(table.ads, ad_id)]
        edit.summary = f"Removed “{ad.name}” and its results"
        edit.save(in_use(without_ads(table.only(table.ad_index != at), {ad_id})))
        campaign.settings = handed_over(campaign.settings, ad.id, None)


def merge_ads(
    campaign: Campaign, author: str, kept_id: int, merged_id: int, shared: Shared | None = None
) -> int:
    """Make two ads one, and return how many of the merged ad's results gave way. It asks before any does."""
    if kept_id == merged_id:
        raise Refusal("Choose two different ads.", "merged_id")
    with changing(campaign, author, Kind.MERGE) as edit:
        table, ads = edit.results, list(edit.results.ads)
        kept, merged = position(ads, kept_id), position(ads, merged_id)
        edit.summary = f"Merged “{ads[merged].name}” into “{ads[kept].name}”"
        together, left_out, is_added = united(table, kept, merged, shared)
        # The platform knows the ad by its latest name, which exports and bulk files must find.
        ends = [table.bounds()[1][table.ad_index == at].max(initial=0) for at in (kept, merged)]
        is_newer = bool(ads[merged].channel) and ends[1] > ends[0]
        ads[kept] = ads[merged] = updated_ad(ads[kept], ads[merged], is_newer)
        paying = after_merge(table, kept, merged, campaign.settings, shared is Shared.ADD)
        holders = tuple(following(paying, table.ads, ads))
        ads[merged] = table.ads[merged]
        aliases = aliases_after_merge(table, table.ads[kept], ads[merged], ads[kept], is_added)
        together = replace(together, ads=tuple(ads), holders=holders, aliases=aliases)
        edit.save(in_use(without_ads(together, {merged_id})))
        campaign.settings = handed_over(campaign.settings, merged_id, kept_id)
    return left_out


def position(ads: Sequence[Ad], ad_id: int) -> int:
    for at, ad in enumerate(ads):
        if ad.id == ad_id:
            return at
    raise Conflict("That ad is not in this campaign. It may just have been removed.")


def _describe(old: Ad, new: Ad) -> str:
    if new.name != old.name:
        return f"Renamed “{old.name}” to “{new.name}”"
    if new.status == old.status:
        return f"Edited “{new.name}”"
    return f"{'Paused' if new.status == Status.PAUSED else 'Resumed'} “{new.name}”"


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
    counts = count(seen)
    exposure = counts.exposure
    if settings.goal is not Goal.CLICKS_PER_IMPRESSION:
        # Late conversions make every ad's latest days look poor, so these are set against the campaign's.
        exposure = as_shares(exposure) * counts.successes.sum(1, keepdims=True)
    days = np.array([(period.first + period.last) / 2 for period in periods])
    won, used = (rolling(cells, periods) for cells in (seen.successes, seen.exposure))
    rates = np.divide(won, used, out=np.full(exposure.shape, np.nan), where=seen.exposure > 0)
    return -np.expm1(-WEEK * declines(exposure, counts.successes, days)), rates.T.tolist()


def verdict_of(campaign: Campaign, span: Period | None, margin: float) -> Verdict:
    history = load_history(campaign, span)
    # Retired ads that were gathered into one have no ID, and are no contender.
    contends = np.array([ad.id is not None for ad in history.results.ads], bool)[history.results.ad_index]
    history = replace(history, results=history.results.rows(contends))
    return judge(history, campaign.settings, previous_plan(campaign), margin=margin, span=span)
