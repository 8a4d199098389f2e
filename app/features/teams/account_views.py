"""The pages of one person's account: signing up and in, joining a team, and changing or deleting it."""

import logging
from hmac import compare_digest

import pyotp
import segno
from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from werkzeug import Response
from wtforms import EmailField, Field, PasswordField, StringField
from wtforms.validators import InputRequired

from app.config import current_config
from app.features.teams.service import users
from app.features.teams.service.teams import accept, summary_of
from app.http.access import current_user, my_teams, signed_in_user
from app.http.allowances import caller, throttle
from app.http.forms import form_page, refusals_shown_in
from app.http.protection import next_page, public_url
from app.mail import can_send_mail, check_mail_server, clean_email
from app.store import teams as store
from app.store.encryption import can_encrypt
from app.store.teams import Invitation, Purpose, Team, User


def _email(label: str = "Email") -> Field:
    return EmailField(label, [InputRequired()], render_kw={"autocomplete": "username"})


def _password(label: str = "Password") -> Field:
    return PasswordField(label, [InputRequired()], render_kw={"autocomplete": "current-password"})


def _new_password(label: str = "New password") -> Field:
    return PasswordField(
        label,
        [InputRequired()],
        description=f"At least {users.MIN_LENGTH} characters. A few unrelated words work well.",
        render_kw={"autocomplete": "new-password", "minlength": users.MIN_LENGTH},
    )


def _code() -> Field:
    return StringField("Code", [InputRequired()], render_kw={"autocomplete": "one-time-code"})


class SignUpForm(FlaskForm):
    email = _email()
    password = _new_password("Password")


class SignInForm(FlaskForm):
    email = _email()
    password = _password()


class CodeForm(FlaskForm):
    code = _code()


class ForgotForm(FlaskForm):
    email = _email()


class ResetForm(FlaskForm):
    password = _new_password()


class ChangePasswordForm(FlaskForm):
    current_password = _password("Current password")
    password = _new_password()


class ChangeEmailForm(FlaskForm):
    email = _email("New email")
    current_password = _password()


class ConfirmForm(FlaskForm):
    current_password = _password()


class TwoFactorForm(FlaskForm):
    code = _code()
    current_password = _password("Your password")


blueprint = Blueprint("security", __name__)
log = logging.getLogger(__name__)


@blueprint.route("/register", methods=["GET", "POST"])
def register() -> ResponseReturnValue:
    if current_user():
        return carry_on()
    if not current_config().sign_up_open:
        abort(403, "Sign-up is closed here. Ask a team’s owner for an invitation.")
    form = SignUpForm()
    if form.validate_on_submit():
        throttle("sign-up", caller())
        with refusals_shown_in(form):
            return sign_up(form) or carry_on()
    return form_page("teams/security/register.html", form, next=next_page())


@blueprint.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    if current_user():
        return carry_on()
    form = SignInForm()
    if form.validate_on_submit():
        throttle("sign-in", caller())
        with refusals_shown_in(form):
            return _admit(users.authenticate(form.email.data, form.password.data, caller()))
    can_sign_up = current_config().sign_up_open
    return form_page("teams/security/login.html", form, next=next_page(), can_sign_up=can_sign_up)


@blueprint.route("/login/code", methods=["GET", "POST"])
def enter_code() -> ResponseReturnValue:
    user = store.token_holder(Purpose.AWAITING_CODE, session.get("awaiting_code", ""))
    if user is None:
        return redirect(url_for(".login", next=next_page()))
    form = CodeForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            users.check_code(user, form.code.data)
            start_session(user)
            return carry_on()
    return form_page("teams/security/code.html", form)


@blueprint.post("/logout")
def logout() -> ResponseReturnValue:
    if user := current_user():
        users.close_session(user, session["token"])
    session.clear()
    return redirect(url_for("overview.welcome"))


