from datetime import timedelta

import pytest
from sqlalchemy import select, update
from zxcvbn.frequency_lists import FREQUENCY_LISTS

from app.features.teams.service.users import MIN_LENGTH, hash_new_password
from app.records.errors import Refusal
from app.store.database import db, utc_now
from app.store.teams import Role, Token, find_user, memberships_of
from tests.clients import PASSWORD, is_signed_in, sign_in, signed_in


def sign_up(client, email="mia@example.com", password=PASSWORD):
    return sign_in(client, email, password, "/register")


def test_signing_up_signs_in_and_gives_a_team_of_ones_own(anonymous):
    assert sign_up(anonymous).location == "/campaigns"
    assert is_signed_in(anonymous)
    user = find_user("mia@example.com")
    assert [(each.team.name, each.role) for each in memberships_of(user.id)] == [("mia’s team", Role.OWNER)]
    assert user.password_hash.startswith("$argon2id$")


def test_an_address_is_the_same_in_any_case_and_with_spaces_around(anonymous):
    sign_up(anonymous, " Mia@Example.COM ")
    anonymous.post("/logout")
    assert "already an account" in sign_up(anonymous, "MIA@example.com").text
    sign_in(anonymous, "mia@EXAMPLE.com ")
    assert is_signed_in(anonymous)


@pytest.mark.parametrize(
    ("email", "password", "message"),
    [
        ("mia", PASSWORD, "@-sign"),
        ("mia@example.com\nBcc: x@example.com", PASSWORD, "invalid characters"),
        ("mia\x00@example.com", PASSWORD, "email address"),
        ("mia@example.com", "x7#kq", "between 8 and 256"),
        ("mia@example.com", "long " * 60, "between 8 and 256"),
        ("mia@example.com", "Password123", "too easy to guess"),
        ("mia.kowalczyk@example.com", "mia.kowalczyk", "too easy to guess"),
    ],
)
def test_a_refused_sign_up_names_the_cause_and_keeps_the_email(anonymous, email, password, message):
    page = sign_up(anonymous, email, password)
    assert page.status_code == 400 and message in page.text
    assert f'value="{email}"' in page.text and f'value="{password}"' not in page.text
    assert not is_signed_in(anonymous)


def test_the_commonest_passwords_are_refused():
    long_enough = [password for password in FREQUENCY_LISTS["passwords"] if len(password) >= MIN_LENGTH]
    assert len(long_enough) > 3000
    for password in long_enough[::100]:
        with pytest.raises(Refusal, match="too easy"):
            hash_new_password(password, "mia@example.com")


def test_every_character_of_a_long_password_counts(anonymous):
    password = f" {PASSWORD} ünï 🔑" * 8
    sign_up(anonymous, password=password)
    anonymous.post("/logout")
    assert sign_in(anonymous, "mia@example.com", password[:-1]).status_code == 400
    assert sign_in(anonymous, "mia@example.com", password).status_code == 302


def test_closed_sign_up_opens_no_account(anonymous, configure):
    configure(APPORTION_SIGN_UP="closed")
    assert sign_up(anonymous).status_code == 403
    assert find_user("mia@example.com") is None
    assert "Create an account" not in anonymous.get("/login").text


@pytest.mark.parametrize("email", ["owner@example.com", "nobody@example.com"])
def test_a_wrong_password_and_an_unknown_address_get_the_same_answer(anonymous, owner, email):
    page = sign_in(anonymous, email, "not the password")
    assert page.status_code == 400 and "That email and password do not match." in page.text
    assert not is_signed_in(anonymous)


def test_signing_in_leads_back_to_the_page_that_was_wanted(anonymous, owner, team):
    login = anonymous.get(f"/teams/{team.id}?a=1&b=2").location
    assert sign_in(anonymous, "owner@example.com", address=login).location == f"/teams/{team.id}?a=1&b=2"


@pytest.mark.parametrize(
    "target", ["https://example.org/", "//example.org", "/\\example.org", "/\t/example.org", "javascript:1"]
)
def test_signing_in_never_leads_to_another_site(anonymous, owner, target):
    assert sign_in(anonymous, "owner@example.com", query_string={"next": target}).location == "/campaigns"


def test_signing_out_ends_copies_of_the_cookie_but_not_other_sessions(app, owner, anonymous):
    phone = signed_in(app, owner.user)
    anonymous.set_cookie("session", owner.get_cookie("session").value)
    assert is_signed_in(anonymous)
    owner.post("/logout")
    assert [is_signed_in(client) for client in (owner, anonymous, phone)] == [False, False, True]


def test_a_session_ends_when_its_time_is_up(owner):
    db.session.execute(update(Token).values(expires_at=utc_now() - timedelta(seconds=1)))
    assert not is_signed_in(owner)


def test_what_the_database_holds_is_not_a_session(owner):
    with owner.session_transaction() as session:
        session["token"] = db.session.scalar(select(Token.digest))
    assert not is_signed_in(owner)
