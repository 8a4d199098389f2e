import itertools
from io import BytesIO

import pytest
from werkzeug.datastructures import MultiDict

from app.config import MEGABYTE, RATE_LIMITS
from app.http import allowances
from app.http.allowances import ALLOWANCES, MAX_FORM_FIELDS, allowance_of
from tests.http.routes import KEY_ROUTES, requests_in


def test_every_route_has_an_allowance(app):
    endpoints = {rule.endpoint for rule in app.url_map.iter_rules()}
    assert ALLOWANCES.keys() <= endpoints | app.blueprints.keys()
    assert {allowance_of(endpoint).rate for endpoint in KEY_ROUTES} == {"api"}


def test_every_page_is_counted_before_it_works(app, things, owner, configure):
    counted = [(rule, method) for rule, method in requests_in(app) if allowance_of(rule.endpoint).rate]
    tries = [(method, things.address(rule)) for rule, method in counted]
    configure(**{f"APPORTION_LIMIT_{name.upper().replace('-', '_')}": "1" for name in RATE_LIMITS})
    allowances._prepaid.cache_clear()
    for name in RATE_LIMITS:
        allowances.throttle(name, f"user {owner.user.id}")
    statuses = {each: owner.open(each[1], method=each[0]).status_code for each in tries}
    assert statuses == dict.fromkeys(tries, 429)


def test_every_form_refuses_a_body_past_its_limit_unread(app, things, owner):
    for rule, method in requests_in(app):
        allowance = allowance_of(rule.endpoint)
        if method == "POST" and allowance.rate:
            claimed = {"CONTENT_LENGTH": str(allowance.body + 1)}
            page = owner.post(things.address(rule), data={"name": "New"}, environ_overrides=claimed)
            assert page.status_code == 413 and f"{allowance.body // MEGABYTE} MB" in page.text, rule


def test_a_visitor_may_send_less_and_is_told_so(anonymous):
    page = anonymous.post("/calculator", data={"file": (BytesIO(bytes(11 * MEGABYTE)), "big.csv")})
    assert page.status_code == 413 and "10 MB" in page.text and "Sign in to send more" in page.text


@pytest.mark.parametrize("kind", ["multipart/form-data", "application/x-www-form-urlencoded"])
def test_a_form_may_have_many_fields_but_not_any_number(owner, new_campaign, kind):
    def send(count):
        cells = MultiDict([("cell", "1")] * count)
        return owner.post(f"/campaigns/{new_campaign.id}/settings/limits", data=cells, content_type=kind)

    assert send(MAX_FORM_FIELDS - 1).status_code < 413
    assert "60,000 fields" in send(MAX_FORM_FIELDS + 1).text


@pytest.mark.parametrize(("caller", "let_in"), [("anonymous", 3), ("owner", 9)])
def test_slow_requests_use_up_the_allowance_and_a_visitors_sooner(request, monkeypatch, caller, let_in):
    client, clock = request.getfixturevalue(caller), itertools.count(step=10 + allowances.FREE_SECONDS)
    monkeypatch.setattr(allowances.time, "thread_time", lambda: next(clock))
    statuses = [client.get("/lab").status_code for _ in range(let_in + 1)]
    assert statuses == [200] * let_in + [429]


def test_a_large_limit_is_counted_in_batches_and_still_holds(configure, monkeypatch):
    configure(APPORTION_LIMIT_API="20")
    monkeypatch.setattr(allowances, "BATCH_SHARE", 0.25)
    monkeypatch.setattr(allowances.time, "monotonic", lambda: 600)
    for _ in range(20):
        allowances.throttle("api", "batched")
    with pytest.raises(Exception, match="429"):
        allowances.throttle("api", "batched")


@pytest.mark.parametrize("others", [0, 1])
def test_reading_a_shops_orders_gives_way_too(editor, campaign, monkeypatch, others):
    pauses, file = [], BytesIO(b"Name,Financial Status,Total,Created at\n#1,paid,10,2026-03-05")
    monkeypatch.setattr(allowances.time, "sleep", pauses.append)
    monkeypatch.setattr(allowances, "requests_in_hand", set(range(1 + others)))
    address = f"/campaigns/{campaign.id}/settings/outcomes/add-files"
    answer = editor.post(address, data={"file": (file, "orders.csv")})
    assert (answer.status_code, bool(pauses)) == (302, bool(others))


@pytest.mark.parametrize("others", [0, 1])
def test_an_import_through_the_api_gives_way_only_while_another_request_is_in_hand(
    reading_key, campaign, monkeypatch, others
):
    pauses, file = [], BytesIO(b"date,ad,spend,conversions\n2026-03-05,A,10,1")
    monkeypatch.setattr(allowances.time, "sleep", pauses.append)
    monkeypatch.setattr(allowances, "requests_in_hand", set(range(1 + others)))
    answer = reading_key.post(f"campaigns/{campaign.id}/imports/preview", data={"file": (file, "a.csv")})
    assert (answer.status_code, bool(pauses)) == (200, bool(others))
