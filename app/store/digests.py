"""Who gets the daily digest: a user by mail, or a team at its webhook."""

from datetime import datetime

from sqlalchemy import ForeignKey, String, Text, select, update
from sqlalchemy.orm import Mapped, mapped_column

from app.store.database import Model, db, utc_now
from app.store.encryption import encrypted_column
from app.store.teams import Grant, Role


class Digest:
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    time_zone: Mapped[str] = mapped_column(String(64))
    due_at: Mapped[datetime] = mapped_column(index=True)
    problem: Mapped[str] = mapped_column(Text, default="")  # why the latest was not delivered


class MailDigest(Digest, Model):
    __tablename__ = "mail_digests"

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), unique=True)


class WebhookDigest(Digest, Grant, Model):
    __tablename__ = "webhook_digests"

    kind = "digest webhook"
    least_role = Role.OWNER

    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), unique=True)
    label: Mapped[str] = mapped_column(Text)  # the address's host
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
