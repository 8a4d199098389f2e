"""What one stored plan hands on to the next."""

from decimal import Decimal

import pytest

from app.campaigns.applying import preview_plan
from app.campaigns.campaigns import create_campaign, starting_settings, update_campaign
from app.campaigns.changes import undo
from app.records.ads import Ad
from app.records.errors import Refusal
from app.records.results import Period
from app.records.settings import Goal, Method
from app.store.changes import changes_of
from app.store.plans import latest_plan
from tests.campaigns import AUTHOR, day, enter

EVERY_AD = {"Reviews", "Winter sale", "Carousel"}


def considered(plan):
    return {row.name for row in plan.rows if row.active}


@pytest.fixture
def resting(new_campaign):
    """Carousel was given nothing, and so has not run for three days."""
    update_campaign(new_campaign, AUTHOR, {"method": Method.THOMPSON})
    running = dict.fromkeys(["Reviews", "Winter sale"], (10_000, 150, 30, 100))
    enter(new_campaign, day(0), running | {"Carousel": (10_000, 150, 2, 100)})
    for number in (1, 2, 3):
        enter(new_campaign, day(number), running)
    assert considered(latest_plan(new_campaign).plan) == EVERY_AD
    return new_campaign


def test_a_rested_ad_may_come_back_when_an_ended_campaign_is_extended(resting):
    open_ended = resting.settings
    update_campaign(resting, AUTHOR, {"end_date": day(3).end})
    assert latest_plan(resting).plan.rows == ()
    assert considered(preview_plan(resting, open_ended)) == EVERY_AD
    update_campaign(resting, AUTHOR, {"end_date": day(30).end})
    assert considered(latest_plan(resting).plan) == EVERY_AD


def test_the_end_of_a_campaign_does_not_change_who_its_verdict_compares(resting, reading_key):
    update_campaign(resting, AUTHOR, {"end_date": day(3).end})
    assert reading_key.get(f"campaigns/{resting.id}/verdict").json["left_out"] == []
    assert reading_key.get(f"campaigns/{resting.id}/report").json["verdict"]["left_out"] == []


def test_an_undo_also_takes_back_what_the_mistake_did_to_the_plan(resting):
    before = latest_plan(resting).plan
    enter(resting, day(4), dict.fromkeys(["Reviews", "Winter sale"], (10_000, 150, 0, 10_000)))
    undo(resting, AUTHOR, changes_of(resting, limit=1)[0])
    assert latest_plan(resting).plan == before


def test_the_limits_that_a_campaign_started_with_do_not_tie_it_to_its_goal(team):
    settings = starting_settings(goal=Goal.CONVERSIONS_PER_SPEND, budget=Decimal(300))
    campaign = create_campaign(team.id, AUTHOR, "Shop", settings, ads=[Ad("A"), Ad("B")])
    update_campaign(campaign, AUTHOR, {"goal": Goal.CLICKS_PER_IMPRESSION})
    assert (campaign.settings.goal, campaign.settings.min_amount) == (Goal.CLICKS_PER_IMPRESSION, None)


def test_an_amount_of_money_never_becomes_an_amount_of_impressions(campaign):
    update_campaign(campaign, AUTHOR, {"min_amount": Decimal(20)})
    with pytest.raises(Refusal, match="amounts of spend"):
        update_campaign(campaign, AUTHOR, {"goal": Goal.CLICKS_PER_IMPRESSION})


def test_a_period_cannot_end_years_from_now(campaign):
    with pytest.raises(Refusal, match="Check the year"):
        enter(campaign, Period(day(3).first, campaign.today().toordinal() + 3650), {"Reviews": (9, 1)})
