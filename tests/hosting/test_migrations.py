import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

from app.features.teams.service.teams import create_team
from app.features.teams.service.users import create_account
from app.records.errors import Refusal
from app.store import schema
from app.store.database import db
from app.store.teams import find_user
from app.store.transient import TRANSIENT
from tests.clients import PASSWORD
from tests.databases import POSTGRESQL
from tests.servers import CHECKOUT

only_sqlite = pytest.mark.skipif(bool(POSTGRESQL), reason="is about SQLite's files")

# Rebuilds the table on SQLite, as most changes to a column do.
ALTER_TEAMS = """
    with op.batch_alter_table("teams") as teams:
        teams.add_column(sa.Column("motto", sa.Text))
        teams.alter_column("name", type_=sa.String(200))
"""


@pytest.fixture
def next_release(make_app, tmp_path, monkeypatch):
    """Starts a release that has one more migration, on an installation that has a user."""
    with make_app().app_context():
        create_account("mia@example.com", PASSWORD)
    folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
    head = ScriptDirectory(folder).get_current_head()

    def start(upgrade):
        top = f"import sqlalchemy as sa\nfrom alembic import op\nrevision, down_revision = 'next', {head!r}\n"
        (folder / "versions" / "next.py").write_text(f"{top}def upgrade():{upgrade}")
        with monkeypatch.context() as patch:
            patch.setattr(schema, "MIGRATIONS", folder)
            return make_app()

    return start


def count(table):
    return db.session.scalar(text(f"SELECT count(*) FROM {table}"))


def test_the_migrations_make_the_tables_that_the_models_describe(make_app):
    with make_app().app_context():
        options = {
            "compare_server_default": True,
            "include_name": lambda name, *_: name not in TRANSIENT.tables,
        }
        context = MigrationContext.configure(db.session.connection(), opts=options)
        assert compare_metadata(context, schema.all_tables()) == []


def test_altering_a_table_keeps_its_childrens_rows_and_their_cascade(next_release):
    with next_release(ALTER_TEAMS).app_context():
        assert count("memberships") == 1
        db.session.execute(text("DELETE FROM teams WHERE motto IS NULL"))
        assert count("memberships") == 0


@pytest.mark.parametrize(
    "fault",
    ["raise RuntimeError", pytest.param("op.execute('DELETE FROM teams')", marks=only_sqlite, id="orphans")],
)
def test_a_migration_that_fails_changes_nothing(next_release, make_app, fault):
    with pytest.raises(RuntimeError):
        next_release(f"{ALTER_TEAMS}    {fault}")
    with make_app().app_context():
        assert "motto" not in [column["name"] for column in inspect(db.engine).get_columns("teams")]
        assert count("teams") == 1


@only_sqlite
def test_sqlite_is_backed_up_before_a_migration_and_only_then(next_release, environment):
    next_release(ALTER_TEAMS)
    next_release(ALTER_TEAMS)
    (backup,) = Path(environment["APPORTION_DATA"], "backups").iterdir()
    with closing(sqlite3.connect(backup)) as copy:
        assert copy.execute("SELECT email FROM users").fetchall() == [("mia@example.com",)]
        assert "motto" not in str(copy.execute("PRAGMA table_info(teams)").fetchall())


@only_sqlite
@pytest.mark.parametrize("when", ["beforehand", "midway"])
def test_an_upgrade_on_too_small_a_disk_is_refused_and_leaves_nothing_behind(
    next_release, environment, monkeypatch, when
):
    (backups := Path(environment["APPORTION_DATA"], "backups")).mkdir()
    (backups / ".partial-upgrade").write_text("A copy that was killed")
    upgrade = ALTER_TEAMS
    with monkeypatch.context() as patch:
        if when == "beforehand":
            usage = shutil.disk_usage(backups)._replace(free=100_000)
            patch.setattr(shutil, "disk_usage", lambda _: usage)
        else:
            upgrade += "    op.execute('PRAGMA max_page_count=1')\n"
            upgrade += "    op.execute('CREATE TABLE large AS SELECT zeroblob(9000000)')"
        for _ in range(3):
            with pytest.raises(Refusal, match=r"too little room.*Nothing was changed"):
                next_release(upgrade)
    assert list(backups.iterdir()) == []
    with next_release(ALTER_TEAMS).app_context():
        assert count("memberships") == 1


def test_the_id_of_a_deleted_row_is_not_given_out_again_after_a_migration(next_release):
    rebuild = ALTER_TEAMS.replace('"teams")', '"teams", table_kwargs={"sqlite_autoincrement": True})')
    with next_release(
        f"\n    op.execute('DELETE FROM memberships'); op.execute('DELETE FROM teams'){rebuild}"
    ).app_context():
        assert create_team(find_user("mia@example.com"), "Second").id == 2


def test_an_earlier_release_leaves_a_later_database_alone(next_release, make_app):
    next_release(ALTER_TEAMS)
    with pytest.raises(Refusal, match="later release"):
        make_app()


def test_instances_that_start_at_once_on_an_empty_database_end_up_with_one_secret(environment):
    script = f"""
from flask import Flask
from app.config import read_config
from app.store.schema import open_database
from app.store.schema import all_tables
all_tables()
print(flush=True), input()
open_database(app := Flask("app"), read_config({environment!r}))
print(app.secret_key)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    instances = [subprocess.Popen([sys.executable, "-c", script], cwd=CHECKOUT, **pipes) for _ in range(3)]
    for instance in instances:
        instance.stdout.readline()
    with ThreadPoolExecutor() as threads:
        secrets = set(threads.map(lambda instance: instance.communicate("\n")[0].strip(), instances))
    assert [instance.returncode for instance in instances] == [0, 0, 0]
    assert len(secrets) == 1 and len(secrets.pop()) > 40
