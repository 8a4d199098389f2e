"""Approving a review's changes, or their reversal. That only stores an update, for a job to carry out."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal

from app.campaigns.connected.reviewing import planned_changes, why_stale
from app.records.errors import Conflict, Refusal
from app.records.sources import BudgetChange, Progress
from app.store.budget_updates import UNDER_WAY, BudgetUpdate, latest_update, updates_for_plan
from app.store.campaigns import Campaign, lock_campaign
from app.store.database import db, transaction
from app.store.plans import StoredPlan
from app.store.sources import sources_of


@transaction()
def approve(
    campaign: Campaign, author: str, stored: StoredPlan, last_update_id: int, seen: Mapping[str, Decimal]
) -> BudgetUpdate:
    """The last three are a `Review`'s, with only the approved changes in `seen`.

    Approving the same review again gives the same update.
    """
    if not seen:
        raise Refusal("Choose at least one change.", "changes")
    lock_campaign(campaign)
    if (last := latest_update(campaign)) and last.id != last_update_id:
        if last.plan_id == stored.id and not last.is_revert and seen == _befores(last):
            return last
        raise Conflict("Budgets have been set since this review. Review the plan again.")
    if reason := why_stale(campaign, stored):
        raise Conflict(reason)
    planned = {change.key: change for change in planned_changes(stored.plan, sources_of([campaign]))[0]}
    if seen.keys() - planned.keys():
        raise Conflict("One of those changes cannot be made from here any more. Review the plan again.")
    changes = (replace(planned[key], before=amount) for key, amount in seen.items())
    return _add_update(campaign, author, stored.id, changes)


def _befores(update: BudgetUpdate) -> dict[str, Decimal]:
    return {change.key: change.before for change in update.changes}


def can_revert(campaign: Campaign, update: BudgetUpdate) -> bool:
    return update is latest_update(campaign) and update.is_finished and bool(_way_back(update.plan_id))


@transaction()
def revert(campaign: Campaign, author: str, update: BudgetUpdate) -> BudgetUpdate:
    """Put back every budget that was changed for this update's plan. Asking again gives the same update."""
    lock_campaign(campaign)
    last = latest_update(campaign)
    if last and last is not update and last.is_revert and last.plan_id == update.plan_id:
        return last
    if not can_revert(campaign, update):
        raise Conflict("Only the latest budgets that were set can be put back.")
    return _add_update(campaign, author, update.plan_id, _way_back(update.plan_id), is_revert=True)


def _way_back(plan_id: int) -> list[BudgetChange]:
    """From the last amount that we set for the plan to the one from before the first."""
    back: dict[str, BudgetChange] = {}
    for update in updates_for_plan(plan_id):
        if not update.is_revert:
            for change in (each for each in update.changes if each.progress is not Progress.NOT_MADE):
                original = back[change.key].after if change.key in back else change.before
                back[change.key] = replace(change, before=change.after, after=original)
        elif update.is_finished and not update.problem:
            back.clear()
    return [replace(change, progress=Progress.NOT_MADE) for change in back.values()]


def _add_update(
    campaign: Campaign, author: str, plan_id: int, changes: Iterable[BudgetChange], is_revert: bool = False
) -> BudgetUpdate:
    if (last := latest_update(campaign)) and not last.is_finished:
        raise Conflict(UNDER_WAY)
    update = BudgetUpdate(campaign_id=campaign.id, plan_id=plan_id, author=author, is_revert=is_revert)
    update.changes = tuple(sorted(changes, key=lambda change: change.turn))
    db.session.add(update)
    return update
