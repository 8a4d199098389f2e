"""Users, their teams, and the ways in which they are let in."""

import hashlib
import secrets
from datetime import date, datetime, timedelta
from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Self

import sqlalchemy as sa
from sqlalchemy import func, select, update
from sqlalchemy.orm import Mapped, contains_eager, mapped_column, relationship

from app.records.errors import Conflict
from app.store.database import Model, Numbered, db, delete_rows, part_of, utc_now
from app.store.encryption import encrypted_column

MAX_EMAIL_LENGTH = 254
SESSION_LIFETIME = timedelta(days=30)


class User(Numbered, Model):
    __tablename__ = "users"

    email: Mapped[str] = mapped_column(sa.String(MAX_EMAIL_LENGTH), unique=True)  # in lower case
    password_hash: Mapped[str]
    totp_key: Mapped[str | None] = encrypted_column()  # None while two-factor sign-in is off
    totp_step: Mapped[int | None]  # the time step of the latest code used
    created_at: Mapped[datetime] = mapped_column(default=utc_now)


def find_user(email: str) -> User | None:
    return db.session.scalar(select(User).filter_by(email=email))


def claim_totp_step(user: User, step: int) -> bool:
    """Records that a step's code has been used. False if it, or a later one, already was."""
    unused = update(User).where(User.id == user.id, func.coalesce(User.totp_step, 0) < step)
    return db.session.scalar(unused.values(totp_step=step).returning(User.id)) is not None


def rename_author(old: str, new: str) -> None:
    """Rewrites a name wherever it is recorded: as an `author`, or in a `label` such as “Meta, by NAME”."""
    for table in Model.metadata.sorted_tables:
        if "author" in table.c:
            db.session.execute(table.update().where(table.c.author == old).values(author=new))
        if "label" in table.c:
            theirs = table.update().where(table.c.label.endswith(f", by {old}", autoescape=True))
            db.session.execute(theirs.values(label=func.replace(table.c.label, old, new)))


class Purpose(StrEnum):
    SESSION = "session"
    AWAITING_CODE = "awaiting code"  # the password was right, and the second factor is still to come
    RESET = "reset"
    RECOVERY = "recovery"  # stands in for the second factor


_LIFETIMES = {
    Purpose.SESSION: SESSION_LIFETIME,
    Purpose.AWAITING_CODE: timedelta(minutes=10),
    Purpose.RESET: timedelta(hours=1),
}


class Token(Model):
    __tablename__ = "tokens"

    digest: Mapped[str] = mapped_column(sa.String(64), primary_key=True)
    user_id: Mapped[int] = part_of("users")
    purpose: Mapped[str] = mapped_column(sa.String(16))
    expires_at: Mapped[datetime | None] = mapped_column(index=True)


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    """A quick hash will do, since these secrets are random and too long to guess."""
    return hashlib.sha256(secret.encode()).hexdigest()


def issue_token(user: User, purpose: Purpose, secret: str = "") -> str:
    """Returns the secret, which is made unless it is given."""
    delete_rows(Token, Token.expires_at <= utc_now())
    secret = secret or new_secret()
    expires_at = utc_now() + _LIFETIMES[purpose] if purpose in _LIFETIMES else None
    db.session.add(Token(digest=digest(secret), user_id=user.id, purpose=purpose, expires_at=expires_at))
    return secret


def token_holder(purpose: Purpose, secret: str) -> User | None:
    current = select(User).join(Token).where(Token.expires_at > utc_now())
    return db.session.scalar(current.where(Token.digest == digest(secret), Token.purpose == purpose))


def spend_token(user: User, purpose: Purpose, secret: str) -> bool:
    """Deletes the token. Of several requests that try at once, just one finds that it was there."""
    return delete_rows(Token, digest=digest(secret), user_id=user.id, purpose=purpose)


def revoke_tokens(user: User, *purposes: Purpose) -> None:
    delete_rows(Token, Token.purpose.in_(purposes), user_id=user.id)


def count_tokens(user: User, purpose: Purpose) -> int:
    return len(db.session.scalars(select(Token.digest).filter_by(user_id=user.id, purpose=purpose)).all())


MAX_TEAM_NAME_LENGTH = 100


