"""The business's own daily sales, from Shopify and Google Analytics."""

from dataclasses import replace
from datetime import timedelta

import pytest

from app.connectors.connector import AccessEnded
from app.connectors.http import RemoteError
from app.records.results import Period
from app.records.sources import Platform, Selection
from tests.connectors.calling import CREDENTIALS, only

SHOPIFY, GA4 = Platform.SHOPIFY, Platform.GA4


@pytest.fixture(params=[SHOPIFY, GA4])
def platform(request):
    return request.param


@pytest.fixture
def sales(connector):
    def sales(days=7, conversion=""):
        account = connector.find_account(connector.accounts()[0].id)
        connector.selection = Selection(account, conversion or next(iter(connector.conversions())))
        span = Period.of_days(account.today() - timedelta(days), account.today() - timedelta(1))
        return connector.sales(span)

    return sales


@pytest.mark.parametrize("time_zone", ["Europe/Berlin", "Pacific/Auckland", "America/Los_Angeles"])
def test_each_local_day_has_its_real_orders_and_a_day_without_any_has_zero(sales, world, time_zone):
    world.time_zone, world.page_size = time_zone, 4
    world.closed_days = {world.today() - timedelta(2)}
    found = sales()
    assert [(each.orders, each.revenue) for each in found] == [*[(2, 100)] * 5, (0, 0), (2, 100)]
    assert found[-1].day == world.today().toordinal() - 1


@only(SHOPIFY)
@pytest.mark.parametrize(("shows_old_orders", "days"), [(False, 58), (True, 90)])
def test_days_that_shopify_hides_are_left_out_and_not_taken_for_zero(sales, world, shows_old_orders, days):
    world.days, world.shows_old_orders = 100, shows_old_orders
    assert [each.orders for each in sales(90)] == [2] * days


@only(SHOPIFY)
def test_a_history_too_long_to_read_is_cut_to_whole_days(sales, world, monkeypatch):
    monkeypatch.setattr("app.connectors.shopify.MOST_PAGES", 3)
    world.page_size = 4
    assert [each.orders for each in sales()] == [2, 2]


@only(SHOPIFY)
@pytest.mark.parametrize(
    "typed",
    ["Bike-Shop", "https://bike-shop.myshopify.com/admin", "admin.shopify.com/store/bike-shop/orders"],
)
def test_a_shops_address_is_taken_as_people_copy_it(connector, typed):
    connector.credentials = replace(CREDENTIALS, shop=typed)
    assert connector.accounts()[0].name == "Bike shop"


@only(SHOPIFY)
@pytest.mark.parametrize(
    "typed", ["bikes.example", "bike-shop.myshopify.com.example", "a@bike-shop.myshopify.com"]
)
def test_the_secret_goes_to_no_address_but_shopifys(connector, platforms, typed):
    connector.credentials = replace(CREDENTIALS, shop=typed)
    with pytest.raises(RemoteError, match="ends in"):
        connector.accounts()
    assert connector.calls == 0


@only(GA4)
def test_key_events_have_no_revenue_and_hidden_revenue_is_not_zero(sales, world):
    assert {(each.orders, each.revenue) for each in sales(conversion="keyEvents")} == {(5, None)}
    world.on("results", "restricted")
    with pytest.raises(RemoteError, match="may not see"):
        sales()


def test_passing_faults_and_an_expired_token_are_overcome(platform, sales, world):
    world.on("results", "internal")
    world.on("results", "throttled" if platform is SHOPIFY else "garbled", skip=1)
    world.on("results", "expired", skip=2)
    assert len(sales()) == 7


@pytest.mark.parametrize(
    ("platform", "name"), [(SHOPIFY, b"hasNextPage"), (SHOPIFY, b"shopMoney"), (GA4, b"value")]
)
def test_an_answer_that_lacks_a_field_is_the_platforms_fault(connector, sales, monkeypatch, name):
    def send(*arguments, send=connector.send, **content):
        reply = send(*arguments, **content)
        return replace(reply, body=reply.body.replace(name, b"other"))

    monkeypatch.setattr(connector, "send", send)
    with pytest.raises(RemoteError, match="incomplete or cannot be read"):
        sales()


def test_a_refusal_is_quoted_without_secrets_and_lost_access_asks_to_connect_again(connector, sales, world):
    world.on("results", "refused")
    with pytest.raises(RemoteError, match="Not allowed with …"):
        sales()
    connector.access_token, connector.credentials = (
        "",
        replace(
            CREDENTIALS,
            token="old",
            client_id=CREDENTIALS.client_id if connector.name != "Shopify" else "gone",
        ),
    )
    with pytest.raises(AccessEnded, match="Connect again"):
        sales()


@only(SHOPIFY)
def test_another_shops_sales_are_never_taken_for_the_chosen_ones(connector, account):
    connector.selection = Selection(replace(account, id="other-shop.myshopify.com"), "orders")
    with pytest.raises(RemoteError, match="cannot see that account"):
        connector.sales(Period.of_days(account.today()))
