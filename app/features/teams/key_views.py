"""The page of a team's API keys."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import SelectField, StringField

from app.http.access import load_team, signed_in_user
from app.http.credentials import create_key, revoke_key
from app.http.forms import choices_of, conflict_flashed, form_status, refusals_shown_in
from app.store.teams import Role, keys_of

blueprint = Blueprint("keys", __name__, url_prefix="/teams/<int:team_id>/keys")

ACCESS = {"read": "Read only", "write": "Read and write"}


class KeyForm(FlaskForm):
    name = StringField("Name", default="")
    access = SelectField("Access", choices=choices_of(ACCESS), default="read")


@blueprint.route("", methods=["GET", "POST"])
def index(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), KeyForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            can_write = form.access.data == "write"
            secret = create_key(team, signed_in_user(), form.name.data, can_write=can_write)
            return render_template("teams/keys/made.html", team=team, secret=secret, can_write=can_write)
    page = render_template("teams/keys/index.html", team=team, keys=keys_of(team), form=form, access=ACCESS)
    return page, form_status(form)


@blueprint.post("/<int:key_id>/revoke")
def revoke(team_id: int, key_id: int) -> ResponseReturnValue:
    with conflict_flashed():
        revoke_key(load_team(team_id, Role.OWNER), key_id)
        flash("The key is revoked.")
    return redirect(url_for(".index", team_id=team_id))
