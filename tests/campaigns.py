"""Campaigns to test with."""

import io
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from app.features.campaigns.service import create_campaign
from app.features.imports.service import NO_ANSWERS, examine_files, store_import
from app.features.results.service import enter_results
from app.ingest.files import unpack
from app.records.ads import Ad
from app.records.results import METRICS, Period
from app.records.settings import Goal, Settings
from app.store.ads import load_ads
from app.store.campaigns import find_campaign

AUTHOR = "owner@example.com"
FIRST_DAY = date(2026, 3, 2)
# One day of impressions, clicks, conversions, spend and revenue.
USUAL_DAY = {
    "Reviews": (10_000, 150, 12, 100, 720),
    "Winter sale": (10_000, 120, 5, 100, 300),
    "Carousel": (10_000, 100, 4, 100, 240),
}


def day(number):
    """Day 0 is the first."""
    return Period.of_days(FIRST_DAY + timedelta(number))


def ad_ids(campaign):
    return {ad.name: ad.id for ad in load_ads(campaign.id)}


def cells(campaign, rows):
    ids = ad_ids(campaign)
    return {
        (ids[name], metric): value
        for name, values in rows.items()
        for metric, value in zip(METRICS, values, strict=False)
    }


def enter(campaign, period, rows):
    enter_results(campaign, AUTHOR, period, cells(campaign, rows))


def from_file(key, name, **settings):
    """A campaign that is started, through the API, from one of `tests/faults`."""
    files = {"file": (io.BytesIO((Path(__file__).parent / "faults" / name).read_bytes()), name)}
    made = key.post("campaigns/import", data=files).json
    if settings:
        assert key.patch(f"campaigns/{made['id']}", json={"settings": settings}).status_code == 200
    return find_campaign(made["id"])


@pytest.fixture
def new_campaign(team):
    """Three ads, €300 a day for conversions, and no results."""
    settings = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(300), currency="EUR")
    return create_campaign(team.id, AUTHOR, "Bike shop", settings, ads=[Ad(name) for name in USUAL_DAY])


@pytest.fixture
def campaign(new_campaign):
    """The same with three usual days, 2 to 4 March 2026."""
    for number in range(3):
        enter(new_campaign, day(number), USUAL_DAY)
    return new_campaign


def import_files(campaign, author, files, answers=NO_ANSWERS):
    """Examine the files and store them, without a preview."""
    return store_import(campaign, author, examine_files(campaign, unpack(files), answers), answers)
