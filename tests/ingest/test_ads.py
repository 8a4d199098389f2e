from decimal import Decimal

import pytest

from app.features.ads.service import Shared, add_ads, merge_ads, remove_ad, update_ad
from app.features.campaigns.service import undo, update_campaign
from app.features.results.service import enter_results
from app.ingest.files import File
from app.records.ads import Ad, Level, Status
from app.records.errors import Conflict, Question, Refusal
from app.records.results import Metric, Period
from app.records.settings import Bound, Limit
from app.store.campaigns import changes_of, find_change
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.campaigns import AUTHOR, ad_ids, cells, day, enter, import_files
from tests.features.outcomes.test_outcomes import started
from tests.pages import fields


def amounts(campaign):
    return {row.name: row.amount for row in latest_plan(campaign).plan.rows}


def test_a_new_ad_is_in_the_next_plan(campaign):
    add_ads(campaign, AUTHOR, [Ad(" Video\x00 ")])
    assert amounts(campaign)["Video"] > 0


def test_adding_an_ad_twice_adds_it_once(campaign):
    version = campaign.version
    [ad] = add_ads(campaign, AUTHOR, [Ad("REVIEWS")]).ads
    assert (ad.id, campaign.version) == (ad_ids(campaign)["Reviews"], version)


def test_a_paused_ad_gets_nothing_and_the_budget_is_still_placed(campaign):
    update_ad(campaign, AUTHOR, ad_ids(campaign)["Reviews"], {"status": Status.PAUSED})
    assert amounts(campaign)["Reviews"] == 0
    assert sum(amounts(campaign).values()) == 300


def test_a_renamed_ad_keeps_its_results(campaign):
    before = amounts(campaign)["Reviews"]
    update_ad(campaign, AUTHOR, ad_ids(campaign)["Reviews"], {"name": "Stars"})
    assert amounts(campaign)["Stars"] == before
    assert changes_of(campaign, limit=1)[0].summary == "Renamed “Reviews” to “Stars”"


@pytest.mark.parametrize(
    ("name", "cause"), [("Carousel", "Another ad"), (" ", "needed"), ("x" * 1001, "1,001")]
)
def test_a_name_that_will_not_do_is_refused(campaign, name, cause):
    with pytest.raises(Refusal, match=cause):
        update_ad(campaign, AUTHOR, ad_ids(campaign)["Reviews"], {"name": name})


def test_a_removed_ad_takes_its_results_and_limits_along(campaign):
    ad_id = ad_ids(campaign)["Reviews"]
    update_campaign(campaign, AUTHOR, {"limits": (Limit(Level.AD, str(ad_id), Bound.MIN, Decimal(5)),)})
    remove_ad(campaign, AUTHOR, ad_id)
    assert (len(load_results(campaign)), campaign.settings.limits) == (6, ())
    assert set(amounts(campaign)) == {"Winter sale", "Carousel"}


def test_merged_ads_count_each_day_once_and_real_numbers_beat_a_listed_zero(new_campaign):
    enter(new_campaign, day(0), {"Carousel": (100,)})
    enter(new_campaign, day(1), {"Carousel": (200,), "Reviews": (220,)})
    enter(new_campaign, day(2), {"Carousel": (300,), "Reviews": (0,)})
    entry, ids = changes_of(new_campaign, limit=1)[0], ad_ids(new_campaign)
    merge_ads(new_campaign, AUTHOR, ids["Reviews"], ids["Carousel"], Shared.KEEP)
    assert load_results(new_campaign).grid(Metric.IMPRESSIONS)[:, 0].tolist() == [100, 220, 300]
    assert list(ad_ids(new_campaign)) == ["Reviews", "Winter sale"]
    with pytest.raises(Conflict, match="Merged"):
        undo(new_campaign, AUTHOR, entry)


@pytest.mark.parametrize(("answer", "spend"), [(Shared.ADD, 140), (Shared.KEEP, 100)])
def test_a_merge_asks_before_it_leaves_a_figure_out_and_can_be_undone(new_campaign, answer, spend):
    enter(new_campaign, day(0), {"Reviews": (None, None, 5, 100), "Carousel": (900, None, 2, 40)})
    reviews, _, carousel = ad_ids(new_campaign).values()
    limits = (Limit(Level.AD, str(carousel), Bound.MIN, Decimal(5)),)
    update_campaign(new_campaign, AUTHOR, {"limits": limits})
    with pytest.raises(Question, match="different results for 2 Mar"):
        merge_ads(new_campaign, AUTHOR, reviews, carousel)

    merge_ads(new_campaign, AUTHOR, reviews, carousel, answer)
    results = load_results(new_campaign)
    assert (results.column(Metric.SPEND).tolist(), results.column(Metric.IMPRESSIONS).tolist()) == (
        [spend],
        [900],
    )
    assert [limit.key for limit in new_campaign.settings.limits] == [str(reviews)]

    undo(new_campaign, AUTHOR, changes_of(new_campaign, limit=1)[0])
    assert load_results(new_campaign).grid(Metric.SPEND)[0, ::2].tolist() == [100, 40]
    assert (ad_ids(new_campaign)["Carousel"], new_campaign.settings.limits) == (carousel, limits)


