"""A team's connections to platforms: making them, letting them change budgets, and removing them."""

import secrets

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import PasswordField, StringField

from app.config import current_config
from app.connectors import CLIENTS, CONNECTORS
from app.features.sources.service import connections
from app.features.sources.service.jobs import start_sync
from app.http.access import load_team, signed_in_user
from app.http.allowances import count_remote_call
from app.http.forms import form_page, refusals_shown_in
from app.records.errors import Refusal
from app.records.sources import Credentials, Platform
from app.store.jobs import Leased, job_status
from app.store.sources import Connection, connections_of, find_connection, sources_through
from app.store.teams import Role

blueprint = Blueprint("connections", __name__)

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
    connection = load_connection(team_id, purpose["connection"])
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


@blueprint.get(TEAM)
def index(team_id: int) -> str:
    team = load_team(team_id, Role.OWNER)
    listed = [(connection, sources_through(connection)) for connection in connections_of(team_id)]
    return render_template(
        "sources/connections.html", team=team, connections=listed, platforms=CLIENTS, ad_platforms=CONNECTORS
    )


@blueprint.route(f"{TEAM}/{PLATFORM}", methods=["GET", "POST"])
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


@blueprint.get(f"{TEAM}/{PLATFORM}/consent")
def consent(team_id: int, platform: str) -> ResponseReturnValue:
    """A link, since the pages' policy lets no form end on another site."""
    load_team(team_id, Role.OWNER)
    state = secrets.token_urlsafe(24)
    address = connections.consent_url(Platform(platform), _redirect_uri(), state)
    session["consent"] = {"state": state, "team_id": team_id, "platform": platform, "purpose": _purpose()}
    return redirect(address)


@blueprint.get("/connections/callback")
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


@blueprint.post(f"{TEAM}/<int:connection_id>/applying")
def allow_applying(team_id: int, connection_id: int) -> ResponseReturnValue:
    connection = load_connection(load_team(team_id, Role.OWNER).id, connection_id)
    allowed = request.form.get("allowed") == "yes"
    done = "Editors can now apply plans through it." if allowed else "It now only reads."
    flash(done if connections.allow_applying(connection, allowed) else "Nothing changed.")
    if campaign_id := request.form.get("campaign", type=int):
        return redirect(url_for("sources.index", campaign_id=campaign_id))
    return redirect(url_for(".index", team_id=team_id))


@blueprint.post(f"{TEAM}/<int:connection_id>/remove")
def remove(team_id: int, connection_id: int) -> ResponseReturnValue:
    connections.disconnect(load_connection(load_team(team_id, Role.OWNER).id, connection_id))
    flash("The connection and its token are deleted. You can also withdraw the permission on the platform.")
    return redirect(url_for(".index", team_id=team_id))


def load_connection(team_id: int | None, connection_id: int | None) -> Connection:
    connection = find_connection(connection_id) if connection_id and 0 < connection_id < 2**31 else None
    return connection if connection and connection.team_id == team_id else abort(404)


def progress_of(work: Leased) -> dict[str, object]:
    """As a progress bar asks for it. The work may be done by a job, or by `apportion sync`."""
    status = job_status(work.job_id) if work.lease and work.job_id else None
    stage = status.stage if status else "Working" if work.lease else "Waiting for its turn"
    return {"finished": not work.is_due, "progress": status and status.progress, "stage": stage}
