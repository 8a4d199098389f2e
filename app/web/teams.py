"""The pages of teams: their members, roles and invitations."""

from flask import Blueprint, abort, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm

from app.store.invitations import invitations_to
from app.store.teams import Role, Team, members_of
from app.users import invitations, teams
from app.users.mail import can_send_mail, send_mail
from app.web import account_forms as forms
from app.web.access import load_team, my_memberships, signed_in_user
from app.web.fields import form_status, refusals_shown_in
from app.web.links import public_url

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
            teams.rename_team(team, form.name.data)
            return _done(team, "The team is renamed.")
    return _page(team, rename=form)


@blueprint.post("/<int:team_id>/invitations")
def invite(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), forms.InviteForm()
    if form.validate():
        with refusals_shown_in(form):
            inviter = signed_in_user()
            invitation, token = invitations.invite(team, inviter, Role[form.role.data], form.email.data)
            details = {"invitation": invitation, "link": public_url("join.show", token=token)}
            mailed = invitation.email and send_mail(
                invitation.email,
                "You are invited to a team on Apportion",
                "invitation",
                inviter=inviter,
                **details,
            )
            return render_template("teams/invited.html", mailed=mailed, by_mail=can_send_mail(), **details)
    return _page(team, invite=form)


@blueprint.post("/<int:team_id>/invitations/<int:invitation_id>/withdraw")
def withdraw(team_id: int, invitation_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    invitations.withdraw(team, invitation_id)
    return _done(team, "The invitation is withdrawn.")


@blueprint.post("/<int:team_id>/members/<int:user_id>/role")
def set_role(team_id: int, user_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), forms.RoleForm()
    if not form.validate():
        abort(400, "Choose a role: viewer, editor or owner.")
    teams.set_role(team, user_id, Role[form.role.data])
    return _done(team, "The role is changed.")


@blueprint.post("/<int:team_id>/members/<int:user_id>/remove")
def remove(team_id: int, user_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    if user_id == signed_in_user().id:
        return leave(team_id)
    teams.set_role(team, user_id, None)
    return _done(team, "They no longer have access to this team.")


@blueprint.post("/<int:team_id>/leave")
def leave(team_id: int) -> ResponseReturnValue:
    team = load_team(team_id)
    teams.set_role(team, signed_in_user().id, None)
    flash(f"You have left {team.name}.")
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
        invitations=invitations_to(team),
        by_mail=can_send_mail(),
        forms=blank | refused,
    )
    return page, form_status(*refused.values())


def _done(team: Team, message: str) -> ResponseReturnValue:
    flash(message)
    return redirect(url_for(".show", team_id=team.id))
