"""A reply of the wrong shape is never taken for an answer, and one that lacks only a name is read."""

import pytest

from app.connectors.connector import Throttled
from app.connectors.http import RemoteError, Unavailable
from app.records.ads import Ad
from app.records.sources import Platform
from tests.connectors.calling import GOOGLE, META, MICROSOFT, only
from tests.connectors.fakes.server import FAKES

AD = Ad("Ad 111", "", "Reviews", "Reviews set", "111", "110", "11")


@pytest.fixture
def reply_with(platform, platforms, connector, account, monkeypatch):
    """From now on, the fake answers so to each request whose path ends in that way."""

    def reply_with(body, ending=""):
        usual = FAKES[platform].answer

        def answer(world, request, host, path):
            return (200, body) if path.endswith(ending) else usual(world, request, host, path)

        monkeypatch.setattr(FAKES[platform], "answer", answer)

    yield reply_with
    platforms.exchanges.clear()  # no SDK would accept them


@pytest.mark.parametrize(
    ("platform", "body"),
    [
        (MICROSOFT, {"Ads": [{"Id": "111"}]}),
        (MICROSOFT, {"Ads": [{"Id": "111", "Status": None}]}),
        (GOOGLE, [{"results": [{"adGroupAd": {"status": None}}]}]),
    ],
)
def test_a_switch_without_a_status_is_neither_on_nor_gone(connector, reply_with, body):
    reply_with(body)
    with pytest.raises(Unavailable, match="cannot be read"):
        connector.is_on(AD)


@only(MICROSOFT)
def test_a_report_without_an_address_in_text_is_unreadable(pulled, reply_with):
    reply_with({"ReportRequestStatus": {"Status": "Success", "ReportDownloadUrl": 7}}, "Poll")
    with pytest.raises(Unavailable, match="cannot be read"):
        pulled()


@pytest.mark.parametrize(
    ("platform", "body", "key"),
    [
        (META, {"data": [{"id": "77"}]}, "offsite_conversion.custom.77"),
        (GOOGLE, [{"results": [{"conversionAction": {"resourceName": "actions/77"}}]}], "actions/77"),
    ],
)
def test_a_conversion_without_a_name_is_listed(connector, reply_with, body, key):
    reply_with(body)
    assert key in connector.conversions()


@pytest.mark.parametrize(
    ("platform", "body"),
    [
        (
            GOOGLE,
            {"error": {"code": 400, "details": [{"errors": [{"details": {"quotaErrorDetails": None}}]}]}},
        ),
        (Platform.SHOPIFY, {"errors": [{"message": None}]}),
        (Platform.SHOPIFY, {"errors": [{"message": "No.", "extensions": None}]}),
    ],
)
def test_an_error_with_a_null_in_it_is_the_platforms_fault(connector, reply_with, body):
    reply_with(body)
    with pytest.raises(RemoteError):
        connector.accounts()


@only(META)
def test_a_rate_limit_is_not_answered_with_smaller_pages(connector, reply_with):
    reply_with({"error": {"code": 80000, "message": "Please reduce the amount of data"}})
    with pytest.raises(Throttled):
        connector.accounts()
