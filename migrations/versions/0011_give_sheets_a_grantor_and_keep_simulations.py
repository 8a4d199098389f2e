"""Put each sheet in the name of whoever added it, and keep the platforms' simulations with their source."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

# The history names who added a source, and has followed each change of their address.
ADDED_BY = """
    SELECT author FROM changes
    WHERE changes.campaign_id = sources.campaign_id AND summary = 'Added the source “' || sources.name || '”'
    ORDER BY changes.number DESC LIMIT 1
"""


def upgrade() -> None:
    with op.batch_alter_table("sources", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.add_column(sa.Column("simulations", sa.Text))
        table.add_column(sa.Column("grantor_id", sa.Integer))
        table.create_index(op.f("ix_sources_grantor_id"), ["grantor_id"])
        table.create_foreign_key(
            op.f("fk_sources_grantor_id"), "users", ["grantor_id"], ["id"], ondelete="SET NULL"
        )
    # A sheet that is left without a grantor has stopped, until an owner takes it over.
    op.execute(f"""
        UPDATE sources SET grantor_id = (
            SELECT MIN(users.id) FROM users
            JOIN memberships ON memberships.user_id = users.id AND memberships.role IN ('EDITOR', 'OWNER')
            JOIN campaigns ON campaigns.team_id = memberships.team_id AND campaigns.id = sources.campaign_id
            LEFT JOIN api_keys ON api_keys.grantor_id = users.id AND api_keys.team_id = campaigns.team_id
            WHERE ({ADDED_BY}) IN (users.email, 'API key “' || api_keys.name || '”')
        )
        WHERE address IS NOT NULL
    """)
