"""The report, and the links that share it."""

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.analysis.spans import parse_span
from app.campaigns.reviewing import report_of
from app.records.errors import Refusal
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.report_links import add_link, follow_link, links_of, revoke_link
from app.store.teams import Role
from app.web.access import can_edit, load_campaign, signed_in_user
from app.web.links import public_url
from app.web.rate_limits import rate_limited

blueprint = Blueprint("reports", __name__)

# The address is the secret, so it must reach no other page and no search engine.
SHARED_HEADERS = {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex, nofollow"}


@blueprint.get("/campaigns/<int:campaign_id>/report")
def show(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id)
    try:
        return _render(campaign, report=report_of(campaign, _chosen_span()))
    except Refusal as refusal:
        return _render(campaign, refusal=refusal), 400


@blueprint.post("/campaigns/<int:campaign_id>/report/links")
def share(campaign_id: int) -> ResponseReturnValue:
    """Shows the new link on this response alone, since only its hash is kept."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    try:
        report = report_of(campaign, _chosen_span())
        if report is None:
            raise Refusal("There are no results in that span, so there is no report to share.")
        secret = add_link(campaign, report.totals.period, signed_in_user().email)
    except Refusal as refusal:
        return _render(campaign, refusal=refusal), 400
    return _render(campaign, report=report, new_link=public_url(".shared", secret=secret))


@blueprint.post("/campaigns/<int:campaign_id>/report/links/<int:link_id>/revoke")
def revoke(campaign_id: int, link_id: int) -> ResponseReturnValue:
    revoke_link(load_campaign(campaign_id, Role.EDITOR), link_id)
    flash("Revoked. That link no longer opens the report.")
    return redirect(url_for(".show", campaign_id=campaign_id))


@blueprint.get("/reports/<secret>")
@rate_limited("report")
def shared(secret: str) -> ResponseReturnValue:
    campaign, span = follow_link(secret) or abort(404, "This link has been revoked, or was not copied whole.")
    page = render_template("reports/shared.html", campaign=campaign, report=report_of(campaign, span))
    return page, SHARED_HEADERS


def _chosen_span() -> Period | None:
    return parse_span(request.values.get("from", ""), request.values.get("to", ""))


def _render(campaign: Campaign, **page: object) -> str:
    links = links_of(campaign) if can_edit(campaign) else []
    return render_template("reports/show.html", campaign=campaign, links=links, **page)
