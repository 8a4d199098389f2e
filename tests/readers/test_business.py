"""Shops' and CRMs' files."""

from datetime import date

import pytest

from app.readers.business import Accept, read_business_files
from app.readers.reading import Answers, DateOrder
from app.records.errors import Question, Refusal

ORDERS_HEADER = (
    "Name,Email,Financial Status,Paid at,Currency,Subtotal,Total,Created at,Lineitem quantity,"
    "Lineitem name,Billing Address1,Cancelled at,Refunded Amount\n"
)
ORDERS = ORDERS_HEADER + (
    '#1001,ida@example.com,paid,,EUR,90,100.00,2026-03-07 23:51:53 -0800,1,Lamp,"1 Elm St\nFlat 2",,0.00\n'
    "#1001,ida@example.com,,,,,,2026-03-07 23:51:53 -0800,2,Bulb,,,\n"
    "#1002,bo@example.com,partially_refunded,,EUR,70,80.00,2026-03-09 00:10:00 -0700,1,Lamp,,,30.00\n"
    "#1003,cy@example.com,refunded,,EUR,70,80.00,2026-03-09 08:00:00 -0700,1,Lamp,,,80.00\n"
    "#1004,di@example.com,voided,,EUR,70,80.00,2026-03-09 09:00:00 -0700,1,Lamp,,,0.00\n"
    "#1005,ed@example.com,paid,,EUR,70,80.00,2026-03-09 10:00:00 -0700,1,Lamp,,2026-03-10 10:00 -0700,0.00\n"
    "#1006,fa@example.com,paid,,EUR,0,0.00,2026-03-09 11:00:00 -0700,1,Sample,,,0.00\n"
)
ANALYTICS = """\
# ----------------------------------------
# Monetization overview
# ----------------------------------------
#
# Start date: 20260301
# End date: 20260303
Nth day,Total revenue
0002,30.5
0000,10
0001,0

# Start date: 20260301
# End date: 20260303
Item name,Purchases
Lamp,4

# Start date: 20260301
# End date: 20260303
Nth day,Key events
0000,1
0002,3
0001,0

# Start date: 20260226
# End date: 20260228
Nth day,Total revenue
0000,999
"""
DEALS = """\
Record ID,Deal Name,Deal Stage,Amount,Create Date,Close Date,Original Traffic Source,\
Original Traffic Source Drill-Down 1,Original Traffic Source Drill-Down 2
1,Ida's roof,Closed Won,"9,000.00",2026-03-02 09:15,2026-04-01 10:00,Paid Search,solar_search,cheap panels
2,Bo's barn,Closed Won,1000,2026-03-02 11:00,2026-04-03 10:00,Paid Search,solar_search,panels
3,Cy's shed,Closed Lost,,2026-03-03 11:00,,Paid Social,Facebook,solar leads
4,Di's flat,Closed Lost,,2026-03-03 12:00,,Offline Sources,CRM_UI,di@example.com
"""


def read(*texts, accept=Accept.DAILY, **answers):
    return read_business_files([text.encode() for text in texts], Answers(**answers), accept)[0]


def sales(data):
    return [(date.fromordinal(each.day).isoformat(), each.orders, each.revenue) for each in data.sales]


def test_orders_count_once_on_the_shops_own_day_and_net_of_refunds():
    data = read(ORDERS)
    assert sales(data) == [("2026-03-07", 1, 100), ("2026-03-08", 0, 0), ("2026-03-09", 1, 50)]
    assert data.currency == "EUR"
    assert data.notes == ("Left out 4 orders: cancelled, refunded or free.",)


def test_the_parts_of_an_export_add_up_and_an_order_in_two_of_them_counts_once():
    later = ORDERS_HEADER + "#1007,gi@example.com,paid,,EUR,9,10.00,2026-03-09 12:00:00 -0700,1,Bulb,,,0.00\n"
    assert sales(read(ORDERS, later, later))[-1] == ("2026-03-09", 2, 60)


def test_abandoned_checkouts_are_not_sales():
    with pytest.raises(Refusal, match="abandoned checkouts"):
        read(ORDERS_HEADER + "#9,ida@example.com,,,EUR,90,100.00,2026-03-07 10:00:00 -0800,1,Lamp,,,\n")


@pytest.mark.parametrize(
    "text",
    [
        "Day,Orders,Net sales,Total sales,Total sales (previous_period)\n"
        "2026-03-13,2,1000,1200.5,7\n2026-03-15,0,-40,-50,7\n",
        "Shop sales\n\nDate;Orders;Revenue\n15.03.2026;0;-50,00\n\n13.03.2026;2;1.200,50\nTotal;2;1.150,50\n",
        'DATE,ORDERS,REVENUE\n3/13/2026,2,"$1,200.50"\n3/15/2026,0,-$50.00\n',
    ],
)
def test_daily_sales_are_the_same_however_they_are_spelled(text):
    assert sales(read(text)) == [("2026-03-13", 2, 1200.5), ("2026-03-14", 0, 0), ("2026-03-15", 0, -50)]


