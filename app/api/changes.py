"""A campaign's history of changes."""

from datetime import UTC, datetime
from typing import Self

from flask import abort
from msgspec import Struct

from app.api.access import caller
from app.api.operations import CAMPAIGN, Blueprint
from app.api.paging import Page, Paging, page_of
from app.campaigns.changes import undo
from app.store import changes as store
from app.store.campaigns import Campaign

blueprint = Blueprint("changes", "Who changed what, and undoing it.", f"{CAMPAIGN}/changes")


class Change(Struct):
    number: int
    kind: store.Kind
    summary: str
    author: str
    created_at: datetime
    is_undone: bool
    can_be_undone: bool

    @classmethod
    def of(cls, stored: store.Change) -> Self:
        return cls(
            stored.number,
            stored.kind,
            stored.summary,
            stored.author,
            stored.created_at.replace(tzinfo=UTC),
            stored.is_undone,
            stored.can_be_undone,
        )


@blueprint.operation("GET")
def list_changes(campaign: Campaign, query: Paging) -> Page[Change]:
    """List the changes, newest first"""
    return page_of(store.changes_of(campaign, **query.probe), query, Change.of)


@blueprint.operation("POST", "/<int:number>/undo")
def undo_change(campaign: Campaign, number: int) -> Change:
    """Undo an import, an entry, a deletion of results, a merge or typed budgets

    Undoing it again does nothing. If a later change built on it, the answer is 409.
    """
    change = store.find_change(campaign, number) or abort(404)
    undo(campaign, caller().author, change)
    return Change.of(change)
