"""Layouts in which a wrong reading would look right."""

import pytest

from app.readers import read
from app.readers.reading import Meaning
from tests.readers.reading import cells, names, periods, question_of, read_text, refusal_of, totals

DAILY = "Date,Ad,Clicks,Spend\n2026-03-01,Kite,40,12.5\n2026-03-01,Sail,25,9\n2026-03-02,Kite,31,11\n"


def warnings_of(text):
    return " ".join(read_text(text).warnings)


@pytest.mark.parametrize(
    ("header", "one", "other"), [("Account name", "North", "South"), ("Account ID", 71, 72)]
)
def test_one_campaign_name_in_two_accounts_is_two_campaigns(header, one, other):
    text = f"{header},Campaign,Clicks\n{one},Brand,40\n{other},Brand,25\n{other},Sale,7"
    ads = [(ad.account or ad.account_id, ad.name) for ad in read_text(text).results.ads]
    assert ads == [(str(one), "Brand"), (str(other), "Brand"), (str(other), "Sale")]


def test_each_channel_may_have_its_own_account():
    text = "Channel,Account,Campaign,Clicks\nMeta,Shop FB,Brand,4\nGoogle,Shop,Brand,2"
    assert names(read_text(text).results) == ["Brand", "Brand"]


def test_in_a_report_on_accounts_those_are_the_ads():
    assert names(read_text("Account,Impr.,Clicks,Cost\nNorth,90,4,2\nSouth,70,2,1").results) == [
        "North",
        "South",
    ]


@pytest.mark.parametrize("header", ["Conversion action", "Goal name"])
@pytest.mark.parametrize("nothing", ["0", " --", ""])
def test_segments_under_a_parent_row_count_once(header, nothing):
    reading = read_text(f"""
        Campaign,{header},Impr.,Clicks,Cost,Conversions
        Kites, --,900,40,31.50,5
        Kites,Order,{nothing},{nothing},{nothing},3
        Kites,Call,{nothing},{nothing},{nothing},2
        Sails, --,400,9,8.00,1
        Sails,Order,{nothing},{nothing},{nothing},1
        Ropes, --,100,2,1.00,0
        Total: Account,,1400,51,40.50,6
    """)
    assert totals(reading.results) == {"impressions": 1400, "clicks": 51, "conversions": 6, "spend": 40.5}
    assert not reading.warnings


def test_a_parent_row_wins_over_segments_that_fall_short_of_it():
    text = "Campaign,Device,Impr.,Clicks,Cost\nKites,,900,40,30\nKites,Phones,500,20,15\nKites,Tablets,90,4,3"
    assert totals(read_text(text).results) == {"impressions": 900, "clicks": 40, "spend": 30}


def test_segments_are_added_to_a_row_that_lacks_their_figures():
    text = "Campaign,Conversion action,Impr.,Cost,Conversions\nKites,--,900,30,0\nKites,Order,0,0,3"
    assert totals(read_text(text).results) == {"impressions": 900, "conversions": 3, "spend": 30}


def test_a_row_with_a_remark_is_no_segment():
    text = "Ad,Notes,Clicks,Conversions\nKite,,40,1\nKite,came in late,0,1"
    assert totals(read_text(text).results) == {"clicks": 40, "conversions": 2}


@pytest.mark.parametrize(
    "text",
    [
        "Ad,Clicks,Spend\nSpring,,\nKite,40,12\nSummer,,\nSail,25,9",
        "Spring\nAd,Clicks,Spend\nKite,40,12\n\nSummer\nAd,Clicks,Spend\nSail,25,9",
    ],
)
def test_headings_in_undated_sections_are_no_ads(text):
    assert names(read_text(text).results) == ["Kite", "Sail"]


def test_headings_tell_apart_undated_ads_of_one_name():
    ads = read_text("Ad,Clicks\nSpring\nKite,40\nSummer\nKite,25").results.ads
    assert [(ad.campaign, ad.name) for ad in ads] == [("Spring", "Kite"), ("Summer", "Kite")]


