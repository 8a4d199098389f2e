"""Saying what was set for a plan, row by row. Nothing here changes anything on a platform."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal

from app import formats
from app.features.campaigns.service.changes import changing
from app.planner.amounts import with_applied
from app.planner.checking import check_amount
from app.planner.rows import rows_at
from app.records.ads import BudgetHolder, Origin
from app.records.errors import Conflict, Refusal
from app.records.plans import Basis, Plan
from app.records.results import Results
from app.store.budgets import save_accounts_and_holders
from app.store.campaigns import Campaign, Kind, add_change, advance_version, queue_for
from app.store.database import db, transaction
from app.store.plans import StoredPlan, applied_plans_for, drop_summary, latest_plan, note_applied
from app.store.results import load_places

Ticks = Mapping[str, Decimal | None]  # by the row's key: what it was set to, or None to take that back


def mark_applied(
    campaign: Campaign,
    author: str,
    stored: StoredPlan,
    applied: bool = True,
    amounts: Mapping[str, Decimal] | None = None,
) -> bool:
    """Tick every row, or none. `amounts` has what was really set, where that differs from the plan."""
    if amounts and not applied:
        raise Refusal("A plan that is not applied has no applied amounts.", "amounts")
    if not applied:
        return tick(campaign, author, stored, dict.fromkeys(stored.applied_amounts))
    planned = {row.key: row.amount for row in stored.plan.changes}
    ticks = _holding(stored.plan) | planned | stored.applied_amounts | dict(amounts or {})
    return tick(campaign, author, stored, ticks)


def tick(campaign: Campaign, author: str, stored: StoredPlan, ticks: Ticks) -> bool:
    """Enter some rows in the record. Returns whether the plan was out of date, so that a new one was made."""
    _check(stored.plan, ticks)
    with transaction(), db.session.no_autoflush:
        return _tick(campaign, author, stored, ticks)


def _tick(campaign: Campaign, author: str, stored: StoredPlan, ticks: Ticks) -> bool:
    queue_for(campaign)
    db.session.refresh(stored, ["applied_at", "applied_amounts"])
    plan, latest, was = stored.plan, latest_plan(campaign), stored.applied_amounts
    if plan.settings.goal.is_money and plan.settings.currency != campaign.settings.currency:
        raise Conflict(f"That plan is in {plan.settings.currency}, and the campaign no longer is.")
    applied = {key: amount for key, amount in {**was, **ticks}.items() if amount is not None}
    if applied and all(applied.get(row.key, row.now) != row.now for row in plan.changes):
        applied = _holding(plan) | applied
    if applied == was:
        return latest is not stored
    differing = {key: applied.get(key) for key in was | applied if applied.get(key) != was.get(key)}
    summary = _noted(stored, applied)
    # A plan that took over a tick from an earlier one has started from it.
    copies = [each for each in applied_plans_for(campaign, plan.period) if each is not stored]
    taken_back = was.keys() - applied.keys() - stored.changed_from.keys()
    for copy in copies if taken_back else ():
        note_applied(copy, {key: each for key, each in copy.applied_amounts.items() if key not in taken_back})
    places, is_coming = load_places(campaign), plan.period.first >= latest.period.first
    holders = entered(places, plan, differing, is_coming=is_coming)
    is_outdated = latest is not stored
    save_set(
        campaign,
        author,
        summary,
        replace(places, holders=holders),
        is_outdated or bool(copies and taken_back),
    )
    return is_outdated


def save_set(campaign: Campaign, author: str, summary: str, places: Results, plans_again: bool) -> None:
    """Store the holders. The latest plan stays while its own changes are made, one by one."""
    if plans_again:
        with changing(campaign, author, Kind.APPLIED, summary) as edit:
            edit.save(replace(edit.results, holders=places.holders))
    else:
        advance_version(campaign)
        save_accounts_and_holders(campaign.id, places.accounts, places.holders)
        add_change(campaign, author, Kind.APPLIED, summary)
        drop_summary(campaign)  # the month's projection follows what is set


def entered(
    places: Results, plan: Plan, ticks: Ticks, origin: Origin = Origin.TICKED, is_coming: bool = True
) -> tuple[BudgetHolder, ...]:
    """The holders with these ticks. A budget that was read and stays as it is needs no new entry."""
    stays = {row.key: row.now for row in plan.rows if row.basis is Basis.BUDGET and row.holds}
    news = {key: amount for key, amount in ticks.items() if amount is None or amount != stays.get(key)}
    rows = rows_at(places.ads, plan.settings.level, places.holders)
    return with_applied(places, rows, plan.settings, plan.period, news, origin, is_coming)


def with_earlier_ticks(places: Results, plans: Iterable[tuple[Plan, Ticks]]) -> Results:
    """Team downloads of 1.0 and 2.0 have what was applied only beside their plans."""
    if not any(budget.planned_for for holder in places.holders for budget in holder.budgets):
        for plan, ticks in plans:
            places = replace(places, holders=entered(places, plan, ticks, is_coming=False))
    return places


def _holding(plan: Plan) -> dict[str, Decimal]:
    """Whoever has made all the changes has also left the other rows as they were."""
    changing_keys = {row.key for row in plan.changes}
    return {row.key: row.now for row in plan.rows if row.active and row.key not in changing_keys}


def _check(plan: Plan, ticks: Ticks) -> None:
    names = {row.key: row.name for row in plan.rows}
    for key, amount in ticks.items():
        if key not in names:
            raise Refusal(f"The plan has no row with the key “{key[:100]}”.", "amounts")
        if amount is not None:
            check_amount(amount, f"The amount for {names[key]}", f"amounts.{key}", plan.settings)


def _noted(stored: StoredPlan, applied: dict[str, Decimal]) -> str:
    """Notes the rows on the plan, and says for the history what that does."""
    plan, was_applied = f"the plan for {formats.period(stored.period)}", stored.applied_at
    note_applied(stored, applied)
    if was_applied and stored.applied_at:
        return f"Corrected the applied amounts of {plan}"
    if stored.applied_at or not stored.done:
        return f"Marked {plan} as {'applied' if stored.applied_at else 'not applied'}"
    return f"Marked {len(stored.done)} of {formats.count(stored.change_count, 'change')} in {plan} as made"