@blueprint.route("/reset", methods=["GET", "POST"])
def forgot_password() -> ResponseReturnValue:
    form = ForgotForm()
    if can_send_mail() and form.validate_on_submit():
        throttle("reset", caller())
        with refusals_shown_in(form):
            email = clean_email(form.email.data)
            throttle("reset-mail", email)
            check_mail_server()
            users.mail_reset_link.start(email, public_url(".forgot_password"), team_id=None)
            flash("If that address has an account, a link is on its way to it. It works for an hour.")
            return redirect(request.path)
    return form_page("teams/security/forgot.html", form, by_mail=can_send_mail())


@blueprint.route("/reset/<token>", methods=["GET", "POST"])
def reset_password(token: str) -> ResponseReturnValue:
    user = store.token_holder(Purpose.RESET, token)
    if user is None:
        flash("That link has expired or has been used. Ask for a new one.", "error")
        return redirect(url_for(".forgot_password"))
    form = ResetForm()
    if form.validate_on_submit():
        throttle("reset", caller())
        with refusals_shown_in(form):
            users.finish_reset(user, token, form.password.data)
            flash("Your new password is set.")
            return _admit(user)
    return form_page("teams/security/reset.html", form, email=user.email)


def sign_up(
    form: SignUpForm, invitation: Invitation | None = None, *, is_proved: bool = False
) -> Response | None:
    """Opens the account and signs in. Or, if its address must be proved first, leads to a page saying so."""
    if is_proved or not can_send_mail():
        start_session(users.create_account(form.email.data, form.password.data, invitation))
        return None
    browser = session.setdefault("browser", store.new_secret())
    users.ask_to_sign_up(form.email.data, form.password.data, invitation, browser, confirmation_link)
    return await_confirmation(form.email.data)


def await_confirmation(email: str) -> Response:
    session["mailed_to"] = clean_email(email)
    return redirect(url_for("security.confirmation_pending"))


def start_session(user: User) -> None:
    if previous := current_user():
        users.close_session(previous, session["token"])
    for name in ("awaiting_code", "totp_key", "mailed_to"):
        session.pop(name, None)
    session["token"] = users.open_session(user)
    session.permanent = True
    log.info("User %d signed in", user.id)


def _admit(user: User) -> ResponseReturnValue:
    """Lets in a user who has proved their password, once they have shown any second factor."""
    if user.totp_key:
        session["awaiting_code"] = users.await_code(user)
        return redirect(url_for(".enter_code", next=next_page()))
    start_session(user)
    return carry_on()


def carry_on() -> ResponseReturnValue:
    return redirect(next_page() or url_for("overview.show"))


def confirmation_link(token: str) -> str:
    return public_url("security.confirm", token=token, next=next_page())


@blueprint.get("/confirm")
def confirmation_pending() -> str:
    return render_template("teams/security/check_mail.html", email=session.get("mailed_to", "your address"))


@blueprint.route("/confirm/<token>", methods=["GET", "POST"])
def confirm(token: str) -> ResponseReturnValue:
    """Only the page's button confirms, since mail programs open links by themselves."""
    confirmation = users.find_confirmation(token) or abort(404, "This link has expired or has been used.")
    user = signed_in_user() if confirmation.user_id else None
    needs_password = not user and store.digest(session.get("browser", "")) != confirmation.browser
    form = ConfirmForm() if needs_password else FlaskForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            if user:
                users.finish_email_change(token, confirmation, user)
                flash("Your email is changed.")
                return redirect(url_for("account.show"))
            start_session(users.finish_sign_up(token, confirmation, form.data.get("current_password")))
            flash("Your account is ready.")
            return carry_on()
    return form_page("teams/security/confirm.html", form, email=confirmation.email)


