"""Layouts whose reading is plain although no list has their headers, and their doubtful neighbours."""

import pytest

from app.readers import read
from app.records.errors import Question
from tests.readers.reading import names, periods, question_of, read_text, refusal_of, totals

META = "Ad name,Amount spent (USD),Result type,Results"


def read_totals(text):
    return totals(read_text(text).results)


@pytest.mark.parametrize("header", ["Conversions_4471_LSC", "Qualified demo leads", "Onaylanan sipariş"])
def test_the_only_count_whose_header_speaks_of_conversions_holds_them(header):
    reading = read_text(f"Ad,Clicks,{header}\nKite,40,3\nSail,25,1")
    assert totals(reading.results) == {"clicks": 65, "conversions": 4}
    assert f"“{header}” as conversions" in reading.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "Ad,Clicks,Demo leads,Phone-in orders,Shop orders\nKite,40,3,1,2",
        "Ad,Clicks,Demo leads\nKite,40,3.7",
        "Ad,Clicks,Demo leads\nKite,40,90",
    ],
)
def test_such_a_header_is_a_question_beside_a_rival_or_over_other_figures(text):
    assert "Demo leads=conversions" in question_of(text).choices


@pytest.mark.parametrize(
    ("header", "metric"),
    [
        ("Complete payment value", "revenue"),
        ("Valor de conversão de leads (BRL)", "revenue"),
        ("conversion_amount", "revenue"),
        ("Purchases - sale amount", "revenue"),
        ("Gesamtumsatz in 14 Tagen", "revenue"),
        ("14 Tage, Bestellungen gesamt", "conversions"),
        ("Расход без НДС, RUB", "spend"),
        ("Action Leads", "conversions"),
    ],
)
def test_a_header_is_understood_from_its_parts(header, metric):
    assert read_totals(f'Ad,Clicks,"{header}"\nKite,40,12') == {"clicks": 40, metric: 12}


def test_a_week_of_attribution_is_preferred_to_a_day():
    text = "campaignName,clicks,purchases1d,purchases7d,sales1d,sales7d\nKite,40,1,3,20.5,61.5"
    assert read_totals(text) == {"clicks": 40, "conversions": 3, "revenue": 61.5}


def _with_unknown(figures):
    rows = (f"Ad {n},{900 + n},{40 + n},{n + 1},1{n}.5,{each}" for n, each in enumerate(figures))
    return "Ad,Impressions,Clicks,Conversions,Spend,Zork\n" + "\n".join(rows)


def test_an_unknown_column_may_be_revenue_only_if_it_rises_with_the_conversions():
    assert "revenue" not in read_totals(_with_unknown([21.5, 19.2, 24.1, 17.3, 22.8, 18.4]))
    assert "Zork=revenue" in question_of(_with_unknown([21.5, 39.2, 64.1, 77.3, 92.8, 128.4])).choices


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ad,Clicks,Leads,Sales\nKite,500,40,6", {"clicks": 500, "conversions": 40}),
        ("Ad,Clicks,Orders,Sales\nKite,500,4,120", {"clicks": 500, "conversions": 4, "revenue": 120}),
        ("Ad,Clicks,Sales\nKite,500,360", {"clicks": 500, "revenue": 360}),
        ("Ad,Clicks,Sales\nKite,500,36", {"clicks": 500, "conversions": 36}),
        ("Ad,Clicks,Conversion\nKite,500,4.5%", {"clicks": 500}),
        ("Ad,Clicks,Conversion,Orders\nKite,500,0.046,23", {"clicks": 500, "conversions": 23}),
        ("Ad name,Amount spent (USD),Link clicks,Views\nKite,9,50,1200", {"clicks": 50, "spend": 9}),
    ],
)
def test_the_figures_settle_a_header_with_two_senses(text, expected):
    assert read_totals(text) == expected


def test_conversions_that_never_reach_one_are_a_question():
    assert "Conversion=conversions" in question_of("Ad,Visitors,Conversion\nKite,500,0.046").choices


def test_a_stray_purchase_does_not_displace_the_leads_that_the_ads_aim_for():
    assert read_totals(f"{META},Purchases\nKite,9,Leads,41,1\nSail,8,Leads,22,")["conversions"] == 63
    assert read_totals(f"{META},Purchases\nKite,9,Adds to cart,41,1")["conversions"] == 1


def test_leads_from_a_form_and_from_a_site_are_one_kind():
    assert read_totals(f"{META}\nKite,9,Leads (form),4\nSail,8,Website leads,2")["conversions"] == 6
    assert question_of(f"{META}\nKite,9,Leads (form),4\nSail,8,Link clicks,20").field == "result_types"


