"""Signing up, in and out, and resetting a password."""

import logging

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from app.config import current_config
from app.features.teams import forms
from app.features.teams.jobs import mail_reset_link
from app.features.teams.service import two_factor, users
from app.features.teams.service.users import ask_to_sign_up, create_account
from app.http import credentials
from app.http.access import current_user
from app.http.allowances import caller
from app.http.forms import form_status, refusals_shown_in
from app.http.protection import next_page, public_url
from app.http.throttling import throttle
from app.mail import can_send_mail, check_mail_server, clean_email
from app.store.teams import Invitation
from app.store.users import Purpose, User, new_secret, token_holder

blueprint = Blueprint("security", __name__)
log = logging.getLogger(__name__)


@blueprint.route("/register", methods=["GET", "POST"])
def register() -> ResponseReturnValue:
    if current_user():
        return carry_on()
    if not current_config().sign_up_open:
        abort(403, "Sign-up is closed here. Ask a team’s owner for an invitation.")
    form = forms.SignUpForm()
    if form.validate_on_submit():
        throttle("sign-up", caller())
        with refusals_shown_in(form):
            return sign_up(form) or carry_on()
    return render_template("teams/security/register.html", form=form, next=next_page()), form_status(form)


@blueprint.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    if current_user():
        return carry_on()
    form = forms.SignInForm()
    if form.validate_on_submit():
        throttle("sign-in", caller())
        with refusals_shown_in(form):
            return _admit(users.authenticate(form.email.data, form.password.data, caller()))
    can_sign_up = current_config().sign_up_open
    page = render_template("teams/security/login.html", form=form, next=next_page(), can_sign_up=can_sign_up)
    return page, form_status(form)


@blueprint.route("/login/code", methods=["GET", "POST"])
def enter_code() -> ResponseReturnValue:
    user = token_holder(Purpose.AWAITING_CODE, session.get("awaiting_code", ""))
    if user is None:
        return redirect(url_for(".login", next=next_page()))
    form = forms.CodeForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            two_factor.check_code(user, form.code.data)
            start_session(user)
            return carry_on()
    return render_template("teams/security/code.html", form=form), form_status(form)


@blueprint.post("/logout")
def logout() -> ResponseReturnValue:
    if user := current_user():
        credentials.close_session(user, session["token"])
    session.clear()
    return redirect(url_for("overview.welcome"))


@blueprint.route("/reset", methods=["GET", "POST"])
def forgot_password() -> ResponseReturnValue:
    form = forms.ForgotForm()
    if can_send_mail() and form.validate_on_submit():
        throttle("reset", caller())
        with refusals_shown_in(form):
            email = clean_email(form.email.data)
            throttle("reset-mail", email)
            check_mail_server()
            mail_reset_link.start(email, public_url(".forgot_password"), team_id=None)
            flash("If that address has an account, a link is on its way to it. It works for an hour.")
            return redirect(request.path)
    return render_template("teams/security/forgot.html", form=form, by_mail=can_send_mail()), form_status(
        form
    )


@blueprint.route("/reset/<token>", methods=["GET", "POST"])
def reset_password(token: str) -> ResponseReturnValue:
    user = token_holder(Purpose.RESET, token)
    if user is None:
        flash("That link has expired or has been used. Ask for a new one.", "error")
        return redirect(url_for(".forgot_password"))
    form = forms.ResetForm()
    if form.validate_on_submit():
        throttle("reset", caller())
        with refusals_shown_in(form):
            users.finish_reset(user, token, form.password.data)
            flash("Your new password is set.")
            return _admit(user)
    return render_template("teams/security/reset.html", form=form, email=user.email), form_status(form)


def sign_up(
    form: forms.SignUpForm, invitation: Invitation | None = None, *, is_proved: bool = False
) -> Response | None:
    """Opens the account and signs in. Or, if its address must be proved first, leads to a page saying so."""
    if is_proved or not can_send_mail():
        start_session(create_account(form.email.data, form.password.data, invitation))
        return None
    browser = session.setdefault("browser", new_secret())
    ask_to_sign_up(form.email.data, form.password.data, invitation, browser, confirmation_link)
    return await_confirmation(form.email.data)


def await_confirmation(email: str) -> Response:
    session["mailed_to"] = clean_email(email)
    return redirect(url_for("confirmations.pending"))


def start_session(user: User) -> None:
    if previous := current_user():
        credentials.close_session(previous, session["token"])
    for name in ("awaiting_code", "totp_key", "mailed_to"):
        session.pop(name, None)
    session["token"] = credentials.open_session(user)
    session.permanent = True
    log.info("User %d signed in", user.id)


def _admit(user: User) -> ResponseReturnValue:
    """Lets in a user who has proved their password, once they have shown any second factor."""
    if user.totp_key:
        session["awaiting_code"] = credentials.await_code(user)
        return redirect(url_for(".enter_code", next=next_page()))
    start_session(user)
    return carry_on()


def carry_on() -> ResponseReturnValue:
    return redirect(next_page() or url_for("overview.show"))


def confirmation_link(token: str) -> str:
    return public_url("confirmations.show", token=token, next=next_page())
