"""Keep the little that looking back needs beside each plan, so that whole plans need not be unpacked."""

import json
import zlib
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.drop_column("plans", "has_results")
    op.add_column("plans", sa.Column("outline", sa.Text, nullable=False, server_default="{}"))
    connection = op.get_bind()
    read = sa.text("SELECT document FROM plans WHERE id = :id")
    write = sa.text("UPDATE plans SET outline = :outline WHERE id = :id")
    for plan_id in connection.scalars(sa.text("SELECT id FROM plans")).all():
        plan = json.loads(zlib.decompress(connection.scalar(read, {"id": plan_id})))
        connection.execute(write, {"id": plan_id, "outline": json.dumps(_outline(plan))})


def _outline(plan: dict[str, Any]) -> dict[str, Any]:
    covered = [row for row in plan["rows"] if row["forecast"]["high"] or not plan["forecast"]]
    return {
        "settings": plan["settings"],
        "has_rows": bool(plan["rows"]),
        "changes": [
            {"key": row["key"], "name": row["name"], "now": row["now"], "planned": row["amount"]}
            for row in plan["rows"]
            if Decimal(row["amount"]) != Decimal(row["now"]) and not row.get("holds")
        ],
        "forecast": plan["forecast"],
        "forecast_keys": [row["key"] for row in covered],
        "expected_exposure": sum(
            float(row["amount"]) if row.get("expected_spend") is None else row["expected_spend"]
            for row in covered
        ),
        "gain": plan.get("gain"),
    }
