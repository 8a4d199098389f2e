"""What a client sees of a month, and mailing it."""

import re
from datetime import date
from decimal import Decimal

import pytest

from app.features.campaigns.service import create_campaign
from app.planner.pacing import month_of
from app.records.ads import Ad
from app.records.results import Period
from app.records.settings import Goal, Monthly, Settings
from tests.campaigns import AUTHOR, enter
from tests.mailboxes import PUBLIC_URL
from tests.servers import free_port

SETTINGS = Settings(
    Goal.CONVERSIONS_PER_SPEND, Decimal(3000), currency="EUR", monthly=Monthly(), target=Decimal(9)
)
LAST_MONTH = month_of(date.today().replace(day=1).toordinal() - 1)
CLIENTS = "ann@example.com bo@example.com"


def shop(team, *months):
    campaign = create_campaign(
        team.id, AUTHOR, "Shop", SETTINGS, ads=[Ad("Search", "Google"), Ad("Feed", "Meta")]
    )
    for month in months:
        enter(campaign, month, {"Search": (None, None, 200, 1000), "Feed": (None, None, 50, 1700)})
    return campaign


def address(campaign, month, path=""):
    return "/campaigns/{}/report{}?from={}&to={}".format(campaign.id, path, *month.as_text())


def sheet(response):
    return re.search("<article.*</article>", response.text, re.DOTALL)[0]


def test_a_month_is_set_against_the_whole_month_before_with_budget_target_and_channels(viewer, team):
    october, november = (month_of(date(2026, number, 1).toordinal()) for number in (10, 11))
    text = re.sub(
        r"\s+",
        " ",
        re.sub("<[^>]+>", "", sheet(viewer.get(address(shop(team, october, november), november)))),
    )
    assert "Compared with 1–31 Oct 2026." in text
    assert "Budget €3,000 for 1–30 Nov, 90% used" in text and "Target CPA €9.00, missed" in text
    assert "Meta €1,700" in text and "best" not in text


def test_the_client_sees_exactly_the_senders_sheet_with_the_chosen_sections(editor, anonymous, team):
    campaign = shop(team, LAST_MONTH)
    made = editor.post(address(campaign, LAST_MONTH, "/links")).text
    link = re.search(r'id="new-link" value="([^"]+)"', made)[1]
    editor.post(address(campaign, LAST_MONTH, "/options"), data={"sections": ["rows", "charts"]})
    shared = sheet(anonymous.get(link))
    assert shared == sheet(editor.get(address(campaign, LAST_MONTH)))
    assert ("Search" in shared, "Budget" in shared, "Channels" in shared) == (True, False, False)


@pytest.fixture
def waiting(editor, team, mailbox):
    campaign = shop(team, LAST_MONTH)
    editor.post(
        address(campaign, LAST_MONTH, "/options"), data={"recipients": "Ann@example.com; bo@example.com"}
    )
    return campaign


def test_a_month_is_mailed_only_once_it_is_approved_and_only_once(editor, anonymous, waiting, mailbox):
    assert "Approve and mail it" in editor.get(address(waiting, LAST_MONTH)).text and mailbox == []
    for _ in range(2):
        editor.post(address(waiting, LAST_MONTH, "/mail"), data={"recipients": CLIENTS})
    assert [message["To"] for message in mailbox] == CLIENTS.split()
    assert "€2,700 brought 250" in anonymous.get(mailbox.latest_link().removeprefix(PUBLIC_URL)).text
    assert "Approve and mail it" not in editor.get(address(waiting, LAST_MONTH)).text


def test_an_approval_for_other_recipients_or_other_days_mails_nothing(editor, waiting, mailbox):
    editor.post(address(waiting, LAST_MONTH, "/mail"), data={"recipients": "ann@example.com"})
    editor.post(
        address(waiting, Period(LAST_MONTH.first - 1, LAST_MONTH.last), "/mail"), data={"recipients": CLIENTS}
    )
    assert mailbox == []


def test_a_month_that_no_mail_server_took_can_be_approved_again(editor, waiting, configure):
    configure(APPORTION_URL=PUBLIC_URL, APPORTION_SMTP_URL=f"smtp://127.0.0.1:{free_port()}")
    assert editor.post(address(waiting, LAST_MONTH, "/mail"), data={"recipients": CLIENTS}).status_code == 503
    assert "Approve and mail it" in editor.get(address(waiting, LAST_MONTH)).text


def test_a_mistyped_address_is_refused_and_kept(editor, waiting):
    page = editor.post(address(waiting, LAST_MONTH, "/options"), data={"recipients": "ann@"})
    assert (page.status_code, 'value="ann@"' in page.text) == (400, True)
