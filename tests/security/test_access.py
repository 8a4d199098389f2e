"""Walks every route as every kind of caller. A new route fails here until ROUTES says who may use it."""

from enum import IntEnum

import pytest
from flask import current_app

from app.campaigns.campaigns import create_campaign
from app.campaigns.uploads import keep_file
from app.records.ads import Ad
from app.store.changes import changes_of
from app.store.database import db
from app.store.keys import keys_of
from app.store.plans import latest_plan
from app.store.report_links import add_link, links_of
from app.store.schema import all_tables
from app.store.teams import Membership, Role, memberships_of
from app.users.invitations import invite
from app.users.keys import create_key
from app.users.passwords import start_reset
from tests.campaigns import AUTHOR, USUAL_DAY, ad_ids, day, enter
from tests.clients import add_user
from tests.jobs.examples import add


class Caller(IntEnum):
    """Each is named after its fixture, and may do all that the ones before it may."""

    ANONYMOUS = 0
    OUTSIDER = 1
    VIEWER = 2
    EDITOR = 3
    OWNER = 4


ANYONE, SIGNED_IN, VIEWER, EDITOR, OWNER = Caller

# The least that a caller must be, for each of an endpoint's methods.
ROUTES = {
    "account.change_email": SIGNED_IN,
    "account.change_password": SIGNED_IN,
    "account.delete": SIGNED_IN,
    "account.show": SIGNED_IN,
    "account.turn_off_two_factor": SIGNED_IN,
    "account.turn_on_two_factor": SIGNED_IN,
    "ads.add": EDITOR,
    "ads.delete": EDITOR,
    "ads.edit": EDITOR,
    "ads.index": VIEWER,
    "ads.merge": EDITOR,
    "ads.set_status": EDITOR,
    "ads.show": VIEWER,
    "calculator.calculate": ANYONE,
    "api_docs.document": ANYONE,
    "api_docs.show": ANYONE,
    "api_optimizer.ping": ANYONE,
    "api_optimizer.split_budget_without_key": ANYONE,
    "campaigns.archive": EDITOR,
    "campaigns.create": SIGNED_IN,
    "campaigns.delete": EDITOR,
    "campaigns.edit": EDITOR,
    "campaigns.home": SIGNED_IN,
    "downloads.plan": VIEWER,
    "downloads.plans": VIEWER,
    "downloads.results": VIEWER,
    "health.check": ANYONE,
    "history.changes": VIEWER,
    "history.curves": VIEWER,
    "history.plans": VIEWER,
    "history.rates": VIEWER,
    "history.show": VIEWER,
    "history.split": VIEWER,
    "history.undo_change": EDITOR,
    "imports.preview": EDITOR,
    "imports.start": SIGNED_IN,
    "imports.upload": EDITOR,
    "jobs.show": VIEWER,
    "join.show": ANYONE,
    "keys.index": OWNER,
    "keys.revoke": OWNER,
    "lab.campaign": VIEWER,
    "lab.download": ANYONE,
    "lab.run": ANYONE,
    "lab.show": ANYONE,
    "limits.edit": EDITOR,
    "plans.adjust": EDITOR,
    "plans.latest": VIEWER,
    "plans.set_applied": EDITOR,
    "plans.show": VIEWER,
    "reports.revoke": EDITOR,
    "reports.share": EDITOR,
    "reports.shared": ANYONE,
    "reports.show": VIEWER,
    "results.delete": EDITOR,
    "results.enter": EDITOR,
    "results.save": EDITOR,
    "security.enter_code": ANYONE,
    "security.forgot_password": ANYONE,
    "security.login": ANYONE,
    "security.logout": ANYONE,
    "security.register": ANYONE,
    "security.reset_password": ANYONE,
    "sharing.move": OWNER,
    "sharing.show": EDITOR,
    "static": ANYONE,
    "teams.delete": OWNER,
    "teams.index": SIGNED_IN,
    "teams.invite": OWNER,
    "teams.leave": VIEWER,
    "teams.remove": OWNER,
    "teams.rename": OWNER,
    "teams.set_role": OWNER,
    "teams.show": VIEWER,
    "teams.withdraw": OWNER,
    "transfer.download": OWNER,
    "transfer.load": OWNER,
    "verdicts.show": VIEWER,
    "welcome.demo": ANYONE,
    "welcome.show": ANYONE,
}

