"""A file's own rates check its columns and show their unit."""

import pytest

from app.readers import read
from app.readers.reading import Meaning, MoneyUnit
from tests.readers.reading import names, periods, question_of, read_text, sample, totals

# Impressions, clicks, conversions and spend.
ROWS = [
    (4100, 61, 2, 41.3),
    (5033, 74, 4, 52.7),
    (7413, 98, 3, 64.47),
    (3313, 81, 5, 55.87),
    (9726, 175, 7, 87.64),
]
SUMS = {"impressions": 29585, "clicks": 489, "conversions": 21, "spend": 301.98}
CELLS = {
    "impressions": lambda i, c, v, s: i,
    "clicks": lambda i, c, v, s: c,
    "conversions": lambda i, c, v, s: v,
    "spend": lambda i, c, v, s: s,
    "cents": lambda i, c, v, s: round(s * 100),
    "micros": lambda i, c, v, s: round(s * 1e6),
    "thousands": lambda i, c, v, s: f"{s / 1000:.5f}",
    "revenue": lambda i, c, v, s: 50.5 * v,
    "micro_cpc": lambda i, c, v, s: round(s / c * 1e6),
    "cpc": lambda i, c, v, s: f"{s / c:.3f}",
    "cpa": lambda i, c, v, s: f"{s / v:.2f}",
    "roas": lambda i, c, v, s: f"{50 * v / s:.6f}",
    "roas_percent": lambda i, c, v, s: f"{50 * v / s:.4%}",
}


def table(**columns):
    """Each keyword is a header, and its value says what the column holds."""
    rows = [
        [f"Kite {'ABCDE'[at]}", *(CELLS[each](*row) for each in columns.values())]
        for at, row in enumerate(ROWS)
    ]
    return "\n".join(",".join(map(str, row)) for row in [["Ad", *columns], *rows])


def test_known_headers_are_confirmed():
    reading = read_text(table(Impressions="impressions", Clicks="clicks", Spend="spend", CPC="cpc"))
    assert reading.confirmations == ["Clicks and spend agree with the file’s own CPC."]


def test_a_rate_of_something_else_confirms_nothing():
    assert not read_text(
        table(Impressions="impressions", Clicks="clicks", Spend="spend", CPC="cpa")
    ).confirmations


def test_unknown_columns_are_asked_about_and_then_checked_by_the_rates():
    text = table(Clicks="clicks", Kulut="spend", CPC="cpc")
    assert "Kulut=spend" in question_of(text).choices
    assert read_text(text, columns={"Kulut": Meaning.SPEND}).confirmations


def test_rates_that_fit_only_swapped_columns_are_a_question():
    text = table(Clicks="clicks", Spend="revenue", Revenue="spend", CPC="cpc")
    assert "CPC fits only if “Spend” holds the revenue" in str(question_of(text))
    mended = read_text(text, columns={"Spend": Meaning.REVENUE, "Revenue": Meaning.SPEND})
    assert totals(mended.results)["spend"] == SUMS["spend"]


def test_a_rate_that_is_a_thousand_times_off_is_a_question():
    assert "1,000 times off" in str(question_of(table(Clicks="clicks", Spend="thousands", CPC="cpc")))


def test_a_price_in_micros_beside_whole_spend_is_no_fault():
    assert (
        totals(read_text(table(Clicks="clicks", Spend="spend", CPC="micro_cpc")).results)["spend"] == 301.98
    )


@pytest.mark.parametrize("unit", ["cents", "micros"])
def test_the_rates_show_the_unit(unit):
    reading = read_text(table(Clicks="clicks", Spend=unit, CPC="cpc"))
    assert (totals(reading.results)["spend"], reading.habits.money_unit) == (301.98, unit)


def test_a_click_that_costs_thousands_is_a_question():
    text = "Ad,Clicks,Spend\nA,61,41312345\nB,74,52712345"
    assert question_of(text).field == "money_unit"
    assert totals(read_text(text, money_unit=MoneyUnit.MICROS).results)["spend"] == 94.02469


@pytest.mark.parametrize(
    ("text", "spend"),
    [
        (sample("reddit_fivetran_micros.csv"), 301.02),
        ("Ad,Clicks,Spend (USD)\nA,61,41312345", 41.312345),
        ("Ad,Clicks,Spend\nA,61,41310000", 41.31),
        ("Ad,Clicks,Spend,_fivetran_synced\nA,61,41312345,2026-03-02", 41.312345),
        ("Ad,Clicks,Spend (VND)\nA,61,41310000", 41310000),
    ],
)
def test_amounts_that_can_only_be_micros_are_read_as_micros(text, spend):
    assert totals(read_text(text).results)["spend"] == spend


def test_what_a_click_may_cost_depends_on_the_currency():
    assert question_of("Ad,Clicks,Spend (USD)\nA,50,400000").field == "money_unit"
    assert totals(read_text("Ad,Clicks,Spend (VND)\nA,50,400000").results)["spend"] == 400000


@pytest.mark.parametrize("roas", ["roas", "roas_percent"])
def test_revenue_is_worked_out_from_roas(roas):
    reading = read_text(table(Purchases="conversions", Spend="spend", ROAS=roas))
    assert totals(reading.results)["revenue"] == 1050
    assert "worked out as “ROAS” × spend" in reading.notes[0]


def test_unknown_names_and_ranges_are_known_by_their_cells():
    rows = [f"2026-03-{day:02},2026-03-{day + 6:02},{ad},5" for day in (2, 9) for ad in ("Kite", "Sail")]
    results = read("\n".join(["Zqa,Zqb,Zqc,Clicks", *rows]).encode()).results
    assert names(results) == ["Kite", "Sail"]
    assert periods(results) == ["2026-03-02..2026-03-08", "2026-03-09..2026-03-15"]
