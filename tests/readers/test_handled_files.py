"""Files that a person or a spreadsheet has been at."""

from datetime import datetime

import pytest

from tests.readers.reading import cells, names, periods, question_of, read_text, refusal_of, totals, workbook

PLAIN = (
    "Date,Ad,Clicks,Spend\n2026-03-14,A,15,10.5\n2026-03-14,B,8,7.25\n2026-03-15,A,16,11\n2026-03-15,B,9,8"
)
WITH_COMMAS = PLAIN.replace(",B,", ',"B, big",')


def as_one_cell(line):
    return '"' + line.replace('"', '""') + '"' if '"' in line else line


@pytest.mark.parametrize(
    "resaved",
    [
        "\r\n".join(map(as_one_cell, WITH_COMMAS.splitlines())),
        "".join(f"{as_one_cell(line)};;\r\n" for line in WITH_COMMAS.splitlines()),
        "\n".join('"' + line.replace('"', '""') + '"' for line in WITH_COMMAS.splitlines()),
        workbook(Sheet=[[line] for line in WITH_COMMAS.splitlines()]),
    ],
    ids=["some lines quoted", "with semicolons", "all lines quoted", "workbook"],
)
def test_a_file_that_excel_put_into_one_column_loses_no_row(resaved):
    assert cells(read_text(resaved).results) == cells(read_text(WITH_COMMAS).results)


@pytest.mark.parametrize("separator", ";\t")
def test_a_pasted_row_with_another_separator_is_not_taken_for_a_note(separator):
    pasted = separator.join(["2026-03-16", "A", "3", "4"])
    assert "Row 6 has another separator" in refusal_of(f"{PLAIN}\n{pasted}")


@pytest.mark.parametrize(
    "table",
    [
        """
        Date,Ad,Clicks,Spend,,Date,Ad,Clicks,Spend
        2026-03-14,A,15,10.5,,2026-03-14,B,8,7.25
        2026-03-15,A,16,11,,2026-03-15,B,9,8
        """,
        """
        A,,,B,,
        Date,Clicks,Spend,Date,Clicks,Spend
        2026-03-14,15,10.5,2026-03-15,9,8
        2026-03-15,16,11,2026-03-14,8,7.25
        """,
        """
        14 March 2026,,,15 March 2026,,
        Ad,Clicks,Spend,Ad,Clicks,Spend
        A,15,10.5,B,9,8
        B,8,7.25,A,16,11
        """,
        """
        A
        Date,Clicks,Spend
        2026-03-14,15,10.5
        2026-03-15,16,11

        B
        Date,Clicks,Spend
        2026-03-14,8,7.25
        2026-03-15,9,8
        """,
        "Ad,Clicks,Spend\n14 March 2026\nA,15,10.5\nB,8,7.25\n15 March 2026\nA,16,11\nB,9,8",
        "Report\n2026-03-14\nAd,Clicks,Spend\nA,15,10.5\nB,8,7.25\n"
        "Report\n2026-03-15\nAd,Clicks,Spend\nA,16,11\nB,9,8",
        PLAIN.replace("Date,Ad,Clicks,Spend", "Date,Ad,Delivery,\n,,Clicks,Spend"),
    ],
)
def test_tables_side_by_side_or_under_headings_are_one_table(table):
    assert cells(read_text(table).results) == cells(read_text(PLAIN).results)


def test_a_heading_names_a_campaign_only_where_ads_would_be_mixed_up():
    table = "Search\nDate,Ad,Clicks\n2026-03-14,A,1\nSocial\n{},A,2"
    assert [ad.campaign for ad in read_text(table.format("2026-03-14")).results.ads] == ["Search", "Social"]
    assert [ad.campaign for ad in read_text(table.format("2026-03-15")).results.ads] == [""]


@pytest.mark.parametrize(
    "last",
    ["Shop,4017,48,36.75", "All ads,4017,48,36.75", "Difference,583,14,6.25", "Both,4017,48,36.75"],
)
def test_a_row_worked_out_from_the_others_is_no_ad(last):
    table = f"Ad,Impressions,Clicks,Spend\nA,2300,31,21.5\nB,1717,17,15.25\n{last}"
    assert names(read_text(table).results) == ["A", "B"]


def test_round_figures_may_add_up_by_design():
    table = "Ad,Impressions,Clicks,Spend\nA,1000,50,25\nB,2000,100,50\n{},3000,150,75"
    assert names(read_text(table.format("All weather")).results) == ["A", "B", "All weather"]
    assert names(read_text(table.format("All ads")).results) == ["A", "B"]


