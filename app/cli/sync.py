"""`apportion sync`: pulls every source once, now, whether or not a server is running."""

import logging.config
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import click
from flask import Flask

from app import formats
from app.config import read_config
from app.factory import create_app
from app.features.sources.service.automatic import approve_by_itself
from app.features.sources.service.sources import ask_to_sync
from app.features.sources.service.syncing import sync_source
from app.features.sources.service.writing import carry_out
from app.http.logs import LOGGING
from app.store.campaigns import find_campaign
from app.store.database import db
from app.store.jobs import Leased
from app.store.sources import (
    active_source_ids,
    auto_applying_campaign_ids,
    find_auto_apply,
    find_source,
    find_update,
)

AT_ONCE = 12
POLL_SECONDS = 1

Work = TypeVar("Work", bound=Leased)


@click.command()
def sync() -> None:
    """Pull every source once, now, and apply the plans that may apply by themselves.

    Exits 0 if all of that succeeded. It takes its settings from the environment, as `serve` does.
    Archived campaigns are left out.
    """
    logging.config.dictConfig(LOGGING)
    app = create_app(read_config(os.environ))
    with app.app_context():
        source_ids, campaign_ids = active_source_ids(), auto_applying_campaign_ids()
        ask_to_sync(source_ids)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        pulled = list(pool.map(partial(_pull, app), source_ids))
        applied = list(pool.map(partial(_apply, app), campaign_ids))
    click.echo(f"{sum(pulled)} of {len(pulled)} sources pulled.")
    if not all(pulled + applied):
        raise SystemExit(1)


def _pull(app: Flask, source_id: int) -> bool:
    with app.app_context():
        source = _see_through(source_id, sync_source, find_source)
        return not source or _say(
            f"{source.campaign.name} / {source.name}", source.outcome, not source.remedy
        )


def _apply(app: Flask, campaign_id: int) -> bool:
    """A plan that waits for a person is no failure."""
    with app.app_context():
        if not (campaign := find_campaign(campaign_id)):
            return True
        subject, update_id = f"{campaign.name} / Budgets", approve_by_itself(campaign)
        if update_id and (update := _see_through(update_id, carry_out, find_update)):
            done = f"Set {formats.count(len(update.changes), 'budget')}."
            return _say(subject, update.problem or done, not update.problem)
        if (bounds := find_auto_apply(campaign)) and bounds.held_back:
            _say(subject, f"Left for review. {bounds.held_back}")
        return True


def _see_through(row_id: int, do: Callable[[int], object], find: Callable[[int], Work | None]) -> Work | None:
    """If a server is already at it, that is waited for and counts. None if it has been deleted."""
    do(row_id)
    while (work := find(row_id)) and work.is_due:
        db.session.rollback()
        time.sleep(POLL_SECONDS)
        do(row_id)
    return work


def _say(subject: str, outcome: str, succeeded: bool = True) -> bool:
    click.echo(f"{subject}: {'' if succeeded else 'FAILED. '}{outcome}", err=not succeeded)
    return succeeded
