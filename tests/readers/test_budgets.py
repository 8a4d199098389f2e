from datetime import date
from decimal import Decimal

import pytest

from app.records.ads import AdAccount, Bidding, BidStrategy, Budget, BudgetKind, Delivery, Level, holders_of
from tests.readers.reading import read_text, sample, totals

D1, D2, D3 = (date(2026, 3, day).toordinal() for day in (1, 2, 3))
META = "Day,Campaign name,Ad set name,Ad name,Amount spent (EUR),Purchases,Ad set budget,Ad set budget type\n"
GOOGLE = "Day,Campaign,Currency code,Cost,Impr.,Clicks,Conversions"


def holders(text):
    return [(each.level, each.place.name, each.kind, each.amount) for each in read_text(text).results.holders]


@pytest.mark.parametrize("words", ["Using campaign budget", "キャンペーンの予算を使用中"])
def test_each_ad_is_held_by_its_ad_set_or_its_campaign(words):
    text = (
        f"{META}2026-03-01,Sale,Broad,A,40,2,50,Daily\n2026-03-01,Sale,Narrow,B,20,1,900,Lifetime\n"
        f"2026-03-01,Brand,Fans,C,30,1,{words},0\n2026-03-01,Brand,Buyers,D,10,1,{words},0"
    )
    assert holders(text) == [
        (Level.GROUP, "Broad", BudgetKind.DAILY, 50),
        (Level.GROUP, "Narrow", BudgetKind.LIFETIME, 900),
        (Level.CAMPAIGN, "Brand", BudgetKind.UNKNOWN, None),
    ]
    results = read_text(text).results
    above = holders_of(results.ads, results.holders)
    assert [each.place.name for each in above] == ["Broad", "Narrow", "Brand", "Brand"]


def test_metas_report_on_campaigns_has_their_budgets_under_the_ad_sets_header():
    text = "Campaign name,Amount spent (EUR),Purchases,Ad set budget,Ad set budget type\nSale,40,2,50,Daily"
    assert holders(text) == [(Level.CAMPAIGN, "Sale", BudgetKind.DAILY, 50)]


@pytest.mark.parametrize(
    ("level", "words"), [("Ad set", "Using campaign budget"), ("Campaign", "Using ad set budget")]
)
def test_a_budget_may_be_set_on_something_that_the_file_does_not_name(level, words):
    [holder] = holders(f"{level} name,Amount spent (EUR),Purchases,Ad set budget\nBroad,40,2,{words}")
    assert holder[1:] == ("Broad", BudgetKind.ELSEWHERE, None)


def test_a_platforms_export_has_holders_without_amounts_but_a_sheet_has_none():
    assert holders(f"{GOOGLE}\n2026-03-01,Brand,EUR,30,900,40,1") == [
        (Level.CAMPAIGN, "Brand", BudgetKind.UNKNOWN, None)
    ]
    assert holders("date,campaign,ad,spend,conversions\n2026-03-01,Brand,A,30,1") == []


def test_one_budget_on_every_row_is_todays():
    text = f"{GOOGLE},Budget\n2026-03-01,Brand,EUR,30,900,40,1,50.00\n2026-03-02,Brand,EUR,35,900,40,1,50.00"
    assert read_text(text).results.holders[0].budgets == (Budget(D2, D2, Decimal(50)),)


def test_budgets_that_change_are_history():
    rows = [f"2026-03-0{day},A,30,1,{50 + 10 * (day > 2)}\n2026-03-0{day},B,9,1,10" for day in (1, 2, 3)]
    first, second = read_text("\n".join(["date,ad,spend,conversions,budget", *rows])).results.holders
    assert (first.level, first.budgets) == (Level.AD, (Budget(D1, D2, 50), Budget(D3, D3, 60)))
    assert second.budgets == (Budget(D1, D3, 10),)


def test_a_sheets_budget_that_ads_share_is_their_campaigns():
    text = "campaign,ad,spend,leads,budget\nX,A,20,1,50\nX,B,25,1,50\nY,C,60,1,80"
    assert [each[:2] for each in holders(text)] == [(Level.CAMPAIGN, "X"), (Level.CAMPAIGN, "Y")]


@pytest.mark.parametrize(
    "text",
    [
        "date,adset_name,spend,leads,daily_budget\n2026-03-01,Broad,48.2,3,5000",
        "date_start,date_stop,adset_name,spend,leads,daily_budget\n2026-03-01,2026-03-14,Broad,688.2,3,5000",
        "date,adset_name,spend,leads,daily_budget\n2026-03-01,Broad,48.2,3,50",
    ],
)
def test_the_budgets_of_metas_api_are_in_cents_where_the_spend_shows_it(text):
    assert read_text(text).results.holders[0].budgets[-1].amount == 50


