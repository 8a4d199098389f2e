"""A campaign's sources, the team's connections through which they are pulled, and applying plans."""

import secrets
from decimal import Decimal
from math import ceil

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, PasswordField, SelectField, SelectMultipleField, StringField

from app import formats
from app.config import current_config
from app.connectors import CLIENTS
from app.features.sources.service import automatic, reviewing, sources
from app.features.sources.service.syncing import start_sync
from app.features.sources.service.writing import start_update
from app.http.access import (
    CampaignPages,
    connection_in,
    load_team,
    my_teams,
    signed_in_user,
    source_in,
    update_in,
)
from app.http.allowances import count_remote_call
from app.http.forms import Form, NumberField, PercentField, choices_of, done, refusal_flashed
from app.http.routes import progress_of
from app.records.errors import Refusal
from app.records.sources import Credentials, Platform
from app.store import sources as store
from app.store.campaigns import Campaign
from app.store.plans import find_plan, latest_plan
from app.store.sources import BudgetUpdate, Connection
from app.store.teams import Role

blueprint = CampaignPages("sources", "/sources", Role.EDITOR)


class AddressForm(Form):
    url = StringField("Address", default="")
    name = StringField("Name", default="")


class SelectionForm(Form):
    conversion = SelectField(default="")
    scope = StringField()  # "some" for only the campaigns that are ticked
    ids = SelectMultipleField()


def _sources_page(campaign_id: int) -> str:
    return url_for("sources.index", campaign_id=campaign_id)


def _synced(campaign: Campaign, *source_ids: int) -> ResponseReturnValue:
    for source_id in source_ids:
        start_sync(source_id, campaign.team_id)
    return redirect(_sources_page(campaign.id))


@blueprint.route("", methods=["GET", "POST"])
def index(campaign: Campaign) -> ResponseReturnValue:
    user, form = signed_in_user(), AddressForm()
    if form.validate_on_submit():
        count_remote_call()
        with form.handling():
            source = sources.add_address(campaign, user.email, user, form.url.data, form.name.data)
            return _synced(campaign, source.id)
    return form.page(
        "sources/index.html",
        campaign=campaign,
        sources=[(source, sources.trouble_with(source)) for source in store.sources_of([campaign])],
        platforms=CLIENTS,
        origin_of=sources.origin_of,
        bounds=store.find_auto_apply(campaign),
        is_owner=any(team.id == campaign.team_id for team in my_teams(Role.OWNER)),
    )


@blueprint.route("/account", Role.OWNER, methods=["GET", "POST"])
def choose(campaign: Campaign) -> ResponseReturnValue:
    """Choose what to pull. Only owners may, since a connection may see other clients' accounts too."""
    form = SelectionForm()
    if "connection" not in request.args:
        return redirect(_sources_page(campaign.id))
    connection = connection_in(campaign.team_id, request.args.get("connection", type=int))
    count_remote_call()
    context = {"campaign": campaign, "connection": connection, "has_ads": connection.platform.has_ads}
    try:
        accounts = [] if request.args.get("account") else sources.accounts_in(connection)
        if not (account_id := accounts[0].id if len(accounts) == 1 else request.args.get("account")):
            return render_template("sources/accounts.html", accounts=accounts, **context)
        choices = sources.choices_in(connection, account_id)
    except Refusal as refusal:
        return render_template("sources/accounts.html", problem=refusal, **context), 400
    existing = sources.source_for(campaign, connection, account_id)
    form.conversion.choices = choices_of(choices.conversions)
    if form.is_submitted():
        with form.handling():
            if form.scope.data == "some" and not form.ids.data:
                raise Refusal("Tick at least one campaign, or choose all.")
            chosen = choices.select(form.conversion.data, form.ids.data if form.scope.data == "some" else ())
            source = sources.choose_account(campaign, signed_in_user().email, connection, chosen)
            return _synced(campaign, source.id)
    elif existing and existing.selection:
        ticked = existing.selection.campaign_ids
        form.process(conversion=existing.selection.conversion, scope="some" if ticked else "all", ids=ticked)
    return form.page("sources/choose.html", choices=choices, existing=existing, **context)


