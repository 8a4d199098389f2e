"""Connections, the sources that are pulled through them, and the budgets that are written back."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Self, TypeVar

from sqlalchemy import ForeignKey, Select, String, delete, false, select, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.records.ads import Key
from app.records.errors import Conflict
from app.records.results import Period
from app.records.sources import (
    BudgetChange,
    LiveBudget,
    OpenQuestion,
    Platform,
    PlatformAccount,
    Selection,
    Simulation,
)
from app.store.campaigns import MAX_NAME_LENGTH, Campaign
from app.store.database import Document, Model, db, dialect_insert, part_of, utc_now
from app.store.encryption import encrypted_column
from app.store.jobs import Leased
from app.store.plans import StoredPlan
from app.store.teams import Grant, Role

Row = TypeVar("Row")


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

    sources: Mapped[list["Source"]] = relationship(viewonly=True, order_by="Source.id")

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
    """A sheet, with an address and a grantor, or an account, with a connection and a selection."""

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

    @property
    def may_apply(self) -> bool:
        return bool(self.connection and self.connection.may_apply)

    @property
    def account(self) -> PlatformAccount:
        assert self.selection, "This source is an address"
        return self.selection.account

    @property
    def ad_account(self) -> Key:
        """The `account_key` of the ads that it pulls. Empty for a sheet, and for sales."""
        return self.connection.platform.ad_account(self.account.id) if self.connection else ()

    def includes(self, platform_campaign_id: str) -> bool:
        return bool(self.selection and self.selection.includes(platform_campaign_id))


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

    campaign: Mapped[Campaign] = relationship()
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
        if not source or source.campaign_id == other.campaign_id:
            return False
        return (
            source.includes(self.platform_campaign_id)
            and source.may_apply
            and not source.campaign.is_archived
        )


def _afresh(query: Select[Row]) -> list[Row]:
    """Read the rows again even if the session has them, since other workers change them."""
    return list(db.session.scalars(query.execution_options(populate_existing=True)))


def _rows_of(table: Any, campaigns: Iterable[Campaign], *conditions: Any) -> list[Any]:
    """Return the campaigns' rows that meet the conditions, oldest first."""
    query = select(table).where(table.campaign_id.in_([each.id for each in campaigns]), *conditions)
    return _afresh(query.order_by(table.id))


def find_connection(connection_id: int) -> Connection | None:
    return db.session.get(Connection, connection_id, populate_existing=True)


def connections_of(team_id: int | None) -> list[Connection]:
    return _afresh(select(Connection).filter_by(team_id=team_id).order_by(Connection.id))


def all_connections() -> list[Connection]:
    return _afresh(select(Connection).order_by(Connection.id))


def replace_credentials(connection_id: int, old: str | None, new: str) -> None:
    """Store a renewed token, unless the connection has been made anew meanwhile."""
    db.session.execute(
        update(Connection).filter_by(id=connection_id, credentials=old).values(credentials=new)
    )


def erase_stopped_credentials() -> None:
    stopped = Connection.grantor_id.is_(None) & Connection.credentials.is_not(None)
    if db.session.scalar(select(Connection.id).where(stopped).limit(1)):  # most minutes need no write lock
        db.session.execute(update(Connection).where(stopped).values(credentials=None))


def find_source(source_id: int) -> Source | None:
    return db.session.get(Source, source_id, populate_existing=True)


def sources_of(campaigns: Iterable[Campaign]) -> list[Source]:
    return _rows_of(Source, campaigns)


def active_sources(only_due: bool = False) -> list[tuple[int, int | None]]:
    """Return the ID and the team of each source whose campaign is not archived."""
    query = (
        select(Source.id, Campaign.team_id)
        .join(Campaign)
        .where(~Campaign.is_archived)
        .order_by(Source.due_at)
    )
    return list(db.session.execute(query.where(Source.waits_for_a_worker()) if only_due else query))


def make_due(source_ids: Iterable[int]) -> None:
    later = update(Source).where(Source.id.in_(source_ids), Source.due_at > utc_now())
    db.session.execute(later.values(due_at=utc_now()))


def retry_unread_sheets(campaign: Campaign) -> None:
    """Make unreadable sheets due, since an import by hand may have taught the campaign to read them."""
    make_due(source.id for source in sources_of([campaign]) if source.remedy is Remedy.IMPORT)


def claims_in(source: Source) -> list[Claim]:
    """Return the claims on the budgets of a source's ad account, by any campaign in any team."""
    return _afresh(select(Claim).filter_by(account=" ".join(source.ad_account)))


