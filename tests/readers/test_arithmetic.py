"""A file's own rates name its columns, choose between them and show their unit."""

import pytest

from app.readers import Meaning, MoneyUnit, read
from benchmarks.reading import layout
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
    "reach": lambda i, c, v, s: i - 9 * c,
    "ctr": lambda i, c, v, s: f"{c / i:.2%}",
    "cpc": lambda i, c, v, s: f"{s / c:.3f}",
    "cpm": lambda i, c, v, s: f"{1000 * s / i:.2f}",
    "cpa": lambda i, c, v, s: f"{s / v:.2f}",
    "cvr": lambda i, c, v, s: f"{v / c:.4f}",
    "frequency": lambda i, c, v, s: f"{i / (i - 9 * c):.4f}",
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
    assert reading.confirmations == ("Clicks and spend agree with the file’s own CPC.",)


def test_a_rate_of_something_else_confirms_nothing():
    assert not read_text(
        table(Impressions="impressions", Clicks="clicks", Spend="spend", CPC="cpa")
    ).confirmations


def test_unknown_headers_are_named_by_the_rates():
    hidden = (
        "cpa",
        "reach",
        "spend",
        "ctr",
        "conversions",
        "cpc",
        "impressions",
        "cvr",
        "frequency",
        "clicks",
    )
    reading = read_text(table(**{f"Zq{'bdfghjkmvw'[at]}u": each for at, each in enumerate(hidden)}))
    assert totals(reading.results) == SUMS
    assert "“Zqfu” as spend" in reading.notes[0]
    assert reading.habits.columns["Zqfu"] is Meaning.SPEND


def test_one_rate_under_its_usual_name_is_enough():
    assert totals(read_text(table(Clicks="clicks", Kulut="spend", CPC="cpc")).results)["spend"] == 301.98


def test_rates_that_fit_two_readings_are_a_question():
    """A rate and a cost may be CTR and CPC, or the conversion rate and the cost per result."""
    text = table(Zqa="impressions", Zqb="clicks", Zqc="spend", Zqd="ctr", Zqe="cpc")
    assert question_of(text).field == "columns"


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


@pytest.mark.parametrize("hidden", ["metrics", "all"])
def test_no_invented_layout_is_read_wrong(hidden):
    outcomes = [layout(seed).outcome(hidden) for seed in range(25)]
    assert set(outcomes) == {"right", "asked"}


def test_unknown_names_and_ranges_are_known_by_their_cells():
    rows = [
        f"2026-03-{day:02},2026-03-{day + 6:02},{campaign},{ad},{120200000000000011 + at},5"
        for day in (2, 9)
        for at, (campaign, ad) in enumerate([("Sale", "Kite"), ("Sale", "Sail"), ("Brand", "Rope")])
    ]
    results = read("\n".join(["Zqa,Zqb,Zqc,Zqd,Zqe,Clicks", *rows]).encode()).results
    assert (names(results), results.ads[0].ad_id) == (["Kite", "Sail", "Rope"], "120200000000000011")
    assert periods(results) == ["2026-03-02..2026-03-08", "2026-03-09..2026-03-15"]
