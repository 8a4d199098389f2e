"""The pages of teams: members, invitations, what members have handed out, and the team's download."""

from flask import Blueprint, abort, flash, redirect, render_template, request, stream_with_context, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import EmailField, SelectChoice, SelectField, StringField
from wtforms.validators import InputRequired

from app.config import MEGABYTE, current_config
from app.features.teams.service import teams
from app.features.teams.service.download import write_download
from app.features.teams.service.loading import load_download
from app.features.teams.service.teams import summary_of
from app.features.teams.service.users import proof_of_inbox
from app.http.access import load_team, my_memberships, signed_in_user
from app.http.downloads import attachment
from app.http.forms import choices_of, conflict_flashed, form_page, form_status, refusals_shown_in
from app.http.protection import public_url
from app.mail import can_send_mail, send_mail
from app.records.errors import Refusal
from app.store import teams as store
from app.store.database import utc_now
from app.store.imports import used_bytes
from app.store.teams import MAX_TEAM_NAME_LENGTH, Grant, Role, Team

blueprint = Blueprint("teams", __name__, url_prefix="/teams")


class TeamForm(FlaskForm):
    name = StringField("Team name", [InputRequired()], render_kw={"maxlength": MAX_TEAM_NAME_LENGTH})


class DeleteTeamForm(FlaskForm):
    confirmation = StringField("Type the team’s name to confirm", [InputRequired()])


class RoleForm(FlaskForm):
    role = SelectField("Role", choices=[SelectChoice(role.name, role.label) for role in Role])


class InviteForm(FlaskForm):
    email = EmailField("Email (optional)")
    role = SelectField(
        "Role", choices=[SelectChoice(role.name, role.label) for role in (Role.VIEWER, Role.EDITOR)]
    )


@blueprint.route("", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    user, form = signed_in_user(), TeamForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            return _done(
                teams.create_team(user, form.name.data), "The team is ready. Invite people to it below."
            )
    return form_page("teams/index.html", form, memberships=my_memberships().values())


@blueprint.get("/<int:team_id>")
def show(team_id: int) -> ResponseReturnValue:
    return _page(load_team(team_id))


@blueprint.post("/<int:team_id>/name")
def rename(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), TeamForm()
    if form.validate():
        with refusals_shown_in(form):
            is_new = teams.rename_team(team, form.name.data)
            return _done(team, "The team is renamed." if is_new else "Nothing changed.")
    return _page(team, rename=form)


@blueprint.post("/<int:team_id>/invitations")
def invite(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), InviteForm()
    if form.validate():
        with refusals_shown_in(form):
            inviter = signed_in_user()
            invitation, token = teams.invite(team, inviter, Role[form.role.data], form.email.data)
            mailed = invitation.email and send_mail(
                invitation.email,
                "You are invited to a team on Apportion",
                "invitation",
                inviter=inviter,
                invitation=invitation,
                link=public_url("security.join", token=token, mailed=proof_of_inbox(invitation)),
            )
            page = {"invitation": invitation, "link": public_url("security.join", token=token)}
            return render_template("teams/invited.html", mailed=mailed, by_mail=can_send_mail(), **page)
    return _page(team, invite=form)


@blueprint.post("/<int:team_id>/invitations/<int:invitation_id>/withdraw")
def withdraw(team_id: int, invitation_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    with conflict_flashed():
        teams.withdraw(team, invitation_id)
        flash("The invitation is withdrawn.")
    return redirect(url_for(".show", team_id=team_id))


@blueprint.post("/<int:team_id>/members/<int:user_id>/role")
def set_role(team_id: int, user_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), RoleForm()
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
    team, form = load_team(team_id, Role.OWNER), DeleteTeamForm()
    if form.validate():
        with refusals_shown_in(form):
            teams.delete_team(team, form.confirmation.data)
            flash("The team and its campaigns are deleted.")
            return redirect(url_for(".index"))
    return _page(team, delete=form)


def _page(team: Team, **refused: FlaskForm) -> ResponseReturnValue:
    """The team's page, with any refused form in the place of its blank one."""
    blank = {
        "invite": InviteForm(formdata=None),
        "rename": TeamForm(formdata=None, name=team.name),
        "delete": DeleteTeamForm(formdata=None),
    }
    members = store.members_of(team)
    page = render_template(
        "teams/show.html",
        team=team,
        me=my_memberships()[team.id],
        members=members,
        only_owner=teams.is_only_owner(signed_in_user().id, members),
        grants=store.grants_in(team.id),
        invitations=store.invitations_to(team),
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


blueprint.add_app_template_filter(teams.summary_of)


@blueprint.get("/<int:team_id>/access")
def grants(team_id: int) -> str:
    team = load_team(team_id, Role.OWNER)
    return render_template(
        "teams/access.html", team=team, members=store.members_of(team), grants=store.grants_in(team.id)
    )


@blueprint.post("/<int:team_id>/access")
def change_grants(team_id: int) -> ResponseReturnValue:
    team, ticked = load_team(team_id, Role.OWNER), set(request.form.getlist("grant"))
    if "revoke" in request.form:
        outcome, changed = "Revoked", teams.revoke_stopped(team, ticked)
    else:
        outcome, changed = "Now in your name", teams.take_over(team, signed_in_user(), ticked)
    if changed:
        flash(f"{outcome}: {teams.summary_of(changed)}.")
    else:
        flash("Nothing changed. Tick one or more first.", "warning")
    return redirect(url_for(".grants", team_id=team_id))


ACCESS = {"read": "Read only", "write": "Read and write"}


class KeyForm(FlaskForm):
    name = StringField("Name", default="")
    access = SelectField("Access", choices=choices_of(ACCESS), default="read")


@blueprint.route("/<int:team_id>/keys", methods=["GET", "POST"])
def keys(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), KeyForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            can_write = form.access.data == "write"
            secret = teams.create_key(team, signed_in_user(), form.name.data, can_write=can_write)
            return render_template("teams/keys/made.html", team=team, secret=secret, can_write=can_write)
    return form_page("teams/keys/index.html", form, team=team, keys=store.keys_of(team), access=ACCESS)


@blueprint.post("/<int:team_id>/keys/<int:key_id>/revoke")
def revoke_key(team_id: int, key_id: int) -> ResponseReturnValue:
    with conflict_flashed():
        teams.revoke_key(load_team(team_id, Role.OWNER), key_id)
        flash("The key is revoked.")
    return redirect(url_for(".keys", team_id=team_id))


@blueprint.get("/<int:team_id>/download")
def download(team_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    name = f"apportion {team.name} {utc_now():%Y-%m-%d}.jsonl.gz"
    return attachment(stream_with_context(write_download(team_id)), "application/gzip", name)


@blueprint.route("/<int:team_id>/load", methods=["GET", "POST"])
def load(team_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    if request.method != "POST":
        return render_template("teams/transfer/load.html", team=team)
    try:
        if not (file := request.files.get("file")):
            raise Refusal("Choose a file first.")
        flash(load_download(team, signed_in_user().email, file.stream).summary)
    except Refusal as refusal:
        return render_template(
            "teams/transfer/load.html", team=team, problem=f"Nothing was loaded. {refusal}"
        ), 400
    return redirect(url_for("overview.show"))
