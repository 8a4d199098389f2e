"""An upload no longer holds its confirmation, which the job that stores it now takes as arguments."""

from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.drop_column("uploads", "confirmation")