def test_headings_may_be_months():
    results = read_text("Ad,Clicks\nMarch\nKite,40\nApril\nKite,25", year=2026).results
    assert periods(results) == ["2026-03-01..2026-03-31", "2026-04-01..2026-04-30"]


def test_a_campaigns_audiences_are_its_groups_from_then_on():
    header = "Date,Campaign,Audience,Clicks\n"
    first = read_text(f"{header}2026-03-01,Kites,Parents,40\n2026-03-01,Kites,Surfers,25")
    later = read(f"{header}2026-03-02,Kites,Surfers,9".encode(), habits={first.signature: first.habits})
    assert (names(first.results), names(later.results)) == (["Parents", "Surfers"], ["Surfers"])


@pytest.mark.parametrize("header", ["Ad,Audience,Clicks,Spend", "Campaign,Audience,Impr.,Clicks,Cost"])
def test_audiences_are_a_breakdown_of_an_ad_or_in_a_platforms_export(header):
    figures = ",7" * (header.count(",") - 1)
    assert names(read_text(f"{header}\nKite,Parents{figures}\nKite,Surfers{figures}").results) == ["Kite"]


@pytest.mark.parametrize("header", ["Value", "CA", "CA (€)", "Valor"])
def test_a_value_beside_spend_is_revenue(header):
    assert totals(read_text(f"Ad,Spend,Orders,{header}\nKite,12,2,80.5").results)["revenue"] == 80.5


def test_a_value_that_may_be_spend_is_left_to_the_user():
    assert "No spend column was found. What does “Valor” hold?" in refusal_of("Ad,Leads,Valor\nKite,2,80.5")


@pytest.mark.parametrize("cost", ["{}_cost_per_ad", "Cost per {} Ad", "{} cost per ad"])
def test_an_ads_cost_per_ad_is_its_spend(cost):
    header = ",".join(f"{ad} clicks,{cost.format(ad)}" for ad in ("Kite", "Sail"))
    figures = cells(read_text(f"Date,{header}\n2026-03-01,40,12.5,25,9").results)
    assert (figures["Kite", "2026-03-01", "spend"], figures["Sail", "2026-03-01", "spend"]) == (12.5, 9)


@pytest.mark.parametrize(("header", "trials"), [("failures", 1225), ("Total", 1200)])
def test_trials_may_be_given_as_failures_or_as_a_total(header, trials):
    results = read_text(f'arm,successes,{header}\nA,20,"1,100"\nB,5,100').results
    assert totals(results) == {"impressions": trials, "conversions": 25}


def test_failures_that_are_no_count_are_refused():
    assert "“many” in row 2" in refusal_of("arm,successes,failures\nA,20,many\nB,5,100")


@pytest.mark.parametrize(
    ("text", "metric", "header"),
    [
        ("Ad,Impressions,Clicks,Leads,Spend,Takings\nKite,90,4,1,2,50", "revenue", "Takings"),
        ("Ad,Clicks,Leads,Outlay\nKite,4,1,R$ 12.50", "spend", "Outlay"),
        ("Ad,Clicks,Leads,Budget\nKite,4,1,12", "spend", "Budget"),
        ("Ad,Orders,Total\nKite,4,120", "spend", "Total"),
        ("Ad name,Amount spent,Link clicks,Demo booked\nKite,12,4,1", "conversions", "Demo booked"),
        ("Ad name,Amount spent,Results,Demo value\nKite,12,4,90", "revenue", "Demo value"),
        ("Start time,Ad squad name,Swipe Ups,Sign Ups\n2026-03-01,Kite,4,1", "conversions", "Sign Ups"),
    ],
)
def test_figures_that_may_be_a_missing_metric_are_a_question(text, metric, header):
    first, *_, last = question_of(text).choices
    assert (first, last.endswith("=ignore")) == (f"{header}={metric}", True)
    assert metric in totals(read_text(text, columns={header: Meaning(metric)}).results)
    assert metric not in totals(read_text(text, columns={header: Meaning.IGNORE}).results)


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("Date,A clicks,A fee,B clicks,B fee\n2026-03-01,4,2,5,3", "A fee"),
        (",Kite,Sail\nVisitors,90,80\nLeads,4,2\nFee,12,9", "Fee"),
    ],
)
def test_a_wide_sheets_unread_figures_are_named(text, header):
    assert f"“{header}” is not read" in warnings_of(text)


