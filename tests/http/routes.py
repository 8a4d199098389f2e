"""Who may use each route, and the things that its address names. A new route must be added here."""

from enum import IntEnum

import msgspec
import pytest
from flask import current_app
from sqlalchemy import null

from app.features.campaigns.service import create_campaign
from app.features.imports.service import keep_files
from app.features.reports.service import share_report
from app.features.teams.service.teams import create_key, invite
from app.features.teams.service.users import CONFIRMATION_LIFETIME, Confirmation, start_reset
from app.ingest.files import File
from app.records.ads import Ad
from app.records.sources import Platform, PlatformAccount, Selection
from app.store.campaigns import changes_of
from app.store.database import db
from app.store.plans import latest_plan
from app.store.reports import links_of
from app.store.schema import all_tables
from app.store.sources import BudgetUpdate, Connection, Source
from app.store.teams import Membership, Role, keys_of
from app.store.transient import remember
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
    "ads.show_verdict": VIEWER,
    "api_docs.document": ANYONE,
    "api_docs.show": ANYONE,
    "api_optimizer.ping": ANYONE,
    "api_optimizer.ping_by_post": ANYONE,
    "api_optimizer.split_budget_without_key": ANYONE,
    "applying.approve": EDITOR,
    "applying.automate": OWNER,
    "applying.latest": EDITOR,
    "applying.progress": EDITOR,
    "applying.revert": EDITOR,
    "applying.review": EDITOR,
    "applying.show": EDITOR,
    "applying.stop_automating": EDITOR,
    "budgets.save": EDITOR,
    "budgets.save_account": EDITOR,
    "budgets.save_set": EDITOR,
    "budgets.show": VIEWER,
    "calculator.calculate": ANYONE,
    "calculator.paste": ANYONE,
    "campaigns.answer_about_target": EDITOR,
    "campaigns.archive": EDITOR,
    "new_campaign.create": SIGNED_IN,
    "campaigns.delete": EDITOR,
    "campaigns.edit": VIEWER,
    "campaigns.move": OWNER,
    "campaigns.save": EDITOR,
    "outcomes.show": VIEWER,
    "outcomes.save_aim": EDITOR,
    "outcomes.add_files": EDITOR,
    "outcomes.delete_files": EDITOR,
    "outcomes.save_answers": EDITOR,
    "outcomes.save_adjustments": EDITOR,
    "outcomes.save_lift_test": EDITOR,
    "outcomes.start_test": EDITOR,
    "outcomes.stop_test": EDITOR,
    "campaigns.save_limits": EDITOR,
    "security.confirmation_pending": ANYONE,
    "security.confirm": ANYONE,
    "connections.allow_applying": OWNER,
    "connections.callback": SIGNED_IN,
    "connections.connect": OWNER,
    "connections.consent": OWNER,
    "connections.index": OWNER,
    "connections.remove": OWNER,
    "teams.change_grants": OWNER,
    "teams.grants": OWNER,
    "health.check": ANYONE,
    "imports.answer": EDITOR,
    "imports.preview": EDITOR,
    "imports.start": SIGNED_IN,
    "imports.upload": EDITOR,
    "jobs.show": VIEWER,
    "security.join": ANYONE,
    "teams.keys": OWNER,
    "teams.revoke_key": OWNER,
    "lab.account": ANYONE,
    "lab.campaign": VIEWER,
    "lab.download": ANYONE,
    "lab.run": ANYONE,
    "lab.show": ANYONE,
    "overview.board": SIGNED_IN,
    "overview.download_board": SIGNED_IN,
    "overview.save_board": SIGNED_IN,
    "overview.demo": ANYONE,
    "overview.digest": SIGNED_IN,
    "overview.set_mail_digest": SIGNED_IN,
    "overview.set_webhook_digest": OWNER,
    "overview.show": SIGNED_IN,
    "overview.welcome": ANYONE,
    "plans.adjust": EDITOR,
    "plans.download": VIEWER,
    "plans.download_all": VIEWER,
    "plans.figures": VIEWER,
    "plans.index": VIEWER,
    "plans.latest": VIEWER,
    "plans.set_applied": EDITOR,
    "plans.show": VIEWER,
    "redirects.moved": VIEWER,
    "reports.approve": EDITOR,
    "reports.options": EDITOR,
    "reports.brand": EDITOR,
    "reports.comment": EDITOR,
    "reports.revoke": EDITOR,
    "reports.share": EDITOR,
    "shared_report.show": ANYONE,
    "reports.show": VIEWER,
    "results.changes": VIEWER,
    "results.delete": EDITOR,
    "results.download": VIEWER,
    "results.enter": VIEWER,
    "results.mark_tracking": EDITOR,
    "results.paste": EDITOR,
    "results.save": EDITOR,
    "results.show_trends": VIEWER,
    "results.undo_change": EDITOR,
    "security.enter_code": ANYONE,
    "security.forgot_password": ANYONE,
    "security.login": ANYONE,
    "security.logout": ANYONE,
    "security.register": ANYONE,
    "security.reset_password": ANYONE,
    "sources.answer": EDITOR,
    "sources.choose": OWNER,
    "sources.import_by_hand": EDITOR,
    "sources.index": EDITOR,
    "sources.progress": EDITOR,
    "sources.remove": EDITOR,
    "sources.sync": EDITOR,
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
    "teams.download": OWNER,
    "teams.load": OWNER,
}

