"""Adding, changing and removing a campaign's sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import msgspec

from app.config import current_config
from app.connectors.addresses import describe, fetch_file
from app.connectors.http import Http
from app.connectors.platforms import CONNECTORS
from app.features.campaigns.service.settings import checked_time_zone, update_campaign
from app.features.imports.service import keep_files
from app.features.sources.service.connections import using
from app.ingest.answers import ImportAnswers
from app.ingest.files import File
from app.readers import tidy
from app.records.ads import Delivery, Level
from app.records.errors import Conflict, Refusal
from app.records.sources import PlatformAccount, Selection
from app.store.ads import load_ads
from app.store.campaigns import MAX_NAME_LENGTH, Campaign, lock_campaign
from app.store.changes import Kind, add_change
from app.store.database import db, transaction, utc_now
from app.store.encryption import decrypt, encrypt
from app.store.imports import Upload
from app.store.jobs import RELEASED
from app.store.sources import Connection, Source, make_due, sources_of

MAX_SOURCES = 250  # for one campaign
TIME_TO_IMPORT = timedelta(minutes=10)  # by hand, after which the source is tried again


@dataclass(frozen=True)
class Choices:
    """What can be chosen in one ad account."""

    account: PlatformAccount
    campaigns: dict[str, str]  # names by ID, those that run first
    conversions: dict[str, str]  # names by key, the usual one first

    def select(self, conversion: str = "", campaign_ids: Sequence[str] = ()) -> Selection:
        conversion = conversion or next(iter(self.conversions))
        if conversion not in self.conversions:
            raise Refusal("This ad account has no such conversion.", "conversion")
        if unknown := sorted(set(campaign_ids) - self.campaigns.keys()):
            raise Refusal(f"This ad account has no campaign with the ID {unknown[0][:40]}.", "campaign_ids")
        return Selection(
            self.account, conversion, self.conversions[conversion], tuple(sorted(set(campaign_ids)))
        )


def guarded_http() -> Http:
    """For an address that a user gave."""
    return Http(current_config().private_sources)


def accounts_in(connection: Connection) -> list[PlatformAccount]:
    with using(connection) as connector:
        return sorted(connector.accounts(), key=lambda account: account.name.casefold())


def choices_in(connection: Connection, account_id: str) -> Choices:
    with using(connection) as connector:
        account = next((each for each in connector.accounts() if each.id == account_id), None)
        if account is None:
            raise Refusal("This connection cannot see that ad account.", "account_id")
        checked_time_zone(account.time_zone)  # without it, no pull could tell which day it is
        budgets, conversions = connector.budgets(account), connector.conversions(account)
    budgets.sort(key=lambda each: (each.delivery is not Delivery.ACTIVE, each.place.campaign.casefold()))
    return Choices(account, {each.place.campaign_id: each.place.campaign for each in budgets}, conversions)


def add_address(campaign: Campaign, author: str, url: str, name: str = "") -> Source:
    """Nothing is fetched yet: the source is due at once."""
    url = url.strip()
    guarded_http().check(url)
    source = Source(name=(tidy(name) or describe(url))[:MAX_NAME_LENGTH], address=encrypt(url))
    with transaction():
        lock_campaign(campaign)
        _add(campaign, author, source)
    return source


def choose_account(campaign: Campaign, author: str, connection: Connection, selection: Selection) -> Source:
    """A campaign has one source for each ad account, so choosing an account again changes that source."""
    if not campaign.settings.cadence.is_dated:
        raise Refusal("This campaign’s periods are numbered, and a platform reports days. See its settings.")
    account, settings = selection.account, campaign.settings
    with transaction():
        if settings.goal.is_money and settings.level is Level.AD and not load_ads(campaign.id):
            update_campaign(campaign, author, {"level": Level.HOLDER})  # as if it were made from an export
        lock_campaign(campaign)
        if connection.team_id != campaign.team_id:
            raise Conflict("This campaign has just been moved to another team.")
        source = source_for(campaign, connection, account.id)
        if source is None:
            name = f"{CONNECTORS[connection.platform].name} · {tidy(account.name) or account.id}"
            source = Source(name=name[:MAX_NAME_LENGTH])
            _add(campaign, author, source)
        else:
            add_change(campaign, author, Kind.SETTINGS, f"Changed the source “{source.name}”")
        # A pull that is under way loses its lease, and the next starts from the beginning.
        fresh = RELEASED | {"due_at": utc_now(), "covers_until": None}
        for field, value in (fresh | {"connection": connection, "selection": selection}).items():
            setattr(source, field, value)
    return source


def source_for(campaign: Campaign, connection: Connection, account_id: str) -> Source | None:
    """The one that pulls this ad account, through whichever connection."""
    for source in sources_of([campaign]):
        pulled = (
            source.connection
            and source.selection
            and (source.connection.platform, source.selection.account.id)
        )
        if pulled == (connection.platform, account_id):
            return source
    return None


def _add(campaign: Campaign, author: str, source: Source) -> None:
    if len(sources_of([campaign])) >= MAX_SOURCES:
        raise Refusal(f"A campaign can have {MAX_SOURCES} sources. Remove some first.")
    source.campaign_id = campaign.id
    db.session.add(source)
    add_change(campaign, author, Kind.SETTINGS, f"Added the source “{source.name}”")


@transaction()
def remove_source(source: Source, author: str) -> None:
    """Its results stay."""
    lock_campaign(source.campaign)
    add_change(source.campaign, author, Kind.SETTINGS, f"Removed the source “{source.name}”")
    db.session.delete(source)


def file_at(url: str, name: str) -> File:
    return File(fetch_file(guarded_http(), url), name)


def fetch_as_upload(source: Source) -> Upload:
    """For the import's own preview, where the choices are made that later pulls go by."""
    campaign = source.campaign
    if source.address is None or campaign.team_id is None:
        raise Refusal("Only a sheet or file can be imported by hand.")
    upload = keep_files(campaign.team_id, campaign, [file_at(decrypt(source.address), source.name)])
    with transaction():
        make_due([source.id], within=TIME_TO_IMPORT)
    return upload


def answers_of(answers: dict[str, Any]) -> ImportAnswers:
    try:
        return msgspec.convert(answers, ImportAnswers, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(f"That is no answer to the question. {error}", "answer") from None


@transaction()
def answer_question(source: Source, answer: str) -> None:
    """`answer` is one of the question's choices, or a rate."""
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
    make_due([source.id])


@transaction()
def ask_to_sync(source_ids: Sequence[int]) -> None:
    make_due(source_ids)
