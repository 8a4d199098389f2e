"""What leaves the team: links to reports, their comments and branding, and digests."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

from sqlalchemy import Select, String, select, update
from sqlalchemy.orm import Mapped, composite, contains_eager, mapped_column, relationship

from app import formats
from app.records.reports import Section
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.database import (
    Document,
    Model,
    Numbered,
    db,
    delete_rows,
    dialect_insert,
    part_of,
    upsert,
    utc_now,
)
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
    """By campaign ID, for those that have any."""
    wanted = ReportOptions.campaign_id.in_([campaign.id for campaign in campaigns])
    return {each.campaign_id: each for each in db.session.scalars(select(ReportOptions).where(wanted))}


def save_options(campaign: Campaign, **changes: object) -> bool:
    """Returns whether any of them differs from what was stored."""
    stored = options_of(campaign)
    differs = any(getattr(stored, name) != value for name, value in changes.items())
    insert = dialect_insert(ReportOptions).values({"campaign_id": campaign.id} | _NO_OPTIONS | changes)
    db.session.execute(insert.on_conflict_do_update(index_elements=["campaign_id"], set_=changes))
    return differs


def claim_month(campaign: Campaign, month: Period) -> bool:
    """True for one caller only, so that a month is mailed once."""
    unsent = ReportOptions.campaign_id == campaign.id, ReportOptions.mailed_until < month.last
    claim = update(ReportOptions).where(*unsent).values(mailed_until=month.last)
    return db.session.scalar(claim.returning(ReportOptions.campaign_id)) is not None


def brand_of(team_id: int | None) -> Brand | None:
    return db.session.scalar(select(Brand).filter_by(team_id=team_id))


def save_brand(team_id: int, name: str, logo: bytes | None) -> None:
    upsert(Brand, team_id=team_id, name=name, logo=logo)


def comments_of(campaign: Campaign) -> dict[Period, str]:
    """The latest span first."""
    query = select(Comment).filter_by(campaign_id=campaign.id)
    found = db.session.scalars(query.order_by(Comment.span_last.desc(), Comment.span_first))
    return {Period(each.span_first, each.span_last, each.span_dated): each.text for each in found}


def save_comment(campaign: Campaign, span: Period, text: str) -> None:
    """An empty one is removed."""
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
    """Newest first."""
    links = select(ReportLink).filter_by(campaign_id=campaign.id)
    return list(db.session.scalars(links.order_by(ReportLink.id.desc())))


def follow_link(secret: str) -> tuple[Campaign, Period] | None:
    link = db.session.scalar(select(ReportLink).filter_by(digest=digest(secret)))
    return (link.campaign, link.span) if link and not link.is_stopped else None


def drop_links(campaign: Campaign) -> None:
    """The monthly mail's recipients go too."""
    db.session.execute(update(ReportOptions).filter_by(campaign_id=campaign.id).values(recipients=()))
    delete_rows(ReportLink, campaign_id=campaign.id)


class Digest(Numbered):
    time_zone: Mapped[str] = mapped_column(String(64))
    due_at: Mapped[datetime] = mapped_column(index=True)
    problem: Mapped[str] = mapped_column(default="")  # why the latest was not delivered


class MailDigest(Digest, Model):
    __tablename__ = "mail_digests"

    user_id: Mapped[int] = part_of("users", unique=True)


class WebhookDigest(Digest, Grant, Model):
    __tablename__ = "webhook_digests"

    kind = "digest webhook"
    least_role = Role.OWNER

    team_id: Mapped[int] = part_of("teams", unique=True)
    label: Mapped[str]  # the address's host
    address: Mapped[str] = encrypted_column()


TABLES: dict[str, type[Digest]] = {"mail": MailDigest, "webhook": WebhookDigest}


def mail_digest_of(user_id: int) -> MailDigest | None:
    return db.session.scalar(select(MailDigest).filter_by(user_id=user_id))


def webhook_digest_of(team_id: int) -> WebhookDigest | None:
    return db.session.scalar(select(WebhookDigest).filter_by(team_id=team_id))


def digests_to_send() -> list[tuple[str, int]]:
    """The key in `TABLES` and the ID of each."""
    return [
        (way, digest_id)
        for way, table in TABLES.items()
        for digest_id in db.session.scalars(select(table.id).where(table.due_at <= utc_now()))
    ]


def claim_digest(digest: Digest, next_due_at: datetime) -> bool:
    """True for just one of those who find it due."""
    table = type(digest)
    due = update(table).where(table.id == digest.id, table.due_at <= utc_now())
    return db.session.scalar(due.values(due_at=next_due_at).returning(table.id)) is not None


def note_delivery(table: type[Digest], digest_id: int, problem: str) -> None:
    db.session.execute(update(table).where(table.id == digest_id).values(problem=problem))
