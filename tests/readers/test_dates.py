import pytest

from app.readers.reading import DateOrder
from tests.readers.reading import periods, question_of, read_text, refusal_of


def table(*dates, header="Date", title=""):
    return (
        title + f"{header}\tAd\tClicks\n" + "".join(f"{date}\tA\t{5 + n}\n" for n, date in enumerate(dates))
    )


def periods_of(*dates, header="Date", title="", **answers):
    return periods(read_text(table(*dates, header=header, title=title), **answers).results)


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-03-14", "2026/3/14", "20260314", "2026-03-14T23:30:00-08:00", "2026-03-14 00:00:00 UTC"),
        *("14/03/2026", "3/14/26", "14.03.26", "14-03-2026", "3/14/2026 12:00:00 AM", "14. 3. 2026"),
        *("14 Mar 2026", "14-Mar-26", "Mar 14, 2026", "Saturday, March 14th, 2026", "Sat 14 March 2026"),
        *(
            "14. März 2026",
            "14 de março de 2026",
            "sam. 14 mars 2026",
            "14 mar. 2026",
            "2026年3月14日",
            "46095",
        ),
    ],
)
def test_a_date_is_read_however_it_is_spelled(spelling):
    assert periods_of(spelling) == ["2026-03-14"]


@pytest.mark.parametrize(
    ("header", "cell", "period"),
    [
        ("Week", "2026-03-02", "2026-03-02..2026-03-08"),
        ("Week ending", "2026-03-08", "2026-03-02..2026-03-08"),
        ("Week", "2026-W10", "2026-03-02..2026-03-08"),
        ("Week", "2026-03-02 - 2026-03-05", "2026-03-02..2026-03-05"),
        ("Date", "2–8 March 2026", "2026-03-02..2026-03-08"),
        ("Date", "Dec 28 - Jan 3, 2027", "2026-12-28..2027-01-03"),
        ("Month", "February 2026", "2026-02-01..2026-02-28"),
        ("Month", "2026-02", "2026-02-01..2026-02-28"),
        ("Month", "2026-02-01", "2026-02-01..2026-02-28"),
        ("Month", "Feb-26", "2026-02-01..2026-02-28"),
        ("Week", "Week 3", "3"),
        ("Day", "2.0", "2"),
    ],
)
def test_a_period_may_be_a_week_a_month_a_range_or_a_number(header, cell, period):
    assert periods_of(cell, header=header) == [period]


def test_one_date_settles_the_order_of_all():
    assert periods_of("01/03/2026", "27/02/2026") == ["2026-02-27", "2026-03-01"]
    assert periods_of("01/03/2026", "01/27/2026") == ["2026-01-03", "2026-01-27"]


def test_the_title_or_another_column_settles_the_order():
    assert periods_of("03/04/2026", title="1 April 2026 - 7 April 2026\n") == ["2026-04-03"]
    other = read_text("Date,Ad,Clicks,Starts\n03/04/2026,A,5,2/27/2026")
    assert periods(other.results) == ["2026-03-04"]


def test_the_reader_asks_where_nothing_settles_the_order():
    question = question_of(table("03/04/2026"))
    assert question.choices == {
        "day-first": "Day first: 3 April 2026",
        "month-first": "Month first: 4 March 2026",
    }
    assert periods_of("03/04/2026", date_order=DateOrder.DAY_FIRST) == ["2026-04-03"]
    assert periods_of("04/04/2026") == ["2026-04-04"]


def test_an_answer_does_not_overrule_the_file():
    assert periods_of("03/04/2026", "03/14/2026", date_order=DateOrder.DAY_FIRST) == [
        "2026-03-04",
        "2026-03-14",
    ]


def test_a_date_that_cannot_be_read_is_reported_with_its_row():
    assert "“2026-02-30” in row 3, column “Date”, is not a date" in refusal_of(
        table("2026-02-27", "2026-02-30")
    )
    assert "another order" in refusal_of(table("14/03/2026", "03/15/2026"))
    assert "“soon” in row 2" in refusal_of(table("soon"))
    assert "Row 3 has figures, but nothing in column “Date”" in refusal_of(
        table("2026-02-27", "", "2026-02-28")
    )


def test_dates_without_a_year_take_it_from_the_title_or_the_user():
    assert question_of(table("31 Dec", "1 Jan")).field == "year"
    assert periods_of("31 Dec", "1 Jan", year=2027) == ["2026-12-31", "2027-01-01"]
    assert periods_of("3 Mar", title="March 2026\n") == ["2026-03-03"]


