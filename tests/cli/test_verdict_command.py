import json

import pytest
from click.testing import CliRunner
from scipy.stats import chi2_contingency

from app.cli import main

HEADER = "period,ad,trials,successes\n"


def run(text, *options):
    return CliRunner().invoke(main, ["verdict", "-", *options], input=text)


def verdict(text, *options):
    return json.loads(run(text, *options).stdout)


def test_the_first_articles_example_has_its_statistic_and_no_winner():
    found = verdict(HEADER + "1,A,1000,10\n1,B,1000,20\n")
    assert (found["chi2"], found["p_value"]) == pytest.approx((3.3841, 0.0658), abs=1e-4)
    assert (found["winner"], found["leader"]) == (None, "B")
    assert found["pairs"][0]["z"] ** 2 == pytest.approx(found["chi2"])


def test_chi_squared_is_pearsons_on_the_totals():
    found = verdict(HEADER + "1,A,900,30\n1,B,700,20\n1,C,800,41\n2,A,500,9\n2,B,900,33\n2,C,100,7\n")
    expected = chi2_contingency([[39, 1361], [53, 1547], [48, 852]], correction=False)
    assert (found["chi2"], found["p_value"]) == pytest.approx((expected.statistic, expected.pvalue))


def test_an_overwhelming_lead_is_named_sooner_in_a_tests_totals_than_on_one_day():
    assert verdict("ad,trials,successes\nA,10000,100\nB,10000,200\n")["winner"] == "B"
    day = "date,ad,trials,successes\n2026-03-13,A,10000,100\n2026-03-13,B,10000,{}\n"
    assert verdict(day.format(200))["winner"] is None
    assert verdict(day.format(350))["winner"] == "B"


def test_the_goal_can_be_chosen_among_those_that_the_file_allows():
    text = "date,ad,clicks,conversions,spend\n" + "".join(
        f"2026-03-{day},Cheap,400,5,100\n2026-03-{day},Seller,150,15,100\n" for day in range(13, 27)
    )
    assert verdict(text)["winner"] == "Seller"
    assert verdict(text, "--goal", "clicks_per_spend")["winner"] == "Cheap"
    refused = run(text, "--goal", "revenue_per_spend")
    assert refused.exit_code == 1
    assert "needs both revenue and spend" in refused.stderr


def test_a_single_ad_gives_no_winner_and_no_error():
    assert verdict(HEADER + "1,A,1000,10\n")["outcome"] == "too_early"