# These take a key, and no cookie. The least that the key must be allowed.
READ, WRITE = "read", "write"
KEY_ROUTES = {
    "api_ads.add_ads": WRITE,
    "api_ads.list_ads": READ,
    "api_ads.merge_ads": WRITE,
    "api_ads.read_ad": READ,
    "api_ads.remove_ad": WRITE,
    "api_ads.update_ad": WRITE,
    "api_campaigns.create_campaign": WRITE,
    "api_campaigns.delete_campaign": WRITE,
    "api_campaigns.list_campaigns": READ,
    "api_campaigns.read_campaign": READ,
    "api_campaigns.update_campaign": WRITE,
    "api_changes.list_changes": READ,
    "api_changes.undo_change": WRITE,
    "api_imports.create_campaign_from_file": WRITE,
    "api_imports.import_file": WRITE,
    "api_imports.preview_import": READ,
    "api_optimizer.split_budget": READ,
    "api_plans.download_plan": READ,
    "api_plans.download_plans": READ,
    "api_plans.latest_plan": READ,
    "api_plans.list_plans": READ,
    "api_plans.mark_plan": WRITE,
    "api_plans.preview_plan": READ,
    "api_plans.read_plan": READ,
    "api_results.delete_period": WRITE,
    "api_results.download_results": READ,
    "api_results.list_results": READ,
    "api_results.put_period": WRITE,
    "api_results.submit_rows": WRITE,
    "api_verdicts.read_report": READ,
    "api_verdicts.read_verdict": READ,
}


class Things:
    """Makes what an address refers to, in one team. Each method is named after an argument of a route."""

    def __init__(self, team, owner, campaign):
        self.team, self.owner, self.campaign = team, owner, campaign

    def team_id(self, _endpoint):
        return self.team.id

    def user_id(self, _endpoint):
        user = add_user(f"member{len(stored_rows()['users'])}@example.com")
        db.session.add(Membership(team=self.team, user=user, role=Role.VIEWER))
        db.session.commit()
        return user.id

    def invitation_id(self, _endpoint):
        return invite(self.team, self.owner, Role.VIEWER, None)[0].id

    def token(self, endpoint):
        if endpoint == "join.show":
            return invite(self.team, self.owner, Role.VIEWER, None)[1]
        return start_reset(self.owner)

    def campaign_id(self, _endpoint):
        return self.campaign.id

    def ad_id(self, _endpoint):
        return ad_ids(self.campaign)["Reviews"]

    id = ad_id

    def start(self, _endpoint):
        return "2026-03-02"

    def key_id(self, _endpoint):
        create_key(self.team, AUTHOR, f"Key {len(keys_of(self.team))}", can_write=False)
        return keys_of(self.team)[-1].id

    def plan_id(self, _endpoint):
        return latest_plan(self.campaign).id

    def number(self, _endpoint):
        return changes_of(self.campaign, limit=1)[0].number

    def upload_id(self, _endpoint):
        return keep_file(
            self.team.id, self.campaign, "a.csv", b"date,ad,spend,conversions\n2026-03-03,A,9,1"
        ).id

    def secret(self, _endpoint):
        return add_link(self.campaign, day(0), AUTHOR)

    def link_id(self, endpoint):
        self.secret(endpoint)
        return links_of(self.campaign)[0].id

    def job_id(self, _endpoint):
        return add.start(1, 2, team_id=self.team.id)

    def kind(self, _endpoint):
        return "csv"

    def filename(self, _endpoint):
        return "app.css"

    def address(self, rule, **given):
        values = {name: getattr(self, name)(rule.endpoint) for name in rule.arguments - given.keys()}
        return current_app.url_map.bind("").build(rule.endpoint, values | given, method=methods_of(rule)[0])


def add_campaign(team_id, settings):
    campaign = create_campaign(team_id, AUTHOR, "Shop", settings, ads=[Ad(name) for name in USUAL_DAY])
    enter(campaign, day(0), USUAL_DAY)
    return campaign


def methods_of(rule):
    return sorted(rule.methods - {"HEAD", "OPTIONS"})


def least_caller(rule, method):
    entry = ROUTES[rule.endpoint]
    return entry[method] if isinstance(entry, dict) else entry


def requests_in(app, argument=None, table=ROUTES):
    rules = [rule for rule in app.url_map.iter_rules() if rule.endpoint in table]
    wanted = [rule for rule in rules if argument is None or argument in rule.arguments]
    return [(rule, method) for rule in wanted for method in methods_of(rule)]


def stored_rows():
    return {name: set(map(repr, db.session.execute(t.select()))) for name, t in all_tables().tables.items()}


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


@pytest.fixture
def things(team, owner, new_campaign):
    return Things(team, owner.user, add_campaign(team.id, new_campaign.settings))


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
        if rule.endpoint == "welcome.demo" and caller > Caller.OUTSIDER:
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
    return 404 if caller == "foreign_key" and "campaign_id" in rule.arguments else "let in"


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
    bodies = {"merge_ads": {"merged_id": 1}, "mark_plan": {"applied": True}}
    before = stored_rows()
    for rule, method in requests_in(app, table=KEY_ROUTES):
        if rule.arguments & {"id", "plan_id"}:
            address, body = (
                things.address(rule, campaign_id=theirs),
                bodies.get(rule.endpoint.split(".")[1], {}),
            )
            assert foreign_key.open(address, method=method, json=body).status_code == 404, address
    assert stored_rows() == before


def test_no_key_reaches_the_public_demo(things, writing_key):
    assert writing_key.get(f"campaigns/{add_campaign(None, things.campaign.settings).id}").status_code == 404
