"""A campaign's plans: the latest, past ones, a preview, and their files."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, ClassVar, Self

from flask import abort
from msgspec import Meta, Struct, field
from werkzeug import Response

from app.exports.formats import FORMATS, offered
from app.features.campaigns.api import MarkedDays, RowKey, SettingsChanges, ShownSettings
from app.features.plans import service
from app.http import downloads
from app.http.api.access import caller
from app.http.api.operations import CAMPAIGN, Blueprint
from app.http.api.wire import Amount, Input, Page, Paging, Span, page_of, recast
from app.records import plans as records
from app.records.ads import BudgetHolder, BudgetKind, Delivery, Level
from app.records.messages import code_of
from app.store import plans as store
from app.store.campaigns import Campaign
from app.wording import worded, words

blueprint = Blueprint("plans", "How to split the next period’s budget.", f"{CAMPAIGN}/plans")

FILE_KIND = {"name": "kind", "in": "path", "required": True, "schema": {"enum": list(FORMATS)}}
ACCOUNT = {
    "name": "account",
    "in": "query",
    "description": "The ID or name of the ad account that a bulk file is for, where there are several.",
    "schema": {"type": "string"},
}


class RowHolder(Struct):
    """The ad set or platform campaign on which the row’s budget is set."""

    level: Level
    name: str
    kind: BudgetKind
    delivery: Delivery
    budget: Annotated[Decimal | None, Meta(description="As it is set, in the ad account’s currency.")]
    budget_id: str

    @classmethod
    def of(cls, holder: BudgetHolder) -> Self:
        return cls(
            holder.level, holder.place.name, holder.kind, holder.delivery, holder.amount, holder.budget_id
        )


@dataclass(frozen=True)
class AdAdvice(records.AdAdvice):
    """Whether an ad should run, inside a row that holds several."""

    reason: str


@dataclass(frozen=True)
class PlanRow(records.PlanRow):
    """One ad, ad set, platform campaign or channel. `basis` says where `now` was taken from."""

    reason: str
    limit: str = ""
    ads: tuple[AdAdvice, ...] = ()
    holder: RowHolder | None = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Plan(records.Plan):
    """The rows’ amounts add up to the budget, unless `problem` says why not."""

    period: Span  # type: ignore[assignment]
    settings: ShownSettings
    headline: str
    rows: tuple[PlanRow, ...]
    problem: str = ""
    alerts: tuple[str, ...] = ()
    learned: tuple[str, ...] = ()
    pacing: str = ""
    recent_period: Span | None = None  # type: ignore[assignment]
    series_periods: tuple[Span, ...] = ()  # type: ignore[assignment]
    set_aside: tuple[MarkedDays, ...] = ()  # type: ignore[assignment]
    alert_codes: Annotated[
        tuple[str, ...], Meta(description="One for each alert. Empty in a plan of 1.0.")
    ] = ()

    @classmethod
    def of(cls, plan: records.Plan) -> Self:
        text = worded(plan)
        return recast(
            text,
            cls,
            period=Span.of(plan.period),
            settings=ShownSettings.of(plan.settings),
            rows=tuple(
                recast(row, PlanRow, holder=row.holder and RowHolder.of(row.holder)) for row in text.rows
            ),
            recent_period=plan.recent_period and Span.of(plan.recent_period),
            series_periods=tuple(map(Span.of, plan.series_periods)),
            set_aside=tuple(map(MarkedDays.of, plan.set_aside)),
            alert_codes=tuple(code_of(alert).removeprefix("alert.") for alert in plan.alerts),
        )


class ListedPlan(Struct):
    id: int
    change: Annotated[int, Meta(description="The number of the change that led to it.")]
    created_at: datetime
    applied_at: datetime | None
    period: Span
    headline: str


class NotInFile(Struct):
    """A row that a platform’s bulk file cannot set."""

    file: str
    account: str
    name: str
    reason: str


class IssuedPlan(ListedPlan):
    files: Annotated[list[str], Meta(description="The kinds of file that it can be downloaded as.")]
    left_out: list[NotInFile]
    applied_amounts: Annotated[dict[str, Decimal], Meta(description="What was really set, by the row’s key.")]
    plan: Plan

    @classmethod
    def of(cls, stored: store.StoredPlan) -> Self:
        formats = offered(stored.plan)
        left_out = [
            NotInFile(each.kind, file.account, *row)
            for each, bulk_files in formats.items()
            for file in bulk_files
            for row in file.left_out
        ]
        files = [each.kind for each in formats]
        return cls(*_listed_fields(stored), files, left_out, stored.applied_amounts, Plan.of(stored.plan))


class PlanChanges(Input):
    """`amounts` has what was really set, by the row’s key, where that differs from the plan."""

    EXAMPLE: ClassVar = {"applied": True}

    applied: bool
    amounts: dict[RowKey, Amount] = field(default_factory=dict)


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
    return Plan.of(service.preview_plan(campaign, replace(campaign.settings, **body.given())))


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
    """Mark a plan as applied or not, or correct the amounts that were applied"""
    stored = _load_plan(campaign, plan_id)
    amounts = {key: Decimal(amount) for key, amount in body.amounts.items()}
    service.mark_applied(campaign, caller().author, stored, body.applied, amounts)
    return IssuedPlan.of(stored)


@blueprint.operation("GET", "/<int:plan_id>/files/<kind>", parameters=[FILE_KIND, ACCOUNT])
def download_plan(campaign: Campaign, plan_id: int, kind: str) -> Response:
    """Download a plan for a spreadsheet or a platform’s bulk editor"""
    return downloads.plan_file(campaign, _load_plan(campaign, plan_id).plan, FORMATS.get(kind) or abort(404))


def _load_plan(campaign: Campaign, plan_id: int) -> store.StoredPlan:
    return store.find_plan(campaign, plan_id) or abort(404)


def _listed_fields(stored: store.StoredPlan) -> tuple[int, int, datetime, datetime | None, Span, str]:
    created_at = stored.created_at.replace(tzinfo=UTC)
    applied_at = stored.applied_at and stored.applied_at.replace(tzinfo=UTC)
    return stored.id, stored.issued_in, created_at, applied_at, Span.of(stored.period), words(stored.headline)
