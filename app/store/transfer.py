"""A campaign's rows just as they are stored, for a team's download and for loading one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Table, delete, func, insert, select
from sqlalchemy.exc import IntegrityError

from app.records.ads import Ad
from app.records.arrays import Ints
from app.records.errors import Refusal
from app.records.results import Period
from app.store.ads import AD_COLUMNS, ad_row, ads, earlier_ads
from app.store.bulk import fetch_integers
from app.store.campaigns import Campaign
from app.store.changes import Change
from app.store.copying import see_one_moment
from app.store.database import db, transaction
from app.store.result_tables import MISSING, period_ids, periods
from app.store.teams import Team, lock_members


@contextmanager
def one_moment_of(team_id: int) -> Iterator[Team]:
    db.session.rollback()
    try:
        see_one_moment(db.session.connection())
        yield db.session.get_one(Team, team_id)
    finally:
        db.session.rollback()


def dated_ads(campaign: Campaign) -> list[tuple[Ad, int]]:
    """Each with the number of the change that added it."""
    query = select(*ads.c[*AD_COLUMNS, "id", "added_in"]).where(ads.c.campaign_id == campaign.id)
    return [(Ad(*row[:-1]), row[-1]) for row in db.session.execute(query.order_by(ads.c.id))]


def dated_earlier_ads(campaign: Campaign) -> list[tuple[Ad, int]]:
    """Each with the number of the change that replaced it."""
    query = (
        select(*earlier_ads.c[*AD_COLUMNS, "id", "replaced_in"])
        .join(ads)
        .where(ads.c.campaign_id == campaign.id)
    )
    return [(Ad(*row[:-1]), row[-1]) for row in db.session.execute(query.order_by(*earlier_ads.primary_key))]


def integer_rows(table: Table, campaign: Campaign) -> Ints:
    columns = (func.coalesce(column, MISSING) for column in table.c)
    query = select(*columns).where(table.c.period_id.in_(period_ids(campaign.id)))
    return fetch_integers(query.order_by(*table.primary_key))


def all_changes(campaign: Campaign) -> list[Change]:
    return list(db.session.scalars(select(Change).filter_by(campaign_id=campaign.id).order_by(Change.number)))


@contextmanager
def loading_into(team: Team) -> Iterator[None]:
    """One load at a time, committed when the block ends."""
    try:
        with transaction():
            lock_members(team)
            yield
    except IntegrityError:
        raise Refusal("The file has the same record twice, or one that is incomplete.") from None


def insert_ads(campaign: Campaign, dated: Sequence[tuple[Ad, int]]) -> Sequence[int]:
    return _insert_for_ids(
        ads, [ad_row(ad, campaign_id=campaign.id, added_in=number) for ad, number in dated]
    )


def insert_earlier_ads(ids: Sequence[int], dated: Sequence[tuple[Ad, int]]) -> None:
    rows = [
        ad_row(ad, id=its_id, replaced_in=number) for its_id, (ad, number) in zip(ids, dated, strict=True)
    ]
    if rows:
        db.session.execute(insert(earlier_ads), rows)


def spend_ad_id(campaign: Campaign) -> int:
    """An ID that no ad has, or ever will."""
    (spent,) = insert_ads(campaign, [(Ad(""), 0)])
    db.session.execute(delete(ads).where(ads.c.id == spent))
    return spent


def insert_periods(campaign: Campaign, new: Sequence[Period]) -> Sequence[int]:
    rows = [
        {"campaign_id": campaign.id, "first_day": each.first, "last_day": each.last, "dated": each.dated}
        for each in new
    ]
    return _insert_for_ids(periods, rows)


def insert_changes(campaign: Campaign, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        db.session.execute(insert(Change), [row | {"campaign_id": campaign.id} for row in rows])


def write_pending() -> None:
    """So that the session does not keep every plan in memory."""
    db.session.flush()


def _insert_for_ids(table: Table, rows: Sequence[dict[str, Any]]) -> Sequence[int]:
    returning = insert(table).returning(table.c.id, sort_by_parameter_order=True)
    return db.session.scalars(returning, rows).all() if rows else ()
