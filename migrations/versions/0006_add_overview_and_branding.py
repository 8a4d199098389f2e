"""Add the overview's summaries, and teams' brands and comments for reports."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "summaries",
        _owner("campaign_id", "campaigns.id"),
        sa.Column("summary", sa.Text, nullable=False),
    )
    op.create_table(
        "brands",
        _owner("team_id", "teams.id"),
        sa.Column("name", sa.String(60), nullable=False),
        sa.Column("logo", sa.LargeBinary),
    )
    op.create_table(
        "report_comments",
        _owner("campaign_id", "campaigns.id"),
        sa.Column("span_first", sa.Integer, primary_key=True),
        sa.Column("span_last", sa.Integer, primary_key=True),
        sa.Column("span_dated", sa.Boolean, primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
    )


def _owner(name: str, target: str) -> sa.Column:
    return sa.Column(name, sa.Integer, sa.ForeignKey(target, ondelete="CASCADE"), primary_key=True)
