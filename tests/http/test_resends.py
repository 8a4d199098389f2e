"""Forms that are sent twice: by a reload, or by a double click, whose first answer the browser drops."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import pyotp
import pytest
from sqlalchemy import select

from app.features.teams.service.teams import invite
from app.http import resends
from app.store.database import db
from app.store.idempotency import idempotency_keys
from app.store.teams import Role, keys_of, memberships_of, new_secret
from tests.browsers import sign_in_as
from tests.clients import PASSWORD, is_signed_in
from tests.http.routes import add_campaign, requests_in, stored_rows
from tests.pages import fields

NEW_PASSWORD = "quiet orange ferry dances"
# What is typed wherever a form has no value of its own.
TYPED = {"name": "New", "names": "New", "email": "mia@example.com", "role": "EDITOR", "budget": "50"}
TYPED |= {"current_password": PASSWORD, "password": PASSWORD}


def send_twice(client, address, data, *, dropping_the_first=True):
    """Both answers, having checked that the second stored nothing."""
    data = data | {"form_id": new_secret(), "csrf_token": client.csrf_token()}
    cookie, client.sends_csrf_token = client.get_cookie("session"), False
    first = client.post(address, data=data)
    stored = stored_rows()
    if dropping_the_first:
        client.set_cookie("session", cookie.value)
    second = client.post(address, data=data)
    client.sends_csrf_token = True
    assert stored_rows() == stored, address
    return first, second


def every_form(app, things):
    """The endpoint and address of each. Those that change who is signed in come last."""
    last = ["account.change_email", "teams.leave", "account.delete", "security.confirm", "security.logout"]
    settings, rules = (
        things.campaign.settings,
        [rule for rule, method in requests_in(app) if method == "POST"],
    )
    for rule in sorted(rules, key=lambda rule: last.index(rule.endpoint) if rule.endpoint in last else -1):
        yield rule.endpoint, things.address(rule)
        if rule.arguments & {"campaign_id", "upload_id"}:
            things.campaign = add_campaign(things.team.id, settings)


def filled_in(client, address):
    return TYPED | {name: value for name, value in fields(client.get(address)).items() if value}


def test_every_form_acts_once_and_answers_the_same_twice(app, things, owner):
    acted = set()
    for endpoint, address in every_form(app, things):
        form, before = filled_in(owner, address), stored_rows()
        first, second = send_twice(owner, address, form)
        assert (second.status_code, second.location) == (first.status_code, first.location), address
        if stored_rows() != before:
            acted.add(endpoint)
            assert second.text == first.text, address
    assert acted >= {"new_campaign.create", "campaigns.delete", "teams.keys", "reports.share", "teams.invite"}


def test_no_form_claims_success_for_what_was_done_already(app, things, owner):
    claims = {}
    for endpoint, address in every_form(app, things):
        owner.post(address, data=filled_in(owner, address))
        form, before = filled_in(owner, address), stored_rows()
        with owner.session_transaction() as session:
            session.pop("_flashes", None)
        owner.post(address, data=form)
        with owner.session_transaction() as session:
            said = [text for kind, text in session.get("_flashes", []) if kind == "message"]
        if stored_rows() == before and said and not re.search("Nothing|already", said[0]):
            claims[endpoint] = said
    assert claims == {}


@pytest.mark.parametrize("dropping_the_first", [True, False])
def test_a_new_password_is_confirmed_and_the_user_stays_signed_in(owner, dropping_the_first):
    form = {"current_password": PASSWORD, "password": NEW_PASSWORD}
    _, second = send_twice(owner, "/account/password", form, dropping_the_first=dropping_the_first)
    assert owner.get(second.location).text.count("Your password is changed") == 1


@pytest.mark.parametrize("dropping_the_first", [True, False])
def test_signing_out_twice_is_no_error(owner, dropping_the_first):
    _, second = send_twice(owner, "/logout", {}, dropping_the_first=dropping_the_first)
    assert second.location == "/" and not is_signed_in(owner)


def test_recovery_codes_are_shown_and_never_stored_in_the_clear(owner):
    key = re.search(r"<code>([A-Z2-7 ]+)</code>", owner.get("/account/two-factor").text)[1].replace(" ", "")
    form = {"current_password": PASSWORD, "code": pyotp.TOTP(key).now()}
    codes = re.findall(r"<li>([0-9a-f-]{31})</li>", send_twice(owner, "/account/two-factor", form)[1].text)
    assert len(codes) == 8 and is_signed_in(owner)
    everything = b"".join(db.session.scalars(select(idempotency_keys.c.body)))
    assert everything and codes[0].encode() not in everything


def test_a_guest_who_joins_twice_is_welcomed(owner, anonymous, team):
    link = f"/join/{invite(team, owner.user, Role.VIEWER, None)[1]}"
    _, second = send_twice(anonymous, link, {"email": "mia@example.com", "password": PASSWORD})
    assert "You are now in Acme" in anonymous.get(second.location).text


def test_signing_up_twice_sends_one_mail(anonymous, mailbox):
    send_twice(anonymous, "/register", {"email": "mia@example.com", "password": PASSWORD})
    assert len(mailbox) == 1


def test_a_form_whose_worker_died_after_storing_is_not_done_again(owner, monkeypatch):
    form = {"name": "Client", "form_id": "the same", "csrf_token": owner.csrf_token()}
    with monkeypatch.context() as patch:
        patch.setattr(resends, "transaction", lambda: 1 / 0)  # where the answer would be stored
        with pytest.raises(ZeroDivisionError):
            owner.post("/teams", data=form)
    again = owner.post("/teams", data=form)
    assert again.status_code == 409 and "cut short" in again.text
    assert len(memberships_of(owner.user.id)) == 2


def test_a_form_that_is_changed_and_sent_again_acts_again(owner, team):
    for name in ("One", "Two", "One"):
        owner.post(f"/teams/{team.id}/name", data={"name": name, "form_id": "the same"})
        assert team.name == name


def test_an_outcome_is_given_to_no_other_browser(owner, anonymous, team):
    form = {"name": "Sync", "access": "read", "form_id": "the same", "csrf_token": owner.csrf_token()}
    assert "apportion_" in owner.post(f"/teams/{team.id}/keys", data=form).text
    assert "apportion_" not in anonymous.post(f"/teams/{team.id}/keys", data=form).text
    owner.post("/logout")
    assert "apportion_" not in owner.post(f"/teams/{team.id}/keys", data=form).text


def test_of_many_at_once_one_acts_and_all_get_the_secret(server, owner, team):
    form = f"name=Sync&access=read&form_id=one&csrf_token={owner.csrf_token()}".encode()
    headers = {"Cookie": f"session={owner.get_cookie('session').value}"}
    address = f"{server}/teams/{team.id}/keys"

    def send(_):
        with urlopen(Request(address, form, headers)) as response:
            return re.search(rb"apportion_[\w-]+", response.read())[0]

    with ThreadPoolExecutor(6) as threads:
        assert len(set(threads.map(send, range(6)))) == 1
    assert len(keys_of(team)) == 1


def test_the_browser_sends_a_double_click_once(page, owner):
    sign_in_as(page, owner)
    page.goto("/teams")
    page.get_by_label("Team name").fill("Client")
    sent = page.evaluate("""() => {
        let sent = 0;
        window.addEventListener("submit", (event) => { sent += !event.defaultPrevented; });
        const form = document.querySelector("main form");
        form.requestSubmit();
        form.requestSubmit();
        return sent;
    }""")
    page.wait_for_url("**/teams/*")
    assert sent == 1 and len(memberships_of(owner.user.id)) == 2


def test_without_that_guard_a_double_click_on_a_slow_line_still_shows_the_recovery_codes(page, owner):
    sign_in_as(page, owner)
    page.route("**/forms.js", lambda route: route.fulfill(content_type="text/javascript"))
    page.goto("/account/two-factor")
    page.get_by_label("Your password").fill(PASSWORD)
    page.get_by_label("Code").fill(pyotp.TOTP(page.inner_text("figure code").replace(" ", "")).now())
    slow = {"offline": False, "latency": 400, "downloadThroughput": -1, "uploadThroughput": -1}
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", slow)
    page.get_by_role("button", name="Turn on").evaluate(
        "(it) => { it.click(); setTimeout(() => it.click(), 150); }"
    )
    page.wait_for_selector(".recovery-codes li")
    page.goto("/account")
    assert "8 recovery codes left" in page.inner_text("main")
