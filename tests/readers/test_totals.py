import pytest

from app.readers.reading import Repeats
from tests.readers.reading import cells, names, question_of, read_text, refusal_of, totals

HEADER = "Date,Campaign,Ad,Impressions,Clicks\n"
FIRST = "2026-03-01,Spring,A,100,10\n2026-03-01,Spring,B,200,20\n"
SECOND = "2026-03-02,Spring,A,300,30\n2026-03-02,Spring,B,400,40\n"
SUMS = {"impressions": 1000, "clicks": 100}
AGREES = "Our sums agree with the file’s own total."


@pytest.mark.parametrize(
    "total",
    [
        "Total,,",
        ",,Gesamt",
        ",,",
        "Grand Total,-,-",
        "Total: Account,,",
        ",Spring Total,",
        "Total of 4 results,-,-",
        "Σ,,",
    ],
)
@pytest.mark.parametrize("order", ["{rows}{total}", "{total}{rows}"])
def test_a_total_row_is_dropped_and_checked_however_it_is_labelled(total, order):
    reading = read_text(HEADER + order.format(rows=FIRST + SECOND, total=f"{total},1000,100\n"))
    assert totals(reading.results) == SUMS
    assert AGREES in reading.confirmations


@pytest.mark.parametrize(
    "label", ["Spring,Total", "Spring,", ",", "All,All", "Spring,Daily total", "Spring,All"]
)
def test_subtotals_among_the_rows_are_dropped(label):
    table = f"{HEADER}{FIRST}2026-03-01,{label},300,30\n{SECOND}2026-03-02,{label},700,70\n,,,1000,100"
    reading = read_text(table)
    assert (totals(reading.results), names(reading.results)) == (SUMS, ["A", "B"])


def test_a_pivot_tables_rows_for_all_ages_are_not_counted_again():
    reading = read_text("""
        Ad name,Age,Gender,Impressions,Link clicks
        A,All,All,600,6
        A,18-24,All,300,3
        A,18-24,female,100,1
        A,18-24,male,200,2
        A,25-34,All,300,3
        A,25-34,male,300,3
        B,All,All,400,4
        B,18-24,All,400,4
        B,18-24,male,400,4
    """)
    assert totals(reading.results) == {"impressions": 1000, "clicks": 10}


@pytest.mark.parametrize(
    "name", ["Total bike care", "Total: body workout", "Bikes total", "All", "Summer", "Average"]
)
def test_an_ad_whose_name_sounds_like_a_total_is_kept(name):
    reading = read_text(HEADER + (FIRST + SECOND).replace(",B,", f",{name},"))
    assert (totals(reading.results), names(reading.results)) == (SUMS, ["A", name])


@pytest.mark.parametrize("name", ["Total bike care", "Total - Brand", "Bikes total"])
def test_so_is_one_in_the_last_row(name):
    assert names(read_text(f"Campaign,Clicks\nA,50\nB,60\n{name},70").results) == ["A", "B", name]


@pytest.mark.parametrize(
    ("columns", "in_results", "in_total"),
    [
        ("Status", "Enabled", "-"),
        ("Status,Type", "Enabled,Search", "-,-"),
        ("Account,Status,Type", "Acme,Enabled,Search", "Acme,-,-"),
    ],
)
def test_a_dash_where_results_have_a_word_shows_a_total_that_does_not_add_up(columns, in_results, in_total):
    rows = f"Campaign,{columns},Clicks\nA,{in_results},50\nB,{in_results},60\n"
    table = f"{rows}Account total,{in_total},170"
    assert question_of(table).field == "trust_rows"
    assert totals(read_text(table, trust_rows=True).results) == {"clicks": 110}
    assert names(read_text(f"{rows}Bikes total,{in_results},170").results) == ["A", "B", "Bikes total"]


