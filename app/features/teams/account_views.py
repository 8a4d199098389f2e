"""The pages of one person's account: signing up and in, joining a team, and changing or deleting it."""

import logging
from hmac import compare_digest

import pyotp
import segno
from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response
from wtforms import EmailField, Field, PasswordField, StringField
from wtforms.validators import InputRequired

from app.config import current_config
from app.features.teams.service import users
from app.features.teams.service.teams import accept, summary_of
from app.http.access import current_user, my_teams, signed_in_user
from app.http.allowances import caller, throttle
from app.http.forms import Form, done, form_with
from app.http.protection import next_page, public_url
from app.mail import can_send_mail, check_mail_server, clean_email
from app.store import teams as store
from app.store.encryption import can_encrypt
from app.store.teams import Invitation, Purpose, User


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


class SignUpForm(Form):
    email = _email()
    password = _new_password("Password")


blueprint = Blueprint("security", __name__)
log = logging.getLogger(__name__)


@blueprint.route("/register", methods=["GET", "POST"])
def register() -> ResponseReturnValue:
    if current_user():
        return redirect(_onward())
    if not current_config().sign_up_open:
        abort(403, "Sign-up is closed here. Ask a team’s owner for an invitation.")
    form = SignUpForm()
    if form.validate_on_submit():
        throttle("sign-up", caller())
        with form.handling():
            return _sign_up(form) or redirect(_onward())
    return form.page("teams/security/register.html", next=next_page())


@blueprint.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    if current_user():
        return redirect(_onward())
    form = form_with(email=_email(), password=_password())
    if form.validate_on_submit():
        throttle("sign-in", caller())
        with form.handling():
            return _admit(users.authenticate(form.email.data, form.password.data, caller()))
    can_sign_up = current_config().sign_up_open
    return form.page("teams/security/login.html", next=next_page(), can_sign_up=can_sign_up)


@blueprint.route("/login/code", methods=["GET", "POST"])
def enter_code() -> ResponseReturnValue:
    user = store.token_holder(Purpose.AWAITING_CODE, session.get("awaiting_code", ""))
    if user is None:
        return redirect(url_for(".login", next=next_page()))
    form = form_with(code=_code())
    if form.validate_on_submit():
        with form.handling():
            users.check_code(user, form.code.data)
            _start_session(user)
            return redirect(_onward())
    return form.page("teams/security/code.html")


@blueprint.post("/logout")
def logout() -> ResponseReturnValue:
    if user := current_user():
        users.close_session(user, session["token"])
    session.clear()
    return redirect(url_for("overview.welcome"))


@blueprint.route("/reset", methods=["GET", "POST"])
def forgot_password() -> ResponseReturnValue:
    form = form_with(email=_email())
    if can_send_mail() and form.validate_on_submit():
        throttle("reset", caller())
        with form.handling():
            email = clean_email(form.email.data)
            throttle("reset-mail", email)
            check_mail_server()
            users.mail_reset_link.start(email, public_url(".forgot_password"), team_id=None)
            flash("If that address has an account, a link is on its way to it. It works for an hour.")
            return redirect(request.path)
    return form.page("teams/security/forgot.html", by_mail=can_send_mail())


@blueprint.route("/reset/<token>", methods=["GET", "POST"])
def reset_password(token: str) -> ResponseReturnValue:
    user = store.token_holder(Purpose.RESET, token)
    if user is None:
        flash("That link has expired or has been used. Ask for a new one.", "error")
        return redirect(url_for(".forgot_password"))
    form = form_with(password=_new_password())
    if form.validate_on_submit():
        throttle("reset", caller())
        with form.handling():
            users.finish_reset(user, token, form.password.data)
            flash("Your new password is set.")
            return _admit(user)
    return form.page("teams/security/reset.html", email=user.email)


def _sign_up(form: Form, invitation: Invitation | None = None, is_proved: bool = False) -> Response | None:
    """Opens the account and signs in. Or, if its address must be proved first, leads to a page saying so."""
    if is_proved or not can_send_mail():
        _start_session(users.create_account(form.email.data, form.password.data, invitation))
        return None
    browser = session.setdefault("browser", store.new_secret())
    users.ask_to_sign_up(form.email.data, form.password.data, invitation, browser, _confirmation_link)
    return _await_confirmation(form.email.data)


def _await_confirmation(email: str) -> Response:
    session["mailed_to"] = clean_email(email)
    return redirect(url_for("security.confirmation_pending"))


def _start_session(user: User) -> None:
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
    _start_session(user)
    return redirect(_onward())


def _onward() -> str:
    return next_page() or url_for("overview.show")


