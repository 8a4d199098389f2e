"""Keeps a team's connections and a campaign's sources, and says which need a person's attention."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import msgspec

from app import formats
from app.config import current_config
from app.connectors import CLIENTS
from app.connectors.connector import AccessEnded, Client, Connector
from app.connectors.http import Http, describe, fetch_file
from app.features.campaigns.service import checked_time_zone, update_campaign
from app.features.imports.service import keep_files
from app.features.outcomes.service import set_apart
from app.ingest.answers import ImportAnswers
from app.ingest.files import File, unpack
from app.readers import tidy
from app.records.ads import Level, account_key
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan
from app.records.results import Metric
from app.records.sources import Credentials, Platform, PlatformAccount, PlatformCurve, Selection
from app.store import sources as store
from app.store.ads import load_ads
from app.store.campaigns import MAX_NAME_LENGTH, Campaign, Kind, add_change, lock_campaign
from app.store.database import db, transaction, utc_now
from app.store.encryption import WrongKey, decrypt, encrypt
from app.store.imports import Upload
from app.store.sources import Connection, Remedy, Source
from app.store.teams import User, grant

MAX_SOURCES = 250  # for one campaign
MAX_CONNECTIONS = 100  # for one team
CREDENTIAL_NAMES = {
    "token": "token",
    "client_id": "app ID",
    "client_secret": "app secret",
    "developer_token": "developer token",
    "shop": "shop’s address",
}
_CREDENTIAL = re.compile(r"[!-~]{0,4000}")
_SIMULATED = (Metric.CLICKS, Metric.CONVERSIONS, Metric.REVENUE)


def operators_app(platform: Platform) -> Credentials | None:
    """Return credentials without a token yet, if the operator has set up all else that a sign-in needs."""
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


@dataclass(frozen=True)
class Choices:
    """What can be chosen in one ad account, shop or analytics property."""

    account: PlatformAccount
    campaigns: dict[str, str]  # names by ID, those that run first
    conversions: dict[str, str]  # names by key, the usual one first

    def select(self, conversion: str = "", campaign_ids: Sequence[str] = ()) -> Selection:
        conversion = conversion or next(iter(self.conversions))
        if conversion not in self.conversions:
            raise Refusal("This account has no such conversion.", "conversion")
        if unknown := sorted(set(campaign_ids) - self.campaigns.keys()):
            raise Refusal(f"This ad account has no campaign with the ID {unknown[0][:40]}.", "campaign_ids")
        chosen = tuple(sorted(set(campaign_ids)))
        return Selection(self.account, conversion, self.conversions[conversion], chosen)


def guarded_http() -> Http:
    """Return the client for addresses that users give, which refuses private ones."""
    return Http(current_config().private_sources)


def accounts_in(connection: Connection) -> list[PlatformAccount]:
    with calling(connection) as client:
        return sorted(client.accounts(), key=lambda account: account.name.casefold())


def choices_in(connection: Connection, account_id: str) -> Choices:
    with calling(connection) as client:
        client.selection = Selection(client.find_account(account_id), "")
        checked_time_zone(client.account.time_zone)  # without it, no pull could tell which day it is
        budgets = client.budgets() if isinstance(client, Connector) else {}
        parts = [part for budget in budgets.values() for part in budget.parts]
        parts.sort(key=lambda each: (not each.is_on, each.place.campaign.casefold()))
        campaigns = {each.place.campaign_id: each.place.campaign for each in parts}
        return Choices(client.account, campaigns, client.conversions())


def add_address(campaign: Campaign, author: str, grantor: User, url: str, name: str = "") -> Source:
    """Add a sheet or file, which is due at once. It is pulled for as long as its grantor may edit."""
    url = url.strip()
    guarded_http().check(url)
    name = (tidy(name) or describe(url))[:MAX_NAME_LENGTH]
    with transaction():
        source = Source(name=name, address=encrypt(url), campaign=campaign)
        grant(source, grantor)
        lock_campaign(campaign)
        _add(campaign, author, source)
    return source


def origin_of(source: Source) -> str:
    """Return as much of a sheet's address as may be shown."""
    try:
        return describe(decrypt(source.address)) if source.address else ""
    except WrongKey:
        return ""


def choose_account(campaign: Campaign, author: str, connection: Connection, selection: Selection) -> Source:
    """Add a source, or change the one that the campaign has for this ad account or for its sales."""
    if not campaign.settings.cadence.is_dated:
        raise Refusal("This campaign’s periods are numbered, and a platform reports days. See its settings.")
    account, settings, has_ads = selection.account, campaign.settings, connection.platform.has_ads
    name = f"{CLIENTS[connection.platform].name} · {tidy(account.name) or account.id}"[:MAX_NAME_LENGTH]
    with transaction():
        if has_ads and settings.goal.is_money and settings.level is Level.AD and not load_ads(campaign.id):
            update_campaign(campaign, author, {"level": Level.HOLDER})  # as if it were made from an export
        lock_campaign(campaign)
        if connection.team_id != campaign.team_id:
            raise Conflict("This campaign has just been moved to another team.")
        if source := source_for(campaign, connection, account.id):
            add_change(campaign, author, Kind.SETTINGS, f"Changed the source “{source.name}”")
        else:
            _add(campaign, author, source := Source(name=name))
        # A pull that is under way loses its lease, and the next starts from the beginning.
        source.lease, source.attempts, source.due_at, source.covers_until = None, 0, utc_now(), None
        source.name, source.connection, source.selection = name, connection, selection
    return source


