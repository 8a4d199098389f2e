"""Where results are pulled from, and the connections through which platforms are reached."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Any, Self

from sqlalchemy import Enum, ForeignKey, Select, String, Text, select, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.records.sources import OpenQuestion, Platform, Selection, Simulation
from app.store.campaigns import MAX_NAME_LENGTH, Campaign
from app.store.database import Model, db, utc_now
from app.store.documents import Document
from app.store.encryption import encrypted_column
from app.store.jobs import Leased
from app.store.teams import Grant, Role


class Connection(Grant, Model):
    __tablename__ = "connections"
    __table_args__ = ({"sqlite_autoincrement": True},)

    kind = "connection"
    least_role = Role.OWNER
    can_be_taken_over = False  # the token is its maker's own sign-in

    id: Mapped[int] = mapped_column(primary_key=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), index=True)
    platform: Mapped[Platform] = mapped_column(Enum(Platform, native_enum=False, length=16))
    label: Mapped[str] = mapped_column(Text)
    credentials: Mapped[str | None] = encrypted_column()  # erased once it has stopped
    is_pasted: Mapped[bool]  # if not, the token belongs to the operator's app
    expires_at: Mapped[datetime | None]
    can_apply: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def may_apply(self) -> bool:
        return self.can_apply and not self.is_stopped


class Remedy(StrEnum):
    """What a failed pull needs."""

    WAIT = "wait"
    RECONNECT = "reconnect"
    ANSWER = "answer"
    IMPORT = "import"  # the file once by hand, to say how it is to be read
    CHECK = "check"


class Source(Grant, Leased, Model):
    """It has either an address and a grantor, or a connection and a selection."""

    __tablename__ = "sources"
    __table_args__ = ({"sqlite_autoincrement": True},)

    kind = "sheet"
    least_role = Role.EDITOR

    id: Mapped[int] = mapped_column(primary_key=True)
    campaign_id: Mapped[int] = mapped_column(ForeignKey("campaigns.id", ondelete="CASCADE"), index=True)
    name: Mapped[str] = mapped_column(String(MAX_NAME_LENGTH))
    address: Mapped[str | None] = encrypted_column()
    connection_id: Mapped[int | None] = mapped_column(
        ForeignKey("connections.id", ondelete="CASCADE"), index=True
    )
    selection: Mapped[Selection | None] = mapped_column(Document(Selection | None))
    answers: Mapped[dict[str, Any]] = mapped_column(Document(), default=dict)  # as for an import
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    synced_at: Mapped[datetime | None]  # when a pull last succeeded
    covers_until: Mapped[date | None]
    outcome: Mapped[str] = mapped_column(Text, default="")  # what the latest pull found, or why it failed
    remedy: Mapped[Remedy | None] = mapped_column(Enum(Remedy, native_enum=False, length=16))  # if it failed
    question: Mapped[OpenQuestion | None] = mapped_column(Document(OpenQuestion | None))
    simulations: Mapped[tuple[Simulation, ...] | None] = mapped_column(
        Document(tuple[Simulation, ...] | None), deferred=True
    )

    connection: Mapped[Connection | None] = relationship(lazy="joined")
    campaign: Mapped[Campaign] = relationship()

    @property
    def team_id(self) -> int | None:
        return self.campaign.team_id

    @property
    def label(self) -> str:
        return f"{self.name}, in {self.campaign.name}"

    @property
    def is_stopped(self) -> bool:
        return self.connection.is_stopped if self.connection else super().is_stopped

    @classmethod
    def of_team(cls, team_id: int) -> Select[Self]:
        return select(cls).join(Campaign).where(Campaign.team_id == team_id, cls.address.is_not(None))

    @property
    def time_zone(self) -> str:
        return self.selection.account.time_zone if self.selection else self.campaign.time_zone

    def on_platform(self) -> tuple[Connection, Selection]:
        assert self.connection and self.selection, "This source is an address"
        return self.connection, self.selection


def find_connection(connection_id: int) -> Connection | None:
    return db.session.get(Connection, connection_id, populate_existing=True)


def connections_of(team_id: int | None) -> list[Connection]:
    return list(db.session.scalars(select(Connection).filter_by(team_id=team_id).order_by(Connection.id)))


def replace_credentials(connection_id: int, old: str | None, new: str) -> None:
    """Unless it has been connected anew meanwhile."""
    unchanged = update(Connection).where(Connection.id == connection_id, Connection.credentials == old)
    db.session.execute(unchanged.values(credentials=new))


def erase_stopped_credentials() -> None:
    stopped = Connection.grantor_id.is_(None) & Connection.credentials.is_not(None)
    if db.session.scalar(select(Connection.id).where(stopped).limit(1)):  # most minutes need no write lock
        db.session.execute(update(Connection).where(stopped).values(credentials=None))


def find_source(source_id: int) -> Source | None:
    return db.session.get(Source, source_id, populate_existing=True)


def sources_of(campaigns: Iterable[Campaign]) -> list[Source]:
    """Oldest first."""
    query = select(Source).where(Source.campaign_id.in_([campaign.id for campaign in campaigns]))
    return list(db.session.scalars(query.order_by(Source.id).execution_options(populate_existing=True)))


def sources_through(connection: Connection) -> list[Source]:
    return list(db.session.scalars(select(Source).filter_by(connection_id=connection.id).order_by(Source.id)))


def all_connections() -> list[Connection]:
    return list(db.session.scalars(select(Connection).order_by(Connection.id)))


def active_source_ids() -> list[int]:
    return list(db.session.scalars(_active().with_only_columns(Source.id)))


def sources_to_pull() -> Sequence[tuple[int, int | None]]:
    """The ID and the team of each."""
    return db.session.execute(_active().where(Source.waits_for_a_worker())).all()


def _active() -> Select[int, int | None]:
    return (
        select(Source.id, Campaign.team_id)
        .join(Campaign)
        .where(~Campaign.is_archived)
        .order_by(Source.due_at)
    )


def make_due(source_ids: Iterable[int], within: timedelta = timedelta(0)) -> None:
    due_at = utc_now() + within
    db.session.execute(
        update(Source).where(Source.id.in_(source_ids), Source.due_at > due_at).values(due_at=due_at)
    )


def retry_unread_sheets(campaign: Campaign) -> None:
    """An import by hand may have taught the campaign how to read them."""
    make_due(source.id for source in sources_of([campaign]) if source.remedy is Remedy.IMPORT)
