import re
from datetime import timedelta
from decimal import Decimal

import pytest

from app.exports.results import results_csv
from app.features.campaigns.service import create_campaign, undo
from app.features.imports.service import NO_ANSWERS, examine_files, preview_import
from app.ingest.files import File
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.settings import Cadence, Goal, Settings
from app.store.campaigns import campaigns_of, changes_of
from app.store.database import db
from app.store.imports import find_upload
from app.store.results import load_results
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, import_files
from tests.features.imports.previews import HEADER, drop, paste, table
from tests.readers.reading import SAMPLES, cells, sample, totals
from tests.servers import CHECKOUT

NEXT_DAY = (HEADER, "2026-03-05,Reviews,110,13", "2026-03-04,Carousel,100,6")
AD_SETS = "Day,Campaign name,Ad set name,Ad set ID,Ad name,Ad set budget,Amount spent (EUR),Purchases"


def test_the_preview_leads_with_what_will_change_and_stores_nothing(editor, campaign):
    before = cells(load_results(campaign))
    page = paste(editor, campaign, *NEXT_DAY, "2026-03-05,Video,5,0")
    assert "Adds 2 results and updates 1 3 rows, 3 ads, 4–5 Mar 2026, €215.00, 19 conversions" in page.text
    assert "1 new ad: Video" in page.text
    assert cells(load_results(campaign)) == before


def test_the_preview_names_new_accounts_and_changed_budgets(editor, new_campaign):
    header = f"{AD_SETS},Account name"
    first = paste(editor, new_campaign, header, "2026-03-01,Shop,Broad,21,Video,50,48.10,3,Acme UK")
    assert "New ad account: Acme UK" in first.text
    first.confirm()
    second = paste(editor, new_campaign, header, "2026-03-02,Shop,Broad,21,Video,60,57.30,4,Acme UK")
    assert "Budget of Broad: €50.00 → €60.00" in second.text
    assert "New ad account" not in second.text


def test_the_preview_says_what_the_arithmetic_confirmed(editor):
    rows = ("2026-03-01,A,101.17,83,1.22", "2026-03-01,B,57.31,29,1.98", "2026-03-01,C,243.90,371,0.66")
    assert "agree with the file’s own" in paste(editor, None, "date,ad,spend,clicks,CPC", *rows).text


def test_an_import_is_listed_once_however_often_it_is_confirmed_and_can_be_undone(editor, campaign):
    before = cells(load_results(campaign))
    page = paste(editor, campaign, *NEXT_DAY)
    assert "Imported 2 rows" in page.confirm().text
    assert "Plan for 6 Mar" in page.confirm(form_id="another tab").text
    assert "nothing new to import" in paste(editor, campaign, *NEXT_DAY).confirm().text
    latest, earlier = changes_of(campaign, limit=2)
    assert (latest.summary[:24], earlier.kind) == ("Imported a pasted table:", "entry")
    assert cells(load_results(campaign))["Carousel", "2026-03-04", "conversions"] == 6
    undo(campaign, AUTHOR, latest)
    assert cells(load_results(campaign)) == before


def test_one_bad_cell_stores_nothing_and_the_pasted_text_comes_back(editor, campaign):
    page = paste(editor, campaign, *NEXT_DAY, "2026-03-05,New,<b>,1").confirm()
    assert page.status == 400
    assert page.response.text.count("“&lt;b&gt;” in row 4") == 1
    assert "2026-03-05,Reviews,110,13" in page.text
    assert len(load_results(campaign).periods) == 3


def test_a_question_shows_the_first_rows(editor, campaign):
    page = paste(editor, campaign, HEADER, "05/03/2026,Reviews,110,13")
    assert "How the table starts date ad spend conversions 05/03/2026 Reviews 110 13 Day first" in page.text


def test_correcting_one_column_keeps_the_other_answers(editor, campaign):
    page = paste(editor, campaign, "date,ad,spend (USD),conversions,clicks", "05/03/2026,Reviews,110,13,40")
    page = page.send(date_order="day-first").send({"rate:USD": "0.5"}).send({"column:clicks": "ignore"})
    assert "5 Mar 2026, €55.00" in page.text
    page.send({"rate:USD": "2"}).confirm()
    stored = cells(load_results(campaign))
    assert stored["Reviews", "2026-03-05", "spend"] == 220
    assert ("Reviews", "2026-03-05", "clicks") not in stored


