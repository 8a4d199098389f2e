"""Links that let anybody read one report. Only their hashes are stored."""

from datetime import datetime
from typing import Self

from sqlalchemy import ForeignKey, Select, String, Text, delete, select
from sqlalchemy.orm import Mapped, contains_eager, mapped_column, relationship

from app import formats
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.database import Model, db, utc_now
from app.store.grants import Grant
from app.store.teams import Role
from app.store.tokens import digest


class ReportLink(Grant, Model):
    kind, least_role = "report link", Role.EDITOR

    __tablename__ = "report_links"
    # An ID is never used again, so a stale form cannot revoke a newer link.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    campaign_id: Mapped[int] = mapped_column(ForeignKey("campaigns.id", ondelete="CASCADE"), index=True)
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    span_first: Mapped[int]
    span_last: Mapped[int]
    span_dated: Mapped[bool]
    author: Mapped[str] = mapped_column(Text)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    campaign: Mapped[Campaign] = relationship()

    @property
    def span(self) -> Period:
        return Period(self.span_first, self.span_last, self.span_dated)

    @property
    def team_id(self) -> int | None:
        return self.campaign.team_id

    @property
    def label(self) -> str:
        return f"{self.campaign.name}, {formats.period(self.span, year=True)}"

    @classmethod
    def of_team(cls, team_id: int) -> Select[Self]:
        links = select(cls).join(Campaign).options(contains_eager(cls.campaign))
        return links.where(Campaign.team_id == team_id)


def links_of(campaign: Campaign) -> list[ReportLink]:
    """Newest first."""
    links = select(ReportLink).filter_by(campaign_id=campaign.id)
    return list(db.session.scalars(links.order_by(ReportLink.id.desc())))


def follow_link(secret: str) -> tuple[Campaign, Period] | None:
    link = db.session.scalar(select(ReportLink).filter_by(digest=digest(secret)))
    return (link.campaign, link.span) if link and not link.is_stopped else None


def drop_link(campaign: Campaign, link_id: int) -> bool:
    link = delete(ReportLink).filter_by(campaign_id=campaign.id, id=link_id)
    return db.session.scalar(link.returning(ReportLink.id)) is not None


def drop_links(campaign: Campaign) -> None:
    db.session.execute(delete(ReportLink).filter_by(campaign_id=campaign.id))
