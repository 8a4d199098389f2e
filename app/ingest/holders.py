"""Updates the stored budget holders from a report, keeps them with their ads, and undoes such updates."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from itertools import groupby
from operator import attrgetter, eq
from typing import Any, TypeVar

from app.records.ads import (
    NAMES_AND_IDS,
    Ad,
    AdAccount,
    Budget,
    BudgetHolder,
    BudgetKind,
    Delivery,
    Key,
    Level,
    account_key,
    accounts_of,
    holders_of,
    identity,
    place_of,
)
from app.records.changes import Revisions, differing
from app.records.errors import Refusal
from app.records.results import Results
from app.records.settings import Settings

T = TypeVar("T", AdAccount, BudgetHolder, Settings)
_LAST_DAY = 2**31
_ROUNDING = Decimal("0.005")  # of an amount that went to another currency and back
_all_but_days = attrgetter("amount", "origin", "planned_for", "before")
_KEPT_UNLESS_GIVEN = ("budget_id", "budget_name", "bidding", "minimum")
_LEVELS = list(NAMES_AND_IDS)  # finest first
Currency = tuple[str, Decimal | None]  # a code, and what a unit is worth in the campaign's if that differs


@dataclass(frozen=True)
class ImportedAmount:
    """A budget's amount before and after an import, in its ad account's currency."""

    name: str = field(compare=False)  # its holder's. The holders that share a budget have equal changes
    before: Decimal | None
    after: Decimal | None
    title: str
    currency: str


def key_of(holder: BudgetHolder) -> Key:
    return (holder.unit, holder.row_key) if holder.row_key else (holder.level, *identity(holder.place))


def holder_above(ad: Ad, level: Level) -> BudgetHolder:
    """Make a blank holder for the ad, or for its parent at this level."""
    if level not in _LEVELS:
        raise Refusal("A budget is set on an ad, a group or a campaign.", "level")
    if not (place := place_of(ad, level)).name:
        raise Refusal(f"“{ad.name}” is in no {level} that could hold its budget.", "level")
    return BudgetHolder(level, place)


def following(
    holders: Sequence[BudgetHolder], before: Sequence[Ad], after: Sequence[Ad]
) -> list[BudgetHolder]:
    """Move the holders as each ad becomes its counterpart in `after`. A holder moves if all its ads do."""
    if not holders or all(map(eq, before, after)):
        return list(holders)
    stays: set[int] = set()
    moves: dict[int, Ad] = {}
    for old, new, holder in zip(before, after, holders_of(before, holders), strict=False):
        if holder and id(holder) not in stays:
            if (place := place_of(new, holder.level)) == place_of(old, holder.level):
                stays.add(id(holder))
            elif place.name:
                moves[id(holder)] = place
    moving = moves.keys() - stays
    moved = [replace(each, place=moves[id(each)]) for each in holders if id(each) in moving]
    return (
        one_of_each([*moved, *(each for each in holders if id(each) not in moving)]) if moved else [*holders]
    )


def one_of_each(holders: Iterable[BudgetHolder]) -> list[BudgetHolder]:
    """Unite the holders that have the same key. Where they disagree, the one with the later amount wins."""
    united: dict[Key, BudgetHolder] = {}
    for holder in holders:
        if twin := united.get(key := key_of(holder)):
            older, newer = sorted((twin, holder), key=_latest_amount)
            holder = updated_holder(older, newer)
        united[key] = holder
    return list(united.values())


def _latest_amount(holder: BudgetHolder) -> tuple[int, Decimal]:
    return (holder.budgets[-1].last, holder.budgets[-1].amount) if holder.budgets else (-1, Decimal(0))


def laid_over(
    stored: Sequence[BudgetHolder], incoming: Sequence[BudgetHolder], ads: Sequence[Ad], is_newer: bool = True
) -> list[BudgetHolder]:
    """Lay a report's holders over the stored ones. `ads` are the report's, under their stored names."""
    if not incoming:
        return list(stored)
    beaten = set()
    for old, new in zip(holders_of(ads, stored), holders_of(ads, incoming), strict=True):
        if old and new and old.level is not new.level:
            loser, winner = (old, new) if is_newer and _displaces(new, old) else (new, old)
            # An ad belongs to its nearest holder, so a finer one must go for a coarser one to count.
            if _LEVELS.index(loser.level) < _LEVELS.index(winner.level):
                beaten.add(id(loser))
    holders = {id(holder): holder for holder in stored if id(holder) not in beaten}
    for level in _LEVELS:
        told = [holder for holder in incoming if holder.level is level and id(holder) not in beaten]
        known = [holder for holder in stored if holder.level is level and id(holder) in holders]
        for new, old in zip(told, holders_of([holder.place for holder in told], known), strict=True):
            holders[id(old or new)] = updated_holder(holders[id(old)], new, is_newer) if old else new
    return list(holders.values())


def _displaces(new: BudgetHolder, old: BudgetHolder) -> bool:
    """Whether a budget has moved to the new holder's level.

    A report without budgets guesses the group where it can, so its guess counts only if it is coarser.
    """
    return _is_certain(new) or (not _is_certain(old) and _LEVELS.index(new.level) > _LEVELS.index(old.level))


def _is_certain(holder: BudgetHolder) -> bool:
    return bool(holder.budgets) or holder.kind not in (BudgetKind.UNKNOWN, BudgetKind.ELSEWHERE)


def updated_holder(old: BudgetHolder, new: BudgetHolder, is_newer: bool = True) -> BudgetHolder:
    """Update a holder. New amounts always count, but an older report only fills gaps in the other fields."""
    later, earlier = (new, old) if is_newer else (old, new)
    kinds = [holder.kind for holder in (later, earlier) if holder.kind is not BudgetKind.UNKNOWN]
    # An amount for a lifetime cannot stand beside one for a day.
    is_comparable = len({kind if kind is not BudgetKind.SHARED else BudgetKind.DAILY for kind in kinds}) < 2
    is_resumed = (earlier.delivery, later.delivery) == (Delivery.PAUSED, Delivery.ACTIVE)
    shares = old.lost_shares
    return replace(
        old,
        place=new.place,
        kind=kinds[0] if kinds else BudgetKind.UNKNOWN,
        delivery=earlier.delivery if later.delivery is Delivery.UNKNOWN else later.delivery,
        budgets=overlaid(old.budgets, new.budgets) if is_comparable else later.budgets,
        lost_shares=tuple(sorted(dict(shares + new.lost_shares).items())) if new.lost_shares else shares,
        ends_on=later.ends_on or (None if later.delivery is Delivery.ACTIVE else earlier.ends_on),
        resumed_on=later.budgets[-1].last if is_resumed and later.budgets else old.resumed_on,
        **{name: getattr(later, name) or getattr(earlier, name) for name in _KEPT_UNLESS_GIVEN},
    )


def overlaid(old: Sequence[Budget], new: Iterable[Budget]) -> tuple[Budget, ...]:
    """Replace the old amounts on the new ones' days. A day that a plan has set keeps its `planned_for`."""
    budgets = list(old)
    for budget in new:
        start = bisect_left(budgets, budget.first - 1, key=attrgetter("last"))
        end = bisect_right(budgets, budget.last + 1, key=attrgetter("first"))
        near = budgets[start:end]  # those that it overlaps or meets
        pieces = list(within(near, 0, budget.first - 1))
        day = budget.first
        for step in within(near, budget.first, budget.last) if budget.planned_for is None else ():
            if step.planned_for is not None:
                pieces += within([budget], day, step.first - 1)
                is_same = abs(step.amount - budget.amount) < _ROUNDING
                pieces.append(step if is_same else replace(step, amount=budget.amount, origin=budget.origin))
                day = step.last + 1
        pieces += (*within([budget], day, budget.last), *within(near, budget.last + 1, _LAST_DAY))
        runs = (list(run) for _, run in groupby(pieces, _all_but_days))
        budgets[start:end] = [replace(run[0], last=run[-1].last) for run in runs]
    return tuple(budgets)


