"""How much each team stores, and its quota."""

from sqlalchemy import func, select

from app.config import MEGABYTE, current_config
from app.records.errors import Refusal
from app.store.campaigns import Campaign
from app.store.database import db
from app.store.imports import Upload, oldest_kept


def used_bytes(team_id: int) -> int:
    """Its campaigns' results and plans, with all that undoing needs, and the uploads that are waiting."""
    campaigns = select(func.sum(Campaign.stored_bytes)).where(Campaign.team_id == team_id)
    uploads = select(func.sum(Upload.size)).where(
        Upload.team_id == team_id, Upload.created_at >= oldest_kept()
    )
    sums = db.session.execute(select(campaigns.scalar_subquery(), uploads.scalar_subquery())).one()
    return int(sum(filter(None, sums)))


def check_quota(team_id: int | None, adding: int = 0) -> None:
    quota = current_config().team_storage
    if team_id is not None and quota and used_bytes(team_id) + adding > quota:
        raise Refusal(
            f"This would take the team past its {quota // MEGABYTE:,} MB of storage. Download and delete "
            "campaigns that are over, or cancel uploads that wait to be imported: those go by themselves "
            "after a day."
        )