@pytest.mark.parametrize(
    ("text", "metric"),
    [
        ("user_id,group,clicked\n1,A,1\n2,A,0\n3,A,0\n4,B,0\n5,B,0\n6,B,1", "clicks"),
        ("id,variant,conversion\n1,A,1\n2,A,0\n3,A,0\n4,B,0\n5,B,0\n6,B,1", "conversions"),
        (
            "User ID,Group,Page views,Time spent,Is converted\n"
            "11,A,3,424,Yes\n25,A,9,342,No\n37,A,2,396,No\n41,B,4,318,No\n53,B,1,90,No\n68,B,2,75,Yes",
            "conversions",
        ),
    ],
)
def test_each_row_of_a_visitor_log_is_a_trial(text, metric):
    assert read_totals(text) == {"impressions": 6, metric: 2}


def test_a_small_accounts_days_are_no_visitor_log():
    assert read_totals("Day,Ad,Leads\n2026-03-01,A,1\n2026-03-02,A,0\n2026-03-03,A,1") == {"conversions": 2}


def test_a_log_with_unknown_outcomes_offers_them():
    question = question_of("userid,version,rounds,came_back,paid\n7,A,3,False,False\n9,B,38,True,False")
    assert list(question.choices)[:2] == ["came_back=conversions", "paid=conversions"]


def _days(dates):
    return "Date,Ad,Clicks\n" + "\n".join(f"{each},Kite,4" for each in dates)


def test_five_days_in_a_row_show_the_order_of_day_and_month():
    for spelling in ("3/{}/2026", "{}/3/2026"):
        assert periods(read_text(_days(map(spelling.format, range(2, 7)))).results)[0] == "2026-03-02"
    assert question_of(_days(map("3/{}/2026".format, range(2, 6)))).field == "date_order"
    assert question_of(_days(map("1/{}/2026".format, range(1, 8)))).field == "date_order"


def test_a_report_that_compares_ranges_is_about_the_first():
    text = "1 March 2026 - 31 March 2026 compared to 29 January 2026 - 28 February 2026\nAd,Clicks\nKite,4"
    assert periods(read_text(text).results) == ["2026-03-01..2026-03-31"]


def test_search_terms_with_dates_of_their_own_make_one_period():
    text = "Start Date,End Date,Campaign,Search term,Clicks\n2026-03-01,2026-03-20,Kites,red,31\n"
    results = read_text(text + "2026-03-05,2026-03-05,Kites,blue,12").results
    assert (periods(results), totals(results)) == (["2026-03-01..2026-03-20"], {"clicks": 43})
    assert "overlap" in refusal_of(text + "2026-03-05,2026-03-05,Kites,red,12")


def test_responsive_ads_that_differ_only_in_a_pin_are_two():
    text = "Headline 1,Headline 1 position,Ad group,Clicks\nKites, --,Toys,31\nKites,1,Toys,12"
    assert len(set(names(read_text(text).results))) == 2


def test_rows_that_differ_only_in_a_ranking_are_added_up_with_a_warning():
    reading = read_text("Ad name,Quality ranking,Clicks\nKite,Average,31\nKite,Above average,12")
    assert "export the file with ad IDs" in reading.warnings[0]


def test_a_range_under_unknown_headers_is_found_beside_another_date():
    text = "Alku,Loppu,Ad,Päättyy,Clicks\n2026-03-01,2026-03-07,Kite,2026-06-30,4"
    assert periods(read_text(text).results) == ["2026-03-01..2026-03-07"]


def _read_after(earlier, text):
    return read(text.encode(), habits={earlier.signature: earlier.habits})


def test_another_kind_of_result_than_in_earlier_files_is_a_question():
    earlier = read_text(f"{META}\nKite,9,Website purchases,3")
    assert totals(_read_after(earlier, f"{META}\nKite,9,Website purchases,2").results)["conversions"] == 2
    with pytest.raises(Question, match="“Link clicks”, “Website purchases”"):
        _read_after(earlier, f"{META}\nKite,9,Link clicks,300")


def test_chosen_campaigns_are_asked_about_in_a_quite_different_layout():
    earlier = read_text("campaign,ad,spend,conversions\nShoes,A,100,5\nHats,B,900,5", campaigns=("Shoes",))
    with pytest.raises(Question, match="narrowed to “Shoes”"):
        _read_after(earlier, "Campaign name,Ad name,Cost,Purchases\nShoes,A,100,5\nHats,B,900,5")


def test_prices_without_a_currency_are_judged_in_the_one_assumed():
    raw = b"ad,spend,clicks\nA,4000001,50"
    assert totals(read(raw, currency="IDR").results)["spend"] == 4000001
    with pytest.raises(Question, match="What are the amounts in"):
        read(raw, currency="EUR")
