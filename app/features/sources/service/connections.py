"""Connecting a team to a platform, by OAuth or with a pasted token, and using that connection."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from app.config import current_config
from app.connectors import CLIENTS
from app.connectors.connector import AccessEnded, Client, Connector
from app.connectors.http import Http
from app.records.errors import Refusal
from app.records.sources import Credentials, Platform, Selection
from app.store import sources as store
from app.store.database import db, transaction
from app.store.encryption import WrongKey, decrypt, encrypt
from app.store.sources import Connection, Source
from app.store.teams import User, grant

MAX_CONNECTIONS = 100  # for one team
CREDENTIAL_NAMES = {
    "token": "token",
    "client_id": "app ID",
    "client_secret": "app secret",
    "developer_token": "developer token",
    "shop": "shop’s address",
}
_CREDENTIAL = re.compile(r"[!-~]{0,4000}")


def operators_app(platform: Platform) -> Credentials | None:
    """Returns credentials without a token yet, if the operator has set up all else that a sign-in needs."""
    app = current_config().platform_apps.get(platform)
    missing = [name for name in CLIENTS[platform].needs if not getattr(app, name, "")]
    return app if missing == ["token"] else None


def operators_client(platform: Platform) -> Client:
    if app := operators_app(platform):
        return _client(platform, app)
    raise Refusal(f"This site has no {CLIENTS[platform].name} app to sign in with. Paste a token instead.")


def connect_by_consent(
    team_id: int, user: User, platform: Platform, code: str, redirect_uri: str, existing: Connection | None
) -> Connection:
    client = operators_client(platform)
    client.redeem(code, redirect_uri)
    return _keep(existing or Connection(team_id=team_id, platform=platform), user, client, is_pasted=False)


def connect_by_token(
    team_id: int, user: User, platform: Platform, credentials: Credentials, existing: Connection | None = None
) -> Connection:
    for field, name in CREDENTIAL_NAMES.items():
        if not (value := getattr(credentials, field)) and field in CLIENTS[platform].needs:
            raise Refusal(f"Paste the {name}.", field)
        if not _CREDENTIAL.fullmatch(value):
            raise Refusal(f"That cannot be the {name}, which has no spaces. Copy it again.", field)
    client = _client(platform, credentials)
    return _keep(existing or Connection(team_id=team_id, platform=platform), user, client, is_pasted=True)


def _keep(connection: Connection, user: User, client: Client, is_pasted: bool) -> Connection:
    """Store a token once it has proved to work. Leave to apply does not pass to another person's token."""
    if connection.id is None and len(store.connections_of(connection.team_id)) >= MAX_CONNECTIONS:
        raise Refusal(f"A team can have {MAX_CONNECTIONS} connections. Remove some first.")
    if not (accounts := client.accounts()):
        raise Refusal(f"{client.name} lists no account for this sign-in. Use one that can see it.")
    name = f"{client.name} · {accounts[0].id}" if "shop" in client.needs else client.name
    expires_at, sealed = client.credentials.expires_at, _sealed(client.credentials, is_pasted)
    with transaction():
        connection.can_apply = bool(connection.can_apply) and connection.grantor_id == user.id
        connection.label, connection.is_pasted = f"{name}, by {user.email}", is_pasted
        connection.credentials = sealed
        connection.expires_at = expires_at.replace(tzinfo=None) if expires_at else None
        grant(connection, user)
        db.session.add(connection)
        db.session.flush()
        store.make_due(source.id for source in connection.sources)
    return connection


@transaction()
def allow_applying(connection: Connection, allowed: bool) -> bool:
    """Let a connection change budgets, or make it read-only. Return whether that changed anything."""
    was_allowed, connection.can_apply = connection.can_apply, allowed and connection.platform.has_ads
    return connection.can_apply != was_allowed


@transaction()
def disconnect(connection: Connection) -> None:
    """Delete a connection and its sources. Their results stay."""
    for source in connection.sources:
        store.check_nothing_to_put_back(source.campaign, [source])
    db.session.delete(connection)


@contextmanager
def using(source: Source) -> Iterator[Connector]:
    """Yield the connector of a source that is an ad account."""
    assert source.connection
    with calling(source.connection, source.selection) as connector:
        assert isinstance(connector, Connector)
        yield connector


@contextmanager
def calling(connection: Connection, selection: Selection | None = None) -> Iterator[Client]:
    """Yield the platform's client. If it is given a new token, store that, whatever else happens."""
    connection_id, sealed, is_pasted = connection.id, connection.credentials, connection.is_pasted
    credentials = _credentials_of(connection)
    client = _client(connection.platform, credentials)
    client.selection = selection or client.selection
    try:
        yield client
    finally:
        if client.credentials != credentials:
            with transaction():
                store.replace_credentials(connection_id, sealed, _sealed(client.credentials, is_pasted))


def _credentials_of(connection: Connection) -> Credentials:
    if connection.is_stopped or not connection.credentials:
        raise AccessEnded("Whoever made this connection is no longer an owner of the team. Connect again.")
    try:
        stored = msgspec.json.decode(decrypt(connection.credentials), type=Credentials)
    except WrongKey as error:
        raise AccessEnded(f"{error} Connect again.") from None
    if connection.is_pasted:
        return stored
    if app := operators_app(connection.platform):
        return replace(app, token=stored.token)
    raise AccessEnded("This site no longer has the app that this connection was made with. Connect again.")


def _sealed(credentials: Credentials, is_pasted: bool) -> str:
    """Encrypt the credentials, leaving out the operator's own, which stay in the environment."""
    return encrypt(msgspec.json.encode(credentials if is_pasted else Credentials(credentials.token)).decode())


def _client(platform: Platform, credentials: Credentials) -> Client:
    return CLIENTS[platform](Http(gateway=current_config().platform_gateway), credentials)
