import re
import time
from types import SimpleNamespace

import pyotp
import pytest

from app.features.teams.service import users
from app.features.teams.service.users import start_reset
from tests.clients import PASSWORD, is_signed_in, sign_in, signed_in

NOW = int(time.time())


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    monkeypatch.setattr(users, "time", SimpleNamespace(time=lambda: NOW))


def scan(client):
    return pyotp.TOTP(
        re.search(r"<code>(.*?)</code>", client.get("/account/two-factor").text)[1].replace(" ", "")
    )


def turn_on(client, code, password=PASSWORD):
    return client.post("/account/two-factor", data={"code": code, "current_password": password})


def enter_code(client, code):
    return client.post(sign_in(client, "owner@example.com").location, data={"code": code})


@pytest.fixture
def phone(owner):
    """The owner's authenticator app, and the recovery codes that came with it."""
    totp = scan(owner)
    page = turn_on(owner, totp.at(NOW - 30))
    return SimpleNamespace(code_at=totp.at, recovery_codes=re.findall(r"<li>([\w-]+)</li>", page.text))


def test_the_password_alone_no_longer_signs_in(anonymous, phone):
    assert sign_in(anonymous, "owner@example.com").location == "/login/code"
    assert not is_signed_in(anonymous)


def test_a_code_alone_does_not_either(anonymous, phone):
    anonymous.post("/login/code", data={"code": phone.code_at(NOW)})
    assert not is_signed_in(anonymous)


def test_both_together_lead_to_the_page_that_was_wanted(anonymous, phone):
    ask = sign_in(anonymous, "owner@example.com", address="/login?next=/teams").location
    code = phone.code_at(NOW)
    assert anonymous.post(ask, data={"code": f"{code[:3]} {code[3:]}"}).location == "/teams"
    assert is_signed_in(anonymous)


def test_a_code_works_once(anonymous, phone):
    assert enter_code(anonymous, phone.code_at(NOW)).status_code == 302
    anonymous.post("/logout")
    assert enter_code(anonymous, phone.code_at(NOW)).status_code == 400


@pytest.mark.parametrize(("seconds", "accepted"), [(30, True), (60, False), (-60, False)])
def test_a_phones_clock_may_be_half_a_minute_out(anonymous, phone, seconds, accepted):
    enter_code(anonymous, phone.code_at(NOW + seconds))
    assert is_signed_in(anonymous) == accepted


def test_a_recovery_code_works_once_and_only_for_its_owner(anonymous, owner, editor, phone):
    turn_on(editor, scan(editor).at(NOW))
    anonymous.post(sign_in(anonymous, "editor@example.com").location, data={"code": phone.recovery_codes[0]})
    assert not is_signed_in(anonymous)
    assert enter_code(anonymous, phone.recovery_codes[0].upper()).status_code == 302
    anonymous.post("/logout")
    assert enter_code(anonymous, phone.recovery_codes[0]).status_code == 400
    assert "7 recovery codes left" in owner.get("/account").text


def test_codes_cannot_be_guessed_at_leisure(anonymous, phone):
    assert {enter_code(anonymous, "wrong").status_code for _ in range(10)} == {400}
    assert enter_code(anonymous, phone.code_at(NOW)).status_code == 429


def test_a_password_reset_does_not_get_round_it(anonymous, owner, phone):
    anonymous.post(f"/reset/{start_reset(owner.user)}", data={"password": "quiet orange ferry dances"})
    assert not is_signed_in(anonymous)
    assert anonymous.post("/login/code", data={"code": phone.code_at(NOW)}).location == "/campaigns"


def test_turning_it_on_needs_a_right_code_and_the_password(owner):
    totp = scan(owner)
    assert "That code is not right" in turn_on(owner, "wrong").text
    assert "not your current password" in turn_on(owner, totp.at(NOW), "a guess").text
    assert owner.user.totp_key is None
    assert "Save your recovery codes" in turn_on(owner, totp.at(NOW)).text


def test_turning_it_on_ends_the_other_sessions(app, owner):
    laptop = signed_in(app, owner.user)
    turn_on(owner, scan(owner).at(NOW))
    assert is_signed_in(owner) and not is_signed_in(laptop)


def test_turning_it_off_needs_the_password(owner, anonymous, phone):
    assert owner.post("/account/two-factor/off", data={"current_password": "a guess"}).status_code == 400
    assert owner.user.totp_key
    owner.post("/account/two-factor/off", data={"current_password": PASSWORD})
    assert sign_in(anonymous, "owner@example.com").location == "/campaigns"


def test_it_is_not_offered_where_its_key_could_not_be_encrypted(app, owner, monkeypatch):
    key = scan(owner)
    monkeypatch.setitem(app.extensions, "encryption", [])
    assert "Not available until" in owner.get(turn_on(owner, key.at(NOW)).location).text
    assert owner.user.totp_key is None
