"""Add ad accounts and budget holders."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _open_receipts_to_forms()


def _open_receipts_to_forms() -> None:
    op.create_table(
        "idempotency_keys",
        sa.Column("sender", sa.String(80), nullable=False),
        sa.Column("key", sa.String(255), nullable=False),
        sa.Column("fingerprint", sa.String(64), nullable=False),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("sender", "key", name="pk_idempotency_keys"),
    )
    op.create_index("ix_idempotency_keys_created_at", "idempotency_keys", ["created_at"])
    op.execute(
        "INSERT INTO idempotency_keys SELECT 'key ' || key_id, label, request, status, answer, created_at "
        "FROM receipts WHERE status IS NOT NULL"
    )
    op.drop_table("receipts")
