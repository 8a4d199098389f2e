"""Making and revoking a team's API keys."""

from app.records.errors import Refusal
from app.store.database import db
from app.store.keys import MAX_KEY_NAME_LENGTH, ApiKey, drop_key, keys_of
from app.store.teams import Team
from app.store.tokens import digest, new_secret

PREFIX = "apportion_"  # so that a scanner can find a key that has leaked
MAX_KEYS_PER_TEAM = 100


def create_key(team: Team, author: str, name: str, *, can_write: bool) -> str:
    """Return the secret, which cannot be had again."""
    name, others = " ".join(name.split()), keys_of(team)
    if not (0 < len(name) <= MAX_KEY_NAME_LENGTH and name.isprintable()):
        raise Refusal(f"Give the key a name of up to {MAX_KEY_NAME_LENGTH} characters.", "name")
    if any(key.name == name for key in others):
        raise Refusal("Another key has this name, and the history could not tell them apart.", "name")
    if len(others) >= MAX_KEYS_PER_TEAM:
        raise Refusal(f"A team has up to {MAX_KEYS_PER_TEAM} keys. Revoke one first.", "name")
    secret = PREFIX + new_secret()
    db.session.add(
        ApiKey(
            team_id=team.id,
            digest=digest(secret),
            ending=secret[-4:],
            name=name,
            can_write=can_write,
            author=author,
        )
    )
    db.session.commit()
    return secret


def revoke_key(team: Team, key_id: int) -> None:
    drop_key(team, key_id)
    db.session.commit()
