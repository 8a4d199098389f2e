"""The lab's pages, through the test client and in Chromium."""

import csv
import html
import re
from dataclasses import replace
from decimal import Decimal

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from app.cli import main
from app.features.lab import views
from app.features.lab.service import scenario_of
from app.lab import experiment
from app.lab.scenario import PRESETS
from app.records.ads import Level
from app.records.settings import Bound, Limit
from tests.browsers import WAIT_MILLISECONDS, assert_accessible, sign_in_as

SEVERAL_BATCHES = "/lab/run?rates=1%25,2%25&ads=40&runs=12&strategies=thompson,hybrid"


@pytest.fixture(autouse=True)
def one_batch_a_request(monkeypatch):
    monkeypatch.setattr(views, "STEP_SECONDS", 0)
    monkeypatch.setattr(experiment, "BATCH_SECONDS", 0.01)


def so_far(response):
    return {"so_far": html.unescape(re.search(r'name="so_far" value="([^"]*)"', response.text)[1])}


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_shows_charts(anonymous, name):
    response = anonymous.get(f"/lab/run?preset={name}&runs=1")
    assert PRESETS[name].title in html.unescape(response.text)
    assert response.text.count("data-chart=") >= 2
    assert not re.search(r"[ >]nan\b", response.text, re.IGNORECASE)


def test_the_articles_figures_stand_beside_ours(anonymous):
    assert "Article: 4,346" in anonymous.get("/lab/run?preset=fifty&runs=2").text
    assert "Article:" not in anonymous.get("/lab/run?preset=fifty&runs=2&trials=900").text


def test_without_script_a_run_is_carried_on_by_hand_to_what_the_command_prints(anonymous):
    response, steps = anonymous.get(SEVERAL_BATCHES), 1
    while "Carry on" in response.text:
        response, steps = anonymous.post(SEVERAL_BATCHES, data=so_far(response)), steps + 1
    download = anonymous.post(SEVERAL_BATCHES.replace("run?", "run.csv?"), data=so_far(response))
    options = ["--rates=0.01,0.02", "--ads=40", "--runs=12", "--strategies=thompson,hybrid"]
    assert steps > 1
    printed = CliRunner().invoke(main, ["simulate", *options]).stdout
    assert download.data.decode("utf-8-sig").splitlines() == printed.splitlines()


def test_a_preset_is_carried_on_at_its_spelled_out_address(anonymous):
    first = anonymous.get("/lab/run?preset=shop&strategies=thompson&runs=300")
    address = html.unescape(re.search(r'action="(/lab/run\?[^"]*)"', first.text)[1])
    second = anonymous.post(address, data=so_far(first))
    assert len(so_far(second)["so_far"]) > len(so_far(first)["so_far"])


def test_runs_of_another_scenario_are_not_taken(anonymous):
    response = anonymous.post("/lab/run?runs=2&seed=1", data=so_far(anonymous.get("/lab/run?runs=2")))
    assert (response.status_code, "do not belong to this scenario" in response.text) == (400, True)


def test_a_download_without_runs_is_refused(anonymous):
    assert anonymous.post("/lab/run.csv?runs=2").status_code == 400


def test_a_busy_lab_answers_at_once_and_keeps_the_runs_so_far(anonymous):
    first = anonymous.get(SEVERAL_BATCHES)
    with views.bench:
        fresh, later = anonymous.get(SEVERAL_BATCHES), anonymous.post(SEVERAL_BATCHES, data=so_far(first))
    assert "0 of 12 runs. The lab is busy" in fresh.text
    assert "The lab is busy" in later.text
    assert so_far(later) == so_far(first)


def test_the_lab_is_rate_limited(anonymous, configure):
    configure(APPORTION_LIMIT_LAB="1")
    assert [anonymous.get("/lab/run?runs=1").status_code for _ in range(2)] == [200, 429]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("rates=1%25,<b>&periods=77", "“&lt;b&gt;” is not a number"),
        ("runs=90000&periods=77", "can have up to 5,000 runs"),
        ("ads=200&strategies=adaptive,find_winner&periods=77", "One run of this would take"),
        ("strategies=&periods=77", "Choose from 1 to 20 strategies"),
        ("preset=lost&periods=77", "no preset"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_what_was_typed(anonymous, query, cause):
    response = anonymous.get(f"/lab/run?{query}")
    assert response.status_code == 400
    assert cause in response.text
    assert 'value="77"' in response.text


def test_a_campaigns_scenario_has_its_successes_and_its_limits(campaign):
    lock = Limit(Level.AD, "", Bound.MAX, Decimal(150))
    campaign.settings = replace(campaign.settings, limits=(lock,), max_change=0.3)
    scenario = scenario_of(campaign)
    assert sum(scenario.rates) * scenario.trials / 3 == pytest.approx(12 + 5 + 4, rel=0.15)
    assert max(scenario.rates) > 1.3 * min(scenario.rates)
    assert (scenario.max_share, scenario.max_change) == ((0.5, 0.5, 0.5), 0.3)


def test_a_campaign_without_results_cannot_be_simulated_yet(owner, new_campaign):
    response = owner.get(f"/campaigns/{new_campaign.id}/simulate", follow_redirects=True)
    assert "needs at least two running ads, and some successes" in response.text


def test_a_visitor_types_a_scenario_and_downloads_its_table(page):
    page.goto("/lab")
    assert_accessible(page)
    page.get_by_label("True rates").fill("1,5%; 3%")
    page.get_by_label("Split test").uncheck()
    page.get_by_role("button", name="Simulate").click()
    expect(page.locator(".headline")).to_contain_text("Thompson earns most", timeout=WAIT_MILLISECONDS)
    assert_accessible(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["strategy"] for row in rows] == ["optimum", "even", "thompson"]
    assert float(rows[0]["successes"]) == pytest.approx(0.03 * 2000 * 28, rel=0.01)


def test_a_visitor_simulates_an_ad_account(page):
    page.goto("/lab")
    page.get_by_role("link", name="Simulate an account").click()
    expect(page.locator(".headline")).to_contain_text("more conversions", timeout=WAIT_MILLISECONDS)
    assert_accessible(page)


def test_a_long_run_shows_partial_results_and_can_be_paused(page, owner, campaign):
    sign_in_as(page, owner)
    page.goto("/lab")
    page.get_by_role("link", name="Bike shop").click()
    page.get_by_role("button", name="Pause").click()
    paused_at = page.locator("progress").evaluate("bar => bar.value")
    assert 0 < paused_at < 30
    expect(page.get_by_role("rowheader", name="Adaptive", exact=True)).to_be_visible()
    page.get_by_role("button", name="Carry on").click()
    expect(page.locator("progress")).not_to_have_attribute("value", str(paused_at), timeout=WAIT_MILLISECONDS)
    page.get_by_role("button", name="Pause").click()
    assert_accessible(page)