def test_rates_and_reach_are_not_taken_for_a_missing_metric():
    assert not warnings_of("Ad,Clicks,Reach,CTR,Cost per click,Likes\nKite,4,90,1.5,0.4,3")


@pytest.mark.parametrize(
    "times",
    [
        ("1772323200", "1772409600"),
        ("1772323200000", "1772409600000"),
        ("1772319600", "1772406000"),  # midnight in Berlin
        ("1772352000", "1772438400"),  # and in Los Angeles
        ("1772400123", "1772410000"),
    ],
)
def test_unix_times_are_dates(times):
    results = read_text("timestamp,ad,clicks\n{},Kite,4\n{},Kite,5".format(*times)).results
    assert periods(results) == ["2026-03-01", "2026-03-02"]


@pytest.mark.parametrize(
    "summary",
    [
        "Ad,Clicks,Spend\nKite,71,23.5\nSail,25,9",
        "Summary\nAd,Total spend,CPC\n\nKite,23.5,0.33\nSail,9,0.36",
        "Date,Clicks\n2026-03-01,65\n2026-03-02,31",
        ",Total spend,32.5\n,CPC,0.34",
    ],
)
def test_a_summary_below_the_table_is_left_out(summary):
    reading = read_text(f"{DAILY}\n{summary}\n\n2026-03-03,Sail,4,0")
    assert totals(reading.results) == {"clicks": 100, "spend": 32.5}
    assert "left out, as a summary" in reading.notes[0]


def test_a_table_below_with_a_new_metric_is_no_summary():
    assert "starts a second table" in refusal_of(f"{DAILY}\nAd,Clicks,Orders\nKite,71,2")


@pytest.mark.parametrize(
    "header",
    [
        "Naam advertentie;Linkklikken;Aankopen;Besteed bedrag (EUR);Conversiewaarde van aankopen",
        "Reklamlar;Tıklamalar (Tümü);Satın Almalar;Harcanan Tutar (TRY);Alışveriş dönüşüm değeri",
        "REKLAM ADI;TIKLAMA;DÖNÜŞÜM;HARCAMA;GELİR",
        "Nazwa reklamy;Kliknięcia (wszystkie);Konw.;Wydana kwota (PLN);Wart. konw.",
        "Nome inserzione;Clic;Totale ordini (#) 7 giorni;Spesa;Vendite totali (€) 7 giorni",
        "Beworbene SKU;Klicks;Gesamtaufträge in 14 Tagen (Anzahl);Ausgaben;14 Tage, Umsatz gesamt (€)",
        "Anuncio;Clics;Compras;Importe gastado (EUR);Valor de conversión de compras en el sitio web",
    ],
)
def test_translated_headers_are_known(header):
    meanings = [column.meaning for column in read_text(f"{header}\nKite;40;3;12;90").columns]
    assert meanings == [Meaning.AD, Meaning.CLICKS, Meaning.CONVERSIONS, Meaning.SPEND, Meaning.REVENUE]


def test_an_exponent_follows_a_decimal_mark_and_no_thousands():
    assert totals(read_text("Ad,Clicks,Spend (KRW)\nA,4.100e+03,4.130e+03").results) == {
        "clicks": 4100,
        "spend": 4130,
    }


