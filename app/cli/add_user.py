"""`apportion add-user`: opens an account, such as the first one where sign-up is closed."""

import click

from app.cli.reset_password import print_reset_link
from app.factory import create_app
from app.features.teams.service.users import create_account
from app.store.users import new_secret


@click.command()
@click.argument("email")
def add_user(email: str) -> None:
    """Open an account, and print a link that sets its password."""
    with create_app().app_context():
        print_reset_link(create_account(email, password=new_secret()))
