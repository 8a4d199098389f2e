"""The operator's commands for accounts, backups and teams' downloads."""

import os
from pathlib import Path
from typing import BinaryIO

import click
from flask import current_app

from app.config import Config, current_config, read_config
from app.factory import create_app
from app.features.teams.service.loading import load_download
from app.features.teams.service.users import create_account, start_reset, turn_off_two_factor
from app.http.protection import public_url
from app.mail import clean_email
from app.records.errors import Refusal
from app.store import backups
from app.store.backups import back_up
from app.store.database import db, utc_now
from app.store.encryption import key_file
from app.store.jobs import discard_jobs
from app.store.teams import Team, User, find_user, new_secret


@click.command()
@click.argument("email")
def add_user(email: str) -> None:
    """Open an account, and print a link that sets its password."""
    with create_app().app_context():
        print_reset_link(create_account(email, password=new_secret()))


DEFAULT_ADDRESS = "http://127.0.0.1:8000"


@click.command()
@click.argument("email")
@click.option("--two-factor-off", is_flag=True, help="Also turn off two-factor sign-in, for a lost phone.")
def reset_password(email: str, two_factor_off: bool) -> None:
    """Print a link with which a user sets a new password."""
    with create_app().app_context():
        user = find_user(clean_email(email))
        if user is None:
            raise Refusal(f"There is no account for {email}.")
        if two_factor_off:
            turn_off_two_factor(user)
        print_reset_link(user)


def print_reset_link(user: User) -> None:
    with current_app.test_request_context(base_url=DEFAULT_ADDRESS):
        click.echo(public_url("security.reset_password", token=start_reset(user)))
    advice = "" if current_config().public_url else " If the app is at another address, change its start."
    click.echo(f"The link works once, within an hour.{advice}", err=True)


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
def backup(file: Path | None) -> None:
    """Back up the database to FILE, and print its path.

    Given a folder, it names the file by the time. The default is the folder "backups" in APPORTION_DATA.
    """
    config = read_config(os.environ)
    click.echo(write_backup(config, file))
    click.echo(key_advice(config), err=True)


def key_advice(config: Config) -> str:
    return (
        "A backup does not hold the key that encrypts two-factor keys and connections. To read them, keep "
        f"the server’s APPORTION_ENCRYPTION_KEY or, where that is not set, its file {key_file(config)}."
    )


def write_backup(config: Config, place: Path | None = None, note: str = "backup") -> Path:
    name = f"{utc_now():%Y%m%d-%H%M%S}-{note}.sqlite3"
    if place is None:
        place = config.data_folder / "backups" / name
    file = place / name if place.is_dir() else place
    back_up(config.database_url, file)
    return file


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


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--team", "team_id", required=True, type=click.IntRange(1, 999_999_999), help="As in /teams/12."
)
def load_team(file: BinaryIO, team_id: int) -> None:
    """Add the campaigns in a team's download to a team here, however large it is."""
    with create_app().app_context():
        team = db.session.get(Team, team_id)
        if team is None:
            raise Refusal(f"There is no team {team_id}. Its number is in the address of its page.")
        click.echo(load_download(team, "The operator", file, limited=False).summary)
