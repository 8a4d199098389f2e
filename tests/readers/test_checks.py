"""A reading that fails the last check is mended or asked about, and all questions come in one round."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli import main
from app.readers import read
from app.readers.reading import DateOrder, DateSpan, Meaning, MoneyUnit
from app.records.results import Outcome
from benchmarks.reading import DAMAGES, damaged_samples
from tests.readers.reading import names, periods, question_of, read_text, refusal_of, totals

FAULTS = Path(__file__).parents[1] / "faults"
EXPECTED = json.loads((FAULTS / "expected.json").read_text(encoding="utf-8"))
ANSWERS = {"value_as_conversions.csv": {"columns": {"conversion": Meaning.IGNORE}}}
HEADER = "Campaign,Ad,Impressions,Clicks,Spend\n"
SHOES = "Shoes,A,4100,61,41.37\nShoes,B,5033,74,52.71\n"
HATS = "Hats,C,7413,98,64.47\nHats,D,3313,81,55.87\n"
SUMS = {"impressions": 19859, "clicks": 314, "spend": 214.42}


@pytest.mark.parametrize("name", [name for name, each in EXPECTED.items() if "totals" in each])
def test_each_misread_file_now_gives_its_totals(name):
    expected = EXPECTED[name]
    results = read_text((FAULTS / name).read_bytes(), name, **ANSWERS.get(name, {})).results
    found = {metric: total for metric, total in totals(results).items() if total}
    assert found == pytest.approx(expected["totals"], abs=0.005)
    assert len(results.ads) == expected.get("ads", len(results.ads))
    days = periods(results)
    assert (days[0], days[-1]) == (expected.get("first_date", days[0]), expected.get("last_date", days[-1]))


@pytest.mark.parametrize(
    ("command", "name", "words"),
    [
        ("read", "value_as_conversions.csv", "--column conversion=revenue"),
        ("read", "result_choices_cut.csv", "one of:\n  --result-type actions:onsite_conversion.lead_grouped"),
        ("plan", "meta_no_data.csv", "has no results"),
        ("plan", "plan_lifetime_totals.csv", "Answer with --period"),
    ],
)
def test_a_command_stops_where_a_reading_would_be_wrong(command, name, words):
    result = CliRunner().invoke(main, [command, str(FAULTS / name)])
    assert (result.exit_code, words in result.stderr) == (1, True)


def test_budgets_in_cents_are_divided_despite_one_day_of_high_spend():
    holders = read_text((FAULTS / "budget_in_cents.csv").read_bytes()).results.holders
    assert [holder.budgets[-1].amount for holder in holders] == [40, 25]


def test_spend_far_above_the_budgets_is_a_question():
    assert question_of("date,ad,clicks,spend,budget\n2026-03-01,A,61,4137,40").field == "money_unit"
    lifetime = "ad,clicks,spend,budget\nA,900,1080.7,3"
    assert question_of(lifetime, filename="campaigns 2026-03-14.csv").field == "period"


@pytest.mark.parametrize("damage", DAMAGES)
def test_no_damage_that_a_file_shows_is_read_wrong(damage):
    assert {case.outcome() for case in damaged_samples(damage, seed=0) if case.shows_it} <= {"right", "asked"}


@pytest.mark.parametrize(
    "text",
    [
        f"{SHOES}Shoes,Kokku,9133,135,94.08\n{HATS}Hats,Kokku,10726,179,120.34",
        f"Shoes,Shoes,9133,135,94.08\n{SHOES}Hats,Hats,10726,179,120.34\n{HATS}",
        f"{SHOES}Hertz,Whole shop,19859,314,214.42\n{HATS}",
    ],
)
def test_a_row_that_sums_others_is_left_out_whatever_it_is_called(text):
    results = read_text(HEADER + text).results
    assert (totals(results), names(results)) == (SUMS, ["A", "B", "C", "D"])


def test_a_sum_of_neighbours_that_fits_no_level_is_a_question():
    text = f"{HEADER}{SHOES}Both,Pair,9133,135,94.08\n{HATS}"
    assert "Row 4 equals the sum" in str(question_of(text))
    assert len(read_text(text, trust_rows=True).results.ads) == 5


def test_two_breakdowns_of_the_same_results_are_a_question():
    rows = [
        "Age,18-24,4100,61,41.37",
        "Age,25-34,5033,74,52.71",
        "Device,Phone,4000,60,40",
        "Device,PC,5000,70,50",
    ]
    text = "\nKite,".join(["Ad,Breakdown,Segment,Impressions,Clicks,Spend", *rows, "Device,TV,133,5,4.08"])
    assert "“Age” and “Device” under “Breakdown” come to the same figures" in str(question_of(text))


def test_a_larger_total_is_a_question_once():
    text = f"{HEADER}{SHOES}Total,,19859,314,214.42"
    assert "where its total is 19,859" in str(question_of(text))
    accepted = read_text(text, trust_rows=True)
    assert not accepted.warnings
    assert read(text.encode(), habits={accepted.signature: accepted.habits}).rows == 2


def test_the_total_of_a_whole_account_may_be_larger():
    assert read_text(f"{HEADER}{SHOES}Total: Account,,19859,314,214.42").rows == 2


@pytest.mark.parametrize(
    "layout", ["Total spend,{}\n\n{}", "Clicks,Spend\n135,{}\n\n{}", "{1}\nTotal spend,{0}"]
)
def test_a_total_above_or_below_the_table_is_checked(layout):
    assert read_text(layout.format(94.08, HEADER + SHOES)).confirmations
    assert question_of(layout.format(94.08, HEADER + SHOES + HATS)).field == "trust_rows"


@pytest.mark.parametrize("last", ["2026-03-02,B,1", "2026-03-02,B", "2026-03-0"])
def test_a_sheet_that_is_cut_off_in_its_last_row_is_a_question(last):
    assert "cut off" in str(question_of(f"date,ad,spend,conversions\n2026-03-01,A,100,5\n{last}"))


def test_more_clicks_than_impressions_is_a_question():
    assert "may be swapped" in str(question_of("Ad,Impressions,Clicks\nA,61,4100"))


def test_dates_a_week_or_a_month_apart_are_weeks_or_months():
    def text(*days):
        return "Date,Ad,Clicks" + "".join(f"\n2026-{day},A,5" for day in days)

    weekly = read_text(text("03-02", "03-09", "03-23"))
    assert periods(weekly.results)[-1] == "2026-03-23..2026-03-29"
    later = read(text("03-30").encode(), habits={weekly.signature: weekly.habits})
    assert periods(later.results) == ["2026-03-30..2026-04-05"]
    assert (
        periods(read_text(text("03-02", "03-09", "03-16"), date_span=DateSpan.DAY).results)[0] == "2026-03-02"
    )
    for days in (("01-01", "02-01", "03-01"), ("01-31", "02-28", "03-31")):
        assert periods(read_text(text(*days)).results)[1] == "2026-02-01..2026-02-28"


def test_a_lone_date_under_an_unknown_header_is_asked_about_once():
    text = "Stamp,Thing,Cost,Orders\n2026-03-0{0},A,12,3\n2026-03-0{0},B,9,1"
    assert "Stamp=date" in question_of(text.format(1)).choices
    first = read_text(text.format(1), columns={"Stamp": Meaning.DATE})
    later = read(text.format(2).encode(), habits={first.signature: first.habits})
    assert periods(later.results) == ["2026-03-02"]


def test_all_doubts_are_asked_in_one_round_and_may_be_declined():
    text = "Date,Ad,Impressions,Clicks,Zqa,Zqb\n03/04/2026,A,900,40,12.5,3\n03/04/2026,B,800,30,9.5,2"
    first = question_of(text)
    asked = [(each.field, list(each.choices)[-1]) for each in (first, *first.others)]
    assert asked == [
        *(("columns", f"{metric}=ignore") for metric in ("spend", "conversions", "revenue")),
        ("date_order", "month-first"),
    ]
    columns = {"Zqa": Meaning.SPEND, "conversions": Meaning.IGNORE, "revenue": Meaning.IGNORE}
    assert totals(read_text(text, columns=columns, date_order=DateOrder.DAY_FIRST).results)["spend"] == 22


@pytest.mark.parametrize("header", ["Labels", "Marketplace", "Zqa", "Keyword ID", "Advertised SKU"])
def test_a_platforms_other_columns_are_summed_unasked(header):
    text = f"Campaign,Ad,{header},Impr.,Clicks,Cost\nX,A,one,90,4,2\nX,A,two,80,3,1"
    assert names(read_text(text).results) == ["A"]


@pytest.mark.parametrize(("one", "other", "ads"), [("facebook", "instagram", 1), ("Facebook", "Google", 2)])
def test_one_platforms_placements_are_no_channels(one, other, ads):
    assert len(read_text(f"Campaign,Platform,Clicks\nX,{one},4\nX,{other},3").results.ads) == ads


def test_x_counts_every_tap_as_a_click_so_its_link_clicks_are_read():
    text = "promoted_tweet_id,clicks,url_clicks,billed_charge_local_micro\nab1,280,12,46000000"
    assert totals(read_text(text).results) == {"clicks": 12, "spend": 46}


@pytest.mark.parametrize(
    "header",
    [
        "Valore conversione acquisti Meta",
        "ウェブサイト購入コンバージョン値",
        "Nilai konversi pembelian situs web",
        "Käufe auf Meta: Wert",
    ],
)
def test_a_column_of_conversion_value_is_read_by_its_words(header):
    assert totals(read_text(f"Ad,Spend,Leads,{header}\nA,12,0,80.5\nB,9,3,").results)["revenue"] == 80.5


def test_a_value_that_only_a_late_row_has_is_not_dropped():
    rows = "".join(f"Ad {at},12,0,\n" for at in range(4000))
    assert "Is it “Demo value”" in refusal_of(f"Ad,Spend,Leads,Demo value\n{rows}Last,9,1,80.5")


def test_profit_and_qualified_leads_are_kept_beside_the_metrics():
    results = read_text("Ad,Spend,Leads,Qualified leads,Profit (EUR)\nA,12,5,2,-3.5\nB,9,3,1,40").results
    assert results.outcomes == (Outcome("Qualified leads"), Outcome("Profit", is_money=True))
    assert [results.column(each).sum() for each in ("conversions", *results.outcomes)] == [8, 3, 36.5]


def test_subject_lines_are_tested_by_their_opens():
    results = read_text("Subject, Sent, Opened\nHello, 1000, 210\nHi, 1000, 250").results
    assert (names(results), totals(results)) == (["Hello", "Hi"], {"impressions": 2000, "conversions": 460})


@pytest.mark.parametrize("cell", ["45%", "0.45", "#DIV/0!", "(3.50)"])
def test_a_margin_that_is_no_plain_amount_holds_up_no_import(cell):
    assert read_text(f"Ad,Spend,Leads,Gross margin\nA,12,5,{cell}").results.outcomes == ()


def test_metas_cost_per_result_may_be_for_a_thousand_people_reached():
    rows = [
        "A,Reach,9137,61,41.37,4.527744",
        "B,Reach,7413,74,52.71,7.110482",
        "C,Reach,3313,81,55.87,16.863870",
    ]
    header = "Ad name,Result type,Results,Link clicks,Amount spent (EUR),Cost per result"
    assert "conversions" not in totals(read_text("\n".join([header, *rows])).results)


def test_a_total_row_may_be_short():
    assert read_text("Campaign,Impr.,Clicks,Cost,CTR\nA,90,4,2,1%\nB,80,3,1,1%\nTotal,170,7,3").rows == 2


def test_a_total_row_does_not_hide_the_columns_of_start_and_end():
    text = (
        "Start,End,Ad,Impressions,Clicks\n2026-03-02,2026-03-08,A,4100,61\n2026-03-02,2026-03-08,B,5033,74\n"
    )
    assert read_text(f"{text}Total,,,9133,135\n").results.periods == read_text(text).results.periods != ()
    assert not read_text(f"{text}Total,,,9133,135\n").undated


@pytest.mark.parametrize("last", ["Total,,3", "Exported by Sam,,", ",Total,3"])
def test_a_row_under_a_log_of_visitors_is_no_visitor(last):
    visits = "".join(f"u{each},{'AB'[each % 2]},{int(each < 3)}\n" for each in range(10))
    results = read_text(f"user_id,group,converted\n{visits}{last}\n").results
    assert totals(results) == {"impressions": 10, "conversions": 3}


def test_thousands_in_counts_beside_decimal_commas_raise_no_doubt():
    rows = (
        "A;4,100;61;1,49;41,37",
        "B;5,033;74;1,47;52,71",
        "C;7,413;98;1,32;64,47",
        "D;3,313;81;2,44;55,87",
    )
    assert totals(read_text("\n".join(["Ad;Impressions;Clicks;CTR;Spend", *rows])).results) == pytest.approx(
        SUMS
    )


def test_german_words_in_capitals_are_not_taken_for_a_page_of_dos():
    header, rows = (
        (FAULTS.parent / "readers/samples/meta_de_excel_cp1252.csv").read_text("cp1252").split("\n", 1)
    )
    assert "Straßenrenner" in names(read(f"{header.upper()}\n{rows}".encode("cp1252")).results)


def test_one_unknown_column_is_one_question_whatever_it_may_hold():
    question = question_of("Ad,Impressions,Won,Spend\nA,4100,6,41.37\nB,5033,7,52.71\n")
    assert ([*question.choices], question.others) == (["Won=conversions", "Won=clicks", "Won=ignore"], ())


@pytest.mark.parametrize(
    ("currency", "is_asked"), [("PLN", True), ("USD", True), ("JPY", False), ("VND", False)]
)
def test_whole_amounts_may_be_cents_where_the_currency_has_them(currency, is_asked):
    text = f"Ad,Impressions,Clicks,Spend ({currency})\nA,9100,610,41300\nB,5033,740,52700"
    if is_asked:
        assert question_of(text).field == "money_unit"
    else:
        assert totals(read_text(text).results)["spend"] == 94000


def test_spend_that_dwarfs_a_revenue_with_cents_may_be_in_cents():
    text = "Ad,Impressions,Spend,Revenue\nA,9100,4137,120.5\nB,5033,5271,177.5"
    assert question_of(text).field == "money_unit"
    assert totals(read_text(text, money_unit=MoneyUnit.CENTS).results)["spend"] == 94.08


def test_conversions_with_cents_beside_a_smaller_whole_spend_are_a_question():
    assert "may be swapped" in str(question_of("Ad,Clicks,Conversions,Spend\nA,61,41.37,2\nB,74,52.71,4"))
    assert read_text("Ad,Clicks,Conversions,Cost (JPY)\nA,61,2.37,4130\nB,74,4.71,5270").rows == 2


def test_few_link_clicks_do_not_give_way_to_all_clicks():
    header = "Ad name,Amount spent (EUR),Link clicks,Clicks (all),CPC (all)"
    rows = "A,41.37,2,61,0.678197", "B,52.71,4,74,0.712297", "C,64.47,3,98,0.657857"
    assert totals(read_text("\n".join([header, *rows])).results)["clicks"] == 9


@pytest.mark.parametrize(
    ("header", "roas"), [("ROAS", "0.02"), ("Conv. value / Cost (Platform Comparable)", "2.5")]
)
def test_no_revenue_is_worked_out_from_a_coarse_or_foreign_roas(header, roas):
    assert "revenue" not in totals(
        read_text(f"Campaign,Cost,Conversions,{header}\nA,904.26,15,{roas}").results
    )


def test_ad_sets_of_one_name_with_different_budgets_have_none():
    header = "Day,Ad set name,Ad set budget,Amount spent (EUR),Link clicks"
    rows = (
        "2026-03-02,New ad set,50,41.37,61",
        "2026-03-02,New ad set,100,92.71,74",
        "2026-03-02,Old,30,28.1,9",
    )
    reading = read_text("\n".join([header, *rows]))
    assert [holder.amount for holder in reading.results.holders] == [None, 30]
    assert any("“New ad set” has several budgets" in note for note in reading.notes)


@pytest.mark.parametrize(
    ("header", "metric"),
    [("리드", "conversions"), ("7日間の総注文数", "conversions"), ("7日間の総売上高", "revenue")],
)
def test_korean_leads_and_amazons_japanese_sales_are_known(header, metric):
    assert totals(read_text(f"Ad,Spend,{header}\nA,400,3").results) == {"spend": 400, metric: 3}


def days_of_two_ads(figures, days):
    lines = (
        f"2026-{day},{ad},{figures(at, size)}"
        for at, day in enumerate(days)
        for ad, size in (("A", 5), ("B", 3))
    )
    return "Date,Ad,Spend,Clicks\n" + "\n".join(lines)


DAYS = [f"03-{day}" for day in range(26, 32)] + [f"04-0{day}" for day in range(1, 7)]


@pytest.mark.parametrize("restart", [len(DAYS), 6])
def test_running_totals_are_not_added_up_as_days(restart):
    text = days_of_two_ads(
        lambda at, size: f"{(at % restart + 1) * size * 11},{(at % restart + 1) * size}", DAYS
    )
    assert "running totals" in str(question_of(text))
    assert periods(read_text(text, trust_rows=True).results)


def test_a_budget_that_is_raised_each_day_is_no_running_total():
    text = days_of_two_ads(lambda at, size: f"{(at + 1) * size * 11},{size * at + 9 * (at % 2)}", DAYS)
    assert len(periods(read_text(text).results)) == len(DAYS)


def test_an_average_with_a_date_does_not_become_an_ad():
    text = "Date,Ad,Spend,Clicks\n2026-03-01,A,10,1\n2026-03-01,B,20,5\n2026-03-01,Average,15,3"
    assert "Row 4 is the average of the others" in str(question_of(text))


def test_a_weeks_line_under_its_days_is_skipped():
    text = (
        "Date,Ad,Spend,Clicks,Impressions\n2026-03-01,A,41.37,61,4100\n2026-03-02,A,52.71,74,5033\n"
        "Week 9,,94.08,135,9133\n2026-03-03,A,64.47,98,7413\n2026-03-04,A,55.87,81,3313"
    )
    assert totals(read_text(text).results) == pytest.approx(SUMS)
