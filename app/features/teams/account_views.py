"""The account page: password, email, two-factor sign-in, and deleting the account."""

import segno
from flask import Blueprint, flash, redirect, render_template, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm

from app.features.teams import forms
from app.features.teams.service import two_factor, users
from app.features.teams.service import users as passwords
from app.features.teams.service.teams import summary_of
from app.features.teams.service.users import ask_to_change_email
from app.features.teams.sign_in_views import await_confirmation, confirmation_link, start_session
from app.http.access import my_teams, signed_in_user
from app.http.forms import form_status, refusals_shown_in
from app.mail import can_send_mail
from app.store.encryption import can_encrypt
from app.store.teams import grants_in
from app.store.users import Purpose, count_tokens

blueprint = Blueprint("account", __name__, url_prefix="/account")


@blueprint.get("")
def show() -> ResponseReturnValue:
    user = signed_in_user()
    return render_template(
        "teams/account/show.html",
        user=user,
        can_encrypt=can_encrypt(),
        codes_left=count_tokens(user, Purpose.RECOVERY),
    )


@blueprint.route("/password", methods=["GET", "POST"])
def change_password() -> ResponseReturnValue:
    user, form = signed_in_user(), forms.ChangePasswordForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            passwords.change_password(user, form.current_password.data, form.password.data)
            start_session(user)
            return _done("Your password is changed, and you are signed out everywhere else.")
    return _page("password", form)


@blueprint.route("/email", methods=["GET", "POST"])
def change_email() -> ResponseReturnValue:
    user, form = signed_in_user(), forms.ChangeEmailForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            if can_send_mail():
                ask_to_change_email(user, form.current_password.data, form.email.data, confirmation_link)
                return await_confirmation(form.email.data)
            users.change_email(user, form.current_password.data, form.email.data)
            return _done("Your email is changed.")
    return _page("email", form)


@blueprint.route("/two-factor", methods=["GET", "POST"])
def turn_on_two_factor() -> ResponseReturnValue:
    user, form = signed_in_user(), forms.TwoFactorForm()
    if user.totp_key:
        return _done("Two-factor sign-in is already on.")
    if not can_encrypt():
        return redirect(url_for(".show"))  # which says why
    key = session.setdefault("totp_key", two_factor.new_key())
    if form.validate_on_submit():
        with refusals_shown_in(form):
            codes = two_factor.turn_on(user, form.current_password.data, key, form.code.data)
            start_session(user)
            return render_template("teams/account/recovery_codes.html", codes=codes)
    qr_code = segno.make(two_factor.setup_uri(user, key)).svg_data_uri(scale=4, light="white")
    return _page("two_factor_on", form, key=key, qr_code=qr_code)


@blueprint.route("/two-factor/off", methods=["GET", "POST"])
def turn_off_two_factor() -> ResponseReturnValue:
    user, form = signed_in_user(), forms.ConfirmForm()
    if not user.totp_key:
        return _done("Two-factor sign-in is already off.")
    if form.validate_on_submit():
        with refusals_shown_in(form):
            passwords.confirm_password(user, form.current_password.data)
            two_factor.turn_off(user)
            return _done("Two-factor sign-in is off.")
    return _page("two_factor_off", form)


@blueprint.route("/delete", methods=["GET", "POST"])
def delete() -> ResponseReturnValue:
    user, form = signed_in_user(), forms.ConfirmForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            users.delete_account(user, form.current_password.data)
            session.clear()
            flash("Your account is deleted.")
            return redirect(url_for("overview.welcome"))
    mine = (each for team in my_teams() for each in grants_in(team.id) if each.grantor_id == user.id)
    return _page("delete", form, grants=summary_of(mine))


def _page(name: str, form: FlaskForm, **values: str) -> ResponseReturnValue:
    return render_template(f"teams/account/{name}.html", form=form, **values), form_status(form)


def _done(message: str) -> ResponseReturnValue:
    flash(message)
    return redirect(url_for(".show"))
