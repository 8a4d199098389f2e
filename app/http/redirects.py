"""Addresses of campaign pages that people have shared, and the page that now holds each."""

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from app.http.access import load_campaign

PREFIX = "/campaigns/<int:campaign_id>/"
MOVED = {  # to an endpoint, and a section of its page
    "history": ("results.enter", "history"),
    "history/tracking": ("results.enter", "tracking"),
    "history/changes": ("results.changes", None),
    "history/rates": ("results.show_trends", None),
    "history/split": ("results.show_trends", "split"),
    "history/curves": ("results.show_trends", "curves"),
    "history/plans": ("plans.index", None),
    "pacing": ("budgets.show", None),
    "spending": ("budgets.show", "spending"),
    "budgets": ("budgets.show", "set"),
    "creatives": ("ads.index", None),
    "limits": ("campaigns.edit", "limits"),
    "adjustments": ("campaigns.edit", "adjustments"),
    "sharing": ("campaigns.edit", "sharing"),
}

blueprint = Blueprint("redirects", __name__)


def moved(campaign_id: int) -> ResponseReturnValue:
    endpoint, section = MOVED[str(request.url_rule).removeprefix(PREFIX)]
    page, query = (
        url_for(endpoint, campaign_id=load_campaign(campaign_id).id),
        request.query_string.decode("latin-1"),
    )
    return redirect(page + (f"?{query}" if query else "") + (f"#{section}" if section else ""), 301)


for address in MOVED:
    blueprint.add_url_rule(PREFIX + address, view_func=moved)
