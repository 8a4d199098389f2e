"""The page behind the link that confirms an email address."""

from flask import Blueprint, abort, flash, redirect, render_template, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm

from app.features.teams.forms import ConfirmForm
from app.features.teams.service.users import find_confirmation, finish_email_change, finish_sign_up
from app.features.teams.sign_in_views import carry_on, start_session
from app.http.access import signed_in_user
from app.http.forms import form_status, refusals_shown_in
from app.store.users import digest

blueprint = Blueprint("confirmations", __name__)


@blueprint.get("/confirm")
def pending() -> str:
    return render_template("teams/security/check_mail.html", email=session.get("mailed_to", "your address"))


@blueprint.route("/confirm/<token>", methods=["GET", "POST"])
def show(token: str) -> ResponseReturnValue:
    """Only its button acts, since mail programs open links by themselves."""
    confirmation = find_confirmation(token) or abort(404, "This link has expired or has been used.")
    user = signed_in_user() if confirmation.user_id else None
    needs_password = not user and digest(session.get("browser", "")) != confirmation.browser
    form = ConfirmForm() if needs_password else FlaskForm()
    if form.validate_on_submit():
        with refusals_shown_in(form):
            if user:
                finish_email_change(token, confirmation, user)
                flash("Your email is changed.")
                return redirect(url_for("account.show"))
            start_session(finish_sign_up(token, confirmation, form.data.get("current_password")))
            flash("Your account is ready.")
            return carry_on()
    return render_template("teams/security/confirm.html", form=form, email=confirmation.email), form_status(
        form
    )
