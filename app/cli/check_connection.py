"""`apportion check-connection`: tries a connection on its real accounts, and changes nothing."""

import os
from collections.abc import Iterator
from importlib.metadata import version

import click

from app import formats
from app.config import read_config
from app.connectors.checking import Finding, attempt, check_account
from app.connectors.connector import Client
from app.connectors.http import RemoteError
from app.factory import create_app
from app.features.sources.service.connections import calling
from app.records.sources import Selection
from app.store.sources import Connection, all_connections, sources_through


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
        connections = {each.id: each for each in all_connections()}
        if number not in connections:
            listed = "".join(f"\n{each.id}  {each.label}" for each in connections.values())
            raise click.ClickException(
                f"Name one of these connections by its number:{listed}"
                if listed
                else "There is no connection yet. An owner makes one under Sources."
            )
        with calling(connections[number]) as client:
            click.echo(f"Apportion {version('apportion')}, {client.name}")
            has_passed = True
            for finding in _findings(client, connections[number], account, days):
                click.echo(f"{'ok' if finding.has_passed else 'FAILED':6}  {finding.step:11}  {finding.text}")
                has_passed &= finding.has_passed
    click.echo(f"{formats.count(client.calls, 'call')}. Nothing was changed.")
    raise SystemExit(0 if has_passed else 1)


def _findings(client: Client, connection: Connection, account_id: str | None, days: int) -> Iterator[Finding]:
    pulled = (source.selection for source in sources_through(connection) if source.selection)
    selections = [each for each in dict.fromkeys(pulled) if account_id in (None, each.account.id)]

    def list_accounts() -> str:
        if not (accounts := client.accounts()):
            raise RemoteError("It sees no account.")
        if not selections:
            account = client.account(account_id or accounts[0].id)
            selections.append(Selection(account, next(iter(client.conversions(account)))))
        return f"it sees {formats.count(len(accounts), 'account')}"

    yield (signed_in := attempt("Sign-in", list_accounts))
    for selection in selections if signed_in.has_passed else ():
        yield from check_account(client, selection, days, must_write=connection.can_apply)