def test_a_file_can_go_without_both_metrics_of_the_goal(editor, campaign):
    page = paste(editor, campaign, "date,ad,impressions,clicks", "2026-03-05,Reviews,900,9")
    assert "Adds 1 result" in page.send(without="conversions").send(without="spend").text


def test_a_preview_that_another_tab_has_changed_is_shown_again(editor, campaign):
    page = paste(editor, campaign, *NEXT_DAY)
    page.send(channel="Mail")
    assert page.confirm().status == 409
    assert len(load_results(campaign).periods) == 3


def test_a_changed_answer_is_shown_before_it_is_imported(editor, campaign):
    page = paste(editor, campaign, *NEXT_DAY).send({"column:spend": "revenue"}, confirm="")
    assert "spend" in page.question
    assert len(load_results(campaign).periods) == 3


@pytest.mark.parametrize(
    ("lines", "asks", "answer", "place", "spend"),
    [
        (
            ("date,ad,spend (USD),orders", "2026-03-05,Reviews,100,1"),
            "1 USD",
            {"rate:USD": "0.9"},
            "2026-03-05",
            90,
        ),
        (("ad,spend,orders", "Reviews,70,1"), "which period", {"period": "2026-03-05"}, "2026-03-05", 70),
        ((HEADER, "5 Mar,Reviews,70,1"), "Which year", {"year": "2026"}, "2026-03-05", 70),
        (
            ("date,ad,spend,clicks", "2026-03-05,Reviews,70,9"),
            "conversions",
            {"without": "conversions"},
            "2026-03-05",
            70,
        ),
        (
            ("date,ad,spend,clicks,orders", "2026-03-05,Reviews,70000,20,1"),
            "one click costs 3,500",
            {"money_unit": "cents"},
            "2026-03-05",
            700,
        ),
        (
            ("date,ad,spend,Won", "2026-03-05,Reviews,70,9"),
            "Won",
            {"columns": "Won=conversions"},
            "2026-03-05",
            70,
        ),
        (
            ("from,to,ad,spend,orders", "2026-03-04,2026-03-06,Reviews,300,1"),
            "count twice",
            {"overlap": "replace"},
            "2026-03-04..2026-03-06",
            300,
        ),
    ],
)
def test_a_question_blocks_the_import_until_it_is_answered(
    editor, campaign, lines, asks, answer, place, spend
):
    page = paste(editor, campaign, *lines)
    assert asks in page.question
    assert all(f'name="{name}"' in page.response.text for name in answer)
    assert page.confirm(period="").status == 400
    page.send(answer).confirm()
    assert cells(load_results(campaign))["Reviews", place, "spend"] == spend


@pytest.mark.parametrize(
    "answer",
    [
        {"rate:USD": "0"},
        {"rate:USD": "x"},
        {"year": "5"},
        {"period": "2026-02-30"},
        {"overlap": "x"},
        {"column:ad": "x"},
        {"columns": "ad=x"},
        {"file0:year": "5"},
    ],
)
def test_a_nonsensical_answer_is_refused(editor, campaign, answer):
    assert paste(editor, campaign, *NEXT_DAY).send(answer).status == 400


def test_a_refused_answer_keeps_all_that_was_entered(editor):
    asked = paste(
        editor, None, "campaign,ad,spend,conversions", "Brand,A,10,1", "Bikes,B,20,3", "Cargo,C,30,2"
    )
    refused = asked.send(
        {"column:ad": "group"}, period=["2026-03-10", "2026-03-01"], campaigns=["Bikes", "Brand"]
    )
    kept = refused.form.values
    assert (refused.status, kept.getlist("period")) == (400, ["2026-03-10", "2026-03-01"])
    assert (kept.getlist("campaigns"), kept["column:ad"]) == (["Bikes", "Brand"], "group")
    assert "2 of 3" in refused.send(period=["2026-03-01", "2026-03-10"]).text


def test_a_mistyped_exchange_rate_comes_back_to_be_mended(editor, campaign):
    asked = paste(editor, campaign, f"{HEADER},currency", "2026-03-05,A,10,1,GBP")
    refused = asked.send({"rate:GBP": "1,1o"})
    assert (refused.status, refused.form.values["rate:GBP"]) == (400, "1,1o")


