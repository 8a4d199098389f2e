"""`apportion backup`: copies the whole installation to one file, while it goes on serving."""

import os
from pathlib import Path

import click

from app.config import Config, read_config
from app.store.backups import back_up
from app.store.database import utc_now
from app.store.encryption import key_file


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
