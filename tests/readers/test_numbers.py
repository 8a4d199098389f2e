import pytest

from app.readers.reading import DecimalMark
from tests.readers.reading import cells, question_of, read_text, refusal_of, totals, workbook


def spend_of(*amounts, **answers):
    rows = "".join(f"Ad {index}\t1\t{amount}\n" for index, amount in enumerate(amounts))
    return read_text(f"ad\tclicks\tspend\n{rows}", **answers)


@pytest.mark.parametrize(
    ("amount", "value", "currency"),
    [
        ("1,234.50", 1234.5, ""),
        ("1.234,50 €", 1234.5, "EUR"),
        ("1\u202f234,5", 1234.5, ""),
        ("CHF 1'234.50", 1234.5, "CHF"),
        ("Rs.201.68", 201.68, "INR"),
        ("₹12,34,567.5", 1234567.5, "INR"),
        ("R$ 16,68", 16.68, "BRL"),
        ("$.50", 0.5, "USD"),
        ("12.5 EUR", 12.5, "EUR"),
        ("12,- €", 12, "EUR"),
        ("1.2e3", 1200, ""),
        ("0,123", 0.123, ""),
        ("1234.567", 1234.567, ""),
        ("１２", 12, ""),
    ],
)
def test_an_amount_is_read_however_it_is_spelled(amount, value, currency):
    reading = spend_of(amount)
    assert (totals(reading.results)["spend"], reading.currency) == (value, currency)


@pytest.mark.parametrize(
    "cell", ["about 5", "12%", "1.2k", "<10", "#DIV/0!", "inf", "1,2,3", "(5)", "1 2", "5-7"]
)
def test_a_cell_that_is_no_number_is_reported_with_its_row_and_column(cell):
    assert f"“{cell}” in row 3, column “spend”, is not a number" in refusal_of(
        f"ad\tclicks\tspend\nA\t1\t2\nB\t1\t{cell}"
    )


def test_figures_that_cannot_be_results_are_refused():
    assert "below zero" in refusal_of("ad,clicks,spend\nA,1,-$5")
    assert "not a whole number" in refusal_of("ad,clicks\nA,12.34")
    assert "not a whole number" in refusal_of("ad,clicks\nA,$12")
    assert "too large" in refusal_of("ad,clicks\nA,120211984652070091")


def test_another_cell_settles_the_decimal_mark():
    assert totals(spend_of("1.234", "2,5").results)["spend"] == 1236.5
    assert totals(spend_of("1.234", "2.5").results)["spend"] == 3.734


def test_another_column_settles_the_decimal_mark():
    assert totals(read_text("ad;clicks;spend\nA;2.500;1.234").results) == {"clicks": 2500, "spend": 1234}
    assert totals(read_text("ad;clicks;spend;CTR\nA;2;1.234;1,5%").results)["spend"] == 1234


def test_the_reader_asks_where_nothing_settles_the_decimal_mark():
    assert question_of("ad;clicks;spend\nA;2;1.234").field == "decimal_mark"
    assert totals(spend_of("1.234", decimal_mark=DecimalMark.COMMA).results)["spend"] == 1234


def test_a_column_with_both_decimal_marks_is_refused():
    message = refusal_of("ad;clicks;spend\nA;2;1.5\nB;2;1,5")
    assert "“1.5” in row 2" in message
    assert "“1,5” in row 3" in message


def test_a_workbooks_numbers_are_never_in_doubt():
    raw = workbook(Sheet=[["ad", "clicks", "spend"], ["A", 2, 1.234], ["B", "1.500", "2,50"]])
    assert totals(read_text(raw).results) == {"clicks": 1502, "spend": 3.734}


def test_a_blank_is_zero_in_a_platforms_export_and_missing_in_ones_own_sheet():
    meta = read_text("Ad name,Amount spent (USD),Link clicks,Purchases\nA,5,--,\nB,5,NA,1").results
    assert cells(meta)["A", "1", "conversions"] == cells(meta)["A", "1", "clicks"] == 0
    assert ("B", "1", "clicks") not in cells(meta)
    own = read_text("ad,spend,conversions\nA,5,\nB,5,1").results
    assert ("A", "1", "conversions") not in cells(own)


def test_costs_in_millionths_are_scaled():
    assert (
        totals(read_text("campaign.name,metrics.clicks,metrics.cost_micros\nA,3,2500000").results)["spend"]
        == 2.5
    )


@pytest.mark.parametrize(
    "table",
    [
        "ad,clicks,spend_eur\nA,1,2",
        "ad,clicks,Spend in €\nA,1,2",
        "ad,clicks,Kosten (€)\nA,1,2",
        "ad,clicks,spend,currency\nA,1,2,eur",
        "Currency: EUR\nad,clicks,spend\nA,1,2",
    ],
)
def test_the_currency_is_found_wherever_it_stands(table):
    reading = read_text(table)
    assert (reading.currency, totals(reading.results)["spend"]) == ("EUR", 2)


@pytest.mark.parametrize(
    "table", ["ad,clicks,spend,currency\nA,1,2,EUR\nB,1,3,USD", "ad,clicks,spend\nA,1,€2\nB,1,$3"]
)
def test_two_currencies_are_never_added_up(table):
    assert set(question_of(table).choices) == {"EUR", "USD"}
    assert totals(read_text(table, only_currency="USD").results)["spend"] == 3


def test_spend_and_revenue_in_two_currencies_are_refused():
    assert "different currencies" in refusal_of("ad,Spend (EUR),Revenue (USD)\nA,1,2")


def test_a_round_thousand_of_clicks_is_not_one_click():
    assert totals(read_text('ad,clicks,spend\nA,"1,000","2,87"\nB,5,1').results)["clicks"] == 1005
    assert totals(read_text("ad,trials,successes\nA,1.000,50").results)["impressions"] == 1000
    assert totals(read_text("ad,trials,clicks\nA,2500.000,5.000").results) == {
        "impressions": 2500,
        "clicks": 5,
    }


def test_the_currency_in_a_header_wins_over_the_accounts_own():
    assert read_text("Ad,Currency,Spend (EUR),Clicks\nA,USD,5,1").currency == "EUR"