def within(budgets: Iterable[Budget], first: int, last: int) -> tuple[Budget, ...]:
    """Clip the budgets to these days."""
    return tuple(
        each
        if first <= each.first and each.last <= last
        else replace(each, first=max(each.first, first), last=min(each.last, last))
        for each in budgets
        if max(each.first, first) <= min(each.last, last)
    )


def altered(
    holders: Sequence[BudgetHolder], ads: Sequence[Ad], change: Callable[[BudgetHolder], BudgetHolder]
) -> tuple[BudgetHolder, ...]:
    """Apply a change to the holders of these ads, and leave the others as they are."""
    concerned = set(map(id, holders_of(ads, holders))) if ads else set()
    return tuple(change(holder) if id(holder) in concerned else holder for holder in holders)


def converted(results: Results, stated: Sequence[Currency], own: Sequence[Currency]) -> list[BudgetHolder]:
    """Convert the holders' budgets from each ad's stated currency to its account's own."""
    holders = {id(holder): holder for holder in results.holders}
    found = holders_of(results.ads, results.holders)
    for holder, (code, rate), (own_code, own_rate) in zip(found, stated, own, strict=True):
        if holder and code not in ("", own_code):
            holders[id(holder)] = scaled(holder, (rate or Decimal(1)) / (own_rate or 1))
    return list(holders.values())


