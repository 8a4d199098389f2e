"""A campaign's plans: the latest, past ones, a preview, and their files."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Self

from flask import abort
from msgspec import Meta, Struct
from werkzeug import Response

from app.api.access import caller
from app.api.operations import CAMPAIGN, Blueprint
from app.api.paging import Page, Paging, page_of
from app.api.settings import SettingsChanges
from app.api.wire import Input, Span, recast
from app.campaigns import applying
from app.exports.formats import FORMATS, offered
from app.records import plans as records
from app.store import plans as store
from app.store.campaigns import Campaign
from app.web import downloads

blueprint = Blueprint("plans", "How to split the next period’s budget.", f"{CAMPAIGN}/plans")

FILE_KIND = {"name": "kind", "in": "path", "required": True, "schema": {"enum": list(FORMATS)}}


@dataclass(frozen=True)
class Plan(records.Plan):
    """The rows’ amounts add up to the budget, unless `problem` says why not."""

    period: Span  # type: ignore[assignment]

    @classmethod
    def of(cls, plan: records.Plan) -> Self:
        return recast(plan, cls, period=Span.of(plan.period))


class ListedPlan(Struct):
    id: int
    change: Annotated[int, Meta(description="The number of the change that led to it.")]
    created_at: datetime
    applied_at: datetime | None
    period: Span
    headline: str


class IssuedPlan(ListedPlan):
    files: Annotated[list[str], Meta(description="The kinds of file that it can be downloaded as.")]
    plan: Plan

    @classmethod
    def of(cls, stored: store.StoredPlan) -> Self:
        files = [each.kind for each in offered(stored.plan)]
        return cls(*_listed_fields(stored), files, Plan.of(stored.plan))


class PlanChanges(Input):
    EXAMPLE: ClassVar = {"applied": True}

    applied: bool


@blueprint.operation("GET")
def list_plans(campaign: Campaign, query: Paging) -> Page[ListedPlan]:
    """List the plans, newest first"""
    found = store.plans_of(campaign, **query.probe)
    return page_of(found, query, lambda stored: ListedPlan(*_listed_fields(stored)))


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
    return Plan.of(applying.preview_plan(campaign, replace(campaign.settings, **body.given())))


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
    """Mark a plan as applied, or as not applied"""
    stored = _load_plan(campaign, plan_id)
    applying.mark_applied(campaign, caller().author, stored, body.applied)
    return IssuedPlan.of(stored)


@blueprint.operation("GET", "/<int:plan_id>/files/<kind>", parameters=[FILE_KIND])
def download_plan(campaign: Campaign, plan_id: int, kind: str) -> Response:
    """Download a plan for a spreadsheet or a platform’s bulk editor"""
    return downloads.plan_file(campaign, _load_plan(campaign, plan_id).plan, FORMATS.get(kind) or abort(404))


def _load_plan(campaign: Campaign, plan_id: int) -> store.StoredPlan:
    return store.find_plan(campaign, plan_id) or abort(404)


def _listed_fields(stored: store.StoredPlan) -> tuple[int, int, datetime, datetime | None, Span, str]:
    created_at = stored.created_at.replace(tzinfo=UTC)
    applied_at = stored.applied_at and stored.applied_at.replace(tzinfo=UTC)
    return stored.id, stored.issued_in, created_at, applied_at, Span.of(stored.period), stored.headline
