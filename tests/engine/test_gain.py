import numpy as np
import pytest

from app.engine.comparison import estimate_gain
from app.engine.observations import Observations
from app.records.reports import Gain
from benchmarks.verdict import gain_errors
from benchmarks.verdict_runs import RATE, World, bandit


def gain_of(trials, rates, active=None, since=0):
    trials = np.array(trials, float)
    active = np.ones(trials.shape[1], bool) if active is None else np.array(active, bool)
    return estimate_gain(Observations(trials, trials * rates), active, since)


def test_the_estimate_is_near_the_true_gain_and_its_range_holds_nine_times_in_ten():
    truth, estimate, held = gain_errors(World((RATE,) * 6, 500, spread=0.3, days=20), bandit, 300)
    assert estimate == pytest.approx(truth, rel=0.15)
    assert 0.85 <= held <= 0.95


def test_equal_ads_show_next_to_no_gain_although_the_bandit_follows_their_luck():
    _, estimate, held = gain_errors(World((RATE,) * 6, 500, days=20), bandit, 300)
    assert abs(estimate) < 0.015
    assert held >= 0.85


def test_with_ample_results_it_is_the_plain_difference():
    gain = gain_of([[200_000, 800_000]] * 30, [0.01, 0.02])
    assert gain.estimate == pytest.approx(30 * 3000, rel=0.01)
    assert gain.low < 30 * 3000 < gain.high


def test_backing_the_wrong_ad_is_a_loss():
    assert gain_of([[80_000, 20_000]] * 30, [0.01, 0.02]).high < 0


def test_a_good_week_is_not_credited_to_the_ad_that_held_the_budget():
    days = np.repeat([[0.01], [0.03]], 7, axis=0)
    gain = gain_of([[50_000, 50_000]] * 7 + [[5000, 95_000]] * 7, days)
    assert gain.estimate == pytest.approx(0, abs=20)


def test_following_an_ad_that_tires_is_a_gain_although_its_average_is_no_better():
    rates = np.repeat([[0.02, 0.01], [0.01, 0.02]], 15, axis=0)
    gain = gain_of([[70_000, 30_000]] * 15 + [[30_000, 70_000]] * 15, rates)
    assert gain.estimate == pytest.approx(30 * 200, rel=0.15)


def test_an_even_split_gains_exactly_nothing_also_as_ads_come_and_go():
    trials = [[900, 900, 0]] * 5 + [[600, 600, 600]] * 5 + [[0, 900, 900]] * 5
    assert gain_of(trials, [0.01, 0.02, 0.04], active=[0, 1, 1]) == Gain(0, 0, 0)


def test_an_ad_that_the_plan_rests_still_counts_in_the_even_split():
    gain = gain_of([[500_000, 500_000]] * 10 + [[0, 1_000_000]] * 10, [0.01, 0.02])
    assert gain.estimate == pytest.approx(10 * 5000, rel=0.02)


def test_only_the_periods_since_are_counted():
    trials = [[200_000, 800_000]] * 30
    assert gain_of(trials, [0.01, 0.02], since=20).estimate == pytest.approx(10 * 3000, rel=0.01)
