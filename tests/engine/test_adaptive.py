"""The adaptive method on campaigns whose truth is known. Rates are per trial unless spend is given."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from app.engine import allocate
from app.engine.adaptive import rate_paths
from app.engine.assessment import Learned
from app.engine.observations import Observations
from tests.engine.simulated import assessed, clicked, rates_of, shop


@pytest.mark.parametrize("rate", [0.0001, 0.01, 0.4])
def test_the_better_ad_wins_at_any_rate(rate):
    result = assessed(clicked([rate, 1.25 * rate, rate], trials=100 / rate))
    assert result.shares[1] > 0.9
    assert result.p_best[1] > 0.99
    assert rates_of(result) == pytest.approx([rate, 1.25 * rate, rate], rel=0.08)


def test_a_high_rate_is_measured_more_finely_by_as_many_successes():
    common, rare = (
        assessed(clicked([rate] * 4, periods=10, trials=20 / rate)).belief for rate in (0.5, 0.001)
    )
    assert common.log_rate_sd.mean() < 0.85 * rare.log_rate_sd.mean()
    assert common.success_size == pytest.approx(0.5, abs=0.03)


def test_a_small_difference_is_found_given_enough_data():
    assert assessed(clicked([0.100, 0.103], trials=1e5)).p_best[1] > 0.95


def test_equal_results_get_equal_shares():
    assert allocate([[1000] * 4] * 3, [[10] * 4] * 3) == pytest.approx([0.25] * 4)


def test_a_lone_ad_gets_everything():
    assert allocate([[100]], [[1]]) == pytest.approx([1])


def test_without_results_the_split_is_even():
    assert allocate([[0, 0, 0]], [[0, 0, 0]], active=[1, 0, 1]) == pytest.approx([0.5, 0, 0.5])


def test_one_thin_period_rules_nobody_out():
    assert allocate([[300, 300]], [[2, 4]]).min() > 0.1


def test_one_rich_period_is_enough_to_choose():
    assert allocate([[50_000, 50_000]], [[500, 1000]])[1] > 0.9


def test_the_best_of_a_thousand_ads_is_found():
    rates = np.r_[0.025, np.linspace(0.008, 0.012, 999)]
    assert assessed(clicked(rates, periods=5, trials=2000)).shares[0] > 0.5


def test_years_of_steady_results_are_all_remembered():
    result = assessed(clicked([0.010, 0.011], periods=1000, trials=2000))
    assert result.p_best[1] > 0.95
    assert result.learned == Learned()


def test_daily_noise_is_measured_and_widens_the_doubt():
    calm, noisy = (assessed(clicked([0.02] * 6, trials=1e5, noise=noise)).belief for noise in (0, 0.25))
    assert calm.noise_sd < 0.05
    assert noisy.noise_sd == pytest.approx(0.25, rel=0.25)
    assert noisy.log_rate_sd.min() > 3 * calm.log_rate_sd.max()


def test_a_good_week_is_not_credited_to_the_ad_that_held_the_budget():
    good = (np.arange(28) // 7 % 2 == 0)[:, None]
    seen = clicked(np.where(good, 2, 1) * [0.010, 0.012], trials=np.where(good, [45e3, 5e3], [5e3, 45e3]))
    pooled = seen.successes.sum(0) / seen.trials.sum(0)
    assert pooled[0] > pooled[1]
    assert assessed(seen).p_best[1] > 0.95


@pytest.mark.parametrize("lift", [0.0, 0.1, 8.0])
def test_a_shock_to_all_ads_leaves_their_order_alone(lift):
    rates = np.tile([0.010, 0.012, 0.014], (28, 1))
    rates[-2:] *= lift
    result = assessed(clicked(rates))
    assert result.shares[2] > 0.8
    assert not result.trend.any()


def test_a_tiring_ad_loses_its_lead_and_is_flagged():
    rates = np.tile([0.02, 0.013, 0.01], (40, 1))
    rates[:, 0] *= np.exp(-0.02 * np.arange(40))
    result = assessed(clicked(rates, noise=0.05))
    assert result.shares[1] > 0.9
    assert result.trend == pytest.approx([-0.02, 0, 0], abs=0.008)


def test_a_restless_campaign_forgets_sooner():
    steps = np.random.default_rng(0).normal(size=(80, 6)).cumsum(0)
    slow, fast = (assessed(clicked(0.01 * np.exp(walk * steps), noise=0.1)).learned for walk in (0.025, 0.1))
    assert fast.half_life < 2 < slow.half_life < 10


@pytest.mark.parametrize(("ad", "factor"), [(0, 0.4), (1, 2.5)])
def test_a_sudden_change_is_followed_within_three_periods(ad, factor):
    rates = np.tile([0.015, 0.011, 0.008], (63, 1))
    rates[-3:, ad] *= factor
    assert assessed(clicked(rates, noise=0.1)).shares[1] > 0.8


@pytest.mark.parametrize("trials", [300, 300_000])
@pytest.mark.parametrize("rates", [[0.01, 0.01, 0.01], [0.005, 0.01, 0.015]])
def test_a_new_ad_gets_a_trial_but_not_the_budget(trials, rates):
    result = assessed(clicked([*rates, 0], trials=[trials] * 3 + [0]))
    assert 0.08 < result.shares[3] < 0.5
    assert 0.007 < rates_of(result)[3] < 0.014


def test_a_neglected_ad_gets_another_look_in_time():
    trials = [[2e4, 2e4, 2e4]] * 5 + [[6e4, 0, 0]] * 60
    soon, later = (assessed(clicked([0.012, 0.009, 0.006], trials=trials[:end])) for end in (6, 65))
    assert soon.shares[1] < 0.001 < later.shares[1] < 0.1
    assert later.p_best[0] > 0.9


def test_a_paused_ad_gets_nothing_and_is_remembered_when_it_returns():
    trials = np.full((30, 3), 2e4)
    trials[10:, 0] = 0
    seen = clicked([0.02, 0.01, 0.012], trials=trials)
    paused = assessed(seen, active=np.array([False, True, True]))
    assert paused.shares[0] == paused.p_best[0] == 0
    assert assessed(seen).shares[0] > 0.9


@pytest.mark.parametrize("ads", [2, 8])
@pytest.mark.parametrize("period", [0, 1, 7, -1])
@pytest.mark.parametrize("trials", [2000, 1e5])
def test_one_freak_day_crowns_nobody(ads, period, trials):
    rates = np.tile([0.013] + [0.01] * (ads - 1), (14, 1))
    rates[period, 1] *= 10
    result = assessed(clicked(rates, trials=trials, noise=0.05))
    assert result.shares[0] > 0.6
    assert result.p_best[1] < 0.3


@pytest.mark.parametrize(("rate", "periods"), [(0.03, 5), (0.1, 3)])
def test_an_outstanding_ad_is_not_shrunk_to_the_crowd(rate, periods):
    result = assessed(clicked([rate] + [0.01] * 49, periods=periods, trials=2000))
    assert result.shares[0] > 0.95
    assert rates_of(result)[0] == pytest.approx(rate, rel=0.2)


def test_an_outstanding_first_result_is_largely_believed():
    result = assessed(clicked([0.2] + [0.01] * 49, periods=1, trials=2000))
    assert result.p_best[0] > 0.99
    assert rates_of(result)[0] > 0.05


def test_less_is_explored_near_the_end():
    seen = Observations(np.tile([5000.0, 100], (7, 1)), np.tile([60.0, 1], (7, 1)))
    last, near, far, never = (assessed(seen, periods_left=left).shares[1] for left in (1, 3, 60, None))
    assert last < 0.01 < near < min(far, never)


def test_a_long_gap_brings_doubt_back():
    seen = clicked([0.010, 0.012], periods=8, trials=[[2e4, 2e4]] * 7 + [[10, 10]])
    gapped = Observations(seen.trials, seen.successes, ages=np.r_[np.arange(206, 199, -1), 0.0])
    assert assessed(gapped).p_best[1] < assessed(seen).p_best[1] - 0.05


def test_weeks_say_about_as_much_as_their_days():
    daily = clicked([0.010, 0.011, 0.012], periods=35, trials=1000)
    trials, successes = (
        np.add.reduceat(each, [0, 7, 14, 21, 28, 34]) for each in (daily.trials, daily.successes)
    )
    mixed = Observations(
        trials, successes, ages=np.array([28.0, 21, 14, 7, 1, 0]), lengths=np.array([7.0, 7, 7, 7, 6, 1])
    )
    assert rates_of(assessed(mixed)) == pytest.approx(rates_of(assessed(daily)), rel=0.05)
    assert assessed(mixed).p_best == pytest.approx(assessed(daily).p_best, abs=0.1)


def test_no_successes_at_all_favours_the_least_tried():
    shares = allocate([[5000, 500, 500]] * 5, np.zeros((5, 3)))
    assert shares[0] < shares[1] == pytest.approx(shares[2])


def test_the_order_of_the_ads_does_not_matter():
    seen, order = shop(np.linspace(0.8, 1.2, 9), 0.03), np.random.default_rng(0).permutation(9)
    shuffled = Observations(
        *(each[:, order] for each in (seen.trials, seen.successes, seen.spend, seen.clicks))
    )
    assert assessed(shuffled).shares == pytest.approx(assessed(seen).shares[order], abs=1e-9)
    assert assessed(shuffled).p_best == pytest.approx(assessed(seen).p_best[order], abs=1e-9)


def test_the_same_input_gives_the_same_split():
    assert (assessed(clicked([0.01] * 5)).shares == assessed(clicked([0.01] * 5)).shares).all()


def test_orders_steady_the_estimate_of_revenue():
    rates, errors = np.linspace(0.01, 0.03, 12), []
    for seed in range(6):
        seen = clicked(rates, trials=100, seed=seed)
        sizes = np.random.default_rng(seed).gamma(seen.successes)
        seen = replace(seen, successes=50 * sizes, is_revenue=True, orders=seen.successes)
        errors.append(np.log(rates_of(assessed(seen)) / (50 * rates)))
    assert np.sqrt(np.mean(np.square(errors))) < 0.165  # 0.18 from the revenue alone


def test_paths_follow_the_rate_from_the_ads_first_period():
    rates = np.tile([0.02, 0.01, 0.01], (30, 1))
    rates[15:, 0] = 0.008
    paths = rate_paths(clicked(rates, trials=[[2e4, 2e4, 0]] * 5 + [[2e4] * 3] * 25))
    assert np.isnan(paths.estimate[:5, 2]).all()
    assert paths.estimate[[14, 29], 0] == pytest.approx([0.02, 0.008], rel=0.1)
    assert ((paths.low < paths.estimate) & (paths.estimate < paths.high))[5:].all()


@st.composite
def any_observations(draw):
    shape = draw(st.integers(1, 6)), draw(st.integers(1, 4))
    tables = arrays(float, shape, elements=st.sampled_from([0, 0, 1e-9, 0.3, 1, 7, 500, 1e6, 1e12, 1e18]))
    maybe = st.none() | tables
    ages = np.arange(shape[0])[::-1] * draw(st.sampled_from([1.0, 5000.0]))
    return Observations(
        draw(tables), draw(tables), draw(maybe), draw(maybe), draw(st.booleans()), draw(maybe), ages
    )


@pytest.mark.filterwarnings("error")
@settings(max_examples=200, derandomize=True, deadline=None)
@given(any_observations(), st.sampled_from([None, 0, 1e-6, 1e18]), st.sampled_from([None, 1, 10**18]))
def test_any_results_give_a_sound_split(seen, budget, periods_left):
    result = assessed(seen, budget=budget, periods_left=periods_left)
    for shares in (result.shares, result.p_best):
        assert shares.min() >= 0
        assert shares.sum() == pytest.approx(1)
    assert np.isfinite(result.belief.forecast(result.shares).rows.high).all()
