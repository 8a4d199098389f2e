"""What the platforms report beside what the client gets, and the settings that turn one into the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from app.features.campaigns.service.settings import update_campaign
from app.planner.creatives import WINDOW
from app.planner.holdouts import HoldoutVerdict, Offer, offers, verdict_on
from app.planner.observing import observe
from app.planner.outcomes import daily_sales, is_profit, sold_as, suggested_role
from app.planner.rows import Row, multipliers, nearest_adjusted, rows_at, subjects
from app.planner.sums import extent, figures_by, joined, latest_results, together
from app.records.ads import Level, channel_key
from app.records.errors import Conflict, Refusal
from app.records.outcomes import Adjustment, Holdout, Role
from app.records.plans import Range
from app.records.reports import Figures
from app.records.results import Metric, Outcome, Period, Results
from app.records.settings import Goal, Settings
from app.records.stages import Unmatched, unexplained_stages, unmatched_tags
from app.store.ads import load_ads
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import load_history, load_results

PROFIT = "profit"  # in place of a goal: revenue, at its margins


@dataclass(frozen=True)
class Line:
    """A channel, or a row of the plan."""

    level: Level
    key: str
    name: str
    own: Adjustment | None
    suggested_role: Role | None  # from its name, where it has no role of its own
    reported: Figures
    adjusted: Figures  # each ad counts by the nearest multiplier above it
    learned: Range | None  # the multiplier, where the user has given none
    profit: float | None  # the adjusted revenue at its margins, less the spend


@dataclass(frozen=True)
class Adjusted:
    span: Period | None
    reported: Figures
    adjusted: Figures
    lines: tuple[Line, ...]  # channels first, and the largest first
    roles: dict[Role, Range]  # their learned multipliers
    is_measured: bool  # those rest on this campaign's sales or tests, and not only on published figures


@dataclass(frozen=True)
class Claims:
    """What the platforms claim beside what was sold, on the latest days that have both."""

    span: Period
    spend: float
    orders: float | None
    revenue: float | None
    metric: Metric | None  # that `claimed` is in. None if the sales and the results have none in common
    claimed: dict[str, float]  # by channel

    @property
    def claimed_share(self) -> float | None:
        sold = self.revenue if self.metric is Metric.REVENUE else self.orders
        return sum(self.claimed.values()) / sold if self.metric and sold and sold > 0 else None


@dataclass(frozen=True)
class Business:
    """What the business’s own figures say, and leave open."""

    outcomes: tuple[Outcome, ...]  # the campaign's own
    has_sales: bool
    has_tallies: bool
    claims: Claims | None
    unmatched: tuple[Unmatched, ...]
    unexplained_stages: tuple[str, ...]
    offers: tuple[Offer, ...]
    tests: tuple[HoldoutVerdict, ...]  # the latest first


def adjusted_figures_of(campaign: Campaign) -> Adjusted:
    """Over the last four weeks. Every stored adjustment has a line while its subject is there."""
    history, settings, plan = load_history(campaign), campaign.settings, latest_plan(campaign).plan
    observed, results = observe(history, settings), latest_results(history.results, WINDOW)
    belief = observed.worth and observed.worth.belief
    reported = [Figures(**each) for each in figures_by(results, settings, results.ad_index, len(results.ads))]
    adjusted = [
        replace(each, successes=each.successes * factor, successes_alone=each.successes_alone * factor)
        for each, factor in zip(reported, multipliers(results.ads, settings, plan).tolist(), strict=True)
    ]
    own, roles, margins = (
        nearest_adjusted(results.ads, settings.adjustments, name) for name in ("multiplier", "role", "margin")
    )
    stored = {(each.level, each.key): each for each in settings.adjustments}

    def learned(ads: Sequence[int]) -> Range | None:
        if not belief or not ads or any(own[at] for at in ads):
            return None
        rows = np.isin(np.arange(len(observed.rows)), observed.row_of_ad[list(ads)])
        return Range(*(each.item() for each in vars(belief.of(rows[None])).values()))

    def line(row: Row) -> Line:
        mine = next((stored[row.level, key] for key in row.keys if (row.level, key) in stored), None)
        before, after = (together([each[at] for at in row.members]) for each in (reported, adjusted))
        earned = sum(
            adjusted[at].successes * (margins[at] or float(settings.value or 0)) for at in row.members
        )
        profit = earned - after.exposure if settings.plans_for_profit else None
        suggestion = None if mine and (mine.role or mine.multiplier) else suggested_role(row)
        return Line(
            row.level, row.key, row.name, mine, suggestion, before, after, learned(row.members), profit
        )

    lines: dict[tuple[Level, str], Line] = {}
    for level in {Level.CHANNEL, settings.level, *(each.level for each in settings.adjustments)}:
        for row in rows_at(results.ads, level, results.holders):
            is_set = any((row.level, key) in stored for key in row.keys)
            is_wanted = level is settings.level or row.level is Level.CHANNEL
            if is_set or (
                is_wanted and (any(reported[at].exposure for at in row.members) or not len(results))
            ):
                lines.setdefault((row.level, row.key), line(row))
    ordered = sorted(
        lines.values(), key=lambda each: (each.level is not Level.CHANNEL, -each.reported.exposure, each.key)
    )
    by_role = {
        role: learned(
            [at for at, each in enumerate(roles) if (each or Role.PROSPECTING) is role and not own[at]]
        )
        for role in Role
    }
    return Adjusted(
        extent(joined(results.periods)),
        together(reported),
        together(adjusted),
        tuple(ordered),
        {role: each for role, each in by_role.items() if each},
        bool(belief and belief.is_measured),
    )


def business_of(campaign: Campaign) -> Business:
    results, settings = load_results(campaign), campaign.settings
    return Business(
        results.outcomes,
        bool(results.sales),
        bool(results.tallies),
        claims_in(results, settings),
        tuple(unmatched_tags(results, settings)),
        tuple(unexplained_stages(results, settings)),
        tuple(offers(results, latest_plan(campaign).plan, settings)),
        tuple(verdict_on(each, results, settings) for each in reversed(settings.holdouts)),
    )


def claims_in(results: Results, settings: Settings) -> Claims | None:
    if not (results.sales and results.periods):
        return None
    sold = {each.day for each in results.sales}
    whole = [each for each in results.periods if sold.issuperset(range(each.first, each.last + 1))]
    if not whole:
        return None
    kept = {each for each in whole if each.last > whole[-1].last - WINDOW}
    span, metric = Period(min(kept).first, max(each.last for each in kept)), sold_as(results, settings)
    results = results.only(np.array([each in kept for each in results.periods])[results.period_index])
    daily = (daily_sales(results, each, span) for each in (Metric.CONVERSIONS, Metric.REVENUE))
    orders, revenue = (None if np.isnan(each).all() else float(np.nansum(each)) for each in daily)
    names = {channel_key(ad.channel): ad.channel or "The ads" for ad in results.ads}
    channels = np.array([channel_key(ad.channel) for ad in results.ads])[results.ad_index]
    claimed = (
        {name: float(np.nansum(results.column(metric)[channels == key])) for key, name in names.items()}
        if metric
        else {}
    )
    return Claims(span, float(np.nansum(results.column(Metric.SPEND))), orders, revenue, metric, claimed)


def set_adjustments(
    campaign: Campaign, author: str, adjustments: Sequence[Adjustment], seen: str = ""
) -> int | None:
    """Return the change's number, if any. One that names nothing is refused."""
    ads = load_ads(campaign.id)
    known = {level: subjects(ads, level) for level in {each.level for each in adjustments} - {Level.HOLDER}}
    for at, each in enumerate(adjustments):
        if each.key not in known.get(each.level, ()):
            raise Refusal(f"This campaign has no {each.level} with that key.", f"adjustments[{at}].key")
    return update_campaign(campaign, author, {"adjustments": tuple(adjustments)}, seen)


