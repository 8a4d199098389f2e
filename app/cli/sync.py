"""`apportion sync`: pulls every source once, now, whether or not a server is running."""

import logging.config
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import click
from flask import Flask

from app.campaigns.connected.sources import ask_to_sync
from app.config import read_config
from app.factory import create_app
from app.jobs import sources as jobs
from app.store.database import db
from app.store.sources import active_source_ids, find_source
from app.web.logs import LOGGING

AT_ONCE = 12
POLL_SECONDS = 1


@click.command()
def sync() -> None:
    """Pull every source once, now. Exits 0 if all succeeded.

    It takes its settings from the environment, as `serve` does. Archived campaigns are left out.
    """
    logging.config.dictConfig(LOGGING)
    app = create_app(read_config(os.environ))
    with app.app_context():
        source_ids = active_source_ids()
        ask_to_sync(source_ids)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        failures = list(pool.map(partial(_sync_one, app), source_ids)).count(False)
    click.echo(f"{len(source_ids) - failures} of {len(source_ids)} sources pulled.")
    if failures:
        raise SystemExit(1)


def _sync_one(app: Flask, source_id: int) -> bool:
    """If a server is already pulling it, that pull is waited for and counts."""
    with app.app_context():
        jobs.sync.function(source_id)
        while (source := find_source(source_id)) and source.is_due:
            db.session.rollback()
            time.sleep(POLL_SECONDS)
            jobs.sync.function(source_id)
        if source:
            line = (
                f"{source.campaign.name} / {source.name}: {'FAILED. ' * bool(source.remedy)}{source.outcome}"
            )
            click.echo(line, err=bool(source.remedy))
        return not (source and source.remedy)