# These take a key, and no cookie. The least that the key must be allowed.
READ, WRITE = "read", "write"
KEY_ROUTES = {
    "api_adjustments.read_adjustments": READ,
    "api_adjustments.replace_adjustments": WRITE,
    "api_adjustments.read_business": READ,
    "api_adjustments.list_sales": READ,
    "api_adjustments.submit_sales": WRITE,
    "api_adjustments.start_holdout": WRITE,
    "api_adjustments.stop_holdout": WRITE,
    "api_ads.add_ads": WRITE,
    "api_ads.list_ads": READ,
    "api_ads.merge_ads": WRITE,
    "api_ads.read_ad": READ,
    "api_ads.remove_ad": WRITE,
    "api_ads.update_ad": WRITE,
    "api_applying.apply_budgets": WRITE,
    "api_applying.list_budget_updates": READ,
    "api_applying.read_budget_update": READ,
    "api_applying.revert_budgets": WRITE,
    "api_applying.review_budgets": READ,
    "api_budgets.list_accounts": READ,
    "api_budgets.list_budgets": READ,
    "api_budgets.set_budgets": WRITE,
    "api_budgets.update_account": WRITE,
    "api_campaigns.create_campaign": WRITE,
    "api_campaigns.delete_campaign": WRITE,
    "api_campaigns.list_campaigns": READ,
    "api_campaigns.read_campaign": READ,
    "api_campaigns.update_campaign": WRITE,
    "api_changes.list_changes": READ,
    "api_changes.undo_change": WRITE,
    "api_ads.read_creatives": READ,
    "api_imports.create_campaign_from_file": WRITE,
    "api_imports.import_file": WRITE,
    "api_imports.preview_import": READ,
    "api_optimizer.split_budget": READ,
    "api_overview.read_overview": READ,
    "api_budgets.read_pacing": READ,
    "api_plans.download_plan": READ,
    "api_plans.download_plans": READ,
    "api_plans.latest_plan": READ,
    "api_plans.list_plans": READ,
    "api_plans.mark_plan": WRITE,
    "api_plans.preview_plan": READ,
    "api_plans.read_plan": READ,
    "api_results.delete_period": WRITE,
    "api_results.download_results": READ,
    "api_results.list_outcomes": READ,
    "api_results.list_results": READ,
    "api_results.put_period": WRITE,
    "api_results.submit_rows": WRITE,
    "api_sources.add_source": WRITE,
    "api_sources.answer_source": WRITE,
    "api_sources.list_connected_accounts": WRITE,
    "api_sources.list_connections": READ,
    "api_sources.list_sources": READ,
    "api_sources.read_connected_account": WRITE,
    "api_sources.read_source": READ,
    "api_sources.remove_source": WRITE,
    "api_sources.sync_source": WRITE,
    "api_budgets.read_curve": READ,
    "api_verdicts.read_report": READ,
    "api_verdicts.read_track_record": READ,
    "api_verdicts.read_verdict": READ,
}


