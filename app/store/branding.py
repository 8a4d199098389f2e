"""What a team adds to its reports: its name and logo, and comments."""

from sqlalchemy import ForeignKey, LargeBinary, String, Text, delete, select
from sqlalchemy.orm import Mapped, mapped_column

from app.records.reports import Brand, Comment
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.database import Model, db, dialect_insert

MAX_BRAND_NAME_LENGTH = 60


class StoredBrand(Model):
    __tablename__ = "brands"

    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(String(MAX_BRAND_NAME_LENGTH))
    logo: Mapped[bytes | None] = mapped_column(LargeBinary)


class StoredComment(Model):
    __tablename__ = "report_comments"

    campaign_id: Mapped[int] = mapped_column(ForeignKey("campaigns.id", ondelete="CASCADE"), primary_key=True)
    span_first: Mapped[int] = mapped_column(primary_key=True)
    span_last: Mapped[int] = mapped_column(primary_key=True)
    span_dated: Mapped[bool] = mapped_column(primary_key=True)
    text: Mapped[str] = mapped_column(Text)


def brand_of(team_id: int | None) -> Brand | None:
    found = db.session.execute(select(StoredBrand.name, StoredBrand.logo).filter_by(team_id=team_id)).first()
    return Brand(*found) if found else None


def save_brand(team_id: int, brand: Brand) -> None:
    insert = dialect_insert(StoredBrand).values(team_id=team_id, **vars(brand))
    db.session.execute(insert.on_conflict_do_update(index_elements=["team_id"], set_=vars(brand)))


def comments_of(campaign: Campaign) -> list[Comment]:
    """The latest span first."""
    query = select(*StoredComment.__table__.c).filter_by(campaign_id=campaign.id)
    rows = db.session.execute(query.order_by(StoredComment.span_last.desc(), StoredComment.span_first))
    return [Comment(Period(row.span_first, row.span_last, row.span_dated), row.text) for row in rows]


def save_comment(campaign: Campaign, comment: Comment) -> None:
    """An empty one is removed."""
    span = comment.span
    key = {
        "campaign_id": campaign.id,
        "span_first": span.first,
        "span_last": span.last,
        "span_dated": span.dated,
    }
    if comment.text:
        insert = dialect_insert(StoredComment).values(**key, text=comment.text)
        db.session.execute(
            insert.on_conflict_do_update(index_elements=list(key), set_={"text": comment.text})
        )
    else:
        db.session.execute(delete(StoredComment).filter_by(**key))
