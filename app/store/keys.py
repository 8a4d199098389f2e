"""A team's API keys. Only their hashes are stored."""

from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import ForeignKey, String, Text, bindparam, delete, select, update
from sqlalchemy.orm import Mapped, mapped_column

from app.store.database import Model, db, utc_now
from app.store.grants import Grant
from app.store.teams import Role, Team
from app.store.tokens import digest

MAX_KEY_NAME_LENGTH = 60


class ApiKey(Grant, Model):
    kind, least_role = "API key", Role.OWNER

    __tablename__ = "api_keys"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), index=True)
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    ending: Mapped[str] = mapped_column(String(4))  # by which its holder can tell it from the others
    name: Mapped[str] = mapped_column(String(MAX_KEY_NAME_LENGTH))
    can_write: Mapped[bool]
    author: Mapped[str] = mapped_column(Text)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    last_used_on: Mapped[date | None]

    @property
    def label(self) -> str:
        return self.name


class KeyInUse(NamedTuple):
    id: int
    team_id: int
    name: str
    can_write: bool
    last_used_on: date | None


# Built once, and with no object to track, since every request of the API runs it.
_COLUMNS = ApiKey.__table__.c
_WORKING_KEY = select(*_COLUMNS[KeyInUse._fields]).where(
    _COLUMNS.digest == bindparam("digest"), _COLUMNS.grantor_id.is_not(None)
)


def find_key(secret: str) -> KeyInUse | None:
    row = db.session.execute(_WORKING_KEY, {"digest": digest(secret)}).first()
    return KeyInUse(*row) if row else None


def keys_of(team: Team) -> list[ApiKey]:
    return list(db.session.scalars(select(ApiKey).filter_by(team_id=team.id).order_by(ApiKey.id)))


def drop_key(team: Team, key_id: int) -> bool:
    key = delete(ApiKey).filter_by(team_id=team.id, id=key_id)
    return db.session.scalar(key.returning(ApiKey.id)) is not None


def set_last_use(key_id: int, day: date) -> None:
    db.session.execute(update(ApiKey).filter_by(id=key_id).values(last_used_on=day))