def test_a_first_import_of_several_files_claims_no_memory(editor):
    files = {"a.csv": table(HEADER, "2026-03-02,A,10,1"), "b.csv": table(HEADER, "2026-03-03,A,12,2")}
    text = drop(editor, None, files).text
    assert ("Columns of a.csv" in text, "As last time" in text, "Forget my choices" in text) == (
        True,
        False,
        False,
    )


def test_only_the_teams_editors_see_an_upload_and_only_for_a_day(editor, viewer, outsider, campaign):
    for page in (paste(editor, campaign, *NEXT_DAY), paste(editor, None, *NEXT_DAY)):
        address = page.form.action
        assert [client.get(address).status_code for client in (editor, viewer, outsider)] == [200, 403, 404]
        find_upload(address.rpartition("/")[2]).created_at -= timedelta(hours=25)
        assert editor.get(address).status_code == 404


def test_a_file_starts_one_campaign_however_often_it_is_confirmed(editor, team):
    page = drop(editor, None, {"weeks.csv": sample("meta_en_multi_day_ranges.csv")})
    assert "Budget for each week" in page.text
    assert page.confirm(budget="lots").status == 400
    for form_id in ("one tab", "another"):
        assert page.confirm(budget="500", team_id=team.id, form_id=form_id).status == 200
    (campaign,) = campaigns_of([team.id])
    assert (campaign.settings.cadence, campaign.settings.budget) == (Cadence.WEEK, 500)
    assert totals(load_results(campaign))["spend"] == 72367.41
    undo(campaign, AUTHOR, changes_of(campaign, limit=1)[0])
    assert len(load_results(campaign)) == 0


def test_a_campaign_cannot_be_started_in_somebody_elses_team(outsider, team):
    assert paste(outsider, None, *NEXT_DAY).confirm(team_id=team.id).status == 400
    assert campaigns_of([team.id]) == []


def test_what_was_typed_for_a_new_campaign_outlasts_a_question(editor):
    page = paste(editor, None, *NEXT_DAY).send({"column:date": "ignore"}, name="Bikes", budget="77")
    values = page.send(period="2026-03-05").form.values
    assert (values["name"], values["budget"]) == ("Bikes", "77")


@pytest.mark.parametrize(
    ("lines", "level"),
    [
        (
            (AD_SETS, "2026-03-01,Shop,Broad,21,Video,50,48,3", "2026-03-01,Shop,Broad,21,Photo,50,2,0"),
            Level.HOLDER,
        ),
        (NEXT_DAY, Level.AD),
    ],
)
def test_an_export_is_planned_between_budget_holders_and_a_sheet_between_ads(editor, team, lines, level):
    paste(editor, None, *lines).confirm(team_id=team.id)
    assert campaigns_of([team.id])[0].settings.level is level


def test_the_meta_columns_that_the_manual_lists_are_enough_for_a_bulk_file(editor, reading_key, team):
    listed = re.search(
        r"^\| Meta \|.*\| (.*) or Leads \|$", (CHECKOUT / "docs/importing.md").read_text(), re.M
    )
    header = f"Day,Ad name,{listed[1]}".replace(", ", ",").replace("spent", "spent (EUR)")
    rows = (f"2026-03-01,Ad {n},1{n},Set {n},2{n},Shop,30,50,Daily,active,48,9000,90,{n}" for n in (1, 9))
    paste(editor, None, header, *rows).confirm(team_id=team.id)
    plans = f"campaigns/{campaigns_of([team.id])[0].id}/plans"
    bulk = reading_key.get(f"{plans}/{reading_key.get(f'{plans}/latest').json['id']}/files/meta")
    assert "c:29" in bulk.data.decode("utf-16")


def test_a_goal_of_clicks_is_not_suggested_silently(editor):
    assert (
        "No conversions were found" in paste(editor, None, "date,ad,spend,clicks", "2026-03-05,A,70,9").text
    )


def test_the_results_export_imports_back_unchanged(campaign):
    import_files(
        campaign, AUTHOR, [File(table(HEADER, "2026-03-05,=1+1,1.125,", "2026-03-05,Reviews,2.5,0.333"))]
    )
    exported = [File(results_csv(load_results(campaign), "EUR"))]
    assert import_files(campaign, AUTHOR, exported).change is None
    copy = create_campaign(campaign.team_id, AUTHOR, "Copy", campaign.settings)
    import_files(copy, AUTHOR, exported)
    assert cells(load_results(copy)) == cells(load_results(campaign))


