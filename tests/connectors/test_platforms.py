"""Each connector over real HTTP. After each test, all that was said is held to the platform's own SDK."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from app.connectors.connector import ATTEMPTS, AccessEnded, Throttled
from app.connectors.http import RemoteError, Unavailable
from app.connectors.microsoft import REPORT_TIME_ZONES, TIME_ZONES
from app.records.ads import BudgetKind, Delivery, Level, holders_of
from app.records.results import Metric
from tests.connectors.calling import (
    CREDENTIALS,
    GOOGLE,
    LEADS,
    META,
    MICROSOFT,
    PURCHASES,
    TIKTOK,
    only,
    totals,
)
from tests.connectors.fakes import world as fake


def test_an_account_has_its_currency_and_time_zone(connector):
    (account,) = connector.accounts()
    assert (account.id, account.name) == (fake.ACCOUNT_ID, "Bike shop")
    assert (account.currency, account.time_zone, account.budget_unit) == (
        "EUR",
        "Europe/Berlin",
        Decimal("0.01"),
    )


def test_a_pull_has_every_ad_and_day_with_its_holder(pulled, world):
    results = pulled()
    assert totals(results) == [560_000, 11_200, 14 * 19, 14 * 300, 14 * 19 * 60]
    assert results.periods[-1].end == world.today() - timedelta(1)
    assert [(ad.campaign, ad.group_id, ad.ad_id) for ad in results.ads[:2]] == [
        ("Reviews", "110", "111"),
        ("Reviews", "110", "112"),
    ]
    holders = holders_of(results.ads, results.holders)
    assert [each.place.name for each in holders] == ["Reviews", "Reviews", "Winter sale", "Carousel"]
    assert {(each.level, each.kind, each.delivery, each.amount) for each in holders} == {
        (Level.CAMPAIGN, BudgetKind.DAILY, Delivery.ACTIVE, 100)
    }
    assert {(budget.first, budget.last) for budget in holders[0].budgets} == {
        (world.today().toordinal(),) * 2
    }


def test_ninety_days_in_small_pages_are_all_there(pulled, world):
    world.days, world.page_size = 120, 50
    results = pulled(90)
    assert (len(results), totals(results)[3]) == (4 * 90, 90 * 300)


def test_an_account_without_results_is_empty(pulled, world):
    world.campaigns = []
    assert len(pulled()) == 0


def test_only_the_chosen_campaigns_are_pulled(pulled):
    results = pulled(campaign_ids=("12", "13"))
    assert {each.place.name for each in results.holders} == {"Winter sale", "Carousel"}
    assert totals(results)[3] == 14 * 200


def test_another_conversion_can_be_counted(platform, connector, account, pulled):
    assert {PURCHASES[platform], LEADS[platform]} <= connector.conversions().keys()
    assert totals(pulled(conversion=LEADS[platform]))[:4] == [560_000, 11_200, 14 * 4, 14 * 300]


def test_lifetime_and_paused_budgets_are_told_apart(pulled, world):
    world.campaigns[0].kind, world.campaigns[1].is_paused = "lifetime", True
    first, second, _ = pulled().holders
    assert (first.kind, first.amount, second.delivery) == (BudgetKind.LIFETIME, 100, Delivery.PAUSED)


@only(META, TIKTOK)
def test_an_ad_set_can_hold_the_budget(pulled, world):
    world.campaigns[0].by_group = True
    results = pulled()
    holder = holders_of(results.ads, results.holders)[0]
    assert (holder.level, holder.place.name, holder.amount, len(results.holders)) == (
        Level.GROUP,
        "Reviews set",
        100,
        3,
    )


@only(GOOGLE, MICROSOFT)
def test_search_campaigns_have_lost_shares_shared_budgets_and_performance_max(pulled, world):
    world.campaigns[1].kind, world.campaigns[2].is_automated = "shared", True
    results = pulled()
    reviews, _, shared = results.holders
    assert [share for _, share in reviews.lost_shares] == [0.25] * 14
    assert (shared.kind, shared.budget_id, shared.lost_shares) == (BudgetKind.SHARED, fake.SHARED_ID, ())
    assert [ad.name for ad in results.ads] == ["Ad 111", "Ad 112", "Ad 121", "Carousel"]
    assert totals(results)[3] == 14 * 300


@only(TIKTOK)
def test_a_conversion_without_a_value_has_no_revenue_rather_than_none_earned(pulled):
    assert np.isnan(pulled(conversion="conversion").column(Metric.REVENUE)).all()


def test_consent_ends_in_a_lasting_token(platform, connector):
    back = "https://plans.example.com/connections/callback"
    query = parse_qs(urlsplit(connector.consent_url(back, "xyz")).query)
    assert (query["state"], query["redirect_uri"]) == (["xyz"], [back])
    assert fake.CLIENT_SECRET not in str(query)
    connector.credentials = replace(CREDENTIALS, token="")
    connector.redeem(fake.CODE, back)
    assert connector.credentials.token == fake.TOKEN
    assert (connector.credentials.expires_at is not None) == (platform is META)


def test_a_revoked_token_asks_to_connect_again(pulled, world):
    world.token = "another"
    with pytest.raises(AccessEnded, match="Connect again"):
        pulled()


@only(META, TIKTOK)
def test_an_expired_token_asks_to_connect_again(pulled, world):
    world.on("results", "expired")
    with pytest.raises(AccessEnded):
        pulled()


@only(GOOGLE, MICROSOFT)
def test_an_access_token_that_expires_halfway_is_refreshed(pulled, world):
    world.on("results", world.access_tokens.clear)
    assert len(pulled()) == 4 * 14
    world.on("results", "expired", times=2)
    with pytest.raises(AccessEnded):
        pulled()


@only(MICROSOFT)
def test_a_new_refresh_token_replaces_the_old(connector, world):
    world.on("granted", lambda: setattr(world, "token", "rotated"))
    connector.accounts()
    assert connector.credentials.token == "rotated"


def test_a_rate_limit_is_waited_out_for_as_long_as_it_says(pulled, world, waits):
    world.on("results", "throttled", times=2)
    assert (len(pulled()), waits) == (4 * 14, [60, 60])


def test_a_long_wait_is_left_to_the_schedule(pulled, world, waits):
    world.on("results", "blocked")
    with pytest.raises(Unavailable) as raised:
        pulled()
    assert (waits, raised.value.wait >= 300) == ([], True)


@pytest.mark.parametrize("fault", ["internal", "gateway", "garbled", "dropped"])
def test_a_passing_fault_is_retried_and_a_lasting_one_fails_the_whole_pull(pulled, world, fault):
    world.page_size = 20
    world.on("results", fault, skip=1, times=ATTEMPTS - 1)
    assert len(pulled()) == 4 * 14
    world.on("results", fault, skip=1, times=ATTEMPTS)
    with pytest.raises(Unavailable):
        pulled()


@pytest.mark.parametrize("fault", ["refused", "refused in a 200"])
def test_a_refusal_is_quoted_without_the_token(pulled, world, waits, fault):
    world.on("results", fault)
    with pytest.raises(RemoteError, match="refused: “Not allowed") as raised:
        pulled()
    assert (fake.TOKEN in str(raised.value), waits) == (False, [])


@only(META, TIKTOK)
def test_pages_that_shift_while_they_are_read_fail_the_pull(pulled, world):
    world.page_size = 21
    world.on("results", world.campaigns.reverse, skip=1)
    with pytest.raises(Unavailable, match="incomplete"):
        pulled()


@only(META)
def test_meta_is_asked_for_fewer_days_when_it_has_too_much(pulled, world):
    world.page_size = 20
    world.on("results", "too much", skip=1, times=2)
    assert totals(pulled())[3] == 14 * 300


@pytest.mark.parametrize(
    ("platform", "step", "fault", "words"),
    [
        (TIKTOK, "results", "cut short", "20,000 ads"),
        (GOOGLE, "budgets", "unapproved", "only use test accounts"),
        (MICROSOFT, "poll", "report failed", "did not finish"),
        (MICROSOFT, "poll", "pending", "did not finish"),
        (MICROSOFT, "download", "garbled", "incomplete"),
        (META, "results", "too much", "even one day"),
        (GOOGLE, "budgets", "retired", "must be upgraded"),
    ],
)
def test_each_platforms_own_faults_are_explained(pulled, world, step, fault, words):
    world.on(step, fault, times=100)
    with pytest.raises(RemoteError, match=words):
        pulled()


@only(MICROSOFT)
def test_a_report_is_waited_for(pulled, world):
    world.on("poll", "pending", times=2)
    assert len(pulled()) == 4 * 14


def test_every_microsoft_time_zone_is_known():
    from openapi_client.models.customer.time_zone_type import TimeZoneType
    from openapi_client.models.reporting.report_time_zone import ReportTimeZone

    assert TIME_ZONES.keys() == {each.value for each in TimeZoneType}
    assert all(ZoneInfo(zone) for zone in TIME_ZONES.values())
    assert all(ReportTimeZone(REPORT_TIME_ZONES[zone]) for zone in (*TIME_ZONES.values(), "UTC"))


@pytest.mark.parametrize(
    ("by_group", "is_automated"), [(False, False), (True, False), (False, True), (True, True)]
)
def test_a_budget_is_rehearsed_written_and_read_back(
    platform, connector, reviews, world, by_group, is_automated
):
    world.campaigns[0].by_group, world.campaigns[0].is_automated = by_group, is_automated
    budget = reviews()
    connector.rehearse(budget, Decimal("120.45"))
    assert world.writes == []
    connector.write(budget, Decimal("120.45"))
    assert world.writes == [("Reviews", Decimal("120.45"))]
    found, is_deferred = (
        connector.reread(budget),
        platform is TIKTOK and by_group and not is_automated,
    )
    assert (found.latest, found.changes_at_midnight) == (Decimal("120.45"), is_deferred)
    assert found.amount == (100 if is_deferred else found.latest)


@pytest.mark.parametrize(
    ("platform", "currency", "settable"),
    [
        *((each, "JPY", "12345") for each in (META, GOOGLE, TIKTOK)),
        (META, "HUF", "12345"),
        (META, "BHD", "12345.67"),
    ],
)
def test_a_currency_is_set_in_the_platforms_own_units(connector, reviews, world, currency, settable):
    world.currency, world.campaigns[0].amount = currency, Decimal(10_000)
    budget = reviews()
    connector.write(budget, connector.account.settable(Decimal("12345.678")))
    assert (budget.amount, world.writes) == (10_000, [("Reviews", Decimal(settable))])


@pytest.mark.parametrize(
    ("platform", "fault", "words"),
    [
        (META, "refused", "Not allowed"),
        (GOOGLE, "too low", "minimum"),
        (GOOGLE, "undeclared", "EU political ads. Answer that"),
    ],
)
def test_a_rehearsal_gives_the_refusal_that_a_write_would(connector, reviews, world, fault, words):
    world.on("rehearse", fault)
    with pytest.raises(RemoteError, match=words):
        connector.rehearse(reviews(), Decimal(1))


def test_a_write_that_times_out_is_not_sent_again(connector, reviews, world, monkeypatch):
    budget = reviews()
    world.on("written", "silent")
    with monkeypatch.context() as patched, pytest.raises(Unavailable, match="took too long"):
        patched.setattr("app.connectors.http.MAX_SECONDS", 0.5)
        connector.write(budget, Decimal(80))
    assert (connector.reread(budget).latest, len(world.writes)) == (80, 1)


def test_a_write_that_is_turned_away_says_so(connector, reviews, world):
    world.on("write", "throttled")
    with pytest.raises(Throttled):
        connector.write(reviews(), Decimal(80))
    assert world.writes == []


@only(META, TIKTOK, MICROSOFT)
def test_a_write_that_fails_inside_a_200_is_a_refusal(connector, reviews, world):
    world.on("write", "refused in a 200")
    with pytest.raises(RemoteError, match="Not allowed"):
        connector.write(reviews(), Decimal(80))


@pytest.mark.parametrize(
    ("platform", "name", "misspelt"),
    [
        (META, "app.connectors.meta._CAMPAIGN_STATUSES", ["ACTIVE", "RUNNING"]),
        (GOOGLE, "app.connectors.google._LOST_SHARES", "metrics.lost_share"),
        (MICROSOFT, "app.connectors.microsoft._EVERY_CAMPAIGN", {"CampaignType": "Search, Video"}),
    ],
)
def test_the_sdks_notice_a_request_that_the_fakes_let_through(pulled, platforms, monkeypatch, name, misspelt):
    monkeypatch.setattr(name, misspelt)
    pulled()
    with pytest.raises((AssertionError, KeyError)):
        platforms.hold_to_the_sdks()
    platforms.exchanges.clear()