def test_an_id_that_is_formatted_as_a_number_is_the_same_id():
    assert read_text('Ad ID,Clicks\n"180,000,000,011",4').results.ads[0].ad_id == "180000000011"


def test_headers_with_a_word_before_their_metric_name_no_ads():
    results = read_text("Date,Actual_Spend,Link_Clicks\n2026-03-01,14.5,13").results
    assert (names(results), totals(results)) == (["All ads"], {"clicks": 13, "spend": 14.5})


def test_a_kind_of_result_in_an_unknown_language_is_no_row_of_a_wide_sheet():
    text = "Zqa,Zqb,Zqc,Zqd\nKite,actions:lead,4,12.5\nSail,actions:link_click,90,9.5"
    assert question_of(text).field == "columns"


@pytest.mark.parametrize("header", ["Pontuação de otimização", "Mainosjoukon budjetti", "Zqa"])
def test_a_score_or_a_setting_is_not_asked_about(header):
    text = f"Ad,Impressions,Clicks,Leads,Spend,{header}\nA,90,4,1,12.5,20\nB,80,3,2,9.5,20\nC,70,2,1,7.5,20"
    assert "revenue" not in totals(read_text(text).results)


def test_results_of_several_objectives_are_not_added_up_unasked():
    text = """
        Day,Campaign name,Objective,Impressions,Amount spent (USD),Results
        2026-03-01,Forms,OUTCOME_LEADS,4000,50.20,4
        2026-03-01,Blog,OUTCOME_TRAFFIC,4100,20.20,160
    """
    assert question_of(text).field == "result_types"
    assert totals(read_text(text, result_types=("OUTCOME_LEADS",)).results)["conversions"] == 4


def test_one_campaigns_reach_does_not_hide_among_the_results_of_others():
    text = """
        Day,Campaign name,Results,Impressions,Amount spent (USD),Link clicks
        2026-03-01,Shop,14,194000,902.20,3900
        2026-03-01,Fame,3012,4100,20.20,10
    """
    assert "3,012 on 4,100 impressions" in str(question_of(text))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Result indicator,Purchases,Results", "actions:lead,1,6"),
        ("Campaign objective type,Conversions,Leads", "LEAD_GENERATION,1,6"),
    ],
)
def test_a_stray_conversion_does_not_replace_the_leads_that_campaigns_aim_at(header, row):
    reading = read_text(f"Day,Campaign name,Amount spent (USD),{header}\n2026-03-01,Forms,50.10,{row}")
    assert totals(reading.results)["conversions"] == 6


def test_sessions_beside_spend_are_no_impressions():
    text = "campaign,clicks,cost,key events,sessions\nBrand,40,20.15,3,44\n(organic),0,0,32,1444"
    assert "impressions" not in totals(read_text(text).results)


@pytest.mark.parametrize("respelled", ["Mum’s “best” – new", 'Ｍｕｍ\'s "best" - new'])
def test_a_name_with_other_quotes_or_wider_letters_is_the_same_ad(respelled):
    rows = ['2026-03-01\tMum\'s "best" - new\t20\t1', f"2026-03-02\t{respelled}\t20\t1"]
    assert len(read_text("\n".join(["date\tad\tspend\tleads", *rows])).results.ads) == 1


def test_a_campaign_without_ads_does_not_take_the_name_of_the_ad_above_it():
    rows = [
        "Ad,Campaign,Date,Spend,Conversions",
        *("Lantern,Search,2026-03-02,41.3,2", "Harbour,Search,2026-03-02,52.7,4"),
        *("Lantern,Search,2026-03-03,44.4,3", "Harbour,Search,2026-03-03,55.8,5"),
        *(",PMax,2026-03-02,90,5", ",PMax,2026-03-03,91,5"),
    ]
    ads = read("\n".join(rows).encode()).results.ads
    assert [ad.name for ad in ads] == ["Lantern", "Harbour", "PMax"]
