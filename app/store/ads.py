"""A campaign's ads, and the record of what is set: its ad accounts, budget holders and their amounts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy import delete, func, insert, select, text, type_coerce, update

from app.records.ads import (
    Ad,
    AdAccount,
    Bidding,
    Budget,
    BudgetHolder,
    BudgetKind,
    Delivery,
    Level,
    Origin,
    Status,
)
from app.store.campaigns import Change
from app.store.database import Document, Model, db, enum_type, is_writing
from app.store.tables import campaign_column, execute_many

_AMOUNT = sa.Numeric(20, 6, asdecimal=False)


ad_accounts = sa.Table(
    "ad_accounts",
    Model.metadata,
    campaign_column(primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    *(
        sa.Column(name, sa.Text, nullable=False)
        for name in ("channel", "account_id", "name", "currency", "time_zone")
    ),
    sa.Column("rate", Document(Decimal | None), nullable=False),
)

budget_holders = sa.Table(
    "budget_holders",
    Model.metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    campaign_column(index=True),
    sa.Column("level", enum_type(Level), nullable=False),
    sa.Column("place", Document(Ad), nullable=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("row_key", "unit", "budget_id", "budget_name")),
    sa.Column("kind", enum_type(BudgetKind), nullable=False),
    sa.Column("delivery", enum_type(Delivery), nullable=False),
    sa.Column("lost_shares", Document(tuple[tuple[int, float], ...]), nullable=False),
    sa.Column("bidding", Document(Bidding | None), nullable=False),
    sa.Column("minimum", Document(Decimal | None), nullable=False),
    sa.Column("ends_on", sa.Integer),
    sa.Column("resumed_on", sa.Integer),
)

budgets = sa.Table(
    "budgets",
    Model.metadata,
    sa.Column("holder_id", sa.ForeignKey("budget_holders.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("first_day", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("last_day", sa.Integer, nullable=False),
    sa.Column("amount", _AMOUNT, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("planned_for", sa.Integer),
    sa.Column("amount_before", _AMOUNT),
    sa.CheckConstraint("first_day <= last_day", "order"),
    sa.CheckConstraint("amount >= 0 AND (amount_before IS NULL OR amount_before >= 0)", "amount"),
    sa.CheckConstraint(f"origin IN ({', '.join(repr(each.value) for each in Origin)})", "origin"),
    sa.CheckConstraint("amount_before IS NULL OR planned_for IS NOT NULL", "step"),
)
_ACCOUNT_FIELDS = tuple(each.name for each in fields(AdAccount))
_HOLDER_FIELDS = tuple(each.name for each in fields(BudgetHolder) if each.name != "budgets")


def load_accounts_and_holders(campaign_id: int) -> tuple[tuple[AdAccount, ...], tuple[BudgetHolder, ...]]:
    return _accounts(campaign_id), tuple(_holders(campaign_id).values())


def _accounts(campaign_id: int) -> tuple[AdAccount, ...]:
    query = select(*ad_accounts.c[_ACCOUNT_FIELDS]).filter_by(campaign_id=campaign_id)
    return tuple(AdAccount(*row) for row in db.session.execute(query.order_by(ad_accounts.c.position)))


def _holders(campaign_id: int) -> dict[int, BudgetHolder]:
    """By their IDs, oldest first. All are decoded in one call, as there may be thousands."""
    own, execute = budget_holders.c.campaign_id == campaign_id, db.session.connection().execute
    columns = budget_holders.c[_HOLDER_FIELDS]
    documents = [column.name for column in columns if isinstance(column.type, Document)]
    as_stored = (type_coerce(column, sa.Text) if column.name in documents else column for column in columns)
    described: dict[int, dict[str, Any]] = {
        holder_id: dict(zip(_HOLDER_FIELDS, values, strict=True), budgets=[])
        for holder_id, *values in execute(
            select(budget_holders.c.id, *as_stored).where(own).order_by("id")
        ).all()
    }
    for holder in described.values():
        holder.update({name: msgspec.Raw(holder[name]) for name in documents})
    query = select(budgets).join(budget_holders).where(own).order_by(*budgets.primary_key)
    for holder_id, first, last, amount, origin, planned_for, before in (
        execute(query).all() if described else ()
    ):
        budget = {"first": first, "last": last, "amount": _exact(amount), "origin": origin}
        step = {"planned_for": planned_for, "before": None if before is None else _exact(before)}
        if holder_id in described:  # a change may have come between the two queries
            described[holder_id]["budgets"].append(budget | step)
    return msgspec.json.decode(msgspec.json.encode(described), type=dict[int, BudgetHolder])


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


# Its campaign_id is the platform's, and the table's is ours.
_RENAMED = {"campaign": "platform_campaign", "campaign_id": "platform_campaign_id", "group": "group_name"}
_FIELDS = tuple(field.name for field in fields(Ad))
AD_COLUMNS = tuple(_RENAMED.get(name, name) for name in _FIELDS)
# An enum's column holds its member's name.
_values = attrgetter(
    *(f"{each.name}.name" if each.type in (Status, Delivery) else each.name for each in fields(Ad))
)


def _described_by() -> list[sa.Column[Any]]:
    optional = ("account", "account_id", "objective", "currency")
    named = (name for name in AD_COLUMNS if name not in ("id", "status", "delivery", *optional))
    return [
        *(sa.Column(name, sa.Text, nullable=False) for name in named),
        sa.Column("status", enum_type(Status), nullable=False),
        *(sa.Column(name, sa.Text, nullable=False, server_default=text("''")) for name in optional),
        sa.Column("delivery", enum_type(Delivery), nullable=False, server_default="UNKNOWN"),
    ]


ads = sa.Table(
    "ads",
    Model.metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    campaign_column(index=True),
    sa.Column("added_in", sa.Integer, nullable=False),  # a change's number
    sa.Column("merged_in", sa.Integer),  # likewise. Such an ad is kept only so that the merge can be undone
    *_described_by(),
    sqlite_autoincrement=True,  # plans and limits refer to an ad by its ID, even after it is gone
)

# What an ad was like before a change, so that the change can be undone.
earlier_ads = sa.Table(
    "earlier_ads",
    Model.metadata,
    sa.Column("id", sa.ForeignKey("ads.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("replaced_in", sa.Integer, primary_key=True),
    *_described_by(),
)


def load_ads(campaign_id: int, *, merged_in: int | None = None) -> tuple[Ad, ...]:
    """In the order in which they were added. With `merged_in`, those that this change merged away."""
    query = (
        select(*ads.c[AD_COLUMNS]).filter_by(campaign_id=campaign_id, merged_in=merged_in).order_by(ads.c.id)
    )
    rows = [dict(zip(_FIELDS, row, strict=True)) for row in db.session.connection().execute(query).all()]
    return msgspec.convert(rows, tuple[Ad, ...])  # a frozen dataclass's own constructor is slower


def find_ad(campaign_id: int, ad_id: int) -> Ad | None:
    query = select(*ads.c[AD_COLUMNS]).filter_by(campaign_id=campaign_id, id=ad_id, merged_in=None)
    row = db.session.execute(query).first()
    return Ad(*row) if row else None


def with_ids(described: Sequence[Ad]) -> tuple[Ad, ...]:
    """A plan names ads by ID, and is made before they are stored."""
    ids = iter(reserve_ad_ids(sum(ad.id is None for ad in described)))
    return tuple(replace(ad, id=next(ids)) if ad.id is None else ad for ad in described)


def reserve_ad_ids(count: int) -> Sequence[int]:
    """Rising IDs that no other ad will get. This does not begin the caller's writing."""
    if not count:
        return ()
    if db.engine.name != "sqlite":
        next_id = func.nextval(func.pg_get_serial_sequence("ads", "id"))
        return sorted(db.session.scalars(select(next_id).select_from(func.generate_series(1, count))))
    if is_writing():
        return _advance_sequence(db.session.connection(), count)
    with db.engine.begin() as connection:
        return _advance_sequence(connection, count)


