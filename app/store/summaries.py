"""Each campaign's summary for the overview. It is derived, so one that is missing can be made again."""

from collections.abc import Iterable

from sqlalchemy import ForeignKey, select
from sqlalchemy.orm import Mapped, mapped_column

from app.records.overview import Summary
from app.store.campaigns import Campaign
from app.store.database import Model, db, dialect_insert
from app.store.documents import Document


class StoredSummary(Model):
    __tablename__ = "summaries"

    campaign_id: Mapped[int] = mapped_column(ForeignKey("campaigns.id", ondelete="CASCADE"), primary_key=True)
    summary: Mapped[Summary] = mapped_column(Document(Summary))


def summaries_of(campaigns: Iterable[Campaign]) -> dict[int, Summary]:
    """By campaign ID."""
    wanted = StoredSummary.campaign_id.in_([campaign.id for campaign in campaigns])
    rows = db.session.execute(select(StoredSummary.campaign_id, StoredSummary.summary).where(wanted))
    return {row.campaign_id: row.summary for row in rows}


def save_summary(campaign: Campaign, summary: Summary) -> None:
    insert = dialect_insert(StoredSummary).values(campaign_id=campaign.id, summary=summary)
    db.session.execute(
        insert.on_conflict_do_update(index_elements=["campaign_id"], set_={"summary": summary})
    )


def add_missing_summary(campaign: Campaign, summary: Summary) -> None:
    """One that a change has stored meanwhile is newer, and stays."""
    insert = dialect_insert(StoredSummary).values(campaign_id=campaign.id, summary=summary)
    db.session.execute(insert.on_conflict_do_nothing())
