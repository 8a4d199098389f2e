"""Later stages, profit and the sales that the ads caused, through the pages, the API and the command."""

import csv
import io
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from sqlalchemy import select

from app.cli import main
from app.features.budgets.service import account_of, mark_applied
from app.features.campaigns.service import create_campaign, undo, update_campaign
from app.features.outcomes.api import HoldoutChoice
from app.features.outcomes.service import set_adjustments
from app.features.overview.service import overview_of
from app.features.reports.service import report_of
from app.ingest.files import File
from app.planner.outcomes import role_in
from app.planner.spending import budget_curve
from app.records.ads import Level
from app.records.outcomes import Role
from app.records.reports import Action
from app.records.settings import Goal, Monthly, Settings
from app.store.campaigns import Change
from app.store.database import db
from app.store.plans import latest_plan
from app.store.results import load_results
from app.store.schema import all_tables
from app.wording import words
from tests.campaigns import AUTHOR, FIRST_DAY, import_files
from tests.pages import fields, marked
from tests.readers.test_business import DEALS, ORDERS

FAULTS = Path(__file__).parents[2] / "faults"
HEADER = "Date,Channel,Campaign,Daily budget,Spend,Conversions,Revenue\n"
# Each campaign's budget, and its reported conversions for that.
ACCOUNT = {"Brand search": (100, 60), "Shopping": (400, 40), "Generic search": (400, 40)}


def ad_lines(days, budgets=None):
    amounts = {name: budget for name, (budget, _) in ACCOUNT.items()} | (budgets or {})
    return HEADER + "".join(
        f"{FIRST_DAY + timedelta(day)},Google,{name},{amounts[name]},{amounts[name]},{won},{50 * won}\n"
        for day in days
        for name, (budget, usual) in ACCOUNT.items()
        for won in [round(usual * (float(amounts[name]) / budget) ** 0.7)]
    )


def sales_lines(days, orders=200):
    counts = np.random.default_rng(days[0]).poisson(orders, len(days))
    lines = (
        f"{FIRST_DAY + timedelta(day)},{count},{50 * count}\n"
        for day, count in zip(days, counts, strict=True)
    )
    return "Date,Orders,Revenue\n" + "".join(lines)


def started(team, text, goal=Goal.CONVERSIONS_PER_SPEND, budget=900, currency="EUR"):
    settings = Settings(goal, Decimal(budget), currency=currency, level=Level.HOLDER)
    campaign = create_campaign(team.id, AUTHOR, "Client", settings)
    import_files(campaign, AUTHOR, [File(text.encode(), "ads.csv")])
    return campaign


@pytest.fixture
def shop(team):
    return started(team, ad_lines(range(56)))


@pytest.fixture
def solar(team):
    return started(team, (FAULTS / "leads_meta.csv").read_text(), budget=270, currency="USD")


def page(campaign):
    return f"/campaigns/{campaign.id}/settings/outcomes"


def send(client, campaign, action, **changes):
    return client.post(f"{page(campaign)}/{action}", data=fields(client.get(page(campaign))) | changes)


def upload(client, address, text, **more):
    return client.post(address, data={"file": (io.BytesIO(text.encode()), "own.csv"), **more})


def rows(campaign):
    return {row.name: row for row in latest_plan(campaign).plan.rows}


def total(campaign, column):
    return np.nansum(load_results(campaign).column(column))


def field_of(client, campaign, kind, name):
    return next(
        each for each in fields(client.get(page(campaign))) if each.startswith(kind) and name in each.lower()
    )


def test_a_crms_counts_stand_beside_the_platforms_leads_and_can_be_undone(writing_key, solar):
    leads, counts = total(solar, "conversions"), (FAULTS / "leads_qualified.csv").read_text()
    change = upload(writing_key, f"campaigns/{solar.id}/imports", counts).json["change"]
    qualified = sum(int(line["Qualified leads"]) for line in csv.DictReader(io.StringIO(counts)))
    assert (total(solar, "conversions"), total(solar, "qualified_leads")) == (leads, qualified)
    assert upload(writing_key, f"campaigns/{solar.id}/imports", counts).json["change"] is None
    undo(solar, AUTHOR, db.session.get(Change, (solar.id, change)))
    assert load_results(solar).outcomes == ()


