"""Budgets that we set on platforms, and an owner's leave to do so unasked."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal

from sqlalchemy import ForeignKey, Text, delete, func, select
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.records.errors import Conflict
from app.records.results import Period
from app.records.sources import BudgetChange
from app.store.campaigns import Campaign
from app.store.database import Model, db, utc_now
from app.store.documents import Document
from app.store.jobs import Leased
from app.store.plans import StoredPlan
from app.store.sources import Source
from app.store.teams import Grant, Role

UNDER_WAY = "This campaign’s budgets are being set just now. Wait until that has finished."


class BudgetUpdate(Leased, Model):
    """One approval: of a plan's changes, or of putting back the budgets from before it."""

    __tablename__ = "budget_updates"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    campaign_id: Mapped[int] = mapped_column(ForeignKey("campaigns.id", ondelete="CASCADE"), index=True)
    plan_id: Mapped[int] = mapped_column(ForeignKey("plans.id", ondelete="CASCADE"), index=True)
    is_revert: Mapped[bool] = mapped_column(default=False)
    author: Mapped[str] = mapped_column(Text)
    changes: Mapped[tuple[BudgetChange, ...]] = mapped_column(Document(tuple[BudgetChange, ...]))  # in order
    problem: Mapped[str] = mapped_column(Text, default="")  # why it stopped early
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def is_finished(self) -> bool:
        return self.due_at is None


class AutoApply(Grant, Model):
    __tablename__ = "auto_applies"
    __table_args__ = ({"sqlite_autoincrement": True},)

    kind = "automatic-apply rule"
    least_role = Role.OWNER

    id: Mapped[int] = mapped_column(primary_key=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), index=True)
    campaign_id: Mapped[int] = mapped_column(ForeignKey("campaigns.id", ondelete="CASCADE"), unique=True)
    max_change: Mapped[Decimal] = mapped_column(Document(Decimal))  # a fraction of any one budget
    max_daily_total: Mapped[Decimal] = mapped_column(Document(Decimal))
    currency: Mapped[str] = mapped_column(Text)  # the campaign's, when that total was set
    held_back: Mapped[str] = mapped_column(Text, default="")  # why the latest plan waits for a person

    campaign: Mapped[Campaign] = relationship()

    @property
    def label(self) -> str:
        return self.campaign.name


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


def updates_for_plan(plan_id: int) -> list[BudgetUpdate]:
    """Oldest first."""
    return list(db.session.scalars(select(BudgetUpdate).filter_by(plan_id=plan_id).order_by(BudgetUpdate.id)))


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


def updates_to_carry_out() -> Sequence[tuple[int, int | None]]:
    """The ID and the team of each."""
    query = select(BudgetUpdate.id, Campaign.team_id).join(Campaign)
    return db.session.execute(query.where(BudgetUpdate.waits_for_a_worker())).all()


def find_auto_apply(campaign: Campaign) -> AutoApply | None:
    query = select(AutoApply).filter_by(campaign_id=campaign.id)
    return db.session.scalar(query.execution_options(populate_existing=True))


def auto_applying_campaign_ids() -> list[int]:
    return list(db.session.scalars(select(AutoApply.campaign_id).join(Campaign).where(~Campaign.is_archived)))


def drop_auto_apply(campaign: Campaign) -> None:
    db.session.execute(delete(AutoApply).filter_by(campaign_id=campaign.id))


def drop_platform_access(campaign: Campaign) -> None:
    """Before it moves to another team: its sources, the leave to apply, and the way to put budgets back."""
    if (update := latest_update(campaign)) and not update.is_finished:
        raise Conflict(UNDER_WAY)
    for table in (Source, AutoApply, BudgetUpdate):
        db.session.execute(delete(table).filter_by(campaign_id=campaign.id))
