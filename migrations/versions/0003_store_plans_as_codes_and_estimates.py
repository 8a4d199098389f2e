"""Compress plans, store their headlines as messages, and keep applied amounts and the latest fit."""

import json
import zlib

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "fits",
        sa.Column("campaign_id", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["campaign_id"], ["campaigns.id"], name=op.f("fk_fits_campaign_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("campaign_id", name=op.f("pk_fits")),
    )
    new_columns = [
        sa.Column("applied_unit", sa.String(16), nullable=True),
        sa.Column("applied_amounts", sa.Text(), nullable=False, server_default="{}"),
        sa.Column("document", sa.LargeBinary(), nullable=True),
    ]
    for column in new_columns:
        op.add_column("plans", column)
    names = ["id", "applied_at", "headline", "plan", *(column.name for column in new_columns)]
    plans, connection = sa.table("plans", *map(sa.column, names)), op.get_bind()
    for plan_id, applied_at in connection.execute(sa.select(plans.c.id, plans.c.applied_at)).all():
        this = plans.c.id == plan_id
        text = connection.execute(sa.select(plans.c.plan).where(this)).scalar_one()
        connection.execute(plans.update().where(this).values(_converted(text, applied_at is not None)))
    with op.batch_alter_table("plans", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.alter_column("document", existing_type=sa.LargeBinary(), nullable=False)
        table.drop_column("plan")


def _converted(text: str, is_applied: bool) -> dict[str, object]:
    plan = json.loads(text)
    values = {"headline": json.dumps(plan["headline"]), "document": zlib.compress(text.encode(), 1)}
    if is_applied:
        cost = plan["settings"]["goal"].partition("_per_")[2]
        values["applied_unit"] = plan["settings"]["currency"] if cost == "spend" else f"{cost}s"
        values["applied_amounts"] = json.dumps({row["key"]: row["amount"] for row in plan["rows"]})
    return values
