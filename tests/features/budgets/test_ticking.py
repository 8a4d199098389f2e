"""Saying what was applied, and the plans that follow."""

from decimal import Decimal

import pytest

from app.features.ads.service import Shared, add_ads, merge_ads, remove_ad, update_ad
from app.features.budgets.service import TypedBudget, mark_applied, set_budgets, tick
from app.features.campaigns.service import create_campaign, update_campaign
from app.features.results.service import delete_results
from app.records.ads import Ad, Level, Status
from app.records.plans import Label
from app.records.settings import Bound, Goal, Limit, Settings
from app.store.plans import latest_plan
from tests.campaigns import AUTHOR, ad_ids, day, enter
from tests.histories import by_name


@pytest.fixture
def typed(team):
    """Makes a campaign of ads A, B and so on, with three days at one spend and these conversions."""

    def typed(spend, *conversions):
        days = {chr(65 + at): (10_000, 100, won, spend) for at, won in enumerate(conversions)}
        settings = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(spend * len(days)), currency="EUR")
        campaign = create_campaign(team.id, AUTHOR, "Shop", settings, ads=list(map(Ad, days)))
        for number in range(3):
            enter(campaign, day(number), days)
        return campaign

    return typed


def applied(campaign):
    mark_applied(campaign, AUTHOR, stored := latest_plan(campaign))
    return by_name(stored.plan, "amount")


def limit(campaign, name, bound, amount):
    limits = (Limit(Level.AD, str(ad_ids(campaign)[name]), bound, Decimal(amount)),)
    update_campaign(campaign, AUTHOR, {"limits": limits})
    return latest_plan(campaign).plan


def test_a_pause_that_was_applied_is_not_ordered_again(typed):
    campaign = typed(50, 5, 5, 5, 5)
    update_ad(campaign, AUTHOR, ad_ids(campaign)["D"], {"status": Status.PAUSED})
    amounts = applied(campaign)
    enter(campaign, day(3), {name: (10_000, 100, 6, float(amounts[name])) for name in "ABC"})
    plan = latest_plan(campaign).plan
    assert (plan.changes, by_name(plan, "now")["D"]) == ([], 0)


def test_a_lock_below_what_was_applied_is_a_cut_from_that(typed):
    campaign = typed(50, 9, 6, 3, 1)
    was_set = applied(campaign)["A"]
    assert was_set > 58
    row = limit(campaign, "A", Bound.LOCK, 58).rows[0]
    assert (row.now, row.amount, row.label, row.holds) == (was_set, 58, Label.REDUCE, False)


def test_unticking_a_second_plan_goes_back_to_the_first_and_no_further(typed):
    campaign = typed(50, 9, 6, 3, 1)
    was_set = applied(campaign)["A"]
    key = limit(campaign, "A", Bound.LOCK, 58).rows[0].key
    for amount in (Decimal(58), None):
        tick(campaign, AUTHOR, latest_plan(campaign), {key: amount})
    assert limit(campaign, "A", Bound.LOCK, 57).rows[0].now == was_set


def test_unticking_after_days_were_deleted_keeps_the_later_ticks(typed):
    campaign = typed(50, 9, 6, 3, 1)
    key = str(ad_ids(campaign)["A"])
    for number, amount in ((3, 65), (4, 110)):
        tick(campaign, AUTHOR, latest_plan(campaign), {key: Decimal(amount)})
        enter(campaign, day(number), {"A": (10_000, 100, 9, amount), "B": (10_000, 100, 6, 50)})
    for number in (4, 3):
        delete_results(campaign, AUTHOR, day(number))
    limit(campaign, "A", Bound.LOCK, 80)
    for amount in (Decimal(80), None):
        tick(campaign, AUTHOR, latest_plan(campaign), {key: amount})
    assert limit(campaign, "A", Bound.LOCK, 81).rows[0].now == 110


@pytest.mark.parametrize(
    "then",
    [
        lambda campaign: enter(campaign, day(2), {"D": (10_000, 100, 9, 50)}),
        lambda campaign: add_ads(campaign, AUTHOR, [Ad("E")]),
        lambda campaign: update_campaign(campaign, AUTHOR, {"budget": Decimal(260)}),
    ],
)
def test_every_later_plan_for_the_day_shows_its_changes_from_what_was_applied(typed, then):
    campaign = typed(50, 9, 6, 3, 1)
    amounts = applied(campaign)
    then(campaign)
    assert amounts.items() <= by_name(latest_plan(campaign).plan, "now").items()


