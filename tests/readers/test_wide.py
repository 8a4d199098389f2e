from datetime import date

import pytest

from app.records.results import Metric
from tests.readers.reading import cells, names, question_of, read_text, refusal_of, totals, workbook

LONG = cells(
    read_text("""
        date,ad,impressions,clicks
        2026-03-13,Red bike,100,1
        2026-03-13,Blue,200,2
        2026-03-14,Red bike,300,3
        2026-03-14,Blue,400,4
    """).results
)
CLICKS = {place: value for place, value in LONG.items() if place[2] == "clicks"}


@pytest.mark.parametrize(
    "table",
    [
        """
        Date,Red bike impressions,Red bike clicks,Red bike CTR,Blue impressions,Blue clicks,Total clicks
        2026-03-13,100,1,1%,200,2,3
        2026-03-14,300,3,1%,400,4,7
        """,
        """
        Day,Impressions (Red bike),Impressions (Blue),Link clicks - Red bike,Link clicks - Blue
        2026-03-13,100,200,1,2
        2026-03-14,300,400,3,4
        Total,400,600,4,6
        """,
        """
        Ad,13/03/2026 impressions,13/03/2026 clicks,14/03/2026 impressions,14/03/2026 clicks
        Red bike,100,1,300,3
        Blue,200,2,400,4
        """,
        """
        ,Red bike,,Blue,
        Date,Impressions,Clicks,Impressions,Clicks
        2026-03-13,100,1,200,2
        2026-03-14,300,3,400,4
        """,
        """
        Ad,13 Mar 2026,,14 Mar 2026,
        ,Impressions,Clicks,Impressions,Clicks
        Red bike,100,1,300,3
        Blue,200,2,400,4
        """,
        """
        Date,Impressions,,Clicks,
        ,Red bike,Blue,Red bike,Blue
        2026-03-13,100,200,1,2
        2026-03-14,300,400,3,4
        """,
        """
        Ad,Metric,13.03.2026,14.03.2026,Total
        Red bike,Impressions,100,300,400
        ,Clicks,1,3,4
        ,CTR,1%,1%,1%
        Blue,Impressions,200,400,600
        ,Clicks,2,4,6
        """,
        """
        Date,Metric,Red bike,Blue
        2026-03-13,Impressions,100,200
        2026-03-13,Clicks,1,2
        2026-03-14,Impressions,300,400
        2026-03-14,Clicks,3,4
        """,
        """
        Date,Ad,Metric,Value
        2026-03-13,Red bike,Impressions,100
        2026-03-13,Blue,Impressions,200
        2026-03-13,Red bike,Clicks,1
        2026-03-13,Blue,Clicks,2
        2026-03-14,Red bike,Impressions,300
        2026-03-14,Blue,Impressions,400
        2026-03-14,Red bike,Clicks,3
        2026-03-14,Blue,Clicks,4
        """,
    ],
)
def test_a_wide_sheet_gives_the_same_as_a_long_one(table):
    reading = read_text(table)
    assert (cells(reading.results), reading.warnings) == (LONG, [])


@pytest.mark.parametrize(
    "table",
    [
        "Date,Red bike,Blue,Total\n2026-03-13,1,2,3\n2026-03-14,3,4,7",
        ",2026-03-13,2026-03-14\nRed bike,1,3\nBlue,2,4\nTotal,3,7",
    ],
)
def test_the_title_or_the_user_says_what_a_plain_grid_counts(table):
    assert question_of(table).field == "values"
    assert cells(read_text(table, values=Metric.CLICKS).results) == CLICKS
    assert cells(read_text(f"Clicks in spring\n{table}").results) == CLICKS


def test_a_sheets_name_says_what_it_counts():
    rows = [["Ad", date(2026, 3, 13), date(2026, 3, 14)], ["Red bike", 1, 3], ["Blue", 2, 4]]
    assert cells(read_text(workbook(Clicks=rows)).results) == CLICKS


def test_metrics_may_be_the_rows():
    results = read_text(",A,B\nVisitors,1000,1100\nConversions,50,70").results
    assert (names(results), totals(results)) == (["A", "B"], {"impressions": 2100, "conversions": 120})


def test_numbered_periods_and_short_names_work_too():
    results = read_text(
        "period,A_trials,A_successes,B_trials,B_successes\n1,100,5,200,6\n2,300,7,400,8"
    ).results
    assert cells(results)["B", "2", "conversions"] == 8


def test_a_bad_cell_is_reported_under_its_own_column():
    message = refusal_of("Date,A clicks,B clicks\n2026-03-13,1,2\n2026-03-14,3,lots")
    assert "“lots” in row 3, column “B clicks”" in message


def test_kinds_of_one_metric_are_not_ads():
    results = read_text(
        "Date,Campaign,Paid impressions,Viral impressions,Link clicks,Viral clicks\n2026-03-13,X,9,8,2,1"
    ).results
    assert (names(results), totals(results)) == (["X"], {"impressions": 9, "clicks": 2})
