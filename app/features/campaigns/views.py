"""A campaign's life: create, edit, archive, delete."""

from babel import Locale
from babel.numbers import get_territory_currencies
from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.campaigns.forms import CampaignForm
from app.features.campaigns.service.settings import (
    create_campaign,
    delete_campaign,
    fingerprint,
    starting_settings,
    update_campaign,
)
from app.http.access import load_campaign, load_team, my_teams, signed_in_user
from app.http.forms import choices_of, show_refusal
from app.http.templating import current_locale
from app.records.ads import Ad
from app.records.errors import Refusal
from app.records.settings import Settings
from app.store.teams import Role

blueprint = Blueprint("campaigns", __name__, url_prefix="/campaigns")


@blueprint.route("/new", methods=["GET", "POST"])
def create() -> ResponseReturnValue:
    teams = my_teams(Role.EDITOR)
    form = CampaignForm(team_id=teams[0].id, currency=local_currency())
    form.team_id.choices = choices_of({team.id: team.name for team in teams})
    status = 400 if form.is_submitted() else 200
    if form.validate_on_submit():
        team = load_team(form.team_id.data, Role.EDITOR)
        ads = [Ad(name) for name in (form.ads.data or "").splitlines() if name.strip()]
        settings = starting_settings(**form.settings())
        try:
            campaign = create_campaign(
                team.id, signed_in_user().email, form.name.data, settings, form.time_zone.data, ads
            )
            return redirect(url_for("results.enter", campaign_id=campaign.id))
        except Refusal as refusal:
            status = show_refusal(form, refusal)
    return render_template("campaigns/new.html", form=form), status


@blueprint.route("/<int:campaign_id>/settings", methods=["GET", "POST"])
def edit(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    form = CampaignForm(campaign)
    del form.team_id, form.ads
    status = 400 if form.is_submitted() else 200
    if form.validate_on_submit():
        changes = form.settings() | {name: form[name].data for name in ("name", "time_zone", "rate")}
        try:
            change = update_campaign(campaign, signed_in_user().email, changes, form.seen.data)
            flash("Settings saved." if change else "Nothing changed.")
            return redirect(url_for("plans.latest", campaign_id=campaign_id))
        except Refusal as refusal:
            status = show_refusal(form, refusal)
            if status == 409:
                form.seen.data = fingerprint(campaign)
    return render_template("campaigns/edit.html", campaign=campaign, form=form), status


@blueprint.post("/<int:campaign_id>/archive")
def archive(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    change = update_campaign(campaign, signed_in_user().email, {"is_archived": "restore" not in request.form})
    state = "archived" if campaign.is_archived else "back"
    flash(f"“{campaign.name}” is {state}." if change else "Nothing changed.")
    return redirect(url_for("overview.show"))


@blueprint.post("/<int:campaign_id>/delete")
def delete(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    name = campaign.name
    delete_campaign(campaign)
    flash(f"“{name}” is deleted.")
    return redirect(url_for("overview.show"))


def local_currency() -> str:
    territory = Locale.parse(current_locale()).territory
    return next(iter(get_territory_currencies(territory) if territory else ()), Settings.currency)
