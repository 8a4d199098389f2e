"""The key that encrypts stored secrets: where it comes from, and what happens when it changes or is lost."""

import pyotp
import pytest
from click.testing import CliRunner

from app.cli import main
from app.cli.serve import key_file_lasts
from app.config import current_config, read_config
from app.store.database import db
from app.store.encryption import NoKey, encrypt, key_file, start_encrypting
from app.store.teams import Purpose, find_user, issue_token
from tests.clients import Client, add_user, is_signed_in, sign_in

TOTP_KEY = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"
OLD, NEW = "o" * 32, "n" * 32


@pytest.fixture
def restart(make_app):
    """Starts a server with those keys. Tells how Mia's key is stored, and whether her code works."""
    with make_app().app_context():
        add_user("mia@example.com").totp_key = TOTP_KEY  # as release 1.0 stored it
        db.session.commit()

    def start(keys="", may_make_key=False, code=None):
        app = make_app(APPORTION_ENCRYPTION_KEY=keys)
        start_encrypting(app, app.config["APPORTION"], may_make_key=may_make_key)
        with app.app_context():
            mia, client = find_user("mia@example.com"), Client(app, app.response_class)
            mia.totp_step = None
            if code:
                issue_token(mia, Purpose.RECOVERY, code)
            second_step = sign_in(client, mia.email).location
            client.post(second_step, data={"code": code or pyotp.TOTP(TOTP_KEY).now()})
            return "clear" if mia.totp_key == TOTP_KEY else "encrypted", is_signed_in(client)

    return start


def test_the_first_start_makes_a_private_key_that_later_starts_use(restart, environment):
    assert restart(may_make_key=True) == ("encrypted", True)
    file = key_file(read_config(environment))
    assert file.stat().st_mode & 0o777 == 0o600
    assert restart(may_make_key=True) == ("encrypted", True)
    file.unlink()
    assert restart() == ("encrypted", False)


def test_a_host_without_a_key_locks_nobody_out_and_encrypts_once_it_has_one(restart, caplog):
    assert restart() == ("clear", True) and "Set APPORTION_ENCRYPTION_KEY" in caplog.text
    assert restart(NEW) == ("encrypted", True)


def test_but_it_stores_no_new_kind_of_secret(make_app):
    with make_app(APPORTION_ENCRYPTION_KEY="").app_context(), pytest.raises(NoKey):
        encrypt("a platform's token")


def test_a_key_is_changed_by_giving_both_for_one_start(restart):
    restart(OLD)
    restart(f"{NEW}, {OLD}")
    assert restart(NEW) == ("encrypted", True)


def test_with_the_wrong_key_recovery_codes_work_and_nothing_is_lost(restart, caplog):
    restart(OLD)
    assert restart(NEW) == ("encrypted", False) and "cannot be read: 1" in caplog.text
    assert restart(NEW, code="abc123") == ("encrypted", True)
    assert restart(OLD) == ("encrypted", True)


@pytest.mark.parametrize(
    ("database", "host", "hosted", "lasts"),
    [
        ("", "::", True, True),
        ("postgres://db.example/a", "127.0.0.1", False, True),
        ("postgres://db.example/a", "0.0.0.0", False, False),
        ("postgres://db.example/a", "127.0.0.1", True, False),
    ],
)
def test_a_key_is_made_only_where_it_lasts_as_long_as_the_data(database, host, hosted, lasts):
    assert key_file_lasts(read_config({"DATABASE_URL": database}), host, hosted) is lasts


def test_a_backup_holds_neither_key_and_says_what_else_to_keep(restart, make_app, environment, tmp_path):
    restart(may_make_key=True)
    with make_app().app_context():
        file = key_file(current_config())
    printed = CliRunner().invoke(main, ["backup", str(tmp_path / "backup")], env=environment)
    content = (tmp_path / "backup").read_bytes()
    assert TOTP_KEY.encode() not in content and file.read_bytes().strip() not in content
    assert str(file) in printed.stderr and "APPORTION_ENCRYPTION_KEY" in printed.stderr
