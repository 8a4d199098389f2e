"""Connections, the sources that are pulled through them, and the budgets that are written back."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Self

from sqlalchemy import ForeignKey, Select, String, delete, false, func, select, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.records.ads import Key
from app.records.errors import Conflict
from app.records.results import Period
from app.records.sources import BudgetChange, LiveBudget, OpenQuestion, Platform, Selection, Simulation
from app.store.campaigns import MAX_NAME_LENGTH, Campaign
from app.store.database import Document, Model, db, dialect_insert, part_of, utc_now
from app.store.encryption import encrypted_column
from app.store.jobs import Leased
from app.store.plans import StoredPlan
from app.store.teams import Grant, Role


class Connection(Grant, Model):
    __tablename__ = "connections"

    kind = "connection"
    least_role = Role.OWNER
    can_be_taken_over = False  # the token is its maker's own sign-in

    team_id: Mapped[int] = part_of("teams")
    platform: Mapped[Platform]
    label: Mapped[str]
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

    kind = "sheet"
    least_role = Role.EDITOR

    campaign_id: Mapped[int] = part_of("campaigns")
    name: Mapped[str] = mapped_column(String(MAX_NAME_LENGTH))
    address: Mapped[str | None] = encrypted_column()
    connection_id: Mapped[int | None] = part_of("connections")
    selection: Mapped[Selection | None] = mapped_column(Document(Selection | None))
    answers: Mapped[dict[str, Any]] = mapped_column(Document(), default=dict)  # as for an import
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    synced_at: Mapped[datetime | None]  # when a pull last succeeded
    covers_until: Mapped[date | None]
    outcome: Mapped[str] = mapped_column(default="")  # what the latest pull found, or why it failed
    remedy: Mapped[Remedy | None]  # if it failed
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


def make_due(source_ids: Iterable[int]) -> None:
    now = utc_now()
    db.session.execute(
        update(Source).where(Source.id.in_(source_ids), Source.due_at > now).values(due_at=now)
    )


def retry_unread_sheets(campaign: Campaign) -> None:
    """An import by hand may have taught the campaign how to read them."""
    make_due(source.id for source in sources_of([campaign]) if source.remedy is Remedy.IMPORT)


UNDER_WAY = "This campaign’s budgets are being set just now. Wait until that has finished."


class Purpose(StrEnum):
    """On whose word an update is made."""

    APPROVED = "approved"  # by a person
    AUTOMATIC = "automatic"  # a plan, within an owner's bounds
    PROTECTION = "protection"  # of the month's budget, by an owner's leave


class BudgetUpdate(Leased, Model):
    """Changes that are made together: those of a plan, those that protect a month, or their putting back."""

    __tablename__ = "budget_updates"

    campaign_id: Mapped[int] = part_of("campaigns")
    plan_id: Mapped[int] = part_of("plans")
    is_revert: Mapped[bool] = mapped_column(default=False)
    author: Mapped[str]
    changes: Mapped[tuple[BudgetChange, ...]] = mapped_column(Document(tuple[BudgetChange, ...]))  # in order
    problem: Mapped[str] = mapped_column(default="")  # why it stopped early
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    purpose: Mapped[Purpose] = mapped_column(server_default="APPROVED")
    # For those that protect a month, or try to end that: when the next month starts. None once it is over.
    lasts_until: Mapped[datetime | None] = mapped_column(index=True)

    plan: Mapped[StoredPlan] = relationship()

    @property
    def follows_plan(self) -> bool:
        return not self.is_revert and self.purpose is not Purpose.PROTECTION

    @property
    def is_finished(self) -> bool:
        return self.due_at is None


class AutoApply(Grant, Model):
    __tablename__ = "auto_applies"

    kind = "automatic-apply rule"
    least_role = Role.OWNER

    team_id: Mapped[int] = part_of("teams")
    campaign_id: Mapped[int] = part_of("campaigns", unique=True)
    # For each budget, and for all. Without these two, plans do not apply by themselves.
    max_change: Mapped[Decimal | None] = mapped_column(Document(Decimal | None), nullable=False)
    max_daily_total: Mapped[Decimal | None] = mapped_column(Document(Decimal | None), nullable=False)
    protects_month: Mapped[bool] = mapped_column(server_default=false())
    currency: Mapped[str]  # the campaign's, when that total was set
    held_back: Mapped[str] = mapped_column(default="")  # why the latest plan waits for a person

    campaign: Mapped[Campaign] = relationship()

    @property
    def label(self) -> str:
        return self.campaign.name

    @property
    def applies_plans(self) -> bool:
        return self.max_change is not None


class Claim(Model):
    """The source through which a platform's budget is written. It lapses when that can write it no more."""

    __tablename__ = "budget_claims"

    account: Mapped[str] = mapped_column(primary_key=True)
    holder_key: Mapped[str] = mapped_column(primary_key=True)
    platform_campaign_id: Mapped[str]
    source_id: Mapped[int | None] = mapped_column(ForeignKey("sources.id", ondelete="SET NULL"), index=True)
    update_id: Mapped[int]  # the last that wrote it, which may since have been deleted
    written_at: Mapped[datetime]

    source: Mapped[Source | None] = relationship()

    def excludes(self, other: Source) -> bool:
        source = self.source
        if not (source and source.selection and source.connection) or source.campaign_id == other.campaign_id:
            return False
        is_chosen = source.selection.includes(self.platform_campaign_id)
        return is_chosen and source.connection.may_apply and not source.campaign.is_archived


