"""Times pulls from the tests' fake platforms, which run in a process of their own on loopback."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import cycle
from pathlib import Path
from random import Random
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import requests
from flask import Flask

from app.config import read_config
from app.factory import create_app
from app.features.campaigns.service import create_campaign
from app.features.sources.service.sources import ask_to_sync, choices_in, choose_account, connect_by_token
from app.features.sources.service.syncing import start_what_is_due, sync_source
from app.jobs import Runner
from app.records.ads import Level
from app.records.settings import Goal, Settings
from app.records.sources import Credentials, Platform
from app.store.campaigns import campaigns_of
from app.store.database import db
from app.store.sources import find_source, sources_of
from app.store.teams import User
from benchmarks.installation import EMAIL, HIGH_LIMITS, TEAM_ID
from benchmarks.measure import duration, print_table, seconds
from tests.connectors.fakes import world as fake
from tests.connectors.fakes.server import AD_PLATFORMS, platforms_served
from tests.servers import serving

SOURCES, ADS_EACH, REPLY_SECONDS = 200, 12, 0.2
MANY_ADS, DAYS = 500, 90
CREDENTIALS = Credentials(fake.TOKEN, fake.CLIENT_ID, fake.CLIENT_SECRET, fake.DEVELOPER_TOKEN)
CONVERSIONS = {Platform.TIKTOK: "complete_payment"}


def world_of(ads: int) -> fake.World:
    """Four ads to a campaign, each with figures of its own on every day."""
    random, world = Random(1), fake.World(campaigns=[], days=DAYS)

    def figures() -> fake.Figures:
        clicks = random.randint(20, 60)
        sales = sum(random.random() < 0.04 for _ in range(clicks))
        return fake.Figures(
            80 * clicks, clicks, sales, Decimal(random.randint(2_200, 2_800)) / 100, Decimal(60 * sales)
        )

    for number in range(1_001, 1_001 + ads // 4):
        usual = {f"{number}{ad}": figures() for ad in range(1, 5)}
        world.campaigns.append(fake.Campaign(str(number), f"Campaign {number}", Decimal(100), usual))
    days = world.results(world.today().min, world.today())
    world.restated = {(ad_id, day): figures() for _, ad_id, day, _ in days}
    return world


def serve_platforms(ads: int, delay: float, addresses: multiprocessing.SimpleQueue) -> None:
    with platforms_served(world=world_of(ads), delay=delay) as platforms:
        addresses.put(platforms.url)
        while True:
            time.sleep(1)
            platforms.exchanges.clear()


@contextmanager
def site_with_platforms(ads: int, delay: float) -> Iterator[tuple[Flask, dict[str, str], str]]:
    """An installation, its settings, and its one user's session cookie."""
    addresses: multiprocessing.SimpleQueue = multiprocessing.SimpleQueue()
    platforms = multiprocessing.Process(target=serve_platforms, args=(ads, delay, addresses), daemon=True)
    platforms.start()
    with TemporaryDirectory() as folder:
        settings = HIGH_LIMITS | {
            "APPORTION_DATA": folder,
            "APPORTION_ENCRYPTION_KEY": os.urandom(32).hex(),
            "APPORTION_PLATFORM_GATEWAY": addresses.get(),
            "APPORTION_SCHEDULES": "off",
            "DATABASE_URL": "",
        }
        app = create_app(read_config(settings))
        app.config["WTF_CSRF_ENABLED"] = False
        user = app.test_client()
        user.post("/register", data={"email": EMAIL, "password": "seven tall lamps hum"})
        with app.app_context():
            yield app, settings, user.get_cookie("session").value
    platforms.terminate()


def add_sources(count: int) -> list[int]:
    """A campaign for each, on the four platforms in turn."""
    user, chosen = db.session.get_one(User, 1), []
    for platform in AD_PLATFORMS:
        connection = connect_by_token(TEAM_ID, user, platform, CREDENTIALS)
        chosen.append(
            (connection, choices_in(connection, fake.ACCOUNT_ID).select(CONVERSIONS.get(platform, "")))
        )
    source_ids = []
    for number, (connection, selection) in zip(range(count), cycle(chosen)):
        settings = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(300), currency="EUR", level=Level.HOLDER)
        campaign = create_campaign(TEAM_ID, EMAIL, f"Client {number}", settings, "Europe/Berlin")
        source_ids.append(choose_account(campaign, EMAIL, connection, selection).id)
    return source_ids


def one_large_source() -> Iterator[list[str]]:
    """Our own time is this process's processor time, which leaves out the platform's."""
    with site_with_platforms(MANY_ADS, delay=0):
        for platform, source_id in zip(AD_PLATFORMS, add_sources(len(AD_PLATFORMS)), strict=True):
            times = []
            for expected in (f"{MANY_ADS * DAYS:,} new results", "Nothing new"):
                ask_to_sync([source_id])
                started = time.process_time()
                sync_source(source_id)
                times.append(time.process_time() - started)
                if not (outcome := find_source(source_id).outcome).startswith(expected):
                    raise SystemExit(f"{platform}: {outcome}")
            yield [platform, *map(duration, times)]


def many_sources() -> Iterator[list[str]]:
    """A real server runs the pulls as it does each morning, while one user keeps opening a plan."""
    with site_with_platforms(ADS_EACH, REPLY_SECONDS) as (app, settings, cookie):
        sync_source(add_sources(SOURCES + 1)[0])
        with serving(settings, Path(settings["APPORTION_DATA"], "log")) as address:

            def open_plan() -> float:
                time.sleep(0.25)
                page = f"{address}/campaigns/1"
                return seconds(lambda: requests.get(page, cookies={"session": cookie}).raise_for_status())

            def row(name: str, took: str, times: list[float]) -> list[str]:
                return [name, took, duration(median(times)), duration(quantiles(times, n=20)[-1])]

            yield row("No pulls", "", [open_plan() for _ in range(40)][20:])
            Runner(app)  # only to hand jobs to the server, which finds them at its next poll
            started, times = time.perf_counter(), []
            start_what_is_due()
            while any(source.is_due for source in sources_of(campaigns_of([TEAM_ID]))):
                db.session.rollback()
                times += [open_plan() for _ in range(4)]
            took = time.perf_counter() - started
            if failed := [each.outcome for each in sources_of(campaigns_of([TEAM_ID])) if each.remedy]:
                raise SystemExit(f"{len(failed)} failed: {failed[0]}")
            yield row(f"{SOURCES} first pulls of {ADS_EACH} ads × {DAYS} days", duration(took), times)


def main() -> None:
    print_table([f"{MANY_ADS} ads × {DAYS} days", "First pull", "Nothing new"], one_large_source())
    print_table(
        [f"Replies take {duration(REPLY_SECONDS)}", "All pulled in", "Plan page", "p95"], many_sources()
    )


if __name__ == "__main__":
    main()
