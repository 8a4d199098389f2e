"""Walks every route as every kind of caller."""

import pytest

from app.store.teams import memberships_of
from tests.http.routes import (
    ANYONE,
    KEY_ROUTES,
    ROUTES,
    VIEWER,
    WRITE,
    Caller,
    add_campaign,
    least_caller,
    requests_in,
    stored_rows,
)


def outcome(client, method, address):
    with client.open(address, method=method) as response:
        response.get_data()
    if response.location and response.location.startswith("/login") and not address.startswith("/login"):
        return "sign in"
    return (
        response.status_code if response.status_code in (401, 403, 404, 405, *range(500, 600)) else "let in"
    )


def refusal_for(caller):
    return {Caller.ANONYMOUS: "sign in", Caller.OUTSIDER: 404}.get(caller, 403)


def test_every_route_is_in_the_table(app):
    assert {rule.endpoint for rule in app.url_map.iter_rules()} == ROUTES.keys() | KEY_ROUTES.keys()


@pytest.mark.parametrize("caller", list(Caller)[:-1], ids=lambda caller: caller.name)
def test_a_caller_is_refused_all_that_is_above_them_and_changes_nothing(app, things, caller, request):
    client = request.getfixturevalue(caller.name.lower())
    above = [(rule, method) for rule, method in requests_in(app) if least_caller(rule, method) > caller]
    tries = [(method, things.address(rule)) for rule, method in above]
    before = stored_rows()
    assert {each: outcome(client, *each) for each in tries} == dict.fromkeys(tries, refusal_for(caller))
    assert stored_rows() == before


@pytest.mark.parametrize("caller", Caller, ids=lambda caller: caller.name)
def test_a_caller_is_let_in_to_all_the_rest(app, things, caller, request):
    client, settings, outcomes = request.getfixturevalue(caller.name.lower()), things.campaign.settings, {}
    allowed = [(rule, method) for rule, method in requests_in(app) if least_caller(rule, method) <= caller]
    ends_access = {"teams.leave": 1, "security.logout": 2}
    for rule, method in sorted(allowed, key=lambda each: ends_access.get(each[0].endpoint, 0)):
        if rule.endpoint == "overview.demo" and caller > Caller.OUTSIDER:
            continue  # a role makes no difference to it, and it is slow
        outcomes[rule.endpoint, method] = outcome(client, method, things.address(rule))
        if method != "GET" and rule.arguments & {"campaign_id", "upload_id"}:
            things.campaign = add_campaign(things.team.id, settings)
    assert outcomes == dict.fromkeys(outcomes, "let in")


def test_a_teams_things_cannot_be_reached_through_another_teams_address(app, things, outsider):
    their_team = memberships_of(outsider.user.id)[0].team_id
    theirs = {"team_id": their_team, "campaign_id": add_campaign(their_team, things.campaign.settings).id}
    tries = [
        (method, things.address(rule, **{name: theirs[name] for name in rule.arguments & theirs.keys()}))
        for rule, method in requests_in(app)
        if rule.arguments & theirs.keys()
        and any(name.endswith("_id") for name in rule.arguments - theirs.keys())
    ]
    before = stored_rows()
    for method, address in tries:
        answer = outsider.open(address, method=method)
        assert answer.status_code == 404 if method == "GET" else answer.status_code < 500, address
    assert tries and stored_rows() == before


@pytest.mark.parametrize("caller", [Caller.ANONYMOUS, Caller.OWNER], ids=lambda caller: caller.name)
def test_the_public_demo_can_be_read_by_anybody_and_changed_by_nobody(app, things, caller, request):
    client = request.getfixturevalue(caller.name.lower())
    things.campaign = add_campaign(None, things.campaign.settings)
    expected = {
        (method, things.address(rule)): "let in"
        if least_caller(rule, method) <= VIEWER
        else refusal_for(caller)
        for rule, method in requests_in(app, "campaign_id")
    }
    assert {each: outcome(client, *each) for each in expected} == expected


def test_no_form_that_needs_an_account_is_accepted_without_its_csrf_token(app, things, owner):
    owner.sends_csrf_token = False
    forms = [(rule, method) for rule, method in requests_in(app) if method != "GET"]
    tries = [(method, things.address(rule)) for rule, method in forms if least_caller(rule, method) > ANYONE]
    before = stored_rows()
    for method, address in tries:
        assert "This form had expired" in owner.open(address, method=method).text, address
    assert stored_rows() == before


KEYS = ("reading_key", "writing_key", "foreign_key")


def outcome_for(caller, rule):
    if caller not in KEYS:
        return 401
    if caller == "reading_key" and KEY_ROUTES[rule.endpoint] == WRITE:
        return 403
    return 404 if caller == "foreign_key" and rule.arguments & {"campaign_id", "connection_id"} else "let in"


@pytest.mark.parametrize("caller", [*(caller.name.lower() for caller in Caller), *KEYS])
def test_the_api_lets_in_only_a_key_of_the_team_that_may_do_that(app, things, caller, request):
    client, settings, outcomes, expected = request.getfixturevalue(caller), things.campaign.settings, {}, {}
    client.get("/api/v1/campaigns")  # a key's first use is noted
    before = stored_rows()
    for rule, method in requests_in(app, table=KEY_ROUTES):
        outcomes[rule.endpoint] = outcome(client, method, things.address(rule))
        expected[rule.endpoint] = outcome_for(caller, rule)
        if caller == "writing_key" and method != "GET":
            things.campaign = add_campaign(things.team.id, settings)
    assert outcomes == expected
    assert caller == "writing_key" or stored_rows() == before


def test_a_key_opens_no_page(app, things, writing_key):
    pages = [rule for rule, method in requests_in(app) if least_caller(rule, method) > ANYONE]
    outcomes = {rule.endpoint: outcome(writing_key, "GET", things.address(rule)) for rule in pages}
    assert set(outcomes.values()) == {"sign in", 405}


def test_a_key_cannot_reach_another_teams_things_through_its_own_campaign(app, things, foreign_key):
    settings = {"goal": "clicks_per_spend", "budget": 9}
    theirs = foreign_key.post("campaigns", json={"name": "Theirs", "settings": settings}).json["id"]
    bodies = {"merge_ads": {"merged_id": 1}, "mark_plan": {"applied": True}, "answer_source": {"answer": "1"}}
    before = stored_rows()
    for rule, method in requests_in(app, table=KEY_ROUTES):
        if rule.arguments & {"id", "plan_id", "source_id", "update_id"}:
            address, body = (
                things.address(rule, campaign_id=theirs),
                bodies.get(rule.endpoint.split(".")[1], {}),
            )
            assert foreign_key.open(address, method=method, json=body).status_code == 404, address
    assert stored_rows() == before


def test_no_key_reaches_the_public_demo(things, writing_key):
    assert writing_key.get(f"campaigns/{add_campaign(None, things.campaign.settings).id}").status_code == 404