@pytest.mark.parametrize(("name", "bound", "amount"), [("A", Bound.LOCK, 520), ("B", Bound.MAX, 480)])
def test_a_small_change_that_a_limit_needs_is_a_change(typed, name, bound, amount):
    plan = limit(typed(500, 50, 50, 50, 50), name, bound, amount)
    assert {row.name: row.amount for row in plan.changes}[name] == amount


def test_a_small_cut_of_the_budget_is_a_change(typed):
    update_campaign(campaign := typed(500, 50, 50, 50, 50), AUTHOR, {"budget": Decimal(1910)})
    assert sum(row.change for row in latest_plan(campaign).plan.changes) == -90


def test_a_difference_too_small_to_ask_for_is_not_asked_for_after_applying(typed):
    update_campaign(campaign := typed(500, 50, 50, 50, 50), AUTHOR, {"budget": Decimal(1980)})
    applied(campaign)
    update_campaign(campaign, AUTHOR, {"name": "Renamed"})
    assert latest_plan(campaign).plan.changes == []


def test_other_rows_with_the_same_amounts_are_not_applied(typed):
    applied(campaign := typed(100, 5, 5, 5))
    remove_ad(campaign, AUTHOR, ad_ids(campaign)["C"])
    add_ads(campaign, AUTHOR, [Ad("D")])
    stored = latest_plan(campaign)
    assert (stored.applied_at, "D" in [row.name for row in stored.plan.changes]) == (None, True)


@pytest.mark.parametrize(
    ("way", "amounts", "now"),
    [
        ("ticked", {"B": 45, "C": 40}, 85),
        ("typed", {"B": 45, "C": 40}, 85),
        ("both", {"B": 45, "C": 40}, 85),
        ("typed", {"B": 45}, 100),
        ("typed", {"C": 45}, 100),
    ],
)
def test_two_ads_that_are_added_up_have_the_sum_of_their_amounts_if_both_are_known(typed, way, amounts, now):
    campaign = typed(50, 5, 5, 5, 5)
    ids = ad_ids(campaign)
    amounts = {ids[name]: Decimal(amount) for name, amount in amounts.items()}
    if way != "typed":
        tick(campaign, AUTHOR, latest_plan(campaign), {str(ad): amount for ad, amount in amounts.items()})
    if way != "ticked":
        some = list(amounts.items())[: 1 if way == "both" else None]
        set_budgets(campaign, AUTHOR, [TypedBudget(ad, amount=amount) for ad, amount in some])
    merge_ads(campaign, AUTHOR, ids["B"], ids["C"], Shared.ADD)
    assert by_name(latest_plan(campaign).plan, "now")["B"] == now


def test_an_ad_that_is_merged_into_its_earlier_name_keeps_its_amount(typed):
    campaign = typed(100, 9, 3)
    add_ads(campaign, AUTHOR, [Ad("New")])
    enter(campaign, day(3), {"New": (10_000, 100, 9, 100), "B": (10_000, 100, 3, 100)})
    ids = ad_ids(campaign)
    mark_applied(
        campaign,
        AUTHOR,
        latest_plan(campaign),
        amounts={str(ids["New"]): Decimal(123), str(ids["A"]): Decimal(0)},
    )
    merge_ads(campaign, AUTHOR, ids["A"], ids["New"])
    assert by_name(latest_plan(campaign).plan, "now")["A"] == 123


def test_rows_are_ticked_one_by_one_through_the_api_and_show_among_the_budgets(typed, writing_key):
    campaign = typed(50, 9, 6, 3, 1)
    stored, address = latest_plan(campaign), f"campaigns/{campaign.id}"
    first, *others = stored.plan.changes

    def patch(**body):
        return writing_key.patch(f"{address}/plans/{stored.id}", json=body).json

    assert patch(done=[first.key])["applied_at"] is None
    known = {
        each["ads"][0]: each for each in writing_key.get(f"{address}/budgets").json["items"] if each["amount"]
    }
    assert [(ad, Decimal(each["amount"]), each["history"][0]["origin"]) for ad, each in known.items()] == [
        (first.ad.id, first.amount, "ticked")
    ]
    assert patch(done=[row.key for row in others])["applied_at"]
    assert patch(not_done=[first.key])["applied_at"] is None
    assert "no row" in str(patch(done=["nonsense"]))


def test_marking_a_plan_that_is_out_of_date_says_so_and_plans_from_it(typed, owner):
    campaign = typed(50, 9, 6, 3, 1)
    old = latest_plan(campaign)
    update_campaign(campaign, AUTHOR, {"budget": Decimal(300)})
    page = owner.post(f"/campaigns/{campaign.id}/plans/{old.id}/applied", follow_redirects=True).text
    assert "a newer plan had been made" in page
    assert by_name(latest_plan(campaign).plan, "now") == by_name(old.plan, "amount")
