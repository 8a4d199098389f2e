"""No spend goes missing, however large the account or odd its campaigns."""

import threading
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest

from app.connectors.connector import Throttled
from app.connectors.http import RemoteError, Unavailable
from app.connectors.pulling import REMAINDER
from app.records.ads import Delivery, holders_of
from app.records.results import Metric
from tests.connectors.calling import GOOGLE, META, TIKTOK, only, totals
from tests.connectors.fakes.world import Figures


def test_what_a_campaign_spent_beyond_its_ads_is_kept_as_a_row(pulled, world):
    world.campaigns[1].unlisted = Figures(500, 10, 1, Decimal("12.50"), Decimal(60))
    results = pulled()
    assert totals(results) == [14 * 40_500, 14 * 810, 14 * 20, 14 * 312.5, 14 * 20 * 60]
    rest = results.ads[-1]
    assert (rest.name, holders_of([rest], results.holders)[0].place.name) == (REMAINDER, "Winter sale")


def test_rounding_makes_no_remainder(pulled, world):
    world.campaigns[0].unlisted = Figures(1, 0, 0, Decimal("0.01"), Decimal(0))
    assert REMAINDER not in [ad.name for ad in pulled().ads]


def test_ads_that_add_up_to_far_more_than_their_campaigns_fail_the_pull(pulled, world):
    world.campaigns[1].unlisted = Figures(0, 0, 0, Decimal(-50), Decimal(0))
    with pytest.raises(Unavailable, match="more spend for its ads"):
        pulled()


@only(META)
def test_a_large_meta_account_finishes_its_first_pull(pulled, world, platforms):
    world.days, world.most_rows = 90, {"budgets": 100, "results": 3, "report": 40}
    world.on("poll", "pending", times=2)
    assert totals(pulled(90))[3] == 90 * 300
    assert sum("error" in each.body for each in platforms.exchanges if each.path.endswith("insights")) == 1


@only(META)
@pytest.mark.parametrize(("fault", "times"), [("timed out", 1), ("timed out later", 1), ("silent", 4)])
def test_each_of_metas_timeouts_leads_to_an_ordered_report(
    pulled, world, connector, monkeypatch, fault, times
):
    world.on("results", fault, times=times)
    if fault == "silent":
        monkeypatch.setattr("app.connectors.http.MAX_SECONDS", 0.5)
    assert (totals(pulled())[3], connector.orders_reports) == (14 * 300, True)


@only(META)
def test_an_archived_campaigns_spend_counts_and_its_ads_have_ended(pulled, world):
    world.campaigns[2].is_archived = True
    results = pulled()
    assert (totals(results)[3], len(results.holders)) == (14 * 300, 2)
    assert [ad.ad_id for ad in results.ads if ad.delivery is Delivery.ENDED] == ["131"]


@only(META)
def test_metas_other_standard_events_can_be_counted(connector, account, pulled):
    assert "schedule_total" in connector.conversions()
    assert totals(pulled(conversion="schedule_total"))[2] == 14 * 4


@only(GOOGLE)
def test_many_google_accounts_are_asked_at_once_with_one_call_each(connector, world, platforms):
    world.managers = tuple(str(9_990_001 + each) for each in range(8))
    world.on("accounts", threading.Barrier(8, timeout=30).wait, times=8)
    assert len(connector.accounts()) == 1
    assert len(platforms.exchanges) == 3 + 9  # the token, the list and the currencies; one account is closed


@only(TIKTOK)
def test_a_dash_from_tiktok_is_none_counted(pulled, world):
    world.restated["121", world.today() - timedelta(1)] = Figures(10_000, 0, 0, Decimal(100), Decimal(0))
    assert totals(pulled())[2:4] == [14 * 19 - 3, 14 * 300]


@only(TIKTOK)
def test_a_report_that_tiktok_cuts_short_is_asked_for_by_campaign(pulled, world):
    world.most_rows = {"results": 2}
    assert [ad.ad_id for ad in pulled().ads] == ["111", "112", "121", "131"]


@only(TIKTOK)
@pytest.mark.parametrize("campaign_ids", [(), ("12", "13")])
def test_gmv_max_is_pulled_from_its_own_report(connector, account, pulled, world, campaign_ids):
    world.campaigns[2].is_gmv_max = True
    results = pulled(conversion="onsite_shopping", campaign_ids=campaign_ids)
    its_rows = results.rows(results.ad_index == len(results.ads) - 1)
    assert (results.ads[-1].name, totals(its_rows)[2:]) == ("Carousel", [14 * 2, 14 * 100, 14 * 120])
    assert np.isnan(its_rows.column(Metric.CLICKS)).all()
    with pytest.raises(RemoteError, match="Ads Manager"):
        connector.rehearse(connector.budgets()["13-"], Decimal(120))


@only(TIKTOK)
def test_a_token_that_may_not_read_shops_pulls_the_rest_and_says_so(connector, pulled, world):
    world.on("shops", "no permission", times=10)
    assert totals(pulled())[3] == 14 * 300
    assert "GMV Max" in connector.notes[0]


@only(TIKTOK)
def test_tiktoks_limit_for_one_advertiser_is_a_rate_limit(pulled, world):
    world.on("results", "busy")
    with pytest.raises(Throttled):
        pulled()