@pytest.mark.parametrize("status", ["", "-"])
@pytest.mark.parametrize("total", ["", "Total,,180"])
def test_one_blank_cell_does_not_make_a_small_campaign_a_total(status, total):
    table = f"Campaign,Status,Clicks\nA,Enabled,50\nB,Enabled,60\nTotal bike care,{status},70\n{total}"
    assert names(read_text(table).results) == ["A", "B", "Total bike care"]


def test_several_totals_of_parts_need_only_a_dash_each():
    table = "Campaign,Status,Clicks\nA,Enabled,50\nB,Enabled,60\nSearch total,-,80\nAudience total,-,30"
    assert names(read_text(table).results) == ["A", "B"]


@pytest.mark.parametrize("label", ["Search total", "Audience total", "Deleted items total"])
def test_a_networks_small_total_is_no_campaign(label):
    table = f"Campaign,Status,Clicks\nA,Enabled,50\nB,Enabled,60\n{label},-,80"
    assert question_of(table).field == "trust_rows"
    assert names(read_text(table, trust_rows=True).results) == ["A", "B"]
    assert names(read_text(f"{table}\nOverall total,-,110").results) == ["A", "B"]
    assert names(read_text(table.replace(",-,", ",Enabled,")).results) == ["A", "B", label]


@pytest.mark.parametrize("clicks", [90, 170])
def test_an_accounts_total_that_does_not_add_up_is_no_campaign(clicks):
    table = f"Campaign,Clicks\nA,50\nB,60\nAccount total,{clicks}"
    assert question_of(table).field == "trust_rows"
    assert totals(read_text(table, trust_rows=True).results) == {"clicks": 110}


def test_a_campaign_called_total_keeps_its_ads():
    assert totals(read_text(HEADER + (FIRST + SECOND).replace("Spring,B", "Total,B")).results) == SUMS


def test_googles_totals_for_each_day_are_dropped():
    reading = read_text("""
        Campaign,Day,Impr.,Clicks,Cost
        A,2026-03-01,100,10,1.50
        A,2026-03-02,200,20,2.50
        Total: Campaigns, --,300,30,4.00
        Total: Account,2026-03-01,150,15,2.00
        Total: Account,2026-03-02,250,25,3.00
    """)
    assert (names(reading.results), reading.warnings) == (["A"], [])


def test_rows_that_exceed_their_total_are_a_question():
    table = f"{HEADER}{FIRST}{SECOND}Total,,,500,50"
    assert question_of(table).field == "trust_rows"
    assert totals(read_text(table, trust_rows=True).results) == SUMS


def test_figures_without_an_ad_are_refused():
    assert "Row 4 has figures, but nothing in column “Ad”" in refusal_of(
        f"{HEADER}{FIRST}2026-03-01,,,70,7\n{SECOND}"
    )
    assert "Row 4 has figures" in refusal_of("Ad,Clicks\nA,50\nB,60\n,70")


def test_footers_averages_units_and_repeated_headers_are_skipped():
    table = (
        f"{HEADER},,,#,#\n{FIRST}\n{HEADER}{SECOND}Average,,,250,25\n\nExported on 2026-03-03 by Sam\n© 2026"
    )
    reading = read_text(table)
    assert (totals(reading.results), names(reading.results)) == (SUMS, ["A", "B"])


def test_an_ad_without_results_is_kept_but_a_note_is_not():
    assert names(read_text("ad,trials,successes\nA,100,5\nNew,,\nSource: our shop,,").results) == ["A", "New"]


@pytest.mark.parametrize("note", ["Source: our shop,", ",Source: our shop", "Note,Source: our shop"])
def test_a_note_may_stand_under_the_ad_or_its_parent(note):
    assert names(read_text(f"Campaign,Ad,Clicks\nSpring,A,100\nSpring,New,\n{note},").results) == ["A", "New"]


