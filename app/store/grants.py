"""Access that a member has handed out, such as an API key. It lasts only while they have the role for it."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from sqlalchemy import ForeignKey, Select, select
from sqlalchemy.orm import Mapped, mapped_column

from app.records.errors import Conflict
from app.store.database import Model, db
from app.store.teams import Role, Team, lock_members
from app.store.users import User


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
