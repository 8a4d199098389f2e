"""What follows a plan: trying other settings on it, and marking it as applied."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from app import formats
from app.campaigns.planning import plan_with_fit
from app.planner.checking import check_amount, check_settings
from app.planner.observing.rows import subjects
from app.records.ads import Level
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


def locked_amounts(settings: Settings, rows: Sequence[PlanRow]) -> dict[str, Decimal]:
    """By the key that each row has now."""
    return {key: limit.value for limit, key in _row_locks(settings, rows).items()}


def with_locks(settings: Settings, rows: Sequence[PlanRow], amounts: dict[str, Decimal]) -> Settings:
    """The settings with just these of the plan's rows locked, and every other limit as it was."""
    levels, old = {row.key: row.level for row in rows}, _row_locks(settings, rows)
    changed = {limit for limit, key in old.items() if key in levels and amounts.get(key) != limit.value}
    still = {key for limit, key in old.items() if limit not in changed}
    new = [Limit(levels[key], key, Bound.LOCK, amount) for key, amount in amounts.items() if key not in still]
    return replace(settings, limits=(*(limit for limit in settings.limits if limit not in changed), *new))


def _row_locks(settings: Settings, rows: Sequence[PlanRow]) -> dict[Limit, str]:
    """Each with its row's key, which differs from its own if an ID or an account has since become known."""
    locks = [each for each in settings.limits if each.bound is Bound.LOCK and each.key and not each.is_share]
    levels = {lock.level for lock in locks} - {Level.AD}
    known = {
        key: subject.key
        for level in levels
        for key, subject in subjects([row.ad for row in rows], level).items()
    }
    return {lock: known.get(lock.key, lock.key) for lock in locks}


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
