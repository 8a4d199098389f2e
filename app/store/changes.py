"""A campaign's history: who changed what, and when."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import Enum, ForeignKey, Text, false, select
from sqlalchemy.orm import Mapped, mapped_column

from app.records.changes import Revisions
from app.store.campaigns import Campaign
from app.store.database import Model, db, utc_now
from app.store.documents import Document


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

    campaign_id: Mapped[int] = mapped_column(ForeignKey("campaigns.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)  # within the campaign
    kind: Mapped[Kind] = mapped_column(Enum(Kind, native_enum=False, length=16))
    summary: Mapped[str] = mapped_column(Text)
    author: Mapped[str] = mapped_column(Text)
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    is_undone: Mapped[bool] = mapped_column(default=False)
    is_reversible: Mapped[bool] = mapped_column(
        server_default=false()
    )  # whether what it replaced has been kept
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


def later_changes_relying_on(change: Change) -> list[int]:
    """Those that stated its results again, and any merge, which may have moved them to another ad."""
    since = select(Change.number, Change.kind, Change.repeats).where(
        Change.campaign_id == change.campaign_id, Change.number > change.number, ~Change.is_undone
    )
    later = db.session.execute(since)
    return [number for number, kind, repeats in later if kind is Kind.MERGE or change.number in repeats]