class Role(IntEnum):
    """Each role may do all that the lower ones may."""

    VIEWER = 1
    EDITOR = 2
    OWNER = 3

    @property
    def label(self) -> str:
        return self.name.capitalize()


class Team(Numbered, Model):
    __tablename__ = "teams"

    name: Mapped[str] = mapped_column(sa.String(MAX_TEAM_NAME_LENGTH))
    created_at: Mapped[datetime] = mapped_column(default=utc_now)


class Membership(Model):
    __tablename__ = "memberships"

    team_id: Mapped[int] = part_of("teams", primary_key=True)
    user_id: Mapped[int] = part_of("users", primary_key=True, index=True)
    role: Mapped[Role] = mapped_column(sa.Enum(Role, native_enum=False))

    team: Mapped[Team] = relationship(lazy="joined", innerjoin=True)
    user: Mapped[User] = relationship()


def add_team(name: str, owner: User) -> Team:
    team = Team(name=name)
    db.session.add(Membership(team=team, user=owner, role=Role.OWNER))
    return team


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


class Grant(Numbered):
    """A mixin for access that a member hands out, and that stops when they lose the role for it.

    Its table also has a `team_id` and a `label` for people.
    """

    kind: ClassVar[str]  # what pages call one
    least_role: ClassVar[Role]
    can_be_taken_over: ClassVar[bool] = True

    grantor_id: Mapped[int | None] = mapped_column(sa.ForeignKey("users.id", ondelete="SET NULL"), index=True)

    if TYPE_CHECKING:
        __tablename__: str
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
    def of_team(cls, team_id: int) -> sa.Select[Self]:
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


class Invitation(Numbered, Model):
    __tablename__ = "invitations"

    digest: Mapped[str] = mapped_column(sa.String(64), unique=True)
    team_id: Mapped[int] = part_of("teams")
    inviter_id: Mapped[int] = part_of("users")
    role: Mapped[Role] = mapped_column(sa.Enum(Role, native_enum=False))
    email: Mapped[str | None] = mapped_column(sa.String(MAX_EMAIL_LENGTH))  # whom it was meant for, if said
    expires_at: Mapped[datetime]

    team: Mapped[Team] = relationship()


def find_invitation(secret: str) -> Invitation | None:
    return _current(digest=digest(secret)).first()


def current_invitation(invitation_id: int) -> Invitation | None:
    return _current(id=invitation_id).first()


def invitations_to(team: Team) -> list[Invitation]:
    return list(_current(team_id=team.id))


def _current(**values: object) -> sa.ScalarResult[Invitation]:
    current = select(Invitation).where(Invitation.expires_at > utc_now())
    return db.session.scalars(current.filter_by(**values).order_by(Invitation.id))


MAX_KEY_NAME_LENGTH = 60


class ApiKey(Grant, Model):
    kind, least_role = "API key", Role.OWNER

    __tablename__ = "api_keys"

    team_id: Mapped[int] = part_of("teams")
    digest: Mapped[str] = mapped_column(sa.String(64), unique=True)
    ending: Mapped[str] = mapped_column(sa.String(4))  # by which its holder can tell it from the others
    name: Mapped[str] = mapped_column(sa.String(MAX_KEY_NAME_LENGTH))
    can_write: Mapped[bool]
    maker: Mapped[str] = mapped_column("author")  # their email
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    last_used_on: Mapped[date | None]

    @property
    def label(self) -> str:
        return self.name

    @property
    def author(self) -> str:
        """What the history calls it."""
        return f"API key “{self.name}”"


def find_key(secret: str) -> ApiKey | None:
    """The key, if it works. It is detached from the session, so that no commit makes it load again."""
    key = db.session.scalar(select(ApiKey).filter_by(digest=digest(secret)))
    if key is None or key.is_stopped:
        return None
    db.session.expunge(key)
    return key


def maker_of(key: ApiKey) -> User:
    return db.session.get_one(User, key.grantor_id)


def keys_of(team: Team) -> list[ApiKey]:
    return list(db.session.scalars(select(ApiKey).filter_by(team_id=team.id).order_by(ApiKey.id)))


def set_last_use(key_id: int, day: date) -> None:
    db.session.execute(update(ApiKey).filter_by(id=key_id).values(last_used_on=day))
