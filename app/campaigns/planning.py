"""A stored campaign's next plan, from its history and what its earlier plans left behind."""

import zlib
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
import numpy as np

from app.planner.allocating.fitting import Fitted, fit
from app.planner.calendar import first_planned_period
from app.planner.observing.observe import Observed, observe
from app.planner.phrases import exactly, listed
from app.planner.plans import plan_for
from app.records.messages import Text, say
from app.records.plans import Plan
from app.records.results import History
from app.records.settings import Settings
from app.store import plans as store
from app.store.campaigns import Campaign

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
