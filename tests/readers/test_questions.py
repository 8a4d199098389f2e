"""Where a file leaves something open the reader asks, and the answer settles it."""

import pytest

from app.readers import read
from app.readers.reading import Answers, Limits, Meaning, Repeats
from app.records.errors import Question, Refusal
from app.records.results import Metric
from tests.readers.reading import cells, names, question_of, read_text, sample, totals

DELIVERED = {"impressions": 29178, "clicks": 447, "spend": 301.02}


def test_a_metric_that_the_goal_needs_must_be_there():
    raw, needs = b"Ad,Clicks,Spend\nA,40,12", (Metric.CONVERSIONS, Metric.SPEND)
    with pytest.raises(Question, match="no conversions, which the goal needs"):
        read(raw, needs=needs)
    answered = read(raw, answers=Answers(without=(Metric.CONVERSIONS,)), needs=needs)
    assert read(raw, habits={answered.signature: answered.habits}, needs=needs).rows == 1


def test_a_budget_may_be_the_spend():
    text = "Кампания,Клики,Бюджет\nВесна,61,410\nЛето,74,520"
    assert "Бюджет=spend" in question_of(text).choices
    assert totals(read_text(text, columns={"Бюджет": Meaning.SPEND}).results)["spend"] == 930


def test_a_budget_that_differs_by_cents_in_every_row_is_the_spend():
    results = read_text(sample("meta_ru_leads.csv")).results
    assert (totals(results), results.holders) == (DELIVERED | {"conversions": 20}, ())


def test_reach_is_not_taken_for_conversions():
    raw = sample("meta_reach_as_conversions.csv")
    assert "conversions" not in totals(read_text(raw).results)
    assert "conversions" in totals(read_text(raw, result_types=("Reach",)).results)
    nothing_else = "Ad name,Result type,Results,Amount spent (USD)\nA,Reach,9000,20.4"
    assert list(question_of(nothing_else).choices) == ["Reach", "none"]
    unlabelled = "Ad name,Results,Impressions,Amount spent (USD)\nA,9000,11000,20.4"
    assert "as reach or views would" in str(question_of(unlabelled))


def test_a_blank_in_a_translated_export_is_zero():
    assert (
        cells(read_text(sample("meta_ko_blank_purchases.csv")).results)[
            "Harbour", "2026-03-02", "conversions"
        ]
        == 0
    )


def test_rows_that_an_unread_column_tells_apart_are_a_question():
    text = "Campaign,Motyw,Clicks\nSale,Kite,40\nSale,Sail,25"
    assert {"Motyw=ad", "Motyw=ignore"} <= set(question_of(text).choices)
    assert names(read_text(text, columns={"Motyw": Meaning.AD}).results) == ["Kite", "Sail"]
    assert names(read_text(text, columns={"Motyw": Meaning.IGNORE}).results) == ["Sale"]


@pytest.mark.parametrize(
    ("header", "one", "other"), [("Region", "North", "South"), ("Ikä", "18-24", "25-34")]
)
def test_a_breakdown_is_added_up_unasked(header, one, other):
    assert names(read_text(f"Campaign,{header},Clicks\nSale,{one},40\nSale,{other},25").results) == ["Sale"]


def test_figures_that_repeat_for_each_action_count_once():
    raw = sample("meta_actions_long.csv")
    assert totals(read_text(raw).results) == DELIVERED | {"conversions": 20}
    custom = raw.replace(b",lead,", b",quiz,")
    assert "quiz" in question_of(custom).choices
    assert totals(read_text(custom, result_types=("quiz",)).results) == DELIVERED | {"conversions": 20}


def test_figures_that_repeat_under_an_unknown_column_are_a_question():
    text = "Ad,Event,Impressions,Spend,Conversions\nA,call,4100,41.3,2\nA,form,4100,41.3,3"
    assert question_of(text).field == "repeats"
    once = read_text(text, repeats=Repeats.ONCE).results
    assert totals(once) == {"impressions": 4100, "conversions": 5, "spend": 41.3}


def test_a_list_of_actions_gives_the_purchases():
    actions = "[{'action_type': 'link_click', 'value': '61'}, {'value': '2', 'action_type': 'purchase'}]"
    values = "[{'action_type': 'purchase', 'value': '80.5'}]"
    text = f'ad_name,spend,actions,action_values\nA,41.3,"{actions}","{values}"\nB,9,,'
    assert totals(read_text(text).results) == {"conversions": 2, "spend": 50.3, "revenue": 80.5}


def test_a_visitor_on_several_rows_is_a_question():
    raw = sample("ab_one_heavy_user.csv")
    assert "1 visitor came more than once" in str(question_of(raw))
    assert totals(read_text(raw, repeats=Repeats.ONCE).results) == {"impressions": 18, "conversions": 2}
    assert totals(read_text(raw, repeats=Repeats.ADD).results)["impressions"] == 30


def test_visitors_in_both_variants_are_a_question():
    raw = sample("ab_users_in_both.csv")
    assert "6 saw both variants" in str(question_of(raw))
    assert totals(read_text(raw, repeats=Repeats.ONCE).results)["impressions"] == 12


def test_a_question_shows_the_files_first_rows_and_one_example():
    question = question_of("Report\ndate,ad,clicks\n03/04/2026,A,5\n05/04/2026,A,6")
    assert question.rows == (("date", "ad", "clicks"), ("03/04/2026", "A", "5"), ("05/04/2026", "A", "6"))
    assert "“03/04/2026”" in str(question)
    assert list(question.choices.values()) == ["Day first: 3 April 2026", "Month first: 4 March 2026"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A,1000,10\nB,1000,20", ["A", "B"]),
        ("A\t1000\t10\nB\t1000\t20\nTotal\t2000\t30", ["A", "B"]),
        ("Video,1000,10", ["Video"]),
        ("Ad,Trials,Successes\nA,1000,10", ["A"]),
    ],
)
def test_a_caller_may_say_what_a_table_without_a_header_holds(text, expected):
    results = read(text.encode(), header=("ad", "trials", "successes", "spend")).results
    assert (names(results), totals(results)["impressions"]) == (expected, 1000 * len(expected))


@pytest.mark.parametrize("limits", [Limits(bytes=20), Limits(rows=2), Limits(cells=5), Limits(names=2)])
def test_a_caller_may_lower_the_limits(limits):
    with pytest.raises(Refusal, match="more than"):
        read(b"Ad,Clicks\nKite,1\nSail,2\nRope,3\n", limits=limits)


def test_progress_is_reported():
    fractions = []
    read(b"Ad,Clicks\n" + b"Kite,1\n" * 50_000, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert (fractions[0] < 0.5, fractions[-1]) == (True, 1)
