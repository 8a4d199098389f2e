"""Notes how a change revised accounts, holders and settings, and takes that back.

Undoing is a three-way merge: what has been changed again since then stays as it is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from app.ingest.accounts import in_use
from app.ingest.holders import LAST_DAY, key_of, overlaid, within
from app.records.ads import AdAccount, Budget, BudgetHolder, Key, account_key
from app.records.changes import Revisions, differing
from app.records.results import Results
from app.records.settings import Settings

T = TypeVar("T", AdAccount, BudgetHolder, Settings)


def revisions(before: Results, after: Results, old: Settings, new: Settings) -> Revisions:
    holders = differing(before.holders, after.holders, _key)
    return Revisions(
        (old, new) if old != new else None,
        tuple(differing(before.accounts, after.accounts, _key)),
        tuple(_changed_days(was, now) if was and now else (was, now) for was, now in holders),
    )


def reverted(results: Results, settings: Settings, revised: Revisions) -> tuple[Results, Settings]:
    """Take the revisions back. `results` must already have the earlier ads and rows."""
    accounts = _revert(results.accounts, revised.accounts)
    holders = _revert(results.holders, revised.holders)
    earlier = _reverted_fields(settings, *revised.settings) if revised.settings else settings
    if results.has_money or settings.goal.is_money:  # the currency has come to mean something
        earlier = replace(earlier, currency=settings.currency)
    return in_use(replace(results, accounts=accounts, holders=holders)), earlier


def _key(record: Any) -> Key:
    return key_of(record) if isinstance(record, BudgetHolder) else account_key(record.place)


def _changed_days(old: BudgetHolder, new: BudgetHolder) -> tuple[BudgetHolder, BudgetHolder]:
    days, shares = _span(set(old.budgets) ^ set(new.budgets)), set(old.lost_shares) ^ set(new.lost_shares)

    def clipped(holder: BudgetHolder) -> BudgetHolder:
        lost = tuple(share for share in holder.lost_shares if share in shares)
        return replace(holder, budgets=within(holder.budgets, *days), lost_shares=lost)

    return clipped(old), clipped(new)


def _span(budgets: Iterable[Budget]) -> tuple[int, int]:
    days = [day for budget in budgets for day in (budget.first, budget.last)]
    return min(days, default=-1), max(days, default=-1)


def _revert(current: Sequence[T], pairs: Iterable[tuple[Any, Any]]) -> tuple[T, ...]:
    records: dict[Key, Any] = {_key(each): each for each in current}
    for before, after in pairs:
        if after and (now := records.get(key := _key(after))):
            if isinstance(after, BudgetHolder):
                records[key] = _reverted_holder(now, before, after)
            elif before:  # an account that was added stays, and goes only with its ads
                records[key] = _reverted_fields(now, before, after)
        elif before and not after:
            records.setdefault(_key(before), before)
    return tuple(filter(None, records.values()))


def _reverted_fields(now: T, before: T, after: T) -> T:
    untouched = (each.name for each in fields(now) if getattr(now, each.name) == getattr(after, each.name))
    return replace(now, **{name: getattr(before, name) for name in untouched})


def _reverted_holder(
    now: BudgetHolder, before: BudgetHolder | None, after: BudgetHolder
) -> BudgetHolder | None:
    if before is None and now == after:
        return None
    before = before or replace(after, budgets=(), lost_shares=())
    first, last = _span((*before.budgets, *after.budgets))
    budgets = now.budgets
    if within(budgets, first, last) == after.budgets:
        outside = *within(budgets, 0, first - 1), *within(budgets, last + 1, LAST_DAY)
        budgets = overlaid(outside, before.budgets)
    shares = dict(before.lost_shares) | dict(set(now.lost_shares) - set(after.lost_shares))
    earlier = _reverted_fields(now, before, after)
    return replace(earlier, budgets=budgets, lost_shares=tuple(sorted(shares.items())))
