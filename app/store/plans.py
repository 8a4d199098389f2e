"""Plans as they were issued, the latest fit, and each campaign's summary for the overview."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property

import msgspec
from sqlalchemy import ForeignKey, Index, ScalarResult, Select, String, func, select
from sqlalchemy.orm import Mapped, mapped_column, undefer

from app.records.messages import Text
from app.records.plans import Plan, Range
from app.records.reports import PlannedChange, Summary
from app.records.results import Period
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.database import Document, Model, db, delete_rows, dialect_insert, part_of, upsert, utc_now


@dataclass(frozen=True)
class Outline:
    """What the track record and the report need of a past plan."""

    settings: Settings
    has_rows: bool
    changes: tuple[PlannedChange, ...]
    forecast: Range | None
    forecast_keys: tuple[str, ...]  # of the rows that it covers, which are those with the main objective
    expected_exposure: float  # the spend or the trials of those rows
    gain: Range | None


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
    # What each row that is to change had, by key.
    changed_from: Mapped[dict[str, Decimal]] = mapped_column(
        Document(dict[str, Decimal]), server_default="{}"
    )
    shares: Mapped[dict[str, float]] = mapped_column(Document(dict[str, float]), deferred=True)
    outline: Mapped[Outline] = mapped_column(Document(Outline), deferred=True, server_default="{}")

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
    """Make the plan's row without storing it. This is the slow part, and needs no lock."""
    stored = StoredPlan(
        period=plan.period,
        headline=plan.headline,
        changed_from={row.key: row.now for row in plan.changes},
        applied_amounts={},
        shares={row.key: row.share for row in plan.rows},
        outline=_outline_of(plan),
        document=zlib.compress(msgspec.json.encode(plan), 1),
    )
    stored.plan = plan
    return stored


def _outline_of(plan: Plan) -> Outline:
    covered = [row for row in plan.rows if row.forecast.high or not plan.forecast]
    changing = [row for row in plan.rows if row.change and not row.holds]
    changes = tuple(PlannedChange(row.key, row.name, row.now, row.amount) for row in changing)
    keys = tuple(row.key for row in covered)
    exposure = sum(float(row.amount) if row.expected_spend is None else row.expected_spend for row in covered)
    return Outline(plan.settings, bool(plan.rows), changes, plan.forecast, keys, exposure, plan.gain)


def add_plan(campaign: Campaign, stored: StoredPlan) -> None:
    stored.campaign_id, stored.issued_in = campaign.id, campaign.version
    db.session.add(stored)


def note_applied(stored: StoredPlan, amounts: dict[str, Decimal], at: datetime | None = None) -> None:
    """`amounts` has every row that is set for the plan. It is applied once they include all its changes."""
    stored.applied_amounts, stored.applied_unit = amounts, stored.plan.settings.unit if amounts else None
    is_whole = bool(amounts) and len(stored.done) == stored.change_count
    stored.applied_at = (stored.applied_at or at or utc_now()) if is_whole else None


def applied_plans_for(campaign: Campaign, period: Period) -> list[StoredPlan]:
    """List the period's plans of which any row was applied, newest first."""
    applied = _newest_first(campaign).filter_by(applied_unit=campaign.settings.unit, period=period)
    return list(db.session.scalars(applied))


def stored_fit(campaign: Campaign) -> bytes | None:
    return db.session.scalar(select(StoredFit.data).filter_by(campaign_id=campaign.id))


def save_fit(campaign: Campaign, data: bytes) -> None:
    upsert(StoredFit, campaign_id=campaign.id, data=data)


def find_plan(campaign: Campaign, plan_id: int) -> StoredPlan | None:
    return _top(_newest_first(campaign).where(StoredPlan.id == plan_id)).first()


def latest_plan(campaign: Campaign) -> StoredPlan:
    """Load the newest plan. Every campaign has one, from the moment that it is created."""
    return _top(_newest_first(campaign)).one()


def previous_plan(campaign: Campaign) -> Plan | None:
    """The latest plan that split anything. It tells an ad that was rested from one that has stopped."""
    stored = _top(_newest_first(campaign).where(StoredPlan.shares != {})).first()
    return stored.plan if stored else None


