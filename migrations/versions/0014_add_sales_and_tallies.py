"""Keep the business's own daily sales, and a CRM's daily sums."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    _of_days(
        "sales",
        [],
        sa.Column("orders", sa.Float),
        sa.Column("revenue", sa.Float),
        sa.CheckConstraint("orders >= 0", name=op.f("ck_sales_orders")),
    )
    _of_days(
        "tallies",
        ["tag", "stage", "is_column"],
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("count", sa.Float),
        sa.Column("amount", sa.Float),
        sa.Column("is_column", sa.Boolean, nullable=False),
        sa.CheckConstraint("count >= 0", name=op.f("ck_tallies_count")),
    )


def _of_days(table: str, key: list[str], *rest: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        *(
            sa.Column(name, sa.Integer, nullable=False, autoincrement=False)
            for name in ("campaign_id", "day")
        ),
        *rest,
        sa.PrimaryKeyConstraint("campaign_id", "day", *key, name=f"pk_{table}"),
        sa.ForeignKeyConstraint(
            ["campaign_id"], ["campaigns.id"], f"fk_{table}_campaign_id", ondelete="CASCADE"
        ),
    )
