"""The one way to change a campaign: all or nothing, and ending in a new plan.

Changes to one campaign take turns. Each reads, works and plans in memory, and only then takes the
database's write lock, to check that the campaign is as it was read and to write.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from app.features.overview.service.summaries import summarise
from app.features.plans.service import draft_plan, issue_plan
from app.ingest.accounts import without_ads
from app.ingest.checks import check_capacity
from app.ingest.overlaps import clashes
from app.ingest.revisions import reverted, revisions
from app.records.arrays import Flags, Ints
from app.records.errors import Conflict, Refusal
from app.records.results import Results, shared_periods
from app.records.settings import Settings
from app.records.stages import with_tallies_placed
from app.store import ads as ad_store
from app.store import saving
from app.store.campaigns import (
    Campaign,
    Change,
    Kind,
    add_campaign,
    advance_version,
    later_changes_relying_on,
    new_change,
    queue_for,
)
from app.store.database import db, transaction
from app.store.imports import check_quota
from app.store.plans import save_summary
from app.store.results import Stored, load_reports, load_stored, replaced_after, replaced_in
from app.store.tables import RECORD_TABLES


class Edit:
    """A change that is being made. Set the campaign's attributes, or `save` results; write nothing else."""

    def __init__(self, campaign: Campaign, kind: Kind, summary: str) -> None:
        self.campaign, self.kind, self.summary = campaign, kind, summary
        self.number: int | None = None  # once it is stored. One that changes nothing leaves no trace
        self.report: saving.Report | None = None
        self.undone: tuple[Change, Ints] | None = None  # and the change that first wrote each row
        self.is_final = False  # set if no earlier change can be undone after it

    @cached_property
    def stored(self) -> Stored:
        return load_stored(self.campaign)

    @cached_property
    def results(self) -> Results:
        """All of the campaign's ads and results. New ads have their IDs once the change is stored."""
        return self.stored.results

    def save(self, after: Results, reported: Flags | None = None, *, restates: bool = True) -> None:
        """Put `after` in place of `results`. The other arguments are those of `saving.Report`."""
        check_capacity(after)
        self.results, self.report = after, None if reported is None else saving.Report(reported, restates)


@contextmanager
def changing(campaign: Campaign, author: str, kind: Kind, summary: str = "") -> Iterator[Edit]:
    """Stores the edit when the block ends, together with the plan that follows. The campaign may be new."""
    with transaction(), db.session.no_autoflush:
        if campaign.id:
            queue_for(campaign)
        edit, settings = Edit(campaign, kind, summary), campaign.settings
        yield edit
        _store(edit, author, settings)


def _store(edit: Edit, author: str, old_settings: Settings) -> None:
    campaign, before = edit.campaign, edit.stored.results
    change = new_change(campaign.version + 1, author, edit.kind, edit.summary)
    undone, writers = edit.undone or (None, None)
    reports = load_reports(campaign, without=undone.number if undone else 0)
    after = saving.numbered(edit.results, before)
    found = saving.difference(edit.stored, after, change, writers, edit.report, reports)
    if not (found or undone or not campaign.version or db.session.is_modified(campaign)):
        return
    check_quota(campaign.team_id, with_reserve=edit.kind not in (Kind.IMPORT, Kind.ENTRY))
    if change.is_reversible:
        change.repeats = found.repeats
        revised = revisions(before, after, old_settings, campaign.settings)
        change.revisions = replace(revised, rows=msgspec.to_builtins(found.records))
    edit.results, edit.number = found.results, change.number
    del edit.stored, before  # their memory is needed for planning
    placed = with_tallies_placed(edit.results, campaign.settings)
    history = reports.followed_by(found.reports).history(placed, campaign.settings)
    draft = draft_plan(campaign, history)
    summary = summarise(history, draft.stored.plan, campaign.settings)
    size = len(draft.stored.document) + len(msgspec.json.encode(change.revisions))
    saving.keep_ahead(campaign, change, found)

    # Others wait from here on.
    if not campaign.id:
        add_campaign(campaign)
    advance_version(campaign)
    change.campaign_id = campaign.id
    campaign.stored_bytes += size
    saving.write(campaign, change, found, undone)
    if edit.is_final:
        saving.forget_all_changes(campaign)
    issue_plan(campaign, draft)
    save_summary(campaign, summary)


