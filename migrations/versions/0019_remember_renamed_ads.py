"""An alias may come from a rename, which does not say what becomes of results under both names."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    with op.batch_alter_table("aliases") as aliases:
        aliases.alter_column("is_added", existing_type=sa.Boolean, nullable=True)