def plan_for_outcome(
    campaign: Campaign, author: str, choice: Goal | Outcome | str, margin: Decimal | None, seen: str = ""
) -> int | None:
    """`choice` is a goal, one of the campaign's own outcomes, or `PROFIT`, which needs the usual `margin`.

    A target or a value that was set for another outcome is dropped.
    """
    settings = campaign.settings
    changes: dict[str, Any] = {"goal": choice, "outcome": ""}
    if isinstance(choice, Outcome):
        goal = Goal.REVENUE_PER_SPEND if choice.is_money else Goal.CONVERSIONS_PER_SPEND
        changes = {"goal": goal, "outcome": choice.name}
    elif choice == PROFIT:
        if not margin:
            raise Refusal("Give the usual margin. Channels and rows can have their own below.", "margin")
        changes["goal"] = Goal.REVENUE_PER_SPEND
    if (changes["goal"], changes["outcome"]) != (settings.goal, settings.outcome):
        changes |= {"target": None, "value": None}
    if changes["goal"] is Goal.REVENUE_PER_SPEND:
        changes["value"] = (
            margin if choice == PROFIT else Decimal(1) if is_profit(changes["outcome"]) else None
        )
    return update_campaign(campaign, author, changes, seen)


def start_holdout(campaign: Campaign, author: str, role: Role) -> Holdout:
    """The test on offer for the role begins with the coming plan."""
    plan, settings = latest_plan(campaign).plan, campaign.settings
    offer = next((each for each in offers(load_results(campaign), plan, settings) if each.role is role), None)
    if not (offer and offer.weeks):
        raise Conflict("That test is not on offer now.", "role")
    start = max(plan.period.start, campaign.today()) if plan.period.length == 1 else plan.period.start
    holdout = Holdout(role, start, offer.weeks, offer.rows)
    update_campaign(campaign, author, {"holdouts": (*settings.holdouts, holdout)})
    return holdout


def stop_holdout(campaign: Campaign, author: str) -> None:
    day: date = latest_plan(campaign).plan.period.start
    *earlier, latest = campaign.settings.holdouts or [None]
    if not latest or latest.end <= day:
        raise Conflict("No test is running.")
    stopped = replace(latest, stopped=max(day, latest.start))
    update_campaign(campaign, author, {"holdouts": (*earlier, stopped)})
