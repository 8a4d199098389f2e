"""`apportion reset-password`: the operator's way to let somebody back in."""

import click
from flask import current_app

from app.config import current_config
from app.factory import create_app
from app.features.teams.service.two_factor import turn_off
from app.features.teams.service.users import start_reset
from app.http.protection import public_url
from app.mail import clean_email
from app.records.errors import Refusal
from app.store.users import User, find_user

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
            turn_off(user)
        print_reset_link(user)


def print_reset_link(user: User) -> None:
    with current_app.test_request_context(base_url=DEFAULT_ADDRESS):
        click.echo(public_url("security.reset_password", token=start_reset(user)))
    advice = "" if current_config().public_url else " If the app is at another address, change its start."
    click.echo(f"The link works once, within an hour.{advice}", err=True)
