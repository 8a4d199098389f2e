"""Let campaigns protect their month, and note which source writes each platform budget."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column(
        "auto_applies", sa.Column("protects_month", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column(
        "budget_updates", sa.Column("purpose", sa.String(16), nullable=False, server_default="APPROVED")
    )
    op.add_column("budget_updates", sa.Column("lasts_until", sa.DateTime))
    op.create_index("ix_budget_updates_lasts_until", "budget_updates", ["lasts_until"])
    op.execute("UPDATE budget_updates SET purpose = 'AUTOMATIC' WHERE author = 'Automatic apply'")
    op.create_table(
        "budget_claims",
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("account", "holder_key", "platform_campaign_id")
        ),
        sa.Column("source_id", sa.Integer),
        sa.Column("update_id", sa.Integer, nullable=False),
        sa.Column("written_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("account", "holder_key", name="pk_budget_claims"),
        sa.ForeignKeyConstraint(
            ["source_id"], ["sources.id"], "fk_budget_claims_source_id", ondelete="SET NULL"
        ),
    )
    op.create_index("ix_budget_claims_source_id", "budget_claims", ["source_id"])
