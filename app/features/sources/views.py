"""A campaign's sources, and the team's connections through which they are pulled."""

import secrets

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import PasswordField, StringField

from app import formats
from app.config import current_config
from app.connectors import CLIENTS, CONNECTORS
from app.features.sources.service import connections, sources
from app.features.sources.service.jobs import start_sync
from app.features.sources.service.sources import trouble_with
from app.http.access import connection_in, load_campaign, load_team, my_teams, signed_in_user, source_in
from app.http.allowances import count_remote_call
from app.http.forms import conflict_flashed, form_page, refusals_shown_in
from app.http.routes import progress_of
from app.http.templating import current_locale
from app.records.errors import Refusal
from app.records.sources import Credentials, Platform
from app.store.campaigns import Campaign
from app.store.sources import (
    Connection,
    Source,
    connections_of,
    find_auto_apply,
    sources_of,
    sources_through,
)
from app.store.teams import Role

blueprint = Blueprint("sources", __name__, url_prefix="/campaigns/<int:campaign_id>/sources")


class AddressForm(FlaskForm):
    url = StringField("Address", default="")
    name = StringField("Name", default="")


def load_source(campaign_id: int, source_id: int) -> Source:
    return source_in(load_campaign(campaign_id, Role.EDITOR), source_id)


def _back(campaign_id: int) -> ResponseReturnValue:
    return redirect(url_for(".index", campaign_id=campaign_id))


def _synced(campaign: Campaign, source_ids: list[int]) -> ResponseReturnValue:
    for source_id in source_ids:
        start_sync(source_id, campaign.team_id)
    return _back(campaign.id)


@blueprint.route("", methods=["GET", "POST"])
def index(campaign_id: int) -> ResponseReturnValue:
    campaign, form = load_campaign(campaign_id, Role.EDITOR), AddressForm()
    if form.validate_on_submit():
        count_remote_call()
        with refusals_shown_in(form):
            user = signed_in_user()
            source = sources.add_address(campaign, user.email, user, form.url.data, form.name.data)
            return _synced(campaign, [source.id])
    return form_page(
        "sources/index.html",
        form,
        campaign=campaign,
        sources=[(source, trouble_with(source)) for source in sources_of([campaign])],
        platforms=CLIENTS,
        ad_platforms=CONNECTORS,
        origin_of=sources.origin_of,
        bounds=find_auto_apply(campaign),
        is_owner=any(team.id == campaign.team_id for team in my_teams(Role.OWNER)),
    )


@blueprint.route("/account", methods=["GET", "POST"])
def choose(campaign_id: int) -> ResponseReturnValue:
    """For owners, since a connection may see other clients' accounts too."""
    campaign = load_campaign(campaign_id, Role.OWNER)
    if "connection" not in request.args:
        return _back(campaign_id)
    connection = connection_in(campaign.team_id, request.args.get("connection", type=int))
    count_remote_call()
    context = {"campaign": campaign, "connection": connection, "has_ads": connection.platform in CONNECTORS}
    try:
        if not (account_id := request.args.get("account")):
            accounts = sources.accounts_in(connection)
            if len(accounts) != 1:
                return render_template("sources/accounts.html", accounts=accounts, **context)
            return redirect(
                url_for(".choose", campaign_id=campaign_id, connection=connection.id, account=accounts[0].id)
            )
        choices = sources.choices_in(connection, account_id)
    except Refusal as refusal:
        return render_template("sources/accounts.html", problem=refusal, **context), 400
    existing, problem = sources.source_for(campaign, connection, account_id), None
    chosen = (existing and existing.selection) or choices.select()
    if request.method == "POST":
        is_all = request.form.get("scope") != "some"
        try:
            chosen = choices.select(
                request.form.get("conversion", ""), [] if is_all else request.form.getlist("ids")
            )
            if not (is_all or chosen.campaign_ids):
                raise Refusal("Tick at least one campaign, or choose all.")
            source = sources.choose_account(campaign, signed_in_user().email, connection, chosen)
            return _synced(campaign, [source.id])
        except Refusal as refusal:
            problem = refusal
    page = render_template(
        "sources/choose.html", choices=choices, chosen=chosen, existing=existing, problem=problem, **context
    )
    return page, 400 if problem else 200


