"""`apportion backup` and `apportion restore`, and moving between databases with them."""

import sqlite3
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli import main
from app.config import read_config
from app.factory import create_app
from app.features.ads.service import add_ads, remove_ad
from app.records.ads import Ad
from app.store.campaigns import find_campaign
from app.store.database import db
from app.store.schema import all_tables, disconnect
from tests.campaigns import AUTHOR, USUAL_DAY, ad_ids, day, enter
from tests.databases import needs_postgresql, postgresql_database


def run(environment, *arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), env=environment)


def on_sqlite(folder):
    return {"APPORTION_DATA": str(folder), "DATABASE_URL": ""}


@contextmanager
def inside(environment):
    app = create_app(read_config(environment))
    with app.app_context():
        yield
    disconnect(app)


def everything():
    db.session.rollback()
    tables = all_tables().tables
    return {name: sorted(map(repr, db.session.execute(table.select()))) for name, table in tables.items()}


@pytest.fixture
def backup(shared_environment, campaign, owner, writing_key, tmp_path):
    """Of an installation whose newest ad has been removed."""
    remove_ad(campaign, AUTHOR, ad_ids(campaign)["Carousel"])
    return Path(run(shared_environment, "backup", tmp_path).stdout.strip())


def assert_is_the_same_and_goes_on(environment, original, campaign_id):
    with inside(environment):
        assert everything() == original
        campaign = find_campaign(campaign_id)
        (added,) = add_ads(campaign, AUTHOR, [Ad("Video")]).ads
        assert added.id > ad_ids(campaign)["Winter sale"] + 1, "the removed ad's ID was used again"
        enter(campaign, day(3), {"Video": USUAL_DAY["Reviews"]})


def test_a_backup_is_one_private_file_that_restores_everything(backup, campaign, environment):
    assert (list(backup.parent.glob("*.sqlite3*")), backup.stat().st_mode & 0o777) == ([backup], 0o600)
    content = backup.read_bytes()
    assert run(environment, "restore", backup).exit_code == 0
    assert backup.read_bytes() == content
    assert_is_the_same_and_goes_on(environment, everything(), campaign.id)


@needs_postgresql
def test_an_installation_moves_from_sqlite_to_postgresql_and_back(backup, campaign, tmp_path):
    first, last = on_sqlite(tmp_path / "first"), on_sqlite(tmp_path / "last")
    run(first, "restore", backup)
    with postgresql_database() as url:
        second = on_sqlite(tmp_path / "second") | {"DATABASE_URL": url}
        for source, target in ((first, second), (second, last)):
            assert run(target, "restore", run(source, "backup").stdout.strip()).exit_code == 0
        assert_is_the_same_and_goes_on(second, everything(), campaign.id)
    assert_is_the_same_and_goes_on(last, everything(), campaign.id)


def test_a_backup_taken_during_writes_holds_whole_changes(app, shared_environment, campaign, tmp_path):
    campaign_id, done = campaign.id, threading.Event()

    def keep_writing():
        with app.app_context():
            for number in range(3, 300):
                enter(find_campaign(campaign_id), day(number), USUAL_DAY)
                if done.is_set():
                    return

    writer = threading.Thread(target=keep_writing)
    writer.start()
    outcomes = [run(shared_environment, "backup", tmp_path / str(number)) for number in range(3)]
    done.set()
    writer.join()
    for outcome in outcomes:
        with closing(sqlite3.connect(outcome.stdout.strip())) as copy:
            days = "SELECT count(DISTINCT first_day) + 1 FROM results"
            counts = f"SELECT version, (SELECT count(*) FROM plans), ({days})"
            assert len(set(copy.execute(f"{counts} FROM campaigns").fetchone())) == 1


def test_accounts_are_replaced_only_when_asked_and_are_backed_up_first(backup, campaign, environment):
    original, campaign_id = everything(), campaign.id
    run(environment, "restore", backup)
    with inside(environment):
        enter(find_campaign(campaign_id), day(3), {"Reviews": USUAL_DAY["Reviews"]})
    assert "Add --replace" in run(environment, "restore", backup).output
    assert run(environment, "restore", "--replace", backup).exit_code == 0
    assert_is_the_same_and_goes_on(environment, original, campaign_id)
    (kept,) = Path(environment["APPORTION_DATA"]).glob("backups/*before-restore*")
    with closing(sqlite3.connect(kept)) as copy:
        assert copy.execute("SELECT count(DISTINCT first_day) FROM results").fetchone() == (4,)


def executing(statement):
    def spoil(file):
        with closing(sqlite3.connect(file, isolation_level=None)) as copy:
            copy.execute(statement)

    return spoil


@pytest.mark.parametrize(
    ("message", "spoil"),
    [
        ("not a database", lambda file: file.write_text("Day,Ad\n" * 99)),
        ("Nothing was restored", lambda file: file.write_bytes(file.read_bytes()[:100_000])),
        ("not a backup", executing("DROP TABLE alembic_version")),
        ("later release", executing("UPDATE alembic_version SET version_num = 'later'")),
    ],
)
def test_an_unfit_backup_changes_nothing(backup, shared_environment, message, spoil):
    before = everything()
    spoil(backup)
    outcome = run(shared_environment, "restore", "--replace", backup)
    for kept in Path(shared_environment["APPORTION_DATA"]).glob("backups/*"):
        kept.unlink()
    assert (outcome.exit_code, message in outcome.output) == (1, True), outcome.output
    assert everything() == before


def test_a_backup_never_replaces_a_file_or_invents_a_database(backup, shared_environment, tmp_path):
    assert "already exists" in run(shared_environment, "backup", backup).output
    assert "no database" in run(on_sqlite(tmp_path / "mistyped"), "backup").output
