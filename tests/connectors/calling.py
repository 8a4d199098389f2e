"""A connector on each fake. After each test, all that was said is held to the platform's own SDK."""

import warnings
from datetime import timedelta

import pytest

from app.connectors import CLIENTS, CONNECTORS
from app.connectors.http import Http
from app.connectors.pulling import pull
from app.records.results import Period
from app.records.sources import Credentials, Platform, Selection
from tests.connectors.fakes import google
from tests.connectors.fakes import world as fake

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


@pytest.fixture(params=list(CONNECTORS))
def platform(request):
    return request.param


@pytest.fixture
def connector(platform, platforms):
    yield CLIENTS[platform](Http(gateway=platforms.url), CREDENTIALS)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`__get_validators__` is deprecated")  # in Microsoft's SDK
        platforms.hold_to_the_sdks()


@pytest.fixture
def account(connector):
    (account,) = connector.accounts()
    return account


@pytest.fixture
def pulled(platform, connector):
    def pulled(days=14, conversion=PURCHASES[platform], campaign_ids=()):
        (account,) = connector.accounts()
        selection = Selection(account, conversion, campaign_ids=campaign_ids)
        span = Period.of_days(account.today() - timedelta(days), account.today() - timedelta(1))
        return pull(connector, selection, connector.budgets(account, campaign_ids), span)

    return pulled


@pytest.fixture
def reviews(connector):
    """The account and the budget that pays for its first campaign."""

    def reviews():
        (account,) = connector.accounts()
        return account, *connector.budgets(account, ["11"])

    return reviews
