"""Who can see a campaign, and moving it to another team."""

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.campaigns.service.settings import move_campaign
from app.http.access import load_campaign, load_team, my_teams, signed_in_user
from app.store.teams import Role

blueprint = Blueprint("sharing", __name__, url_prefix="/campaigns/<int:campaign_id>/sharing")


@blueprint.get("")
def show(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    team = load_team(campaign.team_id or abort(404))
    return render_template(
        "campaigns/sharing.html",
        campaign=campaign,
        team=team,
        is_owner=team in my_teams(Role.OWNER),
        others=[other for other in my_teams(Role.EDITOR) if other is not team],
    )


@blueprint.post("")
def move(campaign_id: int) -> ResponseReturnValue:
    """For owners only, because it decides who can read the campaign."""
    campaign = load_campaign(campaign_id, Role.OWNER)
    team = load_team(request.form.get("team_id", type=int) or abort(400, "Choose a team."), Role.EDITOR)
    if team.id == campaign.team_id:
        flash(f"“{campaign.name}” is already in {team.name}.")
    else:
        move_campaign(campaign, signed_in_user().email, team)
        flash(f"“{campaign.name}” is now in {team.name}.")
    return redirect(url_for(".show", campaign_id=campaign_id))
