"""`apportion restore`: puts a backup into the configured database, of either kind."""

import os
from pathlib import Path

import click

from app.cli.backup import key_advice, write_backup
from app.config import read_config
from app.factory import create_app
from app.records.errors import Refusal
from app.store import backups
from app.store.jobs import discard_jobs


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Replace a database that has accounts, after backing it up.")
def restore(file: Path, replace: bool) -> None:
    """Restore a backup. Stop the app first.

    With DATABASE_URL set, this is also how an installation moves from SQLite to PostgreSQL.
    """
    config = read_config(os.environ)
    if backups.holds_accounts(config.database_url):
        if not replace:
            raise Refusal(
                "The database already has accounts. Add --replace to put the backup in their place."
            )
        click.echo(f"What the database held is kept in {write_backup(config, note='before-restore')}")
    backups.restore(file, config.database_url, config.data_folder)
    with create_app(config).app_context():
        discard_jobs()
    click.echo(f"Restored. Start the app again.\n{key_advice(config)}")
