"""The pages of teams: their members, roles and invitations."""

from flask import Blueprint, abort, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm

from app.config import MEGABYTE, current_config
from app.features.teams import forms
from app.features.teams.service import teams
from app.features.teams.service import teams as invitations
from app.features.teams.service.teams import summary_of
from app.features.teams.service.users import proof_of_inbox
from app.http.access import load_team, my_memberships, signed_in_user
from app.http.forms import conflict_flashed, form_status, refusals_shown_in
from app.http.protection import public_url
from app.mail import can_send_mail, send_mail
from app.store.teams import Grant, Role, Team, grants_in, invitations_to, members_of
from app.store.usage import used_bytes

blueprint = Blueprint("teams", __name__, url_prefix="/teams")


@blueprint.route("", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    user, form = signed_in_user(), forms.TeamForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            return _done(
                teams.create_team(user, form.name.data), "The team is ready. Invite people to it below."
            )
    page = render_template("teams/index.html", memberships=my_memberships().values(), form=form)
    return page, form_status(form)


@blueprint.get("/<int:team_id>")
def show(team_id: int) -> ResponseReturnValue:
    return _page(load_team(team_id))


@blueprint.post("/<int:team_id>/name")
def rename(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), forms.TeamForm()
    if form.validate():
        with refusals_shown_in(form):
            is_new = teams.rename_team(team, form.name.data)
            return _done(team, "The team is renamed." if is_new else "Nothing changed.")
    return _page(team, rename=form)


@blueprint.post("/<int:team_id>/invitations")
def invite(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), forms.InviteForm()
    if form.validate():
        with refusals_shown_in(form):
            inviter = signed_in_user()
            invitation, token = invitations.invite(team, inviter, Role[form.role.data], form.email.data)
            mailed = invitation.email and send_mail(
                invitation.email,
                "You are invited to a team on Apportion",
                "invitation",
                inviter=inviter,
                invitation=invitation,
                link=public_url("join.show", token=token, mailed=proof_of_inbox(invitation)),
            )
            page = {"invitation": invitation, "link": public_url("join.show", token=token)}
            return render_template("teams/invited.html", mailed=mailed, by_mail=can_send_mail(), **page)
    return _page(team, invite=form)


@blueprint.post("/<int:team_id>/invitations/<int:invitation_id>/withdraw")
def withdraw(team_id: int, invitation_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    with conflict_flashed():
        invitations.withdraw(team, invitation_id)
        flash("The invitation is withdrawn.")
    return redirect(url_for(".show", team_id=team_id))


@blueprint.post("/<int:team_id>/members/<int:user_id>/role")
def set_role(team_id: int, user_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), forms.RoleForm()
    if not form.validate():
        abort(400, "Choose a role: viewer, editor or owner.")
    stopped = teams.set_role(team, user_id, Role[form.role.data])
    return _done(
        team, "Nothing changed." if stopped is None else _with_stopped("The role is changed.", stopped)
    )


@blueprint.post("/<int:team_id>/members/<int:user_id>/remove")
def remove(team_id: int, user_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    if user_id == signed_in_user().id:
        return leave(team_id)
    stopped = teams.set_role(team, user_id, None)
    return _done(team, _with_stopped("They no longer have access to this team.", stopped))


@blueprint.post("/<int:team_id>/leave")
def leave(team_id: int) -> ResponseReturnValue:
    team = load_team(team_id)
    stopped = teams.set_role(team, signed_in_user().id, None)
    flash(_with_stopped(f"You have left {team.name}.", stopped))
    return redirect(url_for(".index"))


@blueprint.post("/<int:team_id>/delete")
def delete(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), forms.DeleteTeamForm()
    if form.validate():
        with refusals_shown_in(form):
            teams.delete_team(team, form.confirmation.data)
            flash("The team and its campaigns are deleted.")
            return redirect(url_for(".index"))
    return _page(team, delete=form)


def _page(team: Team, **refused: FlaskForm) -> ResponseReturnValue:
    """The team's page, with any refused form in the place of its blank one."""
    blank = {
        "invite": forms.InviteForm(formdata=None),
        "rename": forms.TeamForm(formdata=None, name=team.name),
        "delete": forms.DeleteTeamForm(formdata=None),
    }
    members = members_of(team)
    page = render_template(
        "teams/show.html",
        team=team,
        me=my_memberships()[team.id],
        members=members,
        only_owner=teams.is_only_owner(signed_in_user().id, members),
        grants=grants_in(team.id),
        invitations=invitations_to(team),
        by_mail=can_send_mail(),
        megabytes={"used": used_bytes(team.id) / MEGABYTE, "quota": current_config().team_storage / MEGABYTE},
        forms=blank | refused,
    )
    return page, form_status(*refused.values())


def _with_stopped(message: str, stopped: list[Grant] | None) -> str:
    return f"{message} Stopped: {summary_of(stopped)}." if stopped else message


def _done(team: Team, message: str) -> ResponseReturnValue:
    flash(message)
    return redirect(url_for(".show", team_id=team.id))
