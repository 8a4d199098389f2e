"""The pacing page: spend against the budget, and the form that sets it."""

from datetime import date
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.analysis.pacing import PacingCurves
from app.campaigns.campaigns import fingerprint, update_campaign
from app.campaigns.pacing import pacing_of
from app.records.errors import Conflict, Refusal
from app.records.overview import Pacing
from app.records.plans import Plan
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.teams import Role
from app.web.access import load_campaign, signed_in_user
from app.web.charts import Spec, points
from app.web.fields import show_refusal
from app.web.pacing_form import PacingForm

blueprint = Blueprint("pacing", __name__, url_prefix="/campaigns/<int:campaign_id>/pacing")


@blueprint.get("")
def show(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    plan = latest_plan(campaign).plan
    return _render(campaign, plan, PacingForm.of(campaign, plan))


@blueprint.post("")
def save(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    plan = latest_plan(campaign).plan
    form, status = PacingForm.of(campaign, plan), 400
    if form.validate():
        try:
            change = update_campaign(campaign, signed_in_user().email, form.changes(), form.seen.data)
            flash("Budget saved. The plan is up to date." if change else "Nothing changed.")
            return redirect(url_for(".show", campaign_id=campaign_id))
        except Refusal as refusal:
            status = show_refusal(form, refusal)
            if isinstance(refusal, Conflict):
                form.seen.data = fingerprint(campaign)
    return _render(campaign, plan, form), status


def _render(campaign: Campaign, plan: Plan, form: PacingForm) -> str:
    page: dict[str, Any] = {}
    if paced := pacing_of(campaign, plan, request.args.get("month", type=date.fromisoformat)):
        pacing, curves = paced
        page = {"pacing": pacing, "curves": curves, "spec": _chart(pacing, curves, campaign.settings)}
    return render_template("pacing/show.html", campaign=campaign, plan=plan, form=form, date=date, **page)


def _chart(pacing: Pacing, curves: PacingCurves, settings: Settings) -> Spec:
    estimate, low, high = (points(column) for column in curves.projected.T)
    series: list[Spec] = [
        {"name": "Spent" if settings.goal.is_money else "Used", "values": points(curves.spent), "colour": 0},
        {"name": "At this rate", "values": estimate, "low": low, "high": high, "colour": 2, "dashed": True},
        {"name": "On pace", "values": points(curves.due), "colour": -1},
    ]
    if not (pacing.days_left and pacing.projected):
        del series[1]
    axis = {"format": "money", "currency": settings.currency} if settings.goal.is_money else {}
    return {
        "labels": [formats.day(date.fromordinal(day)) for day in curves.days.tolist()],
        "series": [each | {"plain": True} for each in series],
        "y": axis | {"min": 0},
    }