def test_a_date_or_name_written_once_for_a_block_is_filled_down():
    by_date = "Date,Ad,Clicks\n2026-03-01,A,1\n,B,2\n2026-03-02,A,3\n,B,4"
    by_ad = "Ad,Date,Clicks\nA,2026-03-01,1\n,2026-03-02,3\nB,2026-03-01,2\n,2026-03-02,4"
    assert cells(read_text(by_date).results) == cells(read_text(by_ad).results)
    assert cells(read_text(by_ad).results)["B", "2026-03-02", "clicks"] == 4


def test_identical_rows_are_a_question():
    table = HEADER + FIRST + SECOND + SECOND
    assert "Row 6 repeats row 4" in str(question_of(table))
    assert totals(read_text(table, repeats=Repeats.ONCE).results) == SUMS
    assert totals(read_text(table, repeats=Repeats.ADD).results)["clicks"] == 170


def test_breakdown_rows_with_the_same_figures_are_added_up():
    reading = read_text("Ad,Hour,Impressions,Clicks\nA,1,500,5\nA,2,500,5")
    assert totals(reading.results) == {"impressions": 1000, "clicks": 10}


def test_a_compact_pivot_tables_campaign_rows_are_totals():
    text = """
        Row Labels,Sum of Clicks,Sum of Spend
        Spring,1357,412.75
        Kite,1234,400.5
        Sail,123,12.25
        Rope,0,0
        Summer,77,31.2
        Mast,77,31.2
    """
    assert totals(read_text(text).results) == {"clicks": 1434, "spend": 443.95}


def test_round_figures_that_add_up_make_no_pivot_table():
    text = "Ad,Trials,Successes\nA,2000,20\nB,1000,10\nC,1000,10\nD,500,5\nE,500,5"
    assert totals(read_text(text).results) == {"impressions": 5000, "conversions": 50}


def test_a_compact_pivot_table_of_days_over_ads_is_refused():
    text = """
        Row Labels,Clicks,Spend
        2026-03-01,1357,412.75
        Kite,1234,400.5
        Sail,123,12.25
        2026-03-02,77,31
        Kite,70,30
        Rope,7,1
    """
    assert "both names and dates" in refusal_of(text)


def test_an_idle_ad_makes_no_row_a_total():
    days = (f"2026-03-{day:02},A,100.37,5\n2026-03-{day:02},B,0,0" for day in range(1, 11))
    assert totals(read_text("\n".join(["date,ad,spend,conversions", *days])).results)["spend"] == 1003.7


def test_nor_does_it_where_a_status_is_blank():
    text = "Ad,Notes,Spend,Clicks\nA,,100.37,51\nB,new,100.37,51\nC,off,0,0"
    assert names(read_text(text).results) == ["A", "B", "C"]


def test_a_pivot_table_may_have_many_ads_of_the_same_names_under_each_heading():
    lines = ["Row Labels,Spend,Clicks"]
    for campaign in ("Shoes", "Hats"):
        spend = [10.37 + ad + len(campaign) for ad in range(200)]
        lines += [
            f"{campaign},{sum(spend):.2f},1400",
            *(f"Kite {ad},{each:.2f},7" for ad, each in enumerate(spend)),
        ]
    results = read_text("\n".join(lines)).results
    assert (len(results.ads), totals(results)["clicks"], results.ads[-1].campaign) == (400, 2800, "Hats")


def test_a_pivot_table_may_have_three_levels():
    results = read_text("""
        Row Labels,Spend,Clicks
        Shoes,1111.10,1110
        Broad,358.01,357
        A,123.45,123
        B,234.56,234
        Narrow,753.09,753
        C,345.67,345
        D,407.42,408
    """).results
    assert (names(results), totals(results)["spend"]) == (["A", "B", "C", "D"], 1111.1)


def test_a_platforms_small_row_without_a_name_is_no_total():
    text = (
        "Day,Ad name,Amount spent (USD),Link clicks\n2026-03-01,A,90,40\n2026-03-01,,9,4\n2026-03-02,A,80,30"
    )
    assert "Row 3 has figures" in refusal_of(text)
