"""A simulated bicycle shop on Meta and Google: four weeks on its own budgets, then two with plans."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from math import inf
from typing import NamedTuple

import numpy as np

from app.features.budgets.service import mark_applied
from app.features.campaigns.service import changing, creating, starting_settings
from app.features.results.service import record
from app.ingest.merging import Batch, MergeAnswers
from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, BudgetKind, Delivery, Level, place_of
from app.records.arrays import Floats
from app.records.results import Period, Results
from app.records.settings import Goal
from app.store.campaigns import Campaign, Kind, delete_public_campaigns, find_public_campaign
from app.store.database import transaction, utc_now
from app.store.plans import latest_plan


class Creative(NamedTuple):
    name: str
    appeal: float = 1.0  # its click rate, relative to its holder's
    appeal_kept: float = 1.0  # from one day to the next


class Holder(NamedTuple):
    """An ad set with a budget or, without a group, a platform campaign with one."""

    channel: str
    campaign: str
    group: str
    budget: int
    cpa: float  # at that budget
    elasticity: float
    creatives: tuple[Creative, ...]
    demand: float = inf  # the most that it can spend on a usual day, at first


AUTHOR = "Simulation"
DAYS_ALONE, DAYS_WITH_PLANS = 28, 14
APPLIED_EVERY = 4  # days
DEMAND_KEPT = 0.985  # from one day to the next, as the season ends
ORDER_VALUE = 64
IMPRESSIONS_PER_EURO, CLICK_RATE = 110, 0.015
ACCOUNTS = {
    channel: AdAccount(channel, account_id, "Bicycle shop", "EUR")
    for channel, account_id in [("Meta", "1001"), ("Google", "2002")]
}
HOLDERS = (
    Holder(
        "Meta",
        "Prospecting",
        "Lookalikes",
        250,
        17,
        0.85,
        (Creative("Reviews"), Creative("Winter sale", 1.3, 0.98)),
    ),
    Holder(
        "Meta",
        "Prospecting",
        "Broad",
        450,
        33,
        0.8,
        (Creative("Workshop video", 1.3), Creative("Carousel", 0.7)),
    ),
    Holder("Meta", "Retargeting", "", 200, 19, 0.5, (Creative("Free delivery"), Creative("Still looking?"))),
    Holder("Google", "Brand search", "", 150, 7, 0.9, (Creative("Official shop"),), demand=120),
    Holder("Google", "Gravel bikes", "", 300, 27, 0.7, (Creative("Test ride"), Creative("In stock today"))),
    Holder("Google", "Shopping", "", 150, 14, 0.8, (Creative("All products"),)),
)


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
        record(edit, [_export(first_day, range(DAYS_ALONE), budgets, rng)], MergeAnswers())
    for day in range(DAYS_WITH_PLANS):
        if day % APPLIED_EVERY == 0 and day + APPLIED_EVERY <= DAYS_WITH_PLANS:
            stored = latest_plan(campaign)
            mark_applied(campaign, AUTHOR, stored)
            budgets = [row.amount for row in stored.plan.rows]
        export = _export(first_day, [DAYS_ALONE + day], budgets, rng)
        with changing(campaign, AUTHOR, Kind.IMPORT, "Imported a day’s results") as edit:
            record(edit, [export], MergeAnswers())
    with transaction():
        campaign.is_archived = False
    return campaign


def _export(
    first_day: int, ages: Sequence[int], budgets: Sequence[Decimal], rng: np.random.Generator
) -> Batch:
    """What the platforms would report for these days."""
    periods = tuple(Period(first_day + age, first_day + age) for age in ages)
    ads, holders, values = [], [], []
    for number, (holder, budget) in enumerate(zip(HOLDERS, budgets, strict=True)):
        ads += (inside := _ads_of(holder, number))
        level = Level.GROUP if holder.group else Level.CAMPAIGN
        was_set = (Budget(periods[0].first, periods[-1].last, budget),)
        holders.append(
            BudgetHolder(level, place_of(inside[0], level), BudgetKind.DAILY, Delivery.ACTIVE, was_set)
        )
        values.append(_results_of(holder, float(budget), np.array(ages), rng))
    ad_index, period_index = np.indices((len(ads), len(periods))).reshape(2, -1)
    accounts = tuple(ACCOUNTS.values())
    return Batch(
        Results(tuple(ads), periods, ad_index, period_index, np.vstack(values), accounts, tuple(holders))
    )


def _ads_of(holder: Holder, number: int) -> list[Ad]:
    account = ACCOUNTS[holder.channel]
    campaign_number = [each.campaign for each in HOLDERS].index(holder.campaign)
    return [
        Ad(
            creative.name,
            holder.channel,
            holder.campaign,
            holder.group or "Everyone",
            ad_id=f"30{number}{at}",
            group_id=f"20{number}",
            campaign_id=f"10{campaign_number}",
            account=account.name,
            account_id=account.account_id,
        )
        for at, creative in enumerate(holder.creatives)
    ]


def _results_of(holder: Holder, budget: float, ages: Floats, rng: np.random.Generator) -> Floats:
    """A row for each of its ads on each day, with a column for each metric."""
    _, appeal, appeal_kept = (np.array(each)[:, None] for each in zip(*holder.creatives, strict=True))
    shape, usual = (len(appeal), len(ages)), min(holder.budget, holder.demand)
    spent = np.minimum(
        budget * rng.uniform(0.96, 1.04, len(ages)),
        holder.demand * DEMAND_KEPT**ages * rng.lognormal(0, 0.1, len(ages)),
    )
    parts = rng.dirichlet(np.full(len(appeal), 60), len(ages)).T
    impressions = rng.poisson(parts * IMPRESSIONS_PER_EURO * usual * (spent / usual) ** holder.elasticity)
    clicks = rng.binomial(
        impressions, CLICK_RATE * appeal * appeal_kept**ages * rng.lognormal(0, 0.08, shape)
    )
    conversions = rng.binomial(clicks, 1 / (holder.cpa * IMPRESSIONS_PER_EURO * CLICK_RATE))
    revenue = conversions * ORDER_VALUE * rng.lognormal(0, 0.15, shape)
    return np.stack([impressions, clicks, conversions, parts * spent, revenue], -1).reshape(-1, 5).round(2)
