"""A connector on each fake. After each test, all that was said is held to the platform's own SDK."""

import warnings

import pytest

from app.connectors import CLIENTS
from app.connectors.http import Http
from app.connectors.pulling import pull
from app.records.sources import Credentials, Platform, Selection
from tests.connectors.fakes import google
from tests.connectors.fakes import world as fake
from tests.connectors.fakes.server import AD_PLATFORMS

META, GOOGLE, TIKTOK, MICROSOFT = Platform.META, Platform.GOOGLE, Platform.TIKTOK, Platform.MICROSOFT
PURCHASES = {META: "omni_purchase", GOOGLE: "primary", TIKTOK: "complete_payment", MICROSOFT: "primary"}
LEADS = {
    META: "offsite_conversion.custom.77",
    GOOGLE: google.LEADS,
    TIKTOK: "conversion",
    MICROSOFT: "goal:Test rides",
}
CREDENTIALS = Credentials(
    fake.TOKEN, fake.CLIENT_ID, fake.CLIENT_SECRET, fake.DEVELOPER_TOKEN, shop=fake.SHOP
)


def only(*platforms):
    return pytest.mark.parametrize("platform", platforms)


def totals(results):
    return [round(each, 2) for each in results.values.sum(axis=0)]


@pytest.fixture(params=AD_PLATFORMS)
def platform(request):
    return request.param


@pytest.fixture
def connector(platform, platforms):
    yield CLIENTS[platform](Http(gateway=platforms.url), CREDENTIALS)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`__get_validators__` is deprecated")  # in Microsoft's SDK
        platforms.hold_to_the_sdks()


@pytest.fixture
def choose(platform, connector):
    """Points the connector at the fake's one account, as that is by then."""

    def choose(conversion="", campaign_ids=()):
        (account,) = connector.accounts()
        connector.selection = Selection(
            account, conversion or PURCHASES.get(platform, ""), campaign_ids=campaign_ids
        )
        return account

    return choose


@pytest.fixture
def account(choose):
    return choose()


@pytest.fixture
def pulled(connector, choose):
    def pulled(days=14, **chosen):
        choose(**chosen)
        return pull(connector, connector.budgets().values(), connector.latest(days))

    return pulled


@pytest.fixture
def reviews(connector, choose):
    """The budget that pays for the first campaign."""

    def reviews():
        choose()
        return next(each for each in connector.budgets().values() if "11" in each.campaign_ids)

    return reviews
