import pytest

from app.readers import read
from app.readers.reading import Answers, Meaning
from app.records.ads import Ad
from tests.readers.reading import cells, names, question_of, read_text, refusal_of, totals, workbook

ALL_FIVE = {"impressions": 900, "clicks": 30, "conversions": 4, "spend": 12.5, "revenue": 80}


@pytest.mark.parametrize(
    ("header", "channel"),
    [
        (
            "Ad name,Impressions,Outbound clicks,Total conversions (Checkout),"
            "Spend in account currency,Total order value (Checkout)",
            "Pinterest",
        ),
        ("Campaign Name,Impressions,Taps,Installs (Total),Spend,Revenue", "Apple"),
        ("Campaign Name,Impressions,Clicks,7 Day Total Orders (#),Spend,7 Day Total Sales ", "Amazon"),
        ("Kampagne,Impr.,Klicks,Conversions,Kosten,Conv.-Wert", "Google"),
        ("Campagne,Impr.,Clics,Conversions,Coût,Valeur de conv.", "Google"),
        ("ad_name,impressions,link_clicks,purchases,amount_spent,purchases_conversion_value", "Meta"),
        ("VARIANT,Total Impressions,No. of clicks,Sign-ups,Total Cost ($),Sales", ""),
        ("Motiv,Visitors,Clicks,Sales,Ad spend,Revenue", ""),
    ],
)
def test_headers_are_known_across_platforms_and_spellings(header, channel):
    results = read_text(f"{header}\nA,900,30,4,12.5,80").results
    assert (totals(results), results.ads[0].name, results.ads[0].channel) == (ALL_FIVE, "A", channel)


@pytest.mark.parametrize(
    "decoy",
    [
        "Cost per result",
        "Cost / conv.",
        "Avg. cost",
        "Last Year Spend",
        "Conv. rate",
        "Reach",
        "Impr. (Top) %",
        "Conversions (%)",
    ],
)
def test_a_rate_or_reach_is_never_a_result(decoy):
    assert totals(read_text(f"Ad,{decoy},Clicks\nA,7,3").results) == {"clicks": 3}


def test_conversions_come_from_the_first_kind_that_has_any():
    assert totals(read_text("Ad,Purchases,Leads\nA,0,3").results) == {"conversions": 3}


def test_an_empty_column_beside_a_full_one_is_a_question():
    table = "Ad,Conversions,All conv.\nA,0,3"
    assert list(question_of(table).choices) == ["All conv.=conversions", "Conversions=conversions"]
    assert totals(read_text(table, columns={"Conversions": Meaning.CONVERSIONS}).results) == {
        "conversions": 0
    }


def test_a_layout_is_read_tomorrow_as_it_was_today():
    today = read(b"Date,Ad,Purchases,Leads\n13/03/2026,A,2,9")
    tomorrow = read(b"Date,Ad,Purchases,Leads\n01/04/2026,A,0,9", habits={today.signature: today.habits})
    assert cells(tomorrow.results) == {("A", "2026-04-01", "conversions"): 0}


def test_results_of_several_kinds_are_a_question():
    table = "Ad name,Result type,Results\nA,Purchases,3\nB,Link clicks,500\nC,,"
    assert list(question_of(table).choices) == ["Link clicks", "Purchases", "all", "none"]
    assert totals(read_text(table, result_types=("Purchases",)).results) == {"conversions": 3}
    assert totals(read_text(table, result_types=("all",)).results) == {"conversions": 503}


def test_an_unknown_layout_is_read_once_its_columns_are_named():
    table = "Mikä,Missä,Näytöt,Osumat\nA,x,100,5\nB,x,200,6"
    assert question_of(table).field == "columns"
    columns = {"Mikä": Meaning.AD, "Näytöt": Meaning.IMPRESSIONS, "osumat": Meaning.CLICKS}
    assert totals(read_text(table, columns=columns).results) == {"impressions": 300, "clicks": 11}


def test_a_new_choice_takes_the_meaning_from_a_remembered_column():
    earlier = Answers(columns={"Leads": Meaning.CONVERSIONS, "Age": Meaning.AD})
    merged = Answers(columns={"Orders": Meaning.CONVERSIONS}).over(earlier)
    assert merged.columns == {"Orders": Meaning.CONVERSIONS, "Age": Meaning.AD}


def test_rows_that_nothing_tells_apart_are_a_question():
    assert "No column names the ads" in str(question_of("test,impressions,clicks\n0,5694,162\n0,5584,137"))


def test_a_whole_accounts_days_are_one_ad():
    assert names(read_text("Day,Spend,Taps\n2026-03-01,5,2\n2026-03-02,6,3").results) == ["All ads"]


def test_a_renamed_ad_keeps_its_id_and_takes_its_latest_name():
    results = read_text("Date,Ad,Ad ID,Clicks\n2026-03-02,New,[7],1\n2026-03-01,Old,7.0,2").results
    assert results.ads == (Ad("New", ad_id="7"),)


def test_an_id_that_each_campaign_uses_again_is_not_one_ad():
    assert len(read_text("Campaign,Ad ID,Clicks\nX,1,5\nY,1,6").results.ads) == 2


@pytest.mark.parametrize("mangled", ["1.20212E+17", "120211984652070000", 1.2021198465207e17])
def test_ids_that_lost_their_digits_give_way_to_names(mangled):
    reading = read_text(workbook(Sheet=[["Ad", "Ad ID", "Clicks"], ["A", mangled, 1], ["B", mangled, 2]]))
    assert reading.results.ads == (Ad("A"), Ad("B"))
    assert "lost their last digits" in reading.warnings[0]


