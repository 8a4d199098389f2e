"""The `apportion` command. Each subcommand's module is imported only when it runs, to start quickly."""

import os
from importlib import import_module

import click

from app.records.errors import Refusal

# The module of each. `apportion some-name` is its click command `some_name`.
COMMANDS = {
    "add-user": "admin",
    "backup": "admin",
    "check-connection": "sync",
    "load-team": "admin",
    "reset-password": "admin",
    "restore": "admin",
    "plan": "plan",
    "read": "files",
    "serve": "serve",
    "simulate": "simulate",
    "sync": "sync",
    "verdict": "plan",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # Read once, as NumPy loads. Our arrays are small, and more threads would only fight over the cores.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        return getattr(import_module(f"app.cli.{COMMANDS[cmd_name]}"), cmd_name.replace("-", "_"))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Refusal as refusal:
            raise click.ClickException(str(refusal)) from refusal


@click.group(cls=Commands)
@click.version_option(package_name="apportion")
def main() -> None:
    """Work out how to split the next period's ad budget."""
