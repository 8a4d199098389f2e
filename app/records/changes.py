"""What a change did to the records that are not results or ads, so that it can be undone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from app.records.ads import AdAccount, BudgetHolder
from app.records.settings import Settings

Pairs = list[tuple[Any, Any]]  # records before and after; None for one that was added or dropped
RowPairs = tuple[tuple[dict[str, Any] | None, dict[str, Any] | None], ...]


@dataclass(frozen=True)
class Revisions:
    """These are `Pairs` of records. A holder that stayed has only the days that changed."""

    settings: tuple[Settings, Settings] | None = None
    accounts: tuple[tuple[AdAccount | None, AdAccount | None], ...] = ()
    holders: tuple[tuple[BudgetHolder | None, BudgetHolder | None], ...] = ()
    rows: dict[str, RowPairs] = field(default_factory=dict)  # by table; see `app.store.tables`


def differing(before: Sequence[Any], after: Sequence[Any], key: Callable[[Any], object]) -> Pairs:
    """Pair the records that have the same key, and return the pairs that are not equal."""
    untouched = set(map(id, before)) & set(map(id, after))
    old, new = ({key(each): each for each in side if id(each) not in untouched} for side in (before, after))
    return [(old.get(at), new.get(at)) for at in old | new if old.get(at) != new.get(at)]
