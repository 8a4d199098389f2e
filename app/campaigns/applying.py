"""What follows a plan: trying other settings on it, and marking it as applied."""

from dataclasses import replace
from decimal import Decimal

from app import formats
from app.campaigns.planning import plan_with_fit
from app.planner.checking import check_amount, check_settings
from app.records.errors import Refusal
from app.records.plans import Plan, PlanRow
from app.records.settings import Bound, Limit, Settings
from app.store.campaigns import Campaign, advance_version, queue_for
from app.store.changes import Kind, add_change
from app.store.database import db, transaction, utc_now
from app.store.plans import StoredPlan, record_applied, take_back_applied
from app.store.results import load_history


def preview_plan(campaign: Campaign, settings: Settings) -> Plan:
    """The plan that these settings would give. Nothing is stored."""
    check_settings(settings)
    if settings.goal.is_money and settings.currency != campaign.settings.currency:
        raise Refusal("A preview cannot convert the results into another currency.", "currency")
    return plan_with_fit(campaign, load_history(campaign), settings)[0]


def locked_amounts(settings: Settings) -> dict[str, Decimal]:
    """By the row's key."""
    return {limit.key: limit.value for limit in settings.limits if _is_row_lock(limit)}


def with_locks(settings: Settings, rows: tuple[PlanRow, ...], amounts: dict[str, Decimal]) -> Settings:
    """The settings with just these of the plan's rows locked, and every other limit as it was."""
    levels = {row.key: row.level for row in rows}
    locks = {key: Limit(levels[key], key, Bound.LOCK, amount) for key, amount in amounts.items()}
    kept = [
        limit
        for limit in settings.limits
        if not (_is_row_lock(limit) and limit.key in levels) or limit == locks.get(limit.key)
    ]
    return replace(settings, limits=(*kept, *(lock for lock in locks.values() if lock not in kept)))


def _is_row_lock(limit: Limit) -> bool:
    return limit.bound is Bound.LOCK and not limit.is_share and bool(limit.key)


@transaction()
def mark_applied(
    campaign: Campaign,
    author: str,
    stored: StoredPlan,
    applied: bool = True,
    amounts: dict[str, Decimal] | None = None,
) -> None:
    """`amounts` has what was really set, by the row's key, where it differs from the plan."""
    if amounts and not applied:
        raise Refusal("A plan that is not applied has no applied amounts.", "amounts")
    _check_applied(stored.plan, amounts or {})
    queue_for(campaign)
    db.session.refresh(stored, ["applied_at", "applied_amounts"])
    was_applied, corrected = bool(stored.applied_at), stored.applied_amounts | (amounts or {})
    if applied == was_applied and not (applied and corrected != stored.applied_amounts):
        return
    advance_version(campaign)
    if applied:
        record_applied(stored, stored.applied_at or utc_now(), corrected)
    else:
        take_back_applied(stored)
    plan = f"the plan for {formats.period(stored.period)}"
    marked = f"Marked {plan} as {'applied' if applied else 'not applied'}"
    summary = f"Corrected the applied amounts of {plan}" if applied and was_applied else marked
    add_change(campaign, author, Kind.APPLIED, summary)


def _check_applied(plan: Plan, amounts: dict[str, Decimal]) -> None:
    names = {row.key: row.name for row in plan.rows}
    for key, amount in amounts.items():
        if key not in names:
            raise Refusal(f"The plan has no row with the key “{key[:100]}”.", "amounts")
        check_amount(amount, f"The amount for {names[key]}", f"amounts.{key}", plan.settings)
