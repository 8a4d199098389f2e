"""`apportion simulate`, and the spellings that it shares with the form."""

import csv

import pytest
from click.testing import CliRunner

from app.cli import main
from app.lab.experiment import ON_THE_PAGE, Experiment
from app.lab.scenario import PRESETS, Scenario, preset_of, read_scenario, write_briefly, write_scenario


def simulate(line):
    return CliRunner().invoke(main, ["simulate", *line.split()])


def table(line):
    result = simulate(line)
    assert (result.exit_code, result.stderr) == (0, "")
    return list(csv.DictReader(result.stdout.splitlines()))


def test_it_prints_each_strategys_mean_successes():
    rows = table("--rates 0.01,0.015 --trials 2000 --periods 28 --strategies even,split,thompson --runs 200")
    assert {row["strategy"]: float(row["successes"]) for row in rows} == pytest.approx(
        {"even": 700, "split": 815, "thompson": 823}, abs=8
    )


def test_a_preset_has_the_articles_figure_beside_ours_and_can_be_changed():
    split = table("--preset basic-rounded")[2]
    assert (split["strategy"], split["time"], split["article_time"]) == ("split", "6", "6")
    assert table("--preset basic-rounded --no-tighten")[2]["time"] == "3"


def test_a_sweep_has_a_column_for_its_value():
    rows = table("--strategies optimum --rounded --runs 1 --sweep periods --values 10,1")
    assert [(row["periods"], row["successes"]) for row in rows] == [("1", "30"), ("10", "300")]


@pytest.mark.parametrize(
    "text",
    [
        "0.01,0.015",
        "1%,1.5%",
        "1 %, 1.5 %",
        "0,01; 0,015",
        "1%,1,5%",
        "0,01 0,015",
        "0,01, 0,015,",
        "1e-2 .015",
    ],
)
def test_rates_are_read_however_they_are_spelled(text):
    assert read_scenario({"rates": text}, Scenario()).rates == (0.01, 0.015)


@pytest.mark.parametrize(
    ("text", "locale"), [("2,000", "en"), ("2.000", "de"), ("2 000", "fr"), ("2e3", "en")]
)
def test_whole_numbers_are_read_as_the_locale_writes_them(text, locale):
    assert read_scenario({"trials": text}, Scenario(trials=1), locale).trials == 2000


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_fits_the_page_and_its_link_reads_back_in_any_locale(name):
    scenario = Experiment(PRESETS[name].scenario, ON_THE_PAGE).scenario
    for texts in (write_scenario(scenario), write_briefly(scenario)):
        assert read_scenario(texts, Scenario(), "de") == scenario
    assert preset_of(scenario) is PRESETS[name]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--rates 1.5,2", "“1.5” is not between 0% and 100%. For a percentage, write 1.5%."),
        ("--rates 0.01", "from 2 to 200 true rates"),
        ("--rates nan,0.1", "“nan” is not a number"),
        ("--trials -5", "below zero"),
        ("--periods 2.5", "not a whole number"),
        ("--strategies even,best", "no strategy “best”. Choose from optimum, even"),
        ("--strategies ucb:3", "no strategy “ucb:3”"),
        ("--new-ads 2", "At most 1 of the 2 ads"),
        ("--min-share 0.6", "add up to more than the whole budget"),
        ("--min-share 0.4 --max-share 0.3", "above its greatest share"),
        ("--max-share 0.5,0.5,0.5", "one for each of the 2"),
        ("--by-visitor", "“Optimum” needs whole periods"),
        ("--by-visitor --strategies even --drift 0.1", "“Drift” needs whole periods"),
        ("--by-visitor --strategies even --ads 11", "at most 10 ads"),
        ("--any-pair", "only when visitors come one at a time"),
        ("--sweep seed --values 1,2", "“seed” cannot be swept"),
        ("--sweep drift --values 0.1", "from 2 to 12 different values"),
        ("--values 1,2", "Choose what to sweep"),
        ("--strategies adaptive --periods 365 --runs 100000", "too much to simulate"),
    ],
)
def test_bad_input_is_refused_with_its_cause(line, cause):
    result = simulate(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