def latest_plans(campaigns: Iterable[Campaign]) -> dict[int, StoredPlan]:
    """Load each campaign's newest plan without its rows, by campaign ID."""
    latest = select(func.max(StoredPlan.id)).where(StoredPlan.campaign_id == Campaign.id).scalar_subquery()
    ids = select(latest).select_from(Campaign).where(Campaign.id.in_([campaign.id for campaign in campaigns]))
    plans = db.session.scalars(select(StoredPlan).where(StoredPlan.id.in_(ids)))
    return {plan.campaign_id: plan for plan in plans}


def plans_of(campaign: Campaign, *, limit: int, offset: int = 0) -> list[StoredPlan]:
    """List plans, newest first, without loading their rows."""
    return list(db.session.scalars(_newest_first(campaign).limit(limit).offset(offset)))


def all_plans(campaign: Campaign) -> Iterator[StoredPlan]:
    """Yield every plan with its rows, oldest first, holding only a few in memory at a time."""
    query = select(StoredPlan).filter_by(campaign_id=campaign.id).options(undefer(StoredPlan.document))
    return db.session.scalars(query.order_by(StoredPlan.id).execution_options(yield_per=20))


def standing_plans(campaign: Campaign, within: Period) -> list[StoredPlan]:
    """For each planned period that ends in the span: its last plan with a change made, or else its last."""
    periods = [each for each in _last_plan_ids(campaign) if within.first <= each.last <= within.last]
    query = _newest_first(campaign).where(StoredPlan.period.in_(periods)).options(undefer(StoredPlan.outline))
    standing: dict[Period, StoredPlan] = {}
    for stored in db.session.scalars(query):
        if stored.period not in standing or (stored.done and not standing[stored.period].done):
            standing[stored.period] = stored
    return [standing[period] for period in sorted(standing) if period.dated == within.dated]


def settings_by_month(campaign: Campaign) -> dict[date, Settings]:
    """By the first day of each month that was planned for: the settings of its last plan."""
    last = {each.start.replace(day=1): at for each, at in _last_plan_ids(campaign).items() if each.dated}
    query = select(StoredPlan.period, StoredPlan.outline).where(StoredPlan.id.in_(last.values()))
    return {period.start.replace(day=1): outline.settings for period, outline in db.session.execute(query)}


def _last_plan_ids(campaign: Campaign) -> dict[Period, int]:
    """The ID of each period's last plan, from the oldest plan to the newest."""
    last = func.max(StoredPlan.id)
    query = select(StoredPlan.period, last).filter_by(campaign_id=campaign.id).group_by(StoredPlan.period)
    return dict(db.session.execute(query.order_by(last)).all())


def planned_shares(campaign: Campaign, wanted: Iterable[Period]) -> dict[Period, dict[str, float]]:
    """For each of these periods that had a plan: the shares of the last applied one, or else of the last."""
    last_applied = func.max(StoredPlan.id).filter(StoredPlan.applied_at.is_not(None))
    last = (
        select(func.coalesce(last_applied, func.max(StoredPlan.id)))
        .where(StoredPlan.campaign_id == campaign.id, StoredPlan.period.in_(wanted))
        .group_by(StoredPlan.period)
    )
    query = select(StoredPlan.period, StoredPlan.shares).where(StoredPlan.id.in_(last))
    return dict(db.session.execute(query).all())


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
    """Load the summaries that are stored, by campaign ID."""
    wanted = StoredSummary.campaign_id.in_([campaign.id for campaign in campaigns])
    rows = db.session.execute(select(StoredSummary.campaign_id, StoredSummary.summary).where(wanted))
    return dict(rows.all())


def save_summary(campaign: Campaign, summary: Summary) -> None:
    upsert(StoredSummary, campaign_id=campaign.id, summary=summary)


def drop_summary(campaign: Campaign) -> None:
    delete_rows(StoredSummary, campaign_id=campaign.id)


def add_missing_summary(campaign: Campaign, summary: Summary) -> None:
    """Store the summary, unless a change has meanwhile stored a newer one."""
    insert = dialect_insert(StoredSummary).values(campaign_id=campaign.id, summary=summary)
    db.session.execute(insert.on_conflict_do_nothing())