@blueprint.post("/sync")
def sync(campaign_id: int) -> ResponseReturnValue:
    """The source that the form names, or else all."""
    campaign, only = load_campaign(campaign_id, Role.EDITOR), request.form.get("source", type=int)
    count_remote_call()
    source_ids = [source.id for source in sources_of([campaign]) if only in (None, source.id)]
    sources.ask_to_sync(source_ids)
    return _synced(campaign, source_ids)


@blueprint.get("/<int:source_id>/progress")
def progress(campaign_id: int, source_id: int) -> dict[str, object]:
    return progress_of(load_source(campaign_id, source_id))


@blueprint.post("/<int:source_id>/answer")
def answer(campaign_id: int, source_id: int) -> ResponseReturnValue:
    source, given = load_source(campaign_id, source_id), request.form.get("answer", "")
    try:
        is_rate = source.question and source.question.currency
        sources.answer_question(
            source, str(formats.parse_number(given, current_locale())) if is_rate else given
        )
    except Refusal as refusal:
        flash(str(refusal), "error")
        return _back(campaign_id)
    return _synced(source.campaign, [source_id])


@blueprint.post("/<int:source_id>/import")
def import_by_hand(campaign_id: int, source_id: int) -> ResponseReturnValue:
    source = load_source(campaign_id, source_id)
    count_remote_call()
    upload = sources.fetch_as_upload(source)
    return redirect(url_for("imports.preview", upload_id=upload.id))


@blueprint.post("/<int:source_id>/remove")
def remove(campaign_id: int, source_id: int) -> ResponseReturnValue:
    source = load_source(campaign_id, source_id)
    with conflict_flashed():
        sources.remove_source(source, signed_in_user().email)
        flash("The source is removed. Its results stay.")
    return _back(campaign_id)


connection_pages = Blueprint("connections", __name__)

TEAM = "/teams/<int:team_id>/connections"
PLATFORM = f"<any({', '.join(Platform)}):platform>"


class TokenForm(FlaskForm):
    """A secret is never sent back to the browser, not even after a refusal."""

    token = PasswordField("Token", default="")
    client_id = StringField("App ID", default="")
    client_secret = PasswordField("App secret", default="")
    developer_token = PasswordField("Developer token", default="")
    shop = StringField("Shop’s address", default="", render_kw={"placeholder": "name.myshopify.com"})


def _purpose() -> dict[str, int]:
    """The campaign to go on with, and the connection that is being renewed. Either may be absent."""
    return {
        name: number for name in ("campaign", "connection") if (number := request.args.get(name, type=int))
    }


def _renewed(team_id: int, platform: str, purpose: dict[str, int]) -> Connection | None:
    if "connection" not in purpose:
        return None
    connection = connection_in(team_id, purpose["connection"])
    return connection if connection.platform == platform else abort(404)


def _onward(connection: Connection, purpose: dict[str, int]) -> ResponseReturnValue:
    for source in sources_through(connection):
        start_sync(source.id, connection.team_id)
    flash(f"{CLIENTS[connection.platform].name} is connected.")
    if "campaign" not in purpose:
        return redirect(url_for(".index", team_id=connection.team_id))
    if "connection" in purpose:
        return redirect(url_for("sources.index", campaign_id=purpose["campaign"]))
    return redirect(url_for("sources.choose", campaign_id=purpose["campaign"], connection=connection.id))


def _redirect_uri() -> str:
    site = current_config().public_url
    return site.geturl() + url_for(".callback") if site else url_for(".callback", _external=True)


