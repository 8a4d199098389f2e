"""A campaign's ads."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from sqlalchemy import (
    Column,
    Enum,
    ForeignKey,
    Integer,
    Table,
    Text,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from app.records.ads import Ad, Status
from app.store.changes import Change
from app.store.database import Model, db

# `Ad`'s fields, in its order. Its campaign_id is the platform's, and the table's is ours.
_TEXT_COLUMNS = (
    "name",
    "channel",
    "platform_campaign",
    "group_name",
    "ad_id",
    "group_id",
    "platform_campaign_id",
)
AD_COLUMNS = (*_TEXT_COLUMNS, "status")


def _described_by() -> list[Column[Any]]:
    status = Column[Status]("status", Enum(Status, native_enum=False, length=16), nullable=False)
    return [*(Column(name, Text, nullable=False) for name in _TEXT_COLUMNS), status]


ads = Table(
    "ads",
    Model.metadata,
    Column("id", Integer, primary_key=True),
    Column("campaign_id", ForeignKey("campaigns.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("added_in", Integer, nullable=False),  # a change's number
    *_described_by(),
    sqlite_autoincrement=True,  # plans and limits refer to an ad by its ID, even after it is gone
)

# What an ad was like before a change, so that the change can be undone.
earlier_ads = Table(
    "earlier_ads",
    Model.metadata,
    Column("id", ForeignKey("ads.id", ondelete="CASCADE"), primary_key=True),
    Column("replaced_in", Integer, primary_key=True),
    *_described_by(),
)


def load_ads(campaign_id: int) -> tuple[Ad, ...]:
    """In the order in which they were added."""
    query = select(*ads.c[*AD_COLUMNS, "id"]).where(ads.c.campaign_id == campaign_id).order_by(ads.c.id)
    return tuple(Ad(*row) for row in db.session.execute(query))


def save_ads(change: Change, before: Sequence[Ad], after: Sequence[Ad]) -> tuple[Ad, ...]:
    """Add the ads that have no ID and update those that differ. Return `after`, each with its ID."""
    stored = {ad.id: ad for ad in before}
    edited = [ad for ad in after if ad.id is not None and ad != stored[ad.id]]
    if edited:
        earlier = [ad_row(stored[ad.id], id=ad.id, replaced_in=change.number) for ad in edited]
        db.session.execute(insert(earlier_ads), earlier)
        update_ads(edited)
    new_ids = iter(_insert_ads(change, [ad for ad in after if ad.id is None]))
    return tuple(replace(ad, id=next(new_ids)) if ad.id is None else ad for ad in after)


def update_ads(edited: Sequence[Ad]) -> None:
    by_id = update(ads).where(ads.c.id == bindparam("edited_id"))
    db.session.execute(by_id, [ad_row(ad, edited_id=ad.id) for ad in edited])


def delete_ad(ad: Ad) -> None:
    """Its results go with it."""
    db.session.execute(delete(ads).where(ads.c.id == ad.id))


def ads_before(change: Change) -> list[Ad]:
    """The ads that the change edited and that no later one has, as they were before it."""
    later = earlier_ads.alias()
    edited_since = select(later).where(later.c.id == earlier_ads.c.id, later.c.replaced_in > change.number)
    query = (
        select(*earlier_ads.c[*AD_COLUMNS, "id"])
        .join(ads)
        .where(ads.c.campaign_id == change.campaign_id, earlier_ads.c.replaced_in == change.number)
        .where(~edited_since.exists())
    )
    return [Ad(*row) for row in db.session.execute(query)]


def _insert_ads(change: Change, new: Sequence[Ad]) -> Sequence[int]:
    if not new:
        return ()
    rows = [ad_row(ad, campaign_id=change.campaign_id, added_in=change.number) for ad in new]
    return db.session.scalars(insert(ads).returning(ads.c.id, sort_by_parameter_order=True), rows).all()


def ad_row(ad: Ad, **more: object) -> dict[str, object]:
    return dict(zip(AD_COLUMNS, (getattr(ad, field.name) for field in fields(Ad)), strict=False), **more)
