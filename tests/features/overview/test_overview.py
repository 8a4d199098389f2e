import re
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import pytest
import time_machine
from playwright.sync_api import expect
from sqlalchemy import delete

from app.features.budgets.service import mark_applied
from app.features.campaigns.service import create_campaign, update_campaign
from app.features.overview.service import compose, overview_of
from app.planner.summary import summarise
from app.records.ads import Ad, Level
from app.records.outcomes import Adjustment
from app.records.plans import Range
from app.records.reports import Action, PaceStatus
from app.records.results import Period
from app.records.settings import Cadence, Goal, Monthly, Settings
from app.store.database import db
from app.store.plans import StoredSummary, latest_plan
from app.store.results import load_history
from app.store.teams import add_team
from app.wording import words
from benchmarks.installation import count_queries
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, USUAL_DAY, ad_ids, enter, from_file

SETTINGS = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(300), currency="EUR", target=Decimal(20))
BETTER_DAY = USUAL_DAY | {"Reviews": (10_000, 150, 33, 100, 720)}
UNTRACKED_DAY = dict.fromkeys(USUAL_DAY, (10_000, 150, 0, 100, 0))


def running(team, name, days=(USUAL_DAY,) * 3, **changes):
    """Its results end yesterday."""
    campaign = create_campaign(
        team.id, AUTHOR, name, replace(SETTINGS, **changes), ads=[Ad(name) for name in USUAL_DAY]
    )
    for age, rows in enumerate(reversed(days), 1):
        enter(campaign, Period.of_days(campaign.today() - timedelta(age)), rows)
    return campaign


@pytest.fixture
def clients(team, campaign):
    done = running(team, "Applied")
    mark_applied(done, AUTHOR, latest_plan(done))
    untracked = running(team, "Untracked", [USUAL_DAY] * 7 + [UNTRACKED_DAY] * 2)
    return [done, running(team, "Waiting", [BETTER_DAY] * 7), campaign, untracked]


def test_what_needs_attention_comes_first(clients):
    assert [(item.campaign.name, item.action) for item in overview_of(clients)] == [
        ("Untracked", Action.CHECK_TRACKING),
        ("Bike shop", Action.ADD_RESULTS),
        ("Waiting", Action.APPLY_PLAN),
        ("Applied", Action.NONE),
    ]


def test_a_total_that_will_be_missed_needs_attention_once_no_plan_is_waiting(team):
    campaign = running(team, "Slow")
    total = {"budget": Decimal(30_000), "budget_is_total": True, "end_date": campaign.today() + timedelta(20)}
    update_campaign(campaign, AUTHOR, total)
    assert overview_of([campaign])[0].action is Action.APPLY_PLAN
    mark_applied(campaign, AUTHOR, latest_plan(campaign))
    assert overview_of([campaign])[0].action is Action.CHECK_PACING


def test_the_api_gives_the_keys_team_with_the_week_against_the_one_before(team, reading_key, foreign_key):
    campaign = running(team, "Shop", [USUAL_DAY] * 7 + [BETTER_DAY] * 7)
    update_campaign(campaign, AUTHOR, {"monthly": Monthly(), "budget": Decimal(9000)})
    (item,) = reading_key.get("overview").json["items"]
    assert (item["id"], item["recent"]["spend"], item["recent"]["successes"]) == (campaign.id, "2100", 294)
    assert (item["before"]["successes"], len(item["series"])) == (147, 14)
    assert item["pacing"]["period"]["start"] <= str(campaign.today()) <= item["pacing"]["period"]["end"]
    assert foreign_key.get("overview").json == {"items": []}


def test_more_campaigns_take_no_more_queries(viewer, team, campaign):
    few = count_queries(lambda: viewer.get("/campaigns"))
    for number in range(3):
        running(team, f"Client {number}", [USUAL_DAY])
    assert count_queries(lambda: viewer.get("/campaigns")) <= few


def test_a_campaign_without_a_summary_gets_one(reading_key, campaign):
    stored = reading_key.get("overview").json
    db.session.execute(delete(StoredSummary))
    assert reading_key.get("overview").json == stored
    assert db.session.get(StoredSummary, campaign.id)


