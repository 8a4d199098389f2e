from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from app.cli import main
from app.store.database import db
from tests.clients import PASSWORD, is_signed_in


@pytest.fixture
def apportion(app, shared_environment):
    return lambda *arguments, **variables: CliRunner().invoke(
        main, arguments, env=shared_environment | variables
    )


def set_password(client, result):
    return client.post(urlsplit(result.stdout.strip()).path, data={"password": PASSWORD})


def test_the_operator_opens_the_first_account_where_sign_up_is_closed(apportion, anonymous):
    result = apportion("add-user", "mia@example.com", APPORTION_URL="https://plans.example.com")
    assert result.stdout.startswith("https://plans.example.com/reset/")
    set_password(anonymous, result)
    assert is_signed_in(anonymous)


@pytest.mark.parametrize(("flags", "leads_to"), [([], "/login/code"), (["--two-factor-off"], "/campaigns")])
def test_the_operator_lets_a_user_back_in(apportion, anonymous, owner, flags, leads_to):
    owner.user.totp_key = "A" * 32
    db.session.commit()
    assert (
        set_password(anonymous, apportion("reset-password", "Owner@example.com", *flags)).location == leads_to
    )


def test_a_refusal_is_a_message_and_a_failing_exit(apportion):
    result = apportion("reset-password", "nobody@example.com")
    assert (result.exit_code, result.stderr) == (1, "Error: There is no account for nobody@example.com.\n")
