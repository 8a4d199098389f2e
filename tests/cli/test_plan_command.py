import csv
import io
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli import main
from app.engine import allocate

SAMPLES = Path(__file__).parent.parent / "planner" / "samples"
PERIODS = "period,ad,trials,successes\n1,A,1000,10\n1,B,1000,20\n2,A,1000,14\n2,B,1000,13\n"
SHOP = "date,ad,group,impressions,clicks,conversions,spend\n" + "".join(
    f"2026-03-{day},{ad},{group},9000,200,{conversions},100\n"
    for day in range(13, 27)
    for ad, group, conversions in [("Best", "Warm", 20), ("Next", "Warm", 10), ("Worst", "Cold", 3)]
)


def run(text, *options):
    return CliRunner().invoke(main, ["plan", "-", *options], input=text)


def column(name, text, *options):
    result = run(text, *options)
    assert result.exit_code == 0, result.output
    return {row["ad"]: row[name] for row in csv.DictReader(io.StringIO(result.stdout))}


@pytest.mark.parametrize(
    ("options", "same_as"),
    [
        ([], {"method": "adaptive"}),
        (["--method", "Thompson"], {"method": "thompson"}),
        (["--method", "epsilon-greedy"], {"method": "epsilon_greedy"}),
        (
            ["--discount", "linear", "--cutoff", "2"],
            {"method": "thompson", "discount": "linear", "cutoff": 2},
        ),
        (["--prior", "5", "500"], {"method": "thompson", "prior": (5, 500)}),
    ],
)
def test_the_shares_are_the_engines_to_six_places(options, same_as):
    shares = allocate([[1000, 1000]] * 2, [[10, 20], [14, 13]], **same_as)
    assert list(column("share", PERIODS, *options).values()) == [f"{share:.6f}" for share in shares]


def test_amounts_add_up_to_the_budget_which_is_the_latest_periods_unless_given():
    assert sum(map(int, column("amount", PERIODS).values())) == 2000
    assert sum(map(Decimal, column("amount", SHOP, "--budget", "1,000.01").values())) == Decimal("1000.01")


def test_a_row_of_zeros_announces_a_new_ad():
    assert column("share", PERIODS + "2,C,0,0\n", "--method", "thompson")["C"] == "0.333333"


@pytest.mark.parametrize(
    ("options", "amounts"),
    [
        ([], ["300.00", "0.00", "0.00"]),
        (["--max-share", "0.6"], ["180.00", "120.00", "0.00"]),
        (["--min-share", "10%", "--max-share", "0.5"], ["150.00", "120.00", "30.00"]),
        (["--max-change", "0.2"], ["120.00", "100.00", "80.00"]),
        (["--level", "group", "--min-share", "0.25"], ["225.00", "75.00"]),
    ],
)
def test_limits_apply_only_when_asked_for(options, amounts):
    assert list(column("amount", SHOP, "--method", "thompson", *options).values()) == amounts


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (SHOP, ["--min-share", "0.4"], "minimum of 40% for each ad, which cannot be met"),
        (SHOP, ["--max-share", "0.2"], "120 of the budget of 300 cannot be placed"),
        (SHOP, ["--max-share", "40"], "fraction from 0 to 1"),
        (SHOP, ["--budget", "-5"], "below zero"),
        (SHOP, ["--budget", "nan"], "not a number"),
        (PERIODS, ["--budget", "10.5"], "whole number"),
        (PERIODS, ["--goal", "revenue_per_spend"], "has no spend or revenue, which the goal needs"),
    ],
)
def test_the_command_fails_and_names_the_cause(text, options, cause):
    result = run(text, *options)
    assert result.exit_code != 0
    assert cause in result.stderr


def test_the_command_loads_nothing_slow():
    script = (
        "import sys; from app.cli import main\n"
        "main(['plan', '-', '--max-share', '0.6'], standalone_mode=False)\n"
        "print({'flask', 'sqlalchemy', 'scipy.stats', 'scipy.optimize', 'openpyxl'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=SHOP, text=True, capture_output=True, check=True
    )
    assert done.stdout.splitlines()[-1] == "set()"


