"""The one way to change a campaign: under its lock, all or nothing, and ending in a new plan."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from app.ingest.capacity import check_capacity
from app.planner.calendar import first_planned_period
from app.planner.plans import make_plan
from app.records.arrays import Flags
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan
from app.records.results import Results
from app.records.settings import Settings
from app.store.campaigns import Campaign, lock_campaign
from app.store.changes import Change, Kind, add_change
from app.store.database import db, transaction
from app.store.plans import add_plan, previous_plan
from app.store.results import history_of, load_results
from app.store.saving import save_results
from app.store.undoing import change_in_the_way, undo_change


class Edit:
    """A change that is being made."""

    def __init__(self, campaign: Campaign, change: Change) -> None:
        self.campaign = campaign
        self.change = change
        self.is_void = False  # set where it turns out to change nothing, so that it leaves no trace

    @property
    def number(self) -> int | None:
        return None if self.is_void else self.change.number

    @cached_property
    def results(self) -> Results:
        """All of the campaign's ads and results, read on first use."""
        return load_results(self.campaign)

    def save(self, after: Results, reported: Flags | None = None) -> None:
        """Store `after` in place of `results`. `reported` marks the rows that the user stated."""
        check_capacity(after)
        self.results = save_results(self.change, self.results, after, reported)


@contextmanager
def changing(campaign: Campaign, author: str, kind: Kind, summary: str = "") -> Iterator[Edit]:
    """Commits when the block ends, together with the plan that follows from it."""
    with suppress(_Void), transaction():
        lock_campaign(campaign)
        edit = Edit(campaign, add_change(campaign, author, kind, summary))
        yield edit
        if edit.is_void:
            raise _Void
        add_plan(campaign, next_plan(campaign, edit.results, campaign.settings))


class _Void(Exception):
    """Rolls back a change that changes nothing."""


def next_plan(campaign: Campaign, results: Results, settings: Settings) -> Plan:
    first_period = first_planned_period(settings.cadence, campaign.today())
    return make_plan(history_of(campaign, results), settings, previous_plan(campaign), first_period)


def undo(campaign: Campaign, author: str, change: Change) -> None:
    """Put back the results and ads that a change replaced. Undoing it again does nothing."""
    with changing(campaign, author, Kind.UNDO, f"Undid “{change.summary}”") as edit:
        db.session.refresh(change)
        if change.is_undone:
            edit.is_void = True
        elif not change.can_be_undone:
            raise Refusal("Only typed, imported or deleted results can be undone.")
        elif other := change_in_the_way(change):
            raise Conflict(_why_not(change, other))
        else:
            undo_change(change)
            _check_restored(edit)


def _why_not(change: Change, other: Change) -> str:
    advice = "Undo that first." if other.can_be_undone else "Correct the results instead."
    if other.number > change.number:
        return f"A later change built on this one: “{other.summary}”. {advice}"
    return f"The results of “{other.summary}” are back, so those days would count twice. {advice}"


def _check_restored(edit: Edit) -> None:
    check_capacity(edit.results)
    cadence = edit.campaign.settings.cadence
    if not cadence.fits(edit.results.periods):
        kind = "numbered rounds" if cadence.is_dated else "days"
        raise Conflict(f"Those results are for {kind}. Set the campaign’s periods back to that first.")