@blueprint.post("/sync")
def sync(campaign: Campaign) -> ResponseReturnValue:
    """Pull the source that the form names, or else all."""
    only = Form().read_as("source", int)
    count_remote_call()
    source_ids = [source.id for source in store.sources_of([campaign]) if only in (None, source.id)]
    sources.ask_to_sync(source_ids)
    return _synced(campaign, *source_ids)


@blueprint.get("/<int:source_id>/progress")
def progress(campaign: Campaign, source_id: int) -> dict[str, object]:
    return progress_of(source_in(campaign, source_id))


@blueprint.post("/<int:source_id>/answer")
def answer(campaign: Campaign, source_id: int) -> ResponseReturnValue:
    source, form = source_in(campaign, source_id), Form()
    with refusal_flashed():
        is_rate = source.question and source.question.currency
        given = str(form.read_number("answer") or 0) if is_rate else form.read_text("answer")
        sources.answer_question(source, given)
        return _synced(campaign, source_id)
    return redirect(_sources_page(campaign.id))


@blueprint.post("/<int:source_id>/import")
def import_by_hand(campaign: Campaign, source_id: int) -> ResponseReturnValue:
    source = source_in(campaign, source_id)
    count_remote_call()
    return redirect(url_for("imports.preview", upload_id=sources.fetch_as_upload(source).id))


@blueprint.post("/<int:source_id>/remove")
def remove(campaign: Campaign, source_id: int) -> ResponseReturnValue:
    source = source_in(campaign, source_id)
    with refusal_flashed():
        sources.remove_source(source, signed_in_user().email)
        flash("The source is removed. Its results stay.")
    return redirect(_sources_page(campaign.id))


connection_pages = Blueprint("connections", __name__)

TEAM = "/teams/<int:team_id>/connections"
PLATFORM = f"<any({', '.join(Platform)}):platform>"


class TokenForm(Form):
    """A secret is never sent back to the browser, not even after a refusal."""

    token = PasswordField("Token", default="")
    client_id = StringField("App ID", default="")
    client_secret = PasswordField("App secret", default="")
    developer_token = PasswordField("Developer token", default="")
    shop = StringField("Shop’s address", default="", render_kw={"placeholder": "name.myshopify.com"})


def _purpose() -> dict[str, int]:
    """Return the campaign to go on with and the connection to renew, if the address names them."""
    given = {name: request.args.get(name, type=int) for name in ("campaign", "connection")}
    return {name: number for name, number in given.items() if number}


def _renewed(team_id: int, platform: str, purpose: dict[str, int]) -> Connection | None:
    if "connection" not in purpose:
        return None
    connection = connection_in(team_id, purpose["connection"])
    return connection if connection.platform == platform else abort(404)


def _onward(connection: Connection, purpose: dict[str, int]) -> ResponseReturnValue:
    for source in connection.sources:
        start_sync(source.id, connection.team_id)
    flash(f"{CLIENTS[connection.platform].name} is connected.")
    if "campaign" not in purpose:
        return redirect(url_for(".index", team_id=connection.team_id))
    if "connection" in purpose:
        return redirect(_sources_page(purpose["campaign"]))
    return redirect(url_for("sources.choose", campaign_id=purpose["campaign"], connection=connection.id))


def _redirect_uri() -> str:
    site = current_config().public_url
    return site.geturl() + url_for(".callback") if site else url_for(".callback", _external=True)


@connection_pages.get(TEAM, endpoint="index")
def list_connections(team_id: int) -> str:
    team, listed = load_team(team_id, Role.OWNER), store.connections_of(team_id)
    return render_template("sources/connections.html", team=team, connections=listed, platforms=CLIENTS)