def test_planning_for_qualified_leads_cuts_the_cheap_form_and_every_page_says_so(editor, solar):
    upload(editor, f"/campaigns/{solar.id}/imports", (FAULTS / "leads_qualified.csv").read_text())
    assert rows(solar)["Instant form - Broad"].change >= 0
    send(editor, solar, "save-aim", aim="own:qualified_leads")
    plan = latest_plan(solar).plan
    assert rows(solar)["Instant form - Broad"].change < 0 < rows(solar)["Website - Job titles"].change
    assert not plan.has_tracking_alert  # though nobody has judged the last ten days
    assert (plan.period.first - 1) - plan.recent_period.last in (9, 10, 11)
    assert plan.forecast.estimate == pytest.approx(48 / 50, abs=0.15)  # as in the 50 days before those
    for address in ("", "/budget", "/report"):
        text = editor.get(f"/campaigns/{solar.id}{address}", follow_redirects=True).text
        assert "qualified leads" in text.lower(), address
    assert {
        editor.get(f"/campaigns/{solar.id}/{each}").status_code for each in ("ads", "results", "plans")
    } == {200}


def test_leads_that_wait_to_be_judged_are_no_failures_on_home_or_in_the_report(editor, writing_key, solar):
    upload(editor, f"/campaigns/{solar.id}/imports", (FAULTS / "leads_qualified.csv").read_text())
    send(editor, solar, "save-aim", aim="own:qualified_leads")
    (item,), until = overview_of([solar]), latest_plan(solar).plan.judged_until
    assert Action.CHECK_SPEND not in [task.action for task in item.tasks]
    assert item.summary.recent.period.last == until < item.summary.latest.last
    report = report_of(solar, None)
    judged = report_of(solar, replace(report.totals.period, last=until))
    assert report.totals.rate == pytest.approx(judged.totals.rate)
    assert {row.key: row.rate for row in report.rows} == pytest.approx(
        {row.key: row.rate for row in judged.rows}
    )
    assert report.totals.exposure > judged.totals.exposure
    text = editor.get(f"/campaigns/{solar.id}/report").text
    assert "have yet to be judged" in text
    assert "Before: 32" in text
    for each in ("ads", "results"):
        assert 'data-label="Qualified leads"' in editor.get(f"/campaigns/{solar.id}/{each}").text


def test_tags_and_stages_are_asked_about_once(editor, team):
    lines = (
        "Date,Channel,Campaign,Spend,Leads\n2026-03-02,Google,Solar Search,90,3\n2026-03-02,Meta,Roofs,80,4\n"
    )
    campaign = started(team, lines + "2026-03-03,Meta,Roofs,80,4\n")
    upload(editor, f"/campaigns/{campaign.id}/imports", DEALS)
    assert (total(campaign, "qualified_leads"), total(campaign, "won_value")) == (2, 10_000)
    asked = fields(editor.get(page(campaign)))
    assert (asked["tag"], asked["name"]) == ("solar leads", "Closed Lost")
    roofs = next(ad.id for ad in load_results(campaign).ads if ad.name == "Roofs")
    send(editor, campaign, "save-answers", match=f"campaign:{roofs}", stage="qualified")
    upload(editor, f"/campaigns/{campaign.id}/imports", DEALS)
    text = editor.get(page(campaign)).text
    assert total(campaign, "qualified_leads") == 3
    assert "All answered" in text
    assert "1 of the CRM’s leads count for no ad" in text


@pytest.mark.parametrize("door", ["imports", "settings/outcomes/add-files"])
@pytest.mark.parametrize("text", [ORDERS, DEALS])
def test_no_customer_reaches_the_database_or_the_log(editor, shop, caplog, door, text):
    assert upload(editor, f"/campaigns/{shop.id}/{door}", text).status_code in (302, 303)
    tables = all_tables().tables
    stored = repr([db.session.execute(select(table)).all() for table in tables.values()])
    assert not db.session.execute(select(tables["uploads"])).all()
    assert not any(word in stored + caplog.text for word in ("ida@", "di@", "Elm St", "roof", "panels"))
    assert load_results(shop).sales or load_results(shop).tallies


