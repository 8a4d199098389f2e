import io
from datetime import timedelta
from decimal import Decimal

import pytest

from app.campaigns.campaigns import create_campaign
from app.campaigns.changes import undo
from app.campaigns.imports import File, import_file
from app.exports.results import results_csv
from app.records.errors import Refusal
from app.records.settings import Cadence, Goal, Settings
from app.store.campaigns import campaigns_of
from app.store.changes import changes_of
from app.store.database import db
from app.store.imports import find_upload
from app.store.results import load_results
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR
from tests.readers.reading import SAMPLES, cells, names, periods, sample, totals

HEADER = "Date,Ad,Spend,Conversions\n"
NEXT_DAY = f"{HEADER}2026-03-05,Reviews,110,13\n2026-03-04,Carousel,100,6\n"


def paste(client, campaign, text):
    return client.post(f"/campaigns/{campaign.id}/imports", data={"text": text}).location


def upload_new(client, name):
    return client.post("/campaigns/import", data={"file": (io.BytesIO(sample(name)), name)}).location


def start(client, team, address, **changes):
    chosen = {"name": "Bikes", "goal": Goal.CONVERSIONS_PER_SPEND, "budget": "500", "currency": "USD"}
    return client.post(address, data=chosen | {"team_id": team.id, "confirm": ""} | changes)


def test_the_preview_says_what_will_happen_and_stores_nothing(editor, campaign):
    before = cells(load_results(campaign))
    page = editor.get(paste(editor, campaign, NEXT_DAY)).text
    assert "2 rows, 2 ads, 4–5 Mar 2026, €210.00, 19 conversions" in page
    assert "1 result will be added and 1 updated" in page
    assert cells(load_results(campaign)) == before


def test_an_import_is_listed_once_however_often_it_is_confirmed_and_can_be_undone(editor, campaign):
    before = cells(load_results(campaign))
    address = paste(editor, campaign, NEXT_DAY)
    assert [editor.post(address, data={"confirm": ""}).status_code for _ in range(2)] == [303, 303]
    editor.post(paste(editor, campaign, NEXT_DAY), data={"confirm": ""})
    latest, earlier = changes_of(campaign, limit=2)
    assert (latest.summary[:24], earlier.kind) == ("Imported a pasted table:", "entry")
    assert cells(load_results(campaign))["Carousel", "2026-03-04", "conversions"] == 6
    undo(campaign, AUTHOR, latest)
    assert cells(load_results(campaign)) == before


def test_one_bad_cell_stores_nothing_and_the_pasted_text_comes_back(editor, campaign):
    response = editor.post(paste(editor, campaign, NEXT_DAY + "2026-03-05,New,<b>,1"), data={"confirm": ""})
    assert response.status_code == 400
    assert response.text.count("“&lt;b&gt;” in row 4") == 1
    assert "2026-03-05,Reviews,110,13" in response.text
    assert len(load_results(campaign).periods) == 3


def test_answers_are_remembered_for_the_next_file_of_that_layout(editor, campaign):
    address = paste(editor, campaign, "Date,Ad,Spend,Won\n05/03/2026,Reviews,110,13")
    assert "No column of results" in editor.get(address).text
    asked = editor.post(address, data={"column:Won": "conversions", "was:column:Won": "ignore"})
    assert "Day first: 5 March 2026" in asked.text
    editor.post(address, data={"date_order": "day-first"})
    editor.post(address, data={"confirm": ""})

    address = paste(editor, campaign, "Date,Ad,Spend,Won\n06/03/2026,Reviews,120,14")
    assert "6 Mar 2026, €120.00, 14 conversions" in editor.get(address).text
    assert "No column of results" in editor.post(address, data={"afresh": ""}).text


def test_a_changed_column_is_shown_before_it_is_imported(editor, campaign):
    changed = {"confirm": "", "column:Spend": "revenue", "was:column:Spend": "spend"}
    response = editor.post(paste(editor, campaign, NEXT_DAY), data=changed)
    assert "The file has no spend, which this campaign’s goal needs" in response.text
    assert len(load_results(campaign).periods) == 3


@pytest.mark.parametrize(
    ("table", "asks", "answer", "place", "spend"),
    [
        (
            "Date,Ad,Spend (USD),Orders\n2026-03-05,Reviews,100,1",
            "1 USD",
            {"rate": "0.9", "rate_of": "USD"},
            "2026-03-05",
            90,
        ),
        ("Ad,Spend,Orders\nReviews,70,1", 'value="2026-03-05"', {"first": "2026-03-05"}, "2026-03-05", 70),
        (
            "From,To,Ad,Spend,Orders\n2026-03-04,2026-03-06,Reviews,300,1",
            "count twice",
            {"overlap": "replace"},
            "2026-03-04..2026-03-06",
            300,
        ),
    ],
)
def test_a_question_blocks_the_import_until_it_is_answered(
    editor, campaign, table, asks, answer, place, spend
):
    address = paste(editor, campaign, table)
    blocked = editor.post(address, data={"confirm": ""})
    assert (blocked.status_code, asks in blocked.text) == (400, True)
    editor.post(address, data=answer)
    editor.post(address, data={"confirm": ""})
    assert cells(load_results(campaign))["Reviews", place, "spend"] == spend


