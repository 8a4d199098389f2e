"""A campaign's rows just as they are stored, for a team's download and for loading one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import undefer

from app.records.ads import Ad
from app.store.ads import AD_COLUMNS, ads, earlier_ads
from app.store.campaigns import Campaign
from app.store.changes import Change
from app.store.copying import see_one_moment
from app.store.database import db
from app.store.plans import StoredPlan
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
