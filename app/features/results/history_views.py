"""A campaign's history: results, rates, splits, Beta curves, plans and changes."""

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.campaigns.service.changes import undo
from app.features.results.service import trends
from app.http import charts
from app.http.access import load_campaign, signed_in_user
from app.planner import sums
from app.records.errors import Refusal
from app.store.changes import changes_of, find_change
from app.store.plans import plans_of
from app.store.results import load_results
from app.store.teams import Role

blueprint = Blueprint("history", __name__, url_prefix="/campaigns/<int:campaign_id>/history")

PAGE_SIZE = 50
LAST_PAGE = 1_000_000


@blueprint.get("")
def show(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    results, goal = load_results(campaign), campaign.settings.goal
    by_period, total = sums.by_period(results, goal), sums.overall(results, goal)
    return render_template(
        "history/results.html", campaign=campaign, results=results, sums=by_period, total=total, charts=charts
    )


@blueprint.get("/rates")
def rates(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    paths = trends.leading_rates(campaign)
    return render_template("history/rates.html", campaign=campaign, paths=paths, charts=charts)


@blueprint.get("/split")
def split(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    return render_template(
        "history/split.html", campaign=campaign, splits=trends.splits(campaign), charts=charts
    )


@blueprint.get("/curves")
def curves(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    beta = trends.beta_curves(campaign)
    return render_template("history/curves.html", campaign=campaign, beta=beta, charts=charts)


@blueprint.get("/plans")
def plans(campaign_id: int) -> str:
    campaign, page = load_campaign(campaign_id), _page()
    found = plans_of(campaign, limit=PAGE_SIZE + 1, offset=(page - 1) * PAGE_SIZE)
    return render_template("history/plans.html", campaign=campaign, found=found, page=page, size=PAGE_SIZE)


@blueprint.get("/changes")
def changes(campaign_id: int) -> str:
    campaign, page = load_campaign(campaign_id), _page()
    found = changes_of(campaign, limit=PAGE_SIZE + 1, offset=(page - 1) * PAGE_SIZE)
    return render_template("history/changes.html", campaign=campaign, found=found, page=page, size=PAGE_SIZE)


@blueprint.post("/changes/<int:number>/undo")
def undo_change(campaign_id: int, number: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    change = find_change(campaign, number) or abort(404)
    try:
        is_undone_now = undo(campaign, signed_in_user().email, change)
        flash("Undone. The plan is up to date." if is_undone_now else "That was already undone.")
    except Refusal as refusal:
        flash(str(refusal), "error")
    return redirect(url_for(".changes", campaign_id=campaign_id))


def _page() -> int:
    return min(max(request.args.get("page", 1, type=int), 1), LAST_PAGE)