def _advance_sequence(connection: sa.Connection, count: int) -> range:
    advance = text("UPDATE sqlite_sequence SET seq = seq + :count WHERE name = 'ads'")
    if not connection.execute(advance, {"count": count}).rowcount:
        connection.execute(text("INSERT INTO sqlite_sequence VALUES ('ads', :count)"), {"count": count})
    last = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = 'ads'"))
    return range(last - count + 1, last + 1)


@dataclass(frozen=True)
class AdDifference:
    added: list[Ad]  # or brought back from a merge
    edited: list[tuple[Ad, Ad]]
    gone: list[int | None]

    @classmethod
    def between(cls, before: Sequence[Ad], after: Sequence[Ad]) -> "AdDifference":
        old = {ad.id: ad for ad in before}
        edited = [(old[ad.id], ad) for ad in after if old.get(ad.id, ad) is not ad and old[ad.id] != ad]
        return cls(
            [ad for ad in after if ad.id not in old], edited, list(old.keys() - {ad.id for ad in after})
        )

    def __bool__(self) -> bool:
        return bool(self.added or self.edited or self.gone)


def write_ads(change: Change, found: AdDifference, undone: Change | None) -> None:
    """An ad that goes in a change which can be undone is kept out of sight."""
    its_own = ads.c.campaign_id == change.campaign_id
    if undone:
        db.session.execute(
            update(ads).where(its_own, ads.c.merged_in == undone.number).values(merged_in=None)
        )
        of_its_ads = earlier_ads.c.id.in_(select(ads.c.id).where(its_own))
        db.session.execute(delete(earlier_ads).where(of_its_ads, earlier_ads.c.replaced_in == undone.number))
    else:
        insert_ads(change.campaign_id, [(ad, change.number, None) for ad in found.added])
        insert_earlier_ads([(old, change.number) for old, _ in found.edited])
    assignments = ", ".join(f"{name} = ?" for name in AD_COLUMNS)
    execute_many(
        f"UPDATE ads SET {assignments} WHERE id = ?", [(*_values(ad), ad.id) for _, ad in found.edited]
    )
    if found.gone:
        removal = update(ads).values(merged_in=change.number) if change.is_reversible else delete(ads)
        db.session.execute(removal.where(ads.c.id.in_(found.gone)))