def source_for(campaign: Campaign, connection: Connection, account_id: str) -> Source | None:
    """Find the campaign's source for this ad account, or for its sales, through whichever connection."""
    key = connection.platform.ad_account(account_id)
    connected = (each for each in store.sources_of([campaign]) if each.connection)
    return next((each for each in connected if each.ad_account == key), None)


def _add(campaign: Campaign, author: str, source: Source) -> None:
    if len(others := store.sources_of([campaign])) >= MAX_SOURCES:
        raise Refusal(f"A campaign can have {MAX_SOURCES} sources. Remove some first.")
    # A sheet's name may have to tell its ads from another's of the same name.
    numbered = (f"{source.name[: MAX_NAME_LENGTH - 4]} {number}" for number in range(2, MAX_SOURCES + 2))
    taken = {each.name for each in others}
    source.name = next(name for name in (source.name, *numbered) if name not in taken)
    source.campaign_id = campaign.id
    db.session.add(source)
    add_change(campaign, author, Kind.SETTINGS, f"Added the source “{source.name}”")


@transaction()
def remove_source(source: Source, author: str) -> None:
    """Delete a source. Its results stay."""
    lock_campaign(source.campaign)
    store.check_nothing_to_put_back(source.campaign, [source])
    add_change(source.campaign, author, Kind.SETTINGS, f"Removed the source “{source.name}”")
    db.session.delete(source)


def file_at(url: str, name: str) -> File:
    return File(fetch_file(guarded_http(), url), name)


def fetch_as_upload(source: Source) -> Upload:
    """Fetch a sheet for the import's preview, where the choices are made that later pulls go by."""
    campaign = source.campaign
    if source.address is None or campaign.team_id is None:
        raise Refusal("Only a sheet or file can be imported by hand.")
    files = unpack([file_at(decrypt(source.address), source.name)])
    if set_apart(campaign, files, answers_of(source.answers))[0]:  # it may name customers
        raise Refusal("It holds sales or leads, which are pulled without an import. Sync it.")
    return keep_files(campaign.team_id, campaign, files)


def answers_of(answers: dict[str, Any]) -> ImportAnswers:
    try:
        return msgspec.convert(answers, ImportAnswers, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(f"That is no answer to the question. {error}", "answer") from None


@transaction()
def answer_question(source: Source, answer: str) -> None:
    """Store the answer to a source's question, which is one of its choices or a rate."""
    question = source.question
    if question is None:
        raise Conflict("This source has no question now.")
    if question.currency:
        given: object = source.answers.get("rates", {}) | {question.currency: answer}
    elif answer in question.choices:
        given = answer
    else:
        raise Refusal("Choose one of the answers.", "answer")
    answers = source.answers | {question.field: given}
    answers_of(answers)
    source.answers, source.question = answers, None
    store.make_due([source.id])


@transaction()
def ask_to_sync(source_ids: Iterable[int]) -> None:
    store.make_due(source_ids)


def simulations_beside(campaign: Campaign, plan: Plan) -> dict[str, PlatformCurve]:
    """Return by row key the platforms' own curves, in the plan's currency and for its period."""
    settings, found = plan.settings, {}
    rows = {
        (account_key(row.ad), row.ad.campaign_id): row for row in plan.rows if row.level is Level.CAMPAIGN
    }
    if not (rows and settings.goal.is_money and settings.success in _SIMULATED):
        return {}
    for source in (each for each in store.sources_of([campaign]) if each.simulations and not each.remedy):
        for simulation in source.simulations or ():
            if row := rows.get((source.ad_account, simulation.campaign_id)):
                rate = float(row.account.rate if row.account and row.account.rate else 1)
                worth = row.multiplier * plan.period.length * (rate if settings.goal.success.is_money else 1)
                found[row.key] = PlatformCurve(
                    f"{source.ad_account[0]}’s estimate, by {simulation.varies}",
                    [each.spend * plan.period.length * rate for each in simulation.points],
                    [getattr(each, settings.goal.success) * worth for each in simulation.points],
                )
    return found


LATE_AFTER = timedelta(hours=3)  # of being due, so that no server can be running the schedule
EXPIRY_NOTICE = timedelta(days=10)
STOPPED_SHEET = "Whoever added it can no longer edit here. An owner can take it over on the team’s page."
_ADVICE = {
    Remedy.WAIT: " It will be tried again by itself.",
    Remedy.ANSWER: " Answer this under Sources.",
    Remedy.IMPORT: " Mend it and sync, or import it once by hand from Sources, and your choices are kept.",
}


def trouble_with(source: Source) -> str:
    """Say what is wrong with a source and what to do about it, if anything."""
    connection = source.connection
    if connection and connection.is_stopped:
        return "Whoever made its connection is no longer an owner of the team. Connect again."
    if source.is_stopped:
        return STOPPED_SHEET
    if source.remedy:
        return source.outcome + _ADVICE.get(source.remedy, "")
    if source.due_at and source.due_at < utc_now() - LATE_AFTER:
        return "It was not pulled when it was due. Sync it now, and tell whoever runs this site."
    if connection and connection.expires_at and connection.expires_at < utc_now() + EXPIRY_NOTICE:
        return f"Its token expires on {formats.day(connection.expires_at.date())}. Connect again before then."
    return ""


def source_troubles(campaigns: Sequence[Campaign]) -> dict[int, list[str]]:
    """List by campaign ID what is wrong with the sources."""
    troubles = defaultdict(list)
    for source in store.sources_of(campaigns):
        if trouble := trouble_with(source):
            troubles[source.campaign_id].append(f"{source.name}: {trouble}")
    return troubles