def _claims_in(account: Key) -> list[Claim]:
    query = select(Claim).filter_by(account=" ".join(account))
    return list(db.session.scalars(query.execution_options(populate_existing=True)))


def rival_claims(source: Source, account: Key) -> set[str]:
    """The keys of the account's budgets that another campaign writes, in any team."""
    return {each.holder_key for each in _claims_in(account) if each.excludes(source)}


def written_since(account: Key, moment: datetime, but_by: BudgetUpdate | None) -> set[str]:
    """The keys of the account's budgets that any campaign has written since then."""
    own = but_by.id if but_by else None
    return {
        each.holder_key for each in _claims_in(account) if each.written_at >= moment and each.update_id != own
    }


def claim(source: Source, account: Key, budget: LiveBudget, by: BudgetUpdate) -> bool:
    """Whether the source may write the budget. Of two that ask at once, the second waits and is refused."""
    key = {"account": " ".join(account), "holder_key": budget.key}
    values = {"source_id": source.id, "update_id": by.id, "written_at": utc_now()}
    values["platform_campaign_id"] = budget.parts[0].place.campaign_id
    db.session.execute(dialect_insert(Claim).values(key | values).on_conflict_do_nothing())
    if db.session.get_one(Claim, key, populate_existing=True, with_for_update=True).excludes(source):
        return False
    db.session.execute(update(Claim).filter_by(**key).values(values))
    return True


def find_update(update_id: int) -> BudgetUpdate | None:
    return db.session.get(BudgetUpdate, update_id, populate_existing=True)


def updates_of(campaign: Campaign, *, limit: int, offset: int = 0) -> list[BudgetUpdate]:
    """Newest first."""
    query = select(BudgetUpdate).filter_by(campaign_id=campaign.id).order_by(BudgetUpdate.id.desc())
    return list(
        db.session.scalars(query.limit(limit).offset(offset).execution_options(populate_existing=True))
    )


def latest_update(campaign: Campaign) -> BudgetUpdate | None:
    return next(iter(updates_of(campaign, limit=1)), None)


def updates_put_back_with(one: BudgetUpdate) -> list[BudgetUpdate]:
    """Those of its plan, or all since its month's protection began. Oldest first."""
    query = select(BudgetUpdate).filter_by(campaign_id=one.campaign_id)
    if one.lasts_until is None:
        query = query.filter_by(plan_id=one.plan_id).where(BudgetUpdate.purpose != Purpose.PROTECTION)
    else:
        first = db.session.scalar(
            query.filter_by(lasts_until=one.lasts_until).with_only_columns(func.min(BudgetUpdate.id))
        )
        query = query.where(BudgetUpdate.id >= (first or one.id))
    return list(db.session.scalars(query.order_by(BudgetUpdate.id).execution_options(populate_existing=True)))


