"""Creating a campaign, and its Settings page."""

from http import HTTPStatus
from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm

from app.features.campaigns import forms
from app.features.campaigns.forms import CampaignForm
from app.features.campaigns.service.settings import (
    create_campaign,
    delete_campaign,
    move_campaign,
    starting_settings,
    update_campaign,
)
from app.http.access import can_edit, load_campaign, load_team, my_teams, signed_in_user
from app.http.forms import choices_of, form_status, local_currency, refusals_shown_in
from app.records.ads import Ad
from app.records.settings import Bound
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import load_current
from app.store.teams import Role

blueprint = Blueprint("campaigns", __name__, url_prefix="/campaigns")


@blueprint.route("/new", methods=["GET", "POST"])
def create() -> ResponseReturnValue:
    teams = my_teams(Role.EDITOR)
    form = CampaignForm(team_id=teams[0].id, currency=local_currency())
    form.team_id.choices = choices_of({team.id: team.name for team in teams})
    if form.validate_on_submit():
        team = load_team(form.team_id.data, Role.EDITOR)
        ads = [Ad(name) for name in (form.ads.data or "").splitlines() if name.strip()]
        settings = starting_settings(**form.settings())
        with refusals_shown_in(form):
            campaign = create_campaign(
                team.id, signed_in_user().email, form.name.data, settings, form.time_zone.data, ads
            )
            return redirect(url_for("results.enter", campaign_id=campaign.id))
    return render_template("campaigns/new.html", form=form), form_status(form)


@blueprint.get("/<int:campaign_id>/settings")
def edit(campaign_id: int) -> str:
    return _render(load_campaign(campaign_id))


@blueprint.post("/<int:campaign_id>/settings")
def save(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    form = CampaignForm(campaign)
    del form.team_id, form.ads
    if form.validate():
        changes = form.settings() | {name: form[name].data for name in ("name", "time_zone", "rate")}
        if _save(campaign, form, changes):
            return redirect(url_for("plans.latest", campaign_id=campaign_id))
    return _render(campaign, form=form), form_status(form)


@blueprint.post("/<int:campaign_id>/settings/target")
def answer_about_target(campaign_id: int) -> ResponseReturnValue:
    campaign, moves_money = load_campaign(campaign_id, Role.EDITOR), request.form.get("answer") == "yes"
    update_campaign(campaign, signed_in_user().email, {"target_moves_money": moves_money})
    flash("Saved. You can change this under Settings.")
    return redirect(url_for("plans.latest", campaign_id=campaign_id))


@blueprint.post("/<int:campaign_id>/settings/limits")
def save_limits(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    form = forms.ThresholdsForm(obj=campaign.settings)
    tables = forms.tables_for(load_current(campaign).ads, campaign.settings, latest_plan(campaign).plan)
    limits, errors = forms.read_limits(request.form, campaign.settings, tables)
    if form.validate() and not errors and _save(campaign, form, form.settings() | {"limits": limits}):
        return redirect(url_for("plans.latest", campaign_id=campaign_id))
    return _render(
        campaign, thresholds=form, typed_limits=request.form, limit_errors=errors, limits_failed=True
    ), max(form_status(form), 400)


@blueprint.post("/<int:campaign_id>/settings/team")
def move(campaign_id: int) -> ResponseReturnValue:
    """For owners only, because it decides who can read the campaign."""
    campaign = load_campaign(campaign_id, Role.OWNER)
    team = load_team(request.form.get("team_id", type=int) or abort(400, "Choose a team."), Role.EDITOR)
    if team.id == campaign.team_id:
        flash(f"“{campaign.name}” is already in {team.name}.")
    else:
        move_campaign(campaign, signed_in_user().email, team)
        flash(f"“{campaign.name}” is now in {team.name}.")
    return redirect(url_for(".edit", campaign_id=campaign_id, _anchor="sharing"))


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


def _save(campaign: Campaign, form: FlaskForm, changes: dict[str, Any]) -> bool:
    """Whether the changes were accepted. If not, the form shows why."""
    with refusals_shown_in(form):
        change = update_campaign(campaign, signed_in_user().email, changes, form.seen.data)
        flash("Settings saved." if change else "Nothing changed.")
        return True
    if form_status(form) == HTTPStatus.CONFLICT:
        form.seen.data = campaign.revision
    return False


def _render(campaign: Campaign, **refused: object) -> str:
    """The Settings page as it is stored, but for the part that was just refused."""
    settings, plan, seen = campaign.settings, latest_plan(campaign).plan, campaign.revision
    tables = forms.tables_for(load_current(campaign).ads, settings, plan)
    page: dict[str, object] = {
        "form": CampaignForm(campaign, formdata=None),
        "thresholds": forms.ThresholdsForm(formdata=None, obj=settings, seen=seen),
        "tables": tables,
        "typed_limits": forms.typed_limits(settings, tables),
        "limit_errors": {},
        "bounds": list(Bound),
        "seen": seen,
    }
    if campaign.team_id and can_edit(campaign):
        team = load_team(campaign.team_id)
        others = [other for other in my_teams(Role.EDITOR) if other is not team]
        page |= {"team": team, "is_owner": team in my_teams(Role.OWNER), "others": others}
    return render_template("campaigns/edit.html", campaign=campaign, plan=plan, **page | refused)
