"""Making a stored campaign's next plan, trying other settings on it, and marking it as applied."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
import numpy as np

from app import formats
from app.planner.calendar import first_planned_period
from app.planner.checking import check_amount, check_settings
from app.planner.estimates import Fitted, fit
from app.planner.observing import Observed, observe
from app.planner.phrases import exactly, listed
from app.planner.plans import plan_for
from app.planner.rows import subjects
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.messages import Text, say
from app.records.plans import Plan, PlanRow
from app.records.results import History
from app.records.settings import Bound, Limit, Settings
from app.store import plans as store
from app.store.campaigns import Campaign, advance_version, queue_for
from app.store.changes import Kind, add_change
from app.store.database import db, transaction, utc_now
from app.store.plans import StoredPlan, record_applied, take_back_applied
from app.store.results import load_history

APPLIED_PLANS = 30  # the engine judges demand by the last few weeks
NOTICEABLE = Decimal("0.05")  # of a row's amount


class Draft(NamedTuple):
    """A plan and its fit, packed but not yet stored."""

    stored: store.StoredPlan
    fit: bytes


def fitted_campaign(campaign: Campaign, history: History, settings: Settings) -> tuple[Observed, Fitted]:
    """Nothing is fitted again, unless the results or the way to count them differ from the latest plan's."""
    return _fitted(campaign, history, settings, store.previous_plan(campaign))


def plan_with_fit(campaign: Campaign, history: History, settings: Settings) -> tuple[Plan, Fitted]:
    previous, first_period = (
        store.previous_plan(campaign),
        first_planned_period(settings.cadence, campaign.today()),
    )
    observed, fitted = _fitted(campaign, history, settings, previous)
    return plan_for(history.results, observed, fitted, settings, previous, first_period), fitted


def draft_plan(campaign: Campaign, history: History) -> Draft:
    """Writes nothing. The plan counts as applied if it asks for nothing that has not been set."""
    plan, fitted = plan_with_fit(campaign, history, campaign.settings)
    earlier = store.last_applied_plan(campaign, plan.settings.unit)
    is_the_same = earlier and _asks_for_the_same(plan, earlier)
    if earlier and earlier.period == plan.period and not is_the_same:
        plan = replace(plan, alerts=(*_moves_to_take_back(plan, earlier), *plan.alerts))
    stored = store.packed(plan)
    if earlier and is_the_same:
        amounts = dict(zip(plan.amounts, earlier.applied_amounts.values(), strict=True))
        store.record_applied(stored, earlier.applied_at, amounts)
    return Draft(stored, _to_bytes(fitted))


def issue_plan(campaign: Campaign, draft: Draft) -> None:
    store.add_plan(campaign, draft.stored)
    store.save_fit(campaign, draft.fit)


def _fitted(
    campaign: Campaign, history: History, settings: Settings, previous: Plan | None
) -> tuple[Observed, Fitted]:
    applied = store.applied_amounts(campaign, settings.unit, latest=APPLIED_PLANS)
    observed = observe(history, settings, previous, applied)
    stored = store.stored_fit(campaign)
    return observed, fit(observed, settings, _from_bytes(stored) if stored else None)


def _asks_for_the_same(plan: Plan, earlier: store.StoredPlan) -> bool:
    """Rows keep their order when they are renamed, though not always their keys."""
    amounts = list(plan.amounts.values())
    if not amounts or plan.period.length != earlier.period.length:
        return False
    if amounts == list(earlier.applied_amounts.values()):
        return True
    return plan.period == earlier.period and amounts == list(earlier.plan.amounts.values())


def _moves_to_take_back(plan: Plan, earlier: store.StoredPlan) -> list[Text]:
    """Both plans start from the same amounts, so the first may have moved a row that now holds."""
    moved = [
        say("alert.row_at", name=row.name, amount=exactly(row.amount, plan.settings))
        for row in plan.rows
        if row.active
        and row.holds
        and abs(earlier.applied_amounts.get(row.key, row.amount) - row.amount) > NOTICEABLE * row.amount
    ]
    return [say("alert.take_back", rows=listed(moved, len(moved)))] if moved else []


def _to_bytes(fitted: Fitted) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(fitted, enc_hook=_from_numpy), 1)


def _from_bytes(stored: bytes) -> Fitted | None:
    """None for a fit that an earlier engine stored in another shape."""
    try:
        return msgspec.msgpack.decode(zlib.decompress(stored), type=Fitted, dec_hook=_to_numpy)
    except msgspec.ValidationError:
        return None


def _from_numpy(value: np.ndarray | np.generic) -> object:
    return (value.dtype.str, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value.item()


def _to_numpy(_: type, stored: Any) -> np.ndarray:
    dtype, shape, data = stored
    return np.frombuffer(data, dtype).reshape(shape)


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
