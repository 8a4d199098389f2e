"""What release 1.0 stored opens whole.

The samples were made by commit 5595d12: its database, a backup and a team's download. `facts.json.gz` has
what its API answered about them, and the made-up secrets that went with them.
"""

import gzip
import json
from pathlib import Path

import pyotp
import pytest
from click.testing import CliRunner

from app.cli import main
from app.store.database import db
from app.store.teams import Role, Team
from tests.clients import Client, is_signed_in, member, sign_in
from tests.databases import POSTGRESQL
from tests.programs import Program, program

SAMPLES = Path(__file__).parent / "samples" / "1.0"


def unpacked(name):
    return gzip.decompress((SAMPLES / f"{name}.gz").read_bytes())


def without_revision(answer):
    """It is a hash of the settings, which have gained fields."""
    return {name: value for name, value in answer.items() if name != "revision"}


FACTS = json.loads(unpacked("facts.json"), object_hook=without_revision)


def command(environment, *arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), env=environment)
    assert result.exit_code == 0, result.output


@pytest.fixture(params=["backup"] if POSTGRESQL else ["backup", "database"])
def upgraded(request, environment, make_app, tmp_path):
    """On PostgreSQL, restoring the backup makes 1.0's own tables, which the app then migrates."""
    if request.param == "backup":
        (backup := tmp_path / "backup").write_bytes(unpacked("backup.sqlite3"))
        command(environment, "restore", backup)
    else:
        (folder := Path(environment["APPORTION_DATA"])).mkdir()
        (folder / "apportion.sqlite3").write_bytes(unpacked("apportion.sqlite3"))
    with (app := make_app()).app_context():
        yield app


def like(now, then):
    """`now`, without the fields that answers have gained since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: like(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(like, now, then))
    return now


def assert_answers(key, paths):
    for path in paths:
        then = FACTS["answers"][path]
        assert like(key.get(path).json, then) == then, path


def assert_history_works(key):
    """The last import can be undone, and the next plan keeps the level and the limits."""
    assert key.post(f"campaigns/1/changes/{FACTS['last_import']}/undo").status_code < 300
    then = FACTS["results_before_last_import"]
    assert like(key.get("campaigns/1/results?limit=1000").json, then) == then
    amounts = {row["name"]: row["amount"] for row in key.get("campaigns/1/plans/latest").json["plan"]["rows"]}
    assert amounts.keys() == {"Broad", "Warm"}
    assert (
        key.patch("campaigns/1", json={"settings": {"budget": "250", "max_change": None}}).status_code == 200
    )
    assert float(key.get("campaigns/1/plans/latest").json["plan"]["rows"][1]["amount"]) >= 150


def test_campaigns_results_plans_and_undo_survive_the_upgrade(upgraded):
    key = Program(upgraded, FACTS["key"])
    assert_answers(key, FACTS["answers"])
    assert_history_works(key)


def test_a_files_remembered_columns_and_date_order_survive_the_upgrade(upgraded, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("date,ad,spend,sold,revenue\n04/04/2026,A,90,3,800\n")
    key = Program(upgraded, FACTS["key"])
    assert key.post("campaigns/3/imports", data={"file": sheet.open("rb")}).status_code < 300
    latest = key.get("campaigns/3/results").json["items"][-1]
    assert (latest["start"], latest["conversions"]) == ("2026-04-04", 3)


def test_passwords_two_factor_and_report_links_survive_the_upgrade(upgraded):
    assert "Bike shop" in upgraded.test_client().get(f"/reports/{FACTS['report_link']}").text
    for code in (pyotp.TOTP(FACTS["two_factor_key"]).now(), FACTS["recovery_code"]):
        editor = Client(upgraded, upgraded.response_class)
        second_step = sign_in(editor, "editor@example.com").location
        assert not is_signed_in(editor)
        editor.post(second_step, data={"code": code})
        assert is_signed_in(editor)


def test_every_page_of_an_upgraded_campaign_opens(upgraded):
    sign_in(owner := Client(upgraded, upgraded.response_class), "owner@example.com")
    rules = [rule for rule in upgraded.url_map.iter_rules() if "GET" in rule.methods]
    pages = [rule.rule for rule in rules if rule.arguments == {"campaign_id"} and "/api/" not in rule.rule]
    paths = [page.replace("<int:campaign_id>", number) for page in pages for number in "123"]
    assert len(paths) > 30
    statuses = {path: owner.get(path, follow_redirects=True).status_code for path in ["/campaigns", *paths]}
    assert {path: status for path, status in statuses.items() if status != 200} == {}


def test_the_team_download_loads_whole(environment, make_app):
    with (app := make_app()).app_context():
        db.session.add(team := Team(name="Acme"))
        member(app, team, Role.OWNER)
        command(environment, "load-team", SAMPLES / "download.jsonl.gz", "--team", team.id)
        key = program(app, team, "Nightly sync", can_write=True)
        assert_answers(key, [path for path in FACTS["answers"] if "/ads" in path or "/results" in path])
        assert_answers(key, [path for path in FACTS["answers"] if "/plans/" in path])
        assert_history_works(key)
