"""When two ads are one, and when the same spend might count twice."""

import numpy as np
import pytest

from app.ingest import matching
from app.ingest.merging import Batch, MergeAnswers, merge_batches
from app.ingest.overlaps import Identity, Overlap
from app.records.ads import Ad, identity, platform_of
from app.records.errors import Question
from app.records.results import Period, Results
from tests.ingest.tables import GOOGLE, META, SHEET, batch, merged, spend, table
from tests.readers.reading import names, totals

RICH = "date,ad,impressions,clicks,spend,conversions"
ACCOUNTS = "Day,Account name,Campaign,Cost,Conversions"


def question(*tables, **answers):
    with pytest.raises(Question) as raised:
        merged(*tables, **answers)
    return raised.value


@pytest.mark.parametrize(
    ("channel", "platform"),
    [
        ("google_ads", "Google"),
        ("AdWords", "Google"),
        ("Facebook Ads", "Meta"),
        ("bing_ads", "Microsoft"),
        ("Email", ""),
    ],
)
def test_a_channel_is_known_by_any_of_its_names(channel, platform):
    assert platform_of(channel) == platform


def test_case_spacing_and_the_spelling_of_an_account_id_never_tell_ads_apart():
    one = Ad("Café  promo", "facebook_ads", "Shoes", account_id="act_12")
    assert identity(one) == identity(Ad("CAFE\u0301 PROMO", "Meta", "shoes", account_id="12"))
    assert identity(Ad("7")) != identity(Ad("", ad_id="7"))


@pytest.mark.parametrize(
    "text",
    [
        table(SHEET, "Promo,100,5", "PROMO,50,1"),
        table(
            "Day,Ad set name,Ad name,Amount spent (EUR),Purchases", "Broad,Promo,100,5", "Broad,PROMO,50,1"
        ),
    ],
)
def test_names_that_differ_in_case_are_one_ad_in_any_file(text):
    outcome = merged(text)
    assert (len(outcome.results.ads), spend(outcome)) == (1, 150)


def test_two_ads_that_were_once_kept_apart_by_case_are_not_counted_beside_their_sum():
    day = (Period.of_days(batch(table(SHEET, "A,1,1")).results.periods[0].start),)
    values = np.array([[np.nan, np.nan, 5, 100, np.nan], [np.nan, np.nan, 1, 50, np.nan]])
    stored = Results((Ad("Promo", id=1), Ad("PROMO", id=2)), day, np.arange(2), np.zeros(2, int), values)
    again = [batch(table(SHEET, "Promo,100,5", "PROMO,50,1"))]
    with pytest.raises(Question, match="count twice"):
        merge_batches(stored, again)
    assert spend(merge_batches(stored, again, MergeAnswers(Overlap.REPLACE))) == 150


@pytest.mark.parametrize("order", [1, -1])
def test_a_name_that_turns_up_on_a_channel_with_other_figures_is_a_question(order):
    tables = [table(SHEET, "Brand,100,5"), table(GOOGLE, "Brand,EUR,30,900,40,1")][::order]
    assert question(*tables).field == "identity"
    assert spend(merged(*tables, identity=Identity.DIFFERENT)) == 130
    assert spend(merged(*tables, identity=Identity.SAME)) == (30 if order == 1 else 100)


def test_a_name_that_turns_up_on_a_channel_with_the_same_figures_is_the_same_ad():
    outcome = merged(table(SHEET, "Brand,30,1"), table(GOOGLE, "Brand,EUR,30,900,40,1", days=(1, 2)))
    assert ([ad.channel for ad in outcome.results.ads], spend(outcome)) == (["Google"], 60)


def test_ads_that_were_declared_different_are_not_asked_about_again():
    first = merged(
        table(SHEET, "Brand,100,5"), table(GOOGLE, "Brand,EUR,30,900,40,1"), identity=Identity.DIFFERENT
    )
    later = [
        batch(table(SHEET, "Brand,90,4", days=[2])),
        batch(table(GOOGLE, "Brand,EUR,20,800,30,1", days=[2])),
    ]
    assert spend(merge_batches(first.results, later)) == 240


