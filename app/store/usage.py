"""How much each team stores, and its quota."""

from sqlalchemy import bindparam, func, select

from app.config import MEGABYTE, current_config
from app.records.errors import Refusal
from app.store.campaigns import Campaign
from app.store.database import db
from app.store.imports import Upload, oldest_kept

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
