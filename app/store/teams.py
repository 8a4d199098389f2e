"""Teams, their members, and the invitations and API keys that members hand out."""

from datetime import date, datetime
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from sqlalchemy import Enum, ForeignKey, ScalarResult, Select, String, Text, bindparam, delete, select, update
from sqlalchemy.orm import Mapped, contains_eager, mapped_column, relationship

from app.records.errors import Conflict
from app.store.database import Model, db, utc_now
from app.store.users import MAX_EMAIL_LENGTH, User, digest

MAX_TEAM_NAME_LENGTH = 100


class Role(IntEnum):
    """Each role may do all that the lower ones may."""

    VIEWER = 1
    EDITOR = 2
    OWNER = 3

    @property
    def label(self) -> str:
        return self.name.capitalize()


class Team(Model):
    __tablename__ = "teams"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(String(MAX_TEAM_NAME_LENGTH))
    created_at: Mapped[datetime] = mapped_column(default=utc_now)


class Membership(Model):
    __tablename__ = "memberships"

    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), primary_key=True)
    user_id: Mapped[int] = mapped_column(
        ForeignKey("users.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    role: Mapped[Role] = mapped_column(Enum(Role, native_enum=False))

    team: Mapped[Team] = relationship(lazy="joined", innerjoin=True)
    user: Mapped[User] = relationship()


def add_team(name: str, owner: User) -> Team:
    team = Team(name=name)
    db.session.add(Membership(team=team, user=owner, role=Role.OWNER))
    return team


def drop_team(team: Team) -> None:
    """The database deletes all that belongs to the team with it."""
    db.session.execute(delete(Team).filter_by(id=team.id))


def memberships_of(user_id: int) -> list[Membership]:
    """A user's memberships, oldest team first."""
    return list(
        db.session.scalars(select(Membership).filter_by(user_id=user_id).order_by(Membership.team_id))
    )


def members_of(team: Team) -> list[Membership]:
    members = (
        select(Membership).filter_by(team_id=team.id).join(User).options(contains_eager(Membership.user))
    )
    return list(db.session.scalars(members.order_by(User.email).execution_options(populate_existing=True)))


def lock_members(team: Team) -> list[Membership]:
    """The team's members, whom no other request can change until this transaction ends."""
    db.session.execute(update(Team).filter_by(id=team.id).values(name=Team.name))
    return members_of(team)


def forget_outsiders(campaign_id: int, team: Team) -> None:
    """Takes out of a campaign's records the addresses and keys of all who are not in its new team."""
    members = select(User.email).join(Membership).filter_by(team_id=team.id)
    for table in Model.metadata.sorted_tables:
        if "author" in table.c and "campaign_id" in table.c:
            is_somebody = table.c.author.contains("@") | table.c.author.startswith("API key")
            theirs = table.update().filter_by(campaign_id=campaign_id)
            outsiders = theirs.where(is_somebody, table.c.author.not_in(members))
            db.session.execute(outsiders.values(author="Somebody in an earlier team"))


class Grant:
    """A mixin for such a table, which also has an `id`, a `team_id` and a `label` for people."""

    kind: ClassVar[str]  # what pages call one
    least_role: ClassVar[Role]
    can_be_taken_over: ClassVar[bool] = True

    grantor_id: Mapped[int | None] = mapped_column(ForeignKey("users.id", ondelete="SET NULL"), index=True)

    if TYPE_CHECKING:
        __tablename__: str
        id: Any
        team_id: Any
        label: Any

    @property
    def is_stopped(self) -> bool:
        return self.grantor_id is None

    @property
    def reference(self) -> str:
        """Tells it from the grants of every kind."""
        return f"{self.__tablename__}-{self.id}"

    @classmethod
    def of_team(cls, team_id: int) -> Select[Self]:
        return select(cls).filter_by(team_id=team_id)


def grant(access: Grant, grantor: User) -> None:
    """Under the team's lock, so that it cannot slip past a removal that is under way."""
    with db.session.no_autoflush:
        members = lock_members(db.session.get_one(Team, access.team_id))
    if not any(member.user_id == grantor.id and member.role >= access.least_role for member in members):
        raise Conflict("Your role in this team has just changed.")
    access.grantor_id = grantor.id


def grants_in(team_id: int) -> list[Grant]:
    kinds = (mapper.class_ for mapper in Model.registry.mappers if issubclass(mapper.class_, Grant))
    queries = (kind.of_team(team_id).order_by(kind.id) for kind in sorted(kinds, key=lambda kind: kind.kind))
    return [each for query in queries for each in db.session.scalars(query)]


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


def drop_invitations(**values: object) -> None:
    db.session.execute(delete(Invitation).filter_by(**values))


def drop_expired_invitations() -> None:
    db.session.execute(delete(Invitation).where(Invitation.expires_at <= utc_now()))


def _current(**values: object) -> ScalarResult[Invitation]:
    current = select(Invitation).where(Invitation.expires_at > utc_now())
    return db.session.scalars(current.filter_by(**values).order_by(Invitation.id))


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


def maker_of_key(key_id: int) -> User:
    return db.session.get_one(User, db.session.get_one(ApiKey, key_id).grantor_id)


def keys_of(team: Team) -> list[ApiKey]:
    return list(db.session.scalars(select(ApiKey).filter_by(team_id=team.id).order_by(ApiKey.id)))


def drop_key(team: Team, key_id: int) -> bool:
    key = delete(ApiKey).filter_by(team_id=team.id, id=key_id)
    return db.session.scalar(key.returning(ApiKey.id)) is not None


def set_last_use(key_id: int, day: date) -> None:
    db.session.execute(update(ApiKey).filter_by(id=key_id).values(last_used_on=day))
