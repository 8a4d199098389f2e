"""A campaign's rows just as they are stored, for a team's download and for loading one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import zstandard
from sqlalchemy import BigInteger, Table, insert, select
from sqlalchemy.orm import undefer

from app.records.ads import Ad
from app.records.arrays import Ints
from app.records.errors import Refusal
from app.store.ads import AD_COLUMNS, ads, earlier_ads
from app.store.backups import see_one_moment
from app.store.campaigns import Campaign, Change
from app.store.database import Model, db
from app.store.plans import StoredPlan
from app.store.results import rows_of
from app.store.tables import NULL, own_columns, pack
from app.store.teams import Team


@contextmanager
def one_moment_of(team_id: int) -> Iterator[Team]:
    db.session.rollback()
    try:
        see_one_moment(db.session.connection())
        yield db.session.get_one(Team, team_id)
    finally:
        db.session.rollback()


def dated_ads(campaign: Campaign) -> list[tuple[Ad, int, int | None]]:
    """Each with the numbers of the changes that added it and that merged it away."""
    query = select(*ads.c[*AD_COLUMNS, "added_in", "merged_in"]).where(ads.c.campaign_id == campaign.id)
    return [(Ad(*row[:-2]), row[-2], row[-1]) for row in db.session.execute(query.order_by(ads.c.id))]


def dated_earlier_ads(campaign: Campaign) -> list[tuple[Ad, int]]:
    """Each with the number of the change that replaced it."""
    query = (
        select(*earlier_ads.c[*AD_COLUMNS, "replaced_in"]).join(ads).where(ads.c.campaign_id == campaign.id)
    )
    return [(Ad(*row[:-1]), row[-1]) for row in db.session.execute(query.order_by(*earlier_ads.primary_key))]


def all_changes(campaign: Campaign) -> Iterator[Change]:
    query = select(Change).filter_by(campaign_id=campaign.id).order_by(Change.number)
    return iter(db.session.scalars(query.options(undefer(Change.revisions)).execution_options(yield_per=20)))


def insert_changes(campaign: Campaign, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        db.session.execute(insert(Change), [row | {"campaign_id": campaign.id} for row in rows])


def insert_plans(campaign: Campaign, plans: Sequence[StoredPlan]) -> None:
    for stored in plans:
        stored.campaign_id = campaign.id
    db.session.add_all(plans)


def carried_tables() -> dict[str, Table]:
    """The tables of integers that have `info={"download": True}`, parents first."""
    return {str(table.name): table for table in Model.metadata.sorted_tables if table.info.get("download")}


def carried_columns(table: Table) -> list[str]:
    """Sources stay behind, so their figures become the campaign's own."""
    return [str(column.name) for column in own_columns(table) if not column.name.endswith("source_id")]


def carried_rows(campaign: Campaign, table: Table, at_once: int) -> Iterator[list[Any]]:
    query = rows_of(campaign, table).with_only_columns(*table.c[*carried_columns(table)])
    query = query.order_by(*table.primary_key).execution_options(yield_per=at_once)
    for rows in db.session.execute(query).partitions():
        yield list(map(tuple, rows))


class Arriving:
    """The rows of one carried table. They wait packed, as a whole team is read before any is written."""

    def __init__(self, table: Table) -> None:
        self.table, self.columns = table, own_columns(table)
        self.names = [column.name for column in self.columns]
        self._packed: list[bytes] = []

    def add(
        self, names: Sequence[str], rows: Sequence[Sequence[int | None]], new_id: Callable[[int], int]
    ) -> None:
        """`new_id` gives an ad's ID here, or 0 to leave its rows out."""
        if list(names) != carried_columns(self.table) or any(len(row) != len(names) for row in rows):
            raise Refusal(f"The file has other columns than the table “{self.table.name}”.")
        given = np.array([[NULL if value is None else value for value in row] for row in rows], np.int64)
        added = np.zeros((len(rows), len(self.names)), np.int64)
        added[:, [self.names.index(name) for name in names]] = given.reshape(len(rows), len(names))
        for column, values in zip(self.columns, added.T, strict=True):
            is_sound = isinstance(column.type, BigInteger) | ((values >= 0) & (values < 2**31))
            if not np.where(values == NULL, bool(column.nullable), is_sound).all():
                raise Refusal(f"The file is damaged: “{column.name}” is missing or out of range.")
        if "ad_id" in self.names:
            added[:, 0] = list(map(new_id, added[:, 0].tolist()))
            added = added[added[:, 0] > 0]
        self._packed.append(pack(added.tobytes()))

    def rows(self) -> Ints:
        unpacked = b"".join(map(zstandard.decompress, self._packed))
        return np.frombuffer(unpacked, np.int64).reshape(-1, len(self.names))

    def has_a_key_twice(self) -> bool:
        keys = self.rows()[:, [column.primary_key for column in self.columns]]
        return not np.diff(keys[np.lexsort(keys.T)], axis=0).any(axis=1).all()