@pytest.mark.parametrize("budget", [350, 750, 5000])
def test_a_sheets_budget_for_a_week_or_a_month_is_not_taken_for_a_days(budget):
    reading = read_text(f"date,campaign,spend,leads,budget\n2026-03-01,Broad,48.2,3,{budget}")
    assert not reading.results.holders
    assert "“budget” is not read" in reading.notes[0]


def test_googles_status_shared_budget_and_lost_share_are_read():
    header = f"{GOOGLE},Campaign status,Budget,Budget name,Budget type,Search lost IS (budget)"
    rows = [
        "Brand,EUR,30,900,40,1,Paused,50, --,Daily,12.5%",
        "Sale,EUR,30,900,40,1,Enabled,90,Pool,Daily,> 90%",
    ]
    brand, sale = read_text("\n2026-03-01,".join([header, *rows])).results.holders
    assert (brand.delivery, brand.kind, brand.lost_shares) == ("paused", "daily", ((D1, 0.125),))
    assert (sale.delivery, sale.kind, sale.lost_shares) == ("active", "shared", ((D1, 0.9),))
    assert (brand.budget_name, sale.budget_name) == ("", "Pool")


@pytest.mark.parametrize(
    ("text", "delivery"),
    [
        ("active", Delivery.ACTIVE),
        ("inactive", Delivery.PAUSED),
        ("not_delivering", Delivery.PAUSED),
        ("recently_completed", Delivery.ENDED),
        ("Eligible (Limited)", Delivery.ACTIVE),
        ("BudgetPaused", Delivery.ACTIVE),
        ("Ativada", Delivery.ACTIVE),
        ("Desativado", Delivery.PAUSED),
        ("有効", Delivery.ACTIVE),
        ("0", Delivery.UNKNOWN),
    ],
)
def test_an_ads_delivery_is_that_of_its_latest_row(text, delivery):
    table = f"Day,Ad name,Ad delivery,Purchases\n2026-03-02,A,{text},1\n2026-03-01,A,active,1"
    assert read_text(table).results.ads[0].delivery is delivery


def test_an_ad_does_not_run_under_a_paused_campaign():
    text = "Ad group,Ad group status,Campaign,Campaign status,Impr.,Clicks,Cost\nA,Enabled,X,Paused,90,4,2"
    assert read_text(text).results.ads[0].delivery is Delivery.PAUSED


def test_the_account_is_read_with_its_currency():
    reading = read_text(
        "TimePeriod,AccountId,CampaignName,CurrencyCode,Spend,Conversions\n2026-03-01,777,Brand,GBP,9,5"
    )
    assert reading.habits.platform == "Microsoft"
    assert reading.results.accounts == (AdAccount("Microsoft", "777", currency="GBP"),)


def test_googles_customer_is_an_account():
    text = "Day,Customer ID,Campaign,Cost,Conversions\n2026-03-01,123-456-7890,Brand,9,5"
    assert read_text(text).results.ads[0].account_id == "123-456-7890"


def test_a_translated_export_has_its_budgets_and_objectives():
    holder = read_text(sample("google_pt_campaign.csv")).results.holders[0]
    assert (holder.amount, holder.kind, holder.delivery) == (520, BudgetKind.DAILY, Delivery.ACTIVE)
    results = read_text(sample("meta_fr_daily.csv")).results
    assert {ad.objective for ad in results.ads} == {"purchases"}
    assert "spend" in totals(results)


@pytest.mark.parametrize(
    ("cells", "bidding"),
    [
        ("Target CPA,40.00, --", Bidding(BidStrategy.TARGET_CPA, Decimal(40))),
        ("Maximize conversion value, --,450%", Bidding(BidStrategy.TARGET_ROAS, Decimal("4.5"))),
        ("Maximize conversions, --, --", Bidding(BidStrategy.MAXIMISE)),
        ("Manual CPC, --, --", Bidding(BidStrategy.MANUAL)),
        (" --, --, --", None),
    ],
)
def test_the_bid_strategy_is_read_with_its_target(cells, bidding):
    text = f"{GOOGLE},Bid strategy type,Target CPA,Target ROAS\n2026-03-01,Brand,EUR,30,900,40,1,{cells}"
    assert read_text(text).results.holders[0].bidding == bidding


def test_an_ad_sets_last_day_is_read():
    rows = (
        "2026-03-01,Sale,Broad,A,40,2,900,Lifetime,2026-03-03\n2026-03-01,Sale,Narrow,B,20,1,50,Daily,Ongoing"
    )
    assert [each.ends_on for each in read_text(f"{META[:-1]},Ends\n{rows}").results.holders] == [D3, None]
