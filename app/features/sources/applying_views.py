"""Reviewing a plan against the live budgets, applying it, and putting the earlier budgets back."""

from decimal import Decimal
from math import ceil

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import BooleanField

from app import formats
from app.features.sources.service import automatic, reviewing
from app.features.sources.service.jobs import start_update
from app.features.sources.service.reviewing import review_plan
from app.features.sources.service.sources import source_troubles
from app.http.access import load_campaign, signed_in_user, update_in
from app.http.allowances import count_remote_call
from app.http.forms import NumberField, conflict_flashed, form_page, refusals_shown_in
from app.http.routes import progress_of
from app.records.errors import Refusal
from app.store import sources as store
from app.store.plans import find_plan, latest_plan
from app.store.sources import BudgetUpdate
from app.store.teams import Role

blueprint = Blueprint("applying", __name__, url_prefix="/campaigns/<int:campaign_id>/apply")

LISTED = 10
USUAL_MAX_CHANGE = Decimal("0.2")


class BoundsForm(FlaskForm):
    applies_plans = BooleanField("Apply each plan that keeps within these bounds")
    max_change = NumberField("Largest change to any one budget, in %")
    max_daily_total = NumberField("Highest total for a day")
    protects_month = BooleanField("Stop the campaign from overspending its monthly budget")


def _shown(update: BudgetUpdate) -> ResponseReturnValue:
    return redirect(url_for(".show", campaign_id=update.campaign_id, update_id=update.id))


@blueprint.get("")
def review(campaign_id: int) -> ResponseReturnValue:
    campaign, found, problem = load_campaign(campaign_id, Role.EDITOR), None, None
    if (last := store.latest_update(campaign)) and not last.is_finished:
        return _shown(last)
    count_remote_call()
    try:
        found = review_plan(campaign)
    except Refusal as refusal:
        problem = refusal
    return render_template(
        "sources/review.html",
        campaign=campaign,
        review=found,
        problem=problem,
        troubles=source_troubles([campaign]).get(campaign_id, []),
        bounds=store.find_auto_apply(campaign),
        updates=store.updates_of(campaign, limit=LISTED),
    )


@blueprint.post("")
def approve(campaign_id: int) -> ResponseReturnValue:
    """Each ticked box holds a change's key, and the live budget that was shown beside it."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    plan_id, last_update_id = (request.form.get(name, 0, type=int) for name in ("plan_id", "last_update_id"))
    stored = (0 < plan_id < 2**31 and find_plan(campaign, plan_id)) or abort(400, "Review the plan first.")
    try:
        ticked = (value.partition(" ") for value in request.form.getlist("changes"))
        seen = {key: formats.parse_number(amount) for key, _, amount in ticked}
        update = reviewing.approve(campaign, signed_in_user().email, stored, last_update_id, seen)
    except Refusal as refusal:
        flash(f"Nothing was changed. {refusal}", "warning")
        return redirect(url_for(".review", campaign_id=campaign_id))
    start_update(update.id, campaign.team_id)
    return _shown(update)


@blueprint.get("/latest")
def latest(campaign_id: int) -> ResponseReturnValue:
    """Where the overview leads: to what was last changed, or else to the leave that has stopped."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    last, leave = store.latest_update(campaign), store.find_auto_apply(campaign)
    update = last if last and last.problem else next(reversed(store.protections_of([campaign])), None)
    if update := update or (None if leave and leave.is_stopped else last):
        return _shown(update)
    return redirect(url_for("sources.index", campaign_id=campaign_id))


@blueprint.get("/<int:update_id>")
def show(campaign_id: int, update_id: int) -> str:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    update = update_in(campaign, update_id)
    can_revert = reviewing.can_revert(campaign, update)
    return render_template("sources/update.html", campaign=campaign, update=update, can_revert=can_revert)


@blueprint.get("/<int:update_id>/progress")
def progress(campaign_id: int, update_id: int) -> dict[str, object]:
    return progress_of(update_in(load_campaign(campaign_id, Role.EDITOR), update_id))


@blueprint.post("/<int:update_id>/revert")
def revert(campaign_id: int, update_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    update = update_in(campaign, update_id)
    with conflict_flashed():
        update = reviewing.revert(campaign, signed_in_user().email, update)
        start_update(update.id, campaign.team_id)
    return _shown(update)


@blueprint.route("/automatic", methods=["GET", "POST"])
def automate(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.OWNER)
    bounds, plan = store.find_auto_apply(campaign), latest_plan(campaign).plan
    # What is left of a month's or a whole budget makes each day's differ.
    is_paced = campaign.settings.monthly or campaign.settings.budget_is_total
    total = Decimal(ceil(plan.budget / plan.period.length * (1 + USUAL_MAX_CHANGE * bool(is_paced))))
    form = BoundsForm(obj=bounds)
    if not form.is_submitted():
        form.max_change.data = 100 * ((bounds and bounds.max_change) or USUAL_MAX_CHANGE)
        if not (bounds and bounds.applies_plans and bounds.currency == campaign.settings.currency):
            form.max_daily_total.data = total
    elif form.validate():
        with refusals_shown_in(form):
            given = (form.max_change.data or Decimal(0)) / 100, form.max_daily_total.data or Decimal(0)
            share, most = given if form.applies_plans.data else (None, None)
            protects = form.protects_month.data
            changed = automatic.allow_auto_apply(campaign, signed_in_user(), share, most, protects)
            flash("Saved. It holds from the next sync on." if changed else "Nothing changed.")
            return redirect(url_for("sources.index", campaign_id=campaign_id))
    return form_page("sources/automatic.html", form, campaign=campaign, bounds=bounds)


@blueprint.post("/automatic/stop")
def stop_automating(campaign_id: int) -> ResponseReturnValue:
    """Any editor may pull the brake."""
    was_on = automatic.stop_auto_apply(load_campaign(campaign_id, Role.EDITOR), signed_in_user().email)
    flash("Nothing changes without your approval now." if was_on else "Nothing changed.")
    return redirect(url_for("sources.index", campaign_id=campaign_id))
