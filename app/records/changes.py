"""What a change did to the records that are not results or ads, so that it can be undone."""

from dataclasses import dataclass

from app.records.ads import AdAccount, BudgetHolder
from app.records.settings import Settings


@dataclass(frozen=True)
class Revisions:
    """Each pair is a record before and after. None stands for one that was added or dropped.

    A holder that stayed has only the days that changed.
    """

    settings: tuple[Settings, Settings] | None = None
    accounts: tuple[tuple[AdAccount | None, AdAccount | None], ...] = ()
    holders: tuple[tuple[BudgetHolder | None, BudgetHolder | None], ...] = ()
