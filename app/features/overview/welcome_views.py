"""The first page, and the demo."""

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from app.config import current_config
from app.features.campaigns.service.demo import create_demo, public_demo
from app.http.access import current_user, my_teams
from app.store.teams import Role

blueprint = Blueprint("welcome", __name__)


@blueprint.get("/")
def show() -> ResponseReturnValue:
    return redirect(url_for("overview.show")) if current_user() else render_template("welcome.html")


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
