from decimal import Decimal

import pytest

from app.campaigns.campaigns import update_campaign
from app.store.changes import changes_of
from app.store.plans import latest_plan
from tests.campaigns import AUTHOR, USUAL_DAY, ad_ids, day, enter
from tests.pages import fields, marked


@pytest.fixture
def url(campaign):
    return f"/campaigns/{campaign.id}"


@pytest.fixture
def lock(campaign):
    return f"lock:{ad_ids(campaign)['Carousel']}"


def amounts(campaign):
    return {row.name: row.amount for row in latest_plan(campaign).plan.rows}


def test_the_plan_leads_with_one_sentence_and_favours_the_best_ad(viewer, campaign, url):
    assert latest_plan(campaign).headline.startswith("Move €")
    assert latest_plan(campaign).headline in viewer.get(url).text
    assert max(amounts(campaign), key=amounts(campaign).get) == "Reviews"


def test_a_preview_shows_another_budget_and_stores_nothing(owner, campaign, url, lock):
    plan_id = latest_plan(campaign).id
    page = owner.post(url, data=fields(owner.get(url)) | {"budget": "1,000", lock: "123"}).text
    assert all(text in page for text in ("Preview for 5 Mar", "€1,000.00", "€123.00"))
    assert (latest_plan(campaign).id, campaign.settings.budget) == (plan_id, 300)


def test_a_saved_lock_holds_in_later_plans_until_it_is_emptied(owner, campaign, url, lock):
    owner.post(url, data=fields(owner.get(url)) | {lock: "123", "save": ""})
    enter(campaign, day(3), USUAL_DAY)
    assert (amounts(campaign)["Carousel"], sum(amounts(campaign).values())) == (123, 300)
    owner.post(url, data=fields(owner.get(url)) | {lock: "", "save": ""})
    assert campaign.settings.limits == ()


def test_a_budget_that_is_no_number_is_named_and_kept(owner, url):
    page = owner.post(url, data=fields(owner.get(url)) | {"budget": "much", "save": ""})
    assert (page.status_code, fields(page)["budget"]) == (400, "much")
    assert "“much” is not a number" in page.text


@pytest.mark.parametrize("text", ["much", "-5", "1.2345"])
def test_a_refused_budget_or_lock_is_marked_in_its_own_field(owner, url, lock, text):
    for name in ("budget", lock):
        page = owner.post(url, data=fields(owner.get(url)) | {name: text, "save": ""})
        assert (page.status_code, marked(page)) == (400, {name})
    assert "The lock for Carousel" in page.text


def test_a_much_larger_budget_is_explained_without_alarm(owner, campaign, url):
    update_campaign(campaign, AUTHOR, {"budget": Decimal(900), "max_change": 0.3})
    assert '<p class="notice ">The budget of €900 is well above' in owner.get(url).text


def test_a_past_plan_stays_as_it_was_issued(owner, campaign, url):
    past = f"{url}/plans/{latest_plan(campaign).id}"
    issued = latest_plan(campaign).plan
    enter(campaign, day(2), {"Carousel": (10_000, 900, 90)})
    owner.post(f"{url}/ads/{ad_ids(campaign)['Reviews']}/delete")
    assert latest_plan(campaign).headline != issued.headline
    assert issued.headline in owner.get(past).text


def test_a_plan_is_marked_as_applied_once(owner, campaign, url):
    applied = f"{url}/plans/{latest_plan(campaign).id}/applied"
    owner.post(applied)
    assert "Mark as not applied" in owner.post(applied, follow_redirects=True).text
    assert [change.kind for change in changes_of(campaign, limit=2)] == ["applied", "entry"]
    owner.post(applied, data={"undo": 1})
    assert latest_plan(campaign).applied_at is None
