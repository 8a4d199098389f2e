"""Users, and the tokens that stand for them for a while."""

import hashlib
import secrets
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import ForeignKey, String, Text, delete, func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from app.store.database import Model, db, utc_now
from app.store.encryption import encrypted_column

MAX_EMAIL_LENGTH = 254
SESSION_LIFETIME = timedelta(days=30)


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
    """Rewrites a name wherever it is recorded: as an `author`, or in a `label` such as “Meta, by NAME”."""
    for table in Model.metadata.sorted_tables:
        if "author" in table.c:
            db.session.execute(table.update().where(table.c.author == old).values(author=new))
        if "label" in table.c:
            theirs = table.update().where(table.c.label.endswith(f", by {old}", autoescape=True))
            db.session.execute(theirs.values(label=func.replace(table.c.label, old, new)))


class Purpose(StrEnum):
    SESSION = "session"
    AWAITING_CODE = "awaiting code"  # the password was right, and the second factor is still to come
    RESET = "reset"
    RECOVERY = "recovery"  # stands in for the second factor


class Token(Model):
    __tablename__ = "tokens"

    digest: Mapped[str] = mapped_column(String(64), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    purpose: Mapped[str] = mapped_column(String(16))
    expires_at: Mapped[datetime | None] = mapped_column(index=True)


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    """A quick hash will do, since these secrets are random and too long to guess."""
    return hashlib.sha256(secret.encode()).hexdigest()


def add_token(user: User, purpose: Purpose, secret: str, lifetime: timedelta | None) -> None:
    db.session.execute(delete(Token).where(Token.expires_at <= utc_now()))
    expires_at = utc_now() + lifetime if lifetime else None
    db.session.add(Token(digest=digest(secret), user_id=user.id, purpose=purpose, expires_at=expires_at))


def issue_token(user: User, purpose: Purpose, lifetime: timedelta) -> str:
    secret = new_secret()
    add_token(user, purpose, secret, lifetime)
    return secret


def token_holder(purpose: Purpose, secret: str) -> User | None:
    current = select(User).join(Token).where(Token.expires_at > utc_now())
    return db.session.scalar(current.where(Token.digest == digest(secret), Token.purpose == purpose))


def spend_token(user: User, purpose: Purpose, secret: str) -> bool:
    """Deletes the token. Of several requests that try at once, just one finds that it was there."""
    token = delete(Token).filter_by(digest=digest(secret), user_id=user.id, purpose=purpose)
    return db.session.scalar(token.returning(Token.digest)) is not None


def revoke_tokens(user: User, *purposes: Purpose) -> None:
    db.session.execute(delete(Token).where(Token.user_id == user.id, Token.purpose.in_(purposes)))


def count_tokens(user: User, purpose: Purpose) -> int:
    return len(db.session.scalars(select(Token.digest).filter_by(user_id=user.id, purpose=purpose)).all())
