"""Files that wait to be imported, what is remembered of each layout, and the team's quota of storage."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
import zstandard
from sqlalchemy import bindparam, func, select, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.config import MEGABYTE, current_config
from app.records.errors import Conflict, Refusal
from app.store.campaigns import Campaign, Change
from app.store.database import Document, Model, db, delete_rows, part_of, utc_now

UPLOAD_LIFE = timedelta(days=1)
MAX_UPLOADS_PER_TEAM = 40  # waiting at once; older ones give way


class Upload(Model):
    __tablename__ = "uploads"

    id: Mapped[str] = mapped_column(sa.String(32), primary_key=True, default=lambda: secrets.token_hex(16))
    team_id: Mapped[int] = part_of("teams")
    # Empty while the files are to start a campaign.
    campaign_id: Mapped[int | None] = part_of("campaigns")
    size: Mapped[int] = mapped_column(sa.BigInteger, server_default="0")  # the bytes that are stored for it
    choices: Mapped[dict[str, Any]] = mapped_column(Document(), server_default="{}")
    is_imported: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=utc_now, index=True)
    campaign: Mapped[Campaign | None] = relationship(lazy="joined", viewonly=True)


class UploadPart(Model):
    """A file, or what the files were read as. It has a table of its own, since answers rewrite an upload."""

    __tablename__ = "upload_parts"

    upload_id: Mapped[str] = part_of("uploads", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    name: Mapped[str]  # a file's; empty for pasted text
    packed: Mapped[bytes]


class Layout(Model):
    """A row for each import, so that undoing one brings back what was remembered before it."""

    __tablename__ = "layouts"

    id: Mapped[int] = mapped_column(primary_key=True)
    campaign_id: Mapped[int] = part_of("campaigns")
    signature: Mapped[str] = mapped_column(sa.String(32))
    habits: Mapped[dict[str, Any]] = mapped_column(Document())
    learned_in: Mapped[int | None]  # the number of a change


READINGS = -1  # the position of the part that holds what the files were read as


def add_upload(team_id: int, campaign_id: int | None, files: Sequence[tuple[str, bytes]]) -> Upload:
    """`files` are names with packed contents. `save_readings` must follow, and works out the size."""
    waiting = select(Upload.id).where(Upload.team_id == team_id, ~Upload.is_imported)
    crowded_out = waiting.order_by(Upload.created_at.desc()).offset(MAX_UPLOADS_PER_TEAM - 1)
    delete_rows(Upload, Upload.id.in_(crowded_out))
    upload = Upload(team_id=team_id, campaign_id=campaign_id)
    db.session.add(upload)
    db.session.flush()
    db.session.add_all(
        UploadPart(upload_id=upload.id, position=at, name=name, packed=packed)
        for at, (name, packed) in enumerate(files)
    )
    return upload


def oldest_kept() -> datetime:
    return utc_now() - UPLOAD_LIFE


def find_upload(upload_id: str) -> Upload | None:
    return db.session.scalar(select(Upload).where(Upload.id == upload_id, Upload.created_at >= oldest_kept()))


def load_files(upload: Upload) -> list[tuple[str, bytes]]:
    """Return each file's name and content."""
    parts = select(UploadPart.name, UploadPart.packed).where(
        UploadPart.upload_id == upload.id, UploadPart.position != READINGS
    )
    rows = db.session.execute(parts.order_by(UploadPart.position))
    return [(name, zstandard.decompress(packed)) for name, packed in rows]


def load_readings(upload: Upload) -> bytes | None:
    packed = db.session.scalar(select(UploadPart.packed).filter_by(upload_id=upload.id, position=READINGS))
    return packed and zstandard.decompress(packed)


def save_readings(upload: Upload, packed: bytes | None) -> None:
    delete_rows(UploadPart, upload_id=upload.id, position=READINGS)
    if packed:
        db.session.add(UploadPart(upload_id=upload.id, position=READINGS, name="", packed=packed))
    sizes = select(func.sum(func.length(UploadPart.packed))).filter_by(upload_id=upload.id)
    upload.size = db.session.scalar(sizes) or 0


class AlreadyImported(Conflict):
    """The same confirmation came twice."""


def lock_upload(upload: Upload) -> None:
    """Make other writers wait, and read its answers afresh."""
    waiting = update(Upload).where(Upload.id == upload.id, ~Upload.is_imported).values(size=Upload.size)
    if db.session.scalar(waiting.returning(Upload.id)) is None:
        raise AlreadyImported("These files have already been imported or cancelled.")
    db.session.refresh(upload, ["choices"])


def close_upload(upload: Upload, campaign: Campaign) -> None:
    """Drop the files, and note the campaign that they went to."""
    delete_rows(UploadPart, upload_id=upload.id)
    upload.is_imported, upload.campaign_id, upload.size = True, campaign.id, 0


def drop_uploads(campaign: Campaign) -> None:
    delete_rows(Upload, campaign_id=campaign.id)


def load_layouts(campaign: Campaign) -> dict[str, dict[str, Any]]:
    """The habits of each layout that the campaign has imported, by signature, oldest first."""
    undone = select(Change.number).where(Change.campaign_id == campaign.id, Change.is_undone)
    latest = (
        select(func.max(Layout.id))
        .where(Layout.campaign_id == campaign.id, func.coalesce(Layout.learned_in, 0).not_in(undone))
        .group_by(Layout.signature)
    )
    query = select(Layout.signature, Layout.habits).where(Layout.id.in_(latest)).order_by(Layout.id)
    return {row.signature: row.habits for row in db.session.execute(query)}


def save_layout(
    campaign: Campaign, signature: str, habits: dict[str, Any], learned_in: int | None = None
) -> None:
    db.session.add(Layout(campaign_id=campaign.id, signature=signature, habits=habits, learned_in=learned_in))


RESERVE = 0.1  # of the quota: undoing and changing settings store a plan too, and may go this far past it

# Built once, as every submission runs it.
_SIZES = select(
    select(func.sum(Campaign.stored_bytes)).where(Campaign.team_id == bindparam("team")).scalar_subquery(),
    select(func.sum(Upload.size))
    .where(Upload.team_id == bindparam("team"), Upload.created_at >= bindparam("since"))
    .scalar_subquery(),
)


def used_bytes(team_id: int) -> int:
    """Its campaigns' results and plans, with all that undoing needs, and the uploads that are waiting."""
    sizes = db.session.execute(_SIZES, {"team": team_id, "since": oldest_kept()}).one()
    return int(sum(filter(None, sizes)))


def check_quota(team_id: int | None, adding: int = 0, *, with_reserve: bool = False) -> None:
    quota = current_config().team_storage
    if team_id is not None and quota and used_bytes(team_id) + adding > quota * (1 + RESERVE * with_reserve):
        raise Refusal(
            f"This would take the team past its {quota // MEGABYTE:,} MB of storage. Download and delete "
            "campaigns that are over, or cancel uploads that wait to be imported: those go by themselves "
            "after a day."
        )
