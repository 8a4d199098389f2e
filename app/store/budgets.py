"""The record of what is set: a campaign's ad accounts, its budget holders, and their dated budgets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    CheckConstraint,
    Column,
    Enum,
    ForeignKey,
    Integer,
    Numeric,
    Table,
    Text,
    delete,
    insert,
    select,
    update,
)

from app.records.ads import Ad, AdAccount, Bidding, Budget, BudgetHolder, BudgetKind, Delivery, Level, Origin
from app.store.database import Document, Model, db
from app.store.tables import execute_many

_AMOUNT = Numeric(20, 6, asdecimal=False)


def _of_campaign(**options: Any) -> Column[int]:
    return Column("campaign_id", ForeignKey("campaigns.id", ondelete="CASCADE"), nullable=False, **options)


def _choice(name: str, choices: type[StrEnum]) -> Column[Any]:
    return Column(name, Enum(choices, native_enum=False, length=16), nullable=False)


ad_accounts = Table(
    "ad_accounts",
    Model.metadata,
    _of_campaign(primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    *(
        Column(name, Text, nullable=False)
        for name in ("channel", "account_id", "name", "currency", "time_zone")
    ),
    Column("rate", Document(Decimal | None), nullable=False),
)

budget_holders = Table(
    "budget_holders",
    Model.metadata,
    Column("id", Integer, primary_key=True),
    _of_campaign(index=True),
    _choice("level", Level),
    Column("place", Document(Ad), nullable=False),
    *(Column(name, Text, nullable=False) for name in ("row_key", "unit", "budget_id", "budget_name")),
    _choice("kind", BudgetKind),
    _choice("delivery", Delivery),
    Column("lost_shares", Document(tuple[tuple[int, float], ...]), nullable=False),
    Column("bidding", Document(Bidding | None), nullable=False),
    Column("minimum", Document(Decimal | None), nullable=False),
    Column("ends_on", Integer),
)

budgets = Table(
    "budgets",
    Model.metadata,
    Column("holder_id", ForeignKey("budget_holders.id", ondelete="CASCADE"), primary_key=True),
    Column("first_day", Integer, primary_key=True, autoincrement=False),
    Column("last_day", Integer, nullable=False),
    Column("amount", _AMOUNT, nullable=False),
    Column("origin", Text, nullable=False),
    Column("planned_for", Integer),
    Column("amount_before", _AMOUNT),
    CheckConstraint("first_day <= last_day", "order"),
    CheckConstraint("amount >= 0 AND (amount_before IS NULL OR amount_before >= 0)", "amount"),
    CheckConstraint(f"origin IN ({', '.join(repr(each.value) for each in Origin)})", "origin"),
    CheckConstraint("amount_before IS NULL OR planned_for IS NOT NULL", "step"),
)
_ORIGINS = {each.value: each for each in Origin}
_ACCOUNT_FIELDS = tuple(each.name for each in fields(AdAccount))
_HOLDER_FIELDS = tuple(each.name for each in fields(BudgetHolder) if each.name != "budgets")


def load_accounts_and_holders(campaign_id: int) -> tuple[tuple[AdAccount, ...], tuple[BudgetHolder, ...]]:
    return _accounts(campaign_id), tuple(_holders(campaign_id).values())


def _accounts(campaign_id: int) -> tuple[AdAccount, ...]:
    query = select(*ad_accounts.c[_ACCOUNT_FIELDS]).filter_by(campaign_id=campaign_id)
    return tuple(AdAccount(*row) for row in db.session.execute(query.order_by(ad_accounts.c.position)))


def _holders(campaign_id: int) -> dict[int, BudgetHolder]:
    """By their IDs, oldest first."""
    own = budget_holders.c.campaign_id == campaign_id
    described = db.session.execute(select(budget_holders).where(own).order_by(budget_holders.c.id)).all()
    dated = defaultdict(list)
    query = select(budgets).join(budget_holders).where(own).order_by(*budgets.primary_key)
    for holder_id, first, last, amount, origin, planned_for, before in (
        db.session.execute(query) if described else ()
    ):
        exact_before = None if before is None else _exact(before)
        dated[holder_id].append(
            Budget(first, last, _exact(amount), _ORIGINS[origin], planned_for, exact_before)
        )
    return {
        row.id: BudgetHolder(
            budgets=tuple(dated[row.id]), **{name: getattr(row, name) for name in _HOLDER_FIELDS}
        )
        for row in described
    }


@lru_cache(maxsize=4096)
def _exact(amount: float) -> Decimal:
    return Decimal(f"{amount:.6f}".rstrip("0").rstrip("."))


def save_accounts_and_holders(
    campaign_id: int, accounts: Sequence[AdAccount], holders: Sequence[BudgetHolder]
) -> None:
    """Writes only what differs from what is stored."""
    if tuple(accounts) != _accounts(campaign_id):
        db.session.execute(delete(ad_accounts).filter_by(campaign_id=campaign_id))
        for position, account in enumerate(accounts):
            db.session.execute(
                insert(ad_accounts).values(campaign_id=campaign_id, position=position, **asdict(account))
            )
    stored = {_key(holder): (holder_id, holder) for holder_id, holder in _holders(campaign_id).items()}
    gone: list[tuple[object, ...]] = []
    added: list[tuple[object, ...]] = []
    for holder in holders:
        holder_id, old = stored.pop(_key(holder), (None, replace(holder, budgets=())))
        described = {name: getattr(holder, name) for name in _HOLDER_FIELDS}
        if holder_id is None:
            new = insert(budget_holders).returning(budget_holders.c.id)
            holder_id = db.session.scalar(new, described | {"campaign_id": campaign_id})
        elif any(value != getattr(old, name) for name, value in described.items()):
            db.session.execute(update(budget_holders).filter_by(id=holder_id).values(described))
        if old.budgets != holder.budgets:
            was, now = set(old.budgets), set(holder.budgets)
            gone += [(holder_id, budget.first) for budget in was - now]
            added += [(holder_id, *_columns(budget)) for budget in now - was]
    execute_many(
        "DELETE FROM budget_holders WHERE id = ?", [(holder_id,) for holder_id, _ in stored.values()]
    )
    execute_many("DELETE FROM budgets WHERE holder_id = ? AND first_day = ?", gone)
    execute_many(f"INSERT INTO budgets ({', '.join(budgets.c.keys())}) VALUES (?, ?, ?, ?, ?, ?, ?)", added)


def _key(holder: BudgetHolder) -> tuple[object, ...]:
    return holder.level, holder.place, holder.row_key, holder.unit


def _columns(budget: Budget) -> tuple[object, ...]:
    before = None if budget.before is None else float(budget.before)
    return budget.first, budget.last, float(budget.amount), budget.origin.value, budget.planned_for, before