def test_plans_are_ranked_by_what_they_are_worth_across_currencies_and_trifles_need_nobody(team):
    def scaled(name, factor, currency):
        day = {ad: (*figures[:3], factor * figures[3]) for ad, figures in BETTER_DAY.items()}
        return running(team, name, [day] * 7, budget=Decimal(300 * factor), currency=currency, target=None)

    alike = running(team, "Alike", [dict.fromkeys(USUAL_DAY, USUAL_DAY["Reviews"])] * 7)
    items = overview_of(
        [alike, scaled("Yen", 20, "JPY"), scaled("Small", 1, "EUR"), scaled("Large", 10, "EUR")]
    )
    assert [(item.campaign.name, item.action) for item in items] == [
        *((name, Action.APPLY_PLAN) for name in ("Large", "Small", "Yen")),
        ("Alike", Action.NONE),
    ]
    assert re.findall(r"• (\w+)", compose([item.campaign for item in items])[1]) == ["Large", "Small", "Yen"]


@pytest.mark.parametrize(
    ("factor", "part", "least_gain", "is_task"),
    [
        (1, 0.02, 0.1, False),
        (1, 0.05, 0.1, True),
        (1, 0.05, -0.1, False),
        (1, 0.12, -0.1, True),
        (20, 0.02, 0.1, True),
    ],
)
def test_a_plan_needs_somebody_only_if_it_is_worth_enough_for_its_risk(
    team, factor, part, least_gain, is_task
):
    day = {ad: (*figures[:3], factor * figures[3]) for ad, figures in BETTER_DAY.items()}
    campaign = running(team, "Shop", [day] * 7, budget=Decimal(300 * factor), target=None)
    plan = latest_plan(campaign).plan
    rows = tuple(replace(row, worth=part * float(plan.budget) / len(plan.changes)) for row in plan.rows)
    plan = replace(plan, rows=rows, gain=Range(1, least_gain, 2), spend_now=plan.spend)
    assert bool(summarise(load_history(campaign), plan, campaign.settings).plan_task) is is_task


@pytest.mark.parametrize("target", [Decimal(30), None])
def test_spend_that_never_brought_a_result_needs_attention(team, target):
    (item,) = overview_of([running(team, "Barren", [UNTRACKED_DAY] * 8, target=target)])
    assert (item.action, item.tasks[0].at_stake) == (Action.CHECK_SPEND, 2100)
    assert words(item.tasks[0].cause) == "€2,400 has brought no conversions in 8 days."


def test_a_test_inside_one_budget_has_ads_to_pause_and_a_verdict_on_them_all(writing_key):
    campaign = from_file(writing_key, "creative_test.csv")
    causes = {task.action: words(task.cause) for task in overview_of([campaign])[0].tasks}
    assert causes[Action.PAUSE_ADS].startswith("2 ads to pause")
    verdict = writing_key.get(f"campaigns/{campaign.id}/verdict").json
    assert len(verdict["ads"]) == 6
    assert "aim" not in verdict["advice"]  # the platform divides the budget, whatever our aim


def test_a_budget_about_to_run_out_comes_first_and_in_the_digests_subject(team):
    campaign = running(team, "Fast")
    update_campaign(
        campaign,
        AUTHOR,
        {"budget": Decimal(1500), "budget_is_total": True, "end_date": campaign.today() + timedelta(20)},
    )
    assert "€600 is left for 21 days" in words(overview_of([campaign])[0].tasks[0].cause)
    assert compose([campaign])[0].startswith("Apportion: 1 about to overspend")


def test_home_and_the_plan_judge_a_target_by_adjusted_figures_and_say_so(viewer, team):
    campaign = running(team, "Brand")
    halved = Adjustment(Level.AD, str(ad_ids(campaign)["Reviews"]), 0.25)
    update_campaign(campaign, AUTHOR, {"adjustments": (halved,)})
    assert "Missed: €25.00 adjusted" in viewer.get("/campaigns").text
    assert "Expected CPA, adjusted" in viewer.get(f"/campaigns/{campaign.id}").text


