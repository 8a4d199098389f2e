"""Tokens that stand for a user for a while. Only their hashes are stored."""

import hashlib
import secrets
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import ForeignKey, String, delete, select
from sqlalchemy.orm import Mapped, mapped_column

from app.store.database import Model, db, utc_now
from app.store.users import User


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
