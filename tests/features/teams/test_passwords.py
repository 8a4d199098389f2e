from datetime import timedelta
from urllib.parse import urlsplit

from sqlalchemy import update

from app.features.teams.service.users import start_reset
from app.store.database import db, utc_now
from app.store.teams import Token
from tests.clients import PASSWORD, is_signed_in, sign_in, signed_in
from tests.mailboxes import PUBLIC_URL
from tests.servers import free_port

NEW_PASSWORD = "quiet orange ferry dances"


def ask_for_link(client, email="owner@example.com"):
    return client.post("/reset", data={"email": email}, follow_redirects=True)


def test_a_mailed_link_sets_a_new_password_once_and_ends_every_session(anonymous, owner, mailbox):
    ask_for_link(anonymous)
    path = urlsplit(mailbox.latest_link()).path
    assert mailbox[0]["To"] == "owner@example.com"
    assert anonymous.post(path, data={"password": NEW_PASSWORD}).location == "/campaigns"
    assert is_signed_in(anonymous) and not is_signed_in(owner)
    assert mailbox[1]["Subject"] == "Your Apportion password was changed"
    assert owner.post(path, data={"password": PASSWORD}).location == "/reset"
    assert sign_in(owner, "owner@example.com").status_code == 400
    assert sign_in(owner, "owner@example.com", NEW_PASSWORD).status_code == 302


def test_the_link_leads_to_the_public_address_whatever_the_request_said(anonymous, owner, mailbox):
    anonymous.post("/reset", data={"email": "owner@example.com"}, headers={"X-Forwarded-Host": "example.org"})
    assert mailbox.latest_link().startswith(f"{PUBLIC_URL}/reset/")


def test_an_unknown_address_gets_the_same_answer_and_no_mail(anonymous, mailbox):
    assert "If that address has an account" in ask_for_link(anonymous, "nobody@example.com").text
    assert mailbox == []


def test_an_inbox_cannot_be_flooded(anonymous, owner, mailbox):
    assert [ask_for_link(anonymous).status_code for _ in range(6)] == [200] * 5 + [429]
    assert len(mailbox) == 5


def test_a_mail_server_that_is_down_is_not_passed_over_in_silence(anonymous, owner, configure):
    configure(APPORTION_URL=PUBLIC_URL, APPORTION_SMTP_URL=f"smtp://127.0.0.1:{free_port()}")
    for page in (ask_for_link(anonymous), ask_for_link(anonymous, "nobody@example.com")):
        assert page.status_code == 503 and "The mail could not be sent" in page.text


def test_without_mail_the_page_names_the_command(anonymous):
    assert "apportion reset-password" in anonymous.get("/reset").text


def test_a_link_expires(anonymous, owner):
    token = start_reset(owner.user)
    db.session.execute(update(Token).values(expires_at=utc_now() - timedelta(seconds=1)))
    assert "That link has expired" in anonymous.get(f"/reset/{token}", follow_redirects=True).text


def test_a_weak_password_does_not_use_up_the_link(anonymous, owner):
    path = f"/reset/{start_reset(owner.user)}"
    assert "too easy to guess" in anonymous.post(path, data={"password": "password"}).text
    assert anonymous.post(path, data={"password": NEW_PASSWORD}).location == "/campaigns"


def test_a_reset_token_is_not_a_session(anonymous, owner):
    with anonymous.session_transaction() as session:
        session["token"] = start_reset(owner.user)
    assert not is_signed_in(anonymous)


def test_changing_the_password_ends_other_sessions_and_reset_links(app, owner, anonymous):
    phone, token = signed_in(app, owner.user), start_reset(owner.user)
    owner.post("/account/password", data={"current_password": PASSWORD, "password": NEW_PASSWORD})
    assert is_signed_in(owner) and not is_signed_in(phone)
    assert anonymous.get(f"/reset/{token}").location == "/reset"
    assert sign_in(anonymous, "owner@example.com", NEW_PASSWORD).status_code == 302


def test_changing_the_password_needs_the_current_one(owner, anonymous):
    page = owner.post("/account/password", data={"current_password": "a guess", "password": NEW_PASSWORD})
    assert "not your current password" in page.text
    assert sign_in(anonymous, "owner@example.com").status_code == 302