@pytest.mark.parametrize(
    "answer",
    [
        {"rate": "0"},
        {"rate": "x"},
        {"year": "5"},
        {"first": "2026-02-30"},
        {"overlap": "x"},
        {"column:Ad": "x"},
    ],
)
def test_a_nonsensical_answer_is_refused(editor, campaign, answer):
    assert editor.post(paste(editor, campaign, NEXT_DAY), data=answer).status_code == 400


def test_only_the_teams_editors_see_an_upload_and_only_for_a_day(editor, viewer, outsider, campaign):
    for address in (paste(editor, campaign, NEXT_DAY), upload_new(editor, "meta_en_daily.csv")):
        assert [client.get(address).status_code for client in (editor, viewer, outsider)] == [200, 403, 404]
        find_upload(address.rpartition("/")[2]).created_at -= timedelta(hours=25)
        assert editor.get(address).status_code == 404


def test_a_file_starts_one_campaign_however_often_it_is_confirmed(editor, team):
    address = upload_new(editor, "meta_en_multi_day_ranges.csv")
    assert "Budget for each week" in editor.get(address).text
    assert start(editor, team, address, budget="lots").status_code == 400
    assert start(editor, team, address).location == start(editor, team, address).location
    (campaign,) = campaigns_of([team.id])
    assert (campaign.settings.cadence, campaign.settings.budget) == (Cadence.WEEK, 500)
    assert totals(load_results(campaign))["spend"] == 72367.41
    undo(campaign, AUTHOR, changes_of(campaign, limit=1)[0])
    assert len(load_results(campaign)) == 0


def test_a_narrowed_import_stays_narrowed(editor, team):
    address = upload_new(editor, "restated_1.csv")
    wanted = ["Search - Gravel bikes", "Search - Repairs"]
    editor.post(address, data={"campaigns": wanted, "campaign_count": 4})
    start(editor, team, address)
    (campaign,) = campaigns_of([team.id])
    import_file(campaign, AUTHOR, File(sample("restated_2.csv")))
    assert (names(load_results(campaign)), periods(load_results(campaign))[-1]) == (wanted, "2026-10-19")


def test_the_results_export_imports_back_unchanged(campaign):
    import_file(
        campaign, AUTHOR, File(f"{HEADER}2026-03-05,=1+1,1.125,\n2026-03-05,Reviews,2.5,0.333".encode())
    )
    exported = results_csv(load_results(campaign), "EUR")
    assert import_file(campaign, AUTHOR, File(exported)).change is None
    copy = create_campaign(campaign.team_id, AUTHOR, "Copy", campaign.settings)
    import_file(copy, AUTHOR, File(exported))
    assert cells(load_results(copy)) == cells(load_results(campaign))


def test_a_campaign_without_money_takes_the_files_currency(team):
    campaign = create_campaign(
        team.id, AUTHOR, "Headlines", Settings(Goal.CLICKS_PER_IMPRESSION, Decimal(900))
    )
    import_file(campaign, AUTHOR, File(sample("meta_fr_daily.csv")))
    db.session.expire_all()
    assert campaign.settings.currency == "EUR"


def test_numbered_periods_do_not_go_into_a_daily_campaign(new_campaign):
    with pytest.raises(Refusal, match="numbered periods"):
        import_file(new_campaign, AUTHOR, File(sample("homemade_periods.csv")))


def test_from_a_file_to_a_plan_and_the_next_days_update_in_a_browser(page, owner):
    sign_in_as(page, owner)
    page.goto("/campaigns/import")
    assert_accessible(page)
    page.set_input_files("input[type=file]", SAMPLES / "restated_1.csv")
    page.get_by_label("Name", exact=True).fill("Search and shopping")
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


def test_results_from_the_future_are_refused(campaign):
    def dated(days_ahead):
        day = campaign.today() + timedelta(days_ahead)
        return File(name="", content=f"{HEADER}{day},Reviews,110,13".encode())

    with pytest.raises(Refusal, match="in the future"):
        import_file(campaign, AUTHOR, dated(2))
    assert import_file(campaign, AUTHOR, dated(1)).merge.added == 1
