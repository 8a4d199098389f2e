from decimal import Decimal

import pytest

from app.features.campaigns.service import update_campaign
from app.features.results import service as trends
from app.records.results import Period
from app.records.settings import Discount, Goal, Method
from app.store.campaigns import campaigns_of, find_campaign
from app.store.plans import latest_plan
from tests.campaigns import AUTHOR, USUAL_DAY, ad_ids, day, enter
from tests.pages import fields, marked

NEW = {"name": "Spring", "ads": "A\n\n B \r\nC", "budget": "100"}


def create(client, **typed):
    return client.post("/campaigns/new", data=fields(client.get("/campaigns/new")) | NEW | typed)


def test_a_new_campaign_starts_with_an_even_plan_that_adds_up(owner, team):
    create(owner)
    [campaign] = campaigns_of([team.id])
    amounts = sorted(row.amount for row in latest_plan(campaign).plan.rows)
    assert amounts == [Decimal("33.33"), Decimal("33.33"), Decimal("33.34")]
    assert (campaign.settings.method, campaign.settings.max_change) == (Method.ADAPTIVE, None)


def test_the_classic_bandit_can_be_chosen_with_its_discount_and_prior(owner, team):
    create(owner, goal="clicks_per_impression", method="thompson", discount="linear", prior_beta="99")
    settings = campaigns_of([team.id])[0].settings
    assert (settings.method, settings.discount, settings.prior) == (Method.THOMPSON, Discount.LINEAR, (1, 99))
    assert settings.max_change is None


@pytest.mark.parametrize(
    ("name", "text"),
    [("budget", "lots"), ("budget", "0"), ("budget", " "), ("name", " "), ("cutoff", "0"), ("goal", "fame")],
)
def test_a_bad_field_is_marked_and_nothing_typed_is_lost(owner, team, name, text):
    page = create(owner, **{name: text})
    assert (page.status_code, marked(page)) == (400, {name})
    assert fields(page)["ads"].split() == ["A", "B", "C"]
    assert campaigns_of([team.id]) == []


def test_nobody_creates_a_campaign_in_anothers_team(outsider, team):
    assert create(outsider, team_id=team.id).status_code == 404


def test_saving_settings_unchanged_changes_nothing(owner, campaign):
    url, version = f"/campaigns/{campaign.id}/settings", campaign.version
    assert owner.post(url, data=fields(owner.get(url))).status_code == 302
    assert find_campaign(campaign.id).version == version


def test_stale_settings_do_not_silently_replace_a_teammates(owner, editor, campaign):
    url = f"/campaigns/{campaign.id}/settings"
    form = fields(owner.get(url))
    editor.post(url, data=form | {"budget": "500"})
    page = owner.post(url, data=form | {"name": "Mine"})
    assert (page.status_code, campaign.settings.budget) == (409, 500)
    owner.post(url, data=fields(page))
    assert find_campaign(campaign.id).name == "Mine"


@pytest.mark.parametrize("typed", [{"cadence": "number"}, {"goal": "clicks_per_impression"}])
def test_settings_that_would_change_the_meaning_of_what_is_stored_are_refused(owner, campaign, typed):
    update_campaign(campaign, AUTHOR, {"min_amount": Decimal(5)})
    url = f"/campaigns/{campaign.id}/settings"
    assert marked(owner.post(url, data=fields(owner.get(url)) | typed)) == set(typed)


def test_home_shows_no_other_teams_campaigns(outsider, campaign):
    assert "Bike shop" not in outsider.get("/campaigns").text


def test_a_campaign_can_be_archived_restored_and_deleted(owner, team, campaign):
    url = f"/campaigns/{campaign.id}"
    assert "Archived (1)" in owner.post(f"{url}/archive", follow_redirects=True).text
    assert "Archived" not in owner.post(f"{url}/archive", data={"restore": 1}, follow_redirects=True).text
    owner.post(f"{url}/delete")
    assert campaigns_of([team.id]) == []


def pages_of(campaign):
    history = ("/results", "/results/trends", "/results/changes", "/plans")
    own = (f"/ads/{ad_ids(campaign)['Reviews']}", f"/plans/{latest_plan(campaign).id}")
    return [
        f"/campaigns/{campaign.id}{page}" for page in ("", "/results", "/ads", "/settings", *history, *own)
    ]


def test_every_page_opens_before_there_are_results(owner, new_campaign):
    assert {owner.get(url).status_code for url in pages_of(new_campaign)} == {200}


