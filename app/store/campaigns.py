"""Campaigns."""

from collections.abc import Iterable
from datetime import date, datetime
from zoneinfo import ZoneInfo

from sqlalchemy import ForeignKey, String, delete, func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from app.records.errors import Conflict
from app.records.settings import Settings
from app.store.database import Model, db, utc_now
from app.store.documents import Document

MAX_NAME_LENGTH = 100


class Campaign(Model):
    __tablename__ = "campaigns"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    # The public demo has no team.
    team_id: Mapped[int | None] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), index=True)
    name: Mapped[str] = mapped_column(String(MAX_NAME_LENGTH))
    time_zone: Mapped[str] = mapped_column(String(64), default="UTC")
    settings: Mapped[Settings] = mapped_column(Document(Settings))
    is_archived: Mapped[bool] = mapped_column(default=False)
    is_simulated: Mapped[bool] = mapped_column(default=False)
    version: Mapped[int] = mapped_column(default=0)  # the number of its latest change
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def is_public(self) -> bool:
        return self.team_id is None

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.time_zone)).date()


def find_campaign(campaign_id: int) -> Campaign | None:
    return db.session.get(Campaign, campaign_id)


def campaigns_of(team_ids: Iterable[int]) -> list[Campaign]:
    """Oldest first."""
    return list(
        db.session.scalars(select(Campaign).where(Campaign.team_id.in_(team_ids)).order_by(Campaign.id))
    )


def count_campaigns(team_id: int | None) -> int:
    return db.session.scalars(select(func.count()).where(Campaign.team_id == team_id)).one()


def add_campaign(campaign: Campaign) -> None:
    db.session.add(campaign)
    db.session.flush()


def lock_campaign(campaign: Campaign) -> None:
    """Make other writers wait until this transaction ends, and read the campaign afresh."""
    bump = update(Campaign).where(Campaign.id == campaign.id).values(version=Campaign.version + 1)
    if db.session.scalar(bump.returning(Campaign.id)) is None:
        raise Conflict("This campaign has been deleted.")
    db.session.refresh(campaign)


def drop_campaign(campaign: Campaign) -> None:
    db.session.execute(delete(Campaign).where(Campaign.id == campaign.id))


def delete_campaign(campaign: Campaign) -> None:
    drop_campaign(campaign)
    db.session.commit()


def find_public_campaign(*, since: datetime) -> Campaign | None:
    recent = select(Campaign).where(Campaign.team_id.is_(None), Campaign.created_at >= since)
    return db.session.scalars(recent.where(~Campaign.is_archived).limit(1)).first()


def delete_public_campaigns(*, before: datetime) -> None:
    db.session.execute(delete(Campaign).where(Campaign.team_id.is_(None), Campaign.created_at < before))