def claim(source: Source, budget: LiveBudget, by: BudgetUpdate) -> bool:
    """Claim a budget for a source, if it may write it. Of two that ask at once, the second is refused."""
    key = {"account": " ".join(source.ad_account), "holder_key": budget.key}
    values = {"source_id": source.id, "update_id": by.id, "written_at": utc_now()}
    values["platform_campaign_id"] = budget.campaign_ids[0]
    db.session.execute(dialect_insert(Claim).values(key | values).on_conflict_do_nothing())
    if db.session.get_one(Claim, key, populate_existing=True, with_for_update=True).excludes(source):
        return False
    db.session.execute(update(Claim).filter_by(**key).values(values))
    return True


def find_update(update_id: int) -> BudgetUpdate | None:
    return db.session.get(BudgetUpdate, update_id, populate_existing=True)


def updates_of(campaign: Campaign, *, limit: int, offset: int = 0) -> list[BudgetUpdate]:
    """Return a campaign's updates, newest first."""
    query = select(BudgetUpdate).filter_by(campaign_id=campaign.id).order_by(BudgetUpdate.id.desc())
    return _afresh(query.limit(limit).offset(offset))


def latest_update(campaign: Campaign) -> BudgetUpdate | None:
    return next(iter(updates_of(campaign, limit=1)), None)


def updates_put_back_with(one: BudgetUpdate) -> list[BudgetUpdate]:
    """Return the updates of the same plan, or all since the same protection began, oldest first."""
    if one.lasts_until is None:
        of_plan = BudgetUpdate.plan_id == one.plan_id, BudgetUpdate.purpose != Purpose.PROTECTION
        return _rows_of(BudgetUpdate, [one.campaign], *of_plan)
    first, *_ = _rows_of(BudgetUpdate, [one.campaign], BudgetUpdate.lasts_until == one.lasts_until) or [one]
    return _rows_of(BudgetUpdate, [one.campaign], BudgetUpdate.id >= first.id)


def protections_of(campaigns: Iterable[Campaign]) -> list[BudgetUpdate]:
    """Return the updates of protections that have not been put back."""
    return _rows_of(BudgetUpdate, campaigns, BudgetUpdate.lasts_until.is_not(None))


def updates_since(campaigns: Iterable[Campaign], moment: datetime) -> list[BudgetUpdate]:
    return _rows_of(BudgetUpdate, campaigns, BudgetUpdate.created_at >= moment)


def has_update_since(campaign: Campaign, period: Period, moment: datetime) -> bool:
    """Whether budgets were set for a plan of that period, or at all since that moment."""
    is_for_period = BudgetUpdate.plan.has(StoredPlan.period == period)
    return bool(_rows_of(BudgetUpdate, [campaign], is_for_period | (BudgetUpdate.created_at >= moment)))


def campaigns_to_put_back() -> list[Campaign]:
    due = select(BudgetUpdate.campaign_id).where(BudgetUpdate.lasts_until <= utc_now())
    return list(db.session.scalars(select(Campaign).where(Campaign.id.in_(due))))


def end_protection(one: BudgetUpdate) -> None:
    ended = update(BudgetUpdate).filter_by(campaign_id=one.campaign_id, lasts_until=one.lasts_until)
    db.session.execute(ended.values(lasts_until=None, purpose=Purpose.PROTECTION))


def updates_to_carry_out() -> list[tuple[int, int | None]]:
    """Return the ID and the team of each update that waits for a worker."""
    query = select(BudgetUpdate.id, Campaign.team_id).join(Campaign)
    return list(db.session.execute(query.where(BudgetUpdate.waits_for_a_worker())))


def auto_applies_of(campaigns: Iterable[Campaign]) -> list[AutoApply]:
    return _rows_of(AutoApply, campaigns)


def find_auto_apply(campaign: Campaign) -> AutoApply | None:
    return next(iter(auto_applies_of([campaign])), None)


def auto_applying_campaign_ids() -> list[int]:
    return list(db.session.scalars(select(AutoApply.campaign_id).join(Campaign).where(~Campaign.is_archived)))


def check_none_under_way(campaign: Campaign) -> None:
    if (last := latest_update(campaign)) and not last.is_finished:
        raise Conflict("This campaign’s budgets are being set just now. Wait until that has finished.")


def check_nothing_to_put_back(campaign: Campaign, sources: Iterable[Source] | None = None) -> None:
    """Refuse a step that would leave budgets lowered for good: those of these sources, or else of any."""
    lowered = {change.source_id for each in protections_of([campaign]) for change in each.changes}
    for source in sources_of([campaign]) if sources is None else sources:
        if source.id in lowered and source.may_apply:
            raise Conflict(f"“{campaign.name}” has cut budgets to protect its month. Put them back first.")


def drop_platform_access(campaign: Campaign) -> None:
    """Delete the sources, the leave to apply and the updates of a campaign that moves to another team."""
    check_none_under_way(campaign)
    check_nothing_to_put_back(campaign)
    for table in (Source, AutoApply, BudgetUpdate):
        db.session.execute(delete(table).filter_by(campaign_id=campaign.id))
