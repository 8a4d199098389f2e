"""A campaign's plans: the latest, past ones, a preview, and their files."""

from dataclasses import replace
from typing import Annotated, ClassVar

from flask import abort
from msgspec import Meta, field
from werkzeug import Response

from app.exports import FORMATS
from app.features.budgets.service import mark_applied, tick
from app.features.plans import service
from app.http import downloads
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import IssuedPlan, ListedPlan, SettingsChanges
from app.http.api.spelling import Amount, Input, RowKey
from app.http.api.wire import Page, Paging, page_of
from app.records.errors import Refusal
from app.records.plans import Plan
from app.store import plans as store
from app.store.campaigns import Campaign

blueprint = Blueprint("plans", "How to split the next period’s budget.", f"{CAMPAIGN}/plans")

FILE_KIND = {"name": "kind", "in": "path", "required": True, "schema": {"enum": list(FORMATS)}}
ACCOUNT = {
    "name": "account",
    "in": "query",
    "description": "The ID or name of the ad account that a bulk file is for, where there are several.",
    "schema": {"type": "string"},
}


class PlanChanges(Input):
    """`amounts` has what was really set, by the row’s key, where that differs from the plan."""

    EXAMPLE: ClassVar = {"applied": True}

    applied: Annotated[bool | None, Meta(description="For all rows. Leave it out to name some.")] = None
    done: Annotated[tuple[RowKey, ...], Meta(description="Rows that were set as planned.")] = ()
    not_done: tuple[RowKey, ...] = ()
    amounts: dict[RowKey, Amount] = field(default_factory=dict)


@blueprint.operation("GET")
def list_plans(campaign: Campaign, query: Paging) -> Page[ListedPlan]:
    """List the plans, newest first"""
    found = store.plans_of(campaign, **query.probe)
    return page_of(found, query, ListedPlan.of)


@blueprint.operation("GET", "/latest")
def latest_plan(campaign: Campaign) -> IssuedPlan:
    """Read the latest plan

    It reflects every result and setting that has been stored.
    """
    return IssuedPlan.of(store.latest_plan(campaign))


@blueprint.operation("POST", "/preview", stores=False)
def preview_plan(campaign: Campaign, body: SettingsChanges) -> Plan:
    """See the plan that other settings would give

    Nothing is stored, so a key that can only read will do.
    """
    return service.preview_plan(campaign, replace(campaign.settings, **body))


@blueprint.operation("GET", "/file")
def download_plans(campaign: Campaign) -> Response:
    """Download every plan as one CSV file"""
    return downloads.plans_file(campaign)


@blueprint.operation("GET", "/<int:plan_id>")
def read_plan(campaign: Campaign, plan_id: int) -> IssuedPlan:
    """Read a plan as it was issued"""
    return IssuedPlan.of(_load_plan(campaign, plan_id))


@blueprint.operation("PATCH", "/<int:plan_id>")
def mark_plan(campaign: Campaign, plan_id: int, body: PlanChanges) -> IssuedPlan:
    """Mark a plan or some of its rows as applied or not, or correct the amounts that were applied"""
    stored = _load_plan(campaign, plan_id)
    if body.applied is not None and (body.done or body.not_done):
        raise Refusal("Give either `applied` for all rows, or `done` and `not_done` for some.", "applied")
    if body.applied is not None:
        mark_applied(campaign, caller().author, stored, body.applied, body.amounts)
    else:
        planned = stored.plan.amounts
        done = {key: planned.get(key) for key in body.done}
        tick(campaign, caller().author, stored, dict.fromkeys(body.not_done) | done | body.amounts)
    return IssuedPlan.of(stored)


@blueprint.operation("GET", "/<int:plan_id>/files/<kind>", parameters=[FILE_KIND, ACCOUNT])
def download_plan(campaign: Campaign, plan_id: int, kind: str) -> Response:
    """Download a plan for a spreadsheet or a platform’s bulk editor"""
    return downloads.plan_file(campaign, _load_plan(campaign, plan_id).plan, FORMATS.get(kind) or abort(404))


def _load_plan(campaign: Campaign, plan_id: int) -> store.StoredPlan:
    return store.find_plan(campaign, plan_id) or abort(404)
