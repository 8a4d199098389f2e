"""Store a plan's headline as a message, and keep the amounts that were applied."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("plans", sa.Column("applied_amounts", sa.Text(), nullable=False, server_default="{}"))
    plans = sa.table("plans", *map(sa.column, ["id", "applied_at", "applied_amounts", "headline", "plan"]))
    connection = op.get_bind()
    listed = sa.select(plans.c.id, plans.c.headline, plans.c.applied_at)
    for plan_id, headline, applied_at in connection.execute(listed).all():
        this, values = plans.c.id == plan_id, {"headline": json.dumps(headline)}
        if applied_at:
            rows = json.loads(connection.execute(sa.select(plans.c.plan).where(this)).scalar_one())["rows"]
            values["applied_amounts"] = json.dumps({row["key"]: row["amount"] for row in rows})
        connection.execute(plans.update().where(this).values(values))
