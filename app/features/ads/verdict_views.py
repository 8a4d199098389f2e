"""The verdict page."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from app.features.ads.service.verdicts import USUAL_MARGIN
from app.features.reports.service.reviewing import verdict_of
from app.http.access import load_campaign
from app.planner.sums import parse_span
from app.records.errors import Refusal

blueprint = Blueprint("verdicts", __name__)

MARGINS = (0.01, 0.02, USUAL_MARGIN, 0.1, 0.2)


@blueprint.get("/campaigns/<int:campaign_id>/verdict")
def show(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id)
    margin = request.args.get("margin", USUAL_MARGIN, type=float)
    page = {"campaign": campaign, "margins": MARGINS}
    try:
        span = parse_span(request.args.get("from", ""), request.args.get("to", ""))
        verdict = verdict_of(campaign, span, margin)
    except Refusal as refusal:
        return render_template("verdicts/show.html", **page, refusal=refusal), 400
    return render_template("verdicts/show.html", **page, verdict=verdict)