@connection_pages.route(f"{TEAM}/{PLATFORM}", methods=["GET", "POST"])
def connect(team_id: int, platform: str) -> ResponseReturnValue:
    team, form, purpose = load_team(team_id, Role.OWNER), TokenForm(), _purpose()
    platform, renewed = Platform(platform), _renewed(team_id, platform, purpose)
    if form.validate_on_submit():
        count_remote_call()
        pasted = Credentials(**{name: form[name].data.strip() for name in sources.CREDENTIAL_NAMES})
        with form.handling():
            return _onward(
                sources.connect_by_token(team_id, signed_in_user(), platform, pasted, renewed), purpose
            )
    return form.page(
        "sources/connect.html",
        team=team,
        platform=platform,
        connector=CLIENTS[platform],
        purpose=purpose,
        has_app=sources.operators_app(platform) is not None,
        usable=[
            each
            for each in store.connections_of(team_id)
            if each.platform is platform and not each.is_stopped
        ],
    )


@connection_pages.get(f"{TEAM}/{PLATFORM}/consent")
def consent(team_id: int, platform: str) -> ResponseReturnValue:
    """Send the user to the platform. It is a link, as the pages' policy lets no form end on another site."""
    load_team(team_id, Role.OWNER)
    state = secrets.token_urlsafe(24)
    address = sources.operators_client(Platform(platform)).consent_url(_redirect_uri(), state)
    session["consent"] = {"state": state, "team_id": team_id, "platform": platform, "purpose": _purpose()}
    return redirect(address)


@connection_pages.get("/connections/callback")
def callback() -> ResponseReturnValue:
    user, begun, state = signed_in_user(), session.pop("consent", None), request.args.get("state", "")
    if not (begun and secrets.compare_digest(begun["state"].encode(), state.encode())):
        abort(400, "This sign-in was not started in this browser, or has been used. Connect again.")
    team_id, platform, purpose = begun["team_id"], Platform(begun["platform"]), begun["purpose"]
    load_team(team_id, Role.OWNER)
    count_remote_call()
    with refusal_flashed():
        if not (code := request.args.get("auth_code") or request.args.get("code")):
            raise Refusal(f"{CLIENTS[platform].name} gave no permission, so nothing is connected.")
        renewed = _renewed(team_id, platform, purpose)
        connection = sources.connect_by_consent(team_id, user, platform, code, _redirect_uri(), renewed)
        return _onward(connection, purpose)
    return redirect(url_for(".connect", team_id=team_id, platform=platform, **purpose))


@connection_pages.post(f"{TEAM}/<int:connection_id>/applying")
def allow_applying(team_id: int, connection_id: int) -> ResponseReturnValue:
    connection, form = connection_in(load_team(team_id, Role.OWNER).id, connection_id), Form()
    allowed, campaign_id = form.read_text("allowed") == "yes", form.read_as("campaign", int)
    back = _sources_page(campaign_id) if campaign_id else url_for(".index", team_id=team_id)
    message = "Editors can now apply plans through it." if allowed else "It now only reads."
    return done(back, message, changed=sources.allow_applying(connection, allowed))


@connection_pages.post(f"{TEAM}/<int:connection_id>/remove", endpoint="remove")
def disconnect(team_id: int, connection_id: int) -> ResponseReturnValue:
    sources.disconnect(connection_in(load_team(team_id, Role.OWNER).id, connection_id))
    flash("The connection and its token are deleted. You can also withdraw the permission on the platform.")
    return redirect(url_for(".index", team_id=team_id))


applying = CampaignPages("applying", "/apply", Role.EDITOR)

UPDATES_LISTED = 10
USUAL_MAX_CHANGE = Decimal("0.2")


class BoundsForm(Form):
    applies_plans = BooleanField("Apply each plan that keeps within these bounds")
    max_change = PercentField("Largest change to any one budget, in %")
    max_daily_total = NumberField("Highest total for a day")
    protects_month = BooleanField("Stop the campaign from overspending its monthly budget")


def _shown(update: BudgetUpdate) -> ResponseReturnValue:
    return redirect(url_for(".show", update_id=update.id))


@applying.get("")
def review(campaign: Campaign) -> ResponseReturnValue:
    found, problem = None, None
    updates = store.updates_of(campaign, limit=UPDATES_LISTED)
    if updates and not updates[0].is_finished:
        return _shown(updates[0])
    count_remote_call()
    try:
        found = reviewing.review_plan(campaign)
    except Refusal as refusal:
        problem = refusal
    return render_template(
        "sources/review.html",
        campaign=campaign,
        review=found,
        problem=problem,
        troubles=sources.source_troubles([campaign])[campaign.id],
        bounds=store.find_auto_apply(campaign),
        updates=updates,
    )


