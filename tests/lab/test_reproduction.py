"""What `docs/reproduction.md` says of the two articles."""

import numpy as np
import pytest

from app.lab.scenario import PRESETS
from app.lab.split_tests import Figure
from tests.lab.runs import rows_of


def lead(rows, value):
    """Of the bandit over the split test, in expected successes."""
    return rows["split", value].regret.estimate - rows["thompson", value].regret.estimate


def test_the_split_test_decides_after_period_six():
    assert rows_of("basic-rounded")["split"].time.estimate == 6


def test_it_would_decide_after_period_three_if_the_maximum_p_stayed_as_it_is():
    assert rows_of("basic-rounded", tighten="off")["split"].time.estimate == 3


def test_close_rates_are_undecided_after_27_periods():
    assert rows_of("close")["split"].decided == 0


def test_the_bandit_is_ahead_after_7_28_and_100_periods():
    rows = rows_of("sweep-periods")
    assert min(lead(rows, periods) for periods in (7, 28, 100)) > 0


@pytest.mark.parametrize(
    ("preset", "values"), [("sweep-p", (0.01, 0.05, 0.2)), ("sweep-trials", (500, 2000, 20_000))]
)
def test_a_higher_p_and_more_trials_help_the_split_test(preset, values):
    rows = rows_of(preset)
    assert np.diff([rows["split", value].relative.estimate for value in values]).min() > 0


def test_deviation_narrows_the_bandits_lead_on_rounded_counts():
    rows = rows_of("sweep-deviation", rounded="on", sweep="deviation", values="0,0.25")
    assert lead(rows, 0.25) < 0.7 * lead(rows, 0)


def test_among_eleven_ads_the_split_test_wins_a_long_run_only_without_luck():
    options = {"sweep": "", "strategies": "split,thompson"}
    rounded, drawn = rows_of("eleven", rounded="on", runs=1, **options), rows_of("eleven", runs=60, **options)
    assert rounded["split"].successes.estimate > rounded["thompson"].successes.estimate
    assert drawn["split"].successes.estimate < drawn["thompson"].successes.estimate


def test_fifty_ads_come_out_in_the_articles_order():
    rows = rows_of("fifty", runs=300)
    assert sorted(rows, key=lambda name: rows[name].successes.estimate) == [
        "even",
        "thompson",
        "split",
        "optimum",
    ]


def test_drift_hurts_the_split_test_more_but_seldom_puts_it_below_even():
    earned = {name: row.figures[Figure.SUCCESSES] for name, row in rows_of("drift").items()}
    assert earned["thompson"].mean() > 1.2 * earned["split"].mean()
    assert 0 < (earned["split"] < earned["even"]).mean() < 0.3


def test_greed_earns_more_and_learns_more_slowly():
    rows = rows_of("visitors")
    even, half, greedy = (rows[name] for name in ("even", "epsilon_greedy:50%", "epsilon_greedy:10%"))
    assert even.wait < half.wait < greedy.wait
    assert even.relative.estimate < half.relative.estimate < greedy.relative.estimate


@pytest.mark.parametrize("preset", ["visitors", "visitors-close", "visitors-any-pair"])
def test_the_second_articles_times_are_usual_among_our_runs(preset):
    for name, row in rows_of(preset).items():
        low, high = np.nanquantile(row.figures[Figure.TIME], [0.05, 0.95])
        assert low < PRESETS[preset].reported[name]["time"] < high


def test_three_versions_cannot_all_differ_as_soon_as_the_article_says():
    assert rows_of("visitors-three", strategies="even")["even"].time.low > 2 * 270
