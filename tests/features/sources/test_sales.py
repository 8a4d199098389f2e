"""A shop or its analytics as the source of a campaign's sales."""

from datetime import timedelta
from decimal import Decimal

import pytest

from app.features.campaigns.service import update_campaign
from app.features.sources.service.sources import answer_question
from app.records.sources import Platform
from app.store.results import load_results
from app.store.sources import connections_of, sources_of
from tests.campaigns import AUTHOR
from tests.connectors.fakes import world as fake
from tests.features.sources.connected import sync
from tests.http.routes import stored_rows


def revenues(campaign):
    return [each.revenue for each in load_results(campaign).sales]


@pytest.mark.parametrize(("platform", "days"), [(Platform.SHOPIFY, 14), (Platform.GA4, 13)])
def test_sales_begin_with_the_first_order_and_returns_restate_them(shop, connect, world, platform, days):
    world.closed_days = {world.today() - timedelta(13)}
    source = sync(connect(platform))
    assert (source.remedy, revenues(shop)) == (None, [100, 0, *[100] * (days - 2)])
    assert sync(source).outcome == "Nothing new."
    world.order_values = (Decimal(80),)
    sync(source)
    assert revenues(shop) == [80, 0, *[80] * (days - 2)]


def test_a_campaign_has_one_source_of_sales_beside_its_ad_accounts(shop, connect):
    for platform in (Platform.META, Platform.SHOPIFY, Platform.GA4):
        assert sync(connect(platform, can_apply=True)).remedy is None
    assert [(each.name, each.connection.can_apply) for each in sources_of([shop])] == [
        ("Meta · Bike shop", True),
        ("Google Analytics · Bike shop", False),
    ]


def test_a_shop_is_connected_through_the_pages(shop, owner):
    details = {"shop": "bike-shop", "client_id": fake.CLIENT_ID, "client_secret": fake.CLIENT_SECRET}
    address = f"/teams/{shop.team_id}/connections/shopify?campaign={shop.id}"
    refused = owner.post(address, data=details | {"shop": "bikes.example"})
    assert (refused.status_code, connections_of(shop.team_id)) == (400, [])
    choosing = owner.post(address, data=details, follow_redirects=True)
    page = owner.post(choosing.request.url, follow_redirects=True)
    assert ("Sales · Orders" in page.text, "Allow it to change" in page.text) == (True, False)
    assert sum(revenues(shop)) == 1_400


def test_a_sheet_of_sales_is_no_sheet_of_ads(shop, address, sheet):
    sheet.text = "Day,Orders,Net sales,Total sales\n2026-03-02,3,100,120\n2026-03-03,1,40,48\n"
    assert (sync(address).remedy, len(load_results(shop)), len(revenues(shop))) == (None, 0, 2)


def test_a_shop_in_another_currency_asks_for_the_rate(shop, connect, world):
    world.currency = "USD"
    answer_question(source := sync(connect(Platform.SHOPIFY)), "0.5")
    assert (sync(source).remedy, sync(source).remedy, set(revenues(shop))) == (None, None, {50})
    update_campaign(shop, AUTHOR, {"currency": "GBP", "rate": Decimal("0.8")})
    assert sync(source).question.currency == "USD"
    answer_question(source, "0.4")
    assert (sync(source).remedy, set(revenues(shop))) == (None, {40})


def test_an_orders_export_at_an_address_is_never_kept(shop, editor, address, sheet):
    sheet.text = (
        "Name,Email,Financial Status,Currency,Subtotal,Total,Created at,Lineitem quantity\n"
        "#1001,pat@customer.example,paid,EUR,40,48,2026-03-02 09:51:53 +0100,1\n"
    )
    assert (sync(address).remedy, len(revenues(shop))) == (None, 1)
    editor.post(f"/campaigns/{shop.id}/sources/{address.id}/import")
    stored = stored_rows()
    assert ("customer.example" in str(stored), stored["uploads"]) == (False, set())


@pytest.mark.parametrize(("answer", "revenue"), [("keep", 100), ("take_back", 0)])
def test_sales_that_turn_to_zero_are_asked_about_once(shop, connect, world, answer, revenue):
    source = sync(connect(Platform.SHOPIFY))
    world.closed_days = {world.today() - timedelta(ago) for ago in range(14)}
    assert (sync(source).question.field, revenues(shop)[-13:]) == ("loss", [100] * 13)
    answer_question(source, answer)
    assert (sync(source).remedy, sync(source).remedy, revenues(shop)[-13:]) == (None, None, [revenue] * 13)
