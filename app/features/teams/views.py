"""The pages of teams: members, invitations, what members have handed out, and the team's download."""

from flask import Blueprint, abort, flash, redirect, render_template, stream_with_context, url_for
from flask.typing import ResponseReturnValue
from wtforms import EmailField, SelectField, StringField
from wtforms.validators import InputRequired

from app.config import MEGABYTE, current_config
from app.features.teams.service import teams
from app.features.teams.service.download import write_download
from app.features.teams.service.loading import load_download
from app.features.teams.service.teams import summary_of
from app.features.teams.service.users import proof_of_inbox
from app.http.access import load_team, my_memberships, signed_in_user
from app.http.downloads import attachment
from app.http.forms import Form, choices_of, done, form_with, refusal_flashed
from app.http.protection import public_url
from app.mail import can_send_mail, send_mail
from app.records.errors import Refusal
from app.store import teams as store
from app.store.database import utc_now
from app.store.imports import used_bytes
from app.store.teams import MAX_TEAM_NAME_LENGTH, Grant, Role, Team

blueprint = Blueprint("teams", __name__, url_prefix="/teams")
blueprint.add_app_template_filter(summary_of)

ACCESS = {"read": "Read only", "write": "Read and write"}
INVITED_AS = (Role.VIEWER, Role.EDITOR)


class TeamForm(Form):
    name = StringField("Team name", [InputRequired()], render_kw={"maxlength": MAX_TEAM_NAME_LENGTH})


class DeleteTeamForm(Form):
    confirmation = StringField("Type the team’s name to confirm", [InputRequired()])


class InviteForm(Form):
    email = EmailField("Email (optional)")
    role = SelectField("Role", choices=choices_of({each.name: each.label for each in INVITED_AS}))


@blueprint.route("", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    user, form = signed_in_user(), TeamForm()
    if form.validate_on_submit():
        with form.handling():
            team = teams.create_team(user, form.name.data)
            return done(_home(team), "The team is ready. Invite people to it below.")
    return form.page("teams/index.html", memberships=my_memberships().values())


@blueprint.get("/<int:team_id>")
def show(team_id: int) -> ResponseReturnValue:
    return _page(load_team(team_id))


@blueprint.post("/<int:team_id>/name")
def rename(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), TeamForm()
    if form.validate():
        with form.handling():
            return done(_home(team), "The team is renamed.", changed=teams.rename_team(team, form.name.data))
    return _page(team, rename=form)


@blueprint.post("/<int:team_id>/invitations")
def invite(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), InviteForm()
    if form.validate():
        with form.handling():
            inviter = signed_in_user()
            invitation, token = teams.invite(team, inviter, Role[form.role.data], form.email.data)
            link = public_url("security.join", token=token, mailed=proof_of_inbox(invitation))
            subject = "You are invited to a team on Apportion"
            mailed = invitation.email and send_mail(
                invitation.email, subject, "invitation", inviter=inviter, invitation=invitation, link=link
            )
            page = {"invitation": invitation, "link": public_url("security.join", token=token)}
            return render_template("teams/invited.html", mailed=mailed, by_mail=can_send_mail(), **page)
    return _page(team, invite=form)


@blueprint.post("/<int:team_id>/invitations/<int:invitation_id>/withdraw")
def withdraw(team_id: int, invitation_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    with refusal_flashed():
        teams.withdraw(team, invitation_id)
        flash("The invitation is withdrawn.")
    return redirect(_home(team))


@blueprint.post("/<int:team_id>/members/<int:user_id>/role")
def set_role(team_id: int, user_id: int) -> ResponseReturnValue:
    team, role = load_team(team_id, Role.OWNER), Role.__members__.get(Form().read_text("role"))
    stopped = teams.set_role(team, user_id, role or abort(400, "Choose a role: viewer, editor or owner."))
    return done(_home(team), _with_stopped("The role is changed.", stopped), changed=stopped is not None)


@blueprint.post("/<int:team_id>/members/<int:user_id>/remove")
def remove(team_id: int, user_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    if user_id == signed_in_user().id:
        return leave(team_id)
    stopped = teams.set_role(team, user_id, None)
    return done(_home(team), _with_stopped("They no longer have access to this team.", stopped))


@blueprint.post("/<int:team_id>/leave")
def leave(team_id: int) -> ResponseReturnValue:
    team = load_team(team_id)
    stopped = teams.set_role(team, signed_in_user().id, None)
    return done(url_for(".index"), _with_stopped(f"You have left {team.name}.", stopped))


@blueprint.post("/<int:team_id>/delete")
def delete(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), DeleteTeamForm()
    if form.validate():
        with form.handling():
            teams.delete_team(team, form.confirmation.data)
            return done(url_for(".index"), "The team and its campaigns are deleted.")
    return _page(team, delete=form)


def _page(team: Team, **refused: Form) -> ResponseReturnValue:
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
    return page, max((form.http_status for form in refused.values()), default=200)


def _with_stopped(message: str, stopped: list[Grant] | None) -> str:
    return f"{message} Stopped: {summary_of(stopped)}." if stopped else message


def _home(team: Team) -> str:
    return url_for(".show", team_id=team.id)


@blueprint.get("/<int:team_id>/access")
def grants(team_id: int) -> str:
    team = load_team(team_id, Role.OWNER)
    return render_template(
        "teams/access.html", team=team, members=store.members_of(team), grants=store.grants_in(team.id)
    )


@blueprint.post("/<int:team_id>/access")
def change_grants(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), Form()
    ticked = set(form.read_list("grant"))
    if form.has("revoke"):
        outcome, changed = "Revoked", teams.revoke_stopped(team, ticked)
    else:
        outcome, changed = "Now in your name", teams.take_over(team, signed_in_user(), ticked)
    if changed:
        flash(f"{outcome}: {summary_of(changed)}.")
    else:
        flash("Nothing changed. Tick one or more first.", "warning")
    return redirect(url_for(".grants", team_id=team_id))


@blueprint.route("/<int:team_id>/keys", methods=["GET", "POST"])
def keys(team_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    access = SelectField("Access", choices=choices_of(ACCESS), default="read")
    form = form_with(name=StringField("Name", default=""), access=access)
    if form.validate_on_submit():
        with form.handling():
            can_write = form.access.data == "write"
            secret = teams.create_key(team, signed_in_user(), form.name.data, can_write=can_write)
            return render_template("teams/keys/made.html", team=team, secret=secret, can_write=can_write)
    return form.page("teams/keys/index.html", team=team, keys=store.keys_of(team), access=ACCESS)


@blueprint.post("/<int:team_id>/keys/<int:key_id>/revoke")
def revoke_key(team_id: int, key_id: int) -> ResponseReturnValue:
    with refusal_flashed():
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
    team, form = load_team(team_id, Role.OWNER), Form()
    if form.is_submitted():
        with form.handling(in_place=True):
            if not any(files := form.read_files("file")):
                raise Refusal("Choose a file first.")
            loaded = load_download(team, signed_in_user().email, files[0].stream)
            return done(url_for("overview.show"), loaded.summary)
    return form.page("teams/transfer/load.html", team=team)