def test_a_campaign_without_money_takes_the_files_currency_until_that_is_undone(team):
    settings = Settings(Goal.CLICKS_PER_IMPRESSION, Decimal(900), currency="EUR")
    campaign = create_campaign(team.id, AUTHOR, "Headlines", settings)
    import_files(
        campaign, AUTHOR, [File(table("date,ad,impressions,clicks,spend (GBP)", "2026-03-01,A,900,40,100"))]
    )
    db.session.expire_all()
    assert campaign.settings.currency == "GBP"
    undo(campaign, AUTHOR, changes_of(campaign, limit=1)[0])
    assert campaign.settings.currency == "EUR"


def test_numbered_periods_do_not_go_into_a_daily_campaign(new_campaign):
    with pytest.raises(Refusal, match="periods are dates"):
        import_files(new_campaign, AUTHOR, [File(table("week,ad,spend,conversions", "1,A,100,5"))])


def test_results_from_the_future_are_refused(campaign):
    def dated(first, last):
        start, end = (campaign.today() + timedelta(days) for days in (first, last))
        return [File(table("start,end,ad,spend,conversions", f"{start},{end},Reviews,110,13"))]

    for files, cause in ((dated(2, 2), "in the future"), (dated(0, 9000), "too far ahead")):
        with pytest.raises(Refusal, match=cause):
            import_files(campaign, AUTHOR, files)
        with pytest.raises(Refusal, match=cause):
            preview_import(None, examine_files(None, files), NO_ANSWERS)
    assert import_files(campaign, AUTHOR, dated(1, 1)).merge.added == 1


def test_from_a_file_to_a_plan_and_the_next_days_update_in_a_browser(page, owner):
    sign_in_as(page, owner)
    page.goto("/campaigns/import")
    assert_accessible(page)
    page.set_input_files("input[type=file]", SAMPLES / "restated_1.csv")
    page.get_by_label("Name", exact=True).fill("Search and shopping")
    page.get_by_text("Columns", exact=True).click()
    page.get_by_label("Read Conv. value as").select_option("ignore")
    page.locator(".stat", has_text="Revenue").wait_for(state="detached")
    assert_accessible(page)
    page.get_by_role("button", name="Make the first plan").click()
    page.get_by_role("heading", name="Plan for 17 Oct").wait_for()

    page.get_by_role("link", name="Results", exact=True).click()
    page.wait_for_load_state()
    page.set_input_files("input[type=file]", SAMPLES / "restated_2.csv")
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("heading", name="Plan for 20 Oct").wait_for()
    assert page.get_by_role("heading", level=1).inner_text() == "Search and shopping"


def test_a_refused_file_is_answered_under_the_drop_zone_and_several_are_taken(page, owner, campaign):
    def files(**contents):
        return [{"name": name, "mimeType": "text/csv", "buffer": each} for name, each in contents.items()]

    sign_in_as(page, owner)
    page.goto(f"/campaigns/{campaign.id}/imports")
    page.set_input_files("input[type=file]", files(report=b"%PDF-1.7"))
    page.get_by_text("This file is a PDF").wait_for()
    page.set_input_files(
        "input[type=file]", files(a=table(*NEXT_DAY), b=table("day,ad,cost,orders", "06/03/2026,Reviews,9,1"))
    )
    page.get_by_label("Day first").check()
    assert_accessible(page)
    page.get_by_role("button", name="Continue").click()
    page.get_by_text("Adds 2 results and updates 1").wait_for()
    assert_accessible(page)


@pytest.mark.parametrize(("typed", "is_guessed"), [({}, True), ({"budget": "150"}, False)])
def test_a_suggested_budget_is_a_guess_unless_it_is_typed_over(editor, team, typed, is_guessed):
    page = paste(editor, None, HEADER, "2026-03-01,A,70,3", "2026-03-01,B,30,1")
    assert "split test" not in page.text
    page.confirm(**typed)
    assert campaigns_of([team.id])[0].settings.budget_is_guessed is is_guessed


@pytest.mark.parametrize("typed", [{}, {"split_test": "y"}])
def test_ads_that_spend_alike_are_offered_as_a_split_test_but_never_taken_for_one(editor, team, typed):
    page = paste(editor, None, HEADER, "2026-03-01,A,50,3", "2026-03-01,B,50,1")
    assert "This is a split test" in page.text
    page.confirm(**typed)
    assert campaigns_of([team.id])[0].settings.split_test is bool(typed)
