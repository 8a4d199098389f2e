"""Users."""

from datetime import datetime

from sqlalchemy import String, Text, func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from app.store.database import Model, db, utc_now
from app.store.encryption import encrypted_column

MAX_EMAIL_LENGTH = 254


class User(Model):
    __tablename__ = "users"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str] = mapped_column(String(MAX_EMAIL_LENGTH), unique=True)  # in lower case
    password_hash: Mapped[str] = mapped_column(Text)
    totp_key: Mapped[str | None] = encrypted_column()  # None while two-factor sign-in is off
    totp_step: Mapped[int | None]  # the time step of the latest code used
    created_at: Mapped[datetime] = mapped_column(default=utc_now)


def find_user(email: str) -> User | None:
    return db.session.scalar(select(User).filter_by(email=email))


def claim_totp_step(user: User, step: int) -> bool:
    """Records that a step's code has been used. False if it, or a later one, already was."""
    unused = update(User).where(User.id == user.id, func.coalesce(User.totp_step, 0) < step)
    return db.session.scalar(unused.values(totp_step=step).returning(User.id)) is not None


def rename_author(old: str, new: str) -> None:
    """Rewrites a name wherever history records it: in each table's `author` column."""
    for table in Model.metadata.sorted_tables:
        if "author" in table.c:
            db.session.execute(table.update().where(table.c.author == old).values(author=new))