def _confirmation_link(token: str) -> str:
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
    form = form_with(current_password=_password()) if needs_password else Form()
    if form.validate_on_submit():
        with form.handling():
            if user:
                users.finish_email_change(token, confirmation, user)
                return _done("Your email is changed.")
            _start_session(users.finish_sign_up(token, confirmation, form.data.get("current_password")))
            return done(_onward(), "Your account is ready.")
    return form.page("teams/security/confirm.html", email=confirmation.email)


@blueprint.route("/join/<token>", methods=["GET", "POST"])
def join(token: str) -> ResponseReturnValue:
    invitation = store.find_invitation(token)
    if invitation is None:
        abort(404, "This invitation has expired, or has been used or withdrawn. Ask for a new one.")
    team, user, form = invitation.team, current_user(), SignUpForm(email=invitation.email)
    home = url_for("overview.show")
    if user and form.is_submitted():
        return done(home, f"You are {'now' if accept(invitation, user) else 'already'} in {team.name}.")
    if form.validate_on_submit():
        throttle("sign-up", caller())
        with form.handling():
            is_proved = _came_by_mail(invitation) and clean_email(form.email.data) == invitation.email
            return _sign_up(form, invitation, is_proved) or done(home, f"You are now in {team.name}.")
    return form.page("teams/join.html", invitation=invitation, user=user)


def _came_by_mail(invitation: Invitation) -> bool:
    return compare_digest(request.args.get("mailed", "").encode(), users.proof_of_inbox(invitation).encode())


account_pages = Blueprint("account", __name__, url_prefix="/account")


@account_pages.get("")
def show() -> ResponseReturnValue:
    user = signed_in_user()
    left = store.count_tokens(user, Purpose.RECOVERY)
    return render_template("teams/account/show.html", user=user, can_encrypt=can_encrypt(), codes_left=left)


@account_pages.route("/password", methods=["GET", "POST"])
def change_password() -> ResponseReturnValue:
    user = signed_in_user()
    form = form_with(current_password=_password("Current password"), password=_new_password())
    if form.validate_on_submit():
        with form.handling():
            users.change_password(user, form.current_password.data, form.password.data)
            _start_session(user)
            return _done("Your password is changed, and you are signed out everywhere else.")
    return form.page("teams/account/password.html")


@account_pages.route("/email", methods=["GET", "POST"])
def change_email() -> ResponseReturnValue:
    user, form = signed_in_user(), form_with(email=_email("New email"), current_password=_password())
    if form.validate_on_submit():
        email, password = form.email.data, form.current_password.data
        with form.handling():
            if can_send_mail():
                users.ask_to_change_email(user, password, email, _confirmation_link)
                return _await_confirmation(email)
            users.change_email(user, password, email)
            return _done("Your email is changed.")
    return form.page("teams/account/email.html")


@account_pages.route("/two-factor", methods=["GET", "POST"])
def turn_on_two_factor() -> ResponseReturnValue:
    user, form = signed_in_user(), form_with(code=_code(), current_password=_password("Your password"))
    if user.totp_key:
        return _done("Two-factor sign-in is already on.")
    if not can_encrypt():
        return redirect(url_for(".show"))  # which says why
    key = session.setdefault("totp_key", pyotp.random_base32())
    if form.validate_on_submit():
        with form.handling():
            codes = users.turn_on_two_factor(user, form.current_password.data, key, form.code.data)
            _start_session(user)
            return render_template("teams/account/recovery_codes.html", codes=codes)
    qr_code = segno.make(users.setup_uri(user, key)).svg_data_uri(scale=4, light="white")
    return form.page("teams/account/two_factor_on.html", key=key, qr_code=qr_code)


@account_pages.route("/two-factor/off", methods=["GET", "POST"])
def turn_off_two_factor() -> ResponseReturnValue:
    user, form = signed_in_user(), form_with(current_password=_password())
    if not user.totp_key:
        return _done("Two-factor sign-in is already off.")
    if form.validate_on_submit():
        with form.handling():
            users.confirm_password(user, form.current_password.data)
            users.turn_off_two_factor(user)
            return _done("Two-factor sign-in is off.")
    return form.page("teams/account/two_factor_off.html")


@account_pages.route("/delete", methods=["GET", "POST"])
def delete() -> ResponseReturnValue:
    user, form = signed_in_user(), form_with(current_password=_password())
    if form.validate_on_submit():
        with form.handling():
            users.delete_account(user, form.current_password.data)
            session.clear()
            return done(url_for("overview.welcome"), "Your account is deleted.")
    mine = (each for team in my_teams() for each in store.grants_in(team.id) if each.grantor_id == user.id)
    return form.page("teams/account/delete.html", grants=summary_of(mine))


def _done(message: str) -> Response:
    return done(url_for("account.show"), message)
