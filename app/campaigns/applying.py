"""What follows a plan: trying other settings on it, and marking it as applied."""

from dataclasses import replace
from decimal import Decimal

from app import formats
from app.campaigns.changes import next_plan
from app.planner.checking import check_settings
from app.records.plans import Plan, PlanRow
from app.records.settings import Bound, Limit, Settings
from app.store.campaigns import Campaign, lock_campaign
from app.store.changes import Kind, add_change
from app.store.database import db, utc_now
from app.store.plans import StoredPlan
from app.store.results import load_results


def preview_plan(campaign: Campaign, settings: Settings) -> Plan:
    """The plan that these settings would give. Nothing is stored."""
    check_settings(settings)
    return next_plan(campaign, load_results(campaign), settings)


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


def mark_applied(campaign: Campaign, author: str, stored: StoredPlan, applied: bool = True) -> None:
    lock_campaign(campaign)
    db.session.refresh(stored, ["applied_at"])
    if applied == (stored.applied_at is not None):
        db.session.rollback()
        return
    stored.applied_at = utc_now() if applied else None
    state = "applied" if applied else "not applied"
    add_change(
        campaign, author, Kind.APPLIED, f"Marked the plan for {formats.period(stored.period)} as {state}"
    )
    db.session.commit()
