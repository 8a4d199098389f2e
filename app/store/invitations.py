"""Invitations to a team that have not been taken up yet."""

from datetime import datetime

from sqlalchemy import Enum, ForeignKey, ScalarResult, String, delete, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.store.database import Model, db, utc_now
from app.store.teams import Role, Team
from app.store.tokens import digest
from app.store.users import MAX_EMAIL_LENGTH


class Invitation(Model):
    __tablename__ = "invitations"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), index=True)
    inviter_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    role: Mapped[Role] = mapped_column(Enum(Role, native_enum=False))
    email: Mapped[str | None] = mapped_column(String(MAX_EMAIL_LENGTH))  # whom it was meant for, if said
    expires_at: Mapped[datetime]

    team: Mapped[Team] = relationship()


def find_invitation(secret: str) -> Invitation | None:
    return _current(digest=digest(secret)).first()


def current_invitation(invitation_id: int) -> Invitation | None:
    return _current(id=invitation_id).first()


def invitations_to(team: Team) -> list[Invitation]:
    return list(_current(team_id=team.id))


def drop_invitation(team: Team, invitation_id: int) -> bool:
    """Of several requests that try at once, just one finds that it was there."""
    invitation = delete(Invitation).filter_by(team_id=team.id, id=invitation_id)
    return db.session.scalar(invitation.returning(Invitation.id)) is not None


def drop_invitations_by(team: Team, inviter_id: int) -> None:
    db.session.execute(delete(Invitation).filter_by(team_id=team.id, inviter_id=inviter_id))


def drop_expired_invitations() -> None:
    db.session.execute(delete(Invitation).where(Invitation.expires_at <= utc_now()))


def _current(**values: object) -> ScalarResult[Invitation]:
    current = select(Invitation).where(Invitation.expires_at > utc_now())
    return db.session.scalars(current.filter_by(**values).order_by(Invitation.id))
