import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import text, update

from app.records.errors import Refusal
from app.store.database import db
from app.store.teams import Team, lock_members
from app.store.transient import BIND
from tests.clients import Client, is_signed_in, sign_in
from tests.databases import POSTGRESQL, needs_postgresql
from tests.servers import free_port

only_sqlite = pytest.mark.skipif(bool(POSTGRESQL), reason="is about SQLite's files")


def test_a_write_after_a_read_waits_for_the_lock_and_sees_what_was_committed(app, team):
    team_id = team.id

    def append():
        with app.app_context():
            assert db.session.get(Team, team_id).name == "Acme"
            db.session.execute(update(Team).values(name=Team.name + " second"))
            db.session.commit()

    lock_members(team)
    team.name = "Acme first"
    db.session.flush()
    with ThreadPoolExecutor() as threads:
        other = threads.submit(append)
        while not other.running():
            time.sleep(0.01)
        time.sleep(0.2)
        assert not other.done()
        db.session.commit()
        other.result()
    assert team.name == "Acme first second"


@only_sqlite
def test_sqlite_commits_to_disk_but_counts_need_not(app):
    pragmas = {"journal_mode": "wal", "synchronous": 2, "foreign_keys": 1}
    assert {name: db.session.scalar(text(f"PRAGMA {name}")) for name in pragmas} == pragmas
    with db.engines[BIND].connect() as connection:
        assert connection.scalar(text("PRAGMA synchronous")) == 1


@only_sqlite
def test_the_data_is_private_and_each_installation_has_its_own_lasting_secret(app, make_app, environment):
    assert make_app().secret_key == make_app().secret_key != app.secret_key
    folder = Path(environment["APPORTION_DATA"])
    assert [path.stat().st_mode & 0o077 for path in (folder, folder / "apportion.sqlite3")] == [0, 0]


@needs_postgresql
def test_instances_behind_one_postgresql_share_sessions_and_keep_no_files(make_app, environment):
    first, second = Client(make_app()), Client(make_app())
    sign_in(first, "mia@example.com", address="/register")
    second.set_cookie("session", first.get_cookie("session").value)
    assert is_signed_in(second)
    assert not Path(environment["APPORTION_DATA"]).exists()


def test_a_database_that_cannot_be_reached_is_named_without_its_password(make_app):
    with pytest.raises(Refusal, match="The database cannot be opened") as refusal:
        make_app(DATABASE_URL=f"postgres://mia:hush-hush@127.0.0.1:{free_port()}/plans")
    assert "hush-hush" not in str(refusal.value)


@pytest.mark.parametrize("junk", ["", "apportion.sqlite3"])
def test_a_data_folder_that_cannot_be_used_is_named(make_app, tmp_path, junk):
    file = tmp_path / "folder" / junk
    file.parent.mkdir(exist_ok=True)
    file.write_text("This is no folder and no database." * 9)
    with pytest.raises(Refusal, match="The database cannot be opened"):
        make_app(DATABASE_URL="", APPORTION_DATA=str(tmp_path / "folder"))