class Things:
    """Makes what an address refers to, in one team. Each method is named after an argument of a route."""

    def __init__(self, team, owner, campaign):
        self.team, self.owner, self.campaign = team, owner, campaign
        self.source_id(None), self.update_id(None)  # now, so that making an address stores nothing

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
        if endpoint == "security.confirm":
            confirmation = Confirmation("guest@example.com", self.owner.password_hash)
            remember("confirmation a-token", msgspec.json.encode(confirmation), CONFIRMATION_LIFETIME)
            return "a-token"
        if endpoint == "security.join":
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
        create_key(self.team, self.owner, f"Key {len(keys_of(self.team))}", can_write=False)
        return keys_of(self.team)[-1].id

    def plan_id(self, _endpoint):
        return latest_plan(self.campaign).id

    def number(self, _endpoint):
        return changes_of(self.campaign, limit=1)[0].number

    def upload_id(self, _endpoint):
        return keep_files(self.team.id, self.campaign, [File(b"date,ad,spend,orders\n2026-03-03,A,9,1")]).id

    def secret(self, _endpoint):
        return share_report(self.campaign, day(0), self.owner)

    def link_id(self, endpoint):
        if self.campaign.team_id is None:
            return 1  # the demo has none
        self.secret(endpoint)
        return links_of(self.campaign)[0].id

    def job_id(self, _endpoint):
        return add.start(1, 2, team_id=self.team.id)

    def connection_id(self, _endpoint):
        """It has no token, so nothing that is tried with it reaches a platform."""
        return stored(
            Connection, {"team_id": self.team.id}, platform=Platform.META, label="Meta", is_pasted=True
        )

    def source_id(self, endpoint):
        selection = Selection(PlatformAccount("1", "Shop", "EUR", "UTC"), "lead")
        through = {"connection_id": self.connection_id(endpoint), "selection": selection}
        return stored(Source, {"campaign_id": self.campaign.id}, name="Shop", **through)

    def update_id(self, endpoint):
        finished = {"plan_id": self.plan_id(endpoint), "author": AUTHOR, "changes": (), "due_at": null()}
        return stored(BudgetUpdate, {"campaign_id": self.campaign.id}, **finished)

    def platform(self, _endpoint):
        return "meta"

    def account_id(self, _endpoint):
        return "1"

    def kind(self, _endpoint):
        return "csv"

    def filename(self, _endpoint):
        return "app.css"

    def address(self, rule, **given):
        values = {name: getattr(self, name)(rule.endpoint) for name in rule.arguments - given.keys()}
        return current_app.url_map.bind("").build(rule.endpoint, values | given, method=methods_of(rule)[0])


def stored(table, owner, **fields):
    """The ID of the owner's one row in that table, which is added if need be."""
    row = db.session.query(table).filter_by(**owner).first() or table(**owner, **fields)
    db.session.add(row)
    db.session.commit()
    return row.id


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
    tables = [table for table in all_tables().sorted_tables if table.name != "idempotency_keys"]
    return {table.name: set(map(repr, db.session.execute(table.select()))) for table in tables}


@pytest.fixture
def things(team, owner, new_campaign, monkeypatch):
    monkeypatch.setattr("requests.Session.send", lambda *_, **__: pytest.fail("A walk called another server"))
    return Things(team, owner.user, add_campaign(team.id, new_campaign.settings))
