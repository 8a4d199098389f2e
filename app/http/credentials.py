"""The two ways of proving who is calling: a session, and a team's API key."""

from contextlib import suppress
from datetime import timedelta

from app.records.errors import Conflict, Refusal
from app.store.database import db, transaction, utc_now
from app.store.faults import DATABASE_FAULTS
from app.store.teams import (
    MAX_KEY_NAME_LENGTH,
    ApiKey,
    KeyInUse,
    Team,
    drop_key,
    grant,
    keys_of,
    set_last_use,
)
from app.store.users import Purpose, User, digest, issue_token, new_secret, spend_token

SESSION_LIFETIME = timedelta(days=30)
TIME_TO_ENTER_CODE = timedelta(minutes=10)


@transaction()
def open_session(user: User) -> str:
    return issue_token(user, Purpose.SESSION, SESSION_LIFETIME)


@transaction()
def close_session(user: User, token: str) -> None:
    spend_token(user, Purpose.SESSION, token)


@transaction()
def await_code(user: User) -> str:
    return issue_token(user, Purpose.AWAITING_CODE, TIME_TO_ENTER_CODE)


PREFIX = "apportion_"  # so that a scanner can find a key that has leaked
MAX_KEYS_PER_TEAM = 100


@transaction()
def create_key(team: Team, maker: User, name: str, *, can_write: bool) -> str:
    """Return the secret, which cannot be had again."""
    name, others = " ".join(name.split()), keys_of(team)
    if not (0 < len(name) <= MAX_KEY_NAME_LENGTH and name.isprintable()):
        raise Refusal(f"Give the key a name of up to {MAX_KEY_NAME_LENGTH} characters.", "name")
    if any(key.name == name for key in others):
        raise Refusal("Another key has this name, and the history could not tell them apart.", "name")
    if len(others) >= MAX_KEYS_PER_TEAM:
        raise Refusal(f"A team has up to {MAX_KEYS_PER_TEAM} keys. Revoke one first.", "name")
    secret = PREFIX + new_secret()
    key = ApiKey(team_id=team.id, name=name, can_write=can_write, author=maker.email)
    key.digest, key.ending = digest(secret), secret[-4:]
    grant(key, maker)
    db.session.add(key)
    return secret


@transaction()
def revoke_key(team: Team, key_id: int) -> None:
    if not drop_key(team, key_id):
        raise Conflict("That key had been revoked already.")


def note_use(key: KeyInUse) -> None:
    """Writes once a day, so that reading stays reading. A full disk must not stop a read either."""
    today = utc_now().date()
    if key.last_used_on != today:
        with suppress(*DATABASE_FAULTS), transaction():
            set_last_use(key.id, today)
