"""What release 1.0 (commit 5595d12) stored opens whole."""

import pyotp
import pytest

from tests.clients import Client, is_signed_in, sign_in
from tests.programs import Program
from tests.released.opening import WAYS, Release, assert_answers, assert_every_page_opens, like

RELEASE = Release("1.0")
FACTS = RELEASE.facts


@pytest.fixture(params=WAYS)
def upgraded(request, environment, make_app, tmp_path):
    RELEASE.install(request.param, environment, tmp_path)
    with (app := make_app()).app_context():
        yield app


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
    assert_every_page_opens(upgraded)


def test_the_team_download_loads_whole(environment, make_app):
    with (app := make_app()).app_context():
        key = RELEASE.load_download(app, environment)
        assert_answers(key, RELEASE.answers("/ads", "/results", "/plans/"))
        assert_history_works(key)
