"""Pausing, shared budgets, bid targets, and what a platform will not let be set."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from app.connectors.http import RemoteError
from app.connectors.pulling import pull_simulations
from app.records.ads import Ad, Bidding, BidStrategy, BudgetKind, Delivery, Level, payers_of, place_of
from app.records.sources import Selection, holder_key
from tests.connectors.calling import GOOGLE, LEADS, META, MICROSOFT, TIKTOK, only, totals
from tests.connectors.fakes import world as fake

AD = Ad("Ad 111", "", "Reviews", "Reviews set", "111", "110", "11")


@pytest.mark.parametrize(
    ("level", "its_id"), [(Level.AD, "111"), (Level.GROUP, "110"), (Level.CAMPAIGN, "11")]
)
def test_a_place_is_paused_read_back_and_resumed(connector, account, world, level, its_id):
    place = place_of(AD, level)
    for on in (False, True):
        assert connector.is_on(place) is not on
        connector.switch(place, on)
    assert world.switches == [(its_id, False), (its_id, True)]
    world.campaigns[0].is_archived = True
    assert connector.is_on(place) is None


@pytest.mark.parametrize("by_group", [False, True])
@pytest.mark.parametrize("is_automated", [False, True])
def test_a_budgets_switches_stop_it(connector, reviews, world, by_group, is_automated):
    world.campaigns[0].by_group, world.campaigns[0].is_automated = by_group, is_automated
    budget = reviews()
    connector.switch(*budget.switches, False)
    paused = connector.reread(budget)
    assert (budget.delivery, paused.delivery, paused.switches) == (Delivery.ACTIVE, Delivery.PAUSED, ())


@pytest.mark.parametrize("ad_id", ["", "me/adaccounts", "1' OR '1"])
def test_nothing_is_switched_without_the_platforms_own_id(connector, account, world, ad_id):
    with pytest.raises(RemoteError, match="is not known"):
        connector.switch(replace(AD, ad_id=ad_id), False)
    assert world.switches == []


@only(TIKTOK)
def test_an_ad_of_a_smart_plus_campaign_is_paused_by_hand(connector, account, world):
    world.campaigns[0].is_automated = True
    with pytest.raises(RemoteError, match="Ads Manager"):
        connector.switch(AD, False)


@only(GOOGLE, MICROSOFT)
def test_a_shared_budget_is_one_holder_that_can_be_set(connector, reviews, pulled, world):
    world.campaigns[0].kind = world.campaigns[1].kind = "shared"
    world.campaigns[0].is_paused = True
    budget = reviews()
    assert (budget.place.name, budget.amount, budget.delivery) == (fake.SHARED_NAME, 100, Delivery.ACTIVE)
    assert [each.name for each in budget.switches] == ["Winter sale"]
    connector.rehearse(budget, Decimal(150))
    connector.write(budget, Decimal(150))
    assert (world.writes, connector.reread(budget).latest) == ([(fake.SHARED_NAME, 150)], 150)

    results = pulled(campaign_ids=("11",))  # the other campaign's spend comes out of the same budget
    assert totals(results)[3] == 14 * 200
    assert {holder_key(each.place) for each in payers_of(results.ads, results.holders)} == {budget.key}


@only(MICROSOFT)
def test_an_experiment_shares_the_budget_of_its_base_campaign(connector, reviews, world):
    world.campaigns[1].experiment_of = "11"
    budget = reviews()
    assert (budget.kind, len(budget.members), len(budget.switches)) == (BudgetKind.SHARED, 2, 1)
    connector.write(budget, Decimal(150))
    assert (world.writes, connector.reread(budget).latest) == ([("Reviews", 150)], 150)


@pytest.mark.parametrize("by_group", [False, True])
def test_the_bid_strategy_and_its_target_are_read(platform, pulled, world, by_group):
    for campaign in world.campaigns:
        campaign.by_group = by_group
    world.campaigns[0].target_cpa, world.campaigns[1].target_roas = Decimal("30.5"), Decimal("4.2")
    assert [each.bidding for each in pulled().holders] == [
        Bidding(BidStrategy.TARGET_CPA, Decimal("30.5"), is_limited=platform is GOOGLE),
        Bidding(BidStrategy.TARGET_ROAS, Decimal("4.2")),
        Bidding(BidStrategy.MAXIMISE),
    ]


@pytest.mark.parametrize("by_group", [False, True])
@pytest.mark.parametrize(("days_left", "delivery"), [(0, Delivery.ACTIVE), (-1, Delivery.ENDED)])
def test_a_holder_past_its_end_has_ended_whatever_its_status(reviews, world, by_group, days_left, delivery):
    world.campaigns[0].by_group, world.campaigns[0].ends_on = by_group, world.today() + timedelta(days_left)
    budget = reviews()
    assert (budget.delivery, budget.ends_on) == (delivery, world.campaigns[0].ends_on)


@only(META)
def test_metas_minimum_is_the_accounts(connector, reviews):
    assert connector.lowest(reviews()) == Decimal("0.87")


@only(META)
def test_an_old_advantage_plus_campaign_is_changed_by_hand(connector, reviews, world):
    world.campaigns[0].is_old_advantage_plus = True
    budget = reviews()
    with pytest.raises(RemoteError, match="Ads Manager"):
        connector.rehearse(connector.reread(budget), Decimal(120))
    assert budget.switches == ()


@only(TIKTOK)
@pytest.mark.parametrize(
    ("by_group", "is_automated", "share_of_today", "lowest"),
    [
        (True, False, "0.9", "20"),
        (True, True, "0.9", "94.5"),
        (False, False, "0.1", "50"),
        (False, False, "0.6", "63"),
    ],
)
def test_tiktoks_lowest_budget_is_known_before_the_write(
    connector, reviews, world, by_group, is_automated, share_of_today, lowest
):
    world.campaigns[0].by_group, world.campaigns[0].is_automated = by_group, is_automated
    world.share_of_today, lowest = Decimal(share_of_today), Decimal(lowest)
    budget = reviews()
    for step, words in ((connector.rehearse, "no less than"), (connector.write, "refused")):
        with pytest.raises(RemoteError, match=words):
            step(budget, lowest - Decimal("0.01"))
        step(budget, lowest)


@only(TIKTOK)
def test_tiktoks_minimum_goes_by_currency_and_a_campaign_caps_its_groups(connector, reviews, world):
    world.currency, campaign = "JPY", world.campaigns[0]
    campaign.by_group, campaign.amount, campaign.cap = True, Decimal(9_000), Decimal(10_000)
    budget = reviews()
    assert budget.minimum == 2_000
    with pytest.raises(RemoteError, match="capped at"):
        connector.rehearse(budget, Decimal(10_001))


@only(GOOGLE, MICROSOFT)
def test_a_platforms_own_simulation_is_read_by_the_day(platform, connector, account, world):
    world.campaigns[0].target_cpa, world.campaigns[2].is_paused = Decimal(30), True
    budgets = connector.budgets().values()
    found = {each.campaign_id: each for each in pull_simulations(connector, budgets)}
    assert (found.keys(), found["11"].varies) == ({"11", "12"}, "target CPA")
    assert [(each.spend, round(each.conversions, 1)) for each in found["11"].points] == [
        (50, 9.9),
        (100, 14),
        (200, 19.8),
    ]
    world.on("simulations", "refused")
    assert pull_simulations(connector, budgets) == []
    connector.selection = Selection(account, LEADS[platform])
    assert pull_simulations(connector, budgets) == []
