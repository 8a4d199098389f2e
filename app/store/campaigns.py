"""Campaigns, and the history of who changed what in each."""

from collections.abc import Iterable
from datetime import date, datetime
from enum import StrEnum
from hashlib import sha256
from zoneinfo import ZoneInfo

from sqlalchemy import BigInteger, String, false, func, select, update
from sqlalchemy.orm import Mapped, mapped_column, undefer

from app.records.changes import Revisions
from app.records.errors import Conflict, Gone
from app.records.settings import Settings
from app.store.database import Document, Model, Numbered, db, delete_rows, part_of, utc_now, wait_for_turn

MAX_NAME_LENGTH = 100
_DELETED = "This campaign has been deleted, or moved to another team."


class Campaign(Numbered, Model):
    __tablename__ = "campaigns"

    # The public demo has no team.
    team_id: Mapped[int | None] = part_of("teams")
    name: Mapped[str] = mapped_column(String(MAX_NAME_LENGTH))
    time_zone: Mapped[str] = mapped_column(String(64), default="UTC")
    settings: Mapped[Settings] = mapped_column(Document(Settings))
    is_archived: Mapped[bool] = mapped_column(default=False)
    is_simulated: Mapped[bool] = mapped_column(default=False)
    version: Mapped[int] = mapped_column(default=0)  # the number of its latest change
    stored_bytes: Mapped[int] = mapped_column(BigInteger, server_default="0")  # of its results and plans
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def is_public(self) -> bool:
        return self.team_id is None

    @property
    def revision(self) -> str:
        """Differs after any change to the settings. A form carries it, to tell when it is stale."""
        return sha256(repr((self.name, self.time_zone, self.settings)).encode()).hexdigest()[:16]

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.time_zone)).date()


def find_campaign(campaign_id: int) -> Campaign | None:
    return db.session.get(Campaign, campaign_id)


def campaigns_of(team_ids: Iterable[int]) -> list[Campaign]:
    """Oldest first."""
    query = select(Campaign).where(Campaign.team_id.in_(team_ids))
    return list(db.session.scalars(query.order_by(Campaign.id)))


def campaign_names(team_ids: Iterable[int], *, limit: int) -> list[tuple[int, int, str]]:
    """The team's ID, the campaign's ID and its name, for those that are not archived, by team and name."""
    query = select(Campaign.team_id, Campaign.id, Campaign.name).filter_by(is_archived=False)
    query = query.where(Campaign.team_id.in_(team_ids)).order_by(Campaign.team_id, func.lower(Campaign.name))
    return [(row.team_id, row.id, row.name) for row in db.session.execute(query.limit(limit))]


def count_campaigns(team_id: int | None) -> int:
    return db.session.scalars(select(func.count()).where(Campaign.team_id == team_id)).one()


def has_campaign_from(team_id: int, created_at: datetime) -> bool:
    return bool(db.session.scalar(select(Campaign.id).filter_by(team_id=team_id, created_at=created_at)))


def add_campaign(campaign: Campaign) -> None:
    db.session.add(campaign)
    db.session.flush()


def queue_for(campaign: Campaign) -> None:
    """Wait for the changes to it that are under way, and read it afresh. Other campaigns do not wait."""
    campaign_id, team_id = campaign.id, campaign.team_id
    wait_for_turn(campaign_id)
    found = db.session.get(Campaign, campaign_id, populate_existing=True)
    if found is None or found.team_id != team_id:  # the caller's right to it was checked for that team
        raise Gone(_DELETED)


def advance_version(campaign: Campaign) -> None:
    """Take the write lock, provided that the campaign is still as it was read."""
    same = update(Campaign).filter_by(id=campaign.id, version=campaign.version)
    if db.session.scalar(same.values(version=campaign.version + 1).returning(Campaign.id)) is None:
        if db.session.scalar(select(Campaign.id).filter_by(id=campaign.id)) is None:
            raise Gone(_DELETED)
        raise Conflict("Someone else changed this campaign at the same moment. Try again.")


def lock_campaign(campaign: Campaign) -> None:
    """For a change that makes no plan: read the campaign afresh, and give the change its number."""
    queue_for(campaign)
    advance_version(campaign)


def drop_campaign(campaign: Campaign) -> None:
    delete_rows(Campaign, id=campaign.id)


def find_public_campaign(*, since: datetime) -> Campaign | None:
    recent = select(Campaign).where(Campaign.team_id.is_(None), Campaign.created_at >= since)
    return db.session.scalars(recent.where(~Campaign.is_archived).limit(1)).first()


def delete_public_campaigns(*, before: datetime) -> None:
    delete_rows(Campaign, Campaign.created_at < before, team_id=None)


class Kind(StrEnum):
    SETTINGS = "settings"
    ADS = "ads"
    MERGE = "merge"
    ENTRY = "entry"
    IMPORT = "import"
    DELETION = "deletion"
    UNDO = "undo"
    APPLIED = "applied"
    BUDGETS = "budgets"


_REVERSIBLE = (Kind.ENTRY, Kind.IMPORT, Kind.DELETION, Kind.MERGE, Kind.BUDGETS)


class Change(Model):
    __tablename__ = "changes"

    campaign_id: Mapped[int] = part_of("campaigns", primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)  # within the campaign
    kind: Mapped[Kind]
    summary: Mapped[str]
    author: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    is_undone: Mapped[bool] = mapped_column(default=False)
    is_reversible: Mapped[bool] = mapped_column(server_default=false())  # what it replaced has been kept
    # The earlier changes whose results it stated again, and so relies on.
    repeats: Mapped[tuple[int, ...]] = mapped_column(Document(tuple[int, ...]), default=())
    revisions: Mapped[Revisions] = mapped_column(Document(Revisions), server_default="{}", deferred=True)

    @property
    def can_be_undone(self) -> bool:
        return self.is_reversible and not self.is_undone


def new_change(number: int, author: str, kind: Kind, summary: str) -> Change:
    return Change(number=number, kind=kind, summary=summary, author=author, is_reversible=kind in _REVERSIBLE)


def add_change(campaign: Campaign, author: str, kind: Kind, summary: str) -> Change:
    """The campaign must be locked, which gives the change its number."""
    change = new_change(campaign.version, author, kind, summary)
    change.campaign_id = campaign.id
    db.session.add(change)
    return change


def find_change(campaign: Campaign, number: int) -> Change | None:
    return db.session.get(Change, (campaign.id, number), populate_existing=True)


def changes_of(campaign: Campaign, *, limit: int, offset: int = 0) -> list[Change]:
    """Newest first."""
    changes = select(Change).where(Change.campaign_id == campaign.id).order_by(Change.number.desc())
    return list(db.session.scalars(changes.limit(limit).offset(offset)))


def all_changes(campaign: Campaign) -> Iterable[Change]:
    """Oldest first, with their revisions, and only a few in memory at a time."""
    query = select(Change).filter_by(campaign_id=campaign.id).order_by(Change.number)
    return db.session.scalars(query.options(undefer(Change.revisions)).execution_options(yield_per=20))


def later_changes_relying_on(change: Change) -> list[int]:
    """Those that stated its results again, and any merge, which may have moved them to another ad."""
    since = select(Change.number, Change.kind, Change.repeats).where(
        Change.campaign_id == change.campaign_id, Change.number > change.number, ~Change.is_undone
    )
    later = db.session.execute(since)
    return [number for number, kind, repeats in later if kind is Kind.MERGE or change.number in repeats]
