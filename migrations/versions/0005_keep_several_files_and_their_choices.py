"""Keep several files and their choices."""

import json
import zlib

import sqlalchemy as sa
import zstandard
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _give_uploads_parts()
    _keep_a_layout_for_each_import()


def _give_uploads_parts() -> None:
    """The table is altered in place: a copy of it would not keep its children on SQLite."""
    op.add_column("uploads", sa.Column("size", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("uploads", sa.Column("choices", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("uploads", sa.Column("confirmation", sa.Text(), nullable=False, server_default="{}"))
    parts = op.create_table(
        "upload_parts",
        sa.Column("upload_id", sa.String(length=32), nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["upload_id"], ["uploads.id"], name=op.f("fk_upload_parts_upload_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("upload_id", "position", name=op.f("pk_upload_parts")),
    )
    database = op.get_bind()
    for upload_id in database.scalars(sa.text("SELECT id FROM uploads WHERE NOT is_imported")).all():
        old = database.execute(sa.text("SELECT * FROM uploads WHERE id = :id"), {"id": upload_id}).one()
        packed = zstandard.compress(zlib.decompress(old.packed), 1)
        choices = json.dumps({"answers": json.loads(old.answers), "is_fresh": bool(old.is_fresh)})
        database.execute(
            parts.insert().values(upload_id=upload_id, position=0, name=old.filename, packed=packed)
        )
        database.execute(
            sa.text("UPDATE uploads SET size = :size, choices = :choices WHERE id = :id"),
            {"size": len(packed), "choices": choices, "id": upload_id},
        )
    for column in ("filename", "packed", "answers", "is_fresh"):
        op.drop_column("uploads", column)


def _keep_a_layout_for_each_import() -> None:
    earlier = op.get_bind().execute(sa.text("SELECT campaign_id, signature, habits FROM layouts")).all()
    op.drop_table("layouts")
    layouts = op.create_table(
        "layouts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("campaign_id", sa.Integer(), nullable=False),
        sa.Column("signature", sa.String(length=32), nullable=False),
        sa.Column("habits", sa.Text(), nullable=False),
        sa.Column("learned_in", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["campaign_id"], ["campaigns.id"], name=op.f("fk_layouts_campaign_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_layouts")),
    )
    op.create_index(op.f("ix_layouts_campaign_id"), "layouts", ["campaign_id"])
    op.bulk_insert(layouts, [row._asdict() for row in earlier])
