"""Ad accounts, their currencies, and the budgets that exports show."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.features.ads.service import merge_ads, remove_ad, update_ad
from app.features.campaigns.service import create_campaign, undo, update_campaign
from app.ingest.accounts import RateQuestion
from app.ingest.holders import overlaid
from app.records.ads import Budget, BudgetKind, Delivery, Level, accounts_of, holders_of
from app.records.errors import Question, Refusal
from app.records.settings import Bound, Goal, Limit, Settings
from app.store.campaigns import find_change
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.campaigns import AUTHOR, ad_ids
from tests.ingest.tables import GOOGLE, META, SHEET, import_into, merged, spend, table
from tests.readers.reading import totals

BUDGETS = f"{GOOGLE},Budget,Campaign status"
AD_SETS = "Day,Campaign name,Ad set name,Amount spent (EUR),Purchases"


@pytest.fixture
def empty(team):
    return create_campaign(
        team.id, AUTHOR, "Shop", Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(200), currency="EUR")
    )


def undo_number(campaign, number):
    undo(campaign, AUTHOR, find_change(campaign, number))


def state(campaign):
    stored = load_results(campaign)
    return stored.ads, set(stored.accounts), set(stored.holders), totals(stored), campaign.settings


def amounts(results):
    return {holder.place.name: [each.amount for each in holder.budgets] for holder in results.holders}


runs = st.lists(st.tuples(st.integers(1, 12), st.integers(0, 4), st.integers(1, 2)), max_size=8)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(runs)
def test_each_day_has_the_last_amount_given_for_it_in_the_fewest_runs(given_runs):
    budgets = overlaid(
        (), [Budget(first, first + more, Decimal(amount)) for first, more, amount in given_runs]
    )
    expected = {day: amount for first, more, amount in given_runs for day in range(first, first + more + 1)}
    days = [(day, each.amount) for each in budgets for day in range(each.first, each.last + 1)]
    assert days == sorted(expected.items())
    assert len(budgets) == sum(expected.get(day - 1) != amount for day, amount in expected.items())


def test_a_rate_is_asked_once_and_budgets_stay_in_the_accounts_currency(empty):
    with pytest.raises(RateQuestion):
        import_into(empty, table(BUDGETS, "Brand,USD,400,900,40,5,420,Enabled"))
    import_into(empty, table(BUDGETS, "Brand,USD,400,900,40,5,420,Enabled"), rates={"USD": 0.5})
    merge, _ = import_into(empty, table(BUDGETS, "Brand,USD,300,900,40,5,450,Enabled", days=[2]))
    stored = load_results(empty)
    [account] = accounts_of(stored.ads, stored.accounts)
    assert (totals(stored)["spend"], account.currency, account.rate) == (350, "USD", Decimal("0.5"))
    assert amounts(stored) == {"Brand": [420, 450]}
    assert [(change.before, change.after) for change in merge.budget_changes] == [(420, 450)]
    assert merge.side_effects == ["Amounts are converted at 1 USD = 0.5 EUR."]


def test_a_report_that_names_its_account_and_no_currency_is_in_the_accounts():
    with_code, without = (
        "Day,Account name,Campaign,Currency code,Cost,Conversions",
        "Day,Account name,Campaign,Cost,Conversions",
    )
    outcome = merged(
        table(with_code, "US,Brand,USD,100,5"), table(without, "US,Brand,100,5", days=[2]), rates={"USD": 0.5}
    )
    assert spend(outcome) == 100


def test_a_converted_report_does_not_change_its_accounts_currency():
    header = "Day,Account name,Campaign,Cost ({}),Conversions"
    tables = (
        table(header.format("USD"), "US,Brand,100,5"),
        table(header.format("EUR"), "US,Brand,50,5", days=[2]),
    )
    assert [account.currency for account in merged(*tables, rates={"USD": 0.5}).results.accounts] == ["USD"]


def test_ads_in_the_campaigns_currency_do_not_fall_into_a_foreign_account_of_their_channel():
    tables = table(GOOGLE, "Home,EUR,100,900,40,5"), table(GOOGLE, "Abroad,USD,400,2000,70,5")
    results = merged(*tables, rates={"USD": 0.5}).results
    assert [account and account.rate for account in accounts_of(results.ads, results.accounts)] == [
        None,
        Decimal("0.5"),
    ]


def test_an_account_keeps_its_ads_and_budgets_when_it_is_renamed():
    header = "Day,Account ID,Account name,Campaign,Cost,Conversions,Budget"
    old = table(header, "123-456-7890,Old,Brand,10,1,50", "123-456-7890,Old,Shoes,30,2,60")
    results = merged(old, table(header, "1234567890,New,Brand,20,1,50", days=[2])).results
    assert [ad.account for ad in results.ads] == ["New", "New"]
    assert [holder.amount for holder in holders_of(results.ads, results.holders)] == [50, 60]


def test_a_renamed_holder_keeps_its_history():
    header = f"{META},Ad set budget"
    results = merged(
        table(header, "Broad,21,100,5,110"), table(header, "Wide,21,100,5,120", days=[2])
    ).results
    assert amounts(results) == {"Wide": [110, 120]}


def test_an_older_report_fills_in_history_but_says_nothing_of_today():
    new, old = (
        table(BUDGETS, "Brand,EUR,9,90,4,1,60,Paused", days=[9]),
        table(BUDGETS, "Brand,EUR,40,900,40,5,50,Enabled"),
    )
    [holder] = merged(new, old).results.holders
    assert (holder.amount, holder.delivery, len(holder.budgets)) == (60, Delivery.PAUSED, 2)


def test_what_was_paused_and_spends_again_is_no_longer_held_to_be_paused():
    later = table(GOOGLE, "Brand,EUR,40,900,40,5", days=[9])
    results = merged(table(BUDGETS, "Brand,EUR,9,90,4,1,60,Paused"), later).results
    assert {each.delivery for each in (*results.ads, *results.holders)} == {Delivery.UNKNOWN}


def test_a_budget_that_moves_to_the_campaign_leaves_its_ad_sets_and_a_plain_report_does_not_bring_it_back():
    own = table(f"{AD_SETS},Ad set budget", "Shoes,Broad,100,5,110")
    pooled = table(
        f"{AD_SETS},Ad set budget,Campaign budget", "Shoes,Broad,100,5,Using campaign budget,300", days=[2]
    )
    results = merged(own, pooled, table(AD_SETS, "Shoes,Broad,100,5", days=[3])).results
    assert [(holder.level, holder.amount) for holder in results.holders] == [(Level.CAMPAIGN, 300)]


def test_a_lifetime_budget_does_not_continue_a_daily_ones_history():
    header = f"{META},Ad set budget,Ad set budget type"
    tables = (
        table(header, "Broad,21,100,5,110,Daily"),
        table(header, "Broad,21,100,5,3000,Lifetime", days=[2]),
    )
    [holder] = merged(*tables).results.holders
    assert (holder.kind, len(holder.budgets), holder.amount) == (BudgetKind.LIFETIME, 1, 3000)


def test_the_same_files_again_leave_no_trace(empty):
    tables = table(BUDGETS, "Brand,USD,400,900,40,5,420,Enabled"), table(META, "Broad,21,100,5")
    first = import_into(empty, *tables, rates={"USD": 0.5})
    assert (first.change, first.merge.added) == (2, 2)
    assert import_into(empty, *tables).change is None
    assert empty.version == 2


def test_undoing_retraces_accounts_rates_budgets_and_names(empty):
    header = "Day,Campaign ID,Campaign,Currency code,Cost,Conversions,Budget,Campaign status"
    steps = [
        (table(header, "9,Brand,USD,400,5,420,Enabled"), {"USD": 0.5}),
        (table(header, "9,Brand,USD,400,5,420,Enabled", days=[2]), {}),
        (
            table(header, "9,Marke,USD,300,5,450,Paused", "8,New,USD,5,0,10,Enabled", days=(2, 3)),
            {"USD": 0.6},
        ),
    ]
    states = [(state(empty), import_into(empty, text, rates=rates).change) for text, rates in steps]
    for before, number in reversed(states):
        undo_number(empty, number)
        assert state(empty) == before


def test_undoing_an_import_leaves_the_budgets_of_a_later_one(empty):
    first = import_into(empty, table(BUDGETS, "Brand,EUR,40,900,40,5,50,Enabled")).change
    import_into(empty, table(BUDGETS, "Brand,EUR,40,900,40,5,60,Enabled", days=[2]))
    undo_number(empty, first)
    assert amounts(load_results(empty)) == {"Brand": [60]}


def test_undoing_an_import_gives_back_the_currency_that_it_brought(team):
    campaign = create_campaign(
        team.id, AUTHOR, "Test", Settings(Goal.CLICKS_PER_IMPRESSION, Decimal(900), currency="EUR")
    )
    number = import_into(campaign, table("date,ad,impressions,clicks,spend (GBP)", "A,900,40,100")).change
    assert campaign.settings.currency == "GBP"
    undo_number(campaign, number)
    assert campaign.settings.currency == "EUR"


def test_a_holder_follows_an_edited_ad_and_goes_with_its_last_one(empty):
    import_into(empty, table(f"{SHEET},budget", "A,100,5,110", "B,40,2,50"))
    update_ad(empty, AUTHOR, ad_ids(empty)["A"], {"name": "Renamed"})
    remove_ad(empty, AUTHOR, ad_ids(empty)["B"])
    assert amounts(load_results(empty)) == {"Renamed": [110]}


def test_a_merge_keeps_the_platforms_latest_name_and_both_budgets_and_can_be_undone(empty):
    import_into(empty, table(BUDGETS, "Old,EUR,40,900,40,5,50,Enabled"))
    import_into(empty, table(BUDGETS, "New,EUR,55,800,30,4,60,Enabled", days=[2]))
    before, ids = state(empty), ad_ids(empty)
    merge_ads(empty, AUTHOR, ids["Old"], ids["New"])
    stored = load_results(empty)
    assert ([(ad.id, ad.campaign) for ad in stored.ads], amounts(stored)) == (
        [(ids["Old"], "New")],
        {"New": [50, 60]},
    )
    undo_number(empty, empty.version)
    assert state(empty) == before


def test_a_new_currency_is_a_question_and_then_converts_all_but_the_accounts_budgets(empty):
    header = "Day,Account name,Campaign,Currency code,Cost,Conversions,Budget"
    imported = import_into(
        empty, table(header, "DE,Brand,EUR,100,5,110"), table(f"{SHEET},budget", "Flyers,20,1,25")
    ).change
    update_campaign(empty, AUTHOR, {"limits": (Limit(Level.AD, "", Bound.MIN, Decimal("10.50")),)})
    with pytest.raises(Question, match="How many JPY"):
        update_campaign(empty, AUTHOR, {"currency": "JPY"})
    update_campaign(empty, AUTHOR, {"currency": "JPY", "budget": Decimal(200), "rate": 160})
    stored = load_results(empty)
    assert (totals(stored)["spend"], empty.settings.budget, empty.settings.limits[0].value) == (
        19_200,
        32_000,
        1680,
    )
    assert [(account.currency, account.rate) for account in stored.accounts] == [("EUR", 160)]
    assert amounts(stored) == {"Brand": [110], "Flyers": [4000]}
    assert sum(row.now for row in latest_plan(empty).plan.rows) > 15_000
    with pytest.raises(Refusal, match="converted"):
        undo_number(empty, imported)


def test_a_rate_of_one_mends_a_wrong_label(empty):
    import_into(empty, table(SHEET, "A,100,5"))
    update_campaign(empty, AUTHOR, {"currency": "GBP", "rate": 1})
    assert (totals(load_results(empty))["spend"], empty.settings.budget) == (100, 200)


def test_a_goal_in_another_unit_needs_a_budget_in_that_unit(empty):
    with pytest.raises(Refusal, match=r"€200\.00 is in EUR.*impressions") as refused:
        update_campaign(empty, AUTHOR, {"goal": Goal.CLICKS_PER_IMPRESSION, "budget": Decimal(200)})
    assert refused.value.field == "budget"
    assert update_campaign(empty, AUTHOR, {"goal": Goal.CLICKS_PER_IMPRESSION, "budget": Decimal(10_000)})
    assert update_campaign(empty, AUTHOR, {"budget": Decimal(10_000)}) is None
