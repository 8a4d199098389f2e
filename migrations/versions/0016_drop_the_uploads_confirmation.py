"""Drops an upload's confirmation, which its job takes as arguments, and caches that lack the ads."""

from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.drop_column("uploads", "confirmation")
    op.execute("DELETE FROM result_cache")
