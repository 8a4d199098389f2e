"""`apportion verdict`"""

import click
import msgspec

from app.cli.files import Files, Word, file_command
from app.planner.settings import settings_for
from app.planner.verdicts import USUAL_MARGIN, judge
from app.records.ads import Level
from app.records.results import History
from app.records.settings import Goal, Settings


@file_command
@click.option("--goal", type=Word(Goal), help="By default, the natural one.")
@click.option("--level", type=Word(Level), default="ad", help="What to compare.")
@click.option("--margin", default=USUAL_MARGIN, show_default=True, help="How near the best counts as close.")
def verdict(files: Files, goal: Goal | None, level: Level, margin: float) -> None:
    """Say whether these files' results show a winner, as JSON."""
    loaded = files.read()
    settings = settings_for(loaded.results, loaded.currency or Settings.currency, goal, level)
    found = judge(History(loaded.results), settings, margin=margin)
    fields = msgspec.to_builtins(found) | {"goal": settings.goal, "span": found.span and found.span.as_text()}
    click.echo(msgspec.json.format(msgspec.json.encode(fields)))
