"""What one stored plan hands on to the next."""

import zlib
from dataclasses import replace
from decimal import Decimal

import msgspec
import pytest

from app.engine import adaptive, money
from app.features.budgets.service import mark_applied
from app.features.campaigns.service import create_campaign, starting_settings, undo, update_campaign
from app.features.plans.service import preview_plan
from app.planner.plans import make_plan
from app.records.ads import Ad
from app.records.errors import Refusal
from app.records.plans import Basis
from app.records.results import Period
from app.records.settings import Goal, Method
from app.store.campaigns import changes_of
from app.store.plans import all_plans, latest_plan, save_fit
from app.store.results import load_history
from tests.campaigns import AUTHOR, USUAL_DAY, day, enter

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
    update_campaign(campaign, AUTHOR, {"goal": Goal.CLICKS_PER_IMPRESSION, "budget": Decimal(9000)})
    assert (campaign.settings.goal, campaign.settings.min_amount) == (Goal.CLICKS_PER_IMPRESSION, None)


def test_an_amount_of_money_never_becomes_an_amount_of_impressions(campaign):
    update_campaign(campaign, AUTHOR, {"min_amount": Decimal(20)})
    with pytest.raises(Refusal, match="amounts of spend"):
        update_campaign(campaign, AUTHOR, {"goal": Goal.CLICKS_PER_IMPRESSION})


def test_a_period_cannot_end_years_from_now(campaign):
    with pytest.raises(Refusal, match="Check the year"):
        enter(campaign, Period(day(3).first, campaign.today().toordinal() + 3650), {"Reviews": (9, 1)})


def apply(campaign, **amounts):
    stored = latest_plan(campaign)
    keys = {row.name: row.key for row in stored.plan.rows}
    mark_applied(
        campaign, AUTHOR, stored, amounts={keys[name]: Decimal(each) for name, each in amounts.items()}
    )
    return stored


def test_marking_a_plan_keeps_its_amounts_which_can_be_corrected(campaign):
    stored = apply(campaign)
    assert stored.applied_amounts == stored.plan.amounts
    apply(campaign, Reviews=111)
    assert stored.applied_amounts == stored.plan.amounts | {stored.plan.rows[0].key: 111}
    assert changes_of(campaign, limit=1)[0].summary == "Corrected the applied amounts of the plan for 5 Mar"


def test_a_plan_stays_applied_through_a_change_that_gives_the_same_amounts(campaign):
    first = apply(campaign)
    update_campaign(campaign, AUTHOR, {"name": "Renamed"})
    second = latest_plan(campaign)
    assert second.id != first.id
    assert (second.applied_at, second.applied_amounts) == (first.applied_at, first.applied_amounts)
    update_campaign(campaign, AUTHOR, {"budget": Decimal(400)})
    assert latest_plan(campaign).applied_at is None


def test_taking_the_mark_back_takes_it_from_the_earlier_copies_too(campaign):
    apply(campaign)
    update_campaign(campaign, AUTHOR, {"name": "Renamed"})
    mark_applied(campaign, AUTHOR, latest_plan(campaign), applied=False)
    assert not any(each.applied_at or each.applied_amounts for each in all_plans(campaign))


def test_the_next_plan_starts_from_what_was_applied(campaign):
    apply(campaign, Reviews=111)
    enter(campaign, day(3), USUAL_DAY)
    row = latest_plan(campaign).plan.rows[0]
    assert (row.now, row.basis) == (111, Basis.APPLIED)


def test_applied_amounts_of_money_are_never_taken_for_impressions(campaign):
    apply(campaign)
    update_campaign(campaign, AUTHOR, {"goal": Goal.CLICKS_PER_IMPRESSION, "budget": Decimal(3000)})
    assert (latest_plan(campaign).applied_amounts, latest_plan(campaign).applied_at) == ({}, None)


@pytest.mark.parametrize(
    ("goal", "engine"), [(Goal.REVENUE_PER_SPEND, money), (Goal.CLICKS_PER_IMPRESSION, adaptive)]
)
def test_a_preview_fits_nothing_again_and_gives_what_a_new_fit_would(campaign, monkeypatch, goal, engine):
    update_campaign(campaign, AUTHOR, {"goal": goal, "budget": Decimal(400)})
    settings = replace(campaign.settings, budget=Decimal(450))
    afresh = make_plan(load_history(campaign), settings, latest_plan(campaign).plan)
    monkeypatch.delattr(engine, "fit")
    assert preview_plan(campaign, settings) == afresh


def test_a_fit_that_another_engine_stored_is_made_again(campaign):
    save_fit(campaign, zlib.compress(msgspec.msgpack.encode({"digest": "", "for_money": {"model": 1}})))
    assert preview_plan(campaign, campaign.settings).amounts == latest_plan(campaign).plan.amounts
