"""Give each kept answer its own end, and take the addresses of deleted accounts off their connections."""

from datetime import timedelta

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

answers = sa.table(
    "idempotency_keys", sa.column("sender"), sa.column("key"), sa.column("expires_at", sa.DateTime)
)
connections = sa.table("connections", sa.column("id"), sa.column("label"), sa.column("grantor_id"))
users = sa.table("users", sa.column("id"), sa.column("email"))


def upgrade() -> None:
    database = op.get_bind()
    op.drop_index("ix_idempotency_keys_created_at", "idempotency_keys")
    op.execute("ALTER TABLE idempotency_keys RENAME COLUMN created_at TO expires_at")
    op.create_index("ix_idempotency_keys_expires_at", "idempotency_keys", ["expires_at"])
    for sender, key, created_at in database.execute(sa.select(answers)).all():
        later = created_at + timedelta(days=2)
        database.execute(answers.update().filter_by(sender=sender, key=key).values(expires_at=later))

    emails = dict(database.execute(sa.select(users)).all())
    known = set(emails.values())
    for connection_id, label, grantor_id in database.execute(sa.select(connections)).all():
        platform, by, email = label.partition(", by ")
        if by and email not in known:
            maker = emails.get(grantor_id, "A deleted account")
            database.execute(
                connections.update().filter_by(id=connection_id).values(label=platform + by + maker)
            )
