"""The plan page: the latest plan, a past one, trying locks, and saying what was applied."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial

from flask import abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.exports import FORMATS, SHORT_CSV, offered
from app.exports.plans import daily_budget
from app.features.budgets.service import mark_applied, tick
from app.features.campaigns.service import update_campaign
from app.features.plans.service import locked_amounts, preview_plan, with_locks
from app.features.reports.service import track_record_of
from app.features.sources.service.reviewing import can_apply, update_for
from app.features.sources.service.sources import simulations_beside, source_troubles
from app.http.access import CampaignPages, can_edit, signed_in_user
from app.http.downloads import plan_file, plans_file
from app.http.forms import Form, done, refusal_flashed
from app.http.templating import current_locale, paged
from app.planner.calendar import overdue
from app.planner.settings import check_amount
from app.records.errors import Conflict, Refusal, blaming
from app.records.plans import Plan, PlanRow
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.plans import StoredPlan, find_plan, latest_plan, plans_of
from app.store.sources import protections_of
from app.store.teams import Role

blueprint = CampaignPages("plans")

FIRST_ROWS = 40  # of the changes, and of the rows that hold


@blueprint.get("")
def latest(campaign: Campaign) -> str:
    stored = latest_plan(campaign)
    locks = locked_amounts(campaign.settings, stored.plan.rows)
    typed = {f"lock:{key}": formats.typed(amount, current_locale()) for key, amount in locks.items()}
    return _render_latest(campaign, stored, stored.plan, typed | {"seen": campaign.revision})


@blueprint.post("")
def adjust(campaign: Campaign) -> ResponseReturnValue:
    """Show the plan under other locks, or save those."""
    form, stored = Form(), latest_plan(campaign)
    typed = form.sent.to_dict()
    plan, rows = stored.plan, [row for row in stored.plan.rows if row.active]
    with form.handling(in_place=True):
        locked = (row for row in rows if form.read_text(f"lock:{row.key}").strip())
        locks = _typed_amounts(form, "lock", locked, campaign.settings)
        settings = with_locks(campaign.settings, rows, locks)
        if form.has("save"):
            changes = {"limits": settings.limits}
            change = update_campaign(campaign, signed_in_user().email, changes, form.read_text("seen"))
            return done(url_for(".latest"), "Saved. This is the new plan.", changed=change)
        if settings != campaign.settings:
            plan = preview_plan(campaign, settings)
    if isinstance(form.refusal, Conflict):
        typed["seen"] = campaign.revision
    # A preview is asked for at every keystroke, so a half-typed number is no failed request.
    status = form.http_status if form.has("save") else 200
    return _render_latest(campaign, stored, plan, typed, form.refusal), status


@blueprint.get("/plans")
def index(campaign: Campaign) -> str:
    record, found = track_record_of(campaign), paged(partial(plans_of, campaign))
    return render_template("plans/index.html", campaign=campaign, record=record, found=found)


@blueprint.get("/plans/<int:plan_id>")
def show(campaign: Campaign, plan_id: int) -> str:
    stored = find_plan(campaign, plan_id) or abort(404)
    return _render("plans/past.html", campaign, stored, stored.plan, {})


@blueprint.get("/plans/<int:plan_id>/figures")
def figures(campaign: Campaign, plan_id: int) -> str:
    stored = find_plan(campaign, plan_id) or abort(404)
    return render_template("plans/figures.html", campaign=campaign, plan=stored.plan)


@blueprint.route("/plans/<int:plan_id>/applied", Role.EDITOR, methods=["GET", "POST"])
def set_applied(campaign: Campaign, plan_id: int) -> ResponseReturnValue:
    stored = find_plan(campaign, plan_id) or abort(404)
    plan, form = stored.plan, Form()
    if form.is_submitted():
        with form.handling(in_place=True):
            author, ticks = signed_in_user().email, _ticks(form, plan)
            if ticks or form.has("only_ticked"):
                is_outdated = tick(campaign, author, stored, ticks)
            else:
                is_outdated = mark_applied(campaign, author, stored, not form.has("undo"))
            if is_outdated:
                flash("Noted, but a newer plan had been made since. This is what is left to change now.")
            return redirect(url_for(".latest"))
    amounts = plan.amounts | (stored.changed_from if stored.done else {}) | stored.applied_amounts
    return form.page("plans/applied.html", campaign=campaign, plan=plan, amounts=amounts)


@blueprint.get("/download/plan/<int:plan_id>/<kind>")
def download(campaign: Campaign, plan_id: int, kind: str) -> ResponseReturnValue:
    stored = find_plan(campaign, plan_id) or abort(404)
    wanted = SHORT_CSV if kind == SHORT_CSV.kind else FORMATS.get(kind) or abort(404)
    with refusal_flashed():
        return plan_file(campaign, stored.plan, wanted)
    return redirect(url_for(".latest"))


@blueprint.get("/download/plans")
def download_all(campaign: Campaign) -> ResponseReturnValue:
    return plans_file(campaign)


def _ticks(form: Form, plan: Plan) -> dict[str, Decimal | None]:
    """The amounts that were typed, and the changes that were ticked or unticked."""
    ticked, unticked = set(form.read_list("done")), set(form.read_list("not_done"))
    ticks: dict[str, Decimal | None] = {row.key: row.amount for row in plan.changes if row.key in ticked}
    ticks |= {row.key: None for row in plan.changes if row.key in unticked}
    typed = (row for row in plan.rows if form.has(f"amount:{row.key}"))
    return ticks | _typed_amounts(form, "amount", typed, plan.settings)


def _typed_amounts(form: Form, kind: str, rows: Iterable[PlanRow], settings: Settings) -> dict[str, Decimal]:
    """What was typed as each of these rows' lock or amount, by the row's key."""
    amounts = {}
    for row in rows:
        with blaming(field := f"{kind}:{row.key}", f"The {kind} for {row.name}"):
            amounts[row.key] = formats.parse_number(form.read_text(field), current_locale())
            check_amount(amounts[row.key], "It", field, settings)
    return amounts


def _render(
    template: str,
    campaign: Campaign,
    stored: StoredPlan,
    plan: Plan,
    typed: Mapping[str, str],
    **more: object,
) -> str:
    is_issued = plan is stored.plan  # a preview cannot be downloaded or applied

    def rows_to_show(rows: Sequence[PlanRow]) -> set[str]:
        """Return the keys of the first rows, and of all locked ones, whose locks must be sent back."""
        first = rows if "all" in request.args else rows[:FIRST_ROWS]
        locked = [row for row in rows if typed.get(f"lock:{row.key}")]
        return {row.key for row in (*first, *locked)}

    return render_template(
        template,
        campaign=campaign,
        stored=stored,
        plan=plan,
        applied=is_issued and stored.applied_at,
        formats=offered(plan) if is_issued else {},
        daily_budget=daily_budget,
        rows_to_show=rows_to_show,
        typed=typed,
        **more,
    )


def _render_latest(
    campaign: Campaign, stored: StoredPlan, plan: Plan, typed: dict[str, str], refusal: Refusal | None = None
) -> str:
    return _render(
        "plans/latest.html",
        campaign,
        stored,
        plan,
        typed if can_edit(campaign) else {},
        refusal=refusal,
        is_preview=plan is not stored.plan,
        missing=overdue(plan.period, campaign.today()),
        simulations=simulations_beside(campaign, plan),
        source_troubles=source_troubles([campaign]).get(campaign.id, []),
        can_apply=can_apply(campaign, stored),
        update=update_for(campaign, stored),
        protections=protections_of([campaign]),
    )
