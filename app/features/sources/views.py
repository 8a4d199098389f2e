"""A campaign's sources: adding them, syncing them, and mending those that fail."""

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import StringField

from app import formats
from app.connectors import CLIENTS, CONNECTORS
from app.features.sources.connection_views import load_connection, progress_of
from app.features.sources.service import sources
from app.features.sources.service.jobs import start_sync
from app.features.sources.service.sources import trouble_with
from app.http.access import load_campaign, my_teams, signed_in_user
from app.http.allowances import count_remote_call
from app.http.forms import conflict_flashed, form_page, refusals_shown_in
from app.http.templating import current_locale
from app.records.errors import Refusal
from app.store.campaigns import Campaign
from app.store.sources import Source, find_auto_apply, find_source, sources_of
from app.store.teams import Role

blueprint = Blueprint("sources", __name__, url_prefix="/campaigns/<int:campaign_id>/sources")


class AddressForm(FlaskForm):
    url = StringField("Address", default="")
    name = StringField("Name", default="")


def load_source(campaign_id: int, source_id: int) -> Source:
    campaign, source = load_campaign(campaign_id, Role.EDITOR), find_source(source_id)
    return source if source and source.campaign_id == campaign.id else abort(404)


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
    connection = load_connection(campaign.team_id, request.args.get("connection", type=int))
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
