import csv
import io
import json

import pytest
from click.testing import CliRunner

from app.cli import main
from app.exports.results import results_csv
from app.readers import read
from app.records.results import METRICS
from tests.readers.reading import SAMPLES, cells, sample

EXPECTED = json.loads(sample("expected.json"))
READABLE = [name for name, expected in EXPECTED.items() if "totals" in expected]


def run(*arguments):
    return CliRunner().invoke(main, ["read", *map(str, arguments)])


def printed(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize("name", READABLE)
def test_each_sample_gives_its_expected_totals(name):
    expected = EXPECTED[name]
    rows = printed(*(SAMPLES / each for each in name.split("+")))
    metrics = [metric for metric in METRICS if any(row[metric] for row in rows)]
    sums = {metric: sum(float(row[metric] or 0) for row in rows) for metric in metrics}
    assert sums == pytest.approx(expected["totals"], abs=0.005)
    assert len({tuple(row.values())[2:7] for row in rows}) == expected["ads"]
    if expected.get("first_date"):
        span = min(row["start"] for row in rows), max(row["end"] for row in rows)
        assert span == (expected["first_date"], expected["last_date"])


@pytest.mark.parametrize("name", [name for name in READABLE if "+" not in name])
def test_our_own_export_of_each_sample_reads_back_unchanged(name):
    first = read(sample(name), name)
    again = read(results_csv(first.results, first.currency))
    assert (again.results.ads, again.results.holders) == (first.results.ads, first.results.holders)
    assert cells(again.results) == cells(first.results)
    assert (again.currency, again.warnings) == (first.currency, [])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ask_day_or_month_first.csv", ["“Date”", "day first or month first", "--date-order day-first"]),
        ("ask_ids_mangled_by_excel.csv", ["“Ad ID”", "scientific notation", "Export the file again"]),
        ("ask_no_result_column.csv", ["No column of results", "--column HEADER=MEANING"]),
    ],
)
def test_the_command_names_the_cause_and_the_flag_where_the_page_would_ask(name, words):
    result = run(SAMPLES / name)
    assert (result.exit_code, result.stdout) == (1, "")
    assert [word for word in words if word not in result.stderr] == []


def test_the_flag_answers_the_question():
    rows = printed(SAMPLES / "ask_day_or_month_first.csv", "--date-order", "month-first")
    assert {row["start"] for row in rows} == {"2026-03-04", "2026-04-04"}


def test_a_file_without_dates_is_printed_without_them_unless_they_are_given():
    grid = SAMPLES / "microsoft_grid_totals.csv"
    assert {(row["start"], row["end"]) for row in printed(grid)} == {("", "")}
    dated = printed(grid, "--period", "2026-03-01..2026-03-07")
    assert {(row["start"], row["end"]) for row in dated} == {("2026-03-01", "2026-03-07")}
    assert "--period" in run(SAMPLES / "restated_1.csv", grid).stderr


def test_what_the_command_prints_reads_back_unchanged(tmp_path):
    for name in ("microsoft_grid_totals.csv", "homemade_semicolon_blank_day.csv", "homemade_periods.csv"):
        text = run(SAMPLES / name).stdout
        (tmp_path / "again.csv").write_text(text, encoding="utf-8")
        assert run(tmp_path / "again.csv").stdout == text


def test_a_second_currency_needs_its_rate():
    files = SAMPLES / "meta_en_daily.csv", SAMPLES / "meta_es_daily.csv"
    assert "--rate" in run(*files).stderr
    spend = sum(float(row["spend"]) for row in printed(*files, "--rate", "eur=2"))
    assert spend == pytest.approx(38431.51 + 2 * 26462.84)


def test_a_column_can_be_given_another_meaning_but_must_exist():
    file = SAMPLES / "homemade_optimizer_layout.csv"
    assert printed(file, "--column", "Engagements=conversions")[0]["conversions"] == "3130"
    assert "no column called “likes”" in run(file, "--column", "likes=conversions").stderr
