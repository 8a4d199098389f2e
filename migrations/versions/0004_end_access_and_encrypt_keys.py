"""End access with membership, and encrypt keys."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # The server encrypts the values as it starts, once it has a key.
    with op.batch_alter_table("users", table_kwargs={"sqlite_autoincrement": True}) as users:
        users.alter_column("totp_key", type_=sa.Text)