def test_a_list_of_orders_cannot_start_a_campaign(editor):
    response = upload(editor, "/campaigns/import", ORDERS)
    assert response.status_code == 400
    assert "Start the campaign from the ads’ results" in response.text


def test_sales_in_another_currency_ask_for_a_rate_and_follow_the_campaigns_currency(editor, shop):
    text, address = "Date,Revenue (GBP)\n2026-03-02,100\n", f"{page(shop)}/add-files"
    assert "How many EUR is 1 GBP worth?" in upload(editor, address, text).text
    upload(editor, address, text, rates="1.2")
    update_campaign(shop, AUTHOR, {"currency": "JPY", "rate": 150})
    assert [each.revenue for each in load_results(shop).sales] == [18_000]


def test_claims_stand_beside_the_sales_from_the_first_day(writing_key, viewer, shop):
    sent = {"items": [{"day": "2026-04-26", "orders": 200, "revenue": 9000}]}
    writing_key.post(f"campaigns/{shop.id}/sales", json=sent)
    import_files(shop, AUTHOR, [File(ad_lines([56]).encode(), "ads.csv")])
    assert writing_key.get(f"campaigns/{shop.id}/sales").json == sent
    text = viewer.get(f"/campaigns/{shop.id}/results").text
    assert "The platforms claim 70% of all that was sold" in text
    assert "10×" in text


def test_roles_count_only_once_they_are_confirmed_and_an_own_multiplier_overrules(editor, writing_key, shop):
    send(editor, shop, "save-adjustments")
    assert rows(shop)["Brand search"].multiplier == 1
    send(editor, shop, "save-adjustments", use_suggestions="1")
    brand = rows(shop)["Brand search"]
    assert brand.multiplier_range.low < 0.2 < brand.multiplier < 0.6 < brand.multiplier_range.high
    assert "to have caused about" in words(brand.reason)
    line = next(
        each for each in writing_key.get(f"campaigns/{shop.id}/adjustments").json["lines"] if each["own"]
    )
    assert line["learned"]["estimate"] == pytest.approx(brand.multiplier)
    assert line["adjusted"]["successes"] == pytest.approx(28 * 60 * brand.multiplier)
    send(editor, shop, "save-adjustments", **{field_of(editor, shop, "multiplier:channel", ""): "70%"})
    assert {(round(row.multiplier, 6), row.multiplier_range) for row in rows(shop).values()} == {(0.7, None)}


@pytest.fixture
def pooled(team):
    return started(team, (FAULTS / "shared_budgets.csv").read_text(), budget=1270, currency="USD")


def test_a_shared_budget_can_have_a_multiplier_and_a_campaign_in_it_its_own(editor, writing_key, pooled):
    sent = send(
        editor, pooled, "save-adjustments", **{field_of(editor, pooled, "multiplier", "shared"): "0.5"}
    )
    assert (sent.status_code, rows(pooled)["Core shared"].multiplier) == (302, pytest.approx(0.5))
    assert {row.name: row.multiplier for row in report_of(pooled, None).rows}["Core shared"] == 0.5

    (shared,) = pooled.settings.adjustments
    inside = replace(shared, key="campaign_id:Google/3100000", multiplier=1.0)
    set_adjustments(pooled, AUTHOR, [inside, shared])
    send(editor, pooled, "save-adjustments")
    lines = writing_key.get(f"campaigns/{pooled.id}/adjustments").json["lines"]
    parts = {each["name"]: each["adjusted"]["successes"] / each["reported"]["successes"] for each in lines}
    assert 0.5 < parts["Core shared"] < parts["Plumbing - Emergency"] == 1


def test_a_shared_budget_can_be_limited_under_settings(editor, pooled):
    address, key = f"/campaigns/{pooled.id}/settings", rows(pooled)["Core shared"].key
    assert f"campaign:lock:{key}" in fields(editor.get(address))
    editor.post(f"{address}/limits", data={f"campaign:lock:{key}": "450"})
    assert rows(pooled)["Core shared"].amount == 450


