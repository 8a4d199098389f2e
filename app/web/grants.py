"""The page of all the access that a team's members have handed out, where an owner takes some over."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.store.grants import grants_in
from app.store.teams import Role, members_of
from app.users import grants
from app.web.access import load_team, signed_in_user

blueprint = Blueprint("grants", __name__, url_prefix="/teams/<int:team_id>/access")
blueprint.add_app_template_filter(grants.summary_of)


@blueprint.get("")
def index(team_id: int) -> str:
    team = load_team(team_id, Role.OWNER)
    return render_template(
        "teams/access.html", team=team, members=members_of(team), grants=grants_in(team.id)
    )


@blueprint.post("")
def take_over(team_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    if taken := grants.take_over(team, signed_in_user(), set(request.form.getlist("grant"))):
        flash(f"Now in your name: {grants.summary_of(taken)}.")
    else:
        flash("Nothing changed. Tick what you want to take over.", "warning")
    return redirect(url_for(".index", team_id=team_id))
