from datetime import timedelta

import pytest

from app.campaigns.campaigns import update_campaign
from app.campaigns.entry import cells_of
from app.records.results import Metric, Period
from app.records.settings import Cadence
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.campaigns import AUTHOR, ad_ids, day, enter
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


def test_a_day_inside_a_stored_range_is_refused(owner, new_campaign, url, reviews):
    enter(new_campaign, Period(day(0).first, day(6).last), {"Reviews": (1, 1, 1, 1)})
    page = owner.post(url, data={"start": "2026-03-04", f"spend-{reviews}": "5"})
    assert page.status_code == 400
    assert "already has results for 2–8 Mar" in page.text


@pytest.mark.parametrize("start", ["", "soon", "0026-03-02", "9999-12-31", "0001-01-01"])
def test_a_bad_date_is_refused_and_nothing_typed_is_lost(owner, url, reviews, start):
    page = owner.post(url, data={"start": start, f"spend-{reviews}": "5"})
    assert (page.status_code, marked(page), fields(page)[f"spend-{reviews}"]) == (400, {"start"}, "5")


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
    owner.post(f"/campaigns/{campaign.id}/history/changes/{campaign.version}/undo")
    assert len(load_results(campaign)) == 9
