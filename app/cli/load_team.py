"""`apportion load-team`: loads a team's download that is too large for its page."""

from typing import BinaryIO

import click

from app.factory import create_app
from app.features.teams.service.loading import load_download
from app.records.errors import Refusal
from app.store.database import db
from app.store.teams import Team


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