def test_accounts_with_the_same_names_never_touch():
    outcome = merged(table(ACCOUNTS, "UK,Brand,800,40"), table(ACCOUNTS, "US,Brand,50,3"))
    assert totals(outcome.results) == {"conversions": 43, "spend": 850}
    assert [(ad.account, ad.name) for ad in outcome.results.ads] == [("UK", "Brand"), ("US", "Brand")]
    assert [account.name for account in outcome.new_accounts] == ["US"]


def test_an_account_does_not_take_over_results_whose_account_was_never_said():
    assert (
        question(
            table("Day,Campaign,Cost,Conversions", "Brand,800,40"), table(ACCOUNTS, "US,Brand,50,3")
        ).field
        == "identity"
    )


def test_nameless_accounts_are_told_apart_by_their_currency():
    tables = table(GOOGLE, "Brand,GBP,100,900,40,5"), table(GOOGLE, "Brand,USD,400,3000,90,9")
    rates = {"GBP": 1.2, "USD": 0.5}
    assert question(*tables, rates=rates).field == "identity"
    both = merged(*tables, rates=rates, identity=Identity.DIFFERENT)
    assert spend(both) == 320
    assert not merge_batches(both.results, [batch(text) for text in tables], currency="EUR").changes_anything


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        (SHEET, "Video,50,3", "Video2,50,3"),
        (RICH, "Video,4000,80,50,3", "Video2,4011,80,50,3"),
        (RICH, "Video,4000,80,50,3", "Video2,4011,81,50,4"),
        ("date,campaign,ad,spend,conversions", "Spring,Video,50,3", "Summer,Video,50,3"),
    ],
)
def test_a_rename_without_ids_is_a_question_and_never_a_sum(header, old, new):
    tables = table(header, old, days=(1, 2)), table(header, new, days=(1, 2, 3))
    assert question(*tables).field == "identity"
    same = merged(*tables, identity=Identity.SAME)
    assert (spend(same), len(same.results.ads)) == (150, 1)
    assert spend(merged(*tables, identity=Identity.DIFFERENT)) == 250


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        (SHEET, ["Video,50,3"], ["Video2,50,4"]),
        (RICH, ["Video,1000,20,50,3"], ["Video2,1004,20,50.2,4"]),
        (SHEET, ["Video,50,3", "X,20,1"], ["Video2,50.2,4", "X,20,1"]),
    ],
)
def test_a_rename_is_noticed_although_every_day_was_restated(header, old, new):
    assert question(table(header, *old, days=(1, 2)), table(header, *new, days=(1, 2, 3))).field == "identity"


def test_one_day_is_enough_to_ask_if_its_figures_are_unlikely_to_recur():
    assert (
        question(table(RICH, "Old,5123,37,40.17,3"), table(RICH, "New,5123,37,40.17,4")).field == "identity"
    )
    assert spend(merged(table(SHEET, "A,100,5"), table(SHEET, "B,100,5"))) == 200


def test_a_rename_is_noticed_although_the_last_stored_day_was_unfinished():
    old = table(SHEET, "Video,50,3", days=(1, 2)) + "\n2026-03-03,Video,21,1"
    assert question(old, table(SHEET, "Video2,50,3", days=(1, 2, 3))).field == "identity"


@pytest.mark.parametrize("equal_day", ["118,50", "1187,50.25"])
def test_equal_figures_on_one_of_several_days_are_a_coincidence(equal_day):
    header = "date,ad,clicks,spend,conversions"
    blue = f"{header}\n2026-03-02,Blue,120,50,9\n2026-03-03,Blue,{equal_day},9"
    red = f"{header}\n2026-03-02,Red,101,50,2\n2026-03-03,Red,{equal_day},2"
    outcome = merged(blue, red)
    assert (names(outcome.results), totals(outcome.results)["conversions"]) == (["Blue", "Red"], 22)


