"""The plan page: the latest plan, a past one, trying locks, and saying what was applied."""

from collections.abc import Container, Sequence
from decimal import Decimal
from functools import partial

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.exports.formats import FORMATS, SHORT_CSV, offered
from app.exports.plans import daily_budget
from app.features.budgets.service.amounts import mark_applied, tick
from app.features.campaigns.service.settings import update_campaign
from app.features.plans.service import locked_amounts, preview_plan, with_locks
from app.features.reports.service.track_record import track_record_of
from app.features.sources.service.reviewing import can_apply, update_for
from app.features.sources.service.sources import simulations_beside, source_troubles
from app.http import charts
from app.http.access import can_edit, load_campaign, signed_in_user
from app.http.downloads import plan_file, plans_file
from app.http.forms import status_of
from app.http.templating import current_locale, paged
from app.planner.calendar import overdue
from app.planner.settings import check_amount
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan, PlanRow
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.plans import StoredPlan, find_plan, latest_plan, plans_of
from app.store.sources import protections_of
from app.store.teams import Role

blueprint = Blueprint("plans", __name__, url_prefix="/campaigns/<int:campaign_id>")

FIRST_ROWS = 40  # of the changes, and of the rows that hold


@blueprint.get("")
def latest(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    stored = latest_plan(campaign)
    return _render_latest(campaign, stored, stored.plan, _fields_of(campaign, stored.plan))


@blueprint.post("")
def adjust(campaign_id: int) -> ResponseReturnValue:
    """Show the plan under other locks, or save those."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    stored, typed = latest_plan(campaign), request.form.to_dict()
    try:
        settings = _adjusted(campaign.settings, stored.plan, typed)
        if "save" not in typed:
            plan = stored.plan if settings == campaign.settings else preview_plan(campaign, settings)
            return _render_latest(campaign, stored, plan, typed)
        changes = {"limits": settings.limits}
        change = update_campaign(campaign, signed_in_user().email, changes, typed.get("seen", ""))
    except Refusal as refusal:
        if isinstance(refusal, Conflict):
            typed["seen"] = campaign.revision
        # A preview is asked for at every keystroke, so a half-typed number is no failed request.
        status = status_of(refusal) if "save" in typed else 200
        return _render_latest(campaign, stored, stored.plan, typed, refusal), status
    flash("Saved. This is the new plan." if change else "Nothing changed.")
    return redirect(url_for(".latest", campaign_id=campaign_id))


@blueprint.get("/plans")
def index(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    record, found = track_record_of(campaign), paged(partial(plans_of, campaign))
    return render_template("plans/index.html", campaign=campaign, record=record, found=found, charts=charts)


@blueprint.get("/plans/<int:plan_id>")
def show(campaign_id: int, plan_id: int) -> str:
    campaign = load_campaign(campaign_id)
    stored = find_plan(campaign, plan_id) or abort(404)
    return _render("plans/past.html", campaign, stored, stored.plan)


@blueprint.get("/plans/<int:plan_id>/figures")
def figures(campaign_id: int, plan_id: int) -> str:
    campaign = load_campaign(campaign_id)
    stored = find_plan(campaign, plan_id) or abort(404)
    return render_template("plans/figures.html", campaign=campaign, plan=stored.plan)


@blueprint.route("/plans/<int:plan_id>/applied", methods=["GET", "POST"])
def set_applied(campaign_id: int, plan_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    stored = find_plan(campaign, plan_id) or abort(404)
    if request.method != "POST":
        return _render_applied(campaign, stored)
    try:
        author, ticks = signed_in_user().email, _ticks(stored.plan)
        if ticks or "only_ticked" in request.form:
            is_outdated = tick(campaign, author, stored, ticks)
        else:
            is_outdated = mark_applied(campaign, author, stored, "undo" not in request.form)
    except Refusal as refusal:
        return _render_applied(campaign, stored, refusal), status_of(refusal)
    if is_outdated:
        flash("Noted, but a newer plan had been made since. This is what is left to change now.")
    return redirect(url_for(".latest", campaign_id=campaign_id))


@blueprint.get("/download/plan/<int:plan_id>/<kind>")
def download(campaign_id: int, plan_id: int, kind: str) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id)
    stored = find_plan(campaign, plan_id) or abort(404)
    try:
        return plan_file(
            campaign, stored.plan, (FORMATS | {SHORT_CSV.kind: SHORT_CSV}).get(kind) or abort(404)
        )
    except Refusal as refusal:
        flash(str(refusal), "error")
        return redirect(url_for(".latest", campaign_id=campaign.id))


@blueprint.get("/download/plans")
def download_all(campaign_id: int) -> ResponseReturnValue:
    return plans_file(load_campaign(campaign_id))


def _ticks(plan: Plan) -> dict[str, Decimal | None]:
    """The amounts that were typed, and the changes that were ticked or unticked."""
    ticked = set(request.form.getlist("done"))
    ticks: dict[str, Decimal | None] = {row.key: row.amount for row in plan.changes if row.key in ticked}
    ticks |= {row.key: None for row in plan.changes if row.key in request.form.getlist("not_done")}
    typed = (row for row in plan.rows if f"amount:{row.key}" in request.form)
    return ticks | {row.key: _typed_amount("amount", row, plan.settings) for row in typed}


def _render(template: str, campaign: Campaign, stored: StoredPlan, plan: Plan, **more: object) -> str:
    is_issued = plan is stored.plan  # a preview cannot be downloaded or applied
    return render_template(
        template,
        campaign=campaign,
        stored=stored,
        plan=plan,
        applied=plan.amounts | stored.applied_amounts if is_issued and stored.applied_at else None,
        formats=offered(plan) if is_issued else {},
        charts=charts,
        daily_budget=daily_budget,
        rows_to_show=partial(_rows_to_show, locked_amounts(plan.settings, plan.rows)),
        **more,
    )


def _rows_to_show(locks: Container[str], rows: Sequence[PlanRow]) -> set[str]:
    """Their keys. A row with a lock is always there, as the form would otherwise lift it."""
    most = len(rows) if "all" in request.args else FIRST_ROWS
    return {
        row.key
        for at, row in enumerate(rows)
        if at < most or row.key in locks or request.form.get(f"lock:{row.key}")
    }


def _render_latest(
    campaign: Campaign, stored: StoredPlan, plan: Plan, typed: dict[str, str], refusal: Refusal | None = None
) -> str:
    return _render(
        "plans/latest.html",
        campaign,
        stored,
        plan,
        typed=typed if can_edit(campaign) else {},
        refusal=refusal,
        is_preview=plan is not stored.plan,
        missing=overdue(plan.period, campaign.today()),
        simulations=simulations_beside(campaign, plan),
        source_troubles=source_troubles([campaign]).get(campaign.id, []),
        can_apply=can_apply(campaign, stored),
        update=update_for(campaign, stored),
        protections=protections_of([campaign]),
    )


def _render_applied(campaign: Campaign, stored: StoredPlan, refusal: Refusal | None = None) -> str:
    amounts = stored.plan.amounts | (stored.changed_from if stored.done else {}) | stored.applied_amounts
    state = {"amounts": amounts, "typed": request.form, "refusal": refusal}
    return render_template("plans/applied.html", campaign=campaign, plan=stored.plan, **state)


def _fields_of(campaign: Campaign, plan: Plan) -> dict[str, str]:
    locks = locked_amounts(campaign.settings, plan.rows)
    numbers = {f"lock:{key}": amount for key, amount in locks.items()}
    fields = {name: formats.typed(value, current_locale()) for name, value in numbers.items()}
    return fields | {"seen": campaign.revision}


def _adjusted(settings: Settings, plan: Plan, typed: dict[str, str]) -> Settings:
    rows = tuple(row for row in plan.rows if row.active)
    locked = (row for row in rows if typed.get(f"lock:{row.key}", "").strip())
    locks = {row.key: _typed_amount("lock", row, settings) for row in locked}
    return with_locks(settings, rows, locks)


def _typed_amount(kind: str, row: PlanRow, settings: Settings) -> Decimal:
    field = f"{kind}:{row.key}"
    try:
        amount = formats.parse_number(request.form[field], current_locale())
        check_amount(amount, "It", field, settings)
    except Refusal as refusal:
        raise Refusal(f"The {kind} for {row.name}: {refusal}", field) from None
    return amount
