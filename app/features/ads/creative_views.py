"""The creatives page."""

from flask import Blueprint, render_template

from app.features.reports.service.reviewing import creatives_in
from app.http.access import load_campaign

blueprint = Blueprint("creatives", __name__)


@blueprint.get("/campaigns/<int:campaign_id>/creatives")
def show(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    return render_template("creatives/show.html", campaign=campaign, creatives=creatives_in(campaign))
