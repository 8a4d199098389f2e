"""A simulated bicycle shop that has followed its plans for three weeks."""

from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from app.campaigns.ads import add_ads, add_to
from app.campaigns.campaigns import creating, starting_settings
from app.campaigns.entry import enter_results
from app.records.ads import Ad
from app.records.results import METRICS, Period
from app.records.settings import Goal
from app.store.campaigns import Campaign, delete_public_campaigns, find_public_campaign
from app.store.database import db, utc_now
from app.store.plans import latest_plan


class Truth(NamedTuple):
    click_rate: float
    conversion_rate: float
    appeal_kept: float = 1.0  # from one day to the next


AUTHOR = "Simulation"
DAYS = 21
BUDGET = 1500
ORDER_VALUE = 64
IMPRESSIONS_PER_EURO = 110  # at an even split
ELASTICITY = 0.85  # twice the spend buys about 80% more impressions
FIRST_ADS = {
    Ad("Reviews", "Meta", "Spring", "Lookalikes"): Truth(0.019, 0.042),
    Ad("Winter sale", "Meta", "Spring", "Lookalikes"): Truth(0.034, 0.040, 0.96),
    Ad("Carousel", "Meta", "Spring", "Broad"): Truth(0.016, 0.032),
    Ad("Free delivery", "Google", "Search", "Gravel bikes"): Truth(0.014, 0.047),
    Ad("Test ride", "Google", "Search", "Gravel bikes"): Truth(0.010, 0.030),
}
NEW_AD, NEW_AD_DAY = Ad("Workshop video", "Meta", "Spring", "Broad"), DAYS - 2
TRUTHS = {ad.name: truth for ad, truth in (FIRST_ADS | {NEW_AD: Truth(0.025, 0.040)}).items()}


def public_demo() -> Campaign:
    """The one that visitors share and can only read. It is made anew each day, so that it is up to date."""
    midnight = utc_now().replace(hour=0, minute=0, second=0, microsecond=0)
    if campaign := find_public_campaign(since=midnight):
        return campaign
    delete_public_campaigns(before=midnight - timedelta(days=1))  # someone may still be reading yesterday's
    return create_demo(None)


def create_demo(team_id: int | None) -> Campaign:
    """It stays archived until it is whole, so that nobody is sent to a half-made one."""
    settings = starting_settings(goal=Goal.CONVERSIONS_PER_SPEND, budget=Decimal(BUDGET), currency="EUR")
    with creating(team_id, AUTHOR, "Demo: bicycle shop", settings) as edit:
        campaign = edit.campaign
        campaign.is_simulated = campaign.is_archived = True
        add_to(edit, list(FIRST_ADS))
    rng, first_day = np.random.default_rng(1), campaign.today() - timedelta(DAYS)
    for day in range(DAYS):
        if day == NEW_AD_DAY:
            add_ads(campaign, AUTHOR, [NEW_AD])
        _live_a_day(campaign, first_day + timedelta(day), day, rng)
    campaign.is_archived = False
    db.session.commit()
    return campaign


def _live_a_day(campaign: Campaign, day: date, age: int, rng: np.random.Generator) -> None:
    rows = latest_plan(campaign).plan.rows
    click_rate, conversion_rate, appeal_kept = np.array([TRUTHS[row.ad.name] for row in rows]).T
    spend = (np.array([float(row.amount) for row in rows]) * rng.uniform(0.96, 1.04, len(rows))).round(2)
    even = BUDGET / len(TRUTHS)
    impressions = rng.poisson(IMPRESSIONS_PER_EURO * even * (spend / even) ** ELASTICITY)
    clicks = rng.binomial(impressions, click_rate * appeal_kept**age * rng.lognormal(0, 0.08, len(rows)))
    conversions = rng.binomial(clicks, conversion_rate)
    revenue = (conversions * ORDER_VALUE * rng.lognormal(0, 0.15, len(rows))).round(2)
    values = np.column_stack([impressions, clicks, conversions, spend, revenue]).tolist()
    cells = {
        (row.ad.id or 0, metric): value
        for row, numbers in zip(rows, values, strict=True)
        for metric, value in zip(METRICS, numbers, strict=True)
    }
    enter_results(campaign, AUTHOR, Period.of_days(day), cells)