@connection_pages.get(TEAM, endpoint="index")
def list_connections(team_id: int) -> str:
    team = load_team(team_id, Role.OWNER)
    listed = [(connection, sources_through(connection)) for connection in connections_of(team_id)]
    return render_template(
        "sources/connections.html", team=team, connections=listed, platforms=CLIENTS, ad_platforms=CONNECTORS
    )


@connection_pages.route(f"{TEAM}/{PLATFORM}", methods=["GET", "POST"])
def connect(team_id: int, platform: str) -> ResponseReturnValue:
    team, form, purpose = load_team(team_id, Role.OWNER), TokenForm(), _purpose()
    renewed = _renewed(team_id, platform, purpose)
    if form.validate_on_submit():
        count_remote_call()
        pasted = Credentials(**{name: form[name].data.strip() for name in connections.CREDENTIAL_NAMES})
        with refusals_shown_in(form):
            connection = connections.connect_by_token(
                team_id, signed_in_user(), Platform(platform), pasted, renewed
            )
            return _onward(connection, purpose)
    return form_page(
        "sources/connect.html",
        form,
        team=team,
        platform=platform,
        connector=CLIENTS[Platform(platform)],
        has_ads=platform in CONNECTORS,
        purpose=purpose,
        has_app=connections.operators_app(Platform(platform)) is not None,
        usable=[
            each for each in connections_of(team_id) if each.platform == platform and not each.is_stopped
        ],
    )


@connection_pages.get(f"{TEAM}/{PLATFORM}/consent")
def consent(team_id: int, platform: str) -> ResponseReturnValue:
    """A link, since the pages' policy lets no form end on another site."""
    load_team(team_id, Role.OWNER)
    state = secrets.token_urlsafe(24)
    address = connections.consent_url(Platform(platform), _redirect_uri(), state)
    session["consent"] = {"state": state, "team_id": team_id, "platform": platform, "purpose": _purpose()}
    return redirect(address)


@connection_pages.get("/connections/callback")
def callback() -> ResponseReturnValue:
    user, begun = signed_in_user(), session.pop("consent", None)
    if not (
        begun and secrets.compare_digest(begun["state"].encode(), request.args.get("state", "").encode())
    ):
        abort(400, "This sign-in was not started in this browser, or has been used. Connect again.")
    team_id, platform, purpose = begun["team_id"], Platform(begun["platform"]), begun["purpose"]
    load_team(team_id, Role.OWNER)
    count_remote_call()
    try:
        if not (code := request.args.get("auth_code") or request.args.get("code")):
            raise Refusal(f"{CLIENTS[platform].name} gave no permission, so nothing is connected.")
        renewed = _renewed(team_id, platform, purpose)
        return _onward(
            connections.connect_by_consent(team_id, user, platform, code, _redirect_uri(), renewed), purpose
        )
    except Refusal as refusal:
        flash(str(refusal), "error")
        return redirect(url_for(".connect", team_id=team_id, platform=platform, **purpose))


@connection_pages.post(f"{TEAM}/<int:connection_id>/applying")
def allow_applying(team_id: int, connection_id: int) -> ResponseReturnValue:
    connection = connection_in(load_team(team_id, Role.OWNER).id, connection_id)
    allowed = request.form.get("allowed") == "yes"
    done = "Editors can now apply plans through it." if allowed else "It now only reads."
    flash(done if connections.allow_applying(connection, allowed) else "Nothing changed.")
    if campaign_id := request.form.get("campaign", type=int):
        return redirect(url_for("sources.index", campaign_id=campaign_id))
    return redirect(url_for(".index", team_id=team_id))


@connection_pages.post(f"{TEAM}/<int:connection_id>/remove", endpoint="remove")
def disconnect(team_id: int, connection_id: int) -> ResponseReturnValue:
    connections.disconnect(connection_in(load_team(team_id, Role.OWNER).id, connection_id))
    flash("The connection and its token are deleted. You can also withdraw the permission on the platform.")
    return redirect(url_for(".index", team_id=team_id))