def test_ads_that_are_only_near_each_other_are_different_ads():
    days = range(1, 29)
    assert (
        spend(merged(table(RICH, "A,4000,80,50,3", days=days), table(RICH, "B,4030,81,51,3", days=days)))
        == 28 * 101
    )


def test_a_new_name_that_later_brings_the_old_names_days_is_a_question():
    tables = [
        table(SHEET, f"{name},50,3", days=days)
        for name, days in (("Old", (1, 2)), ("New", [3]), ("New", (1, 2, 3)))
    ]
    assert question(*tables).field == "overlap"
    assert spend(merged(*tables, overlap=Overlap.REPLACE)) == 150


def test_one_equal_day_of_two_ads_that_are_both_known_is_a_coincidence():
    earlier = table(RICH, "A,900,9,20,1", "B,7000,70,80,5")
    later = (table(RICH, f"{name},5123,37,40.17,3", days=[2]) for name in "AB")
    assert spend(merged(earlier, *later)) == 180.34


def test_many_renamed_ads_are_each_found_again():
    rng = np.random.default_rng(1)
    figures = [
        f"{rng.integers(900, 9000)},{rng.integers(10, 90)},{rng.uniform(10, 90):.2f},2" for _ in range(300)
    ]
    old, new = ([f"{prefix} {at},{each}" for at, each in enumerate(figures)] for prefix in ("Old", "New"))
    outcome = merged(
        table(RICH, *old, days=(1, 2)), table(RICH, *new[::-1], days=(2, 3)), identity=Identity.SAME
    )
    assert outcome.renames == tuple((f"Old {at}", f"New {at}") for at in range(300))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "ads",
    [
        table(SHEET, "A,60,3", "B,40,2"),
        table("date,channel,ad,spend,conversions", "facebook,A,60,3", "facebook,B,25,2"),
        table("Day,Ad set name,Ad name,Amount spent (EUR),Purchases", "Broad,A,60,3"),
    ],
    ids=["by its figures", "by its channel", "by its name"],
)
def test_an_ad_set_over_its_ads_is_a_question(ads, order):
    tables = [ads, table(META, "Broad,21,100,5")][::order]
    assert set(question(*tables).choices) == {"replace", "keep", "both"}
    assert spend(merged(*tables, overlap=Overlap.REPLACE if order == 1 else Overlap.KEEP)) == 100


def test_an_ad_set_that_is_already_known_cannot_reach_back_over_its_ads():
    ads = table("Day,Ad set name,Ad name,Amount spent (EUR),Purchases", "Broad,A,60,3")
    assert (
        question(ads, table(META, "Broad,21,90,5", days=[2]), table(META, "Broad,21,90,5", days=(1, 2))).field
        == "overlap"
    )


def test_a_sheet_of_other_spend_is_simply_added_to_a_platforms():
    assert spend(merged(table(SHEET, "Flyers,60,3", "Radio,25,2"), table(META, "Broad,21,100,5"))) == 185


def test_ads_that_a_file_leaves_out_follow_their_parent_to_its_account_and_new_name():
    header = "Day,Campaign ID,Campaign,Ad group,Cost,Conversions"
    later = table(header.replace("Day,", "Day,Account name,"), "UK,9,Shoes 2026,Boots,10,1", days=[2])
    outcome = merged(table(header, "9,Shoes,Boots,10,1", "9,Shoes,Sandals,20,1"), later)
    assert {(ad.account, ad.campaign) for ad in outcome.results.ads} == {("UK", "Shoes 2026")}


def test_the_work_of_matching_grows_with_the_number_of_ads_and_not_its_square(monkeypatch):
    calls, facts = [], matching._facts
    monkeypatch.setattr(matching, "_facts", lambda ad: calls.append(ad) or facts(ad))
    stored = tuple(Ad("Video", "Meta", "Shoes", f"Set {at}", id=at + 1) for at in range(500))
    incoming = tuple(Ad("Video", "Meta", "", f"Set {at}") for at in range(250, 750))
    outcome = merge_batches(Results.empty(stored), [Batch(Results.empty(incoming))])
    assert outcome.new_ads == 250
    assert len(calls) < 10 * 500
