"""Makes a stored campaign's next plan, and tries other settings and locks on it."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import msgspec

from app.planner.calendar import first_planned_period
from app.planner.estimates import Fitted, fit
from app.planner.observing import Observed, observe
from app.planner.plans import plan_from
from app.planner.rows import subjects
from app.planner.settings import check_outcome, check_settings
from app.records.ads import Level
from app.records.arrays import decode_array, encode_array
from app.records.errors import Refusal
from app.records.plans import Plan, PlanRow
from app.records.results import History
from app.records.settings import Bound, Limit, Settings
from app.store import plans as store
from app.store.campaigns import Campaign
from app.store.results import load_history


class Draft(NamedTuple):
    """A plan and its fit, packed but not yet stored."""

    stored: store.StoredPlan
    fit: bytes


def fitted_campaign(campaign: Campaign, history: History, settings: Settings) -> tuple[Observed, Fitted]:
    """Observe and fit. The latest plan's fit serves, unless the results or the way to count them differ."""
    observed, stored = observe(history, settings, store.previous_plan(campaign)), store.stored_fit(campaign)
    earlier = None
    if stored:
        with suppress(msgspec.ValidationError):  # an earlier engine stored it in another shape
            earlier = msgspec.msgpack.decode(zlib.decompress(stored), type=Fitted, dec_hook=decode_array)
    return observed, fit(observed, settings, earlier)


def _plan_with_fit(campaign: Campaign, history: History, settings: Settings) -> tuple[Plan, Fitted]:
    observed, fitted = fitted_campaign(campaign, history, settings)
    first_period = first_planned_period(settings.cadence, campaign.today())
    return plan_from(observed, settings, first_period, fitted), fitted


def draft_plan(campaign: Campaign, history: History) -> Draft:
    """Plan without writing. What was applied for the period stays so, unless the plan changes it again."""
    plan, fitted = _plan_with_fit(campaign, history, campaign.settings)
    stored = store.packed(plan)
    for earlier in store.applied_plans_for(campaign, plan.period)[:1] if campaign.id else ():
        holding = (row for row in plan.rows if row.key not in stored.changed_from)
        kept = {row.key: row.now for row in holding if earlier.applied_amounts.get(row.key) == row.now}
        store.note_applied(stored, kept, earlier.applied_at)
    return Draft(stored, zlib.compress(msgspec.msgpack.encode(fitted, enc_hook=encode_array), 1))


def issue_plan(campaign: Campaign, draft: Draft) -> None:
    store.add_plan(campaign, draft.stored)
    store.save_fit(campaign, draft.fit)


def preview_plan(campaign: Campaign, settings: Settings) -> Plan:
    """The plan that these settings would give. Nothing is stored."""
    check_settings(settings)
    if settings.goal.is_money and settings.currency != campaign.settings.currency:
        raise Refusal("A preview cannot convert the results into another currency.", "currency")
    history, stored = load_history(campaign), campaign.settings
    if settings.outcome and (settings.outcome, settings.goal) != (stored.outcome, stored.goal):
        check_outcome(history.results, settings)
    return _plan_with_fit(campaign, history, settings)[0]


def locked_amounts(settings: Settings, rows: Sequence[PlanRow]) -> dict[str, Decimal]:
    """The locked amounts, by the key that each row has now."""
    return {key: limit.value for limit, key in _row_locks(settings, rows).items()}


def with_locks(settings: Settings, rows: Sequence[PlanRow], amounts: dict[str, Decimal]) -> Settings:
    """The settings with just these of the plan's rows locked, and every other limit as it was."""
    levels, old = {row.key: row.level for row in rows}, _row_locks(settings, rows)
    changed = {limit for limit, key in old.items() if key in levels and amounts.get(key) != limit.value}
    still = {key for limit, key in old.items() if limit not in changed}
    new = [Limit(levels[key], key, Bound.LOCK, amount) for key, amount in amounts.items() if key not in still]
    return replace(settings, limits=(*(limit for limit in settings.limits if limit not in changed), *new))


def _row_locks(settings: Settings, rows: Sequence[PlanRow]) -> dict[Limit, str]:
    """Each lock with its row's key, which differs from its own if an ID or an account is now known."""
    locks = [each for each in settings.limits if each.bound is Bound.LOCK and each.key and not each.is_share]
    levels = {lock.level for lock in locks} - {Level.AD}
    known = {
        key: subject.key
        for level in levels
        for key, subject in subjects([row.ad for row in rows], level).items()
    }
    return {lock: known.get(lock.key, lock.key) for lock in locks}
