"""A clock that the tests move, and a fake ad account that spends what is set on it."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
import time_machine

from app.features.campaigns.service import update_campaign
from app.features.sources.service.automatic import allow_auto_apply
from app.features.sources.service.syncing import start_what_is_due
from app.records.settings import Monthly
from app.records.sources import Platform
from app.store import backups
from app.store.database import db
from tests.campaigns import AUTHOR
from tests.connectors.fakes.world import Campaign, Figures
from tests.features.sources.connected import sync

MONDAY = datetime(2027, 3, 15, 6, tzinfo=UTC)


def platform_campaigns(*conversions, amount=100):
    """One for each number of conversions a day, named A, B and so on, with one ad each."""
    return [
        Campaign(f"1{at}", chr(64 + at), Decimal(amount), {f"1{at}1": figures(count, amount, amount)})
        for at, count in enumerate(conversions, 1)
    ]


def figures(conversions, spend, usual_spend):
    scale = float(spend / usual_spend)
    won = round(conversions * scale**0.7)
    return Figures(round(10_000 * scale), round(200 * scale), won, Decimal(spend), Decimal(60 * won))


def live_total(world):
    return sum(each.amount for each in world.campaigns if not each.is_paused)


def end_the_day(world, clock):
    """Each campaign has spent its budget, and it is the same hour of the next day."""
    for campaign in world.campaigns:
        whole = sum(each.spend for each in campaign.ads.values())
        for ad_id, usual in campaign.ads.items():
            spend = 0 if campaign.is_paused else round(campaign.amount * usual.spend / whole, 2)
            world.restated[ad_id, world.today()] = figures(usual.conversions, spend, usual.spend)
    world.days += 1
    clock.shift(timedelta(days=1))


def run_the_schedule():
    db.session.rollback()
    start_what_is_due()
    db.session.rollback()


def back_up_to(folder):
    db.session.commit()
    backups.back_up(db.engine.url, file := folder / uuid4().hex)
    return file


def restore_from(file):
    """Every stored object must be loaded afresh after this."""
    db.session.close()
    db.engine.dispose()
    backups.restore(file, db.engine.url, file.parent)


@pytest.fixture
def clock():
    with time_machine.travel(MONDAY) as clock:
        yield clock


@pytest.fixture
def start(clock, shop, connect, owner, world):
    """Connects the shop to campaigns with these conversions a day, and gives an owner's leave."""

    def start(*conversions, bounds=(None, None), protects=False, platform=Platform.META, **settings):
        world.campaigns = platform_campaigns(*conversions) or world.campaigns
        source = sync(connect(platform, can_apply=True))
        update_campaign(shop, AUTHOR, {"budget": Decimal(live_total(world))} | settings)
        allow_auto_apply(shop, owner.user, *(each and Decimal(each) for each in bounds), protects)
        return source

    return start


@pytest.fixture
def overspending(start):
    """€300 a day, with €4,200 of March's budget spent."""
    return lambda budget, **more: start(
        9, 3, 2, monthly=Monthly(), budget=Decimal(budget), max_change=0.2, **more
    )


def april(clock):
    clock.move_to(datetime(2027, 3, 31, 22, 1, tzinfo=UTC))  # just past midnight in Berlin