@applying.post("")
def approve(campaign: Campaign) -> ResponseReturnValue:
    """Each ticked box holds a change's key, and the live budget that was shown beside it."""
    form = Form()
    plan_id, last_update_id = (form.read_as(name, int) or 0 for name in ("plan_id", "last_update_id"))
    stored = (0 < plan_id < 2**31 and find_plan(campaign, plan_id)) or abort(400, "Review the plan first.")
    try:
        ticked = (value.partition(" ") for value in form.read_list("changes"))
        seen = {key: formats.parse_number(amount) for key, _, amount in ticked}
        update = reviewing.approve(campaign, signed_in_user().email, stored, last_update_id, seen)
    except Refusal as refusal:
        flash(f"Nothing was changed. {refusal}", "warning")
        return redirect(url_for(".review"))
    start_update(update.id, campaign.team_id)
    return _shown(update)


@applying.get("/latest")
def latest(campaign: Campaign) -> ResponseReturnValue:
    """Lead from the overview to what was last changed, or else to the leave that has stopped."""
    last, leave = store.latest_update(campaign), store.find_auto_apply(campaign)
    update = last if last and last.problem else next(reversed(store.protections_of([campaign])), None)
    if update := update or (None if leave and leave.is_stopped else last):
        return _shown(update)
    return redirect(_sources_page(campaign.id))


@applying.get("/<int:update_id>")
def show(campaign: Campaign, update_id: int) -> str:
    update = update_in(campaign, update_id)
    can_revert = reviewing.can_revert(campaign, update)
    return render_template("sources/update.html", campaign=campaign, update=update, can_revert=can_revert)


@applying.get("/<int:update_id>/progress", endpoint="progress")
def update_progress(campaign: Campaign, update_id: int) -> dict[str, object]:
    return progress_of(update_in(campaign, update_id))


@applying.post("/<int:update_id>/revert")
def revert(campaign: Campaign, update_id: int) -> ResponseReturnValue:
    update = update_in(campaign, update_id)
    with refusal_flashed():
        update = reviewing.revert(campaign, signed_in_user().email, update)
        start_update(update.id, campaign.team_id)
    return _shown(update)


@applying.route("/automatic", Role.OWNER, methods=["GET", "POST"])
def automate(campaign: Campaign) -> ResponseReturnValue:
    bounds, settings = store.find_auto_apply(campaign), campaign.settings
    form = BoundsForm()
    if not form.is_submitted():
        form.process(obj=bounds)
        form.max_change.data = form.max_change.data or USUAL_MAX_CHANGE
        if not (bounds and bounds.applies_plans and bounds.currency == settings.currency):
            # What is left of a month's or a whole budget makes each day's differ.
            leeway = USUAL_MAX_CHANGE if settings.monthly or settings.budget_is_total else 0
            plan = latest_plan(campaign).plan
            form.max_daily_total.data = Decimal(ceil(plan.budget / plan.period.length * (1 + leeway)))
    elif form.validate():
        with form.handling():
            given = form.max_change.data or Decimal(0), form.max_daily_total.data or Decimal(0)
            share, most = given if form.applies_plans.data else (None, None)
            changed = automatic.allow_auto_apply(
                campaign, signed_in_user(), share, most, form.protects_month.data
            )
            return done(_sources_page(campaign.id), "Saved. It holds from the next sync on.", changed=changed)
    return form.page("sources/automatic.html", campaign=campaign, bounds=bounds)


@applying.post("/automatic/stop")
def stop_automating(campaign: Campaign) -> ResponseReturnValue:
    """Withdraw the leave to act unasked. Any editor may, though only an owner can give it."""
    was_on = automatic.stop_auto_apply(campaign, signed_in_user().email)
    return done(_sources_page(campaign.id), "Nothing changes without your approval now.", changed=was_on)
