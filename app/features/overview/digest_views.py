"""Turning the daily digest on and off: one's own by mail, and each team's at a webhook."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.campaigns.service.settings import time_zones
from app.features.overview.service import digests
from app.features.sources.remote import count_remote_call
from app.http.access import load_team, my_teams, signed_in_user
from app.mail import can_send_mail
from app.records.errors import Refusal
from app.store.campaigns import campaigns_of
from app.store.digests import mail_digest_of, webhook_digest_of
from app.store.teams import Role

blueprint = Blueprint("digests", __name__)


def _page(refused_team_id: int | None = None, problem: Refusal | None = None) -> str:
    return render_template(
        "sources/digest.html",
        mail=mail_digest_of(signed_in_user().id),
        can_send_mail=can_send_mail(),
        webhooks=[(team, webhook_digest_of(team.id)) for team in my_teams(Role.OWNER)],
        time_zones=time_zones(),
        hour=digests.DIGEST_HOUR,
        example=digests.compose(campaigns_of(team.id for team in my_teams())),
        refused_team_id=refused_team_id,
        problem=problem,
    )


@blueprint.get("/digest")
def show() -> str:
    return _page()


@blueprint.post("/digest")
def set_mail() -> ResponseReturnValue:
    user = signed_in_user()
    if "stop" in request.form:
        flash(
            "You get no more digests." if digests.unsubscribe(mail_digest_of(user.id)) else "Nothing changed."
        )
    else:
        digests.subscribe(user, request.form.get("time_zone", ""))
        flash(f"The digest will come to {user.email} each morning.")
    return redirect(url_for(".show"))


@blueprint.post("/teams/<int:team_id>/digest")
def set_webhook(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), request.form
    if "stop" in form:
        flash(
            "The webhook is removed."
            if digests.unsubscribe(webhook_digest_of(team_id))
            else "Nothing changed."
        )
    else:
        count_remote_call()
        try:
            digests.set_webhook(team, signed_in_user(), form.get("url", ""), form.get("time_zone", ""))
        except Refusal as refusal:
            return _page(team_id, refusal), 400
        flash("A first message has been posted. The digest will follow each morning.")
    return redirect(url_for(".show"))
