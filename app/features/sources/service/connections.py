"""Connecting a team to a platform, by OAuth or with a pasted token, and using that connection."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from app.config import current_config
from app.connectors import CLIENTS, CONNECTORS
from app.connectors.connector import AccessEnded, Client, Connector
from app.connectors.http import Http
from app.records.errors import Refusal
from app.records.sources import Credentials, Platform
from app.store import sources as store
from app.store.database import db, transaction
from app.store.encryption import WrongKey, decrypt, encrypt
from app.store.sources import Connection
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
    return (
        app
        if app and [name for name in CLIENTS[platform].needs if not getattr(app, name)] == ["token"]
        else None
    )


def consent_url(platform: Platform, redirect_uri: str, state: str) -> str:
    return _with_operators_app(platform).consent_url(redirect_uri, state)


def connect_by_consent(
    team_id: int, user: User, platform: Platform, code: str, redirect_uri: str, existing: Connection | None
) -> Connection:
    connector = _with_operators_app(platform)
    connector.redeem(code, redirect_uri)
    return _keep(existing or Connection(team_id=team_id, platform=platform), user, connector, is_pasted=False)


def connect_by_token(
    team_id: int, user: User, platform: Platform, credentials: Credentials, existing: Connection | None = None
) -> Connection:
    for field, name in CREDENTIAL_NAMES.items():
        if not (value := getattr(credentials, field)) and field in CLIENTS[platform].needs:
            raise Refusal(f"Paste the {name}.", field)
        if not _CREDENTIAL.fullmatch(value):
            raise Refusal(f"That cannot be the {name}, which has no spaces. Copy it again.", field)
    connector = _connector(platform, credentials)
    return _keep(existing or Connection(team_id=team_id, platform=platform), user, connector, is_pasted=True)


def _keep(connection: Connection, user: User, connector: Client, is_pasted: bool) -> Connection:
    """Only a token that works is stored. Leave to apply does not pass to another person's token."""
    if connection.id is None and len(store.connections_of(connection.team_id)) >= MAX_CONNECTIONS:
        raise Refusal(f"A team can have {MAX_CONNECTIONS} connections. Remove some first.")
    if not (accounts := connector.accounts()):
        raise Refusal(f"{connector.name} lists no account for this sign-in. Use one that can see it.")
    name = f"{connector.name} · {accounts[0].id}" if "shop" in connector.needs else connector.name
    expires_at, sealed = connector.credentials.expires_at, _sealed(connector.credentials, is_pasted)
    with transaction():
        connection.can_apply = bool(connection.can_apply) and connection.grantor_id == user.id
        connection.label, connection.is_pasted = f"{name}, by {user.email}", is_pasted
        connection.credentials = sealed
        connection.expires_at = expires_at.replace(tzinfo=None) if expires_at else None
        grant(connection, user)
        db.session.add(connection)
        db.session.flush()
        store.make_due(source.id for source in store.sources_through(connection))
    return connection


@transaction()
def allow_applying(connection: Connection, allowed: bool) -> bool:
    """Whether that changed anything."""
    was_allowed, connection.can_apply = connection.can_apply, allowed and connection.platform in CONNECTORS
    return connection.can_apply != was_allowed


@transaction()
def disconnect(connection: Connection) -> None:
    """Its sources go with it. Their results stay."""
    for source in store.sources_through(connection):
        store.check_nothing_to_put_back(source.campaign, [source])
    db.session.delete(connection)


@transaction()
def erase_stopped_tokens() -> None:
    store.erase_stopped_credentials()


@contextmanager
def using(connection: Connection, before_call: Callable[[], None] = lambda: None) -> Iterator[Connector]:
    """For a connection to an ad platform."""
    with calling(connection, before_call) as connector:
        assert isinstance(connector, Connector)
        yield connector


@contextmanager
def calling(connection: Connection, before_call: Callable[[], None] = lambda: None) -> Iterator[Client]:
    """If the platform hands out a new token meanwhile, it is stored, whatever else happens."""
    connection_id, sealed, is_pasted = connection.id, connection.credentials, connection.is_pasted
    credentials = _credentials_of(connection)
    connector = _connector(connection.platform, credentials)
    connector.before_call = before_call
    try:
        yield connector
    finally:
        if connector.credentials != credentials:
            with transaction():
                store.replace_credentials(connection_id, sealed, _sealed(connector.credentials, is_pasted))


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
    """The operator's secrets stay in the environment."""
    return encrypt(msgspec.json.encode(credentials if is_pasted else Credentials(credentials.token)).decode())


def _with_operators_app(platform: Platform) -> Client:
    if app := operators_app(platform):
        return _connector(platform, app)
    raise Refusal(f"This site has no {CLIENTS[platform].name} app to sign in with. Paste a token instead.")


def _connector(platform: Platform, credentials: Credentials) -> Client:
    return CLIENTS[platform](Http(gateway=current_config().platform_gateway), credentials)
