"""Add sources, connections, budget updates and digests."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    _create(
        "connections",
        _belongs_to("team", index=True),
        _grantor(),
        sa.Column("platform", sa.String(16), nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("credentials", sa.Text),
        sa.Column("is_pasted", sa.Boolean, nullable=False),
        sa.Column("expires_at", sa.DateTime),
        sa.Column("can_apply", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
    _create(
        "sources",
        _belongs_to("campaign", index=True),
        _belongs_to("connection", index=True, nullable=True),
        sa.Column("name", sa.String(100), nullable=False),
        sa.Column("address", sa.Text),
        sa.Column("selection", sa.Text),
        sa.Column("answers", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("synced_at", sa.DateTime),
        sa.Column("covers_until", sa.Date),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("remedy", sa.String(16)),
        sa.Column("question", sa.Text),
        *_lease(),
    )
    _create(
        "budget_updates",
        _belongs_to("campaign", index=True),
        _belongs_to("plan", index=True),
        sa.Column("is_revert", sa.Boolean, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("changes", sa.Text, nullable=False),
        sa.Column("problem", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        *_lease(),
    )
    _create(
        "auto_applies",
        _belongs_to("team", index=True),
        _belongs_to("campaign", unique=True),
        _grantor(),
        sa.Column("max_change", sa.Text, nullable=False),
        sa.Column("max_daily_total", sa.Text, nullable=False),
        sa.Column("currency", sa.Text, nullable=False),
        sa.Column("held_back", sa.Text, nullable=False),
    )
    _create("mail_digests", _belongs_to("user", unique=True), *_digest())
    _create(
        "webhook_digests",
        _belongs_to("team", unique=True),
        _grantor(),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        *_digest(),
    )


def _create(table: str, *columns: sa.Column) -> None:
    op.create_table(table, sa.Column("id", sa.Integer, primary_key=True), *columns, sqlite_autoincrement=True)


def _belongs_to(owner: str, nullable: bool = False, **options: bool) -> sa.Column:
    key = sa.ForeignKey(f"{owner}s.id", ondelete="CASCADE")
    return sa.Column(f"{owner}_id", sa.Integer, key, nullable=nullable, **options)


def _grantor() -> sa.Column:
    return sa.Column("grantor_id", sa.Integer, sa.ForeignKey("users.id", ondelete="SET NULL"), index=True)


def _lease() -> list[sa.Column]:
    return [
        sa.Column("due_at", sa.DateTime, index=True),
        sa.Column("lease", sa.String(32)),
        sa.Column("leased_until", sa.DateTime),
        sa.Column("job_id", sa.String(64)),
        sa.Column("attempts", sa.Integer, nullable=False),
    ]


def _digest() -> list[sa.Column]:
    return [
        sa.Column("time_zone", sa.String(64), nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False, index=True),
        sa.Column("problem", sa.Text, nullable=False),
    ]
