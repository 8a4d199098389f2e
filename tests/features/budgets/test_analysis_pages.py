"""Pacing, spending, creatives and adjustments, on their pages and in the API."""

import re
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import pairwise

import pytest

from app.features.campaigns.service import create_campaign, update_campaign
from app.records.ads import Ad, Level
from app.records.outcomes import Adjustment
from app.records.settings import Cadence, Event, Goal, MonthBudget, Monthly, Settings
from app.store.plans import latest_plan
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, USUAL_DAY, ad_ids, day, enter, from_file
from tests.features.outcomes.test_outcomes import started
from tests.pages import fields, marked

TABS = ["results", "budget", "ads", "settings", "settings/outcomes"]


def post(client, campaign, tab, changes):
    address = f"/campaigns/{campaign.id}/{tab}"
    return client.post(address, data=fields(client.get(address)) | changes)


@pytest.mark.parametrize("tab", TABS)
@pytest.mark.parametrize("changes", [{}, {"cadence": Cadence.NUMBER}, {"goal": Goal.CLICKS_PER_IMPRESSION}])
def test_each_page_opens_without_results(owner, team, new_campaign, tab, changes):
    settings = replace(new_campaign.settings, **changes)
    campaign = create_campaign(team.id, AUTHOR, "Empty", settings)
    assert owner.get(f"/campaigns/{campaign.id}/{tab}").status_code == 200


@pytest.mark.parametrize("goal", [Goal.REVENUE_PER_SPEND, Goal.CLICKS_PER_SPEND, Goal.CONVERSIONS_PER_CLICK])
def test_each_page_opens_for_other_goals(viewer, team, campaign, goal):
    settings = Settings(goal, Decimal(300))
    other = create_campaign(
        team.id, AUTHOR, "Other", settings, ads=[Ad(name, group="Broad") for name in USUAL_DAY]
    )
    for number in range(3):
        enter(other, day(number), USUAL_DAY)
    assert {viewer.get(f"/campaigns/{other.id}/{tab}").status_code for tab in [*TABS, "report"]} == {200}


def test_the_form_sets_a_monthly_budget_and_the_plan_follows(editor, campaign):
    typed = {
        "per": "month",
        "budget": "9,300",
        "carry_over_from": "2026-03-01",
        "own_months-0-month": "2026-04",
        "own_months-0-amount": "12000",
        "events-0-first": "2026-03-27",
        "events-0-weight": "2",
    }
    assert post(editor, campaign, "budget", typed).status_code == 302
    assert campaign.settings.monthly == Monthly(date(2026, 3, 1), (MonthBudget(date(2026, 4, 1), 12000),))
    assert campaign.settings.day_weights == (Event(date(2026, 3, 27), date(2026, 3, 27), 2),)
    assert latest_plan(campaign).plan.budget == round(Decimal(9000 - 900) / 28, 2)
    assert "At this rate it ends" in editor.get(f"/campaigns/{campaign.id}/budget").text


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"per": "total"}, "end_date"),
        ({"per": "period", "events-0-first": "2026-03-27"}, "events-0-weight"),
    ],
)
def test_a_half_filled_form_is_refused_at_its_field_and_kept(editor, campaign, typed, field):
    response = post(editor, campaign, "budget", typed | {"budget": "777"})
    assert (response.status_code, marked(response), fields(response)["budget"]) == (400, {field}, "777")


def test_the_api_sets_and_reads_pacing(writing_key, campaign):
    address = f"campaigns/{campaign.id}/pacing"
    writing_key.patch(f"campaigns/{campaign.id}", json={"settings": {"budget": "6200", "monthly": {}}})
    pacing = writing_key.get(address).json
    assert (pacing["budget"], pacing["spent"], pacing["status"]) == ("6000.00", "900.00", "over")
    assert [each["spent"] for each in pacing["days"][:4]] == [300, 600, 900, None]
    assert writing_key.get(f"{address}?month=2025-01-01").status_code == 404


def test_the_curve_rises_ever_more_slowly_and_answers_the_three_questions(reading_key, campaign):
    curve = reading_key.get(f"campaigns/{campaign.id}/curve?more=300&target=15").json
    points = {point["budget"]: point for point in curve["points"]}
    assert all(
        a["budget"] < b["budget"] and a["results"] < b["results"] for a, b in pairwise(curve["points"])
    )
    assert all(point["low"] < point["results"] < point["high"] for point in curve["points"])
    assert points[600]["results"] < 2 * points[300]["results"]
    assert curve["data_ends_at"] == 300
    assert curve["more"]["results"]["estimate"] == pytest.approx(
        points[600]["results"] - points[300]["results"]
    )
    most = curve["most_on_target"]["spend"]["estimate"]
    assert all((each["spend"] / each["results"] <= 15) == (each["spend"] <= most) for each in curve["points"])
    assert curve["rows"][0]["name"] == "Reviews"
    assert all(row["marginal_rate"] < row["average_rate"] for row in curve["rows"])


