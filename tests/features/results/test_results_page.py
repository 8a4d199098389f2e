from datetime import timedelta

import pytest

from app.features.campaigns.service import update_campaign
from app.features.results.service import cells_of
from app.records.results import Metric, Period
from app.records.settings import Cadence
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, ad_ids, day, enter
from tests.features.results.clipboard import paste_into
from tests.pages import fields, marked


@pytest.fixture
def url(new_campaign):
    return f"/campaigns/{new_campaign.id}/results"


@pytest.fixture
def reviews(new_campaign):
    return ad_ids(new_campaign)["Reviews"]


def stored(campaign, period, ad_id):
    return {m: value for (ad, m), value in cells_of(load_results(campaign), period).items() if ad == ad_id}


def test_the_grid_opens_on_the_first_missing_day(owner, campaign, url):
    assert fields(owner.get(url))["start"] == "2026-03-05"


def test_typed_results_make_a_plan_for_the_day_after(owner, campaign, url, reviews):
    form = fields(owner.get(url)) | {f"spend-{reviews}": "€1,200.50", f"conversions-{reviews}": "2.5"}
    assert "Plan for 6 Mar" in owner.post(url, data=form, follow_redirects=True).text
    assert stored(campaign, day(3), reviews) == {Metric.SPEND: 1200.5, Metric.CONVERSIONS: 2.5}


def test_numbers_are_read_and_shown_as_the_users_locale_writes_them(owner, campaign, url, reviews):
    german = {"Accept-Language": "de-DE,en;q=0.5"}
    form = fields(owner.get(url)) | {f"spend-{reviews}": "1.200,5", f"impressions-{reviews}": "12.345"}
    owner.post(url, data=form, headers=german)
    assert stored(campaign, day(3), reviews) == {Metric.SPEND: 1200.5, Metric.IMPRESSIONS: 12345}
    assert fields(owner.get(f"{url}?start=2026-03-05", headers=german))[f"spend-{reviews}"] == "1200,5"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("ten", "not a number"), ("-4", "below zero"), ("1.5", "whole"), ("9" * 400, "between")],
)
def test_a_bad_cell_is_marked_and_nothing_typed_is_lost(owner, campaign, url, reviews, text, cause):
    typed = {f"clicks-{reviews}": text, f"spend-{reviews}": "12"}
    page = owner.post(url, data=fields(owner.get(url)) | typed)
    assert (page.status_code, marked(page)) == (400, {f"clicks-{reviews}"})
    assert cause in page.text
    assert fields(page).items() >= typed.items()
    assert day(3) not in load_results(campaign).periods


def test_submitting_twice_counts_once_and_makes_one_plan(owner, campaign, url, reviews):
    form = fields(owner.get(url)) | {f"spend-{reviews}": "50", f"conversions-{reviews}": "2"}
    owner.post(url, data=form)
    plan_id = latest_plan(campaign).id
    assert owner.post(url, data=form).status_code == 302
    assert (stored(campaign, day(3), reviews)[Metric.SPEND], latest_plan(campaign).id) == (50, plan_id)


def test_a_stale_form_keeps_a_teammates_edit_to_another_cell(owner, editor, campaign, url, reviews):
    form = fields(owner.get(f"{url}?start=2026-03-03"))
    editor.post(url, data=form | {f"clicks-{reviews}": "151"})
    owner.post(url, data=form | {f"spend-{reviews}": "99"})
    values = stored(campaign, day(1), reviews)
    assert (values[Metric.CLICKS], values[Metric.SPEND]) == (151, 99)


def test_a_stale_form_asks_before_it_replaces_a_teammates_edit(owner, editor, campaign, url, reviews):
    form, cell = fields(owner.get(f"{url}?start=2026-03-03")), f"spend-{reviews}"
    editor.post(url, data=form | {cell: "77"})
    page = owner.post(url, data=form | {cell: "99"})
    assert (page.status_code, marked(page)) == (409, {cell})
    assert "Someone saved 77 here" in page.text
    assert stored(campaign, day(1), reviews)[Metric.SPEND] == 77

    owner.post(url, data=fields(page))
    assert stored(campaign, day(1), reviews)[Metric.SPEND] == 99


def test_numbers_moved_to_a_day_that_has_results_do_not_silently_replace_them(owner, campaign, url, reviews):
    page = owner.post(url, data=fields(owner.get(url)) | {"start": "2026-03-02", f"spend-{reviews}": "1"})
    assert page.status_code == 409
    assert owner.post(url, data=fields(page)).status_code == 302
    assert stored(campaign, day(0), reviews)[Metric.SPEND] == 1
    assert len(load_results(campaign)) == 9


def test_an_emptied_cell_becomes_missing_and_the_user_is_told(owner, campaign, url, reviews):
    form = fields(owner.get(f"{url}?start=2026-03-03")) | {f"conversions-{reviews}": ""}
    assert "Empty is not zero" in owner.post(url, data=form, follow_redirects=True).text
    assert Metric.CONVERSIONS not in stored(campaign, day(1), reviews)


