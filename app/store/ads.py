"""A campaign's ads, and the record of what is set: its ad accounts, budget holders and their amounts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy import delete, func, insert, select, text, update

from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, Origin
from app.records.changes import Pairs, differing
from app.store.campaigns import Change
from app.store.database import Model, db, is_writing, upsert_rows
from app.store.tables import campaign_table, column_for, delete_keys, execute_many


def _numbered_table(name: str, *columns: sa.Column[Any], **options: Any) -> sa.Table:
    campaign = sa.ForeignKey("campaigns.id", ondelete="CASCADE")
    owner = sa.Column[int]("campaign_id", campaign, nullable=False, index=True)
    its_id = sa.Column("id", sa.Integer, primary_key=True)
    return sa.Table(name, Model.metadata, its_id, owner, *columns, **options)


class _Amount(sa.TypeDecorator[Decimal]):
    """A decimal of six places, which SQLite holds as a float."""

    impl = sa.Numeric(20, 6, asdecimal=False)
    cache_ok = True

    def process_result_value(self, value: float | None, dialect: sa.Dialect) -> Decimal | None:
        return None if value is None else _exact(value)


@lru_cache(maxsize=4096)
def _exact(amount: float) -> Decimal:
    return Decimal(f"{amount:.6f}".rstrip("0").rstrip("."))


_ACCOUNT_FIELDS = tuple(each.name for each in fields(AdAccount))
_BUDGET_FIELDS = tuple(each.name for each in fields(Budget))
_HOLDER_FIELDS = {each.name: each for each in fields(BudgetHolder) if each.name != "budgets"}

ad_accounts = campaign_table(
    "ad_accounts", sa.Column("position", sa.Integer), *map(column_for, fields(AdAccount)), key=["position"]
)
budget_holders = _numbered_table("budget_holders", *map(column_for, _HOLDER_FIELDS.values()))
budgets = sa.Table(
    "budgets",
    Model.metadata,
    sa.Column("holder_id", sa.ForeignKey("budget_holders.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("first_day", sa.Integer, primary_key=True),
    sa.Column("last_day", sa.Integer, nullable=False),
    sa.Column("amount", _Amount, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("planned_for", sa.Integer),
    sa.Column("amount_before", _Amount),
    sa.CheckConstraint("first_day <= last_day", "order"),
    sa.CheckConstraint("amount >= 0 AND (amount_before IS NULL OR amount_before >= 0)", "amount"),
    sa.CheckConstraint(f"origin IN ({', '.join(repr(each.value) for each in Origin)})", "origin"),
    sa.CheckConstraint("amount_before IS NULL OR planned_for IS NOT NULL", "step"),
)
_holder_key = attrgetter("level", "place", "row_key", "unit")


def load_accounts_and_holders(campaign_id: int) -> tuple[tuple[AdAccount, ...], tuple[BudgetHolder, ...]]:
    query = select(*ad_accounts.c[_ACCOUNT_FIELDS]).filter_by(campaign_id=campaign_id).order_by("position")
    return tuple(AdAccount(*row) for row in db.session.execute(query)), tuple(_holders(campaign_id).values())


def _holders(campaign_id: int) -> dict[int, BudgetHolder]:
    """By their IDs, oldest first."""
    own, execute = budget_holders.c.campaign_id == campaign_id, db.session.connection().execute
    rows = execute(select(*budget_holders.c["id", *_HOLDER_FIELDS]).where(own).order_by("id")).all()
    if not rows:
        return {}
    holders = {its_id: dict(zip(_HOLDER_FIELDS, values, strict=True)) for its_id, *values in rows}
    amounts = defaultdict(list)
    query = select(budgets).join(budget_holders).where(own)
    for its_id, *values in execute(query.order_by(*budgets.primary_key)).all():
        amounts[its_id].append(dict(zip(_BUDGET_FIELDS, values, strict=True)))
    for its_id, holder in holders.items():
        holder["budgets"] = amounts[its_id]
    return msgspec.convert(holders, dict[int, BudgetHolder])  # a frozen dataclass's constructor is slower


def save_accounts_and_holders(
    campaign_id: int, accounts: Sequence[AdAccount], holders: Sequence[BudgetHolder]
) -> None:
    """Of the holders and their budgets, it writes only what differs from what is stored."""
    db.session.execute(delete(ad_accounts).filter_by(campaign_id=campaign_id))
    placed = [asdict(account) | {"position": at} for at, account in enumerate(accounts)]
    upsert_rows(ad_accounts, placed, campaign_id=campaign_id)

    stored = _holders(campaign_id)
    ids = {_holder_key(holder): its_id for its_id, holder in stored.items()}
    gone, written = list[tuple[int, int]](), list[tuple[object, ...]]()
    for old, new in differing(list(stored.values()), holders, _holder_key):
        holder_id = ids.get(_holder_key(old or new), 0)
        if new is None:
            db.session.execute(delete(budget_holders).filter_by(id=holder_id))
            continue
        described = {name: getattr(new, name) for name in _HOLDER_FIELDS}
        if old is None:
            adding = insert(budget_holders).returning(budget_holders.c.id)
            holder_id = db.session.scalars(adding, described | {"campaign_id": campaign_id}).one()
        elif any(value != getattr(old, name) for name, value in described.items()):
            db.session.execute(update(budget_holders).filter_by(id=holder_id), described)
        was, now = set[Budget](old.budgets if old else ()), set(new.budgets)
        gone += [(holder_id, budget.first) for budget in was - now]
        written += [(holder_id, *_values_of(budget)) for budget in now - was]
    delete_keys(budgets, gone)
    names = ", ".join(column.name for column in budgets.c)
    execute_many(f"INSERT INTO budgets ({names}) VALUES (?, ?, ?, ?, ?, ?, ?)", written)


def _values_of(budget: Budget) -> tuple[object, ...]:
    before = None if budget.before is None else float(budget.before)
    return budget.first, budget.last, float(budget.amount), budget.origin.value, budget.planned_for, before


_FIELDS = tuple(field.name for field in fields(Ad))
# An ad's campaign_id is the platform's, and the table's is ours.
_RENAMED = {"campaign": "platform_campaign", "campaign_id": "platform_campaign_id", "group": "group_name"}
_COLUMNS = tuple(_RENAMED.get(name, name) for name in _FIELDS)
_DEFAULTS = dict.fromkeys(("account", "account_id", "objective", "currency"), "''") | {
    "delivery": "'UNKNOWN'"
}


def _described_by() -> list[sa.Column[Any]]:
    def column(name: str, field: Any) -> sa.Column[Any]:
        default = text(_DEFAULTS[name]) if name in _DEFAULTS else None
        return sa.Column(name, column_for(field).type, nullable=False, server_default=default)

    return [column(name, field) for name, field in zip(_COLUMNS, fields(Ad), strict=True) if name != "id"]


ads = _numbered_table(
    "ads",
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


def _fetch(table: sa.Table, *where: sa.ColumnElement[bool], more: Sequence[str] = ()) -> list[Any]:
    """Returns a tuple for each row, in the order of their keys: the ad, and then `more` columns."""
    query = select(*table.c[*_COLUMNS, *more]).where(*where).order_by(*table.primary_key)
    rows = db.session.connection().execute(query).all()
    described = msgspec.convert([dict(zip(_FIELDS, row, strict=False)) for row in rows], list[Ad])
    return (
        [(ad, *row[len(_FIELDS) :]) for ad, row in zip(described, rows, strict=True)] if more else described
    )


def ad_ids_of(campaign_id: int) -> sa.Select[Any]:
    return select(ads.c.id).filter_by(campaign_id=campaign_id)


def load_ads(campaign_id: int) -> tuple[Ad, ...]:
    """Loads the ads in the order in which they were added, without those that were merged away."""
    return tuple(_fetch(ads, ads.c.campaign_id == campaign_id, ads.c.merged_in.is_(None)))


def find_ad(campaign_id: int, ad_id: int) -> Ad | None:
    found = _fetch(ads, ads.c.campaign_id == campaign_id, ads.c.id == ad_id, ads.c.merged_in.is_(None))
    return found[0] if found else None


def dated_ads(campaign_id: int) -> list[tuple[Ad, int, int | None]]:
    """Each with the numbers of the changes that added it and that merged it away."""
    return _fetch(ads, ads.c.campaign_id == campaign_id, more=("added_in", "merged_in"))


def dated_earlier_ads(campaign_id: int) -> list[tuple[Ad, int]]:
    """Each with the number of the change that replaced it."""
    return _fetch(earlier_ads, earlier_ads.c.id.in_(ad_ids_of(campaign_id)), more=("replaced_in",))


def ads_before(change: Change) -> list[Ad]:
    """The ads that the change edited and that no later one has, as they were before it."""
    later, earlier = earlier_ads.alias(), earlier_ads.c
    edited_since = select(later).where(later.c.id == earlier.id, later.c.replaced_in > change.number)
    return _fetch(earlier_ads, _replaced_in(change), ~edited_since.exists())


def _replaced_in(change: Change) -> sa.ColumnElement[bool]:
    return earlier_ads.c.id.in_(ad_ids_of(change.campaign_id)) & (earlier_ads.c.replaced_in == change.number)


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


def write_ads(change: Change, pairs: Pairs, undone: Change | None) -> None:
    """An ad that goes in a change which can be undone is kept out of sight."""
    if undone:
        db.session.execute(delete(earlier_ads).where(_replaced_in(undone)))
    else:
        insert_ads(change.campaign_id, [(new, change.number, None) for old, new in pairs if old is None])
        insert_earlier_ads([(old, change.number) for old, new in pairs if old and new])
    # The ads that an undo adds are those of a merge, which are still there.
    if edited := [_row(new, its_id=new.id, merged_in=None) for old, new in pairs if new and (old or undone)]:
        db.session.execute(update(ads).filter_by(id=sa.bindparam("its_id")), edited)
    if gone := [old.id for old, new in pairs if new is None]:
        removal = update(ads).values(merged_in=change.number) if change.is_reversible else delete(ads)
        db.session.execute(removal.where(ads.c.id.in_(gone)))


def insert_ads(campaign_id: int, dated: Sequence[tuple[Ad, int, int | None]]) -> None:
    """Takes what `dated_ads` gives."""
    if rows := [_row(ad, added_in=added_in, merged_in=merged_in) for ad, added_in, merged_in in dated]:
        db.session.execute(insert(ads).values(campaign_id=campaign_id), rows)


def insert_earlier_ads(dated: Sequence[tuple[Ad, int]]) -> None:
    upsert_rows(earlier_ads, [_row(ad, replaced_in=number) for ad, number in dated])


def _row(ad: Ad, **more: int | None) -> dict[str, Any]:
    return {column: getattr(ad, name) for column, name in zip(_COLUMNS, _FIELDS, strict=True)} | more