def test_an_ad_that_never_ran_is_no_heading():
    assert names(read_text("Ad,Clicks\n1,\n2,5\n3,\n4,6").results) == ["1", "2", "3", "4"]


def test_the_sales_of_all_ads_together_are_not_given_to_each():
    results = read_text("Date,TV spend,Radio spend,Sales\n2026-03-14,1,2,400").results
    assert totals(results) == {"spend": 3}


def test_days_and_months_that_excel_swapped_are_refused():
    def sheet(converted):
        return workbook(Sheet=[["Date", "Ad", "Clicks"], [converted, "A", 1], ["13/03/2026", "A", 2]])

    assert "day and month swapped" in refusal_of(sheet(datetime(2026, 12, 3)))
    assert periods(read_text(sheet(datetime(2026, 3, 12))).results) == ["2026-03-12", "2026-03-13"]


@pytest.mark.parametrize(
    "days",
    [
        "09.03.2026 - 15.03.2026",
        "09-03-2026-15-03-2026",
        "2026-03-09-2026-03-15",
        "3/9/2026 - 3/15/2026",
        "09.03. - 15.03.2026",
        "9.–15.3.2026",
        "9/3 - 15/3/2026",
        "9th - 15th March 2026",
    ],
)
def test_both_ends_of_a_range_are_found(days):
    for table in (f"{days}\nAd,Clicks\nA,1", f"Period,Ad,Clicks\n{days},A,1"):
        assert periods(read_text(table).results) == ["2026-03-09..2026-03-15"]


@pytest.mark.parametrize("quarter", ["Q2 2026", "2026-Q2", "2nd quarter 2026"])
def test_a_quarter_is_three_months(quarter):
    assert periods(read_text(f"Quarter,Ad,Clicks\n{quarter},A,1").results) == ["2026-04-01..2026-06-30"]


@pytest.mark.parametrize(
    ("header", "amount"),
    [("Spend", '"$1,250"'), ("Spend", "1.250 €"), ("Spend (CLP)", "1.250"), ("Spend", "'1250")],
)
def test_money_that_cannot_have_three_decimals_is_over_a_thousand(header, amount):
    assert totals(read_text(f"Ad,Clicks,{header}\nA,3,{amount}").results)["spend"] == 1250


@pytest.mark.parametrize(("header", "amount"), [("Spend", "KWD 1.250"), ("Spend (USD)", "1.250")])
def test_other_money_with_three_digits_after_the_mark_is_a_question(header, amount):
    assert "decimal mark" in refusal_of(f"Ad,Clicks,{header}\nA,3,{amount}")


@pytest.mark.parametrize(
    "header",
    [
        "Ad.name,Link.clicks,Purchases,Amount.spent..USD.",
        "dimensions__ad_name,metrics__clicks,metrics__conversion,metrics__spend",
        "adName,uniqueClicks,attributedConversions14d,actualSpend",
        "Anuncio,Número de clics,actions:purchase,Suma de gasto",
        "Nombre anuncio,Clics,Compras,Gasto",
        "ad,fb_clicks,fb_purchases,fb_spend",
        "Anuncio,Clics,Compras,InversiÃ³n",
    ],
)
def test_headers_that_a_script_rewrote_are_known(header):
    results = read_text(f"{header}\nA,30,4,12.5").results
    assert (names(results), totals(results)) == (["A"], {"clicks": 30, "conversions": 4, "spend": 12.5})


@pytest.mark.parametrize("header", ["Spend (000s)", "Agency cost", "Social spend", "Fee"])
def test_a_metric_under_an_unknown_header_is_not_left_out_in_silence(header):
    assert f"{header}=spend" in question_of(f"Ad,Clicks,{header}\nA,3,7").choices


def test_running_totals_are_not_read_as_results():
    assert "No column of results" in refusal_of("Ad,Spend to date,Clicks to date\nA,7,3")


def test_sessions_that_follow_clicks_are_not_impressions():
    assert totals(read_text("Ad,Sessions,Clicks\nA,25,30").results) == {"clicks": 30}


def test_a_row_for_each_visitor_is_one_trial():
    results = read_text("user id,test group,purchase\n1,A,False\n2,A,True\n3,B,True").results
    assert cells(results) == {
        ("A", "1", "impressions"): 2,
        ("A", "1", "conversions"): 1,
        ("B", "1", "impressions"): 1,
        ("B", "1", "conversions"): 1,
    }
    assert totals(read_text("Ad,Purchases\nA,0\nB,1").results) == {"conversions": 1}
