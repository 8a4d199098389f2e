from datetime import timedelta
from decimal import Decimal

import pytest
from sqlalchemy import delete

from app.features.budgets.service.ticking import mark_applied
from app.features.campaigns.service.settings import create_campaign, update_campaign
from app.features.overview.service.queue import overview_of
from app.records.ads import Ad
from app.records.overview import Action
from app.records.pacing import Monthly
from app.records.results import Period
from app.records.settings import Cadence, Goal, Settings
from app.store.database import db
from app.store.plans import StoredSummary, latest_plan
from benchmarks.installation import count_queries
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, USUAL_DAY, enter

SETTINGS = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(300), currency="EUR", target=Decimal(20))
BETTER_DAY = USUAL_DAY | {"Reviews": (10_000, 150, 33, 100, 720)}
UNTRACKED_DAY = dict.fromkeys(USUAL_DAY, (10_000, 150, 0, 100, 0))


def running(team, name, days=(USUAL_DAY,) * 3):
    """Its results end yesterday."""
    campaign = create_campaign(team.id, AUTHOR, name, SETTINGS, ads=[Ad(name) for name in USUAL_DAY])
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


def test_the_page_is_accessible_and_sorts(page, owner, clients, team):
    create_campaign(team.id, AUTHOR, "Empty", SETTINGS)
    sign_in_as(page, owner)
    page.goto("/campaigns")
    assert_accessible(page)
    page.get_by_role("button", name="Spend").click()
    assert page.locator("tbody th > a").all_inner_texts()[-1] == "Empty"
    page.get_by_role("row", name="Waiting").get_by_role("link", name="Review the plan").click()
    assert page.url.endswith(f"/campaigns/{clients[1].id}")


@pytest.mark.parametrize(
    "goal", [Goal.CLICKS_PER_IMPRESSION, Goal.REVENUE_PER_SPEND, Goal.CONVERSIONS_PER_SPEND]
)
def test_numbered_rounds_and_rounds_without_successes_are_listed(viewer, team, goal):
    settings = Settings(goal, Decimal(300), cadence=Cadence.NUMBER)
    campaign = create_campaign(team.id, AUTHOR, "Test", settings, ads=[Ad(name) for name in USUAL_DAY])
    for number, rows in enumerate([USUAL_DAY, UNTRACKED_DAY, USUAL_DAY], 1):
        enter(campaign, Period.numbered(number), rows)
        assert f"Period {number}" in viewer.get("/campaigns").text