def test_a_day_inside_a_stored_range_is_a_question(owner, new_campaign, url, reviews):
    enter(new_campaign, Period(day(0).first, day(6).last), {"Reviews": (1, 1, 1, 1)})
    page = owner.post(url, data={"start": "2026-03-04", f"spend-{reviews}": "5"})
    assert (page.status_code, "2–8 Mar" in page.text) == (400, True)
    owner.post(url, data=fields(page) | {"overlap": "replace"})
    assert load_results(new_campaign).periods == (day(2),)


@pytest.mark.parametrize("start", ["", "soon", "0026-03-02", "9999-12-31", "0001-01-01"])
def test_a_bad_date_is_refused_and_nothing_typed_is_lost(owner, url, reviews, start):
    page = owner.post(url, data={"start": start, f"spend-{reviews}": "5"})
    assert (page.status_code, marked(page), fields(page)[f"spend-{reviews}"]) == (400, {"start"}, "5")
    assert fields(page)["start"] == start


def test_results_from_the_future_are_refused(owner, new_campaign, url, reviews):
    start = new_campaign.today() + timedelta(30)
    assert "in the future" in owner.post(url, data={"start": start, f"spend-{reviews}": "5"}).text


def test_a_cell_of_another_campaigns_ad_is_refused(owner, campaign, url):
    assert owner.post(url, data={"start": "2026-03-05", "spend-9999": "5"}).status_code == 409


def test_a_numbered_campaign_counts_its_periods(owner, new_campaign, url, reviews):
    update_campaign(new_campaign, AUTHOR, {"cadence": Cadence.NUMBER})
    form = fields(owner.get(url)) | {f"spend-{reviews}": "5", f"conversions-{reviews}": "1", "another": ""}
    assert fields(owner.post(url, data=form, follow_redirects=True))["start"] == "2"


def test_after_yesterday_another_day_is_the_day_before(owner, new_campaign, url, reviews):
    form = fields(owner.get(url)) | {f"spend-{reviews}": "5", f"conversions-{reviews}": "1", "another": ""}
    page = owner.post(url, data=form, follow_redirects=True)
    assert fields(page)["start"] == str(new_campaign.today() - timedelta(2))


def test_a_grid_of_many_ads_opens_only_when_asked_for(owner, new_campaign, url, reviews):
    owner.post(f"/campaigns/{new_campaign.id}/ads", data={"name": "\n".join(map(str, range(50)))})
    assert "Open the grid of 53 ads" in owner.get(url).text
    assert f"spend-{reviews}" in fields(owner.get(f"{url}?start=2026-03-03"))


def test_a_deleted_period_can_be_brought_back(owner, campaign, url):
    page = owner.post(f"{url}/delete", data={"start": "2026-03-03", "length": 1}, follow_redirects=True)
    assert "Deleted the results for 3 Mar 2026" in page.text
    assert load_results(campaign).periods == (day(0), day(2))
    owner.post(f"/campaigns/{campaign.id}/results/changes/{campaign.version}/undo")
    assert len(load_results(campaign)) == 9


def test_saving_or_deleting_nothing_says_so(owner, campaign, url):
    page = owner.post(url, data=fields(owner.get(f"{url}?start=2026-03-03")), follow_redirects=True).text
    assert ("Nothing changed" in page, "Saved" in page) == (True, False)
    assert (
        "Nothing changed"
        in owner.post(f"{url}/delete", data={"start": "2026-02-01"}, follow_redirects=True).text
    )


@pytest.mark.parametrize(("answer", "days"), [("yes", [0, 2, 3]), ("no", [0, 1, 2, 3])])
def test_another_date_for_a_saved_day_asks_whether_to_move_it(owner, campaign, url, reviews, answer, days):
    before = cells_of(load_results(campaign), day(1))
    form = fields(owner.get(f"{url}?start=2026-03-03")) | {"start": "2026-03-05", f"spend-{reviews}": "7"}
    asked = owner.post(url, data=form)
    assert "saved results for 3 Mar, and the date is now 5 Mar" in asked.text
    assert day(3) not in load_results(campaign).periods
    owner.post(url, data=fields(asked) | {"move": answer})
    assert load_results(campaign).periods == tuple(map(day, days))
    assert cells_of(load_results(campaign), day(3)) == before | {(reviews, Metric.SPEND): 7}
    owner.post(f"/campaigns/{campaign.id}/results/changes/{campaign.version}/undo")
    assert load_results(campaign).periods == (day(0), day(1), day(2))


def test_a_move_onto_a_saved_day_is_refused_and_nothing_typed_is_lost(owner, campaign, url, reviews):
    form = fields(owner.get(f"{url}?start=2026-03-03")) | {"start": "2026-03-04", f"spend-{reviews}": "7"}
    refused = owner.post(url, data=form | {"move": "yes"})
    assert (refused.status_code, fields(refused)[f"spend-{reviews}"]) == (409, "7")
    assert len(load_results(campaign).periods) == 3


