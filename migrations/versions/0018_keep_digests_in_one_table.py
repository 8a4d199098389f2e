"""Digests by mail and to webhooks share one table."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

SCHEDULE = "time_zone, due_at, problem"


def upgrade() -> None:
    op.create_table(
        "digests",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("user_id", sa.Integer, sa.ForeignKey("users.id", ondelete="CASCADE"), unique=True),
        sa.Column("team_id", sa.Integer, sa.ForeignKey("teams.id", ondelete="CASCADE"), unique=True),
        sa.Column("grantor_id", sa.Integer, sa.ForeignKey("users.id", ondelete="SET NULL"), index=True),
        sa.Column("label", sa.Text),
        sa.Column("address", sa.Text),
        sa.Column("time_zone", sa.String(64), nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False, index=True),
        sa.Column("problem", sa.Text, nullable=False),
        sa.CheckConstraint("(user_id IS NULL) <> (team_id IS NULL)", "one_owner"),
        sqlite_autoincrement=True,
    )
    for table, own in (
        ("mail_digests", "user_id"),
        ("webhook_digests", "team_id, grantor_id, label, address"),
    ):
        op.execute(f"INSERT INTO digests ({own}, {SCHEDULE}) SELECT {own}, {SCHEDULE} FROM {table}")
        op.drop_table(table)
