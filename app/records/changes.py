"""What a change did to the records that are not results or ads, so that it can be undone."""

from dataclasses import dataclass, field
from typing import Any

from app.records.ads import AdAccount, BudgetHolder
from app.records.settings import Settings

RowPairs = tuple[tuple[dict[str, Any] | None, dict[str, Any] | None], ...]


@dataclass(frozen=True)
class Revisions:
    """Each pair is a record before and after. None stands for one that was added or dropped.

    A holder that stayed has only the days that changed.
    """

    settings: tuple[Settings, Settings] | None = None
    accounts: tuple[tuple[AdAccount | None, AdAccount | None], ...] = ()
    holders: tuple[tuple[BudgetHolder | None, BudgetHolder | None], ...] = ()
    rows: dict[str, RowPairs] = field(default_factory=dict)  # by table; see `app.store.tables`
