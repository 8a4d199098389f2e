"""`apportion sync` and `apportion check-connection`: the commands that call the platforms."""

import logging.config
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version

import click
from flask import Flask

from app import formats
from app.config import read_config
from app.connectors.pulling import check
from app.factory import create_app
from app.features.sources.service.automatic import approve_by_itself
from app.features.sources.service.sources import ask_to_sync, calling
from app.features.sources.service.syncing import sync_source
from app.features.sources.service.writing import carry_out
from app.http.logs import LOGGING
from app.jobs import Work
from app.store import sources as store
from app.store.campaigns import find_campaign
from app.store.database import db

AT_ONCE = 12
POLL_SECONDS = 1


@click.command()
def sync() -> None:
    """Pull every source once, now, and apply the plans that may apply by themselves.

    Exits 0 if all of that succeeded. It takes its settings from the environment, as `serve` does.
    Archived campaigns are left out.
    """
    logging.config.dictConfig(LOGGING)
    app = create_app(read_config(os.environ))
    with app.app_context():
        source_ids = [source_id for source_id, _ in store.active_sources()]
        campaign_ids = store.auto_applying_campaign_ids()
        ask_to_sync(source_ids)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        pulled = list(pool.map(partial(_pull, app), source_ids))
        applied = list(pool.map(partial(_apply, app), campaign_ids))
    click.echo(f"{sum(pulled)} of {len(pulled)} sources pulled.")
    if not all(pulled + applied):
        raise SystemExit(1)


def _pull(app: Flask, source_id: int) -> bool:
    with app.app_context():
        source = _see_through(source_id, sync_source, store.find_source)
        return not source or _say(
            f"{source.campaign.name} / {source.name}", source.outcome, not source.remedy
        )


def _apply(app: Flask, campaign_id: int) -> bool:
    """Apply what a campaign may apply by itself. A plan that waits for a person is no failure."""
    with app.app_context():
        if not (campaign := find_campaign(campaign_id)):
            return True
        subject, update_id = f"{campaign.name} / Budgets", approve_by_itself(campaign)
        if update_id and (update := _see_through(update_id, carry_out, store.find_update)):
            done = f"Set {formats.count(len(update.changes), 'budget')}."
            return _say(subject, update.problem or done, not update.problem)
        if (bounds := store.find_auto_apply(campaign)) and bounds.held_back:
            _say(subject, f"Left for review. {bounds.held_back}")
        return True


def _see_through(row_id: int, do: Callable[[int], object], find: Callable[[int], Work | None]) -> Work | None:
    """Do a row's work, or wait for the server that is at it. Return the row, unless it is deleted."""
    do(row_id)
    while (work := find(row_id)) and work.is_due:
        db.session.rollback()
        time.sleep(POLL_SECONDS)
        do(row_id)
    return work


def _say(subject: str, outcome: str, succeeded: bool = True) -> bool:
    click.echo(f"{subject}: {'' if succeeded else 'FAILED. '}{outcome}", err=not succeeded)
    return succeeded


@click.command()
@click.argument("number", type=int, required=False)
@click.option("--account", help="The ID of one account. By default, those of its sources, or else its first.")
@click.option("--days", type=click.IntRange(1, 90), default=7, show_default=True, help="How many to compare.")
def check_connection(number: int | None, account: str | None, days: int) -> None:
    """Read and rehearse through the connection with this NUMBER, or list the connections.

    It changes nothing. The report has totals to compare with the platform's own pages, but no tokens or
    names, so it can be sent with a bug report. Exits 0 if every step succeeded.
    """
    with create_app(read_config(os.environ)).app_context():
        connections = {each.id: each for each in store.all_connections()}
        if number not in connections:
            listed = "".join(f"\n{each.id}  {each.label}" for each in connections.values())
            raise click.ClickException(
                f"Name one of these connections by its number:{listed}"
                if listed
                else "There is no connection yet. An owner makes one under Sources."
            )
        connection, has_passed = connections[number], True
        pulled = [source.selection for source in connection.sources if source.selection]
        with calling(connection) as client:
            click.echo(f"Apportion {version('apportion')}, {client.name}")
            for finding in check(client, pulled, account, days, must_write=connection.can_apply):
                click.echo(f"{'ok' if finding.has_passed else 'FAILED':6}  {finding.step:11}  {finding.text}")
                has_passed &= finding.has_passed
    click.echo(f"{formats.count(client.calls, 'call')}. Nothing was changed.")
    raise SystemExit(0 if has_passed else 1)
