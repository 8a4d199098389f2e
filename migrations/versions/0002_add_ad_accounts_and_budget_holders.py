"""Add ad accounts and budget holders, and pack each period's results into one row."""

import zlib
from itertools import groupby

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

METRICS = ("impressions", "clicks", "conversions", "spend", "revenue")
SUMS = [f"{metric}_{when}" for when in ("before", "after") for metric in METRICS]


def upgrade() -> None:
    _open_receipts_to_forms()
    _add_accounts_and_holders()
    _note_what_can_be_undone()
    _pack("results", _block_table("result_blocks"))
    _pack("earlier_results", _block_table("earlier_blocks", "replaced_in"), "replaced_in")
    _rename_sightings()
    for table in ("results", "earlier_results", "sightings", "periods"):
        op.drop_table(table)
    _count_stored_bytes()


def _add_accounts_and_holders() -> None:
    for table in ("ads", "earlier_ads"):
        for name in ("account", "account_id", "objective", "currency"):
            op.add_column(table, sa.Column(name, sa.Text, nullable=False, server_default=""))
        op.add_column(table, sa.Column("delivery", sa.String(16), nullable=False, server_default="UNKNOWN"))
    op.add_column("ads", sa.Column("merged_in", sa.Integer))
    op.create_table(
        "accounts_and_holders",
        *_of_campaign("accounts_and_holders"),
        sa.Column("accounts", sa.Text, nullable=False),
        sa.Column("holders", sa.Text, nullable=False),
    )


def _note_what_can_be_undone() -> None:
    op.add_column(
        "changes", sa.Column("is_reversible", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("changes", sa.Column("revisions", sa.Text, nullable=False, server_default="{}"))
    op.execute("UPDATE changes SET is_reversible = kind IN ('ENTRY', 'IMPORT', 'DELETION')")
    op.execute(
        "UPDATE changes SET summary = 'Moved the campaign to another team' "
        "WHERE kind = 'SETTINGS' AND summary LIKE 'Moved the campaign to %'"
    )


def _of_campaign(table: str, *keys: str) -> list:
    """A table's key: a campaign, and then these integers."""
    return [
        *(
            sa.Column(name, sa.Integer, nullable=False, autoincrement=False)
            for name in ("campaign_id", *keys)
        ),
        sa.PrimaryKeyConstraint("campaign_id", *keys, name=f"pk_{table}"),
        sa.ForeignKeyConstraint(
            ["campaign_id"], ["campaigns.id"], f"fk_{table}_campaign_id", ondelete="CASCADE"
        ),
    ]


def _in_order(table: str) -> sa.CheckConstraint:
    return sa.CheckConstraint("first_day <= last_day", name=op.f(f"ck_{table}_order"))


def _block_table(name: str, *keys: str) -> sa.Table:
    return op.create_table(
        name,
        *_of_campaign(name, *keys, "first_day", "last_day"),
        sa.Column("dated", sa.Boolean, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        _in_order(name),
    )


def _pack(source: str, target: sa.Table, key: str = "") -> None:
    """A block holds each result's ad, writer and metrics, column after column, with -1 for NULL."""
    connection = op.get_bind()
    figures = ", ".join(f"coalesce({metric}, -1)" for metric in METRICS)
    of_period = sa.text(
        f"SELECT {key or 'period_id'}, ad_id, written_in, {figures} FROM {source} "
        "WHERE period_id = :id ORDER BY 1, 2"
    )
    for period in connection.execute(sa.text("SELECT * FROM periods")).all():
        days = {"first_day": period.first_day, "last_day": period.last_day, "dated": bool(period.dated)}
        for number, group in groupby(
            connection.execute(of_period, {"id": period.id}).all(), lambda row: row[0]
        ):
            rows = np.array([row[1:] for row in group], "<i8")
            block = {"size": len(rows), "packed": zlib.compress(rows.T.tobytes(), 1)}
            keys = {"campaign_id": period.campaign_id} | ({key: number} if key else {})
            connection.execute(target.insert(), keys | days | block)


def _rename_sightings() -> None:
    op.create_table(
        "restatements",
        *_of_campaign("restatements", "first_day", "last_day", "seen_in"),
        sa.Column("age", sa.Integer, nullable=False),
        sa.Column("age_before", sa.Integer),
        *(sa.Column(name, sa.BigInteger) for name in SUMS),
        _in_order("restatements"),
    )
    op.execute(
        "INSERT INTO restatements SELECT campaign_id, first_day, last_day, seen_in, age, age_before, "
        f"{', '.join(SUMS)} FROM sightings JOIN periods ON periods.id = period_id"
    )


def _count_stored_bytes() -> None:
    op.add_column("campaigns", sa.Column("stored_bytes", sa.BigInteger, nullable=False, server_default="0"))
    sizes = (
        f"(SELECT coalesce(sum(length({column})), 0) FROM {table} WHERE campaign_id = campaigns.id)"
        for table, column in (("result_blocks", "packed"), ("earlier_blocks", "packed"), ("plans", "plan"))
    )
    op.execute(f"UPDATE campaigns SET stored_bytes = {' + '.join(sizes)}")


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
