"""Setting a plan's budgets on the platforms."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self

from flask import abort
from msgspec import Meta, Struct

from app.features.sources.service import reviewing
from app.features.sources.service.jobs import start_update
from app.features.sources.service.reviewing import review_plan
from app.http.allowances import count_remote_call
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import Id
from app.http.api.spelling import Amount, Input, recast
from app.http.api.wire import Page, Paging, page_of
from app.records.sources import Act, Progress
from app.store import sources as store
from app.store.campaigns import Campaign
from app.store.plans import find_plan

blueprint = Blueprint(
    "applying",
    "Setting budgets on the platforms, through connections that an owner has allowed to.",
    CAMPAIGN,
)

UPDATES = "/budget-updates"


class DailyBudgetChange(Struct):
    """In the ad account’s currency."""

    key: str
    name: str
    currency: str
    before: Decimal
    after: Decimal
    act: Annotated[Act, Meta(description="A paused budget counts as 0. For a single ad, both amounts are 0.")]
    progress: Annotated[Progress, Meta(description="`sent` means that the platform has not confirmed it.")]


class LeftOut(Struct):
    row_key: str
    name: str
    reason: str


class BudgetReview(Struct):
    plan_id: int
    last_update_id: int
    changes: list[DailyBudgetChange]
    left_out: Annotated[list[LeftOut], Meta(description="The plan’s changes that must be made by hand.")]
    net_change: Annotated[Decimal, Meta(description="To the daily total, in the campaign’s currency.")]


class Approval(Input):
    EXAMPLE: ClassVar = {"plan_id": 1, "last_update_id": 0, "changes": {"1-120210-": "50.00"}}

    plan_id: Id
    last_update_id: Annotated[int, Meta(description="The review’s. It tells a retry from a new approval.")]
    changes: Annotated[
        dict[str, Amount], Meta(description="The review’s `before`, by the `key` of each change to make.")
    ]


class BudgetUpdate(Struct):
    id: int
    plan_id: int
    is_revert: bool
    purpose: store.Purpose
    lasts_until: Annotated[datetime | None, Meta(description="When a month’s protection is put back.")]
    status: Literal["running", "done", "stopped"]
    problem: str | None
    changes: list[DailyBudgetChange]
    author: str
    created_at: datetime

    @classmethod
    def of(cls, update: store.BudgetUpdate) -> Self:
        status = "stopped" if update.problem else "done" if update.is_finished else "running"
        changes = [recast(change, DailyBudgetChange) for change in update.changes]
        return recast(update, cls, status=status, problem=update.problem or None, changes=changes)


def _update(campaign: Campaign, update_id: int) -> store.BudgetUpdate:
    update = store.find_update(update_id)
    return update if update and update.campaign_id == campaign.id else abort(404)


def _started(campaign: Campaign, update: store.BudgetUpdate) -> BudgetUpdate:
    start_update(update.id, campaign.team_id)
    return read_budget_update(campaign, update.id)


@blueprint.operation("GET", "/budget-review")
def review_budgets(campaign: Campaign) -> BudgetReview:
    """Compare the latest plan with the live budgets

    The answer is 400 if the plan is out of date, or a platform cannot be read.
    """
    count_remote_call()
    review = review_plan(campaign)
    return BudgetReview(
        review.stored.id,
        review.last_update_id,
        [recast(offer.change, DailyBudgetChange) for offer in review.offers],
        [LeftOut(row.key, row.name, reason) for row, reason in review.left_out],
        review.net_change,
    )


@blueprint.operation("POST", UPDATES, 202)
def apply_budgets(campaign: Campaign, body: Approval) -> BudgetUpdate:
    """Approve a review’s changes

    Read the update until its `status` is no longer `running`. Sending the same again gives the same update.
    """
    stored = find_plan(campaign, body.plan_id) or abort(404)
    update = reviewing.approve(campaign, caller().author, stored, body.last_update_id, body.changes)
    return _started(campaign, update)


@blueprint.operation("GET", UPDATES)
def list_budget_updates(campaign: Campaign, query: Paging) -> Page[BudgetUpdate]:
    """List the updates, newest first"""
    return page_of(store.updates_of(campaign, **query.probe), query, BudgetUpdate.of)


@blueprint.operation("GET", f"{UPDATES}/<int:update_id>")
def read_budget_update(campaign: Campaign, update_id: int) -> BudgetUpdate:
    """Read an update"""
    return BudgetUpdate.of(_update(campaign, update_id))


@blueprint.operation("POST", f"{UPDATES}/<int:update_id>/revert", 202)
def revert_budgets(campaign: Campaign, update_id: int) -> BudgetUpdate:
    """Put back what was changed for the latest update’s plan, or to protect the month"""
    return _started(campaign, reviewing.revert(campaign, caller().author, _update(campaign, update_id)))
