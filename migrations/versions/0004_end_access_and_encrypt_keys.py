"""End access with membership, and encrypt keys."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

NEVER_REUSES_IDS = {"sqlite_autoincrement": True}


def upgrade() -> None:
    # The server encrypts the values as it starts, once it has a key.
    with op.batch_alter_table("users", table_kwargs=NEVER_REUSES_IDS) as users:
        users.alter_column("totp_key", type_=sa.Text)

    for name in ("api_keys", "report_links"):
        with op.batch_alter_table(name, table_kwargs=NEVER_REUSES_IDS) as table:
            table.add_column(sa.Column("grantor_id", sa.Integer))
            table.create_index(op.f(f"ix_{name}_grantor_id"), ["grantor_id"])
            table.create_foreign_key(
                op.f(f"fk_{name}_grantor_id"), "users", ["grantor_id"], ["id"], ondelete="SET NULL"
            )
    # `author` has followed each change of address. What is left without a grantor has stopped.
    op.execute("""
        UPDATE api_keys SET grantor_id = (
            SELECT users.id FROM users JOIN memberships ON memberships.user_id = users.id
            WHERE email = api_keys.author AND team_id = api_keys.team_id AND role = 'OWNER'
        )
    """)
    op.execute("""
        UPDATE report_links SET grantor_id = (
            SELECT users.id FROM users
            JOIN memberships ON memberships.user_id = users.id
            JOIN campaigns ON campaigns.team_id = memberships.team_id
            WHERE email = report_links.author AND campaigns.id = report_links.campaign_id
                AND memberships.role IN ('EDITOR', 'OWNER')
        )
        WHERE NOT EXISTS (
            SELECT 1 FROM changes
            WHERE changes.campaign_id = report_links.campaign_id
                AND changes.created_at > report_links.created_at
                AND changes.summary LIKE 'Moved the campaign%'
        )
    """)