@pytest.mark.parametrize("typed", ["lots", "3", "0"])
def test_a_multiplier_that_cannot_be_is_refused_and_stays_in_its_box(editor, shop, typed):
    name = field_of(editor, shop, "multiplier:channel", "")
    response = send(editor, shop, "save-adjustments", **{name: typed})
    assert (response.status_code, fields(response)[name], marked(response)) == (400, typed, {name})
    assert shop.settings.adjustments == ()


def test_a_lift_test_moves_the_multiplier(editor, shop):
    send(editor, shop, "save-adjustments", use_suggestions="1")
    subject = field_of(editor, shop, "role:campaign", "brand").removeprefix("role:")
    assert send(editor, shop, "save-lift-test", subject=subject, low="0.9", high="0.7").status_code == 400
    send(editor, shop, "save-lift-test", subject=subject, low="0.7", high="0.9")
    assert rows(shop)["Brand search"].multiplier == pytest.approx(0.8, abs=0.03)


def test_what_is_no_number_is_quoted_as_it_was_typed(editor, shop):
    assert "“x” is not a number" in send(editor, shop, "save-lift-test", low="x", high="0.9").text


def test_no_margin_is_above_the_revenue(editor, writing_key, team):
    shop = started(team, ad_lines(range(14)), Goal.REVENUE_PER_SPEND)
    refused = send(editor, shop, "save-aim", aim="profit", margin="140")
    assert (refused.status_code, fields(refused)["margin"], marked(refused)) == (400, "140", {"margin"})
    assert writing_key.patch(f"campaigns/{shop.id}", json={"settings": {"value": "1.4"}}).status_code == 400
    assert writing_key.patch(f"campaigns/{shop.id}", json={"settings": {"value": "1"}}).status_code == 200


def test_most_profit_cuts_a_row_that_loses_money_on_its_margin(editor, team):
    shop = started(team, ad_lines(range(56)), Goal.REVENUE_PER_SPEND)
    assert send(editor, shop, "save-aim", aim="profit", margin="").status_code == 400
    send(editor, shop, "save-aim", aim="profit", margin="60")
    send(editor, shop, "save-adjustments", **{field_of(editor, shop, "margin:campaign", "shopping"): "15"})
    plan, shopping = latest_plan(shop).plan, rows(shop)["Shopping"]
    assert shopping.change < 0 <= rows(shop)["Generic search"].change
    assert (shopping.multiplier, shopping.margin) == (1, pytest.approx(0.15))
    assert "Its margin is 15%" in words(shopping.reason)
    assert "profit after ad spend" in words(plan.outlook)
    assert "-€2,800" in editor.get(page(shop)).text.replace("−", "-")


def test_a_margin_is_never_shown_as_a_multiplier_and_the_pages_agree_on_profit(editor, team):
    shop = started(team, ad_lines(range(56)), Goal.REVENUE_PER_SPEND)
    send(editor, shop, "save-aim", aim="profit", margin="60")
    send(editor, shop, "save-adjustments", **{field_of(editor, shop, "margin:campaign", "shopping"): "15"})
    for address in ("", "/budget", "/report"):
        text = editor.get(f"/campaigns/{shop.id}{address}").text.lower()
        assert "profit" in text, address
        assert "adjusted" not in text, address
    plan = latest_plan(shop).plan
    now = budget_curve(account_of(shop, plan, adjusted=True), 100).present
    assert now.results == pytest.approx(plan.forecast.estimate, rel=0.02)
    assert now.profit == pytest.approx(plan.expected_profit, rel=0.02)
    assert report_of(shop, None).profit == pytest.approx(30 * (0.6 * 5000 + 0.15 * 2000 - 900))
    assert "return after margin of about 0." in words(rows(shop)["Shopping"].reason)


def test_thin_margins_leave_money_unspent(editor, team):
    shop = started(team, ad_lines(range(56)), Goal.REVENUE_PER_SPEND)
    send(editor, shop, "save-aim", aim="profit", margin="10")
    assert sum(row.amount for row in rows(shop).values()) < 800