@blueprint.route("/join/<token>", methods=["GET", "POST"])
def join(token: str) -> ResponseReturnValue:
    invitation = store.find_invitation(token)
    if invitation is None:
        abort(404, "This invitation has expired, or has been used or withdrawn. Ask for a new one.")
    team, user, form = invitation.team, current_user(), SignUpForm(email=invitation.email)
    if user and request.method == "POST":
        return _welcome(team, "now" if accept(invitation, user) else "already")
    if form.validate_on_submit():
        throttle("sign-up", caller())
        with refusals_shown_in(form):
            is_proved = _came_by_mail(invitation) and clean_email(form.email.data) == invitation.email
            return sign_up(form, invitation, is_proved=is_proved) or _welcome(team)
    return form_page("teams/join.html", form, invitation=invitation, user=user)


def _came_by_mail(invitation: Invitation) -> bool:
    return compare_digest(request.args.get("mailed", "").encode(), users.proof_of_inbox(invitation).encode())


def _welcome(team: Team, when: str = "now") -> ResponseReturnValue:
    flash(f"You are {when} in {team.name}.")
    return redirect(url_for("overview.show"))


account_pages = Blueprint("account", __name__, url_prefix="/account")


@account_pages.get("")
def show() -> ResponseReturnValue:
    user = signed_in_user()
    return render_template(
        "teams/account/show.html",
        user=user,
        can_encrypt=can_encrypt(),
        codes_left=store.count_tokens(user, Purpose.RECOVERY),
    )


@account_pages.route("/password", methods=["GET", "POST"])
def change_password() -> ResponseReturnValue:
    user, form = signed_in_user(), ChangePasswordForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            users.change_password(user, form.current_password.data, form.password.data)
            start_session(user)
            return _done("Your password is changed, and you are signed out everywhere else.")
    return _page("password", form)


@account_pages.route("/email", methods=["GET", "POST"])
def change_email() -> ResponseReturnValue:
    user, form = signed_in_user(), ChangeEmailForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            if can_send_mail():
                users.ask_to_change_email(
                    user, form.current_password.data, form.email.data, confirmation_link
                )
                return await_confirmation(form.email.data)
            users.change_email(user, form.current_password.data, form.email.data)
            return _done("Your email is changed.")
    return _page("email", form)


@account_pages.route("/two-factor", methods=["GET", "POST"])
def turn_on_two_factor() -> ResponseReturnValue:
    user, form = signed_in_user(), TwoFactorForm()
    if user.totp_key:
        return _done("Two-factor sign-in is already on.")
    if not can_encrypt():
        return redirect(url_for(".show"))  # which says why
    key = session.setdefault("totp_key", pyotp.random_base32())
    if form.validate_on_submit():
        with refusals_shown_in(form):
            codes = users.turn_on_two_factor(user, form.current_password.data, key, form.code.data)
            start_session(user)
            return render_template("teams/account/recovery_codes.html", codes=codes)
    qr_code = segno.make(users.setup_uri(user, key)).svg_data_uri(scale=4, light="white")
    return _page("two_factor_on", form, key=key, qr_code=qr_code)


@account_pages.route("/two-factor/off", methods=["GET", "POST"])
def turn_off_two_factor() -> ResponseReturnValue:
    user, form = signed_in_user(), ConfirmForm()
    if not user.totp_key:
        return _done("Two-factor sign-in is already off.")
    if form.validate_on_submit():
        with refusals_shown_in(form):
            users.confirm_password(user, form.current_password.data)
            users.turn_off_two_factor(user)
            return _done("Two-factor sign-in is off.")
    return _page("two_factor_off", form)


@account_pages.route("/delete", methods=["GET", "POST"])
def delete() -> ResponseReturnValue:
    user, form = signed_in_user(), ConfirmForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            users.delete_account(user, form.current_password.data)
            session.clear()
            flash("Your account is deleted.")
            return redirect(url_for("overview.welcome"))
    mine = (each for team in my_teams() for each in store.grants_in(team.id) if each.grantor_id == user.id)
    return _page("delete", form, grants=summary_of(mine))


def _page(name: str, form: FlaskForm, **values: str) -> ResponseReturnValue:
    return form_page(f"teams/account/{name}.html", form, **values)


def _done(message: str) -> ResponseReturnValue:
    flash(message)
    return redirect(url_for(".show"))
