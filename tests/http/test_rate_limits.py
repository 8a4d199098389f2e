from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest

from app.http.allowances import caller
from app.store.database import db
from app.store.teams import lock_members
from app.store.transient import BIND, count_hits, counters, forget_expired
from tests.clients import PASSWORD, sign_in


def guess(client, password="a guess", address="192.0.2.1"):
    return sign_in(client, "owner@example.com", password, environ_overrides={"REMOTE_ADDR": address})


def test_guessing_is_stopped_without_locking_out_the_accounts_owner(anonymous, owner):
    assert {guess(anonymous).status_code for _ in range(10)} == {400}
    refused = guess(anonymous, PASSWORD)
    assert refused.status_code == 429 and "Try again in 15 minutes" in refused.text
    assert 0 < int(refused.headers["Retry-After"]) <= 900
    assert guess(anonymous, PASSWORD, address="192.0.2.2").status_code == 302


def test_guessing_from_many_addresses_is_stopped_too(anonymous, owner, configure):
    configure(APPORTION_LIMIT_ACCOUNT="2")
    assert [guess(anonymous, address=f"192.0.2.{n}").status_code for n in range(3)] == [400, 400, 429]


def test_signing_in_rightly_does_not_count_against_the_account(anonymous, owner, configure):
    configure(APPORTION_LIMIT_PASSWORD="1", APPORTION_LIMIT_ACCOUNT="1")
    for _ in range(2):
        assert guess(anonymous, PASSWORD).status_code == 302
        anonymous.post("/logout")


@pytest.mark.parametrize(
    ("limit", "path"),
    [
        ("SIGN_IN", "/login"),
        ("SIGN_UP", "/register"),
        ("CALCULATOR", "/calculator"),
        ("LAB", "/lab/run"),
        ("DEMO", "/demo"),
    ],
)
def test_each_public_form_has_a_limit_that_the_operator_can_set(anonymous, configure, limit, path):
    configure(**{f"APPORTION_LIMIT_{limit}": "1"})
    count_hits(f"{limit.lower().replace('_', '-')} 127.0.0.1", timedelta(minutes=1))
    assert sign_in(anonymous, "mia@example.com", address=path).status_code == 429


def test_shared_reports_have_a_limit_too(anonymous, configure):
    configure(APPORTION_LIMIT_REPORT="1")
    assert [anonymous.get("/reports/unknown").status_code for _ in range(2)] == [404, 429]


def test_a_limit_of_nothing_is_no_limit(anonymous, configure):
    configure(APPORTION_LIMIT_SIGN_IN="0")
    assert guess(anonymous).status_code == 400


def test_a_count_starts_again_after_its_window_and_old_counts_are_dropped(app):
    assert [count_hits(subject, timedelta(minutes=1))[0] for subject in "aab"] == [1, 2, 1]
    with db.engines[BIND].connect() as connection:
        connection.execute(counters.update().values(expires_at=counters.c.expires_at - 60))
    assert [count_hits("a", timedelta(minutes=1))[0] for _ in range(2)] == [1, 2]
    forget_expired()
    with db.engines[BIND].connect() as connection:
        assert len(connection.execute(counters.select()).all()) == 1


def test_counting_does_not_wait_for_a_long_write(team):
    lock_members(team)
    assert count_hits("a", timedelta(minutes=1))[0] == 1


@pytest.mark.parametrize(
    ("address", "counted_as"),
    [
        ("192.0.2.1", "192.0.2.1"),
        ("192.0.2.1:5123", "192.0.2.1"),
        ("::ffff:192.0.2.1", "192.0.2.1"),
        ("2001:db8:0:1:a:b:c:d", "2001:db8:0:1::/64"),
        ("unknown", "unknown"),
    ],
)
def test_a_caller_cannot_pass_for_many(app, address, counted_as):
    with app.test_request_context(environ_overrides={"REMOTE_ADDR": address}):
        assert caller() == counted_as


def test_behind_a_proxy_only_the_address_that_it_adds_is_believed(make_app):
    app = make_app(hosted=True)
    app.add_url_rule("/caller", view_func=caller)
    answer = app.test_client().get("/caller", headers={"X-Forwarded-For": "192.0.2.1, 203.0.113.7"})
    assert answer.text == "203.0.113.7"


def test_a_limit_holds_across_workers(server, anonymous):
    form = {"email": "mia@example.com", "password": "a guess", "csrf_token": anonymous.csrf_token()}
    headers = {"Cookie": f"session={anonymous.get_cookie('session').value}"}

    def attempt(_):
        with pytest.raises(HTTPError) as refusal:
            urlopen(Request(f"{server}/login", urlencode(form).encode(), headers))
        with refusal.value as response:
            return response.code

    with ThreadPoolExecutor(16) as threads:
        assert sorted(threads.map(attempt, range(40))) == [400] * 10 + [429] * 30