@pytest.fixture
def tested(editor, shop, monkeypatch):
    upload(editor, f"{page(shop)}/add-files", sales_lines(range(56)))
    send(editor, shop, "save-adjustments", use_suggestions="1")
    assert "Switch brand search off on alternate weeks for 6 weeks" in editor.get(page(shop)).text
    with monkeypatch.context() as clock:
        clock.setattr(type(shop), "today", lambda _: FIRST_DAY + timedelta(56))
        send(editor, shop, "start-test", role="brand")
    return shop


def follow_for_a_week(client, shop, first, multiplier):
    mark_applied(shop, AUTHOR, latest_plan(shop))
    budgets, days = {name: row.amount for name, row in rows(shop).items()}, range(first, first + 7)
    import_files(shop, AUTHOR, [File(ad_lines(days, budgets).encode(), "ads.csv")])
    upload(
        client,
        f"{page(shop)}/add-files",
        sales_lines(days, 200 - 60 * multiplier * (not budgets["Brand search"])),
    )
    return budgets


@pytest.mark.parametrize(
    ("multiplier", "verdict"), [(0, "fewer sales than it reports"), (1, "causes sales</p>")]
)
def test_a_holdout_runs_through_the_plans_and_ends_in_a_verdict(editor, tested, multiplier, verdict):
    weeks = [follow_for_a_week(editor, tested, 56 + 7 * week, multiplier) for week in range(6)]
    assert [each["Brand search"] for each in weeks] == [0, 100] * 3
    assert all(each["Shopping"] + each["Generic search"] <= 800 for each in weeks)
    assert verdict in editor.get(page(tested)).text
    assert rows(tested)["Brand search"].multiplier == pytest.approx(multiplier, abs=0.2)
    assert latest_plan(tested).plan.settings.limits == ()


def test_a_holdout_that_is_stopped_in_a_week_off_switches_its_rows_back_on(editor, tested):
    mark_applied(tested, AUTHOR, latest_plan(tested))
    import_files(tested, AUTHOR, [File(ad_lines(range(56, 59), {"Brand search": 0}).encode(), "ads.csv")])
    assert "week 1 of 6" in words(rows(tested)["Brand search"].reason)
    send(editor, tested, "stop-test")
    assert (rows(tested)["Brand search"].now, rows(tested)["Brand search"].amount) == (0, 100)
    assert "It ended too early to say" in editor.get(page(tested)).text


def test_a_holdout_that_is_started_after_the_days_edits_leaves_them_alone(editor, shop, monkeypatch):
    upload(editor, f"{page(shop)}/add-files", sales_lines(range(56)))
    send(editor, shop, "save-adjustments", use_suggestions="1")
    mark_applied(shop, AUTHOR, latest_plan(shop))
    monkeypatch.setattr(type(shop), "today", lambda _: FIRST_DAY + timedelta(56))
    send(editor, shop, "start-test", role="brand")
    assert shop.settings.holdouts[-1].start == FIRST_DAY + timedelta(57)
    assert latest_plan(shop).plan.changes == []


def test_the_api_starts_the_test_on_offer_once(editor, writing_key, shop):
    upload(editor, f"{page(shop)}/add-files", sales_lines(range(56)))
    send(editor, shop, "save-adjustments", use_suggestions="1")
    answers = [writing_key.post(f"campaigns/{shop.id}/holdouts", json=HoldoutChoice.EXAMPLE) for _ in "12"]
    assert [each.status_code for each in answers] == [201, 409]
    assert answers[0].json["weeks"] == 6


def test_a_shop_that_is_too_small_is_told_so(editor, writing_key, team):
    shop = started(team, ad_lines(range(56)).replace(",60,3000", ",1,50"))
    upload(editor, f"{page(shop)}/add-files", sales_lines(range(56)))
    send(editor, shop, "save-adjustments", use_suggestions="1")
    assert "No test of brand search could tell" in editor.get(page(shop)).text
    assert writing_key.post(f"campaigns/{shop.id}/holdouts", json={"role": "brand"}).status_code == 409


