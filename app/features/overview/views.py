"""Home: every campaign of the user's teams, with what needs attention first."""

from flask import Blueprint, render_template

from app.features.overview.service.queue import overview_of
from app.http.access import my_teams
from app.store.campaigns import campaigns_of

blueprint = Blueprint("overview", __name__)


@blueprint.get("/campaigns")
def show() -> str:
    teams = {team.id: team for team in my_teams()}
    campaigns = campaigns_of(teams)
    items = overview_of([campaign for campaign in campaigns if not campaign.is_archived])
    archived = [campaign for campaign in campaigns if campaign.is_archived]
    return render_template("overview/show.html", teams=teams, items=items, archived=archived)
