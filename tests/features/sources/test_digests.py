"""The daily digest, by real SMTP and to a real webhook."""

import pytest

from app.features.overview.service import compose, start_due_digests
from app.jobs import next_morning
from app.store.database import db, utc_now
from app.store.reports import digest_of
from tests.features.sources.connected import lock, operators_settings, sync
from tests.http.routes import stored_rows
from tests.mailboxes import PUBLIC_URL, mail_server

BERLIN = {"time_zone": "Europe/Berlin"}


@pytest.fixture
def mailbox(configure, platforms):
    with mail_server() as (port, messages):
        mail = {"APPORTION_URL": PUBLIC_URL, "APPORTION_SMTP_URL": f"smtp://127.0.0.1:{port}"}
        configure(**operators_settings(platforms), **mail)
        yield messages


def morning_comes(digest):
    digest.due_at = utc_now()
    db.session.commit()
    for _ in range(2):
        start_due_digests()


def test_a_user_who_asks_gets_one_mail_a_day_with_what_waits(shop, owner, connect, world, mailbox):
    source = sync(connect())
    lock(shop, reviews=130, winter=90, carousel=80)
    world.token = "revoked"
    sync(source)
    owner.post("/digest", data=BERLIN)
    assert digest_of(user_id=owner.user.id).due_at == next_morning(8, "Europe/Berlin")
    morning_comes(digest_of(user_id=owner.user.id))
    (message,) = mailbox
    attention, waiting = message.get_content().split("• Bike shop")[1:]
    assert (message["To"], message["Subject"]) == (owner.user.email, "Apportion: 1 to look at, 1 to approve")
    assert "Connect again" in attention and "Reviews" in waiting
    assert owner.get(mailbox.latest_link().removeprefix(PUBLIC_URL)).status_code == 200
    owner.post("/digest", data={"stop": "yes"})
    assert digest_of(user_id=owner.user.id) is None


def test_a_digest_holds_only_ones_own_teams(shop, outsider, mailbox):
    outsider.post("/digest", data=BERLIN)
    morning_comes(digest_of(user_id=outsider.user.id))
    assert mailbox[0]["Subject"] == "Apportion: nothing to do today"
    assert shop.name in compose([shop])[1]


def test_a_team_gets_it_at_its_webhook_until_its_owner_leaves(shop, owner, sheet):
    assert owner.post(f"/teams/{shop.team_id}/digest", data=BERLIN | {"url": sheet.url}).status_code == 302
    digest = digest_of(team_id=shop.team_id)
    morning_comes(digest)
    greeting, message = (request.json["text"] for request in sheet.requests)
    assert "Acme" in greeting and "• Bike shop" in message
    assert "secret-path" not in owner.get("/digest").text + str(stored_rows())
    digest.grantor_id = None
    morning_comes(digest)
    assert len(sheet.requests) == 2


def test_a_webhook_that_fails_says_so_and_is_not_sent_to_again_that_day(shop, owner, sheet):
    owner.post(f"/teams/{shop.team_id}/digest", data=BERLIN | {"url": sheet.url})
    sheet.status = 404
    morning_comes(digest_of(team_id=shop.team_id))
    assert ("not delivered" in owner.get("/digest").text, len(sheet.requests)) == (True, 2)


def test_a_private_webhook_is_refused_unless_it_is_listed(shop, owner, sheet, configure):
    configure()
    refused = owner.post(f"/teams/{shop.team_id}/digest", data=BERLIN | {"url": sheet.url})
    assert (refused.status_code, "private address" in refused.text) == (400, True)
    assert (sheet.requests, digest_of(team_id=shop.team_id)) == ([], None)