def test_responsive_ads_are_told_apart_by_their_text():
    results = read_text("""
        Headline 1,Headline 1 position,Headline 2,Headline 3,Description 1,Ad group,Impr.,Clicks,Cost
        Bikes,1,Fast,Light,Ride today,G,10,1,1
        Bikes,1,Fast,Light,Ride tomorrow,G,20,2,1
        Bikes, --,Cheap, --,Ride today,G,30,3,1
    """).results
    assert len(results.ads) == 3
    assert names(results)[2] == "Bikes | Cheap | Ride today"


def test_placements_are_added_up_but_channels_are_kept_apart():
    meta = "Ad name,Platform,Amount spent (USD),Link clicks\nA,facebook,1,2\nA,instagram,3,4"
    assert len(read_text(meta).results.ads) == 1
    assert len(read_text("Ad,Platform,Spend,Clicks\nA,Google,1,2\nA,Meta,3,4").results.ads) == 2


def test_a_typed_name_may_vary_in_case_and_spacing():
    table = "period,ad,clicks\n1,Café one,1\n2, cafe\u0301\u00a0one\0 ,2"
    assert len(read_text(table).results.ads) == 1


def test_a_file_can_be_narrowed_to_some_campaigns():
    table = "Campaign,Ad,Clicks\nX,A,1\nY,A,20\nTotal,,21"
    assert totals(read_text(table, campaigns=("Y",)).results) == {"clicks": 20}
    assert list(question_of(table, campaigns=("Z",)).choices) == ["X", "Y"]


def test_our_own_export_keeps_what_other_files_would_lose():
    results = read_text("""
        start,end,channel,campaign,group,ad_id,ad,impressions,clicks,conversions,spend,revenue
        1,1,,,,,'=SUM(A1),,,1.125,,
        1,1,,,,,Total,,,1.125,,
        1,1,,,,,Sum,,,2.125,,
        1,1,,,,,'-,,,3,,
    """).results
    assert names(results) == ["=SUM(A1)", "Total", "Sum", "-"]
    assert totals(results) == {"conversions": 7.375}


def test_two_columns_cannot_have_one_meaning():
    assert "cannot both" in refusal_of("Ad,x,y\nA,1,2", columns={"x": Meaning.CLICKS, "y": Meaning.CLICKS})


def test_a_header_may_carry_a_remark_unless_that_changes_the_figure():
    header = "Variant name,Impr. (paid),Click count,Purchases (7d click),Spend (in CAD),Revenue (CAD$)"
    reading = read_text(f"{header}\nA,900,30,4,12.5,80")
    assert (totals(reading.results), names(reading.results), reading.currency) == (ALL_FIVE, ["A"], "CAD")
    assert totals(
        read_text("Ad,Spend (cents),Leads (target),Clicks\nA,7,8,3", without=("conversions",)).results
    ) == {"clicks": 3, "spend": 0.07}


def test_a_platforms_status_or_breakdown_is_not_taken_for_its_ads():
    header = "Day,Primary status,Cost,Conversions\n"
    assert question_of(f"{header}2026-03-01,Active,5,2\n2026-03-01,Active,6,3").field == "columns"
    by_country = "Day,Country,Amount spent (USD),Link clicks\n2026-03-01,DE,5,2\n2026-03-01,FR,6,3"
    assert names(read_text(by_country).results) == ["All ads"]


def test_a_name_keeps_the_wide_space_by_which_a_bulk_editor_finds_it():
    assert names(read_text("Campaign,Clicks\n\u3000春\u3000セール,5").results) == ["春\u3000セール"]


@pytest.mark.parametrize("placeholder", ["(not set)", "(direct) / (none)", "(Nicht festgelegt)"])
def test_visits_that_analytics_traces_to_no_ad_are_no_ad(placeholder):
    reading = read_text(f"Campaign,Clicks,Conversions\nBrand,90,4\n{placeholder},700,31\nShoes,50,2")
    assert (names(reading.results), totals(reading.results)["conversions"]) == (["Brand", "Shoes"], 6)
    assert any("no ads" in note for note in reading.notes)


def test_spend_under_a_named_campaign_stays_when_its_ad_is_not_set():
    text = "Campaign,Ad name,Spend,Conversions\nBrand,Blue,90,4\nShopping,(not set),70,3"
    results = read_text(text).results
    assert (names(results), totals(results)["spend"]) == (["Blue", "Shopping"], 160)


def test_a_name_keeps_the_space_that_its_platform_has():
    results = read_text("Campaign,Spend,Conversions\nSoldes\xa0: été,90,4\nMarque,50,2").results
    assert names(results) == ["Soldes\xa0: été", "Marque"]


def test_a_currency_that_is_no_code_is_asked_about():
    question = question_of("Campaign,Currency,Spend,Conversions\nBrand,EUR,90,4\nShoes,Shells,50,2")
    assert "“Shells” in row 3" in str(question)


def test_an_id_is_one_ad_however_its_campaign_is_capitalised():
    text = """
        Date,Campaign,Ad ID,Ad name,Spend,Conversions
        2026-03-01,Brand,120001,Blue,90,4
        2026-03-02,BRAND,120001,Blue,50,2
    """
    assert names(read_text(text).results) == ["Blue"]