@pytest.mark.parametrize(
    ("title", "filename"),
    [
        ("March 1, 2026 - March 7, 2026\n", "downloaded 2026-05-05.csv"),
        ("Start Date: 2026-03-01\nEnd Date: 2026-03-07\nGenerated: 2026-03-09\n", ""),
        ("1. März 2026 – 7. März 2026\n", ""),
        ("", "Acme-Ads-Mar-1-2026-Mar-7-2026.csv"),
        ("", "Conta-Anúncios-1-de-mar-de-2026-7-de-mar-de-2026.csv"),
        ("", "Campaigns(2026.03.01-2026.03.07).csv"),
        ("Exported on 9 March 2026\n", "report_20260301_20260307 (1).csv"),
        ("", "Campaign Report-2026-03-01 to 2026-03-07.csv"),
        ("", "report_2026-03-01_2026-03-07.csv"),
    ],
)
def test_a_table_without_dates_takes_them_from_its_title_or_its_name(title, filename):
    assert periods(read_text(f"{title}Ad\tClicks\nA\t5", filename).results) == ["2026-03-01..2026-03-07"]


def test_the_time_of_a_download_is_not_the_date_of_its_results():
    assert read_text("Ad,Clicks\nA,5", "export_20260309_141500.csv").undated
    assert read_text("Exported: 2026-03-09\nAd,Clicks\nA,5").undated
    assert "9 March 2026" in read_text("Ad,Clicks\nA,5", "export 2026-03-09.csv").warnings[0]


def test_a_week_is_cut_to_the_reports_range():
    found = periods_of("2026-03-02", "2026-03-09", header="Week", title="March 4, 2026 - March 10, 2026\n")
    assert found == ["2026-03-04..2026-03-08", "2026-03-09..2026-03-10"]


def test_linkedin_gives_only_the_start_of_a_range():
    title = "Report Start: January 15, 2026, 12:00 AM\nReport End: February 20, 2026, 11:59 PM\n"
    header = "Start Date (in UTC)"
    assert periods_of("1/15/2026", header=header, title=title) == ["2026-01-15..2026-02-20"]
    monthly = periods_of("1/15/2026", "2/1/2026", header=header, title=title)
    assert monthly == ["2026-01-15..2026-01-31", "2026-02-01..2026-02-20"]


def test_a_campaigns_own_start_and_end_are_not_the_period():
    title = "March 1, 2026 - March 7, 2026\n"
    reading = read_text(f"{title}Campaign,Start date,End date,Clicks\nA,2025-01-01,2027-01-01,5")
    assert periods(reading.results) == ["2026-03-01..2026-03-07"]
    assert read_text("Campaign,Start date,End date,Clicks\nA,2025-01-01,,5").undated


def test_ranges_that_touch_end_the_day_before_and_others_that_overlap_are_refused():
    rows = "From,To,Ad,Clicks\n2026-03-01,2026-03-08,A,5\n2026-03-{},2026-03-15,A,6"
    assert periods(read_text(rows.format("08")).results) == [
        "2026-03-01..2026-03-07",
        "2026-03-08..2026-03-14",
    ]
    assert "Rows 2 and 3" in refusal_of(rows.format("05"))


def test_dates_under_an_unknown_header_are_not_added_up():
    assert periods_of("2026-03-01", "2026-03-02", header="Wann") == ["2026-03-01", "2026-03-02"]


@pytest.mark.parametrize(
    ("header", "parts", "period"),
    [
        ("Year,Month,Day", "2026,3,4", "2026-03-04"),
        ("Day,Month,Year", "4,March,2026", "2026-03-04"),
        ("Month,Day", "March,4", "2026-03-04"),
        ("Year,Week", "2026,10", "2026-03-02..2026-03-08"),
        ("Year,Month", "2026,Feb", "2026-02-01..2026-02-28"),
        ("Month", "February", "2026-02-01..2026-02-28"),
    ],
)
def test_a_date_may_be_spread_over_columns(header, parts, period):
    assert periods(read_text(f"{header},Ad,Clicks\n{parts},A,5", year=2026).results) == [period]


def test_days_numbered_within_weeks_are_not_added_up():
    assert "start again with each “Week”" in refusal_of("Week,Day,Ad,Clicks\n1,1,A,5\n2,1,A,6")


@pytest.mark.parametrize("end", ["2026-03-07 23:59:59", "2026-03-08 00:00:00"])
def test_a_range_ends_on_its_last_minute_or_at_the_next_midnight(end):
    results = read_text(f"Start time,End time,Ad,Clicks\n2026-03-01 00:00:00,{end},A,1").results
    assert periods(results) == ["2026-03-01..2026-03-07"]