def scaled(holder: BudgetHolder, factor: Decimal) -> BudgetHolder:
    return replace(holder, budgets=tuple(budget.times(factor) for budget in holder.budgets))


def says_the_same(old: Sequence[BudgetHolder], new: Sequence[BudgetHolder]) -> bool:
    """Whether they differ in nothing but the day up to which an amount is known."""

    def gist(holder: BudgetHolder) -> object:
        steps = [(next(run).first, amount) for amount, run in groupby(holder.budgets, attrgetter("amount"))]
        return replace(holder, budgets=()), steps

    return len(old) == len(new) and all(a is b or gist(a) == gist(b) for a, b in zip(old, new, strict=True))


def budget_changes(old: Iterable[BudgetHolder], new: Results, currency: str) -> Iterator[ImportedAmount]:
    """List the holders whose latest amount differs from the old one. `currency` is the campaign's."""
    amounts = {key_of(holder): holder.amount for holder in old}
    accounts = accounts_of([holder.place for holder in new.holders], new.accounts)
    for holder, account in zip(new.holders, accounts, strict=True):
        if holder.amount is not None and holder.amount != (before := amounts.get(key_of(holder))):
            name, own = holder.place.name, account and account.currency
            title = f"{'Lifetime budget' if holder.kind is BudgetKind.LIFETIME else 'Budget'} of {name}"
            if holder.kind is BudgetKind.SHARED and holder.budget_name:
                title = f"Shared budget {holder.budget_name}"
            yield ImportedAmount(name, before, holder.amount, title, own or currency)


def revisions(before: Results, after: Results, old: Settings, new: Settings) -> Revisions:
    """Note what a change did to the holders, their accounts and the settings, so that it can be undone."""
    holders = differing(before.holders, after.holders, _key)
    return Revisions(
        (old, new) if old != new else None,
        tuple(differing(before.accounts, after.accounts, _key)),
        tuple(_changed_days(was, now) if was and now else (was, now) for was, now in holders),
    )


def reverted(results: Results, settings: Settings, revised: Revisions) -> tuple[Results, Settings]:
    """Take the revisions back by a three-way merge: what has been changed again since stays as it is."""
    accounts = _revert(results.accounts, revised.accounts)
    holders = _revert(results.holders, revised.holders)
    earlier = _reverted_fields(settings, *revised.settings) if revised.settings else settings
    if results.has_money or settings.goal.is_money:  # the currency has come to mean something
        earlier = replace(earlier, currency=settings.currency)
    return replace(results, accounts=accounts, holders=holders), earlier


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
        outside = *within(budgets, 0, first - 1), *within(budgets, last + 1, _LAST_DAY)
        budgets = overlaid(outside, before.budgets)
    shares = dict(before.lost_shares) | dict(set(now.lost_shares) - set(after.lost_shares))
    earlier = _reverted_fields(now, before, after)
    return replace(earlier, budgets=budgets, lost_shares=tuple(sorted(shares.items())))
