"""Plans as they were issued, the latest fit, and each campaign's summary for the overview."""

import zlib
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property

import msgspec
from sqlalchemy import ForeignKey, Index, ScalarResult, Select, String, delete, func, select
from sqlalchemy.orm import Mapped, mapped_column, undefer

from app.records.messages import Text
from app.records.plans import IssuedPlan, Plan
from app.records.reports import Summary
from app.records.results import Period
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.database import Document, Model, db, dialect_insert, part_of, upsert, utc_now


class StoredPlan(Model):
    __tablename__ = "plans"
    __table_args__ = (Index(None, "campaign_id", "id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    campaign_id: Mapped[int] = mapped_column(ForeignKey("campaigns.id", ondelete="CASCADE"))
    issued_in: Mapped[int]  # the number of the change that led to it
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    applied_at: Mapped[datetime | None]  # once all of its changes are made
    applied_unit: Mapped[str | None] = mapped_column(String(16))  # as `Settings.unit` was
    # The rows that were ticked or written for this plan, by key. What is set now is in the budgets alone.
    applied_amounts: Mapped[dict[str, Decimal]] = mapped_column(
        Document(dict[str, Decimal]), default=dict, server_default="{}"
    )

    # Copies of what lists and charts need, so that they do not have to read whole plans.
    period: Mapped[Period] = mapped_column(Document(Period))
    headline: Mapped[Text] = mapped_column(Document(Text))
    has_results: Mapped[bool]
    # What each row that is to change had, by key.
    changed_from: Mapped[dict[str, Decimal]] = mapped_column(
        Document(dict[str, Decimal]), server_default="{}"
    )
    shares: Mapped[dict[str, float]] = mapped_column(Document(dict[str, float]), deferred=True)

    # The plan as JSON, deflated: most of it is the same field names over again.
    document: Mapped[bytes] = mapped_column(deferred=True)

    @cached_property
    def plan(self) -> Plan:
        return msgspec.json.decode(zlib.decompress(self.document), type=Plan)

    @property
    def change_count(self) -> int:
        return len(self.changed_from)

    @property
    def done(self) -> set[str]:
        """The keys of the changes that have been made, whether or not to the planned amount."""
        return {key for key, was in self.changed_from.items() if self.applied_amounts.get(key, was) != was}


class StoredFit(Model):
    """What the engine believed at a campaign's latest plan. It can always be made again from the results."""

    __tablename__ = "fits"

    campaign_id: Mapped[int] = part_of("campaigns", primary_key=True)
    data: Mapped[bytes]


def packed(plan: Plan) -> StoredPlan:
    """Ready to be added. This is the slow part, and needs no lock."""
    stored = StoredPlan(
        period=plan.period,
        headline=plan.headline,
        has_results=plan.forecast is not None,
        changed_from={row.key: row.now for row in plan.changes},
        applied_amounts={},
        shares={row.key: row.share for row in plan.rows},
        document=zlib.compress(msgspec.json.encode(plan), 1),
    )
    stored.plan = plan
    return stored


def add_plan(campaign: Campaign, plan: Plan | StoredPlan) -> StoredPlan:
    stored = packed(plan) if isinstance(plan, Plan) else plan
    stored.campaign_id, stored.issued_in = campaign.id, campaign.version
    db.session.add(stored)
    return stored


def note_applied(stored: StoredPlan, amounts: dict[str, Decimal], at: datetime | None = None) -> None:
    """`amounts` has every row that is set for the plan. It is applied once they include all its changes."""
    stored.applied_amounts, stored.applied_unit = amounts, stored.plan.settings.unit if amounts else None
    is_whole = bool(amounts) and len(stored.done) == stored.change_count
    stored.applied_at = (stored.applied_at or at or utc_now()) if is_whole else None


def applied_plans_for(campaign: Campaign, period: Period) -> list[StoredPlan]:
    """Those of the period's plans of which any row was applied, newest first."""
    applied = _newest_first(campaign).filter_by(applied_unit=campaign.settings.unit, period=period)
    return list(db.session.scalars(applied))


def stored_fit(campaign: Campaign) -> bytes | None:
    return db.session.scalar(select(StoredFit.data).filter_by(campaign_id=campaign.id))


def save_fit(campaign: Campaign, data: bytes) -> None:
    upsert(StoredFit, campaign_id=campaign.id, data=data)


def find_plan(campaign: Campaign, plan_id: int) -> StoredPlan | None:
    return _top(_newest_first(campaign).where(StoredPlan.id == plan_id)).first()


def latest_plan(campaign: Campaign) -> StoredPlan:
    """Every campaign has one, from the moment that it is created."""
    return _top(_newest_first(campaign)).one()


def previous_plan(campaign: Campaign) -> Plan | None:
    """The latest plan that split anything. It tells an ad that was rested from one that has stopped."""
    stored = _top(_newest_first(campaign).where(StoredPlan.shares != {})).first()
    return stored.plan if stored else None


def latest_plans(campaigns: Iterable[Campaign]) -> dict[int, StoredPlan]:
    """By campaign ID."""
    latest = select(func.max(StoredPlan.id)).where(StoredPlan.campaign_id == Campaign.id).scalar_subquery()
    ids = select(latest).select_from(Campaign).where(Campaign.id.in_([campaign.id for campaign in campaigns]))
    return {
        plan.campaign_id: plan
        for plan in db.session.scalars(select(StoredPlan).where(StoredPlan.id.in_(ids)))
    }


def plans_of(campaign: Campaign, *, limit: int, offset: int = 0) -> list[StoredPlan]:
    """Newest first, without their rows."""
    return list(db.session.scalars(_newest_first(campaign).limit(limit).offset(offset)))


def all_plans(campaign: Campaign) -> Iterator[StoredPlan]:
    """Oldest first, with their rows, and only a few in memory at a time."""
    query = select(StoredPlan).where(StoredPlan.campaign_id == campaign.id).order_by(StoredPlan.id)
    return iter(
        db.session.scalars(query.options(undefer(StoredPlan.document)).execution_options(yield_per=20))
    )


def standing_plans(campaign: Campaign, within: Period) -> list[tuple[StoredPlan, IssuedPlan]]:
    """For each planned period that ends in the span: its last plan with a change made, or else its last."""
    standing: dict[Period, StoredPlan] = {}
    for stored in db.session.scalars(_newest_first(campaign)):
        period = stored.period
        is_wanted = period.dated == within.dated and within.first <= period.last <= within.last
        if is_wanted and (period not in standing or (stored.done and not standing[period].done)):
            standing[period] = stored
    by_id = {stored.id: stored for stored in standing.values()}
    documents = select(StoredPlan.id, StoredPlan.document).where(StoredPlan.id.in_(by_id))
    found = [
        (by_id[plan_id], msgspec.json.decode(zlib.decompress(document), type=IssuedPlan))
        for plan_id, document in db.session.execute(documents.execution_options(yield_per=20))
    ]
    return sorted(found, key=lambda pair: pair[0].period)


def settings_by_month(campaign: Campaign) -> dict[date, Settings]:
    """By the first day of each month that was planned for: the settings of its last plan."""
    periods = select(StoredPlan.id, StoredPlan.period).filter_by(campaign_id=campaign.id)
    last = {
        period.start.replace(day=1): plan_id
        for plan_id, period in db.session.execute(periods.order_by(StoredPlan.id))
        if period.dated
    }
    documents = db.session.scalars(select(StoredPlan.document).where(StoredPlan.id.in_(last.values())))
    plans = (msgspec.json.decode(zlib.decompress(each), type=IssuedPlan) for each in documents)
    return {plan.period.start.replace(day=1): plan.settings for plan in plans}


def planned_shares(campaign: Campaign, wanted: Iterable[Period]) -> dict[Period, dict[str, float]]:
    """For each of these periods that had a plan: the shares of the last applied one, or else of the last."""
    last_applied = func.max(StoredPlan.id).filter(StoredPlan.applied_at.is_not(None))
    last = (
        select(func.coalesce(last_applied, func.max(StoredPlan.id)))
        .where(StoredPlan.campaign_id == campaign.id, StoredPlan.period.in_(wanted))
        .group_by(StoredPlan.period)
    )
    query = select(StoredPlan.period, StoredPlan.shares).where(StoredPlan.id.in_(last))
    return {period: shares for period, shares in db.session.execute(query)}  # noqa: C416


def _newest_first(campaign: Campaign) -> Select[StoredPlan]:
    return select(StoredPlan).where(StoredPlan.campaign_id == campaign.id).order_by(StoredPlan.id.desc())


def _top(query: Select[StoredPlan]) -> ScalarResult[StoredPlan]:
    """The query's first plan, with its rows."""
    return db.session.scalars(query.options(undefer(StoredPlan.document)).limit(1))


class StoredSummary(Model):
    __tablename__ = "summaries"

    campaign_id: Mapped[int] = part_of("campaigns", primary_key=True)
    summary: Mapped[Summary] = mapped_column(Document(Summary))


def summaries_of(campaigns: Iterable[Campaign]) -> dict[int, Summary]:
    """By campaign ID."""
    wanted = StoredSummary.campaign_id.in_([campaign.id for campaign in campaigns])
    rows = db.session.execute(select(StoredSummary.campaign_id, StoredSummary.summary).where(wanted))
    return {row.campaign_id: row.summary for row in rows}


def save_summary(campaign: Campaign, summary: Summary) -> None:
    upsert(StoredSummary, campaign_id=campaign.id, summary=summary)


def drop_summary(campaign: Campaign) -> None:
    db.session.execute(delete(StoredSummary).filter_by(campaign_id=campaign.id))


def add_missing_summary(campaign: Campaign, summary: Summary) -> None:
    """One that a change has stored meanwhile is newer, and stays."""
    insert = dialect_insert(StoredSummary).values(campaign_id=campaign.id, summary=summary)
    db.session.execute(insert.on_conflict_do_nothing())
