"""The page of all the access that a team's members have handed out, where an owner takes some over."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.teams.service import teams
from app.http.access import load_team, signed_in_user
from app.store.teams import Role, grants_in, members_of

blueprint = Blueprint("grants", __name__, url_prefix="/teams/<int:team_id>/access")
blueprint.add_app_template_filter(teams.summary_of)


@blueprint.get("")
def index(team_id: int) -> str:
    team = load_team(team_id, Role.OWNER)
    return render_template(
        "teams/access.html", team=team, members=members_of(team), grants=grants_in(team.id)
    )


@blueprint.post("")
def change(team_id: int) -> ResponseReturnValue:
    team, ticked = load_team(team_id, Role.OWNER), set(request.form.getlist("grant"))
    if "revoke" in request.form:
        outcome, changed = "Revoked", teams.revoke_stopped(team, ticked)
    else:
        outcome, changed = "Now in your name", teams.take_over(team, signed_in_user(), ticked)
    if changed:
        flash(f"{outcome}: {teams.summary_of(changed)}.")
    else:
        flash("Nothing changed. Tick one or more first.", "warning")
    return redirect(url_for(".index", team_id=team_id))
