"""A simulated bicycle shop on Meta and Google: four weeks on its own budgets, then two with plans."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from math import inf
from typing import NamedTuple

import numpy as np

from app.features.budgets.service import mark_applied
from app.features.campaigns.service import creating, starting_settings
from app.features.results.service import Row, submit_results
from app.ingest.merging import MergeAnswers
from app.records.ads import Ad, Level
from app.records.arrays import Floats
from app.records.results import METRICS, Period
from app.records.settings import Goal
from app.store.campaigns import Campaign, delete_public_campaigns, find_public_campaign
from app.store.database import transaction, utc_now
from app.store.plans import latest_plan


class Holder(NamedTuple):
    """An ad set with a budget or, without a group, a platform campaign with one."""

    channel: str
    campaign: str
    group: str
    budget: int
    cpa: float  # at that budget
    elasticity: float
    ads: tuple[str, ...]
    demand: float = inf  # the most that it can spend on a usual day, at first


AUTHOR = "Simulation"
DAYS_ALONE, DAYS_WITH_PLANS = 28, 14
APPLIED_EVERY = 4  # days
DEMAND_KEPT = 0.985  # from one day to the next, as the season ends
ORDER_VALUE = 64
IMPRESSIONS_PER_EURO, CLICK_RATE = 110, 0.015
ACCOUNT_IDS = {"Meta": "1001", "Google": "2002"}
HOLDERS = (
    Holder("Meta", "Prospecting", "Lookalikes", 250, 17, 0.85, ("Reviews", "Winter sale")),
    Holder("Meta", "Prospecting", "Broad", 450, 33, 0.8, ("Workshop video", "Carousel")),
    Holder("Meta", "Retargeting", "", 200, 19, 0.5, ("Free delivery", "Still looking?")),
    Holder("Google", "Brand search", "", 150, 7, 0.9, ("Official shop",), demand=120),
    Holder("Google", "Gravel bikes", "", 300, 27, 0.7, ("Test ride", "In stock today")),
    Holder("Google", "Shopping", "", 150, 14, 0.8, ("All products",)),
)
APPEAL = {"Winter sale": 1.3, "Workshop video": 1.3, "Carousel": 0.7}  # click rates, over the usual one
APPEAL_KEPT = {"Winter sale": 0.98}  # from one day to the next


def public_demo() -> Campaign:
    """Return the demo that visitors share and can only read. It is made anew each day, to be up to date."""
    midnight = utc_now().replace(hour=0, minute=0, second=0, microsecond=0)
    if campaign := find_public_campaign(since=midnight):
        return campaign
    delete_public_campaigns(before=midnight - timedelta(days=1))  # someone may still be reading yesterday's
    return create_demo(None)


def create_demo(team_id: int | None) -> Campaign:
    """Create the demo, which stays archived until it is whole so that nobody is sent to half of it."""
    rng, budgets = np.random.default_rng(1), [Decimal(holder.budget) for holder in HOLDERS]
    settings = starting_settings(
        goal=Goal.CONVERSIONS_PER_SPEND, budget=sum(budgets), currency="EUR", level=Level.HOLDER
    )
    with creating(team_id, AUTHOR, "Demo: bicycle shop", settings) as edit:
        campaign = edit.campaign
        campaign.is_simulated = campaign.is_archived = True
    first_day = campaign.today().toordinal() - DAYS_ALONE - DAYS_WITH_PLANS

    def run(ages: Sequence[int]) -> None:
        rows = list(_rows(first_day, ages, budgets, rng))
        submit_results(campaign, AUTHOR, rows, (), "EUR", MergeAnswers())

    run(range(DAYS_ALONE))
    for day in range(DAYS_WITH_PLANS):
        if day % APPLIED_EVERY == 0 and day + APPLIED_EVERY <= DAYS_WITH_PLANS:
            stored = latest_plan(campaign)
            mark_applied(campaign, AUTHOR, stored)
            budgets = [row.amount for row in stored.plan.rows]
        run([DAYS_ALONE + day])
    with transaction():
        campaign.is_archived = False
    return campaign


def _rows(
    first_day: int, ages: Sequence[int], budgets: Sequence[Decimal], rng: np.random.Generator
) -> Iterator[Row]:
    """What the platforms would report for these days."""
    periods = [Period(first_day + age, first_day + age) for age in ages]
    for holder, budget in zip(HOLDERS, budgets, strict=True):
        level = Level.GROUP if holder.group else Level.CAMPAIGN
        for name, days in zip(holder.ads, _figures(holder, float(budget), np.array(ages), rng), strict=True):
            for period, figures in zip(periods, days, strict=True):
                yield Row(_ad(holder, name), period, dict(zip(METRICS, figures, strict=True)), budget, level)


def _ad(holder: Holder, name: str) -> Ad:
    """The ad, with the IDs that a bulk file needs."""
    number, campaigns = HOLDERS.index(holder), [each.campaign for each in HOLDERS]
    return Ad(
        name,
        holder.channel,
        holder.campaign,
        holder.group or "Everyone",
        ad_id=f"30{number}{holder.ads.index(name)}",
        group_id=f"20{number}",
        campaign_id=f"10{campaigns.index(holder.campaign)}",
        account="Bicycle shop",
        account_id=ACCOUNT_IDS[holder.channel],
    )


def _figures(holder: Holder, budget: float, ages: Floats, rng: np.random.Generator) -> Floats:
    """Draw its results, as ads × days × metrics."""
    appeal = np.array([APPEAL.get(name, 1) * APPEAL_KEPT.get(name, 1) ** ages for name in holder.ads])
    usual = min(holder.budget, holder.demand)
    spent = np.minimum(
        budget * rng.uniform(0.96, 1.04, len(ages)),
        holder.demand * DEMAND_KEPT**ages * rng.lognormal(0, 0.1, len(ages)),
    )
    parts = rng.dirichlet(np.full(len(appeal), 60), len(ages)).T
    impressions = rng.poisson(parts * IMPRESSIONS_PER_EURO * usual * (spent / usual) ** holder.elasticity)
    clicks = rng.binomial(impressions, CLICK_RATE * appeal * rng.lognormal(0, 0.08, appeal.shape))
    conversions = rng.binomial(clicks, 1 / (holder.cpa * IMPRESSIONS_PER_EURO * CLICK_RATE))
    revenue = conversions * ORDER_VALUE * rng.lognormal(0, 0.15, appeal.shape)
    return np.stack([impressions, clicks, conversions, parts * spent, revenue], -1).round(2)
