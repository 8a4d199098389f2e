import csv
import io
from dataclasses import replace
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from app.features.campaigns.service import create_campaign, update_campaign
from app.records.ads import Ad
from app.records.settings import Monthly
from app.store.plans import latest_plan
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, USUAL_DAY, day, enter
from tests.pages import fields, marked


@pytest.fixture
def others(team, campaign):
    """Beside `campaign`, each with 900 spent in March: 6,000 a month in euros and in dollars."""
    made = []
    for name, currency in (("=Hats", "EUR"), ("Shoes", "USD")):
        settings = replace(campaign.settings, budget=Decimal(6200), monthly=Monthly(), currency=currency)
        made.append(create_campaign(team.id, AUTHOR, name, settings, ads=list(map(Ad, USUAL_DAY))))
        for number in range(3):
            enter(made[-1], day(number), USUAL_DAY)
    return made


def lines(client):
    return list(csv.DictReader(io.StringIO(client.get("/pacing.csv").data.decode("utf-8-sig"))))


def test_the_downloads_have_each_campaign_and_a_total_for_each_currency(viewer, others):
    found = [(line["Campaign"], line["Currency"], line["Budget"], line["Left"]) for line in lines(viewer)]
    assert found == [
        ("'=Hats", "EUR", "6000.00", "5100.00"),
        ("Bike shop", "EUR", "9000.00", "8100.00"),
        ("Shoes", "USD", "6000.00", "5100.00"),
        ("", "EUR", "15000.00", "13200.00"),
        ("", "USD", "6000.00", "5100.00"),
    ]
    first = load_workbook(io.BytesIO(viewer.get("/pacing.xlsx").data)).active[2]
    assert (first[1].value, first[1].data_type) == ("=Hats", "s")
    assert [cell.value for cell in first[4:9]] == [6000, 900, 5100, 188.89, 9000]


def test_spend_without_a_budget_is_not_added_to_spend_that_has_one(viewer, campaign, others):
    update_campaign(campaign, AUTHOR, {"budget_is_guessed": True})
    totals = [line for line in lines(viewer) if (line["Client"], line["Currency"]) == ("Total", "EUR")]
    assert [(line["Period"], line["Budget"], line["Spent"]) for line in totals] == [
        ("March 2026", "6000.00", "900.00"),
        ("March 2026, without a budget", "", "900.00"),
    ]


def test_only_the_edited_months_change_and_the_plan_follows(editor, campaign, others):
    hats, shoes = others
    stale = fields(editor.get("/pacing"))
    update_campaign(shoes, AUTHOR, {"budget": Decimal(9300)})
    editor.post(
        "/pacing", data=stale | {f"{campaign.id}:2026-03-01": "3,600", f"{hats.id}:2026-04-01": "500"}
    )
    assert latest_plan(campaign).plan.budget == 100
    assert [(line["Budget"], line["Next month"]) for line in lines(editor)[:3]] == [
        ("6000.00", "500.00"),
        ("3600.00", "3600.00"),
        ("9000.00", "9300.00"),
    ]


def test_a_mistake_is_marked_and_kept_while_the_other_campaigns_are_saved(editor, campaign, others):
    wrong, right = (f"{each.id}:2026-03-01" for each in others)
    page = editor.post("/pacing", data=fields(editor.get("/pacing")) | {wrong: "lots", right: "100"})
    assert (page.status_code, marked(page), fields(page)[wrong], fields(page)[right]) == (
        400,
        {wrong},
        "lots",
        "100",
    )


def test_next_months_amount_alone_never_replaces_a_daily_budget(editor, campaign):
    page = editor.post("/pacing", data={f"{campaign.id}:2026-04-01": "500"})
    assert "Give the amount for March 2026 too" in page.text
    assert (campaign.settings.budget, campaign.settings.monthly) == (300, None)


def test_a_viewer_or_an_outsider_changes_nothing(viewer, outsider, campaign):
    for client in (viewer, outsider):
        client.post("/pacing", data={f"{campaign.id}:2026-03-01": "1"})
    assert (campaign.settings.monthly, fields(viewer.get("/pacing"))) == (None, {})


def test_the_board_is_accessible_on_a_phone(page, editor, others):
    sign_in_as(page, editor)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/pacing")
    assert_accessible(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_months_that_had_a_daily_budget_keep_it_when_this_month_gets_an_amount(editor, campaign, reading_key):
    enter(campaign, day(31), USUAL_DAY)
    editor.post("/pacing", data={f"{campaign.id}:2026-04-01": "3000"})
    march, april = (
        reading_key.get(f"campaigns/{campaign.id}/pacing?month=2026-{month}-01").json
        for month in ("03", "04")
    )
    assert (Decimal(march["budget"]), Decimal(april["budget"])) == (30 * 300, 3000)
    assert "The amount above is not for April (€3,000)" in editor.get(f"/campaigns/{campaign.id}/budget").text


def test_a_first_budget_is_not_reported_to_the_client_as_that_of_earlier_months(
    editor, campaign, reading_key
):
    update_campaign(campaign, AUTHOR, {"budget_is_guessed": True})
    enter(campaign, day(31), USUAL_DAY)
    editor.post("/pacing", data={f"{campaign.id}:2026-04-01": "3000"})
    march, both = (
        reading_key.get(f"campaigns/{campaign.id}/report?start=2026-03-01&end={end}").json["budget"]
        for end in ("2026-03-31", "2026-04-02")
    )
    assert (march, both["period"]["start"], Decimal(both["amount"])) == (None, "2026-04-01", 200)


def test_figures_that_lag_say_that_results_are_missing_and_count_no_days_left(viewer, campaign):
    page = viewer.get("/pacing").text
    assert "results missing from 5 Mar" in page and "days left" not in page


@pytest.mark.parametrize(("was_guessed", "march"), [(True, None), (False, "9000.00")])
def test_an_earlier_month_keeps_the_budget_that_it_had_or_none(
    editor, campaign, reading_key, was_guessed, march
):
    update_campaign(campaign, AUTHOR, {"budget_is_guessed": was_guessed})
    enter(campaign, day(31), USUAL_DAY)
    update_campaign(campaign, AUTHOR, {"budget": Decimal(3000), "monthly": Monthly()})
    enter(campaign, day(61), USUAL_DAY)
    update_campaign(campaign, AUTHOR, {"budget": Decimal(5000)})
    address = f"campaigns/{campaign.id}"
    paced = [reading_key.get(f"{address}/pacing?month=2026-0{month}-01").json["budget"] for month in "345"]
    reported = reading_key.get(f"{address}/report?start=2026-03-01&end=2026-03-31").json["budget"]
    assert (paced, reported and reported["amount"]) == ([march, "3000.00", "5000.00"], march)
    assert ("had no monthly budget" in editor.get(f"/{address}/budget?month=2026-03-01").text) == was_guessed
