import re
from decimal import Decimal

import pytest

from app.features.campaigns.service import update_campaign
from app.features.plans import views
from app.store.campaigns import changes_of
from app.store.plans import latest_plan
from app.wording import words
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
    assert words(latest_plan(campaign).headline).startswith("Move €")
    assert words(latest_plan(campaign).headline) in viewer.get(url).text
    assert max(amounts(campaign), key=amounts(campaign).get) == "Reviews"


def test_a_preview_shows_a_lock_and_stores_nothing(owner, campaign, url, lock):
    plan_id = latest_plan(campaign).id
    page = owner.post(url, data=fields(owner.get(url)) | {lock: "123"}).text
    assert all(text in page for text in ("Preview for 5 Mar", "€123.00"))
    assert (latest_plan(campaign).id, campaign.settings.budget) == (plan_id, 300)


def test_a_saved_lock_holds_in_later_plans_until_it_is_emptied(owner, campaign, url, lock):
    owner.post(url, data=fields(owner.get(url)) | {lock: "123", "save": ""})
    enter(campaign, day(3), USUAL_DAY)
    assert (amounts(campaign)["Carousel"], sum(amounts(campaign).values())) == (123, 300)
    owner.post(url, data=fields(owner.get(url)) | {lock: "", "save": ""})
    assert campaign.settings.limits == ()


@pytest.mark.parametrize("text", ["much", "-5", "1.2345"])
def test_a_refused_lock_is_marked_in_its_own_field(owner, url, lock, text):
    page = owner.post(url, data=fields(owner.get(url)) | {lock: text, "save": ""})
    assert (page.status_code, marked(page)) == (400, {lock})
    assert "The lock for Carousel" in page.text


def test_a_much_larger_budget_gets_an_alert(owner, campaign, url):
    update_campaign(campaign, AUTHOR, {"budget": Decimal(9000)})
    assert 'aria-label="Alerts"' in owner.get(url).text


def test_saving_the_same_locks_says_that_nothing_changed(owner, url):
    assert (
        "Nothing changed."
        in owner.post(url, data=fields(owner.get(url)) | {"save": ""}, follow_redirects=True).text
    )


def test_a_german_page_writes_every_amount_in_one_way(viewer, url):
    page = viewer.get(url, headers={"Accept-Language": "de"}).text
    assert "300,00\xa0€" in page
    assert not re.search(r"€\d", page)


def test_a_past_plan_stays_as_it_was_issued(owner, campaign, url):
    past = f"{url}/plans/{latest_plan(campaign).id}"
    issued = latest_plan(campaign).plan
    enter(campaign, day(2), {"Carousel": (10_000, 900, 90)})
    owner.post(f"{url}/ads/{ad_ids(campaign)['Reviews']}/delete")
    assert latest_plan(campaign).headline != issued.headline
    assert words(issued.headline) in owner.get(past).text


def test_a_plan_is_marked_as_applied_once(owner, campaign, url):
    applied = f"{url}/plans/{latest_plan(campaign).id}/applied"
    owner.post(applied)
    assert "Mark as not applied" in owner.post(applied, follow_redirects=True).text
    assert [change.kind for change in changes_of(campaign, limit=2)] == ["applied", "entry"]
    owner.post(applied, data={"undo": 1})
    assert latest_plan(campaign).applied_at is None


def test_only_the_ticked_changes_count_as_applied(owner, campaign, url):
    done, *skipped = latest_plan(campaign).plan.changes
    owner.post(f"{url}/plans/{latest_plan(campaign).id}/applied", data={"done": done.key})
    stored = latest_plan(campaign)
    assert (stored.applied_amounts, stored.applied_at) == ({done.key: done.amount}, None)
    assert (stored.done, stored.change_count) == ({done.key}, 1 + len(skipped))


def test_applied_amounts_can_be_corrected_and_a_slip_is_marked(owner, campaign, url):
    applied, key = f"{url}/plans/{latest_plan(campaign).id}/applied", str(ad_ids(campaign)["Reviews"])
    typed = fields(owner.get(applied))
    assert marked(owner.post(applied, data=typed | {f"amount:{key}": "lots"})) == {f"amount:{key}"}
    assert (
        "set to €111.00"
        in owner.post(applied, data=typed | {f"amount:{key}": "111"}, follow_redirects=True).text
    )
    assert latest_plan(campaign).applied_amounts[key] == 111


def test_all_figures_has_the_classic_bandits_share_of_each_row(viewer, campaign, url):
    page = viewer.get(f"{url}/plans/{latest_plan(campaign).id}/figures").text
    assert all(f"{row.classic_share:.1%}" in page for row in latest_plan(campaign).plan.rows)


def test_days_can_be_marked_as_broken_and_unmarked(owner, campaign, url):
    tracking = f"{url}/results/tracking"
    days = {"key": ad_ids(campaign)["Reviews"], "from": "2026-03-02", "to": "2026-03-03"}
    before = latest_plan(campaign).plan.forecast
    assert (
        "Marked as broken"
        in owner.post(tracking, data=days | {"tracking": "broken"}, follow_redirects=True).text
    )
    assert latest_plan(campaign).plan.forecast != before
    assert "No day is set aside" in owner.post(tracking, data=days, follow_redirects=True).text
    assert owner.post(tracking, data=days | {"to": "2026-03-01", "tracking": "broken"}).status_code == 400


def test_a_long_plan_shows_its_first_rows_and_every_lock_until_all_are_asked_for(
    owner, campaign, url, lock, monkeypatch
):
    owner.post(url, data=fields(owner.get(url)) | {lock: "100", "save": ""})
    monkeypatch.setattr(views, "FIRST_ROWS", 0)
    assert [name for name in fields(owner.get(url)) if name.startswith("lock:")] == [lock]
    assert sum(name.startswith("lock:") for name in fields(owner.get(f"{url}?all"))) == 3
