"""What leaves the team: links to reports, their comments and branding, and digests."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

from sqlalchemy import CheckConstraint, Select, String, select, update
from sqlalchemy.orm import Mapped, composite, contains_eager, mapped_column, relationship

from app import formats
from app.records.reports import Section
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.database import Document, Model, db, delete_rows, dialect_insert, part_of, upsert, utc_now
from app.store.encryption import encrypted_column
from app.store.teams import Grant, Role, digest

MAX_BRAND_NAME_LENGTH = 60


class Brand(Model):
    """How a team signs its reports."""

    __tablename__ = "brands"

    team_id: Mapped[int] = part_of("teams", primary_key=True)
    name: Mapped[str] = mapped_column(String(MAX_BRAND_NAME_LENGTH))
    logo: Mapped[bytes | None]  # a PNG


class Comment(Model):
    """A team's own words, on the report for exactly this span."""

    __tablename__ = "report_comments"

    campaign_id: Mapped[int] = part_of("campaigns", primary_key=True)
    span_first: Mapped[int] = mapped_column(primary_key=True)
    span_last: Mapped[int] = mapped_column(primary_key=True)
    span_dated: Mapped[bool] = mapped_column(primary_key=True)
    text: Mapped[str]


class ReportOptions(Model):
    """What a campaign's reports leave out, and who gets one each month."""

    __tablename__ = "report_options"

    campaign_id: Mapped[int] = part_of("campaigns", primary_key=True)
    hidden: Mapped[tuple[Section, ...]] = mapped_column(Document(tuple[Section, ...]))
    recipients: Mapped[tuple[str, ...]] = mapped_column(Document(tuple[str, ...]))
    mailed_until: Mapped[int]  # the last day of the latest month that was mailed


_NO_OPTIONS = {"hidden": (), "recipients": (), "mailed_until": 0}


def options_of(campaign: Campaign) -> ReportOptions:
    return db.session.get(ReportOptions, campaign.id) or ReportOptions(**_NO_OPTIONS)


def stored_options(campaigns: Sequence[Campaign]) -> dict[int, ReportOptions]:
    """Load the options of the campaigns that have any, by campaign ID."""
    wanted = ReportOptions.campaign_id.in_([campaign.id for campaign in campaigns])
    return {each.campaign_id: each for each in db.session.scalars(select(ReportOptions).where(wanted))}


def save_options(campaign: Campaign, **changes: object) -> bool:
    """Store these options, and return whether any of them has changed."""
    stored = options_of(campaign)
    differs = any(getattr(stored, name) != value for name, value in changes.items())
    insert = dialect_insert(ReportOptions).values({"campaign_id": campaign.id} | _NO_OPTIONS | changes)
    db.session.execute(insert.on_conflict_do_update(index_elements=["campaign_id"], set_=changes))
    return differs


def claim_month(campaign: Campaign, month: Period) -> bool:
    """Mark the month as mailed. Of several who try, just one gets True."""
    unsent = ReportOptions.campaign_id == campaign.id, ReportOptions.mailed_until < month.last
    claim = update(ReportOptions).where(*unsent).values(mailed_until=month.last)
    return db.session.scalar(claim.returning(ReportOptions.campaign_id)) is not None


def brand_of(team_id: int | None) -> Brand | None:
    return db.session.scalar(select(Brand).filter_by(team_id=team_id))


def save_brand(team_id: int, name: str, logo: bytes | None) -> None:
    upsert(Brand, team_id=team_id, name=name, logo=logo)


def comments_of(campaign: Campaign) -> dict[Period, str]:
    """Load the comments by span, the latest first."""
    query = select(Comment).filter_by(campaign_id=campaign.id)
    found = db.session.scalars(query.order_by(Comment.span_last.desc(), Comment.span_first))
    return {Period(each.span_first, each.span_last, each.span_dated): each.text for each in found}


def save_comment(campaign: Campaign, span: Period, text: str) -> None:
    """Store the span's comment, or remove it if the text is empty."""
    key = {"span_first": span.first, "span_last": span.last, "span_dated": span.dated}
    if text:
        upsert(Comment, campaign_id=campaign.id, **key, text=text)
    else:
        delete_rows(Comment, campaign_id=campaign.id, **key)


class ReportLink(Grant, Model):
    kind, least_role = "report link", Role.EDITOR

    __tablename__ = "report_links"

    campaign_id: Mapped[int] = part_of("campaigns")
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    span: Mapped[Period] = composite(
        mapped_column("span_first"), mapped_column("span_last"), mapped_column("span_dated")
    )
    author: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    campaign: Mapped[Campaign] = relationship()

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
    """List the campaign's links, newest first."""
    links = select(ReportLink).filter_by(campaign_id=campaign.id)
    return list(db.session.scalars(links.order_by(ReportLink.id.desc())))


def follow_link(secret: str) -> tuple[Campaign, Period] | None:
    link = db.session.scalar(select(ReportLink).filter_by(digest=digest(secret)))
    return (link.campaign, link.span) if link and not link.is_stopped else None


def drop_links(campaign: Campaign) -> None:
    """Delete the campaign's links, and the recipients of its monthly mail."""
    db.session.execute(update(ReportOptions).filter_by(campaign_id=campaign.id).values(recipients=()))
    delete_rows(ReportLink, campaign_id=campaign.id)


class Digest(Grant, Model):
    """A daily digest, which goes either by mail to a user or to a team's webhook."""

    __tablename__ = "digests"
    __table_args__ = (
        CheckConstraint("(user_id IS NULL) <> (team_id IS NULL)", "one_owner"),
        *Grant.__table_args__,
    )

    kind, least_role = "digest webhook", Role.OWNER  # only a team's digest is listed among its grants

    user_id: Mapped[int | None] = part_of("users", unique=True)
    team_id: Mapped[int | None] = part_of("teams", unique=True)
    label: Mapped[str | None]  # the webhook's host
    address: Mapped[str | None] = encrypted_column()
    time_zone: Mapped[str] = mapped_column(String(64))
    due_at: Mapped[datetime] = mapped_column(index=True)
    problem: Mapped[str] = mapped_column(default="")  # why the latest was not delivered


def digest_of(**owner: int) -> Digest | None:
    """Find the digest with this `user_id` or `team_id`."""
    return db.session.scalar(select(Digest).filter_by(**owner))


def due_digests() -> Sequence[int]:
    return db.session.scalars(select(Digest.id).where(Digest.due_at <= utc_now())).all()


def claim_digest(digest: Digest, next_due_at: datetime) -> bool:
    """Move a due digest on to its next time. Of several who try at once, just one gets True."""
    due = update(Digest).where(Digest.id == digest.id, Digest.due_at <= utc_now())
    return db.session.scalar(due.values(due_at=next_due_at).returning(Digest.id)) is not None


def note_delivery(digest_id: int, problem: str) -> None:
    db.session.execute(update(Digest).filter_by(id=digest_id).values(problem=problem))
