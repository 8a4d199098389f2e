"""`apportion verdict`"""

from dataclasses import replace

import click
import msgspec

from app.cli.files import Files, file_options
from app.features.ads.service.verdicts import USUAL_MARGIN, judge
from app.planner.settings import possible_goals, suggest_settings
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.results import History
from app.records.settings import Goal, Settings


@click.command()
@click.option("--goal", type=click.Choice([goal.value for goal in Goal]), help="By default, the natural one.")
@click.option(
    "--level",
    type=click.Choice([level.value for level in Level]),
    default=Level.AD.value,
    help="What to compare.",
)
@click.option("--margin", default=USUAL_MARGIN, show_default=True, help="How near the best counts as close.")
@file_options
def verdict(files: Files, goal: str | None, level: str, margin: float) -> None:
    """Say whether these files' results show a winner, as JSON."""
    loaded = files.read()
    settings = suggest_settings(loaded.results, loaded.currency or Settings.currency)
    settings = replace(settings, goal=Goal(goal or settings.goal), level=Level(level))
    if goal and goal not in possible_goals(loaded.results):
        raise Refusal(f"That goal needs results with both {settings.goal.success} and {settings.goal.cost}.")
    found = judge(History(loaded.results), settings, margin=margin)
    fields = msgspec.to_builtins(found) | {"goal": settings.goal, "span": found.span and found.span.as_text()}
    click.echo(msgspec.json.format(msgspec.json.encode(fields)))