def test_results_for_other_ranges_cannot_be_added_up(new_campaign):
    enter(new_campaign, day(1), {"Reviews": (100,)})
    enter(new_campaign, Period(day(0).first, day(6).last), {"Carousel": (900,)})
    reviews, _, carousel = ad_ids(new_campaign).values()
    with pytest.raises(Question) as asked:
        merge_ads(new_campaign, AUTHOR, reviews, carousel, Shared.ADD)
    assert list(asked.value.choices) == ["keep"]


def test_the_page_asks_what_a_merge_should_do(editor, campaign):
    reviews, winter, _ = ad_ids(campaign).values()
    address = f"/campaigns/{campaign.id}/ads/{reviews}/merge"
    assert "Add them up" in editor.post(address, data={"merged_id": winter}).text
    done = editor.post(address, data={"merged_id": winter, "overlap": "keep"}, follow_redirects=True)
    assert "3 results of the other ad left out. You can undo" in done.text


def test_the_pages_say_when_nothing_changed(editor, campaign):
    ads, reviews = f"/campaigns/{campaign.id}/ads", ad_ids(campaign)["Reviews"]

    def said(address, **data):
        return editor.post(address, data=data, follow_redirects=True).text

    assert "Nothing changed: the campaign already has that ad." in said(ads, name="reviews")
    assert "Added 1 ad. The campaign already had 1." in said(ads, name="Reviews\nVideo")
    assert "Nothing changed." in said(f"{ads}/{reviews}", **fields(editor.get(f"{ads}/{reviews}")))
    assert ["Nothing changed." in said(f"{ads}/status", paused=reviews) for _ in range(2)] == [False, True]


def test_a_period_can_be_moved_to_another_date_as_one_change(campaign):
    number = enter_results(campaign, AUTHOR, day(5), cells(campaign, {"Reviews": (7,)}), moved_from=day(2))
    results = load_results(campaign)
    assert results.periods == (day(0), day(1), day(5))
    assert results.grid(Metric.IMPRESSIONS)[2].tolist() == [7, 10_000, 10_000]
    with pytest.raises(Conflict, match="already results"):
        enter_results(campaign, AUTHOR, day(0), {}, moved_from=day(1))
    undo(campaign, AUTHOR, find_change(campaign, number))
    assert load_results(campaign).periods == (day(0), day(1), day(2))


def spends_after_renaming(team, lines):
    campaign = started(team, "date,ad,spend,conversions\n2026-03-02,A,10,1\n2026-03-02,B,20,1")
    update_ad(campaign, AUTHOR, ad_ids(campaign)["A"], {"name": "A Winter"})
    import_files(campaign, AUTHOR, [File(f"date,ad,spend,conversions\n{lines}".encode(), "next.csv")])
    results = load_results(campaign)
    return {ad.name: results.of_ad(ad.id).column(Metric.SPEND).tolist() for ad in results.ads}


@pytest.mark.parametrize(
    ("lines", "spends"),
    [
        ("2026-03-03,A,11,1", {"A Winter": [10, 11]}),
        ("2026-03-02,A,10,1\n2026-03-03,A Winter,11,1", {"A Winter": [10, 11]}),
        ("2026-03-03,A,7,1\n2026-03-03,A Winter,11,1", {"A Winter": [10, 11], "A": [7]}),
    ],
)
def test_results_under_its_old_name_find_a_renamed_ad_unless_another_runs_beside_it(team, lines, spends):
    assert spends_after_renaming(team, lines) == spends | {"B": [20]}


def test_an_ad_that_is_given_a_channel_takes_no_results_from_another_channel(team):
    campaign = started(team, "date,ad,spend,conversions\n2026-03-02,A,10,1\n2026-03-02,B,20,1")
    update_ad(campaign, AUTHOR, ad_ids(campaign)["A"], {"name": "A Winter", "channel": "Meta"})
    sheet = b"date,channel,ad,spend,conversions\n2026-03-03,Google,A,7,1"
    import_files(campaign, AUTHOR, [File(sheet, "next.csv")])
    assert [ad.name for ad in load_results(campaign).ads] == ["A Winter", "B", "A"]
