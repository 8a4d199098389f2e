"""An upload's choices become one record of answers, in which a file's own go by its name."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    database = op.get_bind()
    for upload_id, text in database.execute(sa.text("SELECT id, choices FROM uploads")).all():
        choices, names = json.loads(text), _distinct_names(upload_id)
        own = {names[int(at)]: each for at, each in choices.get("own", {}).items() if int(at) in names}
        answers = {"files": own or None, "afresh": choices.get("is_fresh", False)} | choices.get(
            "answers", {}
        )
        database.execute(
            sa.text("UPDATE uploads SET choices = :answers WHERE id = :id"),
            {"answers": json.dumps(answers), "id": upload_id},
        )


def _distinct_names(upload_id: str) -> dict[int, str]:
    """Number each file that has the name of an earlier one, and return all the names by position."""
    database, names = op.get_bind(), dict[int, str]()
    files = (
        "SELECT position, name FROM upload_parts WHERE upload_id = :id AND position >= 0 ORDER BY position"
    )
    for at, name in database.execute(sa.text(files), {"id": upload_id}).all():
        names[at] = f"{at + 1}/{name}" if name in names.values() else name
        if names[at] != name:
            database.execute(
                sa.text("UPDATE upload_parts SET name = :name WHERE upload_id = :id AND position = :at"),
                {"name": names[at], "id": upload_id, "at": at},
            )
    return names
