"""Add the overview and report branding."""

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    pass