def undo(campaign: Campaign, author: str, change: Change) -> bool:
    """Put back what a change replaced. False if it had been undone already."""
    with changing(campaign, author, Kind.UNDO, f"Undid “{change.summary}”") as edit:
        db.session.refresh(change)
        if change.is_undone:
            return False
        if not change.is_reversible:
            raise Refusal(
                "Only merges, and typed, imported or deleted results and budgets, can be undone; "
                "and not once the campaign’s amounts have been converted to another currency."
            )
        results, written_in = _before(campaign, change, edit.stored)
        results, campaign.settings = reverted(results, campaign.settings, change.revisions)
        edit.save(results)
        edit.undone = change, written_in
        if not (cadence := campaign.settings.cadence).fits(results.periods):
            kind = "numbered rounds" if cadence.is_dated else "days"
            raise Conflict(f"Those results are for {kind}. Set the campaign’s periods back to that first.")
    return True


def _before(campaign: Campaign, change: Change, stored: Stored) -> Stored:
    """The stored ads, rows and records, with the change's own put back."""
    by_id = {ad.id: ad for ad in stored.results.ads}
    by_id |= {
        ad.id: ad
        for ad in (*ad_store.load_ads(campaign.id, merged_in=change.number), *ad_store.ads_before(change))
    }
    ads = tuple(sorted(by_id.values(), key=lambda ad: ad.id or 0))
    stays = stored.written_in != change.number
    kept = stored.results.rows(stays).on_ads(ads)
    earlier, later = replaced_in(campaign, change.number, kept), replaced_after(campaign, change.number)
    kept, back = shared_periods(kept, earlier.results)

    in_the_way, _ = clashes(kept, kept.ad_index, back, back.ad_index)
    obstacles = {
        *stored.written_in[stays][in_the_way].tolist(),
        *later.over_it,
        *later_changes_relying_on(change),
    }
    if obstacles:
        raise Conflict(_why_not(change, db.session.get_one(Change, (campaign.id, max(obstacles)))))

    # An ad or an outcome that the change added stays if others have used it since.
    unused = ad_store.ads_added_in(change) - {ads[at].id for at in np.unique(kept.ad_index)} - later.ad_ids
    results = kept.plus(back)
    records = _earlier_records(results, change)
    earlier_outcomes = {outcome.number: outcome for outcome in records.pop("outcomes", results.outcomes)}
    outcomes = [
        outcome
        for outcome in results.outcomes
        if outcome.number in {*earlier_outcomes, *later.outcomes}
        or not np.isnan(results.column(outcome)).all()
    ]
    results = without_ads(replace(results.on_outcomes(outcomes), **records), unused).without_empty_periods()
    return Stored(results, np.r_[stored.written_in[stays], earlier.written_in])


def _earlier_records(results: Results, change: Change) -> dict[str, Any]:
    journals = change.revisions.rows.items()
    records = {name: RECORD_TABLES[name].reverted(getattr(results, name), pairs) for name, pairs in journals}
    for name, reverted_records in records.items():
        if reverted_records is None:
            raise Conflict(f"A later change has altered the same {name}. Undo that first.")
    return records


def _why_not(change: Change, other: Change) -> str:
    advice = "Undo that first." if other.can_be_undone else "Correct the results instead."
    if other.number > change.number:
        return f"A later change built on this one: “{other.summary}”. {advice}"
    return f"The results of “{other.summary}” are back, so those days would count twice. {advice}"