def test_a_plan_is_read_and_ticked_off_without_leaving_home(page, owner, clients, team):
    create_campaign(team.id, AUTHOR, "Empty", SETTINGS)
    sign_in_as(page, owner)
    page.goto("/campaigns")
    entry = page.locator(".queue > li", has_text="Waiting")
    entry.locator("> details > summary").click()
    entry.get_by_label("Done: Reviews").check()
    expect(entry.locator("> details > summary")).to_contain_text("1 of")
    assert_accessible(page)
    entry.get_by_role("button", name="Mark the rest as applied").click()
    expect(entry.get_by_role("button", name="Mark as not applied")).to_be_visible()
    page.reload()
    expect(entry).to_have_count(0)
    page.get_by_role("button", name="Spend").click()
    assert page.locator("tbody th > a").all_inner_texts()[-1] == "Empty"


@pytest.mark.parametrize(
    "goal", [Goal.CLICKS_PER_IMPRESSION, Goal.REVENUE_PER_SPEND, Goal.CONVERSIONS_PER_SPEND]
)
def test_numbered_rounds_and_rounds_without_successes_are_listed(viewer, team, goal):
    settings = Settings(goal, Decimal(300), cadence=Cadence.NUMBER)
    campaign = create_campaign(team.id, AUTHOR, "Test", settings, ads=[Ad(name) for name in USUAL_DAY])
    for number, rows in enumerate([USUAL_DAY, UNTRACKED_DAY, USUAL_DAY], 1):
        enter(campaign, Period.numbered(number), rows)
        assert f"Period {number}" in viewer.get("/campaigns").text


def test_a_week_with_broken_tracking_neither_improves_nor_meets_its_target(viewer, team):
    inflated = USUAL_DAY | {"Reviews": (10_000, 150, 1200, 100, 720)}
    running(team, "Shop", [USUAL_DAY] * 12 + [inflated] * 2 + [USUAL_DAY] * 3)
    page = viewer.get("/campaigns").text
    assert "Tracking in doubt" in page
    assert not re.search("[▲▼]|>Met<", page)


def test_the_digest_gives_homes_stakes_and_names_the_client_among_several(owner, team):
    running(team, "Barren", [dict.fromkeys(USUAL_DAY, (10_000, 150, 0, 101, 0))] * 8)
    add_team("Second client", owner.user)
    assert "€2,100 <small>at stake" in owner.get("/campaigns").text
    assert "• Acme: Barren (€2,100 at stake)" in owner.get("/digest").text


def test_a_budget_that_runs_out_early_is_over_pace_and_only_its_overspend_is_at_stake(team):
    with time_machine.travel(date(2026, 4, 27)):
        campaign = running(team, "Tight", [USUAL_DAY] * 26, budget=Decimal(8800), monthly=Monthly())
        (item,) = overview_of([campaign])
    task = next(task for task in item.tasks if task.action is Action.CHECK_PACING)
    assert "it would end €200 over" in words(task.cause)
    assert (task.rough_stake, item.summary.pacing.status) == (200, PaceStatus.OVER)


@time_machine.travel(date(2026, 4, 30))
def test_a_budget_that_is_used_up_is_one_task(team):
    campaign = running(team, "Spent", [USUAL_DAY] * 29, budget=Decimal(8000), monthly=Monthly())
    assert [task.action for task in overview_of([campaign])[0].tasks] == [Action.CHECK_PACING]


@time_machine.travel(date(2026, 4, 30))
def test_a_cut_on_the_months_last_day_has_only_that_day_at_stake(team):
    campaign = running(team, "Tight", [USUAL_DAY] * 29, budget=Decimal(8900), monthly=Monthly())
    stakes = {task.action: task.rough_stake for task in overview_of([campaign])[0].tasks}
    assert stakes[Action.APPLY_PLAN] == pytest.approx(stakes[Action.CHECK_PACING], rel=0.1)


def test_a_miss_too_small_to_show_is_called_narrow(owner, team):
    running(team, "Close", [dict.fromkeys(USUAL_DAY, (10_000, 150, 10, 200.01, 0))] * 3)
    assert ">Narrowly missed<" in owner.get("/campaigns").text
