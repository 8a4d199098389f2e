"""The first page and the demo, Home, and turning the daily digest on and off."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.config import current_config
from app.features.campaigns.service.demo import create_demo, public_demo
from app.features.campaigns.service.settings import time_zones
from app.features.overview.service import digests
from app.features.overview.service.queue import overview_of
from app.features.sources.remote import count_remote_call
from app.http.access import current_user, load_team, my_teams, signed_in_user
from app.mail import can_send_mail
from app.records.errors import Refusal
from app.store.campaigns import campaigns_of
from app.store.digests import mail_digest_of, webhook_digest_of
from app.store.teams import Role

blueprint = Blueprint("overview", __name__)


@blueprint.get("/campaigns")
def show() -> str:
    teams = {team.id: team for team in my_teams()}
    campaigns = campaigns_of(teams)
    items = overview_of([campaign for campaign in campaigns if not campaign.is_archived])
    archived = [campaign for campaign in campaigns if campaign.is_archived]
    return render_template("overview/show.html", teams=teams, items=items, archived=archived)


@blueprint.get("/")
def welcome() -> ResponseReturnValue:
    return redirect(url_for("overview.show")) if current_user() else render_template("overview/welcome.html")


@blueprint.app_template_global()
def start_url() -> str:
    """Where a first plan begins. A visitor is more likely to need an account than to have one."""
    start = url_for("imports.start")
    is_new = current_config().sign_up_open and not current_user()
    return url_for("security.register", next=start) if is_new else start


@blueprint.post("/demo")
def demo() -> ResponseReturnValue:
    """A user gets a copy to play with, and a visitor the one that all can read."""
    campaign = create_demo(my_teams(Role.EDITOR)[0].id) if current_user() else public_demo()
    return redirect(url_for("plans.latest", campaign_id=campaign.id))


def _digest_page(refused_team_id: int | None = None, problem: Refusal | None = None) -> str:
    return render_template(
        "overview/digest.html",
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
def digest() -> str:
    return _digest_page()


@blueprint.post("/digest")
def set_mail_digest() -> ResponseReturnValue:
    user = signed_in_user()
    if "stop" in request.form:
        flash(
            "You get no more digests." if digests.unsubscribe(mail_digest_of(user.id)) else "Nothing changed."
        )
    else:
        digests.subscribe(user, request.form.get("time_zone", ""))
        flash(f"The digest will come to {user.email} each morning.")
    return redirect(url_for(".digest"))


@blueprint.post("/teams/<int:team_id>/digest")
def set_webhook_digest(team_id: int) -> ResponseReturnValue:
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
            return _digest_page(team_id, refusal), 400
        flash("A first message has been posted. The digest will follow each morning.")
    return redirect(url_for(".digest"))
