"""Pacing and spending on the files and steps that once went wrong."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from app.features.campaigns.service import update_campaign
from app.records.ads import Level
from app.records.results import Metric, Period
from app.records.settings import Event, Monthly, TrackingMark
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.campaigns import AUTHOR, USUAL_DAY, day, enter, from_file
from tests.pages import fields


def pacing(key, campaign):
    return key.get(f"campaigns/{campaign.id}/pacing").json


def test_a_pause_inside_one_export_spent_nothing(writing_key):
    run = {"budget_is_total": True, "start_date": "2026-03-01", "end_date": "2026-04-12"}
    campaign = from_file(writing_key, "pacing_pause.csv", budget=1250, **run)
    assert pacing(writing_key, campaign)["spent"] == "350.00"
    assert latest_plan(campaign).plan.budget == Decimal("128.57")


def test_a_removed_campaign_is_not_projected(writing_key):
    found = pacing(writing_key, from_file(writing_key, "pacing_removed.csv", budget=3600, monthly={}))
    assert (found["status"], found["projected"]["estimate"]) == ("on_pace", pytest.approx(3600))


def test_no_pace_is_shown_against_a_guessed_budget(writing_key, editor):
    campaign = from_file(writing_key, "pacing_removed.csv")
    update_campaign(campaign, AUTHOR, {"budget_is_guessed": True})
    assert (pacing(writing_key, campaign)["status"], pacing(writing_key, campaign)["budget"]) == (
        "no_budget",
        None,
    )
    address = f"/campaigns/{campaign.id}/budget"
    assert "On pace" not in editor.get(address).text
    editor.post(address, data=fields(editor.get(address)))
    assert pacing(writing_key, campaign)["budget"] is not None


def test_a_month_that_starts_late_says_why_it_has_less(editor, campaign):
    update_campaign(campaign, AUTHOR, {"budget": Decimal(6200), "monthly": Monthly()})
    assert "so it gets that part of the usual €6,200" in editor.get(f"/campaigns/{campaign.id}/budget").text


def test_carry_over_can_start_in_a_past_month_and_be_turned_off_and_on(editor, reading_key, campaign):
    update_campaign(campaign, AUTHOR, {"budget": Decimal(3100), "monthly": Monthly()})
    enter(campaign, Period.of_days(date(2026, 3, 5), date(2026, 3, 31)), {"Reviews": (1, 1, 1, 800)})
    address = f"/campaigns/{campaign.id}/budget"
    for since, carried in (("2026-03-01", "1300.00"), ("", "0.00"), ("2026-03-01", "1300.00")):
        editor.post(address, data=fields(editor.get(address)) | {"carry_over_from": since})
        assert pacing(reading_key, campaign)["carried_over"] == carried


def test_every_weekend_needs_no_dates(editor, campaign):
    address = f"/campaigns/{campaign.id}/budget"
    editor.post(address, data=fields(editor.get(address)) | {"events-0-days": "56", "events-0-weight": "2"})
    assert latest_plan(campaign).plan.budget == 300
    for number in (3, 4):
        enter(campaign, day(number), USUAL_DAY)
    assert latest_plan(campaign).plan.budget == 600


def test_the_curve_passes_through_the_plan_and_quotes_its_marginal_rates(writing_key):
    campaign = from_file(writing_key, "shared_budgets.csv")
    curve, plan = writing_key.get(f"campaigns/{campaign.id}/curve").json, latest_plan(campaign).plan
    assert curve["present"]["results"] == pytest.approx(plan.forecast.estimate, rel=0.01)
    assert {row["key"]: row["marginal_rate"] for row in curve["rows"]} == {
        row.key: row.marginal for row in plan.rows if row.amount
    }


def test_the_curve_agrees_with_the_plan_on_the_day_of_a_sale(reading_key, campaign):
    update_campaign(campaign, AUTHOR, {"day_weights": (Event(date(2026, 3, 5), date(2026, 3, 5), 2),)})
    now, plan = reading_key.get(f"campaigns/{campaign.id}/curve").json["present"], latest_plan(campaign).plan
    assert (now["spend"], now["results"]) == pytest.approx((plan.spend, plan.forecast.estimate), rel=0.01)


def test_a_month_starts_from_its_own_budget_whatever_today_is(reading_key, campaign):
    today = Event(date(2026, 3, 5), date(2026, 3, 5), 2)
    update_campaign(
        campaign, AUTHOR, {"budget": Decimal(7500), "monthly": Monthly(), "day_weights": (today,)}
    )
    assert reading_key.get(f"campaigns/{campaign.id}/curve?per=month").json["present"][
        "budget"
    ] == pytest.approx(7500)


def test_a_looser_target_than_todays_rate_gives_a_range_above_todays_spend(reading_key, campaign):
    now = reading_key.get(f"campaigns/{campaign.id}/curve").json["present"]
    most = reading_key.get(f"campaigns/{campaign.id}/curve?target={1.1 * now['spend'] / now['results']}").json
    assert now["spend"] < most["most_on_target"]["spend"]["low"]


def test_a_mistake_in_one_question_leaves_the_other_answered_as_asked(viewer, campaign):
    def answer(query):
        return (
            viewer.get(f"/campaigns/{campaign.id}/budget?{query}")
            .text.split('for="target"')[1]
            .split("</form>")[0]
        )

    assert answer("more=lots&target=15") == answer("target=15") != answer("")


def test_the_budget_page_says_why_it_has_no_curve_when_every_day_is_broken(viewer, campaign):
    everything = TrackingMark(Level.AD, "", replace(day(0), last=day(2).last), True)
    update_campaign(campaign, AUTHOR, {"tracking_marks": (everything,)})
    assert "on days when tracking worked" in viewer.get(f"/campaigns/{campaign.id}/budget").text


def test_a_lifetime_budget_gets_the_total_to_type_and_one_that_is_ending_holds(writing_key):
    run = {"budget_is_total": True, "start_date": "2026-12-09", "end_date": "2027-01-22"}
    campaign = from_file(writing_key, "lifetime_budgets.csv", budget=22850, **run)
    rows = {row.name: row for row in latest_plan(campaign).plan.rows}
    results, weak = load_results(campaign), rows["Festival - Interests"]
    spent = results.column(Metric.SPEND)[
        results.ad_index == [ad.name for ad in results.ads].index(weak.name)
    ].sum()
    assert float(weak.lifetime_amount) == pytest.approx(spent + 21 * float(weak.amount), abs=1)
    assert (rows["Early bird push"].holds, rows["Early bird push"].lifetime_amount) == (True, None)
    # Each ad set spends its own lifetime budget, and those add up to the total.
    assert pacing(writing_key, campaign)["projected"]["estimate"] == pytest.approx(22850, rel=0.02)


def test_the_morning_after_an_unmarked_sale_is_not_called_an_average_day(viewer, campaign):
    enter(
        campaign, day(3), {name: (*usual[:2], 3 * usual[2], *usual[3:]) for name, usual in USUAL_DAY.items()}
    )
    page = viewer.get(f"/campaigns/{campaign.id}/budget").text
    assert "keep their present level" in page and "average day" not in page
