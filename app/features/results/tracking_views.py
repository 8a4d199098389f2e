"""The days that are set aside as broken tracking, and the user's own word on them."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.campaigns.service.settings import update_campaign
from app.http.access import load_campaign, signed_in_user
from app.http.forms import status_of
from app.ingest.answers import parse_period
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan
from app.records.settings import TrackingMark
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.teams import Role

blueprint = Blueprint("tracking", __name__, url_prefix="/campaigns/<int:campaign_id>/history/tracking")


@blueprint.get("")
def show(campaign_id: int) -> str:
    return _render(load_campaign(campaign_id))


@blueprint.post("")
def mark(campaign_id: int) -> ResponseReturnValue:
    """`tracking` is "broken" or "sound", or empty to leave those days to the method again."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    old = campaign.settings.tracking_marks
    try:
        new = _typed_mark(latest_plan(campaign).plan, old)
        marks = [each for each in old if (each.key, each.period) != (new.key, new.period)]
        marks += [new] if request.form.get("tracking") else []
        update_campaign(campaign, signed_in_user().email, {"tracking_marks": tuple(marks)})
    except Refusal as refusal:
        return _render(campaign, refusal), status_of(refusal)
    flash("Nothing changed." if campaign.settings.tracking_marks == old else "Saved. The plan is up to date.")
    return redirect(url_for(".show", campaign_id=campaign_id))


def _typed_mark(plan: Plan, marks: tuple[TrackingMark, ...]) -> TrackingMark:
    form = request.form
    levels = {"": plan.settings.level} | {mark.key: mark.level for mark in marks}
    levels |= {row.key: row.level for row in plan.rows}
    if (key := form.get("key", "")) not in levels:
        raise Conflict("That row is no longer in the plan. Choose another.")
    period = parse_period(form.get("from", ""), form.get("to", ""))
    return TrackingMark(levels[key], key, period, form.get("tracking") == "broken")


def _render(campaign: Campaign, refusal: Refusal | None = None) -> str:
    plan = latest_plan(campaign).plan
    marks = campaign.settings.tracking_marks
    found = [
        days
        for days in plan.set_aside
        if not any(
            mark.is_broken and mark.key in ("", days.key) and mark.period.overlaps(days.period)
            for mark in marks
        )
    ]
    names = {"": "Every row"} | {row.key: row.name for row in plan.rows}
    return render_template(
        "history/tracking.html", campaign=campaign, found=found, marks=marks, names=names, refusal=refusal
    )