def test_a_day_that_is_not_filled_in_is_unknown_rather_than_zero():
    assert sales(read("Date,Orders\n2026-03-13,2\n2026-03-14,\n")) == [("2026-03-13", 2, None)]


def test_orders_that_are_split_by_product_are_left_out():
    text = "Day,Product title,Orders,Total sales\n2026-03-13,Lamp,1,90\n2026-03-13,Bulb,1,10\n"
    assert sales(read(text)) == [("2026-03-13", None, 100)]


def test_analytics_tables_are_joined_by_their_offsets_and_a_compared_range_is_left_out():
    assert sales(read(ANALYTICS)) == [("2026-03-01", 1, 10), ("2026-03-02", 0, 0), ("2026-03-03", 3, 30.5)]


def test_an_ambiguous_date_is_a_question():
    text = "Date,Orders\n03/04/2026,1\n05/06/2026,1\n"
    with pytest.raises(Question, match="day first or month first"):
        read(text)
    assert sales(read(text, date_order=DateOrder.DAY_FIRST))[0] == ("2026-04-03", 1, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Date,Orders\n2026-03-13,many\n", "“many” in row 2, column “Orders”, is not a number"),
        ("Date,Orders,Revenue\n2026-03-13,1,\n", "“Revenue” is empty"),
        ("Date,Orders\n2026-03-13,-1\n", "cannot be negative"),
        ("Date,Sales\n2026-03-13,12\n", "a count or an amount"),
        ("Month,Revenue\n2026-03,12\n2026-04,14\n", "not single days"),
        ("Date,Revenue\n2026-03-13,€12\n2026-03-14,£14\n", "EUR and GBP"),
    ],
)
def test_a_file_that_cannot_be_trusted_names_the_cause(text, cause):
    with pytest.raises(Refusal, match=cause):
        read(text)


def test_deals_are_summed_by_day_campaign_and_stage_and_nothing_personal_is_kept():
    data = read(DEALS)
    assert [(each.tag, each.stage, each.count, each.amount) for each in data.tallies] == [
        ("solar_search", "Closed Won", 2, 10_000),
        ("", "Closed Lost", 1, 0),
        ("solar leads", "Closed Lost", 1, 0),
    ]


def test_daily_counts_keep_their_headers_as_outcomes():
    data = read(
        "Day,Campaign,Ad set,Qualified leads,Pipeline value,Qualified rate\n2026-03-02,A,B,2,900,40%\n"
    )
    assert [(each.tag, each.stage, each.count, each.amount) for each in data.tallies] == [
        ("A › B", "Pipeline value", None, 900),
        ("A › B", "Qualified leads", 2, None),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Date,Ad,Spend,Qualified leads\n2026-03-02,A,10,1\n",
        "Date,Ad,Purchases,Revenue\n2026-03-02,A,1,90\n",
        "Date,Campaign,Status,Conversions\n2026-03-02,A,Active,1\n",
        "not a table",
    ],
)
def test_a_report_on_ads_is_left_to_the_other_reader(text):
    assert read_business_files([text.encode(), ORDERS.encode()])[1] == [0]


def test_only_lists_are_taken_where_daily_figures_might_be_an_ads():
    assert read("Date,Orders\n2026-03-13,1\n", accept=Accept.LISTS) is None
    assert read(ORDERS, accept=Accept.LISTS).sales


@pytest.mark.parametrize(
    "sheet",
    [
        b"Date,Campaign,Stage,Cost,Leads,Email\n2026-03-01,Forms,Top,20.10,3,ann@example.com",
        b"Date,Campaign,Stage,Amount,Leads\n2026-03-01,Forms,Top,20.10,3",
        b"Date,Campaign,Outlay,Leads,Qualified leads\n2026-03-01,Forms,20.10,3,1",
        b"Date,Channel,Orders,Revenue\n2026-03-01,Meta,3,120.50",
    ],
)
def test_what_may_be_a_sheet_of_the_ads_results_is_left_for_the_preview(sheet):
    assert read_business_files([sheet]) == (None, [0])


@pytest.mark.parametrize("blank", ["", "n/a"])
def test_a_blank_beside_a_days_sales_is_not_known_and_beside_none_is_zero(blank):
    days = f"2026-03-17,12,{blank}\n2026-03-18,0,{blank}\n2026-03-19,{blank},99.90"
    sales = read_business_files([f"Day,Orders,Total sales\n{days}".encode()])[0].sales
    assert [(each.orders, each.revenue) for each in sales] == [(12, None), (0, 0), (None, 99.9)]
