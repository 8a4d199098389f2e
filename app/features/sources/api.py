"""A campaign's sources, the team's connections, and setting budgets through them."""

from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, ClassVar, Literal, Self

from flask import abort
from msgspec import Meta, Struct

from app.features.sources.service import reviewing, sources
from app.features.sources.service.reviewing import review_plan
from app.features.sources.service.sources import trouble_with
from app.features.sources.service.syncing import start_sync
from app.features.sources.service.writing import start_update
from app.http.access import connection_in, source_in, update_in
from app.http.allowances import count_remote_call
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import Id
from app.http.api.spelling import Amount, Input, recast
from app.http.api.wire import Page, Paging, page_among, page_of
from app.records.errors import Refusal
from app.records.sources import Act, OpenQuestion, Platform, Progress
from app.store import sources as store
from app.store.campaigns import MAX_NAME_LENGTH, Campaign
from app.store.plans import find_plan
from app.store.teams import maker_of

blueprint = Blueprint("sources", "Where results are pulled from each morning.")

SOURCES = f"{CAMPAIGN}/sources"
SourceKind = StrEnum("SourceKind", ["url", *Platform])  # type: ignore[misc]


class Source(Struct):
    """Its address is never shown, since it may be all that it takes to read the file."""

    id: int
    kind: SourceKind
    name: str
    status: Literal["syncing", "ok", "failed"]
    outcome: Annotated[str, Meta(description="What the latest pull found, or why it failed.")]
    problem: Annotated[str | None, Meta(description="What needs attention, and what to do about it.")]
    question: OpenQuestion | None
    synced_at: Annotated[datetime | None, Meta(description="When a pull last succeeded.")]
    next_sync_at: datetime | None
    covers_until: date | None
    connection_id: int | None
    account_id: str | None
    conversion: str | None
    campaign_ids: tuple[str, ...]

    @classmethod
    def of(cls, source: store.Source) -> Self:
        selection = source.selection
        return recast(
            source,
            cls,
            kind=SourceKind(source.connection.platform if source.connection else "url"),
            status="syncing" if source.is_due else "failed" if source.remedy else "ok",
            problem=trouble_with(source) or None,
            next_sync_at=source.due_at,
            account_id=selection and selection.account.id,
            conversion=selection and selection.conversion,
            campaign_ids=selection.campaign_ids if selection else (),
        )


class NewSource(Input):
    """A `url` source takes `url` and perhaps `name`. A platform's takes `connection_id` and `account_id`."""

    EXAMPLE: ClassVar = {"kind": "url", "url": "https://example.com/results.csv", "name": "Weekly sheet"}

    kind: SourceKind
    url: str = ""
    name: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] = ""
    connection_id: Id | None = None
    account_id: str = ""
    conversion: Annotated[
        str, Meta(description="A key from the account’s `conversions`. The first by default.")
    ] = ""
    campaign_ids: Annotated[tuple[str, ...], Meta(description="The platform’s. None for all.")] = ()


class SourceAnswer(Input):
    EXAMPLE: ClassVar = {"answer": "0.92"}

    answer: Annotated[
        str, Meta(description="One of the question’s `choices`, or the rate of its `currency`.")
    ]


class Connection(Struct):
    id: int
    platform: Platform
    name: str
    is_stopped: bool
    can_apply: bool
    expires_at: datetime | None

    @classmethod
    def of(cls, each: store.Connection) -> Self:
        return recast(each, cls, name=each.label, can_apply=each.may_apply)


class ConnectedAccount(Struct):
    account_id: str
    name: str
    currency: str
    time_zone: str


class AccountChoices(Struct):
    campaigns: Annotated[dict[str, str], Meta(description="Names by the platform’s ID.")]
    conversions: Annotated[dict[str, str], Meta(description="Names by key.")]


def _connection(connection_id: int) -> store.Connection:
    """Load one of the team's connections, and count the call that is about to be made through it."""
    connection = connection_in(caller().team_id, connection_id)
    count_remote_call()
    return connection


@blueprint.operation("GET", SOURCES)
def list_sources(campaign: Campaign, query: Paging) -> Page[Source]:
    """List the sources, oldest first"""
    return page_among(store.sources_of([campaign]), query, Source.of)