def test_an_ad_that_has_stopped_gets_nothing_unless_it_is_said_to_be_running():
    rested = PERIODS + "3,A,1000,9\n4,A,1000,11\n"
    assert column("share", rested) == {"A": "1.000000", "B": "0.000000"}
    assert "No budget for B" in run(rested).stderr and "--running" in run(rested).stderr
    assert float(column("share", rested, "--running", "b")["B"]) > 0.5
    assert "--running" not in run(rested, "--running", "B").stderr
    assert "no ad called “C”" in run(rested, "--running", "C").stderr


def sample(name):
    return (SAMPLES / f"{name}.csv").read_text("utf-8")


def amounts(text, *options):
    return {name: float(amount) for name, amount in column("amount", text, *options).items()}


def test_for_money_the_shares_are_the_librarys_with_no_option_given():
    conversions = [[20, 10, 3]] * 14
    shares = allocate([[9000] * 3] * 14, conversions, spend=[[100] * 3] * 14, clicks=[[200] * 3] * 14)
    assert list(column("share", SHOP).values()) == [f"{share:.6f}" for share in shares]


def test_an_export_is_planned_between_budget_holders_unless_ads_are_asked_for():
    export = "Day,Campaign name,Ad set name,Ad name,Amount spent (EUR),Purchases,Ad set budget\n" + "".join(
        f"2026-03-01,{row}\n"
        for row in [
            "Sales,Broad,Video,50,2,100",
            "Sales,Broad,Photo,50,3,100",
            "Winback,Cart,Coupon,30,2,Using campaign budget",
            "Winback,Lapsed,Letter,30,1,Using campaign budget",
        ]
    )
    assert column("now", export) == {"Broad": "100.00", "Winback": "60.00"}
    assert list(column("now", export, "--level", "ad")) == ["Video", "Photo", "Coupon", "Letter"]
    assert min(amounts(export, "--budget", "200", "--min-share", "0.45").values()) == 90


def test_a_budget_beyond_the_caps_reach_is_a_note_and_no_error():
    options = ["--budget", "20000", "--max-change", "0.5"]
    assert set(column("label", sample("budget_jump"), *options).values()) <= {"Scale", "Learning"}
    assert "Note: The budget of 20,000 is well above" in run(sample("budget_jump"), *options).stderr


def test_an_early_burst_does_not_win_the_budget():
    text = sample("plan_burst_then_nothing")
    assert amounts(text)["Video"] < 3 * 9.6
    assert "It has had no conversions for 8 days." in column("reason", text)["Video"]
    assert "broken for Video: 18 conversions for 3–4 Mar" in run(text).stderr


def test_an_ad_that_is_too_early_to_judge_does_not_take_the_budget():
    split = amounts(sample("plan_learning_takes_all"))
    assert split["Lantern"] < 0.4 * sum(split.values())


def test_later_rows_of_zeros_leave_the_plan_of_the_last_days_with_spend():
    text = sample("plan_trailing_zero_rows")
    assert amounts(text) == amounts(text.replace("2026-03-10,Lantern,0,0,0,0", ""))
    assert "Nothing has run since 4 Mar" in run(text).stderr


@pytest.mark.parametrize("options", [[], ["--budget", "300", "--max-change", "0.3"]])
def test_a_day_that_has_only_begun_changes_nothing(options):
    text = sample("plan_unfinished_day")
    assert amounts(text, *options) == amounts(text[: text.index("2026-03-15")], *options)
    assert "15 Mar look unfinished" in run(text, *options).stderr


def test_a_blank_spend_is_not_taken_for_nothing_spent():
    text, options = sample("plan_blank_spend"), ["--budget", "300", "--max-change", "0.3"]
    assert column("now", text, *options)["Good"] == "100.00"
    assert amounts(text, *options)["Good"] > 100


def test_an_ad_whose_purchases_an_export_leaves_blank_is_judged_on_none():
    text = sample("meta_ko_blank_purchases")
    assert "with no conversions" in column("reason", text)["Harbour"]
    assert amounts(text) == amounts(
        text.replace(",,,,", ",0,0,actions:offsite_conversion.fb_pixel_purchase,")
    )
    assert column("label", text) == {"Lantern": "Scale", "Harbour": "Reduce"}


@pytest.mark.parametrize(("flag", "pair"), [("--rate", "USD=abc"), ("--column", "ad=zz"), ("--rate", "USD")])
def test_a_bad_pair_is_blamed_on_its_flag(flag, pair):
    result = run(PERIODS, flag, pair)
    assert (result.exit_code, flag in result.stderr) == (2, True)
