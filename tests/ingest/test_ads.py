from decimal import Decimal

import pytest

from app.campaigns.ads import Shared, add_ads, merge_ads, remove_ad, update_ad
from app.campaigns.campaigns import update_campaign
from app.campaigns.changes import undo
from app.records.ads import Ad, Level, Status
from app.records.errors import Conflict, Refusal
from app.records.results import Metric
from app.records.settings import Bound, Limit
from app.store.changes import changes_of
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.campaigns import AUTHOR, ad_ids, day, enter


def amounts(campaign):
    return {row.name: row.amount for row in latest_plan(campaign).plan.rows}


def test_a_new_ad_is_in_the_next_plan(campaign):
    add_ads(campaign, AUTHOR, [Ad(" Video\x00 ")])
    assert amounts(campaign)["Video"] > 0


def test_adding_an_ad_twice_adds_it_once(campaign):
    version = campaign.version
    [ad] = add_ads(campaign, AUTHOR, [Ad("REVIEWS")]).ads
    assert (ad.id, campaign.version) == (ad_ids(campaign)["Reviews"], version)


def test_a_paused_ad_gets_nothing_and_the_budget_is_still_placed(campaign):
    update_ad(campaign, AUTHOR, ad_ids(campaign)["Reviews"], {"status": Status.PAUSED})
    assert amounts(campaign)["Reviews"] == 0
    assert sum(amounts(campaign).values()) == 300


def test_a_renamed_ad_keeps_its_results(campaign):
    before = amounts(campaign)["Reviews"]
    update_ad(campaign, AUTHOR, ad_ids(campaign)["Reviews"], {"name": "Stars"})
    assert amounts(campaign)["Stars"] == before
    assert changes_of(campaign, limit=1)[0].summary == "Renamed “Reviews” to “Stars”"


@pytest.mark.parametrize(
    ("name", "cause"), [("Carousel", "Another ad"), (" ", "needed"), ("x" * 1001, "1,001")]
)
def test_a_name_that_will_not_do_is_refused(campaign, name, cause):
    with pytest.raises(Refusal, match=cause):
        update_ad(campaign, AUTHOR, ad_ids(campaign)["Reviews"], {"name": name})


def test_a_removed_ad_takes_its_results_and_limits_along(campaign):
    ad_id = ad_ids(campaign)["Reviews"]
    update_campaign(campaign, AUTHOR, {"limits": (Limit(Level.AD, str(ad_id), Bound.MIN, Decimal(5)),)})
    remove_ad(campaign, AUTHOR, ad_id)
    assert (len(load_results(campaign)), campaign.settings.limits) == (6, ())
    assert set(amounts(campaign)) == {"Winter sale", "Carousel"}


def test_merged_ads_count_each_day_once_and_real_numbers_beat_a_listed_zero(new_campaign):
    enter(new_campaign, day(0), {"Carousel": (100,)})
    enter(new_campaign, day(1), {"Carousel": (200,), "Reviews": (220,)})
    enter(new_campaign, day(2), {"Carousel": (300,), "Reviews": (0,)})
    entry, ids = changes_of(new_campaign, limit=1)[0], ad_ids(new_campaign)
    merge_ads(new_campaign, AUTHOR, ids["Reviews"], ids["Carousel"], Shared.KEEP)
    assert load_results(new_campaign).grid(Metric.IMPRESSIONS)[:, 0].tolist() == [100, 220, 300]
    assert list(ad_ids(new_campaign)) == ["Reviews", "Winter sale"]
    with pytest.raises(Conflict, match="Merged"):
        undo(new_campaign, AUTHOR, entry)