@pytest.fixture
def paste(owner, campaign, url):
    """Pastes into the conversions of Reviews, and returns the cells by ad and metric, and the notes."""
    names = {str(ad_id): name for name, ad_id in ad_ids(campaign).items()}

    def send(text, language="en"):
        row = [f"{metric}-{ad_ids(campaign)['Reviews']}" for metric in ("clicks", "conversions", "spend")]
        data = {"text": text, "cell": row[1], "columns": row, "start": "2026-03-05", "length": 1}
        answer = owner.post(f"{url}/paste", data=data, headers={"Accept-Language": language}).json
        cells = {
            (names[name.split("-")[1]], name.split("-")[0]): text
            for name, text in answer.get("cells", {}).items()
        }
        return cells, " ".join(answer["notes"])

    return send


@pytest.mark.parametrize(
    "text",
    [
        "Ad\tCost\tConversions\nReviews\t100\t5",
        "Anzeigenname;Ausgegebener Betrag (EUR);Ergebnisse\nreviews;100,00;5\nGesamt;100,00;5",
        "Date,Ad,Cost,CPA,Orders\n2026-03-05,Reviews,€100,20,5",
        "Cost\tConversions\n100\t5",
        "Yesterday\nCost\tConversions\n100\t5",
        "Yesterday\nAd,Cost,Conversions\nReviews,100,5",
        "Reviews\t5\t100",
        "Reviews,5,100\nTotal,5,100",
    ],
)
def test_a_pasted_block_is_read_as_a_file_would_be(paste, text):
    assert paste(text) == ({("Reviews", "spend"): "100", ("Reviews", "conversions"): "5"}, "")


def test_a_block_as_wide_as_the_grid_fills_it_from_any_cell(paste):
    assert paste("Carousel\t40\t5\t100")[0]["Carousel", "clicks"] == "40"


def test_one_column_with_its_header_goes_under_that_header_in_the_users_numbers(paste):
    assert paste("Cost\n1.250", "de") == ({("Reviews", "spend"): "1250"}, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Ad\tCost\tOrders\nVideo\t100\t5", "no place for “Video”"),
        ("Ad\tRevenue\nReviews\t100", "no place for revenue"),
        ("Date\tAd\tCost\tOrders\n2026-03-04\tReviews\t100\t5", "not just for 5 Mar"),
        ("Ad\tCost (USD)\tOrders\nReviews\t100\t5", "in USD"),
        ("Ad\tCost\tOrders\nReviews\tlots\t5", "“lots”"),
    ],
)
def test_what_has_no_place_in_the_grid_is_not_pasted_and_the_user_is_told(paste, text, cause):
    cells, notes = paste(text)
    assert (cells, cause in notes) == ({}, True)


def test_pasting_and_leaving_in_a_browser(page, owner, campaign, url):
    sign_in_as(page, owner)
    page.goto(url)
    cell = page.get_by_label("Reviews: conversions")
    cell.click()
    paste_into(cell, "Ad\tCost\tConversions\nReviews\t100\t5\nVideo\t9\t1")
    page.get_by_text("no place for “Video”").wait_for()
    assert (cell.input_value(), page.get_by_label("Reviews: spend").input_value()) == ("5", "100")
    assert_accessible(page)

    with page.expect_event("dialog") as leaving:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.get_by_role("link", name="Plan", exact=True).click(no_wait_after=True)
    assert (leaving.value.type, cell.input_value()) == ("beforeunload", "5")

    paste_into(cell, "6\t110")
    page.get_by_role("button", name="Save and see the plan").click()
    page.get_by_text("Saved the results for 5 Mar").wait_for()
    assert stored(campaign, day(3), ad_ids(campaign)["Reviews"]) == {Metric.SPEND: 110, Metric.CONVERSIONS: 6}


def test_moving_a_day_and_handing_a_table_to_the_import_in_a_browser(page, owner, campaign, url):
    sign_in_as(page, owner)
    page.goto(f"{url}?start=2026-03-04")
    page.get_by_label("Reviews: spend").fill("7")
    page.get_by_label("Day", exact=True).fill("2026-03-05")
    page.get_by_role("button", name="Save and add another").click()
    page.get_by_label("Move them").check()
    assert_accessible(page)
    page.get_by_role("button", name="Save and add another").click()
    page.get_by_text("Moved the results from 4 Mar to 5 Mar").wait_for()

    paste_into(
        page.get_by_label("Reviews: spend"), "date,ad,spend,orders\n2026-03-08,A,9,1\n2026-03-09,A,8,1"
    )
    page.get_by_role("button", name="Read it as a whole table").click()
    page.get_by_text("Adds 2 results").wait_for()
