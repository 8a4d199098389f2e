"""Teams, and who may do what in each."""

from datetime import datetime
from enum import IntEnum

from sqlalchemy import Enum, ForeignKey, String, delete, select, update
from sqlalchemy.orm import Mapped, contains_eager, mapped_column, relationship

from app.store.database import Model, db, utc_now
from app.store.users import User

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