@blueprint.operation("POST", SOURCES, 201)
def add_source(campaign: Campaign, body: NewSource) -> Source:
    """Add a source

    It is first pulled within a minute. Adding an ad account a second time changes its source.
    """
    if body.kind == "url":
        grantor = maker_of(caller())
        return Source.of(sources.add_address(campaign, caller().author, grantor, body.url, body.name))
    if body.connection_id is None:
        raise Refusal(
            "A platform’s source needs a connection. An owner makes one under Sources.", "connection_id"
        )
    connection = _connection(body.connection_id)
    if connection.platform != body.kind:
        raise Refusal(f"That connection’s platform is {connection.platform}.", "kind")
    selection = sources.choices_in(connection, body.account_id).select(body.conversion, body.campaign_ids)
    return Source.of(sources.choose_account(campaign, caller().author, connection, selection))


@blueprint.operation("GET", f"{SOURCES}/<int:source_id>")
def read_source(campaign: Campaign, source_id: int) -> Source:
    """Read a source"""
    return Source.of(source_in(campaign, source_id))


@blueprint.operation("DELETE", f"{SOURCES}/<int:source_id>", 204)
def remove_source(campaign: Campaign, source_id: int) -> None:
    """Remove a source. Its results stay"""
    sources.remove_source(source_in(campaign, source_id), caller().author)


@blueprint.operation("POST", f"{SOURCES}/<int:source_id>/sync", 202)
def sync_source(campaign: Campaign, source_id: int) -> Source:
    """Pull a source now

    Read the source until its `status` is no longer `syncing`.
    """
    source_in(campaign, source_id)
    count_remote_call()
    sources.ask_to_sync([source_id])
    start_sync(source_id, campaign.team_id)
    return read_source(campaign, source_id)


@blueprint.operation("POST", f"{SOURCES}/<int:source_id>/answer", 202)
def answer_source(campaign: Campaign, source_id: int, body: SourceAnswer) -> Source:
    """Answer a source’s `question`, and pull it again"""
    sources.answer_question(source_in(campaign, source_id), body.answer)
    return sync_source(campaign, source_id)


@blueprint.operation("GET", "/connections")
def list_connections(query: Paging) -> Page[Connection]:
    """List the team’s connections

    An owner makes them on the pages. Their tokens cannot be read.
    """
    return page_among(store.connections_of(caller().team_id), query, Connection.of)


@blueprint.operation("GET", "/connections/<int:connection_id>/accounts", stores=True)
def list_connected_accounts(connection_id: int, query: Paging) -> Page[ConnectedAccount]:
    """List the ad accounts that a connection can see

    It needs a key that can write, since these may be other clients’ too.
    """
    accounts = sources.accounts_in(_connection(connection_id))
    return page_among(accounts, query, lambda each: recast(each, ConnectedAccount, account_id=each.id))


@blueprint.operation("GET", "/connections/<int:connection_id>/accounts/<account_id>", stores=True)
def read_connected_account(connection_id: int, account_id: str) -> AccountChoices:
    """List the campaigns and conversions of an ad account"""
    return recast(sources.choices_in(_connection(connection_id), account_id), AccountChoices)


applying_api = Blueprint(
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


def _started(campaign: Campaign, update: store.BudgetUpdate) -> BudgetUpdate:
    start_update(update.id, campaign.team_id)
    return read_budget_update(campaign, update.id)


@applying_api.operation("GET", "/budget-review")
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


@applying_api.operation("POST", UPDATES, 202)
def apply_budgets(campaign: Campaign, body: Approval) -> BudgetUpdate:
    """Approve a review’s changes

    Read the update until its `status` is no longer `running`. Sending the same again gives the same update.
    """
    stored = find_plan(campaign, body.plan_id) or abort(404)
    update = reviewing.approve(campaign, caller().author, stored, body.last_update_id, body.changes)
    return _started(campaign, update)


@applying_api.operation("GET", UPDATES)
def list_budget_updates(campaign: Campaign, query: Paging) -> Page[BudgetUpdate]:
    """List the updates, newest first"""
    return page_of(store.updates_of(campaign, **query.probe), query, BudgetUpdate.of)


@applying_api.operation("GET", f"{UPDATES}/<int:update_id>")
def read_budget_update(campaign: Campaign, update_id: int) -> BudgetUpdate:
    """Read an update"""
    return BudgetUpdate.of(update_in(campaign, update_id))


@applying_api.operation("POST", f"{UPDATES}/<int:update_id>/revert", 202)
def revert_budgets(campaign: Campaign, update_id: int) -> BudgetUpdate:
    """Put back what was changed for the latest update’s plan, or to protect the month"""
    return _started(campaign, reviewing.revert(campaign, caller().author, update_in(campaign, update_id)))