def test_the_curve_can_be_for_a_month_and_is_missing_without_results(reading_key, team, campaign):
    assert (
        reading_key.get(f"campaigns/{campaign.id}/curve?per=month").json["present"]["budget"]
        == 300 * 365.25 / 12
    )
    empty = create_campaign(team.id, AUTHOR, "Empty", campaign.settings, ads=[Ad("A")])
    assert reading_key.get(f"campaigns/{empty.id}/curve").status_code == 404


@pytest.mark.parametrize("query", ["more=lots", "more=0", "more=999999999", "target=0"])
def test_a_senseless_question_is_refused_beside_the_curve(viewer, campaign, query):
    response = viewer.get(f"/campaigns/{campaign.id}/budget?{query}")
    assert 'role="alert"' in response.text
    assert "should bring about" in response.text


@pytest.fixture
def search(team, campaign):
    ads = [Ad(name, "Google") for name in ("Brand", "Generic")]
    search = create_campaign(team.id, AUTHOR, "Search", campaign.settings, ads=ads)
    for number in range(7):
        enter(search, day(number), {"Brand": (9000, 300, 20, 150), "Generic": (9000, 300, 12, 150)})
    return search


def test_an_own_multiplier_moves_the_plan_and_stands_in_the_report(editor, search):
    brand = Adjustment(Level.AD, str(ad_ids(search)["Brand"]), 0.3)
    update_campaign(search, AUTHOR, {"adjustments": (brand,)})
    report = editor.get(f"/campaigns/{search.id}/report").text
    assert re.findall(r'data-label="Adjusted">([^<]*)', report) == ["€25.00", "€12.50"]
    assert "the best" not in report
    assert max(latest_plan(search).plan.rows, key=lambda row: row.amount).name == "Generic"


def test_the_api_sets_multipliers_and_refuses_one_that_names_nothing(writing_key, search):
    address = f"campaigns/{search.id}/adjustments"
    channel = {"level": "channel", "key": writing_key.get(address).json["lines"][0]["key"], "multiplier": 0.5}
    found = writing_key.put(address, json={"adjustments": [channel]}).json
    assert (found["reported"]["successes"], found["adjusted"]["successes"]) == (224, 112)
    assert writing_key.put(address, json={"adjustments": [channel | {"key": "Google"}]}).status_code == 400


def test_the_api_lists_creatives(reading_key, campaign):
    (holder,) = reading_key.get(f"campaigns/{campaign.id}/creatives").json["holders"]
    assert {ad["name"] for ad in holder["ads"]} == set(USUAL_DAY)


def test_the_pages_are_accessible(page, owner, search):
    sign_in_as(page, owner)
    for tab in TABS:
        page.goto(f"/campaigns/{search.id}/{tab}")
        assert_accessible(page)


def test_pausing_an_ad_says_that_its_platform_is_untouched(editor, campaign):
    paused = {"paused": ad_ids(campaign)["Carousel"]}
    page = editor.post(f"/campaigns/{campaign.id}/ads/status", data=paused, follow_redirects=True)
    assert "Pause it on its platform too" in page.text


def test_a_plan_that_holds_money_back_is_explained_and_more_money_still_costs_more(viewer, writing_key):
    campaign = from_file(writing_key, "peak_google.csv")
    update_campaign(campaign, AUTHOR, {"budget": Decimal(42_000), "monthly": Monthly(), "target": Decimal(4)})
    assert "of it back" in viewer.get(f"/campaigns/{campaign.id}/budget").text
    curve = writing_key.get(f"campaigns/{campaign.id}/curve?per=month").json
    present, more = curve["present"], curve["more"]
    assert present["budget"] == pytest.approx(42_000)
    assert more["spend"] / more["results"]["estimate"] > present["spend"] / present["results"]


def test_the_budget_page_says_why_more_money_looks_cheaper_only_where_it_does(editor, team):
    def says_so(conversions):
        lines = (f"{day(at).start},{ad},100,{won}" for at in range(28) for ad, won in enumerate(conversions))
        campaign = started(
            team, "\n".join(["Date,Ad,Spend,Conversions", *lines]), budget=100 * len(conversions)
        )
        update_campaign(campaign, AUTHOR, {"max_change": 0.05})
        return "More money looks cheaper" in editor.get(f"/campaigns/{campaign.id}/budget").text

    assert says_so([40, 2, 2, 2]) and not says_so([10, 10, 10, 10])
