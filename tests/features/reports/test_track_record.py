"""Which plans count as followed, what that gained, and how their forecasts fared."""

from decimal import Decimal

import pytest
from sqlalchemy import select

from app.features.budgets.service import TypedBudget, mark_applied, set_budgets
from app.features.campaigns.service import create_campaign, update_campaign
from app.records.ads import Ad, Level
from app.records.settings import Goal, Settings, TrackingMark
from app.store.database import db
from app.store.plans import StoredPlan, latest_plan, packed
from tests.campaigns import AUTHOR, USUAL_DAY, ad_ids, day, enter
from tests.released.opening import Release

RATES = {"Reviews": 0.4, "Winter sale": 0.1, "Carousel": 0.1}
OWN_DAYS, DAYS = 5, 10


def run(team, goal=Goal.CONVERSIONS_PER_SPEND, *, ticks=False, moves=False, types=False, rates=RATES):
    """Some days at the user's own split. Then plans may be ticked, spent or typed in as budgets."""
    campaign = create_campaign(
        team.id, AUTHOR, "Shop", Settings(goal, Decimal(300)), ads=list(map(Ad, rates))
    )
    amounts, won, power = dict.fromkeys(rates, 100), 0, 0.75 if goal.is_money else 1
    for number in range(DAYS):
        planned = {row.name: row.amount for row in latest_plan(campaign).plan.rows}
        if number >= OWN_DAYS and ticks:
            mark_applied(campaign, AUTHOR, latest_plan(campaign))
        if number >= OWN_DAYS and moves:
            amounts = {name: float(amount) for name, amount in planned.items()}
        results = {
            name: (round(50 * used), round(used), 100 * (used / 100) ** power * rates[name], used)
            for name, used in amounts.items()
        }
        won += sum(result[2] for result in results.values())
        enter(campaign, day(number), results)
        if types:
            ids = ad_ids(campaign)
            set_budgets(
                campaign,
                AUTHOR,
                [
                    TypedBudget(ids[name], amount=Decimal(str(used)), start=str(day(number).start))
                    for name, used in amounts.items()
                ],
            )
    return campaign, won - DAYS * 100 * sum(rates.values())


def report(key, campaign):
    return key.get(f"campaigns/{campaign.id}/report").json


@pytest.mark.parametrize(
    "way", [{"ticks": True}, {"types": True}, {"ticks": True, "goal": Goal.CONVERSIONS_PER_CLICK}]
)
def test_plans_that_the_record_shows_as_followed_gain_about_what_they_truly_did(
    reading_key, viewer, team, way
):
    campaign, truth = run(team, moves=True, **way)
    gain = report(reading_key, campaign)["gain_from_plans"]
    assert gain["low"] < truth < gain["high"] and gain["estimate"] > 0
    assert gain["since"]["start"] == day(OWN_DAYS).as_text()[0]
    assert "From following the plans" in viewer.get(f"/campaigns/{campaign.id}/report").text


@pytest.mark.parametrize("way", [{}, {"moves": True}, {"ticks": True}])
def test_no_gain_is_claimed_for_spend_that_drifted_or_for_ticks_that_spend_belies(
    reading_key, viewer, team, way
):
    campaign, _ = run(team, **way)
    assert report(reading_key, campaign)["gain_from_plans"] is None
    sheet = (
        viewer.get(f"/campaigns/{campaign.id}/report")
        .text.partition("<article")[2]
        .partition("</article>")[0]
    )
    assert not [word for word in ("plans", "would", "proved", "average") if word in sheet]


def test_plans_that_all_hold_are_not_called_unfollowed(viewer, team):
    campaign, _ = run(team, ticks=True, rates=dict.fromkeys(RATES, 0.2))
    assert (
        "The plans asked for no change to the budgets."
        in viewer.get(f"/campaigns/{campaign.id}/report?from=2026-03-04&to=2026-03-11").text
    )


