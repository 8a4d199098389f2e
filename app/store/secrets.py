"""The installation's secrets. They live in the database, so that every instance and backup has them."""

import secrets

from sqlalchemy import String, Text
from sqlalchemy.orm import Mapped, mapped_column

from app.store.database import Model, db, dialect_insert


class Secret(Model):
    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(String(32), primary_key=True)
    value: Mapped[str] = mapped_column(Text)


def stored_secret(name: str) -> str:
    """The secret of that name, made on first use. Of several instances that start at once, the first wins."""
    if db.session.get(Secret, name) is None:
        new = dialect_insert(Secret).values(name=name, value=secrets.token_urlsafe(32))
        db.session.execute(new.on_conflict_do_nothing())
    return db.session.get_one(Secret, name).value