def insert_ads(campaign_id: int, dated: Sequence[tuple[Ad, int, int | None]]) -> None:
    """Each with the changes that added it and that merged it away."""
    rows = [(*_values(ad), campaign_id, added_in, merged_in) for ad, added_in, merged_in in dated]
    _insert(ads, ("campaign_id", "added_in", "merged_in"), rows)


def insert_earlier_ads(dated: Sequence[tuple[Ad, int]]) -> None:
    """Each with the change that replaced it."""
    _insert(earlier_ads, ("replaced_in",), [(*_values(ad), number) for ad, number in dated])


def ads_before(change: Change) -> list[Ad]:
    """The ads that the change edited and that no later one has, as they were before it."""
    later = earlier_ads.alias()
    edited_since = select(later).where(later.c.id == earlier_ads.c.id, later.c.replaced_in > change.number)
    query = (
        select(*earlier_ads.c[AD_COLUMNS])
        .join(ads)
        .where(ads.c.campaign_id == change.campaign_id, earlier_ads.c.replaced_in == change.number)
        .where(~edited_since.exists())
    )
    return [Ad(*row) for row in db.session.execute(query)]


def ads_added_in(change: Change) -> set[int]:
    return set(
        db.session.scalars(select(ads.c.id).filter_by(campaign_id=change.campaign_id, added_in=change.number))
    )


def _insert(table: sa.Table, more: Sequence[str], rows: Sequence[tuple[object, ...]]) -> None:
    columns = (*AD_COLUMNS, *more)
    execute_many(
        f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", rows
    )