def test_each_forecast_stands_as_issued_beside_what_happened_and_misses_are_counted(
    reading_key, viewer, campaign
):
    issued = latest_plan(campaign).plan.forecast
    enter(campaign, day(3), USUAL_DAY | {"Reviews": (10_000, 150, 40, 100, 720)})
    record = reading_key.get(f"campaigns/{campaign.id}/track-record").json
    assert [(item["period"]["start"], item["actual"], item["is_in_range"]) for item in record["items"]] == [
        ("2026-03-05", 49, False),
        ("2026-03-04", 21, True),
        ("2026-03-03", 21, True),
    ]
    assert record["items"][0]["forecast"] == vars(issued)
    assert record["coverage"] == {"judged": 3, "inside": 2, "above": 1, "below": 0}
    page = viewer.get(f"/campaigns/{campaign.id}/plans").text
    assert "The range held in 2 of 3 forecasts" in page and "Missed: more came" in page


def test_what_cannot_be_known_is_left_out(reading_key, campaign):
    enter(campaign, day(4), USUAL_DAY)
    update_campaign(campaign, AUTHOR, {"tracking_marks": (TrackingMark(Level.AD, "", day(2), True),)})
    record = reading_key.get(f"campaigns/{campaign.id}/track-record").json
    assert [item["left_out"] for item in record["items"]] == [
        "Its period lacks results of its own.",
        "Tracking was broken.",
        "",
    ]
    assert record["coverage"]["judged"] == 1


def test_an_applied_change_stands_beside_what_followed(reading_key, viewer, campaign):
    plan = latest_plan(campaign).plan
    mark_applied(campaign, AUTHOR, latest_plan(campaign))
    enter(campaign, day(3), {row.name: (9000, 100, 7, float(row.amount)) for row in plan.rows})
    item = reading_key.get(f"campaigns/{campaign.id}/track-record").json["items"][0]
    change = next(each for each in item["changes"] if each["name"] == "Reviews")
    assert (item["is_followed"], len(item["changes"])) == (True, len(plan.changes))
    assert (change["before"]["successes"], change["after"]["successes"]) == (36, 7)
    assert change["was_set"] == change["after"]["exposure"] > 100
    assert "What followed each change" in viewer.get(f"/campaigns/{campaign.id}/plans").text


@pytest.mark.parametrize(("times", "is_followed"), [(1.5, True), (3, False)])
def test_a_ticked_budget_that_went_far_beyond_the_plan_is_the_users_own(
    reading_key, team, times, is_followed
):
    campaign, _ = run(team)
    stored = latest_plan(campaign)
    amounts = {row.key: max(row.now + row.change * Decimal(times), Decimal(0)) for row in stored.plan.changes}
    mark_applied(campaign, AUTHOR, stored, amounts=amounts)
    enter(campaign, day(DAYS), USUAL_DAY)
    changes = reading_key.get(f"campaigns/{campaign.id}/track-record").json["items"][0]["changes"]
    assert ("Reviews" in [change["name"] for change in changes]) is is_followed


@pytest.mark.parametrize(("spent", "is_followed"), [(30, True), (100, False)])
def test_a_ticked_cut_that_went_on_spending_as_before_was_not_made(reading_key, campaign, spent, is_followed):
    update_campaign(campaign, AUTHOR, {"budget": Decimal(60)})
    mark_applied(campaign, AUTHOR, latest_plan(campaign))
    enter(campaign, day(3), dict.fromkeys(USUAL_DAY, (9000, 100, 7, spent)))
    item = reading_key.get(f"campaigns/{campaign.id}/track-record").json["items"][0]
    assert (item["is_followed"], bool(item["changes"])) == (is_followed, is_followed)


def test_the_sender_is_told_when_followed_plans_claim_nothing(editor, team):
    campaign, _ = run(team, ticks=True)
    assert "so no gain is claimed" in editor.get(f"/campaigns/{campaign.id}/report").text


def test_the_report_offers_the_months_that_have_results(viewer, campaign):
    menu = viewer.get(f"/campaigns/{campaign.id}/report").text.split(">Months<")[1].split("</ul>")[0]
    assert menu.count("<li>") == 1 and "March 2026" in menu


def test_an_upgrade_gives_earlier_plans_the_outlines_that_new_ones_get(environment, make_app, tmp_path):
    Release("2.0").install("backup", environment, tmp_path)
    with make_app().app_context():
        plans = db.session.scalars(select(StoredPlan)).all()
        assert any(each.outline.changes for each in plans)
        assert [each.outline for each in plans] == [packed(each.plan).outline for each in plans]
