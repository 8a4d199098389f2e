"""The plan page: the latest plan, a past one, and trying another budget."""

from dataclasses import replace
from decimal import Decimal

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.campaigns.applying import locked_amounts, mark_applied, preview_plan, with_locks
from app.campaigns.campaigns import fingerprint, update_campaign
from app.exports.formats import offered
from app.planner.calendar import overdue
from app.planner.checking import check_limit
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan, PlanRow
from app.records.settings import Bound, Limit, Settings
from app.store.campaigns import Campaign
from app.store.plans import StoredPlan, find_plan, latest_plan
from app.store.teams import Role
from app.web.access import load_campaign, signed_in_user
from app.web.fields import status_of
from app.web.templating import current_locale

blueprint = Blueprint("plans", __name__, url_prefix="/campaigns/<int:campaign_id>")
blueprint.add_app_template_global(offered, "offered_formats")


@blueprint.get("")
def latest(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    stored = latest_plan(campaign)
    return _render_latest(campaign, stored, stored.plan, _fields_of(campaign))


@blueprint.post("")
def adjust(campaign_id: int) -> ResponseReturnValue:
    """Show the plan under another budget and other locks, or save those."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    stored, typed = latest_plan(campaign), request.form.to_dict()
    try:
        settings = _adjusted(campaign.settings, stored.plan, typed)
        if "save" not in typed:
            plan = stored.plan if settings == campaign.settings else preview_plan(campaign, settings)
            return _render_latest(campaign, stored, plan, typed)
        changes = {"budget": settings.budget, "limits": settings.limits}
        update_campaign(campaign, signed_in_user().email, changes, typed.get("seen", ""))
    except Refusal as refusal:
        if isinstance(refusal, Conflict):
            typed["seen"] = fingerprint(campaign)
        # A preview is asked for at every keystroke, so a half-typed number is no failed request.
        status = status_of(refusal) if "save" in typed else 200
        return _render_latest(campaign, stored, stored.plan, typed, refusal), status
    flash("Saved. This is the new plan.")
    return redirect(url_for(".latest", campaign_id=campaign_id))


@blueprint.get("/plans/<int:plan_id>")
def show(campaign_id: int, plan_id: int) -> str:
    campaign = load_campaign(campaign_id)
    stored = find_plan(campaign, plan_id) or abort(404)
    return render_template("plans/past.html", campaign=campaign, stored=stored, plan=stored.plan)


@blueprint.post("/plans/<int:plan_id>/applied")
def set_applied(campaign_id: int, plan_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    stored = find_plan(campaign, plan_id) or abort(404)
    mark_applied(campaign, signed_in_user().email, stored, "undo" not in request.form)
    return redirect(url_for(".latest", campaign_id=campaign_id))


def _render_latest(
    campaign: Campaign, stored: StoredPlan, plan: Plan, typed: dict[str, str], refusal: Refusal | None = None
) -> str:
    return render_template(
        "plans/latest.html",
        campaign=campaign,
        stored=stored,
        plan=plan,
        typed=typed,
        refusal=refusal,
        is_preview=plan is not stored.plan,
        missing=overdue(plan.period, campaign.today()),
    )


def _fields_of(campaign: Campaign) -> dict[str, str]:
    numbers = {f"lock:{key}": amount for key, amount in locked_amounts(campaign.settings).items()}
    numbers["budget"] = campaign.settings.budget
    fields = {name: formats.typed(value, current_locale()) for name, value in numbers.items()}
    return fields | {"seen": fingerprint(campaign)}


def _adjusted(settings: Settings, plan: Plan, typed: dict[str, str]) -> Settings:
    rows = tuple(row for row in plan.rows if row.active)
    locks = {row.key: _lock(row, settings, typed) for row in rows if typed.get(f"lock:{row.key}", "").strip()}
    try:
        budget = formats.parse_number(typed.get("budget", ""), current_locale())
    except Refusal as refusal:
        raise Refusal(str(refusal), "budget") from None
    return with_locks(replace(settings, budget=budget), rows, locks)


def _lock(row: PlanRow, settings: Settings, typed: dict[str, str]) -> Decimal:
    field = f"lock:{row.key}"
    try:
        amount = formats.parse_number(typed[field], current_locale())
        check_limit(Limit(row.level, row.key, Bound.LOCK, amount), settings)
    except Refusal as refusal:
        raise Refusal(f"The lock for {row.name}: {refusal}", field) from None
    return amount