def test_the_command_says_which_roles_it_took_and_adds_the_multipliers(tmp_path):
    (ads := tmp_path / "ads.csv").write_text(ad_lines(range(56)))
    (sales := tmp_path / "sales.csv").write_text(sales_lines(range(56)))
    done = CliRunner().invoke(main, ["plan", str(ads), "--sales", str(sales)])
    brand = next(line for line in csv.DictReader(io.StringIO(done.stdout)) if line["ad"] == "Brand search")
    assert float(brand["multiplier_low"]) < float(brand["multiplier"]) < 0.6 < float(brand["multiplier_high"])
    assert "the role of Brand search is brand" in done.stderr


def test_the_command_plans_for_a_crms_outcome():
    arguments = ["plan", str(FAULTS / "leads_meta.csv"), "--crm", str(FAULTS / "leads_qualified.csv")]
    lines = csv.DictReader(io.StringIO(CliRunner().invoke(main, arguments).stdout))
    assert next(float(line["change"]) for line in lines if line["ad"] == "Instant form - Broad") < 0
    assert "has no outcome “Demos”" in CliRunner().invoke(main, [*arguments, "--outcome", "Demos"]).stderr


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (Role.BRAND, ["Brand", "Search_Brand_DE", "UK | Branded exact", "SearchBrand2026", "Suche Marke"]),
        (Role.RETARGETING, ["Retargeting 30d", "RMKT-cart", "Re-Marketing", "Brand RLSA", "Abandoned carts"]),
        (
            None,
            [
                "Non-brand",
                "NonBrand",
                "nonbrand",
                "Brand awareness",
                "Brandy",
                "Broad excl. retargeting",
                "Marketing",
            ],
        ),
    ],
)
def test_a_role_is_suggested_from_a_name(role, names):
    assert [role_in(name) for name in names] == [role] * len(names)


def test_in_a_week_off_nothing_tells_the_user_to_undo_the_test(editor, tested):
    for day in range(56, 60):
        mark_applied(tested, AUTHOR, latest_plan(tested))
        import_files(tested, AUTHOR, [File(ad_lines([day], {"Brand search": 0}).encode(), "ads.csv")])
        text = editor.get(f"/campaigns/{tested.id}").text
        assert latest_plan(tested).plan.alerts == ()
        assert "Revive" not in text and "Without your limits" not in text


def test_the_range_of_a_gain_is_as_wide_as_the_doubt_in_the_multiplier(tested):
    gain, caused = latest_plan(tested).plan.gain, rows(tested)["Brand search"].multiplier_range
    assert gain.estimate == pytest.approx(-60 * caused.estimate, rel=0.05)
    assert gain.high - gain.low == pytest.approx(60 * (caused.high - caused.low), rel=0.2)


def test_a_crms_file_says_how_to_plan_for_it_and_rates_say_which_days_they_cover(editor, solar):
    upload(editor, f"{page(solar)}/add-files", (FAULTS / "leads_qualified.csv").read_text())
    assert "Plans use them once you choose one" in editor.get(page(solar)).text
    send(editor, solar, "save-aim", aim="own:qualified_leads")
    assert "Each CPA is up to 2" in editor.get(page(solar)).text


@pytest.mark.parametrize(
    "budget", [{"budget_is_guessed": True}, {"monthly": Monthly(), "budget": Decimal(27_000)}]
)
def test_no_other_row_pays_for_a_holdout_or_takes_its_money(tested, budget):
    update_campaign(tested, AUTHOR, budget)
    for day in range(56, 71):
        amounts = {name: row.amount for name, row in rows(tested).items()}
        assert amounts["Brand search"] == (100 if 63 <= day < 70 else 0)
        assert 760 <= amounts["Shopping"] + amounts["Generic search"] <= 810, day
        mark_applied(tested, AUTHOR, latest_plan(tested))
        import_files(tested, AUTHOR, [File(ad_lines([day], amounts).encode(), "ads.csv")])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"outcome": "Demos"}, "has no outcome “Demos”"),
        ({"holdouts": [{"role": "brand", "start": "9999-12-30", "weeks": 6, "rows": []}]}, "out of range"),
    ],
)
def test_a_preview_refuses_what_could_not_be_saved(writing_key, shop, changes, cause):
    response = writing_key.post(f"campaigns/{shop.id}/plans/preview", json=changes)
    assert response.status_code == 400 and cause in response.json["message"]