@pytest.mark.parametrize("goal", Goal)
def test_every_page_opens_for_every_goal_and_names_stay_text(owner, campaign, goal):
    update_campaign(campaign, AUTHOR, {"goal": goal, "budget": Decimal(400)})
    owner.post(f"/campaigns/{campaign.id}/ads", data={"name": "<script>'\"x"})
    enter(campaign, Period.of_days(campaign.today()), {"<script>'\"x": (5000, 0, 0, 10, 0), "Reviews": (0,)})
    for url in pages_of(campaign):
        page = owner.get(url)
        assert page.status_code == 200, url
        assert "<script>" not in page.text
        assert ">nan" not in page.text.lower()


def test_an_ad_that_last_ran_before_the_charted_periods_has_totals_but_no_chart(
    viewer, campaign, monkeypatch
):
    monkeypatch.setattr(trends, "FITTED_PERIODS", 1)
    enter(campaign, day(3), {"Reviews": USUAL_DAY["Reviews"]})
    recent, old = (
        viewer.get(f"/campaigns/{campaign.id}/ads/{ad_ids(campaign)[name]}").text
        for name in ("Reviews", "Carousel")
    )
    assert ("<canvas" in recent, "<canvas" in old, "€300.00" in old) == (True, False, True)


def test_the_history_adds_up_the_results(viewer, campaign):
    page = viewer.get(f"/campaigns/{campaign.id}/results").text
    assert all(figure in page for figure in ("90,000", "1,110", "€900.00", "€3,780.00", "€14.29"))


def test_a_visitor_can_read_the_demo_but_not_change_it(anonymous, outsider):
    page = anonymous.post("/demo", follow_redirects=True)
    assert "Simulated data" in page.text
    assert anonymous.post("/demo").location == page.request.path
    assert outsider.post(f"{page.request.path}/delete").status_code == 403


def test_a_user_gets_a_demo_of_their_own_with_something_to_see(owner, team, reading_key):
    owner.post("/demo")
    [demo] = campaigns_of([team.id])
    assert demo.is_simulated
    assert latest_plan(demo).period == Period.of_days(demo.today())
    assert not demo.is_archived
    assert {row.basis for row in latest_plan(demo).plan.rows} == {"budget"}
    assert reading_key.get(f"campaigns/{demo.id}/report").json["gain_from_plans"] is not None


def test_a_new_visitor_starts_by_signing_up_and_goes_on_to_the_file(anonymous):
    assert 'href="/register?next=/campaigns/import">Start with your export' in anonymous.get("/").text


def test_a_new_currency_asks_for_a_rate_and_converts_the_budget(owner, campaign):
    address = f"/campaigns/{campaign.id}/settings"
    typed = fields(owner.get(address)) | {"currency": "JPY"}
    assert marked(owner.post(address, data=typed)) == {"rate"}
    owner.post(address, data=typed | {"rate": "160"})
    assert (campaign.settings.currency, campaign.settings.budget) == ("JPY", 48_000)


def test_saving_the_same_settings_says_that_nothing_changed(owner, campaign):
    address = f"/campaigns/{campaign.id}/settings"
    assert (
        "Nothing changed." in owner.post(address, data=fields(owner.get(address)), follow_redirects=True).text
    )


def test_what_lets_a_plan_spend_less_or_step_further_is_set_on_the_settings_page(owner, campaign):
    url = f"/campaigns/{campaign.id}/settings"
    typed = {"target": "18", "value": "45,5", "edits_weekly": "y", "split_test": "y"}
    owner.post(url, data=fields(owner.get(url)) | typed)
    settings = find_campaign(campaign.id).settings
    assert (settings.value, settings.edits_weekly, settings.split_test) == (Decimal("45.5"), True, True)
    assert settings.target_moves_money

    owner.post(url, data=fields(owner.get(url)) | {"target_moves_money": ""})
    assert find_campaign(campaign.id).settings.target_moves_money is False


@pytest.mark.parametrize(("answer", "moves_money"), [("yes", True), ("no", False)])
def test_only_an_answer_decides_whether_an_older_target_moves_money(owner, campaign, answer, moves_money):
    update_campaign(campaign, AUTHOR, {"target": Decimal(18), "target_moves_money": None})
    update_campaign(campaign, AUTHOR, {"target_moves_money": None})
    url = f"/campaigns/{campaign.id}/settings"
    owner.post(url, data=fields(owner.get(url)) | {"name": "Renamed"})
    assert find_campaign(campaign.id).settings.target_moves_money is None
    owner.post(f"{url}/target", data={"answer": answer})
    assert find_campaign(campaign.id).settings.target_moves_money is moves_money
