"""A campaign whose sources are the fakes on loopback."""

from contextlib import contextmanager
from decimal import Decimal

import pytest
from werkzeug import Response

from app.features.campaigns.service import create_campaign, update_campaign
from app.features.sources.service import syncing
from app.features.sources.service.automatic import standings_of
from app.features.sources.service.sources import (
    add_address,
    allow_applying,
    ask_to_sync,
    choices_in,
    choose_account,
    connect_by_token,
)
from app.jobs import _running
from app.records.settings import Bound, Goal, Limit, Settings
from app.records.sources import Credentials, Platform
from app.store.database import db
from app.store.jobs import Status
from app.store.plans import latest_plan
from app.store.sources import find_source
from app.store.teams import Role, Team, members_of
from tests.campaigns import AUTHOR
from tests.connectors.fakes import world as fake
from tests.connectors.fakes.server import serving

CREDENTIALS = Credentials(
    fake.TOKEN, fake.CLIENT_ID, fake.CLIENT_SECRET, fake.DEVELOPER_TOKEN, shop=fake.SHOP
)
SECRETS = (fake.TOKEN, fake.CLIENT_SECRET, fake.DEVELOPER_TOKEN, "brief-access-token", "secret-path")


def operators_settings(platforms):
    apps = {
        f"APPORTION_{platform.upper()}_APP_{part}": value
        for platform in Platform
        for part, value in (("ID", fake.CLIENT_ID), ("SECRET", fake.CLIENT_SECRET))
    }
    return apps | {
        "APPORTION_MICROSOFT_DEVELOPER_TOKEN": fake.DEVELOPER_TOKEN,
        "APPORTION_PLATFORM_GATEWAY": platforms.url,
        "APPORTION_PRIVATE_SOURCES": "127.0.0.1",
    }


def owner_of(campaign):
    return next(
        each.user for each in members_of(db.session.get(Team, campaign.team_id)) if each.role is Role.OWNER
    )


def sync(source):
    """As the button does, and then the source as it is stored."""
    source_id = source.id
    ask_to_sync([source_id])
    syncing.start_sync(source_id, source.campaign.team_id)
    db.session.rollback()
    return find_source(source_id)


@contextmanager
def as_job(job_id):
    """The block is a run of the job with this ID."""
    running = _running.set(Status(id=job_id, attempts=1))
    try:
        yield
    finally:
        _running.reset(running)


def trouble(campaign):
    return standings_of([campaign])[campaign.id].trouble


def lock(campaign, **amounts):
    """A new plan with just these amounts, whatever the method would advise."""
    rows = {row.name.split()[0].lower(): row for row in latest_plan(campaign).plan.rows}
    limits = tuple(
        Limit(rows[name].level, rows[name].key, Bound.LOCK, Decimal(each)) for name, each in amounts.items()
    )
    update_campaign(campaign, AUTHOR, {"limits": limits, "budget": Decimal(sum(amounts.values()))})
    return latest_plan(campaign)


class Sheet:
    """A published file, which counts how often it is fetched."""

    def __init__(self):
        self.text, self.status, self.requests, self.url, self.on_request = "", 200, [], "", lambda: None

    def __call__(self, request):
        request.get_data()
        self.requests.append(request)
        self.on_request()
        return Response(self.text, self.status)


@pytest.fixture(autouse=True)
def gateway(configure, platforms, monkeypatch):
    monkeypatch.setattr("app.features.sources.service.writing.READ_BACK_SECONDS", (0, 0))
    configure(**operators_settings(platforms))


@pytest.fixture
def sheet():
    sheet = Sheet()
    sheet.text = "date,ad,spend,conversions\n2026-03-02,Reviews,100,12\n2026-03-02,Carousel,100,4\n"
    with serving(sheet) as address:
        sheet.url = f"{address}/secret-path.csv"
        yield sheet


@pytest.fixture
def shop(team, owner):
    settings = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(300), currency="EUR")
    return create_campaign(team.id, AUTHOR, "Bike shop", settings, "Europe/Berlin")


@pytest.fixture
def connect(shop, owner):
    """Gives `shop` a source on that platform, which has not been pulled yet."""

    def connect(platform=Platform.META, can_apply=False, conversion=""):
        connection = connect_by_token(shop.team_id, owner.user, platform, CREDENTIALS)
        allow_applying(connection, can_apply)
        account_id = fake.SHOP if platform == "shopify" else fake.ACCOUNT_ID
        return choose_account(shop, AUTHOR, connection, choices_in(connection, account_id).select(conversion))

    return connect


@pytest.fixture
def add_sheet(shop, owner):
    return lambda url, name="": add_address(shop, AUTHOR, owner.user, url, name)


@pytest.fixture
def address(add_sheet, sheet):
    return add_sheet(sheet.url)
