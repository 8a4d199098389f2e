"""The page behind an invitation's link. It opens an account too, even where sign-up is closed."""

from hmac import compare_digest

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.teams.forms import SignUpForm
from app.features.teams.service.teams import accept
from app.features.teams.service.users import proof_of_inbox
from app.features.teams.sign_in_views import sign_up
from app.http.access import current_user
from app.http.allowances import caller
from app.http.forms import form_status, refusals_shown_in
from app.http.throttling import throttle
from app.mail import clean_email
from app.store.teams import Invitation, Team, find_invitation

blueprint = Blueprint("join", __name__)


@blueprint.route("/join/<token>", methods=["GET", "POST"])
def show(token: str) -> ResponseReturnValue:
    invitation = find_invitation(token)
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
    return render_template("teams/join.html", invitation=invitation, user=user, form=form), form_status(form)


def _came_by_mail(invitation: Invitation) -> bool:
    return compare_digest(request.args.get("mailed", "").encode(), proof_of_inbox(invitation).encode())


def _welcome(team: Team, when: str = "now") -> ResponseReturnValue:
    flash(f"You are {when} in {team.name}.")
    return redirect(url_for("overview.show"))
