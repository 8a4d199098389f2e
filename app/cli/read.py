"""`apportion read`"""

import click

from app.cli.files import Files, file_options
from app.exports.results import results_text


@click.command()
@file_options
def read(files: Files) -> None:
    """Print what an import of these files, in this order, would store, as CSV."""
    loaded = files.read()
    click.echo(results_text(loaded.results, loaded.currency, undated=loaded.undated).encode(), nl=False)