def protections_of(campaigns: Iterable[Campaign]) -> list[BudgetUpdate]:
    """The updates of protections that have not been put back. Oldest first."""
    query = select(BudgetUpdate).where(BudgetUpdate.campaign_id.in_([each.id for each in campaigns]))
    return list(
        db.session.scalars(query.where(BudgetUpdate.lasts_until.is_not(None)).order_by(BudgetUpdate.id))
    )


def campaigns_to_put_back() -> list[Campaign]:
    due = select(BudgetUpdate.campaign_id).where(BudgetUpdate.lasts_until <= utc_now())
    return list(db.session.scalars(select(Campaign).where(Campaign.id.in_(due))))


def end_protection(one: BudgetUpdate) -> None:
    ended = update(BudgetUpdate).filter_by(campaign_id=one.campaign_id, lasts_until=one.lasts_until)
    db.session.execute(ended.values(lasts_until=None, purpose=Purpose.PROTECTION))


def has_update_since(campaign: Campaign, period: Period, moment: datetime) -> bool:
    """Whether budgets were set for a plan of that period, or at all since that moment."""
    query = select(BudgetUpdate.id).join(StoredPlan).where(BudgetUpdate.campaign_id == campaign.id)
    recent = (StoredPlan.period == period) | (BudgetUpdate.created_at >= moment)
    return db.session.scalar(query.where(recent).limit(1)) is not None


def stopped_updates(campaigns: Iterable[Campaign], since: datetime) -> list[BudgetUpdate]:
    """Each campaign's latest, if it stopped early."""
    ids = [campaign.id for campaign in campaigns]
    latest = select(func.max(BudgetUpdate.id)).where(BudgetUpdate.campaign_id.in_(ids))
    query = select(BudgetUpdate).where(BudgetUpdate.id.in_(latest.group_by(BudgetUpdate.campaign_id)))
    return list(db.session.scalars(query.where(BudgetUpdate.problem != "", BudgetUpdate.created_at >= since)))


def unasked_updates(campaigns: Iterable[Campaign], since: datetime) -> list[BudgetUpdate]:
    """Those made by an owner's leave since then. Oldest first."""
    query = select(BudgetUpdate).where(BudgetUpdate.campaign_id.in_([each.id for each in campaigns]))
    query = query.where(BudgetUpdate.purpose != Purpose.APPROVED, BudgetUpdate.created_at >= since)
    return list(db.session.scalars(query.order_by(BudgetUpdate.id)))


def updates_to_carry_out() -> Sequence[tuple[int, int | None]]:
    """The ID and the team of each."""
    query = select(BudgetUpdate.id, Campaign.team_id).join(Campaign)
    return db.session.execute(query.where(BudgetUpdate.waits_for_a_worker())).all()


def find_auto_apply(campaign: Campaign) -> AutoApply | None:
    query = select(AutoApply).filter_by(campaign_id=campaign.id)
    return db.session.scalar(query.execution_options(populate_existing=True))


def auto_applies_of(campaigns: Iterable[Campaign]) -> list[AutoApply]:
    query = select(AutoApply).where(AutoApply.campaign_id.in_([each.id for each in campaigns]))
    return list(db.session.scalars(query))


def auto_applying_campaign_ids() -> list[int]:
    return list(db.session.scalars(select(AutoApply.campaign_id).join(Campaign).where(~Campaign.is_archived)))


def drop_auto_apply(campaign: Campaign) -> None:
    db.session.execute(delete(AutoApply).filter_by(campaign_id=campaign.id))


def check_nothing_to_put_back(campaign: Campaign, sources: Iterable[Source] | None = None) -> None:
    """Before a step that would leave budgets lowered for good: those of these sources, or else of any."""
    lowered = {change.source_id for each in protections_of([campaign]) for change in each.changes}
    for source in sources_of([campaign]) if sources is None else sources:
        if source.id in lowered and source.connection and source.connection.may_apply:
            raise Conflict(f"“{campaign.name}” has cut budgets to protect its month. Put them back first.")


def drop_platform_access(campaign: Campaign) -> None:
    """Before it moves to another team: its sources, the leave to apply, and the way to put budgets back."""
    if (last := latest_update(campaign)) and not last.is_finished:
        raise Conflict(UNDER_WAY)
    check_nothing_to_put_back(campaign)
    for table in (Source, AutoApply, BudgetUpdate):
        db.session.execute(delete(table).filter_by(campaign_id=campaign.id))
